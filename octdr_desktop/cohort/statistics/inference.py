"""Welch's t-test, ANCOVA, partial correlation, tests of contingency tables and Benjamini-Hochberg q-values.

The tests are vectorised over measures. Each row of a sample is one patient's mean in one group.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.special import chdtrc, gammaln, ndtri, stdtr, stdtrit

from octdr_desktop.cohort.statistics.scan_table import COVARIATES
from octdr_desktop.domain.arrays import Floats, Integers, Mask
from octdr_desktop.util.text import format_list

SIGNIFICANCE_LEVEL = 0.05
_RELATIVE_TOLERANCE = 1e-10
"""A residual below this fraction of its input is treated as rounding error."""
CONSTANT_VALUE_NOTE = "The value is the same in every patient"
NO_COVARIATE_NOTE = "There is no covariate to adjust for"


@dataclass(frozen=True)
class EffectEstimate:
    """A difference, slope or correlation with its 95% confidence interval, or an F test of several groups.

    `note` gives the reason if it is not tested.
    """

    value: float = math.nan
    ci_low: float = math.nan
    ci_high: float = math.nan
    t: float = math.nan
    df: float = math.nan
    p: float = math.nan
    p_cautious: float = math.nan
    """The largest of `p` and of the p-values in `robustness_checks`. It decides the significance marks."""
    q: float = math.nan
    """The Benjamini-Hochberg adjustment of `p_cautious`."""
    patient_counts: tuple[int, ...] = (0, 0)
    """In each of the compared groups, like `scan_counts`."""
    scan_counts: tuple[int, ...] = (0, 0)
    adjusted_for: tuple[str, ...] = ()
    note: str = ""
    drops_covariate: bool = False
    """Whether a constant or collinear covariate was dropped from the fit."""
    f: float = math.nan
    """The statistic of an overall test, which has no `value`, interval or `t`."""
    numerator_df: float = math.nan
    p_holm: float = math.nan
    """For one of several pairs of groups: Holm's adjustment of `p` over the pairs of its measure."""
    p_holm_cautious: float = math.nan

    @property
    def is_tested(self) -> bool:
        return not math.isnan(self.p)

    @property
    def q_cautious(self) -> float:
        """Equal to `q`, as is the CSV column of this name."""
        return self.q

    @property
    def is_unconfirmed(self) -> bool:
        """Whether `p` is significant but `p_cautious` is not."""
        return self.p < SIGNIFICANCE_LEVEL <= self.p_cautious


@dataclass(frozen=True, eq=False)
class PatientSample:
    """The input of a test: one row for each patient in each group."""

    values: Floats
    """`(row, measure)`, without NaN."""
    group_indices: Integers
    paired_rows: Integers
    """Each row whose next row is the same patient's, in a later group."""
    covariates: Mapping[str, Floats]
    acquisition: Mapping[str, Floats] = field(default_factory=dict)
    """Indicators of instrument, pattern, method and model, where scans differ in them."""

    @property
    def in_second_group(self) -> Mask:
        is_second: Mask = self.group_indices == 1
        return is_second

    def select_rows(self, mask: Mask) -> PatientSample:
        starts_patient: Mask = ~np.isin(np.arange(len(mask)), self.paired_rows + 1)
        patients: Integers = np.cumsum(starts_patient)[mask]
        return PatientSample(
            self.values[mask],
            self.group_indices[mask],
            np.flatnonzero(np.diff(patients) == 0),
            {name: column[mask] for name, column in self.covariates.items()},
            {name: column[mask] for name, column in self.acquisition.items()},
        )

    def make_untested_estimates(self, note: str) -> list[EffectEstimate]:
        return [EffectEstimate(note=note)] * self.values.shape[1]


def run_welch_test(sample: PatientSample) -> list[EffectEstimate]:
    """Test the second group's mean minus the first's, without assuming equal variances."""
    if untested := _check_group_sizes(sample):
        return untested
    group = sample.in_second_group.astype(np.intp)
    sizes = np.bincount(group)
    means = np.stack([sample.values[group == group_index].mean(axis=0) for group_index in (0, 1)])
    residuals = sample.values - means[group]
    weights = (2 * group - 1) / sizes[group]
    variances, df = _compute_group_variances(sample, weights, residuals, len(group) - 2)
    return _test_difference(sample, weights, residuals, variances, df, "The value varies in neither group")


