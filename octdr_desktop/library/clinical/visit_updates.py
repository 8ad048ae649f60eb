"""Merging of a sheet's values into a patient's visits, including the visits of scans on nearby days."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from itertools import product
from typing import Any

from octdr_desktop.domain import Eye
from octdr_desktop.domain.parameters import Parameter
from octdr_desktop.library.clinical.column_mapping import PER_EYE_FIELDS, ClinicalField
from octdr_desktop.library.clinical.dme import combine_dme
from octdr_desktop.library.clinical.options import EyeRule, SheetOptions, SheetProblemError, UndatedRule
from octdr_desktop.library.clinical.row_parser import FieldValue, ParsedRow, require_unique_value
from octdr_desktop.library.clinical.treatment_updates import merge_treatment, remove_misread_treatments
from octdr_desktop.library.records import Diagnosis, DmeStatus, Visit
from octdr_desktop.readers.tables import CellError

_VisitFieldKey = tuple[date, ClinicalField, Eye | None]
_FINDINGS_ATTRIBUTES = {
    ClinicalField.ACUITY: "acuity",
    ClinicalField.DME: "dme",
    ClinicalField.DRIL: "dril",
    ClinicalField.ERM: "erm",
    ClinicalField.VMT: "vmt",
    ClinicalField.LENS: "lens",
}
_COPYABLE_FIELDS = (ClinicalField.HBA1C, ClinicalField.DIAGNOSIS, *_FINDINGS_ATTRIBUTES)


@dataclass(frozen=True)
class ScanTimeline:
    """One patient's scan days, which resolve rows that have no date or no eye."""

    eyes_by_day: Mapping[date, set[Eye]]
    options: SheetOptions

    def resolve_days(self, row: ParsedRow) -> list[date]:
        """Return the days to which the row applies, in order, or raise `SheetProblemError`."""
        days, rule = sorted(self.eyes_by_day), self.options.undated
        if row.day:
            return [row.day]
        if not days:
            raise SheetProblemError(
                [row.row_number],
                "The row has no date, and the patient has no scan whose date could be used",
                f"Add a visit date, give {Parameter.VISIT_DATE}, or import the scans first",
            )
        anchor = days[-1] if rule == UndatedRule.LATEST else days[0]
        nearby = [day for day in days if rule == UndatedRule.ALL or self.is_within_window(day, anchor)]
        if rule is None and nearby != days:
            raise SheetProblemError(
                [row.row_number],
                f"The row has no date, and the patient was scanned from {days[0]} to {days[-1]}",
                f"Add a visit date, or give {Parameter.UNDATED} first, latest or all",
            )
        return nearby

    def is_within_window(self, day: date, other_day: date) -> bool:
        return abs((day - other_day).days) <= self.options.within_days

    def resolve_eyes(self, field_value: FieldValue) -> Sequence[Eye | None]:
        """Return the eyes to which the value applies, or `[None]` for a field of the patient."""
        if field_value.eye or field_value.field not in PER_EYE_FIELDS:
            return [field_value.eye]
        is_note = field_value.field is ClinicalField.NOTES
        return self.resolve_missing_eye(field_value.row_number, field_value.field, defaults_to_both=is_note)

    def resolve_missing_eye(self, row_number: int, label: str, defaults_to_both: bool = False) -> list[Eye]:
        """Apply `options.eye` to the value called `label`, or raise `SheetProblemError`."""
        rule = self.options.eye
        if rule in (EyeRule.OD, EyeRule.OS):
            return [Eye(rule)]
        scanned_eyes = {eye for eyes in self.eyes_by_day.values() for eye in eyes}
        if rule == EyeRule.SCANNED and len(scanned_eyes) == 1:
            return list(scanned_eyes)
        if rule == EyeRule.BOTH or defaults_to_both:
            return list(Eye)
        cause = f"No eye is specified for the {label}"
        if rule == EyeRule.SCANNED:
            raise SheetProblemError(
                [row_number], f"{cause}, and {len(scanned_eyes)} were scanned", "Add a column 'Eye'"
            )
        # A grade without an eye is commonly that of the worse eye, so it is not applied to both by default.
        raise SheetProblemError(
            [row_number], cause, f"Add a column 'Eye', or give {Parameter.EYE} scanned, both, OD or OS"
        )


