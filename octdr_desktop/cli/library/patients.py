"""`octdr patient`: shows and corrects patient records."""

from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any

import typer

from octdr_desktop.cli.library.options import (
    DATE_FORMATS,
    LibraryOption,
    ScanIdArgument,
    YesOption,
    format_command,
    format_patient,
    get_patient_by_id,
    open_library,
)
from octdr_desktop.cli.terminal import confirm_or_abort, print_table, strip_control_characters
from octdr_desktop.domain import Eye, Identity, Sex
from octdr_desktop.util.text import format_count

commands = typer.Typer()
_patient_commands = typer.Typer(
    help="Show, edit, merge and delete patients, and move or relabel their scans.", no_args_is_help=True
)
commands.add_typer(_patient_commands, name="patient")

PatientIdArgument = Annotated[str, typer.Argument(help="The clinic's id.")]
DateOption = Annotated[datetime | None, typer.Option(formats=DATE_FORMATS)]


class ClearableField(StrEnum):
    NAME = "name"
    BIRTH_DATE = "birth-date"
    SEX = "sex"
    DIABETES_ONSET = "diabetes-onset"


@_patient_commands.command("show")
def show_patient(patient_id: PatientIdArgument, library_directory: LibraryOption = None) -> None:
    """Show a patient's record and visits."""
    from octdr_desktop.presentation.record_labels import format_other_findings

    with open_library(library_directory) as library:
        patient = get_patient_by_id(library, patient_id)
        visits = library.visits.list_visits(patient.key)
        values = library.variables.get_values(patient.key)
    print(strip_control_characters(format_patient(patient)))
    onset = patient.diabetes_onset
    onset_text = f"about {onset.year}" if onset and patient.diabetes_onset_estimated else onset or "–"
    print(f"Diabetes since {onset_text}; study id {patient.study_id}")
    rows: list[tuple[object, ...]] = []
    for visit in visits:
        for eye, findings in visit.eyes.items():
            treatments = ", ".join(
                f"{treatment.kind} {treatment.detail}".strip() for treatment in findings.treatments
            )
            diagnosis = " ".join(filter(None, (findings.severity, findings.diagnosis))) or None
            rows.append(
                (
                    *(visit.day, visit.hba1c_percent, eye, diagnosis, findings.dme),
                    *(findings.acuity_text, findings.logmar, format_other_findings(findings)),
                    *(treatments, findings.plan, findings.notes),
                )
            )
        if not visit.eyes:
            rows.append((visit.day, visit.hba1c_percent, None, None, None, "", None, "", "", "", ""))
    headings = "Visit,HbA1c %,Eye,Diagnosis,DME,Acuity,logMAR,Findings,Treatments,Plan,Notes"
    print_table(headings.split(","), rows)
    if values:
        print()
        keys = sorted(values, key=lambda key: key.sort_key)
        print_table(
            ["Own variable", "Visit", "Eye", "Value"],
            ((key.name, key.day or "", key.eye or "", values[key]) for key in keys),
        )


@_patient_commands.command("edit")
def edit_patient(
    patient_id: PatientIdArgument,
    new_id: Annotated[str | None, typer.Option("--id", help="The new id.")] = None,
    name: Annotated[str | None, typer.Option(help="'Family, Given'.")] = None,
    birth_date: DateOption = None,
    sex: Annotated[Sex | None, typer.Option(case_sensitive=False)] = None,
    diabetes_onset: DateOption = None,
    clear: Annotated[list[ClearableField] | None, typer.Option(help="Clear this field; repeatable.")] = None,
    library_directory: LibraryOption = None,
) -> None:
    """Change the given fields of a patient's record."""
    options = {
        "patient_id": new_id,
        "name": name,
        "birth_date": birth_date and birth_date.date(),
        "sex": sex,
        "diabetes_onset": diabetes_onset and diabetes_onset.date(),
    }
    changes: dict[str, Any] = {field.name.lower(): None for field in clear or ()}
    changes |= {field: value for field, value in options.items() if value is not None}
    if "birth_date" in changes:
        changes["birth_estimate"] = None
    if "diabetes_onset" in changes:
        changes["diabetes_onset_estimated"] = False
    with open_library(library_directory) as library, library.transaction():
        patient = library.patients.update_patient(replace(get_patient_by_id(library, patient_id), **changes))
    print(strip_control_characters(format_patient(patient)))


@_patient_commands.command("merge")
def merge_patients(
    source_id: Annotated[str, typer.Argument(help="The id of the record to merge and remove.")],
    target_id: Annotated[str, typer.Option("--into", help="The id of the record to keep.")],
    prefer_target: Annotated[
        bool, typer.Option("--prefer-kept", help="On a conflict, use the values of --into.")
    ] = False,
    yes: YesOption = False,
    library_directory: LibraryOption = None,
) -> None:
    """Merge two records of one patient."""
    with open_library(library_directory) as library:
        source, target = get_patient_by_id(library, source_id), get_patient_by_id(library, target_id)
        source_text, target_text = (
            strip_control_characters(format_patient(patient)) for patient in (source, target)
        )
        confirm_or_abort(f"Patient {source_text} will be merged into {target_text}.", yes)
        merged = library.editing.merge_patients(target.key, source.key, prefer_target)
    print(strip_control_characters(f"Merged into {format_patient(merged)}."))


