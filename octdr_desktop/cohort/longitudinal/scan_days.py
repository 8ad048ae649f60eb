"""Reads each scan's day from the table's time column, whichever unit it has."""

import numpy as np

from octdr_desktop.cohort.statistics.scan_table import ScanTable, StatisticsError
from octdr_desktop.cohort.statistics.visit_times import (
    DAYS_COLUMN,
    DAYS_PER_UNIT,
    TimeKind,
    parse_elapsed_days,
    parse_times,
)
from octdr_desktop.cohort.statistics.visits import find_time_columns
from octdr_desktop.domain.arrays import Floats, Mask
from octdr_desktop.util.text import format_list

_UNIT_DAYS = {
    TimeKind.DAYS_SINCE_FIRST_VISIT: 1.0,
    TimeKind.DAYS: 1.0,
    TimeKind.WEEKS: DAYS_PER_UNIT["week"],
    TimeKind.MONTHS: DAYS_PER_UNIT["month"],
    TimeKind.YEARS: DAYS_PER_UNIT["year"],
}
_PRECEDENCE = (
    *(TimeKind.DAYS_SINCE_FIRST_VISIT, TimeKind.DATE),
    *(TimeKind.DAYS, TimeKind.WEEKS, TimeKind.MONTHS, TimeKind.YEARS, TimeKind.VISIT),
)
_MIN_TIME_CORRELATION = 0.8
"""Between two columns of elapsed time. Calendar day, month and year are far below it."""


def read_scan_days(scans: ScanTable) -> tuple[str, Floats]:
    """Return the heading of the time column, and each scan's day; NaN where the cell is unreadable.

    Only differences within a patient are meaningful.
    """
    _, first_rows, patients = np.unique(
        scans.get_text_column("patient_id"), return_index=True, return_inverse=True
    )
    columns = find_time_columns(scans)
    candidates: dict[str, Floats] = {}
    for heading in sorted(columns, key=lambda name: _PRECEDENCE.index(columns[name])):
        cells, kind = scans.get_text_column(heading), columns[heading]
        # A column that varies within no patient may hold the total follow-up.
        if kind is not TimeKind.DAYS_SINCE_FIRST_VISIT and (cells == cells[first_rows][patients]).all():
            continue
        days = (
            _read_dates(scans, heading)
            if kind is TimeKind.DATE
            else parse_elapsed_days(cells, _UNIT_DAYS.get(kind))
        )
        if kind <= TimeKind.DATE:
            return heading, days.round()
        if len(np.unique(days[np.isfinite(days)])) > 1:
            candidates[heading] = days
    if not candidates:
        cause = "No column gives the time of each scan"
        raise StatisticsError(
            cause + (f"; {format_list(columns)} cannot be converted to days" if columns else ""),
            f"Add a column {DAYS_COLUMN}, visit_date, week or month",
            scans.path,
        )
    _require_consistent_times(scans, candidates)
    heading, days = next(iter(candidates.items()))
    return heading, days.round()


def _read_dates(scans: ScanTable, heading: str) -> Floats:
    interpretations = parse_times(scans.get_text_column(heading), TimeKind.DATE)
    if not all(np.array_equal(days, interpretations[0], equal_nan=True) for days in interpretations):
        raise StatisticsError(
            f"The dates in the column '{heading}' could be day-first or month-first",
            "Write them as 2024-03-14",
            scans.path,
        )
    days: Floats = interpretations[0]
    return days


def _require_consistent_times(scans: ScanTable, candidates: dict[str, Floats]) -> None:
    (heading, days), *others = candidates.items()
    for other_heading, other_days in others:
        has_both: Mask = np.isfinite(days + other_days)
        with np.errstate(invalid="ignore", divide="ignore"):
            correlation = np.corrcoef(days[has_both], other_days[has_both])[0, 1] if has_both.sum() > 1 else 0
        if not correlation >= _MIN_TIME_CORRELATION:
            raise StatisticsError(
                f"The columns '{heading}' and '{other_heading}' give different times",
                f"Remove one, or add a column {DAYS_COLUMN}",
                scans.path,
            )
