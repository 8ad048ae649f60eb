"""`octdr export`: writes the library's sector table."""

from pathlib import Path
from typing import Annotated

import typer

from octdr_desktop.cli.common import print_to_stderr
from octdr_desktop.cli.library import filters
from octdr_desktop.cli.library.options import (
    LibraryOption,
    open_library,
    warn_of_outdated_results,
)
from octdr_desktop.cli.terminal import confirm_or_abort
from octdr_desktop.util.text import format_count, format_list

commands = typer.Typer()


@commands.command("export")
@filters.add_filter_options
def export_sector_table(
    context: typer.Context,
    output_path: Annotated[
        Path,
        typer.Option(
            "--out", help="The CSV file. The treatments and data dictionaries are written beside it."
        ),
    ],
    long: Annotated[bool, typer.Option("--long", help="One row for each layer and sector.")] = False,
    identities: Annotated[
        bool, typer.Option("--identities", help="Include the clinic's ids, names, dates and notes.")
    ] = False,
    decimal_comma: Annotated[
        bool,
        typer.Option("--decimal-comma", help="Semicolons and decimal commas, for Excel in much of Europe."),
    ] = False,
    force: Annotated[
        bool, typer.Option("--force", "--yes", help="Replace files that octdr did not write, without asking.")
    ] = False,
    scan: filters.ScanFilter = None,
    library_directory: LibraryOption = None,
) -> None:
    """Write every layer and sector of the library's scans as a table, pseudonymous by default."""
    from octdr_desktop.cohort import TableLayout, TableOptions, export_table
    from octdr_desktop.cohort.export.writer import describe_foreign_files, find_foreign_files

    with open_library(library_directory) as library:
        warn_of_outdated_results(library)
        query = filters.build_query(library, context, scan)
        options = TableOptions(TableLayout.LONG if long else TableLayout.WIDE, identities, decimal_comma)
        if foreign_paths := find_foreign_files(library, output_path):
            confirm_or_abort(
                f"{describe_foreign_files(foreign_paths)}. The export would overwrite the content.", force
            )
        table = export_table(library, output_path, query, options, overwrite=bool(foreign_paths))
    print_to_stderr(
        f"Wrote {format_count(table.scan_count, 'scan')} to {table.path}, "
        f"{format_count(table.treatment_count, 'treatment')} to {table.treatments_path}, "
        f"and the meaning of each column to {table.dictionary_path}."
    )
    if table.omitted_variables:
        names = format_list(table.omitted_variables, len(table.omitted_variables))
        print_to_stderr(
            f"Omitted because they could identify a person: {names}. "
            "If one cannot, run `octdr variable edit NAME --shareable`."
        )
