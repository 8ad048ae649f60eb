"""The Cohort page: reading scans, and comparing two groups."""

import codecs

import numpy as np
import pandas as pd
import pytest

from octdr_desktop.cohort.statistics import OutcomeMeasure
from octdr_desktop.gui.cohort import page as cohort_page
from octdr_desktop.library import Diagnosis
from tests.support.cohort_page import click_plot, hover_plot, show_tab
from tests.support.cohort_simulation import CohortSpec, simulate_cohort, to_table_columns, write_csv_table
from tests.support.graded_eyes import add_graded_eyes
from tests.support.library_builder import add_scan


@pytest.fixture
def table_path(tmp_path):
    measures = [OutcomeMeasure("RNFL", sector, "um") for sector in ("CS", "SI", "NI")]
    columns = to_table_columns(
        simulate_cohort(np.random.default_rng(0), CohortSpec(), measures, np.array([0, 10, 0]))
    )
    columns["age"][0] = np.nan
    return write_csv_table(tmp_path / "cohort.csv", columns)


def test_empty_library_shows_hint_then_updates_after_import(page, workspace, library, qtbot):
    page.show()
    workspace.jobs.wait_until_idle()
    assert (page.placeholder.title.text(), page.save_action.isEnabled()) == ("Two groups are needed", False)
    add_scan(library, "healthy", diagnosis=Diagnosis.NO_DR)
    workspace.poll_library()
    workspace.jobs.wait_until_idle()
    assert page.options.groups.list_values() == ["no DR"]
    add_graded_eyes(library)
    workspace.poll_library()
    workspace.jobs.wait_until_idle()
    assert (page.results.analysis.groups, page.results.analysis.demographics.patient_counts) == (
        ("NPDR", "PDR"),
        (3, 3),
    )
    lines = page.tabs.summary.toPlainText().splitlines()
    notices = lines[lines.index("Notices") + 1 : lines.index("Methods")]
    assert notices[0] == "1 of 7 scans excluded: diagnosis is no DR (1)."
    assert len(notices) == len(page.results.analysis.notices)
    pairs = page.tabs.figures["Matched pairs"]
    assert pairs.plot is None
    show_tab(page, workspace, "Matched pairs")
    assert pairs.set_selector.count() == len(page.results.analysis.pairs) and len(pairs.plot.panels) == 6
    scans = page.results.analysis.cohort.scans
    pair_ids = [int(scans.get_text_column("scan_id")[row]) for row in page.results.analysis.pairs[0].rows]
    assert [click_plot(qtbot, page, pairs.plot, index, 0, 0) for index in (2, 5)] == pair_ids

    boxes = show_tab(page, workspace, "Box plots")
    sector = page.results.analysis.results[0].measure.sector
    x, patients = boxes.plot.data.dots[0]
    dot = int(patients.values.argmax())
    row = library.scans.get_scan_row(click_plot(qtbot, page, boxes.plot, 0, x[dot], patients.values[dot]))
    value_um = library.analyses.get_summary(row.scan_id).thickness_um[
        page.results.analysis.results[0].measure.retinal_layer
    ][sector]
    assert value_um == pytest.approx(patients.values[dot], abs=0.01)
    assert (
        f"{sector}: {int(value_um)}" in boxes.plot.readout.text()
        and row.diagnosis in boxes.plot.readout.text()
    )


def test_results_update_with_options_and_are_saved(
    page, workspace, table_path, tmp_path, monkeypatch, answer_message_box, qtbot
):
    options = page.options
    page.show()
    options.open_table(table_path)
    workspace.jobs.wait_until_idle()
    rows = show_tab(page, workspace, "Differences").table.row_model.rows
    assert [(row[1], row[6] == "<0.001") for row in rows] == [("SI", True), ("NI", False)]
    assert "recorded age (1 NPDR)" in page.tabs.summary.toPlainText()
    assert "each eye's first usable scan" in page.tabs.summary.toPlainText()
    first_scan_count = sum(page.results.analysis.demographics.scan_counts)

    options.central_subfield.setChecked(True)
    options.covariates.set_checked("age", False)
    options.visits.setCurrentText("Mean of all scans")
    assert not page.save_action.isEnabled()
    options.groups.set_checked("NPDR", False)
    assert page.placeholder.text.text() == "Select at least two."
    options.groups.set_checked("NPDR", True)
    options.groups.setCurrentRow(1)
    options.groups.move_current_item(-1)
    show_tab(page, workspace, "Grids")
    grids, welch = page.tabs.figures["Grids"].plot, page.results.analysis.results[1].welch
    hover_plot(qtbot, grids, 0, 0, -0.45)
    assert grids.readout.text().startswith(f"RNFL, SI\nWelch: −{-welch.value:.1f} µm")
    hover_plot(qtbot, grids, 0, 0.45, 0)
    assert grids.readout.text().startswith("RNFL, NI")
    boxes = show_tab(page, workspace, "Box plots")
    x, patients = boxes.plot.data.dots[1]
    second_mean = patients.values[patients.group_indices == 1].mean()
    assert second_mean == pytest.approx(page.results.analysis.results[1].summaries[1].mean)
    hover_plot(qtbot, boxes.plot, 0, x[0], patients.values[0])
    assert "row " in boxes.plot.readout.text() and "Click" not in boxes.plot.readout.text()
    assert "recorded age" not in page.tabs.summary.toPlainText()
    assert (
        sum(page.results.analysis.demographics.scan_counts)
        == len(page.results.analysis.cohort.source)
        > first_scan_count
    )

    monkeypatch.setattr(cohort_page, "choose_directory", lambda *_: tmp_path)
    page.save_action.trigger()
    workspace.jobs.wait_until_idle()
    (output_directory,) = tmp_path.glob("statistics_PDR_NPDR_*")
    saved = pd.read_csv(output_directory / "group_differences.csv")
    assert (saved.sector.tolist(), saved.adjusted_for[0]) == (["CS", "SI", "NI"], "sex diabetes_years")
    assert saved.difference_welch[1] < -5
    assert (output_directory / "statistics.pdf").exists()
    answer_message_box("Cancel")
    page.save_action.trigger()


def test_grouping_by_another_column(page, workspace, table_path):
    page.show()
    page.options.open_table(table_path)
    workspace.jobs.wait_until_idle()
    page.options.group_by.setCurrentText("sex")
    workspace.jobs.wait_until_idle()
    assert page.results.analysis.groups == ("F", "M")


def test_encoding_is_shown_and_unreadable_table_clears_results(page, workspace, tmp_path):
    page.show()
    table_path = tmp_path / "latin.csv"
    table_path.write_bytes("diagnosis,RNFL SI (µm)\nNPDR,30\nPDR,33\n".encode("cp1252"))
    page.options.open_table(table_path)
    workspace.jobs.wait_until_idle()
    encoding = page.options.encoding
    assert (page.results.analysis.demographics.scan_counts, encoding.isVisible()) == ((1, 1), True)
    assert codecs.lookup(encoding.placeholderText()).name == "cp1252"
    encoding.insert("utf-8")
    encoding.editingFinished.emit()
    workspace.jobs.wait_until_idle()
    assert (page.results, page.tabs.isVisible(), encoding.isVisible()) == (None, False, True)
