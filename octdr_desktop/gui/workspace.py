"""The state that all pages share: the library, the job runner, the active scan and the identity mode."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from PySide6.QtCore import QObject, QSettings, QTimer, Signal

from octdr_desktop.gui.identity import IdentityFormatter
from octdr_desktop.gui.jobs import ErrorCallback, JobRunner
from octdr_desktop.library import Library, NotInLibraryError, Patient, ScanQuery, ScanRow, Variable, Visit
from octdr_desktop.library.variables.definitions import PatientValues

_POLL_INTERVAL_MS = 1000


@dataclass(frozen=True)
class PatientRecord:
    """A snapshot of a patient with their visits and scans."""

    patient: Patient
    visits: tuple[Visit, ...]
    """Latest first, like `scans`."""
    scans: tuple[ScanRow, ...]
    variables: tuple[Variable, ...]
    """All own variables of the library."""
    values: PatientValues

    @classmethod
    def load(cls, library: Library, patient_key: int) -> PatientRecord:
        scans = library.search(ScanQuery(patient_key=patient_key))
        return cls(
            library.patients.get_patient(patient_key),
            tuple(reversed(library.visits.list_visits(patient_key))),
            tuple(scans),
            tuple(library.variables.list_variables()),
            library.variables.get_values(patient_key),
        )


class Workspace(QObject):
    """Holds the active patient and scan, and polls the library for changes.

    `record` is None until it has loaded, and always belongs to the same patient as `scan`.
    """

    library_changed = Signal()
    """The library was modified, by this window or another process."""
    selection_changed = Signal()
    identities_changed = Signal()
    failed = Signal(object)
    status_message = Signal(str)
    """A transient message for the status bar."""

    def __init__(self, library: Library, settings: QSettings) -> None:
        super().__init__()
        self.library, self.settings, self.jobs = library, settings, JobRunner(self)
        self.identities = IdentityFormatter(bool(settings.value("hide_identities", False, bool)))
        library.sign_offs.default_signer = str(settings.value("signer", ""))
        self.patient_key: int | None = None
        self.scan: ScanRow | None = None
        self.record: PatientRecord | None = None
        self._revision = library.audit.get_revision()
        self._poll_timer = QTimer(self, interval=_POLL_INTERVAL_MS)
        self._poll_timer.timeout.connect(self.poll_library)
        self._poll_timer.start()
        self.jobs.failed.connect(self._on_job_failed)

    def select_scan(self, scan: ScanRow) -> None:
        if scan != self.scan:
            self._set_selection(scan.patient_key, scan)

    def select_patient(self, patient_key: int | None) -> None:
        self._set_selection(patient_key, None)

    def set_identities_hidden(self, hidden: bool) -> None:
        if hidden != self.identities.hidden:
            self.identities = IdentityFormatter(hidden)
            self.settings.setValue("hide_identities", hidden)
            self.identities_changed.emit()

    def set_signer(self, name: str) -> None:
        """Set the name under which scans are signed off; empty for the login name."""
        self.library.sign_offs.default_signer = name
        self.settings.setValue("signer", name)

    def submit_write[T](
        self,
        function: Callable[[], T],
        on_result: Callable[[T], object] | None = None,
        on_error: ErrorCallback | None = None,
    ) -> None:
        """Write to the library in the background, then refresh every page."""

        def on_written(result: T) -> None:
            self.poll_library()
            if on_result is not None:
                on_result(result)

        self.jobs.submit_write(function, on_written, on_error or self.failed.emit)

    def poll_library(self) -> None:
        """Emit `library_changed` if the library's revision has changed. Returns immediately."""
        self.jobs.submit(
            "revision", self.library.audit.get_revision, self._on_revision_read, self._on_poll_failed
        )

    def close(self) -> None:
        self._poll_timer.stop()
        self.jobs.shutdown()

    def _on_revision_read(self, revision: int) -> None:
        if not self._poll_timer.isActive():
            self._poll_timer.start()
        if revision != self._revision:
            self._revision = revision
            self._load_record()
            self.library_changed.emit()

    def _on_job_failed(self, error: Exception) -> None:
        if isinstance(error, NotInLibraryError):  # A read raced with a deletion; refresh the pages.
            self.poll_library()
        else:
            self.failed.emit(error)

    def _on_poll_failed(self, error: Exception) -> None:
        self._poll_timer.stop()  # Otherwise the error would be shown every second.
        self.failed.emit(error)

    def _set_selection(self, patient_key: int | None, scan: ScanRow | None) -> None:
        if patient_key != self.patient_key:
            self.record = None
        self.patient_key, self.scan = patient_key, scan
        self._load_record()
        self.selection_changed.emit()

    def _load_record(self) -> None:
        scan_id = self.scan.scan_id if self.scan else None
        self.jobs.submit(
            "record",
            partial(_load_selection, self.library, self.patient_key, scan_id),
            self._on_record_loaded,
        )

    def _on_record_loaded(self, selection: tuple[PatientRecord | None, ScanRow | None]) -> None:
        if selection != (self.record, self.scan):
            self.record, self.scan = selection
            self.patient_key = self.record.patient.key if self.record else None
            self.selection_changed.emit()


def _load_selection(
    library: Library, patient_key: int | None, scan_id: int | None
) -> tuple[PatientRecord | None, ScanRow | None]:
    """Reload the record and scan, following a scan that was moved or merged. Deleted items become None."""
    for scan_row in library.scans.list_scan_rows([] if scan_id is None else [scan_id]):
        patient_key = scan_row.patient_key
    if patient_key is None:
        return None, None
    try:
        record = PatientRecord.load(library, patient_key)
    except NotInLibraryError:
        return None, None
    return record, next((scan for scan in record.scans if scan.scan_id == scan_id), None)
