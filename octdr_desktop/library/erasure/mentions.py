"""Erases a deleted patient from the remaining records: paths, headers, notes, aliases and audit entries."""

import json
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from itertools import filterfalse
from pathlib import PureWindowsPath
from sqlite3 import Row
from typing import Any

from octdr_desktop.domain import Identity
from octdr_desktop.library.audit import PATH_KEY, AuditAction, encode_audit_data
from octdr_desktop.library.database import Database
from octdr_desktop.library.encoding import ScanHeader, ScanLabel, encode_json
from octdr_desktop.library.erasure.candidates import SearchedText, iter_candidate_rows, select_json_strings
from octdr_desktop.library.erasure.redaction import REDACTED, Redactor
from octdr_desktop.library.identity import parse_stored_identity
from octdr_desktop.library.store import LibraryStore

_PACS_FAILURE_CONDITION = "name GLOB 'pacs failed file:*' OR name GLOB 'pacs inbox:*'"
_STUDY_PATIENT_ID_SQL = "header ->> '$.study.patient_id'"
_SCAN_TEXT = SearchedText(
    "scan_pixels", "scan_id", ("source", select_json_strings("header -> '$.notes'"), _STUDY_PATIENT_ID_SQL)
)
_VISIT_TEXT = SearchedText(
    "visit_eyes", "visit_id", ("notes || char(10) || plan", select_json_strings("treatments"))
)
_VARIABLE_TEXT = SearchedText("variable_values", "patient_key", ("value",))
_AUDIT_TEXT = SearchedText("audit", "entry_id", ("detail", select_json_strings("data")))


