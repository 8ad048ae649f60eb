"""Integrity check, backup and restore. A backup is an ordinary library directory."""

import hashlib
import shutil
import sqlite3
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from octdr_desktop.library.activation import mark_as_copy
from octdr_desktop.library.audit import AuditAction
from octdr_desktop.library.errors import (
    RESTORE_REMEDY,
    DamagedLibraryError,
    LibraryError,
    translate_storage_errors,
)
from octdr_desktop.library.file_store import CHECKSUM_MISMATCH, StoredFile
from octdr_desktop.library.migrations import read_format_version
from octdr_desktop.library.store import DATABASE_NAME, LibraryStore, Repository
from octdr_desktop.util.files import (
    PRIVATE_FILE_MODE,
    make_private_directory,
    make_private_root,
    replace_path,
    sync_directory,
    write_new_file,
)

FileProgressCallback = Callable[[int, int], None]
"""Called with the number of finished files and their total. It may raise `CancelledError`."""

_CHUNK_BYTES = 2**20
_PACS_DIRECTORY, _RECEIVED_DIRECTORIES = "pacs", ("inbox", "imported")
"""Files that were received over the network, of which the library may have no other copy."""
_FILE_REFERENCES_SQL = """
    SELECT 'the pixels of scan ' || scan_id FROM scan_pixels WHERE file = :name
    UNION SELECT 'the fundus image or instrument lines of scan ' || scan_id FROM scan_pixels
        WHERE replace(file, '.pixels', '.extras') = :name
    UNION SELECT 'a result of scan ' || scan_id FROM results JOIN analyses USING (analysis_id)
        WHERE file = :name
    UNION SELECT 'a report on scan ' || scan_id FROM reports WHERE file = :name
    UNION SELECT 'held scan ' || held_id FROM held WHERE :name IN (file, replace(file, '.pixels', '.extras'))
    UNION SELECT name FROM settings WHERE name GLOB 'model *' AND instr(value, :name)
"""
_INCOMPLETE_SCANS_SQL = """
    SELECT scan_id FROM scans s WHERE scan_id NOT IN (SELECT scan_id FROM scan_pixels)
    OR NOT EXISTS (SELECT 1 FROM analyses a JOIN results USING (analysis_id) JOIN figures USING (analysis_id)
        WHERE a.analysis_id = s.analysis_id AND a.scan_id = s.scan_id)
    OR NOT EXISTS (SELECT 1 FROM visits v
        WHERE v.visit_id = s.visit_id AND v.patient_key = s.patient_key AND v.day = substr(s.acquired, 1, 10))
"""


@dataclass(frozen=True)
class IntegrityReport:
    file_count: int
    total_bytes: int
    problems: tuple[str, ...]
    """A message for each damaged file or record. They contain no patient names."""
    orphaned_files: tuple[Path, ...] = ()
    """Unregistered files in the file store. They are never deleted automatically."""
    undeleted_files: tuple[Path, ...] = ()
    """Files of deleted records whose removal has failed so far."""


def _ignore_progress(done_count: int, total_count: int) -> None:
    pass


class LibraryMaintenance(Repository):
    def is_read_only(self) -> bool:
        """Return whether the disk or the permissions prevent writing."""
        return self._db.is_read_only()

    def passes_quick_check(self) -> bool:
        """Run SQLite's `quick_check`, which is faster than `check_integrity` and reads no stored file."""
        return self._db.fetch_column("PRAGMA quick_check") == ["ok"]

    def count_records(self) -> dict[str, int]:
        """Return the row counts of the tables `patients`, `scans` and `held`."""
        tables = ("patients", "scans", "held")
        return {table: self._db.fetch_value(f"SELECT count(*) FROM {table}") for table in tables}

    def check_integrity(self, progress: FileProgressCallback = _ignore_progress) -> IntegrityReport:
        """Verify the database and every file's checksum. Other processes may use the library meanwhile."""
        files = self._files
        problems, records = _check_database(self._store), files.list_records()
        for done_count, file in enumerate(records, 1):
            if (damage := files.find_damage(file)) and files.is_registered(file.name):
                problems.append(_describe_damage(self._store, file, damage))
            progress(done_count, len(records))
        registered_names = {file.name for file in records}
        unknown_paths = [path for path in files.root.glob("*/*") if path.name not in registered_names]
        # The order of the tests matters: another process's file is marked, and then registered or deleted.
        orphaned_paths = tuple(
            path
            for path in unknown_paths
            if not files.is_in_transaction(path.name) and not files.is_registered(path.name) and path.exists()
        )
        return IntegrityReport(
            len(records),
            sum(file.bytes for file in records),
            tuple(problems),
            orphaned_paths,
            tuple(files.find_undeleted_files()),
        )

    def create_backup(
        self, destination: Path | str, progress: FileProgressCallback = _ignore_progress
    ) -> IntegrityReport:
        """Copy a consistent snapshot of the library into a new or empty directory, verifying each file."""
        destination = Path(destination)
        self._files.require_external_path(destination)
        report = _copy_library(self._store, destination, progress)
        self._audit.record_action(AuditAction.BACK_UP, f"to {destination}")
        return report


