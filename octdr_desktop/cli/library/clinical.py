"""`octdr clinical`: previews and imports a clinical spreadsheet."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from octdr_desktop.cli.common import print_to_stderr
from octdr_desktop.cli.library import sheet_options
from octdr_desktop.cli.library.options import LibraryOption, open_library
from octdr_desktop.cli.terminal import strip_control_characters
from octdr_desktop.domain.parameters import Parameter
from octdr_desktop.util.text import format_count

if TYPE_CHECKING:
    from octdr_desktop.library.clinical import SheetPreview

commands = typer.Typer()
_MAX_PROBLEM_EXAMPLES = 3
"""For each kind of problem that an option resolves. Problems that need an edit are all listed."""


@commands.command("clinical")
def import_clinical_sheet(
    file: Annotated[Path, typer.Argument(help="A CSV file or an Excel workbook.")],
    apply: Annotated[bool, typer.Option("--apply", help="Write the changes to the library.")] = False,
    skip_problems: sheet_options.SkipProblemsOption = False,
    add_patients: Annotated[
        bool, typer.Option("--add-patients", help="Add patients who have no scans yet.")
    ] = False,
    keep: sheet_options.KeepOption = None,
    keep_all: Annotated[
        bool,
        typer.Option(
            "--keep-all",
            help="Keep every column that is not otherwise read.",
            rich_help_panel=sheet_options.FILE_PANEL,
        ),
    ] = False,
    within_days: sheet_options.WithinDaysOption = sheet_options.DEFAULT_WITHIN_DAYS,
    date_order: sheet_options.DateOrderOption = None,
    acuity: sheet_options.AcuityOption = None,
    eye: sheet_options.EyeOption = None,
    undated: sheet_options.UndatedOption = None,
    visit_date: sheet_options.VisitDateOption = None,
    column: sheet_options.ColumnOption = None,
    worksheet: sheet_options.WorksheetOption = None,
    encoding: sheet_options.EncodingOption = None,
    library_directory: LibraryOption = None,
) -> None:
    """Preview the age, sex, diagnosis and acuity that a clinic's sheet would add; --apply adds them."""
    from octdr_desktop.library import clinical as sheets

    options = sheet_options.build_sheet_options(
        date_order=date_order,
        acuity=acuity,
        eye=eye,
        undated=undated,
        visit_date=visit_date,
        within_days=within_days,
        column=column,
        keep=keep,
        worksheet=worksheet,
        encoding=encoding,
    )
    options = replace(options, add_patients=add_patients, keep_all=keep_all)
    with open_library(library_directory, create=apply and add_patients) as library:
        preview = sheets.preview_sheet(library, file, options)
        _print_preview(preview)
        patients = format_count(len(preview.updates), "patient")
        summary = f"{format_count(len(preview.changes), 'change')} to {patients}"
        if not apply:
            print_to_stderr(f"A preview of {summary}. Nothing is written without --apply.")
        _print_problems(preview)
        if apply:
            sheets.apply_preview(library, preview, skip_problems)
            print_to_stderr(f"Made {summary}.")
    if preview.problems and not skip_problems:
        raise typer.Exit(1)


def _print_preview(preview: SheetPreview) -> None:
    if preview.encoding:
        print_to_stderr(f"Reading {preview.path.name} in the encoding {preview.encoding}")
    for column in preview.columns:
        meaning = preview.describe_column(column)
        print_to_stderr(f"Reading {column} as {meaning}" if meaning else f"Not reading {column}")
    if not all(map(preview.describe_column, preview.columns)):
        print_to_stderr(f"To store such a column as an own variable, give {Parameter.KEEP} HEADING.")
    for change in preview.changes:
        subject = " ".join(str(part) for part in (change.patient_id, change.day, change.eye) if part)
        old_value = f"{change.old_value} → " if change.old_value else ""
        print(strip_control_characters(f"{subject}  {change.field_name}: {old_value}{change.new_value}"))
    for note in preview.notes:
        print_to_stderr(note)


def _print_problems(preview: SheetPreview) -> None:
    problems_by_kind = defaultdict(list)
    for problem in preview.problems:
        problems_by_kind[problem.column, problem.remedy if problem.question else problem].append(problem)
    for problems in problems_by_kind.values():
        for problem in problems[:_MAX_PROBLEM_EXAMPLES]:
            print_to_stderr(f"{preview.path}: {problem}")
        if problems[_MAX_PROBLEM_EXAMPLES:]:
            print_to_stderr(f"{preview.path}: and {len(problems) - _MAX_PROBLEM_EXAMPLES} more of that kind.")
