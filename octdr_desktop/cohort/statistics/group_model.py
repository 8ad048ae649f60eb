"""A least-squares model with a mean for each group, and Wald tests of contrasts between those means.

The covariance is the bias-reduced cluster-robust one (CR2), with patients as clusters. Its degrees of freedom
are Johansen's, from one variance component for each group. Without covariates and shared patients, the tests
are exactly Welch's ANOVA and Welch's t-test. statsmodels has no CR2, and its cluster-robust tests reject too
often in small groups.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import chdtri, fdtrc

from octdr_desktop.cohort.statistics.aggregation import sum_runs
from octdr_desktop.cohort.statistics.inference import CovariateAdjustment, PatientSample
from octdr_desktop.domain.arrays import Floats, Integers, Mask

_RANK_TOLERANCE = 1e-8
_VARIANCE_TOLERANCE = 1e-12
"""A variance below this fraction of the model's total is treated as rounding error."""
_UPPER_BOUND_PROBABILITY = 0.95
_MEASURE_BLOCK_SIZE = 16


@dataclass(frozen=True, eq=False)
class WaldTest:
    """Each array has one entry for each measure, which is NaN if the contrast has no variance."""

    value: Floats
    """The estimate of the first contrast."""
    standard_error: Floats
    """Of `value`, if the hypothesis has one contrast."""
    f: Floats
    numerator_df: Floats
    df: Floats

    @property
    def p(self) -> Floats:
        return np.asarray(fdtrc(self.numerator_df, self.df, self.f))


