"""Decode the network's depth probabilities into ordered, continuous surfaces.

The ILM and the outer surfaces are Viterbi paths, which are robust to a hyaloid or a shadow. The four inner
surfaces are median depths between them: inside a large cyst their distributions are multimodal, and a Viterbi
path would switch modes on the slightest change of the image.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from octdr_desktop.domain import Surface
from octdr_desktop.domain.arrays import Floats, Integers, Mask

BIN_PX = 2
"""Working pixels per depth bin, and per output column."""

_INNER_SURFACES = slice(Surface.RNFL_GCL, Surface.IS_EZ)
# Log-probability penalty per bin of a step beyond the first. The ILM can be steep; BM never is.
_STEP_COSTS = {Surface.ILM: 1.0, Surface.IS_EZ: 1.5, Surface.EZ_OS: 1.5, Surface.OS_RPE: 1.5, Surface.BM: 5.0}
_MIN_JUMP_BINS = 4  # Bins between neighbouring columns: a slope of 53 degrees.
_MIN_LOG_PROBABILITY = -9.0  # Limits the influence of one confidently wrong column on a path.
_EZ_BINS, _MAX_EZ_BINS = 2, 6  # The band is about 16 µm thick, and never 50.
_WINDOW_OFFSETS = np.arange(-3, 4)  # Bins around a path that determine its subpixel position: ±27 µm.
_LARGE_CYST_PX = 25  # Fluid height in a column: the shift ramps up from 100 to 200 µm.
_CONFIDENCE_RADIUS_BINS = 2.5  # Confidence is the probability of lying within 20 µm.
_CONFIDENCE_WINDOW_COLUMNS = (
    21  # 490 µm. Gross errors span many columns, whereas speckle affects single ones.
)
# The network is overconfident about the RPE's surfaces, and underconfident about the EZ's.
_CONFIDENCE_EXPONENTS = {Surface.IS_EZ: 0.5, Surface.EZ_OS: 0.5, Surface.OS_RPE: 1.5, Surface.BM: 1.1}


def find_viterbi_paths(log_probabilities: Floats, step_costs: Floats) -> Integers:
    """Return the most probable continuous path through each `(column, bin)` table of a stack."""
    path_count, column_count, bin_count = log_probabilities.shape
    score = np.maximum(log_probabilities, _MIN_LOG_PROBABILITY).transpose(1, 2, 0).copy()
    ramp = np.arange(bin_count, dtype=np.float32)[:, None] * step_costs
    for column in range(1, column_count):
        previous_score = score[column - 1]
        # Two running maxima give the best predecessor under a cost that is linear in the step.
        best_predecessor = np.maximum.accumulate(previous_score + ramp) - ramp
        np.maximum(
            best_predecessor,
            np.maximum.accumulate((previous_score - ramp)[::-1])[::-1] + ramp,
            out=best_predecessor,
        )
        best_predecessor[1:] = np.maximum(best_predecessor[1:], best_predecessor[:-1])
        best_predecessor[:-1] = np.maximum(best_predecessor[1:], best_predecessor[:-1])
        score[column] += best_predecessor
    step_lengths = np.maximum(np.abs(np.arange(bin_count)[:, None] - np.arange(bin_count)) - 1, 0).astype(
        np.float32
    )
    paths = np.empty((path_count, column_count), np.intp)
    paths[:, -1] = score[-1].argmax(axis=0)
    for column in reversed(range(column_count - 1)):
        paths[:, column] = (score[column] - step_lengths[:, paths[:, column + 1]] * step_costs).argmax(axis=0)
    return paths


def find_continuous_paths(tables: Sequence[Floats]) -> list[Integers]:
    """Return the paths for several B-scans' `(Surface, column, bin)` tables of equal width.

    The per-column argmax is usually continuous already. Only discontinuous surfaces get a Viterbi pass.
    """
    tables = [_limit_ez_thickness(table) for table in tables]
    paths: list[Integers] = [table.argmax(axis=2) for table in tables]
    discontinuous = [
        (bscan, surface)
        for bscan, path in enumerate(paths)
        for surface in _STEP_COSTS
        if (np.abs(np.diff(path[surface])) >= _MIN_JUMP_BINS).any()
    ]
    if discontinuous:
        bin_count = max(tables[bscan].shape[2] for bscan, _ in discontinuous)
        stack = np.full((len(discontinuous), tables[0].shape[1], bin_count), -np.inf, np.float32)
        for stacked_table, (bscan, surface) in zip(stack, discontinuous, strict=True):
            stacked_table[:, : tables[bscan].shape[2]] = tables[bscan][surface]
        solved = find_viterbi_paths(
            stack, np.array([_STEP_COSTS[surface] for _, surface in discontinuous], np.float32)
        )
        for path, (bscan, surface) in zip(solved, discontinuous, strict=True):
            paths[bscan][surface] = path.clip(max=tables[bscan].shape[2] - 1)
    return paths


def _limit_ez_thickness(table: Floats) -> Floats:
    """If the EZ's two edges diverge, as over a bright deposit, give both their aligned mean distribution."""
    upper, lower = table[Surface.IS_EZ], table[Surface.EZ_OS]
    if np.abs(lower.argmax(axis=1) - upper.argmax(axis=1)).max() <= _MAX_EZ_BINS:
        return table
    aligned: Floats = np.stack([upper, np.roll(lower, -_EZ_BINS, axis=1)])
    mean_log_probabilities: Floats = np.maximum(aligned, _MIN_LOG_PROBABILITY).mean(axis=0)
    constrained = table.copy()
    constrained[Surface.IS_EZ] = mean_log_probabilities
    constrained[Surface.EZ_OS] = np.roll(mean_log_probabilities, _EZ_BINS, axis=1)
    return constrained


