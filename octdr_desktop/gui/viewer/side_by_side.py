"""Two scans with synchronised B-scans, their maps on one colour scale, and their difference."""

from dataclasses import replace

from PySide6.QtWidgets import QBoxLayout, QWidget

from octdr_desktop.domain import FieldPoint, Layer, Sector
from octdr_desktop.gui.viewer.comparison_table import ComparisonCard
from octdr_desktop.gui.viewer.cross_section_scene import build_bscan_scene, format_bscan_offset
from octdr_desktop.gui.viewer.cross_section_view import CrossSectionView
from octdr_desktop.gui.viewer.display_settings import DisplaySettings, Viewport
from octdr_desktop.gui.viewer.headline_card import format_quality_tooltip, show_quality
from octdr_desktop.gui.viewer.map_panel import build_map_scene
from octdr_desktop.gui.viewer.map_view import MapScene, MapView
from octdr_desktop.gui.viewer.scan_pair import PairMapImages, ScanPair
from octdr_desktop.gui.viewer.session import ViewerSession
from octdr_desktop.gui.viewer.status_label import StatusLabel
from octdr_desktop.gui.widgets.basic import (
    Badge,
    ElidedLabel,
    PlainLabel,
    create_hbox,
    create_vbox,
    to_rich_text,
)
from octdr_desktop.library.comparison_scans import ScanRelation
from octdr_desktop.measurement import (
    EtdrsGrid,
    QualityVerdict,
    assess_oedema,
)
from octdr_desktop.presentation import format_date, labels
from octdr_desktop.presentation.framing import get_anchor_point, get_map_row
from octdr_desktop.presentation.map_images import MapImage
from octdr_desktop.presentation.matching_rows import find_matching_row, find_row_at_point
from octdr_desktop.presentation.quantities import format_sector_values, get_sector_unit, get_short_label
from octdr_desktop.presentation.record_labels import describe_scan_patient, join_labels
from octdr_desktop.presentation.repeatability import format_mark_legend, format_short_mark_legend
from octdr_desktop.presentation.status_styles import CHANGE_COLOURS, OEDEMA_LABELS, OedemaFinding

_OTHER_SCAN_LABELS = {
    ScanRelation.MATCH: "Other patient",
    ScanRelation.FELLOW: "Fellow eye",
    ScanRelation.VISIT: "Earlier",
}


class ScanPanel:
    """The header, the B-scan view and the map view of one of the two scans."""

    def __init__(self, display: DisplaySettings, viewport: Viewport, name: str) -> None:
        self.role_badge, self.quality_badge = Badge(), Badge()
        self.eye_label, self.patient_label = PlainLabel(role="strong"), ElidedLabel(role="muted")
        self.oedema_label = StatusLabel()
        self.bscan_view = CrossSectionView(display, viewport, f"B-scan of {name}")
        self.bscan_view.placeholder_text = "Not scanned at this distance from the fovea"
        self.map_view = MapView(display, f"Map of {name}")
        self.layout = create_vbox(
            create_hbox(
                self.role_badge,
                self.eye_label,
                self.patient_label,
                None,
                self.quality_badge,
                self.oedema_label,
                spacing=6,
            ),
            self.bscan_view,
            spacing=3,
        )
        self.layout.setStretch(1, 1)


