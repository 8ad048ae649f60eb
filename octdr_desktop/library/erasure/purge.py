"""Removes the bytes of deleted rows from the database file and its write-ahead log."""

from contextlib import closing
from pathlib import Path

from octdr_desktop.library.database import Database
from octdr_desktop.library.erasure.unused_space import UnexpectedContentError, wipe_unused_space
from octdr_desktop.library.errors import IncompleteDeletionError, LibraryError
from octdr_desktop.library.store import LibraryStore

_PENDING_PURGE_SETTING = "purge due"
_CLEAR_PENDING_PURGE_SQL = f"DELETE FROM settings WHERE name = '{_PENDING_PURGE_SETTING}' AND value = ?"
_MAX_LOCK_ATTEMPTS = 20


def schedule_purge(store: LibraryStore) -> None:
    """Call it in the transaction that deletes the rows, so that a crash cannot prevent the purge."""
    store.settings.set_setting(_PENDING_PURGE_SETTING, str(store.audit.get_revision()))


def run_pending_purge(store: LibraryStore) -> None:
    """Raise `IncompleteDeletionError` if the purge fails, in which case it stays pending."""
    if (revision := store.settings.get_setting(_PENDING_PURGE_SETTING)) is None:
        return
    try:
        if not _try_wiping(store.db.path, revision):
            store.db.execute("VACUUM")
            _truncate_log(store.db)
            store.db.execute(_CLEAR_PENDING_PURGE_SQL, [revision])
    except LibraryError as error:
        raise IncompleteDeletionError(
            "The patient is deleted, but the disk is too full or the library too busy to wipe traces",
            "They are wiped when the library is next opened",
        ) from error


def _try_wiping(path: Path, revision: str) -> bool:
    """Purge without rewriting the database. Return False if that is not possible.

    A page that was cached before the wipe must not be written back. This connection is new, so it has cached
    none, and its commit invalidates the cache of every other connection.
    """
    log_path = Path(f"{path}-wal")
    with closing(Database(path)) as database:
        for _ in range(_MAX_LOCK_ATTEMPTS):
            _truncate_log(database)
            with database.transaction():
                if log_path.exists() and log_path.stat().st_size:
                    continue  # Another connection has committed since the checkpoint.
                try:
                    wipe_unused_space(path)
                except UnexpectedContentError:
                    return False
                database.execute(_CLEAR_PENDING_PURGE_SQL, [revision])
                return True
    return False


def _truncate_log(database: Database) -> None:
    if database.fetch_value("PRAGMA wal_checkpoint(TRUNCATE)"):
        raise LibraryError("Another connection blocks the checkpoint", "Try again", database.path.parent)
