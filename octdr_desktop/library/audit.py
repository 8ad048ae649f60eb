"""The audit log: who changed, exported or sent what."""

import getpass
import json
import logging
from collections.abc import Collection, Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any

from octdr_desktop.library.database import Database
from octdr_desktop.library.errors import UnwritableLibraryError

_log = logging.getLogger(__name__)


class AuditAction(StrEnum):
    """The values are stored in `audit.action`, and must not change."""

    ADD_PATIENT = "add patient"
    EDIT_PATIENT = "edit patient"
    EDIT_VISIT = "edit visit"
    APPLY_CLINICAL_SHEET = "apply clinical sheet"
    ADD_VARIABLE = "add variable"
    EDIT_VARIABLE = "edit variable"
    DELETE_VARIABLE = "delete variable"
    EDIT_VALUES = "edit own values"
    DECLINE_LINK = "decline link"
    MERGE_PATIENTS = "merge patients"
    MOVE_SCAN_AWAY = "move scan away"
    MOVE_SCAN_HERE = "move scan here"
    DELETE_PATIENT = "delete patient"
    DELETE_SCAN = "delete scan"

    IMPORT = "import"
    REIMPORT = "import again"
    HOLD_SCAN = "hold scan"
    DISCARD_HELD_SCAN = "discard held scan"
    WITHDRAW_PARTIAL_SCAN = "withdraw unfinished scan"
    REPAIR_PIXELS = "repair pixels"

    CORRECT = "correct"
    CHANGE_GRID = "change grid"
    SET_ACTIVE_ANALYSIS = "show analysis"
    MARK_REVIEWED = "mark reviewed"
    MARK_NOT_REVIEWED = "mark not reviewed"
    VOID_SIGN_OFF = "void sign-off"
    REANALYSE = "reanalyse"
    REMEASURE_CORRECTION = "measure correction again"
    CONFIRM_EYE = "confirm eye"
    RELABEL_EYE = "relabel eye"

    MAKE_REPORT = "make report"
    WITHDRAW_REPORT = "withdraw report"
    PRINT_REPORT = "print report"
    EXPORT_REPORT = "export report"
    EXPORT_DICOM = "export DICOM"
    EXPORT_NIFTI = "export NIfTI"
    EXPORT_MAPS = "export maps"
    EXPORT_TABLE = "export table"
    EXPORT_BUNDLE = "export bundle"
    EXPORT_STATISTICS = "export statistics"
    EXPORT_FOR_TRAINING = "export corrections"

    SEND_DICOM = "send DICOM"
    CANCEL_SEND = "cancel send"
    DISCARD_RECEIVED_FILES = "discard received files"
    CHANGE_PACS_SETTINGS = "change PACS settings"

    STORE_MODEL = "keep model"
    SELECT_MODEL = "choose model"
    BUILD_REFERENCE = "build reference"
    DELETE_REFERENCE = "delete reference"
    SET_REPEATABILITY = "set repeatability"
    BACK_UP = "back up"
    RESTORE = "restore"
    ACTIVATE_LIBRARY = "activate library"


EXPORT_ACTIONS = frozenset(action for action in AuditAction if action.name.startswith("EXPORT_"))
"""The actions that write files outside the library."""
PATH_KEY = "path"
"""The key in `audit.data` of a path that `detail` contains."""


@dataclass(frozen=True)
class AuditEntry:
    """A row of the audit log. The field names are the keys of `octdr audit --json`."""

    at: datetime
    user: str
    action: str
    """The value of an `AuditAction`, unless a later version wrote it."""
    patient_key: int | None
    scan_id: int | None
    detail: str
    """Text for display."""


def get_utc_time() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


def encode_audit_data(data: Mapping[str, str]) -> str:
    return json.dumps(data, ensure_ascii=False)


