"""The chapters of the PDF on change over time."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import batched, groupby

from octdr_desktop.cohort.longitudinal import LongitudinalAnalysis, format_longitudinal_methods
from octdr_desktop.cohort_report.box_plots import GROUP_COLOURS
from octdr_desktop.cohort_report.contents import build_summary_chapter
from octdr_desktop.cohort_report.longitudinal import tables
from octdr_desktop.cohort_report.longitudinal.chart_drawing import compute_chart_height, draw_chart
from octdr_desktop.cohort_report.longitudinal.charts import Chart, ChartKind, list_charts
from octdr_desktop.cohort_report.longitudinal.grids import (
    GRID_CAPTION,
    ChangeGrid,
    GridSeries,
    list_grid_series,
)
from octdr_desktop.cohort_report.table_blocks import build_table_chapter
from octdr_desktop.domain import Eye
from octdr_desktop.presentation import get_horizontal_orientation_labels
from octdr_desktop.reports.layout import theme
from octdr_desktop.reports.layout.chapters import (
    Block,
    Chapter,
    Document,
    build_heading_block,
    render_chapters,
)
from octdr_desktop.reports.layout.page import Align, Box, PdfPage
from octdr_desktop.reports.layout.text import wrap_text
from octdr_desktop.reports.paper import Paper
from octdr_desktop.reports.pdf.sector_panel import draw_sectors

_GRIDS_PER_ROW, _GRID_ROW_HEIGHT, _LEGEND_COLUMN_COUNT = 4, 122.0, 4
_CHART_CHAPTERS = {
    ChartKind.MEAN_CHANGE: (ChartKind.MEAN_CHANGE.value, "mean_change"),
    ChartKind.INDIVIDUAL_COURSES: (ChartKind.INDIVIDUAL_COURSES.value, "individual_courses"),
}
_ENDPOINT_CHAPTER = "Response and treatment", "response"


def render_longitudinal_document(
    analysis: LongitudinalAnalysis, paper: Paper = Paper.A4, progress: Callable[[float], object] | None = None
) -> Document:
    title = "Change over time"
    summary_tables = [tables.build_overview_table(analysis), *tables.list_endpoint_tables(analysis)]
    chapters = [
        build_summary_chapter(title, summary_tables, analysis.notices, format_longitudinal_methods(analysis)),
        *_iter_chart_chapters(analysis),
        *_build_grid_chapters(analysis),
        build_table_chapter(tables.build_change_table(analysis, analysis.results), 6.4),
        *map(build_table_chapter, filter(None, [tables.build_responder_table(analysis)])),
    ]
    return render_chapters(title, chapters, paper, progress)


def _iter_chart_chapters(analysis: LongitudinalAnalysis) -> Iterator[Chapter]:
    legend_rows = list(batched(enumerate(analysis.groups), _LEGEND_COLUMN_COUNT, strict=False))
    legend = Block(12 * len(legend_rows) + 6, partial(_draw_legend, legend_rows))
    chapters = groupby(
        list_charts(analysis), lambda chart: _CHART_CHAPTERS.get(chart.kind, _ENDPOINT_CHAPTER)
    )
    for (title, svg_stem), members in chapters:
        charts = list(members)
        captions = {chart.kind: chart.caption for chart in charts}
        caption = " ".join(f"{kind.value}: " * (len(captions) > 1) + text for kind, text in captions.items())
        rows = [
            Block(max(map(compute_chart_height, row)), partial(_draw_chart_row, row))
            for row in batched(charts, 2, strict=False)
        ]
        yield Chapter(title, caption, rows, legend, svg_stem)


def _draw_legend(rows: Sequence[Sequence[tuple[int, str]]], page: PdfPage, box: Box) -> None:
    for row_index, row in enumerate(rows):
        top = box.top + 12 * row_index
        for (group, name), cell in zip(row, box.split_columns(*[1] * _LEGEND_COLUMN_COUNT), strict=False):
            page.fill_box(Box(cell.left, top + 1, 8, 8), GROUP_COLOURS[group])
            page.draw_text(
                cell.left + 12, top + 8, wrap_text(name, theme.BODY, cell.width - 12, 1)[0], theme.BODY
            )


def _draw_chart_row(charts: Sequence[Chart], page: PdfPage, box: Box) -> None:
    for chart, cell in zip(charts, box.split_columns(1, 1, gap=18), strict=False):
        draw_chart(page, cell, chart)


def _build_grid_chapters(analysis: LongitudinalAnalysis) -> list[Chapter]:
    rows = []
    for series in list_grid_series(analysis):
        rows.append(build_heading_block(series.title))
        rows += [
            Block(_GRID_ROW_HEIGHT, partial(_draw_grid_row, series, grids))
            for grids in batched(series.grids, _GRIDS_PER_ROW, strict=False)
        ]
    return [Chapter("Change by sector", GRID_CAPTION, rows, svg_stem="change_grids")] if rows else []


def _draw_grid_row(series: GridSeries, grids: Sequence[ChangeGrid], page: PdfPage, box: Box) -> None:
    sides = get_horizontal_orientation_labels(Eye.OD)
    for grid, cell in zip(grids, box.split_columns(*[1] * _GRIDS_PER_ROW), strict=False):
        page.draw_text(cell.get_point(0.5, 0)[0], cell.top + 12, grid.title, theme.BODY, Align.CENTRE)
        draw_sectors(
            page, cell.crop_top(cell.top + 16), grid.values, Eye.OD, sides, series.scale, series.formatter
        )
