"""Bland–Altman plots: each difference against its mean, with the bias and the limits of agreement."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import batched

import numpy as np

from octdr_desktop.cohort.repeatability import MeasureAgreement, RepeatabilityAnalysis, Stratum
from octdr_desktop.cohort_report.box_plots import compute_ticks
from octdr_desktop.cohort_report.repeatability_tables import (
    choose_agreement_decimals,
    format_measure_label,
    format_stratum_title,
)
from octdr_desktop.domain.arrays import Floats
from octdr_desktop.presentation import format_number
from octdr_desktop.reports.layout import blocks, theme
from octdr_desktop.reports.layout.chapters import Block, Chapter
from octdr_desktop.reports.layout.page import Align, Box, PdfPage

BIAS_COLOUR, LIMIT_COLOUR, POINT_COLOUR = theme.ACCENT, theme.ALERT, theme.MUTED
_COLUMN_COUNT, _ROW_HEIGHT_PT = 3, 136.0
_AXIS_WIDTH_PT, _LABEL_WIDTH_PT = 22.0, 22.0
_POINT_SIZE_PT = 1.8
_LABEL_STYLE = theme.TextStyle(6.2, theme.MUTED)


def list_plotted_results(stratum: Stratum) -> list[MeasureAgreement]:
    return [result for result in stratum.results if len(result.pair_differences)]


def format_difference_label(stratum: Stratum) -> str:
    return stratum.label if stratum.levels else "later scan minus first"


def format_caption(stratum: Stratum) -> str:
    centre = "the bias" if stratum.levels else "zero"
    replicates = " A point is the mean of a set's replicates." if stratum.levels else ""
    return (
        f"Bland–Altman plots of the difference ({format_difference_label(stratum)}) against the mean of the "
        f"two values. Blue is the bias, and red the 95% limits of agreement around {centre}; the bands are "
        f"their 95% confidence intervals.{replicates} A measurement that was not estimated has no plot."
    )


def build_bland_altman_chapters(
    analysis: RepeatabilityAnalysis, stratum: Stratum, svg_stem: str
) -> list[Chapter]:
    rows = [
        Block(_ROW_HEIGHT_PT, partial(_draw_row, results))
        for results in batched(list_plotted_results(stratum), _COLUMN_COUNT, strict=False)
    ]
    title = format_stratum_title(analysis, stratum)
    return [Chapter(title, format_caption(stratum), rows, svg_stem=svg_stem)] if rows else []


def _draw_row(results: Sequence[MeasureAgreement], page: PdfPage, box: Box) -> None:
    for result, cell in zip(results, box.split_columns(*[1] * _COLUMN_COUNT, gap=8), strict=False):
        body = blocks.draw_heading(page, cell, format_measure_label(result))
        width = body.width - _AXIS_WIDTH_PT - _LABEL_WIDTH_PT
        _draw_plot(page, Box(body.left + _AXIS_WIDTH_PT, body.top + 4, width, body.height - 30), result)


def _draw_plot(page: PdfPage, plot: Box, result: MeasureAgreement) -> None:
    lines = (result.lower_limit, LIMIT_COLOUR), (result.upper_limit, LIMIT_COLOUR), (result.bias, BIAS_COLOUR)
    extent: Floats = np.append(result.pair_differences, [0, *(line.value for line, _ in lines)])
    margin = 0.1 * np.ptp(extent) or 1
    y_ticks, y_decimals = compute_ticks(float(extent.min() - margin), float(extent.max() + margin))
    x_ticks, x_decimals = compute_ticks(float(result.pair_means.min()), float(result.pair_means.max()))

    def to_x(values: Floats | Sequence[float]) -> Floats:
        return np.interp(values, (x_ticks[0], x_ticks[-1]), (plot.left, plot.right))

    def to_y(values: Floats | Sequence[float]) -> Floats:
        """A confidence band is clipped at the frame."""
        return np.interp(values, (y_ticks[0], y_ticks[-1]), (plot.bottom, plot.top))

    for tick, y in zip(y_ticks, to_y(y_ticks), strict=True):
        page.draw_rule(plot, y, theme.RULE, 0.7 if tick == 0 else 0.3)
        page.draw_text(plot.left - 3, y + 2.2, format_number(tick, y_decimals), _LABEL_STYLE, Align.RIGHT)
    for tick, x in zip(x_ticks, to_x(x_ticks), strict=True):
        page.draw_lines([[(x, plot.bottom), (x, plot.bottom + 2)]], theme.MUTED, 0.4)
        page.draw_text(x, plot.bottom + 9, format_number(tick, x_decimals), _LABEL_STYLE, Align.CENTRE)
    page.draw_text(plot.get_point(0.5, 0)[0], plot.bottom + 17, "Mean", _LABEL_STYLE, Align.CENTRE)
    for line, colour in lines:
        if not math.isnan(line.ci_low):
            low, high = to_y((line.ci_low, line.ci_high))
            band = [(plot.left, low), (plot.right, low), (plot.right, high), (plot.left, high)]
            page.fill_polygons([band], colour, 0.12)
    _draw_points(page, np.column_stack([to_x(result.pair_means), to_y(result.pair_differences)]))
    lower_y, upper_y, bias_y = line_ys = to_y([line.value for line, _ in lines])
    label_ys = max(lower_y, bias_y + _LABEL_STYLE.size), min(upper_y, bias_y - _LABEL_STYLE.size), bias_y
    for (line, colour), y, label_y in zip(lines, line_ys, label_ys, strict=True):
        page.draw_rule(plot, y, colour, 0.7)
        text = format_number(line.value, choose_agreement_decimals(result), signed=True)
        page.draw_text(plot.right + 2, label_y + 2.2, text, _LABEL_STYLE.with_colour(colour))


def _draw_points(page: PdfPage, points_pt: Floats) -> None:
    """Draw squares on a grid of half their size. One stroke for each touching run bounds the file size."""
    radius = _POINT_SIZE_PT / 2
    cells = (points_pt / radius).round()
    columns, rows = cells[np.lexsort(cells.T)].T
    is_gap = (np.diff(rows) > 0) | (np.diff(columns) > 2)
    starts, ends = np.flatnonzero(np.append(True, is_gap)), np.flatnonzero(np.append(is_gap, True))
    runs: Floats = radius * np.column_stack([columns[starts] - 1, columns[ends] + 1, rows[starts]])
    strokes = [[(left, y), (right, y)] for left, right, y in runs.tolist()]
    page.draw_lines(strokes, POINT_COLOUR, _POINT_SIZE_PT)
