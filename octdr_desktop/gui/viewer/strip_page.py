"""The strip of all visits at one registered position, with one visit enlarged or two blinking."""

import math
from functools import partial

from PySide6.QtCore import QSignalBlocker, QTimer, Signal
from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QWidget

from octdr_desktop.domain import FieldPoint, Layer
from octdr_desktop.gui.viewer.cross_section_view import CrossSectionView
from octdr_desktop.gui.viewer.display_settings import DisplaySettings, Viewport
from octdr_desktop.gui.viewer.map_view import MapScene, MapView
from octdr_desktop.gui.viewer.open_scan import OpenScan
from octdr_desktop.gui.viewer.session import ViewerSession
from octdr_desktop.gui.viewer.status_label import StatusLabel
from octdr_desktop.gui.viewer.strip_loader import StripLoader, StripReference, StripSection
from octdr_desktop.gui.viewer.strip_tiles import LOADING_TEXT, StripTiles
from octdr_desktop.gui.viewer.viewer_page import ViewerPage
from octdr_desktop.gui.widgets.basic import (
    ElidedLabel,
    Placeholder,
    PlainLabel,
    create_hbox,
    create_stacked_layout,
    create_vbox,
    to_rich_text,
)
from octdr_desktop.gui.widgets.messages import format_error
from octdr_desktop.library import Library
from octdr_desktop.measurement import QualityVerdict
from octdr_desktop.presentation import format_date, labels
from octdr_desktop.presentation.framing import has_map
from octdr_desktop.presentation.quantities import format_sector_values
from octdr_desktop.presentation.record_labels import join_labels
from octdr_desktop.presentation.visit_strip import StripVisit, VisitImages, load_strip_visits

BLINK_INTERVAL_MS = 600


