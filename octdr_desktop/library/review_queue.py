"""The worklist: the scans that are not signed off, worst change first."""

import json
import math
import threading
from bisect import bisect_left, insort
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from enum import StrEnum
from itertools import groupby
from operator import attrgetter, itemgetter
from sqlite3 import Row
from typing import NamedTuple

from octdr_desktop.domain import Pattern
from octdr_desktop.library.comparison_scans import is_grid_displaced, select_previous_scan
from octdr_desktop.library.library import Library
from octdr_desktop.library.records import ScanRow
from octdr_desktop.library.repeatability_setting import get_repeatability
from octdr_desktop.library.search import ALL_SCANS, ScanQuery
from octdr_desktop.measurement import ChangeDirection, EyeCheck, QualityVerdict
from octdr_desktop.measurement.progression import (
    LOGMAR_PER_LETTER,
    MIN_CST_CHANGE_PERCENT,
    MIN_LETTER_CHANGE,
    classify_acuity_change,
    classify_cst_change,
    combine_directions,
    compute_cst_change_percent,
    count_letters_gained,
)
from octdr_desktop.measurement.repeatability import PUBLISHED_REPEATABILITY, Repeatability

_UNUSED_FIELDS = (
    *("patient_id", "study_id", "name", "birth_date", "sex", "age_years", "diabetes_years"),
    *("hba1c_percent", "diagnosis", "severity", "fluid_nl", "dr_score", "dr_model"),
)
"""The ranking does not depend on these fields of `ScanRow`, so they are not read."""
_SCAN_COLUMNS = ", ".join("NULL" if name in _UNUSED_FIELDS else name for name in ScanRow._fields)
# Few summaries are read: a good scan with its grid on the fovea has no contradicted eye and no grid offset.
_PATIENT_SCANS_SQL = f"""
SELECT {_SCAN_COLUMNS}, CASE WHEN quality != 'good' OR placement != 'fovea' THEN (
    SELECT json_extract(summary, '$.quality.eye_check', '$.grid.fovea_offset_um') FROM results
    WHERE analysis_id = r.analysis_id) END
FROM scan_rows r WHERE patient_key IN (SELECT patient_key FROM scans JOIN json_each(?) ON scan_id = value)
ORDER BY patient_key
"""
_CHANGED_SCANS_SQL = (
    "SELECT scan_id FROM scans WHERE patient_key IN (SELECT patient_key FROM audit WHERE entry_id > ?)"
)
_SORT_COST = 20
"""The time to sort one entry, in multiples of the time to filter one from the cached ranking."""
_MAX_BISECTED_ENTRY_COUNT = 1000
_get_sort_key = attrgetter("sort_key")


@dataclass(frozen=True)
class _ScanChecks:
    """The values of the stored summaries that decide comparability, and that `ScanRow` lacks."""

    contradicted_ids: set[int] = field(default_factory=set)
    fovea_offsets_um: dict[int, Sequence[float]] = field(default_factory=dict)

    def is_comparable(self, first: ScanRow, second: ScanRow) -> bool:
        """The conditions of `compare_summaries` that a known CST in both scans does not imply."""
        scans = first, second
        return (
            first.method is second.method
            and all(
                scan.pattern is Pattern.CUBE and scan.quality is not QualityVerdict.UNUSABLE for scan in scans
            )
            and self.contradicted_ids.isdisjoint((first.scan_id, second.scan_id))
            and not is_grid_displaced(
                *(self.fovea_offsets_um.get(scan.scan_id, (0.0, 0.0)) for scan in scans)
            )
        )


class ReviewCategory(StrEnum):
    """In worklist order. An unusable scan ranks high because it can be repeated while the patient waits."""

    WORSE = "worse"
    UNUSABLE = "unusable"
    FIRST_VISIT = "first visit"
    NOT_COMPARABLE = "not comparable"
    """It ranks with `FIRST_VISIT`: neither is known to be stable."""
    STABLE = "stable"
    IMPROVED = "improved"


_RANKS = {category: rank for rank, category in enumerate(ReviewCategory)}
_RANKS[ReviewCategory.NOT_COMPARABLE] = _RANKS[ReviewCategory.FIRST_VISIT]


class ReviewEntry(NamedTuple):
    """A scan's change since the scan that the visit panel compares it with. None is unknown."""

    scan_id: int
    patient_key: int
    category: ReviewCategory
    previous_scan_id: int | None
    cst_change_percent: float | None
    letters_gained: int | None
    sort_key: tuple[int, float, int]


