"""Parsing of the rows of a clinical sheet into typed values, without access to the library."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any, NamedTuple

from octdr_desktop.domain import Eye
from octdr_desktop.domain.parameters import Parameter
from octdr_desktop.library.clinical import cell_parsers
from octdr_desktop.library.clinical.acuity import AcuityScale, parse_acuity
from octdr_desktop.library.clinical.column_mapping import (
    PER_EYE_FIELDS,
    TREATMENT_KINDS,
    TREATMENT_QUALIFIERS,
    ClinicalField,
    ColumnMapping,
)
from octdr_desktop.library.clinical.date_range import MAX_AGE_YEARS, parse_date_range, parse_years
from octdr_desktop.library.clinical.diagnoses import parse_diagnoses, parse_dme_answers
from octdr_desktop.library.clinical.findings import FLAG_FIELDS, find_plan_eyes, parse_flag, parse_lens_status
from octdr_desktop.library.clinical.laterality import Eyes, require_matching_eye, split_by_eye
from octdr_desktop.library.clinical.options import SheetOptions, SheetProblem, SheetProblemError
from octdr_desktop.library.clinical.treatment_columns import (
    TreatmentCell,
    TreatmentColumnReader,
    reconcile_cells,
)
from octdr_desktop.library.records import TreatmentKind, format_field_value
from octdr_desktop.library.variables.definitions import Variable
from octdr_desktop.readers import DateOrder
from octdr_desktop.readers.demographics import format_person_name
from octdr_desktop.readers.tables import CellError, Sheet, SheetColumn, SheetRow, infer_date_order, is_missing
from octdr_desktop.readers.tables.dates import has_short_year
from octdr_desktop.readers.tables.values import normalize_digits

MISSING_ID_CAUSE, MISSING_ID_REMEDY = "The row has no patient ID", "Type the ID on every row"
_DATE_FIELDS = (
    ClinicalField.BIRTH_DATE,
    ClinicalField.ONSET,
    ClinicalField.VISIT_DATE,
    ClinicalField.TREATMENT_DATE,
)
_NAME_PART_FIELDS = (ClinicalField.FAMILY_NAME, ClinicalField.GIVEN_NAME)
_AGE_AND_SEX = re.compile(r"[ /,-]{0,9}\b(m|f|male|female)\b[ /,-]*|(?<=\d)([mf])$", re.IGNORECASE)
# Other code pages read as cp1252 give symbols, runs of accented letters, or accented capitals inside a word.
_MISDECODED_NAME = re.compile(
    r"[¡-©«-³µ¶\xb8¹»-¿×÷ƒŸ\u02c6\u02dc\u201a\u2020-\u2122]|[À-ÿ]{4}|[a-z][À-ÞŠŒŽ][a-z]"
)
_SCIENTIFIC_NOTATION = re.compile(r"\d[.,]\d+e\+\d+", re.IGNORECASE)
_ACUITY_TOLERANCE_LOGMAR, _HBA1C_TOLERANCE_PERCENT = 0.11, 0.2


@dataclass(frozen=True, slots=True)
class FieldValue:
    """One typed value from one row."""

    row_number: int
    field: ClinicalField
    value: Any
    eye: Eye | None = None
    day: date | None = None
    """Set only for a treatment that has its own date column."""


class VariableCell(NamedTuple):
    variable: Variable
    value: str
    eyes: Eyes
    """Of its column, or else of its row."""


@dataclass(frozen=True)
class ParsedRow:
    """The values and problems of one row. `day` is the visit date."""

    row_number: int
    patient_id: str
    day: date | None
    field_values: tuple[FieldValue, ...]
    problems: tuple[SheetProblem, ...]
    treatment_cells: tuple[TreatmentCell, ...] = ()
    eyes: Eyes = ()
    variable_cells: tuple[VariableCell, ...] = ()

    @property
    def has_data(self) -> bool:
        """False for a row such as a footnote."""
        has_treatments = self.patient_id and self.treatment_cells
        return bool(self.field_values or self.problems or self.variable_cells or has_treatments)


class RowParser:
    """Parses the rows of one sheet. Problems that affect a whole column are in `column_problems`."""

    def __init__(
        self, sheet: Sheet, mappings: Mapping[SheetColumn, ColumnMapping], options: SheetOptions
    ) -> None:
        self._sheet, self._options, self._today = sheet, options, date.today()
        # The eye is parsed first, and a severity after the diagnosis that it qualifies. Of two columns for
        # one value, the one in the library's unit is parsed first and takes precedence.
        self._mappings = sorted(
            mappings.items(),
            key=lambda item: (
                item[1].field is not ClinicalField.EYE,
                item[1].field is ClinicalField.SEVERITY,
                item[1].unit not in ("logmar", "%"),
            ),
        )
        self._treatment_reader = TreatmentColumnReader(sheet, mappings)
        self._date_orders: dict[SheetColumn, DateOrder | None] = {}
        self.column_problems: list[SheetProblem] = []
        for column, mapping in mappings.items():
            if mapping.field in _DATE_FIELDS:
                texts = (row[column] for row in sheet.rows)
                try:
                    self._date_orders[column] = infer_date_order(
                        texts, options.date_order, bool(sheet.worksheet)
                    )
                except CellError as error:
                    self.column_problems.append(SheetProblem((), error.cause, error.remedy, str(column)))

    def parse_rows(self) -> list[ParsedRow]:
        return list(map(self._parse_row, self._sheet.rows))

    def _parse_row(self, row: SheetRow) -> ParsedRow:
        row_values: list[FieldValue] = []
        problems, treatment_cells = [], []
        for column, mapping in self._mappings:
            text = row[column]
            if self._is_skipped(text, column, mapping.field):
                continue
            if (
                mapping.field is ClinicalField.SEVERITY
                and _has_diagnosis(mapping.eye, row_values)
                and cell_parsers.is_qualifier_only(text)
            ):
                continue
            row_eyes = next(
                (field_value.value for field_value in row_values if field_value.field is ClinicalField.EYE),
                (),
            )
            eyes = (mapping.eye,) if mapping.eye else row_eyes
            try:
                if mapping.field in TREATMENT_KINDS:
                    treatment_cells.append(self._treatment_reader.read_cell(text, column, mapping, eyes))
                    continue
                if mapping.field is ClinicalField.PLAN:
                    row_values += self._make_plan_values(row, text, eyes)
                    continue
                cell_values = list(self._parse_cell(text, column, mapping))
                require_matching_eye(
                    text, tuple(eye for *_, named_eyes in cell_values for eye in named_eyes), eyes
                )
                for field, value, cell_eyes in cell_values:
                    for field_value in _make_field_values(row, field, value, cell_eyes or eyes):
                        if value is not None and not _is_duplicate_measurement(field_value, row_values):
                            row_values.append(field_value)
            except CellError as error:
                problems.append(SheetProblem((row.number,), error.cause, error.remedy, str(column)))
        treatment_cells = reconcile_cells(treatment_cells)
        for cell in treatment_cells:
            try:
                row_values += self._make_treatment_values(row, cell)
            except CellError as error:
                problems.append(SheetProblem((row.number,), error.cause, error.remedy, str(cell.column)))
        values_by_field = {field_value.field: field_value.value for field_value in row_values}
        row_keys = (ClinicalField.PATIENT_ID, ClinicalField.EYE, ClinicalField.VISIT_DATE, *_NAME_PART_FIELDS)
        field_values = [field_value for field_value in row_values if field_value.field not in row_keys]
        if name := format_person_name(
            values_by_field.get(ClinicalField.FAMILY_NAME), values_by_field.get(ClinicalField.GIVEN_NAME)
        ):
            field_values.insert(0, FieldValue(row.number, ClinicalField.NAME, name))
        if field_values and ClinicalField.PATIENT_ID not in values_by_field and not problems:
            problems.append(SheetProblem((row.number,), MISSING_ID_CAUSE, MISSING_ID_REMEDY))
        day = values_by_field.get(ClinicalField.VISIT_DATE, self._options.visit_date)
        patient_id = values_by_field.get(ClinicalField.PATIENT_ID, "")
        row_eyes = values_by_field.get(ClinicalField.EYE, ())
        return ParsedRow(
            row.number,
            patient_id,
            day,
            tuple(field_values),
            tuple(problems),
            tuple(treatment_cells),
            row_eyes,
        )

    def _is_skipped(self, text: str, column: SheetColumn, field: ClinicalField) -> bool:
        if field in TREATMENT_KINDS:
            return self._treatment_reader.is_blank(text, column)
        return field in TREATMENT_QUALIFIERS or (
            is_missing(text) and not (field in _NAME_PART_FIELDS and text.istitle())
        )

    def _make_plan_values(self, row: SheetRow, text: str, context_eyes: Eyes) -> list[FieldValue]:
        """A plan whose eye is unknown or contradicted is stored as a note, so that no report prints it
        as one.
        """
        plan, named_eyes = " ".join(text.split()), find_plan_eyes(text)
        eyes = tuple(eye for eye in named_eyes or context_eyes if eye in (context_eyes or Eye))
        if eyes or (self._options.eye and not named_eyes):
            return _make_field_values(row, ClinicalField.PLAN, plan, eyes)
        return _make_field_values(row, ClinicalField.NOTES, f"Plan: {plan}", context_eyes)

    def _make_treatment_values(self, row: SheetRow, cell: TreatmentCell) -> Iterator[FieldValue]:
        if cell.note:
            yield from _make_field_values(row, ClinicalField.NOTES, cell.note, cell.context_eyes)
        for given in cell.given or ():
            day = self._read_treatment_day(row, given.treatment.kind)
            eyes = self._restrict_to_treated_eyes(row, given.treatment.kind, given.eyes or cell.context_eyes)
            yield from _make_field_values(row, ClinicalField.TREATMENT, given.treatment, eyes, day)

    def _find_qualifier_columns(
        self, row: SheetRow, field: ClinicalField, kind: TreatmentKind
    ) -> list[SheetColumn]:
        return [
            column
            for column, mapping in self._mappings
            if mapping.field is field and mapping.term in ("", kind) and not is_missing(row[column])
        ]

    def _restrict_to_treated_eyes(self, row: SheetRow, kind: TreatmentKind, eyes: Eyes) -> Eyes:
        for column in self._find_qualifier_columns(row, ClinicalField.TREATED_EYE, kind):
            treated_eyes = cell_parsers.parse_eyes(row[column])
            require_matching_eye(f"{column.heading}: {row[column]}", treated_eyes, eyes)
            eyes = tuple(eye for eye in treated_eyes if eye in (eyes or Eye))
        return eyes

    def _read_treatment_day(self, row: SheetRow, kind: TreatmentKind) -> date | None:
        days: set[date] = {
            self._parse_date_cell(row[column], column, ClinicalField.VISIT_DATE)
            for column in self._find_qualifier_columns(row, ClinicalField.TREATMENT_DATE, kind)
            if column in self._date_orders
        }
        if len(days) > 1:
            raise CellError(f"The {kind} is dated both {min(days)} and {max(days)}", "Correct one of them")
        return days.pop() if days else None

    def _parse_cell(
        self, text: str, column: SheetColumn, mapping: ColumnMapping
    ) -> Iterator[tuple[ClinicalField, Any, Eyes]]:
        """Yield each value of a cell, with the eyes that the cell itself names for it."""
        field, unit = mapping.field, mapping.unit
        if field in (ClinicalField.DIAGNOSIS, ClinicalField.SEVERITY):
            for parsed in parse_diagnoses(text, unit == "icdr"):
                yield ClinicalField.DIAGNOSIS, parsed.diagnosis, parsed.eyes
                yield ClinicalField.SEVERITY, parsed.severity, parsed.eyes
                yield ClinicalField.DME, parsed.dme, parsed.eyes
                yield from ((*finding, parsed.eyes) for finding in parsed.findings)
        elif field in FLAG_FIELDS:
            yield from ((field, parse_flag(part, field), eyes) for eyes, part in split_by_eye(text))
        elif field is ClinicalField.LENS:
            yield from (
                (field, parse_lens_status(part, mapping.term), eyes) for eyes, part in split_by_eye(text)
            )
        elif field is ClinicalField.DME:
            yield from (
                (field, parsed.dme, parsed.eyes) for parsed in parse_dme_answers(text, mapping.term or "DME")
            )
        elif field is ClinicalField.ACUITY:
            # A "Snellen" heading does not give a plain number's scale, as it may mean decimal acuity.
            scale = AcuityScale(unit) if unit and unit != "snellen" else self._options.acuity
            yield from ((field, parse_acuity(part, scale), eyes) for eyes, part in split_by_eye(text))
        elif field is ClinicalField.AGE_AND_SEX:
            if sex := _AGE_AND_SEX.search(text):
                yield ClinicalField.SEX, cell_parsers.parse_sex(sex[1] or sex[2]), ()
            if age := _AGE_AND_SEX.sub("", text):
                yield ClinicalField.AGE, parse_years(age), ()
        else:
            yield field, self._parse_scalar(text, column, mapping), ()

    def _parse_scalar(self, text: str, column: SheetColumn, mapping: ColumnMapping) -> Any:
        match mapping.field:
            case ClinicalField.PATIENT_ID:
                return _parse_patient_id(text)
            case ClinicalField.BIRTH_DATE | ClinicalField.ONSET | ClinicalField.VISIT_DATE:
                return (
                    self._parse_date_cell(text, column, mapping.field)
                    if column in self._date_orders
                    else None
                )
            case ClinicalField.AGE if text == "0":
                raise CellError("An age of 0 is not possible", "Leave the cell empty if the age is unknown")
            case ClinicalField.AGE | ClinicalField.AGE_AT_ONSET | ClinicalField.DURATION:
                return parse_years(text, mapping.unit == "months")
            case ClinicalField.SEX:
                return cell_parsers.parse_sex(text)
            case ClinicalField.EYE:
                return cell_parsers.parse_eyes(text)
            case ClinicalField.HBA1C:
                return cell_parsers.parse_hba1c_percent(text, mapping.unit)
            case ClinicalField.NAME | ClinicalField.FAMILY_NAME | ClinicalField.GIVEN_NAME if (
                self._is_misdecoded(text)
            ):
                raise CellError(
                    f"'{text}' is not a name, so the file's encoding may not be {self._sheet.encoding}",
                    f"Specify {Parameter.ENCODING}, or save the file as 'CSV UTF-8'",
                )
        return text

    def _is_misdecoded(self, name: str) -> bool:
        is_assumed = self._options.encoding is None and self._sheet.encoding == "cp1252"
        return is_assumed and _MISDECODED_NAME.search(name) is not None

    def _parse_date_cell(self, text: str, column: SheetColumn, field: ClinicalField) -> Any:
        date_range = parse_date_range(text, self._date_orders[column], self._today)
        year = date_range.earliest.year
        if (
            field is ClinicalField.BIRTH_DATE
            and has_short_year(text)
            and self._today.year - year + 110 <= MAX_AGE_YEARS
        ):
            raise CellError(
                f"'{text}' could be a birth in {year} or in {year - 100}", "Write the year in full"
            )
        if field is ClinicalField.VISIT_DATE and not (date_range.exact_date and year >= 1990):
            raise CellError(f"'{text}' is not the day of a visit", "Write it as 2024-03-14")
        return date_range.exact_date if field is ClinicalField.VISIT_DATE else date_range


def _parse_patient_id(text: str) -> str:
    if _SCIENTIFIC_NOTATION.fullmatch(text) or (text.startswith("#") and text.endswith(("!", "?"))):
        raise CellError(
            f"Excel has turned an ID into '{text}'", "Format the column as Text and type the IDs again"
        )
    return re.sub(r"^(\d+)\.0$", r"\1", normalize_digits(text).removeprefix("'"))


def _make_field_values(
    row: SheetRow, field: ClinicalField, value: Any, eyes: Eyes, day: date | None = None
) -> list[FieldValue]:
    target_eyes: Sequence[Eye | None] = eyes if eyes and field in PER_EYE_FIELDS else [None]
    return [FieldValue(row.number, field, value, eye, day) for eye in target_eyes]


def _has_diagnosis(eye: Eye | None, row_values: list[FieldValue]) -> bool:
    return any(
        existing.field is ClinicalField.DIAGNOSIS and eye in (None, existing.eye) for existing in row_values
    )


def _is_duplicate_measurement(field_value: FieldValue, row_values: list[FieldValue]) -> bool:
    """Return whether the row already has this value in another unit.

    Values that disagree are both retained, and are later reported as a conflict.
    """
    tolerance = {
        ClinicalField.ACUITY: _ACUITY_TOLERANCE_LOGMAR,
        ClinicalField.HBA1C: _HBA1C_TOLERANCE_PERCENT,
    }.get(field_value.field)
    return tolerance is not None and any(
        (existing.field, existing.eye) == (field_value.field, field_value.eye)
        and abs(_get_number(existing) - _get_number(field_value)) <= tolerance
        for existing in row_values
    )


def _get_number(field_value: FieldValue) -> float:
    value = field_value.value
    return float(value.logmar if field_value.field is ClinicalField.ACUITY else value)


def require_unique_value(field_values: list[FieldValue], description: str) -> Any:
    """Return the value that all `field_values` share, or None if there are none.

    Raise `SheetProblemError` if they differ.
    """
    for field_value in field_values:
        if field_value.value != field_values[0].value:
            raise SheetProblemError(
                (field_values[0].row_number, field_value.row_number),
                f"The {description} is given both as {format_field_value(field_values[0].value)} "
                f"and as {format_field_value(field_value.value)}",
                "Correct one of them",
            )
    return field_values[0].value if field_values else None