class StripPage(ViewerPage):
    open_requested = Signal(int)

    def __init__(self, session: ViewerSession, display: DisplaySettings) -> None:
        super().__init__(session)
        self.viewport, self.loader = Viewport(self), StripLoader(session.library, session.jobs, self)
        self.visits: tuple[StripVisit, ...] = ()
        self.selected_index = self._open_index = 0
        self._selected_scan_id: int | None = None
        self._reference: StripReference | None = None
        self._is_blinking = self._shows_partner = False
        self._map_key: object = None
        self.blink_timer = QTimer(self, interval=BLINK_INTERVAL_MS)
        self.title_label, self.detail_label = PlainLabel(role="heading"), ElidedLabel(role="muted")
        self.title_label.setMinimumWidth(140)
        self.oedema_label = StatusLabel()
        self.bscan_view = CrossSectionView(display, self.viewport, "B-scan of the selected visit")
        self.map_view = MapView(display, "Map of the selected visit")
        self.tiles, self.placeholder, self._content = (
            StripTiles(display, self.viewport),
            Placeholder(),
            QWidget(),
        )
        views = create_hbox(self.bscan_view, self.map_view, spacing=6)
        layout = create_vbox(
            create_hbox(2, self.title_label, self.detail_label, None, self.oedema_label),
            views,
            self.tiles,
            self.tiles.scroll_bar,
            spacing=4,
        )
        for box, index, stretch in ((views, 0, 5), (views, 1, 2), (layout, 1, 2), (layout, 2, 1)):
            box.setStretch(index, stretch)
        self._content.setLayout(layout)
        self._stack = create_stacked_layout(self, self.placeholder, self._content)
        self.setLayout(self._stack)
        self.setFocusProxy(self.bscan_view)
        for view in (self.bscan_view, self.map_view, self.tiles):
            view.stepped.connect(lambda steps: session.move_to(session.bscan + steps))
        self.map_view.point_clicked.connect(self._on_map_clicked)
        self.tiles.clicked.connect(self.select_visit)
        self.tiles.double_clicked.connect(
            lambda index: self.open_requested.emit(self.visits[index].row.scan_id)
        )
        self.tiles.scrolled.connect(self._request_sections)
        session.moved.connect(self._request_sections)
        self.loader.changed.connect(self._show_sections)
        self.blink_timer.timeout.connect(self._swap_visits)

    @property
    def blink_indices(self) -> tuple[int, int]:
        """The selected visit and the open scan; if that is selected, it and the adjacent visit."""
        open_index = self._open_index
        if self.selected_index != open_index:
            return self.selected_index, open_index
        return open_index, open_index - 1 if open_index else 1

    @property
    def displayed_index(self) -> int:
        return self.blink_indices[self._shows_partner]

    def clear(self) -> None:
        self._selected_scan_id = None
        self._show_placeholder("", "")

    def show_scan(self, scan: OpenScan) -> None:
        if self._reference and self._reference.scan.displayed is not scan.displayed:
            self._show_placeholder("", LOADING_TEXT)
        if not has_map(scan.geometry):
            self._show_placeholder(
                "No strip", "Visits are registered with a cube scan. Open a cube of this eye."
            )
        elif scan.is_stale:
            self._show_placeholder("", "Measuring…")
        else:
            load = partial(
                _load_visits, self.session.library, scan, self._selected_scan_id, self.visits, self._reference
            )
            self.session.jobs.submit(self, load, self._on_visits_loaded, self._on_error)

    def select_scan(self, scan_id: int) -> None:
        """Select a scan of this eye, and add it to the strip if another scan stands for its day."""
        scan_ids = [visit.row.scan_id for visit in self.visits]
        if scan_id in scan_ids:
            self.select_visit(scan_ids.index(scan_id))
        else:
            self._selected_scan_id = scan_id
            self.invalidate()

    def select_visit(self, index: int) -> None:
        if 0 <= index < len(self.visits):
            is_switch = index != self.selected_index
            self.selected_index, self._shows_partner = index, False
            self._selected_scan_id = self.visits[index].row.scan_id
            self._show_sections()
            with QSignalBlocker(self.tiles):
                self.tiles.scroll_to_visit(index)
            if is_switch and index in self.loader.sections:
                self.repaint()  # Before the jobs for the next visits compete for the GIL.
            self._request_sections()
            self._update_timer()

    def set_blinking(self, is_blinking: bool) -> None:
        self._is_blinking = is_blinking
        self.select_visit(self.selected_index)

    def showEvent(self, event: QShowEvent) -> None:
        if self._needs_update:  # While hidden, a visit may have been moved to another patient.
            self.placeholder.set_message("", LOADING_TEXT)
            self._stack.setCurrentWidget(self.placeholder)
        super().showEvent(event)
        self.select_visit(self.selected_index)

    def hideEvent(self, _: QHideEvent) -> None:
        self.blink_timer.stop()
        self.loader.request_sections((), self.session.bscan)

    def _show_placeholder(self, title: str, text: str) -> None:
        self.session.jobs.cancel(self)
        self.visits, self._reference, self._map_key = (), None, None
        self.loader.reset()
        self.tiles.show_visits((), -1)
        self.bscan_view.show_scene(None)
        self.map_view.show_scene(None)
        self.placeholder.set_message(title, text)
        self._stack.setCurrentWidget(self.placeholder)
        self._update_timer()

    def _on_error(self, error: Exception) -> None:
        self._show_placeholder("The visits cannot be shown", format_error(error))

    def _on_visits_loaded(self, result: tuple[tuple[StripVisit, ...], StripReference]) -> None:
        visits, reference = result
        if len(visits) < 2:
            self._show_placeholder("No other visit", "The library has scans of this eye from one day only.")
            return
        scan_ids = [visit.row.scan_id for visit in visits]
        self.visits, self._open_index = visits, scan_ids.index(reference.scan.row.scan_id)
        if reference is not self._reference:
            self._reference = reference
            self.loader.reset([visit.row for visit in visits], reference)
            width_um, height_um = reference.scan.framing.extent_um
            self.viewport.reset_view((width_um, height_um + 2 * reference.raised_um))
        selected_id = self._selected_scan_id
        self.selected_index = scan_ids.index(selected_id) if selected_id in scan_ids else self._open_index
        self.tiles.show_visits(visits, self._open_index)
        self._stack.setCurrentWidget(self._content)
        self.select_visit(self.selected_index)

    def _update_timer(self) -> None:
        if self._is_blinking and self.visits and self.isVisible():
            self.blink_timer.start()
        else:
            self.blink_timer.stop()

    def _swap_visits(self) -> None:
        self._shows_partner = not self._shows_partner
        self._show_sections()

    def _request_sections(self) -> None:
        if self.visits and self.isVisible():
            index = self.selected_index
            visible = sorted(self.tiles.list_visible_indices(), key=lambda other: abs(other - index))
            indices = [*self.blink_indices, index - 1, index + 1, *visible]
            self.loader.request_sections(indices, self.session.bscan)

    def _show_sections(self) -> None:
        if not self.visits:
            return
        index, visit = self.displayed_index, self.visits[self.displayed_index]
        section = self.loader.sections.get(index, StripSection(None, LOADING_TEXT))
        title, quality = f"{visit.row.eye} · {format_date(visit.row.acquired)}", visit.summary.quality.verdict
        self.title_label.setText(title)
        self.detail_label.setText(
            join_labels(
                visit.cst_text,
                visit.acuity_text,
                visit.format_injection(),
                "" if quality is QualityVerdict.GOOD else labels.format_quality(quality),
            )
        )
        oedema = visit.oedema
        self.oedema_label.show_status(oedema.label, oedema.colours)
        self.oedema_label.setToolTip(to_rich_text(oedema.detail))
        self.bscan_view.status_text = self.bscan_view.placeholder_text = section.text
        if section.scene is None or section.scene is not self.bscan_view.scene:
            self.bscan_view.show_scene(section.scene)
        images = self.loader.images.get(index)
        if (map_key := (visit.row, images)) != self._map_key:
            self._map_key = map_key
            self.map_view.show_scene(_build_map_scene(visit, images, title))
        self.map_view.set_marker(section.marker)
        marked_indices = self.blink_indices if self._is_blinking else (index,)
        self.tiles.show_sections(self.loader.sections, index, marked_indices)

    def _on_map_clicked(self, point: FieldPoint) -> None:
        images = self.loader.images.get(self.displayed_index)
        if self.displayed_index == self._open_index:
            self.session.move_to_map_point(point)
        elif isinstance(images, VisitImages) and images.registration:
            self.session.move_to_map_point(images.registration.invert().map_point(point))


