"""`read_sheet`: detection of a table's separator or worksheet, header row and data rows."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, zip_longest
from pathlib import Path

from octdr_desktop.domain.errors import TooLargeError
from octdr_desktop.domain.parameters import Parameter
from octdr_desktop.readers.tables.cell_grids import CellGrid, check_cell_count, read_grids
from octdr_desktop.readers.tables.errors import CellError, SheetError
from octdr_desktop.readers.tables.values import has_decimal_comma, is_missing, parse_number, tokenize

MAX_ROWS = 1_048_576
MAX_HEADER_ROW = 50
_SUMMARY_LABELS = {"total", "totals", "grand total", "subtotal", "sum", "mean", "average", "median"}
_SUBHEADING_WORDS = {
    *(
        "%",
        "mmol",
        "mol",
        "μm",
        "um",
        "mm",
        "px",
        "nl",
        "y",
        "yr",
        "yrs",
        "year",
        "years",
        "months",
        "unit",
        "units",
    ),
    *("logmar", "decimal", "snellen", "letters", "dd", "yy", "yyyy", "date", "text", "m", "f"),
    *("od", "os", "re", "le", "r", "l", "right", "left", "eye"),
}


@dataclass(frozen=True)
class SheetColumn:
    index: int
    heading: str
    """Includes the unit or the eye if a second header row gives one."""
    group: str
    """The nearest text above or to the left in the row before the header, which may be a title."""

    @property
    def letter(self) -> str:
        """The spreadsheet's column label, such as `AB`."""
        letters, number = "", self.index + 1
        while number:
            number, remainder = divmod(number - 1, 26)
            letters = chr(ord("A") + remainder) + letters
        return letters

    def __str__(self) -> str:
        return f"column {self.letter} ({self.heading})" if self.heading else f"column {self.letter}"


@dataclass(frozen=True, slots=True)
class SheetRow:
    number: int
    """The 1-based row number that a spreadsheet shows."""
    cells: tuple[str, ...]
    """One for each column. A workbook's dates are ISO text, and its numbers have a decimal point."""

    def __getitem__(self, column: SheetColumn | None) -> str:
        return "" if column is None else self.cells[column.index]


@dataclass(frozen=True)
class Sheet:
    """A table with its header parsed. Index a row with a column to get the cell's text."""

    path: Path
    worksheet: str | None
    """None for a text file."""
    columns: tuple[SheetColumn, ...]
    rows: tuple[SheetRow, ...]
    encoding: str | None = None
    """The codec that decoded a text file, such as `utf-8` or `cp1252`; None for a workbook."""

    def find_column(self, name: str) -> SheetColumn | None:
        """Return the column with this heading, ignoring case, spaces and punctuation."""
        matches = self._columns_by_heading.get(normalize_heading(name), [])
        if len(matches) > 1:
            raise SheetError(
                f"Both {matches[0]} and {matches[1]} are '{name}'", "Rename or remove one", self.path
            )
        return matches[0] if matches else None

    @cached_property
    def _columns_by_heading(self) -> dict[str, list[SheetColumn]]:
        columns_by_heading: dict[str, list[SheetColumn]] = {}
        for column in self.columns:
            columns_by_heading.setdefault(normalize_heading(column.heading), []).append(column)
        return columns_by_heading

    @cached_property
    def decimal_comma(self) -> bool:
        return self.worksheet is None and any(
            has_decimal_comma(cell) for row in self.rows for cell in row.cells
        )

    def parse_number(self, row: SheetRow, column: SheetColumn | None) -> float | None:
        """Parse a cell as a number. Return None for a missing value, such as `NA`, or if `column` is None."""
        if is_missing(row[column]):
            return None
        try:
            return parse_number(row[column], self.decimal_comma)
        except CellError as error:
            raise SheetError(f"Row {row.number}, {column}: {error.cause}", error.remedy, self.path) from error


