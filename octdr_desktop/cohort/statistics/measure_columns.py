"""Reads a table's measurements: from one column each (wide layout), or from rows (long layout)."""

from dataclasses import replace

import numpy as np

from octdr_desktop.cohort.statistics.column_reader import ColumnReader
from octdr_desktop.cohort.statistics.measures import OutcomeMeasure, parse_measure_heading
from octdr_desktop.cohort.statistics.scan_table import ScanTable, find_first_occurrences
from octdr_desktop.domain.arrays import Floats, Integers
from octdr_desktop.readers.tables import Sheet, SheetColumn, SheetError, tokenize
from octdr_desktop.util.text import format_list

LONG_HEADINGS = ("layer", "sector", "value")


def read_measures(reader: ColumnReader, metadata: ScanTable) -> ScanTable:
    """Add the measurements to `metadata`, which has one entry for each row of the sheet."""
    columns = _find_measure_columns(reader.sheet)
    values = (
        np.array([reader.read_numbers(column) for column in columns.values()]).reshape(-1, len(metadata)).T
    )
    synonyms = [
        f"{column} as {measure}" for measure, column in columns.items() if not measure.has_known_boundaries
    ]
    notices = (f"Read {format_list(synonyms)}.",) if synonyms else ()
    wide = replace(metadata, measures=tuple(columns), values=values, notices=notices)
    layer, sector, value = map(reader.sheet.find_column, LONG_HEADINGS)
    if layer and sector and value:
        return _read_long_layout(reader, wide, columns, layer, sector, value)
    return wide


def _find_measure_columns(sheet: Sheet) -> dict[OutcomeMeasure, SheetColumn]:
    parsed_columns = [
        (measure, column) for column in sheet.columns if (measure := parse_measure_heading(column.heading))
    ]
    columns: dict[OutcomeMeasure, SheetColumn] = {}
    for measure, column in parsed_columns:
        is_duplicate = any(
            other_column != column and _describe_conflict(other_measure, measure)
            for other_measure, other_column in parsed_columns
        )
        if is_duplicate and not measure.has_known_boundaries:
            measure = _name_after_heading(measure, column)
        for earlier_measure, other_column in columns.items():
            if conflict := _describe_conflict(earlier_measure, measure):
                raise SheetError(
                    f"{other_column} and {column} {conflict}", "Remove or convert one", sheet.path
                )
        columns[measure] = column
    return columns


def _name_after_heading(measure: OutcomeMeasure, column: SheetColumn) -> OutcomeMeasure:
    """Rename `measure` after its heading, so that an instrument's `CST` is tested beside `Retina_CS_um`."""
    name_words = (word.upper() for word in tokenize(column.heading) if word not in ("um", "μm", "mm"))
    return replace(measure, layer="_".join(name_words))


def _describe_conflict(first: OutcomeMeasure, second: OutcomeMeasure) -> str | None:
    if first.layer != second.layer:
        return None
    if first.sector == second.sector:
        return f"both hold {first}"
    return None if first.unit == second.unit else f"hold {first.label} in different units"


