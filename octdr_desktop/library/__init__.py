"""The library: patients, visits, scans and analyses, stored in SQLite and a file store."""

from octdr_desktop.library.audit import AuditAction, AuditEntry
from octdr_desktop.library.editing import MergeConflictError
from octdr_desktop.library.errors import (
    DamagedLibraryError,
    IncompleteDeletionError,
    LibraryError,
    NewerLibraryError,
    NoLibraryError,
    NotInLibraryError,
    ReadOnlyLibraryError,
    StorageFullError,
    UnwritableLibraryError,
)
from octdr_desktop.library.held_scans import HeldScan, HoldReason, HoldResolution
from octdr_desktop.library.library import Library, get_default_directory
from octdr_desktop.library.maintenance import IntegrityReport, restore_backup
from octdr_desktop.library.records import (
    Acuity,
    AnalysisRecord,
    Diagnosis,
    DmeStatus,
    EyeFindings,
    LensStatus,
    NpdrSeverity,
    Patient,
    ReportRecord,
    ScanRow,
    Treatment,
    TreatmentKind,
    Visit,
)
from octdr_desktop.library.search import ScanQuery, SortKey
from octdr_desktop.library.sign_offs import SignOff
from octdr_desktop.library.variables.definitions import ValueKey, Variable, VariableKind, VariableLevel
from octdr_desktop.library.variables.filters import VariableFilter

__all__ = [
    "Acuity",
    "AnalysisRecord",
    "AuditAction",
    "AuditEntry",
    "DamagedLibraryError",
    "Diagnosis",
    "DmeStatus",
    "EyeFindings",
    "HeldScan",
    "HoldReason",
    "HoldResolution",
    "IncompleteDeletionError",
    "IntegrityReport",
    "LensStatus",
    "Library",
    "LibraryError",
    "MergeConflictError",
    "NewerLibraryError",
    "NoLibraryError",
    "NotInLibraryError",
    "NpdrSeverity",
    "Patient",
    "ReadOnlyLibraryError",
    "ReportRecord",
    "ScanQuery",
    "ScanRow",
    "SignOff",
    "SortKey",
    "StorageFullError",
    "Treatment",
    "TreatmentKind",
    "UnwritableLibraryError",
    "ValueKey",
    "Variable",
    "VariableFilter",
    "VariableKind",
    "VariableLevel",
    "Visit",
    "get_default_directory",
    "restore_backup",
]
