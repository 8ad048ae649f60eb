"""The main window. It assembles the pages, menus and bars, and controls start-up and shutdown."""

from collections.abc import Iterator
from concurrent.futures import Future
from functools import cached_property, partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QByteArray, QPoint, QSettings, Qt, Signal
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent, QSessionManager
from PySide6.QtWidgets import QMainWindow, QWidget

from octdr_desktop.gui.importing.metadata_dialogs import DateOrderDialog
from octdr_desktop.gui.importing.page import ImportPage
from octdr_desktop.gui.importing.queue import ImportQueue
from octdr_desktop.gui.patients.page import PatientsPage
from octdr_desktop.gui.shell.commands import WindowCommands
from octdr_desktop.gui.shell.header_bar import HeaderBar
from octdr_desktop.gui.shell.menus import MainMenus
from octdr_desktop.gui.shell.outdated_notice import OutdatedResultsNotice
from octdr_desktop.gui.shell.page_stack import PageStack
from octdr_desktop.gui.shell.pages import WindowPage
from octdr_desktop.gui.shell.preview_navigator import PreviewNavigator
from octdr_desktop.gui.shell.status_bar import StatusBar
from octdr_desktop.gui.widgets import messages
from octdr_desktop.gui.widgets.basic import Placeholder, create_action_button, create_vbox, load_icon
from octdr_desktop.gui.workspace import Workspace
from octdr_desktop.library import Library
from octdr_desktop.library.importing import DateOrderQuestion
from octdr_desktop.readers import DateOrder
from octdr_desktop.readers.registry import format_export_names

if TYPE_CHECKING:
    from octdr_desktop.gui.pacs.commands import PacsCommands
    from octdr_desktop.gui.pacs.controller import PacsController


