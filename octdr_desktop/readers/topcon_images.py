"""The images in a Topcon file: B-scans, contours, fundus photograph and thumbnail."""

import io
import struct
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from octdr_desktop.domain import FundusImage
from octdr_desktop.domain.arrays import Floats, Pixels
from octdr_desktop.readers.binary_file import BinaryFile, decode_text, open_binary_file
from octdr_desktop.readers.dicom.jpeg import decode_jpeg2000
from octdr_desktop.readers.greyscale import stack_bscans, stretch_to_uint8
from octdr_desktop.readers.options import SliceOrder
from octdr_desktop.readers.overlays import check_fundus_size, decode_fundus_image, mask_invalid_rows
from octdr_desktop.readers.source import BscanObserver, make_corrupt_file_error
from octdr_desktop.readers.spacing import Shape
from octdr_desktop.readers.topcon_chunks import Chunk, ChunkTable

_COMPRESSED_HEADER_BYTES, _RAW_HEADER_BYTES, _CONTOUR_HEADER_BYTES = 25, 22, 34
_SURFACE_INDICES = {"RETINA_1": 0, "RETINA_4": 1, "MULTILAYERS_1": 0, "MULTILAYERS_7": 1}
_CONTOUR_DTYPES = {0: "<u2", 0x100: "<f8"}
_FUNDUS_LAYOUTS = {"IMG_FUNDUS": (20, 9), "IMG_TRC_02": (17, 57)}
"""The offset of the image in its chunk, and that of the scanned rectangle in `REGIST_INFO`; colour first."""
_MAX_THUMBNAIL_SIDE_PX = 1024
_PROJECTION_SIDE_PX = 64
_MIN_THUMBNAIL_CORRELATION = 0.3
_MIN_CORRELATION_RATIO = 2.0


def locate_frames(file: BinaryFile, volume: Chunk, bscan_count: int) -> list[Chunk]:
    frames, start = [], _COMPRESSED_HEADER_BYTES
    for _ in range(bscan_count):
        frames.append(volume.locate_blob(file, start))
        start += 4 + frames[-1].size_bytes
    return frames


def read_compressed_volume(
    path: Path, frames: Sequence[Chunk], shape: Shape, observer: BscanObserver | None = None
) -> Pixels:
    """The frames are stored superior first, vitreous up and in fundus orientation."""
    with open_binary_file(path) as file:
        decoders = [partial(decode_jpeg2000, file.read_bytes(*frame), shape[1:]) for frame in frames]
    return stack_bscans(decoders, shape[1:], observer)


def read_raw_volume(path: Path, volume: Chunk, shape: Shape, order: Sequence[int]) -> Pixels:
    with open_binary_file(path) as file:
        return stretch_to_uint8([_read_raw_frame(file, volume, shape, index) for index in order])


def _read_raw_frame(file: BinaryFile, volume: Chunk, shape: Shape, index: int) -> np.ndarray:
    frame_bytes = 2 * shape[1] * shape[2]
    return file.read_array(volume.offset + _RAW_HEADER_BYTES + index * frame_bytes, "<u2", shape[1:])


def infer_raw_order(file: BinaryFile, chunks: ChunkTable, volume: Chunk, shape: Shape) -> SliceOrder | None:
    """Return the order in which the raw frames match the thumbnail; None if neither clearly does."""
    if (bit_count := volume.read_fields(file, "9xI")[0]) != 16:
        raise make_corrupt_file_error(f"The B-scans declare {bit_count} bits per pixel instead of 16")
    volume.require_range(_RAW_HEADER_BYTES, 2 * shape[0] * shape[1] * shape[2])
    if (thumbnail := read_thumbnail_projection(file, chunks)) is None:
        return None
    frames = (_read_raw_frame(file, volume, shape, index) for index in range(shape[0]))
    return match_projections(np.array([frame.mean(axis=0, dtype=np.float32) for frame in frames]), thumbnail)


