"""The main window's pages, and navigation between pages and scans."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QStackedWidget, QWidget

from octdr_desktop.gui.importing.page import ImportPage
from octdr_desktop.gui.patients.page import PatientsPage
from octdr_desktop.gui.shell.pages import WindowPage
from octdr_desktop.gui.viewer.read_page import ReadPage
from octdr_desktop.gui.workspace import Workspace
from octdr_desktop.library import ScanRow

if TYPE_CHECKING:
    from octdr_desktop.gui.cohort.page import CohortPage
    from octdr_desktop.gui.corrections.worklist import WorklistPage


class PageStack(QStackedWidget):
    """Shows one page at a time. Navigation that would lose unsaved corrections asks the user first.

    Call `add_initial_pages` before navigating.
    """

    page_changed = Signal()
    navigation_cancelled = Signal()
    """The user chose to stay on `page` to keep unsaved corrections."""
    cohort_save_enabled_changed = Signal()

    patients: PatientsPage
    imports: ImportPage

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self.page = WindowPage.PATIENTS
        self.viewer = ReadPage(workspace)
        self._page_getters: dict[WindowPage, Callable[[], QWidget]] = {
            WindowPage.PATIENTS: lambda: self.patients,
            WindowPage.READ: lambda: self.viewer,
            WindowPage.IMPORT: lambda: self.imports,
            WindowPage.COHORT: lambda: self.cohort,
            WindowPage.CORRECTIONS: lambda: self.worklist,
        }

    def add_initial_pages(self, patients: PatientsPage, imports: ImportPage) -> None:
        """Add the pages whose buttons need the menu actions, which in turn need this stack."""
        self.patients, self.imports = patients, imports
        for widget in (patients, self.viewer, imports):
            self.addWidget(widget)
        for view in (patients.scan_list, patients.visits):
            view.scan_selected.connect(self.select_scan)
        for source in (patients.scan_list, patients, patients.visits, self.viewer, imports):
            source.open_requested.connect(self.open_scan)
        self.viewer.next_requested.connect(self._open_next_for_review)
        self._workspace.selection_changed.connect(self._on_selection_changed)

    # These pages are imported and created on first use, to keep start-up fast.
    @cached_property
    def cohort(self) -> CohortPage:
        from octdr_desktop.gui.cohort.page import CohortPage

        page = CohortPage(self._workspace)
        page.open_requested.connect(self.open_scan)
        page.save_action.enabledChanged.connect(self.cohort_save_enabled_changed)
        return page

    @cached_property
    def worklist(self) -> WorklistPage:
        from octdr_desktop.gui.corrections.worklist import WorklistPage

        page = WorklistPage(self._workspace)
        page.correction_requested.connect(self._open_for_correction)
        return page

    def show_page(self, page: WindowPage) -> bool:
        """Switch to `page`. Return False if the user cancels to keep unsaved corrections."""
        if page.requires_saved_corrections and not self.viewer.confirm_leave():
            self.navigation_cancelled.emit()
            return False
        widget = self._page_getters[page]()
        if self.indexOf(widget) < 0:
            self.addWidget(widget)
        self.page = page
        self.setCurrentWidget(widget)
        self.viewer.set_active(page is WindowPage.READ)
        self.page_changed.emit()
        if page is WindowPage.READ:
            self.viewer.pane.setFocus()
        elif page is WindowPage.PATIENTS:
            self.patients.take_focus()
        elif page is WindowPage.CORRECTIONS:
            widget.setFocus()
        return True

    def select_scan(self, scan_id: int) -> bool:
        """Make `scan_id` the active scan. Return False if it was deleted or the user cancels."""
        active_scan = self._workspace.scan
        if active_scan and active_scan.scan_id == scan_id:
            return True
        if not self.viewer.confirm_leave():
            return False
        rows = self._workspace.library.scans.list_scan_rows([scan_id])
        if rows:
            self._workspace.select_scan(rows[0])
        else:
            self._workspace.status_message.emit("That scan is no longer in the library.")
        return bool(rows)

    def open_scan(self, scan_id: int) -> None:
        """Select `scan_id` and show it on the Read page."""
        if self.select_scan(scan_id):
            self.show_page(WindowPage.READ)

    def open_active_scan(self) -> None:
        """Open the active scan or, on the Patients page, the scan that the search identifies."""
        if self.page is WindowPage.PATIENTS:
            self.patients.request_open()
        elif self._workspace.scan:
            self.show_page(WindowPage.READ)

    def focus_search(self) -> None:
        if self.show_page(WindowPage.PATIENTS):
            self.patients.focus_search()

    def show_import_queue(self) -> None:
        self.imports.tabs.setCurrentIndex(0)
        self.show_page(WindowPage.IMPORT)

    def show_review_queue(self) -> None:
        if self.show_page(WindowPage.PATIENTS):
            self.patients.show_review_queue()

    def _open_next_for_review(self, signed_id: int) -> None:
        def open_next(scan_id: int | None) -> None:
            if self.page is not WindowPage.READ or self.viewer.scan_id != signed_id:
                return  # The user has navigated since.
            if scan_id:
                self.open_scan(scan_id)
            else:
                self.show_review_queue()

        query = replace(self.patients.filters.query, text="")
        find_next = partial(self.patients.scan_list.review_queue.find_next_scan_id, signed_id, query)
        self._workspace.jobs.submit("next scan", find_next, open_next)

    def _on_selection_changed(self) -> None:
        if self.page is WindowPage.READ and self._workspace.scan is None:
            self.show_page(WindowPage.PATIENTS)

    def _open_for_correction(self, scan: ScanRow) -> None:
        if self.select_scan(scan.scan_id):
            self.show_page(WindowPage.READ)
            self.viewer.pane.show_view("Correct")
