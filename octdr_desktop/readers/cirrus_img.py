"""Reader for Cirrus and PLEX Elite `.img` files.

They hold raw pixels without a header, so all metadata comes from the name.
"""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from octdr_desktop.domain import AcquisitionTime, Eye, Geometry, Identity
from octdr_desktop.domain.arrays import Pixels
from octdr_desktop.domain.errors import MissingMetadataError, OctdrError
from octdr_desktop.domain.parameters import Parameter
from octdr_desktop.readers.options import ReadOptions, SliceOrder
from octdr_desktop.readers.protocols import (
    CIRRUS_PROTOCOLS,
    HD_5_LINE,
    PLEX_ELITE_NOTE,
    PLEX_ELITE_PROTOCOLS,
    UNKNOWN_ANGLE_NOTE,
    CirrusProtocol,
    find_cirrus_protocol,
    reject_unsupported_scan,
)
from octdr_desktop.readers.source import (
    BscanObserver,
    DuplicateScanError,
    ScanSource,
    SourceOrError,
    make_corrupt_file_error,
    make_unsupported_scan_error,
    try_read,
)
from octdr_desktop.readers.spacing import Shape, resolve_geometry

_TIMESTAMP = re.compile(r"_(\d{1,4})-(\d{1,2})-(\d{1,4})_(\d{1,2})-(\d{1,2})-(\d{1,2})(?!\d)")
_EYE = re.compile(r"(?<![^_ ])O[DS](?![^_ .])", re.IGNORECASE)
_STRUCTURAL_SUFFIX = re.compile(r"_cube_(z|raw)", re.IGNORECASE)
_PROTOCOL_PREFIX = re.compile(r"_(anterior_?segment|onh)$", re.IGNORECASE)
_VISIT_DIRECTORY = re.compile(r"P(.*)[ _](\d{8})")
_DEFAULT_LINE_LENGTH_UM, _DEFAULT_LINE_STEP_UM = 6000.0, 250.0


def find_scans(paths: Sequence[Path], options: ReadOptions) -> list[SourceOrError]:
    """Parse the names and sizes of the `.img` files of one directory. `cube_z` supersedes `cube_raw`."""
    results = {path: try_read(path, partial(_read_source, path, options)) for path in paths}
    valid_files = {path.name.lower(): path for path in paths if isinstance(results[path], ScanSource)}
    for name, path in valid_files.items():
        if "_cube_raw" in name and (preferred_file := valid_files.get(name.replace("_cube_raw", "_cube_z"))):
            results[path] = DuplicateScanError(
                f"The same acquisition is read from {preferred_file.name}",
                "Select only this file to read it",
                path,
            )
    return list(results.values())


def _read_source(path: Path, options: ReadOptions) -> ScanSource:
    protocol = find_cirrus_protocol(path.stem, CIRRUS_PROTOCOLS + PLEX_ELITE_PROTOCOLS)
    if protocol is None or (match := protocol.search_name(path.stem)) is None:
        raise _make_unknown_protocol_error(path.stem)
    prefix, suffix = path.stem[: match.start()], path.stem[match.end() :]
    # If underscores replace spaces, the first words of a scan type look like the end of the patient ID.
    protocol_prefix = None if protocol.is_macular_cube else _PROTOCOL_PREFIX.search(prefix)
    reject_unsupported_scan(f"{protocol_prefix[0] if protocol_prefix else ''} {suffix}")
    if protocol.is_angiography and not _STRUCTURAL_SUFFIX.search(suffix):
        raise _make_renamed_file_error("whether it holds structure or flow")
    patient_id = _parse_patient_id(prefix, match[0][0])
    shape = _infer_shape(path, protocol)
    geometry, notes = _resolve_cirrus_geometry(shape, protocol, options)
    eyes = [Eye(eye.upper()) for eye in _EYE.findall(suffix)]
    acquired, date_notes = _infer_date_from_directory(parse_filename_time(suffix), path, patient_id)
    option_notes = options.describe_usage(eyes, SliceOrder.SUPERIOR_FIRST, shape[0], acquired)
    return ScanSource(
        path,
        geometry,
        options.resolve_eye(*eyes),
        partial(_read_pixels, path, shape),
        Identity(patient_id),
        options.date_order.resolve_time(acquired) if options.date_order else acquired,
        "Zeiss PLEX Elite" if protocol.is_plex_elite else "Zeiss Cirrus",
        protocol.name,
        notes=(*notes, *date_notes, *option_notes),
        stream_pixels=partial(_read_pixels, path, shape),
    )


def _parse_patient_id(prefix: str, next_character: str) -> str | None:
    """Parse the text before the scan type. Free text there is not an ID, even if it starts with P."""
    is_id = next_character == "_" or (next_character.isalnum() and re.fullmatch(r"\S*\d\S*", prefix))
    return (prefix[1:].strip() or None) if prefix.startswith("P") and is_id else None


