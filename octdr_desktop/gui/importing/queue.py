"""A Qt adapter for the library's `Importer`, which runs on worker threads."""

import threading
from collections import Counter
from concurrent.futures import Future
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, QTimer, Signal

from octdr_desktop.gui.widgets.messages import format_error
from octdr_desktop.gui.workspace import Workspace
from octdr_desktop.library.importing import (
    DateOrderQuestion,
    Importer,
    ImportItem,
    ImportProgress,
    ImportStage,
)
from octdr_desktop.presentation import record_labels
from octdr_desktop.readers import DateOrder

if TYPE_CHECKING:
    from octdr_desktop.pipeline import Analyser

_UPDATE_INTERVAL_MS = 100
"""The importer reports progress per B-scan; GUI updates are throttled to this interval."""
_PREVIEW_INTERVAL_MS = 25


class ImportQueue(QObject):
    """Publishes snapshots of the importer's `items` and `progress` on the GUI thread."""

    changed = Signal()
    device_detected = Signal(str, str)
    """The device's name and a tooltip."""
    model_loaded = Signal(str)
    """The version of the library's model; empty for the shipped model."""
    date_order_requested = Signal(object, object)
    """A `DateOrderQuestion`, and the `Future` that receives the user's choice."""
    previews_changed = Signal()
    """The result of `importer.list_previews`, or the content of a preview, has changed."""
    _update_requested = Signal()
    _preview_update_requested = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._workspace = workspace
        self._closing = threading.Event()
        self._is_update_pending = self._is_preview_update_pending = False
        self._held_ids: set[int] = set()
        self._resolved_held_ids: set[int] = set()
        self.importer = Importer(
            workspace.library, None, self._on_item_changed, self.request_date_order, self._on_preview_changed
        )
        self.items: list[ImportItem] = []
        self.progress = ImportProgress({}, None)
        self._update_timer = QTimer(self, singleShot=True, interval=_UPDATE_INTERVAL_MS)
        self._update_timer.timeout.connect(self._publish_state)
        self._update_requested.connect(self._update_timer.start)
        self._preview_timer = QTimer(self, singleShot=True, interval=_PREVIEW_INTERVAL_MS)
        self._preview_timer.timeout.connect(self._publish_previews)
        self._preview_update_requested.connect(self._preview_timer.start)

    @property
    def is_busy(self) -> bool:
        return not self.importer.wait(0)

    @property
    def status_text(self) -> str:
        """The progress or, once the import has finished, the count of each outcome."""
        progress = self.progress
        if progress.finished_count == progress.total_count:
            counts = Counter(item.stage for item in self.items)
            return record_labels.join_labels(
                *(f"{counts[stage]:,} {stage.lower()}" for stage in ImportStage if counts[stage])
            )
        seconds_left = progress.remaining_s
        time_text = (
            ""
            if seconds_left is None
            else "under a minute left"
            if seconds_left < 60
            else f"about {seconds_left / 60:.0f} min left"
        )
        return record_labels.join_labels(
            f"Importing: {progress.finished_count:,} of {progress.total_count:,} done", time_text
        )

    def set_held_ids(self, held_ids: set[int]) -> None:
        """Drop the items of scans that are no longer held. A resolved scan gets a new item."""
        resolved_ids, self._held_ids = self._held_ids - held_ids, held_ids
        if resolved_ids:
            self._resolved_held_ids |= resolved_ids
            self._publish_state()

    def load_models(self) -> None:
        """Load the models ahead of the first import, which also determines the inference device."""
        library = self._workspace.library
        self._workspace.jobs.submit(
            "models",
            lambda: (library.models.load_analyser(), library.models.get_selected_model()),
            self._on_models_loaded,
            self._on_model_load_failed,
        )

    def close(self) -> None:
        """Cancel the remaining items. A scan that is being stored is stored completely."""
        self._closing.set()
        self.importer.close()

    def _on_models_loaded(self, result: tuple[Analyser, str | None]) -> None:
        analyser, selected_version = result
        detail = f"Segmentation model {analyser.model}."
        if analyser.segmenter.network.gpu_error:
            detail += " This computer's NVIDIA GPU is not in use; see Help > Check this installation."
        self.device_detected.emit("NVIDIA GPU" if analyser.device == "CUDA" else analyser.device, detail)
        self.model_loaded.emit(selected_version or "")

    def _on_model_load_failed(self, error: Exception) -> None:
        self.device_detected.emit("none; scans cannot be analysed", format_error(error))

    def _on_item_changed(self, _: ImportItem) -> None:
        if not self._is_update_pending:
            self._is_update_pending = True
            self._update_requested.emit()

    def _on_preview_changed(self) -> None:
        if not self._is_preview_update_pending:
            self._is_preview_update_pending = True
            self._preview_update_requested.emit()

    def _publish_previews(self) -> None:
        self._is_preview_update_pending = False
        if not self._closing.is_set():
            self.previews_changed.emit()

    def _publish_state(self) -> None:
        self._is_update_pending = False
        if self._closing.is_set():
            return
        previous_progress, self.progress = self.progress, self.importer.get_progress()
        self.items = [
            item for item in self.importer.list_items() if item.held_id not in self._resolved_held_ids
        ]
        self.changed.emit()
        if self.progress.finished_count != previous_progress.finished_count:
            self._workspace.poll_library()

    def request_date_order(self, question: DateOrderQuestion) -> DateOrder | None:
        """Called on the importer's thread. Blocks until the user decides or the window closes."""
        future: Future[DateOrder | None] = Future()
        self.date_order_requested.emit(question, future)
        while not future.done():
            if self._closing.wait(0.05):
                return None
        return future.result()
