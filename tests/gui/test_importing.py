"""The Import page: the queue, held scans, similar IDs and clinical sheets."""

import threading
from dataclasses import replace
from datetime import date, datetime

import pytest

from octdr_desktop.domain import AcquisitionTime, Eye, Sex
from octdr_desktop.gui.shell.pages import WindowPage
from octdr_desktop.library import Diagnosis
from octdr_desktop.library.importing import DateOrderQuestion, ImportStage
from octdr_desktop.pipeline import Analyser, AnalysisStage
from octdr_desktop.readers import DateOrder
from octdr_desktop.synthetic import EyeSpec
from tests.support.export_writers import write_images
from tests.support.library_builder import add_sample_patients, add_scan, build_true_analysis, get_cached_eye
from tests.support.window_driver import write_synthetic_dicom

EYES = [EyeSpec(seed=seed) for seed in (1, 2, 3)]


@pytest.fixture
def analysis_gate(monkeypatch):
    """Replaces the analysis with the ground truth. It blocks at 50% while the returned event is cleared."""
    gate = threading.Event()
    gate.set()

    def analyse(self, scan, settings, progress, preview=None):
        while not gate.wait(0.01):
            progress(AnalysisStage.SEGMENTING, 0.5)
        (synthetic_eye,) = [
            eye for eye in map(get_cached_eye, EYES) if (eye.scan.pixels == scan.pixels).all()
        ]
        return build_true_analysis(scan, synthetic_eye.truth)

    monkeypatch.setattr(Analyser, "analyse", analyse)
    return gate


def write_exports(directory, **patient):
    return [
        write_synthetic_dicom(
            directory / f"{index}.dcm",
            get_cached_eye(spec),
            **{"patient_id": f"10{index}", "acquired": datetime(2024, 3, 20 + index, 9), **patient},
        )
        for index, spec in enumerate(EYES)
    ]


def read_stages(driver):
    return driver.read_column("Stage", driver.window.pages.imports.queue.table)


def test_cancel_and_retry(open_window, analysis_gate, tmp_path, library):
    driver = open_window()
    analysis_gate.clear()
    driver.drop_paths(*write_exports(tmp_path / "in"))
    driver.wait_until(lambda: read_stages(driver) == ["Segmenting 50%", "Waiting", "Waiting"])
    assert driver.window.pages.page is WindowPage.IMPORT
    assert "0 of 3 done" in driver.window.status.import_status.text()
    driver.click_row(driver.window.pages.imports.queue.table, 0)
    driver.click_button("Cancel selected")
    driver.wait_until(lambda: read_stages(driver)[0] == "Cancelled")
    analysis_gate.set()
    driver.wait_for_import()
    assert read_stages(driver) == ["Cancelled", "Imported", "Imported"]
    driver.click_button("Retry selected")
    driver.wait_for_import()
    assert (driver.window.status.import_status.text(), library.scans.count_scans()) == ("3 imported", 3)
    driver.click_row(driver.window.pages.imports.queue.table, 1, double=True)
    assert "ID 101" in driver.read_banner_text()


def test_import_keeps_viewer_page_and_position(library, open_window, analysis_gate, tmp_path):
    scan_id = add_scan(library, "7")
    driver = open_window()
    driver.window.pages.open_scan(scan_id)
    driver.wait_until_idle()
    driver.press_keys("Down")
    bscan_index = driver.pane.session.bscan
    driver.drop_paths(*write_exports(tmp_path / "in"))
    driver.wait_for_import()
    assert (driver.window.pages.page, driver.pane.session.scan_id, driver.pane.session.bscan) == (
        WindowPage.READ,
        scan_id,
        bscan_index,
    )
    assert len(driver.window.pages.patients.scan_list.ids) == 4


def test_closing_during_import_prompts_and_leaves_library_consistent(
    open_window, analysis_gate, tmp_path, library, answer_message_box
):
    driver = open_window()
    first, *remaining_paths = write_exports(tmp_path / "in")
    driver.drop_paths(first)
    driver.wait_for_import()
    analysis_gate.clear()
    driver.drop_paths(*remaining_paths)
    driver.wait_until(lambda: "Segmenting 50%" in read_stages(driver))
    answer_message_box("Cancel")
    assert not driver.window.close()
    answer_message_box("Stop and quit")
    assert driver.window.close()
    assert not [thread for thread in threading.enumerate() if thread.name.startswith(("import", "octdr"))]
    report = library.maintenance.check_integrity()
    assert (library.scans.count_scans(), report.problems, report.orphaned_files) == (1, (), ())


