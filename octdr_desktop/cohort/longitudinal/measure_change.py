"""Analyses the course of one measure: observed changes and the mixed model."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from octdr_desktop.cohort.longitudinal.adjustments import Adjustments
from octdr_desktop.cohort.longitudinal.courses import NOT_INCLUDED, EyeCourses
from octdr_desktop.cohort.longitudinal.mixed_model import ModelFit, fit_mixed_model
from octdr_desktop.cohort.longitudinal.model_data import MIN_CELL_PATIENT_COUNT, ModelData, build_model_data
from octdr_desktop.cohort.longitudinal.outcomes import ACUITY, get_scan_values
from octdr_desktop.cohort.longitudinal.results import Estimate, MeasureChange, WindowChange
from octdr_desktop.cohort.longitudinal.summaries import compute_sd, estimate_mean
from octdr_desktop.cohort.longitudinal.windows import Window, gather_visit_values, select_window_visits
from octdr_desktop.cohort.statistics.measures import OutcomeMeasure
from octdr_desktop.domain.arrays import Floats, Integers, Mask
from octdr_desktop.util.text import format_count, format_list


def describe_measure(
    courses: EyeCourses, windows: Sequence[Window], measure: OutcomeMeasure
) -> MeasureChange:
    """Return the observed changes, without a model."""
    visit_values = courses.average_by_visit(get_scan_values(courses.source, measure))
    selected = select_window_visits(courses, windows, np.isfinite(visit_values))
    values, days = (gather_visit_values(column, selected) for column in (visit_values, courses.visit_days))
    changes = tuple(
        tuple(_describe_window(courses, in_group, values, days, window) for window in range(len(windows)))
        for in_group in courses.group_masks
    )
    return MeasureChange(measure, visit_values, selected, changes)


def add_mixed_model(
    courses: EyeCourses,
    windows: Sequence[Window],
    described: MeasureChange,
    adjustments: Adjustments,
    on_iteration: Callable[[], object],
) -> MeasureChange:
    """Add the mixed model to the result of `describe_measure`."""
    if described.measure == ACUITY:  # The scanner does not affect it.
        adjustments = replace(adjustments, acquisition={})
    data = build_model_data(courses, described.selected_visits, described.visit_values, adjustments)
    fit = fit_mixed_model(data, on_iteration)

    def add_model(group: int, window: int, change: WindowChange) -> WindowChange:
        note = ""
        if (group, window) in data.sparse_cells:
            note = f"Not modelled: fewer than {MIN_CELL_PATIENT_COUNT} patients"
        return replace(
            change, modelled_change=fit.changes.get((group, window), Estimate()), note=change.note or note
        )

    group_by_time = fit.group_by_time
    if len(courses.groups) == 1:
        group_by_time = replace(group_by_time, note="There is only one group")
    return replace(
        described,
        changes=tuple(
            tuple(add_model(group, window, change) for window, change in enumerate(group_changes))
            for group, group_changes in enumerate(described.changes)
        ),
        contrasts=fit.contrasts,
        group_by_time=group_by_time,
        time=fit.time,
        compared_windows=tuple(sorted({window for _, window in fit.compared_cells})),
        patient_count=len(np.unique(data.rows.patients)),
        eye_count=len(np.unique(data.rows.eyes)),
        observation_count=len(data.rows.values),
        notes=tuple(
            _iter_notes(courses, windows, described.visit_values, described.selected_visits, data, fit)
        ),
        is_modelled=True,
    )


def _describe_window(
    courses: EyeCourses, in_group: Mask, values: Floats, days: Floats, window: int
) -> WindowChange:
    has_value: Mask = in_group & np.isfinite(values[:, window])
    if not has_value.any():
        return WindowChange(note="No eye has a value")
    current = values[has_value, window]
    result = WindowChange(
        len(current),
        courses.count_patients(has_value),
        float(days[has_value, window].mean()),
        float(current.mean()),
        compute_sd(current),
    )
    if not window:
        return result
    changes: Floats = current - values[has_value, 0]
    observed_change = estimate_mean(changes, courses.eye_patients[has_value])
    return replace(result, observed_change=observed_change, change_sd=compute_sd(changes))


def _iter_notes(
    courses: EyeCourses,
    windows: Sequence[Window],
    visit_values: Floats,
    selected: Integers,
    data: ModelData,
    fit: ModelFit,
) -> Iterator[str]:
    has_baseline: Mask = selected[:, 0] != NOT_INCLUDED
    if not has_baseline.all():
        yield f"Excluded: {format_count(int((~has_baseline).sum()), 'eye')} without a value at baseline"
    if missing_count := int((np.isnan(visit_values) & has_baseline[courses.visit_eyes]).sum()):
        yield f"No value at {format_count(missing_count, 'follow-up visit')}"
    if data.sparse_cells:
        cells = _format_cells(courses, windows, list(data.sparse_cells))
        count = format_count(sum(data.sparse_cells.values()), "value")
        yield (
            f"The model omits {count} in windows with fewer than {MIN_CELL_PATIENT_COUNT} patients of a "
            f"group: {cells}"
        )
    if fit.compared_cells and (others := [cell for cell in fit.changes if cell not in fit.compared_cells]):
        yield (
            "Estimated, but not in the test of group by time, for too few patients in this or the other "
            "groups: " + _format_cells(courses, windows, others)
        )
    if fit.omitted_columns:
        yield f"Not adjusted for {format_list(fit.omitted_columns, 99)}, whose effect cannot be estimated"
    if not fit.has_converged:
        yield "The variance estimates did not converge fully; intervals and tests use the jackknife instead"


def _format_cells(courses: EyeCourses, windows: Sequence[Window], cells: Sequence[tuple[int, int]]) -> str:
    labels = (
        (name, [windows[window].label.lower() for other, window in cells if other == group])
        for group, name in enumerate(courses.groups)
    )
    return "; ".join(f"{name} at {format_list(texts, 99)}" for name, texts in labels if texts)
