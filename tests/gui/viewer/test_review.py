"""The Review and Summary views."""

import gc
import threading
import weakref
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QApplication, QCheckBox

from octdr_desktop.domain import AcquisitionTime, FieldPoint, Identity, Layer, Sector, Sex, Surface
from octdr_desktop.domain.motion import BscanStatus
from octdr_desktop.gui.viewer.viewer_pane import ViewerPane
from octdr_desktop.measurement import GridPlacement, ThicknessMethod, measure
from octdr_desktop.presentation import THICKNESS_SCALES
from octdr_desktop.presentation.framing import get_map_row
from octdr_desktop.presentation.quantities import QUANTITIES
from octdr_desktop.reports.content import Examination
from octdr_desktop.reports.pdf.bscan_panel import build_horizontal_panel
from octdr_desktop.reports.report import make_report
from octdr_desktop.synthetic import EyeSpec, make_cube_geometry
from tests.support.library_builder import (
    ACQUISITION_TIME,
    add_analysis,
    build_synthetic_analysis,
    build_true_analysis,
    get_cached_eye,
)
from tests.support.pdf_reading import read_pages
from tests.support.reordering import reorder_scan, reorder_segmentation, simulate_jump, simulate_overwrite

Key, Modifier = Qt.Key, Qt.KeyboardModifier


def test_scan_opens_at_its_fovea_with_its_stored_metrics(viewer, library, scan_ids):
    viewer.open_scan("wet")
    review, row = viewer.pane.review_page, library.scans.get_scan_row(scan_ids["wet"])
    assert viewer.session.bscan in (15, 16)
    assert review.bscan_view.scene.title == f"OD · 25 Mar 2024 · B-scan {viewer.session.bscan + 1} of 32"
    assert viewer.cst_label.text() == f"{row.central_um:.0f} µm"
    assert viewer.visit_card.status_label.text() == "Centre-involved oedema"
    assert review.map_panel.view.scene.sector_texts[Sector.CS] == f"{row.central_um:.0f}"
    assert viewer.pane.minimumSizeHint().width() < 900


def test_superseded_load_is_never_displayed(viewer, library, scan_ids, monkeypatch):
    viewer.open_scan("first")
    started, release, load = threading.Event(), threading.Event(), library.load_analysis
    monkeypatch.setattr(library, "load_analysis", lambda *a: (started.set(), release.wait(20), load(*a))[-1])
    opened_ids = []
    viewer.session.opened.connect(
        lambda: opened_ids.append(viewer.session.scan and viewer.session.scan.row.scan_id)
    )
    viewer.pane.show_scan(scan_ids["wet"])
    assert viewer.pane.review_page.bscan_view.scene is None and not viewer.pane.review_page.isVisible()
    started.wait(20)
    viewer.pane.show_scan(scan_ids["match"])
    release.set()
    viewer.wait_until_idle()
    assert opened_ids == [None, None, scan_ids["match"]]
    assert viewer.pane.review_page.map_panel.view.scene.image.geometry.shape[0] == 21


def test_keys_and_wheel_step_through_bscans_and_clamp_at_the_ends(viewer):
    viewer.open_scan("wet")
    start, view = viewer.session.bscan, viewer.pane.review_page.bscan_view
    for key, offset in ((Key.Key_Down, 1), (Key.Key_PageDown, 6), (Key.Key_Left, 5), (Key.Key_Home, 0)):
        viewer.press_key(key)
        assert viewer.session.bscan == start + offset
    viewer.scroll_wheel(view, 0.5)
    viewer.scroll_wheel(view, 0.5)
    assert view.scene.key == start + 1
    viewer.scroll_wheel(view, -99)
    assert np.array_equal(view.scene.section.pixels, viewer.session.scan.analysis.scan.pixels[0])


