"""Selects the import preview to display, and the page changes around it."""

from functools import cached_property
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject
from PySide6.QtWidgets import QApplication

from octdr_desktop.gui.importing.queue import ImportQueue
from octdr_desktop.gui.shell.page_stack import PageStack
from octdr_desktop.gui.shell.pages import WindowPage
from octdr_desktop.gui.widgets.messages import format_parameters_as_labels
from octdr_desktop.gui.workspace import Workspace
from octdr_desktop.library.importing import ImportBatch, ImportItem, ImportStage
from octdr_desktop.library.importing.previews import ImportPreview

if TYPE_CHECKING:
    from octdr_desktop.gui.importing.preview_panel import ImportPreviewPanel


class PreviewNavigator(QObject):
    """The Import page previews one scan at a time, until that scan's item finishes.

    Only a single scan that the user adds to an idle queue replaces the Read page. That scan, or one that the
    user has scrolled, opens on the Read page when it is stored, if its preview is still on screen.
    """

    def __init__(self, workspace: Workspace, pages: PageStack, queue: ImportQueue) -> None:
        super().__init__(pages)
        self._workspace, self._pages, self._importer = workspace, pages, queue.importer
        self._preview: ImportPreview | None = None
        self._batch: ImportBatch | None = None
        """The user's request, until its first preview is displayed."""
        self._request_scan_id: int | None = None
        """The scan that was on the Read page when `_batch` was requested."""
        self._single_item_id: int | None = None
        queue.previews_changed.connect(self._update_preview)
        queue.changed.connect(self._update_preview)

    @cached_property
    def panel(self) -> ImportPreviewPanel:
        from octdr_desktop.gui.importing.preview_panel import ImportPreviewPanel

        panel = ImportPreviewPanel(self._workspace, self._pages.viewer.pane.display)
        self._pages.imports.add_preview_panel(panel)
        return panel

    def follow_batch(self, batch: ImportBatch) -> None:
        """Preview the first scan of `batch`, which was added to an idle queue, from its first B-scan."""
        self._batch = batch
        self._request_scan_id = self._pages.viewer.scan_id if self._pages.page is WindowPage.READ else None

    def _update_preview(self) -> None:
        previews, previous = self._importer.list_previews(), self._preview
        if previous not in previews:
            result = previous.result if previous else None
            if previous and result:
                self._open_result(result, previous.focus_bscan)
            # Otherwise wait for the library's checks, or a batch of duplicates would flicker.
            shows_unchecked = self._batch is not None or (result and result.stage is ImportStage.IMPORTED)
            self._preview = next((item for item in previews if item.is_accepted or shows_unchecked), None)
        if self._preview or previous:
            self.panel.show_preview(self._preview)
        if batch := self._batch:
            self._start_batch(batch)

    def _start_batch(self, batch: ImportBatch) -> None:
        """A duplicate or a held scan may have finished before its preview was displayed."""
        pages = self._pages
        items = [item for item in batch.list_items() if item.stage is not ImportStage.SKIPPED]
        if not (self._preview or all(item.stage.is_finished for item in items)):
            return
        self._batch = None
        if len(items) != 1 or (self._preview and self._preview.item_id != items[0].item_id):
            return
        self._single_item_id = items[0].item_id
        is_same_scan = pages.page is WindowPage.READ and pages.viewer.scan_id == self._request_scan_id
        if is_same_scan and self._can_navigate():
            pages.show_import_queue()
        if self._preview is None:
            self._open_result(items[0], None)
        elif self.panel.isVisible():
            self.panel.setFocus()

    def _open_result(self, item: ImportItem, bscan: int | None) -> None:
        pages, has_moved = self._pages, bscan is not None and self.panel.has_moved
        is_requested, self._single_item_id = item.item_id == self._single_item_id, None
        is_stored = item.stage in (ImportStage.IMPORTED, ImportStage.PRESENT)
        is_watched = pages.imports.queue.isVisible() and (is_requested or has_moved)
        if item.scan_id and is_stored and is_watched and self._can_navigate():
            pages.open_scan(item.scan_id)
            if has_moved and item.stage is ImportStage.IMPORTED:
                pages.viewer.pane.session.start_bscan = bscan
            message = f"{item.stage}. {format_parameters_as_labels(item.message)}"
            self._workspace.status_message.emit(message.strip())

    def _can_navigate(self) -> bool:
        """Return whether a page change would interrupt neither a dialog, a menu nor corrections."""
        viewer = self._pages.viewer
        scan = viewer.pane.session.scan if viewer.scan_id else None
        is_editing = scan is not None and (
            scan.has_unsaved_changes or viewer.pane.review_page.bscan_view.has_active_stroke
        )
        return not (is_editing or QApplication.activeModalWidget() or QApplication.activePopupWidget())
