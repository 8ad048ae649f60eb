"""Box plots of each layer's distribution over patients, by sector and group."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import batched

import numpy as np

from octdr_desktop.cohort.statistics import SIGNIFICANCE_LEVEL, CohortAnalysis, MeasureResult
from octdr_desktop.cohort.statistics.descriptive import SummaryStatistics
from octdr_desktop.cohort_report.tables import describe_visits, format_layer_label, group_by_layer
from octdr_desktop.domain import Surface
from octdr_desktop.measurement import TOTAL
from octdr_desktop.presentation import format_number, palette
from octdr_desktop.presentation.palette import Colour
from octdr_desktop.reports.layout import blocks, theme
from octdr_desktop.reports.layout.chapters import Block, Chapter
from octdr_desktop.reports.layout.page import Align, Box, PdfPage
from octdr_desktop.reports.layout.text import wrap_text

GROUP_COLOURS: tuple[Colour, ...] = (
    palette.SURFACE_COLOURS[Surface.RNFL_GCL],
    palette.SURFACE_COLOURS[Surface.IPL_INL],
    *((0, 168, 125), (204, 110, 180), (205, 190, 50), (150, 130, 245), (225, 85, 70)),
    *((150, 150, 150), (125, 190, 80), (50, 120, 205), (175, 125, 85), (240, 160, 170)),
)
"""One for each of up to `MAX_GROUP_COUNT` groups, legible on paper and on the window's dark canvas."""
_AXIS_WIDTH = 24.0
_LEGEND_COLUMN_COUNT = 3


def list_layers(study: CohortAnalysis) -> list[list[MeasureResult]]:
    # Exclude the total, whose magnitude would dominate the axis.
    return [
        [result for result in results if result.measure.sector != TOTAL] or results
        for results in group_by_layer(study.results)
    ]


def format_caption(study: CohortAnalysis) -> str:
    return (
        "One value for each patient in a group. Boxes span the quartiles, with a line at the median; "
        "whiskers end at the 5th and 95th percentile; the diamond is the mean of all values. "
        f"* marks q below {SIGNIFICANCE_LEVEL} in Welch's {'ANOVA' if study.has_several_groups else 'test'}. "
        f"{describe_visits(study)}"
    )


def build_box_plot_chapters(study: CohortAnalysis) -> list[Chapter]:
    layers, caption = list_layers(study), format_caption(study)
    column_count = 1 if len(study.groups) > 3 else 2
    rows = [
        Block(136, partial(_draw_row, row_layers, column_count))
        for row_layers in batched(layers, column_count, strict=False)
    ]
    legend_row_count = math.ceil(len(study.groups) / _LEGEND_COLUMN_COUNT)
    legend = Block(6 + 12 * legend_row_count, partial(_draw_legend, study))
    return [Chapter("Distributions", caption, rows, legend, "box_plots")] if rows else []


def _draw_legend(study: CohortAnalysis, page: PdfPage, box: Box) -> None:
    entries = zip(study.groups, study.demographics.patient_counts, GROUP_COLOURS, strict=False)
    name_width = 180 if len(study.groups) == 2 else box.width / _LEGEND_COLUMN_COUNT - 66
    for row_index, row_entries in enumerate(batched(entries, _LEGEND_COLUMN_COUNT, strict=False)):
        x, top = box.left, box.top + 12 * row_index
        for name, patient_count, colour in row_entries:
            page.fill_box(Box(x, top + 1, 8, 8), colour)
            label = f"{wrap_text(name, theme.BODY, name_width, 1)[0]} (n = {patient_count:,})"
            x = page.draw_text(x + 12, top + 8, label, theme.BODY) + 16


def _draw_row(layers: Sequence[Sequence[MeasureResult]], column_count: int, page: PdfPage, box: Box) -> None:
    for results, cell in zip(layers, box.split_columns(*[1] * column_count, gap=18), strict=False):
        plot_box = blocks.draw_heading(page, cell, format_layer_label(results))
        _draw_panel(
            page,
            Box(
                plot_box.left + _AXIS_WIDTH,
                plot_box.top + 4,
                plot_box.width - _AXIS_WIDTH,
                plot_box.height - 26,
            ),
            results,
        )


