"""The report's first page: the visit panel, the images, the trend, the plan and the sign-off."""

from collections.abc import Callable
from functools import partial

from octdr_desktop.domain import Layer, Sector
from octdr_desktop.domain.parameters import format_parameters_as_flags
from octdr_desktop.measurement import QualityVerdict
from octdr_desktop.presentation import format_number, labels
from octdr_desktop.presentation.formatting import format_line_area
from octdr_desktop.presentation.headline import build_headline
from octdr_desktop.presentation.record_labels import format_sign_off
from octdr_desktop.presentation.repeatability import format_change_rule, format_mark_legend
from octdr_desktop.presentation.visit_panel import VisitMetric
from octdr_desktop.reports.content import Examination, ReportContent
from octdr_desktop.reports.layout import blocks, theme
from octdr_desktop.reports.layout.page import Box, PdfPage
from octdr_desktop.reports.layout.text import wrap_text
from octdr_desktop.reports.pdf import overview_images, trend_panel, visit_block
from octdr_desktop.reports.pdf.measurement_tables import select_central_lines

_MAX_PLAN_LINES = 6
_PLAN_INDENT = 34.0
_PLAN_OVERFLOW = "The plan continues under “Scan record and notes”, where it is printed in full."
_MIN_MAPS_HEIGHT = 125.0
"""So that the grid's values stay legible on a crowded page."""
_MAX_BSCAN_HEIGHT, _MAX_MAPS_HEIGHT, _MAX_LINES_HEIGHT, _MAX_TREND_HEIGHT = 200.0, 160.0, 180.0, 130.0


def draw_overview(content: ReportContent, page: PdfPage, box: Box) -> None:
    box = box.crop_top(box.top - 4)
    if content.clinical:
        clinical_text = " · ".join(f"{label}: {text}" for label, text in content.clinical)
        text_box = box.split_top(3 * theme.BODY.leading)[0]
        box = box.crop_top(page.draw_paragraph(text_box, clinical_text, theme.BODY).top + 4)
    box = _draw_quality_notice(page, box, content.examination)
    box = _draw_visit_panel(page, box, content)
    footnotes = _format_footnotes(content)
    line_count = len(wrap_text(footnotes, theme.SMALL, box.width))
    box, footnote_box = box.split_bottom(line_count * theme.SMALL.leading - 4, 4)
    page.draw_paragraph(footnote_box.split_top(line_count * theme.SMALL.leading)[0], footnotes, theme.SMALL)
    _draw_figures(page, _draw_plan_and_sign_off(page, box, content), content)


def _draw_quality_notice(page: PdfPage, box: Box, examination: Examination) -> Box:
    """A scan of good quality has only a footnote."""
    summary = examination.summary
    if summary.quality.verdict is QualityVerdict.GOOD:
        return box
    prefix = "Every value is withheld. " * (summary.quality.verdict is QualityVerdict.UNUSABLE)
    text = format_parameters_as_flags(prefix + " ".join(summary.quality.reasons))
    title, colours = blocks.format_quality_title(summary), blocks.get_quality_colours(summary)
    return box.crop_top(blocks.draw_notice(page, box, title, text, colours, 7).top - 3)


def _draw_visit_panel(page: PdfPage, box: Box, content: ReportContent) -> Box:
    panel, examination = content.visit_panel, content.examination
    box = visit_block.draw_status(page, box, panel)
    is_raster = bool(examination.summary.lines)
    metrics = [VisitMetric.CST, VisitMetric.ACUITY] if is_raster else list(VisitMetric)
    rows = _build_line_rows(examination) if is_raster else _build_other_rows(content)
    height = max(visit_block.measure_table_height(len(metrics)), len(rows) * visit_block.ROW_HEIGHT + 9)
    tables, box = box.split_top(height, 3)
    left, right = tables.split_columns(1.25 if is_raster else 2.3, 1, gap=16)
    visit_block.draw_change_table(page, left, panel, metrics)
    blocks.draw_table(
        page, right.crop_top(right.top + 9), rows, 0.5 if is_raster else 1.7, visit_block.ROW_HEIGHT
    )
    text = " ".join((panel.injections.text, *panel.notes))
    return box.crop_top(
        page.draw_paragraph(box.split_top(3 * theme.BODY.leading)[0], text, theme.BODY).top + 4
    )


