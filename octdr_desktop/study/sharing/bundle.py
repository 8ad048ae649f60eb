"""`write_bundle`: a library's scans, masks and tables as one pseudonymous directory."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from octdr_desktop.domain.errors import OctdrError
from octdr_desktop.domain.parameters import Parameter
from octdr_desktop.library import AuditAction, Library, NotInLibraryError, ScanQuery
from octdr_desktop.library.errors import UnwritableLibraryError
from octdr_desktop.library.search import ALL_SCANS
from octdr_desktop.study.options import make_absolute
from octdr_desktop.study.sharing.key import describe_key, open_key, validate_key_path
from octdr_desktop.study.sharing.pseudonyms import TOP_CODED_AGE
from octdr_desktop.study.sharing.record import RECORD_NAME, finalise_files, write_record
from octdr_desktop.study.sharing.scan_files import describe_analysis, write_scan_files
from octdr_desktop.study.sharing.tables import TABLE_NAME, BundleTables, SharedScan
from octdr_desktop.study.sharing.variables import SharedVariables
from octdr_desktop.util.files import write_directory_atomically
from octdr_desktop.util.text import format_count, format_ranges

_CHECKSUM_PROGRESS_START = 0.97


@dataclass(frozen=True, kw_only=True)
class BundleOptions:
    tables_only: bool = False
    """Omit the scans, masks and maps."""
    checked_images: Collection[int] = ()
    """The library's ids of scans whose B-scans are shared even if text is detected in them."""
    keep_labels: Collection[str] = ()
    """The names of own variables whose categories are shared as they are, instead of as random codes."""
    omit_variables: Collection[str] = ()
    """The names of own variables to omit, besides the identifying ones."""


DEFAULT_OPTIONS = BundleOptions()


@dataclass(frozen=True)
class Bundle:
    """The result of `write_bundle`."""

    directory: Path
    key_path: Path
    scan_count: int
    patient_count: int
    notices: tuple[str, ...]
    """For the owner, not the recipient: the key, and what was omitted. They may refer to a `Parameter`."""

    @property
    def summary(self) -> str:
        scans, patients = format_count(self.scan_count, "scan"), format_count(self.patient_count, "patient")
        return f"Wrote {scans} of {patients} to {self.directory}."


def write_bundle(
    library: Library,
    output_directory: Path | str,
    key: Path | str,
    query: ScanQuery = ALL_SCANS,
    options: BundleOptions = DEFAULT_OPTIONS,
    progress: Callable[[float], None] = lambda fraction: None,
) -> Bundle:
    """Write the scans that match `query` to a new or empty directory, completely or not at all.

    `key` is the study's key file, which is created if it is missing. `progress` receives the completed
    fraction, and may raise `CancelledError`.
    """
    directory, key_path = make_absolute(output_directory), make_absolute(key)
    _validate_arguments(library, directory, key_path, query)
    variables = SharedVariables(
        library.variables.list_variables(), options.keep_labels, options.omit_variables
    )
    notices = [describe_key(key_path)]
    table_fraction = _CHECKSUM_PROGRESS_START if options.tables_only else 0.01
    with _translate_write_errors(directory), write_directory_atomically(directory) as staging_directory:
        with open_key(key_path) as pseudonym_key:
            tables = BundleTables(library, pseudonym_key, variables)
            scans = tables.write(staging_directory, query, _scale_progress(progress, 0, table_fraction))
        scan_progress = _scale_progress(progress, table_fraction, _CHECKSUM_PROGRESS_START)
        analyses, scans_with_text = [], []
        for index, scan in enumerate(scans):
            scan_progress(index / len(scans))
            with _translate_scan_errors(scan):
                analyses.append(describe_analysis(library, scan))
                is_checked = scan.scan_id in options.checked_images
                if not options.tables_only and not write_scan_files(
                    library, scan, staging_directory, is_checked
                ):
                    scans_with_text.append(scan)
        omissions = {
            "tables_only": options.tables_only,
            "images_with_text": [scan.pseudonym.scan_id for scan in scans_with_text],
            "patients_with_top_coded_age": tables.top_coded_patient_count,
            **variables.get_omissions(),
        }
        write_record(staging_directory, pseudonym_key.fingerprint, query, omissions, analyses)
        finalise_files(staging_directory, _scale_progress(progress, _CHECKSUM_PROGRESS_START, 1))
        # Recorded before the directory is renamed, so that every bundle has an audit entry.
        _record_export(library, scans, pseudonym_key.fingerprint, options)
    notices += (*_describe_omissions(tables, scans_with_text), *variables.describe_omissions())
    patient_count = len({scan.pseudonym.patient_id for scan in scans})
    return Bundle(directory, key_path, len(scans), patient_count, tuple(notices))


