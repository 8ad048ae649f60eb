"""Defines an own variable for each kept column of a sheet, and parses its cells."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from datetime import date
from typing import NamedTuple

from octdr_desktop.domain import Eye, Identity
from octdr_desktop.domain.parameters import Parameter
from octdr_desktop.library.clinical.column_mapping import IDENTITY_FIELDS, parse_heading
from octdr_desktop.library.clinical.column_selection import ColumnSelection
from octdr_desktop.library.clinical.laterality import Eyes
from octdr_desktop.library.clinical.options import SheetOptions, SheetProblem, format_truncated_list
from octdr_desktop.library.clinical.record_source import RecordSource
from octdr_desktop.library.clinical.row_parser import (
    MISSING_ID_CAUSE,
    MISSING_ID_REMEDY,
    ParsedRow,
    VariableCell,
)
from octdr_desktop.library.variables.definitions import Variable, VariableKind, VariableLevel, find_name
from octdr_desktop.library.variables.privacy import is_identifying_column, is_identifying_value
from octdr_desktop.library.variables.values import ValueParser, clean_cells, has_design_heading, infer_kind
from octdr_desktop.readers.tables import CellError, Sheet, SheetColumn, infer_date_order, tokenize

_MIN_AGREEING_PATIENT_COUNT = 3
"""In fewer patients, the two eyes or the visits may have equal values by chance."""
_SYSTEMIC_WORDS = frozenset(
    (
        *("site", "clinic", "hospital", "country", "ethnicity", "race", "phone", "smoking", "smoker", "bmi"),
        *("egfr", "creatinine", "cholesterol", "ldl", "hdl", "triglycerides", "glucose", "insulin", "bp"),
        *("systolic", "diastolic"),
    )
)
"""A heading with such a word describes the patient, unless the two eyes' values differ."""


class _Cell(NamedTuple):
    row: ParsedRow
    column: SheetColumn
    eyes: Eyes
    text: str
    """Empty if the value is missing."""


class VariableReader:
    """`rows` has one entry for each row of `sheet`."""

    def __init__(
        self, sheet: Sheet, rows: Sequence[ParsedRow], source: RecordSource, options: SheetOptions
    ) -> None:
        self._sheet, self._rows, self._source, self._options = sheet, rows, source, options
        self._stored = {variable.name: variable for variable in source.list_variables()}
        self._cells_by_row: dict[int, list[VariableCell]] = defaultdict(list)
        self._problems_by_row: dict[int, list[SheetProblem]] = defaultdict(list)
        self._identities: dict[str, Identity] = {}
        self.variables_by_column: dict[SheetColumn, Variable] = {}
        self.column_problems: list[SheetProblem] = []
        self.notes: list[str] = []

    def read_variable(self, selection: ColumnSelection) -> None:
        cells = [
            _Cell(row, column, (eye,) if eye else row.eyes, text)
            for column, eye in selection.eyes_by_column.items()
            for row, text in zip(
                self._rows, clean_cells(row[column] for row in self._sheet.rows), strict=True
            )
        ]
        if not any(cell.text for cell in cells):
            return
        stored = self._stored.get(find_name(self._stored, selection.name) or "")
        try:
            _require_same_definition(selection, stored)
            kind = (
                stored.kind
                if stored
                else selection.rule.kind or infer_kind(selection.name, [c.text for c in cells])
            )
            categories = self._source.list_distinct_values(stored.name) if stored else []
            cells = self._parse_cells(selection, kind, categories, cells)
        except CellError as error:
            column = next(iter(selection.eyes_by_column))
            self.column_problems.append(SheetProblem((), error.cause, error.remedy, str(column)))
            return
        level = stored.level if stored else selection.rule.level or _infer_level(selection, cells)
        filled_cells = [cell for cell in cells if cell.text]
        is_identifying = self._is_identifying(selection, kind, stored, set(categories), filled_cells)
        variable = Variable(selection.name, level, kind, is_identifying)
        self.variables_by_column |= dict.fromkeys(selection.eyes_by_column, variable)
        for cell in filled_cells:
            self._cells_by_row[cell.row.row_number].append(VariableCell(variable, cell.text, cell.eyes))
        if is_identifying and not (stored and stored.is_identifying) and not selection.rule.is_identifying:
            override = f'; {Parameter.KEEP} "{variable.name}=shareable" overrides this' * kind.is_analysable
            self.notes.append(
                f"'{variable.name}' could identify a person, so pseudonymous exports omit it{override}."
            )

    def complete_rows(self) -> list[ParsedRow]:
        """Return the rows with the values and the problems of the variables that were read."""
        completed = []
        for row in self._rows:
            cells = self._cells_by_row.get(row.row_number, [])
            problems = (*row.problems, *self._problems_by_row.get(row.row_number, ()))
            if cells and not (row.patient_id or problems):
                problems = (SheetProblem((row.row_number,), MISSING_ID_CAUSE, MISSING_ID_REMEDY),)
            completed.append(replace(row, variable_cells=tuple(cells), problems=problems))
        return completed

    def _parse_cells(
        self, selection: ColumnSelection, kind: VariableKind, categories: list[str], cells: list[_Cell]
    ) -> list[_Cell]:
        """Return the valid cells with their stored form as `text`."""
        date_order = None
        if kind is VariableKind.DATE:
            texts = (cell.text for cell in cells)
            date_order = infer_date_order(texts, self._options.date_order, bool(self._sheet.worksheet))
        parser = ValueParser(kind, categories, self._sheet.decimal_comma, date_order)
        parsed_cells, respellings = [], {}
        for cell in cells:
            try:
                value = cell.text and parser.parse_value(cell.text)
            except CellError as error:
                remedy = error.remedy
                if selection.name not in self._stored and not error.parameters:
                    remedy += f'; or give {Parameter.KEEP} "{selection.name}=category"'
                problem = SheetProblem((cell.row.row_number,), error.cause, remedy, str(cell.column))
                self._problems_by_row[cell.row.row_number].append(problem)
                continue
            parsed_cells.append(cell._replace(text=value))
            if kind is VariableKind.CATEGORY and value != cell.text:
                respellings[cell.text] = f"'{cell.text}' as '{value}'"
        if respellings:
            self.notes.append(
                f"Spellings of '{selection.name}' are read as one category: "
                f"{format_truncated_list(respellings.values())}."
            )
        return parsed_cells

    def _is_identifying(
        self,
        selection: ColumnSelection,
        kind: VariableKind,
        stored: Variable | None,
        categories: set[str],
        cells: list[_Cell],
    ) -> bool:
        if selection.rule.is_identifying is not None:
            return selection.rule.is_identifying
        if stored:
            new_cells = (
                cell for cell in cells if kind is VariableKind.CATEGORY and cell.text not in categories
            )
            return stored.is_identifying or any(
                is_identifying_value(cell.text, self._get_identity(cell.row.patient_id)) for cell in new_cells
            )
        values = [(self._get_identity(cell.row.patient_id), cell.text) for cell in cells]
        headings = {selection.name, *(column.heading for column in selection.eyes_by_column)}
        return any(
            ((mapping := parse_heading(heading)) and mapping.field in IDENTITY_FIELDS)
            or is_identifying_column(heading, kind, values)
            for heading in headings
        )

    def _get_identity(self, sheet_id: str) -> Identity:
        if sheet_id not in self._identities:
            names = (patient.name for patient in self._source.list_similar_patients(sheet_id))
            self._identities[sheet_id] = Identity(sheet_id, next(names, None))
        return self._identities[sheet_id]