class AuditLog:
    def __init__(self, database: Database) -> None:
        self._db = database
        self.user = "unknown"
        """The login name under which changes are recorded."""
        with suppress(KeyError, OSError, ImportError):  # A container's user may have no login name.
            self.user = getpass.getuser()

    def record_action(
        self,
        action: AuditAction,
        detail: str = "",
        *,
        patient_key: int | None = None,
        scan_id: int | None = None,
        **data: str,
    ) -> None:
        """Append an entry. `patient_key` defaults to the patient of `scan_id`.

        `detail` is for display, and `data` holds the values that code reads back, such as `archive`. Only
        these two may identify a patient, because only they are erased with the patient. If `detail`
        contains a path, pass it as `path` too, so that every word of a deleted name is erased from it.
        Outside a transaction, as for an export or a backup, a read-only or full disk only logs a warning.
        """
        if patient_key is None and scan_id is not None:
            patient_key = self._db.fetch_value("SELECT patient_key FROM scans WHERE scan_id = ?", [scan_id])
        columns = {"action": action, "patient_key": patient_key, "scan_id": scan_id, "detail": detail}
        if data:
            columns["data"] = encode_audit_data(data)
        try:
            # A transaction completes any deferred migration, which adds the column `data`.
            with self._db.transaction() if data else nullcontext():
                self._db.insert("audit", at=get_utc_time(), user=self.user, **columns)
        except UnwritableLibraryError:
            if self._db.in_transaction:
                raise
            _log.warning("The library is read-only or its disk is full: its audit trail lacks “%s”.", action)

    def list_audit_entries(self, patient_key: int | None = None, limit: int = -1) -> list[AuditEntry]:
        """Return the entries of one patient or of the whole library, newest first."""
        where = "" if patient_key is None else "WHERE patient_key = :key"
        rows = self._db.fetch_rows(
            f"SELECT at, user, action, patient_key, scan_id, detail FROM audit {where} "
            "ORDER BY entry_id DESC LIMIT :limit",
            {"key": patient_key, "limit": limit},
        )
        return [AuditEntry(datetime.fromisoformat(timestamp), *columns) for timestamp, *columns in rows]

    def get_revision(self) -> int:
        """Return the latest entry's id, which increases with every change by any process. Cheap to poll."""
        return int(self._db.fetch_value("SELECT coalesce(max(entry_id), 0) FROM audit"))

    def has_action(self, scan_id: int, *actions: AuditAction, patient_key: int | None = None) -> bool:
        """Return whether any of `actions` is recorded for the scan. `patient_key` avoids a table scan."""
        sql = (
            "SELECT 1 FROM audit WHERE scan_id = :scan AND action IN (SELECT value FROM json_each(:actions))"
        )
        if patient_key is not None:
            sql += " AND patient_key = :key"
        parameters = {"scan": scan_id, "actions": json.dumps(actions), "key": patient_key}
        return bool(self._db.fetch_value(sql, parameters))

    def list_scan_ids_since(self, revision: int | None, actions: Collection[AuditAction]) -> list[int]:
        """Return the sorted ids of the scans with one of `actions` after `revision`; none if it is None."""
        sql = (
            "SELECT DISTINCT scan_id FROM audit WHERE entry_id > ? AND scan_id IS NOT NULL "
            "AND action IN (SELECT value FROM json_each(?))"
        )
        return sorted(self._db.fetch_column(sql, [revision, json.dumps(list(actions))]))

    def is_sent_to_archive(self, scan_id: int, patient_key: int, archive: str) -> bool:
        """Return whether the scan's latest request for `archive` was sent, as opposed to cancelled."""
        sql = (
            "SELECT action FROM audit WHERE patient_key = ?1 AND scan_id = ?2 AND action IN (?3, ?4) "
            "AND json_extract(data, '$.archive') = ?5 ORDER BY entry_id DESC"
        )
        parameters = [patient_key, scan_id, AuditAction.SEND_DICOM, AuditAction.CANCEL_SEND, archive]
        return bool(self._db.fetch_value(sql, parameters) == AuditAction.SEND_DICOM)

    def list_replaced_identity_fields(self, patient_key: int) -> list[dict[str, Any]]:
        """Return, for each edit of the patient's `patient_id` or `name`, the values that it replaced."""
        sql = "SELECT data FROM audit WHERE patient_key = ? AND action = ? AND data IS NOT NULL"
        return list(map(json.loads, self._db.fetch_column(sql, [patient_key, AuditAction.EDIT_PATIENT])))

    def list_training_study_ids(self, patient_key: int) -> list[str]:
        """Return the study ids under which the patient, or a scan now theirs, was exported for training."""
        sql = (
            "SELECT detail FROM audit WHERE action = :action "
            "AND (patient_key = :key OR scan_id IN (SELECT scan_id FROM scans WHERE patient_key = :key))"
        )
        return self._db.fetch_column(sql, {"action": AuditAction.EXPORT_FOR_TRAINING, "key": patient_key})