def _load_visits(
    library: Library,
    scan: OpenScan,
    extra_scan_id: int | None,
    previous_visits: tuple[StripVisit, ...],
    previous_reference: StripReference | None,
) -> tuple[tuple[StripVisit, ...], StripReference]:
    """Load the captions. `previous_reference` is returned if the same results are still displayed."""
    visits = load_strip_visits(library, scan.row, scan.summary, extra_scan_id)
    analysis_ids = [[visit.row.analysis_id for visit in items] for items in (visits, previous_visits)]
    if previous_reference and analysis_ids[0] == analysis_ids[1]:
        return visits, previous_reference
    maxima_um = {
        visit.row.scan_id: max(
            filter(math.isfinite, visit.summary.thickness_um[Layer.RETINA].values()), default=0
        )
        for visit in visits
    }
    open_um = maxima_um[scan.row.scan_id]
    return visits, StripReference.from_scan(scan, (max(maxima_um.values()) - open_um) / 2 if open_um else 0)


def _build_map_scene(visit: StripVisit, images: VisitImages | str | None, title: str) -> MapScene | None:
    if not isinstance(images, VisitImages):
        return None
    sector_texts = format_sector_values(visit.summary, Layer.RETINA)
    title = f"{title} · {images.map_title}"
    return MapScene(images.map_image, visit.row.eye, title, images.grid, sector_texts, centred=True)
