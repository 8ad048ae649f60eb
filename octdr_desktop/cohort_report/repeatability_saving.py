"""The PDF and the output directory of a repeatability or agreement analysis."""

from collections.abc import Callable
from pathlib import Path

from octdr_desktop.cohort.repeatability import RepeatabilityAnalysis, format_repeatability_methods
from octdr_desktop.cohort.repeatability.csv_tables import build_repeatability_csv_files, get_file_stem
from octdr_desktop.cohort_report.bland_altman import build_bland_altman_chapters
from octdr_desktop.cohort_report.contents import build_summary_chapter
from octdr_desktop.cohort_report.repeatability_tables import build_overview_tables, build_stratum_table
from octdr_desktop.cohort_report.saving import format_methods_file, write_result_files
from octdr_desktop.cohort_report.table_blocks import build_table_chapter
from octdr_desktop.library import Library
from octdr_desktop.reports.layout.chapters import Document, render_chapters
from octdr_desktop.reports.paper import Paper


def render_repeatability_document(
    analysis: RepeatabilityAnalysis,
    paper: Paper = Paper.A4,
    progress: Callable[[float], object] | None = None,
) -> Document:
    comparison, methods = analysis.design.comparison, format_repeatability_methods(analysis)
    chapters = [
        build_summary_chapter(comparison.label, build_overview_tables(analysis), analysis.notices, methods)
    ]
    for number, stratum in enumerate(analysis.strata, 1):
        chapters.append(build_table_chapter(build_stratum_table(analysis, stratum), 6.6))
        chapters += build_bland_altman_chapters(
            analysis, stratum, f"{get_file_stem(comparison)}_bland_altman_{number}"
        )
    return render_chapters(comparison.label, chapters, paper, progress)


def save_repeatability(
    analysis: RepeatabilityAnalysis,
    output_directory: Path | str,
    library: Library | None = None,
    paper: Paper = Paper.A4,
    figures: bool = True,
    progress: Callable[[float], object] | None = None,
) -> list[Path]:
    """Write the tables, methods and figures, and return their paths.

    `library`, the source of the scans if any, records the export.
    """
    stem = get_file_stem(analysis.design.comparison)
    files = build_repeatability_csv_files(analysis)
    files[f"{stem}_methods.txt"] = format_methods_file(
        format_repeatability_methods(analysis), analysis.notices
    )
    if figures:
        document = render_repeatability_document(analysis, paper, progress)
        files |= {f"{stem}.pdf": document.pdf, **document.figures}
    figure_pattern = rf"{stem}(_bland_altman_\d+_\d+\.svg|\.pdf)"
    return write_result_files(files, Path(output_directory), library, analysis.sets.included, figure_pattern)
