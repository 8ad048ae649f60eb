"""Baselines, groups, exclusions, visit windows and the endpoints, on tables small enough to check by hand."""

import numpy as np
import pytest

from octdr_desktop.cohort.longitudinal import (
    LongitudinalDesign,
    ResponderRule,
    parse_windows,
    run_longitudinal_study,
)
from octdr_desktop.cohort.longitudinal.courses import build_courses
from octdr_desktop.cohort.longitudinal.windows import build_windows
from octdr_desktop.cohort.statistics import StatisticsError, read_table
from octdr_desktop.domain.errors import CancelledError
from tests.support.course_simulation import CourseSpec, simulate_courses

HISTORY = (
    "day 10 injection aflibercept (Eylea) | day 40 injection | day 70 laser | day 100 injection | "
    "day 300 injection"
)
TABLE = f"""\
patient_id,eye,diagnosis,days_since_first_visit,quality,Retina_CS_um,logmar,oedema_status,treatment_history
a,OD,NPDR,0,good,520,0.5,centre_involved,{HISTORY}
a,OD,NPDR,10,good,500,0.5,centre_involved,{HISTORY}
a,OD,PDR,40,good,440,0.4,centre_involved,{HISTORY}
a,OD,PDR,40,good,460,0.4,absent,{HISTORY}
a,OD,PDR,45,good,430,0.4,centre_involved,{HISTORY}
a,OD,PDR,100,good,300,0.3,absent,{HISTORY}
a,OS,NPDR,0,good,280,0.1,absent,
a,OS,NPDR,40,good,285,0.1,absent,
b,OD,NPDR,0,unusable,,,,day 5 injection
b,OD,NPDR,5,good,400,1.9,centre_involved,day 5 injection
b,OD,NPDR,35,good,390,1.5,centre_involved,day 5 injection
b,,NPDR,50,good,395,,centre_involved,
c,OD,,0,good,400,,centre_involved,day 90 injection
c,OD,,,good,410,,centre_involved,day 90 injection
"""


def read_text_table(tmp_path, text, by=None):
    (tmp_path / "table.csv").write_text(text)
    return read_table(tmp_path / "table.csv", by)


def test_every_omitted_scan_has_a_reason(tmp_path):
    analysis = run_longitudinal_study(
        read_text_table(tmp_path, TABLE), LongitudinalDesign(windows=parse_windows("40:25-60"))
    )
    assert {index: reason for index, reason in enumerate(analysis.omission_reasons.tolist()) if reason} == {
        1: "outside every window",
        4: "another visit is nearer the window's target",
        5: "outside every window",
        8: "failed the quality check",
        11: "the eye is not stated",
        12: "no diagnosis recorded",
        13: "no readable time in days_since_first_visit",
    }
    assert analysis.groups == ("NPDR",)
    assert analysis.results[0].changes[0][1].observed_change.value == pytest.approx((-70 + 5 - 10) / 3)
    notices = " ".join(analysis.notices)
    for expected in (
        "4 of 14 scans excluded",
        "1 eye entirely",
        "changes in 1 eye",
        "a later scan is the baseline",
    ):
        assert expected in notices


def test_endpoints_count_from_the_first_treatment(tmp_path):
    design = LongitudinalDesign(baseline="first-treatment", pooled=True, windows=parse_windows("30, 90"))
    analysis = run_longitudinal_study(read_text_table(tmp_path, TABLE), design)
    assert analysis.omission_reasons[[0, 6, 12]].tolist() == [
        "before the baseline scan",
        "the eye has no recorded treatment",
        "the eye has no usable scan up to 30 days before its first treatment",
    ]
    cst, acuity = analysis.results
    assert [change.observed_change.value for change in cst.changes[0][1:]] == [-30, -200]
    assert acuity.changes[0][1].observed_change.value == pytest.approx((5 + 10) / 2)
    counts = [
        [(rate.responder_count, rate.eye_count) for rate in result.rates[0][1:]]
        for result in analysis.responders
    ]
    assert counts == [[(1, 2), (1, 1)], [(2, 2), (1, 1)]]
    curve = analysis.dry_centre.curves[0]
    assert (curve.eye_days.tolist(), curve.event_count, curve.median_days.value) == ([90, 30], 1, 90)
    injections = analysis.injections[0]
    assert (injections.injection_count, injections.interval_quartiles_days[1]) == (4, 45)
    assert injections.per_year.value == pytest.approx(4 / (120 / 365.25))
    assert [count.value for count in injections.cumulative_counts] == [0, 1, 2]
    assert any(notice.startswith("Not counted: 1 injection") for notice in analysis.notices)


