"""The Import page, with the Queue, Held and Similar IDs tabs."""

from collections.abc import Callable

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QSplitter, QStackedWidget, QTabWidget, QWidget

from octdr_desktop.gui.importing.held_view import HeldScansView
from octdr_desktop.gui.importing.queue import ImportQueue
from octdr_desktop.gui.importing.queue_view import ImportQueueView
from octdr_desktop.gui.importing.similar_ids_view import SimilarIdsView
from octdr_desktop.gui.widgets.basic import Placeholder, create_vbox
from octdr_desktop.gui.workspace import Workspace
from octdr_desktop.readers.registry import format_export_names


class ImportPage(QWidget):
    open_requested = Signal(int)
    pending_count_changed = Signal(int)
    """The number of held scans and similar IDs that need a decision."""

    def __init__(
        self, workspace: Workspace, queue: ImportQueue, can_modify_records: Callable[[], bool]
    ) -> None:
        super().__init__()
        self.queue, self.held = ImportQueueView(workspace, queue), HeldScansView(workspace, queue)
        self.similar_ids = SimilarIdsView(workspace, can_modify_records)
        self._queue_stack = QStackedWidget()
        text = (
            f"{format_export_names()}, loose or in zip archives.\n"
            "You can read other patients while they are analysed."
        )
        self._queue_stack.addWidget(
            Placeholder("Drop exports anywhere in this window", text, icon_name="drop")
        )
        self._splitter = QSplitter(Qt.Orientation.Vertical, childrenCollapsible=False)
        self._splitter.addWidget(self.queue)
        self._queue_stack.addWidget(self._splitter)
        self.tabs = QTabWidget()
        for view, title in (
            (self._queue_stack, "Queue"),
            (self.held, "Held"),
            (self.similar_ids, "Similar IDs"),
        ):
            tab = QWidget()
            tab.setLayout(create_vbox(8, view, spacing=0))
            self.tabs.addTab(tab, title)
        self.tabs.setTabVisible(2, False)
        self.setLayout(create_vbox(self.tabs, margin=10))
        self.queue.open_requested.connect(self.open_requested)
        self.queue.held_scan_requested.connect(self._show_held_scan)
        self.held.count_changed.connect(self._update_counts)
        self.similar_ids.count_changed.connect(self._update_counts)
        queue.changed.connect(self._show_queue)
        queue.previews_changed.connect(self._show_queue)

    def add_preview_panel(self, panel: QWidget) -> None:
        """Place it below the queue, whose rows and buttons then stay in position when it appears."""
        self._splitter.addWidget(panel)
        self._splitter.setSizes([1000, 3000])

    def _show_queue(self) -> None:
        self._queue_stack.setCurrentWidget(self._splitter)

    def _show_held_scan(self, held_id: int) -> None:
        self.tabs.setCurrentIndex(1)
        self.held.select_scan(held_id)

    def _update_counts(self) -> None:
        held_count, similar_count = (len(view.table.row_model.rows) for view in (self.held, self.similar_ids))
        self.tabs.setTabText(1, f"Held ({held_count:,})" if held_count else "Held")
        self.tabs.setTabText(2, f"Similar IDs ({similar_count:,})")
        self.tabs.setTabVisible(2, bool(similar_count))
        self.pending_count_changed.emit(held_count + similar_count)
