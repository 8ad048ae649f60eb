"""The entry point of the analysis of change over time: `run_longitudinal_study`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count

import numpy as np

from octdr_desktop.cohort.longitudinal import notices
from octdr_desktop.cohort.longitudinal.adjustments import Adjustments, build_adjustments
from octdr_desktop.cohort.longitudinal.courses import EyeCourses, build_courses
from octdr_desktop.cohort.longitudinal.design import LongitudinalDesign, ResponderRule
from octdr_desktop.cohort.longitudinal.injections import summarize_injections
from octdr_desktop.cohort.longitudinal.outcomes import ACUITY, select_outcomes
from octdr_desktop.cohort.longitudinal.results import (
    DryCentreResult,
    InjectionStatistics,
    JointTest,
    MeasureChange,
    ResponderResult,
)
from octdr_desktop.cohort.longitudinal.windows import Window, build_windows
from octdr_desktop.cohort.statistics.scan_table import ScanTable, Strings
from octdr_desktop.cohort.statistics.value_ranges import require_possible_values

DEFAULT_LONGITUDINAL_DESIGN = LongitudinalDesign()
_TYPICAL_ITERATION_COUNT = 25


@dataclass(frozen=True, eq=False)
class LongitudinalAnalysis:
    design: LongitudinalDesign
    courses: EyeCourses
    windows: tuple[Window, ...]
    """The first is the baseline."""
    adjustments: Adjustments
    results: tuple[MeasureChange, ...]
    """The modelled measures."""
    described_results: tuple[MeasureChange, ...]
    """The other sectors of the ETDRS grids, without a model."""
    responders: tuple[ResponderResult, ...]
    dry_centre: DryCentreResult | None
    injections: tuple[InjectionStatistics, ...]
    """One for each group; empty if no injection is recorded."""
    omission_reasons: Strings
    """For each scan, why it is in no window of any result; empty if it is in one."""
    notices: tuple[str, ...]

    @property
    def groups(self) -> tuple[str, ...]:
        return self.courses.groups


def run_longitudinal_study(
    scans: ScanTable,
    design: LongitudinalDesign = DEFAULT_LONGITUDINAL_DESIGN,
    progress: Callable[[float], object] | None = None,
) -> LongitudinalAnalysis:
    """Analyse change from baseline, responders, the time to a dry centre and the injections.

    `progress` receives the completed fraction, and may raise `CancelledError`.
    """
    report = progress or (lambda _: None)
    report(0)
    outcomes = select_outcomes(scans, design)
    courses = build_courses(scans, design)
    report(0)
    measures = [measure for measure in (*outcomes.modelled, *outcomes.described) if measure != ACUITY]
    require_possible_values(scans.select_rows(courses.exclusion_reasons == "").select_measures(measures))
    windows = build_windows(courses, design.windows)
    adjustments = build_adjustments(courses, design)
    # These import statsmodels and pandas, which take over a second.
    from octdr_desktop.cohort.longitudinal.dry_centre import analyse_dry_centres
    from octdr_desktop.cohort.longitudinal.measure_change import add_mixed_model, describe_measure
    from octdr_desktop.cohort.longitudinal.responders import count_responders

    report(0)
    step_count = len(outcomes.modelled) + 1

    def report_iteration(step: int, iterations: count[int]) -> None:
        iteration = next(iterations)
        report((step + iteration / (iteration + _TYPICAL_ITERATION_COUNT)) / step_count)

    dry_centre = analyse_dry_centres(courses, design)
    injections, injection_notices = summarize_injections(courses, windows)
    iterations = count()
    responders: dict[ResponderRule, ResponderResult | None] = {}
    described_results = []
    for rule in design.responders:
        report_iteration(0, iterations)
        responders[rule] = count_responders(courses, windows, rule)
    for measure in outcomes.described:
        report_iteration(0, iterations)
        described_results.append(describe_measure(courses, windows, measure))
    results = []
    for step, measure in enumerate(outcomes.modelled, 1):
        on_iteration = partial(report_iteration, step, count())
        on_iteration()
        described = describe_measure(courses, windows, measure)
        results.append(add_mixed_model(courses, windows, described, adjustments, on_iteration))
    group_tests = _add_q_values([result.group_by_time for result in results])
    time_tests = _add_q_values([result.time for result in results])
    results = [
        replace(result, group_by_time=group_test, time=time_test)
        for result, group_test, time_test in zip(results, group_tests, time_tests, strict=True)
    ]
    omission_reasons = notices.find_omission_reasons(courses, windows, [*results, *described_results])
    all_notices = (
        *notices.iter_cohort_notices(courses, windows, omission_reasons),
        *adjustments.notices,
        *notices.iter_result_notices(scans, design, results),
        *notices.iter_endpoint_notices(courses, responders, dry_centre),
        *injection_notices,
    )
    report(1)
    return LongitudinalAnalysis(
        design,
        courses,
        windows,
        adjustments,
        tuple(results),
        tuple(described_results),
        tuple(filter(None, responders.values())),
        dry_centre,
        injections,
        omission_reasons,
        all_notices,
    )


def _add_q_values(tests: Sequence[JointTest]) -> list[JointTest]:
    from statsmodels.stats.multitest import fdrcorrection

    q_values = np.array([test.p for test in tests])
    if (is_tested := np.isfinite(q_values)).any():
        q_values[is_tested] = fdrcorrection(q_values[is_tested])[1]
    return [replace(test, q=q) for test, q in zip(tests, q_values.tolist(), strict=True)]
