"""Expand the paths of an import request into queue jobs."""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from octdr_desktop.domain import Scan
from octdr_desktop.domain.errors import NotAMacularScanError, OctdrError
from octdr_desktop.library.encoding import ExportFingerprint
from octdr_desktop.library.importing.date_order import AskDateOrder, DateOrderResolver
from octdr_desktop.library.importing.partial_scans import locate_parts
from octdr_desktop.library.importing.zip_archives import (
    ZipMemberGroup,
    extract_members,
    has_zip_suffix,
    list_member_groups,
)
from octdr_desktop.library.ingestion.ingester import IncomingScan
from octdr_desktop.library.ingestion.reimport import ReadOverrides
from octdr_desktop.library.library import Library
from octdr_desktop.library.patients import is_plausible_date
from octdr_desktop.measurement import MeasurementSettings
from octdr_desktop.readers import DiscoveryResult, ReadOptions, ScanSource, discover
from octdr_desktop.readers.options import NO_OPTIONS
from octdr_desktop.readers.registry import get_copy_priority, get_standalone_key
from octdr_desktop.readers.source import BscanObserver
from octdr_desktop.util.paths import RootSet

CancellationCheck = Callable[[], None]
"""Raises `CancelledError` if the job has been cancelled."""

DEFAULT_WEIGHT = 128 * 1024 * 512
"""The voxel count of a common cube, for jobs whose size is unknown."""


@dataclass(frozen=True, eq=False)
class ReanalysisInput:
    """A scan whose new analysis belongs to the stored scan `scan_id`."""

    scan_id: int
    scan: Scan
    settings: MeasurementSettings
    fingerprint: ExportFingerprint | None = None
    """Set if `scan` was imported again with another spacing or order, and replaces the stored one."""


@dataclass(frozen=True, eq=False, kw_only=True)
class IncomingScanWithOptions(IncomingScan):
    """A scan that was read with `ReadOptions`, which may correct an earlier import of the same export."""

    overrides: ReadOverrides


@dataclass(frozen=True, eq=False)
class ImportJob:
    """The work of one queue item. Exactly one of `load`, `expand` and `error` is set."""

    label: str
    weight: int = 0
    """The voxel count or an estimate of it, for the remaining time."""
    load: Callable[[BscanObserver | None], IncomingScan | ReanalysisInput] | None = None
    expand: Callable[[CancellationCheck], AbstractContextManager[list[ImportJob]]] | None = None
    """Yields the jobs that replace this one. They must be loaded before the context exits."""
    error: OctdrError | None = None
    is_skipped: bool = False
    retry_job: ImportJob | None = None
    """The job to run on a retry; by default, this one."""
    paths: tuple[Path, ...] = ()
    part: str | None = None
    """With `paths`, copied to the job's `ImportItem`."""
    source: ScanSource | None = None
    """The export that `load` reads. Without one, `load` ignores its observer."""


