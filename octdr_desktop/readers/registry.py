"""The table of supported export formats, and the queries on file names that derive from it.

To add a format, write a reader module and add an `ExportFormat` to `EXPORT_FORMATS`. The module defines

    def find_scans(paths: Sequence[Path], options: ReadOptions) -> list[SourceOrError]

which receives the format's files of one directory, reads only their headers, and returns one `ScanSource` or
error per scan. A reader is imported on first use, because importing pydicom takes longer than reading a cube.
"""

import os
import struct
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path, PurePath
from types import ModuleType
from typing import BinaryIO

from octdr_desktop.domain import AcquisitionTime
from octdr_desktop.domain.errors import NotAMacularScanError, OctdrError
from octdr_desktop.readers.limits import MAX_XML_BYTES
from octdr_desktop.readers.source import make_corrupt_file_error

HEADER_BYTES = 4096
IMAGE_SUFFIXES = (".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff")
_TIFF_LAYOUTS = {
    b"II*\0": (4, "<I", "<H", 12),
    b"MM\0*": (4, ">I", ">H", 12),
    b"II+\0": (8, "<Q", "<Q", 20),
    b"MM\0+": (8, ">Q", ">Q", 20),
}
"""The position of the first directory's offset, the formats of an offset and a count, and an entry's size."""


@dataclass(frozen=True, kw_only=True)
class ExportFormat:
    """How to recognise the files of one format, and which module reads them."""

    name: str
    """The name that users see."""
    module_name: str
    """The reader. If a volume can span directories, its `find_scans` returns `ScanPart`s, and it also defines
    `assemble_parts(parts, options, locate_parts)`, which maps each part to its volume's source or error."""
    suffixes: tuple[str, ...]
    """In lower case. They identify the format only if `has_signature` is None."""
    has_signature: Callable[[bytes], bool] | None = None
    """Identifies the format from the first `HEADER_BYTES` bytes of a file, whatever its suffix."""
    has_structure: Callable[[BinaryIO], bool] | None = None
    """Identifies the format instead of `has_signature`, if that needs bytes beyond the header."""
    missing_signature_cause: str | None = None
    """If set, a file with one of `suffixes` but without the signature is reported as corrupt, not skipped."""
    companion_suffixes: tuple[str, ...] = ()
    """Of the data files in the same directory that this format's file (the index file) refers to by name."""
    is_standalone: bool = False
    """Whether each file is a complete export, which can be imported before its directory is fully copied."""
    variant_markers: tuple[str, ...] = ()
    """Lower-case name parts that distinguish the copies of one acquisition, preferred copy first."""
    has_dated_names: bool = False
    """Whether the file name holds the acquisition time. The reader then defines `parse_filename_time`."""
    is_general_purpose: bool = False
    """Whether the format also holds label maps, so that images next to such a file may still be a scan."""

    def matches_file(self, path: PurePath, header: bytes, stream: BinaryIO) -> bool:
        if self.has_structure:
            return self.has_structure(stream)
        return self.has_signature(header) if self.has_signature else self.matches_suffix(path)

    def matches_suffix(self, path: PurePath) -> bool:
        return path.name.lower().endswith(self.suffixes)

    def load_reader(self) -> ModuleType:
        return import_module(self.module_name)


def has_dicom_signature(header: bytes) -> bool:
    return header[128:132] == b"DICM"


def has_several_tiff_pages(stream: BinaryIO) -> bool:
    """Return whether the first image directory of a TIFF or BigTIFF file links to another."""
    stream.seek(0)
    if (signature := stream.read(4)) not in _TIFF_LAYOUTS:
        return False
    offset_position, offset_format, count_format, entry_bytes = _TIFF_LAYOUTS[signature]
    size_bytes = stream.seek(0, os.SEEK_END)

    def read_number(position: int, number_format: str) -> int:
        stream.seek(min(position, size_bytes))
        content = stream.read(byte_count := struct.calcsize(number_format))
        return int(struct.unpack(number_format, content)[0]) if len(content) == byte_count else 0

    directory = read_number(offset_position, offset_format)
    entry_count = read_number(directory, count_format)
    link_position = directory + struct.calcsize(count_format) + entry_count * entry_bytes
    return entry_count > 0 and read_number(link_position, offset_format) > 0


IMAGE_SERIES = ExportFormat(
    name="image folders", module_name="octdr_desktop.readers.image_series", suffixes=IMAGE_SUFFIXES
)
"""Discovery reads a directory's images as a scan only if the directory holds no export of another format."""

