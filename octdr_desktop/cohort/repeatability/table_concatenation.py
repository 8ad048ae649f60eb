"""Concatenates the tables of two instruments or two models."""

from dataclasses import replace

import numpy as np

from octdr_desktop.cohort.repeatability.design import Comparison
from octdr_desktop.cohort.statistics.scan_table import ScanTable, StatisticsError
from octdr_desktop.cohort.statistics.segmentation_comparison import list_shared_measures
from octdr_desktop.cohort.statistics.visit_times import DAYS_COLUMN, TimeKind
from octdr_desktop.cohort.statistics.visits import find_time_columns
from octdr_desktop.util.text import format_list


def concatenate_tables(first: ScanTable, second: ScanTable, comparison: Comparison) -> ScanTable:
    """Return the rows of both tables, with the measures and columns that they share.

    The file's stem names the instrument or model of a table that lacks that column.
    """
    measures, tables = list_shared_measures(first, second), []
    notices = list(dict.fromkeys((*first.notices, *second.notices)))
    stems = [table.path.stem if table.path else "the library" for table in (first, second)]
    for table, name in zip(
        (first, second), stems if stems[0] != stems[1] else ("table 1", "table 2"), strict=True
    ):
        if unshared := [measure for measure in table.measures if measure not in measures]:
            notices.append(f"Left out: {format_list(unshared, 4)}, found only in {name}.")
        columns = dict(table.text_columns)
        if comparison.column and (table.get_text_column(comparison.column) == "").all():
            columns[comparison.column] = np.full(len(table), name)
        row_labels = np.char.add(table.row_labels, f" of {name}")
        tables.append(replace(table.select_measures(measures), text_columns=columns, row_labels=row_labels))
    first, second = tables
    time_columns, second_time_columns = map(find_time_columns, tables)
    if (time_columns or second_time_columns) and time_columns.keys().isdisjoint(second_time_columns):
        raise StatisticsError("The two tables share no column for the day", "Give both a column visit_date")
    names = [name for name in first.text_columns if name in second.text_columns]
    if any(time_columns.get(name) is TimeKind.DATE for name in names):
        names = [name for name in names if name != DAYS_COLUMN]  # Each table has its own first visit.
    elif DAYS_COLUMN in names:
        notices.append(f"{DAYS_COLUMN} is assumed to count from the same day in both tables.")
    names += ["treatments"] * any("treatments" in table.text_columns for table in tables)
    return ScanTable(
        tuple(measures),
        np.vstack([first.values, second.values]),
        np.concatenate([first.row_labels, second.row_labels]),
        {name: np.concatenate([table.get_text_column(name) for table in tables]) for name in names},
        {},
        path=first.path,
        notices=tuple(notices),
        filter_note=first.filter_note,
    )
