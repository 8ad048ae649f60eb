"""Qt-free line charts of change over time, which the PDF and the window both draw."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum

import numpy as np

from octdr_desktop.cohort.longitudinal import Estimate, LongitudinalAnalysis, MeasureChange
from octdr_desktop.cohort_report.box_plots import GROUP_COLOURS
from octdr_desktop.cohort_report.longitudinal.tables import format_measure_label
from octdr_desktop.cohort_report.tables import format_p
from octdr_desktop.domain import Sector
from octdr_desktop.domain.arrays import Floats, Integers
from octdr_desktop.measurement import TOTAL
from octdr_desktop.presentation.palette import Colour
from octdr_desktop.util.text import format_count


class ChartKind(Enum):
    """The value is the title of the charts of this kind."""

    MEAN_CHANGE = "Mean change from baseline"
    INDIVIDUAL_COURSES = "Individual courses"
    RESPONDERS = "Responders by window"
    DRY_CENTRE = "Eyes with a dry centre"
    INJECTIONS = "Cumulative injections"


@dataclass(frozen=True, eq=False)
class Series:
    """A line, which NaN interrupts. `low` and `high` are error bars or, for steps, a band."""

    name: str
    colour: Colour
    x: Floats
    y: Floats
    low: Floats | None = None
    high: Floats | None = None
    is_step: bool = False
    is_faint: bool = False
    counts: tuple[int, ...] = ()
    """The number of eyes at each of the chart's `x_ticks`."""
    source_rows: Integers | None = None
    """For individual courses, each point's scan in `EyeCourses.source`; -1 at an interruption."""


@dataclass(frozen=True, eq=False)
class Chart:
    """x is in days from baseline."""

    kind: ChartKind
    title: str
    caption: str
    x_label: str
    y_label: str
    x_ticks: tuple[tuple[float, str], ...]
    series: tuple[Series, ...]
    y_range: tuple[float, float]
    """Covers the data; charts that are compared share it."""


def list_charts(analysis: LongitudinalAnalysis) -> list[Chart]:
    """Return the charts in the order of `ChartKind`."""
    results = [
        result for result in analysis.results if any(changes[0].eye_count for changes in result.changes)
    ]
    summary_results = [
        result for result in results if result.measure.sector in (Sector.CS, TOTAL)
    ] or results[:1]
    return [
        *(_build_mean_chart(analysis, result) for result in results),
        *(chart for result in summary_results for chart in _iter_course_charts(analysis, result)),
        *_iter_responder_charts(analysis),
        *_iter_dry_centre_charts(analysis),
        *_iter_injection_charts(analysis),
    ]


def _build_chart(
    analysis: LongitudinalAnalysis,
    kind: ChartKind,
    title: str,
    caption: str,
    y_label: str,
    series: Sequence[Series],
    y_range: tuple[float, float] | None = None,
) -> Chart:
    units, numbers = zip(*(window.label.split() for window in analysis.windows[1:]), strict=True)
    has_one_unit = len(set(units)) == 1
    labels = (
        numbers if has_one_unit else [unit[0] + number for unit, number in zip(units, numbers, strict=True)]
    )
    ticks = tuple(zip((float(window.target_day) for window in analysis.windows), ("0", *labels), strict=True))
    x_label = f"{units[0]}s" if has_one_unit else "Weeks (W) and months (M)"
    columns = [column for line in series for column in (line.y, line.low, line.high) if column is not None]
    y_range = y_range or _find_range(np.concatenate([[0.0], *columns]))
    x_label += f" from the {analysis.design.baseline.label}"
    return Chart(kind, title, caption, x_label, y_label, ticks, tuple(series), y_range)


def _find_range(values: Floats) -> tuple[float, float]:
    return float(np.nanmin(values)), float(np.nanmax(values))


def _build_window_series(
    analysis: LongitudinalAnalysis,
    group: int,
    estimates: Sequence[Estimate],
    counts: Sequence[int] = (),
    factor: float = 1,
) -> Series:
    """`estimates` has one entry for each window. The line bridges a window without a value."""
    rows = [
        (window.target_day, factor * estimate.value, factor * estimate.ci_low, factor * estimate.ci_high)
        for window, estimate in zip(analysis.windows, estimates, strict=True)
        if not math.isnan(estimate.value)
    ]
    x, y, low, high = np.array(rows, float).reshape(-1, 4).T
    return Series(analysis.groups[group], GROUP_COLOURS[group], x, y, low, high, counts=tuple(counts))