def merge_visit_fields(
    patient_key: int, stored_visits: Sequence[Visit], rows: Sequence[ParsedRow], timeline: ScanTimeline
) -> tuple[list[Visit], dict[date, set[date]]]:
    """Return the changed visits, and for each scan day the nearby days from which values were copied."""
    before = {visit.day: visit for visit in stored_visits}
    after = dict(before)
    values_by_key = _group_field_values(rows, timeline)
    for row in rows:
        with suppress(SheetProblemError):  # Without a day, nothing was stored from the row.
            _remove_misread_row_treatments(after, row, values_by_key, timeline)
    # Apply each diagnosis before its severity.
    for (day, field, eye), field_values in sorted(
        values_by_key.items(), key=lambda item: item[0][1] is ClinicalField.SEVERITY
    ):
        visit = after.get(day) or Visit(patient_key, day)
        if field in (ClinicalField.TREATMENT, ClinicalField.NOTES):
            values = [field_value.value for field_value in field_values]
        elif field is ClinicalField.PLAN:
            values = ["; ".join(dict.fromkeys(field_value.value for field_value in field_values))]
        elif field is ClinicalField.DME:
            values = [_combine_dme_values(field_values)]
        else:
            values = [require_unique_value(field_values, " ".join(filter(None, (eye, field, f"on {day}"))))]
        for value in values:
            visit = _with_visit_value(visit, field, eye, value)
        after[day] = visit
    source_days = defaultdict(set)
    for scan_day, (day, field, eye) in _find_nearby_values(values_by_key, timeline):
        scan_value = _get_visit_value(after[scan_day], field, eye)
        # A value entered for the scan's own day is retained. A value copied earlier follows its source.
        was_copied = day in before and scan_value == _get_visit_value(before[day], field, eye)
        if scan_value is None or was_copied:
            source_visit, visit = after[day], after[scan_day]
            visit = _with_visit_value(
                visit, field, eye, _get_visit_value(source_visit, field, eye, with_severity=False)
            )
            if (
                field is ClinicalField.DIAGNOSIS
                and eye
                and (severity := source_visit.get_findings(eye).severity)
            ):
                visit = _with_visit_value(visit, ClinicalField.SEVERITY, eye, severity)
            if visit != after[scan_day]:
                after[scan_day] = visit
                source_days[scan_day].add(day)
    return [visit for day, visit in sorted(after.items()) if visit != before.get(day)], source_days


def _remove_misread_row_treatments(
    visits: dict[date, Visit],
    row: ParsedRow,
    values_by_key: Mapping[_VisitFieldKey, list[FieldValue]],
    timeline: ScanTimeline,
) -> None:
    for cell in row.treatment_cells:
        eyes: Sequence[Eye | None] = cell.context_eyes
        with suppress(SheetProblemError):
            eyes = eyes or timeline.resolve_eyes(FieldValue(row.row_number, ClinicalField.TREATMENT, None))
        for day, eye in product(timeline.resolve_days(row), Eye):
            if (visit := visits.get(day)) and (findings := visit.get_findings(eye)).treatments:
                confirmed = [
                    field_value.value
                    for field_value in values_by_key.get((day, ClinicalField.TREATMENT, eye), ())
                ]
                findings = remove_misread_treatments(findings, eye, cell if eye in eyes else None, confirmed)
                visits[day] = replace(visit, eyes={**visit.eyes, eye: findings})


def _combine_dme_values(field_values: list[FieldValue]) -> DmeStatus | None:
    try:
        return combine_dme(field_value.value for field_value in field_values)
    except CellError as error:
        raise SheetProblemError(
            (field_value.row_number for field_value in field_values), error.cause, error.remedy
        ) from error


