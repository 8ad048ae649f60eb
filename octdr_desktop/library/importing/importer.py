"""The import queue: a pipeline with one thread each for searching, reading, analysing and writing."""

import logging
import os
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, Self

from octdr_desktop.domain import Scan
from octdr_desktop.domain.errors import CancelledError, OctdrError
from octdr_desktop.library.encoding import get_series_uid
from octdr_desktop.library.errors import LibraryError, StorageFullError
from octdr_desktop.library.held_scans import HoldReason, HoldResolution
from octdr_desktop.library.importing.batch import ImportBatch
from octdr_desktop.library.importing.date_order import AskDateOrder, store_date_order
from octdr_desktop.library.importing.jobs import (
    DEFAULT_WEIGHT,
    ImportJob,
    ImportRequest,
    IncomingScanWithOptions,
    ReanalysisInput,
)
from octdr_desktop.library.importing.partial_scans import (
    delete_partial_scans,
    find_containing_scan,
    join_stored_parts,
)
from octdr_desktop.library.importing.previews import ImportPreview
from octdr_desktop.library.importing.queue_state import (
    ImportItem,
    ImportProgress,
    ImportQueueState,
    ImportStage,
)
from octdr_desktop.library.importing.result_messages import (
    describe_ingestion,
    describe_reimport,
    get_final_stage,
)
from octdr_desktop.library.ingestion.ingester import IncomingScan, IngestResult
from octdr_desktop.library.library import Library
from octdr_desktop.measurement import MeasurementSettings
from octdr_desktop.readers import ScanSource
from octdr_desktop.readers.options import NO_OPTIONS, ReadOptions

if TYPE_CHECKING:
    from octdr_desktop.pipeline import Analysis, StageProgress
    from octdr_desktop.segmentation.segmenter import PreviewCallback

_log = logging.getLogger(__name__)
_MAX_SCANS_IN_FLIGHT = 3


class ScanAnalyser(Protocol):
    def analyse(
        self,
        scan: Scan,
        settings: MeasurementSettings,
        progress: StageProgress,
        preview: PreviewCallback | None,
        /,
    ) -> Analysis: ...


def _load_incoming_scan(create_scan: Callable[[], Scan], _observer: object) -> IncomingScan:
    return IncomingScan.from_scan(create_scan())


def _get_duplicate_keys(incoming: IncomingScan) -> set[object]:
    """Return the values of which a duplicate or another part of the scan would share at least one."""
    scan = incoming.scan
    return {
        incoming.fingerprint.pixels_sha256,
        *filter(None, [get_series_uid(scan.study)]),
        *((scan.identity.patient_id, scan.eye, timestamp) for timestamp in scan.acquired.candidates),
    }