def test_zoom_is_anchored_at_the_pointer_and_double_click_resets_it(viewer, qtbot):
    viewer.open_scan("wet")
    view, before = viewer.pane.review_page.bscan_view, viewer.map_to_screen(60, 150)
    viewer.scroll_wheel(view, -3, Modifier.ControlModifier, before)
    assert (
        view.viewport.zoom == pytest.approx(1.25**3)
        and (viewer.map_to_screen(60, 150) - before).manhattanLength() < 0.01
    )
    viewer.drag(view, QPointF(300, 200), QPointF(340, 220))
    assert (viewer.map_to_screen(60, 150) - before - QPointF(40, 20)).manhattanLength() < 0.01
    qtbot.mouseDClick(view, Qt.MouseButton.LeftButton)
    assert viewer.map_to_screen(60, 150) == before


def test_fluid_overlay_is_aligned_and_each_toggle_hides_it(viewer):
    viewer.open_scan("wet")
    view, fluid = viewer.pane.review_page.bscan_view, viewer.session.scan.analysis.segmentation.fluid
    viewer.session.move_to(np.bincount(fluid.get_voxel_coordinates()[0]).argmax())
    viewer.press_key(Key.Key_L)
    mask = view.scene.section.fluid
    column = mask.sum(axis=0).argmax()
    fluid_point = viewer.map_to_screen(column + 0.5, np.flatnonzero(mask[:, column])[3] + 0.5)

    def get_blue_excess():
        red, _, blue = viewer.get_pixel_colour(view, fluid_point)
        return blue - red

    assert get_blue_excess() > 60
    for key in (Key.Key_H, Key.Key_U):
        viewer.press_key(key)
        assert get_blue_excess() == 0
        viewer.press_key(key)
    viewer.pane.display.set_opacity(1)
    assert get_blue_excess() > 130


def test_right_drag_changes_the_window_and_smoothing_reduces_speckle(viewer):
    viewer.open_scan("first")
    view = viewer.pane.review_page.bscan_view
    choroid = viewer.map_to_screen(96, viewer.surfaces[Surface.BM, 96] + 10)
    grey, raw = viewer.get_pixel_colour(view, choroid)[0], view.scene.section.pixels
    viewer.drag(view, QPointF(300, 300), QPointF(300, 220), button=Qt.MouseButton.RightButton)
    assert viewer.get_pixel_colour(view, choroid)[0] == pytest.approx(grey + 40, abs=2)
    viewer.click_button("Smooth")
    assert (
        view.scene.title.endswith("smoothed") and view.scene.section.pixels[:20].std() < 0.8 * raw[:20].std()
    )
    viewer.click_button("Smooth")
    assert np.array_equal(view.scene.section.pixels, raw)


@pytest.mark.parametrize(("name", "expected_um"), [("raster", np.hypot(310, 390)), ("sizeless", 390)])
def test_calliper_uses_the_spacing_and_measures_only_depth_if_width_is_unknown(viewer, name, expected_um):
    viewer.open_scan(name)
    review = viewer.pane.review_page
    viewer.press_key(Key.Key_C)
    viewer.drag(review.bscan_view, viewer.map_to_screen(90, 100), viewer.map_to_screen(100, 200))
    assert review.calliper.compute_lengths_um(review.bscan_view) == pytest.approx([expected_um], abs=8)
    viewer.press_key(Key.Key_Down)
    assert review.calliper.compute_lengths_um(review.bscan_view) == []


def test_nasal_and_temporal_sides_depend_on_laterality(viewer):
    viewer.open_scan("first")
    assert viewer.pane.review_page.bscan_view.scene.orientation_labels == ("T", "N")
    viewer.open_scan("fellow")
    view = viewer.pane.review_page.map_panel.view
    assert viewer.pane.review_page.bscan_view.scene.orientation_labels == ("N", "T")
    assert int(view.scene.sector_texts[Sector.TI]) > int(view.scene.sector_texts[Sector.NI]) + 80
    point = view.scene.grid.get_point_at(1100, 450)
    thickness_um = viewer.session.scan.analysis.measurements.maps.thickness_um[Layer.RETINA]
    expected = THICKNESS_SCALES[Layer.RETINA].get_colour(thickness_um[round(point.bscan), round(point.ascan)])
    assert view.map_to_widget(point).x() > view.get_field_rect().center().x()
    assert viewer.get_pixel_colour(view, view.map_to_widget(point)) == pytest.approx(expected, abs=40)


