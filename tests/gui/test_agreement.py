"""The window, the PDF and the terminal select the same scans and display the same numbers."""

from dataclasses import replace
from datetime import datetime

from octdr_desktop.cli.text_report import format_text_report
from octdr_desktop.domain import Eye, Geometry, Layer, Pattern, Sector
from octdr_desktop.gui.shell.patient_banner import PatientBanner
from octdr_desktop.gui.viewer.compare_page import CompareMode
from octdr_desktop.library import Diagnosis, EyeFindings
from octdr_desktop.library.comparison_scans import ScanHistory
from octdr_desktop.library.records import DmeStatus
from octdr_desktop.measurement import MeasurementSettings, ThicknessMethod
from octdr_desktop.reports.report import make_report
from tests.support.library_builder import (
    ACQUISITION_TIME,
    add_analysis,
    add_sample_patients,
    add_scan,
    build_synthetic_analysis,
    build_true_analysis,
    save_findings,
)
from tests.support.pdf_reading import find_page, read_pages, with_summary

RASTER = Geometry((5, 320, 192), 3.9, 31.0, 250.0, Pattern.LINES)
CHANGE_PAGE = "Change since the previous visit"


def add_cube(library, month, central_um, eye=Eye.OD, hour=9):
    analysis = build_synthetic_analysis("1", eye, datetime(2024, month, 10, hour))
    thickness_um = analysis.measurements.summary.thickness_um
    retina_um = {**thickness_um[Layer.RETINA], Sector.CS: central_um}
    return add_analysis(
        library, with_summary(analysis, thickness_um={**thickness_um, Layer.RETINA: retina_um})
    )


def show_comparison(driver, scan_id, mode):
    driver.window.pages.open_scan(scan_id)
    driver.trigger_menu_action("Compare")
    driver.click_button(mode.value)
    return driver.pane.compare_page


def test_change_across_an_intervening_raster_is_identical_in_all_outputs(library, open_window):
    add_cube(library, 1, 672.45)
    march = add_cube(library, 3, 293.51)
    add_scan(library, "1", acquired=datetime(2024, 4, 10), geometry=RASTER)
    june = add_cube(library, 6, 593.46)
    driver = open_window()
    assert driver.read_column("CST µm") == ["593", "raster –", "294", "672"]

    side_by_side = show_comparison(driver, june, CompareMode.VISIT).side_by_side
    assert side_by_side.pair.scans[1].row.scan_id == march
    assert [cell.text() for cell in side_by_side.card.cells[2]] == ["294", "593", "+299"]
    maps = (side_by_side.panels[0].map_view, side_by_side.panels[1].map_view, side_by_side.difference_view)
    assert [view.scene.sector_texts[Sector.CS] for view in maps] == ["593", "294", "+299"]
    driver.trigger_menu_action("Trend")
    table = driver.pane.trend_page.table
    assert driver.read_column("CST\nµm", table) == ["593", "294", "672"]
    assert driver.read_column("CST change\nsince previous", table) == ["+299*", "−378*", ""]
    assert driver.read_column("CST change\nsince baseline", table) == ["−79*", "−378*", "baseline"]
    driver.trigger_menu_action("Summary")
    summary = driver.pane.summary_page
    assert (summary.headline.central_label.text(), summary.table.item(0, 0).text()) == ("593 µm", "593")

    pages, analysis = read_pages(make_report(library, june, pages="all").pdf), library.load_analysis(june)
    assert "CST (ILM–BM) 593 µm +299 µm (+102%)* −79 µm (−12%)*" in pages[0].text
    assert "CST, µm 294 593 +299" in find_page(pages, CHANGE_PAGE).text
    terminal = " ".join(format_text_report("", analysis).split())
    measurements = find_page(pages, "Measurements and DR score").text
    for index, layer in enumerate(Layer):
        cells = " ".join(summary.table.item(index, column).text() for column in range(len(Sector)))
        assert f"{layer.label}, µm {cells}" in terminal and f"{layer.label}, µm {cells}" in measurements
    mid_rpe = f"ILM–midRPE {analysis.measurements.summary.thickness_um[Layer.ILM_MID_RPE][Sector.CS]:.0f} µm"
    assert summary.headline.mid_rpe_label.text() == mid_rpe and mid_rpe in pages[0].text


