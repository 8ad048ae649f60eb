"""The Read screen: the patient's visit list beside the viewer, which shows the workspace's current scan."""

from collections.abc import Iterator
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING

from PySide6.QtCore import QByteArray, Qt, Signal
from PySide6.QtWidgets import QSplitter

from octdr_desktop.gui.patients.visit_list import VisitList
from octdr_desktop.gui.widgets import messages
from octdr_desktop.gui.widgets.basic import Card, PlainLabel, create_vbox
from octdr_desktop.gui.workspace import Workspace

if TYPE_CHECKING:
    from octdr_desktop.gui.viewer.viewer_pane import ViewerPane

_VISIT_LIST_WIDTH_PX = 248
_PRELOADED_MODULES = (
    *("controls", "cross_section_view", "map_panel", "visit_section", "review_page"),
    *("side_by_side", "strip_page", "compare_page", "trend_page", "viewer_pane"),
)
"""Each is imported in one step, with its remaining dependencies."""


class ReadPage(QSplitter):
    open_requested = Signal(int)
    next_requested = Signal(int)
    """The scan with this ID is signed off, and the user asked for the next one of the worklist."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(Qt.Orientation.Horizontal)
        self._workspace = workspace
        self._is_active = False
        self.scan_id: int | None = None
        """The scan in the viewer: the workspace's current scan or None, never another."""
        self.visit_list, self.sidebar = VisitList(workspace), Card()
        self.sidebar.setLayout(
            create_vbox(
                create_vbox(PlainLabel("VISITS", "section"), margin=9),
                self.visit_list,
                6,
                margin=1,
                spacing=0,
            )
        )
        self.sidebar.setMinimumWidth(_VISIT_LIST_WIDTH_PX - 24)
        self.sidebar.setMaximumWidth(2 * _VISIT_LIST_WIDTH_PX)
        self.addWidget(self.sidebar)
        self.setContentsMargins(8, 4, 4, 4)
        self.setChildrenCollapsible(False)
        self.visit_list.scan_selected.connect(self.open_requested)
        self.visit_list.open_requested.connect(self.open_requested)
        self.splitterMoved.connect(self._save_splitter_state)
        workspace.selection_changed.connect(self._sync_scan)

    @cached_property
    def pane(self) -> ViewerPane:
        """The viewer, created on first use so that the window appears before its modules are imported."""
        workspace, pane = self._workspace, self._unfinished_pane
        pane.finish_setup()
        pane.set_identities_hidden(workspace.identities.hidden)
        pane.restore_state(workspace.settings)
        pane.open_requested.connect(self.open_requested)
        pane.revision_toolbar.sign_off_controls.next_requested.connect(self.next_requested)
        pane.scan_changed.connect(workspace.poll_library)
        workspace.identities_changed.connect(self._on_identities_changed)
        workspace.library_changed.connect(self._on_library_changed)
        return pane

    @cached_property
    def _unfinished_pane(self) -> ViewerPane:
        from octdr_desktop.gui.viewer.viewer_pane import ViewerPane

        workspace = self._workspace
        pane = ViewerPane(workspace.library, workspace.jobs)
        self.addWidget(pane)
        self.setStretchFactor(1, 1)
        self.setSizes([_VISIT_LIST_WIDTH_PX, self.width() - _VISIT_LIST_WIDTH_PX])
        if isinstance(state := workspace.settings.value("read splitter"), QByteArray):
            self.restoreState(state)
        return pane

    def iter_setup_steps(self) -> Iterator[object]:
        """Prepare `pane` in steps that are short enough for the event loop. It may be used at any time."""
        for name in _PRELOADED_MODULES:
            yield import_module(f"{__package__}.{name}")
        yield self._unfinished_pane
        # Not `yield from`, which would close the pane's generator together with this one.
        for step in self._unfinished_pane.setup_steps:  # noqa: UP028
            yield step

    def set_active(self, active: bool) -> None:
        """Set whether the page is visible.

        While hidden it loads no scan, which keeps the scan list responsive.
        """
        self._is_active = active
        self._sync_scan()

    def confirm_leave(self) -> bool:
        return self.scan_id is None or self.pane.confirm_leave()

    def save_state(self) -> None:
        self.pane.save_state(self._workspace.settings)

    def _save_splitter_state(self) -> None:
        self._workspace.settings.setValue("read splitter", self.saveState())

    def _sync_scan(self) -> None:
        scan_id = self._workspace.scan.scan_id if self._workspace.scan else None
        requested_id = scan_id if self._is_active or scan_id == self.scan_id else None
        if requested_id != self.scan_id:
            previous_scan = self.scan_id and self.pane.session.scan
            self.scan_id = requested_id
            self.pane.show_scan(requested_id)
            # Navigation in this window prompts first, so the scan was deleted externally.
            if previous_scan and previous_scan.has_unsaved_changes:
                detail = "It was done in another window or by a command, so your changes cannot be saved."
                messages.show_information(self.window(), "The scan has been deleted", detail)

    def _on_library_changed(self) -> None:
        if self.scan_id is not None and self._workspace.library.scans.list_scan_rows([self.scan_id]):
            self.pane.refresh()

    def _on_identities_changed(self) -> None:
        self.pane.set_identities_hidden(self._workspace.identities.hidden)
