"""The results of an analysis of change over time as formatted tables, for the PDF, the window and the
terminal.
"""

import math
from collections.abc import Iterator, Sequence

from octdr_desktop.cohort.longitudinal import Estimate, LongitudinalAnalysis, MeasureChange
from octdr_desktop.cohort.longitudinal.outcomes import format_measure_name
from octdr_desktop.cohort.longitudinal.results import ResponderResult
from octdr_desktop.cohort.statistics import SIGNIFICANCE_LEVEL
from octdr_desktop.cohort_report.tables import ResultTable, TextRow, choose_decimals_for_sd, format_p
from octdr_desktop.presentation import WITHHELD, format_number

_NOT_REACHED = "NR"


def list_tables(analysis: LongitudinalAnalysis) -> list[ResultTable]:
    """Return every table, starting with the overview."""
    return [
        build_overview_table(analysis),
        build_change_table(analysis, analysis.results),
        *filter(None, [build_responder_table(analysis)]),
        *list_endpoint_tables(analysis),
    ]


def list_endpoint_tables(analysis: LongitudinalAnalysis) -> list[ResultTable]:
    return list(filter(None, (_build_dry_centre_table(analysis), _build_injection_table(analysis))))


def format_measure_label(result: MeasureChange) -> str:
    return ", ".join(filter(None, (format_measure_name(result.measure), result.measure.unit_label)))


def choose_change_decimals(results: Sequence[MeasureChange]) -> int:
    sds = (change.change_sd for result in results for changes in result.changes for change in changes)
    return choose_decimals_for_sd(max((sd for sd in sds if sd > 1e-9), default=1))


def build_overview_table(analysis: LongitudinalAnalysis) -> ResultTable:
    has_groups = len(analysis.groups) > 1
    rows = [
        [
            format_measure_label(result),
            *(f"{count:,}" for count in (result.patient_count, result.eye_count, result.observation_count)),
            *[format_p(result.group_by_time.p), format_p(result.group_by_time.q)] * has_groups,
            format_p(result.time.p),
            format_p(result.time.q),
        ]
        for result in analysis.results
    ]
    header = [
        "Measurement",
        "Patients",
        "Eyes",
        "Values",
        *["Group by time, p", "q"] * has_groups,
        "Time, p",
        "q",
    ]
    caption = (
        "Group by time tests whether the groups change differently, in the windows that they share. "
        * has_groups
        + "Time tests for any change from baseline. q is adjusted for false discovery across measurements. "
        f"The significance level is {SIGNIFICANCE_LEVEL}. A dash was not tested."
    )
    weights = [3, 1, 1, 1, *[1.8, 1] * has_groups, 1.2, 1]
    return ResultTable("Change over time", caption, header, weights, [[row] for row in rows])


def build_change_table(analysis: LongitudinalAnalysis, results: Sequence[MeasureChange]) -> ResultTable:
    has_groups = len(analysis.groups) > 1
    header = [
        *(
            "Measurement",
            "Window",
            *["Group"] * has_groups,
            "Eyes",
            "Mean (SD)",
            "Observed change",
            "Modelled change",
        ),
        *["Difference", "p", "Holm"] * has_groups,
    ]
    is_adjusted = bool(analysis.adjustments.covariates or analysis.adjustments.has_baseline)
    caption = (
        "Changes have 95% intervals. Observed is the mean of the eyes that attended; modelled allows for "
        f"drop-out{' and covariates' * is_adjusted}."
    )
    if has_groups:
        caption += (
            f" The difference is a group's modelled change minus that of {analysis.groups[0]}; Holm is its "
            "p adjusted for all windows and pairs of groups."
        )
    weights = [2.9, 1.2, *[1.4] * has_groups, 0.7, 1.8, 3, 3, *[3, 0.9, 0.9] * has_groups]
    row_groups = [rows for result in results for rows in _iter_change_rows(analysis, result)]
    return ResultTable("Change from baseline", caption, header, weights, row_groups, 2 + has_groups)


def build_responder_table(analysis: LongitudinalAnalysis) -> ResultTable | None:
    if not analysis.responders:
        return None
    has_groups = len(analysis.groups) > 1
    rules = " or ".join(result.rule.description for result in analysis.responders)
    caption = f"Eyes with {rules} from baseline, among those seen in the window, with 95% intervals."
    caption += f" The difference from {analysis.groups[0]} is in percentage points." * has_groups
    header = [
        "Rule",
        "Window",
        *["Group"] * has_groups,
        "Responders",
        "Percent",
        *["Difference"] * has_groups,
    ]
    weights = [3, 1.2, *[1.6] * has_groups, 1.4, 1.8, *[2] * has_groups]
    row_groups = [rows for result in analysis.responders for rows in _iter_responder_rows(analysis, result)]
    return ResultTable("Responders", caption, header, weights, row_groups, 2 + has_groups)


def _format_estimate(estimate: Estimate, digits: int, signed: bool = False, factor: float = 1) -> str:
    value, low, high = (
        format_number(factor * number, digits, signed=signed)
        for number in (estimate.value, estimate.ci_low, estimate.ci_high)
    )
    return value if math.isnan(estimate.ci_low) else f"{value} ({low} to {high})"


