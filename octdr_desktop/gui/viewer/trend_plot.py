"""The plot of one eye's metrics over time, under its treatments. It imports pyqtgraph."""

import math
from collections.abc import Iterator, Sequence
from datetime import date
from functools import partial

import pyqtgraph as pg
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QPen

from octdr_desktop.gui import theme
from octdr_desktop.gui.viewer.painting import ALIGN_LEFT, ALIGN_RIGHT, to_qcolor
from octdr_desktop.gui.viewer.plots.canvas import (
    HIT_RADIUS_PX,
    Annotator,
    HoverTarget,
    PlotCanvas,
    add_annotations,
    create_pen,
)
from octdr_desktop.library import TreatmentKind
from octdr_desktop.presentation import format_date, format_number
from octdr_desktop.presentation.status_styles import CHANGE_COLOURS
from octdr_desktop.presentation.trend_chart import (
    METRIC_COLOURS,
    TrendChart,
    TrendCurve,
    TrendMetric,
    TrendPoint,
    describe_day,
    list_date_ticks,
    to_ordinal_days,
)

_TREATMENT_SYMBOLS = {
    TreatmentKind.INJECTION: "t",
    TreatmentKind.LASER: "star",
    TreatmentKind.SURGERY: "s",
    TreatmentKind.OTHER: "d",
}
_TREATMENT_COLOUR = "#cc96e6"
_AXIS_WIDTH_PX, _TREATMENT_HEIGHT_PX, _DATE_SPACING_PX = 38, 48, 90
_MIN_SPAN_DAYS = 7


class _DateAxis(pg.AxisItem):  # type: ignore[misc]
    """Ordinal days, in the application's date format. pyqtgraph's date axis depends on the locale."""

    def tickValues(self, minimum: float, maximum: float, length_px: float) -> list[tuple[float, list[float]]]:
        days = list_date_ticks((minimum, maximum), int(length_px / _DATE_SPACING_PX))
        return [(1, [to_ordinal_days(day) for day in days])]

    def tickStrings(self, values: Sequence[float], *_: float) -> list[str]:
        return [format_date(date.fromordinal(round(value))) for value in values]


