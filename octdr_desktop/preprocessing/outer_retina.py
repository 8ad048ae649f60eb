"""Detection of the bright outer retinal band (EZ to RPE) without a segmentation.

Neither the foveal pit nor oedema displaces it, so it is the landmark for registering B-scans.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from octdr_desktop.domain.arrays import Floats, Integers, Mask, Pixels
from octdr_desktop.preprocessing.downsampling import DownsampledVolume
from octdr_desktop.preprocessing.peaks import locate_peak

_STRIP_UM = 185.0
_MAX_SLOPE = 0.6
_PADDING_GREY = 250
_TEMPLATE_UM = (-70.0, 60.0)
_SEARCH_UM = 36.0


@dataclass(frozen=True, eq=False)
class OuterBand:
    rows_px: Floats
    """`(B-scan, strip)`."""
    ascans: Floats
    """The central A-scan of each strip."""
    correlation: Floats
    """`(B-scan, strip)`: correlation with the volume's mean profile of the band."""
    has_retina: Mask
    """Per B-scan."""


def find_outer_band(volume: DownsampledVolume) -> OuterBand:
    # OpenCV halves much faster than it resizes by other factors, so halve first.
    halved = volume.downsample(2 * volume.axial_um, 2 * volume.lateral_um)
    strips = halved.downsample(halved.axial_um, _STRIP_UM)
    score = _score_band(strips)
    path = _find_best_path(score, max(1, round(_MAX_SLOPE * strips.lateral_um / strips.axial_um)))
    strength = np.median(np.take_along_axis(score, path[:, None], 1)[:, 0], axis=1)
    rows_px = strips.to_original_rows(path.astype(np.float32))
    rows_px, correlation = _refine_rows(volume, strips, rows_px)
    has_retina = (strength > max(0.1 * float(np.percentile(strength, 90)), 2)) & (
        np.median(correlation, axis=1) > 0.7
    )
    return OuterBand(rows_px, strips.ascans, correlation, has_retina)


def _score_band(strips: DownsampledVolume) -> Floats:
    """Score bright ridges that have tissue above them, which excludes the nerve fibre layer and padding."""
    bscan_count, depth, strip_count = strips.pixels.shape
    profiles = np.ascontiguousarray(strips.pixels.transpose(0, 2, 1)).reshape(-1, depth)

    def to_cell_count(um: float) -> int:
        return max(1, round(um / strips.axial_um))

    def average_depth_range(image: Floats, from_um: float, to_um: float) -> Floats:
        """Average over a range of depths around each cell; the range includes zero."""
        size, anchor = to_cell_count(-from_um) + to_cell_count(to_um) + 1, to_cell_count(-from_um)
        return np.asarray(cv2.blur(image, (size, 1), anchor=(anchor, 0), borderType=cv2.BORDER_REPLICATE))

    saturated = (profiles >= _PADDING_GREY).view(np.uint8)
    white = cv2.morphologyEx(saturated, cv2.MORPH_OPEN, np.ones((1, to_cell_count(70) | 1), np.uint8))
    profiles = np.where(
        cv2.dilate(white, np.ones((1, 2 * to_cell_count(30) + 1), np.uint8)), np.uint8(0), profiles
    )
    grey = profiles.astype(np.float32)
    band = average_depth_range(grey, -24, 24)
    ridge = average_depth_range(grey, -110, 110)
    np.subtract(band, ridge, out=ridge)
    # Compare the inner retina's maximum, 100 to 500 µm above, with the background.
    shifted = cv2.copyMakeBorder(band, 0, 0, to_cell_count(110), 0, cv2.BORDER_CONSTANT, value=(0,))[
        :, :depth
    ]
    kernel = np.ones((1, to_cell_count(250)), np.uint8)
    inner = cv2.dilate(shifted, kernel, anchor=(kernel.size - 1, 0))
    background = _estimate_background(strips.pixels).repeat(strip_count)[:, None]
    # In place, since new arrays of this size cost more than the arithmetic.
    contrast, tissue_weight = band, np.asarray(inner, np.float32)
    contrast -= background
    tissue_weight -= background
    score: Floats = np.maximum(np.minimum(ridge, contrast, out=ridge), 0, out=ridge)
    contrast *= 0.25
    tissue_weight /= np.maximum(contrast, 1, out=contrast)
    score *= tissue_weight.clip(0.15, 1, out=tissue_weight)
    return np.asarray(score, np.float32).reshape(bscan_count, strip_count, depth).transpose(0, 2, 1)