def restore_backup(
    backup: Path | str, directory: Path | str, progress: FileProgressCallback = _ignore_progress
) -> IntegrityReport:
    """Create a library in the new or empty `directory` from `backup`, which is not modified."""
    backup, directory = Path(backup), Path(directory)
    source = LibraryStore(backup.resolve())
    if not source.db.path.is_file():
        raise LibraryError(
            "This is not a finished backup", "Specify a directory that `octdr backup` wrote", backup
        )
    source.files.require_external_path(directory)
    with closing(source.db):
        read_format_version(source.db)  # Raises for a newer format, or another program's database.
        report = _copy_library(source, directory, progress)
    restored = LibraryStore(directory)
    with closing(restored.db):
        restored.audit.record_action(AuditAction.RESTORE, f"from {backup}")
    return report


def _copy_library(source: LibraryStore, directory: Path, progress: FileProgressCallback) -> IntegrityReport:
    with translate_storage_errors(directory):
        if directory.exists() and (directory.is_file() or any(directory.iterdir())):
            raise LibraryError(
                "The destination is not empty, and nothing is overwritten",
                "Choose a new or empty directory, or move this one aside",
                directory,
            )
        make_private_root(directory)
        # The database gets its final name last, so that an interrupted copy cannot be opened as a library.
        target = LibraryStore(directory, "unfinished.db")
        try:
            make_private_directory(target.files.root)
            target.db.path.touch(PRIVATE_FILE_MODE)
            _copy_received_files(source, directory)
            with closing(target.db):
                report = _copy_snapshot(source, target, progress)
                mark_as_copy(target)
            replace_path(target.db.path, directory / DATABASE_NAME)
        except BaseException:
            for subdirectory in (target.files.root, directory / _PACS_DIRECTORY):
                shutil.rmtree(subdirectory, ignore_errors=True)
            target.db.path.unlink(missing_ok=True)
            raise
        sync_directory(directory)
    return report


def _copy_received_files(source: LibraryStore, target_directory: Path) -> None:
    """Call it before the database is copied, so that a file imported meanwhile is in one or the other."""
    directories = (source.directory / _PACS_DIRECTORY / name for name in _RECEIVED_DIRECTORIES)
    for path in (path for directory in directories for path in sorted(directory.glob("*/*"))):
        target_path = target_directory / path.relative_to(source.directory)
        with suppress(FileNotFoundError), path.open("rb") as reader, write_new_file(target_path) as writer:
            shutil.copyfileobj(reader, writer)


def _copy_snapshot(
    source: LibraryStore, target: LibraryStore, progress: FileProgressCallback
) -> IntegrityReport:
    """Copy the database, and then the files that the copy registers."""
    damage_by_name: dict[str, str | None] = {}
    while True:
        with source.db.borrow_connection() as live, closing(sqlite3.connect(target.db.path)) as snapshot:
            live.backup(snapshot)
            snapshot.execute("PRAGMA journal_mode = DELETE")  # So that it can be read on a read-only disk.
        if problems := _check_database(target):
            raise DamagedLibraryError(problems[0], RESTORE_REMEDY, source.directory)
        records = target.files.list_records()
        for done_count, file in enumerate(records, 1):
            if file.name not in damage_by_name:
                damage_by_name[file.name] = _copy_file(source, target, file)
            progress(done_count, len(records))
        # If a file was deleted during the copy, take a newer snapshot; only its new files are copied.
        if all(source.files.is_registered(file.name) for file in records if damage_by_name[file.name]):
            break
    for name in damage_by_name.keys() - {file.name for file in records}:
        target.files.get_path(name).unlink(missing_ok=True)
    problems = [
        _describe_damage(target, file, damage) for file in records if (damage := damage_by_name[file.name])
    ]
    return IntegrityReport(len(records), sum(file.bytes for file in records), tuple(problems))


def _copy_file(source: LibraryStore, target: LibraryStore, file: StoredFile) -> str | None:
    """Copy a file. Damage is returned instead of raised, so that the other files are still copied."""
    checksum = hashlib.sha256()
    try:
        with (
            source.files.get_path(file.name).open("rb") as reader,
            write_new_file(target.files.get_path(file.name)) as writer,
        ):
            while chunk := reader.read(_CHUNK_BYTES):
                checksum.update(chunk)
                writer.write(chunk)
    except OSError:
        if damage := source.files.find_damage(file):
            return damage
        raise
    return None if checksum.hexdigest() == file.sha256 else CHECKSUM_MISMATCH


def _check_database(store: LibraryStore) -> list[str]:
    problems = [
        f"The database is damaged: {line}."
        for line in store.db.fetch_column("PRAGMA integrity_check")
        if line != "ok"
    ]
    problems += [
        f"A row of {table} refers to a missing row of {parent}."
        for table, _, parent, _ in store.db.fetch_rows("PRAGMA foreign_key_check")
    ]
    incomplete_ids = store.db.fetch_column(_INCOMPLETE_SCANS_SQL)
    return problems + [f"The record of scan {scan_id} is incomplete." for scan_id in incomplete_ids]


def _describe_damage(store: LibraryStore, file: StoredFile, damage: str) -> str:
    references = ", ".join(store.db.fetch_column(_FILE_REFERENCES_SQL, {"name": file.name})) or "unused"
    return f"{store.files.get_path(file.name).relative_to(store.directory)} ({references}) {damage}."
