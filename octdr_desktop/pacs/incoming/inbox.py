"""Storage for received DICOM objects between their acknowledgement and their import.

The objects of one series share a directory, an `InboxEntry`. Directory names are hashes and file names are
random, so no value from the network becomes a path.
"""

import hashlib
import json
import os
import shutil
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING

from octdr_desktop.domain.stored_keys import declare_stored_keys
from octdr_desktop.library import AuditAction, Library
from octdr_desktop.pacs.completeness import is_possibly_partial
from octdr_desktop.pacs.errors import PacsError
from octdr_desktop.pacs.incoming.submission import try_read_header
from octdr_desktop.pacs.record_store import JsonRecordStore, get_pacs_directory
from octdr_desktop.readers.source import translate_read_errors
from octdr_desktop.util.files import make_private_directory, replace_path, sync_directory, write_atomically
from octdr_desktop.util.text import format_count

if TYPE_CHECKING:
    from octdr_desktop.readers.dicom.header import DicomHeader


@dataclass(frozen=True)
class IdleTimeouts:
    """Seconds from an entry's last object to its import, as DICOM does not signal the end of a scan.

    The `unreleased` values apply while the association is open, and after it was aborted.
    """

    single_file_s: float = 1
    single_file_unreleased_s: float = 60
    multipart_s: float = 30
    """Some senders open an association for each object."""
    multipart_unreleased_s: float = 600


DEFAULT_IDLE_TIMEOUTS = IdleTimeouts()


class InboxState(StrEnum):
    WAITING = "Waiting"
    HELD = "Held"
    FAILED = "Failed"
    UNSUPPORTED = "Not a macular scan"


@declare_stored_keys(
    "state reason held_ids", file_names="files", skip_reasons="others", failed_file_name="failed_file"
)
@dataclass(frozen=True)
class InboxStatus:
    """The reason why `file_names` are still in the inbox."""

    state: InboxState
    file_names: tuple[str, ...]
    reason: str = ""
    held_ids: tuple[int, ...] = ()
    skip_reasons: dict[str, str] = field(default_factory=dict)
    """By file name, the unsupported scan type of files that arrived with a held scan."""
    failed_file_name: str | None = None
    """The name of the file to which `reason` refers."""


@dataclass(frozen=True)
class InboxEntry:
    """The received files of one series."""

    directory: Path
    files: tuple[Path, ...]
    received_at: datetime
    status: InboxStatus

    @property
    def name(self) -> str:
        """The short identifier that the user sees and passes to `Inbox.get_entry`."""
        return self.directory.name[:8]

    @property
    def representative_file(self) -> Path:
        """The file that failed to import, or else the first file."""
        return (
            self.directory / self.status.failed_file_name if self.status.failed_file_name else self.files[0]
        )


def compute_entry_key(header: DicomHeader) -> str:
    """Return the name of the entry directory for a file.

    A series shares one entry. So do a Zeiss flow cube and its structural cube, which are classified together.
    """
    series_key = header.series_uid or str(header.acquired.timestamp)
    key = json.dumps([header.get_text("PatientID"), header.get_text("StudyInstanceUID"), series_key])
    return hashlib.sha256(key.encode()).hexdigest()[:20]


def needs_more_files(header: DicomHeader) -> bool:
    """Return whether the entry of this file may be incomplete without files that arrive later."""
    return "angiography" in header.description.lower() or is_possibly_partial(header)


def is_multipart(files: Iterable[Path]) -> bool:
    return any(map(needs_more_files, filter(None, map(try_read_header, files))))


