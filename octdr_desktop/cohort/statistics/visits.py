"""Selects one visit for each eye, so that unequal follow-up cannot produce a difference between groups."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from octdr_desktop.cohort.statistics.scan_table import (
    ACQUISITION_COLUMNS,
    ScanTable,
    StatisticsError,
    find_first_occurrences,
)
from octdr_desktop.cohort.statistics.visit_times import TimeKind, classify_time_heading, parse_times
from octdr_desktop.domain.arrays import Floats, Integers, Mask
from octdr_desktop.domain.parameters import Parameter
from octdr_desktop.util.text import format_list


class VisitRule(StrEnum):
    """Which of an eye's usable scans are analysed: the option `--visits`."""

    FIRST = "first"
    LAST = "last"
    MEAN = "mean"

    @property
    def description(self) -> str:
        return "the mean of each eye's scans" if self is VisitRule.MEAN else f"each eye's {self} usable scan"


@dataclass(frozen=True, eq=False)
class VisitSelection:
    """The arrays have one entry for each usable scan."""

    eye_indices: Integers
    group_indices: Integers
    selected: Mask
    ordered_by: tuple[str, ...] = ()
    """The columns that decided the order of some eye's scans."""


@dataclass(frozen=True, eq=False)
class _VisitSortKey:
    heading: str
    times: Floats
    """`(interpretation, scan)`."""
    identifies_visit: bool
    """Whether equal times imply the same visit. An equal age or year does not."""


def select_visits(scans: ScanTable, group_indices: Integers, visits: VisitRule) -> VisitSelection:
    """Select all scans of each eye's first or last visit. `scans` must contain only usable scans."""
    _require_patient_ids(scans)
    eye_indices, has_laterality = _index_eyes(scans, group_indices)
    selected, scan_counts = np.ones(len(scans), bool), np.bincount(eye_indices)
    if visits is VisitRule.MEAN or scan_counts.max() == 1:
        return VisitSelection(eye_indices, group_indices, selected)
    is_ordered, ordered_by = np.zeros(len(scan_counts), bool), []
    if not find_time_columns(scans):  # Without a laterality or a time, two rows are a patient's two eyes.
        is_ordered[eye_indices] = ~has_laterality & (scan_counts[eye_indices] == 2)
    for key in _build_sort_keys(scans, eye_indices, visits):
        is_earliest, is_comparable = _find_earliest(key.times, eye_indices, selected)
        if (rejected := selected & is_comparable[eye_indices] & ~is_earliest).any():
            ordered_by.append(key.heading)
        selected &= ~rejected
        is_ordered |= is_comparable & key.identifies_visit
    rows = np.column_stack([eye_indices, group_indices, scans.values])[selected]
    distinct_rows = np.unique(find_first_occurrences(map(np.ndarray.tobytes, rows)))
    is_ordered |= np.bincount(eye_indices[selected][distinct_rows]) == 1  # Identical rows need no order.
    if not is_ordered.all():
        raise _build_order_error(scans, eye_indices == eye_indices[~is_ordered[eye_indices]][0], visits)
    return VisitSelection(eye_indices, group_indices, selected, tuple(ordered_by))


def find_time_columns(scans: ScanTable) -> dict[str, TimeKind]:
    kinds = [(kind, name) for name in scans.text_columns if (kind := classify_time_heading(name)) is not None]
    return {name: kind for kind, name in sorted(kinds) if (scans.get_text_column(name) != "").any()}


def _require_patient_ids(scans: ScanTable) -> None:
    if "patient_id" in scans.text_columns:
        return
    for heading, kind in find_time_columns(scans).items():
        # `Time`, `Event` and `Follow-up` also occur in tables with one row for each patient.
        counts_visits = kind is TimeKind.DAYS_SINCE_FIRST_VISIT or (
            kind is TimeKind.VISIT and re.search("visit|time.?point", heading, re.IGNORECASE)
        )
        if (
            counts_visits
            and heading.casefold() != scans.grouped_by.casefold()
            and len(set(scans.get_text_column(heading).tolist()) - {""}) > 1
        ):
            raise StatisticsError(
                f"The column '{heading}' has several visits, but no column identifies the patient",
                f"Add a column patient_id or, if every row is a different patient, remove '{heading}'",
                scans.path,
            )


