"""Correct the decoded surfaces under a pigment epithelial detachment (PED) and in a full-thickness hole."""

import numpy as np

from octdr_desktop.domain import Surface
from octdr_desktop.domain.arrays import Floats, Mask, find_runs
from octdr_desktop.segmentation.reflectivity import dilate_columns, smooth_columns

_KNOT_SPACING_UM = 94.0
_MIN_KNOT_COUNT = 16
_STIFFNESS = 3e4  # The penalty on third differences, which leaves the eye's own curvature free.
_PED_WEIGHT = 0.3
_FIT_ITERATIONS = 8
_BM_TOLERANCE_UM = 10.0
_MAX_SHIFT_PER_PED_HEIGHT = 2.0  # A druse on a dome-shaped macula must not flatten the dome.
_BLEND_UM = 105.0
_MIN_RPE_UM = 12.0

_MAX_HOLE_CORE_UM, _MAX_HOLE_FLOOR_UM = 12.0, 40.0  # ILM to OS/RPE; deposits make the floor uneven.
_MIN_WALL_HEIGHT_UM, _MAX_WALL_DISTANCE_UM = 100.0, 300.0


def bridge_bm_under_ped(surfaces_px: Floats, ped_px: Floats, axial_um: float, lateral_um: float) -> Floats:
    """Replace BM by a smooth curve under each PED, where it is faint and tends to follow the elevated RPE.

    `ped_px` is the PED's height in each column.
    """
    bm_px, has_ped = surfaces_px[Surface.BM], ped_px > 0
    if np.isfinite(bm_px).sum() * lateral_um < _MIN_KNOT_COUNT * _KNOT_SPACING_UM or not has_ped.any():
        return surfaces_px
    shift_px = np.nan_to_num(_fit_bm_px(bm_px, has_ped, axial_um, lateral_um) - bm_px)
    limit_px = np.zeros_like(bm_px)
    for start, stop in find_runs(has_ped | (shift_px * axial_um > _BM_TOLERANCE_UM)):
        limit_px[start:stop] = _MAX_SHIFT_PER_PED_HEIGHT * ped_px[start:stop].max()
    limit_px = smooth_columns(limit_px, _BLEND_UM, lateral_um)
    # A shift within the tolerance is attenuated, since the network resolves such detail.
    shift_px *= (np.abs(shift_px) * axial_um / _BM_TOLERANCE_UM).clip(max=1)
    top_px = np.minimum(surfaces_px[Surface.OS_RPE] + _MIN_RPE_UM / axial_um, bm_px)
    bridged_px = surfaces_px.copy()
    bridged_px[Surface.BM] = np.maximum(bm_px + shift_px.clip(-limit_px, limit_px), top_px)
    return bridged_px


def _fit_bm_px(bm_px: Floats, has_ped: Mask, axial_um: float, lateral_um: float) -> Floats:
    """Fit a Whittaker smoother, iteratively reweighted against the rows that lie above the curve."""
    columns = np.arange(len(bm_px))
    knots = (columns * lateral_um / _KNOT_SPACING_UM).astype(np.intp)
    measured = np.isfinite(bm_px)
    counts = np.bincount(knots, measured).clip(1)
    knot_rows_px: Floats = np.bincount(knots, np.nan_to_num(bm_px)) / counts
    base_weights: Floats = np.bincount(knots, measured * np.where(has_ped, _PED_WEIGHT, 1)) / counts
    differences = np.diff(np.eye(len(counts)), 3, axis=0)
    penalty: Floats = _STIFFNESS * differences.T @ differences
    weights = base_weights
    for _ in range(_FIT_ITERATIONS):
        fitted_px: Floats = np.linalg.solve(np.diag(weights) + penalty, weights * knot_rows_px)
        height_um: Floats = (fitted_px - knot_rows_px).clip(0) * axial_um
        weights = base_weights / (1 + (height_um / _BM_TOLERANCE_UM) ** 2)
    # If `lateral_um` exceeds `_KNOT_SPACING_UM`, some knots have no column.
    used_knots, column_counts = np.unique(knots, return_counts=True)
    knot_columns: Floats = np.bincount(knots, columns)[used_knots] / column_counts
    return np.interp(columns, knot_columns, fitted_px[used_knots]).astype(np.float32)


def collapse_holes(surfaces_px: Floats, axial_um: float, lateral_um: float) -> Floats:
    """Give zero thickness to every layer above the RPE in a full-thickness hole.

    A hole is where the ILM descends to the RPE between two walls; atrophy and the optic cup lack the walls.
    """
    retina_um: Floats = (surfaces_px[Surface.OS_RPE] - surfaces_px[Surface.ILM]) * axial_um
    if not (retina_um < _MAX_HOLE_CORE_UM).any():
        return surfaces_px
    near_wall = dilate_columns(retina_um > _MIN_WALL_HEIGHT_UM, _MAX_WALL_DISTANCE_UM, lateral_um)
    collapsed_px = surfaces_px.copy()
    for start, stop in find_runs(retina_um < _MAX_HOLE_FLOOR_UM):
        is_enclosed = start > 0 and stop < len(retina_um) and np.isfinite(retina_um[[start - 1, stop]]).all()
        if (
            is_enclosed
            and near_wall[[start, stop - 1]].all()
            and retina_um[start:stop].min() < _MAX_HOLE_CORE_UM
        ):
            collapsed_px[: Surface.OS_RPE, start:stop] = surfaces_px[Surface.OS_RPE, start:stop]
    return collapsed_px
