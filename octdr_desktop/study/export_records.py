"""The patients and visits that the headers of a batch's exports describe."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import date
from functools import reduce
from itertools import combinations

from octdr_desktop.domain import Eye, Identity
from octdr_desktop.library import Patient, Variable, Visit
from octdr_desktop.library.clinical import UndatedRule
from octdr_desktop.library.identity import fill_missing_fields, list_conflicting_fields, normalize_patient_id
from octdr_desktop.library.patients import is_plausible_date
from octdr_desktop.library.variables.definitions import PatientValues
from octdr_desktop.readers import ScanSource


class ExportRecords:
    """A `RecordSource` that has no clinical data.

    A patient's undated scans count as scans of `undated_day` if an undated row can only mean them:
    the patient has no dated scan, and one scan of each eye at most, or any number with `UndatedRule.ALL`.
    """

    def __init__(self, sources: Sequence[ScanSource], undated_day: date, rule: UndatedRule | None) -> None:
        sources_by_id: dict[str, list[ScanSource]] = defaultdict(list)
        for source in sources:
            if source.identity.patient_id:
                sources_by_id[source.identity.patient_id].append(source)
        self._sources_by_key = dict(enumerate(sources_by_id.values(), 1))
        self._patients_by_loose_id: dict[str, list[Patient]] = defaultdict(list)
        self._undated_days: dict[str | None, date] = {}
        self.shared_ids: set[str] = set()
        """The ids whose exports disagree on the name, the birth date or the sex."""
        for key, (patient_id, patient_sources) in enumerate(sources_by_id.items(), 1):
            identities = list(dict.fromkeys(source.identity for source in patient_sources))
            if any(list_conflicting_fields(*pair) for pair in combinations(identities, 2)):
                self.shared_ids.add(patient_id)
            patient = _make_patient(key, patient_id, reduce(fill_missing_fields, identities))
            self._patients_by_loose_id[normalize_patient_id(patient_id)].append(patient)
            is_one_visit = max(Counter(source.eye for source in patient_sources).values()) == 1
            has_dated_scan = any(source.acquired.timestamp for source in patient_sources)
            if not has_dated_scan and (is_one_visit or rule is UndatedRule.ALL):
                self._undated_days[patient_id] = undated_day

    def get_day(self, source: ScanSource) -> date | None:
        timestamp = source.acquired.timestamp
        return timestamp.date() if timestamp else self._undated_days.get(source.identity.patient_id)

    def list_similar_patients(self, patient_id: str) -> list[Patient]:
        return list(self._patients_by_loose_id.get(normalize_patient_id(patient_id), ()))

    def list_aliases(self, patient_id: str) -> list[tuple[Patient, Identity]]:
        return []

    def get_scanned_eyes(self, patient_key: int) -> dict[date, set[Eye]]:
        eyes_by_day: dict[date, set[Eye]] = {}
        for source in self._sources_by_key[patient_key]:
            if day := self.get_day(source):
                eyes_by_day.setdefault(day, set()).update([source.eye] if source.eye else [])
        return eyes_by_day

    def list_visits(self, patient_key: int) -> list[Visit]:
        return [Visit(patient_key, day) for day in sorted(self.get_scanned_eyes(patient_key))]

    def count_outdated_sign_offs(self, visit: Visit) -> int:
        return 0

    def list_variables(self) -> list[Variable]:
        return []

    def list_distinct_values(self, name: str) -> list[str]:
        return []

    def get_values(self, patient_key: int) -> PatientValues:
        return {}


def _make_patient(key: int, patient_id: str, identity: Identity) -> Patient:
    birth_date = (
        identity.birth_date if identity.birth_date and is_plausible_date(identity.birth_date) else None
    )
    return Patient(key, patient_id, "", identity.name, birth_date, identity.sex)
