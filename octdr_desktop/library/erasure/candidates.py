"""Finds the rows whose free text may mention a patient.

A full-text index would be faster, but would be one more copy of every name. So each table is read once, in
batches that SQLite concatenates, and only a batch with a match is fetched row by row.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from sqlite3 import Row

from octdr_desktop.library.database import Database

_KEYS_PER_BATCH = 256


@dataclass(frozen=True)
class SearchedText:
    """The free text of one table."""

    table: str
    key_column: str
    """The first column of the primary key, an integer."""
    expressions: tuple[str, ...]
    """SQL for each text of a row; null if it has none."""


def select_json_strings(json_sql: str) -> str:
    """Return SQL for text that contains every string of a JSON value, without escape sequences."""
    strings_sql = f"SELECT group_concat(atom, char(10)) FROM json_tree({json_sql})"
    return rf"iif(instr({json_sql}, '\'), ({strings_sql}), {json_sql})"


def iter_candidate_rows(
    database: Database, text: SearchedText, may_match: Callable[[str], bool]
) -> Iterator[Row]:
    """Yield the rows with a text that `may_match`, which must also accept any lines that contain such a text.

    The caller may update each row while it iterates.
    """
    table, key, expressions = text.table, text.key_column, text.expressions
    batch_sql = f"FROM {table} WHERE {key} >= ?1 AND {key} < ?1 + {_KEYS_PER_BATCH}"
    concatenations = ", ".join(f"group_concat({expression}, char(10))" for expression in expressions)
    next_key_sql = f"SELECT min({key}) FROM {table} WHERE {key} >= ?"
    first_key = database.fetch_value(next_key_sql, [0])
    while first_key is not None:
        (batch_texts,) = database.fetch_rows(f"SELECT {concatenations} {batch_sql}", [first_key])
        if any(map(may_match, filter(None, batch_texts))):
            for row in database.fetch_rows(f"SELECT {', '.join(expressions)}, * {batch_sql}", [first_key]):
                if any(map(may_match, filter(None, row[: len(expressions)]))):
                    yield row
        first_key = database.fetch_value(next_key_sql, [first_key + _KEYS_PER_BATCH])
