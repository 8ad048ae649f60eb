"""A library of synthetic scans, and a driver for the viewer."""

import shutil
from dataclasses import replace
from datetime import date, datetime

import numpy as np
import pytest
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QWheelEvent
from PySide6.QtWidgets import QApplication, QToolButton

from octdr_desktop.domain import Eye, Geometry, Layer, Motion, Pattern, Sector, Sex
from octdr_desktop.dr_score import DrScore, LayerEvidence, LesionLoad, Sublayer
from octdr_desktop.gui.viewer.viewer_pane import ViewerPane
from octdr_desktop.library import Diagnosis, Library, Treatment, TreatmentKind
from octdr_desktop.presentation.visit_panel import VisitMetric
from octdr_desktop.synthetic import add_motion, make_cube_geometry
from tests.support.library_builder import (
    add_analysis,
    add_scan,
    build_synthetic_analysis,
    build_true_analysis,
)

NO_MODIFIER = Qt.KeyboardModifier.NoModifier


@pytest.fixture(scope="session")
def _library_template(tmp_path_factory):
    """One patient's OD at three visits and OS at the last, two matching patients, and edge-case scans."""
    directory, scan_ids = tmp_path_factory.mktemp("reading") / "library", {}
    with Library.open(directory) as library:
        patient_fields = {
            "name": "Quill, Ada",
            "birth_date": date(1961, 5, 5),
            "sex": Sex.FEMALE,
            "diagnosis": Diagnosis.NPDR,
        }
        injection = [Treatment(TreatmentKind.INJECTION, "aflibercept")]
        scan_ids["first"] = add_scan(
            library, "A1", acquired=datetime(2023, 1, 9), treatments=injection, **patient_fields
        )
        scan_ids["second"] = add_scan(
            library, "A1", acquired=datetime(2023, 6, 2), oedema_um=60, model="old", **patient_fields
        )
        scan_ids["wet"] = add_scan(library, "A1", oedema_um=150, cysts=8, hrf=6, **patient_fields)
        # The oedema is at high A-scan indices, which is temporal in a left eye.
        temporal_oedema = {"oedema_um": 200, "oedema_offset_um": (0, 1100), "oedema_radius_um": 600}
        scan_ids["fellow"] = add_scan(library, "A1", Eye.OS, **temporal_oedema, **patient_fields)
        match_fields = {"sex": Sex.FEMALE, "diagnosis": Diagnosis.PDR}
        sparse_cube = {"geometry": make_cube_geometry(21, 320, 160), "fovea_offset_um": (600, -300)}
        scan_ids["match"] = add_scan(
            library,
            "B2",
            name="Rook, Bea",
            birth_date=date(1961, 9, 9),
            seed=1,
            **sparse_cube,
            **match_fields,
        )
        scan_ids["runner-up"] = add_scan(
            library, "C3", name="Sand, Cleo", birth_date=date(1965, 1, 1), seed=2, **match_fields
        )
        raster_geometry = Geometry((5, 320, 192), 3.9, 31.0, 250.0, Pattern.LINES)
        scan_ids["raster"] = add_scan(library, "D4", geometry=raster_geometry)
        scan_ids["sizeless"] = add_scan(
            library, "E5", geometry=replace(raster_geometry, transverse_known=False)
        )

        def add_variant(name, modify):
            analysis = build_synthetic_analysis(name, name=f"{name}, Test")
            scan_ids[name] = add_analysis(library, modify(analysis, analysis.scan, analysis.segmentation))

        def add_low_confidence_regions(analysis, scan, truth):
            confidence, surfaces = truth.confidence.copy(), truth.surfaces_px.copy()
            confidence[4, 20:41] = confidence[25, 150:171] = 0.2
            surfaces[:, 10, 60:100] = np.nan
            layers = dict.fromkeys(Sublayer, LayerEvidence(0.25, 0.9))
            dr = DrScore(
                0.87, None, layers, LesionLoad(1.5, 0.25), performance="Sensitivity 90%, specificity 80%."
            )
            return replace(
                build_true_analysis(scan, replace(truth, confidence=confidence, surfaces_px=surfaces)), dr=dr
            )

        def add_lateral_motion(analysis, scan, truth):
            no_motion = Motion.create_identity(32)
            motion = replace(no_motion, lateral_px=np.where(np.arange(32) > 20, 12, 0).astype(np.int32))
            surfaces = motion.restore_map(truth.surfaces_px)
            moved = replace(analysis, scan=add_motion(scan, motion), motion=motion)
            return moved.revise(replace(truth, surfaces_px=surfaces))

        add_variant("low-confidence", add_low_confidence_regions)
        add_variant("moving", add_lateral_motion)
        add_variant(
            "unusable",
            lambda _, scan, truth: build_true_analysis(scan, replace(truth, confidence=truth.confidence / 5)),
        )
        add_variant(
            "mislabelled", lambda _, scan, truth: build_true_analysis(replace(scan, eye=Eye.OS), truth)
        )
    return directory, scan_ids


