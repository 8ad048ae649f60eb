"""The curves, treatments and method changes of one eye's trend plot, for the window and the PDF.

The horizontal coordinate is `to_ordinal_days` of a date or a time.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime
from enum import StrEnum
from itertools import pairwise

from octdr_desktop.domain import LesionClass
from octdr_desktop.domain.rounding import round_value
from octdr_desktop.library import ScanRow, TreatmentKind, Visit
from octdr_desktop.measurement import DME_THRESHOLD_UM, TOTAL, ChangeDirection, EyeCheck, QualityVerdict
from octdr_desktop.measurement.lesion_specs import EZ_LOSS, INTRARETINAL_FLUID, PED, SUBRETINAL_FLUID
from octdr_desktop.measurement.progression import classify_acuity_change
from octdr_desktop.presentation import palette
from octdr_desktop.presentation.formatting import format_date, format_number, format_volume
from octdr_desktop.presentation.injections import summarize_injections
from octdr_desktop.presentation.record_labels import format_entered_acuity
from octdr_desktop.presentation.trend import EyeTimeSeries

_MIN_MARGIN_DAYS, _MARGIN_FRACTION = 10, 0.06
_TICK_STEPS_MONTHS = (1, 2, 3, 6, 12, 24, 60, 120)
_TICK_STEPS_DAYS = (1, 2, 7, 14)
_DAYS_PER_MONTH = 30.4


class TrendMetric(StrEnum):
    """The value is the label. Lesions are totals over the scanned field."""

    CST = "CST"
    IRF = "IRF"
    SRF = "SRF"
    PED = "PED"
    EZ_LOSS = "EZ loss"
    ACUITY = "Acuity"


DEFAULT_METRICS = (TrendMetric.CST, TrendMetric.IRF, TrendMetric.SRF, TrendMetric.ACUITY)
METRIC_LESIONS = {
    TrendMetric.IRF: INTRARETINAL_FLUID,
    TrendMetric.SRF: SUBRETINAL_FLUID,
    TrendMetric.PED: PED,
    TrendMetric.EZ_LOSS: EZ_LOSS,
}
METRIC_COLOURS = {
    TrendMetric.IRF: palette.LESION_COLOURS[LesionClass.IRF],
    TrendMetric.SRF: palette.LESION_COLOURS[LesionClass.SRF],
    TrendMetric.PED: palette.LESION_COLOURS[LesionClass.PED],
    TrendMetric.EZ_LOSS: palette.EZ_LOSS,
}
"""CST and acuity have the colour of text."""
_MIN_AXIS_SPANS = {TrendMetric.CST: 50.0, TrendMetric.EZ_LOSS: 0.5, TrendMetric.ACUITY: 0.3}
"""So that noise does not fill the axis."""
_MIN_AXIS_SPAN_NL = 10.0


@dataclass(frozen=True)
class TrendPoint:
    day: date
    x_days: float
    value: float
    """NaN if it is withheld."""
    text: str
    """Without the unit; an acuity is as entered."""
    scan: ScanRow | None
    """None for the acuity of a visit without a cube."""
    direction: ChangeDirection | None = None
    """Since the previous visit. None for lesions, which have no published limit."""
    is_baseline: bool = False
    is_reliable: bool = True
    """False if the scan's quality is not good."""


@dataclass(frozen=True)
class TrendCurve:
    metric: TrendMetric
    unit: str
    points: tuple[TrendPoint, ...]
    segments: tuple[tuple[TrendPoint, ...], ...]
    """The runs of points that a line joins. A run ends at a `MethodBreak`."""
    thresholds: tuple[float, ...] = ()
    band: tuple[float, float] | None = None
    """The baseline's value with the repeatability on either side."""

    @property
    def title(self) -> str:
        return f"{self.metric}{' (ILM–BM)' * (self.metric is TrendMetric.CST)}, {self.unit}"

    @property
    def is_inverted(self) -> bool:
        """Whether lower values are drawn higher, so that better acuity is up."""
        return self.metric is TrendMetric.ACUITY

    @property
    def known_points(self) -> list[TrendPoint]:
        return [point for point in self.points if math.isfinite(point.value)]

    @property
    def limits(self) -> tuple[float, float]:
        """The range that the vertical axis must cover, without padding."""
        values = [*(point.value for point in self.known_points), *self.thresholds, *(self.band or ())]
        if self.metric in METRIC_LESIONS or not values:
            values.append(0)
        min_span = _MIN_AXIS_SPANS.get(self.metric, _MIN_AXIS_SPAN_NL)
        return min(values), max(*values, min(values) + min_span)