def _draw_panel(page: PdfPage, plot: Box, results: Sequence[MeasureResult]) -> None:
    values = [v for r in results for s in r.summaries if s.patient_count for v in (s.mean, *s.percentiles)]
    if not values:
        page.draw_centred_text(*plot.get_point(0.5, 0.5), "Not measured", theme.LABEL)
        return
    ticks, digits = compute_ticks(min(values), max(values))

    def to_y(value: float) -> float:
        return plot.bottom - (value - ticks[0]) / (ticks[-1] - ticks[0]) * plot.height

    for tick in ticks:
        page.draw_rule(plot, to_y(tick), theme.RULE, 0.3)
        page.draw_text(plot.left - 3, to_y(tick) + 2.3, format_number(tick, digits), theme.SMALL, Align.RIGHT)
    for result, slot in zip(results, plot.split_columns(*[1] * len(results), gap=0), strict=True):
        group_count = len(result.summaries)
        middle, half_width = slot.get_point(0.5, 0)[0], min(slot.width / (3 * group_count), 9)
        spacing = 2 * half_width + min(half_width / 2, 1.6)
        is_significant = result.welch.q < SIGNIFICANCE_LEVEL
        label = result.measure.sector + "*" * is_significant
        page.draw_text(middle, plot.bottom + 10, label, theme.TextStyle(7, bold=is_significant), Align.CENTRE)
        for index, (summary, colour) in enumerate(zip(result.summaries, GROUP_COLOURS, strict=False)):
            if summary.patient_count:
                summary_pt = SummaryStatistics(
                    mean=to_y(summary.mean), percentiles=tuple(map(to_y, summary.percentiles))
                )
                _draw_box(
                    page, middle + (index - (group_count - 1) / 2) * spacing, half_width, summary_pt, colour
                )


def _draw_box(
    page: PdfPage, x: float, half_width: float, summary_pt: SummaryStatistics, colour: Colour
) -> None:
    low, lower_quartile, median, upper_quartile, high = summary_pt.percentiles
    left, right = x - half_width, x + half_width
    page.fill_box(Box(left, upper_quartile, 2 * half_width, lower_quartile - upper_quartile), colour)
    frame = [
        (left, lower_quartile),
        (left, upper_quartile),
        (right, upper_quartile),
        (right, lower_quartile),
        (left, lower_quartile),
    ]
    whiskers = [[(x, near), (x, far)] for near, far in ((lower_quartile, low), (upper_quartile, high))]
    caps = [[(x - half_width / 2, y), (x + half_width / 2, y)] for y in (low, high)]
    page.draw_lines([frame, *whiskers, *caps], theme.TEXT_COLOUR, 0.45)
    page.draw_lines([[(left, median), (right, median)]], theme.TEXT_COLOUR, 1)
    diamond = np.array([(0, -1), (1, 0), (0, 1), (-1, 0), (0, -1)]) * min(2.1, half_width * 0.7) + (
        x,
        summary_pt.mean,
    )
    page.fill_polygons([diamond], theme.WHITE)
    page.draw_lines([diamond], theme.TEXT_COLOUR, 0.45)


def compute_ticks(minimum: float, maximum: float) -> tuple[list[float], int]:
    """Return round tick values that span the range, and their number of decimals."""
    if math.isclose(minimum, maximum):
        maximum = minimum + 1
    power = math.floor(math.log10((maximum - minimum) / 5))
    step = next(n * 10.0**power for n in (1, 2, 5, 10) if n * 10.0**power >= (maximum - minimum) / 5)
    ticks = [number * step for number in range(math.floor(minimum / step), math.ceil(maximum / step) + 1)]
    return ticks, max(-math.floor(math.log10(step) + 1e-9), 0)
