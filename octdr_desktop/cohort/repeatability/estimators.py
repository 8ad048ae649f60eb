"""Analysis-of-variance estimates of repeatability and agreement for one measure.

Neither SciPy nor statsmodels has an ICC or limits of agreement.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import stats

from octdr_desktop.cohort.repeatability.intervals import (
    LIMIT_Z,
    Interval,
    PatientJackknife,
    compute_f_quantiles,
    compute_limit_factors,
    compute_mean_interval,
    compute_sd_interval,
)
from octdr_desktop.cohort.repeatability.results import IntervalEstimate, MeasureAgreement, SampleSize
from octdr_desktop.cohort.statistics.measures import OutcomeMeasure
from octdr_desktop.domain.arrays import Floats, Integers, Mask

MIN_PATIENT_COUNT = 3
_DIFFERENCE_DECIMALS = 9  # Removes the floating-point residue of equal differences.


@dataclass(frozen=True, eq=False)
class Replicates:
    """The arrays have one entry for each measurement, in the order of acquisition."""

    source_rows: Integers
    patient_indices: Integers
    eye_indices: Integers
    set_indices: Integers
    is_second_level: Mask | None = None
    """None for repeats."""

    def select_complete_sets(self, is_available: Mask) -> tuple[Replicates, Mask]:
        """Return the available measurements that have another to be compared with, and their mask."""
        counts = np.bincount(self.set_indices, is_available)
        is_complete = counts > 1
        if self.is_second_level is not None:
            second_counts = np.bincount(self.set_indices, is_available & self.is_second_level)
            is_complete = (second_counts > 0) & (second_counts < counts)
        rows: Mask = is_available & is_complete[self.set_indices]
        return Replicates(
            self.source_rows[rows],
            self.patient_indices[rows],
            self.eye_indices[rows],
            np.unique(self.set_indices[rows], return_inverse=True)[1],
            None if self.is_second_level is None else self.is_second_level[rows],
        ), rows

    @cached_property
    def first_rows(self) -> Integers:
        return np.unique(self.set_indices, return_index=True)[1]

    @cached_property
    def size(self) -> SampleSize:
        patient_count, eye_count = (len(np.unique(keys)) for keys in (self.patient_indices, self.eye_indices))
        return SampleSize(patient_count, eye_count, len(self.first_rows), len(self.set_indices))


def estimate_measure(measure: OutcomeMeasure, values: Floats, replicates: Replicates) -> MeasureAgreement:
    """`values` has an entry for each of `replicates`; NaN if it is withheld."""
    replicates, rows = replicates.select_complete_sets(np.isfinite(values))
    values, result = values[rows], MeasureAgreement(measure, replicates.size)
    if result.size.patient_count < MIN_PATIENT_COUNT:
        return replace(result, note=f"Fewer than {MIN_PATIENT_COUNT} patients have values to compare")
    result = replace(result, mean=float(values.mean()))
    if np.ptp(values) == 0:
        return replace(result, note="Every value is the same")
    estimate = _estimate_repeatability if replicates.is_second_level is None else _estimate_agreement
    with np.errstate(all="ignore"):  # A variance of zero gives NaN intervals, which the note explains.
        result = estimate(result, values - result.mean, replicates)
    if result.coefficient.value == 0:
        return replace(result, note="The differences do not vary, so some intervals are undefined")
    if math.isnan(result.coefficient.ci_low + result.icc.ci_low):
        return replace(result, note="One patient has all the variation, so some intervals are undefined")
    return result


def _summarize_sets(values: Floats, set_indices: Integers) -> tuple[Integers, Floats, Floats]:
    """Return each set's count, mean and sum of squared deviations."""
    counts = np.bincount(set_indices)
    means: Floats = np.bincount(set_indices, values) / counts
    deviations: Floats = (values - means[set_indices]).round(_DIFFERENCE_DECIMALS)
    return counts, means, np.bincount(set_indices, deviations**2)


def _estimate_repeatability(
    result: MeasureAgreement, centred: Floats, replicates: Replicates
) -> MeasureAgreement:
    """One-way analysis of variance with unequal set sizes."""
    sets, first_rows = replicates.set_indices, replicates.first_rows
    counts, means, squares = _summarize_sets(centred, sets)
    firsts: Floats = centred[first_rows][sets]
    differences: Floats = (centred - firsts).round(_DIFFERENCE_DECIMALS)
    set_differences: Floats = np.bincount(sets, differences) / (counts - 1)
    patients = replicates.patient_indices[first_rows]
    statistics = np.ones(len(counts)), counts, counts**2, counts * means, counts * means**2, squares
    jackknife = PatientJackknife(np.array([*statistics, set_differences]), patients)
    set_count, count, count_squares, total, mean_squares, within_squares, difference_total = jackknife.sums

    within_df, between_df = count - set_count, set_count - 1
    within_variance: Floats = within_squares / within_df
    between_variance: Floats = (mean_squares - total**2 / count) / between_df
    set_size: Floats = (count - count_squares / count) / between_df
    iccs: Floats = (between_variance - within_variance) / (
        between_variance + (set_size - 1) * within_variance
    )

    def convert_to_icc(f_ratios: Floats) -> Floats:
        return np.asarray(1 - set_size[0] / (f_ratios + set_size[0] - 1))

    f_quantiles = compute_f_quantiles(between_df[0], within_df[0])
    low, high = convert_to_icc(between_variance[0] / within_variance[0] / f_quantiles)
    icc = jackknife.estimate(
        iccs,
        (low, high),
        lambda values: np.log(1 + set_size[0] * values / (1 - values)),
        lambda logs: convert_to_icc(np.exp(logs)),
    )
    coefficient = _estimate_coefficient(2 * within_variance, within_df[0])
    value, ci_low, ci_high, normal_low, normal_high = coefficient
    is_later = np.arange(len(sets)) != first_rows[sets]
    pair_means: Floats = result.mean + (centred + firsts) / 2
    return replace(
        result,
        pair_means=pair_means[is_later].round(_DIFFERENCE_DECIMALS),
        pair_differences=differences[is_later],
        pair_rows=replicates.source_rows[is_later],
        within_sd=math.sqrt(within_variance[0]),
        coefficient=coefficient,
        bias=jackknife.estimate(difference_total / set_count, compute_mean_interval(set_differences)),
        lower_limit=IntervalEstimate(-value, -ci_high, -ci_low, -normal_high, -normal_low),
        upper_limit=coefficient,
        icc=icc,
        p_proportional_error=_test_trend(np.sqrt(squares / (counts - 1)), means, patients),
    )


