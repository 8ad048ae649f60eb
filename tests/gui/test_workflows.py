"""End-to-end workflows through the real widgets, readers, network and library."""

import csv
from datetime import datetime

import pytest
from PySide6.QtCore import QEvent, QObject, QPoint
from PySide6.QtGui import QTextDocument
from PySide6.QtTest import QTest

from octdr_desktop.gui.demo import loading
from octdr_desktop.gui.demo.window import DemoWindow
from octdr_desktop.gui.help.manual import ManualDialog
from octdr_desktop.gui.shell.pages import WindowPage
from octdr_desktop.library import Diagnosis
from octdr_desktop.library.matching import find_matches
from octdr_desktop.library.review_queue import ReviewQueue
from octdr_desktop.synthetic import EyeSpec, make_cube_geometry
from tests.support.library_builder import add_sample_patients, add_scan, get_cached_eye
from tests.support.window_driver import LEFT_BUTTON, NO_MODIFIER, read_pdf_text, write_synthetic_dicom


def test_no_child_widget_is_shown_as_top_level_window(open_window, library, qapp):
    window_names = []

    class ShowEventFilter(QObject):
        def eventFilter(self, watched, event):
            if event.type() == QEvent.Type.Show and watched.isWidgetType() and watched.isWindow():
                window_names.append(type(watched).__name__)
            return False

    scan_id = add_scan(library)
    qapp.installEventFilter(event_filter := ShowEventFilter())
    try:
        driver = open_window()
        driver.window.workspace.select_scan(library.scans.get_scan_row(scan_id))
        driver.press_keys("Ctrl+Return")
        assert driver.window.pages.page is WindowPage.READ
        for key in "2345GKI":
            driver.press_keys(f"Ctrl+{key}")
    finally:
        qapp.removeEventFilter(event_filter)
    assert window_names == ["MainWindow"]


def test_the_manual_follows_a_link_to_its_heading_on_another_page(open_window):
    driver = open_window()
    driver.trigger_menu_action("Manual")
    browser = driver.window.findChild(ManualDialog).browser

    def click_link(link_text):
        link = browser.document().find(link_text, 0, QTextDocument.FindFlag.FindCaseSensitively)
        link.setPosition(link.selectionStart() + 2)
        browser.setTextCursor(link)
        QTest.mouseClick(browser.viewport(), LEFT_BUTTON, NO_MODIFIER, browser.cursorRect(link).center())

    click_link("Start here")
    assert browser.toPlainText().startswith("For the ophthalmologist")
    click_link("Patients")
    assert browser.cursorForPosition(QPoint(20, 8)).block().text() == "Patients"
    browser.backward()
    assert browser.toPlainText().startswith("For the ophthalmologist")


