"""`octdr nifti` and `octdr maps`: write stored scans as NIfTI volumes or map arrays."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from octdr_desktop.cli.common import print_to_stderr
from octdr_desktop.cli.library import filters
from octdr_desktop.cli.library.options import (
    LibraryOption,
    open_library,
    warn_of_outdated_results,
)
from octdr_desktop.domain.errors import OctdrError

if TYPE_CHECKING:
    from octdr_desktop.library import Library
    from octdr_desktop.study.library_export import ScanExport

commands = typer.Typer()
_COMMON_HELP = "The files identify no patient. Run the command again to resume or update the export."


@commands.command("maps", help=f"Write scans' thickness and lesion maps as NumPy arrays. {_COMMON_HELP}")
@commands.command("nifti", help=f"Write scans with their active labels and surfaces as NIfTI. {_COMMON_HELP}")
@filters.add_filter_options
def export_arrays(
    context: typer.Context,
    output_directory: Annotated[Path, typer.Option("--out", help="The directory for the files.")],
    scan_ids: Annotated[
        list[int] | None, typer.Argument(help="Scan ids from `octdr list`. Default: the whole library.")
    ] = None,
    library_directory: LibraryOption = None,
) -> None:
    """The command's name is the `ArrayFormat`."""
    from octdr_desktop.library import ScanQuery
    from octdr_desktop.study.library_export import export_scans, format_export_summary

    results: list[ScanExport] = []
    with open_library(library_directory) as library:
        warn_of_outdated_results(library)
        query = filters.build_query(library, context, scan_ids)
        # An unknown id stays selected, so that it is reported as a failure.
        unknown_ids = set(scan_ids or ()).difference(
            library.scans.search_ids(ScanQuery(scan_ids=scan_ids or ()))
        )
        selected_ids = sorted(unknown_ids.union(library.scans.search_ids(query)))
        if not selected_ids:
            raise OctdrError("No scan is selected", "Check the filters against `octdr list`")
        for result in export_scans(library, selected_ids, output_directory, [str(context.command.name)]):
            results.append(result)
            _print_result(library, result, len(results), len(selected_ids))
    if len(results) > 1:
        print_to_stderr(format_export_summary(results, str(output_directory)))
    raise typer.Exit(int(any(result.error for result in results)))


def _print_result(library: Library, result: ScanExport, finished_count: int, total_count: int) -> None:
    prefix = f"[{finished_count}/{total_count}] Scan {result.scan_id}: " if total_count > 1 else ""
    if result.error:
        print_to_stderr(f"{prefix}{result.error}")
        return
    print(*result.paths, sep="\n", flush=True)
    if prefix:
        print_to_stderr(f"{prefix}{'up to date' if result.is_reused else 'written'}")
    if prefix and result.is_reused:
        return
    if (quality := library.analyses.get_summary(result.scan_id).quality).reasons:
        print_to_stderr(f"{prefix}Quality {quality.verdict}: {' '.join(quality.reasons)}")
