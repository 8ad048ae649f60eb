"""Joins a clinical sheet to a batch's scans, by the rules with which `octdr clinical` fills a library."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path

from octdr_desktop.cohort.export.treatments import format_histories, make_treatment_record
from octdr_desktop.cohort.export.variables import get_column_name
from octdr_desktop.domain import Eye
from octdr_desktop.domain.errors import OctdrError
from octdr_desktop.domain.parameters import Parameter, format_parameters
from octdr_desktop.library import Patient, Variable, Visit
from octdr_desktop.library.clinical import ClinicalField, SheetOptions, SheetPreview
from octdr_desktop.library.clinical.date_range import YEAR
from octdr_desktop.library.clinical.planning import UNKNOWN_PATIENTS_NOTE, plan_sheet
from octdr_desktop.library.clinical.row_parser import ParsedRow
from octdr_desktop.library.records import count_completed_years
from octdr_desktop.library.variables.definitions import get_scan_values
from octdr_desktop.readers import ScanSource
from octdr_desktop.study.export_records import ExportRecords
from octdr_desktop.util.text import format_count, format_list, format_ranges

_MAX_REPORTED_PROBLEMS = 20
_SHEET_PARAMETERS = {Parameter.EYE: Parameter.SHEET_EYE, Parameter.DATE_ORDER: Parameter.SHEET_DATE_ORDER}
"""In a batch, the parameters on the left apply to the exports."""


class SheetJoin:
    """The values that a sheet gives for each scan. Constructing it reads the sheet."""

    def __init__(self, path: Path, options: SheetOptions | None, sources: Sequence[ScanSource]) -> None:
        options = replace(options or SheetOptions(keep_all=True), add_patients=False)
        self._sources, self._options = sources, options
        # A future day, which no dated row can have or be near to.
        self._undated_day = date.today() + timedelta(options.within_days + 1)
        self._records = ExportRecords(sources, self._undated_day, options.undated)
        self.preview: SheetPreview = plan_sheet(self._records, path, options)
        self._updates = {update.after.patient_id: update for update in self.preview.updates}
        self._rows_by_id: dict[str, list[ParsedRow]] = defaultdict(list)
        for patient, row in self.preview.matched_rows:
            self._rows_by_id[patient.patient_id].append(row)
        self._shared_ids = sorted(self._records.shared_ids.intersection(self._rows_by_id))
        for patient_id in self._shared_ids:
            self._updates.pop(patient_id, None)

    @property
    def has_non_ascii_values(self) -> bool:
        return not all(
            text.isascii() for update in self._updates.values() for text in update.changed_values.values()
        )

    def list_variables(self, is_pseudonymous: bool) -> list[Variable]:
        """An identifying variable is written only if `options.keep` names it, and never under pseudonyms."""
        named = [] if is_pseudonymous else [self.preview.variables.get(c) for c in self.preview.named_columns]
        variables = dict.fromkeys(self.preview.variables.values())
        return [variable for variable in variables if not variable.is_identifying or variable in named]

    def get_metadata(self, source: ScanSource, first_scan_day: date | None) -> dict[str, object]:
        """Return the sheet's values for `source`, by column name."""
        if not (update := self._updates.get(source.identity.patient_id or "")):
            return {}
        patient, eye, day = update.after, source.eye, self._records.get_day(source)
        visit = next((visit for visit in update.changed_visits if visit.day == day), None)
        values = get_scan_values(self.preview.variables.values(), update.changed_values, eye, day)
        metadata: dict[str, object] = {get_column_name(name): value for name, value in values.items()}
        metadata["sex"] = patient.sex
        if day == self._undated_day:
            metadata |= _get_stated_years(self._rows_by_id[patient.patient_id])
        elif day:
            metadata |= _compute_years(patient, day)
        if visit:
            metadata |= _get_visit_metadata(visit, eye)
        if eye and first_scan_day:
            metadata["treatment_history"] = _format_history(
                patient, update.changed_visits, eye, first_scan_day
            )
        return metadata

    def compute_max_years(self, patient_id: str | None) -> tuple[float, float]:
        """Return the greatest age and diabetes duration that the patient's scans and treatments reveal."""
        if not (update := self._updates.get(patient_id or "")):
            return 0, 0
        patient = update.after
        last_day = max((visit.day for visit in (*update.visits_before, *update.changed_visits)), default=None)
        age_years, diabetes_years = (
            (last_day - start) / YEAR if last_day and start else 0
            for start in (patient.birth_date or patient.birth_estimate, patient.diabetes_onset)
        )
        return age_years, diabetes_years

    def list_unmatched_rows(self) -> list[int]:
        """Return the numbers of the rows that describe none of the scans."""
        return sorted((*self.preview.unknown_rows, *self._list_rows_without_scan()))

    def require_no_problems(self) -> None:
        if self.preview.problems or self._shared_ids:
            raise OctdrError(
                "The clinical sheet has problems, so nothing was analysed",
                f"Correct them, or give {Parameter.SKIP_PROBLEMS} to join the rows of all other patients",
                self.preview.path,
            )

    def iter_messages(self, is_pseudonymous: bool) -> Iterator[str]:
        """Yield how the sheet was read, what was not joined, and the problems."""
        for message in self._iter_messages(is_pseudonymous):
            text = format_parameters(message, lambda name: str(_SHEET_PARAMETERS.get(name, name)))
            yield text.replace(str(self._undated_day), "an unknown day")

    def _iter_messages(self, is_pseudonymous: bool) -> Iterator[str]:
        preview, variables = self.preview, self.list_variables(is_pseudonymous)
        for column in preview.columns:
            meaning = preview.describe_column(column)
            is_omitted = column in preview.variables and preview.variables[column] not in variables
            yield (
                f"Reading {column} as {meaning}{', which the table omits' * is_omitted}"
                if meaning
                else f"Not reading {column}"
            )
        yield from (note for note in preview.notes if not note.startswith(UNKNOWN_PATIENTS_NOTE))
        if preview.unknown_rows:
            ids = format_list(preview.unknown_patient_ids)
            numbers = format_ranges(preview.unknown_rows)
            yield f"Rows not joined, because no export has their ID ({ids}): {numbers}."
        if rows := self._list_rows_without_scan():
            interval = format_count(self._options.within_days, "day")
            yield f"Rows without a scan of their eye within {interval}: {format_ranges(rows)}."
        if labels := [s.label for s in self._sources if s.identity.patient_id not in self._rows_by_id]:
            yield f"No row is joined to {format_count(len(labels), 'scan')}: {format_list(labels)}."
        for patient_id in self._shared_ids:
            yield f"Not joined: the ID {patient_id}, whose exports differ in name, birth date or sex."
        yield from map(str, preview.problems[:_MAX_REPORTED_PROBLEMS])
        if omitted_count := len(preview.problems[_MAX_REPORTED_PROBLEMS:]):
            yield f"The sheet has {format_count(omitted_count, 'more problem')}."

    def _list_rows_without_scan(self) -> list[int]:
        def has_scan(patient: Patient, row: ParsedRow) -> bool:
            return any(
                (not row.day or abs((row.day - day).days) <= self._options.within_days)
                and not (row.eyes and eyes.isdisjoint(row.eyes))
                for day, eyes in self._records.get_scanned_eyes(patient.key).items()
            ) or not (row.day or row.eyes)

        return [row.row_number for patient, row in self.preview.matched_rows if not has_scan(patient, row)]


