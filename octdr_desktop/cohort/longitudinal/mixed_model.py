"""The mixed model of one measure: change by group and window, and the test of group by time."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations

import numpy as np
from statsmodels.stats.multitest import multipletests

from octdr_desktop.cohort.longitudinal.batched_mixed_lm import BatchedMixedLM
from octdr_desktop.cohort.longitudinal.contrasts import ContrastEstimator
from octdr_desktop.cohort.longitudinal.fixed_effects import Observations, build_fixed_effects
from octdr_desktop.cohort.longitudinal.model_data import MIN_CELL_PATIENT_COUNT, ModelData
from octdr_desktop.cohort.longitudinal.random_effects import MIN_PATIENTS_FOR_CURVE, build_random_effects
from octdr_desktop.cohort.longitudinal.results import Estimate, GroupContrast, JointTest
from octdr_desktop.domain.arrays import Floats

MIN_TESTED_PATIENT_COUNT = 8
"""In a window of a joint test, unless that exceeds half of the group's best-attended window."""
_MIN_DF_PER_CONTRAST = 3
_RELATIVE_TOLERANCE = 1e-9
_Changes = Mapping[tuple[int, int], Floats]


@dataclass(frozen=True)
class ModelFit:
    changes: Mapping[tuple[int, int], Estimate] = field(default_factory=dict)
    """By group and window."""
    contrasts: tuple[GroupContrast, ...] = ()
    group_by_time: JointTest = field(default_factory=JointTest)
    time: JointTest = field(default_factory=JointTest)
    compared_cells: tuple[tuple[int, int], ...] = ()
    """The groups and windows in `group_by_time`."""
    omitted_columns: tuple[str, ...] = ()
    has_converged: bool = True


def fit_mixed_model(data: ModelData, on_iteration: Callable[[], object]) -> ModelFit:
    """`on_iteration` may raise `CancelledError`. A model that cannot be fitted has a note in both tests."""
    rows = data.rows
    if not (rows.windows > 0).any():
        return _build_unfitted(f"No window has {MIN_CELL_PATIENT_COUNT} patients of one group with a value")
    fixed = build_fixed_effects(rows, data.covariates, data.baseline_values, data.acquisition)
    first_rows = np.unique(rows.eyes, return_index=True)[1]
    reference = (
        0
        if data.baseline_values is not None
        else np.repeat(rows.values[first_rows], np.diff(first_rows, append=len(rows.eyes)))
    )
    if np.abs(rows.values - reference).max() <= _RELATIVE_TOLERANCE * np.abs(rows.values).max():
        return _build_unfitted("The value changes in no eye")
    # Standardised values keep the optimiser's tolerances independent of the unit.
    scale = float(rows.values.std()) or 1.0
    window_indices = np.unique(rows.windows, return_inverse=True)[1]
    mean_days: Floats = np.bincount(window_indices, rows.days) / np.bincount(window_indices)
    times: Floats = (mean_days - mean_days[0]) / (np.ptp(mean_days) or 1)
    random = build_random_effects(rows.patients, rows.eyes, window_indices, times, rows.groups)
    try:
        model = BatchedMixedLM(rows.values / scale, fixed.exog, rows.patients, random.exog_re, random.exog_vc)
        whitened = model.fit_covariance(random.start, on_iteration)
        # In a small cohort the jackknife is conservative enough to cover this part.
        is_needed = rows.patients[-1] + 1 >= MIN_PATIENTS_FOR_CURVE and _has_dropout(rows)
        added = model.compute_added_covariance(whitened, on_iteration) * scale**2 if is_needed else 0
        estimator = ContrastEstimator(whitened.endog * scale, whitened.exog, rows.patients, added)
    except ValueError:  # Includes `LinAlgError`.
        return _build_unfitted("The groups and covariates leave too little variation for the model")
    tested = _select_tested_changes(rows, fixed.changes)
    group_by_time, compared_cells = _test_group_by_time(estimator, tested)
    courses = [
        [weights for (other, _), weights in tested.items() if other == group]
        for group in np.unique(rows.groups)
    ]
    return ModelFit(
        {cell: estimator.estimate_contrast(weights) for cell, weights in fixed.changes.items()},
        _estimate_contrasts(estimator, fixed.changes),
        group_by_time,
        _test_courses(estimator, courses),
        compared_cells,
        fixed.omitted_columns,
        whitened.has_converged,
    )


