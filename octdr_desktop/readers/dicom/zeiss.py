"""Zeiss's proprietary DICOM layouts: the instrument's export, and Raw Data objects from an archive.

Both store frames as `(A-scan, depth)`, inferior first, and most of them scrambled.
"""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from pydicom import Dataset

from octdr_desktop.domain.arrays import Integers, Pixels
from octdr_desktop.domain.errors import MissingMetadataError
from octdr_desktop.domain.scan import SourceFrames
from octdr_desktop.readers.demographics import parse_eye
from octdr_desktop.readers.dicom import jpeg
from octdr_desktop.readers.dicom.elements import (
    get_bytes,
    get_integer,
    get_items,
    get_length_um,
    get_numbers,
    read_dataset,
)
from octdr_desktop.readers.dicom.frames import PixelEncoding, check_frame_count, load_frame_decoders
from octdr_desktop.readers.dicom.header import DicomHeader
from octdr_desktop.readers.dicom.source_study import read_source_study
from octdr_desktop.readers.greyscale import stack_bscans
from octdr_desktop.readers.options import ReadOptions, SliceOrder
from octdr_desktop.readers.protocols import (
    CIRRUS_DEPTH_PX,
    UNKNOWN_ANGLE_NOTE,
    find_cirrus_protocol,
    reject_unsupported_scan,
    repair_cirrus_spacing,
)
from octdr_desktop.readers.source import (
    BscanObserver,
    ScanSource,
    SourceOrError,
    label_parts,
    make_unsupported_scan_error,
    try_read,
)
from octdr_desktop.readers.spacing import Shape, Spacing, resolve_geometry

INSTRUMENT_EXPORT_CLASS = "1.2.840.10008.5.1.4.1.1.12.77"
_PRIVATE_LATERALITY = 0x00571015
_PATTERN = 0x04051001
# The private block 99CZM_CapeCod_OctGeneral.
_STRUCTURAL_CUBES = 0x040710A1
_ASCANS, _DEPTH, _BSCANS = 0x04071001, 0x04071002, 0x04071003
_FRAMES, _FRAME_BYTES = 0x04071005, 0x04071006
_LATERAL_MM, _AXIAL_MM, _BSCAN_MM = 0x0407100A, 0x0407100B, 0x0407100C

_AUXILIARY_IMAGE_KIND = "an auxiliary image that Cirrus stores with a scan"


def is_instrument_export(header: DicomHeader) -> bool:
    has_comma_spacing = "," in (header.get_text("PixelSpacing") or "")
    return header.sop_class == INSTRUMENT_EXPORT_CLASS or (header.is_zeiss and has_comma_spacing)


def read_instrument_export(header: DicomHeader, options: ReadOptions) -> ScanSource:
    """Read one file of the instrument's `DATAFILES` directory."""
    if not header.has_pixels:
        raise make_unsupported_scan_error("a DICOM file without pixels")
    reject_unsupported_scan(header.description)
    encoding = PixelEncoding.from_header(header)
    shape = _infer_export_shape(
        get_integer(header.dataset, "NumberOfFrames", 1), encoding.size, header.protocol or ""
    )
    pixel_spacing_um = [mm * 1000 for mm in get_numbers(header.dataset, "PixelSpacing")]
    lateral_um, axial_um = pixel_spacing_um if len(pixel_spacing_um) == 2 else (None, None)
    spacing = Spacing(axial_um, lateral_um, get_length_um(header.dataset, "SpacingBetweenSlices"))
    encoding = replace(encoding, size=(shape[2], shape[1]))
    load_decoders = partial(
        load_frame_decoders, header.path, encoding, shape[0], scrambled=encoding.syntax.is_encapsulated
    )
    return _build_source(header, header.protocol, shape, spacing, load_decoders, options)


def _infer_export_shape(frame_count: int, sides: tuple[int, int], protocol: str) -> Shape:
    """Return the volume's shape, or raise if the file is an auxiliary image.

    Rows and Columns may be swapped, and auxiliary images may have the protocol name of their cube.
    """
    if frame_count <= 2:
        raise make_unsupported_scan_error(_AUXILIARY_IMAGE_KIND)
    if cube := re.search(r"cube\D*(\d+)x(\d+)", protocol, re.IGNORECASE):
        ascan_count = int(cube[1])
        if frame_count != int(cube[2]) or ascan_count not in sides:
            raise make_unsupported_scan_error(
                f"{_AUXILIARY_IMAGE_KIND} ({frame_count} frames of {sides[0]} × {sides[1]})"
            )
        return frame_count, sum(sides) - ascan_count, ascan_count
    known_protocol = find_cirrus_protocol(protocol)
    if known_protocol is not None and frame_count != known_protocol.bscan_count:
        raise make_unsupported_scan_error(f"{_AUXILIARY_IMAGE_KIND} ({frame_count} frames)")
    depth = CIRRUS_DEPTH_PX if CIRRUS_DEPTH_PX in sides else max(sides)
    return frame_count, depth, sum(sides) - depth


