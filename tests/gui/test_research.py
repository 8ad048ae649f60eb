"""The Cohort and Corrections pages and the research exports, in the main window."""

import subprocess
import sys
import threading

import nibabel
import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtGui import QGuiApplication

from octdr_desktop.domain import Eye
from octdr_desktop.gui.cohort import page as cohort_page
from octdr_desktop.gui.help.shortcuts import iter_menu_actions
from octdr_desktop.gui.shell.pages import WindowPage
from octdr_desktop.library import Diagnosis, ScanQuery
from tests.support.library_builder import (
    add_correctable_scan,
    add_sample_patients,
    add_scan,
    copy_shipped_model,
    shift_surface_down,
)


def add_graded_scans(library, *numbers):
    for number in numbers:
        diagnosis = Diagnosis.PDR if number % 2 else Diagnosis.NPDR
        add_scan(library, f"g{number}", seed=number % 3, oedema_um=60 * (number % 2), diagnosis=diagnosis)


def test_start_up_does_not_import_deferred_modules():
    deferred_modules = (
        "{'scipy', 'pydicom', 'pynetdicom', 'reportlab', 'onnxruntime', 'octdr_desktop.gui.cohort'}"
    )
    code = (
        "import sys, octdr_desktop.gui.app, octdr_desktop.gui.pacs.controller; "
        f"print(*{deferred_modules} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_shortcuts_are_unique(open_window):
    menus = open_window().window.menus
    menus.set_viewer_actions_visible(True)
    actions = {action for menu in menus.list_menus() for action in iter_menu_actions(menu)}
    keys = [key.toString() for action in actions for key in action.shortcuts()]
    assert len(keys) == len(set(keys))


def test_worklist_scan_is_corrected_and_exported_for_training(
    open_window, library, tmp_path, answer_message_box
):
    add_correctable_scan(library, 1)
    scan_id = add_correctable_scan(library, 2, confidence=0.1)
    driver = open_window()
    driver.press_keys("Ctrl+K")
    driver.press_keys("Return")
    assert (driver.window.pages.page, driver.pane.session.scan_id) == (WindowPage.READ, scan_id)
    assert "Okafor2" in driver.read_banner_text() and driver.pane.review_page.correction_toolbar.isVisible()
    driver.paint_fluid()
    for keys in ("Ctrl+G", "Ctrl+K"):
        answer_message_box("Cancel")
        driver.press_keys(keys)
        assert (driver.window.pages.page, driver.window.header.tabs.currentIndex()) == (
            WindowPage.READ,
            WindowPage.READ,
        )
    answer_message_box("Save")
    driver.press_keys("Ctrl+K")
    assert "signed off" in driver.read_column("Why", driver.window.pages.worklist.table)[0]
    assert driver.read_banner_text() == "" and not driver.window.menus.nifti.isEnabled()
    driver.press_keys("Return")
    driver.press_keys("Ctrl+R")
    driver.press_keys("Ctrl+K")
    assert "1 reviewed correction so far" in driver.read_visible_text()
    driver.click_button("Export corrections")
    driver.set_file_dialog_result(tmp_path)
    driver.click_button("Export")
    (index,) = tmp_path.glob("octdr-corrections-*/index.csv")
    assert index.read_text().count(",drawn,") == 1


def test_interpolated_bscans_are_not_saved_as_drawn(open_window, library):
    scan_id = add_scan(library)
    driver = open_window()
    driver.window.pages.open_scan(scan_id)
    driver.wait_until_idle()
    session = driver.pane.session
    for bscan in (14, 17):
        session.apply_corrections(shift_surface_down(session.scan.corrections, bscan))
    session.interpolate(lambda _: None)
    driver.wait_until_idle()
    assert set(session.scan.corrections.interpolated_bscans) == {15, 16}
    driver.trigger_menu_action("Save changes")
    assert set(library.analyses.load_correction(scan_id).manual_bscans) == {14, 17}


def test_selected_model_reanalyses_outdated_scans(open_window, library, tmp_path, answer_message_box):
    scan_id = add_correctable_scan(library, 1)
    driver = open_window()
    assert not driver.window.status.model_badge.isVisible()
    driver.trigger_menu_action("Segmentation model")
    driver.set_file_dialog_result(copy_shipped_model(tmp_path / "mine"))
    driver.click_button("From a folder")
    driver.click_button("Use this model")
    assert (
        driver.window.status.model_badge.isVisible() and "own-" in driver.window.status.model_badge.toolTip()
    )
    prompts = answer_message_box("Analyse")
    driver.trigger_menu_action("Analyse outdated scans")
    driver.wait_for_import()
    assert (
        "1 scan " in prompts[0]
        and library.scans.get_scan_row(scan_id).model == library.models.get_selected_model()
    )
    driver.trigger_menu_action("Analyse outdated scans")
    assert driver.window.status.currentMessage() == "Every scan’s result is up to date."


def test_export_uses_active_scan_unless_several_are_selected(open_window, library, tmp_path):
    ann = add_sample_patients(library)[-1]
    driver = open_window()
    scan_list, ctrl = driver.window.pages.patients.scan_list, Qt.KeyboardModifier.ControlModifier
    driver.click_row(scan_list, 1)
    driver.click_row(scan_list, 0, modifiers=ctrl)
    driver.trigger_menu_action("Save as DICOM")
    assert driver.dialog.subtitle.text() == "2 scans of 2 patients"
    driver.click_button("Cancel")
    driver.click_row(scan_list, 0, modifiers=ctrl)
    assert "Okafor" in driver.read_banner_text() and scan_list.get_selected_ids() != [ann]
    driver.trigger_menu_action("Export as NIfTI")
    assert "Okafor" in driver.dialog.subtitle.text()
    driver.set_file_dialog_result(tmp_path)
    driver.click_button("Export")
    (image,) = tmp_path.glob("octdr-nifti-*/*_image.nii.gz")
    assert image.name == f"scan-{ann}_image.nii.gz"
    np.testing.assert_array_equal(nibabel.load(image).dataobj, library.scans.load_scan(ann).pixels.T)
    driver.trigger_menu_action("Export as NIfTI")
    driver.click_button("Thickness and lesion maps, as NumPy arrays")
    driver.click_button("Export every scan in the library, not only the selection")
    driver.set_file_dialog_result(image.parent)
    modified_ns = image.stat().st_mtime_ns
    driver.click_button("Export")
    assert len(list(image.parent.glob("*_maps.npz"))) == len(library.search(ScanQuery(), -1)) > 1
    assert image.stat().st_mtime_ns == modified_ns


def test_stale_cohort_results_are_marked_and_cannot_be_saved(open_window, library, monkeypatch):
    add_graded_scans(library, 1, 2, 3, 4)
    driver = open_window()
    driver.press_keys("Ctrl+G")
    page, save = driver.window.pages.cohort, driver.window.menus.save_cohort
    assert (
        page.results.analysis.demographics.scan_counts == (2, 2)
        and save.isEnabled()
        and not page.updating_badge.isVisible()
    )

    read_scans, read_finished, resume = cohort_page._read_input, threading.Event(), threading.Event()

    def read_then_block(*arguments):
        result = read_scans(*arguments)
        read_finished.set()
        resume.wait(60)
        return result

    monkeypatch.setattr(cohort_page, "_read_input", read_then_block)
    for number in (5, 6):  # The second is added while the first is being loaded.
        add_graded_scans(library, number)
        with driver.qtbot.waitSignal(driver.window.workspace.library_changed, timeout=60_000):
            driver.window.workspace.poll_library()
        read_finished.wait(60)
        assert page.updating_badge.isVisible() and not save.isEnabled()
    resume.set()
    driver.wait_until_idle()
    assert (
        page.results.analysis.demographics.scan_counts == (3, 3)
        and save.isEnabled()
        and not page.updating_badge.isVisible()
    )

    driver.press_keys("Ctrl+L")
    add_scan(library, "g1", Eye.OS, diagnosis=Diagnosis.PDR)
    assert not save.isEnabled()
    driver.press_keys("Ctrl+G")
    assert page.results.analysis.demographics.scan_counts == (3, 4)


def test_a_table_dropped_on_the_cohort_screen_is_not_imported(open_window, tmp_path):
    table_path = tmp_path / "sectors.csv"
    table_path.write_text("diagnosis,RNFL_SI_um\nNPDR,30\nPDR,33\n")
    driver = open_window()
    driver.press_keys("Ctrl+G")
    driver.drop_paths(table_path)
    driver.wait_until_idle()
    assert driver.dialog is None and driver.window.pages.cohort.results.analysis.demographics.scan_counts == (
        1,
        1,
    )


def test_help_checks_the_installation_and_credits_qt(open_window, library):
    add_sample_patients(library)
    driver = open_window()
    driver.trigger_menu_action("Check this installation")
    driver.click_button("Copy")
    copied = QGuiApplication.clipboard().text()
    assert "ONNX Runtime" in driver.dialog.text.toPlainText() and str(library.directory) in copied
    assert "Okafor" not in copied
    driver.click_button("Close")
    driver.trigger_menu_action("About octdr")
    assert "GNU LGPL" in driver.read_visible_text()
    driver.click_button("Close")