def test_map_and_sections_are_synchronised_with_motion_correction(viewer):
    viewer.open_scan("moving")
    review = viewer.pane.review_page
    viewer.press_key(Key.Key_V)
    viewer.drag(review.map_panel.view, review.map_panel.view.map_to_widget(FieldPoint(26, 40)))
    assert (review.bscan_view.scene.key, review.bscan_view.marker_column) == (26, pytest.approx(52.5, abs=1))
    viewer.drag(review.bscan_view, viewer.map_to_screen(112.5, 100))
    assert viewer.session.ascan == 100
    pixels = viewer.session.scan.analysis.scan.pixels
    assert np.array_equal(
        review.vertical_view.scene.section.pixels[:, [3, 26]].T, pixels[[3, 26], :, [100, 112]]
    )
    viewer.drag(review.vertical_view, review.vertical_view.get_transform().map(QPointF(7.5, 150)))
    assert review.bscan_view.scene.key == 7


def test_shortcut_cycles_through_low_confidence_regions(viewer):
    viewer.open_scan("low-confidence")
    positions = []
    for modifier in (Modifier.NoModifier,) * 3 + (Modifier.ShiftModifier,):
        viewer.press_key(Key.Key_D, modifier)
        positions.append((viewer.session.bscan, viewer.session.ascan))
    assert positions == [(25, 160), (4, 30), (25, 160), (4, 30)]
    viewer.open_scan("first")
    assert not viewer.pane.review_page.next_low_confidence_action.isEnabled()


def test_dragging_the_grid_updates_metrics_immediately_as_one_undo_step(viewer, library, scan_ids):
    viewer.open_scan("first")
    review, before = viewer.pane.review_page, viewer.central_um
    view, grid = review.map_panel.view, review.map_panel.view.scene.grid
    path = [view.map_to_widget(grid.get_point_at(right_um, 0)) for right_um in (0, 500, 1000)]
    viewer.drag(view, *path, wait=False)
    assert viewer.session.scan.summary.grid.centre.ascan == pytest.approx(
        grid.get_point_at(1000, 0).ascan, abs=1
    )
    assert viewer.central_um > before + 40 and viewer.cst_label.text() == f"{viewer.central_um:.0f} µm"
    viewer.press_key(Key.Key_Z, Modifier.ControlModifier)
    assert viewer.central_um == pytest.approx(before) and not viewer.session.scan.has_unsaved_changes
    review.correction_toolbar.redo_action.trigger()
    viewer.press_key(Key.Key_S, Modifier.ControlModifier)
    row = library.scans.get_scan_row(scan_ids["first"])
    assert (row.placement, row.corrected, row.central_um) == (GridPlacement.USER, False, viewer.central_um)


def test_every_quantity_has_a_map_with_sector_values(viewer):
    viewer.open_scan("wet")
    panel, summary = viewer.pane.review_page.map_panel, viewer.session.scan.summary
    central_values = {}
    for index in range(panel.quantity_combo.count()):
        panel.quantity_combo.setCurrentIndex(index)
        viewer.wait_until_idle()
        central_values[panel.quantity_combo.currentText()] = float(panel.view.scene.sector_texts[Sector.CS])
    assert central_values["INL"] == round(summary.thickness_um[Layer.INL][Sector.CS])
    assert (
        central_values["Fluid"] == pytest.approx(summary.fluid_nl[Sector.CS], abs=0.5)
        and len(central_values) == len(QUANTITIES)
        and {"IRF", "SRF", "PED", "EZ loss"} < set(central_values)
    )


