"""Permanent deletion of scans, held scans and patients."""

import time
from contextlib import suppress
from dataclasses import replace
from functools import partial

from octdr_desktop.domain import Identity
from octdr_desktop.library.audit import AuditAction
from octdr_desktop.library.encoding import ScanLabel
from octdr_desktop.library.erasure.mentions import MentionEraser, erase_paths_before
from octdr_desktop.library.erasure.purge import run_pending_purge, schedule_purge
from octdr_desktop.library.erasure.received_files import erase_received_files
from octdr_desktop.library.errors import IncompleteDeletionError, LibraryError
from octdr_desktop.library.file_store import FileTransaction
from octdr_desktop.library.held_scans import HeldScanRepository, HoldReason, get_held_fingerprint
from octdr_desktop.library.identity import is_confirmed_match, list_conflicting_fields
from octdr_desktop.library.ingestion.repair import ScanRepairer
from octdr_desktop.library.patients import PatientRepository
from octdr_desktop.library.scans import ScanRepository
from octdr_desktop.library.store import LibraryStore, Repository
from octdr_desktop.library.stored_reports import ReportRepository
from octdr_desktop.library.visits import VisitRepository
from octdr_desktop.util.text import format_count

_UNCERTAIN_PATIENT_REASONS = (HoldReason.OTHER_IDENTITY, HoldReason.SHARED_ID, HoldReason.SAME_PIXELS)
_RETRY_DELAY_S = 0.2
"""Long enough for another thread or a virus scanner to finish reading a file."""


class RecordDeleter(Repository):
    """A deletion raises `IncompleteDeletionError` if the rows are deleted but data remains on the disk."""

    def __init__(
        self,
        store: LibraryStore,
        patients: PatientRepository,
        visits: VisitRepository,
        scans: ScanRepository,
        held_scans: HeldScanRepository,
        reports: ReportRepository,
        repairer: ScanRepairer,
    ) -> None:
        super().__init__(store)
        self._patients, self._visits, self._scans, self._held_scans = patients, visits, scans, held_scans
        self._reports, self._repairer = reports, repairer

    def delete_scan(self, scan_id: int) -> None:
        """Delete a scan, its analyses and every report that includes it."""
        with self._files.begin_transaction() as file_transaction, self._db.transaction():
            patient_key = self._scans.get_scan_row(scan_id).patient_key
            self._audit.record_action(AuditAction.DELETE_SCAN, scan_id=scan_id)
            self._delete_scan_records(file_transaction, scan_id)
            self._visits.delete_empty_visits(patient_key)
        self._db.call_after_transaction(self._complete_deletion)

    def delete_patient(self, patient_key: int) -> None:
        """Erase the patient's records, files and name. Their audit entries remain, without details."""
        with self._files.begin_transaction() as file_transaction, self._db.transaction():
            aliases = self._patients.list_patient_aliases(patient_key)
            current = self._patients.get_patient(patient_key).identity
            identities = [current, *aliases, *self._list_former_identities(patient_key, current)]
            # A former identity suffices to erase a mention, but not to delete a scan that may be another's.
            is_owner = partial(_is_same_patient, current=current, known_identities=[current, *aliases])
            is_mentioned = partial(_is_same_patient, current=current, known_identities=identities)
            erase_received_files(self._directory, is_owner)
            for row in self._held_scans.list_held_rows():
                held_identity = ScanLabel.decode(row["label"]).identity
                # Reliable if the patient is not the reason for the hold, or if it is an anonymous duplicate.
                is_key_reliable = (
                    row["reason"] not in _UNCERTAIN_PATIENT_REASONS or not held_identity.patient_id
                )
                if (is_key_reliable and row["patient_key"] == patient_key) or is_owner(held_identity):
                    self._held_scans.delete_held_row(row, file_transaction)
            scan_ids = self._scans.list_patient_scan_ids(patient_key)
            for scan_id in scan_ids:
                self._delete_scan_records(file_transaction, scan_id)
            self._db.execute("DELETE FROM patients WHERE patient_key = ?", [patient_key])
            condition = f"patient_key = ? OR scan_id IN ({', '.join(map(str, scan_ids))})"
            self._db.execute(f"UPDATE audit SET detail = '', data = NULL WHERE {condition}", [patient_key])
            MentionEraser(self._store, identities, is_mentioned).erase_mentions()
            self._audit.record_action(
                AuditAction.DELETE_PATIENT, format_count(len(scan_ids), "scan"), patient_key=patient_key
            )
            schedule_purge(self._store)
        self._db.call_after_transaction(self._complete_deletion)

    def discard_held_scan(self, held_id: int) -> None:
        """Delete a held scan. If it conflicted with a stored scan, its export now maps to that scan."""
        self._repairer.verify_conflicting_scan(self._held_scans.get_held_row(held_id))
        with self._files.begin_transaction() as file_transaction, self._db.transaction():
            row = self._held_scans.get_held_row(held_id)
            if row["scan_id"]:
                self._scans.add_fingerprint(get_held_fingerprint(row), row["scan_id"], is_exact=False)
            self._held_scans.delete_held_row(row, file_transaction)
            self._audit.record_action(AuditAction.DISCARD_HELD_SCAN, f"held {held_id}")
        self._db.call_after_transaction(self._complete_deletion)

    def finish_deletions(self) -> None:
        """Try to complete a deletion that a crash or a full disk interrupted."""
        with suppress(LibraryError):
            run_pending_purge(self._store)

    def finish_first_release_deletions(self) -> None:
        """Erase the stored paths in which octdr 0.1.0 may have left a deleted patient's (unknown) name."""
        sql = "SELECT max(entry_id) FROM audit WHERE action = ?"
        if entry_id := self._db.fetch_value(sql, [AuditAction.DELETE_PATIENT]):
            with self._db.transaction():
                erase_paths_before(self._db, entry_id)
                schedule_purge(self._store)

    def _complete_deletion(self) -> None:
        run_pending_purge(self._store)
        if self._files.find_undeleted_files():
            time.sleep(_RETRY_DELAY_S)
        self._files.recover()
        if paths := self._files.find_undeleted_files():
            raise IncompleteDeletionError(
                f"The records are deleted, but {format_count(len(paths), 'stored file')} "
                "could not be removed",
                "Close any program that uses the library's files. The removal is retried whenever the "
                "library is opened, and `octdr check` lists the remaining files",
                paths[0],
            )

    def _list_former_identities(self, patient_key: int, current: Identity) -> list[Identity]:
        """Return `current` with each name or id that an edit replaced, which only the audit log records."""
        edits = self._audit.list_replaced_identity_fields(patient_key)
        return [
            replace(current, **{field: value})
            for replaced_values in edits
            for field, value in replaced_values.items()
        ]

    def _delete_scan_records(self, file_transaction: FileTransaction, scan_id: int) -> None:
        self._reports.delete_scan_reports(file_transaction, scan_id)
        file_names = self._scans.list_file_names(scan_id)
        self._db.execute("DELETE FROM scans WHERE scan_id = ?", [scan_id])
        for name in file_names:
            file_transaction.schedule_deletion(name)


def _is_same_patient(identity: Identity, current: Identity, known_identities: list[Identity]) -> bool:
    """Return whether an export's `identity` is the patient's. Their id with another name is not enough."""
    if identity.patient_id == current.patient_id and not list_conflicting_fields(identity, current):
        return True
    return any(
        is_confirmed_match(identity, known)
        and (
            identity.patient_id == known.patient_id
            or (not identity.patient_id and identity.name and known.name)
        )
        for known in known_identities
    )
