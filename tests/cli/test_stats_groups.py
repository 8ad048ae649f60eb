"""`octdr stats` with three or more groups."""

import numpy as np
import pandas as pd
import pytest

from tests.support.cohort_simulation import to_table_columns, write_csv_table
from tests.support.group_simulation import GroupsSpec, simulate_groups


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scans = simulate_groups(np.random.default_rng(0), GroupsSpec(), 1, np.arange(5)[:, None] * 8)
    columns = to_table_columns(scans)
    columns["arm"] = [("-1", "0", "+")[int(patient[1:]) % 3] for patient in columns["patient_id"]]
    return write_csv_table(tmp_path / "study.csv", columns)


def list_groups(directory):
    return pd.read_csv(directory / "distributions.csv", dtype=str).group.str.lstrip("'").tolist()


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("--groups PDR NPDR study.csv", ["PDR", "NPDR"]),
        ("--groups=PDR NPDR normal study.csv", ["PDR", "NPDR", "normal"]),
        ("study.csv --all-groups", ["no DR", "NPDR", "PDR"]),
        ("study.csv --groups 0 + -1 --by arm", ["0", "+", "-1"]),
        ("study.csv --by arm", ["-1", "0", "+"]),
    ],
)
def test_groups_are_named_or_taken_from_the_column(arguments, expected, table, tmp_path, octdr):
    status, _, errors = octdr("stats", *arguments.split(), "--no-figures", "--out", "out")
    assert status == 0, errors
    assert list_groups(tmp_path / "out") == expected


def test_several_groups_replace_the_files_of_two(table, tmp_path, octdr):
    assert octdr("stats", table, "--out", "out")[0] == 0
    status, output, _ = octdr("stats", table, "--all-groups", "--out", "out")
    assert status == 0 and "Trend, ANCOVA" in output
    assert {path.stem for path in (tmp_path / "out").iterdir()} == {
        *("group_demographics", "overall_tests", "pairwise_contrasts", "trend_tests", "acuity_correlations"),
        *("distributions", "scans", "methods", "statistics", "box_plots_1"),
        *(f"etdrs_grids_{number}_1" for number in (1, 2, 3)),
    }
    pairs = pd.read_csv("out/pairwise_contrasts.csv")
    assert (pairs.group_b + "/" + pairs.group_a).tolist() == ["NPDR/no DR", "PDR/no DR", "PDR/NPDR"]
    assert pairs.difference_welch.tolist() == pytest.approx((pairs.mean_b - pairs.mean_a).tolist())
    (trend,) = pd.read_csv("out/trend_tests.csv").itertuples()
    assert (trend.order, trend.slope_ancova) == ("no DR < NPDR < PDR", pytest.approx(16, abs=5))
    assert pd.read_csv("out/overall_tests.csv").q_ancova[0] < 0.001
    methods = (tmp_path / "out" / "methods.txt").read_text(encoding="utf-8")
    assert all(term in methods for term in ("Welch's ANOVA", "Holm", "linear trend", "patients as clusters"))
