"""Visit windows: their derivation from the days of the visits, and the choice of one visit in each."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from octdr_desktop.cohort.longitudinal.courses import NOT_INCLUDED, EyeCourses
from octdr_desktop.cohort.longitudinal.design import VisitWindow
from octdr_desktop.cohort.statistics.scan_table import StatisticsError
from octdr_desktop.cohort.statistics.visit_times import DAYS_PER_UNIT
from octdr_desktop.domain.arrays import Floats, Integers, Mask
from octdr_desktop.domain.parameters import Parameter

MAX_WINDOW_COUNT = 36
_MAX_DERIVED_WINDOW_COUNT = 26
_MONTH_DAYS, _WEEK_DAYS = DAYS_PER_UNIT["month"], DAYS_PER_UNIT["week"]
_STANDARD_TARGET_DAYS = (
    7,
    14,
    *(round(_MONTH_DAYS * n) for n in (1, 2, 3, 6, 9, 12, 18, *range(24, 228, 12))),
)
_MIN_SCHEDULED_FRACTION = 0.85
"""Of the visits, within a quarter of the usual interval of a target, if the cohort has a schedule."""
_MAX_SNAP_DAYS, _MAX_SNAP_FRACTION = 3, 0.04
_MAX_FIRST_VISIT_RATIO = 1.25
"""Between the groups' median days of the first follow-up, if they have the same schedule."""


@dataclass(frozen=True)
class Window:
    """A `VisitWindow` with both limits, in days from the baseline event."""

    label: str
    target_day: int
    first_day: int
    last_day: int

    @property
    def description(self) -> str:
        return f"{self.label.lower()} (days {self.first_day:,} to {self.last_day:,})"


def build_windows(courses: EyeCourses, requested: Sequence[VisitWindow]) -> tuple[Window, ...]:
    """Return the baseline, then the windows `requested` or, if there are none, those that suit the visits."""
    is_follow_up: Mask = courses.visit_days > 0
    if not is_follow_up.any():
        raise StatisticsError(
            "No eye has a usable scan after its baseline", "Add scans of later visits", courses.source.path
        )
    days = courses.visit_days[is_follow_up]
    requested = [window for window in requested if window != VisitWindow(0)]  # The baseline is implied.
    if requested:
        windows = _complete_windows(requested)
    else:
        intervals = np.diff(courses.visit_days, prepend=0)[is_follow_up]
        windows = _derive_windows(days, intervals, courses.eye_count, _find_earliest_group_day(courses))
    if not any(_find_days_in_window(days, window).any() for window in windows):
        raise StatisticsError(
            f"No visit falls into a window; the visits lie from day {days.min():,.0f} to {days.max():,.0f}",
            f"Choose other times with {Parameter.WINDOWS}",
            courses.source.path,
        )
    return Window("Baseline", 0, int(courses.visit_days.min()), 0), *windows


def select_window_visits(courses: EyeCourses, windows: Sequence[Window], has_value: Mask) -> Integers:
    """Return `(eye, window)`: the visit with a value that is nearest the target, the later one of two.

    An entry is `NOT_INCLUDED` if there is no such visit, or if the eye has no value at baseline.
    """
    selected = np.full((courses.eye_count, len(windows)), NOT_INCLUDED)
    is_usable: Mask = has_value & has_value[courses.baseline_visits][courses.visit_eyes]
    for index, window in enumerate(windows):
        visits = np.flatnonzero(is_usable & _find_days_in_window(courses.visit_days, window))[::-1]
        visits = visits[np.argsort(np.abs(courses.visit_days[visits] - window.target_day), kind="stable")]
        eyes, first_indices = np.unique(courses.visit_eyes[visits], return_index=True)
        selected[eyes, index] = visits[first_indices]
    return selected


def find_window_indices(windows: Sequence[Window], days: Floats) -> Integers:
    """Return the index of each day's window, or `NOT_INCLUDED`."""
    masks = [_find_days_in_window(days, window) for window in windows]
    return np.select(masks, list(range(len(windows))), NOT_INCLUDED)


def gather_visit_values(visit_values: Floats, selected: Integers) -> Floats:
    """Return the value of each entry of `selected`, and NaN where it is `NOT_INCLUDED`."""
    return np.where(selected == NOT_INCLUDED, np.nan, visit_values[selected])


def _find_days_in_window(days: Floats, window: Window) -> Mask:
    return (days >= window.first_day) & (days <= window.last_day)


def _complete_windows(requested: Sequence[VisitWindow]) -> list[Window]:
    """Sort the windows, and place each missing limit halfway to the adjacent target or at its limit."""
    if len(requested) > MAX_WINDOW_COUNT:
        raise StatisticsError(f"{len(requested)} windows are named", f"Name at most {MAX_WINDOW_COUNT}")
    ordered = sorted(requested, key=lambda window: window.target_day)
    targets = [0, *(window.target_day for window in ordered)]
    midpoints = [
        (before + after) // 2 for before, after in pairwise([*targets, 2 * targets[-1] - targets[-2]])
    ]
    windows = []
    for index, (window, label) in enumerate(zip(ordered, _format_labels(targets[1:]), strict=True)):
        previous_last_day = ordered[index - 1].last_day if index else None
        next_first_day = ordered[index + 1].first_day if index + 1 < len(ordered) else None
        first_day, last_day = window.first_day, window.last_day
        if first_day is None:
            first_day = max(midpoints[index], previous_last_day or 0) + 1
        if last_day is None:
            last_day = min(midpoints[index + 1], (next_first_day or midpoints[index + 1] + 1) - 1)
        windows.append(Window(label, window.target_day, first_day, last_day))
    remedy = f"Give each of {Parameter.WINDOWS} its own days after baseline, including its target"
    for previous, following in pairwise(windows):
        if following.first_day <= previous.last_day or following.target_day == previous.target_day:
            raise StatisticsError(
                f"The windows of day {previous.target_day} and day {following.target_day} overlap", remedy
            )
    for completed in windows:
        if not 1 <= completed.first_day <= completed.target_day <= completed.last_day:
            raise StatisticsError(
                f"The window of day {completed.target_day} covers days {completed.first_day} to "
                f"{completed.last_day}",
                remedy,
            )
    return windows


