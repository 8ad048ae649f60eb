"""`Library`: opens a library directory and composes its repositories."""

import os
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from sqlite3 import Connection
from typing import TYPE_CHECKING, Self

from platformdirs import user_data_path

from octdr_desktop.library.activation import LibraryActivation
from octdr_desktop.library.analyses import AnalysisRepository
from octdr_desktop.library.cohort_queries import CohortQueries
from octdr_desktop.library.editing import PatientEditor
from octdr_desktop.library.erasure.deletion import RecordDeleter
from octdr_desktop.library.errors import (
    RESTORE_REMEDY,
    DamagedLibraryError,
    NoLibraryError,
    UnwritableLibraryError,
    translate_storage_errors,
)
from octdr_desktop.library.held_scans import HeldScanRepository
from octdr_desktop.library.ingestion.conflict_detection import ConflictDetector
from octdr_desktop.library.ingestion.ingester import ScanIngester
from octdr_desktop.library.ingestion.reimport import ScanReimporter
from octdr_desktop.library.ingestion.repair import ScanRepairer
from octdr_desktop.library.laterality import LateralityEditor
from octdr_desktop.library.maintenance import LibraryMaintenance
from octdr_desktop.library.migrations import enable_write_ahead_log, migrate, read_format_version
from octdr_desktop.library.models import ModelRepository
from octdr_desktop.library.normative import NormativeRepository
from octdr_desktop.library.patients import PatientRepository
from octdr_desktop.library.reanalysis import Reanalyser
from octdr_desktop.library.records import ScanRow
from octdr_desktop.library.scans import ScanRepository
from octdr_desktop.library.search import ALL_SCANS, ScanQuery
from octdr_desktop.library.store import DATABASE_NAME, LibraryStore
from octdr_desktop.library.stored_reports import ReportRepository
from octdr_desktop.library.variable_repository import VariableRepository
from octdr_desktop.library.visits import VisitRepository
from octdr_desktop.util.files import PRIVATE_FILE_MODE, make_private_directory, make_private_root

if TYPE_CHECKING:
    from octdr_desktop.pipeline import Analysis

LIBRARY_ENVIRONMENT_VARIABLE = "OCTDR_LIBRARY"


def get_default_directory() -> Path:
    configured_directory = os.environ.get(LIBRARY_ENVIRONMENT_VARIABLE)
    return Path(configured_directory or user_data_path("octdr", appauthor=False) / "library")


class Library:
    """The repositories of one library directory. Create it with `Library.open`.

    Every method is thread-safe, and several processes may have the same library open.
    """

    def __init__(self, directory: Path) -> None:
        store = LibraryStore(directory)
        self.directory, self.db, self.files = directory, store.db, store.files
        self.settings, self.audit = store.settings, store.audit
        self.metric_codec = store.metric_codec

        self.patients = patients = PatientRepository(store)
        self.variables = variables = VariableRepository(store, patients)
        self.scans = scans = ScanRepository(store)
        self.visits = visits = VisitRepository(store, patients, scans.sign_offs)
        self.sign_offs = scans.sign_offs
        self.held_scans = held_scans = HeldScanRepository(store)
        self.analyses = analyses = AnalysisRepository(store, scans)
        self.reports = reports = ReportRepository(store, scans, analyses)
        self.models = ModelRepository(store)
        self.normative = NormativeRepository(store)
        self.cohort = CohortQueries(store)

        # Operations that span several repositories.
        self.reanalysis = Reanalyser(store, scans, analyses)
        self.laterality = LateralityEditor(store, scans, analyses, reports)
        self.editing = PatientEditor(store, patients, visits, variables, scans, reports)
        detector = ConflictDetector(patients, scans)
        repairer = ScanRepairer(store, scans, held_scans, analyses, self.reanalysis)
        self.imports = ScanIngester(store, patients, visits, scans, held_scans, analyses, detector, repairer)
        self.reimports = ScanReimporter(
            store, scans, held_scans, analyses, reports, self.laterality, repairer
        )
        self.deletion = RecordDeleter(store, patients, visits, scans, held_scans, reports, repairer)
        self.maintenance = LibraryMaintenance(store)
        self.activation = LibraryActivation(store)

    @classmethod
    def open(cls, directory: Path | str | None = None, create: bool = True) -> Self:
        """Open the library in `directory`, by default the user's, and recover from any crashed process.

        On a read-only or full disk it opens for reading, and each write raises `UnwritableLibraryError`.
        """
        directory = Path(directory or get_default_directory()).expanduser().resolve()
        library = cls(directory)
        try:
            with translate_storage_errors(directory):
                library._prepare_database(create)
                if not read_format_version(library.db):
                    # Before the tables exist, or another process could mistake the new library for a backup.
                    make_private_directory(library.files.scratch_directory)
                migrate(library.db, library.files)
            with suppress(UnwritableLibraryError), translate_storage_errors(directory):
                library._prepare_for_writing()
        except BaseException:
            library.close()
            raise
        return library

    def close(self) -> None:
        self.db.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def transaction(self) -> AbstractContextManager[Connection]:
        """Make this thread's calls to any repository atomic. It blocks other writers, so keep it short."""
        return self.db.transaction()

    def search(self, query: ScanQuery = ALL_SCANS, limit: int = -1, offset: int = 0) -> list[ScanRow]:
        """Return the scans that match `query`. A negative `limit` means no limit."""
        return self.scans.list_scan_rows(self.scans.search_ids(query, limit, offset))

    def load_analysis(self, scan_id: int, analysis_id: int | None = None) -> Analysis:
        """Load a scan with one of its analyses, by default the active one."""
        return self.analyses.load_analysis(scan_id, analysis_id)

    def _prepare_database(self, create: bool) -> None:
        database_path = self.db.path
        # Files are checked before the database, because another process may be creating the library.
        has_files = any(self.files.root.glob("*/*"))
        if not database_path.exists() or not database_path.stat().st_size:
            if has_files:
                raise DamagedLibraryError(
                    f"The library's {DATABASE_NAME} is missing or empty", RESTORE_REMEDY, self.directory
                )
            if not create and not database_path.exists():
                raise NoLibraryError(
                    "There is no library here", "Check the path, or import some scans", self.directory
                )
            make_private_root(self.directory)
            # SQLite's journal files inherit the permissions of this file.
            database_path.touch(PRIVATE_FILE_MODE)

    def _prepare_for_writing(self) -> None:
        self.files.recover()  # First, because it frees disk space.
        if not self.activation.get_stored_location():
            self.deletion.finish_first_release_deletions()
        self.activation.record_location()
        for directory in (self.files.root, self.files.scratch_directory):
            make_private_directory(directory)
        enable_write_ahead_log(self.db)
        self.deletion.finish_deletions()
