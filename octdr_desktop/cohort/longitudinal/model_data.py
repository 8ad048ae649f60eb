"""Selects the observations of one measure that its mixed model can use."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from octdr_desktop.cohort.longitudinal.adjustments import Adjustments
from octdr_desktop.cohort.longitudinal.courses import NOT_INCLUDED, EyeCourses
from octdr_desktop.cohort.longitudinal.fixed_effects import Observations
from octdr_desktop.domain.arrays import Floats, Integers, Mask

MIN_CELL_PATIENT_COUNT = 3
"""Of one group in one window."""


@dataclass(frozen=True, eq=False)
class ModelData:
    """The columns have one entry for each of `rows`."""

    rows: Observations
    covariates: Mapping[str, Floats]
    baseline_values: Floats | None
    """Set if the model adjusts for them; `rows` then holds the changes, and no baseline."""
    acquisition: Mapping[str, Floats]
    sparse_cells: Mapping[tuple[int, int], int]
    """By group and window, the number of values omitted for having too few patients."""


def build_model_data(
    courses: EyeCourses, selected: Integers, visit_values: Floats, adjustments: Adjustments
) -> ModelData:
    """`selected` is the result of `select_window_visits`. An eye with only a baseline stays in the model."""
    is_used: Mask = (selected != NOT_INCLUDED) & adjustments.is_complete[:, None]
    sparse_cells = {}
    for group, in_group in enumerate(courses.group_masks):
        for window in range(1, selected.shape[1]):
            in_cell: Mask = in_group & is_used[:, window]
            if 0 < courses.count_patients(in_cell) < MIN_CELL_PATIENT_COUNT:
                sparse_cells[group, window] = int(in_cell.sum())
                is_used[in_cell, window] = False
        if not is_used[in_group, 1:].any():
            is_used[in_group] = False
    is_used[:, 0] &= not adjustments.has_baseline
    eyes, windows = np.nonzero(is_used)
    visits = selected[eyes, windows]
    baseline_values = visit_values[selected[eyes, 0]] if adjustments.has_baseline else None
    rows = Observations(
        np.unique(courses.eye_patients[eyes], return_inverse=True)[1],
        eyes,
        courses.eye_groups[eyes],
        windows,
        np.maximum(courses.visit_days[visits], 0),
        visit_values[visits] - (0 if baseline_values is None else baseline_values),
    )
    covariates = {name: column[eyes] for name, column in adjustments.covariates.items()}
    acquisition = {name: column[visits] for name, column in adjustments.acquisition.items()}
    return ModelData(rows, covariates, baseline_values, acquisition, sparse_cells)
