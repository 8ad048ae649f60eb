"""The progress journal that makes a batch resumable: a SQLite file beside the table, with each finished
result.

If the process is killed, only the scans in progress are lost.
"""

import hashlib
import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path

from octdr_desktop.domain.errors import OctdrError
from octdr_desktop.domain.parameters import Parameter
from octdr_desktop.readers import DiscoveryResult
from octdr_desktop.readers.registry import get_standalone_key
from octdr_desktop.study.sharing.key import PseudonymKey
from octdr_desktop.study.tasks import AnalysisTask
from octdr_desktop.util.files import PRIVATE_FILE_MODE

_SAMPLE_COUNT, _SAMPLE_BYTES = 8, 2**14
_SCHEMA = """
CREATE TABLE IF NOT EXISTS results (export BLOB PRIMARY KEY, stamp TEXT NOT NULL, record TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS tables (sha256 TEXT PRIMARY KEY);
"""


class ProgressJournal:
    """Stores each task's JSON record, and the checksums of the tables that the batch has written."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def find_record(self, task: AnalysisTask, fingerprint: str) -> str | None:
        """Return the stored record, or None if the fingerprint has changed or the record is damaged."""
        rows = self._connection.execute(
            "SELECT stamp, record FROM results WHERE export = ?", [_compute_task_key(task)]
        )
        return next(
            (record for checksum, record in rows if checksum == _compute_digest([fingerprint, record])), None
        )

    def store_record(self, task: AnalysisTask, fingerprint: str, record: str) -> None:
        self._connection.execute(
            "INSERT OR REPLACE INTO results VALUES (?, ?, ?)",
            [_compute_task_key(task), _compute_digest([fingerprint, record]), record],
        )

    def has_table_checksum(self, sha256: str) -> bool:
        return bool(self._connection.execute("SELECT 1 FROM tables WHERE sha256 = ?", [sha256]).fetchall())

    def add_table_checksum(self, sha256: str) -> None:
        self._connection.execute("INSERT OR IGNORE INTO tables VALUES (?)", [sha256])


def _require_same_key(connection: sqlite3.Connection, key_fingerprint: str | None, table_path: Path) -> None:
    """A table, its journal and its edited copies are all pseudonymous under one key, or none is."""
    [(stored_tag,)] = connection.execute("PRAGMA user_version")
    tag = int(key_fingerprint[:7], 16) + 1 if key_fingerprint else 0
    if stored_tag == tag:
        return
    if connection.execute("SELECT 1 FROM results UNION ALL SELECT 1 FROM tables LIMIT 1").fetchall():
        if not stored_tag:
            cause = f"This table was written without {Parameter.KEY}, and its files identify patients"
            raise OctdrError(cause, "Choose another name for the table", table_path)
        remedy = f"Give the {Parameter.KEY} that it was written with, or choose another name for the table"
        raise OctdrError("This table is pseudonymous", remedy, table_path)
    connection.execute(f"PRAGMA user_version = {tag}")


def _compute_task_key(task: AnalysisTask) -> bytes:
    return hashlib.sha256(
        ascii(task.pseudonym.stem if task.pseudonym else task.source.label).encode()
    ).digest()


def get_journal_path(table_path: Path) -> Path:
    return table_path.with_name(f"{table_path.stem}.progress.db")


@contextmanager
def open_journal(table_path: Path, key_fingerprint: str | None = None) -> Iterator[ProgressJournal]:
    """Open the journal of `table_path` exclusively. SQLite releases the lock when the process ends."""
    path = get_journal_path(table_path)
    if not path.exists():  # Closing a second handle would release a lock that this process holds.
        path.touch(PRIVATE_FILE_MODE)
    try:
        with closing(sqlite3.connect(path, timeout=0, isolation_level=None)) as connection:
            connection.execute("PRAGMA fullfsync = ON")
            connection.executescript(f"PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; {_SCHEMA} COMMIT;")
            _require_same_key(connection, key_fingerprint, table_path)
            yield ProgressJournal(connection)
    except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
        if getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY"):
            raise OctdrError("Another run is writing this table", "Wait for it to end", table_path) from error
        raise OctdrError(
            f"The study's progress cannot be saved ({error})",
            "Check the free space and access; if the file is damaged, delete it to start again",
            path,
        ) from error


def make_fingerprinter(
    discovery: DiscoveryResult, is_output: Callable[[Path], bool], key: PseudonymKey | None = None
) -> Callable[[AnalysisTask], str]:
    """Return a function that hashes a task's inputs: its files, parsed header, options and versions.

    With `key` the hash is keyed, so that the journal cannot confirm a guessed identity or path.
    """
    discovered_paths = {source.path for source in discovery.sources} | {
        error.path for error in (*discovery.skipped, *discovery.failed)
    }

    @cache
    def hash_companion_files(directory: Path) -> str:
        """Hash the files that discovery does not list: B-scan images, and the rest of a DICOM series."""
        paths = [path for path in sorted(directory.iterdir()) if path not in discovered_paths]
        paths = [path for path in paths if not is_output(path) and not path.name.startswith(".")]
        return _compute_digest([_read_file_state(path) for path in paths if path.is_file()])

    def compute_fingerprint(task: AnalysisTask) -> str:
        source, path, options = task.source, task.source.path, task.options
        try:
            if path.is_dir():
                file_digest = hash_companion_files(path)
            else:
                is_standalone = get_standalone_key(path) is not None
                companions = is_standalone or hash_companion_files(path.parent)
                file_digest = _compute_digest([_read_file_state(path), companions])
            file_digest += _compute_digest([_read_file_state(file) for file in source.additional_files])
        except OSError as error:  # Loading the scan will report it.
            file_digest = str(error)
        inputs = [
            file_digest,
            source,
            options.read_options.order,
            options.measurement_settings,
            task.versions,
        ]
        return key.compute_digest(inputs, task.pseudonym) if key else _compute_digest(inputs)

    return compute_fingerprint


def _read_file_state(file: Path) -> tuple[str, int, int, int, str]:
    """Return the name, size, modification time, change time and a hash of sampled content.

    Cubes have equal sizes and a copy may keep its modification time, hence the change time. FAT and some
    network shares have none, hence the sample. On Windows `Path.stat` gives the creation time as `st_ctime`,
    which an overwritten file keeps, whereas `os.fstat` gives the change time.
    """
    sample_hash = hashlib.sha256()
    try:
        with file.open("rb", buffering=0) as stream:
            status = os.fstat(stream.fileno())
            for offset in range(0, status.st_size, max(status.st_size // _SAMPLE_COUNT, _SAMPLE_BYTES)):
                stream.seek(offset)
                sample_hash.update(stream.read(_SAMPLE_BYTES))
    except PermissionError:  # An unrelated file in the directory must not hide changes of the others.
        status = file.stat()
    return file.name, status.st_size, status.st_mtime_ns, status.st_ctime_ns, sample_hash.hexdigest()


def _compute_digest(inputs: object) -> str:
    return hashlib.sha256(ascii(inputs).encode()).hexdigest()