class ReviewQueue:
    """Caches each scan's entry until the audit log shows a change to its patient. It is thread-safe."""

    def __init__(self, library: Library) -> None:
        self._library, self._lock = library, threading.Lock()
        self._entries: dict[int, ReviewEntry] = {}
        self._ranking: list[ReviewEntry] = []
        """The values of `_entries`, in worklist order."""
        self._revision = 0
        self.repeatability = PUBLISHED_REPEATABILITY
        """That of the latest entries."""

    def list_entries(self, query: ScanQuery = ALL_SCANS) -> list[ReviewEntry]:
        """Return the scans that match `query` and are not signed off. Its `reviewed` and `sort` are
        ignored.
        """
        return self._rank_scans(set(self._search_ids(query)))

    def find_next_scan_id(self, scan_id: int, query: ScanQuery = ALL_SCANS) -> int | None:
        """Return the entry that follows `scan_id`, signed off or not; after the last entry, the first."""
        entries = self._rank_scans({scan_id, *self._search_ids(query)})
        index = next((index for index, entry in enumerate(entries) if entry.scan_id == scan_id), -1)
        candidates = (*entries[index + 1 : index + 2], *entries[:1])
        return next((entry.scan_id for entry in candidates if entry.scan_id != scan_id), None)

    def _search_ids(self, query: ScanQuery) -> list[int]:
        return self._library.scans.search_ids(replace(query, reviewed=False, sort=ALL_SCANS.sort))

    def _rank_scans(self, scan_ids: set[int]) -> list[ReviewEntry]:
        with self._lock:
            self._evict_changed_patients()
            if missing_ids := scan_ids.difference(self._entries):
                new_entries = list(self._compute_entries(missing_ids))
                self._entries.update((entry.scan_id, entry) for entry in new_entries)
                self._insert_into_ranking(new_entries)
            if len(scan_ids) * _SORT_COST < len(self._ranking):
                return sorted(filter(None, map(self._entries.get, scan_ids)), key=_get_sort_key)
            return [entry for entry in self._ranking if entry.scan_id in scan_ids]

    def _insert_into_ranking(self, entries: list[ReviewEntry]) -> None:
        if len(entries) > _MAX_BISECTED_ENTRY_COUNT:
            self._ranking = sorted(self._ranking + entries, key=_get_sort_key)
            return
        for entry in entries:
            insort(self._ranking, entry, key=_get_sort_key)

    def _evict_changed_patients(self) -> None:
        revision = self._library.audit.get_revision()
        if (repeatability := get_repeatability(self._library)) != self.repeatability:
            self._entries, self._ranking, self.repeatability = {}, [], repeatability
        if self._entries and revision != self._revision:
            # By scan, because a merge is recorded only for the patient who receives the scans.
            for scan_id in self._library.db.fetch_column(_CHANGED_SCANS_SQL, [self._revision]):
                if entry := self._entries.pop(scan_id, None):
                    del self._ranking[bisect_left(self._ranking, entry.sort_key, key=_get_sort_key)]
        self._revision = revision

    def _compute_entries(self, scan_ids: set[int]) -> Iterator[ReviewEntry]:
        """Stream the scans, so that only one patient's are in memory."""
        with (
            self._library.db.borrow_connection() as connection,
            closing(connection.execute(_PATIENT_SCANS_SQL, [json.dumps(sorted(scan_ids))])) as cursor,
        ):
            for _, rows in groupby(cursor, itemgetter("patient_key")):
                scans, checks = _parse_patient_scans(rows)
                for scan in scans:
                    if scan.scan_id in scan_ids:
                        previous = select_previous_scan(scan, scans, checks.contradicted_ids)
                        yield _build_entry(scan, previous, checks, self.repeatability)


def _parse_patient_scans(rows: Iterable[Row]) -> tuple[list[ScanRow], _ScanChecks]:
    """Return the scans of `_PATIENT_SCANS_SQL`'s rows, newest first, and their checks."""
    scans, checks = [], _ScanChecks()
    for row in rows:
        scans.append(scan := ScanRow.from_stored(row))
        if row[-1]:
            eye_check, offset_um = json.loads(row[-1])
            checks.fovea_offsets_um[scan.scan_id] = offset_um or ()
            if eye_check == EyeCheck.CONTRADICTS:
                checks.contradicted_ids.add(scan.scan_id)
    return sorted(scans, key=attrgetter("acquired", "scan_id"), reverse=True), checks


def _build_entry(
    scan: ScanRow, previous: ScanRow | None, checks: _ScanChecks, repeatability: Repeatability
) -> ReviewEntry:
    cst_direction = acuity_direction = percent = letters = None
    worsenings = []  # Each in multiples of the smallest change that counts.
    if previous and checks.is_comparable(scan, previous):
        cst_direction = classify_cst_change(previous.central_um, scan.central_um, repeatability)
        if cst_direction:
            percent = compute_cst_change_percent(previous.central_um, scan.central_um)
            multiple = percent / MIN_CST_CHANGE_PERCENT
            # A change within the clinic's repeatability never outranks one that counts.
            is_stable = cst_direction is ChangeDirection.STABLE
            worsenings.append(min(max(multiple, -1), 1) if is_stable else multiple)
    if previous and previous.logmar is not None and scan.logmar is not None:
        acuity_direction = classify_acuity_change(previous.logmar, scan.logmar)
        letters = count_letters_gained(previous.logmar, scan.logmar)
        worsenings.append((scan.logmar - previous.logmar) / LOGMAR_PER_LETTER / MIN_LETTER_CHANGE)
    direction = combine_directions(cst_direction, acuity_direction)
    if direction and (cst_direction or direction is ChangeDirection.WORSE):
        category, urgency = ReviewCategory(direction), max(worsenings)
    elif scan.quality is QualityVerdict.UNUSABLE:
        category, urgency = ReviewCategory.UNUSABLE, 0.0
    else:
        category = ReviewCategory.NOT_COMPARABLE if previous else ReviewCategory.FIRST_VISIT
        # A cube's CST may be withheld because of severe oedema, whereas a raster never has one.
        urgency = scan.central_um or (math.inf if scan.pattern is Pattern.CUBE else 0.0)
    previous_id = previous.scan_id if previous else None
    sort_key = _RANKS[category], -urgency, scan.scan_id
    return ReviewEntry(scan.scan_id, scan.patient_key, category, previous_id, percent, letters, sort_key)
