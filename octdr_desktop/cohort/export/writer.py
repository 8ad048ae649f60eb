"""Writes the sector and treatment tables and their data dictionaries atomically, with an audit entry."""

import hashlib
from collections.abc import Callable, Collection, Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

from octdr_desktop.cohort.export.columns import ScanRecord
from octdr_desktop.cohort.export.layouts import (
    DICTIONARY_HEADER,
    SectorCsvTable,
    TableLayout,
    TableOptions,
    TreatmentCsvTable,
)
from octdr_desktop.cohort.export.overwrite import (
    has_header,
    has_sector_table_header,
    is_edited,
    is_recorded,
    record_checksums,
)
from octdr_desktop.cohort.export.treatments import TreatmentRecord, format_histories, read_treatments
from octdr_desktop.cohort.export.variables import select_exported_variables
from octdr_desktop.domain.errors import OctdrError
from octdr_desktop.library import AuditAction, Library, NotInLibraryError, ScanQuery, ScanRow
from octdr_desktop.library.oedema_queries import derive_oedema_status
from octdr_desktop.library.search import ALL_SCANS
from octdr_desktop.library.variables.definitions import PatientValues, get_scan_values
from octdr_desktop.util.files import require_replaceable, write_atomically
from octdr_desktop.util.text import format_ranges

DEFAULT_OPTIONS = TableOptions()
_PROGRESS_INTERVAL_SCANS = 500


@dataclass(frozen=True)
class ExportedTable:
    scan_count: int
    path: Path
    dictionary_path: Path
    treatments_path: Path
    treatment_count: int
    omitted_variables: tuple[str, ...] = ()
    """The names of the identifying variables that a pseudonymous table lacks."""


class _OutputPaths(NamedTuple):
    treatment_dictionary: Path
    treatments: Path
    dictionary: Path
    table: Path


def export_table(
    library: Library,
    path: Path | str,
    query: ScanQuery = ALL_SCANS,
    options: TableOptions = DEFAULT_OPTIONS,
    progress: Callable[[float], None] | None = None,
    overwrite: bool = False,
) -> ExportedTable:
    """Write the table to `path`, and the other three files beside it.

    Rows are ordered by patient and time, regardless of `query.sort`. `progress` receives the completed
    fraction, and may raise `CancelledError`. Unless `overwrite` is true, raise `OctdrError` if
    `find_foreign_files` finds any.
    """
    path = Path(path)
    paths = _get_output_paths(library, path)
    if query.scan_ids is not None:
        existing_ids = library.scans.search_ids(ScanQuery(scan_ids=query.scan_ids))
        if missing_ids := set(query.scan_ids).difference(existing_ids):
            raise NotInLibraryError.from_key("scan", min(missing_ids))
    all_variables = library.variables.list_variables()
    variables = select_exported_variables(all_variables, options.identities)
    table, treatment_table = SectorCsvTable(options, variables=variables), TreatmentCsvTable(options)
    is_ascii = all(
        text.isascii() for v in variables for text in library.variables.list_distinct_values(v.name)
    )
    total_count = library.scans.count_scans(query) if progress else 0
    treatments = list(read_treatments(library))
    scan_ids: list[int] = []
    patient_keys = set()
    # The stack unwinds in reverse, so a table that Excel has locked fails before any file is replaced.
    with _translate_write_errors(path), ExitStack() as stack:
        streams = {file_path: stack.enter_context(write_atomically(file_path)) for file_path in paths}
        digests = {file_path: hashlib.sha256() for file_path in paths}

        def write_text(output_path: Path, text: str) -> None:
            streams[output_path].write(content := text.encode())
            digests[output_path].update(content)

        write_text(path, table.format_header(has_non_ascii_cells=not is_ascii))
        with closing(iter_scan_records(library, query, treatments)) as records:
            for record in records:
                if progress and len(scan_ids) % _PROGRESS_INTERVAL_SCANS == 0:
                    progress(len(scan_ids) / max(total_count, len(scan_ids) + 1))
                write_text(path, table.format_lines(record))
                scan_ids.append(record.scan.scan_id)
                patient_keys.add(record.scan.patient_key)
        treatments = _select_treatments(treatments, query, patient_keys)
        write_text(paths.dictionary, table.format_dictionary())
        write_text(
            paths.treatments,
            treatment_table.format_header() + "".join(map(treatment_table.format_line, treatments)),
        )
        write_text(paths.treatment_dictionary, treatment_table.format_dictionary())
        for stream in streams.values():
            stream.flush()
        if not overwrite and (foreign_paths := find_foreign_files(library, path)):
            raise OctdrError(
                describe_foreign_files(foreign_paths), "Choose another name; nothing was replaced", path
            )
        # Recorded before the files are renamed into place, so that every table has an audit entry.
        privacy = "with identities" if options.identities else "pseudonymous"
        library.audit.record_action(
            AuditAction.EXPORT_TABLE,
            f"{options.layout}, {privacy}, scans {format_ranges(scan_ids) or 'none'}",
        )
        record_checksums(library, {file_path: digest.hexdigest() for file_path, digest in digests.items()})
    omitted_names = tuple(variable.name for variable in all_variables if variable not in variables)
    return ExportedTable(
        len(scan_ids), path, paths.dictionary, paths.treatments, len(treatments), omitted_names
    )