def test_summary_shows_the_dr_score_evidence_or_withheld_reason(viewer):
    viewer.open_scan("low-confidence", "Summary")
    card = viewer.pane.summary_page.score_card
    assert (card.value_label.text(), card.performance_label.text()) == (
        "0.87",
        "Sensitivity 90%, specificity 80%.",
    )
    assert not card.bars.isVisible() and not card.lesions_label.isVisible()
    viewer.click_button("Details")
    assert len(card.bars.layers) == 12 and card.bars.isVisible() and "1.50%" in card.lesions_label.text()
    viewer.open_scan("first", "Summary")
    assert (card.value_label.text(), card.reason_label.text(), card.bars.isVisible()) == (
        "Withheld",
        "Not scored.",
        False,
    )


def test_the_table_copies_numbers_with_headings_and_leaves_withheld_cells_empty(viewer, qtbot):
    viewer.open_scan("mislabelled", "Summary")
    assert viewer.pane.warning_notice.isVisible() and viewer.pane.warning_notice.text().startswith(
        "Check the eye"
    )
    viewer.click_button("Copy")
    lines = [line.split("\t") for line in QGuiApplication.clipboard().text().splitlines()]
    assert lines[0] == ["OS 25 Mar 2024", *Sector, "Total"]
    assert float(lines[1][1]) == pytest.approx(viewer.central_um, abs=0.01) and lines[1][3] == ""
    table = viewer.pane.summary_page.table
    assert table.item(0, 2).text() == "–"
    table.setCurrentCell(2, 1)
    qtbot.keyClick(table, Key.Key_C, Modifier.ControlModifier)
    assert QGuiApplication.clipboard().text() == f"OS 25 Mar 2024\tSI\nILM–RPE, µm\t{lines[3][2]}\n"


def test_another_thickness_method_is_measured_and_can_be_saved(viewer, library, scan_ids):
    viewer.open_scan("wet", "Summary")
    nearest = viewer.session.scan.summary.thickness_um[Layer.ONL_IS][Sector.SI]
    viewer.qtbot.keyClicks(viewer.pane.summary_page.method_combo, "Along")
    viewer.wait_until_idle()
    assert viewer.session.scan.summary.thickness_um[Layer.ONL_IS][Sector.SI] > nearest
    viewer.qtbot.mouseClick(viewer.pane.revision_toolbar.save_button, Qt.MouseButton.LeftButton)
    viewer.wait_until_idle()
    assert library.scans.get_scan_row(scan_ids["wet"]).method is ThicknessMethod.A_SCAN


def test_unusable_scan_and_raster_show_no_unmeasured_values(viewer):
    viewer.open_scan("unusable")
    review = viewer.pane.review_page
    assert viewer.pane.warning_notice.text().startswith("Unusable scan")
    assert {viewer.cst_label.text(), *review.map_panel.view.scene.sector_texts.values()} == {"–"}
    viewer.press_key(Key.Key_V)
    viewer.open_scan("sizeless")
    assert (
        review.line_card.title_label.text() == "LINE 3, MEAN, ILM–BM" and not review.vertical_view.isVisible()
    )
    viewer.open_scan("raster")
    viewer.press_key(Key.Key_Up)
    assert (
        review.line_card.central_label.text() == f"{viewer.session.scan.summary.lines[1].central_um:.0f} µm"
    )
    assert viewer.visit_card.other_values_label.text().startswith("Line 2: IRF 0")
    assert review.line_card.isVisible() and viewer.visit_card.status_label.text() == "No oedema"


def test_every_view_of_every_scan_can_be_drawn_and_copied(viewer, scan_ids):
    for name in ("raster", "sizeless", "unusable", "mislabelled"):
        for view in ("Summary", "Compare", "Trend", "Correct", "Review"):
            viewer.open_scan(name, view)
            viewer.pane.grab()
    viewer.press_key(Key.Key_C, Modifier.ControlModifier | Modifier.ShiftModifier)
    assert QGuiApplication.clipboard().image().size() == viewer.pane.review_page.bscan_view.grab().size()
    QGuiApplication.clipboard().clear()


