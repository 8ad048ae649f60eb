"""The tests of three or more groups: overall, for each pair, and for a trend across ordered groups.

As in `robustness_checks`, `p_cautious` is the largest p of the test, of a pooled-variance test on ranks, and
of a test with conservative degrees of freedom. Both checks also adjust for `PatientSample.acquisition`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from scipy.special import stdtrit

from octdr_desktop.cohort.statistics.group_model import GroupModel, WaldTest
from octdr_desktop.cohort.statistics.inference import (
    CONSTANT_VALUE_NOTE,
    NO_COVARIATE_NOTE,
    SIGNIFICANCE_LEVEL,
    EffectEstimate,
    PatientSample,
    is_negligible,
)
from octdr_desktop.cohort.statistics.robustness_checks import rank_columns
from octdr_desktop.domain.arrays import Floats, Integers, Mask
from octdr_desktop.util.text import format_list


@dataclass(frozen=True)
class GroupTests:
    """The tests of one measure."""

    overall: EffectEstimate
    differences: tuple[EffectEstimate, ...]
    """In the order of `list_group_pairs`."""
    trend: EffectEstimate


def list_group_pairs(group_count: int) -> list[tuple[int, int]]:
    return list(combinations(range(group_count), 2))


def run_group_tests(
    sample: PatientSample, groups: Sequence[str], scores: Sequence[int] | None, adjusted: bool = False
) -> list[GroupTests]:
    """Test each measure. A group with fewer than two patients is omitted; without `scores` there is no
    trend.
    """
    sizes: Integers = np.bincount(sample.group_indices, minlength=len(groups))
    is_small: Mask = sizes < 2
    small_groups = format_list(groups[index] for index in np.flatnonzero(is_small).tolist())
    required_data = "the value and every covariate" if sample.covariates else "the value"
    small_note = f"In {small_groups}, fewer than two patients have {required_data}" * bool(small_groups)
    if adjusted and not sample.covariates:
        return _make_untested(sample, len(groups), NO_COVARIATE_NOTE)
    if (~is_small).sum() < 2:
        return _make_untested(sample, len(groups), small_note)
    tester = _GroupTester(sample.select_rows(~is_small[sample.group_indices]), len(groups))
    if tester.model.residual_df < 1:
        return _make_untested(sample, len(groups), tester.model.adjustment.small_sample_note)
    pairs = list_group_pairs(len(groups))
    differences = [
        sample.make_untested_estimates(small_note) if is_small[[*pair]].any() else tester.test_pair(*pair)
        for pair in pairs
    ]
    overall = tester.test_overall([pair for pair in pairs if not is_small[[*pair]].any()])
    trend = tester.test_trend(np.array(scores, float)) if scores else sample.make_untested_estimates("")
    omission_note = f"{small_note}, so the other groups are compared" * bool(small_note)
    return [
        GroupTests(
            _add_note(overall_test, omission_note),
            _add_holm_p_values(pair_tests),
            _add_note(trend_test, omission_note),
        )
        for overall_test, trend_test, *pair_tests in zip(overall, trend, *differences, strict=True)
    ]


class _GroupTester:
    """Runs a test on the model of a sample, and its checks on the models of the two robustness checks."""

    def __init__(self, sample: PatientSample, group_count: int) -> None:
        self._sample, self.model = sample, GroupModel(sample, group_count)
        checked = replace(sample, covariates={**sample.covariates, **sample.acquisition})
        self._check_model = GroupModel(checked, group_count) if sample.acquisition else self.model
        self._rank_model = GroupModel(replace(checked, values=rank_columns(sample.values)), group_count)
        self._can_check = self._check_model.rank > 0 and self._check_model.residual_df > 0
        self._is_constant: Mask = is_negligible(sample.values - sample.values[0], sample.values)

    def test_overall(self, pairs: Sequence[tuple[int, int]]) -> list[EffectEstimate]:
        """The conservative check is Bonferroni's over `pairs`, so that one tiny group does not decide it."""
        if self.model.rank < np.count_nonzero(self.model.group_sizes) - 1:
            return self._make_confounded_estimates()
        test = self.model.run_robust_test(self.model.get_overall_hypothesis())
        check_p: Floats = np.ones(len(test.f))
        if self._can_check:
            for pair in pairs:
                if (hypothesis := self._check_model.get_difference_hypothesis(*pair)) is not None:
                    pair_p = self._check_model.run_robust_test(hypothesis, conservative=True).p
                    check_p = np.fmin(check_p, len(pairs) * pair_p)
            rank_p = self._rank_model.run_pooled_test(self._rank_model.get_overall_hypothesis()).p
            check_p = np.maximum(check_p, np.nan_to_num(rank_p, nan=1))
        columns = test.f, test.numerator_df, test.df, test.p, np.maximum(test.p, check_p)
        return self._annotate(
            [
                EffectEstimate(f=f, numerator_df=numerator_df, df=df, p=p, p_cautious=p_cautious)
                for f, numerator_df, df, p, p_cautious in np.column_stack(columns).tolist()
            ]
        )

    def test_pair(self, first: int, second: int) -> list[EffectEstimate]:
        models = self.model, self._check_model, self._rank_model
        return self._test_contrast(*(model.get_difference_hypothesis(first, second) for model in models))

    def test_trend(self, scores: Floats) -> list[EffectEstimate]:
        models = self.model, self._check_model, self._rank_model
        return self._test_contrast(*(model.get_trend_hypothesis(scores) for model in models))

    def _test_contrast(
        self, hypothesis: Floats | None, check_hypothesis: Floats | None, rank_hypothesis: Floats | None
    ) -> list[EffectEstimate]:
        if hypothesis is None:
            return self._make_confounded_estimates()
        test = self.model.run_robust_test(hypothesis)
        p_cautious: Floats = np.ones(len(test.f))
        if self._can_check and check_hypothesis is not None and rank_hypothesis is not None:
            check = self._check_model.run_robust_test(check_hypothesis, conservative=True)
            rank_check = self._rank_model.run_pooled_test(rank_hypothesis)
            p_cautious = np.max([test.p, _get_check_p(check, test), _get_check_p(rank_check, test)], axis=0)
        margin: Floats = stdtrit(test.df, 1 - SIGNIFICANCE_LEVEL / 2) * test.standard_error
        t: Floats = test.value / test.standard_error
        columns = test.value, test.value - margin, test.value + margin, t, test.df, test.p, p_cautious
        return self._annotate([EffectEstimate(*row) for row in np.column_stack(columns).tolist()])

    def _make_confounded_estimates(self) -> list[EffectEstimate]:
        note = f"The groups cannot be told apart from {self.model.adjustment.label}"
        return self._sample.make_untested_estimates(note)

    def _annotate(self, estimates: list[EffectEstimate]) -> list[EffectEstimate]:
        notes = np.where(self._is_constant, CONSTANT_VALUE_NOTE, "The value does not vary within the groups")
        return self.model.adjustment.annotate_estimates(
            [
                estimate if estimate.is_tested else EffectEstimate(note=note)
                for estimate, note in zip(estimates, notes.tolist(), strict=True)
            ]
        )