def run_ancova(sample: PatientSample) -> list[EffectEstimate]:
    if not sample.covariates:
        return sample.make_untested_estimates(NO_COVARIATE_NOTE)
    return fit_least_squares(sample)


def fit_least_squares(sample: PatientSample, pooled: bool = True) -> list[EffectEstimate]:
    """Test the second group's coefficient in a least-squares fit with the covariates.

    With `pooled=False` each group has its own variance, and the test is conservative: it uses the smaller
    group's degrees of freedom (Satterthwaite's are too many at the small p-values that decide q), and a
    correction for skewness.
    """
    if untested := _check_group_sizes(sample):
        return untested
    adjustment = CovariateAdjustment(sample.covariates, len(sample.in_second_group))
    if adjustment.df < 1:
        return sample.make_untested_estimates(adjustment.small_sample_note)
    group = adjustment.compute_residuals(sample.in_second_group.astype(float))
    if is_negligible(group, sample.in_second_group):
        return sample.make_untested_estimates(f"The group cannot be told apart from {adjustment.label}")
    weights, values = group / (group @ group), adjustment.compute_residuals(sample.values)
    residuals = values - np.outer(group, weights @ values)
    exact_fit_note = "Group and covariates leave no variation"
    if pooled:
        variances = np.broadcast_to(np.square(residuals).sum(axis=0) / adjustment.df, residuals.shape)
        df = np.full(values.shape[1], float(adjustment.df))
        return adjustment.annotate_estimates(
            _test_difference(sample, weights, residuals, variances, df, exact_fit_note)
        )
    variances = _compute_group_variances(sample, weights, residuals, adjustment.df)[0]
    min_size = int(np.bincount(sample.in_second_group).min())
    df = np.full(values.shape[1], float(min(min_size - 1, adjustment.df)))
    estimates = _test_difference(sample, weights, residuals, variances, df, exact_fit_note)
    return adjustment.annotate_estimates(_correct_for_skewness(estimates, weights, residuals, variances))


def compute_acuity_correlation(sample: PatientSample, robust_variance: bool = False) -> list[EffectEstimate]:
    """Pearson's partial correlation with the covariate `logmar`, given the other covariates.

    With `robust_variance`, t uses the larger of the classical and the heteroscedasticity-consistent variance.
    """
    covariates = dict(sample.covariates)
    logmar = covariates.pop("logmar")
    if len(logmar) < 4:
        return sample.make_untested_estimates(
            "Fewer than four patients have the value, an acuity and every covariate"
        )
    adjustment = CovariateAdjustment(covariates, len(logmar))
    df = adjustment.df
    if df < 2:
        return sample.make_untested_estimates(adjustment.small_sample_note)
    acuity, values = adjustment.compute_residuals(logmar), adjustment.compute_residuals(sample.values)
    if is_negligible(acuity, logmar):
        return sample.make_untested_estimates("Acuity does not vary, once adjusted")
    with np.errstate(invalid="ignore", divide="ignore"):
        r = (acuity @ values / np.linalg.norm(acuity) / np.linalg.norm(values, axis=0)).clip(-1, 1)
        margin = float(ndtri(1 - SIGNIFICANCE_LEVEL / 2)) / math.sqrt(df - 1)
        limits: Floats = np.arctanh(r) + np.array([[-margin], [margin]])
        ci_low, ci_high = np.tanh(limits)
        t = r * np.sqrt(df / (1 - r**2))
        if robust_variance:
            hc3_t = _compute_hc3_t(acuity, values, adjustment.leverages)
            magnitude: Floats = np.fmin(abs(t), hc3_t)
            t = np.copysign(magnitude, t)
    notes = np.where(is_negligible(values, sample.values), "The covariates leave no variation", "")
    return adjustment.annotate_estimates(
        _build_estimates(sample, r, ci_low, ci_high, t, np.full(len(r), df), notes)
    )


def compute_fisher_exact_p(counts: Integers) -> float:
    """Return the two-sided p-value of a 2 x 2 contingency table."""
    (top_total, bottom_total), left_total = counts.sum(axis=1), counts[:, 0].sum()
    top_left_counts = np.arange(max(0, left_total - bottom_total), min(top_total, left_total) + 1)
    log_weights = -gammaln(
        np.stack(
            [
                top_left_counts,
                top_total - top_left_counts,
                left_total - top_left_counts,
                bottom_total - left_total + top_left_counts,
            ]
        )
        + 1
    ).sum(axis=0)
    weights = np.exp(log_weights - log_weights.max())
    return float(
        weights[log_weights <= log_weights[top_left_counts == counts[0, 0]] + 1e-7].sum() / weights.sum()
    )


