"""`preview_sheet`: compares a clinical sheet with the library and plans the updates, without writing."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import product
from operator import attrgetter
from pathlib import Path

from octdr_desktop.domain.parameters import Parameter
from octdr_desktop.library.clinical.column_mapping import ClinicalField, parse_heading
from octdr_desktop.library.clinical.column_selection import select_columns
from octdr_desktop.library.clinical.options import (
    SheetOptions,
    SheetProblem,
    SheetProblemError,
    format_truncated_list,
)
from octdr_desktop.library.clinical.patient_matching import PatientMatcher
from octdr_desktop.library.clinical.patient_updates import merge_patient_fields
from octdr_desktop.library.clinical.preview import PatientUpdate, SheetPreview
from octdr_desktop.library.clinical.record_source import LibraryRecords, RecordSource
from octdr_desktop.library.clinical.row_parser import ParsedRow, RowParser
from octdr_desktop.library.clinical.variable_reader import VariableReader
from octdr_desktop.library.clinical.variable_updates import merge_variable_values
from octdr_desktop.library.clinical.visit_updates import ScanTimeline, merge_visit_fields
from octdr_desktop.library.library import Library
from octdr_desktop.library.records import Patient
from octdr_desktop.library.variables.definitions import PatientValues, Variable
from octdr_desktop.readers.tables import SheetError, read_sheet, tokenize

DEFAULT_OPTIONS = SheetOptions()
_MATCHED_IDS_NOTE = "IDs that are matched despite a different spelling"
UNKNOWN_PATIENTS_NOTE = (
    "Skipped because they are not in the library "
    f"(import their scans first, or give {Parameter.ADD_PATIENTS})"
)
_UNDATED_ROWS_NOTE = "Rows without a date are assigned to the day of the scan, for"
_COPIED_VALUES_NOTE = "Scans whose missing values are copied from a nearby visit"
_UNRECORDED_TREATMENTS_NOTE = "Stored as notes, because they do not clearly state that a treatment was given"
_VOIDED_SIGN_OFFS_NOTE = "Visits whose scans lose their sign-off, because the findings change"
_SCANS_WITHOUT_VALUE_NOTE = "Scans that have no value of '{0.name}', which is recorded {0.level.description}"
_UNGRADED_SCANS_NOTE = f"Scans that still have no diagnosis ({Parameter.WITHIN_DAYS} widens the search)"


def preview_sheet(
    library: Library, path: Path | str, options: SheetOptions = DEFAULT_OPTIONS
) -> SheetPreview:
    """Return the planned changes. Invalid cells are reported in `problems`.

    Raise `SheetError` if the table or its columns cannot be identified.
    """
    return plan_sheet(LibraryRecords(library), Path(path), options)


def plan_sheet(source: RecordSource, path: Path, options: SheetOptions) -> SheetPreview:
    """Like `preview_sheet`, for any `source`."""
    stored_variables = source.list_variables()
    stored_names = [variable.name for variable in stored_variables]
    overridden_headings = {tokenize(heading) for heading in (*options.columns, *options.keep, *stored_names)}
    sheet = read_sheet(
        path,
        lambda heading: parse_heading(heading) is not None or tokenize(heading) in overridden_headings,
        worksheet=options.worksheet,
        encoding=options.encoding,
    )
    if not sheet.rows:
        raise SheetError("The table has a header but no rows", "Choose the filled-in sheet", path)
    mappings, selections = select_columns(sheet, options, stored_names)
    parser = RowParser(sheet, mappings, options)
    reader = VariableReader(sheet, parser.parse_rows(), source, options)
    for selection in selections:
        reader.read_variable(selection)
    has_grades = any(mapping.field is ClinicalField.DIAGNOSIS for mapping in mappings.values())
    planner = _UpdatePlanner(source, options, has_grades, dict.fromkeys(reader.variables_by_column.values()))
    column_problems = (*parser.column_problems, *reader.column_problems)
    if not column_problems:
        planner.plan_updates([row for row in reader.complete_rows() if row.has_data])
    return SheetPreview(
        path,
        {column: mappings.get(column) for column in sheet.columns if any(row[column] for row in sheet.rows)},
        tuple(planner.updates),
        tuple(sorted((*column_problems, *planner.problems), key=lambda problem: problem.rows)),
        (*(_format_note(note, items) for note, items in planner.items_by_note.items()), *reader.notes),
        tuple(planner.items_by_note.get(UNKNOWN_PATIENTS_NOTE, ())),
        sheet.encoding,
        tuple(planner.items_by_note.get(_UNRECORDED_TREATMENTS_NOTE, ())),
        reader.variables_by_column,
        tuple(stored_variables),
        tuple(planner.matched_rows),
        tuple(planner.unknown_rows),
        tuple(
            column for selection in selections if selection.is_named for column in selection.eyes_by_column
        ),
    )


def _format_note(note: str, items: list[str]) -> str:
    """Unrecorded treatments are listed in full, since the user must review each one."""
    text = ", ".join(items) if note is _UNRECORDED_TREATMENTS_NOTE else format_truncated_list(items)
    return f"{note}: {text}."


class _UpdatePlanner:
    """Accumulates the updates, problems and notes of one sheet, patient by patient."""

    def __init__(
        self, source: RecordSource, options: SheetOptions, has_grades: bool, variables: Collection[Variable]
    ) -> None:
        self._source, self._options, self._has_grades = source, options, has_grades
        self._variables = variables
        self.matched_rows: list[tuple[Patient, ParsedRow]] = []
        self.unknown_rows: list[int] = []
        self.updates: list[PatientUpdate] = []
        self.problems: list[SheetProblem] = []
        self.items_by_note: dict[str, list[str]] = defaultdict(list)

    def plan_updates(self, rows: Sequence[ParsedRow]) -> None:
        rows_by_id = defaultdict(list)
        for row in rows:
            rows_by_id[row.patient_id].append(row)
        self.problems += [problem for row in rows_by_id.pop("", []) for problem in row.problems]
        matcher = PatientMatcher(self._source, rows_by_id)
        rows_by_patient: dict[Patient, list[ParsedRow]] = defaultdict(list)
        for sheet_id, patient_rows in rows_by_id.items():
            try:
                patient = matcher.find_patient(sheet_id, [row.row_number for row in patient_rows])
            except SheetProblemError as error:
                self.problems.append(error.problem)
                continue
            if patient and patient.patient_id != sheet_id:
                self.items_by_note[_MATCHED_IDS_NOTE].append(f"{sheet_id} as {patient.patient_id}")
            if patient or self._options.add_patients:
                rows_by_patient[patient or Patient(0, sheet_id, "")] += patient_rows
            else:
                self.items_by_note[UNKNOWN_PATIENTS_NOTE].append(sheet_id)
                self.unknown_rows += [row.row_number for row in patient_rows]
        for patient, patient_rows in rows_by_patient.items():
            if problems := [problem for row in patient_rows for problem in row.problems]:
                self.problems += problems
                continue
            try:
                self._plan_patient(patient, patient_rows)
                self.matched_rows += [(patient, row) for row in patient_rows]
            except SheetProblemError as error:
                self.problems.append(error.problem)

    def _plan_patient(self, patient: Patient, rows: Sequence[ParsedRow]) -> None:
        source, patient_id = self._source, patient.patient_id
        if len(spellings := {row.patient_id for row in rows}) > 1:
            raise SheetProblemError(
                (row.row_number for row in rows),
                f"The IDs {format_truncated_list(sorted(spellings))} could each be patient {patient_id}",
                f"Spell the ID as {patient_id}",
            )
        eyes_by_day, stored_visits = source.get_scanned_eyes(patient.key), source.list_visits(patient.key)
        # Another process may move a scan between the two queries.
        timeline = ScanTimeline(
            {visit.day: eyes_by_day[visit.day] for visit in stored_visits if visit.day in eyes_by_day},
            self._options,
        )
        aliases = [
            identity for owner, identity in source.list_aliases(patient_id) if owner.key == patient.key
        ]
        updated_patient = merge_patient_fields(patient, aliases, rows, timeline)
        visits, source_days_by_scan_day = merge_visit_fields(patient.key, stored_visits, rows, timeline)
        stored_values = source.get_values(patient.key)
        values, value_source_days = merge_variable_values(stored_values, rows, timeline)
        days = [*timeline.eyes_by_day, *(row.day for row in rows if row.day)]
        if updated_patient.birth_date and days and min(days) < updated_patient.birth_date:
            cause = f"The birth date {updated_patient.birth_date} is after the visit of {min(days)}"
            raise SheetProblemError((row.row_number for row in rows), cause, "Correct the date")
        if visits or values or updated_patient != patient or not patient.key:
            self.updates.append(
                PatientUpdate(
                    patient if patient.key else None,
                    updated_patient,
                    tuple(stored_visits),
                    tuple(visits),
                    stored_values,
                    values,
                )
            )
        has_new_estimate = updated_patient.birth_estimate != patient.birth_estimate or (
            updated_patient.diabetes_onset_estimated
            and updated_patient.diabetes_onset != patient.diabetes_onset
        )
        if (
            (visits or has_new_estimate or any(key.day for key in values))
            and eyes_by_day
            and not any(map(_is_dated, rows))
        ):
            self.items_by_note[_UNDATED_ROWS_NOTE].append(patient_id)
        for row in rows:
            for cell in filter(attrgetter("note"), row.treatment_cells):
                self.items_by_note[_UNRECORDED_TREATMENTS_NOTE].append(
                    f"'{cell.text}' (row {row.row_number})"
                )
        for day in sorted({*source_days_by_scan_day, *value_source_days}):
            source_days = source_days_by_scan_day.get(day, set()) | value_source_days.get(day, set())
            self.items_by_note[_COPIED_VALUES_NOTE].append(
                f"{patient_id} on {day} from {' and '.join(map(str, sorted(source_days)))}"
            )
        for day, visit in {visit.day: visit for visit in (*stored_visits, *visits)}.items():
            for eye in sorted(timeline.eyes_by_day.get(day, ())):
                if self._has_grades and visit.get_findings(eye).diagnosis is None:
                    self.items_by_note[_UNGRADED_SCANS_NOTE].append(f"{patient_id} {eye} on {day}")
        for visit in filter(source.count_outdated_sign_offs, visits):
            self.items_by_note[_VOIDED_SIGN_OFFS_NOTE].append(f"{patient_id} on {visit.day}")
        self._note_scans_without_value(patient_id, {**stored_values, **values}, timeline)

    def _note_scans_without_value(
        self, patient_id: str, values: PatientValues, timeline: ScanTimeline
    ) -> None:
        for day, eyes in timeline.eyes_by_day.items():
            for eye, variable in product(sorted(eyes), self._variables):
                if variable.make_key(eye, day) not in values:
                    note = _SCANS_WITHOUT_VALUE_NOTE.format(variable)
                    self.items_by_note[note].append(f"{patient_id} {eye} on {day}")


def _is_dated(row: ParsedRow) -> bool:
    return bool(row.day or (row.field_values and all(field_value.day for field_value in row.field_values)))
