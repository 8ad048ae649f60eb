"""The pages that compare two scans: both eyes, a matched patient, and the previous visit."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from octdr_desktop.domain import Eye, Layer
from octdr_desktop.library.comparison_scans import ScanComparison, ScanRelation, compare_analyses
from octdr_desktop.measurement.repeatability import PUBLISHED_REPEATABILITY, Repeatability
from octdr_desktop.presentation import DIFFERENCE_SCALES, THICKNESS_SCALES, format_date, format_number, labels
from octdr_desktop.presentation.repeatability import format_mark_legend
from octdr_desktop.presentation.scan_comparison import (
    COMPARISON_ROWS,
    format_comparison_columns,
    list_cautions,
)
from octdr_desktop.reports.content import Examination, MatchedExamination, ReportContent
from octdr_desktop.reports.layout import blocks, theme
from octdr_desktop.reports.layout.page import Box, PdfPage
from octdr_desktop.reports.pdf import bscan_panel
from octdr_desktop.reports.pdf.map_panel import BAR_WIDTH, draw_scaled_map, get_side_labels
from octdr_desktop.reports.pdf.sector_panel import draw_sectors

_DIFFERENCE_HEIGHT, _ROW_HEIGHT = 172.0, 13.0
_format_signed = partial(format_number, signed=True)


@dataclass(frozen=True)
class _ComparedScan:
    title: str
    examination: Examination


def _compare_examinations(
    current: Examination,
    reference: Examination,
    relation: ScanRelation,
    repeatability: Repeatability = PUBLISHED_REPEATABILITY,
) -> ScanComparison:
    return compare_analyses(
        current.analysis, reference.analysis, relation, (current.fundus, reference.fundus), repeatability
    )


def draw_both_eyes(current: Examination, fellow: Examination, page: PdfPage, box: Box) -> None:
    """Draw the right eye on the left, as the clinician faces the patient."""
    right, left = (current, fellow) if current.summary.eye is Eye.OD else (fellow, current)
    scans = [
        _ComparedScan(
            f"{labels.EYE_LABELS[examination.summary.eye]} · {format_date(examination.acquired)}", examination
        )
        for examination in (right, left)
    ]
    _draw_pair(page, box, scans, (Eye.OD, Eye.OS), ScanRelation.FELLOW)


def draw_match(content: ReportContent, match: MatchedExamination, page: PdfPage, box: Box) -> None:
    names, pair = ("This patient", "Comparison"), (content.examination, match.examination)
    scans = [
        _ComparedScan(f"{name} · {labels.describe_patient(scan.age, scan.sex, scan.diagnosis)}", scan)
        for name, scan in zip(names, pair, strict=True)
    ]
    box = blocks.draw_notice(page, box, "Another patient", match.closeness, blocks.PLAIN)
    _draw_pair(page, box, scans, names, ScanRelation.MATCH)


def draw_change(content: ReportContent, previous: Examination, page: PdfPage, box: Box) -> None:
    current = content.examination
    comparison = _compare_examinations(
        current, previous, ScanRelation.VISIT, content.visit_panel.repeatability
    )
    differences, registered = comparison.differences, comparison.registered
    treatment_texts = [f"{label}: {text}." for label, text in content.since_previous]
    day_count = (
        (current.acquired.date() - previous.acquired.date()).days
        if current.acquired and previous.acquired
        else None
    )
    box = blocks.draw_notice(
        page,
        box,
        f"{format_number(day_count)} day{'' if day_count == 1 else 's'} apart",
        " ".join(treatment_texts) or "No treatment is recorded between the two scans.",
        blocks.PLAIN,
    )
    scans = [
        _ComparedScan(f"Previous · {format_date(previous.acquired)}", previous),
        _ComparedScan(f"This visit · {format_date(current.acquired)}", current),
    ]
    lower_box = _draw_side_by_side(page, _draw_cautions(page, box, current, previous, comparison), scans)
    if differences is None or registered is None:
        blocks.draw_notice(
            page, lower_box, "No change is measured", comparison.rejection_reason, blocks.CAUTION, 2
        )
        return
    scale, side_labels = DIFFERENCE_SCALES[Layer.RETINA], get_side_labels(current.summary)
    lower_box, footnote_box = lower_box.split_bottom(2 * theme.SMALL.leading, 3)
    map_box, grid_box, table_box = lower_box.split_columns(1, 0.85, 1.35, gap=8)
    map_box = blocks.draw_heading(page, map_box, "Change, ILM–BM", "µm; red is thicker now")
    draw_scaled_map(page, map_box, registered.thickness_um[Layer.RETINA], scale, registered.grid, side_labels)
    grid_box = blocks.draw_heading(page, grid_box, "By sector", "µm")
    retina_um = differences.thickness_um[Layer.RETINA]
    draw_sectors(
        page,
        grid_box,
        retina_um,
        current.summary.eye,
        side_labels,
        scale,
        _format_signed,
        differences.beyond_repeatability,
    )
    now_cells, previous_cells, change_cells = format_comparison_columns(
        current.analysis, previous.analysis, comparison
    )
    rows = zip(COMPARISON_ROWS, previous_cells, now_cells, change_cells, strict=True)
    blocks.draw_table(
        page, table_box, [["", "Previous", "Now", "Change"], *map(list, rows)], 1.7, _ROW_HEIGHT
    )
    page.draw_paragraph(
        footnote_box,
        f"{format_mark_legend(differences.repeatability)} "
        f"{labels.CST_DEFINITION} Map: {registered.registration.label.lower()}.",
        theme.SMALL,
    )


def _draw_cautions(
    page: PdfPage, box: Box, current: Examination, reference: Examination, comparison: ScanComparison
) -> Box:
    cautions = list_cautions(current.analysis, reference.analysis, comparison)
    return (
        blocks.draw_notice(page, box, "Compare with care", " ".join(cautions), blocks.CAUTION, 2)
        if cautions
        else box
    )


def _draw_side_by_side(page: PdfPage, box: Box, scans: Sequence[_ComparedScan]) -> Box:
    """Draw each scan's map, grid and B-scans at one scale, and return the remaining box."""
    box, lower_box = box.split_bottom(_DIFFERENCE_HEIGHT, 10)
    box, legend_box = box.split_bottom(bscan_panel.LEGEND_HEIGHT, 4)
    bscan_panel.draw_legend(page, legend_box)
    panels = [
        [
            bscan_panel.build_horizontal_panel(examination),
            *([bscan_panel.build_vertical_panel(examination)] if examination.has_maps else []),
        ]
        for examination in (scan.examination for scan in scans)
    ]
    depth_um = bscan_panel.compute_common_depth_um(*panels[0], *panels[1])
    has_maps = any(scan.examination.has_maps for scan in scans)
    for column, scan, scan_panels in zip(box.split_columns(1, 1, gap=14), scans, panels, strict=True):
        column = _draw_scan_heading(page, column, scan)
        if has_maps:
            map_row, column = column.split_top((column.width - BAR_WIDTH) * 0.5, 6)
            _draw_thickness(page, map_row, scan.examination)
        for cell, panel in zip(column.split_rows(1, 1, gap=4), scan_panels, strict=False):
            bscan_panel.draw_bscan(page, cell, panel, depth_um)
    return lower_box