@dataclass(frozen=True)
class TreatmentMark:
    """One day's treatments."""

    day: date
    x_days: float
    kind: TreatmentKind
    """Injection, if the day has one."""
    label: str
    """The drugs and procedures, or their kinds where no name is recorded."""
    interval_text: str = ""
    """For an injection, the time since the previous one, such as `4 weeks`."""
    previous_x_days: float | None = None
    """The position of that injection."""


@dataclass(frozen=True)
class MethodBreak:
    """A change of instrument, model or thickness method, halfway between two scans."""

    x_days: float
    label: str


@dataclass(frozen=True)
class TrendChart:
    curves: dict[TrendMetric, TrendCurve]
    treatments: tuple[TreatmentMark, ...]
    breaks: tuple[MethodBreak, ...]

    @property
    def span_days(self) -> tuple[float, float]:
        """The range of the horizontal axis, with a margin."""
        positions = [point.x_days for curve in self.curves.values() for point in curve.points]
        positions += [mark.x_days for mark in self.treatments]
        margin = max((max(positions) - min(positions)) * _MARGIN_FRACTION, _MIN_MARGIN_DAYS)
        return min(positions) - margin, max(positions) + margin


def build_trend_chart(series: EyeTimeSeries, last_day: date = date.max) -> TrendChart:
    """Build every metric's curve from the scans and visits up to `last_day`. There must be such a scan."""
    scans = [scan for scan in series.scans if scan.acquired.date() <= last_day]
    visits = [visit for visit in series.visits if visit.day <= last_day]
    curves = {
        metric: _build_acuity_curve(series, scans, visits)
        if metric is TrendMetric.ACUITY
        else _build_scan_curve(series, scans, metric)
        for metric in TrendMetric
    }
    changes = series.method_changes
    breaks = (
        MethodBreak((to_ordinal_days(earlier.acquired) + to_ordinal_days(scan.acquired)) / 2, label)
        for earlier, scan in pairwise(scans)
        if (label := changes.get(scan.scan_id))
    )
    return TrendChart(curves, tuple(_iter_treatment_marks(scans[0], visits)), tuple(breaks))


def describe_day(chart: TrendChart, day: date, scan_id: int | None = None) -> str:
    """Return a line for each value and treatment of `day`. `scan_id` selects among its scans."""
    lines = [format_date(day)]
    for metric, curve in chart.curves.items():
        points = [point for point in curve.points if point.day == day]
        points = [point for point in points if point.scan and point.scan.scan_id == scan_id] or points
        if points:
            point = points[-1]
            unit = "" if math.isnan(point.value) else f" {curve.unit}"
            if metric is TrendMetric.ACUITY and point.text != (logmar_text := format_number(point.value, 2)):
                unit = f" ({logmar_text}{unit})"
            lines.append(f"{metric}: {point.text}{unit}{f', {point.direction}' if point.direction else ''}")
    for mark in chart.treatments:
        if mark.day == day:
            interval = f", {mark.interval_text} after the previous injection" if mark.interval_text else ""
            lines.append(f"Given: {mark.label}{interval}")
    return "\n".join(lines)


def to_ordinal_days(time: date) -> float:
    """Return the proleptic ordinal of `time`. A date is at noon, so a day spans ±0.5."""
    fraction = (time.hour + time.minute / 60) / 24 - 0.5 if isinstance(time, datetime) else 0
    return time.toordinal() + fraction


