"""One scan's output: the JSON record of `--json`, and the files of `--out`."""

import json
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from octdr_desktop.domain.errors import OctdrError
from octdr_desktop.domain.parameters import Parameter, format_parameters_as_flags
from octdr_desktop.readers import ScanSource
from octdr_desktop.study.map_arrays import get_maps_path, is_generated_maps, write_maps
from octdr_desktop.study.nifti import is_generated_nifti, list_nifti_paths, write_volumes
from octdr_desktop.util.files import require_replaceable, write_bytes_atomically

if TYPE_CHECKING:
    from octdr_desktop.pipeline import Analysis

JsonRecord = dict[str, Any]
"""One object of `octdr analyze --json`."""

IMAGE_OMITTED_NOTE = "The B-scans seem to contain text, so no output file shows them."
"""In the `notes` of a pseudonymous record."""
_PSEUDONYMOUS_STEM = re.compile(r"scan-\d{9}")
_MAX_STEM_LENGTH = 200
"""Leaves room for the suffixes within the 255-character limit of a file name."""


def build_json_record(source: str, part: str | None, analysis: Analysis) -> JsonRecord:
    scan, dates = analysis.scan, [f"{timestamp:%Y-%m-%d}" for timestamp in analysis.scan.acquired.candidates]
    ambiguous_date_notes = (
        [f"The date is {' or '.join(dates)}; give {Parameter.DATE_ORDER}."] if len(dates) > 1 else []
    )
    return {
        "source": source,
        "part": part,
        "patient_id": scan.identity.patient_id,
        "acquired": scan.acquired.timestamp and scan.acquired.timestamp.isoformat(),
        "instrument": scan.instrument,
        "protocol": scan.protocol,
        "notes": [format_parameters_as_flags(note) for note in (*scan.notes, *ambiguous_date_notes)],
        **analysis.to_json(),
    }


def reserve_unique_stem(stem: str, used_stems: set[str]) -> str:
    """Return `stem`, or `stem-2` and so on, unique in `used_stems` ignoring case; add it to that set."""
    name, suffix_number = stem, 1
    while name.casefold() in used_stems:
        suffix_number += 1
        name = f"{stem}-{suffix_number}"
    used_stems.add(name.casefold())
    return name


def _encode_record(record: JsonRecord) -> bytes:
    return json.dumps(record, indent=1, allow_nan=False).encode()


def _is_generated_record(path: Path) -> bool:
    """Check only how the file starts, so that a record that a crash truncated is replaceable too."""
    with path.open("rb") as stream:
        return re.match(rb'\{\s*"source": ".*",\s*"part": ', stream.read(2**16)) is not None


def require_pseudonymous_directory(directory: Path) -> None:
    """Raise `OctdrError` if `directory` has output of a run without a key."""
    for path in directory.glob("*.json"):
        if not _PSEUDONYMOUS_STEM.fullmatch(path.stem) and path.is_file() and _is_generated_record(path):
            raise OctdrError(
                "This earlier result identifies a patient", "Choose a new output directory", path
            )


@dataclass(frozen=True)
class ScanOutputFiles:
    """The files that `--out` writes for one scan."""

    directory: Path
    stem: str
    includes_nifti: bool
    is_pseudonymous: bool = False

    @classmethod
    def from_source(
        cls, source: ScanSource, directory: Path, includes_nifti: bool, used_stems: set[str]
    ) -> ScanOutputFiles:
        return cls(
            directory,
            reserve_unique_stem(
                source.path.resolve().stem.removesuffix(".nii")[:_MAX_STEM_LENGTH], used_stems
            ),
            includes_nifti,
        )

    def write(self, analysis: Analysis, record: JsonRecord) -> None:
        from octdr_desktop.reports.analysis_files import is_octdr_npz, write_analysis_files

        require_replaceable(self._record_path, _is_generated_record)
        require_replaceable(self.directory / f"{self.stem}.npz", is_octdr_npz)
        require_replaceable(get_maps_path(self.directory, self.stem), is_generated_maps)
        for path in (
            list_nifti_paths(self.directory, self.stem, include_optional=True) if self.includes_nifti else ()
        ):
            require_replaceable(path, is_generated_nifti)
        # Otherwise a later run would attribute the old NIfTI files to this result.
        if not self._has_record(record):
            for path in list_nifti_paths(self.directory, self.stem, include_optional=True):
                if path.is_file() and is_generated_nifti(path):
                    path.unlink()
        # The record is deleted first and written last, so that its presence marks a complete set.
        self._record_path.unlink(missing_ok=True)
        if is_image_omitted := IMAGE_OMITTED_NOTE in record["notes"]:
            analysis = replace(
                analysis, scan=replace(analysis.scan, pixels=np.zeros_like(analysis.scan.pixels))
            )
        if self.includes_nifti:
            image_path, *mask_paths = list_nifti_paths(self.directory, self.stem, include_optional=True)
            write_volumes(
                analysis, None if is_image_omitted else image_path, mask_paths, self.is_pseudonymous
            )
        write_analysis_files(analysis, self.directory, self.stem)
        write_maps(analysis, self.directory, self.stem)
        write_bytes_atomically(self._record_path, _encode_record(record))

    def is_up_to_date(self, record: JsonRecord) -> bool:
        """Return whether all files exist and the stored record equals `record`."""
        image_path, *mask_paths = list_nifti_paths(self.directory, self.stem)
        nifti_paths = mask_paths if IMAGE_OMITTED_NOTE in record["notes"] else [image_path, *mask_paths]
        array_paths = [
            self.directory / f"{self.stem}.npz",
            get_maps_path(self.directory, self.stem),
            *(nifti_paths * self.includes_nifti),
        ]
        return self._has_record(record) and all(map(Path.exists, array_paths))

    def _has_record(self, record: JsonRecord) -> bool:
        try:
            return self._record_path.read_bytes() == _encode_record(record)
        except OSError:
            return False

    @property
    def _record_path(self) -> Path:
        return self.directory / f"{self.stem}.json"
