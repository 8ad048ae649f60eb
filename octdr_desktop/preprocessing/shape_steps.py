"""How abruptly the retina's shape changes from one B-scan to the next."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from octdr_desktop.domain import Geometry, Motion, Segmentation, Surface
from octdr_desktop.domain.arrays import Floats, Integers, Mask
from octdr_desktop.preprocessing.bscan_texture import blur_rows

_SIGMA_UM = 80.0
_COLUMN_UM = 94.0
_CONTEXT_COUNT = 6
"""The differences on each side of a pair that it is compared with."""
_NOISE_UM, _COLUMN_NOISE_UM = 0.3, 1.0
_MIN_MEAN_RATIO, _MIN_GEOMETRIC_RATIO = 2.1, 1.6
"""The ratios that score 1; intact real volumes stay under them."""
_ILM_WEIGHT = 0.6
_MAX_THICKNESS_EXCESS = 2.0
_CURVATURE_STEP_UM, _WALL_UM, _PIT_RADIUS_UM = 125.0, 375.0, 900.0
_CURVATURE_NOISE_PER_UM = 5e-5
_MIN_CREASE_RATIO = 4.0
"""Curvature across B-scans over that along them. An intact foveal pit has up to 3."""
_LINE_FIT_ITERATIONS = 5


@dataclass(frozen=True, eq=False)
class ShapeProfiles:
    """Smoothed `(B-scan, column)` profiles in µm, with lateral motion removed."""

    ilm_um: Floats
    thickness_um: Floats
    column_um: float

    @classmethod
    def from_segmentation(
        cls, segmentation: Segmentation, geometry: Geometry, motion: Motion, bscans: Integers
    ) -> Self:
        ascans = np.arange(geometry.shape[2])
        profiles = np.empty((2, len(bscans), len(ascans)), np.float32)
        for row, index in enumerate(bscans):
            ilm_px, bm_px = segmentation.surfaces_px[[Surface.ILM, Surface.BM], index]
            measured = np.isfinite(ilm_px)
            for target, values_px in zip(profiles[:, row], (ilm_px, bm_px - ilm_px), strict=True):
                target[:] = np.interp(
                    ascans + motion.lateral_px[index], ascans[measured], values_px[measured]
                )
        smoothed_um = blur_rows(profiles * geometry.axial_um, _SIGMA_UM / geometry.lateral_um)
        step = max(round(_COLUMN_UM / geometry.lateral_um), 1)
        ilm_um, thickness_um = smoothed_um[:, :, step::step]
        return cls(ilm_um, thickness_um, step * geometry.lateral_um)

    def score_steps(self, rows: Integers) -> Floats:
        """Score each consecutive pair of the profiles `rows`; over 1 is a discontinuity.

        A skip shows as a step or, where it is symmetric about the fovea, as a kink. So the first to third
        differences that span the pair are divided by the median of those nearby. The mean over columns is
        the more sensitive; the geometric mean ignores a lesion that only few columns cross.
        """
        ilm_steps_um = _remove_lines(np.diff(self.ilm_um[rows], axis=0))
        thickness_steps_um = np.diff(self.thickness_um[rows], axis=0)
        ilm = (_compare_differences(ilm_steps_um, 0) + 2 * _compare_differences(ilm_steps_um, 1)) / 3
        thickness = sum(_compare_differences(thickness_steps_um, order) for order in (1, 2)) / 2
        # A step in BM alone is a segmentation error, as under a detachment.
        thickness = np.minimum(thickness, ilm + np.log(_MAX_THICKNESS_EXCESS))
        mean, geometric = np.exp(_ILM_WEIGHT * ilm + (1 - _ILM_WEIGHT) * thickness)
        return np.asarray(np.minimum(mean / _MIN_MEAN_RATIO, geometric / _MIN_GEOMETRIC_RATIO))

    def find_creases(self, rows: Integers, row_um: float) -> Mask:
        """Return the consecutive pairs of `rows`, which are `row_um` apart, that form a groove at mid-field.

        A foveal pit is round; with its floor skipped, its two walls meet along one B-scan.
        """
        thickness_um = self.thickness_um[rows]
        column_count = thickness_um.shape[1]
        central = np.abs(np.arange(column_count) - column_count // 2) * self.column_um <= _PIT_RADIUS_UM
        step_um = max(round(_CURVATURE_STEP_UM / row_um), 1) * row_um
        curvatures = []
        for axis, spacing_um in enumerate((row_um, self.column_um)):
            lag, index = max(round(step_um / spacing_um), 1), np.arange(thickness_um.shape[axis])
            before, after = (thickness_um.take(index + shift, axis, mode="clip") for shift in (-lag, lag))
            curvature = (before + after - 2 * thickness_um)[:, central] / (lag * spacing_um) ** 2
            pair_means = ((curvature[1:] + curvature[:-1]) / 2).clip(0).mean(axis=1)
            curvatures.append(pair_means + _CURVATURE_NOISE_PER_UM)
        central_um, pairs = thickness_um[:, central].mean(axis=1), np.arange(len(rows) - 1)
        wall_lag = max(round(_WALL_UM / row_um), 1)
        walls_um = central_um.take([pairs - wall_lag, pairs + 1 + wall_lag], mode="clip")
        is_floor = (central_um[:-1] + central_um[1:]) / 2 < walls_um.min(axis=0)
        return np.asarray(is_floor & (curvatures[0] > _MIN_CREASE_RATIO * curvatures[1]))

    def compute_ilm_steps_um(self, rows: Integers) -> Floats:
        """The mean absolute change of the ILM's shape between consecutive `rows`."""
        return np.asarray(np.abs(_remove_lines(np.diff(self.ilm_um[rows], axis=0))).mean(axis=1))

    def compute_distances_um(self, first: Integers, second: Integers) -> Floats:
        """The mean absolute difference in thickness between pairs of profiles."""
        return np.asarray(np.abs(self.thickness_um[first] - self.thickness_um[second]).mean(axis=-1))