def compute_chi_square_p(counts: Integers) -> float:
    """Return the p-value of Pearson's test of a contingency table without an empty row or column."""
    expected: Floats = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    df = (counts.shape[0] - 1) * (counts.shape[1] - 1)
    return float(chdtrc(df, (np.square(counts - expected) / expected).sum()))


def add_q_values(estimates: list[EffectEstimate]) -> list[EffectEstimate]:
    """Set `q` to the Benjamini-Hochberg adjustment of `p_cautious`, over the tested estimates."""
    q_values = _adjust_benjamini_hochberg(np.array([estimate.p_cautious for estimate in estimates])).tolist()
    return [replace(estimate, q=q) for estimate, q in zip(estimates, q_values, strict=True)]


def _adjust_benjamini_hochberg(p: Floats) -> Floats:
    descending_order = np.argsort(p)[: np.isfinite(p).sum()][::-1]
    q = np.full(len(p), np.nan)
    q[descending_order] = np.minimum.accumulate(
        p[descending_order] * len(descending_order) / np.arange(len(descending_order), 0, -1)
    )
    return q


class CovariateAdjustment:
    """An orthonormal basis of the intercept and the covariates. Collinear covariates are dropped."""

    def __init__(self, covariates: Mapping[str, Floats], row_count: int) -> None:
        self.basis = np.full((1, row_count), row_count**-0.5)
        self._included_names: list[str] = []
        self._notes = []
        labels = {name: COVARIATES.get(name, name) for name in covariates}
        self.small_sample_note = f"Too few patients to adjust for {format_list(labels.values())}"
        for name, column in covariates.items():
            residuals = self.compute_residuals(column)
            if is_negligible(residuals, column):
                reason = (
                    "does not vary"
                    if is_negligible(column - column.mean(), column)
                    else "follows from the others"
                )
                self._notes.append(f"Not adjusted for {labels[name]}, which {reason}")
            else:
                self.basis = np.vstack([self.basis, residuals / np.linalg.norm(residuals)])
                self._included_names.append(name)
        self.df = row_count - len(self.basis) - 1
        self.label = format_list(labels[name] for name in self._included_names)
        self.leverages = np.square(self.basis).sum(axis=0)

    def compute_residuals(self, values: Floats) -> Floats:
        return np.asarray(values - self.basis.T @ (self.basis @ values))

    def annotate_estimates(self, estimates: list[EffectEstimate]) -> list[EffectEstimate]:
        """Record the included and the dropped covariates in each tested estimate."""
        included, note = tuple(self._included_names), ". ".join(self._notes)
        return [
            replace(estimate, adjusted_for=included, note=note, drops_covariate=bool(note))
            if estimate.is_tested
            else estimate
            for estimate in estimates
        ]


def _check_group_sizes(sample: PatientSample) -> list[EffectEstimate] | None:
    """Return untested estimates if either group has fewer than two patients, else None."""
    if min(sample.in_second_group.sum(), (~sample.in_second_group).sum()) >= 2:
        return None
    required_data = "the value and every covariate" if sample.covariates else "the value"
    return sample.make_untested_estimates(f"In one group, fewer than two patients have {required_data}")


def is_negligible(residuals: Floats, values: Floats | Mask) -> Any:
    """Return, for each column, whether `residuals` are only rounding error relative to `values`."""
    return np.linalg.norm(residuals, axis=0) <= _RELATIVE_TOLERANCE * np.linalg.norm(values, axis=0)


def _compute_group_variances(
    sample: PatientSample, weights: Floats, residuals: Floats, df: int
) -> tuple[Floats, Floats]:
    """Return the variance of each row's group, and the Satterthwaite degrees of freedom of the estimate."""
    group_masks = np.stack([~sample.in_second_group, sample.in_second_group])
    group_df = (group_masks.sum(axis=1, keepdims=True) - 1) * df / (len(weights) - 2)
    variances = group_masks @ np.square(residuals) / group_df
    contributions = (group_masks @ weights**2)[:, None] * variances
    with np.errstate(invalid="ignore"):
        return variances[sample.in_second_group.astype(np.intp)], contributions.sum(axis=0) ** 2 / (
            contributions**2 / group_df
        ).sum(0)