def _require_same_definition(selection: ColumnSelection, stored: Variable | None) -> None:
    rule = selection.rule
    if stored and (rule.level not in (None, stored.level) or rule.kind not in (None, stored.kind)):
        raise CellError(
            f"The library already has the variable {stored}",
            f'Edit or delete that variable, or give {Parameter.KEEP} "{selection.name}=as NAME"',
        )
    level = stored.level if stored else rule.level
    if level and not level.has_eye and any(selection.eyes_by_column.values()):
        raise CellError(
            f"The column is for one eye, but '{selection.name}' is recorded {level.description}",
            f'Give {Parameter.KEEP} "{selection.name}=as NAME", with the level eye or eye-visit if any',
        )


def _infer_level(selection: ColumnSelection, cells: Sequence[_Cell]) -> VariableLevel:
    """A value belongs to its row's eye and visit, unless the sheet shows that it does not depend on them."""
    is_baseline = has_design_heading(selection.name) or "baseline" in tokenize(selection.name)
    has_day = not is_baseline and any(cell.row.day for cell in cells)
    has_day = has_day and not _is_invariant(cells, lambda day, eye: (eye, day))
    has_eye = any(cell.eyes for cell in cells)
    if has_eye and not any(selection.eyes_by_column.values()):
        is_systemic = not _SYSTEMIC_WORDS.isdisjoint(tokenize(selection.name))
        has_eye = not _is_invariant(
            [cell for cell in cells if cell.text or not is_systemic],
            lambda day, eye: (day if has_day else None, eye),
            is_expected=is_systemic,
        )
    if has_day:
        return VariableLevel.EYE_VISIT if has_eye else VariableLevel.VISIT
    return VariableLevel.EYE if has_eye else VariableLevel.PATIENT


def _is_invariant(
    cells: Sequence[_Cell],
    split_key: Callable[[date | None, Eye | None], tuple[Hashable, Hashable]],
    is_expected: bool = False,
) -> bool:
    """Return whether enough patients have rows that differ only in one key, and all such rows agree.

    `split_key` returns the key that is held constant and the key that is tested. An empty cell disagrees with
    a value, unless another row has a value for the same keys. If `is_expected`, no patient is needed.
    """
    groups: dict[tuple[str, Hashable], dict[Hashable, str]] = defaultdict(dict)
    for cell in cells:
        eyes: Sequence[Eye | None] = cell.eyes or (None,)
        for eye in eyes:
            constant_key, tested_key = split_key(cell.row.day, eye)
            texts = groups[cell.row.patient_id, constant_key]
            texts[tested_key] = texts.get(tested_key) or cell.text
    filled_groups = {key: texts for key, texts in groups.items() if any(texts.values())}
    if any(len(set(texts.values())) > 1 for texts in filled_groups.values()):
        return False
    patient_ids = {patient_id for patient_id, _ in filled_groups}
    agreeing_ids = {patient_id for (patient_id, _), texts in filled_groups.items() if len(texts) > 1}
    return is_expected or len(agreeing_ids) >= min(_MIN_AGREEING_PATIENT_COUNT, max(2, len(patient_ids)))