def _has_dropout(rows: Observations) -> bool:
    """Return whether some eye lacks a window that others of its group have."""
    return any(
        in_group.sum() < len(np.unique(rows.eyes[in_group])) * len(np.unique(rows.windows[in_group]))
        for in_group in rows.groups == np.unique(rows.groups)[:, None]
    )


def _build_unfitted(note: str) -> ModelFit:
    return ModelFit(group_by_time=JointTest(note=note), time=JointTest(note=note))


def _select_tested_changes(rows: Observations, changes: _Changes) -> _Changes:
    """Omit the sparse end of a group's follow-up, which would cost the joint tests most of their power."""
    counts = {
        (group, window): len(np.unique(rows.patients[(rows.groups == group) & (rows.windows == window)]))
        for group, window in changes
    }
    largest = {group: max(n for (other, _), n in counts.items() if other == group) for group, _ in counts}
    return {
        cell: weights
        for cell, weights in changes.items()
        if counts[cell] >= min(MIN_TESTED_PATIENT_COUNT, largest[cell[0]] / 2)
    }


def _test_group_by_time(
    estimator: ContrastEstimator, changes: _Changes
) -> tuple[JointTest, tuple[tuple[int, int], ...]]:
    """Compare the groups within each window that at least two of them have; no other window contributes."""
    groups = sorted({group for group, _ in changes})
    if len(groups) < 2:
        return JointTest(note="Only one group has enough patients with follow-up"), ()
    # The group with the most windows comes first, and is the reference wherever it is present.
    groups.sort(key=lambda group: -sum(other == group for other, _ in changes))
    differences: dict[int, list[Floats]] = {}
    compared_cells = []
    for window in sorted({window for _, window in changes}):
        reference, *others = (group for group in groups if (group, window) in changes)
        for group in others:
            differences.setdefault(group, []).append(changes[group, window] - changes[reference, window])
        compared_cells += [(group, window) for group in (reference, *others) if others]
    if not differences:
        return JointTest(note="No window has enough patients of two groups"), ()
    return _test_courses(estimator, list(differences.values())), tuple(compared_cells)


def _test_courses(estimator: ContrastEstimator, courses: Sequence[Sequence[Floats]]) -> JointTest:
    """Test that every contrast is 0. In a small cohort, adjacent windows of each course are averaged
    first.
    """
    window_count = max(map(len, courses))
    for period_count in range(window_count, 0, -1):
        weights = np.array(
            [
                period.mean(axis=0)
                for course in courses
                for period in np.array_split(np.array(course), min(period_count, len(course)))
            ]
        )
        if period_count == 1 or estimator.compute_df(weights) >= _MIN_DF_PER_CONTRAST * len(weights):
            break
    test = estimator.test_contrasts(weights)
    if period_count < window_count and not test.note:
        periods = f"{period_count} consecutive periods" if period_count > 1 else "one period"
        return replace(test, note=f"There are few patients, so the windows were averaged into {periods}")
    return test


def _estimate_contrasts(estimator: ContrastEstimator, changes: _Changes) -> tuple[GroupContrast, ...]:
    keys = [
        (window, first, second)
        for window in sorted({window for _, window in changes})
        for first, second in combinations([group for group, other in changes if other == window], 2)
    ]
    differences = [
        estimator.estimate_contrast(changes[second, window] - changes[first, window])
        for window, first, second in keys
    ]
    p_values = np.array([difference.p for difference in differences])
    if (is_tested := np.isfinite(p_values)).any():
        p_values[is_tested] = multipletests(p_values[is_tested], method="holm")[1]
    return tuple(
        GroupContrast(*key, difference, p)
        for key, difference, p in zip(keys, differences, p_values.tolist(), strict=True)
    )
