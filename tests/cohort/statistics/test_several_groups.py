"""Three or more groups: agreement with SciPy and statsmodels, error rates, and the definition of groups."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.oneway import anova_oneway

from octdr_desktop.cohort.statistics import (
    Design,
    StatisticsError,
    count_available_groups,
    format_methods,
    run_study,
)
from octdr_desktop.domain.errors import CancelledError
from tests.support.cohort_simulation import SD_UM
from tests.support.group_simulation import (
    GRADES,
    NULL_GROUPS_SPECS,
    GroupsSpec,
    simulate_group_findings,
    simulate_groups,
)

UNEQUAL_VARIANCES = GroupsSpec((20, 14, 9, 11), discordant_fraction=0, sd_ratios=(1, 2, 3, 1))
GROUPS = UNEQUAL_VARIANCES.groups


@pytest.fixture
def scans():
    return simulate_groups(np.random.default_rng(0), UNEQUAL_VARIANCES, 3, np.arange(4)[:, None] * 6)


def with_text_columns(scans, **columns):
    return replace(scans, text_columns={**scans.text_columns, **columns})


def average_eyes(scans):
    columns = {"y": scans.values[:, 0], "male": scans.get_numeric_column("sex"), **scans.numeric_columns}
    keys = {name: scans.get_text_column(name) for name in ("patient_id", "group")}
    table = pd.DataFrame(columns | keys).groupby(list(keys), as_index=False).mean()
    return table.assign(score=table.group.map(GRADES.index))


def test_unadjusted_tests_are_welchs_anova_and_t_tests_with_holms_adjustment(scans):
    results, table = run_study(scans, Design(GROUPS)).results, average_eyes(scans)
    overall, expected = results[0].welch, anova_oneway(table.y, table.group)
    assert (overall.f, overall.numerator_df, overall.df, overall.p) == pytest.approx(
        (expected.statistic, *expected.df, expected.pvalue)
    )
    t_tests = [
        stats.ttest_ind(table.y[table.group == second], table.y[table.group == first], equal_var=False)
        for first, second in combinations(GROUPS, 2)
    ]
    holm = multipletests([test.pvalue for test in t_tests], method="holm")[1]
    for contrast, test, p_holm in zip(results[0].contrasts.values(), t_tests, holm, strict=True):
        actual = contrast.welch
        assert (actual.t, actual.df, actual.p_holm, actual.ci_low, actual.ci_high) == pytest.approx(
            (test.statistic, test.df, p_holm, *test.confidence_interval())
        )
    differences = [contrast.welch for result in results for contrast in result.contrasts.values()]
    expected_q = stats.false_discovery_control([estimate.p_cautious for estimate in differences])
    expected_q = np.maximum(expected_q, [estimate.p_holm_cautious for estimate in differences])
    assert [estimate.q for estimate in differences] == pytest.approx(expected_q)


def test_adjusted_contrasts_and_the_slope_agree_with_statsmodels(scans):
    result, table = run_study(scans, Design(GROUPS)).results[0], average_eyes(scans)
    fit = smf.ols("y ~ C(score) + age + male + diabetes_years", table).fit(cov_type="HC2")
    for score in (1, 2, 3):
        actual, term = result.contrasts[GROUPS[0], GROUPS[score]].ancova, f"C(score)[T.{score}]"
        assert (actual.value, actual.t) == pytest.approx((fit.params[term], fit.tvalues[term]))
    slopes = [
        smf.ols(f"y ~ score {terms}", table).fit().params.score
        for terms in ("", "+ age + male + diabetes_years")
    ]
    assert [result.trend.welch.value, result.trend.ancova.value] == pytest.approx(slopes)


def test_a_contrast_is_the_paired_t_test_if_every_patient_is_in_every_group():
    scans = simulate_groups(np.random.default_rng(1), GroupsSpec((9, 9, 9), bilateral_fraction=0), 1)
    scans.values[:, 0] += np.tile(np.arange(9) * 30, 3)
    patients = np.tile(np.arange(9), 3).astype(str)
    scans = with_text_columns(scans, patient_id=patients, sex=np.full(27, "F"))
    (result,) = run_study(scans, Design(GRADES[:3], visits="mean")).results
    actual, expected = (
        result.contrasts[GRADES[:2]].welch,
        stats.ttest_rel(scans.values[9:18], scans.values[:9]),
    )
    assert (actual.t, actual.df, actual.p) == pytest.approx((*expected.statistic, 8, *expected.pvalue))


@pytest.mark.parametrize("name", ["40, 20 and 8, SD 1, 2 and 3", "3 groups of 12, every patient in two"])
def test_false_positives_are_about_five_percent(name):
    by_p, by_q = simulate_group_findings(NULL_GROUPS_SPECS[name], 6, 100)
    overall, any_pair, trend = by_p.mean(axis=(0, 1))
    assert np.array([overall, trend]) == pytest.approx(0.05, abs=0.025)
    assert any_pair.max() < 0.07 and by_q.any(axis=1).mean() <= 0.1


def test_a_planted_trend_is_found_and_a_difference_in_age_is_adjusted_away():
    means_um = SD_UM * np.outer(np.arange(5) * 0.6, np.arange(10) < 5)
    _, by_q = simulate_group_findings(GroupsSpec(age_slope=1), 2, 10, means_um)
    assert by_q[:, :5].all() and by_q[:, 5:, :, 0].mean() > 0.8 and by_q[:, 5:, :, 1].mean() < 0.2


def test_the_trend_follows_severity_in_any_order_of_groups_and_otherwise_only_on_request(scans):
    slope = run_study(scans, Design(GROUPS)).results[0].trend.welch.value
    assert run_study(scans, Design(GROUPS[::-1])).results[0].trend.welch.value == pytest.approx(slope)
    doses = np.array([f"{5 * GRADES.index(label)} mg" for label in scans.get_text_column("group")])
    scans = replace(with_text_columns(scans, group=doses), grouped_by="dose")
    study = run_study(scans, Design(()))
    assert study.groups == ("0 mg", "5 mg", "10 mg", "15 mg") and study.results[0].trend is None
    assert any("no trend test" in notice for notice in study.notices)
    study = run_study(scans, Design(study.groups[::-1], trend=True))
    assert study.results[0].trend.welch.value == pytest.approx(-slope)
    assert "scores for 15 mg, 10 mg, 5 mg and 0 mg" in format_methods(study)


def test_diagnosis_and_severity_columns_combine_into_one_scale(scans):
    expected = run_study(scans, Design(GROUPS)).results[0].trend
    labels = scans.get_text_column("group")
    diagnosis = np.where(labels == "no DR", labels, "NPDR")
    severity = np.where(labels == "no DR", "", np.strings.replace(labels, " NPDR", ""))
    scans = with_text_columns(scans, diagnosis=diagnosis, severity=severity, group=diagnosis)
    assert run_study(scans, Design(GROUPS)).results[0].trend.welch.p == expected.welch.p
    scans = replace(with_text_columns(scans, group=severity), grouped_by="severity")
    assert list(count_available_groups(scans)) == ["no DR", "mild", "moderate", "severe"]
    assert run_study(scans, Design(())).results[0].trend.welch.p == expected.welch.p


def test_a_group_without_values_or_without_variance_does_not_prevent_the_other_tests(scans):
    labels = scans.get_text_column("group")
    scans.values[labels == GROUPS[2], 0] = np.nan
    scans.values[np.isin(labels, GROUPS[:2]), 1] = 0
    scans.values[:, 2] = 7
    study = run_study(scans, Design(GROUPS))
    missing, zeros, constant = study.results
    table = average_eyes(scans).dropna()
    assert missing.welch.p == pytest.approx(anova_oneway(table.y, table.group).pvalue)
    assert [c.welch.is_tested for c in missing.contrasts.values()] == [
        GROUPS[2] not in p for p in missing.contrasts
    ]
    assert any(notice.startswith("In moderate NPDR, fewer than two patients") for notice in study.notices)
    assert zeros.welch.p < 0.01 and zeros.welch.numerator_df == 2
    assert "does not vary" in zeros.contrasts[GROUPS[:2]].welch.note
    assert any(
        "Not calculated: mild NPDR − no DR (Welch), for Change 1" in notice for notice in study.notices
    )
    assert not any(estimate.is_tested for estimate in constant.estimates)


def test_a_group_on_its_own_instrument_gives_no_finding(scans):
    is_last_group = scans.get_text_column("group") == GROUPS[3]
    scans.values[:, 0] += 200 * is_last_group
    scans = with_text_columns(scans, instrument=np.where(is_last_group, "B", "A"))
    estimate = run_study(scans, Design(GROUPS)).results[0].contrasts[GROUPS[0], GROUPS[3]].welch
    assert estimate.p < 1e-6 and estimate.q == 1


@pytest.mark.parametrize(
    ("groups", "message"),
    [(GROUPS[:1], "two or more groups"), ((*GROUPS, "NO DR"), "named twice"), (GRADES, "diagnosis 'PDR'")],
)
def test_invalid_groups_are_rejected(scans, groups, message):
    with pytest.raises(StatisticsError, match=message):
        run_study(scans, Design(groups))


def test_the_progress_callback_can_cancel(scans):
    fractions = []
    run_study(scans, Design(GROUPS), fractions.append)
    assert fractions == sorted(fractions) and fractions[-1] == pytest.approx(1)

    def cancel(_):
        raise CancelledError

    with pytest.raises(CancelledError):
        run_study(scans, Design(GROUPS), cancel)