def test_map_and_bscan_are_synchronised_across_repeated_bscans(viewer, library, scan_ids):
    analysis, index = build_synthetic_analysis("repeats"), np.arange(32, dtype=np.int32)
    source = np.where(index < 8, index, index - 3)  # B-scans 8 to 10 repeat 5 to 7.
    status = np.where((index >= 8) & (index < 11), BscanStatus.REPEATED, BscanStatus.USED).astype(np.int32)
    motion = replace(analysis.motion, bscan_offset=index - source, status=status)
    scan = replace(analysis.scan, pixels=analysis.scan.pixels[source])
    segmentation = replace(analysis.segmentation, surfaces_px=analysis.segmentation.surfaces_px[:, source])
    measurements = measure(scan, segmentation, motion)
    moved = replace(analysis, scan=scan, segmentation=segmentation, motion=motion, measurements=measurements)
    viewer.pane.show_scan(add_analysis(library, moved))
    viewer.wait_until_idle()
    review, centre_row = viewer.pane.review_page, round(measurements.grid.centre.bscan)
    assert (
        viewer.session.bscan == centre_row + 3
        and "through the grid’s centre" in review.bscan_view.status_text
    )
    assert f"B-scan {centre_row + 4} of" in build_horizontal_panel(Examination(moved)).label
    review.map_panel.view.point_clicked.emit(FieldPoint(20, 96))
    thickness_um = analysis.measurements.maps.thickness_um[Layer.RETINA][20, 96]
    assert viewer.session.bscan == 23 and review.bscan_view.status_text.endswith(f"{thickness_um:.0f} µm")
    viewer.session.move_to(9)
    assert review.bscan_view.status_text == "left out of the maps · ILM–BM at the marker: –"


def add_reordered_cube(library, ids, indices):
    eye = get_cached_eye(EyeSpec(geometry=make_cube_geometry(128, 200, 160, axial_um=5.0)))
    scan = replace(
        reorder_scan(eye.scan, indices),
        identity=Identity("F6"),
        acquired=AcquisitionTime.from_datetime(ACQUISITION_TIME),
    )
    analysis = build_true_analysis(scan, reorder_segmentation(eye.truth, indices)).revise()
    ids["reordered"] = add_analysis(library, analysis)


def test_map_click_selects_the_correct_bscan_after_a_backward_jump(viewer, library, scan_ids):
    add_reordered_cube(library, scan_ids, simulate_jump(128, 100, -12))
    viewer.open_scan("reordered")
    review = viewer.pane.review_page
    for map_row, expected_bscan in ((40, 40), (105, 117)):
        review.map_panel.view.point_clicked.emit(FieldPoint(map_row, 80))
        assert viewer.session.bscan == expected_bscan
        assert get_map_row(viewer.session.scan.analysis, expected_bscan) == map_row
    assert not viewer.pane.warning_notice.isVisible()


def test_the_cause_of_a_withheld_cst_is_shown_above_every_view(viewer, library, scan_ids):
    add_reordered_cube(library, scan_ids, simulate_overwrite(128, 55, 20))
    viewer.open_scan("reordered")
    assert viewer.pane.warning_notice.text().startswith(
        "CST is withheld. Repeats of other B-scans are left out"
    )
    first_page = read_pages(make_report(library, scan_ids["reordered"]).pdf)[0].text
    assert "none lies at the grid’s centre" in first_page and "of 128, left out of the maps" in first_page


def test_wrong_axial_spacing_withholds_distances(viewer, library, scan_ids):
    analysis = build_synthetic_analysis("A1", acquired=ACQUISITION_TIME + timedelta(30))
    scan = replace(analysis.scan, geometry=replace(analysis.scan.geometry, axial_um=2.0))
    scan_ids["misscaled"] = add_analysis(library, build_true_analysis(scan, analysis.segmentation))
    viewer.open_scan("misscaled")
    review, warning = viewer.pane.review_page, viewer.pane.warning_notice.text()
    assert warning.startswith("Every value is withheld. The axial spacing of 2 µm") and "--" not in warning
    viewer.press_key(Key.Key_C)
    viewer.drag(review.bscan_view, viewer.map_to_screen(90, 100), viewer.map_to_screen(90, 160))
    assert np.isnan(review.calliper.compute_lengths_um(review.bscan_view)).tolist() == [True]
    pages = read_pages(make_report(library, scan_ids["misscaled"], pages="all").pdf)
    assert "200 µm" not in pages[0].text and "No scale" in pages[0].text
    text = " ".join(page.text for page in pages)
    assert "Every value of one of the scans is withheld" in text and "nerve fibre layer" not in text


