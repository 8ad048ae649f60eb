"""`octdr list` and `results`: list stored scans and their results."""

from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from octdr_desktop.cli import common
from octdr_desktop.cli.library.filters import WhereFilter
from octdr_desktop.cli.library.options import (
    DATE_FORMATS,
    MAX_ROW_COUNT,
    JsonOption,
    LibraryOption,
    ScanIdArgument,
    open_library,
    warn_of_outdated_results,
)
from octdr_desktop.cli.terminal import print_json, print_table, strip_control_characters
from octdr_desktop.domain import Eye
from octdr_desktop.domain.errors import OctdrError
from octdr_desktop.util.text import format_count

if TYPE_CHECKING:
    from octdr_desktop.library import AnalysisRecord, ScanRow
    from octdr_desktop.measurement import OedemaStatus

commands = typer.Typer()

_HEADINGS = "Scan,Patient,Name,Age,Sex,Eye,Taken,Diagnosis,Oedema,CST µm,Fluid nl,DR score,Quality,State"
_SORT_KEYS = "date, name, id, age, eye, diagnosis, central, fluid, dr-score, quality or reviewed"


@commands.command("list")
def list_scans(
    search_terms: Annotated[
        list[str] | None, typer.Argument(help="Parts of an id, name or birth date.")
    ] = None,
    library_directory: LibraryOption = None,
    as_json: JsonOption = False,
    eye: Annotated[Eye | None, typer.Option(case_sensitive=False)] = None,
    diagnosis: Annotated[list[str] | None, typer.Option(help="'no DR', NPDR or PDR; repeatable.")] = None,
    since: Annotated[datetime | None, typer.Option(formats=DATE_FORMATS)] = None,
    until: Annotated[datetime | None, typer.Option(formats=DATE_FORMATS)] = None,
    reviewed: Annotated[bool | None, typer.Option("--reviewed/--not-reviewed")] = None,
    where: WhereFilter = None,
    sort: Annotated[str, typer.Option(help=f"{_SORT_KEYS}.")] = "date",
    descending: Annotated[bool, typer.Option("--descending")] = False,
    limit: Annotated[
        int | None, typer.Option(min=0, max=MAX_ROW_COUNT, help="At most this many scans.")
    ] = None,
) -> None:
    """List the library's scans."""
    from octdr_desktop.library import Diagnosis, ScanQuery, SortKey
    from octdr_desktop.library.oedema_queries import load_oedema_statuses

    diagnoses = {member.casefold(): member for member in Diagnosis}
    try:
        query = ScanQuery(
            " ".join(search_terms or ()),
            eye=eye,
            diagnoses=[diagnoses[text.casefold()] for text in diagnosis or ()],
            since=since,
            until=until,
            reviewed=reviewed,
            sort=SortKey(sort),
            descending=descending,
        )
    except KeyError as error:
        raise OctdrError(f"{error} is not a diagnosis", "Specify 'no DR', NPDR or PDR") from error
    except ValueError as error:
        raise OctdrError(f"The list cannot be sorted by {sort}", f"Specify {_SORT_KEYS}") from error
    with open_library(library_directory) as library:
        warn_of_outdated_results(library)
        query = replace(
            query, variable_filters=[library.variables.parse_filter(text) for text in where or ()]
        )
        rows = library.search(query, -1 if limit is None else limit)
        statuses = load_oedema_statuses(library, rows)
        if held_count := len(library.held_scans.list_held_scans()):
            common.print_to_stderr(f"Not listed: {format_count(held_count, 'held scan')}; see `octdr held`.")
    if as_json:
        print_json(list(map(_serialize_scan_row, rows, statuses, strict=True)))
    elif rows:
        print_table(_HEADINGS.split(","), map(_format_scan_row, rows, statuses, strict=True))
    else:
        print("No scans.")


def _serialize_scan_row(row: ScanRow, oedema_status: OedemaStatus | None) -> dict[str, object]:
    """Return an object of `list --json`. Users' scripts depend on these keys."""
    return {
        "scan_id": row.scan_id,
        "patient_key": row.patient_key,
        "analysis_id": row.analysis_id,
        "patient_id": row.patient_id,
        "study_id": row.study_id,
        "name": row.name,
        "birth_date": row.birth_date,
        "sex": row.sex,
        "age_years": row.age_years,
        "diabetes_years": row.diabetes_years,
        "hba1c_percent": row.hba1c_percent,
        "diagnosis": row.diagnosis,
        "severity": row.severity,
        "logmar": row.logmar,
        "eye": row.eye,
        "acquired": row.acquired,
        "instrument": row.instrument,
        "protocol": row.protocol,
        "pattern": row.pattern,
        "model": row.model,
        "method": row.method,
        "placement": row.placement,
        "central_um": row.central_um,
        "fluid_nl": row.fluid_nl,
        "dr_score": row.dr_score,
        "dr_model": row.dr_model,
        "quality": row.quality,
        "reviewed": row.reviewed,
        "corrected": row.corrected,
        "age": row.age,
        "oedema_status": oedema_status,
    }


def _format_scan_row(row: ScanRow, oedema_status: OedemaStatus | None) -> list[object]:
    from octdr_desktop.presentation import format_number, format_volume
    from octdr_desktop.presentation.status_styles import OEDEMA_SHORT_LABELS

    return [
        row.scan_id,
        row.patient_id,
        row.name,
        row.age,
        row.sex,
        row.eye,
        f"{row.acquired:%Y-%m-%d %H:%M}",
        row.diagnosis,
        OEDEMA_SHORT_LABELS[oedema_status].lower(),
        format_number(row.central_um),
        format_volume(row.fluid_nl),
        format_number(row.dr_score, 2),
        row.quality,
        ", ".join(["corrected"] * row.corrected + ["reviewed"] * row.reviewed),
    ]


@commands.command("results")
def list_results(
    scan_id: ScanIdArgument,
    show: Annotated[int | None, typer.Option(help="Use this result in lists, reports and tables.")] = None,
    library_directory: LibraryOption = None,
) -> None:
    """List a scan's automatic and corrected results, or select the active one."""
    from octdr_desktop.presentation import format_number
    from octdr_desktop.presentation.record_labels import format_sign_off

    with open_library(library_directory) as library:
        if show:
            library.analyses.set_active_analysis(scan_id, show)
        print_table(
            ("Result", "Shown", "Kind", "Model", "DR model", "CST µm", "Made", "By"),
            [
                (
                    record.analysis_id,
                    "yes" if record.is_active else "",
                    _describe_result_kind(record),
                    record.model,
                    record.dr_model,
                    format_number(record.central_um),
                    f"{record.created.astimezone():%Y-%m-%d %H:%M}",
                    record.author,
                )
                for record in library.analyses.list_analyses(scan_id)
            ],
        )
        if sign_off := library.sign_offs.get_sign_off(scan_id):
            print(strip_control_characters(format_sign_off(sign_off)))


def _describe_result_kind(record: AnalysisRecord) -> str:
    if record.corrected:
        return "corrected"
    return "grid changed" if record.automatic_id else "automatic"