def _correct_for_skewness(
    estimates: list[EffectEstimate], weights: Floats, residuals: Floats, variances: Floats
) -> list[EffectEstimate]:
    """Apply Hall's cubic transformation of t where it raises p, assuming one skewness for both groups.

    A small sample of right-skewed values that lacks the rare high values has a low mean and a low variance.
    """
    sds = np.sqrt(variances)
    standardised = np.divide(
        residuals, sds, out=np.zeros_like(residuals), where=sds > _RELATIVE_TOLERANCE * sds.max(0)
    )
    squares = standardised * standardised
    t, df, p = np.array([(estimate.t, estimate.df, estimate.p) for estimate in estimates]).T
    with np.errstate(invalid="ignore", divide="ignore"):
        count = (sds > _RELATIVE_TOLERANCE * sds.max(axis=0)).sum(axis=0)
        skewness = (squares * standardised).sum(axis=0) * np.sqrt(count) / squares.sum(axis=0) ** 1.5
        skewness *= np.abs(skewness) > 2 * np.sqrt(6 / count)  # Ignore it within two standard errors.
        g = skewness * (weights**3 @ (variances * sds)) / (weights**2 @ variances) ** 1.5
    skew_term: Floats = g * t
    corrected_t: Floats = t * (1 + skew_term / 3 + skew_term**2 / 27) + g / 6
    corrected_p: Floats = 2 * stdtr(df, -abs(corrected_t))
    p = np.fmax(p, corrected_p)
    return [replace(estimate, p=value) for estimate, value in zip(estimates, p.tolist(), strict=True)]


def _compute_hc3_t(predictor: Floats, values: Floats, covariate_leverages: Floats) -> Floats:
    """|t| of each column's slope on `predictor`, with the HC3 variance. Both inputs are residuals."""
    weights = predictor / (predictor @ predictor)
    slopes = weights @ values
    inflation = 1 / np.maximum(1 - covariate_leverages - weights * predictor, _RELATIVE_TOLERANCE)
    variances = (weights * inflation) ** 2 @ np.square(values - np.outer(predictor, slopes))
    return np.asarray(np.abs(slopes) / np.sqrt(variances))


def _test_difference(
    sample: PatientSample,
    weights: Floats,
    residuals: Floats,
    variances: Floats,
    df: Floats,
    exact_fit_note: str,
) -> list[EffectEstimate]:
    """Test `weights @ values`, given each row's variance and the degrees of freedom for independent rows.

    Twice the covariance of a patient's two rows is the sum of their variances minus the variance of their
    difference. That splits the estimate's variance into an unpaired and a paired part, which Satterthwaite's
    rule combines. With every patient in both groups, this is the paired t-test.
    """
    independent_variance = variance = weights**2 @ variances
    first_rows, second_rows = sample.paired_rows, sample.paired_rows + 1
    overlap = -weights[first_rows] * weights[second_rows]
    if len(first_rows) >= 2:
        unpaired_variance = independent_variance - overlap @ (variances[first_rows] + variances[second_rows])
        paired_variance = overlap.sum() * (residuals[second_rows] - residuals[first_rows]).var(axis=0, ddof=1)
        variance = unpaired_variance + paired_variance
        with np.errstate(invalid="ignore"):
            df = np.minimum(
                df, variance**2 / (unpaired_variance**2 / df + paired_variance**2 / (len(first_rows) - 1))
            )
    is_exact_fit = is_negligible(residuals, sample.values)
    notes = np.select(
        [is_exact_fit, variance <= _RELATIVE_TOLERANCE * independent_variance],
        [exact_fit_note, "The difference is the same in every patient"],
        "",
    )
    value, standard_error = weights @ sample.values, np.sqrt(np.where(notes == "", variance, np.nan))
    margin = stdtrit(df, 1 - SIGNIFICANCE_LEVEL / 2) * standard_error
    return _build_estimates(sample, value, value - margin, value + margin, value / standard_error, df, notes)


def _build_estimates(
    sample: PatientSample, value: Floats, ci_low: Floats, ci_high: Floats, t: Floats, df: Floats, notes: Any
) -> list[EffectEstimate]:
    notes = np.where(
        is_negligible(sample.values - sample.values[0], sample.values), CONSTANT_VALUE_NOTE, notes
    )
    p = 2 * stdtr(df, -np.abs(t))
    rows = np.stack([value, ci_low, ci_high, t, df, p, p], axis=1).tolist()
    return [
        EffectEstimate(note=note) if note else EffectEstimate(*row)
        for row, note in zip(rows, notes.tolist(), strict=True)
    ]
