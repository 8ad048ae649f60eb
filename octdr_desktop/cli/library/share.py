"""`octdr share`: writes a pseudonymous bundle of the library's scans."""

from pathlib import Path
from typing import Annotated

import typer

from octdr_desktop.cli.common import KeepLabelsOption, print_to_stderr
from octdr_desktop.cli.library import filters
from octdr_desktop.cli.library.options import (
    LibraryOption,
    open_library,
    warn_of_outdated_results,
)
from octdr_desktop.cli.terminal import show_progress_bar

commands = typer.Typer()


@commands.command("share")
@filters.add_filter_options
def share_scans(
    context: typer.Context,
    output_directory: Annotated[Path, typer.Option("--out", help="A new or empty directory for the bundle.")],
    key: Annotated[
        Path,
        typer.Option(help="The study's key, a CSV file that is created if it is missing. Never share it."),
    ],
    tables_only: Annotated[bool, typer.Option("--tables-only", help="Omit scans, masks and maps.")] = False,
    checked_images: Annotated[
        list[int] | None,
        typer.Option(help="Share this scan's B-scans although text is detected in them; repeatable."),
    ] = None,
    keep_labels: KeepLabelsOption = None,
    omit_variables: Annotated[
        list[str] | None, typer.Option("--omit-variable", help="Omit this own variable; repeatable.")
    ] = None,
    scan: filters.ScanFilter = None,
    library_directory: LibraryOption = None,
) -> None:
    """Write scans, masks and tables as a pseudonymous bundle, with each patient's dates shifted."""
    from octdr_desktop.study.sharing.bundle import BundleOptions, write_bundle

    options = BundleOptions(
        tables_only=tables_only,
        checked_images=checked_images or (),
        keep_labels=keep_labels or (),
        omit_variables=omit_variables or (),
    )
    with open_library(library_directory) as library:
        warn_of_outdated_results(library)
        query = filters.build_query(library, context, scan)
        with show_progress_bar("Writing the bundle") as update_progress:
            bundle = write_bundle(
                library,
                output_directory,
                key,
                query,
                options,
                lambda fraction: update_progress(int(100 * fraction), 100),
            )
    for message in (bundle.summary, *bundle.notices):
        print_to_stderr(message)
