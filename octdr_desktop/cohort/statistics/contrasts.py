"""Runs the tests of three or more groups on a cohort, and adjusts them for multiple testing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import batched

from octdr_desktop.cohort.statistics.group_tests import GroupTests, list_group_pairs, run_group_tests
from octdr_desktop.cohort.statistics.inference import EffectEstimate, add_q_values
from octdr_desktop.cohort.statistics.selection import Cohort


@dataclass(frozen=True)
class Contrast:
    """A difference between two groups, or a slope across ordered groups: unadjusted, and adjusted."""

    welch: EffectEstimate
    ancova: EffectEstimate


def compare_several_groups(
    cohort: Cohort, adjusted: bool, progress: Callable[[float], object]
) -> list[GroupTests]:
    """Return each measure's tests. The families of q are the overall tests, all differences, and the
    trends.
    """
    groups, values = cohort.design.groups, cohort.scans.values
    pairs = list_group_pairs(len(groups))
    tests_by_index: dict[int, GroupTests] = {}
    samples = cohort.patients.iter_samples(values, cohort.covariates if adjusted else ())
    for measure_indices, sample, scan_indices in samples:
        counts = cohort.patients.count_by_group(sample, scan_indices)
        sample_tests = run_group_tests(sample, groups, cohort.trend_scores, adjusted)
        for index, tests in zip(measure_indices, sample_tests, strict=True):
            overall, trend = (
                _add_counts(e, range(len(groups)), *counts) for e in (tests.overall, tests.trend)
            )
            pair_tests = zip(tests.differences, pairs, strict=True)
            tests_by_index[index] = GroupTests(
                overall, tuple(_add_counts(e, pair, *counts) for e, pair in pair_tests), trend
            )
        progress(len(tests_by_index) / values.shape[1])
    ordered = [tests for _, tests in sorted(tests_by_index.items())]
    differences = add_q_values([estimate for tests in ordered for estimate in tests.differences])
    # A pair that is not significant within its measure must not become a finding across measures.
    differences = [replace(e, q=max(e.q, e.p_holm_cautious)) for e in differences]
    families = (
        add_q_values([tests.overall for tests in ordered]),
        batched(differences, len(pairs), strict=True),
        add_q_values([tests.trend for tests in ordered]),
    )
    return list(map(GroupTests, *families, strict=True))


def _add_counts(
    estimate: EffectEstimate,
    group_indices: Sequence[int],
    patient_counts: Sequence[int],
    scan_counts: Sequence[int],
) -> EffectEstimate:
    return replace(
        estimate,
        patient_counts=tuple(patient_counts[index] for index in group_indices),
        scan_counts=tuple(scan_counts[index] for index in group_indices),
    )