def _build_line_rows(examination: Examination) -> list[list[str]]:
    rows = [["Line", "Central µm", "Max µm", "IRF mm²", "SRF mm²"]]
    for bscan in select_central_lines(examination, overview_images.MAX_LINE_COUNT):
        line = examination.summary.lines[bscan]
        thickness_cells = map(format_number, (line.central_um, line.max_um))
        fluid_cells = map(format_line_area, (line.intraretinal_mm2, line.subretinal_mm2))
        rows.append([str(bscan + 1), *thickness_cells, *fluid_cells])
    return rows


def _build_other_rows(content: ReportContent) -> list[list[str]]:
    headline = build_headline(content.examination.analysis, content.patient.sex)
    mid_rpe_um = content.examination.summary.thickness_um[Layer.ILM_MID_RPE][Sector.CS]
    return [
        ["Other values", ""],
        [f"Central {Layer.ILM_MID_RPE.label}", format_number(mid_rpe_um, unit="µm")],
        [headline.retina.label, headline.retina.short_text],
        *([metric.short_label, metric.short_text] for metric in (headline.hrf, headline.dr_score)),
    ]


def _draw_figures(page: PdfPage, box: Box, content: ReportContent) -> None:
    """Give each figure its maximum height, or else the same fraction of it."""
    examination, grid = content.examination, content.examination.analysis.measurements.grid
    figures: dict[Callable[[PdfPage, Box], None], float] = {
        partial(overview_images.draw_central_bscan, examination): _MAX_BSCAN_HEIGHT
    }
    if grid and examination.has_maps:
        percentiles = content.get_percentiles(Layer.RETINA)
        figures[partial(overview_images.draw_maps, examination, grid, percentiles)] = _MAX_MAPS_HEIGHT
    elif overview_images.list_other_lines(examination):
        figures[partial(overview_images.draw_other_lines, examination)] = _MAX_LINES_HEIGHT
    if content.trend and trend_panel.has_trend(content.trend):
        figures[partial(trend_panel.draw_trend, content.trend)] = _MAX_TREND_HEIGHT
    heights = [min(box.height / sum(figures.values()), 1) * height for height in figures.values()]
    if examination.has_maps:
        heights[1] = max(heights[1], _MIN_MAPS_HEIGHT)
    rows = box.split_top(min(box.height, sum(heights)))[0].split_rows(*heights, gap=4)
    for draw, row in zip(figures, rows, strict=True):
        draw(page, row)


def _wrap_plan(content: ReportContent, body: Box) -> list[str]:
    return wrap_text(content.plan.strip() or "None recorded.", theme.BODY, body.width - _PLAN_INDENT - 8)


def is_plan_truncated(content: ReportContent, body: Box) -> bool:
    return len(_wrap_plan(content, body)) > _MAX_PLAN_LINES


def _draw_plan_and_sign_off(page: PdfPage, box: Box, content: ReportContent) -> Box:
    """Draw both at the bottom of `box`, and return the box above them."""
    lines = _wrap_plan(content, box)
    if len(lines) > _MAX_PLAN_LINES:
        lines[_MAX_PLAN_LINES - 1 :] = [_PLAN_OVERFLOW]
    box, band = box.split_bottom((len(lines) + 1) * theme.BODY.leading + 10, 5)
    page.fill_box(band, theme.PANEL, 4)
    page.draw_text(band.left + 8, band.top + 12, "Plan", theme.STRONG)
    for index, line in enumerate(lines):
        page.draw_text(band.left + _PLAN_INDENT, band.top + 12 + index * theme.BODY.leading, line, theme.BODY)
    sign_off_text = format_sign_off(content.sign_off) if content.sign_off else "Not signed off"
    page.draw_paragraph(band.inset(8, 0).crop_top(band.bottom - 14.5), sign_off_text, theme.STRONG)
    return box


def _format_footnotes(content: ReportContent) -> str:
    examination, quality = content.examination, content.examination.summary.quality
    notes = [f"{labels.format_quality(quality.verdict)}."] * (quality.verdict is QualityVerdict.GOOD)
    notes += quality.notes
    if examination.has_maps:
        notes.append(f"Grid: {content.get_percentiles(Layer.RETINA).caption}")
    if content.visit_panel.columns:
        repeatability = content.visit_panel.repeatability
        notes += [format_change_rule(repeatability), format_mark_legend(repeatability)]
    notes += [labels.OEDEMA_CAVEAT, labels.ILM_BM_CAVEAT]
    if examination.analysis.dr.maculopathy:
        notes.append(f"DR score withheld. {examination.analysis.dr.withheld_reason}")
    elif examination.has_maps and not examination.analysis.dr.withheld_reason:
        notes.append(f"DR score, 0 to 1. {labels.DR_SCORE_CAVEAT}")
    return " ".join((*notes, "A dash is a withheld value."))