def test_corrupt_result_file_shows_an_error(viewer, library):
    for path in library.files.root.glob("*/*.npz"):
        path.write_bytes(b"")
    viewer.open_scan("wet")
    assert (
        viewer.pane.placeholder.isVisible()
        and "does not match its checksum" in viewer.pane.placeholder.text.text()
    )


def test_refresh_reloads_patient_data(viewer, library):
    viewer.open_scan("wet", "Summary")
    library.patients.update_patient(replace(library.patients.find_patient("A1"), sex=Sex.MALE))
    viewer.pane.refresh()
    viewer.wait_until_idle()
    assert "320 µm for men" in viewer.pane.summary_page.headline.detail_label.text()


def test_closed_scan_is_freed_without_the_garbage_collector(viewer):
    gc.disable()
    try:
        viewer.open_scan("wet")
        viewer.press_key(Key.Key_S)
        viewer.press_key(Key.Key_V)
        for view in ("Summary", "Trend", "Compare"):
            viewer.select_view(view)
        pixel_refs = [
            weakref.ref(scan.analysis.scan.pixels)
            for scan in viewer.pane.compare_page.side_by_side.pair.scans
        ]
        viewer.click_button("All visits")
        viewer.open_scan("raster")
        assert [reference() is None for reference in pixel_refs] == [True, True]
    finally:
        gc.enable()


def test_display_settings_are_persisted(viewer, qtbot, library, jobs, settings):
    viewer.open_scan("first")
    viewer.press_key(Key.Key_F)
    viewer.press_key(Key.Key_H)
    viewer.pane.display.surface_toggles[Surface.EZ_OS].trigger()
    viewer.pane.display.set_opacity(0.8)
    viewer.pane.save_state(settings)
    restored_pane = ViewerPane(library, jobs)
    restored_pane.finish_setup()
    qtbot.addWidget(restored_pane)
    restored_pane.restore_state(settings)
    overlay = restored_pane.display.overlay
    assert (overlay.fills, overlay.opacity, set(Surface) - set(overlay.surfaces)) == (
        True,
        0.8,
        {Surface.EZ_OS},
    )


def test_settings_keys_are_independent_of_labels(viewer, settings):
    for key, is_checked in {"Doubtful stretches": False, "Vertical cut": True, "EZ_OS": False}.items():
        settings.setValue(f"reading/show/{key}", is_checked)
    viewer.pane.restore_state(settings)
    display = viewer.pane.display
    assert not display.overlay.low_confidence and Surface.EZ_OS not in display.overlay.surfaces
    assert display.vertical_section_toggle.isChecked()


def test_shortcuts_are_unique(viewer):
    actions = [action for menu in viewer.pane.get_menu_actions().values() for action in menu]
    keys = [key.toString() for action in actions for key in action.shortcuts()]
    assert len(keys) == len(set(keys)) > 40


def test_single_layer_can_be_hidden(viewer, qtbot):
    viewer.open_scan("first")
    viewer.press_key(Key.Key_F)
    view, rows = viewer.pane.review_page.bscan_view, viewer.surfaces[:, 50]
    positions = [
        viewer.map_to_screen(50.5, rows[[upper, upper + 1]].mean())
        for upper in (Surface.RNFL_GCL, Surface.OPL_ONL)
    ]
    viewer.click_button("Layers")
    menu = QApplication.activePopupWidget()
    box = next(box for box in menu.findChildren(QCheckBox) if box.text() == "RNFL/GCL")
    qtbot.mouseClick(box, Qt.MouseButton.LeftButton, pos=QPoint(6, box.height() // 2))
    assert menu.isVisible()
    menu.close()
    assert [len(set(viewer.get_pixel_colour(view, position))) > 1 for position in positions] == [False, True]
