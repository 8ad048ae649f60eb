"""The Compare view: selects the mode and loads the other scan, and never displays a stale one."""

from enum import StrEnum
from functools import partial

from PySide6.QtCore import QSignalBlocker, Signal
from PySide6.QtGui import QAction, QActionGroup, QShowEvent
from PySide6.QtWidgets import QMenu, QWidget

from octdr_desktop.gui.identity import IdentityFormatter
from octdr_desktop.gui.jobs import raise_if_cancelled
from octdr_desktop.gui.viewer.controls import (
    create_combo_box,
    create_divider,
    create_menu_button,
    create_overlays_menu,
    create_tool_button,
)
from octdr_desktop.gui.viewer.display_settings import DisplaySettings, Viewport
from octdr_desktop.gui.viewer.map_panel import create_quantity_combo
from octdr_desktop.gui.viewer.open_scan import OpenScan
from octdr_desktop.gui.viewer.scan_pair import PairMapImages, ScanPair
from octdr_desktop.gui.viewer.scan_picker import ScanPickerDialog
from octdr_desktop.gui.viewer.session import ViewerSession
from octdr_desktop.gui.viewer.side_by_side import SideBySideView
from octdr_desktop.gui.viewer.status_label import StatusLabel
from octdr_desktop.gui.viewer.strip_page import StripPage
from octdr_desktop.gui.viewer.viewer_page import ViewerPage
from octdr_desktop.gui.widgets.basic import (
    Notice,
    Placeholder,
    PlainLabel,
    create_action,
    create_hbox,
    create_stacked_layout,
    create_vbox,
)
from octdr_desktop.gui.widgets.messages import format_error
from octdr_desktop.library import Diagnosis, ScanRow
from octdr_desktop.library.comparison_scans import ScanRelation
from octdr_desktop.library.repeatability_setting import get_repeatability
from octdr_desktop.presentation.comparison_candidates import (
    CandidateList,
    ComparisonCandidate,
    list_candidates,
)
from octdr_desktop.presentation.quantities import QUANTITIES
from octdr_desktop.presentation.record_labels import format_diagnosis_name
from octdr_desktop.presentation.scan_comparison import list_cautions
from octdr_desktop.presentation.status_styles import CHANGE_COLOURS


class CompareMode(StrEnum):
    """The value is the label."""

    VISIT = "Earlier visit"
    STRIP = "All visits"
    BLINK = "Blink"
    BOTH_EYES = "Both eyes"
    MATCH = "Matched patient"


_SHORTCUTS = {CompareMode.STRIP: "T", CompareMode.BLINK: "K", CompareMode.BOTH_EYES: "O"}
_RELATIONS = {CompareMode.BOTH_EYES: ScanRelation.FELLOW, CompareMode.MATCH: ScanRelation.MATCH}