def read_thumbnail_projection(file: BinaryFile, chunks: ChunkTable) -> Floats | None:
    """Return the en-face image that forms the lower half of a cube's thumbnail, superior at the top."""
    if (chunk := chunks.find_chunk("THUMBNAIL")) is None:
        return None
    content = file.read_bytes(*chunk.locate_blob(file, 0))
    if not content.startswith(b"BM") or len(content) < 26:
        return None
    width, height = struct.unpack_from("<2i", content, 18)
    if not 0 < 2 * width == abs(height) <= _MAX_THUMBNAIL_SIDE_PX:
        return None
    image = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_GRAYSCALE)
    return None if image is None else image[width:].astype(np.float32)


def match_projections(projection: Floats, reference: Floats) -> SliceOrder | None:
    """Return the row order of `projection`, from the vessels that it shares with the upright `reference`."""
    vessels, expected = _extract_vessels(projection), _extract_vessels(reference)
    upright, inverted = (float((vessels[::step] * expected).sum()) for step in (1, -1))
    if max(upright, inverted) < max(
        _MIN_THUMBNAIL_CORRELATION, _MIN_CORRELATION_RATIO * min(upright, inverted)
    ):
        return None
    return SliceOrder.SUPERIOR_FIRST if upright > inverted else SliceOrder.INFERIOR_FIRST


def _extract_vessels(image: Floats) -> Floats:
    """Return the high-pass filtered image with unit norm, without the differences between rows."""
    resized = cv2.resize(image, (_PROJECTION_SIDE_PX,) * 2, interpolation=cv2.INTER_AREA)
    detail = np.asarray(resized - cv2.GaussianBlur(resized, (0, 0), 2), np.float32)
    detail -= detail.mean(axis=1, keepdims=True)
    return detail / max(float(np.linalg.norm(detail)), 1e-6)


def read_surfaces(path: Path, chunks: ChunkTable, shape: Shape) -> Floats | None:
    """Unlike the frames, contours are stored inferior first, as heights above the bottom of the B-scan."""
    bscan_count, row_count, ascan_count = shape
    surfaces_px = np.zeros((2, bscan_count, ascan_count), np.float32)
    with open_binary_file(path) as file:
        for chunk in chunks.list_chunks("CONTOUR_INFO"):
            name, value_type, width, height = chunk.read_fields(file, "20sH2I")
            index, dtype = _SURFACE_INDICES.get(decode_text(name) or ""), _CONTOUR_DTYPES.get(value_type)
            if index is not None and dtype and (height, width) == (bscan_count, ascan_count):
                chunk.require_range(_CONTOUR_HEADER_BYTES, height * width * np.dtype(dtype).itemsize)
                heights = file.read_array(chunk.offset + _CONTOUR_HEADER_BYTES, dtype, (height, width))
                surfaces_px[index] = row_count - heights[::-1].astype(np.float32)
    return mask_invalid_rows(surfaces_px, row_count)


def read_fundus(path: Path, chunks: ChunkTable, shape: Shape) -> FundusImage | None:
    if (registration := chunks.find_chunk("REGIST_INFO")) is None:
        return None
    with open_binary_file(path) as file:
        for name, (image_start, rectangle_start) in _FUNDUS_LAYOUTS.items():
            if (chunk := chunks.find_chunk(name)) is None:
                continue
            left, top, right, bottom = registration.read_fields(file, "4I", rectangle_start)
            width, height = chunk.read_fields(file, "2I")
            check_fundus_size(height, width)
            if not (left < right <= width and top < bottom <= height):
                continue
            pixels = decode_fundus_image(io.BytesIO(file.read_bytes(*chunk.locate_blob(file, image_start))))
            scale = pixels.shape[1] / width
            x_step, y_step = scale * (right - left) / shape[2], scale * (bottom - top) / shape[0]
            x_origin, y_origin = scale * left + (x_step - 1) / 2, scale * top + (y_step - 1) / 2
            transform = np.array([[x_step, 0, x_origin], [0, y_step, y_origin]])
            return FundusImage(
                pixels[..., ::-1].copy() if pixels.ndim == 3 else pixels, transform
            )  # From BGR.
    return None