def test_held_scans_are_resolved_in_bulk(open_window, analysis_gate, tmp_path, library, answer_message_box):
    driver = open_window()
    driver.drop_paths(*write_exports(tmp_path / "in", patient_id=None))
    driver.wait_for_import()
    assert driver.window.header.tabs.tabText(WindowPage.IMPORT) == "Import (3)"
    driver.click_row(driver.window.pages.imports.queue.table, 2, double=True)
    held = driver.window.pages.imports.held
    assert "Müller, Zoë" in held.details.text() and not held.image_view.image.isNull()
    answer_message_box("Discard")
    driver.click_button("Discard")
    driver.click_button("Select all like it")
    driver.click_button("Resolve 2")
    assert not driver.dialog.eye.isVisible()
    driver.click_button("Import")
    assert "No value was entered" in driver.dialog.error_notice.text()
    driver.type_text(driver.dialog.patient_id, "0042")
    assert driver.dialog.patient_label.text() == "A new patient"
    driver.click_button("Import")
    driver.wait_for_import()
    assert [(scan.patient_id, scan.acquired.day) for scan in library.search()] == [("0042", 21), ("0042", 20)]
    assert "Nothing is held" in driver.read_visible_text()
    assert read_stages(driver) == ["Imported", "Imported"]


def test_identity_conflict_shows_both_identities(library, open_window, analysis_gate, tmp_path):
    add_scan(library, "100", name="Other, Person")
    driver = open_window()
    driver.drop_paths(write_exports(tmp_path / "in")[0])
    driver.wait_for_import()
    driver.window.pages.imports.tabs.setCurrentIndex(1)
    assert all(
        name in driver.window.pages.imports.held.details.text() for name in ("Müller, Zoë", "Other, Person")
    )
    driver.click_button("Resolve")
    driver.dialog.same_patient.click()
    driver.click_button("Import")
    driver.wait_for_import()
    assert [scan.name for scan in library.search()] == ["Other, Person"] * 2


def test_image_directory_is_imported_after_entering_read_options(
    open_window, analysis_gate, tmp_path, library
):
    scan = get_cached_eye(EYES[0]).scan
    driver = open_window()
    driver.set_file_dialog_result(write_images(tmp_path / "pictures", scan.pixels))
    driver.click_button("Import a folder")
    driver.wait_for_import()
    assert read_stages(driver) == ["Failed"]
    driver.click_row(driver.window.pages.imports.queue.table, 0)
    assert "--" not in driver.window.pages.imports.queue.detail.text()
    driver.click_button("Give details")
    form = driver.dialog
    for field, text in ((form.axial, "0.0039"), (form.lateral, "31,4"), (form.bscan, "193.5")):
        driver.type_text(field, text)
    driver.select_option(form.order, "Superior")
    driver.click_button("Import")
    assert "micrometres" in form.error_notice.text()
    driver.type_text(form.axial, "3.9")
    driver.click_button("Import")
    driver.wait_for_import()
    driver.window.pages.imports.tabs.setCurrentIndex(1)
    driver.click_button("Resolve")
    driver.type_text(driver.dialog.patient_id, "8")
    driver.select_option(driver.dialog.eye, "Right")
    driver.type_text(driver.dialog.scan_date, "4 Mar 2024")
    driver.click_button("Import")
    driver.wait_for_import()
    (stored,) = library.search()
    assert (stored.eye, stored.acquired.date()) == (Eye.OD, date(2024, 3, 4))
    assert library.scans.get_scan_header(stored.scan_id).geometry.lateral_um == 31.4