class SideBySideView(QWidget):
    """`panels` are the open scan's and the other's. No panel shows a patient's name or ID."""

    def __init__(self, session: ViewerSession, display: DisplaySettings) -> None:
        super().__init__()
        self._session, self.viewport = session, Viewport(self)
        self.pair: ScanPair | None = None
        self.panels = (
            ScanPanel(display, self.viewport, "this scan"),
            ScanPanel(display, self.viewport, "the other scan"),
        )
        self.difference_view = MapView(display, "Difference")
        self.card, self.footnote = ComparisonCard(), PlainLabel(role="small", wrap=True)
        current, reference = self.panels
        upper = create_hbox(current.layout, reference.layout, spacing=6)
        lower = create_hbox(current.map_view, self.difference_view, self.card, reference.map_view, spacing=6)
        layout = create_vbox(upper, lower, self.footnote, spacing=4)
        self._rows = upper, lower
        for box, stretches in ((upper, (1, 1)), (lower, (5, 5, 3, 5)), (layout, (6, 5))):
            for index, stretch in enumerate(stretches):
                box.setStretch(index, stretch)
        self.setLayout(layout)
        self.setFocusProxy(current.bscan_view)
        for view in (
            current.bscan_view,
            reference.bscan_view,
            current.map_view,
            reference.map_view,
            self.difference_view,
        ):
            view.stepped.connect(lambda steps: session.move_to(session.bscan + steps))
        current.map_view.point_clicked.connect(session.move_to_map_point)
        reference.map_view.point_clicked.connect(self._on_other_map_clicked)
        self.difference_view.point_clicked.connect(self._on_difference_map_clicked)
        session.moved.connect(self.sync_bscans)

    def clear(self) -> None:
        self.pair = None
        for panel in self.panels:
            panel.bscan_view.show_scene(None)
            panel.map_view.show_scene(None)
            panel.patient_label.clear()
        self.difference_view.show_scene(None)

    def show_pair(self, pair: ScanPair, images: PairMapImages) -> None:
        if self.pair is None:
            widths, heights = zip(*(scan.framing.extent_um for scan in pair.scans), strict=True)
            self.viewport.reset_view((max(widths), max(heights)))
        self.pair = pair
        directions = QBoxLayout.Direction
        for row in self._rows:
            row.setDirection(directions.RightToLeft if pair.is_other_on_left else directions.LeftToRight)
        for index, (panel, scan, summary) in enumerate(
            zip(self.panels, pair.scans, pair.summaries, strict=True)
        ):
            role = _OTHER_SCAN_LABELS[pair.relation] if index else "This scan"
            is_other_patient = index == 1 and pair.relation is ScanRelation.MATCH
            panel.role_badge.set_message(role, "warning" if is_other_patient else "accent")
            date_text = "" if is_other_patient else format_date(scan.row.acquired)
            panel.eye_label.setText(join_labels(scan.row.eye, date_text, separator=" · "))
            panel.eye_label.setToolTip(labels.EYE_LABELS[scan.row.eye])
            panel.patient_label.setText(
                describe_scan_patient(scan.row) * (pair.relation is ScanRelation.MATCH)
            )
            panel.patient_label.setToolTip(to_rich_text(panel.patient_label.text()))
            oedema = OedemaFinding.from_assessment(assess_oedema(summary, scan.row.sex))
            panel.oedema_label.show_status(OEDEMA_LABELS[oedema.status], oedema.colours)
            panel.oedema_label.setToolTip(to_rich_text(f"{oedema.label}. {oedema.detail}"))
            show_quality(panel.quality_badge, summary.quality.verdict)
            panel.quality_badge.setToolTip(format_quality_tooltip(summary.quality))
            panel.quality_badge.setVisible(summary.quality.verdict is not QualityVerdict.GOOD)
            image, mirrored = images[1] if index else images[0], bool(index and pair.mirrored)
            scene = build_map_scene(image, scan)
            title = f"{role}{', mirrored' * mirrored} · {scene.title}"
            panel.map_view.show_scene(replace(scene, title=title, centred=True, mirrored=mirrored))
        self._show_difference(pair, images[2])
        self.card.show_table(pair.table)
        self.sync_bscans()

    def sync_bscans(self) -> None:
        """Show the current B-scan, and the other scan's B-scan at the same distance from its fovea."""
        pair = self.pair
        if pair is None or not self.isVisible():
            return
        centres = self._get_centres(pair)
        current_row = get_map_row(pair.scans[0].analysis, self._session.bscan)
        other_row = find_matching_row(*self._get_grids(pair), current_row)
        other_bscan = round(pair.scans[1].analysis.motion.restore_point(FieldPoint(other_row, 0)).bscan)
        for index, (bscan, map_row) in enumerate(
            ((self._session.bscan, current_row), (other_bscan, other_row))
        ):
            panel, scan, centre = self.panels[index], pair.scans[index], centres[index]
            is_in_field = 0 <= bscan < scan.geometry.shape[0]
            # A vertical B-scan runs from superior to inferior in both eyes.
            mirrored = bool(index and pair.mirrored) and scan.geometry.get_line(bscan).angle_degrees <= 45
            panel.bscan_view.status_text = (
                format_bscan_offset(scan, bscan, centre.bscan) if is_in_field else ""
            )
            scene = build_bscan_scene(scan, bscan, centre.ascan, mirrored) if is_in_field else None
            # The image may be copied without its header. The date could identify the patient.
            if scene and index and pair.relation is ScanRelation.MATCH:
                title = f"{_OTHER_SCAN_LABELS[pair.relation]} · {scan.row.eye} · B-scan {bscan + 1}"
                scene = replace(scene, title=f"{title} of {scan.geometry.shape[0]}{' · mirrored' * mirrored}")
            panel.bscan_view.show_scene(scene)
            panel.map_view.set_marker(FieldPoint(map_row, centre.ascan) if is_in_field else None)

    def _get_centres(self, pair: ScanPair) -> list[FieldPoint]:
        """Return each scan's grid centre; after registration, they are the same point of the retina."""
        registered = pair.comparison.registered
        is_visit = pair.relation is ScanRelation.VISIT
        summaries = (registered.second, registered.first) if registered and is_visit else pair.summaries
        summaries_and_scans = zip(summaries, pair.scans, strict=True)
        return [
            summary.grid.centre if summary.grid else get_anchor_point(scan.analysis)
            for summary, scan in summaries_and_scans
        ]

    def _get_grids(self, pair: ScanPair) -> tuple[EtdrsGrid, EtdrsGrid]:
        """Return grids on two visits' exact centres, and otherwise on the foveal rows."""
        is_visit = pair.relation is ScanRelation.VISIT
        current, reference = (
            EtdrsGrid(
                scan.geometry,
                scan.row.eye,
                centre if is_visit else replace(centre, bscan=round(centre.bscan)),
            )
            for scan, centre in zip(pair.scans, self._get_centres(pair), strict=True)
        )
        return current, reference

    def _on_other_map_clicked(self, point: FieldPoint) -> None:
        if self.pair:
            current, reference = self._get_grids(self.pair)
            self._session.move_to_map_row(find_row_at_point(reference, current, point))

    def _on_difference_map_clicked(self, point: FieldPoint) -> None:
        if self.pair:
            current, _ = self._get_grids(self.pair)
            self._session.move_to_map_row(find_row_at_point(self.pair.difference_grid, current, point))

    def _show_difference(self, pair: ScanPair, image: MapImage | None) -> None:
        self.footnote.setText("")
        differences, registered = pair.comparison.differences, pair.comparison.registered
        if image is None or differences is None:
            self.difference_view.show_scene(
                None, f"No difference is measured. {pair.comparison.rejection_reason}"
            )
            return
        quantity, is_visit = image.quantity, pair.relation is ScanRelation.VISIT
        shows_repeatability = is_visit and quantity is Layer.RETINA
        notes = [f"Difference map: {registered.registration.label.lower()}."] if registered else []
        if shows_repeatability:
            notes.append(format_short_mark_legend(pair.repeatability))
        self.footnote.setText(" ".join(notes))
        self.footnote.setToolTip(
            to_rich_text(format_mark_legend(pair.repeatability) if shows_repeatability else "")
        )
        unit_text = "" if isinstance(quantity, Layer) else f", {get_sector_unit(quantity)}"
        title = {
            ScanRelation.VISIT: f"Change since {format_date(pair.scans[1].row.acquired)}",
            ScanRelation.FELLOW: "OD − OS, drawn as OD",
            ScanRelation.MATCH: "This minus other patient",
        }[pair.relation]
        self.difference_view.show_scene(
            MapScene(
                image,
                pair.difference_grid.eye,
                f"{title} · {get_short_label(quantity)}{unit_text}",
                pair.difference_grid,
                format_sector_values(differences, quantity),
                differences.beyond_repeatability if shows_repeatability else (),
                centred=True,
                clip_to_grid=registered is None or image.scale is None,
                flag_colours={Sector.CS: CHANGE_COLOURS[pair.comparison.cst_direction].screen_text},
            )
        )