def _build_mean_chart(analysis: LongitudinalAnalysis, result: MeasureChange) -> Chart:
    is_fitted = any(
        not math.isnan(change.modelled_change.value) for changes in result.changes for change in changes
    )
    series = [
        _build_window_series(
            analysis,
            group,
            [
                Estimate(0 if changes[0].eye_count else math.nan),
                *(change.modelled_change if is_fitted else change.observed_change for change in changes[1:]),
            ],
            [change.eye_count for change in changes],
        )
        for group, changes in enumerate(result.changes)
    ]
    title = format_measure_label(result)
    if not math.isnan(p := result.group_by_time.p):
        title += f" (group by time, p {'' if p < 0.001 else '= '}{format_p(p)})"
    caption = "Estimates of the mixed model, or observed means where it has no fit, with 95% intervals."
    y_label = "Modelled change" if is_fitted else "Observed change"
    return _build_chart(analysis, ChartKind.MEAN_CHANGE, title, caption, y_label, series)


def _iter_course_charts(analysis: LongitudinalAnalysis, result: MeasureChange) -> Iterator[Chart]:
    courses, y_range = analysis.courses, _find_range(result.visit_values)
    caption = (
        "A thin line is one eye, at every visit. The thick line is the mean of the eyes seen in each window."
    )
    for group, in_group in enumerate(courses.group_masks):
        visits = np.flatnonzero(in_group[courses.visit_eyes] & np.isfinite(result.visit_values))
        breaks = np.flatnonzero(np.diff(courses.visit_eyes[visits])) + 1
        x, y = (
            np.insert(column[visits], breaks, np.nan) for column in (courses.visit_days, result.visit_values)
        )
        series = (
            Series(
                "",
                GROUP_COLOURS[group],
                x,
                y,
                is_faint=True,
                source_rows=np.insert(courses.visit_rows[visits], breaks, -1),
            ),
            _build_window_series(
                analysis, group, [Estimate(change.mean) for change in result.changes[group]]
            ),
        )
        eye_count = format_count(len(np.unique(courses.visit_eyes[visits])), "eye")
        title = f"{format_measure_label(result)}: {analysis.groups[group]} ({eye_count})"
        yield _build_chart(analysis, ChartKind.INDIVIDUAL_COURSES, title, caption, "Value", series, y_range)


def _iter_responder_charts(analysis: LongitudinalAnalysis) -> Iterator[Chart]:
    caption = "Among the eyes seen in each window, with 95% intervals."
    for result in analysis.responders:
        series = [
            _build_window_series(
                analysis, group, [rate.proportion for rate in rates], [rate.eye_count for rate in rates], 100
            )
            for group, rates in enumerate(result.rates)
        ]
        title = f"Eyes with {result.rule.description}"
        yield _build_chart(
            analysis, ChartKind.RESPONDERS, title, caption, "Percent of eyes", series, (0, 100)
        )


def _iter_dry_centre_charts(analysis: LongitudinalAnalysis) -> Iterator[Chart]:
    if not (result := analysis.dry_centre) or not any(curve.eye_count for curve in result.curves):
        return
    target_days = [window.target_day for window in analysis.windows]
    series = [
        Series(
            analysis.groups[group],
            GROUP_COLOURS[group],
            curve.days,
            100 * curve.dry_fraction,
            100 * curve.ci_low,
            100 * curve.ci_high,
            is_step=True,
            counts=tuple(int((curve.eye_days >= day).sum()) for day in target_days),
        )
        for group, curve in enumerate(result.curves)
        if curve.eye_count
    ]
    caption = (
        "Kaplan–Meier estimates with 95% intervals; the numbers are the eyes at risk. Dry is "
        f"{result.definition}."
    )
    title = "Eyes that have had a dry centre"
    yield _build_chart(analysis, ChartKind.DRY_CENTRE, title, caption, "Percent of eyes", series, (0, 100))


def _iter_injection_charts(analysis: LongitudinalAnalysis) -> Iterator[Chart]:
    series = [
        _build_window_series(analysis, group, result.cumulative_counts)
        for group, result in enumerate(analysis.injections)
    ]
    if series:
        caption = (
            "The mean number since baseline and before the visit, among the eyes that attended, with 95% "
            "intervals."
        )
        yield _build_chart(
            analysis, ChartKind.INJECTIONS, "Injections per eye", caption, "Mean number", series
        )
