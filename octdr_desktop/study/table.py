"""The table of `analyze --table`: the columns of `octdr export`, then each row's source and any failure."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import chain, count, starmap
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from octdr_desktop.cohort.export.columns import ColumnType, CsvColumn, format_raster
from octdr_desktop.cohort.export.layouts import DICTIONARY_HEADER, SectorCsvTable, TableOptions
from octdr_desktop.cohort.export.overwrite import compute_sha256, has_header, has_sector_table_header
from octdr_desktop.domain import Identity, Sex
from octdr_desktop.domain.arrays import Floats
from octdr_desktop.domain.parameters import format_parameters_as_flags
from octdr_desktop.library.records import count_completed_years
from octdr_desktop.measurement import (
    METRIC_NAMES,
    QualityVerdict,
    Summary,
    assess_oedema,
    build_metric_vector,
)
from octdr_desktop.readers import ScanSource
from octdr_desktop.study.journal import ProgressJournal, get_journal_path
from octdr_desktop.study.sharing.pseudonyms import (
    COLUMN_DESCRIPTIONS,
    ScanPseudonym,
    filter_acuity_entry,
    top_code_years,
)
from octdr_desktop.util.files import require_replaceable, write_atomically, write_bytes_atomically

if TYPE_CHECKING:
    from octdr_desktop.study.sharing.batch_pseudonyms import BatchPseudonyms
    from octdr_desktop.study.sheet_join import SheetJoin

_MIN_BIRTH_DATE = date(1880, 1, 1)
_EXTRA_COLUMNS = (
    CsvColumn("source", ColumnType.TEXT, "The export's path"),
    CsvColumn("part", ColumnType.TEXT, "Which scan, where an export holds several"),
    CsvColumn("acquired", ColumnType.DATE, "By the instrument's clock; empty if unknown or ambiguous"),
    CsvColumn(
        "failure", ColumnType.TEXT, "Why the export could not be analysed; its quality is then unusable"
    ),
)
_DESCRIPTIONS = {
    "scan_id": "The row's number, which changes when exports are added",
    "patient_id": "The id in the export",
    "days_since_first_visit": "From the patient's first scan in this table",
}
_PSEUDONYMOUS_DESCRIPTIONS = COLUMN_DESCRIPTIONS | {
    "source": "The stem of the scan's output files; the study's key has the export's path",
    "part": "Empty; the study's key has it",
    "failure": "Whether the export could not be analysed; its quality is then unusable",
}
_PSEUDONYMOUS_FAILURE = (
    "The export could not be analysed. The cause is omitted, since it may identify the patient."
)
_TABLE = SectorCsvTable(TableOptions(), _EXTRA_COLUMNS, _DESCRIPTIONS)


@dataclass(frozen=True)
class BatchRow:
    path: Path | None
    source: ScanSource | None = None
    """None if the export's header could not be read."""
    record: str | None = None
    """The scan's `JsonRecord`, serialized; None after a failure."""
    failure: str | None = None
    pseudonym: ScanPseudonym | None = None


def require_replaceable_table(path: Path) -> None:
    """Raise `OctdrError` if `path` is a file that no batch wrote, such as a clinical sheet."""
    if not get_journal_path(path).exists():
        require_replaceable(path, lambda existing: has_sector_table_header(existing, _TABLE.columns))


def write_table(
    path: Path,
    rows: Iterable[BatchRow],
    sources: Sequence[ScanSource],
    journal: ProgressJournal,
    report: Callable[[str], None],
    pseudonyms: BatchPseudonyms | None = None,
    join: SheetJoin | None = None,
) -> None:
    """Write the table and its dictionary atomically. An existing file that was edited is renamed first."""
    first_scan_dates, max_ages = _find_first_scan_dates(sources), _find_max_ages(sources)
    descriptions = _DESCRIPTIONS | (_PSEUDONYMOUS_DESCRIPTIONS if pseudonyms else {})
    variables = join.list_variables(is_pseudonymous=bool(pseudonyms)) if join else []
    table = SectorCsvTable(TableOptions(), _EXTRA_COLUMNS, descriptions, variables)

    def format_row(row_number: int, row: BatchRow) -> str:
        metadata, metrics = _get_row_values(row_number, row, first_scan_dates, join)
        if pseudonyms and row.pseudonym:
            patient_id = row.source.identity.patient_id if row.source else None
            max_age_years, max_diabetes_years = join.compute_max_years(patient_id) if join else (0, 0)
            max_age_years = max(max_age_years, max_ages.get(patient_id, 0))
            metadata |= _get_pseudonymous_metadata(row, row.pseudonym)
            metadata["acuity_entered"] = filter_acuity_entry(metadata.get("acuity_entered"))
            metadata |= top_code_years(metadata, max_age_years, max_diabetes_years)
            metadata |= pseudonyms.variables.pseudonymise_values(metadata, pseudonyms.key, max_age_years)
        return table.format_values(metadata, metrics)

    def rename_existing(existing: Path) -> None:
        candidates = (existing.with_name(f"{existing.stem}.edited-{number}.csv") for number in count(1))
        renamed = existing.rename(next(candidate for candidate in candidates if not candidate.exists()))
        report(f"{existing.name} was edited after the last run, and is kept as {renamed.name}.")

    dictionary_path = path.with_name(f"{path.stem}.dictionary.csv")
    if dictionary_path.exists() and not has_header(dictionary_path, DICTIONARY_HEADER):
        rename_existing(dictionary_path)
    write_bytes_atomically(dictionary_path, table.format_dictionary().encode())
    digest = hashlib.sha256()
    with write_atomically(path) as stream:
        lines = starmap(format_row, enumerate(rows, 1))
        for line in chain(
            [table.format_header(has_non_ascii_cells=bool(join and join.has_non_ascii_values))], lines
        ):
            stream.write(content := line.encode(errors="backslashreplace"))
            digest.update(content)
        stream.flush()
        journal.add_table_checksum(digest.hexdigest())
        if path.exists() and not journal.has_table_checksum(compute_sha256(path)):
            rename_existing(path)


