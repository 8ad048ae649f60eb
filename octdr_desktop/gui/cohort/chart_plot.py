"""The interactive charts of change over time."""

import math
from functools import partial

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QLineF, QPointF, Qt
from PySide6.QtGui import QPainter, QPen

from octdr_desktop.cohort_report.longitudinal.charts import Series
from octdr_desktop.domain.arrays import Floats, Integers, Mask
from octdr_desktop.gui import theme
from octdr_desktop.gui.cohort.canvas import CohortPlot, draw_dots, draw_legend, map_to_pixels
from octdr_desktop.gui.cohort.change_analysis import ChartData
from octdr_desktop.gui.viewer.painting import ALIGN_LEFT, ALIGN_RIGHT, to_qcolor, to_qpolygon
from octdr_desktop.gui.viewer.plots.canvas import HIT_RADIUS_PX, Annotator, HoverTarget, add_annotations
from octdr_desktop.presentation import format_number

_DODGE_PX, _CAP_PX, _COUNT_ROW_PX = 7, 3, 15
_MAX_ANTIALIASED_POINT_COUNT = 1500
_MAX_COURSE_LINE_COUNT = 1000
"""Further lines would only fill the plot, and slow it. Every visit still has its dot."""


class ChartPlot(CohortPlot[ChartData]):
    """The groups' points at one time are drawn side by side, so that their error bars do not coincide."""

    def add_items(self) -> None:
        chart = self.data.chart
        panel, left_axis, bottom_axis = self.add_axes_panel(chart.x_label, chart.y_label)
        bottom_axis.setTicks([list(chart.x_ticks)])
        if chart.y_range == (0, 100):  # The margins of a percentage have no ticks.
            left_axis.setTicks([[(percent, str(percent)) for percent in range(0, 101, 10)]])
        for series in chart.series:
            if series.is_faint:
                add_annotations(panel, partial(_draw_courses, series), z_value=0)
        add_annotations(panel, self._draw_summaries)

    def reset_view(self) -> None:
        chart = self.data.chart
        days: Floats = np.concatenate([[day for day, _ in chart.x_ticks], *(s.x for s in chart.series)])
        low, high = chart.y_range
        span, count_row_count = high - low or 1, sum(bool(series.counts) for series in chart.series)
        self.panels[0].setXRange(np.nanmin(days), np.nanmax(days), padding=0.06)
        self.panels[0].setYRange(low - (0.05 + 0.035 * count_row_count) * span, high + 0.12 * span, padding=0)

    def find_target(self, panel_index: int, position: QPointF) -> HoverTarget | None:
        chart, scans = self.data.chart, self.data.scans
        low, high = chart.y_range
        decimals = min(max(2 - math.floor(math.log10(high - low or 1)), 1), 4)
        for series in chart.series:
            index = self.find_nearest_point(position, series.x, series.y) if series.is_faint else None
            if index is not None and series.source_rows is not None:
                row = series.source_rows[index]
                text = f"Day {series.x[index]:.0f}: {format_number(series.y[index], decimals)}"
                return HoverTarget(f"{text}\nFrom {scans.row_labels[row]}", scans.get_library_scan_id(row))
        summaries = [series for series in chart.series if not series.is_faint]
        day, tick = min(chart.x_ticks, key=lambda tick: abs(tick[0] - position.x()))
        heading = f"{chart.x_label}: {tick}"
        if any(series.is_step for series in summaries):
            day = round(position.x())
            heading = f"Day {day}"
        elif abs(day - position.x()) / self.panels[0].viewPixelSize()[0] > 3 * HIT_RADIUS_PX:
            return None
        lines = [line for series in summaries if (line := _describe_point(series, day, decimals))]
        return HoverTarget("\n".join([heading, *lines])) if lines else None

    def _draw_summaries(self, annotator: Annotator) -> None:
        chart = self.data.chart
        summaries = [series for series in chart.series if not series.is_faint]
        has_courses = len(summaries) < len(chart.series)
        for index, series in enumerate(summaries):
            if series.is_step:
                _draw_steps(annotator, series)
            else:
                _draw_line(annotator, series, _DODGE_PX * (index - (len(summaries) - 1) / 2), has_courses)
        counted = [series for series in summaries if series.counts]
        for row, series in enumerate(counted):
            y = annotator.area.bottom() + 5 - _COUNT_ROW_PX * (len(counted) - row)
            for (day, _), count in zip(chart.x_ticks, series.counts, strict=True):
                if count:
                    annotator.draw_label(
                        QPointF(annotator.map_point(day, 0).x(), y), f"{count:,}", series.colour
                    )
        if counted:
            y = annotator.area.bottom() + 5 - _COUNT_ROW_PX * len(counted)
            annotator.draw_label(QPointF(annotator.area.left(), y), "Eyes", theme.MUTED, ALIGN_LEFT)
        draw_legend(annotator, chart.title, [] if has_courses else [(s.name, s.colour) for s in summaries])