class ImportRequest:
    """Creates the jobs for the paths of one `Importer.add` call."""

    def __init__(
        self,
        library: Library,
        paths: Iterable[Path],
        options: ReadOptions,
        ask_date_order: AskDateOrder | None,
        join_unlisted: bool = True,
    ) -> None:
        self.paths = tuple(dict.fromkeys(Path(os.path.normpath(path.absolute())) for path in paths))
        self._library, self._ask_date_order, self._given_order = library, ask_date_order, options.date_order
        self._locate_parts = partial(locate_parts, library) if join_unlisted else None
        # Read dates without an order, so that an export's fingerprint does not depend on the chosen order.
        self._options = replace(options, date_order=None)

    def create_search_job(self) -> ImportJob:
        """Return the job that discovers the scans and expands into all other jobs."""
        suffix = f" and {len(self.paths) - 1} more" if len(self.paths) > 1 else ""
        return ImportJob(
            f"{self.paths[0]}{suffix}", expand=lambda _: nullcontext(self._list_jobs()), paths=self.paths
        )

    def _list_jobs(self) -> list[ImportJob]:
        discovery, archive_paths = self._discover_exports_and_archives()
        self._batch_roots = RootSet([*self.paths, *archive_paths])
        error_jobs: list[ImportJob] = []
        archive_jobs: list[ImportJob] = []
        file_paths = [source.path for source in discovery.sources]
        file_paths += [error.path for error in discovery.skipped + discovery.failed if error.path]
        for archive_path in archive_paths:
            groups, archive_error_jobs = self._list_archive(archive_path)
            error_jobs += archive_error_jobs
            archive_jobs += [self._create_archive_job(archive_path, group) for group in groups]
            file_paths += [archive_path / member.name for group in groups for member in group]
        self._date_resolver = DateOrderResolver(
            self._library, file_paths, self._given_order, self._ask_date_order
        )
        for source in discovery.sources:
            self._date_resolver.prompt_if_ambiguous(source.path, source.acquired)
        additional_files = {source.path: source.additional_files for source in discovery.sources}
        file_jobs = [
            replace(job, retry_job=self._create_retry_job(job, additional_files.get(job.paths[0], ())))
            for job in self._iter_jobs(discovery)
        ]
        return error_jobs + file_jobs + archive_jobs

    def _discover_exports_and_archives(self) -> tuple[DiscoveryResult, list[Path]]:
        """Return the exports outside zip archives, in import order, and the paths of the archives."""
        discovery = self._discover([path for path in self.paths if not _is_zip_file(path)])
        candidate_paths = (*self.paths, *(error.path for error in discovery.skipped if error.path))
        archive_paths = dict.fromkeys(filter(_is_zip_file, candidate_paths))
        # Do not report a directory that holds only zip archives as having no scans.
        failed_roots = RootSet(error.path for error in discovery.failed if error.path)
        archive_parents = {root for path in archive_paths for root in failed_roots.find_roots(path.parent)}
        return DiscoveryResult(
            # Of several copies of one acquisition, the library stores the first.
            tuple(sorted(discovery.sources, key=lambda source: get_copy_priority(source.path))),
            tuple(error for error in discovery.skipped if error.path not in archive_paths),
            tuple(
                error
                for error in discovery.failed
                if not (error.path in archive_parents and isinstance(error, NotAMacularScanError))
            ),
        ), list(archive_paths)

    def _list_archive(self, archive_path: Path) -> tuple[list[ZipMemberGroup], list[ImportJob]]:
        """Return the archive's member groups, and a failing job for each of its errors."""
        try:
            groups, errors = list_member_groups(archive_path)
        except OctdrError as error:
            groups, errors = [], [error]
        if not groups and not errors:
            errors = [OctdrError("The archive is empty", "Export the scans again", archive_path)]
        options = replace(self._options, date_order=self._given_order)
        retry_request = ImportRequest(self._library, [archive_path], options, self._ask_date_order)
        retry_job = retry_request.create_search_job()
        return groups, [
            ImportJob(str(archive_path), error=error, retry_job=retry_job, paths=(archive_path,))
            for error in errors
        ]

    def _discover(self, paths: Sequence[Path]) -> DiscoveryResult:
        discovery = discover(paths, self._options, self._locate_parts)
        # The library may be inside the imported tree; do not list its files as skipped.
        library_root = RootSet([self._library.directory])
        skipped = tuple(
            error for error in discovery.skipped if not (error.path and library_root.find_roots(error.path))
        )
        return replace(discovery, skipped=skipped)

    def _get_batch_root(self, path: Path) -> Path:
        """Return the zip archive or requested directory that contains `path`, or else its parent."""
        return next(iter(self._batch_roots.find_roots(path.parent)), path.parent)

    def _iter_jobs(
        self, discovery: DiscoveryResult, to_source_path: Callable[[Path], Path] = Path
    ) -> Iterator[ImportJob]:
        """Yield a job per error and scan. `to_source_path` maps extracted files to paths in their archive."""
        for errors, is_skipped in ((discovery.failed, False), (discovery.skipped, True)):
            for error in errors:
                path = to_source_path(error.path or Path())
                job_error = type(error)(error.cause, error.remedy, path)
                yield ImportJob(str(path), error=job_error, is_skipped=is_skipped, paths=(path,))
        for source in discovery.sources:
            path = to_source_path(source.path)
            yield ImportJob(
                source.label.replace(str(source.path), str(path), 1),
                math.prod(source.geometry.shape),
                partial(self._load_source, source, path),
                paths=(path,),
                part=source.part,
                source=source,
            )

    def _load_source(self, source: ScanSource, path: Path, observer: BscanObserver | None) -> IncomingScan:
        self._date_resolver.prompt_if_ambiguous(path, source.acquired)
        scan = _drop_implausible_birth_date(replace(source.load(observer), source=path))
        fingerprint = ExportFingerprint.from_scan(scan)
        dated_scan = self._date_resolver.resolve_scan_date(scan)
        fields = dated_scan, fingerprint, scan.identity, str(self._get_batch_root(path))
        if self._options == NO_OPTIONS:
            return IncomingScan(*fields)
        overrides = ReadOverrides.from_options(scan, fingerprint, self._options)
        return IncomingScanWithOptions(*fields, overrides=overrides)

    def _create_retry_job(self, job: ImportJob, additional_files: Sequence[Path]) -> ImportJob:
        """Return a job that repeats the discovery of `job`'s file, which may have been repaired."""
        (path,) = job.paths

        def rediscover_jobs() -> list[ImportJob]:
            # A scan may need other files of its directory.
            search_paths = list(filter(Path.is_file, path.parent.iterdir())) if path.is_file() else [path]
            new_jobs = list(self._iter_jobs(self._discover([*search_paths, *additional_files])))
            matches = [
                new_job for new_job in new_jobs if (new_job.paths, new_job.part) == (job.paths, job.part)
            ]
            matches = matches or [new_job for new_job in new_jobs if new_job.paths[0].is_relative_to(path)]
            return [replace(new_job, retry_job=retry_job) for new_job in matches]

        retry_job = ImportJob(
            job.label,
            job.weight,
            expand=lambda _: nullcontext(rediscover_jobs()),
            paths=job.paths,
            part=job.part,
        )
        return retry_job

    def _create_archive_job(self, archive_path: Path, group: ZipMemberGroup) -> ImportJob:
        """Return a job that extracts `group` temporarily, and expands into the jobs of its scans."""

        @contextmanager
        def extract_jobs(check_cancelled: CancellationCheck) -> Iterator[list[ImportJob]]:
            with self._library.files.begin_transaction() as file_transaction:
                directories, extraction_errors = extract_members(
                    archive_path, group, file_transaction.directory, check_cancelled
                )

                def to_source_path(path: Path | None) -> Path:
                    path = path or Path()
                    return directories.get(path) or directories.get(path.parent, path.parent) / path.name

                damaged_paths = {error.path for error in extraction_errors}

                def filter_unreported(errors: Iterable[OctdrError]) -> tuple[OctdrError, ...]:
                    return tuple(error for error in errors if to_source_path(error.path) not in damaged_paths)

                discovery = discover(directories, self._options)
                # Most directories of an archive hold no scan, and their files are already listed as skipped.
                no_scan_errors = [
                    error
                    for error in discovery.failed
                    if error.path in directories and isinstance(error, NotAMacularScanError)
                ]
                read_errors = (error for error in discovery.failed if error not in no_scan_errors)
                discovery = DiscoveryResult(
                    discovery.sources,
                    filter_unreported(discovery.skipped or no_scan_errors),
                    (*extraction_errors, *filter_unreported(read_errors)),
                )
                jobs = self._iter_jobs(discovery, to_source_path)
                yield [replace(job, retry_job=archive_job) for job in jobs]

        sizes = [member.entry.file_size for member in group]
        # The members of a standalone group are copies of one scan, of which only one is read.
        is_standalone = get_standalone_key(group[0].name) is not None
        group_path = archive_path / (
            group[-1].name if is_standalone or len(group) == 1 else group[0].name.parent
        )
        weight = max(sizes) if is_standalone else sum(sizes)
        archive_job = ImportJob(str(group_path), weight, expand=extract_jobs, paths=(group_path,))
        return archive_job


def _drop_implausible_birth_date(scan: Scan) -> Scan:
    """Remove a placeholder or mistyped birth date, which must not prevent the import."""
    if scan.identity.birth_date is None or is_plausible_date(scan.identity.birth_date):
        return scan
    note = "The export's birth date is implausible, and was ignored."
    return replace(scan, identity=replace(scan.identity, birth_date=None), notes=(*scan.notes, note))


def _is_zip_file(path: Path) -> bool:
    return has_zip_suffix(path) and not path.is_dir()
