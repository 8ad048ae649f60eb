"""Merging of a sheet's values into a patient record: name, sex, birth date and diabetes onset."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date, timedelta
from functools import reduce

from octdr_desktop.domain import Identity
from octdr_desktop.library.clinical.column_mapping import ClinicalField
from octdr_desktop.library.clinical.date_range import YEAR, DateRange
from octdr_desktop.library.clinical.options import SheetProblemError
from octdr_desktop.library.clinical.row_parser import FieldValue, ParsedRow, require_unique_value
from octdr_desktop.library.clinical.visit_updates import ScanTimeline
from octdr_desktop.library.identity import is_same_name
from octdr_desktop.library.records import ONSET_TOLERANCE, Patient

_DateConstraints = list[tuple[int, DateRange]]

_AGE_TOLERANCE = YEAR
"""Ages are often calculated from the year of birth alone."""
_CHECK_ID_REMEDY = "Check the ID, then correct the sheet or the patient's record"


def merge_patient_fields(
    patient: Patient, aliases: Sequence[Identity], rows: Sequence[ParsedRow], timeline: ScanTimeline
) -> Patient:
    """Return the updated patient.

    A missing name, birth date or sex is filled in. A different one may be another person's, and is an error.
    """
    names = _list_field_values(rows, ClinicalField.NAME)
    name = patient.name or (names[0].value if names else None)
    for field_value in names:
        if not any(
            known_name and is_same_name(known_name, field_value.value)
            for known_name in (name, *(alias.name for alias in aliases))
        ):
            if patient.name is None:
                require_unique_value([names[0], field_value], "name")
            raise _make_conflict_error(patient, field_value.row_number, "name", field_value.value, name)
    sexes = _list_field_values(rows, ClinicalField.SEX)
    sex = require_unique_value(sexes, "sex")
    if sex and patient.sex and sex != patient.sex:
        raise _make_conflict_error(patient, sexes[0].row_number, "sex", sex, patient.sex)
    patient = _merge_birth(replace(patient, name=name, sex=patient.sex or sex), rows, timeline)
    return _merge_onset(patient, rows, timeline)


def _merge_birth(patient: Patient, rows: Sequence[ParsedRow], timeline: ScanTimeline) -> Patient:
    exact_values, constraints = _partition_dates(rows, ClinicalField.BIRTH_DATE)
    birth_date = require_unique_value(exact_values, "birth date")
    if birth_date and patient.birth_date and birth_date != patient.birth_date:
        raise _make_conflict_error(
            patient, exact_values[0].row_number, "birth date", birth_date, patient.birth_date
        )
    birth_date = birth_date or patient.birth_date
    constraints += _derive_constraints(
        rows, ClinicalField.AGE, timeline, is_date_known=birth_date is not None
    )
    if birth_date:
        _check_constraints(
            constraints,
            birth_date,
            _AGE_TOLERANCE,
            f"The age or year of birth does not fit the birth date {birth_date}",
        )
        return replace(patient, birth_date=birth_date)
    if constraints:
        date_range = _intersect_constraints(constraints, _AGE_TOLERANCE, "ages")
        return replace(patient, birth_estimate=_estimate_date(date_range, patient.birth_estimate))
    return patient


def _merge_onset(patient: Patient, rows: Sequence[ParsedRow], timeline: ScanTimeline) -> Patient:
    exact_values, constraints = _partition_dates(rows, ClinicalField.ONSET)
    birth_date = patient.birth_date or patient.birth_estimate
    onset = require_unique_value(exact_values, "onset of diabetes")
    if onset is None and not patient.diabetes_onset_estimated:
        onset = patient.diabetes_onset
    constraints += _derive_constraints(
        rows, ClinicalField.DURATION, timeline, is_date_known=onset is not None
    )
    for age in _list_field_values(rows, ClinicalField.AGE_AT_ONSET):
        if birth_date is None:
            raise SheetProblemError(
                [age.row_number], "An age at onset needs an age or a birth date", "Add one"
            )
        constraints.append(
            (age.row_number, DateRange(birth_date + age.value * YEAR, birth_date + (age.value + 1) * YEAR))
        )
    if onset:
        _check_constraints(
            constraints, onset, ONSET_TOLERANCE, f"The diabetes duration does not fit the onset on {onset}"
        )
        patient = replace(patient, diabetes_onset=onset, diabetes_onset_estimated=False)
    elif constraints:
        date_range = _intersect_constraints(constraints, ONSET_TOLERANCE, "diabetes durations")
        # A scan within the onset range is assumed to follow the onset, so that it has a diabetes duration.
        scan_days = [day for day in timeline.eyes_by_day if not date_range.compute_distance(day)]
        estimate = min([_estimate_date(date_range, patient.diabetes_onset), *scan_days])
        patient = replace(patient, diabetes_onset=estimate, diabetes_onset_estimated=True)
    are_dates_exact = patient.birth_date and not patient.diabetes_onset_estimated
    if (
        birth_date
        and patient.diabetes_onset
        and patient.diabetes_onset < birth_date - (0 if are_dates_exact else 1) * YEAR
    ):
        row_numbers = (parsed_row.row_number for parsed_row in rows)
        raise SheetProblemError(
            row_numbers, "The diabetes would have begun before birth", "Correct the onset or the age"
        )
    return patient


def _list_field_values(rows: Sequence[ParsedRow], field: ClinicalField) -> list[FieldValue]:
    return [
        field_value
        for parsed_row in rows
        for field_value in parsed_row.field_values
        if field_value.field is field
    ]


def _partition_dates(
    rows: Sequence[ParsedRow], field: ClinicalField
) -> tuple[list[FieldValue], _DateConstraints]:
    """Return the exact dates, and the date ranges of values that give only a month or a year."""
    field_values = _list_field_values(rows, field)
    exact_values = [
        replace(field_value, value=field_value.value.exact_date)
        for field_value in field_values
        if field_value.value.exact_date
    ]
    return exact_values, [
        (field_value.row_number, field_value.value)
        for field_value in field_values
        if not field_value.value.exact_date
    ]


def _derive_constraints(
    rows: Sequence[ParsedRow], field: ClinicalField, timeline: ScanTimeline, is_date_known: bool
) -> _DateConstraints:
    """Convert ages or durations to ranges for the date of birth or onset.

    If that date is already known, a value need only have been true on some day since the first visit.
    """
    make_range = DateRange.from_age if field is ClinicalField.AGE else DateRange.from_duration
    visit_days = [*timeline.eyes_by_day, *(parsed_row.day for parsed_row in rows if parsed_row.day)]
    constraints = []
    for parsed_row in rows:
        for field_value in _list_field_values([parsed_row], field):
            if visit_days or not is_date_known:
                days = [min(visit_days), date.today()] if is_date_known else timeline.resolve_days(parsed_row)
                constraints.append((parsed_row.row_number, make_range(field_value.value, days[0], days[-1])))
    return constraints


def _check_constraints(constraints: _DateConstraints, day: date, tolerance: timedelta, cause: str) -> None:
    if rows := [
        row_number for row_number, date_range in constraints if date_range.compute_distance(day) > tolerance
    ]:
        raise SheetProblemError(rows, cause, _CHECK_ID_REMEDY)


def _intersect_constraints(
    constraints: _DateConstraints, tolerance: timedelta, description: str
) -> DateRange:
    date_range = reduce(DateRange.intersect, (date_range for _, date_range in constraints))
    if date_range.earliest - date_range.latest > tolerance:
        raise SheetProblemError(
            (
                row_number
                for row_number, constraint in constraints
                if constraint.earliest == date_range.earliest or constraint.latest == date_range.latest
            ),
            f"The {description} do not fit each other and the dates of the visits",
            "Give each as it was on the day of its row, or on one row only",
        )
    return date_range


def _estimate_date(date_range: DateRange, current_estimate: date | None) -> date:
    """Return the range's midpoint, or `current_estimate` if it is in range, so that no precision is lost."""
    return (
        current_estimate
        if current_estimate and not date_range.compute_distance(current_estimate)
        else min(date_range.midpoint, date.today())
    )


def _make_conflict_error(
    patient: Patient, row_number: int, label: str, value: object, stored: object
) -> SheetProblemError:
    cause = f"The {label} is {value}, but the record of patient {patient.patient_id} has {stored}"
    return SheetProblemError([row_number], cause, _CHECK_ID_REMEDY)