def _estimate_agreement(
    result: MeasureAgreement, centred: Floats, replicates: Replicates
) -> MeasureAgreement:
    """Two-way analysis of variance of each set's two means.

    Averaging replicates removes `replicate_variances` from the variance of a difference or a sum of single
    measurements, so it is added back.
    """
    assert replicates.is_second_level is not None
    counts, means, squares = _summarize_sets(centred, 2 * replicates.set_indices + replicates.is_second_level)
    differences: Floats = (means[1::2] - means[::2]).round(_DIFFERENCE_DECIMALS)
    sums: Floats = means[1::2] + means[::2]
    replicate_variances: Floats = (squares / counts).reshape(-1, 2).sum(axis=1)
    deviations: Floats = (differences - differences.mean()).round(_DIFFERENCE_DECIMALS)
    patients, pair_count = replicates.patient_indices[replicates.first_rows], len(differences)
    statistics = np.ones(pair_count), deviations, deviations**2, sums, sums**2, replicate_variances
    jackknife = PatientJackknife(np.array(statistics), patients)
    count, deviation_total, deviation_squares, sum_total, sum_squares, replicate_total = jackknife.sums

    def compute_variance(total: Floats, total_squares: Floats) -> Floats:
        centred_squares: Floats = (total_squares - total**2 / count).round(_DIFFERENCE_DECIMALS)
        return np.asarray(centred_squares / (count - 1) + replicate_total / count)

    biases: Floats = differences.mean() + deviation_total / count
    variances = compute_variance(deviation_total, deviation_squares)
    sds: Floats = np.sqrt(variances)
    eye_square: Floats = compute_variance(sum_total, sum_squares) / 2
    level_square: Floats = count * biases**2 / 2
    error_square: Floats = variances / 2
    level_variance: Floats = (level_square - error_square) / count
    iccs: Floats = (eye_square - error_square) / (eye_square + error_square + 2 * level_variance)
    icc_interval = _compute_two_way_icc_interval(
        iccs[0], eye_square[0], level_square[0], error_square[0], pair_count
    )
    near, far = compute_limit_factors(pair_count) * sds[0]
    return replace(
        result,
        pair_means=np.round(result.mean + sums / 2, _DIFFERENCE_DECIMALS),
        pair_differences=differences,
        pair_rows=replicates.source_rows[replicates.first_rows],
        within_sd=math.sqrt(error_square[0]),
        coefficient=_estimate_coefficient(variances, pair_count - 1),
        bias=jackknife.estimate(biases, compute_mean_interval(differences)),
        lower_limit=jackknife.estimate(biases - LIMIT_Z * sds, (biases[0] - far, biases[0] - near)),
        upper_limit=jackknife.estimate(biases + LIMIT_Z * sds, (biases[0] + near, biases[0] + far)),
        icc=jackknife.estimate(iccs, icc_interval, np.arctanh, np.tanh),
        p_proportional_bias=_test_trend(differences, sums, patients),
        p_proportional_error=_test_trend(np.abs(deviations), sums, patients),
    )


def _estimate_coefficient(difference_variances: Floats, degrees_of_freedom: float) -> IntervalEstimate:
    coefficients: Floats = LIMIT_Z * np.sqrt(difference_variances)
    normal_interval = compute_sd_interval(coefficients[0], degrees_of_freedom)
    return PatientJackknife.estimate(coefficients, normal_interval, np.log, np.exp)


def _compute_two_way_icc_interval(
    icc: float, eye_square: float, level_square: float, error_square: float, pair_count: int
) -> Interval:
    """The interval of ICC(2,1) for two levels, with Satterthwaite's degrees of freedom."""
    level_term = 2 * icc * level_square
    error_term = (pair_count * (1 + icc) - 2 * icc) * error_square
    error_df = (level_term + error_term) ** 2 / (level_term**2 + error_term**2 / (pair_count - 1))
    eye_squares: Floats = pair_count * eye_square / compute_f_quantiles(pair_count - 1, error_df)
    denominator: Floats = eye_squares + 2 * level_square + (pair_count - 2) * error_square
    low, high = (eye_squares - pair_count * error_square) / denominator
    return low, high


def _test_trend(values: Floats, magnitudes: Floats, patient_indices: Integers) -> float:
    """Return the p of Kendall's rank correlation between the patients' means, which are independent."""
    patients = np.unique(patient_indices, return_inverse=True)[1]
    means = [np.bincount(patients, column) / np.bincount(patients) for column in (values, magnitudes)]
    return float(stats.kendalltau(*means).pvalue)
