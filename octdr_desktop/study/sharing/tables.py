"""The bundle's sector and treatment tables, in the layouts of `octdr export`."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import replace
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from octdr_desktop.cohort.export.columns import ColumnType, CsvColumn, ScanRecord
from octdr_desktop.cohort.export.layouts import SectorCsvTable, TableOptions, TreatmentCsvTable
from octdr_desktop.cohort.export.treatments import TreatmentRecord, read_treatments
from octdr_desktop.cohort.export.variables import get_column_name
from octdr_desktop.cohort.export.writer import iter_scan_records
from octdr_desktop.domain.errors import OctdrError
from octdr_desktop.library import Library, ScanQuery
from octdr_desktop.study.sharing.key import PatientPseudonym, PseudonymKey
from octdr_desktop.study.sharing.pseudonyms import (
    COLUMN_DESCRIPTIONS,
    TOP_CODED_AGE,
    ScanPseudonym,
    filter_acuity_entry,
    pseudonymise_instrument,
    pseudonymise_model,
    shift_times,
    top_code_years,
)
from octdr_desktop.study.sharing.variables import SharedVariables
from octdr_desktop.util.files import write_bytes_atomically, write_new_file

TABLE_NAME = "table.csv"
_DAYS_PER_YEAR = 365.25
_DATE_COLUMN = CsvColumn(
    "date", ColumnType.DATE, "The day of the treatment, shifted as the sector table's acquired"
)


class SharedScan(NamedTuple):
    """A scan in the bundle's table."""

    scan_id: int
    """The library's."""
    analysis_id: int
    pseudonym: ScanPseudonym


class BundleTables:
    """Writes the tables one patient at a time, in the order of their random pseudonyms."""

    def __init__(self, library: Library, key: PseudonymKey, variables: SharedVariables) -> None:
        self._library, self._key, self._variables = library, key, variables
        acquired_column = CsvColumn("acquired", ColumnType.DATE, "")
        self._table = SectorCsvTable(
            TableOptions(), [acquired_column], COLUMN_DESCRIPTIONS, variables.variables
        )
        self._treatment_table = TreatmentCsvTable(TableOptions(), {_DATE_COLUMN: attrgetter("day")})
        self.top_coded_patient_count = 0

    def write(self, directory: Path, query: ScanQuery, progress: Callable[[float], None]) -> list[SharedScan]:
        """Write both tables and their dictionaries, and return the scans in the order of their rows."""
        scan_ids_by_patient = defaultdict(list)
        for row in self._library.search(query):
            scan_ids_by_patient[row.patient_key].append(row.scan_id)
        patients = self._assign_patients(scan_ids_by_patient)
        treatments_by_patient = defaultdict(list)
        for treatment in read_treatments(self._library):
            treatments_by_patient[treatment.patient_key].append(treatment)
        path, scans = directory / TABLE_NAME, []
        with (
            write_new_file(path) as stream,
            write_new_file(path.with_suffix(".treatments.csv")) as treatment_stream,
        ):
            stream.write(self._table.format_header(self._variables.keeps_labels).encode())
            treatment_stream.write(self._treatment_table.format_header().encode())
            for index, (patient_key, patient) in enumerate(patients):
                progress(index / len(patients))
                treatments = treatments_by_patient[patient_key]
                patient_query = ScanQuery(patient_key=patient_key, scan_ids=scan_ids_by_patient[patient_key])
                records = list(iter_scan_records(self._library, patient_query, treatments))
                for scan, line in self._format_scans(patient, records, treatments) if records else ():
                    scans.append(scan)
                    stream.write(line.encode())
                for treatment in treatments:
                    if query.eye in (None, treatment.eye):
                        shifted = replace(
                            treatment, study_id=patient.patient_id, day=treatment.day + patient.date_shift
                        )
                        treatment_stream.write(self._treatment_table.format_line(shifted).encode())
        for suffix, table in (("", self._table), (".treatments", self._treatment_table)):
            write_bytes_atomically(
                path.with_suffix(f"{suffix}.dictionary.csv"), table.format_dictionary().encode()
            )
        return scans

    def _assign_patients(self, selected_keys: Container[int]) -> list[tuple[int, PatientPseudonym]]:
        """Return the key and the pseudonym of each patient who has a selected scan, sorted by pseudonym."""
        all_patients = self._library.patients.list_patients()
        study_ids = {patient.study_id for patient in all_patients}
        patients = [
            (patient.key, self._key.assign_library_patient(patient.identity, patient.study_id, study_ids))
            for patient in all_patients
            if patient.key in selected_keys
        ]
        return sorted(patients, key=lambda item: item[1])

    def _format_scans(
        self, patient: PatientPseudonym, records: Sequence[ScanRecord], treatments: Sequence[TreatmentRecord]
    ) -> Iterator[tuple[SharedScan, str]]:
        """`records` are one patient's, oldest first."""
        last_row = records[-1].scan
        # Unselected scans are numbered too, so that a scan has the same time in every bundle.
        all_rows = self._library.search(ScanQuery(patient_key=last_row.patient_key, descending=False))
        shifted_times = shift_times([row.acquired for row in all_rows], patient)
        times_by_id = dict(zip((row.scan_id for row in all_rows), shifted_times, strict=True))
        last_day = max([last_row.acquired.date(), *(treatment.day for treatment in treatments)])
        later_years = (last_day - last_row.acquired.date()).days / _DAYS_PER_YEAR
        max_age_years = max(last_row.age or 0, (last_row.age_years or 0) + later_years)
        max_diabetes_years = (last_row.diabetes_years or 0) + later_years
        self.top_coded_patient_count += max_age_years >= TOP_CODED_AGE
        for record in records:
            row = record.scan
            if row.scan_id not in times_by_id:
                raise OctdrError(f"Scan {row.scan_id} was moved or deleted during the export", "Export again")
            pseudonym = ScanPseudonym(
                self._key.assign_scan(patient, str(row.scan_id), str(row.eye), row.acquired.isoformat()),
                patient.patient_id,
                times_by_id[row.scan_id],
                pseudonymise_instrument(row.instrument, self._key),
            )
            metadata = self._table.get_metadata(record) | pseudonym.get_metadata()
            values = {get_column_name(name): value for name, value in record.variable_values.items()}
            metadata |= self._variables.pseudonymise_values(values, self._key, max_age_years)
            metadata |= top_code_years(metadata, max_age_years, max_diabetes_years) | {
                "model": pseudonymise_model(row.model),
                "dr_model": row.dr_model and pseudonymise_model(row.dr_model),
                "acuity_entered": filter_acuity_entry(record.acuity_text),
            }
            yield (
                SharedScan(row.scan_id, row.analysis_id, pseudonym),
                self._table.format_values(metadata, record.metrics),
            )
