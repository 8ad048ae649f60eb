"""The Cohort page: several groups, change over time, repeatability, cancelling and sharing."""

import threading
from datetime import datetime, timedelta

import pandas as pd
import pytest
from PySide6.QtWidgets import QMessageBox

from octdr_desktop.domain import Eye
from octdr_desktop.gui.cohort import page as cohort_page
from octdr_desktop.gui.cohort import share_dialog
from octdr_desktop.gui.demo.trial import write_trial_table
from octdr_desktop.library import (
    Diagnosis,
    EyeFindings,
    Treatment,
    TreatmentKind,
    Variable,
    VariableKind,
    VariableLevel,
)
from tests.support.cohort_page import click_plot, hover_plot, show_tab
from tests.support.library_builder import add_scan_with_thickness, save_findings

FIRST_VISIT = datetime(2024, 1, 8, 9)


@pytest.fixture
def trial_path(page, workspace, tmp_path):
    """The demo's trial, reduced to one measurement, and opened on the page."""
    path = write_trial_table(tmp_path / "trial.csv")
    table = pd.read_csv(path)
    table.drop(columns=table.filter(regex="Retina_.[IO]|Fluid|logmar").columns).to_csv(path, index=False)
    page.show()
    page.options.open_table(path)
    workspace.jobs.wait_until_idle()
    return path


@pytest.fixture
def scan_ids(page, workspace, library):
    """By patient: a baseline scan, and two scans of one day 12 weeks later. The page shows the library."""
    library.variables.add_variable(Variable("arm", VariableLevel.PATIENT, VariableKind.CATEGORY, False))
    scan_ids = []
    for patient in range(3):
        visits = ((0, 1.5 + patient / 10), (84, 1.1 + patient / 20), (84.01, 1.1 + patient / 17 + 0.01))
        scan_ids.append(
            [
                add_scan_with_thickness(
                    library, f"MRN-{patient}", scale, FIRST_VISIT + timedelta(days), diagnosis=Diagnosis.PDR
                )
                for days, scale in visits
            ]
        )
        patient_key = library.scans.get_scan_row(scan_ids[-1][0]).patient_key
        library.variables.set_value(patient_key, "arm", "sham" if patient else "active")
        injection = EyeFindings(treatments=(Treatment(TreatmentKind.INJECTION, "aflibercept"),))
        save_findings(library, patient_key, (FIRST_VISIT + timedelta(28)).date(), Eye.OD, injection)
    page.show()
    workspace.jobs.wait_until_idle()
    return scan_ids


def enter_text(field, text):
    field.selectAll()
    field.insert(text)
    field.editingFinished.emit()


def read_text_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir() if path.suffix in (".csv", ".txt")}


def save_results(page, workspace, directory, monkeypatch):
    workspace.jobs.wait_until_idle()
    directory.mkdir()
    monkeypatch.setattr(cohort_page, "choose_directory", lambda *_: directory)
    page.save_action.trigger()
    workspace.jobs.wait_until_idle()
    return next(directory.iterdir())


def test_several_groups_with_own_variables_save_the_files_of_the_command(
    page, workspace, trial_path, tmp_path, monkeypatch, octdr, qtbot
):
    options = page.options
    options.group_by.setCurrentText("arm")
    workspace.jobs.wait_until_idle()
    assert set(page.tabs.tables) == {"Overall test", "Pairs", "Acuity"}
    options.trend.setChecked(True)
    options.covariates.set_checked("eGFR", True)
    options.filter.menu.aboutToShow.emit()
    (site_menu,) = [action.menu() for action in options.filter.menu.actions() if action.text() == "site"]
    site_menu.actions()[0].trigger()
    plot = show_tab(page, workspace, "Box plots").plot
    assert [page.tabs.tabText(index) for index in range(1, 5)] == ["Overall test", "Pairs", "Trend", "Acuity"]
    hover_plot(qtbot, plot, 0, 0.47, 450)
    assert "C, fixed (n = " in plot.readout.text() and "Trend: " in plot.readout.text()

    saved = save_results(page, workspace, tmp_path / "window", monkeypatch)
    covariates = [f"--adjust={name}" for name in ("age", "sex", "diabetes_years", "eGFR")]
    arguments = "--by", "arm", "--trend", "--where", "site=North", *covariates, "--no-figures"
    assert octdr("stats", trial_path, *arguments, "--out", tmp_path / "command")[0] == 0
    assert read_text_files(saved) == read_text_files(tmp_path / "command")

    enter_text(options.filter.text_field, "dose>3")
    workspace.jobs.wait_until_idle()
    assert page.results is None and "'dose'" in page.placeholder.text.text()


