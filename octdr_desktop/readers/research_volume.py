"""What NIfTI, MetaImage and multi-page TIFF have in common: voxels and spacing, but no patient or date."""

import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from octdr_desktop.domain import AcquisitionTime, Eye
from octdr_desktop.domain.arrays import Pixels
from octdr_desktop.domain.errors import MissingMetadataError, UnreadableExportError
from octdr_desktop.readers.greyscale import convert_to_uint8, stretch_to_uint8
from octdr_desktop.readers.limits import MAX_VOLUME_BYTES, check_byte_count, check_shape
from octdr_desktop.readers.options import ReadOptions, SliceOrder
from octdr_desktop.readers.source import (
    MissingImageMetadataError,
    ScanSource,
    make_corrupt_file_error,
    make_unsupported_scan_error,
)
from octdr_desktop.readers.spacing import Spacing, resolve_geometry

LABEL_KIND = "a label map or a segmentation"
STANDARD_AXES = (0, 1, 2)

_MAX_LABEL_COUNT = 16
_MAX_LABEL_SAMPLE_COUNT = 2**18
_MIN_SPACING_RATIO = 1.2
"""Two axes are told apart by their spacing only if it differs by this factor."""
_DEFAULT_SPACING_UM = 1000.0
_BLOCK_BYTES = 2**20

type VoxelReader = Callable[[int], NDArray[Any]]
"""Returns the given number of leading slices along the slowest stored axis."""


@dataclass(frozen=True)
class VolumeHeader:
    """`shape` and `spacing_um` are in storage order, slowest axis first."""

    shape: tuple[int, ...]
    spacing_um: tuple[float | None, ...]
    axes: tuple[int, ...] | None = None
    """The stored axes of B-scan, depth and A-scan; None to infer them from the spacing."""
    order: SliceOrder | None = None
    is_upside_down: bool = False
    is_mirrored: bool = False
    eye: Eye | None = None
    angle_degrees: float = 0.0


def build_volume_source(
    path: Path, header: VolumeHeader, read_slices: VoxelReader, options: ReadOptions
) -> ScanSource:
    # Writers that were given no spacing store 0 or 1 mm.
    spacing_um = [
        um if um and (um != _DEFAULT_SPACING_UM or header.order) else None for um in header.spacing_um
    ]
    axes = header.axes or _infer_axes(spacing_um)
    bscan_count, row_count, ascan_count = (header.shape[axis] for axis in axes)
    bscan_um, axial_um, lateral_um = (spacing_um[axis] for axis in axes)
    spacing = Spacing(axial_um, lateral_um, bscan_um, "The file does not record its spacing in full")
    check_shape(shape := (bscan_count, row_count, ascan_count))
    # The first slice is enough to recognise almost every scan.
    if all(_is_label_map(read_slices(slice_count)) for slice_count in (1, header.shape[0])):
        raise make_unsupported_scan_error(LABEL_KIND)
    try:
        geometry, notes = resolve_geometry(shape, spacing, options)
    except MissingMetadataError as error:
        raise MissingImageMetadataError(error.cause, error.remedy) from error
    order = options.resolve_order(bscan_count, header.order, "The file does not record which end is superior")
    steps = [
        -1 if is_flipped else 1 for is_flipped in (order[0] > 0, header.is_upside_down, header.is_mirrored)
    ]
    return ScanSource(
        path,
        replace(geometry, angle_degrees=header.angle_degrees),
        options.resolve_eye(header.eye),
        partial(read_oriented_pixels, partial(read_slices, header.shape[0]), axes, steps),
        notes=(*notes, *options.describe_usage([header.eye], header.order, bscan_count, AcquisitionTime())),
        order_known=bool(header.order or options.order or bscan_count == 1),
    )


def _infer_axes(spacing_um: list[float | None]) -> tuple[int, ...]:
    """Return `STANDARD_AXES` unless another axis is sampled so much more finely that it must be the depth."""
    known_um = [um for um in spacing_um if um]
    if len(known_um) < 3:
        return STANDARD_AXES
    depth, ascan, bscan = sorted(STANDARD_AXES, key=known_um.__getitem__)
    if known_um[1] < _MIN_SPACING_RATIO * known_um[depth] and depth != 1:
        return STANDARD_AXES
    if known_um[bscan] >= _MIN_SPACING_RATIO * known_um[ascan]:
        return bscan, depth, ascan
    if depth == 1:
        return STANDARD_AXES
    raise UnreadableExportError(
        "The spacing does not show along which axis the B-scans run",
        "Save the volume with its axes in the order A-scan, depth, B-scan",
    )


def _is_label_map(voxels: NDArray[Any]) -> bool:
    samples = voxels.flat[:: voxels.size // _MAX_LABEL_SAMPLE_COUNT | 1]
    return len(np.unique(samples)) <= _MAX_LABEL_COUNT


def read_oriented_pixels(
    read_voxels: Callable[[], NDArray[Any]], axes: tuple[int, ...], steps: list[int]
) -> Pixels:
    voxels = read_voxels().transpose(axes)[:: steps[0], :: steps[1], :: steps[2]]
    if voxels.dtype.kind != "f":
        return np.ascontiguousarray(convert_to_uint8(voxels))
    low, high = float(voxels.min()), float(voxels.max())
    if not 0 <= low <= high <= 255:
        return stretch_to_uint8(voxels)
    pixels = np.empty(voxels.shape, np.uint8)
    for target, bscan in zip(pixels, voxels, strict=True):
        target[...] = np.rint(bscan * 255 if high <= 1 else bscan)
    return pixels


@dataclass(frozen=True)
class VoxelStream:
    """An array at offset `start`, after `skip_bytes` of the plain, zlib or gzip stream's content."""

    path: Path
    start: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    is_compressed: bool
    skip_bytes: int = 0

    def read_slices(self, slice_count: int) -> NDArray[Any]:
        shape = (slice_count, *self.shape[1:])
        byte_count, total_bytes = (
            self.skip_bytes + math.prod(sizes) * self.dtype.itemsize for sizes in (shape, self.shape)
        )
        check_byte_count(total_bytes, MAX_VOLUME_BYTES)
        if not self.is_compressed and self.start + total_bytes > self.path.stat().st_size:
            raise make_corrupt_file_error(f"The voxels are truncated: {total_bytes:,} bytes are needed")
        with self.path.open("rb") as stream:
            stream.seek(self.start)
            is_complete = byte_count == total_bytes
            content = (
                _inflate(stream, byte_count, is_complete) if self.is_compressed else stream.read(byte_count)
            )
        return np.frombuffer(content, self.dtype, math.prod(shape), self.skip_bytes).reshape(shape)


def _inflate(stream: BinaryIO, byte_count: int, is_complete: bool) -> bytearray:
    """Inflate at least `byte_count` bytes. If `is_complete`, the stream must end there, with its checksum."""
    content, block = bytearray(), b""
    while len(content) < byte_count:  # A gzip file may have several members.
        inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
        while not inflater.eof and len(content) <= byte_count:
            if not (block := block or stream.read(_BLOCK_BYTES)):
                raise make_corrupt_file_error("The compressed voxels are truncated")
            content += inflater.decompress(block, byte_count + 1 - len(content))
            block = inflater.unused_data
    if is_complete and len(content) > byte_count:
        raise make_corrupt_file_error("The file contains more voxels than its header declares")
    return content
