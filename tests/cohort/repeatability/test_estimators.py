"""Repeatability and agreement match published examples, SciPy, and the truth of a simulation."""

import math
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from octdr_desktop.cohort.repeatability import RepeatabilityDesign, run_repeatability
from tests.support.repeat_simulation import RepeatSpec, build_scan_table, measure_coverage, simulate_repeats

# Peak expiratory flow of 17 subjects, twice with each of two meters: Bland and Altman, Lancet 1986.
WRIGHT = np.array([
    [494, 395, 516, 434, 476, 557, 413, 442, 650, 433, 417, 656, 267, 478, 178, 423, 427],
    [490, 397, 512, 401, 470, 611, 415, 431, 638, 429, 420, 633, 275, 492, 165, 372, 421],
])  # fmt: skip
MINI = np.array([
    [512, 430, 520, 428, 500, 600, 364, 380, 658, 445, 432, 626, 260, 477, 259, 350, 451],
    [525, 415, 508, 444, 500, 625, 460, 390, 642, 432, 420, 605, 227, 467, 268, 370, 443],
])  # fmt: skip
# Four judges' ratings of six targets: Shrout and Fleiss 1979.
RATINGS = np.array([[9, 6, 8, 7, 10, 6], [2, 1, 4, 1, 5, 2], [5, 3, 6, 2, 6, 4], [8, 2, 8, 6, 9, 7]])


def analyse_matrix(values, instruments=None):
    """`values` is `(measurement, patient)`, and `instruments` has one name for each measurement."""
    row_count, patient_count = np.shape(values)
    columns = {"instrument": np.repeat(instruments, patient_count)} if instruments else {}
    scans = build_scan_table(values, patient_id=np.tile(np.arange(patient_count), row_count), **columns)
    design = RepeatabilityDesign("instruments" if instruments else "repeats")
    return run_repeatability(scans, design).strata[0].results[0]


@pytest.mark.parametrize(("values", "published_sd"), [(WRIGHT, 21.6), (MINI, 28.2)])
def test_repeatability_matches_bland_and_altman(values, published_sd):
    result = analyse_matrix(values)
    assert result.coefficient.value / 1.96 == pytest.approx(published_sd, abs=0.06)
    assert result.lower_limit.value == -result.upper_limit.value == -result.coefficient.value
    assert result.pair_differences.tolist() == (values[1] - values[0]).tolist()
    assert result.pair_means.tolist() == values.mean(axis=0).tolist()


def test_agreement_matches_bland_and_altman():
    result = analyse_matrix([MINI[0], WRIGHT[0]], ["Mini", "Wright"])
    assert result.bias[:3] == pytest.approx((-2.1, -22.0, 17.8), abs=0.05)
    assert result.coefficient.value / 1.96 == pytest.approx(38.8, abs=0.05)
    assert result.upper_limit.value == pytest.approx(result.bias.value + result.coefficient.value)
    replicated = analyse_matrix([*MINI, *WRIGHT], ["Mini", "Mini", "Wright", "Wright"])
    assert replicated.coefficient.value / 1.96 == pytest.approx(37.7, abs=0.05)


def test_one_way_icc_matches_shrout_and_fleiss():
    icc = analyse_matrix(100 + RATINGS).icc
    assert (icc.value, icc.normal_ci_low, icc.normal_ci_high) == pytest.approx((0.17, -0.13, 0.72), abs=0.005)


def test_two_way_icc_matches_an_analysis_of_variance():
    values = np.array([MINI[0] + 40, WRIGHT[0]])
    subject_square, meter_square = 2 * values.mean(axis=0).var(ddof=1), 17 * values.mean(axis=1).var(ddof=1)
    error_square = (34 * values.var() - 16 * subject_square - meter_square) / 16
    expected = (subject_square - error_square) / (
        subject_square + error_square + 2 * (meter_square - error_square) / 17
    )
    assert analyse_matrix(values, ["A", "B"]).icc.value == pytest.approx(expected)


