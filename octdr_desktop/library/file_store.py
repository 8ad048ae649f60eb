"""Write-once files, registered with their checksums in the database's `files` table.

A file and its row cannot change atomically. So before a file is added or deleted, a marker for it is written
to the locked scratch directory of a `FileTransaction`. When that transaction finishes, or is found abandoned
after a crash, each marked file that is not registered is deleted. Unmarked files are never touched.
"""

import hashlib
import os
import secrets
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from octdr_desktop.library.database import Database
from octdr_desktop.library.errors import (
    RESTORE_REMEDY,
    DamagedLibraryError,
    LibraryError,
    translate_storage_errors,
)
from octdr_desktop.util.files import (
    PRIVATE_FILE_MODE,
    make_private_directory,
    replace_path,
    sync_directory,
    write_new_file,
)

CHECKSUM_MISMATCH = "does not match its checksum"
_READ_CHUNK_BYTES = 4 * 2**20
_MARKER_SUFFIX, _UNDELETED_SUFFIX = ".marked", ".undeleted"
PIXELS_SUFFIX, SIDECAR_SUFFIX = ".pixels", ".extras"
_REMEDIES_BY_SUFFIX = {
    **dict.fromkeys(
        (PIXELS_SUFFIX, SIDECAR_SUFFIX),
        "Import the scan's export again, which repairs it, or restore the library from a backup",
    ),
    ".npz": "Rebuild it with `octdr reanalyze SCAN`; a correction can only be restored from a backup",
    ".pdf": "Create the report again, or restore the library from a backup",
    ".model": "Pass the model's directory to `octdr model use` again, or restore the library from a backup",
}


@dataclass(frozen=True)
class StoredFile:
    """A row of the `files` table."""

    name: str
    sha256: str
    bytes: int


def get_sidecar_name(pixel_name: str) -> str:
    """Return the name of the optional file that belongs to a pixel file, and is deleted with it."""
    return pixel_name.removesuffix(PIXELS_SUFFIX) + SIDECAR_SUFFIX


class FileStore:
    def __init__(self, library_directory: Path, database: Database) -> None:
        self.library_directory, self.database = library_directory, database
        self.root, self.scratch_directory = library_directory / "files", library_directory / "scratch"

    def require_external_path(self, path: Path) -> None:
        """Raise `LibraryError` if the output `path` is inside the library's directory."""
        if path.resolve().is_relative_to(self.library_directory):
            raise LibraryError("This path is inside the library", "Choose a location outside it", path)

    def get_path(self, name: str) -> Path:
        return self.root / name[:2] / name

    def get_record(self, name: str) -> StoredFile:
        return StoredFile(*self.database.fetch_record("file", name, "SELECT * FROM files WHERE name = ?"))

    def list_records(self) -> list[StoredFile]:
        return [StoredFile(*row) for row in self.database.fetch_rows("SELECT * FROM files")]

    def is_registered(self, name: str) -> bool:
        return bool(self.database.fetch_value("SELECT 1 FROM files WHERE name = ?", [name]))

    def is_in_transaction(self, name: str) -> bool:
        directories = self.scratch_directory.glob("*/")
        return any((directory / (name + _MARKER_SUFFIX)).exists() for directory in directories)

    def find_damage(self, file: StoredFile) -> str | None:
        """Return what is wrong with the file, such as `is missing`, or None if its checksum matches."""
        try:
            with self.get_path(file.name).open("rb") as stream:
                sha256 = hashlib.file_digest(stream, "sha256").hexdigest()
        except OSError as error:
            return _describe_read_error(error)
        return None if sha256 == file.sha256 else CHECKSUM_MISMATCH

    def is_damaged(self, name: str) -> bool:
        return self.find_damage(self.get_record(name)) is not None

    def read_verified(self, name: str) -> memoryview:
        """Return the file's content if it has the registered SHA-256; else raise `DamagedLibraryError`.

        It is not memory-mapped: Windows cannot delete a mapped file, and a mapping can change once verified.
        """
        file = self.get_record(name)
        try:
            content, sha256 = _read_with_checksum(self.get_path(name))
        except OSError as error:
            self.get_record(name)  # Raises `NotInLibraryError` if another process has just deleted it.
            raise self.make_damage_error(name, _describe_read_error(error)) from error
        if sha256 != file.sha256:
            raise self.make_damage_error(name, CHECKSUM_MISMATCH)
        return content

    def make_damage_error(self, name: str, damage: str = "is missing or damaged") -> DamagedLibraryError:
        suffix = Path(name).suffix
        subject = "A stored file of the model" if suffix == ".model" else "A stored file"
        remedy = _REMEDIES_BY_SUFFIX.get(suffix, RESTORE_REMEDY)
        return DamagedLibraryError(f"{subject} {damage}", remedy, self.get_path(name))

    def find_undeleted_files(self) -> list[Path]:
        """Return the files whose records are deleted, but whose removal has failed so far."""
        return [
            path
            for marker in self.scratch_directory.glob(f"*/*{_UNDELETED_SUFFIX}")
            if (path := self.get_path(marker.stem)).exists()
        ]

    @contextmanager
    def begin_transaction(self) -> Iterator[FileTransaction]:
        """Yield a `FileTransaction`. It finishes on exit, or after the enclosing database transaction."""
        with translate_storage_errors(self.library_directory):
            transaction = FileTransaction(self, secrets.token_hex(12))
            try:
                make_private_directory(self.scratch_directory)
                transaction.lock.acquire()
                make_private_directory(transaction.directory)
                yield transaction
            finally:
                self.database.call_after_transaction(transaction.finish)

    def recover(self) -> None:
        """Finish the file transactions of killed processes, and retry failed deletions."""
        for directory in self.scratch_directory.glob("*/"):
            transaction = FileTransaction(self, directory.name)
            with suppress(OSError):  # A running process holds the lock.
                transaction.lock.acquire(blocking=False)
                transaction.finish()


