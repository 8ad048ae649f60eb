"""The visit panel's changes, verdicts and injections."""

from dataclasses import replace
from datetime import date, datetime

import pytest

from octdr_desktop.domain import Eye, Layer, Pattern, Sector
from octdr_desktop.library import EyeFindings, Library, Treatment, TreatmentKind, Visit
from octdr_desktop.library.eye_history import EyeHistory
from octdr_desktop.measurement import ChangeDirection, OedemaStatus
from octdr_desktop.measurement.progression import classify_acuity_change, classify_cst_change
from octdr_desktop.presentation import WITHHELD
from octdr_desktop.presentation.injections import summarize_injections
from octdr_desktop.presentation.status_styles import CHANGE_COLOURS
from octdr_desktop.presentation.visit_panel import VisitMetric, build_visit_panel, load_visit_panel
from tests.support.library_builder import ZOE, add_scan

IMPROVED, STABLE, WORSE = ChangeDirection
AFLIBERCEPT = Treatment(TreatmentKind.INJECTION, "aflibercept")


@pytest.fixture(scope="module")
def relapse(tmp_path_factory):
    """The library and the scans of an eye that dries after two injections, and then relapses."""
    visits = [
        (datetime(2024, 1, 8), {"oedema_um": 300, "cysts": 8, "logmar": 0.6, "treatments": [AFLIBERCEPT]}),
        (datetime(2024, 2, 5), {"logmar": 0.3, "treatments": [AFLIBERCEPT]}),
        (datetime(2024, 4, 29), {"oedema_um": 150, "cysts": 4, "logmar": 0.36}),
    ]
    with Library.open(tmp_path_factory.mktemp("library")) as library:
        scan_ids = [add_scan(library, "1", Eye.OD, acquired, **ZOE, **spec) for acquired, spec in visits]
        yield library, library.scans.list_scan_rows(scan_ids)


def test_relapse_is_worse_than_last_visit_and_better_than_baseline(relapse):
    library, (first, second, third) = relapse
    panel = load_visit_panel(library, third)
    assert panel.oedema.status is OedemaStatus.CENTRE_INVOLVED
    assert [(column.scan, column.verdict) for column in panel.columns] == [
        (second, "Worse"),
        (first, "Improved"),
    ]
    before_um, after_um = round(second.central_um), round(third.central_um)
    change_um = after_um - before_um
    assert panel.values[VisitMetric.CST] == f"{after_um} µm"
    assert panel.previous.cells[VisitMetric.CST].text == f"+{change_um} µm (+{change_um / before_um:.0%})*"
    assert panel.previous.cells[VisitMetric.TOTAL_IRF].text == "+" + panel.values[VisitMetric.TOTAL_IRF]
    assert [column.cells[VisitMetric.ACUITY].text for column in panel.columns] == [
        "−3 letters",
        "+12 letters",
    ]
    assert panel.previous.earlier_status == "No oedema"
    assert panel.injections.text == "12 weeks since the last injection (aflibercept, 5 Feb 2024); 2 so far."


def test_first_visit_has_no_changes_and_ignores_later_visits(relapse):
    library, (first, *_) = relapse
    panel = load_visit_panel(library, first)
    assert panel.columns == []
    assert panel.injections.text == "No earlier injection recorded. Injected at this visit: aflibercept."


def test_scans_that_are_not_comparable_show_only_the_change_in_acuity(relapse):
    library, (_, second, _) = relapse
    history = EyeHistory.load(library, second)
    panel = build_visit_panel(history, replace(history.summary, pattern=Pattern.LINES))
    cells = panel.previous.cells
    assert {cell.text for metric, cell in cells.items() if metric is not VisitMetric.ACUITY} == {WITHHELD}
    assert panel.previous.verdict == "Acuity improved"
    assert panel.notes == ["Thickness and fluid are not compared. A line raster has no map to compare."]


def test_disagreement_of_cst_and_acuity_is_named(relapse):
    library, (_, second, _) = relapse
    history = EyeHistory.load(library, second)
    thickness_um = {**history.summary.thickness_um, Layer.RETINA: dict.fromkeys(Sector, 900.0)}
    column = build_visit_panel(history, replace(history.summary, thickness_um=thickness_um)).previous
    assert (column.direction, column.verdict) == (WORSE, "CST worse, acuity improved")


@pytest.mark.parametrize(
    ("after_um", "expected"),
    [(360, IMPROVED), (363, STABLE), (437, STABLE), (440, WORSE), (None, None), (float("nan"), None)],
)
def test_cst_changes_at_ten_percent(after_um, expected):
    assert classify_cst_change(400, after_um) is expected


@pytest.mark.parametrize(
    ("after_logmar", "expected"),
    [(0.2, IMPROVED), (0.22, STABLE), (0.38, STABLE), (0.4, WORSE), (None, None)],
)
def test_acuity_changes_at_five_letters(after_logmar, expected):
    assert classify_acuity_change(0.3, after_logmar) is expected


def test_each_direction_has_its_own_colours():
    assert len({CHANGE_COLOURS[direction] for direction in (*ChangeDirection, None)}) == 4


def test_injections_exclude_laser_and_the_fellow_eye():
    laser = EyeFindings(treatments=(Treatment(TreatmentKind.LASER),))
    injection = EyeFindings(treatments=(AFLIBERCEPT,))
    visits = [
        Visit(1, date(2024, 1, 1), eyes={Eye.OS: injection}),
        Visit(1, date(2024, 1, 3), eyes={Eye.OS: laser, Eye.OD: injection}),
    ]
    summary = summarize_injections(visits, Eye.OS, date(2024, 1, 5))
    assert (summary.count, summary.interval_text, summary.same_day_drug) == (1, "4 days", None)
