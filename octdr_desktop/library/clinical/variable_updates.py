"""Merging of a sheet's own variables into a patient's values, including those of scans on nearby days."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date
from itertools import product

from octdr_desktop.domain import Eye
from octdr_desktop.library.clinical.options import SheetProblemError
from octdr_desktop.library.clinical.row_parser import ParsedRow
from octdr_desktop.library.clinical.visit_updates import ScanTimeline
from octdr_desktop.library.variables.definitions import PatientValues, ValueKey


def merge_variable_values(
    stored: PatientValues, rows: Sequence[ParsedRow], timeline: ScanTimeline
) -> tuple[dict[ValueKey, str], dict[date, set[date]]]:
    """Return the changed values, and for each scan day the nearby days from which values were copied."""
    sheet_values = _collect_values(rows, timeline)
    days_by_series: dict[ValueKey, list[date]] = defaultdict(list)
    for key in sheet_values:
        if key.day:
            days_by_series[key._replace(day=None)].append(key.day)
    values, source_days = dict(sheet_values), defaultdict(set)
    for (series, days), (scan_day, eyes) in product(days_by_series.items(), timeline.eyes_by_day.items()):
        _, day = min((abs(day - scan_day), day) for day in days)
        if day == scan_day or not timeline.is_within_window(day, scan_day) or series.eye not in (None, *eyes):
            continue
        key, source_key = series._replace(day=scan_day), series._replace(day=day)
        # A value entered for the scan's own day is retained. A value copied earlier follows its source.
        if stored.get(key) in (None, stored.get(source_key)) and stored.get(key) != sheet_values[source_key]:
            values[key] = sheet_values[source_key]
            source_days[scan_day].add(day)
    return {key: value for key, value in values.items() if value != stored.get(key)}, source_days


def _collect_values(rows: Sequence[ParsedRow], timeline: ScanTimeline) -> dict[ValueKey, str]:
    """Raise `SheetProblemError` if a value has no eye or day, or if two rows contradict each other."""
    entries: dict[ValueKey, tuple[str, int]] = {}
    for row in rows:
        for variable, value, cell_eyes in row.variable_cells:
            days: Sequence[date | None] = [None]
            eyes: Sequence[Eye | None] = [None]
            if variable.level.has_day:
                if not row.day and any(other_row.day for other_row in rows):
                    cause = "The row has no date, although other rows of this patient do"
                    raise SheetProblemError([row.row_number], cause, "Type the date on every row")
                days = timeline.resolve_days(row)
            if variable.level.has_eye:
                eyes = cell_eyes or timeline.resolve_missing_eye(row.row_number, variable.name)
            for day, eye in product(days, eyes):
                key = ValueKey(variable.name, eye, day)
                first_value, first_row_number = entries.setdefault(key, (value, row.row_number))
                if value != first_value:
                    raise SheetProblemError(
                        (first_row_number, row.row_number),
                        f"The {key} is given both as {first_value} and as {value}, "
                        f"but is recorded {variable.level.description}",
                        "Correct one of them, or give each row its own eye and visit date and keep the "
                        "column at that level",
                    )
    return {key: value for key, (value, _) in entries.items()}