class ComparePage(ViewerPage):
    open_requested = Signal(int)
    show_requested = Signal()
    """Emitted when the user selects a mode, which a shortcut can do while another page is shown."""

    def __init__(self, session: ViewerSession, display: DisplaySettings) -> None:
        super().__init__(session)
        self.identities, self.mode = IdentityFormatter(), CompareMode.VISIT
        self._last_row: ScanRow | None = None
        self._match_group: Diagnosis | None = None
        self._candidates: tuple[ComparisonCandidate, ...] = ()
        self._selected_scan_ids: dict[ScanRelation, int] = {}
        self._picked_scan_id: int | None = None
        self._default_index: int | None = None
        self._user_selected_relations: set[ScanRelation] = set()
        self._candidates_key: object = None
        self._pair_key: object = None

        mode_group = QActionGroup(self)
        self.mode_actions = {
            mode: create_action(
                mode_group,
                mode.value,
                partial(self._on_mode_selected, mode),
                _SHORTCUTS.get(mode),
                checked=mode is self.mode,
            )
            for mode in CompareMode
        }
        self.scan_combo = create_combo_box("The scan to compare with")
        self.quantity_combo = create_quantity_combo()
        self.scan_combo.setSizeAdjustPolicy(self.scan_combo.SizeAdjustPolicy.AdjustToContents)
        for combo in (self.scan_combo, self.quantity_combo):
            combo.setMinimumWidth(75)  # So that the toolbar fits a narrow window.
        self.scan_combo.setPlaceholderText("Choose a scan")
        self.previous_action = create_action(
            self, "Previous comparison", partial(self._step_candidate, -1), ","
        )
        self.next_action = create_action(self, "Next comparison", partial(self._step_candidate, 1), ".")
        self.pick_action = create_action(self, "Pick any scan…", self._open_picker)
        self.open_other_action = create_action(self, "Open the other scan", self._open_other_scan)
        menu, match_groups = QMenu(self), QActionGroup(self)
        self.group_actions = {
            group: create_action(
                match_groups,
                f"Match from {format_diagnosis_name(group)}" if group else "Match from the contrasting group",
                partial(self._set_match_group, group),
                checked=group is None,
            )
            for group in (None, *Diagnosis)
        }
        menu.addActions(match_groups.actions())
        menu.addSeparator()
        menu.addActions([self.pick_action, self.open_other_action])
        self.detail_label, self.placeholder = PlainLabel(role="muted", wrap=True), Placeholder()
        self.caution_label = Notice()
        self.verdict_label = StatusLabel()
        self.side_by_side, self.strip_page = SideBySideView(session, display), StripPage(session, display)
        self._pair_widget = QWidget()
        self._stack = create_stacked_layout(self._pair_widget, self.placeholder, self.side_by_side)
        header = create_hbox(2, self.verdict_label, self.detail_label)
        header.setStretch(2, 1)
        pair_layout = create_vbox(header, self.caution_label, self._stack, spacing=4)
        pair_layout.setStretch(2, 1)
        self._pair_widget.setLayout(pair_layout)
        self._mode_stack = create_stacked_layout(self, self._pair_widget, self.strip_page)
        self._choose_button = create_menu_button("Choose", menu)
        toolbar = create_hbox(
            *map(create_tool_button, self.mode_actions.values()),
            create_divider(),
            create_tool_button(self.previous_action, icon_name="step-back"),
            self.scan_combo,
            create_tool_button(self.next_action, icon_name="step-on"),
            self._choose_button,
            None,
            self.quantity_combo,
            create_menu_button("Overlays", create_overlays_menu(display, self)),
            spacing=3,
        )
        layout = create_vbox(toolbar, self._mode_stack, spacing=4)
        layout.setStretch(1, 1)
        self.setLayout(layout)
        self.setFocusProxy(self.side_by_side)
        self.strip_page.open_requested.connect(self.open_requested)
        self.scan_combo.currentIndexChanged.connect(self._on_user_selection)
        self.quantity_combo.currentIndexChanged.connect(self.invalidate)
        self.clear()

    @property
    def relation(self) -> ScanRelation:
        return _RELATIONS.get(self.mode, ScanRelation.VISIT)

    @property
    def shows_strip(self) -> bool:
        return self.mode in (CompareMode.STRIP, CompareMode.BLINK)

    @property
    def other_patient_scan_id(self) -> int | None:
        return self._selected_scan_ids.get(ScanRelation.MATCH)

    @property
    def is_match_suggested(self) -> bool:
        """Whether the other patient's scan came from matching, not from manual selection."""
        return self.other_patient_scan_id != self._picked_scan_id

    def list_actions(self) -> list[QAction]:
        return [*self.mode_actions.values(), self.previous_action, self.next_action]

    def list_viewports(self) -> list[Viewport]:
        return [self.side_by_side.viewport, self.strip_page.viewport]

    def get_main_widget(self) -> QWidget:
        return self.strip_page if self.shows_strip else self.side_by_side

    def set_identities(self, identities: IdentityFormatter) -> None:
        self.identities = identities

    def refresh(self) -> None:
        """Reload the candidates after a change to the library."""
        self._candidates_key = None
        self.invalidate()
        self.strip_page.invalidate()

    def showEvent(self, event: QShowEvent) -> None:
        # While hidden, the other scan may have been moved to another patient.
        if self._candidates_key is None:
            self._reset_candidates()
        super().showEvent(event)

    def clear(self) -> None:
        self._selected_scan_ids, self._picked_scan_id, self._user_selected_relations = {}, None, set()
        self._reset_candidates()
        if self.session.scan is None:
            return
        last_row, row = self._last_row, self.session.scan.row
        self._last_row = row
        keeps_mode = (
            last_row is None
            or last_row.scan_id == row.scan_id
            or (last_row.patient_key == row.patient_key and self.mode is not CompareMode.MATCH)
        )
        if not keeps_mode:
            self._set_mode(CompareMode.VISIT)

    def show_scan(self, scan: OpenScan) -> None:
        if self.shows_strip:
            return
        query = (scan.row, self.relation, self._match_group, self._picked_scan_id)
        if query != self._candidates_key:
            self._candidates_key = query
            load_candidates = partial(list_candidates, self.session.library, *query)
            self.session.jobs.submit(
                (self, "list"), load_candidates, self._on_candidates_loaded, self._on_error
            )
        self._load_pair(scan)
        self.side_by_side.sync_bscans()

    def _reset_candidates(self) -> None:
        self.session.jobs.cancel((self, "list"))
        self._candidates_key = None
        self._populate_scan_combo(())
        self._show_placeholder("", "")

    def _show_placeholder(self, title: str, text: str) -> None:
        self.session.jobs.cancel((self, "pair"))
        self._pair_key = None
        self.side_by_side.clear()
        self.verdict_label.hide()
        self.detail_label.clear()
        self.caution_label.set_message("")
        self.placeholder.set_message(title, text)
        self._stack.setCurrentWidget(self.placeholder)

    def _on_error(self, error: Exception) -> None:
        pair_key = self._pair_key
        self._show_placeholder("The scans cannot be compared", format_error(error))
        self._pair_key = pair_key

    def _populate_scan_combo(self, candidates: tuple[ComparisonCandidate, ...], index: int = 0) -> None:
        self._candidates = candidates
        with QSignalBlocker(self.scan_combo):
            self.scan_combo.clear()
            self.scan_combo.addItems([candidate.label for candidate in candidates] or ["None"])
            self.scan_combo.setCurrentIndex(index)
        self.scan_combo.setEnabled(bool(candidates))
        self.open_other_action.setEnabled(bool(candidates) and index >= 0)
        for action, step in ((self.previous_action, -1), (self.next_action, 1)):
            action.setEnabled(self.shows_strip or 0 <= self._get_stepped_index(step) < len(candidates))

    def _get_stepped_index(self, step: int) -> int:
        """Visits are listed latest first, but a step back is always to an earlier one."""
        index = self.scan_combo.currentIndex()
        return 0 if index < 0 else index + (-step if self.relation is ScanRelation.VISIT else step)

    def _on_candidates_loaded(self, result: CandidateList) -> None:
        is_unchanged = (result.candidates, result.default_index) == (self._candidates, self._default_index)
        if result.candidates and is_unchanged:
            return
        self._default_index = result.default_index
        scan_ids = [candidate.row.scan_id for candidate in result.candidates]
        previous_id = self._selected_scan_ids.pop(self.relation, None)
        # The default earlier visit or fellow eye tracks library changes, as in the report.
        keeps_selection = previous_id in scan_ids and (
            self.relation is ScanRelation.MATCH or self.relation in self._user_selected_relations
        )
        index = scan_ids.index(previous_id) if previous_id and keeps_selection else result.default_index
        if index is not None:
            self._candidates = result.candidates
            self._select_candidate(index)
            return
        self._populate_scan_combo(result.candidates, -1 if scan_ids else 0)
        advice = " Other scans are in the list above." if scan_ids else ""
        if self.relation is ScanRelation.MATCH:
            advice = " Under Choose, match from another group or pick any scan."
        self._show_placeholder(f"No {self.relation.lower()}", result.reason + advice)

    def _on_user_selection(self, index: int) -> None:
        self._user_selected_relations.add(self.relation)
        self._select_candidate(index)

    def _select_candidate(self, index: int) -> None:
        self._populate_scan_combo(self._candidates, index)
        selected_row, pair = self._candidates[index].row, self.side_by_side.pair
        self._selected_scan_ids[self.relation] = selected_row.scan_id
        if pair is None or pair.scans[1].row.scan_id != selected_row.scan_id:
            self._show_placeholder("", "Opening the other scan…")
        self.invalidate()

    def _load_pair(self, scan: OpenScan) -> None:
        if not self._candidates or self.scan_combo.currentIndex() < 0:
            return
        if scan.is_stale:
            self._show_placeholder("", "Measuring…")
            return
        row = self._candidates[self.scan_combo.currentIndex()].row
        quantity = QUANTITIES[self.quantity_combo.currentIndex()]
        repeatability = get_repeatability(self.session.library)
        if (pair_key := (scan.displayed, scan.row, row, quantity, repeatability)) == self._pair_key:
            return
        self._pair_key = pair_key
        library = self.session.library
        relation = self.relation
        displayed_pair = self.side_by_side.pair

        # The displayed pair may predate a correction.
        if displayed_pair and displayed_pair.scans[0].displayed is not scan.displayed:
            self.placeholder.set_message("", "Comparing…")
            self._stack.setCurrentWidget(self.placeholder)

        def load_pair() -> tuple[ScanPair, PairMapImages]:
            pair = displayed_pair
            if (
                pair is None
                or pair.repeatability != repeatability
                or (pair.scans[0].displayed, pair.scans[0].row, pair.scans[1].row) != pair_key[:3]
            ):
                reference = (
                    pair.scans[1]
                    if pair and pair.scans[1].row == row
                    else OpenScan.load(library, row.scan_id)
                )
                raise_if_cancelled()
                pair = ScanPair.load(library, scan, reference, relation)
            return pair, pair.render_maps(quantity)

        self.session.jobs.submit((self, "pair"), load_pair, self._on_pair_loaded, self._on_error)

    def _on_pair_loaded(self, result: tuple[ScanPair, PairMapImages]) -> None:
        pair, map_images = result
        current, reference = pair.scans
        self._stack.setCurrentWidget(self.side_by_side)
        self.side_by_side.show_pair(pair, map_images)
        self.verdict_label.show_status(pair.table.verdict, CHANGE_COLOURS[pair.table.direction])
        self.verdict_label.setVisible(bool(pair.table.verdict))
        self.detail_label.setText(self._candidates[self.scan_combo.currentIndex()].detail)
        self.caution_label.set_message(
            " ".join(list_cautions(current.analysis, reference.analysis, pair.comparison))
        )

    def _on_mode_selected(self, mode: CompareMode) -> None:
        if self.session.scan is None:
            self._last_row = None  # So that the scan that is loading keeps this mode.
        earlier_scan_id = self._selected_scan_ids.get(ScanRelation.VISIT)
        if mode is self.mode is CompareMode.BLINK and self.isVisible():
            mode = CompareMode.STRIP
        elif mode is CompareMode.BLINK and self.mode is CompareMode.VISIT and earlier_scan_id:
            self.strip_page.select_scan(earlier_scan_id)
        self._set_mode(mode)
        self.show_requested.emit()
        self.setFocus()

    def _set_mode(self, mode: CompareMode) -> None:
        self.mode = mode
        self.mode_actions[mode].setChecked(True)
        self._reset_candidates()
        self.strip_page.set_blinking(mode is CompareMode.BLINK)
        self._mode_stack.setCurrentWidget(self.strip_page if self.shows_strip else self._pair_widget)
        self.setFocusProxy(self.get_main_widget())
        for widget in (self.scan_combo, self._choose_button, self.quantity_combo):
            widget.setVisible(not self.shows_strip)
        self.invalidate()

    def _set_match_group(self, group: Diagnosis | None) -> None:
        self._match_group, self._picked_scan_id = group, None
        self._selected_scan_ids.pop(ScanRelation.MATCH, None)
        self._set_mode(CompareMode.MATCH)

    def _step_candidate(self, step: int) -> None:
        if not self.isVisible():  # The report uses the selection, so it must not change while hidden.
            return
        if self.shows_strip:
            self.strip_page.select_visit(self.strip_page.selected_index + step)
        else:
            self.scan_combo.setCurrentIndex(self._get_stepped_index(step))

    def _open_picker(self) -> None:
        if self.session.scan is None:
            return
        picker = ScanPickerDialog(self, self.session, self.session.scan.row, self.identities)

        def on_accepted() -> None:
            if selected_row := picker.selected_row:
                self._picked_scan_id = self._selected_scan_ids[ScanRelation.MATCH] = selected_row.scan_id
                self._set_mode(CompareMode.MATCH)

        picker.accepted.connect(on_accepted)
        picker.open()

    def _open_other_scan(self) -> None:
        self.open_requested.emit(self._candidates[self.scan_combo.currentIndex()].row.scan_id)
