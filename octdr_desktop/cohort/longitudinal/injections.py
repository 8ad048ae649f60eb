"""The number of injections between each eye's baseline and its last scan, and the intervals between them."""

import math
from collections.abc import Sequence

import numpy as np

from octdr_desktop.cohort.longitudinal.courses import EyeCourses
from octdr_desktop.cohort.longitudinal.results import Estimate, InjectionStatistics
from octdr_desktop.cohort.longitudinal.summaries import (
    build_t_estimate,
    compute_standard_error,
    estimate_mean,
)
from octdr_desktop.cohort.longitudinal.windows import Window, gather_visit_values, select_window_visits
from octdr_desktop.cohort.statistics.visit_times import DAYS_PER_UNIT
from octdr_desktop.domain.arrays import Floats, Integers, Mask
from octdr_desktop.util.text import format_count


def summarize_injections(
    courses: EyeCourses, windows: Sequence[Window]
) -> tuple[tuple[InjectionStatistics, ...], list[str]]:
    """Return each group's statistics, or none if no injection is recorded; and the notices."""
    if not (recorded_count := sum(map(len, courses.injection_days))):
        return (), ["No injection is recorded, so none are counted."]
    last_days = courses.visit_days[courses.last_visits]
    injections = [
        days[(days >= 0) & (days <= last_day)] if last_day > 0 else days[:0]
        for days, last_day in zip(courses.injection_days, last_days, strict=True)
    ]
    # An eye is scanned before it is treated, so an injection on the day of a visit follows that visit.
    counts_by_visit = np.array(
        [
            np.searchsorted(injections[eye], day)
            for eye, day in zip(courses.visit_eyes, courses.visit_days, strict=True)
        ],
        float,
    )
    selected = select_window_visits(courses, windows, np.ones(len(counts_by_visit), bool))
    cumulative_counts = gather_visit_values(counts_by_visit, selected)
    statistics = []
    for in_group in courses.group_masks:
        eyes = np.flatnonzero(in_group & (last_days > 0))
        statistics.append(
            _summarize_group(
                [injections[eye] for eye in eyes],
                last_days[eyes],
                courses.eye_patients[eyes],
                cumulative_counts[eyes],
            )
        )
    omitted_count = recorded_count - sum(map(len, injections))
    notice = (
        f"Not counted: {format_count(omitted_count, 'injection')} before an eye's baseline, after its last "
        "scan, or in an eye without follow-up."
    )
    return tuple(statistics), [notice] * bool(omitted_count)


def _summarize_group(
    injections: Sequence[Floats], follow_up_days: Floats, patients: Integers, cumulative_counts: Floats
) -> InjectionStatistics:
    counts = np.array([len(days) for days in injections], float)
    intervals = np.concatenate([np.empty(0), *(np.diff(days) for days in injections)])
    interval_patients = np.repeat(patients, np.maximum(counts - 1, 0).astype(int))
    has_visit: Mask = np.isfinite(cumulative_counts)
    return InjectionStatistics(
        eye_count=len(counts),
        injected_eye_count=int((counts > 0).sum()),
        injection_count=int(counts.sum()),
        mean_count=_clip_interval(estimate_mean(counts, patients)),
        count_quartiles=_compute_quartiles(counts),
        per_year=_estimate_rate(counts, follow_up_days / DAYS_PER_UNIT["year"], patients),
        interval_count=len(intervals),
        interval_quartiles_days=_compute_quartiles(intervals),
        mean_interval_days=_clip_interval(estimate_mean(intervals, interval_patients)),
        cumulative_counts=tuple(
            _clip_interval(estimate_mean(column[mask], patients[mask]))
            for column, mask in zip(cumulative_counts.T, has_visit.T, strict=True)
        ),
    )


def _estimate_rate(counts: Floats, years: Floats, patients: Integers) -> Estimate:
    """The ratio of the totals, with the standard error of its linearisation."""
    if not len(counts):
        return Estimate()
    rate = float(counts.sum() / years.sum())
    standard_error = compute_standard_error(rate + (counts - rate * years) / years.mean(), patients)
    return _clip_interval(build_t_estimate(rate, standard_error, len(np.unique(patients)) - 1))


def _clip_interval(estimate: Estimate) -> Estimate:
    """For a quantity that cannot be negative, and that is not tested against 0."""
    return Estimate(estimate.value, float(np.maximum(estimate.ci_low, 0)), estimate.ci_high)


def _compute_quartiles(values: Floats) -> tuple[float, ...]:
    return tuple(np.percentile(values, (25, 50, 75)).tolist()) if len(values) else (math.nan,) * 3
