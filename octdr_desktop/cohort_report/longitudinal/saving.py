"""Saving of an analysis of change over time to a directory."""

from collections.abc import Callable
from pathlib import Path

from octdr_desktop.cohort.longitudinal import LongitudinalAnalysis, format_longitudinal_methods
from octdr_desktop.cohort.longitudinal.csv_tables import build_longitudinal_csv_files
from octdr_desktop.cohort_report.saving import format_methods_file, write_result_files
from octdr_desktop.library import Library
from octdr_desktop.reports.paper import Paper

_FIGURE_PATTERN = r"(mean_change|individual_courses|response|change_grids)_\d+\.svg|change_over_time\.pdf"


def save_longitudinal_study(
    analysis: LongitudinalAnalysis,
    output_directory: Path | str,
    library: Library | None = None,
    paper: Paper = Paper.A4,
    figures: bool = True,
    progress: Callable[[float], object] | None = None,
) -> list[Path]:
    """Write the tables, methods and figures, and return their paths.

    `library`, the source of the scans if any, records the export. `progress` receives the completed
    fraction, and may raise `CancelledError` before any file is written.
    """
    methods = format_methods_file(format_longitudinal_methods(analysis), analysis.notices)
    files = build_longitudinal_csv_files(analysis) | {"methods.txt": methods}
    if figures:
        from octdr_desktop.cohort_report.longitudinal.contents import render_longitudinal_document

        document = render_longitudinal_document(analysis, paper, progress)
        files |= {"change_over_time.pdf": document.pdf, **document.figures}
    scans = analysis.courses.source.select_rows(analysis.courses.exclusion_reasons == "")
    return write_result_files(files, Path(output_directory), library, scans, _FIGURE_PATTERN)
