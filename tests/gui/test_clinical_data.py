"""Clinical data from sheet import, through the visit form, to table export."""

from octdr_desktop.domain import Eye
from tests.support.library_builder import JUNE, add_sample_patients


def test_clinical_data_is_imported_edited_and_exported(library, open_window, tmp_path, answer_message_box):
    add_sample_patients(library)
    patient_key = library.patients.find_patient("70314").key
    sheet_path = tmp_path / "clinic.csv"
    content = (
        "MRN;Date;Eye;Diagnosis;Treatment;Notes\n"
        "70314;2024-06-17;OS;PDR with CI-DME;Eylea deferred;café\n70314;2024-07-01;OS;;Vabysmo;\n"
    ).encode("cp1252")
    sheet_path.write_bytes(content)
    driver = open_window()
    driver.drop_paths(sheet_path)
    driver.wait_until_idle()
    assert "1 treatment cell kept as notes  ·  encoding cp1252" in driver.dialog.summary.text()
    driver.click_button("Apply")

    driver.click_row(driver.window.pages.patients.scan_list, 1)
    driver.press_keys("Ctrl+E")
    left_eye = driver.dialog.eyes[Eye.OS]
    assert (left_eye.dme.get_value(), "DME" in left_eye.notes.toPlainText()) == ("centre-involved", False)
    driver.select_option(left_eye.dme, "Absent")
    left_eye.add_button.click()
    driver.type_text(left_eye.treatments[0].detail, "Eylea OD")
    driver.click_button("Save")
    assert "entered under OS" in driver.dialog.error_notice.text()
    driver.type_text(left_eye.treatments[0].detail, "Eylea")
    driver.click_button("Save")
    assert library.visits.get_visit(patient_key, JUNE.date()).get_findings(Eye.OS).dme == "absent"

    driver.click_button("Export table")
    driver.set_file_dialog_result(sheet_path)
    answer_message_box("Cancel")
    driver.click_button("Export")
    assert sheet_path.read_bytes() == content
    driver.set_file_dialog_result(sheet_path)
    answer_message_box("Replace")
    driver.click_button("Export")
    assert "injection,faricimab,Vabysmo" in (tmp_path / "clinic.treatments.csv").read_text()


def test_own_variables_are_kept_filtered_edited_and_deleted(
    library, open_window, tmp_path, answer_message_box
):
    add_sample_patients(library)
    (tmp_path / "trial.csv").write_text("MRN,Arm,eGFR,Phone\n70314,A,58,07700 900123\n88120,B,91,\n")
    driver = open_window()
    page = driver.window.pages.patients
    variable_filter = page.filters.filters["Variables"]
    assert variable_filter.isHidden()
    driver.drop_paths(tmp_path / "trial.csv")
    driver.wait_until_idle()
    assert "3 columns not read" in driver.dialog.summary.text()
    _, arm, egfr, phone = driver.dialog.variables.controls.values()
    for controls in (arm, egfr, phone):
        controls.keep.click()
    driver.wait_until_idle()
    assert (egfr.kind.currentText(), phone.privacy.currentText()) == (
        "Number (detected)",
        "Omitted (detected)",
    )
    driver.click_button("Apply")

    variable_filter.field.setText("arm=a; eGFR<60")
    variable_filter.apply()
    driver.wait_until_idle()
    assert (variable_filter.isVisible(), len(page.scan_list.ids)) == (True, 3)
    driver.click_row(page.scan_list, 0)
    assert "900123" in page.value_summary.text()
    driver.trigger_menu_action("Edit own values")
    fields = {key.name: field for key, field in driver.dialog.fields.items()}
    driver.type_text(fields["eGFR"], "low")
    driver.click_button("Save")
    assert "'low' is not a number" in driver.dialog.error_notice.text()
    driver.type_text(fields["eGFR"], "55,5")
    driver.click_button("Save")
    driver.press_keys("Ctrl+Shift+H")
    assert page.value_summary.text() == "Arm: A  ·  eGFR: 55.5"

    driver.trigger_menu_action("Own variables")
    driver.dialog.rows[0].delete.click()
    answer_message_box("Delete")
    driver.click_button("Save")
    assert [variable.name for variable in library.variables.list_variables()] == ["eGFR", "Phone"]
    assert len(page.scan_list.ids) == 4, "a filter on a deleted variable is cleared"
