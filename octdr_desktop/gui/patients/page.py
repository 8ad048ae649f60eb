"""The Patients page: the scan list, and a sidebar with the selected patient's preview and visits."""

from collections.abc import Callable

from PySide6.QtCore import QEvent, QObject, Qt, Signal
from PySide6.QtGui import QAction, QGuiApplication, QHideEvent, QKeyEvent, QKeySequence, QResizeEvent
from PySide6.QtWidgets import QStackedWidget, QTabBar, QWidget

from octdr_desktop.gui.patients.filters import FilterBar
from octdr_desktop.gui.patients.preview import ScanPreview
from octdr_desktop.gui.patients.scan_list import ScanList
from octdr_desktop.gui.patients.variable_values import ValueSummary
from octdr_desktop.gui.patients.visit_list import VisitList
from octdr_desktop.gui.widgets.basic import (
    Card,
    Placeholder,
    PlainLabel,
    create_action_button,
    create_button,
    create_hbox,
    create_vbox,
)
from octdr_desktop.gui.workspace import Workspace
from octdr_desktop.library import ScanQuery, ScanRow
from octdr_desktop.presentation import record_labels
from octdr_desktop.presentation.repeatability import format_change_rule, format_short_repeatability
from octdr_desktop.util.text import format_count

_SIDEBAR_WIDTH_PX = 300
_REVIEW_TAB_INDEX = 1
_MIN_LARGE_PREVIEW_HEIGHT_PX = 840
_COMMAND_MODIFIERS = (
    Qt.KeyboardModifier.ControlModifier | Qt.KeyboardModifier.AltModifier | Qt.KeyboardModifier.MetaModifier
)