def test_mixed_methods_are_rejected_and_the_same_fellow_scan_is_selected(library, open_window):
    add_cube(library, 1, 300)
    far_fellow, current = add_cube(library, 4, 300, Eye.OS), add_cube(library, 6, 400)
    fellow = add_scan(library, "1", Eye.OS, datetime(2024, 6, 17))
    library.analyses.save_revision(
        current,
        library.load_analysis(current).revise(settings=MeasurementSettings(method=ThicknessMethod.A_SCAN)),
    )
    driver = open_window()
    report = make_report(library, current, pages="all")
    rejection_reason = "measured by different methods"
    for mode, title in ((CompareMode.VISIT, CHANGE_PAGE), (CompareMode.BOTH_EYES, "Both eyes")):
        side_by_side = show_comparison(driver, current, mode).side_by_side
        assert (
            side_by_side.difference_view.scene is None
            and rejection_reason in side_by_side.pair.comparison.rejection_reason
        )
        assert rejection_reason in find_page(read_pages(report.pdf), title).text
    assert side_by_side.pair.scans[1].row.scan_id == report.also_shows[0] == fellow
    driver.trigger_menu_action("Trend")
    assert driver.read_column("CST change\nsince previous", driver.pane.trend_page.table) == ["–", ""]
    assert rejection_reason in driver.read_column("Note", driver.pane.trend_page.table)[0]
    driver.trigger_menu_action("Other eye")
    assert driver.window.workspace.scan.scan_id == fellow

    compare = show_comparison(driver, far_fellow, CompareMode.BOTH_EYES)
    assert compare.side_by_side.pair is None and "within 30 days" in compare.placeholder.text.text()
    driver.select_option(compare.scan_combo, "OD 10 Jan")
    assert compare.side_by_side.pair.scans[1].row.acquired.month == 1


def test_the_previous_scan_is_neither_a_repeat_nor_the_other_eye(library):
    january = add_cube(library, 1, 300)
    left = build_synthetic_analysis("1", Eye.OS, datetime(2024, 2, 10))
    add_analysis(library, build_true_analysis(replace(left.scan, eye=Eye.OD), left.segmentation))
    add_cube(library, 3, float("nan"))
    add_cube(library, 6, 300, hour=8)
    row = library.scans.get_scan_row(add_cube(library, 6, 300))
    assert ScanHistory.load(library, row.patient_key).find_previous_scan(row).scan_id == january


def test_displaced_grid_is_reported_and_no_value_is_replaced(library):
    first, second = (add_scan(library, "1", acquired=datetime(2024, month, 10)) for month in (1, 6))
    analysis = library.load_analysis(first)
    centre = analysis.measurements.grid.get_point_at(450, 0)
    library.analyses.save_revision(first, analysis.revise(settings=MeasurementSettings(centre)))
    before_um, now_um = (round(library.scans.get_scan_row(scan_id).central_um) for scan_id in (first, second))
    pages = read_pages(make_report(library, second, pages="all").pdf)
    text = find_page(pages, CHANGE_PAGE).text
    assert f"CST, µm {before_um} {now_um} −{before_um - now_um}" in text
    assert "µm apart on the retina; on one common grid, CST changes by 0 µm" in text
    assert "the change in CST is not rated" in pages[0].text and "Improved since" not in pages[0].text


def test_the_report_dialog_adds_the_patient_in_compare_only_on_request(library, open_window):
    scan_ids = add_sample_patients(library)
    driver = open_window()
    compare = show_comparison(driver, scan_ids[1], CompareMode.MATCH)
    assert compare.side_by_side.pair.scans[1].row.scan_id == scan_ids[3]

    def get_report_text():
        return " ".join(page.text for page in read_pages(driver.dialog.document.pdf))

    driver.trigger_menu_action("Report")
    assert "female, PDR" not in get_report_text()
    driver.select_option(driver.dialog.match, "The patient in Compare")
    text = get_report_text()
    assert "female, PDR" in text and "match in age" in text and "Chosen by the user" not in text


def test_dme_status_is_shown_after_the_diagnosis(library, open_window):
    scan_id = add_scan(library, "1")
    findings = EyeFindings(Diagnosis.PDR, notes="Seen today", dme=DmeStatus.CENTRE_INVOLVED)
    save_findings(
        library, library.scans.get_scan_row(scan_id).patient_key, ACQUISITION_TIME.date(), Eye.OD, findings
    )
    driver = open_window()
    driver.window.pages.open_scan(scan_id)
    driver.wait_until_idle()
    assert "PDR, centre-involved DME" in driver.window.findChild(PatientBanner).findings.text()
    pages = read_pages(make_report(library, scan_id, pages="all").pdf)
    assert "Recorded diagnosis: PDR, centre-involved DME" in pages[0].text
    assert "This eye, this visit Seen today" in pages[-1].text


def test_window_offers_to_reanalyse_outdated_results(library, open_window):
    scan_id = add_scan(library, "1")
    library.db.execute("UPDATE results SET program = '0.1.0'")
    driver = open_window()
    assert driver.window.outdated_notice.isVisible()
    library.reanalysis.add_reanalysis(scan_id, library.load_analysis(scan_id))
    driver.window.workspace.poll_library()
    driver.wait_until_idle()
    assert not driver.window.outdated_notice.isVisible()
