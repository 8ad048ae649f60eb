"""The mixed model in simulated cohorts. `benchmarks/longitudinal.py` measures its error rates."""

from dataclasses import replace

import numpy as np
import pytest
from statsmodels.regression.mixed_linear_model import MixedLM

from octdr_desktop.cohort.longitudinal import (
    LongitudinalDesign,
    format_longitudinal_methods,
    run_longitudinal_study,
)
from octdr_desktop.cohort.longitudinal.batched_mixed_lm import BatchedMixedLM
from octdr_desktop.cohort.longitudinal.random_effects import build_random_effects
from tests.support.course_simulation import CourseSpec, compute_group_by_time_p, simulate_courses

UNEQUAL_FOLLOW_UP = CourseSpec((14, 14), (0, 30, 90, 360), last_days=(90, 360))


def test_the_batched_likelihood_is_that_of_statsmodels():
    rng = np.random.default_rng(0)
    eyes, windows = np.nonzero(rng.random((200, 4)) < 0.985)  # Both rare patterns and compressed ones.
    patients, groups = np.unique(eyes // 2, return_inverse=True)[1], eyes // 2 % 2
    random = build_random_effects(patients, eyes, windows, np.array([0, 0.2, 0.5, 1]), groups)
    arguments = (
        rng.normal(size=len(eyes)),
        np.eye(8)[4 * groups + windows],
        patients,
        random.exog_re,
        random.exog_vc,
    )
    batched, original = BatchedMixedLM(*arguments), MixedLM(*arguments)
    original.cov_pen = original._freepat = None  # `fit` sets these.
    parameters = random.start.get_packed(use_sqrt=True, has_fe=False)
    parameters = parameters * rng.uniform(0.5, 2, len(parameters))
    assert batched.loglike(parameters) == pytest.approx(original.loglike(parameters))
    assert batched.score(parameters) == pytest.approx(original.score(parameters))


def test_longer_follow_up_is_no_effect_and_a_planted_one_is_found():
    p_values = np.array(
        [compute_group_by_time_p(simulate_courses(UNEQUAL_FOLLOW_UP, seed)) for seed in range(6)]
    )
    assert (p_values < 0.05).sum() <= 1
    assert 0.2 < p_values.mean() < 0.8
    assert (
        compute_group_by_time_p(simulate_courses(replace(UNEQUAL_FOLLOW_UP, effects_um=(0, -130)), 0)) < 0.001
    )


def test_the_model_corrects_for_drop_out_by_earlier_values():
    spec = CourseSpec((300,), (0, 90, 180), jitter_days=0, dropout_rates=(0.3,), dropout_log_odds=(2,))
    analysis = run_longitudinal_study(simulate_courses(spec, 0))
    change, expected = analysis.results[0].changes[0][2], -100 * (1 - np.exp(-3))
    assert change.modelled_change.ci_low < expected < change.modelled_change.ci_high
    assert not change.observed_change.ci_low < expected < change.observed_change.ci_high
    assert analysis.results[0].group_by_time.note == "There is only one group"


@pytest.mark.parametrize("jitter_days", [0, 6])
def test_later_visits_within_a_window_are_no_effect(jitter_days):
    spec = CourseSpec((100, 100), (0, 30, 60, 90), jitter_days, delays_days=(0, 7), bilateral_fraction=0)
    result = run_longitudinal_study(simulate_courses(spec, 1)).results[0]
    observed = result.changes[1][1].observed_change.value - result.changes[0][1].observed_change.value
    assert result.contrasts[0].difference.value - observed == pytest.approx(6.5, abs=3)


def test_a_covariate_that_explains_the_course_removes_the_difference():
    scans = simulate_courses(CourseSpec((30, 30), (0, 90, 180), jitter_days=0), 0)
    patients = np.unique(scans.text_columns["patient_id"], return_inverse=True)[1]
    ages = np.random.default_rng(0).normal(55, 8, 60)[patients] + 10 * (scans.text_columns["group"] == "B")
    is_follow_up = scans.text_columns["days_since_first_visit"] != "0"
    scans = replace(
        scans, values=scans.values + (8 * ages * is_follow_up)[:, None], numeric_columns={"age": ages}
    )
    assert compute_group_by_time_p(scans) < 0.01
    analysis = run_longitudinal_study(scans, LongitudinalDesign(covariates=("age",)))
    assert analysis.results[0].group_by_time.p > 0.05
    assert "adjusted for age" in format_longitudinal_methods(analysis)


def test_with_one_visit_the_baseline_adjustment_is_an_analysis_of_covariance():
    spec = CourseSpec((10, 10), (0, 90), 0, bilateral_fraction=0, missed_fraction=0, dropout_rates=(1e-9,))
    scans = simulate_courses(spec, 0)
    before, after = scans.values.reshape(-1, 2).T
    expected = np.linalg.lstsq(np.column_stack([np.ones(20), np.arange(20) >= 10, before]), after)[0][1]
    result = run_longitudinal_study(scans, LongitudinalDesign(covariates=("baseline",))).results[0]
    assert result.contrasts[0].difference.value == pytest.approx(expected)


def test_a_change_of_instrument_is_not_a_change_of_the_eye():
    scans = simulate_courses(UNEQUAL_FOLLOW_UP, 0)
    is_new = (scans.text_columns["group"] == "B") & (np.random.default_rng(0).random(len(scans)) < 0.5)
    is_new &= scans.text_columns["days_since_first_visit"] != "0"
    scans = replace(scans, text_columns={**scans.text_columns, "instrument": np.where(is_new, "new", "old")})
    shifted = replace(scans, values=scans.values + 80 * is_new[:, None])
    assert compute_group_by_time_p(shifted) == pytest.approx(compute_group_by_time_p(scans), abs=0.01)


def test_constant_and_mostly_zero_values_give_a_reason_or_a_test():
    scans = simulate_courses(UNEQUAL_FOLLOW_UP, 0)
    result = run_longitudinal_study(replace(scans, values=np.full_like(scans.values, 300))).results[0]
    assert (np.isnan(result.group_by_time.p), result.group_by_time.note) == (
        True,
        "The value changes in no eye",
    )
    is_dry = (scans.text_columns["group"] == "B") & (scans.text_columns["days_since_first_visit"] != "0")
    assert compute_group_by_time_p(replace(scans, values=np.where(is_dry[:, None], 0, scans.values))) < 0.001


def test_selective_drop_out_in_a_large_cohort_widens_the_interval(monkeypatch):
    """In 40 such cohorts the last difference has an SD of 9.4 µm; the jackknife alone gives 7.9 µm."""
    spec = CourseSpec(
        (200, 200),
        (0, 30, 90, 180, 360),
        response_sds_um=(15, 60),
        noise_growth=1,
        dropout_rates=(0.05, 0.15),
        dropout_log_odds=(0, 1.5),
    )
    scans = simulate_courses(spec, 0)

    def compute_half_width_um():
        difference = run_longitudinal_study(scans).results[0].contrasts[-1].difference
        assert difference.ci_low < 0 < difference.ci_high
        return difference.ci_high - difference.value

    half_width_um = compute_half_width_um()
    monkeypatch.setattr(BatchedMixedLM, "compute_added_covariance", lambda *_: 0)
    assert 1.05 < half_width_um / compute_half_width_um() < 1.4


def test_large_groups_have_separate_covariances_unless_fellow_eyes_are_in_both():
    eyes, windows = np.nonzero(np.ones((200, 4)))
    times, patients = np.array([0, 0.2, 0.5, 1]), eyes // 2
    by_patient, by_eye = (
        build_random_effects(patients, eyes, windows, times, groups).exog_re
        for groups in (patients % 2, eyes % 2)
    )
    assert (by_patient.shape[1], by_eye.shape[1]) == (16, 8)
    assert not by_patient[patients % 2 == 0, 8:].any()
