"""`ViewerPane`, the viewer's interface to the main window: its tabs, menu actions and persistent state."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import ClassVar

from PySide6.QtCore import QByteArray, QSettings, Qt, Signal
from PySide6.QtGui import QAction, QFocusEvent, QKeySequence
from PySide6.QtWidgets import QTabBar, QWidget

from octdr_desktop.gui.identity import IdentityFormatter
from octdr_desktop.gui.jobs import JobRunner
from octdr_desktop.gui.menu_ids import MenuId
from octdr_desktop.gui.viewer.compare_page import ComparePage
from octdr_desktop.gui.viewer.controls import create_layers_menu, create_separator
from octdr_desktop.gui.viewer.correction_toolbar import KEYFRAME_STEP
from octdr_desktop.gui.viewer.cross_section_view import ZOOM_STEP, CrossSectionView
from octdr_desktop.gui.viewer.display_settings import DEFAULT_WINDOW, DisplaySettings, Viewport
from octdr_desktop.gui.viewer.laterality_buttons import LateralityButtons
from octdr_desktop.gui.viewer.map_view import MapView
from octdr_desktop.gui.viewer.painting import CanvasWidget
from octdr_desktop.gui.viewer.review_page import ReviewPage
from octdr_desktop.gui.viewer.revision_toolbar import RevisionToolbar
from octdr_desktop.gui.viewer.scan_warnings import list_scan_warnings
from octdr_desktop.gui.viewer.session import ViewerSession
from octdr_desktop.gui.viewer.summary_page import SummaryPage
from octdr_desktop.gui.viewer.trend_page import TrendPage
from octdr_desktop.gui.viewer.viewer_page import ViewerPage
from octdr_desktop.gui.widgets.basic import (
    Notice,
    Placeholder,
    create_action,
    create_hbox,
    create_stacked_layout,
    create_vbox,
)
from octdr_desktop.gui.widgets.images import copy_widget_image
from octdr_desktop.gui.widgets.messages import format_parameters_as_labels
from octdr_desktop.library import Library
from octdr_desktop.presentation.framing import get_anchor_point

VIEW_NAMES = ("Review", "Summary", "Compare", "Trend", "Correct")


class ViewerPane(QWidget):
    """Call `finish_setup` before using it. `setup_steps` does the same work in short steps."""

    scan_changed = Signal(int)
    """Emitted with a scan ID after the viewer has changed that scan in the library."""
    open_requested = Signal(int)
    """Emitted with the ID of another scan that the user wants to open."""

    GESTURES: ClassVar[dict[str, str]] = {
        "Wheel": "Step through the B-scans",
        "Ctrl+wheel": "Zoom at the pointer",
        "Drag": "Pan; with the middle button while a tool is in use",
        "Right-drag": "Window and level",
        "Double-click": "Fit the B-scan",
        "Click the map": "Go to that position",
        "Drag the grid’s centre": "Move the grid",
        "Right-click": "Copy the image",
    }

    def __init__(self, library: Library, jobs: JobRunner) -> None:
        super().__init__()
        self.session, self.display = ViewerSession(library, jobs, self), DisplaySettings(self)
        session = self.session
        self.tabs, self.revision_toolbar = QTabBar(), RevisionToolbar(session)
        self.tabs.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        for name in VIEW_NAMES:
            self.tabs.addTab(name)
        self.warning_notice, self.placeholder = Notice(tone="danger"), Placeholder()
        self._stack = create_stacked_layout(self, self.placeholder)
        self.laterality_buttons = LateralityButtons(session)
        warning_row = create_hbox(self.warning_notice, self.laterality_buttons)
        warning_row.setStretch(0, 1)
        layout = create_vbox(
            create_hbox(self.tabs, None, self.revision_toolbar), warning_row, self._stack, spacing=4
        )
        layout.setContentsMargins(8, 0, 8, 6)
        layout.setStretch(2, 1)
        self.setLayout(layout)
        self.setup_steps = self._create_pages()

    def finish_setup(self) -> None:
        for _ in self.setup_steps:
            pass

    def _create_pages(self) -> Iterator[None]:
        session = self.session
        self.review_page = ReviewPage(session, self.display)
        yield from self._add_page(self.review_page)
        self.summary_page = SummaryPage(session, self.review_page.review_point_action)
        yield from self._add_page(self.summary_page)
        self.compare_page = ComparePage(session, self.display)
        yield from self._add_page(self.compare_page)
        self.trend_page = TrendPage(session)
        yield from self._add_page(self.trend_page)
        self._pages: tuple[ViewerPage, ...] = (
            self.review_page,
            self.summary_page,
            self.compare_page,
            self.trend_page,
            self.review_page,
        )
        self._menus = self._create_menus()
        self._connect_signals()
        self._update_state()

    def _add_page(self, page: ViewerPage) -> Iterator[None]:
        """Also apply the style sheet and compute the layout, which would delay its first opening."""
        yield
        self._stack.addWidget(page)
        yield
        page.ensurePolished()
        yield
        page.sizeHint()
        yield

    def _connect_signals(self) -> None:
        session = self.session
        self.tabs.currentChanged.connect(self._on_tab_changed)
        self.review_page.show_requested.connect(self._show_review_page)
        session.opened.connect(self._take_focus)
        session.changed.connect(self._update_state)
        session.stored.connect(self.scan_changed)
        self.compare_page.open_requested.connect(self.open_requested)
        self.compare_page.show_requested.connect(partial(self.show_view, "Compare"))
        self.trend_page.open_requested.connect(self.open_requested)
        self.trend_page.open_requested.connect(lambda _: self.show_view("Review"))

    def show_scan(self, scan_id: int | None) -> None:
        """Load a scan in the background; the pane is blank meanwhile. Call `confirm_leave` first."""
        if scan_id != self.session.scan_id:
            self.session.open_scan(scan_id)

    def refresh(self) -> None:
        self.session.refresh()
        self.revision_toolbar.refresh()
        self.review_page.refresh()
        self.compare_page.refresh()
        self.trend_page.invalidate()

    def confirm_leave(self) -> bool:
        """Prompt to save or discard any unsaved changes, and return whether none remain."""
        return self.revision_toolbar.confirm_leave()

    def set_identities_hidden(self, hidden: bool) -> None:
        self.compare_page.set_identities(IdentityFormatter(hidden))

    def get_menu_actions(self) -> dict[MenuId, list[QAction]]:
        return self._menus

    def get_comparison_scan_id(self) -> int | None:
        """Return the other patient's scan that was last selected in the Compare view, if any."""
        return self.compare_page.other_patient_scan_id

    def show_view(self, name: str) -> None:
        self.tabs.setCurrentIndex(VIEW_NAMES.index(name))

    def save_state(self, settings: QSettings) -> None:
        self.display.save(settings)
        settings.setValue("reading/columns", self.review_page.column_splitter.saveState())
        settings.setValue("reading/cuts", self.review_page.section_splitter.saveState())

    def restore_state(self, settings: QSettings) -> None:
        self.display.restore(settings)
        for key, splitter in (
            ("columns", self.review_page.column_splitter),
            ("cuts", self.review_page.section_splitter),
        ):
            if isinstance(state := settings.value(f"reading/{key}"), QByteArray):
                splitter.restoreState(state)

    def _create_menus(self) -> dict[MenuId, list[QAction]]:
        display, review_page, separator = self.display, self.review_page, partial(create_separator, self)
        view_actions = [
            create_action(self, name, partial(self.show_view, name), f"Ctrl+{number}")
            for number, name in enumerate(VIEW_NAMES, 1)
        ]
        zoom_in = create_action(self, "Zoom in", partial(self._zoom_by, ZOOM_STEP))
        zoom_in.setShortcuts([QKeySequence("+"), QKeySequence("=")])
        menus = {
            MenuId.EDIT: [
                review_page.correction_toolbar.undo_action,
                review_page.correction_toolbar.redo_action,
                separator(),
                create_action(self, "Copy image", self._copy_image, "Ctrl+Shift+C"),
                self.summary_page.copy_action,
            ],
            MenuId.VIEW: [
                *view_actions,
                separator(),
                *(display.lines_toggle, display.fills_toggle, display.fluid_toggle),
                *(*display.fluid_group_toggles, display.hrf_toggle),
                create_layers_menu(display, self).menuAction(),
                display.hide_overlays_toggle,
                separator(),
                *(display.smoothing_toggle, display.vertical_section_toggle, display.true_scale_toggle),
                *(display.percentile_toggle, display.fundus_toggle, display.instrument_lines_toggle),
                zoom_in,
                create_action(self, "Zoom out", partial(self._zoom_by, 1 / ZOOM_STEP), "-"),
                create_action(self, "Reset zoom and contrast", self._reset_view, "0"),
            ],
            MenuId.SCAN: [
                *self._create_navigation_actions(),
                review_page.next_low_confidence_action,
                review_page.previous_low_confidence_action,
                review_page.review_point_action,
                separator(),
                review_page.calliper_action,
                review_page.map_panel.centre_on_fovea_action,
                review_page.map_panel.centre_on_scan_action,
                separator(),
                *self.compare_page.list_actions(),
                separator(),
                self.laterality_buttons.confirm_action,
                self.laterality_buttons.relabel_action,
            ],
            MenuId.CORRECT: [
                *review_page.correction_toolbar.list_actions(),
                separator(),
                *self.revision_toolbar.list_actions(),
            ],
        }
        for actions in menus.values():
            self.addActions(
                [
                    action
                    for action in actions
                    if action.shortcutContext() is Qt.ShortcutContext.WindowShortcut
                ]
            )
        return menus

    def _create_navigation_actions(self) -> list[QAction]:
        """Create the navigation actions.

        Lists and combo boxes use the same keys, so the shortcuts apply only while an image view has the
        focus.
        """
        step, session = self.review_page.step_bscan, self.session
        bindings: dict[str, tuple[Callable[[], object], list[str]]] = {
            "Next B-scan": (partial(step, 1), ["Down", "Right"]),
            "Previous B-scan": (partial(step, -1), ["Up", "Left"]),
            f"{KEYFRAME_STEP} B-scans forward": (partial(step, KEYFRAME_STEP), ["PgDown"]),
            f"{KEYFRAME_STEP} B-scans back": (partial(step, -KEYFRAME_STEP), ["PgUp"]),
            "Marker to the right": (lambda: session.move_to(ascan=session.ascan + 1), ["Shift+Right"]),
            "Marker to the left": (lambda: session.move_to(ascan=session.ascan - 1), ["Shift+Left"]),
            "Go to the grid’s centre": (self._move_to_anchor, ["Home"]),
        }
        actions = []
        for text, (handler, shortcuts) in bindings.items():
            actions.append(action := create_action(self, text, handler))
            action.setShortcuts([QKeySequence(shortcut) for shortcut in shortcuts])
            action.setShortcutContext(Qt.ShortcutContext.WidgetShortcut)
        for view in (*self.findChildren(CrossSectionView), *self.findChildren(MapView)):
            view.addActions(actions)
        return actions

    def _show_review_page(self) -> None:
        if self._get_current_page() is not self.review_page:
            self.show_view("Review")

    def _get_current_page(self) -> ViewerPage:
        return self._pages[self.tabs.currentIndex()]

    def _list_viewports(self) -> list[Viewport]:
        return (
            self.compare_page if self._get_current_page() is self.compare_page else self.review_page
        ).list_viewports()

    def _zoom_by(self, factor: float) -> None:
        for viewport in self._list_viewports():
            viewport.zoom_by(factor)

    def _reset_view(self) -> None:
        self.display.set_window(*DEFAULT_WINDOW)
        for viewport in self._list_viewports():
            viewport.reset_view()

    def _move_to_anchor(self) -> None:
        if scan := self.session.scan:
            self.session.move_to_map_point(get_anchor_point(scan.analysis))

    def _copy_image(self) -> None:
        """Copy the image under the pointer, or else the page's main image."""
        if self.session.scan:
            hovered = [
                canvas
                for canvas in self._get_current_page().findChildren(CanvasWidget)
                if canvas.underMouse() and canvas.isVisible()
            ]
            copy_widget_image(hovered[0] if hovered else self._get_current_page().get_main_widget())

    def _on_tab_changed(self, index: int) -> None:
        self.review_page.set_correcting(VIEW_NAMES[index] == "Correct")
        self._update_state()
        self._get_current_page().setFocus()

    def focusInEvent(self, _: QFocusEvent) -> None:
        if self.session.scan:
            self._get_current_page().setFocus()

    def _take_focus(self) -> None:
        """Focus the current page, unless the focus is in a text field or list outside the pane."""
        focus_widget = self.window().focusWidget()
        if self.session.scan and (
            focus_widget in (None, self) or not focus_widget.isVisible() or self.isAncestorOf(focus_widget)
        ):
            self._update_state()
            self._get_current_page().setFocus()

    def _update_state(self) -> None:
        session, scan = self.session, self.session.scan
        self._stack.setCurrentWidget(self._get_current_page() if scan else self.placeholder)
        if scan is None:
            self.warning_notice.set_message("")
            if session.error_message:
                self.placeholder.set_message("The scan cannot be opened", session.error_message)
            else:
                self.placeholder.set_message(
                    "", "No scan is open." if session.scan_id is None else "Opening…"
                )
            return
        if session.error_message:
            self.warning_notice.set_message(f"The measurements are not up to date. {session.error_message}")
        else:
            self.warning_notice.set_message(
                format_parameters_as_labels(" ".join(list_scan_warnings(scan.summary)))
            )
