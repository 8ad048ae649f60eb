"""Computes `p_cautious`: the maximum of the standard test's p-value and those of its robustness checks.

Every q-value and significance mark derives from it. The maximum is valid wherever one of the tests is. The
rank test is valid for any distribution that both groups share, including mostly-zero values. The
separate-variance test is valid for unequal variances. Both checks also adjust for
`PatientSample.acquisition`.
"""

from dataclasses import replace

import numpy as np

from octdr_desktop.cohort.statistics import inference
from octdr_desktop.cohort.statistics.inference import EffectEstimate, PatientSample
from octdr_desktop.domain.arrays import Floats, Integers


def compare_means(sample: PatientSample) -> list[EffectEstimate]:
    """Welch's test, with `p_cautious`."""
    return _check_difference(inference.run_welch_test(sample), sample)


def compare_adjusted_means(sample: PatientSample) -> list[EffectEstimate]:
    """ANCOVA, with `p_cautious`."""
    return _check_difference(inference.run_ancova(sample), sample)


def correlate_with_acuity(sample: PatientSample) -> list[EffectEstimate]:
    """Pearson's partial correlation, with `p_cautious`."""
    estimates = inference.compute_acuity_correlation(sample)
    if not any(estimate.is_tested for estimate in estimates):
        return estimates
    columns = np.column_stack([sample.values, sample.covariates["logmar"]])
    ranks, min_p = rank_columns(columns), _compute_min_p(columns)
    covariates = {**sample.covariates, **sample.acquisition, "logmar": ranks[:, -1]}
    ranked = replace(sample, values=ranks[:, :-1], covariates=covariates)
    min_p = np.maximum(min_p[:-1], min_p[-1])
    checks = inference.compute_acuity_correlation(ranked, robust_variance=True)
    checks = [replace(check, p=max(check.p, p)) for check, p in zip(checks, min_p.tolist(), strict=True)]
    return _apply_checks(estimates, checks)


def _check_difference(estimates: list[EffectEstimate], sample: PatientSample) -> list[EffectEstimate]:
    if not any(estimate.is_tested for estimate in estimates):
        return estimates
    adjusted = replace(sample, covariates={**sample.covariates, **sample.acquisition})
    # Pooled variance, as in the Mann-Whitney test: the ranks of an all-zero group have no variance either.
    rank_estimates = inference.fit_least_squares(replace(adjusted, values=rank_columns(sample.values)))
    return _apply_checks(estimates, rank_estimates, inference.fit_least_squares(adjusted, pooled=False))


def _apply_checks(
    estimates: list[EffectEstimate], *check_lists: list[EffectEstimate]
) -> list[EffectEstimate]:
    """A check that could not be calculated, or whose effect has the opposite sign, counts as p = 1."""
    checked = []
    for estimate, *checks in zip(estimates, *check_lists, strict=True):
        p_values = (check.p if check.value * estimate.value > 0 else 1.0 for check in checks)
        checked.append(
            replace(estimate, p_cautious=max(estimate.p, *p_values)) if estimate.is_tested else estimate
        )
    return checked


def rank_columns(values: Floats) -> Floats:
    """Ties share their mean rank. `scipy.stats` takes longer to import than the analysis to run."""
    order = np.argsort(values, axis=0)
    ascending, ranks = np.take_along_axis(values, order, axis=0), np.empty(values.shape)
    offsets = _count_earlier_ties(ascending[::-1])[::-1] - _count_earlier_ties(ascending)
    np.put_along_axis(ranks, order, np.arange(1, len(values) + 1)[:, None] + offsets / 2, axis=0)
    return ranks


def _compute_min_p(values: Floats) -> Floats:
    """The lower bound of a permutation test's p: one over the number of distinct orderings of each column."""
    tie_positions = _count_earlier_ties(np.sort(values, axis=0)) + 1
    return np.asarray(np.exp(np.log(tie_positions / np.arange(1, len(values) + 1)[:, None]).sum(axis=0)))


def _count_earlier_ties(sorted_values: Floats) -> Integers:
    """For each value, how many equal values precede it in its column."""
    indices = np.arange(len(sorted_values))[:, None]
    starts_run = np.diff(sorted_values, axis=0, prepend=np.nan) != 0
    run_starts: Integers = indices * starts_run
    for column in run_starts.T:  # One call for all columns would hold the GIL, and so stall the window.
        np.maximum.accumulate(column, out=column)
    return np.asarray(indices - run_starts)