class MentionEraser:
    """Use it inside the transaction that deletes the patient, after the patient's rows are deleted."""

    def __init__(
        self,
        store: LibraryStore,
        identities: Collection[Identity],
        is_deleted_patient: Callable[[Identity], bool],
    ) -> None:
        """`identities` are all that the patient has had; `is_deleted_patient` tests an export's identity."""
        self._db, self._directory = store.db, str(store.directory)
        self._is_deleted_patient = is_deleted_patient
        self._redactor = Redactor(identities)
        self._patient_ids = {identity.patient_id for identity in identities if identity.patient_id}

    def erase_mentions(self) -> None:
        self._redact_scans()
        for row in self._db.fetch_rows("SELECT * FROM held"):
            self._redact_scan("held", row["held_id"], row, ("source", "batch"))
        self._redact_reported_labels()
        misfiled_keys = self._delete_aliases()
        self._redact_visits()
        self._redact_variable_values()
        self._redact_audit_log(misfiled_keys)
        self._redact_pacs_records()

    def _iter_candidates(self, text: SearchedText) -> Iterator[Row]:
        return iter_candidate_rows(self._db, text, self._redactor.may_match)

    def _is_namesake(self, patient_key: int) -> bool:
        """Return whether a remaining patient has the deleted patient's name, which their records then
        retain.
        """
        name = self._db.fetch_value("SELECT name FROM patients WHERE patient_key = ?", [patient_key])
        return bool(name) and self._redactor.redact_text(name) != name

    def _redact_scans(self) -> None:
        for row in self._iter_candidates(_SCAN_TEXT):
            self._redact_scan("scan_pixels", row["scan_id"], row, ("source",))
        # An id that is too short to be redacted in text still identifies a DICOM study.
        for patient_id in filterfalse(self._redactor.may_match, self._patient_ids):
            sql = f"SELECT * FROM scan_pixels WHERE {_STUDY_PATIENT_ID_SQL} = ?"
            for row in self._db.fetch_rows(sql, [patient_id]):
                self._redact_scan("scan_pixels", row["scan_id"], row, ())

    def _redact_scan(self, table: str, row_id: int, row: Row, path_columns: tuple[str, ...]) -> None:
        values = {column: row[column] and self._redact_source(row[column]) for column in path_columns}
        values["header"] = self._redact_header(row["header"])
        if changes := {column: value for column, value in values.items() if value != row[column]}:
            self._db.update(table, row_id, **changes)

    def _redact_reported_labels(self) -> None:
        """Replace the deleted identity in held scans that a user has assigned to another patient."""
        for held_id, reported, resolved in self._db.fetch_rows("SELECT held_id, said, label FROM held"):
            reported_label = ScanLabel.decode(reported)
            if self._is_deleted_patient(reported_label.identity):
                identity = ScanLabel.decode(resolved).identity
                self._db.update("held", held_id, said=replace(reported_label, identity=identity).encode())

    def _delete_aliases(self) -> set[int]:
        """Return the keys of the patients under whom an export with the deleted identity was stored."""
        patient_keys = set()
        sql = "SELECT rowid, * FROM aliases WHERE coalesce(name, birth_date) IS NOT NULL"
        for row in self._db.fetch_rows(sql):
            if self._is_deleted_patient(parse_stored_identity(dict(row))):
                self._db.execute("DELETE FROM aliases WHERE rowid = ?", [row["rowid"]])
                patient_keys.add(row["patient_key"])
        return patient_keys

    def _redact_source(self, path: str) -> str:
        """A received file's path is left intact: it contains only hashes, and is used to find its scan."""
        is_received = PureWindowsPath(path).is_relative_to(PureWindowsPath(self._directory, "pacs"))
        return path if is_received else self._redactor.redact_path(path)

    def _redact_header(self, text: str) -> str:
        """Redact the notes, and drop the deleted patient's DICOM study from a scan that was reassigned."""
        data = json.loads(text)
        changes: dict[str, Any] = {"notes": list(map(self._redactor.redact_message, data["notes"]))}
        if data.get("study") and data["study"]["patient_id"] in self._patient_ids:
            from octdr_desktop.readers.dicom.source_study import parse_study_identity

            study = ScanHeader.decode(text).study
            if study and self._is_deleted_patient(parse_study_identity(study)):
                changes["study"] = None
        return text if data | changes == data else encode_json(data | changes)

    def _redact_visits(self) -> None:
        redact = self._redactor.redact_text
        for row in self._iter_candidates(_VISIT_TEXT):
            treatments = json.dumps(
                [[kind, redact(detail)] for kind, detail in json.loads(row["treatments"])]
            )
            values = (redact(row["notes"]), redact(row["plan"]), treatments)
            if values == (row["notes"], row["plan"], row["treatments"]):
                continue
            patient_key = self._db.fetch_value(
                "SELECT patient_key FROM visits WHERE visit_id = ?", [row["visit_id"]]
            )
            if not self._is_namesake(patient_key):
                self._db.execute(
                    "UPDATE visit_eyes SET (notes, plan, treatments) = (?, ?, ?) WHERE (visit_id, eye) = (?, "
                    "?)",
                    [*values, row["visit_id"], row["eye"]],
                )

    def _redact_variable_values(self) -> None:
        sql = "SELECT variable_id FROM variables WHERE kind IN ('category', 'text')"
        variable_ids = set(self._db.fetch_column(sql))
        for row in self._iter_candidates(_VARIABLE_TEXT) if variable_ids else ():
            value = self._redactor.redact_text(row["value"])
            if (
                value != row["value"]
                and row["variable_id"] in variable_ids
                and not self._is_namesake(row["patient_key"])
            ):
                self._db.execute(
                    "UPDATE variable_values SET value = ? WHERE (patient_key, variable_id, eye, day) = (?, "
                    "?, ?, ?)",
                    [value, row["patient_key"], row["variable_id"], row["eye"], row["day"]],
                )

    def _redact_audit_log(self, misfiled_keys: set[int]) -> None:
        redactor = self._redactor
        for row in self._iter_candidates(_AUDIT_TEXT):
            patient_key, detail = row["patient_key"], row["detail"]
            values = stored_values = json.loads(row["data"] or "{}")
            if path := values.get(PATH_KEY):  # A path is redacted more strictly than text.
                values = values | {PATH_KEY: redactor.redact_path(path)}
                detail = detail.replace(path, values[PATH_KEY])
            # Another patient's former name is retained, unless it came from the deleted patient's export.
            is_former_name = row["action"] == AuditAction.EDIT_PATIENT and patient_key not in misfiled_keys
            if patient_key is None or not (is_former_name or self._is_namesake(patient_key)):
                redact = redactor.redact_path if patient_key is None else redactor.redact_text
                detail, values = redact(detail), {key: redact(value) for key, value in values.items()}
            if (detail, values) != (row["detail"], stored_values):
                data = encode_audit_data(values) if values else None
                self._db.update("audit", row["entry_id"], detail=detail, data=data)

    def _redact_pacs_records(self) -> None:
        """Delete failure records, which are recreated if their file remains, and redact send errors.

        The PACS configuration is not changed.
        """
        redact = self._redactor.redact_path
        sql = f"SELECT name, value FROM settings WHERE {_PACS_FAILURE_CONDITION}"
        for name, value in self._db.fetch_rows(sql):
            texts = self._db.fetch_column("SELECT atom FROM json_tree(?) WHERE type = 'text'", [value])
            if any(text in self._patient_ids or redact(text) != text for text in texts):
                self._db.execute("DELETE FROM settings WHERE name = ?", [name])
        sql = "SELECT name, json_extract(value, '$.error') FROM settings WHERE name GLOB 'pacs send:*'"
        for name, error in self._db.fetch_rows(sql):
            self._db.execute(
                "UPDATE settings SET value = json_set(value, '$.error', ?) WHERE name = ?",
                [redact(error), name],
            )


def erase_paths_before(database: Database, entry_id: int) -> None:
    """Erase the paths stored before audit entry `entry_id`, which deleted a patient of unknown name."""
    sql = (
        "SELECT scan_id, source FROM scan_pixels WHERE source IS NOT NULL "
        "AND scan_id IN (SELECT scan_id FROM audit WHERE entry_id < ?)"
    )
    for scan_id, source in database.fetch_rows(sql, [entry_id]):
        database.update("scan_pixels", scan_id, source=PureWindowsPath(source).name)
    sql = (
        f"SELECT entry_id, detail, data ->> '{PATH_KEY}' AS path FROM audit "
        "WHERE entry_id < ? AND path IS NOT NULL"
    )
    for earlier_id, detail, path in database.fetch_rows(sql, [entry_id]):
        database.update("audit", earlier_id, detail=detail.replace(path, REDACTED), data=None)