class GroupModel:
    """Fits `sample.values`. A hypothesis is a matrix `(contrast, coefficient)` from a `get_*` method."""

    def __init__(self, sample: PatientSample, group_count: int) -> None:
        self._sample = sample
        self._group_indices: Integers = sample.group_indices.astype(np.intp)
        self.group_sizes: Integers = np.bincount(self._group_indices, minlength=group_count)
        row_count = len(self._group_indices)
        self.adjustment = CovariateAdjustment(sample.covariates, row_count)
        indicators = self.adjustment.compute_residuals(np.eye(group_count)[self._group_indices])
        left, singular_values, right = np.linalg.svd(indicators, full_matrices=False)
        self.rank = int((singular_values > _RANK_TOLERANCE * row_count**0.5).sum())
        self._weights: Floats = left[:, : self.rank]
        """`(row, coefficient)`: an orthonormal basis of the adjusted group indicators."""
        self._singular_values: Floats = singular_values[: self.rank]
        self._directions: Floats = right[: self.rank]
        self._basis: Floats = np.column_stack([self.adjustment.basis.T, self._weights])
        self.residual_df = row_count - self._basis.shape[1]
        self._coefficients: Floats = sample.values.T @ self._weights
        self._residuals: Floats = sample.values - self._basis @ (self._basis.T @ sample.values)
        is_exact_fit: Mask = np.square(self._residuals).sum(0) <= 1e-20 * np.square(sample.values).sum(0)
        self._residuals[:, is_exact_fit] = 0
        self._patient_starts: Integers = np.setdiff1d(np.arange(row_count), sample.paired_rows + 1)
        self._patient_sizes: Integers = np.diff(self._patient_starts, append=row_count)

    def get_overall_hypothesis(self) -> Floats:
        return np.eye(self.rank)

    def get_difference_hypothesis(self, first: int, second: int) -> Floats | None:
        """Return `second` minus `first`, or None if the covariates determine that difference."""
        contrast: Floats = np.zeros(len(self.group_sizes))
        contrast[[first, second]] = -1, 1
        coordinates: Floats = self._directions @ contrast
        is_estimable = np.allclose(coordinates @ self._directions, contrast, atol=1e-6)
        return (coordinates / self._singular_values)[None] if is_estimable else None

    def get_trend_hypothesis(self, scores: Floats) -> Floats | None:
        """Return the least-squares slope on the groups' `scores`, or None if the covariates determine
        them.
        """
        coordinates: Floats = self._singular_values * (self._directions @ scores)
        sum_of_squares = float(coordinates @ coordinates)
        return (coordinates / sum_of_squares)[None] if sum_of_squares > _RANK_TOLERANCE else None

    def run_robust_test(self, hypothesis: Floats, conservative: bool = False) -> WaldTest:
        """Test with the CR2 covariance.

        With `conservative`, the degrees of freedom are those that hold if each group's variance is at its
        upper confidence limit. A small group's variance is sometimes low by chance, which inflates both the
        statistic and its usual degrees of freedom.
        """
        components: Floats = hypothesis @ self._covariance_components @ hypothesis.T
        scale: Floats = np.einsum("gmcc->m", self._covariance_components) * np.square(hypothesis).sum()
        inverse, rank = _invert_covariances(components.sum(axis=0), scale)
        component_df = self._compute_component_df(hypothesis)
        dispersion = _compute_dispersion(components, inverse, component_df)
        if conservative:
            group_df: Integers = np.maximum(self.group_sizes - 1, 1)
            factors: Floats = group_df / chdtri(group_df, _UPPER_BOUND_PROBABILITY)
            bounds: Floats = components * factors[:, None, None, None]
            bound_inverse = _invert_covariances(bounds.sum(axis=0), scale)[0]
            dispersion = np.maximum(dispersion, _compute_dispersion(bounds, bound_inverse, component_df))
        value, standard_error, chi_square = self._estimate_contrasts(hypothesis, inverse)
        with np.errstate(divide="ignore", invalid="ignore"):
            f: Floats = chi_square / (rank + 2 * dispersion * (rank - 1) / (rank + 2))
            return WaldTest(value, standard_error, f, rank, rank * (rank + 2) / (3 * dispersion))

    def run_pooled_test(self, hypothesis: Floats) -> WaldTest:
        """Test with one variance for all groups, and one covariance between the rows of a patient."""
        variance, within_variance, within_df = self._pooled_variances
        patient_weights: Floats = sum_runs(self._weights @ hypothesis.T, self._patient_starts)
        between: Floats = patient_weights.T @ patient_weights
        within: Floats = hypothesis @ hypothesis.T - between
        components = variance[:, None, None] * between, within_variance[:, None, None] * within
        scale: Floats = variance * np.square(hypothesis).sum()
        inverse, rank = _invert_covariances(components[0] + components[1], scale)
        value, standard_error, chi_square = self._estimate_contrasts(hypothesis, inverse)
        between_share, within_share = (np.einsum("mab,mba->m", part, inverse) / rank for part in components)
        with np.errstate(divide="ignore"):
            df: Floats = 1 / (between_share**2 / self.residual_df + within_share**2 / within_df)
        return WaldTest(value, standard_error, chi_square / rank, rank, np.minimum(df, self.residual_df))

    def _estimate_contrasts(self, hypothesis: Floats, inverse: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the first contrast's estimate and standard error, and Wald's chi-square of all."""
        estimates: Floats = self._coefficients @ hypothesis.T
        precision: Floats = np.where(inverse[:, 0, 0] > 0, inverse[:, 0, 0], np.nan)
        return estimates[:, 0], precision**-0.5, np.einsum("ma,mab,mb->m", estimates, inverse, estimates)

    @cached_property
    def _pooled_variances(self) -> tuple[Floats, Floats, float]:
        """The residual variance, its part within patients, and that part's degrees of freedom."""
        variance: Floats = np.square(self._residuals).sum(axis=0) / self.residual_df
        extra_row_count = len(self._sample.paired_rows)
        within_df = extra_row_count - float(self._sum_squares_within_patients(self._basis).sum())
        if within_df < 1:
            return variance, variance, float(self.residual_df)
        within_variance: Floats = self._sum_squares_within_patients(self._residuals) / within_df
        return variance, np.minimum(within_variance, variance), within_df

    def _sum_squares_within_patients(self, columns: Floats) -> Floats:
        means: Floats = sum_runs(columns, self._patient_starts) / self._patient_sizes[:, None]
        return np.asarray(np.square(columns - np.repeat(means, self._patient_sizes, axis=0)).sum(axis=0))

    @cached_property
    def _patient_components(self) -> Integers:
        """Each patient's variance component: the index of the smallest group that they are in."""
        order: Integers = np.argsort(self.group_sizes, kind="stable")
        size_ranks: Integers = np.argsort(order)[self._group_indices]
        return np.asarray(order[np.minimum.reduceat(size_ranks, self._patient_starts)])

    @cached_property
    def _covariance_components(self) -> Floats:
        """`(component, measure, coefficient, coefficient)`, which sum to the CR2 covariance."""
        weights, measure_count = self._compute_cr2_weights(), len(self._coefficients)
        components = np.zeros((len(self.group_sizes), measure_count, self.rank, self.rank))
        for start in range(0, measure_count, _MEASURE_BLOCK_SIZE):
            block = slice(start, start + _MEASURE_BLOCK_SIZE)
            products: Floats = self._residuals[:, block, None] * weights[:, None, :]
            scores: Floats = sum_runs(products, self._patient_starts)
            for index, component in enumerate(components):
                selected: Floats = scores[self._patient_components == index].transpose(1, 0, 2)
                component[block] = selected.transpose(0, 2, 1) @ selected
        return components

    def _compute_cr2_weights(self) -> Floats:
        """Multiply each patient's weights by the inverse square root of their block of `I - H`."""
        weights = np.empty_like(self._weights)
        for size in np.unique(self._patient_sizes):
            rows: Integers = self._patient_starts[self._patient_sizes == size, None] + np.arange(size)
            basis: Floats = self._basis[rows]
            eigenvalues, vectors = np.linalg.eigh(np.eye(size) - basis @ basis.transpose(0, 2, 1))
            factors: Floats = np.where(eigenvalues > _RANK_TOLERANCE, eigenvalues, np.inf) ** -0.5
            weights[rows] = vectors * factors[:, None, :] @ vectors.transpose(0, 2, 1) @ self._weights[rows]
        return weights

    def _compute_component_df(self, hypothesis: Floats) -> Floats:
        """Each component's effective patient count (Kish) for `hypothesis`, less its share of the
        leverage.
        """
        row_influences: Floats = np.square(self._weights @ hypothesis.T).sum(axis=1)
        influences: Floats = sum_runs(row_influences, self._patient_starts)
        influences += _VARIANCE_TOLERANCE * influences.max()
        leverages: Floats = sum_runs(np.square(self._basis).sum(axis=1), self._patient_starts)
        patient_counts, leverage_sums, sums, square_sums = (
            np.bincount(self._patient_components, values, len(self.group_sizes))
            for values in (None, leverages / self._patient_sizes, influences, influences**2)
        )
        with np.errstate(invalid="ignore"):
            df: Floats = sums**2 / square_sums * (1 - leverage_sums / patient_counts)
        return np.asarray(np.fmax(df, 1))


def _invert_covariances(covariances: Floats, scale: Floats) -> tuple[Floats, Floats]:
    """Return each matrix's pseudo-inverse and rank; the rank is NaN instead of 0."""
    eigenvalues, vectors = np.linalg.eigh(covariances)
    is_positive: Mask = eigenvalues > _VARIANCE_TOLERANCE * scale[:, None]
    factors: Floats = 1 / np.where(is_positive, eigenvalues, np.inf)
    rank: Floats = np.where(is_positive.any(axis=1), is_positive.sum(axis=1), np.nan)
    return vectors * factors[:, None, :] @ vectors.transpose(0, 2, 1), rank


def _compute_dispersion(components: Floats, inverse: Floats, component_df: Floats) -> Floats:
    """Johansen's A: the relative sampling variance of the covariance. For one contrast, 1 / df."""
    shares: Floats = components @ inverse
    traces: Floats = np.einsum("gmaa->gm", shares)
    square_traces: Floats = np.einsum("gmab,gmba->gm", shares, shares)
    return np.asarray((0.5 / component_df) @ (traces**2 + square_traces))