def read_sheet(
    path: Path | str,
    headings: Collection[str] | Callable[[str], bool],
    *,
    worksheet: str | None = None,
    encoding: str | None = None,
) -> Sheet:
    """Read a CSV file or workbook, including columns that are not in `headings`.

    `headings` is a collection of known headings or a predicate. The header is the row that has the most of
    them.
    """
    path = Path(path)
    keys = set() if callable(headings) else {normalize_heading(heading) for heading in headings}
    is_known_heading = headings if callable(headings) else lambda text: normalize_heading(text) in keys
    grid, header_index = _find_header(
        _select_worksheet(read_grids(path, encoding), worksheet, path), is_known_heading, path
    )
    lines = grid.iter_rows(True)
    *preamble, header = islice(lines, header_index + 1)
    body = [
        (number, cells)
        for number, cells in enumerate(islice(lines, MAX_ROWS + 1), header_index + 2)
        if any(cells)
    ]
    if next(lines, None) is not None:
        raise TooLargeError(f"The table has more than {MAX_ROWS:,} rows", "Split it", path)
    group_row = preamble[-1] if preamble else []
    subheader = body.pop(0)[1] if body and _is_subheader(header, body[0][1]) else []
    columns = tuple(_build_columns(group_row, header, subheader))
    check_cell_count(len(body), len(columns), path)
    while body and _is_summary_row(body[-1][1]):
        body.pop()
    rows = []
    for number, cells in body:
        if any(cells[len(columns) :]):
            raise SheetError(
                f"Row {number} has more cells than the header has columns",
                'Quote values that hold the separator, such as "7,5", or name the column',
                path,
            )
        if cells not in (header, subheader):
            rows.append(SheetRow(number, (*cells[: len(columns)], *[""] * (len(columns) - len(cells)))))
    return Sheet(path, grid.worksheet, columns, tuple(rows), grid.encoding)


def normalize_heading(heading: str) -> str:
    """Return a key that is equal for headings that differ only in case, spaces and punctuation."""
    return "".join(tokenize(heading)).replace("μ", "u")


def _select_worksheet(grids: list[CellGrid], worksheet: str | None, path: Path) -> list[CellGrid]:
    if worksheet is None:
        return grids
    if selected := [grid for grid in grids if (grid.worksheet or "").casefold() == worksheet.casefold()]:
        return selected
    names = ", ".join(grid.worksheet for grid in grids if grid.worksheet)
    remedy = f"Choose one of: {names}" if names else f"Omit {Parameter.WORKSHEET}"
    raise SheetError(f"There is no worksheet '{worksheet}'", remedy, path)


def _find_header(
    grids: list[CellGrid], is_known_heading: Callable[[str], bool], path: Path
) -> tuple[CellGrid, int]:
    """Return the grid and the row index that have the most known headings."""
    candidates = []
    for grid in grids:
        scores = [
            (sum(is_known_heading(cell) for cell in set(cells) if cell), len(cells))
            for cells in islice(grid.iter_rows(False), MAX_HEADER_ROW)
        ]
        if scores and (best_score := max(scores))[0]:
            candidates.append((best_score, grid, scores.index(best_score)))
    if not candidates:
        is_empty = not any(any(cells) for grid in grids for cells in grid.iter_rows(False))
        raise SheetError(
            "The file is empty"
            if is_empty
            else f"No known column name is in the first {MAX_HEADER_ROW} rows",
            "Specify a table with a row of column names above its data",
            path,
        )
    worksheets = [grid.worksheet for (score, _), grid, _ in candidates if grid.worksheet and score > 1]
    if len(worksheets) > 1:
        raise SheetError(
            f"Several worksheets contain a table: {', '.join(worksheets)}",
            f"Choose one with {Parameter.WORKSHEET}",
            path,
        )
    _, grid, header_index = max(candidates, key=lambda candidate: candidate[0])
    return grid, header_index


def _is_subheader(header: list[str], cells: list[str]) -> bool:
    """Return whether `cells` is a second header row of units or eyes. A vertically merged heading repeats."""
    return all(
        cell == heading or set(tokenize(cell)) <= _SUBHEADING_WORDS or (cell[0] + cell[-1] in ("()", "[]"))
        for cell, heading in zip_longest(cells, header)
        if cell
    )


def _is_summary_row(cells: list[str]) -> bool:
    label, *values = filter(None, cells)
    return label.casefold().rstrip(": ") in _SUMMARY_LABELS and not any(cell[0].isalpha() for cell in values)


def _build_columns(group_row: list[str], header: list[str], subheader: list[str]) -> Iterator[SheetColumn]:
    group = merged_heading = ""
    for index, (group_cell, heading, subheading) in enumerate(
        zip_longest(group_row, header, subheader, fillvalue="")
    ):
        group, merged_heading = group_cell or group, heading or merged_heading
        if subheading and subheading != heading:
            heading = f"{merged_heading} {subheading}".strip()
        yield SheetColumn(index, heading or group_cell, group)