EXPORT_FORMATS = (
    ExportFormat(
        name="DICOM",
        module_name="octdr_desktop.readers.dicom.reader",
        suffixes=(".dcm",),
        has_signature=has_dicom_signature,
        missing_signature_cause="The file is truncated, or lacks the header of a DICOM file",
    ),
    ExportFormat(
        name="Cirrus .img",
        module_name="octdr_desktop.readers.cirrus_img",
        suffixes=(".img",),
        is_standalone=True,
        variant_markers=("_cube_z", "_cube_raw"),  # `cube_z` is motion-corrected.
        has_dated_names=True,
    ),
    ExportFormat(
        name="Heidelberg .vol",
        module_name="octdr_desktop.readers.heidelberg_vol",
        suffixes=(".vol",),
        has_signature=lambda header: header.startswith((b"HSF-OCT-", b"ep-v")),  # The latter from eyepy.
        missing_signature_cause="The file lacks the header of a Heidelberg .vol file",
        is_standalone=True,
    ),
    ExportFormat(
        name="Heidelberg .e2e",
        module_name="octdr_desktop.readers.heidelberg_e2e",
        suffixes=(".e2e",),
        has_signature=lambda header: header.startswith((b"CMDb\0", b"E2EMultipleVolumeFile")),
        missing_signature_cause="The file lacks the header of a Heidelberg .e2e file",
        is_standalone=True,
    ),
    ExportFormat(
        name="Topcon .fda/.fds",
        module_name="octdr_desktop.readers.topcon",
        suffixes=(".fda", ".fds"),
        has_signature=lambda header: header.startswith(b"FOCT"),
        missing_signature_cause="The file lacks the header of a Topcon file",
        is_standalone=True,
    ),
    ExportFormat(
        name="NIfTI",
        module_name="octdr_desktop.readers.nifti",
        suffixes=(".nii", ".nii.gz"),
        is_standalone=True,
        is_general_purpose=True,
    ),
    ExportFormat(
        name="MetaImage",
        module_name="octdr_desktop.readers.metaimage",
        suffixes=(".mha", ".mhd"),
        companion_suffixes=(".raw", ".zraw"),
        is_general_purpose=True,
    ),
    ExportFormat(
        name="multi-page TIFF",
        module_name="octdr_desktop.readers.tiff_stack",
        suffixes=(),  # By name, it is one of `IMAGE_SERIES`.
        has_structure=has_several_tiff_pages,
        is_general_purpose=True,
    ),
    IMAGE_SERIES,
    ExportFormat(
        name="Heidelberg XML",
        module_name="octdr_desktop.readers.heidelberg_xml",
        suffixes=(".xml",),
        has_signature=lambda header: b"<HEDX" in header.replace(b"\0", b""),  # In UTF-8 or UTF-16.
        companion_suffixes=IMAGE_SUFFIXES,
    ),
)
"""In order of precedence: the first format that matches a file reads it."""

_REMEDIES_BY_UNSUPPORTED_SUFFIX = {".zip": "Unpack the archive first"}


def detect_format(path: Path) -> ExportFormat | None:
    """Return the format of a regular file, or None. Raise `UnreadableExportError` for a corrupt export."""
    with path.open("rb") as stream:
        header = stream.read(HEADER_BYTES)
        for export_format in EXPORT_FORMATS:
            if export_format.matches_file(path, header, stream):
                return export_format
    if suffix_format := _find_format_by_suffix(path):
        if suffix_format.missing_signature_cause:
            raise make_corrupt_file_error(suffix_format.missing_signature_cause)
        if not header:
            raise make_corrupt_file_error("The file is empty")
    return None


def make_unknown_format_error(path: Path) -> OctdrError:
    remedy = _REMEDIES_BY_UNSUPPORTED_SUFFIX.get(path.suffix.lower()) or format_export_remedy()
    return NotAMacularScanError("This is not an OCT export of a supported format", remedy, path)


def format_export_names() -> str:
    """Return the names of all formats as an English list, in alphabetical order."""
    *names, last_name = sorted((export_format.name for export_format in EXPORT_FORMATS), key=str.casefold)
    return f"{', '.join(names)} and {last_name}"


def format_export_remedy() -> str:
    return f"The supported formats are {format_export_names()}"


def list_export_suffixes() -> list[str]:
    return sorted({suffix for export_format in EXPORT_FORMATS for suffix in export_format.suffixes})


def get_standalone_key(path: PurePath) -> str | None:
    """Return a name that all copies of one acquisition share, or None unless the format is standalone."""
    export_format = _find_format_by_suffix(path)
    if export_format is None or not export_format.is_standalone:
        return None
    key = path.name.casefold()
    for marker in export_format.variant_markers[1:]:
        key = key.replace(marker, export_format.variant_markers[0])
    return key


def has_instrument_samples(path: PurePath) -> bool:
    """Return whether the suffix is that of an instrument's own format, whose B-scans are never annotated."""
    export_format = _find_format_by_suffix(path)
    return export_format is not None and export_format.is_standalone and not export_format.is_general_purpose


def get_copy_priority(path: PurePath) -> int:
    """Return a sort key that puts the preferred copy of an acquisition first.

    Standalone exports hold the instrument's own pixels, whereas other formats may be compressed lossily.
    """
    export_format = _find_format_by_suffix(path)
    if export_format is None or not export_format.is_standalone:
        return 2
    return 0 if path.stem.lower().endswith(export_format.variant_markers[:1]) else 1


def is_companion_file(path: PurePath) -> bool:
    """Return whether the suffix is that of a data file which is read through an index file."""
    return any(path.suffix.lower() in export_format.companion_suffixes for export_format in EXPORT_FORMATS)


def is_multi_file_part(path: PurePath) -> bool:
    """Return whether the suffix is that of an index file or of a companion file."""
    return _is_index_file(path) or is_companion_file(path)


def references_companions(index_path: Path, paths: Iterable[PurePath]) -> bool:
    """Return whether `index_path` is an index file that contains the name of one of `paths`."""
    if not _is_index_file(index_path):
        return False
    with index_path.open("rb") as stream:
        content = stream.read(MAX_XML_BYTES)
    return any(os.fsencode(path.name) in content for path in paths)


def parse_name_time(path: PurePath) -> AcquisitionTime | None:
    """Return the acquisition time in a file's name, or None if its format records the time elsewhere."""
    export_format = _find_format_by_suffix(path)
    if export_format is None or not export_format.has_dated_names:
        return None
    acquired: AcquisitionTime = export_format.load_reader().parse_filename_time(path.stem)
    return acquired


def _is_index_file(path: PurePath) -> bool:
    export_format = _find_format_by_suffix(path)
    return export_format is not None and bool(export_format.companion_suffixes)


def _find_format_by_suffix(path: PurePath) -> ExportFormat | None:
    return next(
        (export_format for export_format in EXPORT_FORMATS if export_format.matches_suffix(path)), None
    )
