"""The main window in demo mode."""

import threading
from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QSettings
from PySide6.QtWidgets import QApplication

from octdr_desktop.domain import Geometry, Scan
from octdr_desktop.gui.demo import loading
from octdr_desktop.gui.shell.main_window import MainWindow
from octdr_desktop.gui.shell.pages import WindowPage
from octdr_desktop.gui.widgets import messages
from octdr_desktop.gui.widgets.basic import Badge
from octdr_desktop.library import Library


class DemoWindow(MainWindow):
    """Imports the synthetic scans into a temporary library and opens the first one."""

    USES_PACS = False
    """Fictional patients must not be sent to an archive, nor real scans received into a temporary library."""

    def __init__(
        self, library: Library, settings: QSettings, geometry: Geometry = loading.FEATURED_GEOMETRY
    ) -> None:
        super().__init__(library, settings)
        self.setWindowTitle("octdr demo: synthetic patients")
        self.status.insertPermanentWidget(2, Badge("DEMO: NOTHING IS KEPT", "warning"))
        self.menus.demo.setEnabled(False)
        self._scan_factories = loading.build_demo_scan_factories(geometry)
        self._imported_ids: set[int] = set()
        self._first_scan_finished = threading.Event()
        self.queue.changed.connect(self._open_first_scan)
        self.queue.changed.connect(self._sign_off_imported_scans)
        self.pages.page_changed.connect(self._add_trial_table)
        self.workspace.submit_write(partial(loading.add_demo_patients, library), self._start_import)
        self.pages.show_page(WindowPage.IMPORT)

    def shut_down(self) -> None:
        self._first_scan_finished.set()
        super().shut_down()

    def _confirm_stop_import(self) -> bool:
        if all(item.label in self._scan_factories for item in self.queue.importer.list_items()):
            return True
        detail = (
            "The demo library is deleted, including the scans that you imported. Your exports are unchanged."
        )
        return bool(messages.prompt_choice(self, "Close the demo?", detail, "Close and delete"))

    def _start_import(self, _: None) -> None:
        if not self._is_closed:
            factories = {
                label: partial(self._create_later_scan, create_scan) if index else create_scan
                for index, (label, create_scan) in enumerate(self._scan_factories.items())
            }
            self.queue.importer.add_scans(factories)

    def _create_later_scan(self, create_scan: Callable[[], Scan]) -> Scan:
        """Called on the importer's thread. Reading ahead would take CPU time from the first scan."""
        self._first_scan_finished.wait()
        return create_scan()

    def _add_trial_table(self) -> None:
        if self.pages.page is WindowPage.COHORT:
            from octdr_desktop.gui.demo.trial import write_trial_table

            self.pages.page_changed.disconnect(self._add_trial_table)
            path = self.workspace.library.directory.with_name("Synthetic trial.csv")
            self.workspace.jobs.submit(
                self, partial(write_trial_table, path), self.pages.cohort.options.add_table
            )

    def _sign_off_imported_scans(self) -> None:
        ids = {
            item.scan_id for item in self.queue.items if item.scan_id and item.label in self._scan_factories
        }
        if new_ids := sorted(ids - self._imported_ids):
            self._imported_ids |= ids
            self.workspace.submit_write(
                partial(loading.sign_off_earlier_scans, self.workspace.library, new_ids)
            )

    def _open_first_scan(self) -> None:
        if self.queue.items and self.queue.items[0].stage.is_finished:
            self._first_scan_finished.set()
        if self.queue.items and (scan_id := self.queue.items[0].scan_id):
            self.queue.changed.disconnect(self._open_first_scan)
            if self.workspace.patient_key is None and not QApplication.activeModalWidget():
                self.pages.open_scan(scan_id)