def _estimate_background(pixels: Pixels) -> Floats:
    """Return each B-scan's background grey level: the 40th percentile of the pixels that are not padding."""
    histograms = np.array([cv2.calcHist([bscan], [0], None, [256], [0, 256]).ravel() for bscan in pixels])
    histograms[:, 0] = histograms[:, _PADDING_GREY:] = 0
    cumulative_counts = histograms.cumsum(axis=1)
    return np.asarray((cumulative_counts < 0.4 * cumulative_counts[:, -1:]).sum(axis=1), np.float32)


def _find_best_path(score: Floats, max_step: int) -> Integers:
    """Return, per B-scan, the path through the strips with the highest total score (dynamic programming)."""
    bscan_count, depth, strip_count = score.shape
    totals = [np.ascontiguousarray(score[:, :, 0])]
    for strip in range(1, strip_count):
        reachable = cv2.dilate(totals[-1], np.ones((1, 2 * max_step + 1), np.uint8))
        totals.append(np.asarray(reachable + score[:, :, strip], np.float32))
    path = np.empty((bscan_count, strip_count), np.intp)
    path[:, -1] = totals[-1].argmax(axis=1)
    steps = np.array(sorted(range(-max_step, max_step + 1), key=abs))
    for strip in range(strip_count - 2, -1, -1):
        candidates = (path[:, strip + 1, None] + steps).clip(0, depth - 1)
        best = np.take_along_axis(totals[strip], candidates, 1).argmax(axis=1)
        path[:, strip] = candidates[np.arange(bscan_count), best]
    return path


def _refine_rows(
    volume: DownsampledVolume, strips: DownsampledVolume, rows_px: Floats
) -> tuple[Floats, Floats]:
    """Correlate each strip's profile with the mean profile; return sub-pixel rows and correlations."""
    bscan_count, strip_count = rows_px.shape
    max_lag = max(2, round(_SEARCH_UM / volume.axial_um))
    top, bottom = (round(um / volume.axial_um) for um in _TEMPLATE_UM)
    depths_um = np.arange(top - max_lag, bottom + max_lag + 1) * volume.axial_um
    initial_rows_px = np.asarray(
        cv2.GaussianBlur(rows_px, (3, 1), 0, borderType=cv2.BORDER_REPLICATE), np.float32
    )
    cells_per_strip = strips.ascans_per_cell // volume.ascans_per_cell
    flat = volume.flatten(initial_rows_px, strips.ascans, depths_um)[:, :, : strip_count * cells_per_strip]
    means = flat.reshape(-1, cells_per_strip).astype(np.float32) @ np.full(
        cells_per_strip, 1 / cells_per_strip, np.float32
    )
    profiles = np.ascontiguousarray(means.reshape(bscan_count, -1, strip_count).transpose(0, 2, 1))
    length = bottom - top + 1
    windows = sliding_window_view(profiles, length, axis=2)

    # Correlating with a banded matrix turns every lag of every strip into one matrix product.
    def correlate_lags(values: Floats, weights: Floats) -> Floats:
        banded = np.array([np.pad(weights, (lag, 2 * max_lag - lag)) for lag in range(2 * max_lag + 1)])
        return np.asarray(values @ banded.T.astype(np.float32))

    profiles -= profiles.mean(axis=2, keepdims=True)
    ones = np.ones(length)
    window_squares: Floats = correlate_lags(profiles**2, ones) - correlate_lags(profiles, ones) ** 2 / length
    window_norm = np.sqrt(window_squares.clip(1))
    best = np.full((bscan_count, strip_count), max_lag)
    for _ in range(2):
        template = windows[np.arange(bscan_count)[:, None], np.arange(strip_count), best].mean(axis=(0, 1))
        template -= template.mean()
        correlation = correlate_lags(profiles, template / max(np.linalg.norm(template), 1e-6)) / window_norm
        best = correlation.argmax(axis=2)
    return initial_rows_px + (locate_peak(correlation) - max_lag) * volume.rows_per_cell, correlation.max(
        axis=2
    )
