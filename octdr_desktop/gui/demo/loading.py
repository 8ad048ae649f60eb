"""Stores the demo's clinical data, and synthesizes its scans. This module does not import Qt."""

from collections.abc import Callable
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from functools import partial

from octdr_desktop.domain import AcquisitionTime, Geometry, Scan
from octdr_desktop.gui.demo.patients import CLINIC_DAY, list_cohort_records, list_featured_records
from octdr_desktop.library import Library, Variable, VariableKind, VariableLevel
from octdr_desktop.synthetic import EyeSpec, make_cube_geometry, synthetic_eye

FEATURED_GEOMETRY = make_cube_geometry(49, 384, 512)
"""As a dense Spectralis volume. The time to the first screen is proportional to the B-scan count."""
_COHORT_BSCAN_COUNT = 25
_CLINICS = ("North", "South")
_SIGNER = "Dr Synthetic"


def add_demo_patients(library: Library) -> None:
    """Store the patients and their clinical data. Imported scans are linked to them by patient ID."""
    patients = library.patients
    with library.transaction():
        library.variables.add_variable(
            Variable("clinic", VariableLevel.PATIENT, VariableKind.CATEGORY, False)
        )
        for record in list_featured_records() + list_cohort_records():
            identity, onset_year = record.patient.identity, record.patient.diabetes_since
            patient = patients.find_patient(identity.patient_id or "") or patients.add_patient(identity)
            library.variables.set_value(patient.key, "clinic", _CLINICS[patient.key % len(_CLINICS)])
            if onset_year:
                onset = date(onset_year, 7, 1)
                patients.update_patient(replace(patient, diabetes_onset=onset, diabetes_onset_estimated=True))
            visit = library.visits.get_visit(patient.key, record.day)
            hba1c_percent = record.patient.hba1c_percent if record.spec else visit.hba1c_percent
            eyes = {**visit.eyes, record.eye: record.findings}
            library.visits.save_visit(replace(visit, hba1c_percent=hba1c_percent, eyes=eyes))


def build_demo_scan_factories(geometry: Geometry = FEATURED_GEOMETRY) -> dict[str, Callable[[], Scan]]:
    """Return a function that synthesizes each scan, keyed by the scan's label in the import queue."""
    factories: dict[str, Callable[[], Scan]] = {}
    bscan_count, depth, ascan_count = geometry.shape
    sparse_geometry = make_cube_geometry(
        min(bscan_count, _COHORT_BSCAN_COUNT), depth, ascan_count, geometry.axial_um
    )
    featured_records = list_featured_records()
    for index, record in enumerate(featured_records + list_cohort_records()):
        if record.spec:
            acquired = datetime.combine(record.day, time(9, 20)) + timedelta(minutes=2 * index)
            spec = replace(
                record.spec,
                eye=record.eye,
                geometry=geometry if index < len(featured_records) else sparse_geometry,
                identity=record.patient.identity,
                acquired=AcquisitionTime.from_datetime(acquired),
            )
            factories[record.label] = partial(_synthesize_scan, spec)
    return factories


def sign_off_earlier_scans(library: Library, scan_ids: list[int]) -> None:
    """Sign off those of the demo's `scan_ids` that were taken before `CLINIC_DAY`."""
    with library.transaction():
        for scan in library.scans.list_scan_rows(scan_ids):
            if scan.acquired.date() < CLINIC_DAY:
                library.sign_offs.sign_off_scan(scan.scan_id, signer=_SIGNER)


def _synthesize_scan(spec: EyeSpec) -> Scan:
    return synthetic_eye(spec).scan