class TrendPlot(PlotCanvas):
    """`panels` are the treatments, then one for each of `curves`. They share the time axis."""

    def __init__(self) -> None:
        super().__init__("Trend")
        self.chart: TrendChart | None = None
        self.curves: list[TrendCurve] = []
        self._open_scan_id: int | None = None
        self.setMinimumHeight(240)

    def show_chart(self, chart: TrendChart, metrics: Sequence[TrendMetric], open_scan_id: int) -> None:
        for _ in self.iter_chart_steps(chart, metrics, open_scan_id):
            pass

    def iter_chart_steps(
        self, chart: TrendChart, metrics: Sequence[TrendMetric], open_scan_id: int
    ) -> Iterator[None]:
        """Build one panel in each step. The zoom is kept while the chart's time span is the same."""
        keeps_zoom = self.chart is not None and self.chart.span_days == chart.span_days
        span_days = self.panels[0].viewRange()[0] if keeps_zoom else chart.span_days
        self.chart, self._open_scan_id = chart, open_scan_id
        self.curves = [chart.curves[metric] for metric in metrics]
        self.clear_panels()
        self._add_treatment_panel(chart)
        for curve in self.curves:
            yield
            self._add_curve_panel(curve)
        yield
        self.view.ci.layout.setRowStretchFactor(len(self.panels), 0)
        for row_index, panel in enumerate(self.panels):
            panel.setMouseEnabled(x=True, y=False)
            panel.setLimits(xMin=chart.span_days[0], xMax=chart.span_days[1], minXRange=_MIN_SPAN_DAYS)
            panel.setXRange(*span_days, padding=0)
            panel.sigXRangeChanged.connect(self._sync_panels)
            add_annotations(panel, partial(self._draw_events, chart), -10)
            is_cst = row_index > 0 and self.curves[row_index - 1].metric is TrendMetric.CST
            self.view.ci.layout.setRowStretchFactor(row_index, 5 if is_cst else 3)
            panel.setPreferredHeight(0)

    def reset_view(self) -> None:
        if self.chart:
            self.panels[0].setXRange(*self.chart.span_days, padding=0)

    def find_target(self, panel_index: int, position: QPointF) -> HoverTarget | None:
        """Describe the nearest visit. A click opens a scan only on one of its points."""
        if self.chart is None:
            return None
        days_per_px, units_per_px = self.panels[panel_index].viewPixelSize()

        def measure_distance_px(point: TrendPoint) -> float:
            rise_px = (point.value - position.y()) / units_per_px if math.isfinite(point.value) else 0
            return math.hypot((point.x_days - position.x()) / days_per_px, rise_px)

        points = self.curves[panel_index - 1].points if panel_index else ()
        nearest = min(points, key=measure_distance_px, default=None)
        if nearest and measure_distance_px(nearest) <= HIT_RADIUS_PX:
            scan_id = nearest.scan.scan_id if nearest.scan else None
            return HoverTarget(describe_day(self.chart, nearest.day, scan_id), scan_id)
        days = {point.day for curve in self.chart.curves.values() for point in curve.points}
        days |= {mark.day for mark in self.chart.treatments}
        day = min(days, key=lambda day: abs(to_ordinal_days(day) - position.x()))
        is_near = abs(to_ordinal_days(day) - position.x()) <= 0.5 + 3 * HIT_RADIUS_PX * days_per_px
        return HoverTarget(describe_day(self.chart, day)) if is_near else None

    def _sync_panels(self, _: object, span_days: tuple[float, float]) -> None:
        for panel in self.panels:
            if panel.viewRange()[0] != list(span_days):
                panel.setXRange(*span_days, padding=0)

    def _add_treatment_panel(self, chart: TrendChart) -> None:
        panel = self.add_panel(0, 1)
        panel.setFixedHeight(_TREATMENT_HEIGHT_PX)
        panel.setYRange(0, 1, padding=0)
        spots = [
            {"pos": (mark.x_days, 0.18), "symbol": _TREATMENT_SYMBOLS[mark.kind]} for mark in chart.treatments
        ]
        panel.addItem(pg.ScatterPlotItem(spots, size=12, pen=None, brush=_TREATMENT_COLOUR))
        add_annotations(panel, partial(_draw_treatment_labels, chart))

    def _add_curve_panel(self, curve: TrendCurve) -> None:
        axes = [pg.AxisItem("left"), *([_DateAxis("bottom")] if curve is self.curves[-1] else [])]
        axes[0].setWidth(_AXIS_WIDTH_PX)
        panel = self.add_panel(len(self.panels), 1, axes)
        panel.invertY(curve.is_inverted)
        low, high = curve.limits
        # The upper margin holds the title and the highest point's label.
        margins = (0.14 * (high - low), 0.45 * (high - low))[:: -1 if curve.is_inverted else 1]
        panel.setYRange(low - margins[0], high + margins[1], padding=0)
        colour = to_qcolor(METRIC_COLOURS.get(curve.metric, theme.TEXT)).lighter(115)
        for segment in curve.segments:
            coordinates = zip(*((point.x_days, point.value) for point in segment), strict=True)
            panel.addItem(pg.PlotCurveItem(*map(list, coordinates), pen=create_pen(colour, 2)))
        spots = []
        for point in curve.known_points:
            fill = to_qcolor(CHANGE_COLOURS[point.direction].screen_text) if point.direction else colour
            spots.append(
                {
                    "pos": (point.x_days, point.value),
                    "symbol": "s" if point.is_baseline else "o",
                    "size": 12 if self._is_open(point) else 8,
                    "pen": create_pen(fill, 2),
                    "brush": fill if point.is_reliable else theme.CANVAS,
                }
            )
        panel.addItem(pg.ScatterPlotItem(spots))
        add_annotations(panel, partial(_draw_reference_values, curve), -5)
        add_annotations(panel, partial(self._draw_value_labels, curve))

    def _is_open(self, point: TrendPoint) -> bool:
        return point.scan is not None and point.scan.scan_id == self._open_scan_id

    def _draw_events(self, chart: TrendChart, annotator: Annotator) -> None:
        """Draw a vertical line at each treatment, at each change of method, and at the open scan."""
        lines = [(mark.x_days, QPen(to_qcolor(_TREATMENT_COLOUR, 0.22))) for mark in chart.treatments]
        lines += [
            (item.x_days, QPen(to_qcolor(theme.WARNING), 1, Qt.PenStyle.DashLine)) for item in chart.breaks
        ]
        lines += [
            (point.x_days, QPen(to_qcolor(theme.ACCENT, 0.2), 14))
            for point in filter(self._is_open, chart.curves[TrendMetric.CST].points)
        ]
        for x_days, pen in lines:
            x = annotator.map_point(x_days, 0).x()
            annotator.painter.setPen(pen)
            annotator.painter.drawLine(QLineF(x, annotator.area.top(), x, annotator.area.bottom()))

    def _draw_value_labels(self, curve: TrendCurve, annotator: Annotator) -> None:
        area, colour = annotator.area, to_qcolor(METRIC_COLOURS.get(curve.metric, theme.TEXT)).lighter(140)
        annotator.painter.setFont(theme.create_font(theme.SMALL, bold=True))
        annotator.draw_label(area.topLeft() + QPointF(2, 6), curve.title, colour.name(), ALIGN_LEFT)
        annotator.painter.setFont(theme.create_font(theme.SMALL))
        if not curve.known_points:
            text = "No acuity is recorded" if curve.metric is TrendMetric.ACUITY else "Not measured"
            annotator.draw_label(area.center(), text, theme.MUTED)
            return
        for point in sorted(
            curve.points, key=lambda point: (not self._is_open(point), not point.is_baseline)
        ):
            if math.isnan(point.value):
                x = annotator.map_point(point.x_days, 0).x()
                annotator.draw_label(QPointF(x, area.bottom() - 8), "withheld", theme.FAINT)
                continue
            position, colours = (
                annotator.map_point(point.x_days, point.value),
                CHANGE_COLOURS[point.direction],
            )
            for offset_px in (-14, 15):
                if annotator.draw_label(position + QPointF(0, offset_px), point.text, colours.screen_text):
                    break
        for item in self.chart.breaks if self.chart and curve is self.curves[0] else ():
            position = QPointF(annotator.map_point(item.x_days, 0).x() + 2, area.bottom() - 7)
            annotator.draw_label(position, item.label, theme.WARNING, ALIGN_LEFT)
        for threshold_um in curve.thresholds:
            text = f"DME threshold, {format_number(threshold_um, unit='µm')}"
            y = annotator.map_point(0, threshold_um).y() + (
                8 if threshold_um == min(curve.thresholds) else -8
            )
            if not annotator.draw_label(QPointF(area.left() + 2, y), text, theme.MUTED, ALIGN_LEFT):
                annotator.draw_label(QPointF(area.right() - 2, y), text, theme.MUTED, ALIGN_RIGHT)


