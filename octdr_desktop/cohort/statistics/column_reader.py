"""Parses a sheet's columns into arrays. An invalid cell raises `SheetError` with its row and column."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from octdr_desktop.cohort.statistics.scan_table import Strings
from octdr_desktop.domain.arrays import Floats
from octdr_desktop.readers.tables import CellError, Sheet, SheetColumn, SheetError, is_missing, parse_number

_PLAIN_DIGITS = re.compile(r"[-.0-9]*")


class ColumnReader:
    """Reads a sheet by column, and tracks which columns have been read."""

    def __init__(self, sheet: Sheet) -> None:
        self.sheet = sheet
        self._columns = list(zip(*(row.cells for row in sheet.rows), strict=True))
        self._read_indices: set[int] = set()

    def find_unread_columns(self) -> list[SheetColumn]:
        """Return the non-empty columns that no `read_*` or `parse_cells` call has accessed."""
        unread = (column for column in self.sheet.columns if column.index not in self._read_indices)
        return [column for column in unread if any(self._columns[column.index])]

    def read_raw(self, column: SheetColumn) -> Sequence[str]:
        self.mark_read(column)
        return self.get_cells(column)

    def get_cells(self, column: SheetColumn) -> Sequence[str]:
        """Unlike `read_raw`, this leaves the column unread."""
        return self._columns[column.index]

    def mark_read(self, column: SheetColumn) -> None:
        self._read_indices.add(column.index)

    def read_texts(self, column: SheetColumn, parse: Callable[[str], str] = str) -> Strings:
        return np.array(self.parse_cells(column, parse, ""))

    def read_numbers(
        self, column: SheetColumn, parse_fallback: Callable[[str], float] | None = None
    ) -> Floats:
        """Return NaN for missing values. `parse_fallback` parses the cells that are not plain numbers."""
        raw_cells, has_decimal_comma = self.read_raw(column), self.sheet.decimal_comma
        # Fast path for octdr's own number format: ten times faster.
        if not has_decimal_comma and _PLAIN_DIGITS.fullmatch("".join(raw_cells)):
            with suppress(ValueError):
                return np.array([float(text or "nan") for text in raw_cells])

        def parse_cell(text: str) -> float:
            try:
                return parse_number(text, has_decimal_comma)
            except CellError:
                if parse_fallback is None:
                    raise
                return parse_fallback(text)

        return np.array(self.parse_cells(column, parse_cell, np.nan))

    def parse_cells[T](self, column: SheetColumn, parse: Callable[[str], T], missing: T) -> list[T]:
        """Apply `parse` once to each distinct text; a missing value becomes `missing`."""
        raw_cells, values_by_text = self.read_raw(column), {}
        for text in dict.fromkeys(raw_cells):
            try:
                values_by_text[text] = missing if is_missing(text) else parse(text)
            except CellError as error:
                raise self.make_cell_error(
                    raw_cells.index(text), column, error.cause, error.remedy
                ) from error
        return [values_by_text[text] for text in raw_cells]

    def make_cell_error(self, row_index: int, column: SheetColumn, cause: str, remedy: str) -> SheetError:
        return SheetError(
            f"Row {self.sheet.rows[row_index].number}, {column}: {cause}", remedy, self.sheet.path
        )