def _describe_point(series: Series, day: float, decimals: int) -> str:
    """Return the value on `day`, or an empty string if the series has none."""
    index = int(np.searchsorted(series.x, day, "right")) - 1
    if index < 0 or (day > series.x[-1] if series.is_step else day != series.x[index]):
        return ""
    text = f"{series.name}: {format_number(series.y[index], decimals)}"
    if series.low is None or series.high is None or math.isnan(series.low[index]):
        return text
    low, high = (format_number(bound[index], decimals) for bound in (series.low, series.high))
    return f"{text} (95% CI {low} to {high})"


def _draw_courses(series: Series, annotator: Annotator) -> None:
    painter, is_sparse = annotator.painter, len(series.x) <= _MAX_ANTIALIASED_POINT_COUNT
    painter.setRenderHint(QPainter.RenderHint.Antialiasing, is_sparse)
    eye_indices: Integers = np.cumsum(np.isnan(series.x))
    stride = math.ceil((eye_indices.max(initial=0) + 1) / _MAX_COURSE_LINE_COUNT)
    has_line: Mask = eye_indices % stride == 0
    points_px = map_to_pixels(annotator, series.x[has_line], series.y[has_line])
    path = pg.arrayToQPath(points_px[:, 0].copy(), points_px[:, 1].copy(), connect="finite")
    painter.strokePath(path, QPen(to_qcolor(series.colour, 0.45 if is_sparse else 0.2), 1))
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    draw_dots(annotator, [(series.x, series.y, series.colour)])
    if stride > 1:
        position = annotator.area.topRight() + QPointF(-4, 12)
        annotator.draw_label(position, f"Lines join one eye in {stride}", theme.MUTED, ALIGN_RIGHT)


def _draw_line(annotator: Annotator, series: Series, offset_px: float, is_over_courses: bool) -> None:
    painter = annotator.painter
    colour = to_qcolor("white" if is_over_courses else series.colour)
    points_px: Floats = map_to_pixels(annotator, series.x, series.y) + np.array([offset_px, 0])
    painter.setPen(QPen(colour, 1.3))
    if series.low is not None and series.high is not None:
        bounds_px = (map_to_pixels(annotator, series.x, bound)[:, 1] for bound in (series.low, series.high))
        for x, low, high in zip(points_px[:, 0], *bounds_px, strict=True):
            if math.isfinite(low + high):
                caps = [QLineF(x - _CAP_PX, y, x + _CAP_PX, y) for y in (low, high)]
                painter.drawLines([QLineF(x, low, x, high), *caps])
    painter.setPen(QPen(colour, 2.5 if is_over_courses else 2))
    painter.drawPolyline(to_qpolygon(points_px))
    painter.setBrush(colour)
    for x, y in points_px.tolist():
        painter.drawEllipse(QPointF(x, y), 3, 3)


def _draw_steps(annotator: Annotator, series: Series) -> None:
    def map_steps(y: Floats) -> Floats:
        y = np.where(np.isnan(y), series.y, y)
        return map_to_pixels(annotator, np.repeat(series.x, 2)[1:], np.repeat(y, 2)[:-1])

    painter = annotator.painter
    painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
    if series.low is not None and series.high is not None:
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(to_qcolor(series.colour, 0.15))
        painter.drawPolygon(
            to_qpolygon(np.concatenate([map_steps(series.low), map_steps(series.high)[::-1]]))
        )
    painter.setPen(QPen(to_qcolor(series.colour), 2))
    painter.drawPolyline(to_qpolygon(map_steps(series.y)))
