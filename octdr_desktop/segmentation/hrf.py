"""Select hyperreflective foci (HRF) in one B-scan from the network's logits and the local contrast."""

import cv2
import numpy as np

from octdr_desktop.domain import Surface
from octdr_desktop.domain.arrays import Floats, Integers, Mask, unravel_flat_indices

_MIN_CANDIDATE_LOGIT = -3.5
_OUTLINE_LOGIT = -1.0
_CERTAIN_LOGIT = 1.5  # Needs no local contrast, which the interior of a large deposit lacks.
# A seed has `logit + _CONTRAST_WEIGHT * contrast > _MIN_SEED_SCORE`; contrast is in mean absolute deviations.
_CONTRAST_WEIGHT = 1.6
_MIN_SEED_SCORE = 7.3
_SEED_MARGIN = 4.0  # Large enough for a one-pixel focus to survive resampling.
_CENTRE_SIGMA_PX = 0.7
_SURROUND_SIZE_PX = (9, 9)
# Blur lowers the network's logits. Sharpness is about 1.1 in averaged B-scans, and 0.75 after a 1-pixel blur.
_SHARPNESS_RANGE = (0.65, 1.05)
_MAX_BLUR_LOGITS = 2.4
_MIN_VESSEL_AREA_PX = 10  # 24 µm across. Above the INL, a spot this large is nearly always a vessel.
_REJECTED_MARGIN = -4.0
_TEXTURE_COLUMN_STEP = 4


def compute_hrf_margins(logits: Floats, band: Floats, rows_px: Floats) -> tuple[Floats, int]:
    """Return a map that is positive inside HRF, cropped to their rows, and its first row in `band`.

    `rows_px` is `(Surface, column of band)`, and NaN in unmeasured columns.
    """
    no_margins = (np.empty((0, band.shape[1]), np.float32), 0)
    indices = np.flatnonzero(logits > _MIN_CANDIDATE_LOGIT - _MAX_BLUR_LOGITS)
    if not indices.size or np.isnan(rows_px[Surface.BM]).all():
        return no_margins
    rows, columns = unravel_flat_indices(indices, band.shape[1])
    values: Floats = logits[rows, columns]
    contrast, sharpness = _measure_contrast(band, rows_px, rows, columns)
    seed_logits: Floats = values + np.interp(sharpness, _SHARPNESS_RANGE, (_MAX_BLUR_LOGITS, 0))
    has_contrast: Mask = seed_logits + _CONTRAST_WEIGHT * contrast > _MIN_SEED_SCORE
    is_seed: Mask = (has_contrast & (seed_logits > _MIN_CANDIDATE_LOGIT)) | (values > _CERTAIN_LOGIT)
    if not is_seed.any():
        return no_margins
    is_candidate: Mask = is_seed | (values > _OUTLINE_LOGIT)
    rows, columns, is_seed = rows[is_candidate], columns[is_candidate], is_seed[is_candidate]
    is_accepted = _select_components(rows, columns, is_seed, rows_px[Surface.IPL_INL])
    top = max(int(rows[0]) - 1, 0)
    margins: Floats = logits[top : rows[-1] + 2] - np.float32(_OUTLINE_LOGIT)
    accepted_margins: Floats = np.maximum(margins[rows - top, columns], _SEED_MARGIN * is_seed)
    margins[rows - top, columns] = np.where(is_accepted, accepted_margins, _REJECTED_MARGIN)
    return margins, top


def _select_components(rows: Integers, columns: Integers, is_seed: Mask, ipl_inl_px: Floats) -> Mask:
    """Return for each pixel whether its connected component has a seed and is not a vessel."""
    components = label_pixel_components(rows, columns)
    areas_px = np.bincount(components)
    inner_areas_px = np.bincount(components, rows < ipl_inl_px[columns])
    is_vessel: Mask = (areas_px >= _MIN_VESSEL_AREA_PX) & (inner_areas_px > areas_px / 2)
    is_accepted: Mask = ~is_vessel & (np.bincount(components, is_seed) > 0)
    return np.asarray(is_accepted[components])


def label_pixel_components(rows: Integers, columns: Integers) -> Integers:
    """Return each pixel's 8-connected component, numbered from 0."""
    y_px, x_px = rows - rows.min(), columns - columns.min()
    image = np.zeros((y_px.max() + 1, x_px.max() + 1), np.uint8)
    image[y_px, x_px] = 1
    return np.asarray(cv2.connectedComponents(image)[1][y_px, x_px], np.intp) - 1


def _measure_contrast(
    band: Floats, rows_px: Floats, rows: Integers, columns: Integers
) -> tuple[Floats, float]:
    """Return the centre-surround contrast at the given pixels, and the ratio of fine to coarse texture.

    Both are relative to the contrast's mean magnitude in the retina, so speckle raises the contrast required.
    """
    top = int(np.clip(np.nanmin(rows_px[Surface.RNFL_GCL]) - 2, 0, len(band) - 1))
    retina = band[top : max(int(np.nanmax(rows_px[Surface.BM])), top) + 2]
    centre = np.asarray(cv2.GaussianBlur(retina, (5, 5), _CENTRE_SIGMA_PX), np.float32)
    contrast = np.asarray(cv2.subtract(centre, cv2.blur(retina, _SURROUND_SIZE_PX)), np.float32)

    sampled = np.s_[:, ::_TEXTURE_COLUMN_STEP]
    upper_px, lower_px = (rows_px[[Surface.RNFL_GCL, Surface.BM]][sampled] - top).astype(np.float32)
    depth_px = np.arange(len(retina), dtype=np.float32)[:, None] + 0.5
    mask = ((depth_px >= upper_px) & (depth_px < lower_px)).view(np.uint8)
    magnitude = cv2.norm(contrast[sampled].copy(), cv2.NORM_L1, mask)
    if not magnitude:
        return np.zeros(len(rows), np.float32), _SHARPNESS_RANGE[1]
    sharpness = cv2.norm(cv2.Laplacian(centre, -1)[sampled].copy(), cv2.NORM_L1, mask) / magnitude
    values: Floats = contrast[(rows - top).clip(0, len(retina) - 1), columns]
    return values * (np.count_nonzero(mask) / magnitude), sharpness
