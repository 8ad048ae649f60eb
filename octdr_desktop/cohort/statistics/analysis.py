"""The entry point of the statistics: `run_study`, and its result types."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from operator import attrgetter

import numpy as np

from octdr_desktop.cohort.statistics import inference, robustness_checks
from octdr_desktop.cohort.statistics.contrasts import Contrast, compare_several_groups
from octdr_desktop.cohort.statistics.descriptive import (
    Demographics,
    GroupSummaries,
    compute_demographics,
    summarize_groups,
)
from octdr_desktop.cohort.statistics.inference import EffectEstimate
from octdr_desktop.cohort.statistics.measures import OutcomeMeasure
from octdr_desktop.cohort.statistics.notices import iter_cohort_notices, iter_result_notices
from octdr_desktop.cohort.statistics.pairs import MAX_AGE_GAP_YEARS, MatchedPair, find_matched_pairs
from octdr_desktop.cohort.statistics.scan_table import ScanTable
from octdr_desktop.cohort.statistics.selection import Cohort, Design, select_cohort
from octdr_desktop.domain.arrays import Mask

DEFAULT_DESIGN = Design()


@dataclass(frozen=True)
class MeasureResult:
    """The descriptive statistics and test results of one measure."""

    measure: OutcomeMeasure
    summaries: GroupSummaries
    welch: EffectEstimate
    """The difference between two groups, or the overall test of more; likewise `ancova`."""
    ancova: EffectEstimate
    acuity: tuple[EffectEstimate, ...]
    """The partial correlation with logMAR within each group."""
    contrasts: Mapping[tuple[str, str], Contrast] = field(default_factory=dict, hash=False)
    """For three or more groups: the second of each pair minus the first."""
    trend: Contrast | None = None
    """For three or more ordered groups: the change from one group to the next."""

    @property
    def estimates(self) -> tuple[EffectEstimate, ...]:
        """In the order of `CohortAnalysis.test_names`."""
        trends = (self.trend.welch, self.trend.ancova) if self.trend else ()
        return self.welch, self.ancova, *trends, *self.acuity


@dataclass(frozen=True, eq=False)
class CohortAnalysis:
    cohort: Cohort
    demographics: Demographics
    results: tuple[MeasureResult, ...]
    pairs: tuple[MatchedPair, ...]
    """Empty for more than two groups."""
    notices: tuple[str, ...]

    @property
    def groups(self) -> tuple[str, ...]:
        return self.cohort.design.groups

    @property
    def has_several_groups(self) -> bool:
        return len(self.groups) > 2

    @property
    def trend_order(self) -> list[str]:
        """The groups in the order of the trend test; empty if there is none."""
        return [name for _, name in sorted(zip(self.cohort.trend_scores or (), self.groups, strict=False))]

    @property
    def test_names(self) -> list[str]:
        return _list_test_names(self.cohort)

    def list_families(self) -> dict[str, list[EffectEstimate]]:
        """Return, by name, each set of estimates over which q is adjusted."""
        columns = map(list, zip(*(result.estimates for result in self.results), strict=True))
        families = list(zip(self.test_names, columns, strict=True))
        if contrasts := [contrast for result in self.results for contrast in result.contrasts.values()]:
            families[2:2] = [
                ("Pairs, Welch", [contrast.welch for contrast in contrasts]),
                ("Pairs, ANCOVA", [contrast.ancova for contrast in contrasts]),
            ]
        return dict(families)


def run_study(
    scans: ScanTable, design: Design = DEFAULT_DESIGN, progress: Callable[[float], object] = lambda _: None
) -> CohortAnalysis:
    """Compare the groups in every measure, and correlate each measure with acuity within each group.

    `progress` receives the completed fraction, and may raise an exception to cancel.
    """
    cohort = select_cohort(scans, design)
    notices = list(iter_cohort_notices(cohort))
    progress(0.2)
    summaries = summarize_groups(cohort, cohort.scans.values)
    progress(0.3)
    has_two_groups = len(cohort.design.groups) == 2
    compare_groups = _compare_two_groups if has_two_groups else _compare_several_groups
    results = compare_groups(cohort, summaries, lambda fraction: progress(0.3 + 0.5 * fraction))
    correlations = []
    for group_mask in cohort.group_masks:
        correlations.append(inference.add_q_values(_compute_correlations(cohort, group_mask)))
        progress(0.8 + 0.2 * len(correlations) / len(cohort.design.groups))
    results = [replace(r, acuity=tuple(acuity)) for r, *acuity in zip(results, *correlations, strict=True)]
    columns = zip(*(result.estimates for result in results), strict=True)
    tests = dict(zip(_list_test_names(cohort), columns, strict=True))
    notices += iter_result_notices(cohort, tests | _list_omitted_pairs(results))
    pairs = find_matched_pairs(cohort) if has_two_groups else ()
    if has_two_groups and not pairs:
        notices.append(
            "There is no matched pair: that needs a patient from each group, of the same sex and eye, "
            f"within {MAX_AGE_GAP_YEARS} years of age."
        )
    return CohortAnalysis(cohort, compute_demographics(cohort), tuple(results), pairs, tuple(notices))


def _compare_two_groups(
    cohort: Cohort, summaries: Sequence[GroupSummaries], progress: Callable[[float], object]
) -> list[MeasureResult]:
    values, run_test = cohort.scans.values, cohort.patients.run_test
    welch = inference.add_q_values(run_test(robustness_checks.compare_means, values))
    progress(0.5)
    ancova = inference.add_q_values(
        run_test(robustness_checks.compare_adjusted_means, values, cohort.covariates)
    )
    rows = zip(cohort.scans.measures, summaries, welch, ancova, strict=True)
    return [MeasureResult(*row, acuity=()) for row in rows]


def _compare_several_groups(
    cohort: Cohort, summaries: Sequence[GroupSummaries], progress: Callable[[float], object]
) -> list[MeasureResult]:
    unadjusted = compare_several_groups(cohort, False, lambda fraction: progress(fraction / 2))
    adjusted = compare_several_groups(cohort, True, lambda fraction: progress(0.5 + fraction / 2))
    pairs = list(combinations(cohort.design.groups, 2))
    rows = zip(cohort.scans.measures, summaries, unadjusted, adjusted, strict=True)
    return [
        MeasureResult(
            measure,
            measure_summaries,
            welch.overall,
            ancova.overall,
            acuity=(),
            contrasts=dict(
                zip(pairs, map(Contrast, welch.differences, ancova.differences, strict=True), strict=True)
            ),
            trend=Contrast(welch.trend, ancova.trend) if cohort.trend_scores else None,
        )
        for measure, measure_summaries, welch, ancova in rows
    ]


def _compute_correlations(cohort: Cohort, group_mask: Mask) -> list[EffectEstimate]:
    values = cohort.scans.values
    if not np.isfinite(cohort.scans.get_numeric_column("logmar")).any():
        counts = (0,) * len(cohort.design.groups)
        estimate = EffectEstimate(
            patient_counts=counts, scan_counts=counts, note="No scan has a recorded acuity"
        )
        return [estimate] * values.shape[1]
    covariates = *cohort.covariates, "logmar"
    return cohort.patients.run_test(robustness_checks.correlate_with_acuity, values, covariates, group_mask)


def _list_omitted_pairs(results: Sequence[MeasureResult]) -> dict[str, tuple[EffectEstimate, ...]]:
    """Return each pair's untested estimates whose reason the overall test does not give; others are blank."""
    omitted, blank = {}, EffectEstimate()
    for pair in results[0].contrasts:
        for name, get_test in (("Welch", attrgetter("welch")), ("ANCOVA", attrgetter("ancova"))):
            estimates = ((get_test(result.contrasts[pair]), get_test(result)) for result in results)
            omitted[f"{pair[1]} − {pair[0]} ({name})"] = tuple(
                blank if estimate.is_tested or estimate.note in overall.note else estimate
                for estimate, overall in estimates
            )
    return omitted


def _list_test_names(cohort: Cohort) -> list[str]:
    groups = cohort.design.groups
    comparisons = ["Welch's test", "ANCOVA"] if len(groups) == 2 else ["Overall, Welch", "Overall, ANCOVA"]
    trends = ["Trend, Welch", "Trend, ANCOVA"] if cohort.trend_scores else []
    return [*comparisons, *trends, *(f"{group} correlation" for group in groups)]
