"""The pseudonyms of a batch of exports, for `analyze --table --key`."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from octdr_desktop.domain import Identity
from octdr_desktop.domain.errors import OctdrError
from octdr_desktop.readers import DiscoveryResult, ScanSource
from octdr_desktop.study.sharing.key import PatientPseudonym, PseudonymKey, open_key
from octdr_desktop.study.sharing.pseudonyms import ScanPseudonym, pseudonymise_instrument, shift_times
from octdr_desktop.study.sharing.variables import SharedVariables

if TYPE_CHECKING:
    from octdr_desktop.study.sheet_join import SheetJoin


class BatchPseudonyms:
    """Assigns and saves the pseudonyms. `discovery` has the scans and failures in the order of the table."""

    def __init__(
        self, key_path: Path, discovery: DiscoveryResult, join: SheetJoin | None, keep_labels: Collection[str]
    ) -> None:
        self.variables = SharedVariables(
            list(dict.fromkeys(join.preview.variables.values())) if join else [], keep_labels
        )
        self._pseudonyms: dict[ScanSource | OctdrError, ScanPseudonym] = {}
        with open_key(key_path) as key:
            sources_by_patient = defaultdict(list)
            for source in discovery.sources:
                sources_by_patient[key.assign_export_patient(source.identity, source.label)].append(source)
            sources = []
            for patient in sorted(sources_by_patient):
                for source, pseudonym in _assign_scans(key, patient, sources_by_patient[patient]):
                    sources.append(source)
                    self._pseudonyms[source] = pseudonym
                    if join:  # Assigns the labels' codes, so that they are saved before the table uses them.
                        self.variables.pseudonymise_values(join.get_metadata(source, None), key, 0)
            for error in discovery.failed:
                patient = key.assign_export_patient(Identity(), str(error.path))
                scan_id = key.assign_scan(patient, str(error.path), error.cause)
                self._pseudonyms[error] = ScanPseudonym(scan_id, None, None, None)
        self.key = key
        failed = sorted(discovery.failed, key=lambda error: self._pseudonyms[error].scan_id)
        self.discovery = DiscoveryResult(tuple(sources), discovery.skipped, tuple(failed))

    def get_pseudonym(self, export: ScanSource | OctdrError) -> ScanPseudonym:
        return self._pseudonyms[export]


def _assign_scans(
    key: PseudonymKey, patient: PatientPseudonym, sources: Sequence[ScanSource]
) -> Iterator[tuple[ScanSource, ScanPseudonym]]:
    """Yield one patient's scans by time. An ambiguous date is omitted: its two readings would reveal
    the shift.
    """
    ordered = sorted(sources, key=lambda source: source.acquired.timestamp or datetime.max)
    shifted_times = shift_times(filter(None, (source.acquired.timestamp for source in ordered)), patient)
    for source in ordered:
        pseudonym = ScanPseudonym(
            key.assign_scan(patient, source.label),
            patient.patient_id if source.identity.patient_id else None,
            next(shifted_times, None),
            pseudonymise_instrument(source.instrument, key),
        )
        yield source, pseudonym
