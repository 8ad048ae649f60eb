"""Import the exports in a watched directory tree, without ever modifying it.

The tree is polled, because network shares provide no change notifications.
"""

import hashlib
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from stat import S_ISREG
from typing import TYPE_CHECKING

from octdr_desktop.library import Library, NotInLibraryError
from octdr_desktop.library.importing import Importer, ImportItem, ImportStage
from octdr_desktop.library.importing.zip_archives import has_zip_suffix
from octdr_desktop.pacs.completeness import has_square_field, is_possibly_incomplete, is_possibly_partial
from octdr_desktop.pacs.errors import PacsError
from octdr_desktop.pacs.failed_files import (
    MAX_SKIPPED_RECORDS,
    FailedFile,
    FailedFileState,
    FailedFileStore,
)
from octdr_desktop.pacs.incoming.copy_state import CopyState, read_copy_state
from octdr_desktop.pacs.incoming.partial_scans import PartialScanReconciler
from octdr_desktop.pacs.incoming.submission import ImportSubmission, SubmissionStatus, try_read_header
from octdr_desktop.pacs.record_store import JsonRecordStore
from octdr_desktop.pacs.settings import WatcherSettings
from octdr_desktop.readers.discovery import is_directory_entry, scan_directory
from octdr_desktop.readers.registry import get_standalone_key, is_multi_file_part, references_companions

if TYPE_CHECKING:
    from octdr_desktop.readers.dicom.header import DicomHeader

_RECHECK_QUIET_PERIODS = 5
"""The additional quiet periods for an export that may be incomplete."""
_MAX_RUNNING_SUBMISSIONS = 8
"""Keeps a backlog from filling the queue, and files in the OS cache until they are imported."""
_MAX_RECHECK_DELAY_S = 600
_UNFINISHED_REASON = (
    "The file is locked, partly blank or named as a partial copy. "
    "Copy it again or, if it is complete, import it manually."
)

Fingerprints = dict[Path, str]
"""A hash of each file's name, size and modification time. The name itself may identify a patient."""


@dataclass
class _PendingExport:
    """Files that may form one export, and have not been submitted for import."""

    fingerprints: Fingerprints
    first_seen_s: float
    due_at_s: float
    copy_states: dict[Path, CopyState] = field(default_factory=dict)
    reported_files: set[Path] = field(default_factory=set)


@dataclass
class _SubmittedExport:
    """An export that is being imported, or that failed and may still be retried by the user."""

    key: Path
    fingerprints: Fingerprints
    submission: ImportSubmission
    is_running: bool = True
    recorded_items: set[ImportItem] = field(default_factory=set)