def read_raw_data(header: DicomHeader, options: ReadOptions) -> list[SourceOrError]:
    """Return one source or error for each structural cube of a Raw Data object."""
    cubes = get_items(header.dataset, _STRUCTURAL_CUBES)
    if not cubes:
        raise make_unsupported_scan_error("DICOM raw data without a structural cube")
    reject_unsupported_scan(f"{header.description}; {header.get_text(_PATTERN) or ''}")
    describe = partial(_read_cube, header, options)
    results = [try_read(header.path, partial(describe, cube, index)) for index, cube in enumerate(cubes)]
    return label_parts(results, "cube")


def _read_cube(header: DicomHeader, options: ReadOptions, cube: Dataset, index: int) -> ScanSource:
    shape = get_integer(cube, _BSCANS), get_integer(cube, _DEPTH), get_integer(cube, _ASCANS)
    spacing = Spacing(
        get_length_um(cube, _AXIAL_MM), get_length_um(cube, _LATERAL_MM), get_length_um(cube, _BSCAN_MM)
    )
    load_decoders = partial(_load_raw_data_decoders, header.path, index, shape)
    return _build_source(
        header, header.protocol or header.get_text(_PATTERN), shape, spacing, load_decoders, options
    )


def _load_raw_data_decoders(path: Path, index: int, shape: Shape) -> list[Callable[[], Integers]]:
    frames = get_items(get_items(read_dataset(path), _STRUCTURAL_CUBES)[index], _FRAMES)
    check_frame_count(len(frames), shape[0])
    return [
        partial(_decode_raw_frame, get_bytes(frame, _FRAME_BYTES), (shape[2], shape[1])) for frame in frames
    ]


def _decode_raw_frame(frame: bytes, size: tuple[int, int]) -> Integers:
    return jpeg.decode_jpeg2000(jpeg.unscramble(frame), size)


def _build_source(
    header: DicomHeader,
    protocol: str | None,
    shape: Shape,
    recorded: Spacing,
    load_decoders: Callable[[], Sequence[Callable[[], Integers]]],
    options: ReadOptions,
) -> ScanSource:
    is_narrow = (recorded.lateral_um or 0) * shape[2] < 5000
    if protocol is None and (shape == (200, CIRRUS_DEPTH_PX, 200) or is_narrow):
        raise MissingMetadataError(
            "The file does not name its scan type, and a disc or anterior cube has the same size",
            "Export the scan again, keeping its protocol if the export is anonymised",
        )
    spacing, repair_notes = repair_cirrus_spacing(shape, recorded, protocol)
    is_raster = bool(re.search(r"line|raster", protocol or "", re.IGNORECASE))
    geometry, notes = resolve_geometry(
        shape, spacing, options, is_line_raster=is_raster, instrument=header.instrument
    )
    eyes = (*header.eyes, parse_eye(header.get_text(_PRIVATE_LATERALITY)))
    eye = options.resolve_eye(*eyes)
    notes += options.describe_usage(eyes, SliceOrder.INFERIOR_FIRST, shape[0], header.acquired)
    study = read_source_study(header, eye)
    return ScanSource(
        header.path,
        geometry,
        eye,
        partial(_read_pixels, load_decoders, shape),
        header.identity,
        header.acquired,
        header.instrument,
        protocol,
        notes=(*repair_notes, *notes, *([UNKNOWN_ANGLE_NOTE] if is_raster else [])),
        study=study and replace(study, frames=SourceFrames()),
        stream_pixels=partial(_read_pixels, load_decoders, shape),
        has_burned_in_annotation=header.has_burned_in_annotation,
    )


def _read_pixels(
    load_decoders: Callable[[], Sequence[Callable[[], Integers]]],
    shape: Shape,
    observer: BscanObserver | None = None,
) -> Pixels:
    return stack_bscans(
        [partial(_decode_transposed, decode) for decode in reversed(load_decoders())], shape[1:], observer
    )


def _decode_transposed(decode: Callable[[], Integers]) -> Integers:
    return np.asarray(cv2.transpose(decode()))


def reject_ambiguous_angiography(results: Sequence[SourceOrError]) -> list[SourceOrError]:
    """Replace angiography cubes that have identical headers with errors.

    Flow and structure have the same size, so such cubes cannot be distinguished.
    """

    def get_acquisition_key(result: SourceOrError) -> object:
        if isinstance(result, ScanSource) and "angiography" in (result.protocol or "").lower():
            return result.identity, result.eye, result.acquired, result.geometry
        return result

    acquisition_counts = Counter(map(get_acquisition_key, results))
    cause = (
        "Another file holds a cube of the same angiography scan, and neither says if it is structure or flow"
    )
    return [
        MissingMetadataError(cause, "Select only the structural file", result.path)
        if acquisition_counts[get_acquisition_key(result)] > 1
        else result
        for result in results
    ]