def _validate_arguments(library: Library, directory: Path, key_path: Path, query: ScanQuery) -> None:
    validate_key_path(key_path, directory)
    for path in (directory, key_path):
        library.files.require_external_path(path)
    if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
        raise OctdrError(
            "This exists already, and was not replaced", "Choose a new or empty directory", directory
        )
    if any(
        (parent / RECORD_NAME).is_file() and (parent / TABLE_NAME).is_file()
        for parent in key_path.resolve().parents
    ):
        raise OctdrError(
            "The key would be inside an earlier bundle", "Choose a location outside it", key_path
        )
    if query.scan_ids is not None:
        existing_ids = library.scans.search_ids(ScanQuery(scan_ids=query.scan_ids))
        if missing_ids := set(query.scan_ids).difference(existing_ids):
            raise NotInLibraryError.from_key("scan", min(missing_ids))
    if not library.scans.count_scans(query):
        raise OctdrError("No scan is selected", "Check the filters against the list of scans")


def _scale_progress(progress: Callable[[float], None], start: float, end: float) -> Callable[[float], None]:
    return lambda fraction: progress(start + fraction * (end - start))


def _record_export(
    library: Library, scans: Sequence[SharedScan], fingerprint: str, options: BundleOptions
) -> None:
    """Each scan whose files are shared also gets an entry of its own, as in the other exports of arrays."""
    scan_ids = sorted(scan.scan_id for scan in scans)
    detail = f"key {fingerprint}{', tables only' * options.tables_only}"
    with suppress(UnwritableLibraryError), library.transaction():
        for scan_id in () if options.tables_only else scan_ids:
            library.audit.record_action(AuditAction.EXPORT_BUNDLE, detail, scan_id=scan_id)
    library.audit.record_action(AuditAction.EXPORT_BUNDLE, f"{detail}, scans {format_ranges(scan_ids)}")


def _describe_omissions(tables: BundleTables, scans_with_text: Sequence[SharedScan]) -> Iterator[str]:
    if scans_with_text:
        scan_ids = format_ranges(sorted(scan.scan_id for scan in scans_with_text))
        yield (
            f"The B-scans of {'scans' if scans_with_text[1:] else 'scan'} {scan_ids} seem to contain text, "
            f"and "
            f"were omitted. If you find that it identifies nobody, give each scan's id as "
            f"{Parameter.CHECKED_IMAGES}."
        )
    if patient_count := tables.top_coded_patient_count:
        yield (
            f"For {format_count(patient_count, 'patient')}, ages over {TOP_CODED_AGE - 1} are written as "
            f"{TOP_CODED_AGE}, and earlier ages are empty."
        )


@contextmanager
def _translate_scan_errors(scan: SharedScan) -> Iterator[None]:
    try:
        yield
    except OctdrError as error:
        cause = f"No bundle was written, because scan {scan.scan_id} failed. {error.cause}"
        raise OctdrError(cause, error.remedy, error.path) from error


@contextmanager
def _translate_write_errors(directory: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        path = Path(error.filename or directory)
        raise OctdrError(
            f"The bundle cannot be written ({error.strerror})",
            "Check the permissions and the free space, and close the key if it is open in Excel",
            directory if any(part.startswith(".octdr-") for part in path.parts) else path,
        ) from error
