"""Formats scans and treatments as CSV lines, in the wide or the long layout.

A scan has about 200 cells, so for speed each group of metrics is formatted with one precompiled template,
instead of cell by cell as in `CsvWriter`.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

import numpy as np

from octdr_desktop.cohort.export.columns import (
    COVERAGE_COLUMNS,
    IDENTITY_COLUMNS,
    SECTOR_COLUMNS,
    TRAILING_COLUMNS,
    TREATMENT_COLUMNS,
    TREATMENT_IDENTITY_COLUMNS,
    WHOLE_SCAN_COLUMNS,
    ColumnType,
    CsvColumn,
    MetricColumn,
    ScanRecord,
    list_leading_columns,
)
from octdr_desktop.cohort.export.treatments import TreatmentRecord
from octdr_desktop.cohort.export.variables import define_variable_column
from octdr_desktop.domain.arrays import Floats
from octdr_desktop.library import Variable
from octdr_desktop.measurement import LESIONS
from octdr_desktop.measurement.metric_specs import REGION_DESCRIPTIONS
from octdr_desktop.util.csv_output import BYTE_ORDER_MARK, CsvWriter, format_text_cell

DICTIONARY_HEADER = ("column", "type", "unit", "description")
_UNIT_DESCRIPTIONS = (
    "um for a layer's mean thickness",
    *dict.fromkeys(f"{lesion.unit.name} for a lesion's {lesion.unit.dimension}" for lesion in LESIONS),
)
_LONG_COLUMNS = (
    CsvColumn("layer", ColumnType.TEXT, ", ".join(dict.fromkeys(metric.layer for metric in SECTOR_COLUMNS))),
    CsvColumn(
        "sector", ColumnType.TEXT, ", ".join(f"{name} ({text})" for name, text in REGION_DESCRIPTIONS.items())
    ),
    CsvColumn("unit", ColumnType.TEXT, ", ".join(_UNIT_DESCRIPTIONS)),
    CsvColumn("value", ColumnType.NUMBER, "The measurement; empty if it was withheld"),
    CsvColumn(
        "coverage", ColumnType.NUMBER, "Fraction of the sector that was measured; empty for the whole field"
    ),
)


class TableLayout(StrEnum):
    WIDE = "wide"
    """One row for each scan."""
    LONG = "long"
    """One row for each layer or lesion in each sector of each scan."""


@dataclass(frozen=True)
class TableOptions:
    layout: TableLayout = TableLayout.WIDE
    identities: bool = False
    """Write the clinic's id instead of the study id, and add names, dates and notes."""
    decimal_comma: bool = False
    """Write decimal commas and separate cells with semicolons, as Excel expects in much of Europe."""


class _CsvTable:
    columns: tuple[CsvColumn, ...]

    def __init__(self, options: TableOptions) -> None:
        self._options = options
        self._separator, self._decimal_mark = (";", ",") if options.decimal_comma else (",", ".")
        self._writer = CsvWriter(separator=self._separator)

    def format_header(self, has_non_ascii_cells: bool = False) -> str:
        """Return the first line. It has a byte-order mark only if names or other non-ASCII text follow."""
        line = self._writer.format_row(column.name for column in self.columns)
        has_mark = self._options.identities or has_non_ascii_cells or not line.isascii()
        return BYTE_ORDER_MARK * has_mark + line

    def format_dictionary(self) -> str:
        """Return the data dictionary as a whole CSV file."""
        rows = [(column.name, column.data_type, column.unit, column.description) for column in self.columns]
        return "".join(map(self._writer.format_row, [DICTIONARY_HEADER, *rows]))

    def _make_cells_formatter(self, columns: Iterable[CsvColumn]) -> Callable[[Iterable[object]], str]:
        """Return a function that joins one value for each of `columns`. None is an empty cell."""
        formatters = [self._make_cell_formatter(column) for column in columns]
        return lambda values: self._separator.join(
            [
                "" if value is None else format_cell(value)
                for format_cell, value in zip(formatters, values, strict=True)
            ]
        )

    def _make_cell_formatter(self, column: CsvColumn) -> Callable[[Any], str]:
        match column.data_type:
            case ColumnType.NUMBER if column.is_preformatted:
                return lambda text: str(text).replace(".", self._decimal_mark)
            case ColumnType.NUMBER:
                return lambda value: f"{value:z.{column.decimals}f}".replace(".", self._decimal_mark)
            case ColumnType.INTEGER:
                return "{:d}".format
            case ColumnType.DATE:
                return str
            case ColumnType.TEXT:
                return format_text_cell