def test_import_review_report_and_export_workflow(open_window, library, tmp_path, answer_message_box):
    export_directory = tmp_path / "Tuesday"
    oedema_eye = get_cached_eye(EyeSpec(oedema_um=180, cysts=5))
    write_synthetic_dicom(
        export_directory / "a.dcm", oedema_eye, patient_id="0071", acquired=datetime(2024, 3, 26, 10)
    )
    write_synthetic_dicom(
        export_directory / "b.dcm", get_cached_eye(EyeSpec(seed=2)), patient_id="93", name="Okafor^Ann"
    )
    (export_directory / "c.dcm").write_bytes((export_directory / "a.dcm").read_bytes()[:4000])
    sheet = tmp_path / "clinic.csv"
    sheet.write_text("Patient ID,DR OD,VA OD\n0071,moderate NPDR,20/50\n93,PDR,20/25\n", encoding="utf-8")

    # The technician.
    driver = open_window()
    driver.drop_paths(export_directory)
    driver.wait_for_import()
    assert sorted(driver.read_column("Stage", driver.window.pages.imports.queue.table)) == [
        "Failed",
        "Imported",
        "Imported",
    ]
    driver.set_file_dialog_result(sheet)
    driver.click_button("Clinical data")
    driver.click_button("Apply")
    assert driver.window.close()

    # The ophthalmologist.
    driver = open_window()
    driver.type_text(driver.window.pages.patients.filters.search, "0071")
    driver.press_keys("Return")
    driver.press_keys("Return")
    assert driver.window.pages.page is WindowPage.READ
    assert all(
        expected_text in driver.read_banner_text()
        for expected_text in ("Müller, Zoë", "Right eye", "26 Mar 2024", "Moderate NPDR")
    )
    before = driver.window.workspace.scan
    truth = oedema_eye.truth.surfaces_px[:, 14:18, 82:110]
    assert before.central_um == pytest.approx((truth[-1] - truth[0]).mean() * 3.9, abs=25)
    assert f"{before.central_um:.0f} µm" in driver.read_visible_text()
    driver.press_keys("Ctrl+3")
    driver.click_button("Matched patient")
    assert library.scans.get_scan_row(driver.pane.get_comparison_scan_id()).patient_id == "93"
    driver.paint_fluid()
    for navigate_away in (
        driver.window.close,
        lambda: driver.press_keys("Ctrl+L"),
        lambda: driver.click_button("Report"),
    ):
        answer_message_box("Cancel")
        navigate_away()
        assert (driver.window.pages.page, driver.window.isVisible(), driver.dialog) == (
            WindowPage.READ,
            True,
            None,
        )
    answer_message_box("Save")
    driver.click_button("Report")
    after = library.scans.get_scan_row(before.scan_id)
    assert after.corrected and after.fluid_nl > before.fluid_nl
    driver.set_file_dialog_result(tmp_path / "report.pdf")
    driver.click_button("Save PDF")
    assert driver.suggested_paths[-1].endswith("OCT_0071_OD_2024-03-26.pdf")
    report = read_pdf_text(tmp_path / "report.pdf")
    assert "Müller" in report and "Page 1 of 1" in report and "Okafor" not in report
    driver.press_keys("Ctrl+R")
    driver.press_keys("Ctrl+B")
    driver.press_keys("Ctrl+L")
    driver.sort_by("Fluid nl")
    assert driver.window.close()

    # The researcher.
    driver = open_window()
    assert driver.read_column("Status") == ["To review", "Signed off, edited"]
    assert not driver.window.menus.show_visits.isChecked()
    driver.click_button("Export table")
    driver.dialog.include_identities.click()
    driver.set_file_dialog_result(tmp_path / "study.csv")
    driver.click_button("Export")
    rows = {
        row["diagnosis"]: row
        for row in csv.DictReader((tmp_path / "study.csv").read_text("utf-8-sig").splitlines())
    }
    assert float(rows["NPDR"]["Retina_CS_um"]) == pytest.approx(after.central_um, abs=0.06)
    assert float(rows["PDR"]["logmar"]) == pytest.approx(0.097)


def test_corrections_are_not_lost_by_moving_to_another_scan(library, open_window, answer_message_box):
    march, june, *_ = add_sample_patients(library)
    driver = open_window()
    driver.window.pages.open_scan(march)
    driver.wait_until_idle()
    driver.paint_fluid()
    driver.press_keys("Ctrl+I")
    driver.window.pages.show_page(WindowPage.READ)
    answer_message_box("Cancel")
    driver.press_keys("Alt+Right")
    assert "25 Mar 2024" in driver.read_banner_text() and driver.pane.session.scan.has_unsaved_changes
    answer_message_box("Discard")
    driver.press_keys("Alt+Right")
    assert (driver.pane.session.scan_id, library.scans.get_scan_row(march).corrected) == (june, False)


def test_demo_imports_scans_and_opens_the_first(open_window, library):
    driver = open_window(DemoWindow, geometry=make_cube_geometry(25, 320, 128))
    driver.wait_until(lambda: driver.window.pages.page is WindowPage.READ)
    assert "Synthetic, Ada" in driver.read_banner_text() and "SYNTHETIC" in driver.read_banner_text()
    driver.wait_for_import()
    scans, ada = library.search(), driver.window.workspace.scan
    assert len(scans) == len(loading.build_demo_scan_factories())
    assert {scan.diagnosis for scan in scans} == {*Diagnosis, None}
    assert find_matches(library, ada.scan_id).best.scan.name == "Synthetic, Bea"
    entries = ReviewQueue(library).list_entries()
    queued = library.scans.list_scan_rows([entry.scan_id for entry in entries])
    assert {scan.acquired.date() for scan in queued} == {ada.acquired.date()}
    assert [
        (scan.name, entry.category)
        for scan, entry in zip(queued, entries, strict=True)
        if entry.previous_scan_id
    ] == [("Synthetic, Ada", "worse"), ("Synthetic, Bea", "stable"), ("Synthetic, Dev", "improved")]
    driver.press_keys("Ctrl+G")
    assert driver.window.pages.cohort.results.analysis.demographics.patient_counts == (7, 7)
    assert driver.window.pages.cohort.options.source_box.itemText(1) == "Synthetic trial.csv"
    assert not driver.window.menus.send.isVisible() and "pacs_controller" not in vars(driver.window)
    assert driver.window.close()