def _find_earliest_group_day(courses: EyeCourses) -> float | None:
    """Return the lowest of the groups' median days of the first follow-up; None if they are all similar."""
    has_follow_up: Mask = courses.last_visits > courses.baseline_visits
    median_days = [
        float(np.median(courses.visit_days[courses.baseline_visits[in_group] + 1]))
        for in_group in courses.group_masks & has_follow_up
        if in_group.any()
    ]
    return min(median_days) if max(median_days) > _MAX_FIRST_VISIT_RATIO * min(median_days) else None


def _derive_windows(
    days: Floats, intervals: Floats, eye_count: int, earliest_group_day: float | None
) -> list[Window]:
    """Use the cohort's schedule if it has one, else standard times; omit the windows without a visit."""
    interval_days = float(np.percentile(intervals, 25))
    targets: list[int] = []
    if earliest_group_day and earliest_group_day < interval_days:
        # At the usual resolution, one group's day 30 and another's day 60 would share a window.
        targets = _find_scheduled_days(days, earliest_group_day, eye_count)
    targets = targets or _find_scheduled_days(days, interval_days, eye_count)
    if not targets:
        usual_interval = float(np.median(intervals))
        targets = [0]
        for day in _STANDARD_TARGET_DAYS:
            if day - targets[-1] >= 0.6 * usual_interval:
                targets.append(day)
        targets = targets[1:] or [round(usual_interval)]
    windows = _complete_windows([VisitWindow(target) for target in targets])
    return [window for window in windows if _find_days_in_window(days, window).any()]


def _find_scheduled_days(days: Floats, interval_days: float, eye_count: int) -> list[int]:
    """Return the days around which the visits cluster, or nothing if they are spread evenly.

    `interval_days` is a short usual interval between visits; it sets the resolution.
    """
    remaining, scheduled_count = np.sort(days), 0
    targets: list[float] = []
    min_visit_count = max(min(3, eye_count), 0.02 * eye_count)
    while len(remaining) and len(targets) <= _MAX_DERIVED_WINDOW_COUNT:
        # The densest range of half the interval, or of a tenth of the time since baseline if that is longer.
        widths: Floats = np.maximum(interval_days / 2, np.minimum(0.1 * remaining, 0.75 * interval_days))
        ends = np.searchsorted(remaining, remaining + widths, side="right")
        start = int(np.argmax(ends - np.arange(len(remaining))))
        if ends[start] - start < min_visit_count:
            break
        targets.append(float(np.median(remaining[start : ends[start]])))
        scheduled_count += int(ends[start] - start)
        remaining = remaining[np.abs(remaining - targets[-1]) > max(0.75 * interval_days, widths[start])]
    if len(targets) > _MAX_DERIVED_WINDOW_COUNT or scheduled_count < _MIN_SCHEDULED_FRACTION * len(days):
        return []
    return _snap_to_calendar(np.sort(targets))


def _snap_to_calendar(targets: Floats) -> list[int]:
    """Round to whole months or weeks if every target is near one."""
    tolerances: Floats = np.maximum(_MAX_SNAP_DAYS, _MAX_SNAP_FRACTION * targets)
    candidates: list[tuple[float, list[int]]] = []
    for period in (_MONTH_DAYS, 30, 4 * _WEEK_DAYS, _WEEK_DAYS):
        snapped: Floats = np.round(np.round(targets / period) * period)
        errors: Floats = np.abs(snapped - targets)
        if (errors <= np.minimum(tolerances, period / 4)).all() and np.diff(snapped, prepend=0).all():
            candidates.append((float(errors.mean()) / period, snapped.astype(int).tolist()))
    return min(candidates)[1] if candidates else [int(day) for day in np.unique(np.ceil(targets))]


def _format_labels(targets: Sequence[int]) -> list[str]:
    """Return labels in months or weeks if all of `targets` are whole ones, else in the unit that fits
    each.
    """

    def format_months(day: int) -> str | None:
        months = round(day / _MONTH_DAYS)
        return f"Month {months}" if months and day in (round(months * _MONTH_DAYS), months * 30) else None

    def format_weeks(day: int) -> str | None:
        return None if day % 7 else f"Week {day // 7}"

    for formatters in ([format_months], [format_weeks], [format_months, format_weeks]):
        labels = [next(filter(None, (formatter(day) for formatter in formatters)), "") for day in targets]
        if all(labels) and len(set(labels)) == len(labels):
            return labels
    return [f"Day {day}" for day in targets]