class DirectoryWatcher:
    """Submits each export to the importer once its files have stopped changing."""

    def __init__(
        self,
        library: Library,
        settings: WatcherSettings,
        importer: Importer,
        reconciler: PartialScanReconciler,
        clock: Callable[[], float] = time.monotonic,
        on_partial_series: Callable[[Sequence[Path]], None] = lambda files: None,
    ) -> None:
        """`on_partial_series` receives the files of each imported scan whose series may be incomplete."""
        self._on_partial_series, self._failed_files = on_partial_series, FailedFileStore(library)
        self._library, self._importer, self._reconciler, self._clock = library, importer, reconciler, clock
        self._root, self._quiet_period_s = Path(settings.directory or ""), settings.quiet_period_s
        self._processed_store = JsonRecordStore(library, "watched", bool)
        self._processed_fingerprints = self._processed_store.list_keys()
        self._failed_fingerprints: set[str] = set()
        """Retried only after a restart, or when a related file arrives."""
        self._pending_exports: dict[Path, _PendingExport] = {}
        self._series_files: dict[str, Fingerprints] = {}
        """By series UID, the files that may be parts of a volume, from any directory."""
        self._submitted_exports: list[_SubmittedExport] = []

    @property
    def pending_export_count(self) -> int:
        """The number of exports that are still being copied or are waiting for a queue slot."""
        return len(self._pending_exports)

    @property
    def incomplete_file_count(self) -> int:
        """The number of files that have stopped changing but appear partly copied."""
        return sum(
            copy_state.is_incomplete
            for export in self._pending_exports.values()
            for copy_state in export.copy_states.values()
        )

    def poll_directory(self, is_stopped: Callable[[], bool] = lambda: False) -> None:
        """Record finished imports, walk the tree once, and submit the exports that are due."""
        self.record_results()
        if not self._root.is_dir():
            raise PacsError(
                "The watched folder cannot be reached", "Connect its disk or share, or choose another folder"
            )
        previous_exports, self._pending_exports, current_fingerprints = self._pending_exports, {}, set[str]()
        for key, fingerprints in self._iter_exports(current_fingerprints, is_stopped):
            if is_stopped():
                break
            running_keys = [submitted.key for submitted in self._submitted_exports if submitted.is_running]
            new_fingerprints = {
                file: fingerprint
                for file, fingerprint in fingerprints.items()
                if fingerprint not in self._processed_fingerprints
                and fingerprint not in self._failed_fingerprints
            }
            if not new_fingerprints or key in running_keys:
                continue
            export, now_s = previous_exports.get(key), self._clock()
            if export is None or export.fingerprints != new_fingerprints:
                export = _PendingExport(new_fingerprints, now_s, now_s + self._quiet_period_s)
            self._pending_exports[key] = export
            if now_s >= export.due_at_s and len(running_keys) < _MAX_RUNNING_SUBMISSIONS:
                with suppress(OSError):  # A file is being moved or deleted; the next poll sees the result.
                    self._submit_if_complete(key, export, fingerprints)
        if is_stopped():
            return
        # A file that is missing from one walk, as on a disconnected share, is retried when it reappears.
        self._failed_fingerprints &= current_fingerprints
        self._submitted_exports = [
            submitted
            for submitted in self._submitted_exports
            if submitted.is_running or self._failed_fingerprints & set(submitted.fingerprints.values())
        ]
        self._failed_files.remove_records(lambda record: record.fingerprint not in current_fingerprints)

    def record_results(self) -> None:
        """Store the fingerprints of the processed files, so that they are not read again after a restart."""
        for submitted in list(self._submitted_exports):
            import_status = self._reconciler.reconcile_submission(submitted.submission)
            for item in import_status.items:
                if item.stage.is_finished and item not in submitted.recorded_items:
                    self._record_item(submitted, item)
                    submitted.recorded_items.add(item)
            resolved_fingerprints = {
                fingerprint
                for file, fingerprint in submitted.fingerprints.items()
                if file not in import_status.unresolved_files
            }
            if new_fingerprints := resolved_fingerprints - self._processed_fingerprints:
                with self._library.transaction():
                    self._record_skipped(submitted, import_status, new_fingerprints)
                    for fingerprint in new_fingerprints:
                        self._processed_store.put(fingerprint, True)
                self._processed_fingerprints |= new_fingerprints
            submitted.is_running = not import_status.is_finished
            if import_status.is_finished:
                self._failed_fingerprints.update(
                    submitted.fingerprints[file] for file in import_status.unresolved_files
                )
            if not import_status.unresolved_files:
                self._submitted_exports.remove(submitted)

    def _record_item(self, submitted: _SubmittedExport, item: ImportItem) -> None:
        """Update the failure records for a finished item, and pass on the files of a partial series."""
        if item.stage in (ImportStage.FAILED, ImportStage.CANCELLED):
            file = submitted.submission.get_file(item)
            reason = item.message or "The import was cancelled. It is repeated at the next start."
            self._add_failure(item.label, file, submitted.fingerprints[file], FailedFileState.FAILED, reason)
            return
        if item.stage is ImportStage.SKIPPED:
            return
        self._failed_files.remove_records(lambda record: record.label == _replace_surrogates(item.label))
        source = submitted.submission.find_source(item)
        if source is None or _find_partial_series_uid(source.path) is None:
            return
        with suppress(FileNotFoundError, NotInLibraryError):  # The files or the scan have been deleted since.
            if item.scan_id:
                may_be_partial = is_possibly_incomplete(self._library, item.scan_id)
            else:
                may_be_partial = source.series_incomplete or not has_square_field(source.geometry)
            if may_be_partial:
                self._on_partial_series(source.files)

    def _record_skipped(
        self, submitted: _SubmittedExport, import_status: SubmissionStatus, fingerprints: set[str]
    ) -> None:
        """Record the skipped files, volumes and archive members of the files with `fingerprints`."""
        submission = submitted.submission
        skipped = {str(file): (file, reason) for file, reason in submission.skip_reasons.items()}
        for item in import_status.items:
            if item.stage is ImportStage.SKIPPED:
                skipped[item.label] = submission.get_file(item), item.message
        for label, (file, reason) in list(skipped.items())[-MAX_SKIPPED_RECORDS:]:
            if submitted.fingerprints.get(file) in fingerprints:
                self._add_failure(label, file, submitted.fingerprints[file], FailedFileState.SKIPPED, reason)
        self._failed_files.trim_skipped_records()

    def _add_failure(
        self, label: str, file: Path, fingerprint: str, state: FailedFileState, reason: str
    ) -> None:
        header = _read_dicom_header(file)
        patient_id = header.identity.patient_id if header else None
        label, reason = _replace_surrogates(label), _replace_surrogates(reason)
        self._failed_files.add_record(FailedFile(label, fingerprint, state, reason, time.time(), patient_id))

    def _submit_if_complete(self, key: Path, export: _PendingExport, all_fingerprints: Fingerprints) -> None:
        """Submit the export's files that appear complete, with the earlier files that they belong to.

        `all_fingerprints` covers all files under `key`, including those that were processed before.
        """
        previous_states = export.copy_states
        export.copy_states = {file: read_copy_state(file) for file in export.fingerprints}
        # For each complete file, its series if it may be a part of a volume.
        series_uids = {
            file: _find_partial_series_uid(file)
            for file, copy_state in export.copy_states.items()
            if not copy_state.is_incomplete
        }
        incomplete_files = export.fingerprints.keys() - series_uids.keys()
        has_zero_tail = any(copy_state.has_zero_tail for copy_state in export.copy_states.values())
        now_s = self._clock()
        backoff_s = min(now_s - export.first_seen_s, _MAX_RECHECK_DELAY_S)
        export.due_at_s = now_s + max(_RECHECK_QUIET_PERIODS * self._quiet_period_s, backoff_s)
        needs_recheck = incomplete_files or has_zero_tail or any(series_uids.values())
        if needs_recheck and export.copy_states != previous_states:
            return
        for file in incomplete_files - export.reported_files:
            self._add_failure(
                str(file), file, export.fingerprints[file], FailedFileState.UNFINISHED, _UNFINISHED_REASON
            )
            export.reported_files.add(file)
        if incomplete_files:  # Single-file scans do not wait for an unrelated incomplete file.
            files = [file for file, uid in series_uids.items() if not (uid or is_multi_file_part(file))]
            fingerprints = {file: all_fingerprints[file] for file in files}
        else:
            fingerprints = self._gather_related_files(series_uids, all_fingerprints)
        # Reading a backlog takes long enough for a paused copy to resume, so check the fingerprints again.
        if fingerprints and self._filter_unchanged(fingerprints) == fingerprints:
            self._failed_files.remove_records(lambda record: record.fingerprint in fingerprints.values())
            submission = ImportSubmission(self._importer, list(fingerprints))
            self._submitted_exports.append(_SubmittedExport(key, fingerprints, submission))
            del self._pending_exports[key]

    def _gather_related_files(
        self, series_uids: Mapping[Path, str | None], all_fingerprints: Fingerprints
    ) -> Fingerprints:
        """Return the new files (the keys of `series_uids`) and the earlier files that they complete."""
        new_series = set(filter(None, series_uids.values()))
        new_parts = list(filter(is_multi_file_part, series_uids))

        def is_related(file: Path) -> bool:
            if file in series_uids or (new_series and _find_partial_series_uid(file) in new_series):
                return True
            if not (new_parts and is_multi_file_part(file)):
                return False
            is_processed = all_fingerprints[file] in self._processed_fingerprints
            return not is_processed or references_companions(file, new_parts)

        fingerprints = {file: all_fingerprints[file] for file in filter(is_related, all_fingerprints)}
        for series_uid in new_series:
            series_files = self._series_files.setdefault(series_uid, {})
            fingerprints = self._filter_unchanged(series_files) | fingerprints
            series_files |= {
                file: fingerprints[file] for file, uid in series_uids.items() if uid == series_uid
            }
        return fingerprints

    def _filter_unchanged(self, fingerprints: Fingerprints) -> Fingerprints:
        return {
            file: fingerprint
            for file, fingerprint in fingerprints.items()
            if self._compute_fingerprint(file) == fingerprint
        }

    def _iter_exports(
        self, current_fingerprints: set[str], is_stopped: Callable[[], bool]
    ) -> Iterator[tuple[Path, Fingerprints]]:
        """Yield the exports of directories with unprocessed files; add all files to
        `current_fingerprints`.
        """
        pending_directories = [str(self._root)]
        while pending_directories and not is_stopped():
            fingerprints: dict[str, str] = {}
            with suppress(OSError):
                subdirectories: list[str] = []
                for entry in scan_directory(pending_directories.pop()):
                    if not is_directory_entry(entry):
                        if fingerprint := self._compute_fingerprint(entry.path):
                            fingerprints[entry.path] = fingerprint
                    elif not entry.is_symlink():
                        subdirectories.append(entry.path)
                pending_directories += reversed(subdirectories)
            current_fingerprints.update(fingerprints.values())
            if not self._processed_fingerprints.issuperset(fingerprints.values()):
                exports: dict[Path, Fingerprints] = {}
                for text, fingerprint in fingerprints.items():
                    exports.setdefault(_get_export_key(file := Path(text)), {})[file] = fingerprint
                yield from exports.items()

    def _compute_fingerprint(self, file: Path | str) -> str | None:
        """Return None if `file` is missing or not a regular file."""
        try:
            file_stat = os.stat(file)  # noqa: PTH116 - creating a `Path` takes longer than the call
        except OSError:
            return None
        name = os.fsencode(file).removeprefix(os.fsencode(self._root))
        digest = hashlib.sha256(b"%d %d %s" % (file_stat.st_size, file_stat.st_mtime_ns, name)).hexdigest()
        return digest[:32] if S_ISREG(file_stat.st_mode) else None


def _get_export_key(file: Path) -> Path:
    """Return a key that the files of one export share.

    A zip archive or a standalone file, with its copies, is one export. All other files of a directory may be.
    """
    if has_zip_suffix(file):
        return file
    standalone_key = get_standalone_key(file)
    return file.parent if standalone_key is None else file.with_name(standalone_key)


def _read_dicom_header(file: Path) -> DicomHeader | None:
    """Return None, without opening `file`, if its name indicates another format."""
    is_other_format = has_zip_suffix(file) or get_standalone_key(file) or is_multi_file_part(file)
    return None if is_other_format else try_read_header(file)


def _find_partial_series_uid(file: Path) -> str | None:
    """Return the series UID of a file that may hold only a part of its volume."""
    header = _read_dicom_header(file)
    return header.series_uid if header and is_possibly_partial(header) else None


def _replace_surrogates(text: str) -> str:
    """Replace the surrogate escapes of an undecodable path, which SQLite cannot store."""
    return text.encode(errors="replace").decode()
