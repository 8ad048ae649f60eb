"""Retain the files of an imported series for a limited time, in case more files of it arrive."""

import shutil
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from octdr_desktop.domain.stored_keys import declare_stored_keys
from octdr_desktop.library import Library
from octdr_desktop.pacs.completeness import is_possibly_incomplete
from octdr_desktop.pacs.record_store import JsonRecordStore, get_pacs_directory
from octdr_desktop.util.files import make_private_directory, replace_path

RETENTION_S = 3 * 86400
"""Covers a transfer that fails on a Friday and resumes on Monday."""


@declare_stored_keys("scan_ids incomplete_scan_ids", retained_at_s="since")
@dataclass(frozen=True)
class _RetentionRecord:
    scan_ids: tuple[int, ...]
    retained_at_s: float
    incomplete_scan_ids: tuple[int, ...] = ()
    """The files stay beyond `RETENTION_S` until these scans are replaced, deleted or marked reviewed."""


class RetainedSeriesStore:
    """The retained series, each under the directory name of its inbox entry."""

    def __init__(self, library: Library) -> None:
        self._library, self._store = library, JsonRecordStore(library, "imported series", _RetentionRecord)
        self._directory = get_pacs_directory(library) / "imported"

    def __len__(self) -> int:
        return len(self._store.load_all())

    def store_files(self, entry_directory: Path, files: Iterable[Path], scan_ids: Iterable[int]) -> None:
        """Move `files` out of the inbox, and retain them while `scan_ids` exist."""
        scan_ids = tuple(row.scan_id for row in self._library.scans.list_scan_rows(list(scan_ids)))
        incomplete_ids = tuple(
            scan_id for scan_id in scan_ids if is_possibly_incomplete(self._library, scan_id)
        )
        self._store.put(entry_directory.name, _RetentionRecord(scan_ids, time.time(), incomplete_ids))
        make_private_directory(self._directory / entry_directory.name)
        for file in files:
            replace_path(file, self._directory / entry_directory.name / file.name)

    def restore_files(self, entry_directory: Path) -> bool:
        """Move a series' retained files back into its inbox entry, and return whether there were any."""
        files = list((self._directory / entry_directory.name).glob("*.dcm"))
        for file in files:
            # A file of the same name is a later copy of the same watched file.
            if not (entry_directory / file.name).exists():
                replace_path(file, entry_directory / file.name)
        if files:
            self._delete_series(entry_directory.name)
        return bool(files)

    def delete_expired_series(self) -> None:
        """Delete the files whose scan is deleted, or whose retention period has ended."""
        records = self._store.load_all()
        scan_ids = [scan_id for record in records.values() for scan_id in record.scan_ids]
        rows = {row.scan_id: row for row in self._library.scans.list_scan_rows(scan_ids)} if records else {}
        for name, record in records.items():
            if not (record.scan_ids and rows.keys() >= set(record.scan_ids)) or (
                time.time() - record.retained_at_s > RETENTION_S
                and all(rows[scan_id].reviewed for scan_id in record.incomplete_scan_ids)
            ):
                self._delete_series(name)

    def _delete_series(self, name: str) -> None:
        if (self._directory / name).exists():
            shutil.rmtree(self._directory / name)
        self._store.put(name, None)
