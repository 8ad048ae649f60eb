"""The records with which a clinical sheet is compared: a library's, or those of a batch of exports."""

from collections import defaultdict
from datetime import date
from typing import Protocol

from octdr_desktop.domain import Eye, Identity
from octdr_desktop.library.library import Library
from octdr_desktop.library.records import Patient, Visit
from octdr_desktop.library.variables.definitions import PatientValues, Variable


class RecordSource(Protocol):
    def list_similar_patients(self, patient_id: str) -> list[Patient]:
        """Return the patients whose id equals `patient_id`, ignoring case and leading zeros."""

    def list_aliases(self, patient_id: str) -> list[tuple[Patient, Identity]]:
        """Return each alias whose id is `patient_id`, with its patient."""

    def get_scanned_eyes(self, patient_key: int) -> dict[date, set[Eye]]: ...

    def list_visits(self, patient_key: int) -> list[Visit]:
        """Return the visits, oldest first. Each day with a scan has one."""

    def count_outdated_sign_offs(self, visit: Visit) -> int:
        """Return the number of sign-offs that storing `visit` would void."""

    def list_variables(self) -> list[Variable]: ...

    def list_distinct_values(self, name: str) -> list[str]: ...

    def get_values(self, patient_key: int) -> PatientValues: ...


class LibraryRecords:
    """The `RecordSource` of a library."""

    def __init__(self, library: Library) -> None:
        self._library = library

    def list_similar_patients(self, patient_id: str) -> list[Patient]:
        return self._library.patients.list_similar_patients(patient_id)

    def list_aliases(self, patient_id: str) -> list[tuple[Patient, Identity]]:
        patients = self._library.patients
        return [(patients.get_patient(key), identity) for key, identity in patients.list_aliases(patient_id)]

    def get_scanned_eyes(self, patient_key: int) -> dict[date, set[Eye]]:
        eyes_by_day = defaultdict(set)
        for day, eye in self._library.scans.list_scan_days(patient_key):
            eyes_by_day[day].add(eye)
        return dict(eyes_by_day)

    def list_visits(self, patient_key: int) -> list[Visit]:
        return self._library.visits.list_visits(patient_key)

    def count_outdated_sign_offs(self, visit: Visit) -> int:
        visits = self._library.visits
        return len(visits.list_outdated_sign_offs(visits.get_visit(visit.patient_key, visit.day), visit))

    def list_variables(self) -> list[Variable]:
        return self._library.variables.list_variables()

    def list_distinct_values(self, name: str) -> list[str]:
        return self._library.variables.list_distinct_values(name)

    def get_values(self, patient_key: int) -> PatientValues:
        return self._library.variables.get_values(patient_key)