class Inbox:
    """Any process may list and discard entries. The other methods require the receive lock."""

    def __init__(self, library: Library, idle_timeouts: IdleTimeouts = DEFAULT_IDLE_TIMEOUTS) -> None:
        self.directory = get_pacs_directory(library) / "inbox"
        self.spool_directory = get_pacs_directory(library) / "arriving"
        self.statuses = JsonRecordStore(library, "inbox", InboxStatus)
        self._library, self._idle_timeouts = library, idle_timeouts
        self._deadlines_s: dict[Path, float] = {}
        """By entry directory, the `time.monotonic` value from which the entry may be imported."""
        self._multipart_directories: set[Path] = set()
        self._lock = threading.Lock()

    def recover_state(self) -> None:
        """Delete unacknowledged spool files of a killed process, and restart the idle timeouts of series."""
        make_private_directory(self.spool_directory)
        for path in self.spool_directory.iterdir():
            path.unlink()
        for entry in self.list_entries():
            if entry.status.state is InboxState.WAITING and is_multipart(entry.files):
                self._deadlines_s[entry.directory] = time.monotonic() + self._idle_timeouts.multipart_s

    def add_file(self, path: Path, header: DicomHeader) -> Path:
        """Move a synced file into its entry directory, sync that directory and return it."""
        with translate_read_errors(path):
            directory, expects_more = self.directory / compute_entry_key(header), needs_more_files(header)
        with self._lock:
            if expects_more:
                self._multipart_directories.add(directory)
            has_multiple_parts, idle_timeouts = directory in self._multipart_directories, self._idle_timeouts
            self._deadlines_s[directory] = time.monotonic() + (
                idle_timeouts.multipart_unreleased_s
                if has_multiple_parts
                else idle_timeouts.single_file_unreleased_s
            )
            make_private_directory(directory)
            replace_path(path, directory / f"{path.name}.dcm")
            sync_directory(directory)
        return directory

    def add_copies(self, files: Iterable[Path]) -> None:
        """Copy watched parts of a series here, to be joined with those that arrive later."""
        directories = set()
        for header in filter(None, map(try_read_header, files)):
            # Named after its source, so that a repaired file replaces its earlier copy.
            copy_path = self.spool_directory / hashlib.sha256(os.fsencode(header.path)).hexdigest()[:32]
            with header.path.open("rb") as source, write_atomically(copy_path) as stream:
                shutil.copyfileobj(source, stream)
            directories.add(self.add_file(copy_path, header))
        for directory in directories:
            self._deadlines_s.pop(directory, None)

    def mark_released(self, directories: Iterable[Path]) -> None:
        """Shorten the idle timeout of entries whose sender has released the association normally."""
        for directory in directories:
            timeout_s = (
                self._idle_timeouts.multipart_s
                if directory in self._multipart_directories
                else self._idle_timeouts.single_file_s
            )
            self._deadlines_s[directory] = time.monotonic() + timeout_s

    def is_due(self, entry: InboxEntry) -> bool:
        return time.monotonic() >= self._deadlines_s.get(entry.directory, 0)

    def list_entries(self) -> list[InboxEntry]:
        """Return the entries, oldest first."""
        entries, statuses = [], self.statuses.load_all()
        for directory in self.directory.glob("*/"):
            with suppress(FileNotFoundError):  # The entry has just been imported.
                if files := tuple(sorted(directory.glob("*.dcm"))):
                    file_names, status = tuple(file.name for file in files), statuses.get(directory.name)
                    if status is None or not set(file_names) <= set(status.file_names):
                        status = InboxStatus(InboxState.WAITING, file_names)
                    received_at = datetime.fromtimestamp(files[0].stat().st_mtime)
                    entries.append(InboxEntry(directory, files, received_at, status))
        return sorted(entries, key=lambda entry: entry.received_at)

    def get_entry(self, name: str) -> InboxEntry:
        for entry in self.list_entries():
            if entry.name == name:
                return entry
        raise PacsError(f"The inbox has no entry named {name!r}", "List the inbox to see the current names")

    def discard_entries(self, entries: Iterable[InboxEntry]) -> None:
        for entry in entries:
            self.remove_files(entry.directory, entry.files)
            detail = format_count(len(entry.files), "file")
            self._library.audit.record_action(AuditAction.DISCARD_RECEIVED_FILES, detail)

    def remove_files(self, directory: Path, files: Iterable[Path]) -> None:
        """Delete only `files`, because another object may have been added to `directory` in the meantime."""
        with self._lock:
            for file in files:
                file.unlink(missing_ok=True)
            with suppress(OSError):
                directory.rmdir()
                self._deadlines_s.pop(directory, None)
                self._multipart_directories.discard(directory)
        self.statuses.put(directory.name, None)