class MainWindow(QMainWindow):
    """The window on one library.

    Call `finish_initialization` after the first paint. The caller owns `library`, and may close it once
    `closed` is emitted.
    """

    closed = Signal()
    demo_requested = Signal()

    USES_PACS = True

    def __init__(self, library: Library, settings: QSettings) -> None:
        super().__init__()
        self.setWindowTitle("octdr")  # No patient name: task bars and screen sharing expose titles.
        self.setWindowIcon(load_icon("octdr"))
        self.setAcceptDrops(True)
        self.workspace = workspace = Workspace(library, settings)
        self.queue = ImportQueue(workspace)
        self.pages = pages = PageStack(workspace)
        self.commands = WindowCommands(self, workspace, pages, self.queue.importer, lambda: self.pacs)
        self.menus = menus = MainMenus(self, workspace, pages, self.commands, uses_pacs=self.USES_PACS)
        pages.add_initial_pages(
            PatientsPage(workspace, self._create_empty_library_placeholder(), menus.export, menus.open_scan),
            ImportPage(workspace, self.queue, self.commands.can_modify_records),
        )
        self.previews = PreviewNavigator(workspace, pages, self.queue)
        self.header = HeaderBar(workspace, menus)
        self.status = StatusBar(workspace, self.queue)
        self.setStatusBar(self.status)
        body = QWidget()
        self.outdated_notice = OutdatedResultsNotice(workspace, menus.analyse_outdated)
        body.setLayout(create_vbox(self.header, self.outdated_notice, pages, spacing=0))
        self.setCentralWidget(body)
        self._is_closed = False
        self._connect_signals()
        self._restore_layout()
        pages.show_page(WindowPage.PATIENTS)

    # The PACS code is imported on first use, to keep start-up fast.
    @cached_property
    def pacs_controller(self) -> PacsController:
        from octdr_desktop.gui.pacs.controller import PacsBadge, PacsController, PacsResumeButton

        controller = PacsController(self.workspace, self.queue.importer)
        badge = PacsBadge(controller)
        badge.clicked.connect(self.menus.pacs_activity.trigger)
        self.status.insertPermanentWidget(2, badge)
        self.status.insertPermanentWidget(3, PacsResumeButton(controller))
        badge.hide()
        return controller

    @cached_property
    def pacs(self) -> PacsCommands:
        from octdr_desktop.gui.pacs.commands import PacsCommands

        return PacsCommands(self, self.workspace, self.pacs_controller)

    def finish_initialization(self) -> None:
        """Create the viewer, start the PACS service and load the models, while the window takes input."""
        self.workspace.jobs.run_steps("initialization", self._iter_initialization_steps())

    def confirm_close(self) -> bool:
        """Ask about a running import, then about unsaved corrections.

        In the reverse order, the user could discard the corrections and then cancel closing.
        """
        return self._confirm_stop_import() and self.pages.viewer.confirm_leave()

    def on_session_ending(self, manager: QSessionManager) -> None:
        """Ask about unsaved corrections at log-off, which sends no close event."""
        if not self._is_closed and manager.allowsInteraction() and not self.pages.viewer.confirm_leave():
            manager.cancel()

    def shut_down(self) -> None:
        """Save the settings and stop every thread, without prompting. Pending writes are completed."""
        if self._is_closed:
            return
        self._is_closed = True
        settings = self.workspace.settings
        settings.setValue("geometry", self.saveGeometry())
        settings.setValue("visits shown", self.menus.show_visits.isChecked())
        self.pages.patients.scan_list.save_state()
        self.pages.viewer.save_state()
        settings.sync()
        self.hide()
        if self.USES_PACS:
            self.pacs_controller.close()
        self.queue.close()
        self.workspace.close()
        self.closed.emit()

    def closeEvent(self, event: QCloseEvent) -> None:
        event.setAccepted(self._is_closed or self.confirm_close())
        if event.isAccepted():
            self.shut_down()

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if any(url.isLocalFile() for url in event.mimeData().urls()):
            # After a move action, the file manager would delete the files.
            event.setDropAction(Qt.DropAction.CopyAction)
            event.accept()

    def dropEvent(self, event: QDropEvent) -> None:
        event.setDropAction(Qt.DropAction.CopyAction)
        event.accept()
        urls = event.mimeData().urls()
        self.commands.import_paths([Path(url.toLocalFile()) for url in urls if url.isLocalFile()])

    def _iter_initialization_steps(self) -> Iterator[object]:
        yield from self.pages.viewer.iter_setup_steps()
        self.menus.add_viewer_actions(self.pages.viewer.pane.get_menu_actions())
        yield self.previews.panel
        if self.USES_PACS:
            for name in ("settings", "incoming.inbox", "service"):
                yield import_module(f"octdr_desktop.pacs.{name}")
        self.queue.load_models()
        # Another process may select a different model.
        self.workspace.library_changed.connect(self.queue.load_models)
        # The first DICOM export then need not wait for pydicom. The PACS threads start afterwards, because
        # importing that package on two threads at once can fail.
        import_reader = partial(import_module, "octdr_desktop.readers.dicom.reader")
        self.workspace.jobs.submit("DICOM reader", import_reader, self._start_pacs, self._start_pacs)

    def _start_pacs(self, _: object) -> None:
        if self.USES_PACS:
            self.pacs_controller.start()

    def _confirm_stop_import(self) -> bool:
        if not self.queue.is_busy:
            return True
        detail = (
            "Finished scans stay in the library, and no scan is stored partially. "
            "To continue, import the same files again; finished scans are skipped."
        )
        if self.USES_PACS and (
            self.pacs_controller.status.inbox_entries or self.pacs_controller.status.is_watching
        ):
            detail += " Received files and the watched folder are imported at the next start."
        return bool(messages.prompt_choice(self, "Stop the import and quit?", detail, "Stop and quit"))

    def _create_empty_library_placeholder(self) -> Placeholder:
        return Placeholder(
            "The library is empty",
            f"Drop exports anywhere in this window, or choose them.\noctdr reads {format_export_names()}.",
            create_action_button("Import a folder…", self.menus.import_directory, primary=True),
            create_action_button("Import files…", self.menus.import_files),
            create_action_button("Try the demo", self.menus.demo),
            icon_name="drop",
        )

    def _connect_signals(self) -> None:
        pages, scan_list = self.pages, self.pages.patients.scan_list
        for visit_list in (pages.patients.visits, pages.viewer.visit_list):
            visit_list.edit_requested.connect(self.commands.edit_visit)
        scan_list.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        scan_list.customContextMenuRequested.connect(self._show_context_menu)
        scan_list.selectionModel().selectionChanged.connect(self.menus.update_actions)
        pages.patients.filters.changed.connect(self.menus.update_actions)
        pages.imports.pending_count_changed.connect(self.header.set_pending_count)
        pages.page_changed.connect(self._update_header)
        pages.navigation_cancelled.connect(self._update_header)
        self.header.tabs.currentChanged.connect(lambda index: pages.show_page(WindowPage(index)))
        self.menus.demo.triggered.connect(self.demo_requested)
        self.commands.batch_started.connect(self.previews.follow_batch)
        self.queue.date_order_requested.connect(self._prompt_date_order)
        self.workspace.failed.connect(self._show_error)

    def _restore_layout(self) -> None:
        settings = self.workspace.settings
        geometry = settings.value("geometry")
        if not (isinstance(geometry, QByteArray) and self.restoreGeometry(geometry)):
            self.resize(1366, 768)
            self.setWindowState(Qt.WindowState.WindowMaximized)
        self.menus.show_visits.setChecked(bool(settings.value("visits shown", True, bool)))
        self.menus.update_visits_visibility()

    def _update_header(self) -> None:
        self.header.show_page(self.pages.page)

    def _show_context_menu(self, position: QPoint) -> None:
        self.menus.list_context_menu.popup(self.pages.patients.scan_list.viewport().mapToGlobal(position))

    def _prompt_date_order(self, question: DateOrderQuestion, future: Future[DateOrder | None]) -> None:
        if not self._is_closed:
            DateOrderDialog(self, self.workspace, question, future).open()

    def _show_error(self, error: Exception) -> None:
        messages.show_error(self, "The operation failed", error)