def find_foreign_files(library: Library, path: Path | str) -> list[Path]:
    """Return the files that an export to `path` would replace, and that are not unmodified exports."""
    paths = _get_output_paths(library, Path(path))
    variants = [
        TableOptions(layout, identities) for layout, identities in product(TableLayout, (False, True))
    ]

    def has_generated_header(output_path: Path) -> bool:
        if output_path == paths.table:
            return has_sector_table_header(
                output_path, *(SectorCsvTable(options).columns for options in variants)
            )
        if output_path == paths.treatments:
            tables = map(TreatmentCsvTable, variants)
            return has_header(output_path, *([column.name for column in table.columns] for table in tables))
        return has_header(output_path, DICTIONARY_HEADER)

    def is_generated(output_path: Path) -> bool:
        if is_recorded(library, output_path):
            return not is_edited(library, output_path)
        return has_generated_header(output_path)

    foreign_paths = []
    with _translate_write_errors(paths.table):
        for output_path in reversed(paths):
            try:
                require_replaceable(output_path, is_generated)
            except OctdrError:
                foreign_paths.append(output_path)
    return foreign_paths


def describe_foreign_files(paths: Collection[Path]) -> str:
    return f"Not written by octdr, or edited since: {', '.join(path.name for path in paths)}"


def iter_scan_records(
    library: Library, query: ScanQuery, treatments: Iterable[TreatmentRecord] = ()
) -> Generator[ScanRecord]:
    """Stream the scans by patient and time. Each `treatment_history` is built from `treatments`."""
    histories = format_histories(treatments)
    variables = library.variables.list_variables()
    get_values: Callable[[int], PatientValues] = lru_cache(maxsize=1)(library.variables.get_values)
    with closing(library.cohort.iter_table_rows(query)) as rows:
        for row in rows:
            scan = ScanRow.from_stored(row)
            *visit_values, metric_blob = row[len(scan) :]
            history = histories.get((scan.patient_key, scan.eye))
            metrics = library.metric_codec.decode(metric_blob)
            oedema_status = derive_oedema_status(library, scan, metrics)
            patient_values = get_values(scan.patient_key) if variables else {}
            values = get_scan_values(variables, patient_values, scan.eye, scan.acquired.date())
            yield ScanRecord._make((scan, *visit_values, metrics, history, oedema_status, values))


def _get_output_paths(library: Library, path: Path) -> _OutputPaths:
    if path.suffix.lower() != ".csv":
        raise OctdrError("The table is written as CSV", "Specify a name that ends in .csv", path)
    library.files.require_external_path(path)
    suffixes = (".treatments.dictionary.csv", ".treatments.csv", ".dictionary.csv")
    return _OutputPaths._make((*(path.with_name(path.stem + suffix) for suffix in suffixes), path))


def _select_treatments(
    treatments: list[TreatmentRecord], query: ScanQuery, exported_patient_keys: Collection[int]
) -> list[TreatmentRecord]:
    """Apply the eye and patient filters. Any other filter keeps only the patients in the sector table."""
    has_scan_filter = (
        replace(query, patient_key=None, eye=None).build_where_clause() != ALL_SCANS.build_where_clause()
    )
    return [
        record
        for record in treatments
        if query.eye in (None, record.eye)
        and query.patient_key in (None, record.patient_key)
        and (not has_scan_filter or record.patient_key in exported_patient_keys)
    ]


@contextmanager
def _translate_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OctdrError(
            f"The table cannot be written ({error.strerror})",
            "Check the directory and its free space, and close the file if it is open in Excel",
            Path(error.filename or path),
        ) from error