class TreatmentCsvTable(_CsvTable):
    """The treatment table, which has one row for each treatment in either layout."""

    def __init__(
        self,
        options: TableOptions,
        extra_columns: Mapping[CsvColumn, Callable[[TreatmentRecord], object]] | None = None,
    ) -> None:
        super().__init__(options)
        getters = TREATMENT_COLUMNS | (TREATMENT_IDENTITY_COLUMNS if options.identities else {})
        getters.update(extra_columns or {})
        self.columns, self._getters = tuple(getters), tuple(getters.values())
        self._format_cells = self._make_cells_formatter(self.columns)

    def format_line(self, record: TreatmentRecord) -> str:
        return self._format_cells([get_value(record) for get_value in self._getters]) + self._writer.line_end


class SectorCsvTable(_CsvTable):
    """The sector table: leading metadata, metrics, trailing metadata, `extra_columns`, then `variables`.

    `descriptions` replaces entries of the data dictionary, by column name. A table with `extra_columns` is
    written with `format_values`.
    """

    def __init__(
        self,
        options: TableOptions,
        extra_columns: Sequence[CsvColumn] = (),
        descriptions: Mapping[str, str] | None = None,
        variables: Sequence[Variable] = (),
    ) -> None:
        super().__init__(options)
        self._variable_names = [variable.name for variable in variables]
        leading = list_leading_columns(options.identities)
        trailing = (*TRAILING_COLUMNS, *(IDENTITY_COLUMNS if options.identities else ()))
        self._leading_getters = [metadata.get_value for metadata in leading]
        self._trailing_getters = [metadata.get_value for metadata in trailing]
        self._leading_columns = [metadata.column for metadata in leading]
        self._trailing_columns = [*(metadata.column for metadata in trailing), *extra_columns]
        self._trailing_columns += map(define_variable_column, variables)
        self._format_leading = self._make_cells_formatter(self._leading_columns)
        self._format_trailing = self._make_cells_formatter(self._trailing_columns)
        self._format_sectors = self._make_metric_formatter(SECTOR_COLUMNS)
        self._format_coverage = self._make_metric_formatter(tuple(COVERAGE_COLUMNS.values()))
        self._format_whole_scan = self._make_metric_formatter(WHOLE_SCAN_COLUMNS)
        self._long_keys = [
            (self._separator.join((metric.layer, metric.sector, metric.column.unit)), metric.sector)
            for metric in SECTOR_COLUMNS
        ]
        wide_columns = [metric.column for metric in (*SECTOR_COLUMNS, *COVERAGE_COLUMNS.values())]
        columns = (
            *self._leading_columns,
            *(wide_columns if options.layout == TableLayout.WIDE else _LONG_COLUMNS),
            *(metric.column for metric in WHOLE_SCAN_COLUMNS),
            *self._trailing_columns,
        )
        overrides = descriptions or {}
        self.columns = tuple(
            replace(column, description=overrides.get(column.name, column.description)) for column in columns
        )

    def format_lines(self, record: ScanRecord) -> str:
        """Return the line, or in the long layout the lines, of a library's scan."""
        leading = [get_value(record) for get_value in self._leading_getters]
        trailing = [get_value(record) for get_value in self._trailing_getters]
        trailing += map(record.variable_values.get, self._variable_names)
        return self._join_lines(leading, record.metrics, trailing)

    def get_metadata(self, record: ScanRecord) -> dict[str, object]:
        """Return the values of a library's scan for `format_values`, without extra columns and variables."""
        getters = (*self._leading_getters, *self._trailing_getters)
        columns = (*self._leading_columns, *self._trailing_columns)
        return {column.name: get_value(record) for get_value, column in zip(getters, columns, strict=False)}

    def format_values(self, metadata: Mapping[str, object], metrics: Floats) -> str:
        """Like `format_lines`, but from values by column name. A missing name is an empty cell."""
        leading = [metadata.get(column.name) for column in self._leading_columns]
        trailing = [metadata.get(column.name) for column in self._trailing_columns]
        return self._join_lines(leading, metrics, trailing)

    def _join_lines(self, leading: list[object], metrics: Floats, trailing: list[object]) -> str:
        sep = self._separator
        head = self._format_leading(leading)
        tail = (
            self._format_whole_scan(metrics) + sep + self._format_trailing(trailing) + self._writer.line_end
        )
        sector_cells, coverage_cells = self._format_sectors(metrics), self._format_coverage(metrics)
        if self._options.layout == TableLayout.WIDE:
            return sep.join((head, sector_cells, coverage_cells, tail))
        coverage = dict(zip(COVERAGE_COLUMNS, coverage_cells.split(sep), strict=True))
        return "".join(
            f"{head}{sep}{key}{sep}{value}{sep}{coverage.get(sector, '')}{sep}{tail}"
            for (key, sector), value in zip(self._long_keys, sector_cells.split(sep), strict=True)
        )

    def _make_metric_formatter(self, columns: Sequence[MetricColumn]) -> Callable[[Floats], str]:
        indices = np.array([metric.index for metric in columns])
        template = self._separator.join(f"%.{metric.column.decimals}f" for metric in columns)
        return lambda metrics: (
            (template % tuple(metrics[indices].tolist())).replace("nan", "").replace(".", self._decimal_mark)
        )
