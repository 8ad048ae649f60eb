"""Reads the columns of a table that are neither measurements nor built-in as own variables."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np

from octdr_desktop.cohort.export.columns import ColumnType
from octdr_desktop.cohort.export.layouts import DICTIONARY_HEADER
from octdr_desktop.cohort.export.variables import DESCRIPTION_PREFIX
from octdr_desktop.cohort.statistics.column_reader import ColumnReader
from octdr_desktop.cohort.statistics.variable_columns import Strings, VariableColumn
from octdr_desktop.domain.errors import OctdrError
from octdr_desktop.domain.parameters import Parameter
from octdr_desktop.library import VariableKind
from octdr_desktop.library.variables.values import ValueParser, clean_cells, infer_kind
from octdr_desktop.readers.tables import CellError, SheetColumn, normalize_heading, read_sheet


def read_declared_types(table_path: Path) -> dict[str, str]:
    """Return the type of each own variable in the table's data dictionary, if it has one."""
    with suppress(OctdrError, OSError):
        dictionary = read_sheet(table_path.with_name(f"{table_path.stem}.dictionary.csv"), DICTIONARY_HEADER)
        name, data_type, _, description = map(dictionary.find_column, DICTIONARY_HEADER)
        rows = (row for row in dictionary.rows if row[description].startswith(DESCRIPTION_PREFIX))
        return {row[name]: row[data_type] for row in rows}
    return {}


def read_variables(
    reader: ColumnReader, columns: Iterable[SheetColumn], declared_types: Mapping[str, str]
) -> dict[str, VariableColumn]:
    """Omit the columns of dates and of free text, and those that are empty or have no unique heading."""
    columns_by_key: dict[str, list[SheetColumn]] = {}
    for column in columns:
        columns_by_key.setdefault(normalize_heading(column.heading), []).append(column)
    variables = {}
    for key, (column, *namesakes) in columns_by_key.items():
        cells = clean_cells(reader.get_cells(column))
        if not key or namesakes or not any(cells):
            continue
        kind = infer_kind(column.heading, cells)
        if declared_types.get(column.heading) == ColumnType.NUMBER:
            kind = VariableKind.NUMBER
        elif declared_types.get(column.heading) == ColumnType.TEXT and kind is VariableKind.NUMBER:
            kind = VariableKind.CATEGORY
        if kind.is_analysable:
            reader.mark_read(column)
            is_number = kind is VariableKind.NUMBER
            variables[column.heading] = (
                _read_numbers(reader, column, cells)
                if is_number
                else VariableColumn(_parse_categories(cells))
            )
    return variables


def _parse_categories(cells: list[str]) -> Strings:
    """`cells` are from `clean_cells`."""
    parser = ValueParser(VariableKind.CATEGORY)
    values = {text: text and parser.parse_value(text) for text in dict.fromkeys(cells)}
    return np.array([values[text] for text in cells], str)


def _read_numbers(reader: ColumnReader, column: SheetColumn, cells: list[str]) -> VariableColumn:
    """An invalid cell is an error only once the variable is used as a number."""
    parser, values = ValueParser(VariableKind.NUMBER, decimal_comma=reader.sheet.decimal_comma), {}
    for text in dict.fromkeys(cells):
        try:
            values[text] = text and parser.parse_value(text)
        except CellError as error:
            remedy = f"{error.remedy}; or name the column with {Parameter.CATEGORICAL}"
            cell_error = reader.make_cell_error(cells.index(text), column, error.cause, remedy)
            return VariableColumn(_parse_categories(cells), error=cell_error)
    return VariableColumn.from_values([values[text] for text in cells], is_numeric=True)