def _index_eyes(scans: ScanTable, group_indices: Integers) -> tuple[Integers, Mask]:
    """Return each scan's eye index, and whether its laterality is known.

    If any scan of a patient lacks the laterality, all of that patient's scans share one index.
    """
    patients = np.unique(scans.text_columns.get("patient_id", scans.row_labels), return_inverse=True)[1]
    has_laterality = np.bincount(patients, scans.get_text_column("eye") == "")[patients] == 0
    keys = 2 * patients + (has_laterality & (scans.get_text_column("eye") == "OS"))
    # A comparison of visits or of instruments needs each eye in every group.
    if (
        scans.grouped_by.casefold() in ACQUISITION_COLUMNS
        or classify_time_heading(scans.grouped_by) is not None
    ):
        keys = (group_indices.max() + 1) * keys + group_indices
    return np.unique(keys, return_inverse=True)[1], has_laterality


def _build_sort_keys(scans: ScanTable, eye_indices: Integers, visits: VisitRule) -> Iterator[_VisitSortKey]:
    """Yield the keys in order of precedence, negated for `LAST`, so that the lowest time is selected."""
    sign = 1 if visits is VisitRule.FIRST else -1
    first_rows = np.unique(eye_indices, return_index=True)[1][eye_indices]
    for heading, kind in find_time_columns(scans).items():
        cells = scans.get_text_column(heading)
        times = parse_times(cells, kind)
        if visits is VisitRule.FIRST:  # Time 0 is the baseline, whatever the eye's unreadable cells mean.
            times[np.isnan(times) & (np.bincount(eye_indices, times[0] == 0) > 0)[eye_indices]] = np.inf
        # A column that varies within no eye may hold the total follow-up or the number of visits.
        is_visit_time = kind is not TimeKind.YEARS and bool((cells != cells[first_rows]).any())
        yield _VisitSortKey(heading, sign * times, kind <= TimeKind.DATE or is_visit_time)
    yield _VisitSortKey("age", sign * scans.get_numeric_column("age")[None], identifies_visit=False)


def _find_earliest(times: Floats, eye_indices: Integers, candidates: Mask) -> tuple[Mask, Mask]:
    """Return whether each scan has its eye's lowest time, and whether each eye's order is unambiguous."""
    earliest = np.full((len(times), eye_indices.max() + 1), np.inf)
    for minima, row in zip(earliest, times, strict=True):
        np.fmin.at(minima, eye_indices[candidates], row[candidates])
    is_earliest = times == earliest[:, eye_indices]
    is_unknown = np.isnan(times).any(axis=0) | (is_earliest != is_earliest[0]).any(axis=0)
    return is_earliest[0], np.bincount(eye_indices, is_unknown & candidates) == 0


def _build_order_error(scans: ScanTable, eye_mask: Mask, visits: VisitRule) -> StatisticsError:
    cause = "no column gives the time of each scan"
    remedy = "Add a column visit_date, visit or days_since_first_visit"
    if time_columns := find_time_columns(scans):
        heading, kind = next(iter(time_columns.items()))
        cells = scans.get_text_column(heading)
        quoted_cells = format_list(f"'{cell}'" for cell in cells[eye_mask])
        cause = f"the column '{heading}' has {quoted_cells}"
        remedy = "Give each row a date such as 2024-03-14, or a visit number"
        times = parse_times(cells, kind)[:, eye_mask]
        if np.isfinite(times).all() and (times != times[0]).any():
            cause += ", which could be day-first or month-first"
    unit = "eye" if (scans.get_text_column("eye")[eye_mask] != "").all() else "patient"
    return StatisticsError(
        f"Of one {unit}'s scans in {format_list(scans.row_labels[eye_mask])}, "
        f"the {visits} cannot be determined: {cause}",
        f"{remedy}, or average each eye's scans with {Parameter.VISITS} mean",
        scans.path,
    )
