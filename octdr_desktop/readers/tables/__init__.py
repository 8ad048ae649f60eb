"""Reader for user-supplied tables (CSV files and workbooks), and parsers for the values in their cells."""

from octdr_desktop.readers.tables.dates import infer_date_order, parse_date
from octdr_desktop.readers.tables.errors import CellError, SheetError
from octdr_desktop.readers.tables.sheet import Sheet, SheetColumn, SheetRow, normalize_heading, read_sheet
from octdr_desktop.readers.tables.values import is_missing, parse_number, tokenize

__all__ = [
    "CellError",
    "Sheet",
    "SheetColumn",
    "SheetError",
    "SheetRow",
    "infer_date_order",
    "is_missing",
    "normalize_heading",
    "parse_date",
    "parse_number",
    "read_sheet",
    "tokenize",
]