@pytest.fixture
def scan_ids(_library_template):
    return _library_template[1]


@pytest.fixture
def library(_library_template, tmp_path):
    with Library.open(shutil.copytree(_library_template[0], tmp_path / "library")) as library_copy:
        yield library_copy


class ViewerDriver:
    """Operates a `ViewerPane` with simulated mouse and keyboard input."""

    def __init__(self, qtbot, pane, jobs, scan_ids):
        self.qtbot = qtbot
        self.pane = pane
        self.jobs = jobs
        self.scan_ids = scan_ids
        self.session = pane.session

    def wait_until_idle(self):
        for _ in range(2):
            self.jobs.wait_until_idle()
            QApplication.processEvents()

    def open_scan(self, name, view="Review"):
        self.pane.show_scan(self.scan_ids[name])
        self.select_view(view)

    def select_view(self, view):
        tabs = self.pane.tabs
        index = next(tab_index for tab_index in range(tabs.count()) if tabs.tabText(tab_index) == view)
        self.qtbot.mouseClick(tabs, Qt.MouseButton.LeftButton, pos=tabs.tabRect(index).center())
        self.wait_until_idle()

    def press_key(self, key, modifier=NO_MODIFIER):
        self.qtbot.keyClick(self.pane.focusWidget(), key, modifier)
        self.wait_until_idle()

    def click_button(self, text):
        (button,) = (
            child
            for child in self.pane.findChildren(QToolButton)
            if child.isVisible() and child.text() == text
        )
        self.qtbot.mouseClick(button, Qt.MouseButton.LeftButton)
        self.wait_until_idle()

    def drag(self, widget, *points, button=Qt.MouseButton.LeftButton, modifier=NO_MODIFIER, wait=True):
        """Drag through `points`; a single point is a click."""
        points = [QPointF(point).toPoint() for point in points]
        self.qtbot.mousePress(widget, button, modifier, points[0])
        for point in points[1:]:
            self.qtbot.mouseMove(widget, point)
        self.qtbot.mouseRelease(widget, button, modifier, points[-1])
        if wait:
            self.wait_until_idle()

    def scroll_wheel(self, widget, steps, modifier=NO_MODIFIER, position=None):
        position, angle_delta = position or QPointF(100, 100), QPoint(0, round(-120 * steps))
        event = QWheelEvent(
            position,
            position,
            QPoint(),
            angle_delta,
            Qt.MouseButton.NoButton,
            modifier,
            Qt.ScrollPhase.NoScrollPhase,
            False,
        )
        QApplication.sendEvent(widget, event)
        self.wait_until_idle()

    def map_to_screen(self, column, row):
        """Map a B-scan pixel to the coordinates of the B-scan view."""
        return self.pane.review_page.bscan_view.get_transform().map(QPointF(column, row))

    def get_pixel_colour(self, widget, point):
        return widget.grab().toImage().pixelColor(point.toPoint()).getRgb()[:3]

    @property
    def visit_card(self):
        return self.pane.review_page.visit_section.card

    @property
    def cst_label(self):
        return self.visit_card.value_labels[VisitMetric.CST]

    @property
    def surfaces(self):
        return self.session.scan.corrections.segmentation.surfaces_px[:, self.session.bscan]

    @property
    def central_um(self):
        return self.session.scan.summary.thickness_um[Layer.RETINA][Sector.CS]


@pytest.fixture
def viewer(qtbot, library, jobs, scan_ids):
    pane = ViewerPane(library, jobs)
    pane.finish_setup()
    qtbot.addWidget(pane)
    pane.resize(1060, 620)
    with qtbot.waitActive(pane):
        pane.show()
        pane.activateWindow()
    yield ViewerDriver(qtbot, pane, jobs, scan_ids)
    jobs.wait_until_idle()