def list_date_ticks(span_days: tuple[float, float], max_count: int) -> list[date]:
    """Return at most about `max_count` regularly spaced days: first days of months, if the span allows."""
    first, last = max(math.ceil(span_days[0]), 1), min(math.floor(span_days[1]), date.max.toordinal())
    min_step_days = (span_days[1] - span_days[0]) / max(max_count, 1)
    if step_days := next((step for step in _TICK_STEPS_DAYS if step >= min_step_days), None):
        return [date.fromordinal(day) for day in range(first, last + 1) if day % step_days == 1 % step_days]
    fitting_steps = (step for step in _TICK_STEPS_MONTHS if step * _DAYS_PER_MONTH >= min_step_days)
    step_months = next(fitting_steps, _TICK_STEPS_MONTHS[-1])
    years = range(date.fromordinal(first).year, date.fromordinal(last).year + 1)
    days = (
        date(year, month + 1, 1)
        for year in years
        for month in range(12)
        if (12 * year + month) % step_months == 0
    )
    return [day for day in days if first <= day.toordinal() <= last]


def _build_scan_curve(series: EyeTimeSeries, scans: list[ScanRow], metric: TrendMetric) -> TrendCurve:
    lesion, changes = METRIC_LESIONS.get(metric), series.method_changes
    points: list[TrendPoint] = []
    segments: list[list[TrendPoint]] = [[]]
    for scan in scans:
        summary, direction = series.summaries[scan.scan_id], None
        if lesion:
            value = summary.lesions[lesion.key][TOTAL]
        else:
            value = math.nan if scan.central_um is None else scan.central_um
            comparison = series.compare_scans(scan, series.previous_scans[scan.scan_id])
            direction = comparison.cst_direction if comparison else None
        point = TrendPoint(
            scan.acquired.date(),
            to_ordinal_days(scan.acquired),
            value,
            format_volume(value) if lesion else format_number(value),
            scan,
            direction,
            scan == series.baseline,
            scan.quality is QualityVerdict.GOOD,
        )
        points.append(point)
        if scan.scan_id in changes:
            segments.append([])
        if math.isfinite(value) and summary.quality.eye_check is not EyeCheck.CONTRADICTS:
            segments[-1].append(point)
    runs = tuple(tuple(segment) for segment in segments if segment)
    if lesion:
        return TrendCurve(metric, lesion.unit.symbol, tuple(points), runs)
    baseline_um = next((round_value(p.value) for p in points if p.is_baseline and p.value > 0), None)
    margin_um = series.repeatability.coefficient_um
    return TrendCurve(
        metric,
        "µm",
        tuple(points),
        runs,
        tuple(value_um for sex, value_um in DME_THRESHOLD_UM.items() if scans[-1].sex in (sex, None)),
        (baseline_um - margin_um, baseline_um + margin_um) if baseline_um else None,
    )


def _build_acuity_curve(series: EyeTimeSeries, scans: list[ScanRow], visits: list[Visit]) -> TrendCurve:
    scans_by_day = {scan.acquired.date(): scan for scan in scans}
    baseline_day = series.baseline.acquired.date() if series.baseline else None
    points: list[TrendPoint] = []
    for visit in visits:
        findings, scan = visit.get_findings(scans[0].eye), scans_by_day.get(visit.day)
        if findings.logmar is not None:
            point = TrendPoint(
                visit.day,
                to_ordinal_days(scan.acquired if scan else visit.day),
                findings.logmar,
                format_entered_acuity(findings)
                if findings.acuity_text
                else format_number(findings.logmar, 2),
                scan,
                classify_acuity_change(points[-1].value if points else None, findings.logmar),
                visit.day == baseline_day,
            )
            points.append(point)
    return TrendCurve(TrendMetric.ACUITY, "logMAR", tuple(points), (tuple(points),) if points else ())


def _iter_treatment_marks(scan: ScanRow, visits: list[Visit]) -> Iterator[TreatmentMark]:
    for visit in visits:
        if not (treatments := visit.get_findings(scan.eye).treatments):
            continue
        label = " + ".join(dict.fromkeys(treatment.detail or treatment.kind for treatment in treatments))
        x_days = to_ordinal_days(visit.day)
        injections = summarize_injections(visits, scan.eye, visit.day)
        if injections.same_day_drug is None:
            yield TreatmentMark(visit.day, x_days, treatments[0].kind, label)
        else:
            previous_x_days = to_ordinal_days(injections.last_day) if injections.last_day else None
            yield TreatmentMark(
                visit.day, x_days, TreatmentKind.INJECTION, label, injections.interval_text, previous_x_days
            )
