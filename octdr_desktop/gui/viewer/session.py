"""`ViewerSession`: loads the open scan, applies edits with undo and redo, and saves them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal

from octdr_desktop.domain import FieldPoint
from octdr_desktop.gui.jobs import JobRunner
from octdr_desktop.gui.viewer.open_scan import AnalysisRevision, OpenScan
from octdr_desktop.gui.widgets.messages import format_error
from octdr_desktop.library import Library, ScanRow
from octdr_desktop.measurement import MeasurementSettings
from octdr_desktop.presentation import find_bscan_at
from octdr_desktop.presentation.framing import get_anchor_point, get_nearest_sample

if TYPE_CHECKING:
    from octdr_desktop.segmentation.corrections import CorrectionSession


class ViewerSession(QObject):
    """The state that all pages of the viewer share. Use it only from the GUI thread."""

    opened = Signal()
    """Emitted when `scan` is replaced by another scan or by None."""
    changed = Signal()
    """Emitted after any change to `scan`."""
    moved = Signal()
    """Emitted when `bscan` or `ascan` changes."""
    stored = Signal(int)
    """Emitted with the scan ID after a write to the library."""
    failed = Signal(str, object)
    """Emitted with a title and the exception after a failed write."""

    def __init__(self, library: Library, jobs: JobRunner, parent: QObject) -> None:
        super().__init__(parent)
        self.library, self.jobs = library, jobs
        self.scan_id: int | None = None
        self.scan: OpenScan | None = None
        self.error_message = ""
        """Why the scan could not be loaded or its edits measured; empty if there is no error."""
        self.bscan = self.ascan = 0
        """The current position. `ascan` is motion-corrected."""
        self.start_bscan: int | None = None
        """If set while a scan is loading, it opens at this B-scan instead of the grid's centre."""
        self.is_saving = self.is_changing_eye = self._is_refresh_pending = False
        # An entry is the settings that a step replaced, or None if the step changed the corrections.
        self._undo_stack: list[MeasurementSettings | None] = []
        self._redo_stack: list[MeasurementSettings | None] = []

    def open_scan(self, scan_id: int | None, position: FieldPoint | None = None) -> None:
        for channel in ("load", "measure", "refresh", "correct"):
            self.jobs.cancel((self, channel))
        self.scan_id, self.scan, self.error_message = scan_id, None, ""
        self._undo_stack, self._redo_stack, self.start_bscan = [], [], None
        self.opened.emit()
        self.changed.emit()
        if scan_id is not None:
            self.jobs.submit(
                (self, "load"),
                lambda: OpenScan.load(self.library, scan_id),
                lambda scan: self._on_scan_loaded(scan, position),
                self._on_error,
            )

    def reopen_scan(self) -> None:
        self.open_scan(self.scan_id, FieldPoint(self.bscan, self.ascan) if self.scan else None)

    def refresh(self) -> None:
        """Reload the patient's data, and also the result if another one has been stored."""
        if self.scan_id is None:
            return
        self._is_refresh_pending = self.scan is None
        if self.scan:
            load_update = partial(self.scan.read_update, self.library)
            self.jobs.submit((self, "refresh"), load_update, self._on_refreshed, self._on_refresh_failed)
        elif self.error_message:
            self.reopen_scan()

    def move_to(self, bscan: float | None = None, ascan: float | None = None) -> None:
        if self.scan is None:
            return
        point = FieldPoint(self.bscan if bscan is None else bscan, self.ascan if ascan is None else ascan)
        position = get_nearest_sample(self.scan.geometry, point)
        if position != (self.bscan, self.ascan):
            self.bscan, self.ascan = position
            self.moved.emit()

    def move_to_map_point(self, point: FieldPoint) -> None:
        if scan := self.scan:
            self.move_to(find_bscan_at(point, scan.geometry, scan.analysis.motion), point.ascan)

    def move_to_map_row(self, row: float) -> None:
        self.move_to_map_point(FieldPoint(row, self.ascan))

    def apply_corrections(self, corrections: CorrectionSession) -> None:
        if self.scan and corrections is not self.scan.corrections:
            self._undo_stack, self._redo_stack = [*self._undo_stack, None], []
            self._apply_revision(replace(self.scan, corrections=corrections))

    def interpolate(self, on_finished: Callable[[bool], object]) -> None:
        self.correct_in_background(lambda corrections: corrections.interpolate(), on_finished)

    def correct_in_background(
        self,
        correct: Callable[[CorrectionSession], CorrectionSession],
        on_finished: Callable[[bool], object] | None = None,
    ) -> None:
        """Apply the result of `correct`, then call `on_finished` with whether anything changed.

        A pending job completes first. A call to `apply_corrections`, `undo` or `redo` cancels the job.
        """
        self.jobs.wait_for_channel((self, "correct"))
        if self.scan is None:
            return
        original = self.scan.corrections

        def on_corrected(corrected: CorrectionSession) -> None:
            self.apply_corrections(corrected)
            if on_finished:
                on_finished(corrected is not original)

        self.jobs.submit((self, "correct"), partial(correct, original), on_corrected)

    def apply_settings(self, settings: MeasurementSettings, continues_drag: bool = False) -> None:
        """Apply `settings`. If `continues_drag`, the change joins the previous undo step."""
        if self.scan and settings != self.scan.settings:
            if not continues_drag:
                self._undo_stack, self._redo_stack = [*self._undo_stack, self.scan.settings], []
            self._apply_revision(replace(self.scan, settings=settings))

    @property
    def can_undo(self) -> bool:
        return bool(self._undo_stack)

    @property
    def can_redo(self) -> bool:
        return bool(self._redo_stack)

    def undo(self) -> None:
        self._step_history(self._undo_stack, self._redo_stack, lambda corrections: corrections.undo())

    def redo(self) -> None:
        self._step_history(self._redo_stack, self._undo_stack, lambda corrections: corrections.redo())

    def wait_for_pending_jobs(self) -> None:
        """Wait for any background correction or save, so that `scan.has_unsaved_changes` is final."""
        self.jobs.wait_for_channel((self, "correct"))
        if self.is_saving:
            self.jobs.wait_for_writes()

    def discard_changes(self) -> None:
        if self.scan is None:
            return
        self._undo_stack, self._redo_stack = [], []
        stored = self.scan.stored
        self._apply_revision(
            replace(
                self.scan,
                displayed=stored,
                corrections=self.scan.stored_corrections,
                settings=stored.analysis.settings,
            )
        )

    def save_changes(self) -> None:
        self.jobs.wait_for_channel((self, "correct"))
        if self.is_changing_eye:  # The library rejects a result measured under the previous laterality.
            self.jobs.wait_for_writes()
        self.jobs.wait_for_channel((self, "refresh"))
        scan = self.scan
        if scan is None or not scan.has_unsaved_changes or self.is_saving:
            return
        scan_id = scan.row.scan_id

        def save_revision() -> tuple[AnalysisRevision, int, ScanRow]:
            revision = scan.displayed.recompute(scan.corrections, scan.settings)
            analysis_id = self.library.analyses.save_revision(
                scan_id, revision.analysis, scan.stored_analysis_id, scan.corrections.key_bscans
            )
            return revision, analysis_id, self.library.scans.get_scan_row(scan_id)

        def on_saved(save_result: tuple[AnalysisRevision, int, ScanRow]) -> None:
            self.is_saving = False
            revision, analysis_id, row = save_result
            if self.scan and self.scan.framing is scan.framing:  # The scan was not reopened during the save.
                self.jobs.cancel((self, "refresh"))
                self._apply_revision(
                    replace(
                        self.scan,
                        row=row,
                        stored=revision,
                        stored_analysis_id=analysis_id,
                        stored_corrections=scan.corrections,
                    )
                )
            self.stored.emit(scan_id)

        def on_failed(error: Exception) -> None:
            self.is_saving = False
            self.changed.emit()
            self.failed.emit("The changes were not saved", error)

        self.is_saving = True
        self.changed.emit()
        self.jobs.submit_write(save_revision, on_saved, on_failed)

    def write_to_library(self, error_title: str, write: Callable[[int], object]) -> None:
        """Run `write(scan_id)` in the background, then refresh.

        `error_title` heads the message on failure.
        """
        if (scan_id := self.scan_id) is None:
            return

        def on_written(_: object) -> None:
            self.refresh()
            self.stored.emit(scan_id)

        self.jobs.submit_write(
            lambda: write(scan_id), on_written, lambda error: self.failed.emit(error_title, error)
        )

    def change_eye(self, write: Callable[[], object]) -> None:
        """Run `write`, which confirms or relabels the open scan's eye. Unsaved edits are preserved."""
        if (scan_id := self.scan_id) is None:
            return

        def on_finished(result: object) -> None:
            self.is_changing_eye = False
            self.changed.emit()
            if isinstance(result, Exception):
                self.failed.emit("The eye was not changed", result)
            else:
                self.refresh()
                self.stored.emit(scan_id)

        self.is_changing_eye = True
        self.changed.emit()
        self.jobs.submit_write(write, on_finished, on_finished)

    def _on_scan_loaded(self, scan: OpenScan, position: FieldPoint | None) -> None:
        self.scan = scan
        anchor = get_anchor_point(scan.analysis)
        anchor_bscan = find_bscan_at(anchor, scan.geometry, scan.analysis.motion)
        start = FieldPoint(anchor_bscan if self.start_bscan is None else self.start_bscan, anchor.ascan)
        self.bscan, self.ascan = get_nearest_sample(scan.geometry, position or start)
        self.opened.emit()
        self.changed.emit()
        if self._is_refresh_pending:  # The library changed while the scan was loading.
            self.refresh()

    def _on_error(self, error: Exception) -> None:
        self.error_message = format_error(error)
        self.changed.emit()

    def _on_refresh_failed(self, error: Exception) -> None:
        if self.scan and self.scan.has_unsaved_changes:
            self._on_error(error)
        else:
            self.reopen_scan()

    def _on_refreshed(self, update: ScanRow | OpenScan) -> None:
        if self.scan is None:
            return
        row = update.row if isinstance(update, OpenScan) else update
        if row.analysis_id != self.scan.stored_analysis_id and not self.scan.has_unsaved_changes:
            self.reopen_scan()
        elif isinstance(update, OpenScan):
            self._apply_revision(update.carry_over_changes(self.scan))
        elif row != self.scan.row:
            self.scan = replace(self.scan, row=row)
            self.changed.emit()

    def _step_history(
        self,
        source: list[MeasurementSettings | None],
        target: list[MeasurementSettings | None],
        step_corrections: Callable[[CorrectionSession], CorrectionSession],
    ) -> None:
        if self.scan is None or not source:
            return
        scan, settings = self.scan, source.pop()
        target.append(settings and scan.settings)
        if settings:
            self._apply_revision(replace(scan, settings=settings))
            return
        corrections = step_corrections(scan.corrections)
        self._apply_revision(replace(scan, corrections=corrections))
        # Move to a changed B-scan, so that the step is visible.
        if self.bscan not in corrections.last_changed_bscans:
            self.move_to(min(corrections.last_changed_bscans))

    def _apply_revision(self, scan: OpenScan) -> None:
        if self.scan and scan.corrections is not self.scan.corrections:
            self.jobs.cancel((self, "correct"))
        corrections, settings = scan.corrections, scan.settings
        # In the saved state, display the stored values, as the lists do, instead of recomputing them.
        revision = (
            scan.displayed.try_reuse(corrections, settings) if scan.has_unsaved_changes else None
        ) or scan.stored.try_reuse(corrections, settings)
        self.scan, self.error_message = replace(scan, displayed=revision or scan.displayed), ""
        if revision:
            self.jobs.cancel((self, "measure"))
        else:
            remeasure = partial(scan.displayed.recompute, corrections, settings)
            self.jobs.submit((self, "measure"), remeasure, self._on_measured, self._on_error)
        self.changed.emit()

    def _on_measured(self, revision: AnalysisRevision) -> None:
        if self.scan:
            self.scan = replace(self.scan, displayed=revision)
            self.changed.emit()
