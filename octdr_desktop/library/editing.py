"""Merging two patients' records, and moving a scan to another patient."""

from dataclasses import replace

from octdr_desktop.domain import Eye
from octdr_desktop.library.audit import AuditAction
from octdr_desktop.library.errors import LibraryError
from octdr_desktop.library.identity import fill_missing_fields, list_conflicting_fields
from octdr_desktop.library.patients import PatientRepository
from octdr_desktop.library.records import ONSET_TOLERANCE, EyeFindings, Patient, Visit, format_field_value
from octdr_desktop.library.scans import ScanRepository
from octdr_desktop.library.store import LibraryStore, Repository
from octdr_desktop.library.stored_reports import ReportRepository
from octdr_desktop.library.variable_repository import VariableRepository
from octdr_desktop.library.variables.definitions import PatientValues, ValueKey
from octdr_desktop.library.visits import VisitRepository


class MergeConflictError(LibraryError):
    """The two records have conflicting values, and `prefer_target` is false."""


class PatientEditor(Repository):
    def __init__(
        self,
        store: LibraryStore,
        patients: PatientRepository,
        visits: VisitRepository,
        variables: VariableRepository,
        scans: ScanRepository,
        reports: ReportRepository,
    ) -> None:
        super().__init__(store)
        self._patients, self._visits, self._scans, self._reports = patients, visits, scans, reports
        self._variables = variables

    def merge_patients(self, target_key: int, source_key: int, prefer_target: bool = False) -> Patient:
        """Move the source patient's scans, visits and own values to the target, and delete their record.

        Conflicting values raise `MergeConflictError`, unless `prefer_target` is true.
        """
        if target_key == source_key:
            raise LibraryError("A patient cannot be merged with themselves", "Name two patients")
        with self._db.transaction():
            target, source = map(self._patients.get_patient, (target_key, source_key))
            merger = _RecordMerger()
            merged_patient = merger.merge_patient(target, source)
            source_visits = self._visits.list_visits(source_key)
            merged_visits = [
                merger.merge_visit(self._visits.get_visit(target_key, visit.day), visit)
                for visit in source_visits
            ]
            merged_values = merger.merge_values(*map(self._variables.get_values, (target_key, source_key)))
            if merger.conflicts and not prefer_target:
                raise MergeConflictError(
                    f"The two records disagree: {'; '.join(merger.conflicts)}",
                    "Check that they are one person; then correct one, or prefer the kept patient's values",
                )
            # Before the scans move, so that each sign-off is compared with the visit that its signer saw.
            for source_visit, visit in zip(source_visits, merged_visits, strict=True):
                self._visits.void_outdated_sign_offs(source_visit, visit)
                self._visits.save_visit(visit)
            for scan_id in self._scans.list_patient_scan_ids(source_key):
                self._reassign_scan(scan_id, target_key)
            self._variables.save_values(target_key, merged_values)
            for table in ("aliases", "held", "audit"):
                self._db.execute(
                    f"UPDATE {table} SET patient_key = ? WHERE patient_key = ?", [target_key, source_key]
                )
            self._db.execute("DELETE FROM patients WHERE patient_key = ?", [source_key])
            self._patients.add_alias(target_key, source.identity)
            detail = "; ".join(
                [f"absorbed {source.patient_id} (study id {source.study_id})", *merger.conflicts]
            )
            self._audit.record_action(AuditAction.MERGE_PATIENTS, detail, patient_key=target_key)
            return self._patients.update_patient(merged_patient)

    def move_scan(self, scan_id: int, patient_key: int) -> None:
        """Move a scan and its analyses, but no clinical data. Its sign-off and reports are deleted."""
        with self._files.begin_transaction() as file_transaction, self._db.transaction():
            row, patient = self._scans.get_scan_row(scan_id), self._patients.get_patient(patient_key)
            if row.patient_key == patient_key:
                return
            if patient.birth_date and row.acquired.date() < patient.birth_date:
                raise LibraryError("The scan was taken before that patient was born", "Check the patient")
            self._reports.delete_scan_reports(file_transaction, scan_id)
            self._scans.sign_offs.void_sign_off(scan_id)
            self._reassign_scan(scan_id, patient_key)
            self._visits.delete_empty_visits(row.patient_key)
            # The source path and the DICOM study identify the previous patient.
            header = replace(self._scans.get_scan_header(scan_id), study=None)
            self._db.update("scan_pixels", scan_id, source=None, header=header.encode())
            self._audit.record_action(
                AuditAction.MOVE_SCAN_AWAY,
                f"to patient {patient_key}",
                patient_key=row.patient_key,
                scan_id=scan_id,
            )
            self._audit.record_action(
                AuditAction.MOVE_SCAN_HERE, f"from patient {row.patient_key}", scan_id=scan_id
            )

    def _reassign_scan(self, scan_id: int, patient_key: int) -> None:
        day = self._scans.get_scan_row(scan_id).acquired.date()
        visit_id = self._visits.get_or_create_visit_id(patient_key, day)
        self._db.update("scans", scan_id, patient_key=patient_key, visit_id=visit_id)