def _iter_change_rows(analysis: LongitudinalAnalysis, result: MeasureChange) -> Iterator[list[TextRow]]:
    digits, has_groups = choose_change_decimals([result]), len(analysis.groups) > 1
    contrasts = {(c.second_group, c.window_index): c for c in result.contrasts if c.first_group == 0}
    for index, window in enumerate(analysis.windows):
        rows: list[TextRow] = []
        for group, name in enumerate(analysis.groups):
            change, comparison = result.changes[group][index], [WITHHELD if group and index else "", "", ""]
            if contrast := contrasts.get((group, index)):
                p_values = contrast.difference.p, contrast.p_adjusted
                comparison = [
                    _format_estimate(contrast.difference, digits, signed=True),
                    *map(format_p, p_values),
                ]
            mean, sd = (format_number(number, digits) for number in (change.mean, change.sd))
            rows.append(
                [
                    "" if group else format_measure_label(result),
                    "" if group else window.label,
                    *[name] * has_groups,
                    f"{change.eye_count:,}",
                    f"{mean} ({sd})" if change.eye_count > 1 else mean,
                    *(
                        _format_estimate(estimate, digits, signed=True) if index else ""
                        for estimate in (change.observed_change, change.modelled_change)
                    ),
                    *comparison * has_groups,
                ]
            )
        yield rows


def _iter_responder_rows(analysis: LongitudinalAnalysis, result: ResponderResult) -> Iterator[list[TextRow]]:
    has_groups, rule = len(analysis.groups) > 1, result.rule.description.removeprefix("a ")
    for window, *rates in list(zip(analysis.windows, *result.rates, strict=True))[1:]:
        yield [
            [
                "" if group else rule[0].upper() + rule[1:],
                "" if group else window.label,
                *[name] * has_groups,
                f"{rate.responder_count:,} of {rate.eye_count:,}" if rate.eye_count else WITHHELD,
                _format_estimate(rate.proportion, 0, factor=100),
                *[_format_estimate(rate.difference, 0, signed=True, factor=100) if group else ""]
                * has_groups,
            ]
            for group, (name, rate) in enumerate(zip(analysis.groups, rates, strict=True))
        ]


def _build_dry_centre_table(analysis: LongitudinalAnalysis) -> ResultTable | None:
    if not (result := analysis.dry_centre):
        return None
    has_groups, rows = len(analysis.groups) > 1, []
    for group, (name, curve) in enumerate(zip(analysis.groups, result.curves, strict=True)):
        median = curve.median_days
        day, low, high = (
            _NOT_REACHED if math.isnan(n) else f"{n:,.0f}"
            for n in (median.value, median.ci_low, median.ci_high)
        )
        ratio = (
            [_format_estimate(curve.hazard_ratio, 2), format_p(curve.hazard_ratio.p)] if group else ["", ""]
        )
        counts = curve.eye_count, curve.event_count, curve.eye_count - curve.event_count
        median_text = day if math.isnan(median.ci_low) else f"{day} ({low} to {high})"
        rows.append(
            [
                name,
                *(f"{count:,}" for count in counts),
                median_text if curve.eye_count else WITHHELD,
                *ratio * has_groups,
            ]
        )
    caption = (
        f"Dry is {result.definition}. Only eyes that were not dry at baseline count. Intervals are 95%; "
        f"{_NOT_REACHED} is not reached."
    )
    if not math.isnan(result.test.p):
        caption += (
            f" A hazard ratio above 1 is sooner than {analysis.groups[0]}. Log-rank p: "
            f"{format_p(result.test.p)}."
        )
    header = ["Group", "Eyes", "Became dry", "Censored", "Median, days", *["Hazard ratio", "p"] * has_groups]
    return ResultTable(
        "Time to a dry centre", caption, header, [2, 1, 1.2, 1.2, 2, *[2, 1] * has_groups], [rows]
    )


def _build_injection_table(analysis: LongitudinalAnalysis) -> ResultTable | None:
    if not analysis.injections:
        return None
    rows = [
        [
            name,
            f"{result.injected_eye_count:,} of {result.eye_count:,}",
            f"{result.injection_count:,}",
            _format_estimate(result.mean_count, 1),
            _format_estimate(result.per_year, 1),
            _format_quartiles(result.count_quartiles, 1),
            _format_quartiles(result.interval_quartiles_days, 0),
        ]
        for name, result in zip(analysis.groups, analysis.injections, strict=True)
    ]
    caption = (
        "From baseline to each eye's last scan, so compare groups with unequal follow-up by the yearly "
        "rate. Means have 95% intervals, and medians their quartiles."
    )
    header = [
        "Group",
        "Injected eyes",
        "Injections",
        "Mean per eye",
        "Per eye-year",
        "Median per eye",
        "Median interval, days",
    ]
    return ResultTable("Injections", caption, header, [1.6, 1.4, 1.1, 1.8, 1.8, 1.8, 2.1], [rows])


def _format_quartiles(quartiles: Sequence[float], digits: int) -> str:
    lower, median, upper = quartiles
    return _format_estimate(Estimate(median, lower, upper), digits)