def _make_unknown_protocol_error(stem: str) -> OctdrError:
    """Return the error for an unknown scan type. Raise instead if it is known to be non-macular."""
    timestamp = _TIMESTAMP.search(stem)
    if timestamp is None:
        if re.search(r"cube|hidef", stem, re.IGNORECASE):
            reject_unsupported_scan(stem)
        return _make_renamed_file_error(
            "its scan type (disc and anterior cubes have the sizes of macular ones)"
        )
    prefix = stem[: timestamp.start()]
    reject_unsupported_scan(prefix.partition("_")[2] or prefix)
    scan_type = prefix.rpartition("_")[2]
    if re.search(r"cube|angio|line|raster", prefix, re.IGNORECASE):
        return make_unsupported_scan_error(f"a Cirrus scan of a type that is not supported ({scan_type})")
    return _make_renamed_file_error("its scan type")


def _make_renamed_file_error(missing_information: str) -> MissingMetadataError:
    return MissingMetadataError(
        f"An .img file has no header, and the name of this one does not give {missing_information}",
        "Restore the name that the instrument gave it, such as "
        "'P123_Macular Cube 512x128_3-25-2024_9-5-7_OD_sn0195_cube_z.img'",
    )


def _infer_shape(path: Path, protocol: CirrusProtocol) -> Shape:
    size = path.stat().st_size
    for shape in protocol.shapes:
        if math.prod(shape) == size:
            return shape
    expected_size = math.prod(protocol.shapes[0])
    problem = "truncated" if size < expected_size else "wrongly named"
    raise make_corrupt_file_error(
        f"The file is {problem}: it has {size:,} bytes, and {protocol.name} has {expected_size:,}"
    )


def _resolve_cirrus_geometry(
    shape: Shape, protocol: CirrusProtocol, options: ReadOptions
) -> tuple[Geometry, tuple[str, ...]]:
    """Return the geometry and notes.

    A raster's size is not recorded, so it comes from `options` or a default.
    """
    spacing = protocol.compute_spacing(shape)
    if protocol.side_um is not None:
        geometry, notes = resolve_geometry(shape, spacing, options)
        is_nominal_depth = protocol.is_plex_elite and geometry.axial_um == spacing.axial_um
        return geometry, (*notes, *[PLEX_ELITE_NOTE] * is_nominal_depth)
    default_spacing = replace(
        spacing,
        lateral_um=None if options.lateral_um else _DEFAULT_LINE_LENGTH_UM / (shape[2] - 1),
        bscan_um=None if options.bscan_um else _DEFAULT_LINE_STEP_UM,
    )
    geometry, notes = resolve_geometry(shape, default_spacing, options, is_line_raster=True)
    if options.lateral_um and options.bscan_um:
        return geometry, (*notes, UNKNOWN_ANGLE_NOTE)
    if protocol is HD_5_LINE and shape == protocol.shapes[0]:
        return geometry, (
            *notes,
            "The export does not record the raster's size or angle. Unless given, they are the instrument's "
            "default: horizontal lines 6 mm long and 0.25 mm apart.",
        )
    return replace(geometry, transverse_known=False), (
        *notes,
        "The length and distance of the lines are unknown; "
        f"give {Parameter.LATERAL_UM} and {Parameter.BSCAN_UM} to measure them.",
    )


def parse_filename_time(name: str) -> AcquisitionTime:
    """Return the acquisition time in `name`, with both interpretations of an ambiguous date."""
    match = _TIMESTAMP.search(name)
    if match is None:
        return AcquisitionTime()
    first, second, third, hour, minute, seconds = map(int, match.groups())

    def make_datetime(year: int, month: int, day: int) -> datetime | None:
        with suppress(ValueError):
            return datetime(year, month, day, hour, minute, seconds) if year >= 1900 else None
        return None

    if len(match[1]) == 4:
        return AcquisitionTime.from_datetime(make_datetime(first, second, third))
    return AcquisitionTime(make_datetime(third, first, second), make_datetime(third, second, first))


def _infer_date_from_directory(
    acquired: AcquisitionTime, path: Path, patient_id: str | None
) -> tuple[AcquisitionTime, tuple[str, ...]]:
    """Resolve an ambiguous date from the name of the patient's visit directory; also return a note."""
    visit = _VISIT_DIRECTORY.fullmatch(path.absolute().parent.name)
    if len(acquired.candidates) > 1 and visit and visit[1] == (patient_id or ""):
        for candidate in acquired.candidates:
            if f"{candidate:%Y%m%d}" == visit[2]:
                note = "The date in the file name is ambiguous, and was inferred from its directory's name."
                return AcquisitionTime.from_datetime(candidate), (note,)
    return acquired, ()


def _read_pixels(path: Path, shape: Shape, observer: BscanObserver | None = None) -> Pixels:
    """Read the volume, whose depth and A-scan axes are stored reversed.

    Each B-scan is flipped while it is still in the CPU cache.
    """
    pixels, buffer = np.empty(shape, np.uint8), np.empty(shape[1:], np.uint8)
    start = observer.focus_bscan if observer else 0
    with path.open("rb") as file:
        for index in (*range(start, len(pixels)), *range(start)):  # Sequential runs suit any disk.
            file.seek(index * buffer.size)
            if file.readinto(buffer.data) != buffer.size:
                raise make_corrupt_file_error("The file is truncated")
            cv2.flip(buffer, -1, pixels[index])
            if observer:
                observer.add_bscan(index, pixels[index])
    return pixels
