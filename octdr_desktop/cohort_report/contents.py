"""The chapters of the statistics PDF and of the predicted-against-corrected PDF."""

from collections.abc import Callable, Sequence

from octdr_desktop.cohort.statistics import (
    CohortAnalysis,
    SegmentationComparison,
    format_comparison_methods,
    format_methods,
)
from octdr_desktop.cohort_report import tables
from octdr_desktop.cohort_report.box_plots import build_box_plot_chapters
from octdr_desktop.cohort_report.correction_figures import build_correction_chapters
from octdr_desktop.cohort_report.etdrs_grids import build_grid_chapters, build_sector_legend
from octdr_desktop.cohort_report.group_tables import build_group_tables
from octdr_desktop.cohort_report.pair_figures import build_pair_chapters
from octdr_desktop.cohort_report.table_blocks import build_table_blocks, build_table_chapter
from octdr_desktop.domain.parameters import format_parameters_as_flags
from octdr_desktop.library import Library
from octdr_desktop.reports.layout import theme
from octdr_desktop.reports.layout.chapters import (
    Block,
    Chapter,
    Document,
    Paragraph,
    build_heading_block,
    render_chapters,
)
from octdr_desktop.reports.paper import Paper

_SECTOR_DESCRIPTION = (
    "CS is the central subfield. In the other sectors the first letter is superior, nasal, inferior or "
    "temporal, and the second, inner or outer. The circles are 1, 3 and 6 mm across, and not drawn to "
    "scale. Total is the whole scanned field. The layer OS is the outer segments."
)


def render_study_document(
    study: CohortAnalysis,
    library: Library | None = None,
    paper: Paper = Paper.A4,
    progress: Callable[[float], object] | None = None,
) -> Document:
    """Render the statistics PDF.

    `library`, the source of the scans if any, supplies the matched pairs' maps.
    """
    title = tables.format_title(study)
    summary_tables = [tables.build_demographics_table(study), tables.build_overview_table(study)]
    acuity_groups = [
        group for group in range(len(study.groups)) if any(r.acuity[group].is_tested for r in study.results)
    ]
    effect_tables = (
        build_group_tables(study) if study.has_several_groups else [tables.build_effects_table(study)]
    )
    chapters = [
        build_summary_chapter(title, summary_tables, study.notices, format_methods(study)),
        build_table_chapter(tables.build_significance_table(study)),
        *(build_table_chapter(tables.build_correlation_table(study, group)) for group in acuity_groups),
        *build_box_plot_chapters(study),
        *build_grid_chapters(study),
        *build_pair_chapters(study, library),
        *(build_table_chapter(table, 6.2) for table in effect_tables),
    ]
    return render_chapters(title, chapters, paper, progress)


def render_comparison_document(
    comparison: SegmentationComparison, library: Library | None, paper: Paper
) -> Document:
    study, title = comparison.corrected, "Predicted against corrected segmentations"
    summary_tables = [tables.build_agreement_table(comparison), tables.build_demographics_table(study)]
    test_indices = [
        n for n in range(len(study.test_names)) if any(r.estimates[n].is_tested for r in study.results)
    ]
    chapters = [
        build_summary_chapter(
            title, summary_tables, comparison.notices, format_comparison_methods(comparison)
        ),
        *(build_table_chapter(tables.build_test_comparison_table(comparison, test)) for test in test_indices),
        build_table_chapter(tables.build_error_table(comparison)),
        *build_correction_chapters(comparison, library),
    ]
    return render_chapters(title, chapters, paper)


def build_summary_chapter(
    title: str, summary_tables: Sequence[tables.ResultTable], notices: Sequence[str], methods: str
) -> Chapter:
    blocks: list[Block | Paragraph] = []
    for table in summary_tables:
        blocks += [
            build_heading_block(table.title),
            Paragraph(table.caption, theme.SMALL),
            *build_table_blocks(table),
        ]
    blocks.append(build_heading_block("Notices"))
    for notice in notices or ["None: every scan was used, and every measurement tested."]:
        blocks.append(Paragraph(format_parameters_as_flags(notice), bullet=True))
    blocks += [
        build_heading_block("Methods"),
        Paragraph(methods),
        build_heading_block("Sectors"),
        build_sector_legend(),
    ]
    return Chapter(title, _SECTOR_DESCRIPTION, blocks)