@_patient_commands.command("links")
def list_possible_links(
    decline: Annotated[
        tuple[str, str] | None, typer.Option(help="These two ids are different people.")
    ] = None,
    library_directory: LibraryOption = None,
) -> None:
    """List the ids that differ only in leading zeros or case, and may be one patient."""
    with open_library(library_directory) as library:
        if decline:
            library.patients.decline_link(*(get_patient_by_id(library, item).key for item in decline))
        if not (pairs := library.patients.list_possible_links()):
            print("There are no similar ids.")
            return
        print_table(("Patient", "May also be"), [[format_patient(item) for item in pair] for pair in pairs])
        print(f"One person:  {format_command(library, 'patient merge ID --into ID')}")
        print(f"Two people:  {format_command(library, 'patient links --decline ID ID')}")


@_patient_commands.command("move")
def move_scan(
    scan_id: ScanIdArgument,
    target_id: Annotated[str, typer.Option("--to", help="The correct patient's id.")],
    create_patient: Annotated[bool, typer.Option("--new", help="Create that patient.")] = False,
    library_directory: LibraryOption = None,
) -> None:
    """Move a scan to another patient. Stored reports that show it are withdrawn."""
    with open_library(library_directory) as library, library.transaction():
        patient = (
            library.patients.add_patient(Identity(target_id))
            if create_patient
            else get_patient_by_id(library, target_id)
        )
        library.editing.move_scan(scan_id, patient.key)
    print(strip_control_characters(f"Scan {scan_id} now belongs to {format_patient(patient)}."))


@_patient_commands.command("confirm-eye")
def confirm_eye(scan_id: ScanIdArgument, library_directory: LibraryOption = None) -> None:
    """Confirm the stated eye of a scan that is flagged as the other eye, and release its withheld sectors."""
    with open_library(library_directory) as library:
        library.laterality.confirm_eye(scan_id)
        print(f"Scan {scan_id} is confirmed as {library.scans.get_scan_row(scan_id).eye}.")


@_patient_commands.command("relabel-eye")
def relabel_eye(
    scan_id: ScanIdArgument,
    eye: Annotated[Eye, typer.Option(case_sensitive=False, help="The correct eye.")],
    library_directory: LibraryOption = None,
) -> None:
    """Assign a scan to the other eye and remeasure it. Stored reports that show it are withdrawn."""
    with open_library(library_directory) as library:
        row = library.scans.get_scan_row(scan_id)
        library.laterality.relabel_eye(scan_id, eye)
        was_issued = library.laterality.has_issued_results(scan_id)
    print(f"Scan {scan_id} is {'already' if row.eye == eye else 'now'} labelled {eye}.")
    if row.eye != eye and was_issued:
        print(f"Results were sent, exported or printed as {row.eye}: have them removed. See `octdr audit`.")


@_patient_commands.command("delete")
def delete_patient(
    patient_id: PatientIdArgument, yes: YesOption = False, library_directory: LibraryOption = None
) -> None:
    """Delete a patient with all visits, scans, results and reports."""
    from octdr_desktop.library import ScanQuery

    with open_library(library_directory) as library:
        patient = get_patient_by_id(library, patient_id)
        scans = format_count(library.scans.count_scans(ScanQuery(patient_key=patient.key)), "scan")
        patient_text = strip_control_characters(format_patient(patient))
        confirm_or_abort(f"Patient {patient_text} and {scans} will be deleted.", yes)
        held_scans = library.held_scans.list_held_scans()
        linked_ids = {scan.held_id for scan in held_scans if scan.patient_key == patient.key}
        _clear_recent_directories()
        library.deletion.delete_patient(patient.key)
        print("Deleted. Backups and exported files still contain the patient.")
        held_scans = library.held_scans.list_held_scans()
        if remaining_ids := ", ".join(str(scan.held_id) for scan in held_scans if scan.held_id in linked_ids):
            command = format_command(library, "held")
            print(f"Held scans that may belong to another patient remain ({remaining_ids}): {command}")


def _clear_recent_directories() -> None:
    with suppress(ImportError):  # If Qt cannot be imported, the window has never saved any.
        from octdr_desktop.gui.window_settings import clear_recent_directories, open_window_settings

        clear_recent_directories(open_window_settings())


@_patient_commands.command("delete-scan")
def delete_scan(
    scan_id: ScanIdArgument, yes: YesOption = False, library_directory: LibraryOption = None
) -> None:
    """Delete one scan with its results and reports."""
    with open_library(library_directory) as library:
        row = library.scans.get_scan_row(scan_id)
        confirm_or_abort(
            strip_control_characters(
                f"The {row.eye} scan of {row.acquired:%Y-%m-%d} of patient {row.patient_id} will be deleted."
            ),
            yes,
        )
        library.deletion.delete_scan(scan_id)
    print("Deleted.")
