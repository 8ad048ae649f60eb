"""The clinic's repeatability is set in the window, and decides the change flags of every output."""

import json
from datetime import datetime

from octdr_desktop.domain import Eye, Layer, Sector
from octdr_desktop.gui.shell.repeatability_dialog import RepeatabilityDialog
from octdr_desktop.gui.viewer.visit_card import VisitCard
from octdr_desktop.library.repeatability_setting import (
    create_clinic_repeatability,
    get_repeatability,
    set_repeatability,
)
from octdr_desktop.library.review_queue import ReviewQueue
from octdr_desktop.measurement.progression import classify_cst_change
from octdr_desktop.presentation.visit_panel import VisitMetric, load_visit_panel
from octdr_desktop.reports.report import make_report
from tests.support.library_builder import add_scan_with_thickness, get_template_analysis
from tests.support.pdf_reading import find_page, read_pages


def add_visits(library, patient_id, *cst_values_um):
    """Return the last scan's id."""
    template_um = get_template_analysis(Eye.OD).measurements.summary.thickness_um[Layer.RETINA][Sector.CS]
    return [
        add_scan_with_thickness(library, patient_id, cst_um / template_um, datetime(2024, month, 10, 9))
        for month, cst_um in enumerate(cst_values_um, 1)
    ][-1]


def test_only_a_change_beyond_the_clinics_value_is_rated():
    own = create_clinic_repeatability(35)
    ratings = [classify_cst_change(300, after_um, own) for after_um in (264, 265, 335.4, 335.6, None)]
    assert ratings == ["improved", "stable", "stable", "worse", None]
    assert classify_cst_change(150, 165) == "worse"
    assert classify_cst_change(300, 320, create_clinic_repeatability(5)) == "stable"


def test_the_worklist_and_the_panel_follow_the_setting(library, octdr):
    small, large = add_visits(library, "1", 200, 230), add_visits(library, "2", 600, 666)
    queue, row = ReviewQueue(library), library.scans.get_scan_row(small)
    assert [entry.scan_id for entry in queue.list_entries()[:2]] == [small, large]
    set_repeatability(library, create_clinic_repeatability(30))
    entries = queue.list_entries()
    assert (entries[0].scan_id, entries[-1].scan_id, entries[-1].category) == (large, small, "stable")
    column = load_visit_panel(library, row).previous
    assert (column.cells[VisitMetric.CST].text, column.direction) == ("+30 µm (+15%)", "stable")
    listed = json.loads(octdr("worklist", "--json", "--library", library.directory)[1])[-1]
    assert (listed["change"], listed["repeatability_um"]) == ("stable", 30)
    assert "30 µm (this clinic’s)" in octdr("worklist", "--library", library.directory)[2]


def test_the_dialog_updates_the_open_views_and_the_report(library, open_window):
    scan_id = add_visits(library, "1", 300, 312)
    driver = open_window()
    driver.window.pages.open_scan(scan_id)
    driver.trigger_menu_action("Compare")
    side_by_side = driver.pane.compare_page.side_by_side
    assert "20 µm (published)" in side_by_side.footnote.text()
    assert Sector.CS not in side_by_side.pair.comparison.differences.beyond_repeatability

    driver.trigger_menu_action("Repeatability settings")
    dialog = driver.window.findChild(RepeatabilityDialog)
    dialog.measure_button.click()
    driver.wait_until_idle()
    assert "no other usable scan" in dialog.result_notice.text()
    dialog.source_buttons["measured"].click()
    dialog.confirm_button.click()
    assert "No repeatability has been measured" in dialog.error_notice.text()
    dialog.source_buttons["typed"].click()
    dialog.coefficient_field.setText("7.5")
    dialog.confirm_button.click()
    driver.wait_until_idle()
    assert get_repeatability(library).coefficient_um == 7.5

    label = "7.5 µm (this clinic’s"
    assert label in side_by_side.footnote.text()
    assert Sector.CS in side_by_side.pair.comparison.differences.beyond_repeatability
    driver.trigger_menu_action("Trend")
    trend_page = driver.pane.trend_page
    assert driver.read_column("CST change\nsince previous", trend_page.table) == ["+12*", ""]
    assert label in trend_page.legend_label.text()
    driver.trigger_menu_action("Review")
    card = driver.window.findChild(VisitCard)
    assert card.change_rows[0].cells[VisitMetric.CST].text() == "+12 µm (+4%)*"
    assert label in card.repeatability_label.text()
    pages = read_pages(make_report(library, scan_id, pages=["change"]).pdf)
    change_page = find_page(pages, "Change since the previous visit")
    assert "+12 µm (+4%)*" in pages[0].text and "+12*" in change_page.text
    assert f"{label}, typed on" in pages[0].text and f"{label}, typed on" in change_page.text