def _get_window_probabilities(table: Floats, centres: Integers) -> Floats:
    """Return `(offset, Surface, column)` probabilities around `centres`; 0 outside the table."""
    bins: Integers = centres + _WINDOW_OFFSETS[:, None, None]
    inside: Integers = bins.clip(0, table.shape[2] - 1)
    column_starts = np.arange(0, table.size, table.shape[2]).reshape(centres.shape)
    probabilities: Floats = np.exp(table.take(column_starts + inside))
    return probabilities * (bins == inside)


def compute_surface_rows(table: Floats, paths: Integers) -> tuple[Floats, Floats]:
    """Return subpixel rows, and for each the probability that the surface lies within 20 µm."""
    weights = _get_window_probabilities(table, paths)
    offsets: Floats = _WINDOW_OFFSETS[:, None, None].astype(np.float32)
    bins: Floats = paths.astype(np.float32) + (weights * offsets).sum(axis=0) / (weights.sum(axis=0) + 1e-4)
    bins[_INNER_SURFACES] = _compute_inner_bins(table, bins[Surface.ILM], bins[Surface.IS_EZ])

    centres: Floats = np.rint(bins)
    distances: Floats = np.abs(offsets + (centres - bins))
    window_weights: Floats = (_CONFIDENCE_RADIUS_BINS + 0.5 - distances).clip(0, 1)
    confidence: Floats = (_get_window_probabilities(table, centres.astype(np.intp)) * window_weights).sum(
        axis=0
    )
    return (_smooth_low_confidence_columns(bins, confidence) + 0.5) * BIN_PX, calibrate_confidence(confidence)


def calibrate_confidence(confidence: Floats) -> Floats:
    """Convert the network's `(Surface, column)` probabilities of lying within 20 µm to calibrated ones."""
    exponents = np.array([_CONFIDENCE_EXPONENTS.get(surface, 1) for surface in Surface], np.float32)
    smoothed: Floats = np.asarray(cv2.blur(confidence, (_CONFIDENCE_WINDOW_COLUMNS, 1)), np.float32)
    # Averaging must not hide a few columns in which the surface is more probably wrong than right.
    limited: Floats = np.minimum(smoothed, 2 * confidence).clip(0, 1)
    return np.asarray(limited ** exponents[:, None])