class FileTransaction:
    """File additions and deletions that take effect only if their database transaction commits."""

    def __init__(self, store: FileStore, token: str) -> None:
        from filelock import FileLock

        self._store = store
        self.directory = store.scratch_directory / token
        """Holds the markers and any temporary files, and is deleted when the transaction finishes."""
        lock_path = store.scratch_directory / f"{token}.lock"
        self.lock = FileLock(lock_path, mode=PRIVATE_FILE_MODE, thread_local=False)

    def write_file(self, suffix: str, content: bytes | memoryview, sha256: str | None = None) -> StoredFile:
        """Write a new file, which is deleted again unless it is passed to `register_file`."""
        return self.write_named_file(secrets.token_hex(12) + suffix, content, sha256)

    def write_named_file(
        self, name: str, content: bytes | memoryview, sha256: str | None = None
    ) -> StoredFile:
        """Like `write_file`, for a `name` that is not registered."""
        self._write_marker(name)
        self._store.get_path(name).unlink(missing_ok=True)  # A killed process may have left one.
        with write_new_file(self._store.get_path(name)) as stream:
            size = stream.write(content)
        return StoredFile(name, sha256 or hashlib.sha256(content).hexdigest(), size)

    def register_file(self, file: StoredFile) -> str:
        """Insert the file's row and return its name. Call it in the transaction that refers to it."""
        self._store.database.insert("files", **asdict(file))
        return file.name

    def repair_file(self, name: str, content: memoryview) -> None:
        """Atomically replace a registered file by `content`, which must have the registered checksum."""
        self._write_marker(name)  # So that it is deleted if another process deletes its record meanwhile.
        path = self._store.get_path(name)
        with write_new_file(self.directory / name) as stream:
            stream.write(content)
        make_private_directory(path.parent)
        replace_path(self.directory / name, path)
        sync_directory(path.parent)

    def schedule_deletion(self, name: str) -> None:
        """Delete the file's row now, and the file itself once the database transaction has committed."""
        self._write_marker(name)
        sync_directory(self.directory)  # Or a power failure could leave a file with neither row nor marker.
        self._store.database.execute("DELETE FROM files WHERE name = ?", [name])
        if name.endswith(PIXELS_SUFFIX) and self._store.is_registered(get_sidecar_name(name)):
            self.schedule_deletion(get_sidecar_name(name))

    def finish(self) -> None:
        """Delete the marked files that are not registered, and release the lock."""
        with suppress(OSError, LibraryError):
            names = [marker.stem for marker in self.directory.glob(f"*{_MARKER_SUFFIX}")]
            outcomes = [self._delete_file(name) for name in names if not self._store.is_registered(name)]
            if all(outcomes):  # Otherwise the markers stay for the next recovery.
                shutil.rmtree(self.directory)
        self.lock.release()
        with suppress(OSError):
            Path(self.lock.lock_file).unlink()

    def _write_marker(self, name: str) -> None:
        (self.directory / (name + _MARKER_SUFFIX)).touch(PRIVATE_FILE_MODE)

    def _delete_file(self, name: str) -> bool:
        """Return False if the deletion fails, as it does on Windows while any program has the file open."""
        try:
            self._store.get_path(name).unlink(missing_ok=True)
        except OSError:
            (self.directory / (name + _UNDELETED_SUFFIX)).touch(PRIVATE_FILE_MODE)
            return False
        return True


def _read_with_checksum(path: Path) -> tuple[memoryview, str]:
    """Return the content and its SHA-256. Each chunk is hashed on another thread while the next is read."""
    digest, length = hashlib.sha256(), 0
    with path.open("rb") as stream, ThreadPoolExecutor(1, "checksum") as pool:
        content = np.empty(os.fstat(stream.fileno()).st_size, np.uint8).data
        while byte_count := stream.readinto(content[length : length + _READ_CHUNK_BYTES]):
            pool.submit(digest.update, content[length : length + byte_count])
            length += byte_count
    return content[:length], digest.hexdigest()


def _describe_read_error(error: OSError) -> str:
    return "is missing" if isinstance(error, FileNotFoundError) else f"cannot be read ({error.strerror})"
