"""`octdr worklist` and `sign-off`: list the scans to review, and record who accepted a result."""

from datetime import date, datetime
from typing import Annotated

import typer

from octdr_desktop.cli.common import print_to_stderr
from octdr_desktop.cli.library.options import (
    DATE_FORMATS,
    MAX_ROW_COUNT,
    JsonOption,
    LibraryOption,
    open_library,
)
from octdr_desktop.cli.terminal import print_json, print_table, strip_control_characters

commands = typer.Typer()


@commands.command("worklist")
def list_worklist(
    today: Annotated[bool, typer.Option("--today", help="Only today's scans.")] = False,
    since: Annotated[datetime | None, typer.Option(formats=DATE_FORMATS)] = None,
    until: Annotated[datetime | None, typer.Option(formats=DATE_FORMATS)] = None,
    limit: Annotated[
        int | None, typer.Option(min=0, max=MAX_ROW_COUNT, help="At most this many scans.")
    ] = None,
    as_json: JsonOption = False,
    library_directory: LibraryOption = None,
) -> None:
    """List the scans that are not signed off, worst change since the last visit first."""
    from octdr_desktop.library import ScanQuery
    from octdr_desktop.library.review_queue import ReviewQueue
    from octdr_desktop.presentation import format_number
    from octdr_desktop.presentation.repeatability import format_change_rule

    if today and (since or until):
        raise typer.BadParameter("cannot be combined with --since or --until", param_hint="--today")
    query = (
        ScanQuery(since=date.today(), until=date.today()) if today else ScanQuery(since=since, until=until)
    )
    with open_library(library_directory) as library:
        queue = ReviewQueue(library)
        entries = {entry.scan_id: entry for entry in queue.list_entries(query)[:limit]}
        pairs = [(scan, entries[scan.scan_id]) for scan in library.scans.list_scan_rows(list(entries))]
    if as_json:
        print_json(
            [
                {
                    "scan_id": scan.scan_id,
                    "patient_id": scan.patient_id,
                    "name": scan.name,
                    "eye": scan.eye,
                    "acquired": scan.acquired,
                    "quality": scan.quality,
                    "central_um": scan.central_um,
                    "change": entry.category,
                    "previous_scan_id": entry.previous_scan_id,
                    "cst_change_percent": entry.cst_change_percent,
                    "letters_gained": entry.letters_gained,
                    "repeatability_um": queue.repeatability.coefficient_um,
                    "repeatability_source": queue.repeatability.source,
                }
                for scan, entry in pairs
            ]
        )
    elif pairs:
        print_table(
            ("Scan", "Patient", "Name", "Eye", "Taken", "Since last visit", "CST µm", "CST %", "Letters"),
            (
                (
                    *(scan.scan_id, scan.patient_id, scan.name, scan.eye, f"{scan.acquired:%Y-%m-%d %H:%M}"),
                    entry.category,
                    format_number(scan.central_um),
                    format_number(entry.cst_change_percent, signed=True),
                    format_number(entry.letters_gained, signed=True),
                )
                for scan, entry in pairs
            ),
        )
        print_to_stderr(format_change_rule(queue.repeatability))
    else:
        print("No scans to review.")


@commands.command("sign-off")
def sign_off_scans(
    scan_ids: Annotated[list[int], typer.Argument(help="Scan ids from `octdr worklist` or `octdr list`.")],
    signer: Annotated[str, typer.Option("--by", help="The signer's name. Default: the login name.")] = "",
    withdraw: Annotated[bool, typer.Option("--withdraw", help="Remove the sign-off instead.")] = False,
    library_directory: LibraryOption = None,
) -> None:
    """Record who accepted each scan's result, and when. A later change to the result voids it."""
    from octdr_desktop.presentation.record_labels import format_sign_off

    lines = []
    with open_library(library_directory) as library, library.transaction():
        for scan_id in scan_ids:
            scan = library.scans.get_scan_row(scan_id)
            if withdraw:
                library.sign_offs.withdraw_sign_off(scan_id)
                state = "Not signed off"
            else:
                state = format_sign_off(library.sign_offs.sign_off_scan(scan_id, signer=signer))
            lines.append(f"Scan {scan_id} ({scan.patient_id}, {scan.eye}, {scan.acquired:%Y-%m-%d}): {state}")
    print(*map(strip_control_characters, lines), sep="\n")
