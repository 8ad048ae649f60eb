"""The planned changes of a clinical sheet import, and the transaction that applies them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from pathlib import Path

from octdr_desktop.domain import Eye
from octdr_desktop.domain.parameters import Parameter
from octdr_desktop.library.audit import AuditAction
from octdr_desktop.library.clinical.column_mapping import ColumnMapping
from octdr_desktop.library.clinical.options import SheetProblem
from octdr_desktop.library.clinical.row_parser import ParsedRow
from octdr_desktop.library.errors import LibraryError
from octdr_desktop.library.library import Library
from octdr_desktop.library.records import Acuity, EyeFindings, Patient, Visit, format_field_value
from octdr_desktop.library.variables.definitions import PatientValues, Variable
from octdr_desktop.readers.tables import SheetColumn
from octdr_desktop.util.text import format_count


@dataclass(frozen=True)
class FieldChange:
    """One changed value, formatted for display."""

    patient_id: str
    day: date | None
    eye: Eye | None
    field_name: str
    old_value: str
    """Empty if nothing is replaced."""
    new_value: str


@dataclass(frozen=True)
class PatientUpdate:
    """One patient's records before and after the import."""

    before: Patient | None
    """None for a patient who is added."""
    after: Patient
    visits_before: tuple[Visit, ...]
    """All stored visits, to detect changes made after the preview."""
    changed_visits: tuple[Visit, ...]
    values_before: PatientValues = field(default_factory=dict)
    """All stored values of own variables."""
    changed_values: PatientValues = field(default_factory=dict)

    def iter_changes(self) -> Iterator[FieldChange]:
        patient_id = self.after.patient_id
        if self.before is None:
            yield FieldChange(patient_id, None, None, "patient", "", "added")
        field_pairs: list[tuple[date | None, Eye | None, dict[str, str], dict[str, str]]] = [
            (
                None,
                None,
                _format_patient_fields(self.before or Patient(0, patient_id, "")),
                _format_patient_fields(self.after),
            )
        ]
        stored_visits = {visit.day: visit for visit in self.visits_before}
        for new_visit in self.changed_visits:
            old_visit = stored_visits.get(new_visit.day) or Visit(new_visit.patient_key, new_visit.day)
            field_pairs.append(
                (new_visit.day, None, _format_visit_fields(old_visit), _format_visit_fields(new_visit))
            )
            field_pairs += [
                (
                    new_visit.day,
                    eye,
                    _format_eye_fields(old_visit.get_findings(eye)),
                    _format_eye_fields(new_visit.get_findings(eye)),
                )
                for eye in Eye
            ]
        for day, eye, before, after in field_pairs:
            for field_name, text in after.items():
                if text != before[field_name]:
                    yield FieldChange(patient_id, day, eye, field_name, before[field_name], text or "none")
        for key in sorted(self.changed_values, key=lambda key: key.sort_key):
            old_value = self.values_before.get(key, "")
            yield FieldChange(patient_id, key.day, key.eye, key.name, old_value, self.changed_values[key])


@dataclass(frozen=True)
class SheetPreview:
    """The result of `preview_sheet`: the planned updates, problems and notes."""

    path: Path
    columns: Mapping[SheetColumn, ColumnMapping | None]
    """The mapping of each non-empty column; None if the column is ignored."""
    updates: tuple[PatientUpdate, ...]
    """Excludes every patient who has a problem in any row."""
    problems: tuple[SheetProblem, ...]
    notes: tuple[str, ...]
    """User-facing messages on assumptions and skipped data."""
    unknown_patient_ids: tuple[str, ...]
    """The IDs that are not in the library, whose rows are skipped."""
    encoding: str | None = None
    """The codec that decoded a text file; None for a workbook."""
    unrecorded_treatments: tuple[str, ...] = ()
    """Each treatment cell that is stored as a note instead, with its row."""
    variables: Mapping[SheetColumn, Variable] = field(default_factory=dict)
    """The own variable of each column that is kept."""
    variables_before: tuple[Variable, ...] = ()
    """All stored variables, to detect changes made after the preview."""
    matched_rows: tuple[tuple[Patient, ParsedRow], ...] = ()
    """Each row that is applied, with its patient."""
    unknown_rows: tuple[int, ...] = ()
    """The numbers of the rows of `unknown_patient_ids`."""
    named_columns: tuple[SheetColumn, ...] = ()
    """The kept columns that `SheetOptions.keep` names."""

    @property
    def changed_variables(self) -> list[Variable]:
        """The variables that are added, or whose `is_identifying` changes."""
        stored_names = {variable.name for variable in self.variables_before}
        return [
            variable
            for variable in dict.fromkeys(self.variables.values())
            if variable not in self.variables_before and (self.updates or variable.name in stored_names)
        ]

    def describe_column(self, column: SheetColumn) -> str | None:
        """Return how `column` is read; None if it is ignored."""
        variable = self.variables.get(column)
        meanings = (self.columns[column], variable and f"the own variable {variable}")
        return " and ".join(str(meaning) for meaning in meanings if meaning) or None

    @cached_property
    def changes(self) -> tuple[FieldChange, ...]:
        return tuple(change for update in self.updates for change in update.iter_changes())