def test_change_over_time_saves_the_files_of_the_command(
    page, workspace, trial_path, tmp_path, monkeypatch, octdr, qtbot
):
    options = page.options
    options.group_by.setCurrentText("arm")
    options.analysis.setCurrentText("Change over time")
    enter_text(options.windows, "soon")
    workspace.jobs.wait_until_idle()
    assert page.placeholder.text.text().startswith("'soon' is not a visit window. Give “windows”")
    options.change_covariates.set_checked("baseline", True)
    enter_text(options.responders, "20%")
    enter_text(options.dry_below_um, "320")
    enter_text(options.windows, "8w, 24w")
    plot = show_tab(page, workspace, "Mean change").plot
    hover_plot(qtbot, plot, 0, 168, -100)
    change = page.results.analysis.results[0].changes[2][2].modelled_change
    assert f"C, fixed: −{-change.value:.1f} (95% CI" in plot.readout.text()

    saved = save_results(page, workspace, tmp_path / "window", monkeypatch)
    arguments = "--by arm --adjust baseline --windows 8w,24w --responder 20% --dry-below-um 320 --no-figures"
    assert (
        octdr("stats", trial_path, "--longitudinal", *arguments.split(), "--out", tmp_path / "command")[0]
        == 0
    )
    assert read_text_files(saved) == read_text_files(tmp_path / "command")
    assert (saved / "change_over_time.pdf").exists()


def test_a_click_on_a_course_or_a_difference_opens_its_scan(page, workspace, scan_ids, qtbot):
    page.options.analysis.setCurrentText("Change over time")
    plot = show_tab(page, workspace, "Courses").plot
    thickest_um = pd.Series(plot.data.chart.series[0].y).max()
    assert click_plot(qtbot, page, plot, 0, 0, thickest_um) == scan_ids[2][0]
    assert page.results.analysis.injections[0].injection_count == 3  # None is on the day of a scan.

    page.options.analysis.setCurrentText("Repeatability and agreement")
    plot = show_tab(page, workspace, "Bland–Altman").plot
    assert list(page.tabs.figures) == ["Bland–Altman"]
    result = plot.data.result
    assert (
        click_plot(qtbot, page, plot, 0, result.pair_means.min(), result.pair_differences.min())
        == scan_ids[0][2]
    )


def test_an_analysis_shows_its_progress_and_can_be_cancelled(page, workspace, trial_path, monkeypatch, qtbot):
    def report_until_cancelled(scans, request, library, progress):
        while True:
            progress(0.4)
            threading.Event().wait(0.01)

    with monkeypatch.context() as patch:
        patch.setattr(cohort_page, "_compute_results", report_until_cancelled)
        page.options.good_only.toggle()
        page.options.good_only.toggle()
        qtbot.waitUntil(lambda: page.update_progress.bar.value() == 40, timeout=60_000)
        page.update_progress.cancel_button.click()
        workspace.jobs.wait_until_idle()
    assert (page.placeholder.title.text(), page.save_action.isEnabled()) == ("Cancelled", False)
    assert not page.update_progress.isVisible()
    page.restart_button.click()
    workspace.jobs.wait_until_idle()
    assert page.results.analysis.groups == ("NPDR", "PDR") and not page.share_action.isEnabled()


def test_the_filtered_scans_are_shared(page, workspace, scan_ids, tmp_path, monkeypatch):
    enter_text(page.options.filter.text_field, "arm=sham")
    workspace.jobs.wait_until_idle()
    page.share_action.trigger()
    workspace.jobs.wait_until_idle()
    dialog = page.findChild(share_dialog.ShareDialog)
    dialog.confirm_button.click()
    assert dialog.error_notice.text().startswith("No key file is chosen")
    dialog.key_path.setText(str(tmp_path / "key.csv"))
    dialog.keep_labels.set_checked("arm", True)
    dialog.tables_only.setChecked(True)
    monkeypatch.setattr(share_dialog, "choose_new_directory", lambda *_: tmp_path / "bundle")
    dialog.confirm_button.click()
    workspace.jobs.wait_until_idle()
    message_box = page.findChild(QMessageBox)
    assert "Wrote 6 scans of 2 patients" in message_box.text()
    message_box.close()
    tables = [pd.read_csv(path) for path in (tmp_path / "bundle").glob("*.csv")]
    assert [table.arm.tolist() for table in tables if "arm" in table] == [["sham"] * 6]