def test_unequal_sets_match_scipy_and_an_explicit_jackknife():
    scans = simulate_repeats(np.random.default_rng(1), RepeatSpec(8, log_error_sd=1))
    analysis = run_repeatability(scans)
    result, set_indices = analysis.strata[0].results[0], analysis.sets.set_indices
    sets = [scans.values[set_indices == index, 0] for index in np.unique(set_indices)]
    counts, f_ratio = np.array([len(values) for values in sets]), stats.f_oneway(*sets).statistic
    set_size = (counts.sum() - (counts**2).sum() / counts.sum()) / (len(sets) - 1)
    assert len(set(counts)) > 1
    assert result.icc.value == pytest.approx((f_ratio - 1) / (f_ratio + set_size - 1))
    variance = np.average([values.var(ddof=1) for values in sets], weights=counts - 1)
    assert result.within_sd == pytest.approx(math.sqrt(variance))

    patient_ids = scans.get_text_column("patient_id")
    subsets = [run_repeatability(scans.select_rows(patient_ids != name)) for name in set(patient_ids)]
    logs = np.log([subset.strata[0].results[0].coefficient.value for subset in subsets])
    factor = math.exp(stats.t.ppf(0.975, 7) * math.sqrt(7) * logs.std())
    assert result.coefficient.ci_high == pytest.approx(result.coefficient.value * factor)
    assert result.coefficient.ci_high > result.coefficient.normal_ci_high


@pytest.mark.parametrize("comparison", ["repeats", "instruments"])
def test_intervals_cover_the_truth_with_fellow_eyes_and_several_days(comparison):
    coverages = measure_coverage(RepeatSpec(20), comparison, cohort_count=3)
    assert min(reported for reported, _ in coverages.values()) >= 0.88
    assert min(normal for _, normal in coverages.values()) < 0.88


@pytest.mark.parametrize(
    ("values", "instruments", "note", "coefficient"),
    [
        ([[250, 260], [251, 262]], None, "Fewer than 3 patients", math.nan),
        ([[250] * 4] * 2, None, "Every value is the same", math.nan),
        ([[250.1, 260.7, 270.3]] * 3, None, "The differences do not vary", 0),
        ([[250.1, 260.7, 270.3], [255.2, 265.8, 275.4]], ["A", "B"], "The differences do not vary", 0),
        ([[250, 260, 270, 280], [250, 260, 270, 284]], None, "One patient has all the variation", 3.92),
    ],
)
def test_degenerate_data_gives_a_note_and_no_interval(values, instruments, note, coefficient):
    result = analyse_matrix(values, instruments)
    assert result.note.startswith(note)
    assert result.coefficient.value == pytest.approx(coefficient, nan_ok=True)
    assert math.isnan(result.coefficient.ci_high)


def test_a_withheld_value_removes_only_its_own_comparison():
    scans = simulate_repeats(np.random.default_rng(2), RepeatSpec(6, 0, 1, 0))
    values = np.column_stack([scans.values, scans.values])
    values[0, 1] = np.nan
    measures = scans.measures[0], replace(scans.measures[0], sector="SO")
    analysis = run_repeatability(replace(scans, measures=measures, values=values))
    assert [result.size for result in analysis.strata[0].results] == [(6, 6, 6, 12), (5, 5, 5, 10)]
    assert any("withheld" in notice and notice.endswith("SO.") for notice in analysis.notices)


def test_an_error_that_grows_with_thickness_is_reported():
    thickness_um = np.linspace(200, 900, 40)
    differences_um = (thickness_um - 190) / 20 * (-1) ** np.arange(40)
    scans = build_scan_table([*thickness_um, *(thickness_um + differences_um)], patient_id=[*range(40)] * 2)
    assert any("size of the differences depends" in notice for notice in run_repeatability(scans).notices)