def _compute_years(patient: Patient, day: date) -> dict[str, object]:
    metadata: dict[str, object] = {}
    if (birth_date := patient.birth_date or patient.birth_estimate) and birth_date < day:
        metadata |= {"age": count_completed_years(birth_date, day), "age_estimated": not patient.birth_date}
    if patient.diabetes_onset and patient.diabetes_onset <= day:
        metadata["diabetes_years"] = (day - patient.diabetes_onset) / YEAR
        metadata["diabetes_years_estimated"] = patient.diabetes_onset_estimated
    return metadata


def _get_stated_years(rows: Sequence[ParsedRow]) -> dict[str, object]:
    """For an undated scan, use the age and the duration that the undated rows agree on."""
    metadata: dict[str, object] = {}
    for name, field, convert in (
        ("age", ClinicalField.AGE, int),
        ("diabetes_years", ClinicalField.DURATION, float),
    ):
        years = {
            value.value for row in rows if not row.day for value in row.field_values if value.field is field
        }
        if len(years) == 1:
            metadata |= {name: convert(years.pop()), f"{name}_estimated": True}
    return metadata


def _get_visit_metadata(visit: Visit, eye: Eye | None) -> Mapping[str, object]:
    if eye is None:
        return {"hba1c_percent": visit.hba1c_percent}
    findings = visit.get_findings(eye)
    names = ("diagnosis", "severity", "logmar", "dme", "dril", "erm", "vmt", "lens")
    return {name: getattr(findings, name) for name in names} | {
        "hba1c_percent": visit.hba1c_percent,
        "acuity_entered": findings.acuity_text,
        "treatments": "+".join(sorted({treatment.kind for treatment in findings.treatments})),
    }


def _format_history(patient: Patient, visits: Sequence[Visit], eye: Eye, first_scan_day: date) -> str | None:
    records = [
        make_treatment_record(patient, eye, visit.day, (visit.day - first_scan_day).days, treatment)
        for visit in visits
        for treatment in visit.get_findings(eye).treatments
    ]
    return format_histories(records).get((patient.key, eye))
