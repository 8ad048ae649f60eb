"""End-to-end tests of `octdr stats --longitudinal`."""

from datetime import datetime, timedelta
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from octdr_desktop.library import Library, Treatment, TreatmentKind
from tests.support.course_simulation import CourseSpec, simulate_courses, write_course_table
from tests.support.library_builder import add_cohort_scan


def test_a_minimal_table_gives_every_table_and_figure(octdr, tmp_path):
    spec = CourseSpec((8, 8, 8), (0, 30, 90), 3, effects_um=(0, 0, -150), last_days=(30, 90, 90))
    scans, output_directory = simulate_courses(spec, 0), tmp_path / "out"
    injected = np.where(scans.text_columns["group"] == "C", "yes", "no")
    table = write_course_table(
        tmp_path / "trial.csv", scans, Retina_SI_um=scans.values[:, 0] - 20, injection=injected
    )
    options = "--longitudinal", "--by", "arm", "--dry-below-um", "400", "--responder", "50um"
    status, stdout, _ = octdr("stats", table, *options, "--out", output_directory)
    assert (status, "Group by time" in stdout) == (0, True)
    tests = pd.read_csv(output_directory / "change_over_time.csv")
    assert tests[["layer", "sector"]].to_numpy().tolist() == [["Retina", "CS"], ["Retina", "SI"]]
    assert (tests.p_group_by_time < 0.01).all()
    differences = pd.read_csv(output_directory / "change_differences.csv").query("sector == 'CS'")
    assert (differences.group_a + differences.group_b).tolist() == ["AB", "AC", "BC", "BC"]
    assert pd.read_csv(output_directory / "injections.csv").injections.gt(0).tolist() == [False, False, True]
    assert len(pd.read_csv(output_directory / "change_scans.csv")) == len(scans)
    methods = (output_directory / "methods.txt").read_text(encoding="utf-8")
    for expected in ("mixed model", "at least 50 µm", "CST below 400 µm", "Kaplan–Meier", "Injections were"):
        assert expected in methods
    for stem, expected in (
        ("mean_change", "Modelled change"),
        ("individual_courses", "Value"),
        ("change_grids", "Month 3"),
    ):
        assert expected in "".join(ElementTree.parse(output_directory / f"{stem}_1.svg").getroot().itertext())
    assert (output_directory / "change_over_time.pdf").read_bytes().startswith(b"%PDF")


def test_a_library_and_its_export_give_the_same_results(octdr, tmp_path):
    injection = (Treatment(TreatmentKind.INJECTION, "aflibercept"),)
    with Library.open(tmp_path / "library") as library:
        for patient in range(3):
            for visit, day in enumerate((0, 7, 35, 63)):
                findings = {
                    "logmar": 0.6 - 0.04 * visit * patient,
                    "treatments": injection * (visit in (1, 2)),
                }
                add_cohort_scan(
                    library, f"P{patient}", acquired=datetime(2024, 1, 1) + timedelta(day), **findings
                )
    source, options = (
        ("--library", tmp_path / "library"),
        ("--longitudinal", "--baseline", "first-treatment", "--no-figures"),
    )
    assert octdr("export", "--out", tmp_path / "table.csv", *source)[0] == 0
    assert octdr("stats", *source, *options, "--out", tmp_path / "a")[0] == 0
    assert octdr("stats", tmp_path / "table.csv", *options, "--out", tmp_path / "b")[0] == 0
    for name in ("change_by_window.csv", "injections.csv", "time_to_dry.csv", "responders.csv"):
        pd.testing.assert_frame_equal(
            *(pd.read_csv(tmp_path / directory / name) for directory in "ab"), atol=1e-3
        )
    acuity = pd.read_csv(tmp_path / "a" / "change_by_window.csv").query("layer == 'Acuity'")
    assert acuity.window.tolist() == ["Baseline", "Week 4", "Week 8"]
    assert acuity.observed_change[1:].tolist() == pytest.approx([2, 4])
    assert pd.read_csv(tmp_path / "a" / "injections.csv").interval_days_median[0] == 28


@pytest.mark.parametrize(
    "options",
    [("--windows", "30"), ("--longitudinal", "--visits", "last"), ("--longitudinal", "--baseline-days", "7")],
)
def test_an_option_without_effect_is_refused(octdr, tmp_path, options):
    status, _, stderr = octdr("stats", tmp_path / "table.csv", *options, "--out", tmp_path / "out")
    assert (status, options[-2] in stderr) == (2, True)