def apply_preview(library: Library, preview: SheetPreview, skip_problems: bool = False) -> None:
    """Apply all updates in one transaction.

    With `skip_problems`, patients who have a problem are unchanged.
    """
    if preview.problems and not skip_problems:
        raise LibraryError(
            "The sheet has problems, so nothing was changed",
            f"Correct them, or give {Parameter.SKIP_PROBLEMS} to apply the rows of all other patients",
            preview.path,
        )
    with library.transaction():
        _save_variables(library, preview)
        for update in preview.updates:
            after = update.after
            patient = library.patients.find_patient(after.patient_id)
            if patient != update.before or (
                patient
                and (
                    tuple(library.visits.list_visits(patient.key)) != update.visits_before
                    or library.variables.get_values(patient.key) != update.values_before
                )
            ):
                raise LibraryError(
                    "A patient's record has changed since the preview, so nothing was changed",
                    "Preview the sheet again",
                    preview.path,
                )
            patient = patient or library.patients.add_patient(after.identity)
            library.patients.update_patient(replace(after, key=patient.key))
            for visit in update.changed_visits:
                library.visits.save_visit(replace(visit, patient_key=patient.key))
            library.variables.save_values(patient.key, update.changed_values)
        if preview.updates:
            library.audit.record_action(
                AuditAction.APPLY_CLINICAL_SHEET, format_count(len(preview.updates), "patient")
            )


def _save_variables(library: Library, preview: SheetPreview) -> None:
    stored_variables = tuple(library.variables.list_variables())
    if preview.variables and stored_variables != preview.variables_before:
        raise LibraryError(
            "The own variables have changed since the preview, so nothing was changed",
            "Preview the sheet again",
            preview.path,
        )
    for variable in preview.changed_variables:
        if any(variable.name == stored.name for stored in stored_variables):
            library.variables.update_variable(variable.name, variable)
        else:
            library.variables.add_variable(variable)


def _format_patient_fields(patient: Patient) -> dict[str, str]:
    def format_estimate(day: date | None) -> str:
        return f"about {day:%Y-%m}" if day else ""

    onset = patient.diabetes_onset
    return {
        "name": patient.name or "",
        "birth": str(patient.birth_date or format_estimate(patient.birth_estimate)),
        "sex": patient.sex or "",
        "diabetes onset": format_estimate(onset) if patient.diabetes_onset_estimated else str(onset or ""),
    }


def _format_visit_fields(visit: Visit) -> dict[str, str]:
    return {"HbA1c": "" if visit.hba1c_percent is None else f"{visit.hba1c_percent:g} %"}


def _format_acuity(acuity: Acuity | None) -> str:
    if acuity is None:
        return ""
    return f"{acuity.logmar:g}" if acuity.is_logmar_entry else f"{acuity.logmar:g} ({acuity.text})"


def _format_eye_fields(findings: EyeFindings) -> dict[str, str]:
    treatments = (
        f"{treatment.kind} ({treatment.detail})" if treatment.detail else treatment.kind
        for treatment in findings.treatments
    )
    flags = {"DRIL": findings.dril, "ERM": findings.erm, "VMT": findings.vmt}
    return {
        "diagnosis": " ".join(filter(None, (findings.severity, findings.diagnosis))),
        "DME": findings.dme or "",
        **{name: "" if value is None else format_field_value(value) for name, value in flags.items()},
        "lens": findings.lens or "",
        "logMAR": _format_acuity(findings.acuity),
        "plan": findings.plan,
        "treatments": ", ".join(treatments),
        "notes": " / ".join(findings.notes.splitlines()),
    }
