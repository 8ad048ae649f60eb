"""The ids of a scan list, in the order of its `ScanQuery`.

A page is read from an index where possible. A whole list is sorted by NumPy, which is several times faster
than SQLite's sorter. Ties are ordered by scan id if the values are continuous, and otherwise newest first.
"""

from dataclasses import dataclass

import numpy as np

from octdr_desktop.domain.arrays import Integers
from octdr_desktop.library.database import Database
from octdr_desktop.library.search import ScanQuery, SortKey

_NEWEST_FIRST = "acquired DESC, scan_id"
_ANY_NUMBER, _ANY_TEXT = "BETWEEN -1e999 AND 1e999", "BETWEEN '' AND x''"
"""True unless the value is null. Without statistics, only two bounds make the planner choose an index."""
_UNKNOWN_VALUE = -(2**63) + 1
_MAX_INDEXED_ROW_COUNT = 10_000
"""Index traversal reads rows in random order, so a longer page is taken from the whole list."""


@dataclass(frozen=True)
class _SortColumn:
    integer_sql: str
    """An integer in the order of the values, or null; for `patient_column`, the patient's key."""
    tie_order: str
    leading_rows: tuple[tuple[str, str], tuple[str, str]]
    """Ascending and descending: the condition and the order of the first rows, which an index can provide."""
    patient_column: str | None = None


def _define_continuous(column: str, max_value: int, is_indexed: bool = True) -> _SortColumn:
    """Values below `max_value` become 63-bit fixed-point numbers, since text would round them to fewer
    digits.
    """
    condition, null_order = (f"{column} {_ANY_NUMBER}", "") if is_indexed else ("1", "NULLS LAST")
    leading_rows = (condition, f"{column} {null_order}, scan_id"), (condition, f"{column} DESC, scan_id")
    return _SortColumn(f"CAST({column} * {2**62 // max_value}.0 AS INTEGER)", "scan_id", leading_rows)


def _define_ordinal(rank_sql: str, max_rank: int) -> _SortColumn:
    condition = f"acquired {_ANY_TEXT} AND ({rank_sql})"
    leading_rows = (f"{condition} = 0", _NEWEST_FIRST), (f"{condition} = {max_rank}", _NEWEST_FIRST)
    return _SortColumn(rank_sql, _NEWEST_FIRST, leading_rows)


def _define_patient_text(column: str) -> _SortColumn:
    condition = f"{column} {_ANY_TEXT}"
    leading_rows = (condition, f"{column}, {_NEWEST_FIRST}"), (condition, f"{column} DESC, {_NEWEST_FIRST}")
    return _SortColumn("patient_key", _NEWEST_FIRST, leading_rows, column)


_SORT_COLUMNS = {
    SortKey.NAME: _define_patient_text("folded_name"),
    SortKey.PATIENT_ID: _define_patient_text("patient_id"),
    SortKey.AGE: _define_continuous("age_years", 2**13, is_indexed=False),
    SortKey.EYE: _define_ordinal("eye = 'OS'", 1),
    SortKey.DIAGNOSIS: _define_ordinal(
        "CASE diagnosis WHEN 'no DR' THEN 0 WHEN 'PDR' THEN 5 WHEN 'NPDR' THEN "
        "CASE severity WHEN 'mild' THEN 2 WHEN 'moderate' THEN 3 WHEN 'severe' THEN 4 ELSE 1 END END",
        5,
    ),
    SortKey.CENTRAL: _define_continuous("central_um", 2**14),
    SortKey.FLUID: _define_continuous("fluid_nl", 2**20),
    SortKey.DR_SCORE: _define_continuous("dr_score", 1),
    SortKey.QUALITY: _define_ordinal("CASE quality WHEN 'good' THEN 0 WHEN 'caution' THEN 1 ELSE 2 END", 2),
    SortKey.REVIEWED: _define_ordinal("reviewed", 1),
}


def search_sorted_ids(database: Database, query: ScanQuery, limit: int, offset: int) -> list[int]:
    """Return the ids of the scans that match `query`. A negative `limit` means no limit."""
    condition, parameters = query.build_where_clause()

    def select_page(leading_condition: str, order: str) -> list[int]:
        rows_sql = (
            f"FROM scan_rows WHERE {condition} AND {leading_condition} ORDER BY {order} LIMIT ? OFFSET ?"
        )
        sql = f"SELECT group_concat(scan_id) FROM (SELECT scan_id {rows_sql})"
        scan_ids: list[int] = _parse_integers(
            database.fetch_value(sql, [*parameters, limit, offset])
        ).tolist()
        return scan_ids

    if query.sort == SortKey.DATE:
        return select_page("1", "acquired DESC, scan_id DESC" if query.descending else "acquired, scan_id")
    column = _SORT_COLUMNS[query.sort]
    is_selective = query.text or query.patient_key is not None or query.scan_ids is not None
    if 0 <= limit <= _MAX_INDEXED_ROW_COUNT - offset and not is_selective:
        scan_ids = select_page(*column.leading_rows[query.descending])
        if len(scan_ids) == limit:
            return scan_ids
    sorted_ids: list[int] = _sort_all_ids(database, query, column)[max(offset, 0) :].tolist()
    return sorted_ids if limit < 0 else sorted_ids[:limit]


def _sort_all_ids(database: Database, query: ScanQuery, column: _SortColumn) -> Integers:
    # One statement, so that the scans and the patients' ranks are of the same snapshot.
    condition, parameters = query.build_where_clause()
    patients_sql = "SELECT NULL, NULL"
    if name := column.patient_column:
        patients_sql = (
            "SELECT group_concat(patient_key), group_concat(rank) FROM (SELECT patient_key, "
            f"dense_rank() OVER (ORDER BY {name}) AS rank FROM patients WHERE {name} IS NOT NULL)"
        )
    sql = (
        f"SELECT * FROM (SELECT group_concat(scan_id), group_concat(coalesce(value, {_UNKNOWN_VALUE})) FROM ("
        f"SELECT scan_id, {column.integer_sql} AS value FROM scan_rows WHERE {condition} "
        f"ORDER BY {column.tie_order} LIMIT -1)), ({patients_sql})"
    )
    scan_ids, values, patient_keys, ranks = map(_parse_integers, database.fetch_rows(sql, parameters)[0])
    if column.patient_column:
        ranks_by_key = np.full(max(values.max(initial=0), patient_keys.max(initial=0)) + 1, _UNKNOWN_VALUE)
        ranks_by_key[patient_keys] = ranks
        values = ranks_by_key[values]
    sort_values: Integers = np.where(query.descending or values == _UNKNOWN_VALUE, -values, values)
    return scan_ids[np.argsort(sort_values, kind="stable")]


def _parse_integers(text: str | None) -> Integers:
    """Parse a result of `group_concat`, which takes a fraction of the time of fetching its rows.

    SQLite concatenates in the order of a subquery that has both ORDER BY and LIMIT.
    """
    return np.fromstring(text or "", np.int64, sep=",")