class _RecordMerger:
    """Merges pairs of records, preferring the target's values, and collects their conflicts."""

    def __init__(self) -> None:
        self.conflicts: list[str] = []

    def merge_patient(self, target: Patient, source: Patient) -> Patient:
        for label in list_conflicting_fields(target.identity, source.identity):
            field_name = label.replace(" ", "_")
            self._merge_value(label, getattr(target, field_name), getattr(source, field_name))
        births = [patient.birth_date or patient.birth_estimate for patient in (target, source)]
        if target.has_conflicting_age(births[1]) or source.has_conflicting_age(births[0]):
            self._merge_value("year of birth", *(birth and birth.year for birth in births))
            source = replace(source, birth_date=None)
        onset_record = self._select_onset_record(target, source)
        return replace(
            target,
            **vars(fill_missing_fields(target.identity, source.identity)),
            diabetes_onset=onset_record.diabetes_onset,
            diabetes_onset_estimated=onset_record.diabetes_onset_estimated,
            birth_estimate=target.birth_estimate or source.birth_estimate,
        )

    def merge_visit(self, target: Visit, source: Visit) -> Visit:
        return replace(
            target,
            hba1c_percent=self._merge_value(
                f"HbA1c on {target.day}", target.hba1c_percent, source.hba1c_percent
            ),
            eyes={
                eye: self._merge_findings(
                    f"{eye} on {target.day}", target.get_findings(eye), source.get_findings(eye)
                )
                for eye in Eye
            },
        )

    def merge_values(self, target: PatientValues, source: PatientValues) -> dict[ValueKey, str | None]:
        return {key: self._merge_value(str(key), target.get(key), value) for key, value in source.items()}

    def _select_onset_record(self, target: Patient, source: Patient) -> Patient:
        """An estimate does not conflict with an onset within `ONSET_TOLERANCE`. An exact date wins."""
        target_onset, source_onset = target.diabetes_onset, source.diabetes_onset
        has_estimate = target.diabetes_onset_estimated or source.diabetes_onset_estimated
        if (
            target_onset
            and source_onset
            and has_estimate
            and abs(target_onset - source_onset) <= ONSET_TOLERANCE
        ):
            return min(target, source, key=lambda patient: patient.diabetes_onset_estimated)
        self._merge_value("diabetes onset", target_onset, source_onset)
        return target if target_onset else source

    def _merge_findings(self, label: str, target: EyeFindings, source: EyeFindings) -> EyeFindings:
        diagnosis = self._merge_value(f"diagnosis of {label}", target.diagnosis, source.diagnosis)
        source_severity = source.severity if source.diagnosis == diagnosis else None
        findings = EyeFindings(
            diagnosis,
            self._merge_value(f"severity of {label}", target.severity, source_severity),
            treatments=tuple(dict.fromkeys(target.treatments + source.treatments)),
            notes=_join_texts(target.notes, source.notes),
            dme=self._merge_value(f"DME of {label}", target.dme, source.dme),
            dril=self._merge_value(f"DRIL of {label}", target.dril, source.dril),
            erm=self._merge_value(f"ERM of {label}", target.erm, source.erm),
            vmt=self._merge_value(f"vitreomacular traction of {label}", target.vmt, source.vmt),
            lens=self._merge_value(f"lens status of {label}", target.lens, source.lens),
            plan=self._merge_value(f"plan for {label}", target.plan or None, source.plan or None) or "",
        )
        logmar = self._merge_value(f"logMAR of {label}", target.logmar, source.logmar)
        texts = (record.acuity_text for record in (target, source) if record.logmar == logmar)
        return replace(findings, logmar=logmar, acuity_text=next(filter(None, texts), ""))

    def _merge_value[T](self, label: str, target: T | None, source: T | None) -> T | None:
        if target is not None and source is not None and target != source:
            self.conflicts.append(f"{label} ({format_field_value(target)} or {format_field_value(source)})")
        return source if target is None else target


def _join_texts(*texts: str) -> str:
    return "\n".join(filter(None, dict.fromkeys(texts)))
