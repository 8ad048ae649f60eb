"""The stored format's version, and the migrations from an empty database to the current format."""

import sqlite3
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import resources
from typing import TYPE_CHECKING, Literal

from octdr_desktop.library.database import Database
from octdr_desktop.library.errors import LibraryError, NewerLibraryError, UnwritableLibraryError
from octdr_desktop.library.file_store import FileStore
from octdr_desktop.library.migrations.audit_data import fill_audit_data, fill_export_paths
from octdr_desktop.library.migrations.format_3 import EARLIER_SIGN_OFFS_SQL, EARLIER_VISIT_EYES_SQL

if TYPE_CHECKING:
    import sqlite_utils

type Migration = Callable[[sqlite_utils.Database, FileStore], None]
"""One step. Files that it adds or deletes through the `FileStore` commit or roll back with its rows."""

_APPLICATION_ID = int.from_bytes(b"OCDR")


def _execute_script(file_name: str, tables: sqlite_utils.Database, files: FileStore) -> None:
    # One statement at a time, because `executescript` would commit.
    for statement in resources.read_text(__name__, file_name).split(";\n"):
        tables.execute(statement)


def _migrate_to_format_2(tables: sqlite_utils.Database, files: FileStore) -> None:
    _execute_script("format_2.sql", tables, files)
    fill_audit_data(tables.conn)


def _migrate_to_format_3(tables: sqlite_utils.Database, files: FileStore) -> None:
    _execute_script("format_3.sql", tables, files)
    tables.execute(f"INSERT INTO sign_offs SELECT * FROM {EARLIER_SIGN_OFFS_SQL}")


def _migrate_to_format_4(tables: sqlite_utils.Database, files: FileStore) -> None:
    for file_name in ("format_4_variables.sql", "format_4_indexes.sql"):
        _execute_script(file_name, tables, files)
    fill_export_paths(tables.conn)


MIGRATIONS: list[Migration] = [
    partial(_execute_script, "format_1.sql"),
    _migrate_to_format_2,
    _migrate_to_format_3,
    _migrate_to_format_4,
]
"""The step at index `n` converts format `n` to `n + 1`. Never change a released step: append another."""
MIN_READABLE_FORMAT = 1
"""The oldest format that every query can read without migration, as it must on a read-only or full disk."""


def migrate(database: Database, files: FileStore) -> None:
    """Upgrade to the current format in one transaction.

    If the disk is read-only or full and the format is readable, the upgrade is deferred to the next write.
    """
    try:
        _apply_migrations(database, files)
    except UnwritableLibraryError:
        if read_format_version(database) < MIN_READABLE_FORMAT:
            raise
        database.on_transaction_start = partial(_apply_migrations, database, files)


def _apply_migrations(database: Database, files: FileStore) -> None:
    if read_format_version(database) == len(MIGRATIONS):
        return
    with database.transaction() as connection:
        # Imported late: it loads pandas if that is installed, which would slow every start.
        import sqlite_utils

        tables = sqlite_utils.Database(connection, execute_plugins=False)
        # The version is read again, because another process may have migrated before the lock was granted.
        for migration in MIGRATIONS[read_format_version(database) :]:
            migration(tables, files)
        connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
        connection.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")


def get_table_source(database: Database, table: Literal["visit_eyes", "sign_offs"]) -> str:
    """Return the SQL from which to select `table`: its name, or a subquery while migration is deferred."""
    if database.on_transaction_start is None or read_format_version(database) >= 3:
        return table
    return EARLIER_VISIT_EYES_SQL if table == "visit_eyes" else EARLIER_SIGN_OFFS_SQL


def has_variable_tables(database: Database) -> bool:
    """Return False while the migration to format 4 is deferred."""
    return database.on_transaction_start is None or read_format_version(database) >= 4


def enable_write_ahead_log(database: Database) -> None:
    # SQLite does not wait for this lock. The mode is persistent, so one process that succeeds is enough.
    with database.borrow_connection() as connection, suppress(sqlite3.OperationalError):
        connection.execute("PRAGMA journal_mode = WAL").fetchall()


def read_format_version(database: Database) -> int:
    """Return 0 for an empty database. Raise `LibraryError` for a newer format or another program's file."""
    application_id, version, table_count = database.fetch_rows(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    )[0]
    if table_count and application_id != _APPLICATION_ID:
        raise LibraryError(
            "This database belongs to another program", "Choose another directory", database.path
        )
    if version > len(MIGRATIONS):
        raise NewerLibraryError(
            f"The library has format {version}, from a newer octdr; this one reads up to {len(MIGRATIONS)}",
            "Update octdr. The library was not changed",
            database.path.parent,
        )
    return int(version)
