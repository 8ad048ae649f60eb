"""Visits: a patient's clinical data of one day."""

import json
from dataclasses import asdict, astuple, replace
from datetime import date
from sqlite3 import Row
from typing import Any

from octdr_desktop.domain import Eye
from octdr_desktop.library.audit import AuditAction
from octdr_desktop.library.migrations import get_table_source
from octdr_desktop.library.patients import PatientRepository
from octdr_desktop.library.records import (
    Diagnosis,
    DmeStatus,
    EyeFindings,
    LensStatus,
    NpdrSeverity,
    Treatment,
    TreatmentKind,
    Visit,
    format_changes,
)
from octdr_desktop.library.sign_offs import SignOffRepository
from octdr_desktop.library.store import LibraryStore, Repository


class VisitRepository(Repository):
    def __init__(
        self, store: LibraryStore, patients: PatientRepository, sign_offs: SignOffRepository
    ) -> None:
        super().__init__(store)
        self._patients, self._sign_offs = patients, sign_offs

    def list_visits(self, patient_key: int) -> list[Visit]:
        """Return the patient's visits, oldest first."""
        return self._select_visits("patient_key = ?", [patient_key])

    def get_visit(self, patient_key: int, day: date) -> Visit:
        """Return the visit of `day`, or an empty one if none is recorded."""
        visits = self._select_visits("patient_key = ? AND day = ?", [patient_key, f"{day:%Y-%m-%d}"])
        return visits[0] if visits else Visit(patient_key, day)

    def save_visit(self, visit: Visit) -> None:
        """Replace the record of that patient and day. A visit with neither data nor a scan is deleted.

        A change voids the sign-offs that `list_outdated_sign_offs` returns.
        """
        with self._db.transaction():
            before = self.get_visit(self._patients.get_patient(visit.patient_key).key, visit.day)
            self.void_outdated_sign_offs(before, visit)
            changes = [format_changes(replace(before, eyes={}), replace(visit, eyes={}))]
            visit_id = self.get_or_create_visit_id(visit.patient_key, visit.day)
            self._db.update("visits", visit_id, hba1c_percent=visit.hba1c_percent)
            self._db.execute("DELETE FROM visit_eyes WHERE visit_id = ?", [visit_id])
            for eye in Eye:
                findings = visit.get_findings(eye)
                if eye_changes := format_changes(before.get_findings(eye), findings):
                    changes.append(f"{eye} {eye_changes}")
                if findings != EyeFindings():
                    treatments = json.dumps([astuple(treatment) for treatment in findings.treatments])
                    columns = asdict(findings) | {"treatments": treatments}
                    self._db.insert("visit_eyes", visit_id=visit_id, eye=eye, **columns)
            self.delete_empty_visits(visit.patient_key)
            if detail := "; ".join(filter(None, changes)):
                self._audit.record_action(
                    AuditAction.EDIT_VISIT, f"{visit.day}: {detail}", patient_key=visit.patient_key
                )

    def list_outdated_sign_offs(self, before: Visit, after: Visit) -> list[int]:
        """Return the ids of the signed scans of the visit `before` whose reports differ with `after`."""
        changed_eyes = [
            eye
            for eye in Eye
            if before.get_findings(eye) != after.get_findings(eye)
            or before.hba1c_percent != after.hba1c_percent
        ]
        rows = self._db.fetch_rows(
            "SELECT scan_id, eye FROM scans WHERE patient_key = ? AND date(acquired) = ? AND reviewed",
            [before.patient_key, f"{before.day:%Y-%m-%d}"],
        )
        return [scan_id for scan_id, eye in rows if eye in changed_eyes]

    def void_outdated_sign_offs(self, before: Visit, after: Visit) -> None:
        for scan_id in self.list_outdated_sign_offs(before, after):
            self._sign_offs.void_sign_off(scan_id)

    def get_or_create_visit_id(self, patient_key: int, day: date) -> int:
        day_text = f"{day:%Y-%m-%d}"
        sql = "SELECT visit_id FROM visits WHERE patient_key = ? AND day = ?"
        visit_id: int | None = self._db.fetch_value(sql, [patient_key, day_text])
        return visit_id or self._db.insert("visits", patient_key=patient_key, day=day_text)

    def delete_empty_visits(self, patient_key: int) -> None:
        self._db.execute(
            "DELETE FROM visits AS v WHERE patient_key = ? AND hba1c_percent IS NULL "
            "AND NOT EXISTS (SELECT 1 FROM visit_eyes WHERE visit_id = v.visit_id) "
            "AND NOT EXISTS (SELECT 1 FROM scans WHERE visit_id = v.visit_id)",
            [patient_key],
        )

    def _select_visits(self, condition: str, parameters: list[Any]) -> list[Visit]:
        visits_by_day: dict[str, Visit] = {}
        visit_eyes = get_table_source(self._db, "visit_eyes")
        sql = f"SELECT * FROM visits LEFT JOIN {visit_eyes} USING (visit_id) WHERE {condition} ORDER BY day"
        for row in self._db.fetch_rows(sql, parameters):
            day = row["day"]
            visit = visits_by_day.get(day) or Visit(
                row["patient_key"], date.fromisoformat(day), row["hba1c_percent"]
            )
            if row["eye"]:
                visit = replace(visit, eyes={**visit.eyes, Eye(row["eye"]): _parse_findings(row)})
            visits_by_day[day] = visit
        return list(visits_by_day.values())


def _parse_flag(value: int | None) -> bool | None:
    return None if value is None else bool(value)


def _parse_findings(row: Row) -> EyeFindings:
    return EyeFindings(
        row["diagnosis"] and Diagnosis(row["diagnosis"]),
        row["severity"] and NpdrSeverity(row["severity"]),
        row["logmar"],
        tuple(Treatment(TreatmentKind(kind), detail) for kind, detail in json.loads(row["treatments"])),
        row["notes"],
        dme=row["dme"] and DmeStatus(row["dme"]),
        acuity_text=row["acuity_text"],
        dril=_parse_flag(row["dril"]),
        erm=_parse_flag(row["erm"]),
        vmt=_parse_flag(row["vmt"]),
        lens=row["lens"] and LensStatus(row["lens"]),
        plan=row["plan"],
    )