def _find_first_scan_dates(sources: Sequence[ScanSource]) -> dict[str | None, date]:
    """Return the dates by patient id, omitting a patient with an undated scan, which may be the first."""
    dates_by_patient: dict[str, list[date | None]] = defaultdict(list)
    for source in sources:
        if patient_id := source.identity.patient_id:
            timestamp = source.acquired.timestamp
            dates_by_patient[patient_id].append(timestamp.date() if timestamp else None)
    return {
        patient_id: min(filter(None, dates)) for patient_id, dates in dates_by_patient.items() if all(dates)
    }


def _find_max_ages(sources: Sequence[ScanSource]) -> dict[str | None, int]:
    """Return each patient's age at the last scan, by id. That export itself may lack the birth date."""
    last_dates: dict[str | None, date] = {}
    for source in sources:
        if (patient_id := source.identity.patient_id) and (timestamp := source.acquired.timestamp):
            last_dates[patient_id] = max(timestamp.date(), last_dates.get(patient_id, date.min))
    return {
        identity.patient_id: age
        for identity in (source.identity for source in sources)
        if (age := _compute_age(identity, last_dates.get(identity.patient_id))) is not None
    }


def _compute_age(identity: Identity, day: date | None) -> int | None:
    if day and identity.birth_date and _MIN_BIRTH_DATE <= identity.birth_date < day:
        return count_completed_years(identity.birth_date, day)
    return None


def _get_pseudonymous_metadata(row: BatchRow, pseudonym: ScanPseudonym) -> dict[str, object]:
    return pseudonym.get_metadata() | {
        "source": pseudonym.stem,
        "part": None,
        "failure": row.failure and _PSEUDONYMOUS_FAILURE,
    }


def _get_row_values(
    row_number: int, row: BatchRow, first_scan_dates: Mapping[str | None, date], join: SheetJoin | None
) -> tuple[dict[str, object], Floats]:
    """Without `join`, the clinical columns stay empty, because an export does not contain them."""
    metadata: dict[str, object] = {
        "scan_id": row_number,
        "quality": QualityVerdict.UNUSABLE,
        "source": row.path and str(row.path),
        "failure": row.failure and format_parameters_as_flags(row.failure),
    }
    if row.source:
        metadata |= _get_source_metadata(row.source, first_scan_dates)
    if row.source and join:
        metadata |= join.get_metadata(row.source, first_scan_dates.get(row.source.identity.patient_id))
    if not row.record:
        return metadata, np.full(len(METRIC_NAMES), np.nan)
    record = json.loads(row.record)
    summary = Summary.from_json(record)
    metadata |= {
        "quality": summary.quality.verdict,
        "oedema_status": assess_oedema(
            summary, sex if isinstance(sex := metadata.get("sex"), Sex) else None
        ).status,
        "method": summary.method,
        "grid_centre": summary.grid and summary.grid.placement,
        "model": record["model"],
        "dr_score": record["dr_score"],
        "dr_model": record["dr"]["model"],
        "dr_maculopathy": record["dr"].get("maculopathy"),
        "corrected": False,
        "reviewed": False,
    }
    return metadata, build_metric_vector(summary)


def _get_source_metadata(
    source: ScanSource, first_scan_dates: Mapping[str | None, date]
) -> dict[str, object]:
    identity, timestamp = source.identity, source.acquired.timestamp
    metadata: dict[str, object] = {
        "patient_id": identity.patient_id,
        "sex": identity.sex,
        "eye": source.eye,
        "instrument": source.instrument,
        "pattern": source.geometry.pattern,
        "raster": format_raster(source.geometry.shape),
        "part": source.part,
        "acquired": timestamp,
    }
    if timestamp:
        scan_date = timestamp.date()
        if (age := _compute_age(identity, scan_date)) is not None:
            metadata |= {"age": age, "age_estimated": False}
        if first_scan_date := first_scan_dates.get(identity.patient_id):
            metadata["days_since_first_visit"] = (scan_date - first_scan_date).days
    return metadata