def _draw_scan_heading(page: PdfPage, box: Box, scan: _ComparedScan) -> Box:
    examination, summary = scan.examination, scan.examination.summary
    page.draw_paragraph(box.split_top(0)[0], scan.title, theme.TextStyle(9, bold=True))
    state = "corrected" if examination.corrected else "not corrected"
    colour = blocks.get_quality_colours(summary)[0]
    end_x = page.draw_text(
        box.left,
        box.top + 20.5,
        blocks.format_quality_title(summary),
        theme.TextStyle(6.8, colour, bold=True),
    )
    off_fovea = (
        " · check the grid" if summary.grid and not summary.grid.on_fovea and examination.has_maps else ""
    )
    remaining_box = Box(end_x, box.top + 20.5 - theme.SMALL.size, box.right - end_x, 0)
    page.draw_paragraph(
        remaining_box, f"{off_fovea} · {state} · model {examination.analysis.model}", theme.SMALL
    )
    return box.crop_top(box.top + 27)


def _draw_thickness(page: PdfPage, box: Box, examination: Examination) -> None:
    measurements, summary = examination.analysis.measurements, examination.summary
    maps, grid = measurements.maps, measurements.grid
    if grid is None or not examination.has_maps:
        page.fill_box(box, theme.PANEL, 3)
        page.draw_centred_text(*box.get_point(0.5, 0.5), "A line raster has no map", theme.LABEL)
        return
    scale, side_labels = THICKNESS_SCALES[Layer.RETINA], get_side_labels(summary)
    map_box, grid_box = box.split_columns(box.height + BAR_WIDTH, box.width - box.height - BAR_WIDTH, gap=0)
    draw_scaled_map(
        page, map_box, maps.thickness_um[Layer.RETINA], scale, grid, side_labels, examination.fundus
    )
    draw_sectors(page, grid_box, summary.thickness_um[Layer.RETINA], summary.eye, side_labels, scale)


def _draw_pair(
    page: PdfPage, box: Box, scans: Sequence[_ComparedScan], names: tuple[str, str], relation: ScanRelation
) -> None:
    """Draw two eyes above their difference, first minus second, with nasal compared to nasal."""
    current, reference = (scan.examination for scan in scans)
    comparison, eye = _compare_examinations(current, reference, relation), current.summary.eye
    box = _draw_side_by_side(page, _draw_cautions(page, box, current, reference, comparison), scans)
    grid_box, table_box = box.split_columns(1, 1, gap=14)
    if differences := comparison.differences:
        grid_box = blocks.draw_heading(
            page, grid_box, f"{names[0]} minus {names[1]}", f"ILM–BM µm, drawn as {eye}"
        )
        retina_um, scale = differences.thickness_um[Layer.RETINA], DIFFERENCE_SCALES[Layer.RETINA]
        draw_sectors(page, grid_box, retina_um, eye, get_side_labels(current.summary), scale, _format_signed)
    else:
        page.draw_paragraph(
            blocks.draw_heading(page, grid_box, "No difference is measured"),
            comparison.rejection_reason,
            theme.BODY,
        )
    rows = zip(
        COMPARISON_ROWS,
        *format_comparison_columns(current.analysis, reference.analysis, comparison),
        strict=True,
    )
    remaining_box = blocks.draw_table(
        page, table_box, [["", *names, "Difference"], *map(list, rows)], 1.7, _ROW_HEIGHT
    )
    page.draw_paragraph(remaining_box.crop_top(remaining_box.top + 4), labels.CST_DEFINITION, theme.SMALL)
