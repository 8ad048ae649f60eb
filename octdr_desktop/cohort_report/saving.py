"""Saving of statistical results to a directory. Existing files are replaced only after all are written."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from octdr_desktop.cohort.export.overwrite import has_header
from octdr_desktop.cohort.statistics import (
    CohortAnalysis,
    ScanTable,
    SegmentationComparison,
    format_comparison_methods,
    format_methods,
)
from octdr_desktop.cohort.statistics.csv_tables import (
    build_analysis_csv_files,
    build_comparison_csv_files,
    list_design_dependent_headers,
)
from octdr_desktop.domain.errors import OctdrError
from octdr_desktop.domain.parameters import format_parameters_as_flags
from octdr_desktop.library import AuditAction, Library
from octdr_desktop.reports.paper import Paper
from octdr_desktop.util.files import make_private_directory, require_replaceable, write_atomically
from octdr_desktop.util.text import format_ranges

_STUDY_FIGURE_PATTERN = r"(box_plots|etdrs_grids(_\d+)?|matched_pair_\d+)_\d+\.svg|statistics\.pdf"
# The initial bytes of each file type as octdr writes it.
_SIGNATURES = {
    ".txt": rb"Methods\n[^\n]* made with octdr [^\n]*\n\nNotices\n([^\n]+\n)+\Z",
    ".svg": rb'<svg xmlns=[^>\n]* font-family="Noto Sans, [^"]*" stroke-linejoin="round">\n<rect ',
    ".pdf": rb"(?s)%PDF.*?/Producer \(ReportLab[^>]*?/Subject \(Research use only",
}


def save_study(
    study: CohortAnalysis,
    folder: Path | str,
    library: Library | None = None,
    paper: Paper = Paper.A4,
    figures: bool = True,
    progress: Callable[[float], object] | None = None,
) -> list[Path]:
    """Write the tables, methods and figures, and return their paths.

    `library`, the source of the scans if any, supplies the maps and records the export. `progress` receives
    the completed fraction, and may raise `CancelledError` before any file is written.
    """
    files = build_analysis_csv_files(study) | {
        "methods.txt": format_methods_file(format_methods(study), study.notices)
    }
    if figures:
        from octdr_desktop.cohort_report.contents import render_study_document

        document = render_study_document(study, library, paper, progress)
        files |= {"statistics.pdf": document.pdf, **document.figures}
    headers = list_design_dependent_headers(study)
    return write_result_files(
        files, Path(folder), library, study.cohort.scans, _STUDY_FIGURE_PATTERN, headers
    )


def save_comparison(
    comparison: SegmentationComparison,
    folder: Path | str,
    library: Library | None = None,
    paper: Paper = Paper.A4,
) -> list[Path]:
    from octdr_desktop.cohort_report.contents import render_comparison_document

    document = render_comparison_document(comparison, library, paper)
    files = build_comparison_csv_files(comparison) | {
        "predicted_against_corrected.txt": format_methods_file(
            format_comparison_methods(comparison), comparison.notices
        ),
        "predicted_against_corrected.pdf": document.pdf,
        **document.figures,
    }
    return write_result_files(
        files, Path(folder), library, comparison.corrected.cohort.scans, r"corrections_\d+\.svg"
    )


def format_methods_file(methods: str, notices: Sequence[str]) -> bytes:
    return format_parameters_as_flags(
        "\n".join(["Methods", methods, "", "Notices", *(notices or ["None."]), ""])
    ).encode()


def write_result_files(
    files: Mapping[str, bytes],
    output_directory: Path,
    library: Library | None,
    scans: ScanTable,
    figure_pattern: str,
    optional_headers: Mapping[str, Sequence[str]] | None = None,
) -> list[Path]:
    """Write `files`, and delete the results of an earlier run that could be mistaken for new ones.

    Those are the figures that match `figure_pattern`, and the CSV files that have their `optional_headers`.
    """
    paths = [output_directory / name for name in files]
    if library:
        library.files.require_external_path(output_directory)
    try:
        if scans.path and any(path.exists() and path.samefile(scans.path) for path in paths):
            raise OctdrError(
                "The results would replace this table", "Save them in another folder", scans.path
            )
        make_private_directory(output_directory)
        for path in filter(Path.exists, paths):
            require_replaceable(path, partial(_is_octdr_file, new_content=files[path.name]))
            path.open("ab").close()  # Detect a file that Excel has locked before any file is replaced.
        with ExitStack() as pending_files:  # On exit, each temporary file replaces its path.
            for path in paths:
                stream = pending_files.enter_context(write_atomically(path))
                stream.write(files[path.name])
                stream.flush()
            if library:
                scan_ranges = format_ranges(scans.get_text_column("scan_id").astype(int).tolist())
                library.audit.record_action(AuditAction.EXPORT_STATISTICS, f"scans {scan_ranges}")
        for path in output_directory.iterdir():
            if path.name in files or not path.is_file():
                continue
            header = (optional_headers or {}).get(path.name)
            is_figure = re.fullmatch(figure_pattern, path.name) and _is_octdr_file(path)
            if is_figure or (header and has_header(path, header)):
                path.unlink()
    except OSError as error:
        raise OctdrError(
            f"The results cannot be written ({error.strerror})",
            "Check the folder and its free space, and close any of its files that are open",
            output_directory,
        ) from error
    return paths


def _is_octdr_file(path: Path, new_content: bytes = b"") -> bool:
    """Return whether octdr wrote `path`. A CSV file must have the header of `new_content`."""
    if path.suffix == ".csv":
        return has_header(path, new_content.partition(b"\r\n")[0].decode().split(","))
    content = path.read_bytes()
    is_annotated = content.count(b"\nstartxref") > 1  # A PDF's incremental update.
    return re.match(_SIGNATURES[path.suffix], content) is not None and not is_annotated