def test_ambiguous_date_offers_both_interpretations(open_window, analysis_gate, library):
    ambiguous_time = AcquisitionTime(datetime(2024, 3, 4, 9), datetime(2024, 4, 3, 9))
    scan = get_cached_eye(EYES[0]).scan
    driver = open_window()
    scan = replace(scan, acquired=ambiguous_time, identity=replace(scan.identity, patient_id="5"))
    driver.window.queue.importer.add_scans({"scan": lambda: scan})
    driver.wait_for_import()
    driver.press_keys("Ctrl+I")
    driver.window.pages.imports.tabs.setCurrentIndex(1)
    driver.click_button("Resolve")
    driver.select_option(driver.dialog.date_order, "Day first: 3 Apr 2024")
    driver.click_button("Import")
    driver.wait_for_import()
    assert library.search()[0].acquired == datetime(2024, 4, 3, 9)


@pytest.mark.parametrize("answered", [True, False])
def test_date_order_request_blocks_until_answered_or_closed(open_window, tmp_path, answered):
    driver, results = open_window(), []
    ambiguous_time = AcquisitionTime(datetime(2024, 3, 4, 9), datetime(2024, 4, 3, 9))
    question = DateOrderQuestion(tmp_path, tmp_path / "a.img", ambiguous_time)
    importer_thread = threading.Thread(
        target=lambda: results.append(driver.window.queue.request_date_order(question))
    )
    importer_thread.start()
    driver.wait_until(lambda: driver.dialog)
    if answered:
        driver.select_option(driver.dialog.order, "Month first: 4 Mar 2024")
        driver.click_button("Import")
    else:
        driver.window.shut_down()
    importer_thread.join()
    assert results == [DateOrder.MONTH_FIRST if answered else None]


def test_similar_ids_can_be_merged_or_rejected(library, open_window, answer_message_box):
    for patient_id, seed in (("0042", 1), ("42", 2), ("a7", 3), ("A7", 4)):
        add_scan(library, patient_id, acquired=datetime(2024, 3, seed, 9), seed=seed)
    driver = open_window()
    driver.press_keys("Ctrl+I")
    driver.window.pages.imports.tabs.setCurrentIndex(2)
    answer_message_box("Keep ID 0042")
    driver.click_button("Merge")
    driver.click_button("Two people")
    assert sorted(scan.patient_id for scan in library.search()) == ["0042", "0042", "A7", "a7"]
    assert driver.window.header.tabs.tabText(WindowPage.IMPORT) == "Import"


def test_sheet_is_previewed_before_it_is_applied(library, open_window, tmp_path):
    *_, ann = add_sample_patients(library)
    sheet = tmp_path / "clinic.csv"
    sheet.write_text(
        "MRN;Sex;Date;Eye;DR;VA\n88120;F;22.07.2024;OD;mild NPDR;0,5\n999;M;;;;\n", encoding="utf-8"
    )
    driver = open_window()
    driver.drop_paths(sheet)
    driver.wait_until_idle()
    form = driver.dialog
    assert "“acuity scale”" in form.problems.toPlainText()
    assert not form.confirm_button.isEnabled()
    driver.select_option(form.acuity, "Decimal")
    assert driver.read_column("Replaces", form.changes) == ["PDR", ""]
    assert driver.read_column("New value", form.changes) == ["mild NPDR", "0.301 (0,5 decimal)"]
    assert "1 ID not in the library" in form.summary.text()
    assert library.scans.get_scan_row(ann).diagnosis is Diagnosis.PDR
    driver.click_button("Apply")
    assert (library.scans.get_scan_row(ann).logmar, library.scans.get_scan_row(ann).sex) == (
        0.301,
        Sex.FEMALE,
    )
    assert driver.read_column("Diagnosis")[0] == "Mild NPDR"


def test_reanalysis_keeps_earlier_result(open_window, analysis_gate, tmp_path, library, answer_message_box):
    driver = open_window()
    driver.drop_paths(write_exports(tmp_path / "in")[0])
    driver.wait_for_import()
    driver.window.pages.open_scan(1)
    answer_message_box("Analyse")
    driver.trigger_menu_action("Analyse again")
    driver.wait_for_import()
    assert driver.window.queue.items[-1].stage is ImportStage.REANALYSED
    assert driver.pane.session.scan.stored_analysis_id == library.analyses.list_analyses(1)[1].analysis_id


def test_import_files_command_imports_the_chosen_file(open_window, analysis_gate, tmp_path, library):
    driver = open_window()
    driver.set_file_dialog_result(write_exports(tmp_path / "in")[0])
    driver.trigger_menu_action("Import files")
    driver.wait_for_import()
    assert library.scans.count_scans() == 1