@pytest.mark.parametrize(
    ("heading", "cells"),
    [("week", "0 4 12"), ("visit", "Baseline W4 W12"), ("visit_date", "2024-01-01 2024-01-29 2024-03-25")],
)
def test_other_time_columns_are_converted_to_days(tmp_path, heading, cells):
    text = f"patient_id,{heading},CST\n" + "".join(f"a,{cell},400\n" for cell in cells.split())
    assert build_courses(read_text_table(tmp_path, text), LongitudinalDesign()).visit_days.tolist() == [
        0,
        28,
        84,
    ]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("patient_id,visit,CST\na,1,400\na,2,300", {}, "visit cannot be converted to days"),
        ("days_since_first_visit,CST\n0,400\n30,300", {}, "No column identifies the patient"),
        ("patient_id,days_since_first_visit,CST\na,0,400\nb,0,300", {}, "No eye has a usable scan after"),
        (
            "patient_id,day,CST\na,0,400\na,30,300",
            {"baseline": "first-treatment"},
            "No treatment is recorded",
        ),
        ("patient_id,day,CST\na,0,400\na,30,300", {"windows": parse_windows("1y")}, "No visit falls"),
        ("patient_id,day,CST\na,0,400\na,30,300", {"windows": parse_windows("30:1-50,60:50-70")}, "overlap"),
    ],
)
def test_an_unsuitable_table_is_refused(tmp_path, text, options, message):
    with pytest.raises(StatisticsError, match=message):
        run_longitudinal_study(read_text_table(tmp_path, text), LongitudinalDesign(**options))


def test_options_are_parsed():
    assert list(map(str, parse_windows("90, 6m; 52w:48-56"))) == ["90", "183", "364:336-392"]
    assert ResponderRule.parse("50 µm").description == "a fall in CST of at least 50 µm"
    for parse, text in ((parse_windows, "soon"), (ResponderRule.parse, "10"), (ResponderRule.parse, "100%")):
        with pytest.raises(StatisticsError):
            parse(text)


@pytest.mark.parametrize(
    ("visit_days", "jitter_days", "expected"),
    [
        ((0, 28, 56, 84, 168, 364), 6, "Week 4, Week 8, Week 12, Week 24, Week 52"),
        ((0, 1, 7, 30), 0, "Day 1, Day 7, Day 30"),
        ((0, 183, 365, 730), 25, "Month 6, Month 12, Month 24"),
        (tuple(range(0, 400, 45)), 22, "Month 1, Month 2, Month 3, Month 6, Month 9, Month 12"),
    ],
)
def test_default_windows_suit_the_schedule(visit_days, jitter_days, expected):
    scans = simulate_courses(CourseSpec(visit_days=visit_days, jitter_days=jitter_days), 0)
    windows = build_windows(build_courses(scans, LongitudinalDesign()), ())
    assert ", ".join(window.label for window in windows[1:]) == expected


@pytest.mark.parametrize("jitter_days", [0, 3])
@pytest.mark.parametrize("schedule", [(30, 90), (30, 90, 180)])
def test_different_visits_of_two_schedules_share_no_window(schedule, jitter_days, tmp_path):
    rng = np.random.default_rng(0)
    rows = [
        f"{arm}{patient},{arm},{factor * day + rng.integers(-jitter_days, jitter_days + 1) * bool(day)},400"
        for arm, factor in (("A", 1), ("B", 2))
        for patient in range(20)
        for day in (0, *schedule)
    ]
    scans = read_text_table(tmp_path, "\n".join(["patient_id,arm,days_since_first_visit,CST", *rows]), "arm")
    windows = build_windows(build_courses(scans, LongitudinalDesign()), ())
    expected_days = sorted({*schedule, *(2 * day for day in schedule)})
    assert [window.target_day for window in windows[1:]] == pytest.approx(expected_days, abs=5)


def test_only_given_injections_are_counted(tmp_path):
    cells = ("Eylea", "injection withheld", "injection", "sham injection", "none")
    rows = [f"a,{30 * index},400,{cell}" for index, cell in enumerate(cells)]
    scans = read_text_table(tmp_path, "\n".join(["patient_id,days_since_first_visit,CST,treatments", *rows]))
    courses = build_courses(scans, LongitudinalDesign(baseline="first-treatment"))
    assert courses.injection_days[0].tolist() == [0, 60]
    assert any(notice.endswith("are not counted: 2.") for notice in courses.notices)


def test_progress_rises_and_can_cancel_a_fit():
    fractions = []

    def cancel_during_fit(fraction):
        fractions.append(fraction)
        if fraction > 0.55:
            raise CancelledError

    with pytest.raises(CancelledError):
        run_longitudinal_study(
            simulate_courses(CourseSpec((6, 6), (0, 30, 90)), 0), progress=cancel_during_fit
        )
    assert fractions[-1] < 0.6
    assert (np.diff(fractions) >= 0).all()