def _group_field_values(
    rows: Sequence[ParsedRow], timeline: ScanTimeline
) -> dict[_VisitFieldKey, list[FieldValue]]:
    """Group the visit-level values by day, field and eye."""
    values_by_key = defaultdict(list)
    has_dated_rows = any(row.day for row in rows)
    for row in rows:
        for field_value in row.field_values:
            if field_value.field in PER_EYE_FIELDS or field_value.field is ClinicalField.HBA1C:
                if has_dated_rows and not (row.day or field_value.day):
                    cause = "The row has no date, although other rows of this patient do"
                    raise SheetProblemError([row.row_number], cause, "Type the date on every row")
                days = [field_value.day] if field_value.day else timeline.resolve_days(row)
                if field_value.field is ClinicalField.TREATMENT and len(days) > 1:
                    cause = f"The row has no date, and its treatment could be on any of {len(days)} days"
                    raise SheetProblemError(
                        [row.row_number], cause, f"Add a visit date, or give {Parameter.VISIT_DATE}"
                    )
                for day, eye in product(days, timeline.resolve_eyes(field_value)):
                    values_by_key[day, field_value.field, eye].append(field_value)
    return values_by_key


def _find_nearby_values(
    values_by_key: Mapping[_VisitFieldKey, object], timeline: ScanTimeline
) -> Iterator[tuple[date, _VisitFieldKey]]:
    """Yield each scan day with the key of the nearest value that the sheet lacks for that day.

    Of two equally near days, the earlier is used.
    """
    for scan_day, eyes in timeline.eyes_by_day.items():
        nearest: dict[tuple[ClinicalField, Eye | None], date] = {}
        nearby = (
            key
            for key in values_by_key
            if key[1] in _COPYABLE_FIELDS and timeline.is_within_window(key[0], scan_day)
        )
        for day, field, eye in sorted(nearby, key=lambda key: (abs(key[0] - scan_day), key[0])):
            if eye is None or eye in eyes:
                nearest.setdefault((field, eye), day)
        yield from (
            (scan_day, (day, *field_and_eye)) for field_and_eye, day in nearest.items() if day != scan_day
        )


def _get_visit_value(visit: Visit, field: ClinicalField, eye: Eye | None, with_severity: bool = True) -> Any:
    if eye is None:
        return visit.hba1c_percent
    findings = visit.get_findings(eye)
    if field in _FINDINGS_ATTRIBUTES:
        return getattr(findings, _FINDINGS_ATTRIBUTES[field])
    return (
        (findings.diagnosis, findings.severity)
        if with_severity and findings.diagnosis
        else findings.diagnosis
    )


def _with_visit_value(visit: Visit, field: ClinicalField, eye: Eye | None, value: Any) -> Visit:
    """Return `visit` with one value set. Treatments and notes are appended, to preserve manual entries."""
    if eye is None:
        return replace(visit, hba1c_percent=value)
    findings = visit.get_findings(eye)
    match field:
        case ClinicalField.DIAGNOSIS:
            updated = replace(
                findings, diagnosis=value, severity=findings.severity if value is Diagnosis.NPDR else None
            )
        case ClinicalField.SEVERITY:
            updated = replace(findings, severity=value)
        case ClinicalField.ACUITY:
            # An exported table gives only logMAR, which must not replace the notation of the same acuity.
            is_repeated = findings.acuity == value and (findings.acuity_text or value.is_logmar_entry)
            updated = findings if is_repeated else findings.with_acuity(value)
        case ClinicalField.DRIL | ClinicalField.ERM | ClinicalField.VMT | ClinicalField.LENS:
            updated = replace(findings, **{_FINDINGS_ATTRIBUTES[field]: value})
        case ClinicalField.PLAN:
            updated = replace(findings, plan=value)
        case ClinicalField.TREATMENT:
            updated = replace(findings, treatments=merge_treatment(findings.treatments, value))
        case ClinicalField.DME:
            is_less_specific = value is DmeStatus.PRESENT and findings.dme not in (None, DmeStatus.ABSENT)
            updated = findings if is_less_specific else replace(findings, dme=value)
        case _:
            lines = findings.notes.splitlines()
            updated = findings if value in lines else replace(findings, notes="\n".join((*lines, value)))
    return replace(visit, eyes={**visit.eyes, eye: updated})