def _get_check_p(check: WaldTest, test: WaldTest) -> Floats:
    """A check that could not be calculated, or whose effect has the opposite sign, counts as p = 1."""
    return np.where(check.value * test.value > 0, np.nan_to_num(check.p, nan=1), 1)


def _make_untested(sample: PatientSample, group_count: int, note: str) -> list[GroupTests]:
    estimate = EffectEstimate(note=note)
    tests = GroupTests(estimate, (estimate,) * len(list_group_pairs(group_count)), estimate)
    return [tests] * sample.values.shape[1]


def _add_note(estimate: EffectEstimate, note: str) -> EffectEstimate:
    if not (note and estimate.is_tested):
        return estimate
    return replace(estimate, note=". ".join(filter(None, (estimate.note, note))))


def _add_holm_p_values(estimates: Sequence[EffectEstimate]) -> tuple[EffectEstimate, ...]:
    adjusted = (
        _adjust_holm(np.array(p_values)).tolist()
        for p_values in ([e.p for e in estimates], [e.p_cautious for e in estimates])
    )
    return tuple(
        replace(estimate, p_holm=p_holm, p_holm_cautious=p_holm_cautious)
        for estimate, p_holm, p_holm_cautious in zip(estimates, *adjusted, strict=True)
    )


def _adjust_holm(p: Floats) -> Floats:
    order: Integers = np.argsort(p)[: np.isfinite(p).sum()]
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return adjusted