def _compute_inner_bins(table: Floats, ilm_bins: Floats, ez_bins: Floats) -> Floats:
    """Return the median depth of each inner surface, from 3 bins above the ILM to 2 below IS/EZ."""
    _, column_count, bin_count = table.shape
    first: Integers = (np.floor(ilm_bins).astype(np.intp) - 2).clip(0)
    stop: Integers = (np.ceil(np.maximum(ez_bins, ilm_bins)).astype(np.intp) + 2).clip(max=bin_count)
    # Only one window of each column is read, which is less than half of a dry retina's band.
    length = int((stop - first).max())
    starts: Integers = np.minimum(first, bin_count - length)
    windows = np.lib.stride_tricks.sliding_window_view(table[_INNER_SURFACES], length, axis=2)
    weights: Floats = np.exp(np.maximum(windows[:, np.arange(column_count), starts], -30))
    depths: Integers = starts[:, None] + np.arange(length)
    weights *= (depths >= first[:, None]) & (depths < stop[:, None])
    return np.asarray(_compute_median_bins(weights) + starts)


def _compute_median_bins(weights: Floats) -> Floats:
    cumulative = weights.cumsum(axis=2)
    half = cumulative[..., -1:] / 2
    median_bin = (cumulative >= half).argmax(axis=2, keepdims=True)
    overshoot = (np.take_along_axis(cumulative, median_bin, 2) - half) / np.take_along_axis(
        weights, median_bin, 2
    )
    return np.asarray(median_bin + 0.5 - overshoot)[..., 0]


def _smooth_low_confidence_columns(bins: Floats, confidence: Floats) -> Floats:
    """Blend each column towards a confidence-weighted lateral mean; the lower its confidence, the more."""
    weights = confidence**2 + 1e-3
    weighted, total = (cv2.GaussianBlur(values, (15, 1), 3) for values in (weights * bins, weights))
    raw_weight = np.clip((confidence - 0.4) / 0.55, 0, 1)
    return np.asarray(raw_weight * bins + (1 - raw_weight) * weighted / total, np.float32)


def move_ipl_inl_above_cysts(rows: Floats, fluid: Mask) -> Floats:
    """Move IPL/INL to the top of a large cyst that it crosses.

    Such cysts grow from the INL or below and displace the ganglion cells. Graders are inconsistent here, and
    the raw prediction alternates between the two positions from one B-scan to the next.
    """
    heights = fluid.sum(axis=0)
    cyst_weight = np.clip(heights / _LARGE_CYST_PX - 1, 0, 1)
    if not cyst_weight.any():
        return rows
    depth = np.arange(len(fluid))[:, None] + 0.5
    fluid_above_px = (fluid & (depth > rows[Surface.RNFL_GCL]) & (depth < rows[Surface.IPL_INL])).sum(axis=0)
    moved_rows = rows.copy()
    moved_rows[Surface.IPL_INL] -= cv2.GaussianBlur((cyst_weight * fluid_above_px)[None], (5, 1), 1)[0]
    return moved_rows


def order_surfaces(rows: Floats) -> Floats:
    """Resolve crossings: the ILM and BM stay fixed, and crossed inner surfaces move to their midpoint."""
    ilm: Floats = rows[0]
    bm: Floats = np.maximum(ilm, rows[-1])
    clipped: Floats = np.clip(rows, ilm, bm)
    running_max: Floats = np.maximum.accumulate(clipped)
    reverse_running_min: Floats = np.minimum.accumulate(clipped[::-1])[::-1]
    return np.asarray((running_max + reverse_running_min) / 2)
