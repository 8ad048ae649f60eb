"""The panel in which a scan can be scrolled while it is being imported."""

from dataclasses import replace

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtGui import QKeyEvent, QShowEvent
from PySide6.QtWidgets import QWidget

from octdr_desktop.domain import Surface
from octdr_desktop.domain.arrays import Pixels, find_runs
from octdr_desktop.gui import theme
from octdr_desktop.gui.viewer.bscan_slider import MarkedSlider, SliderMark
from octdr_desktop.gui.viewer.correction_toolbar import KEYFRAME_STEP
from octdr_desktop.gui.viewer.cross_section_scene import CrossSectionScene
from octdr_desktop.gui.viewer.cross_section_view import CrossSectionView
from octdr_desktop.gui.viewer.display_settings import DisplaySettings, Viewport
from octdr_desktop.gui.viewer.painting import to_qcolor
from octdr_desktop.gui.widgets.basic import Badge, ElidedLabel, PlainLabel, create_hbox, create_vbox
from octdr_desktop.gui.workspace import Workspace
from octdr_desktop.library.importing.previews import ImportPreview
from octdr_desktop.presentation import CrossSection, format_datetime, labels
from octdr_desktop.presentation.cross_section import build_bscan_section
from octdr_desktop.presentation.directions import get_bscan_labels
from octdr_desktop.presentation.framing import estimate_extent_um, estimate_grey_range, estimate_retina_rows
from octdr_desktop.presentation.record_labels import format_export_identity, join_labels

_STEPS_BY_KEY: dict[int, int] = {
    Qt.Key.Key_Down: 1,
    Qt.Key.Key_Right: 1,
    Qt.Key.Key_Up: -1,
    Qt.Key.Key_Left: -1,
    Qt.Key.Key_PageDown: KEYFRAME_STEP,
    Qt.Key.Key_PageUp: -KEYFRAME_STEP,
}


class ImportPreviewPanel(QWidget):
    """Shows one `ImportPreview` under the export's own patient and eye. It is hidden while it has none."""

    def __init__(self, workspace: Workspace, display: DisplaySettings) -> None:
        super().__init__()
        self._workspace = workspace
        self.preview: ImportPreview | None = None
        self.has_moved = False
        """Whether the user has scrolled `preview`."""
        self._grey_range: tuple[float, float] | None = None
        self._scene_key: object = None
        self.identity, self.eye = ElidedLabel(role="heading"), PlainLabel(role="heading")
        self.acquisition_time = PlainLabel(role="muted")
        self.view = CrossSectionView(display, Viewport(self), "B-scan preview")
        self.slider = MarkedSlider("Grey: read. Blue: segmented.")
        heading = create_hbox(
            self.identity,
            8,
            self.eye,
            self.acquisition_time,
            None,
            Badge("PREVIEW: NOT YET MEASURED", "accent"),
        )
        layout = create_vbox(6, heading, create_hbox(self.view, self.slider, spacing=0), spacing=4)
        layout.setStretch(2, 1)
        self.setLayout(layout)
        self.setFocusProxy(self.view)
        self.addActions(
            [display.lines_toggle, display.fills_toggle, display.fluid_toggle, display.hide_overlays_toggle]
        )
        self.view.stepped.connect(self.step_bscan)
        self.slider.moved.connect(self.move_to)
        workspace.identities_changed.connect(self.refresh)
        self.hide()

    def show_preview(self, preview: ImportPreview | None) -> None:
        if preview is not self.preview:
            self.preview, self.has_moved, self._grey_range, self._scene_key = preview, False, None, None
            self.view.show_scene(None)
        self.refresh()
        self.setVisible(preview is not None)

    def move_to(self, bscan: float) -> None:
        if preview := self.preview:
            preview.focus_bscan, self.has_moved = min(max(round(bscan), 0), len(preview.bscans) - 1), True
            self.refresh()

    def step_bscan(self, step: int) -> None:
        if self.preview:
            self.move_to(self.preview.focus_bscan + step)

    def refresh(self) -> None:
        if self.preview and self.isVisible():
            self._update_heading(self.preview)
            self._update_slider(self.preview)
            self._update_scene(self.preview)

    def showEvent(self, _: QShowEvent) -> None:
        self.refresh()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in _STEPS_BY_KEY:
            self.step_bscan(_STEPS_BY_KEY[event.key()])
        elif event.key() == Qt.Key.Key_Home and self.preview:
            self.move_to(len(self.preview.bscans) // 2)
        else:
            super().keyPressEvent(event)

    def _update_heading(self, preview: ImportPreview) -> None:
        label, is_hidden = preview.label, self._workspace.identities.hidden
        self.identity.setText(
            f"File {preview.item_id + 1}" if is_hidden else format_export_identity(label.identity)
        )
        self.eye.setText(labels.EYE_LABELS[label.eye] if label.eye else "Eye not recorded")
        timestamp = label.acquired.timestamp
        self.acquisition_time.setText(format_datetime(timestamp) if timestamp else "")

    def _update_slider(self, preview: ImportPreview) -> None:
        marks = [
            SliderMark(start, stop, to_qcolor(colour, 0.6))
            for entries, colour in ((preview.bscans, theme.FAINT), (preview.segmentations, theme.ACCENT))
            for start, stop in find_runs(np.array([entry is not None for entry in entries]))
        ]
        self.slider.set_marks(len(preview.bscans), marks)
        self.slider.set_bscan(preview.focus_bscan)

    def _update_scene(self, preview: ImportPreview) -> None:
        bscan, geometry, eye = preview.focus_bscan, preview.geometry, preview.label.eye
        pixels, segmented = preview.bscans[bscan], preview.segmentations[bscan]
        if (key := (bscan, eye, pixels is None, segmented is None)) == self._scene_key:
            return
        self._scene_key, position_text = key, f"B-scan {bscan + 1} of {len(preview.bscans)}"
        if pixels is None:
            self.view.placeholder_text = f"Reading {position_text}…"
            self.view.show_scene(None)
            return
        if self._grey_range is None:
            self._grey_range = estimate_grey_range(pixels[None])
            self.view.viewport.reset_view(estimate_extent_um(pixels, geometry))
        section = _build_unsegmented_section(pixels)
        if segmented:  # Vessels are removed from the HRF only once all B-scans are segmented.
            section = replace(build_bscan_section(pixels, *segmented), hrf=section.hrf)
        self.view.status_text = "provisional overlays" if segmented else "not yet segmented"
        self.view.show_scene(
            CrossSectionScene(
                section,
                bscan,
                geometry.lateral_um,
                geometry.axial_um,
                geometry.transverse_known,
                (pixels.shape[1] / 2, estimate_retina_rows(pixels)[0]),
                get_bscan_labels(geometry, eye, bscan) if eye else ("", ""),
                join_labels(eye or "", position_text, separator=" · "),
                self._grey_range,
                has_scale=False,
                is_provisional=True,
            )
        )


def _build_unsegmented_section(pixels: Pixels) -> CrossSection:
    empty_mask, surfaces_px = np.zeros(pixels.shape, bool), np.full((len(Surface), pixels.shape[1]), np.nan)
    return CrossSection(pixels, surfaces_px, empty_mask, empty_mask, empty_mask[0])
