"""Draws a `Chart` on a PDF page."""

import math
from collections.abc import Sequence

import numpy as np

from octdr_desktop.cohort_report.box_plots import compute_ticks
from octdr_desktop.cohort_report.longitudinal.charts import Chart, Series
from octdr_desktop.domain.arrays import Floats
from octdr_desktop.presentation import format_number
from octdr_desktop.reports.layout import blocks, theme
from octdr_desktop.reports.layout.page import Align, Box, PdfPage, sample_arc
from octdr_desktop.reports.layout.text import measure_width, wrap_text

_PLOT_HEIGHT, _AXIS_WIDTH, _HEADING_HEIGHT, _X_AXIS_HEIGHT, _ROW_HEIGHT = 140.0, 44.0, 30.0, 26.0, 8.5
_GROUP_OFFSET_PT = 2.2
"""Separates the error bars of the groups."""
_COUNT_STYLE = theme.TextStyle(6, theme.MUTED)


def compute_chart_height(chart: Chart) -> float:
    count_rows = sum(bool(series.counts) for series in chart.series)
    return _HEADING_HEIGHT + _PLOT_HEIGHT + _X_AXIS_HEIGHT + _ROW_HEIGHT * count_rows + theme.GAP


def draw_chart(page: PdfPage, box: Box, chart: Chart) -> None:
    content = blocks.draw_heading(page, box, chart.title)
    page.draw_text(box.left, content.top + 4, chart.y_label, theme.SMALL)
    plot = Box(box.left + _AXIS_WIDTH, box.top + _HEADING_HEIGHT, box.width - _AXIS_WIDTH, _PLOT_HEIGHT)
    days = np.concatenate([[day for day, _ in chart.x_ticks], *(series.x for series in chart.series)])
    y_ticks, digits = compute_ticks(*chart.y_range)

    def to_x(day: Floats) -> Floats:
        return np.interp(day, (np.nanmin(days), np.nanmax(days)), (plot.left + 6, plot.right - 8))

    def to_y(value: Floats) -> Floats:
        return np.interp(value, (y_ticks[0], y_ticks[-1]), (plot.bottom, plot.top))

    for tick, y in zip(y_ticks, to_y(np.array(y_ticks)).tolist(), strict=True):
        page.draw_rule(plot, y, *((theme.RULE, 0.3) if tick else (theme.MUTED, 0.5)))
        page.draw_text(plot.left - 3, y + 2.3, format_number(tick, digits), theme.SMALL, Align.RIGHT)
    _draw_time_axis(page, plot, chart, to_x(np.array([day for day, _ in chart.x_ticks])).tolist())
    has_courses = any(series.is_faint for series in chart.series)
    for index, series in enumerate(chart.series):
        x, y = to_x(series.x), to_y(series.y)
        limits = [to_y(limit) for limit in (series.low, series.high) if limit is not None]
        if series.is_faint:
            _draw_courses(page, series, x, y)
        elif series.is_step:
            _draw_steps(page, series, x, y, limits)
        else:
            offset = 0 if has_courses else (index - (len(chart.series) - 1) / 2) * _GROUP_OFFSET_PT
            points = np.column_stack([x + offset * (series.x > 0), y])
            colour = theme.TEXT_COLOUR if has_courses else series.colour
            bars = [
                [(x, low), (x, high)]
                for x, low, high in zip(points[:, 0], *limits, strict=True)
                if math.isfinite(low)
            ]
            page.draw_lines(bars, colour, 0.7)
            page.draw_lines([points] * (len(points) > 1), colour, 1.2)
            page.fill_polygons([sample_arc(left, top, 1.7) for left, top in points.tolist()], colour)


def _draw_time_axis(page: PdfPage, plot: Box, chart: Chart, positions: Sequence[float]) -> None:
    """Label the ticks that have room, and list each series' number of eyes below them."""
    counted = [series for series in chart.series if series.counts]
    texts = [f"{count}" for series in counted for count in series.counts] + [
        label for _, label in chart.x_ticks
    ]
    spacing, previous_x = max(measure_width(text, theme.SMALL) for text in texts) + 1, -math.inf
    rows = [plot.bottom + _X_AXIS_HEIGHT + 4 + _ROW_HEIGHT * index for index in range(len(counted))]
    for index, (x, (_, label)) in enumerate(zip(positions, chart.x_ticks, strict=True)):
        page.draw_lines([[(x, plot.bottom), (x, plot.bottom + 2.5)]], theme.MUTED, 0.4)
        if x - previous_x >= spacing:
            previous_x = x
            page.draw_text(x, plot.bottom + 10, label, theme.SMALL, Align.CENTRE)
            for series, y in zip(counted, rows, strict=True):
                if index or series.counts[0]:
                    page.draw_text(x, y, f"{series.counts[index]}", _COUNT_STYLE, Align.CENTRE)
    page.draw_text(plot.get_point(0.5, 0)[0], plot.bottom + 20, chart.x_label, theme.SMALL, Align.CENTRE)
    left = plot.left - _AXIS_WIDTH
    if counted:
        page.draw_text(left, plot.bottom + 20, "Eyes", theme.SMALL)
    for series, y in zip(counted, rows, strict=True):
        page.fill_box(Box(left, y - 4.5, 4.5, 4.5), series.colour)
        page.draw_text(left + 6, y, wrap_text(series.name, _COUNT_STYLE, _AXIS_WIDTH - 8, 1)[0], _COUNT_STYLE)


def _draw_courses(page: PdfPage, series: Series, x: Floats, y: Floats) -> None:
    pieces = np.split(np.column_stack([x, y]), np.flatnonzero(np.isnan(x)))
    lines = [points for piece in pieces if len(points := piece[np.isfinite(piece[:, 0])]) > 1]
    opacity = float(np.clip(8 / math.sqrt(len(pieces)), 0.3, 0.9))
    page.draw_lines(lines, series.colour, 0.45 * opacity, opacity)


def _draw_steps(page: PdfPage, series: Series, x: Floats, y: Floats, limits: Sequence[Floats]) -> None:
    def build_steps(values: Floats) -> Floats:
        return np.column_stack([np.repeat(x, 2)[1:], np.repeat(values, 2)[:-1]])

    low, high = (build_steps(np.where(np.isnan(limit), y, limit)) for limit in limits)
    page.fill_polygons([np.vstack([low, high[::-1]])], series.colour, 0.18)
    page.draw_lines([build_steps(y)], series.colour, 1.2)