class PatientsPage(QStackedWidget):
    open_requested = Signal(int)

    def __init__(
        self,
        workspace: Workspace,
        empty_placeholder: Placeholder,
        export_action: QAction,
        open_action: QAction,
    ) -> None:
        """`empty_placeholder` replaces the whole page while the library has no scans."""
        super().__init__()
        self._workspace, self._empty_placeholder = workspace, empty_placeholder
        self._is_searching = False
        self._pending_action: Callable[[], None] | None = None
        """An action that is deferred until the running search finishes."""
        self._dropped_scan: ScanRow | None = None
        """The selection before the user typed. It is restored if the search identifies the same patient."""
        self.filters, self.scan_list = FilterBar(workspace), ScanList(workspace)
        self.preview, self.visits = ScanPreview(workspace), VisitList(workspace)
        self.value_summary = ValueSummary(workspace)
        self.count_label = PlainLabel(role="muted")
        self.open_button = create_action_button("Read this scan", open_action, primary=True)
        self._no_match_placeholder = Placeholder(
            "No scan matches", "", create_button("Clear the search", self.filters.clear)
        )
        self._empty_queue_placeholder = Placeholder(
            "Nothing to review", "Every scan that matches the search and the filters is signed off."
        )
        self.mode_tabs = QTabBar(drawBase=False, expanding=False)
        self.mode_tabs.setAccessibleName("List")
        self.mode_tabs.addTab("All scans")
        self.mode_tabs.addTab("Worklist")
        self.mode_tabs.setTabToolTip(
            _REVIEW_TAB_INDEX, "Scans that are not signed off, worst change first (Ctrl+D)"
        )
        self.mode_tabs.currentChanged.connect(self._on_mode_changed)
        self._results = QStackedWidget()
        self._results.addWidget(self.scan_list)
        self._results.addWidget(self._no_match_placeholder)
        self._results.addWidget(self._empty_queue_placeholder)
        results = Card()
        results.setLayout(create_vbox(self._results, margin=3))
        self._patient_panel, self._no_patient_placeholder = (
            QWidget(),
            Placeholder("", "Select a scan to see the patient's visits."),
        )
        self._patient_panel.setLayout(
            create_vbox(
                create_vbox(self.preview, self.open_button, self.value_summary, margin=9),
                self.visits,
                6,
                spacing=0,
            )
        )
        sidebar = Card()
        sidebar.setFixedWidth(_SIDEBAR_WIDTH_PX)
        sidebar.setLayout(create_vbox(self._patient_panel, self._no_patient_placeholder, margin=1))
        self.filters.search.setMaximumWidth(420)
        search_row = create_hbox(
            self.mode_tabs,
            self.filters.search,
            4,
            self.count_label,
            None,
            create_action_button("Export table…", export_action),
        )
        search_row.setStretch(1, 3)
        self._browser = QWidget()
        self._browser.setLayout(
            create_hbox(create_vbox(search_row, self.filters, results), sidebar, margin=10, spacing=10)
        )
        self.addWidget(self._browser)
        self.addWidget(empty_placeholder)
        for widget in (self.filters.search, self.scan_list, self.visits):
            widget.installEventFilter(self)
        self.filters.search.textChanged.connect(self._drop_selection)
        self.filters.changed.connect(self._apply_filters)
        self.scan_list.results_loaded.connect(self._on_results_loaded)
        self.scan_list.selectionModel().selectionChanged.connect(self._update_count_label)
        workspace.selection_changed.connect(self._show_patient)
        workspace.identities_changed.connect(self._mask_search)
        self._show_patient()
        self._mask_search()
        self.scan_list.refresh()

    @property
    def has_search_text(self) -> bool:
        return bool(self.filters.search.text().strip())

    def request_open(self) -> None:
        """Open the selected scan or, without one, a scan of the only patient who matches the search."""
        self._run_after_search(self._open_result)

    def focus_search(self) -> None:
        """Focus the search box, and deselect a patient who does not match its text."""
        self.mode_tabs.setCurrentIndex(0)  # The worklist omits the patients who are signed off.
        self.filters.search.setFocus()
        self.filters.search.selectAll()
        key, library = self._workspace.patient_key, self._workspace.library
        if key and set(library.scans.search_ids(ScanQuery(patient_key=key))).isdisjoint(self.scan_list.ids):
            self._drop_selection()

    def show_review_queue(self) -> None:
        """Show the worklist without search text, and select its first scan."""
        self.filters.search.clear()
        self.mode_tabs.setCurrentIndex(_REVIEW_TAB_INDEX)
        self._apply_filters()
        self._run_after_search(self._select_first_scan)

    def take_focus(self) -> None:
        (self.scan_list if self.scan_list.currentIndex().isValid() else self.filters.search).setFocus()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.preview.set_large(event.size().height() >= _MIN_LARGE_PREVIEW_HEIGHT_PX)

    def hideEvent(self, _: QHideEvent) -> None:
        self._pending_action = self._dropped_scan = None

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if not self._start_search(event):
            super().keyPressEvent(event)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        """From the search box, Down and Enter go to the results; from the lists, typing starts a search."""
        if event.type() is not QEvent.Type.KeyPress or not isinstance(event, QKeyEvent):
            return False
        if watched is not self.filters.search:
            return self._start_search(event)
        if event.key() in (Qt.Key.Key_Down, Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self._run_after_search(self._select_result)
            return True
        return False

    def _start_search(self, event: QKeyEvent) -> bool:
        """Put typed or pasted text into the search box; return whether `event` was either."""
        search, text = self.filters.search, event.text().strip()
        if event.matches(QKeySequence.StandardKey.Paste):
            text = QGuiApplication.clipboard().text()
        elif not text.isprintable() or event.modifiers() & _COMMAND_MODIFIERS:
            return False
        if text:
            search.setFocus()
            search.setText(text)
            self._drop_selection()
        return bool(text)

    def _drop_selection(self) -> None:
        """Keep commands from acting on the previous patient, whose ID may even contain the typed one."""
        if self.has_search_text and self.isVisible():
            self._dropped_scan = self._workspace.scan or self._dropped_scan
            self._workspace.select_patient(None)

    def _restore_selection(self) -> None:
        scan = self._dropped_scan
        if scan and not self._workspace.scan and scan.scan_id in self._list_result_ids():
            self.scan_list.selectRow(self.scan_list.ids.index(scan.scan_id))

    def _run_after_search(self, action: Callable[[], None]) -> None:
        if self._is_searching:  # A barcode reader sends Enter before the results arrive.
            self._pending_action = action
        else:
            action()

    def _list_result_ids(self) -> list[int]:
        """Return the listed scans of the patient with the typed id, else of the only patient listed."""
        library, ids, text = self._workspace.library, self.scan_list.ids, self.filters.search.text().strip()
        exact_match = library.patients.find_patient(text)
        id_match_keys = [
            patient.key
            for patient in ([exact_match] if exact_match else library.patients.list_similar_patients(text))
        ]
        keys = id_match_keys or [scan.patient_key for scan in library.scans.list_scan_rows(ids[:1])]
        if len(keys) != 1:
            return []
        patient_scan_ids = set(library.scans.search_ids(ScanQuery(patient_key=keys[0])))
        listed_ids = [scan_id for scan_id in ids if scan_id in patient_scan_ids]
        return listed_ids if id_match_keys or listed_ids == ids else []

    def _select_result(self) -> None:
        if self.scan_list.ids:
            result_ids = self._list_result_ids()
            self.scan_list.selectRow(self.scan_list.ids.index(result_ids[0]) if result_ids else 0)
            self.scan_list.setFocus()

    def _open_result(self) -> None:
        scan = self._workspace.scan
        if scan_ids := [scan.scan_id] if scan else self._list_result_ids():
            self.open_requested.emit(scan_ids[0])
        elif self.scan_list.ids:
            self._workspace.status_message.emit("The search does not identify one patient. Select a scan.")
        else:
            self._workspace.status_message.emit("No scan matches the search.")

    def _select_first_scan(self) -> None:
        if self.scan_list.ids:
            self.scan_list.selectRow(0)
            self.scan_list.setFocus()

    def _on_mode_changed(self, index: int) -> None:
        self._is_searching, self._pending_action = True, None
        self.scan_list.set_review_mode(index == _REVIEW_TAB_INDEX)

    def _apply_filters(self) -> None:
        self._is_searching, self._pending_action = True, None
        self.scan_list.set_filter(self.filters.query)

    def _on_results_loaded(self) -> None:
        placeholder = (
            self._empty_queue_placeholder if self.scan_list.is_review_mode else self._no_match_placeholder
        )
        self._results.setCurrentWidget(self.scan_list if self.scan_list.ids else placeholder)
        was_searching, self._is_searching, scan = self._is_searching, False, self._workspace.scan
        if was_searching and self.isVisible() and scan and scan.scan_id not in self.scan_list.ids:
            self._workspace.select_patient(None)  # Otherwise commands would act on the previous patient.
        if was_searching:
            self._restore_selection()
        self._show_patient()
        self._update_count_label()
        action, self._pending_action = self._pending_action, None
        if action:
            action()

    def _update_count_label(self) -> None:
        match_count, total_count, selected_count = (
            len(self.scan_list.ids),
            self.scan_list.total_count or 0,
            len(self.scan_list.get_selected_indices()),
        )
        text = ("" if match_count == total_count else f"{match_count:,} of ") + format_count(
            total_count, "scan"
        )
        repeatability = self.scan_list.review_queue.repeatability
        if self.scan_list.is_review_mode:
            text = f"{match_count:,} to review"
            if repeatability.is_own:
                text = record_labels.join_labels(
                    text, f"repeatability {format_short_repeatability(repeatability)}"
                )
        self.count_label.setToolTip(format_change_rule(repeatability) * self.scan_list.is_review_mode)
        self.count_label.setText(
            record_labels.join_labels(text, f"{selected_count:,} selected" if selected_count > 1 else "")
        )

    def _show_patient(self) -> None:
        workspace = self._workspace
        has_patient = workspace.patient_key is not None
        self._patient_panel.setVisible(has_patient)
        self._no_patient_placeholder.setVisible(not has_patient)
        for widget in (self.preview, self.open_button):
            widget.setVisible(workspace.scan is not None)
        self.setCurrentWidget(
            self._empty_placeholder if self.scan_list.total_count == 0 and not has_patient else self._browser
        )

    def _mask_search(self) -> None:
        search = self.filters.search
        search.setEchoMode(
            search.EchoMode.Password if self._workspace.identities.hidden else search.EchoMode.Normal
        )