class Importer:
    """A thread-safe queue of import, hold resolution and reanalysis jobs. Only `wait` and `close` block."""

    def __init__(
        self,
        library: Library,
        make_analyser: Callable[[], ScanAnalyser] | None = None,
        on_change: Callable[[ImportItem], None] = lambda item: None,
        ask_date_order: AskDateOrder | None = None,
        on_preview: Callable[[], None] | None = None,
    ) -> None:
        """Create the queue. The callbacks run on any thread, and `on_change` must not block.

        `make_analyser` is called once, when the first scan needs analysis. By default, each scan is analysed
        with the library's selected model at that time. With `on_preview`, `list_previews` has the scans that
        are being imported, and it is called whenever one of them changes.
        """
        self._library, self._ask_date_order = library, ask_date_order
        self._get_analyser: Callable[[], ScanAnalyser] = (
            cache(make_analyser) if make_analyser else library.models.load_analyser
        )
        self._state = ImportQueueState(on_change)
        self._search_pool, self._read_pool, self._analysis_pool, self._write_pool = (
            ThreadPoolExecutor(1, f"import-{name}", _lower_thread_priority)
            for name in ("search", "read", "analyse", "write")
        )
        self._in_flight: dict[int, set[object]] = {}
        """By item id, the duplicate keys of each scan that has been read but not yet written."""
        self._on_preview = on_preview
        self._previews: dict[int, ImportPreview] = {}

    def add(
        self,
        paths: Path | str | Iterable[Path | str],
        options: ReadOptions = NO_OPTIONS,
        *,
        join_unlisted: bool = True,
    ) -> ImportBatch:
        """Queue files, directory trees and zip archives, and return a handle to their items.

        With `join_unlisted`, a part of a DICOM volume is completed with files from its directory, and from
        the directories of previously imported parts.
        """
        path_list = map(Path, [paths] if isinstance(paths, Path | str) else paths)
        request = ImportRequest(self._library, path_list, options, self._ask_date_order, join_unlisted)
        batch = ImportBatch(self._state, request.paths)
        if request.paths:
            item_id = self._state.add_job(request.create_search_job(), ImportStage.SEARCHING)
            self._search_pool.submit(self._search_item, item_id)
        return batch

    def add_scans(self, scans: Mapping[str, Callable[[], Scan]]) -> None:
        """Queue generated scans, given as factories by label. The factories run on the read thread."""
        for label, create_scan in scans.items():
            self._add_job(ImportJob(label, DEFAULT_WEIGHT, partial(_load_incoming_scan, create_scan)))

    def resolve_held_scans(self, held_ids: Iterable[int], resolution: HoldResolution) -> None:
        """Queue held scans with the user's resolution. A scan that is still unresolved is held again."""
        for held in [self._library.held_scans.get_held_scan(held_id) for held_id in held_ids]:
            load = partial(self._load_held, held.held_id, resolution)
            self._add_job(ImportJob(held.source, DEFAULT_WEIGHT, load, paths=(Path(held.source),)))

    def reanalyse(self, scan_ids: Iterable[int]) -> None:
        """Queue stored scans for this importer's models, each with its current grid and thickness method."""
        for scan_id in scan_ids:
            self._add_job(ImportJob(f"Scan {scan_id}", DEFAULT_WEIGHT, partial(self._load_stored, scan_id)))

    def cancel(self, item_id: int | None = None) -> None:
        """Cancel one item or, by default, all unfinished items.

        A scan that is being saved is not cancelled.
        """
        self._state.stop_items(item_id)

    def retry(self, item_id: int | None = None) -> None:
        """Requeue one item or, by default, all items that failed or were cancelled."""
        with self._state.condition:
            for item in self.list_items() if item_id is None else [self._state.items[item_id]]:
                if item.stage in (ImportStage.FAILED, ImportStage.CANCELLED):
                    job = self._state.jobs[item.item_id]
                    self._state.assign_job(item.item_id, job.retry_job or job)
                    self._enqueue_item(item.item_id)

    def list_items(self) -> list[ImportItem]:
        with self._state.condition:
            return list(self._state.items)

    def list_previews(self) -> list[ImportPreview]:
        """Return the previews of the unfinished items, in the order in which they were read."""
        with self._state.condition:
            return list(self._previews.values())

    def get_progress(self) -> ImportProgress:
        return self._state.get_progress()

    def wait(self, timeout_s: float | None = None) -> bool:
        """Block until every item has finished. Return False if `timeout_s` elapses first."""
        with self._state.condition:
            return self._state.condition.wait_for(self._state.is_idle, timeout_s)

    def close(self) -> None:
        """Cancel the unfinished items, and join the threads."""
        self.cancel()
        for pool in (self._search_pool, self._read_pool, self._analysis_pool, self._write_pool):
            pool.shutdown()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _add_job(self, job: ImportJob) -> None:
        self._enqueue_item(self._state.add_job(job))

    def _search_item(self, item_id: int) -> None:
        if job := self._state.acquire_job(item_id):
            with self._handle_item_errors(item_id):
                self._expand_item(item_id, job, self._enqueue_item)

    def _enqueue_item(self, item_id: int) -> None:
        if self._state.jobs[item_id].error:
            self._read_item(item_id)
        else:
            self._read_pool.submit(self._read_item, item_id)

    def _expand_item(self, item_id: int, job: ImportJob, process_item: Callable[[int], None]) -> None:
        assert job.expand is not None
        with job.expand(partial(self._state.raise_if_stopped, item_id)) as jobs:
            for new_item_id in self._state.expand_item(item_id, jobs):
                process_item(new_item_id)

    def _read_item(self, item_id: int) -> None:
        state = self._state
        if (job := state.acquire_job(item_id)) is None:
            return None
        if job.error:
            return self._finish_item(
                item_id, ImportStage.SKIPPED if job.is_skipped else ImportStage.FAILED, error=job.error
            )
        with self._handle_item_errors(item_id):
            self._wait_until(lambda: len(self._in_flight) < _MAX_SCANS_IN_FLIGHT)
            state.raise_if_stopped(item_id)
            state.update_item(item_id, ImportStage.READING)
            if job.load is None:
                return self._expand_item(item_id, job, self._read_item)
            observer = self._get_or_create_preview(item_id, job.source) if job.source else None
            job_input, duplicate_keys = job.load(observer), set[object]()
            if isinstance(job_input, IncomingScan):
                self._preview_scan(item_id, job_input.scan, is_accepted=False)
                # Wait for any possible duplicate in flight to be written, which may make the analysis
                # unnecessary.
                duplicate_keys = _get_duplicate_keys(job_input)
                self._wait_until(
                    lambda: not any(duplicate_keys & other_keys for other_keys in self._in_flight.values())
                )
                state.raise_if_stopped(item_id)
            if isinstance(job_input, IncomingScanWithOptions) and (
                scan_id := self._library.reimports.find_earlier_import(job_input.overrides)
            ):
                is_relabelled = self._library.reimports.apply_eye_override(
                    scan_id, job_input.scan.eye, job_input.fingerprint
                )
                if replacement := self._library.reimports.prepare_replacement(
                    scan_id, job_input.scan, job_input.overrides
                ):
                    job_input = ReanalysisInput(
                        scan_id, replacement, self._get_settings(scan_id), job_input.fingerprint
                    )
                elif is_relabelled:
                    return self._report_reimport(item_id, scan_id, job_input.scan)
            if isinstance(job_input, IncomingScan):
                if containing_id := find_containing_scan(self._library, job_input.scan):
                    notes = (f"These B-scans are a part of scan {containing_id}.",)
                    return self._finish_item(item_id, ImportStage.PRESENT, scan_id=containing_id, notes=notes)
                job_input = join_stored_parts(self._library, job_input)
                if ingest_result := self._library.imports.ingest_scan(job_input, None):
                    return self._report_ingestion(item_id, job_input, ingest_result)
                self._preview_scan(item_id, job_input.scan, is_accepted=True)
            with state.condition:
                self._in_flight[item_id] = duplicate_keys
                state.update_item(item_id, ImportStage.WAITING)
            self._analysis_pool.submit(self._analyse_item, item_id, job_input)
        return None

    def _get_or_create_preview(self, item_id: int, scan: Scan | ScanSource) -> ImportPreview | None:
        """Joining the stored parts of a scan changes its geometry, and replaces its preview."""
        if (on_preview := self._on_preview) is None:
            return None

        def on_change() -> None:
            self._state.raise_if_stopped(item_id)
            on_preview()

        with self._state.condition:
            if item_id not in self._previews or self._previews[item_id].geometry != scan.geometry:
                self._previews[item_id] = ImportPreview(item_id, scan, on_change)
            return self._previews[item_id]

    def _preview_scan(self, item_id: int, scan: Scan, *, is_accepted: bool) -> None:
        if preview := self._get_or_create_preview(item_id, scan):
            preview.is_accepted = is_accepted
            preview.add_scan(scan)

    def _analyse_item(self, item_id: int, job_input: IncomingScan | ReanalysisInput) -> None:
        def set_stage(stage: ImportStage, fraction: float = 0.0) -> None:
            self._state.raise_if_stopped(item_id)
            self._state.update_item(item_id, stage, fraction)

        with self._handle_item_errors(item_id):
            set_stage(ImportStage.SEGMENTING)
            settings = job_input.settings if isinstance(job_input, ReanalysisInput) else MeasurementSettings()
            preview = self._previews.get(item_id)
            analysis = self._get_analyser().analyse(
                job_input.scan,
                settings,
                lambda stage, fraction: set_stage(ImportStage[stage.name], fraction),
                preview.add_segmentation if preview else None,
            )
            set_stage(ImportStage.SAVING)
            self._write_pool.submit(self._write_item, item_id, job_input, analysis)

    def _write_item(
        self, item_id: int, job_input: IncomingScan | ReanalysisInput, analysis: Analysis
    ) -> None:
        with self._handle_item_errors(item_id):
            if isinstance(job_input, ReanalysisInput) and job_input.fingerprint:
                self._library.reimports.replace_scan(job_input.scan_id, job_input.fingerprint, analysis)
                self._report_reimport(item_id, job_input.scan_id, job_input.scan)
            elif isinstance(job_input, ReanalysisInput):
                self._library.reanalysis.add_reanalysis(job_input.scan_id, analysis)
                self._finish_item(item_id, ImportStage.REANALYSED, scan_id=job_input.scan_id)
            else:
                ingest_result = self._library.imports.ingest_scan(job_input, analysis)
                assert ingest_result is not None
                self._report_ingestion(item_id, job_input, ingest_result)

    def _load_held(self, held_id: int, resolution: HoldResolution, _observer: object) -> IncomingScan:
        held = self._library.held_scans.get_held_scan(held_id)
        if resolution.date_order and held.reason is HoldReason.AMBIGUOUS_DATE:
            store_date_order(self._library, Path(held.source).parent, resolution.date_order)
        incoming = self._library.imports.apply_resolution(held_id, resolution)
        notes = dict.fromkeys((*incoming.scan.notes, *resolution.describe_usage(held.label, held.reason)))
        return replace(incoming, scan=replace(incoming.scan, notes=tuple(notes)))

    def _load_stored(self, scan_id: int, _observer: object) -> ReanalysisInput:
        return ReanalysisInput(scan_id, self._library.scans.load_scan(scan_id), self._get_settings(scan_id))

    def _get_settings(self, scan_id: int) -> MeasurementSettings:
        return next(
            record.settings for record in self._library.analyses.list_analyses(scan_id) if record.is_active
        )

    def _report_reimport(self, item_id: int, scan_id: int, scan: Scan) -> None:
        notes = describe_reimport(self._library, scan_id, scan)
        self._finish_item(item_id, ImportStage.REANALYSED, scan_id=scan_id, notes=notes)

    def _report_ingestion(self, item_id: int, incoming: IncomingScan, ingest_result: IngestResult) -> None:
        if isinstance(incoming, IncomingScanWithOptions):
            self._library.reimports.update_held_scans(incoming.scan, incoming.overrides)
        replaced_ids, retained_ids = delete_partial_scans(self._library, incoming.scan)
        self._finish_item(
            item_id,
            get_final_stage(ingest_result),
            scan_id=ingest_result.scan_id,
            held_id=ingest_result.held_id,
            hold_reason=ingest_result.decision.hold_reason,
            notes=describe_ingestion(self._library, incoming.scan, ingest_result, replaced_ids, retained_ids),
            replaced_scan_ids=replaced_ids,
            retained_partial_scan_ids=retained_ids,
        )

    def _finish_item(self, item_id: int, stage: ImportStage, **result_fields: object) -> None:
        # Log neither the path nor the error message: both may contain a patient's name.
        _log.info("Item %d: %s (scan %s)", item_id, stage, result_fields.get("scan_id"))
        with self._state.condition:
            self._in_flight.pop(item_id, None)
            self._state.update_item(item_id, stage, 0.0, **result_fields)
            if (preview := self._previews.pop(item_id, None)) and self._on_preview:
                preview.result = self._state.items[item_id]
                self._on_preview()

    def _wait_until(self, condition: Callable[[], bool]) -> None:
        with self._state.condition:
            self._state.condition.wait_for(condition)

    @contextmanager
    def _handle_item_errors(self, item_id: int) -> Iterator[None]:
        """Finish the item as cancelled or failed if the block raises, so that the other items continue."""
        try:
            yield
        except CancelledError:
            self._finish_item(item_id, ImportStage.CANCELLED)
        except OctdrError as error:
            # Store a copy of the error: the original's traceback would keep the scan in memory.
            if isinstance(error, StorageFullError):  # None of the remaining scans could be saved.
                self._state.stop_items(None, copy(error))
            self._finish_item(item_id, ImportStage.FAILED, error=copy(error))
        except Exception as error:  # noqa: BLE001 - an unexpected error in one scan must not abort the batch
            error_type = type(error).__name__
            _log.error(
                "Item %d: unexpected %s\n%s",
                item_id,
                error_type,
                "".join(traceback.format_tb(error.__traceback__)),
            )
            unexpected_error = LibraryError(
                f"An unexpected error occurred with this scan ({error_type})",
                "Retry, and report it if it recurs",
            )
            self._finish_item(item_id, ImportStage.FAILED, error=unexpected_error)


def _lower_thread_priority() -> None:
    """Keep the window responsive. On Linux, niceness is per thread and is inherited by child threads."""
    if sys.platform == "linux":
        os.nice(15)
