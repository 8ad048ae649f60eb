"""Decode fluid and HRF logits into pixels that are consistent with the surfaces."""

import cv2
import numpy as np

from octdr_desktop.domain import Surface
from octdr_desktop.domain.arrays import Floats, Integers, unravel_flat_indices
from octdr_desktop.segmentation.hrf import compute_hrf_margins

_FLUID_LOGIT = -0.5
_CORE_LOGIT = 1.5  # Hysteresis: a cyst has a high-confidence core, which a dim ONL lacks.
_MIN_CORE_AREA_PX = 8  # At the working resolution, where a pixel is 46 µm².
_REJECTED_MARGIN = -4.5


def decode_fluid_pixels(
    logits: Floats, top_px: float, rows_per_px: float, surfaces_px: Floats
) -> tuple[Integers, Integers]:
    """Return the rows and columns of fluid in the original B-scan.

    `logits` covers a band that starts at working row `top_px`; a working row is `rows_per_px` original rows.
    """
    first, last = _find_occupied_rows(logits, _FLUID_LOGIT)
    margins = _remove_coreless_fluid(logits[first:last])
    return _resample_margins(margins, top_px + first, rows_per_px, surfaces_px[[Surface.ILM, Surface.BM]])


def decode_hrf_pixels(
    logits: Floats, band: Floats, top_px: float, rows_per_px: float, surfaces_px: Floats
) -> tuple[Integers, Integers]:
    """As `decode_fluid_pixels`, for HRF. `band` is the network's input."""
    ascans = (2 * np.arange(band.shape[1]) + 1) * surfaces_px.shape[1] // (2 * band.shape[1])
    margins, first = compute_hrf_margins(logits, band, surfaces_px[:, ascans] / rows_per_px - top_px)
    # Bright spots in the RNFL are vessels or fibre bundles.
    limits_px = surfaces_px[[Surface.RNFL_GCL, Surface.BM]]
    return _resample_margins(margins, top_px + first, rows_per_px, limits_px)


def _find_occupied_rows(values: Floats, threshold: float) -> tuple[int, int]:
    """Return the half-open range of rows with a value over `threshold`, padded by one row."""
    rows = np.flatnonzero(values.max(axis=1) > threshold)
    return (max(int(rows[0]) - 1, 0), min(int(rows[-1]) + 2, len(values))) if rows.size else (0, 0)


def _remove_coreless_fluid(logits: Floats) -> Floats:
    """Return the logits' margins over `_FLUID_LOGIT`, negative in components without a core."""
    margins: Floats = logits - np.float32(_FLUID_LOGIT)
    if not margins.size:
        return margins
    candidates = margins > 0
    labels = np.asarray(cv2.connectedComponents(candidates.view(np.uint8))[1], np.int32)
    indices = np.flatnonzero(candidates)
    components = labels.take(indices)
    is_coreless = (np.bincount(components, logits.take(indices) > _CORE_LOGIT) < _MIN_CORE_AREA_PX)[
        components
    ]
    margins.put(indices[is_coreless], _REJECTED_MARGIN)
    return margins


def _resample_margins(
    margins: Floats, top_px: float, rows_per_px: float, limits_px: Floats
) -> tuple[Integers, Integers]:
    """Return the original pixels with a positive margin that lie between the two surfaces of `limits_px`.

    Resampling the margins rather than a mask gives smooth outlines at the original resolution.
    """
    if not margins.size:
        return np.empty(0, np.intp), np.empty(0, np.intp)
    start, stop = (round((top_px + row) * rows_per_px) for row in (0, len(margins)))
    ascan_count = limits_px.shape[1]
    columns_per_ascan = margins.shape[1] / ascan_count
    to_band = np.array(
        [
            [columns_per_ascan, 0, (columns_per_ascan - 1) / 2],
            [0, 1 / rows_per_px, (start + 0.5) / rows_per_px - 0.5 - top_px],
        ]
    )
    resampled = cv2.warpAffine(
        margins,
        to_band,
        (ascan_count, max(stop - start, 1)),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )
    rows, columns = unravel_flat_indices(np.flatnonzero(resampled > 0), ascan_count)
    rows += start
    top, bottom = np.ceil(limits_px - 0.5)
    inside = (rows >= top.take(columns)) & (rows < bottom.take(columns))
    return rows[inside], columns[inside]