def _remove_lines(steps_um: Floats) -> Floats:
    """Subtract from each row its least-absolute-deviation line, which is axial motion and tilt."""
    basis = np.vander(np.linspace(-1, 1, steps_um.shape[1]), 2)
    weights = np.ones_like(steps_um)
    for _ in range(_LINE_FIT_ITERATIONS):
        weighted = weights[:, None] * basis.T
        lines = np.linalg.solve(weighted @ basis, weighted @ steps_um[:, :, None])[:, :, 0]
        residual_um = steps_um - lines @ basis.T
        weights = 1 / (np.abs(residual_um) + 1)
    return np.asarray(residual_um)


def _compare_differences(steps_um: Floats, order: int) -> Floats:
    """Return each pair's log ratio to its context, of the mean and of the geometric mean over columns."""
    size_um = np.abs(np.diff(steps_um, order, axis=0))
    log_sizes = np.log(size_um.mean(axis=1) + _NOISE_UM), np.log(size_um + _COLUMN_NOISE_UM).mean(axis=1)
    return np.stack([_compare_with_context(values, order) for values in log_sizes])


def _compare_with_context(log_sizes: Floats, order: int) -> Floats:
    """For each pair, the mean of the `order + 1` values that span it minus the median of those around."""
    context_count = _CONTEXT_COUNT - order
    padded = np.pad(log_sizes, _CONTEXT_COUNT, constant_values=np.nan)
    windows = np.lib.stride_tricks.sliding_window_view(padded, 2 * context_count + order + 1)
    spanning = np.s_[context_count : context_count + order + 1]
    context = np.sort(np.delete(windows, spanning, axis=1), axis=1)  # NaN sorts last.
    counts = np.isfinite(context).sum(axis=1, keepdims=True)
    median = np.take_along_axis(context, np.hstack([(counts - 1) // 2, counts // 2]), axis=1).mean(axis=1)
    return np.asarray(np.nanmean(windows[:, spanning], axis=1) - median)
