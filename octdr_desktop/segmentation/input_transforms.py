"""Prepare a B-scan for the network: resample it, normalise its brightness and crop it to the retina."""

from typing import cast

import cv2
import numpy as np

from octdr_desktop.domain.arrays import Floats, Pixels

WORKING_AXIAL_UM = 3.9
WORKING_LATERAL_UM = 11.7
_MIN_LATERAL_UM = 9.0  # Denser A-scans resolve small HRF; training covers spacings down to this.
NETWORK_STRIDE = 32
"""Input sides must be multiples of this, since the network downsamples by two five times."""
BRIGHTNESS_RANGE = (-0.3, 1.6)

_BLOCK_SHAPE = (8, 16)  # Rows and columns over which speckle averages out.
_MIN_MARGIN_PX = 12  # Around the retina. Rounding the height up to the stride adds 8 on average.
_KERNEL_3X3 = np.ones((3, 3), np.uint8)
_MIN_WHITE_LEVEL = 250
_MIN_PADDING_AREA_PX = 100
_MIN_CONTRAST = 24.0  # Grey levels; stretching a narrower range would amplify noise into structure.


def resize_image(image: Pixels, rows: int, columns: int) -> Pixels:
    """Resize each axis separately: area averaging to shrink, and cubic interpolation to enlarge."""
    if len(image) == 2 * rows:  # As for every Cirrus scan. It equals area averaging, and is much faster.
        image = cast(Pixels, cv2.addWeighted(image[::2], 0.5, image[1::2], 0.5, 0))
    for size in ((image.shape[1], rows), (columns, rows)):
        if size != image.shape[::-1]:
            is_shrinking = size[0] * size[1] < image.size
            interpolation = cv2.INTER_AREA if is_shrinking else cv2.INTER_CUBIC
            image = cast(Pixels, cv2.resize(image, size, interpolation=interpolation))
    return image


def get_working_lateral_um(lateral_um: float) -> float:
    return min(max(lateral_um, _MIN_LATERAL_UM), WORKING_LATERAL_UM)


def compute_working_shape(shape: tuple[int, ...], axial_um: float, lateral_um: float) -> tuple[int, int]:
    """Return the rows and columns of a B-scan of `shape` at the network's pixel size."""
    row_factor = WORKING_AXIAL_UM / axial_um
    if abs(row_factor - round(row_factor)) < 0.03 * row_factor:  # An integer factor avoids blurring.
        row_factor = round(row_factor)
    columns = (
        round(shape[1] * lateral_um / get_working_lateral_um(lateral_um) / NETWORK_STRIDE) * NETWORK_STRIDE
    )
    return max(round(shape[0] / row_factor), 1), max(columns, NETWORK_STRIDE)


def remove_white_padding(bscan: Pixels) -> Pixels:
    """Set to zero the white wedges that registration leaves at the image's edges.

    Overexposed tissue is white too, but fades gradually, whereas padding borders on dark pixels.
    """
    white = (bscan >= _MIN_WHITE_LEVEL).view(np.uint8)
    if np.count_nonzero(white) < _MIN_PADDING_AREA_PX:
        return bscan
    cleaned = bscan.copy()
    contours, hierarchy = cv2.findContours(white, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    for contour, is_hole in zip(contours, hierarchy.reshape(-1, 4)[:, 3] >= 0, strict=True):
        left, top, width, height = cv2.boundingRect(contour)
        if is_hole or width * height < _MIN_PADDING_AREA_PX:
            continue
        left, top, right, bottom = max(left - 2, 0), max(top - 2, 0), left + width + 2, top + height + 2
        box = np.s_[top:bottom, left:right]
        seed = (contour.reshape(-1, 2)[0] - (left, top)).tolist()
        area_px, filled, *_ = cv2.floodFill(white[box].copy(), None, seed, (2,), flags=8)
        if area_px < _MIN_PADDING_AREA_PX:
            continue
        inside = cv2.dilate((filled == 2).view(np.uint8), _KERNEL_3X3)
        rim = cv2.dilate(inside, _KERNEL_3X3) > inside
        if not rim.any() or bscan[box][rim].mean() < 100:
            cleaned[box][inside > 0] = 0
    return cleaned


def compute_block_means(image: Pixels) -> Floats:
    size = (max(image.shape[1] // _BLOCK_SHAPE[1], 1), max(image.shape[0] // _BLOCK_SHAPE[0], 1))
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA).astype(np.float32)


def compute_brightness_lut(blocks: Floats) -> Floats:
    """Return a lookup table from grey level to brightness: 0 at the noise floor, 1 at the brightest bands.

    `blocks` is the result of `compute_block_means`.
    """
    nonzero_levels = np.sort(blocks[blocks > 0])  # Pure black is padding, not the noise floor.
    floor, ceiling = (
        (nonzero_levels[int(0.3 * nonzero_levels.size)], nonzero_levels[int(0.99 * nonzero_levels.size)])
        if nonzero_levels.size
        else (0.0, 0.0)
    )
    levels = (np.arange(256) - floor) / max(ceiling - floor, _MIN_CONTRAST)
    return np.clip(levels, *BRIGHTNESS_RANGE).astype(np.float32)


def find_retina_rows(block_means: Floats, scale: Floats, row_count: int) -> tuple[int, int]:
    """Return the half-open range of rows that holds the retina with a margin; all rows if none is found."""
    blocks = cv2.medianBlur(scale[block_means.astype(np.uint8)], 3)
    peak = blocks.max(axis=0)
    tissue_rows = np.flatnonzero((blocks > np.maximum(0.3 * peak, 0.2)).any(axis=1))
    bright_rows = np.flatnonzero((blocks > np.maximum(0.6 * peak, 0.2)).any(axis=1))
    if not bright_rows.size:
        return 0, row_count
    rows_per_block = row_count / len(blocks)
    top, bottom = int(tissue_rows[0] * rows_per_block), int((bright_rows[-1] + 1) * rows_per_block)
    return max(top - _MIN_MARGIN_PX, 0), min(bottom + _MIN_MARGIN_PX, row_count)


def crop_retina_band(bscan: Pixels, scale: Floats, top: int, bottom: int) -> tuple[Floats, int]:
    """Return rows `top` to `bottom`, normalised and extended to a multiple of the stride, and their first
    row.
    """
    height = -(-(bottom - top) // NETWORK_STRIDE) * NETWORK_STRIDE
    top = max(min(top - (height - (bottom - top)) // 2, len(bscan) - height), 0)
    band = np.zeros((height, bscan.shape[1]), np.float32)
    rows = bscan[top : top + height]
    band[: len(rows)] = cv2.LUT(rows, scale)
    return band, top