def _read_long_layout(
    reader: ColumnReader,
    rows: ScanTable,
    columns: dict[OutcomeMeasure, SheetColumn],
    layer: SheetColumn,
    sector: SheetColumn,
    value: SheetColumn,
) -> ScanTable:
    """Pivot to one row for each scan.

    The rows of a scan have equal metadata, and each repeats the whole-scan values in `columns`.
    """
    if not {"scan_id", "patient_id"} & rows.text_columns.keys():
        raise SheetError("No column identifies the scans", "Add a column scan_id", rows.path)
    unit = reader.sheet.find_column("unit")
    key_columns = [reader.read_raw(column) for column in (layer, sector, unit) if column]
    headings = [" ".join(cells) for cells in zip(*key_columns, strict=True)]
    measures_by_heading = {heading: parse_measure_heading(heading) for heading in dict.fromkeys(headings)}
    measures: dict[OutcomeMeasure, int] = {}
    for heading, measure in measures_by_heading.items():
        if measure and measure not in measures:
            conflicts = (_describe_conflict(earlier_measure, measure) for earlier_measure in measures)
            if conflict := next(filter(None, conflicts), None):
                raise reader.make_cell_error(
                    headings.index(heading), layer, f"two rows {conflict}", "Use one unit"
                )
            measures[measure] = len(measures)
    metadata_columns = (
        *rows.text_columns.values(),
        *(numbers.astype(str) for numbers in rows.numeric_columns.values()),
    )
    first_rows = find_first_occurrences(
        zip(*(metadata_column.tolist() for metadata_column in metadata_columns), strict=True)
    )
    start_rows, scan_indices = np.unique(first_rows, return_inverse=True)
    _require_unique_scan_ids(rows.select_rows(start_rows))
    measure_indices = np.array(
        [measures[measure] if (measure := measures_by_heading[heading]) else -1 for heading in headings]
    )
    valid_rows = np.flatnonzero(measure_indices >= 0)
    unique_indices = np.unique(
        (scan_indices * len(measures) + measure_indices)[valid_rows], return_index=True
    )[1]
    if len(duplicate_rows := np.delete(valid_rows, unique_indices)):
        cause = f"{measures_by_heading[headings[duplicate_rows[0]]]} is given twice for one scan"
        raise reader.make_cell_error(
            int(duplicate_rows[0]), value, cause, "Give each scan its own scan_id, or remove the row"
        )
    values = np.full((len(start_rows), len(measures)), np.nan)
    values[scan_indices[valid_rows], measure_indices[valid_rows]] = reader.read_numbers(value)[valid_rows]
    value_labels = np.repeat(rows.row_labels[start_rows, None], len(measures) + len(columns), axis=1).astype(
        rows.row_labels.dtype
    )
    value_labels[scan_indices[valid_rows], measure_indices[valid_rows]] = rows.row_labels[valid_rows]
    scan_values = []
    for index, (measure, column) in enumerate(columns.items()):
        if measure in measures:
            measure = _name_after_heading(measure, column)
        scan_values.append((measure, _collapse_to_scans(reader, column, rows.values[:, index], scan_indices)))
    unknown = [f"'{heading.strip()}'" for heading, measure in measures_by_heading.items() if measure is None]
    notices = list(rows.notices)
    if unknown:
        notices.append(f"Rows that name no known layer and sector were not read: {format_list(unknown, 99)}.")
    variables = {name: variable.collapse_to_scans(scan_indices) for name, variable in rows.variables.items()}
    if varying := [name for name, variable in variables.items() if variable is None]:
        notices.append(f"Columns not used, because the rows of one scan differ: {format_list(varying, 99)}.")
    return replace(
        rows.select_rows(start_rows),
        variables={name: variable for name, variable in variables.items() if variable},
        measures=(*measures, *(measure for measure, _ in scan_values)),
        values=np.column_stack([values, *(column for _, column in scan_values)]),
        notices=tuple(notices),
        value_labels=value_labels,
    )


def _collapse_to_scans(
    reader: ColumnReader, column: SheetColumn, row_values: Floats, scan_indices: Integers
) -> Floats:
    """Return the value that each scan's rows share. Some of the rows may be empty."""
    finite_rows = np.flatnonzero(np.isfinite(row_values))
    values = np.full(scan_indices.max() + 1, np.nan)
    values[scan_indices[finite_rows[::-1]]] = row_values[finite_rows[::-1]]
    for row in finite_rows[values[scan_indices[finite_rows]] != row_values[finite_rows]]:
        raise reader.make_cell_error(
            int(row), column, "the rows of one scan differ", "Repeat a scan's value unchanged"
        )
    return values


def _require_unique_scan_ids(scans: ScanTable) -> None:
    """Reject a repeated `(scan_id, patient_id)`. Tables merged from two libraries may repeat a `scan_id`."""
    first_labels: dict[tuple[str, str], str] = {}
    for row_label, scan_id, patient_id in np.column_stack(
        [scans.row_labels, scans.get_text_column("scan_id"), scans.get_text_column("patient_id")]
    ).tolist():
        if (
            scan_id
            and (first_label := first_labels.setdefault((scan_id, patient_id), row_label)) != row_label
        ):
            cause = (
                f"Both {first_label} and {row_label} are of scan {scan_id}, but their clinical data differ"
            )
            raise SheetError(cause, "Repeat a scan's data unchanged on each of its rows", scans.path)