def _draw_treatment_labels(chart: TrendChart, annotator: Annotator) -> None:
    """Name the drugs, first those that differ from the previous treatment's, and then the intervals."""
    area, marks = annotator.area, chart.treatments
    if not marks:
        annotator.draw_label(area.center(), "No treatment is recorded", theme.MUTED)
    is_repeat = [index > 0 and mark.label == marks[index - 1].label for index, mark in enumerate(marks)]
    for index in sorted(range(len(marks)), key=lambda index: is_repeat[index]):
        x = annotator.map_point(marks[index].x_days, 0).x()
        for y in (area.top() + 22, area.top() + 8)[: 2 - is_repeat[index]]:
            if annotator.draw_label(QPointF(x, y), marks[index].label, _TREATMENT_COLOUR):
                break
    for mark in marks:
        if mark.previous_x_days is not None:
            line = QLineF(
                annotator.map_point(mark.previous_x_days, 0.18), annotator.map_point(mark.x_days, 0.18)
            )
            texts = (mark.interval_text, mark.interval_text.split()[0] + mark.interval_text.split()[1][0])
            metrics = annotator.painter.fontMetrics()
            if text := next(
                (text for text in texts if metrics.horizontalAdvance(text) + 16 < line.length()), ""
            ):
                annotator.draw_label(line.center(), text, theme.MUTED)


def _draw_reference_values(curve: TrendCurve, annotator: Annotator) -> None:
    painter, area = annotator.painter, annotator.area
    painter.fillRect(area, to_qcolor(theme.TEXT, 0.035))
    if curve.band:
        bottom, top = (annotator.map_point(0, value).y() for value in curve.band)
        painter.fillRect(QRectF(area.left(), top, area.width(), bottom - top), to_qcolor(theme.ACCENT, 0.12))
    painter.setPen(QPen(to_qcolor(theme.MUTED), 1, Qt.PenStyle.DashLine))
    for threshold_um in curve.thresholds:
        y = annotator.map_point(0, threshold_um).y()
        painter.drawLine(QLineF(area.left(), y, area.right(), y))
