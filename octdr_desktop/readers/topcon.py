"""Reader for Topcon `.fda` (JPEG 2000 frames) and `.fds` (raw 16-bit frames) exports."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime
from functools import partial
from pathlib import Path

from octdr_desktop.domain import AcquisitionTime, Eye, Identity, Sex
from octdr_desktop.domain.errors import NotAMacularScanError
from octdr_desktop.readers import topcon_images
from octdr_desktop.readers.binary_file import BinaryFile, decode_text, open_binary_file
from octdr_desktop.readers.demographics import format_person_name
from octdr_desktop.readers.limits import check_shape
from octdr_desktop.readers.options import ReadOptions, SliceOrder
from octdr_desktop.readers.protocols import ANTERIOR_KIND, UNKNOWN_ANGLE_NOTE
from octdr_desktop.readers.source import (
    ScanSource,
    SourceOrError,
    make_corrupt_file_error,
    make_unsupported_scan_error,
    read_each_file,
)
from octdr_desktop.readers.spacing import Shape, Spacing, resolve_geometry
from octdr_desktop.readers.topcon_chunks import ChunkTable

_LINE_MODE, _CUBE_MODE = 0, 2
_UNSUPPORTED_MODES = {
    **dict.fromkeys((1, 9, 10), "a circle scan"),
    **dict.fromkeys((4, 11), "a cross scan"),
    **dict.fromkeys((6, 8), "a vertical scan"),
    3: "a radial scan",
}
_UNSUPPORTED_FIXATIONS = {1: "an optic disc scan", 4: ANTERIOR_KIND}
_ANTERIOR_PROTOCOL, _PROTOCOL_OFFSET = 5, 59
_SCAN_PARAMETER_LAYOUTS = {"PARAM_SCAN_04": "3xB8x3d", "PARAM_SCAN_02": "8xB12x3d"}
"""Fixation target, width and height of the field in mm, and axial spacing in µm."""
_EYES, _SEXES = {0: Eye.OD, 1: Eye.OS}, {1: Sex.MALE, 2: Sex.FEMALE}
_ENCRYPTED_PATIENT_NOTE = "The file's patient details are encrypted, and were not read."


def find_scans(paths: Sequence[Path], options: ReadOptions) -> list[SourceOrError]:
    return read_each_file(paths, lambda path: [_read_source(path, options)])


def _read_source(path: Path, options: ReadOptions) -> ScanSource:
    with open_binary_file(path) as file:
        if file.read_bytes(4, 3) == b"FAA":
            raise make_unsupported_scan_error(ANTERIOR_KIND)
        chunks = ChunkTable(file)
        compressed, raw = chunks.find_chunk("IMG_JPEG"), chunks.find_chunk("IMG_SCAN_03")
        if (volume := compressed or raw) is None:
            raise _make_missing_volume_error(chunks)
        mode, ascan_count, row_count, bscan_count = volume.read_fields(
            file, "B8x3I" if compressed else "B2I4xI"
        )
        shape = bscan_count, row_count, ascan_count
        _reject_unsupported_mode(mode, bscan_count)
        check_shape(shape)
        geometry, notes = resolve_geometry(shape, _read_spacing(file, chunks, shape), options)
        eye, acquired = _read_capture(file, chunks)
        identity, instrument = _read_identity(file, chunks), _read_instrument(file, chunks)
        if compressed:
            recorded_order: SliceOrder | None = SliceOrder.SUPERIOR_FIRST
            frames = topcon_images.locate_frames(file, volume, bscan_count)
            read_pixels = partial(topcon_images.read_compressed_volume, path, frames, shape)
        else:
            recorded_order = topcon_images.infer_raw_order(file, chunks, volume, shape)
            order = options.resolve_order(
                bscan_count,
                recorded_order,
                "The file has no thumbnail that confirms the order of its B-scans",
            )
            read_pixels = partial(topcon_images.read_raw_volume, path, volume, shape, order)
    notes += options.describe_usage([eye], recorded_order, bscan_count, acquired)
    if identity == Identity() and chunks.list_chunks("PATIENT_INFO_03"):
        notes += (_ENCRYPTED_PATIENT_NOTE,)
    is_cube = mode == _CUBE_MODE
    return ScanSource(
        path,
        geometry,
        options.resolve_eye(eye),
        read_pixels,
        identity,
        acquired,
        instrument,
        f"3D {ascan_count}x{bscan_count}" if is_cube else "Line",
        notes=notes if is_cube else (*notes, UNKNOWN_ANGLE_NOTE),
        order_known=bool(recorded_order or options.order or bscan_count == 1),
        read_fundus=partial(topcon_images.read_fundus, path, chunks, shape)
        if compressed and is_cube
        else None,
        read_instrument_surfaces=partial(topcon_images.read_surfaces, path, chunks, shape)
        if compressed
        else None,
        stream_pixels=read_pixels if compressed else None,
    )


def _make_missing_volume_error(chunks: ChunkTable) -> Exception:
    if chunks.list_chunks("IMG_SCAN_02") or chunks.list_chunks("IMG_SCAN"):
        return NotAMacularScanError(
            "This early version of Topcon's format is not supported", "Export the scan as .fda or DICOM"
        )
    if any(map(chunks.list_chunks, ("IMG_FUNDUS", "IMG_OBS", "IMG_TRC_02"))):
        return make_unsupported_scan_error("a fundus photograph")
    return make_corrupt_file_error("The file contains no B-scans")


def _reject_unsupported_mode(mode: int, bscan_count: int) -> None:
    if mode in _UNSUPPORTED_MODES:
        raise make_unsupported_scan_error(_UNSUPPORTED_MODES[mode])
    if mode != _CUBE_MODE and (mode, bscan_count) != (_LINE_MODE, 1):
        raise NotAMacularScanError(
            f"The direction and order of the B-scans of Topcon's scan pattern {mode} are unknown",
            "Export a 3D macular scan, or export this one as DICOM",
        )


def _read_spacing(file: BinaryFile, chunks: ChunkTable, shape: Shape) -> Spacing:
    """Also reject a scan whose fixation target or protocol is not for the macula."""
    for name, layout in _SCAN_PARAMETER_LAYOUTS.items():
        if chunk := chunks.find_chunk(name):
            fixation, width_mm, height_mm, axial_um = chunk.read_fields(file, layout)
            if fixation in _UNSUPPORTED_FIXATIONS:
                raise make_unsupported_scan_error(_UNSUPPORTED_FIXATIONS[fixation])
            has_protocol = name == "PARAM_SCAN_04" and chunk.size_bytes > _PROTOCOL_OFFSET
            if has_protocol and chunk.read_fields(file, "B", _PROTOCOL_OFFSET) == (_ANTERIOR_PROTOCOL,):
                raise make_unsupported_scan_error(ANTERIOR_KIND)
            return Spacing(axial_um, width_mm * 1000 / shape[2], height_mm * 1000 / shape[0])
    return Spacing()


def _read_capture(file: BinaryFile, chunks: ChunkTable) -> tuple[Eye | None, AcquisitionTime]:
    if (chunk := chunks.find_chunk("CAPTURE_INFO_02")) is None:
        return None, AcquisitionTime()
    eye_code, *time_fields = chunk.read_fields(file, "B105x6H")
    timestamp = None
    with suppress(ValueError):
        timestamp = datetime(*time_fields)
    return _EYES.get(eye_code), AcquisitionTime.from_datetime(timestamp)


def _read_identity(file: BinaryFile, chunks: ChunkTable) -> Identity:
    if (chunk := chunks.find_chunk("PATIENT_INFO_02")) is None:
        return Identity()
    patient_id, given, family, sex_code, *birth_fields = chunk.read_fields(file, "32s32s32s8xB3H")
    birth_date = None
    with suppress(ValueError):
        birth_date = date(*birth_fields)
    name = format_person_name(decode_text(family), decode_text(given))
    return Identity(decode_text(patient_id), name, birth_date, _SEXES.get(sex_code))


def _read_instrument(file: BinaryFile, chunks: ChunkTable) -> str:
    chunk = chunks.find_chunk("HW_INFO_03", "HW_INFO_02", "HW_INFO_01")
    model = decode_text(chunk.read_bytes(file, 0, 16)) if chunk else None
    return f"Topcon {model}" if model else "Topcon"
