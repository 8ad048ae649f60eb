"""The fixed effects of the mixed model: a mean for each group in each window, and the adjustments."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from octdr_desktop.domain.arrays import Floats, Integers, Mask

_MIN_PATIENTS_PER_COLUMN = 10
_MIN_PATIENTS_FOR_CURVATURE = 60
_MAX_LEVERAGE_SHARE = 0.9
"""A column that one patient determines to this extent is omitted: the jackknife cannot delete that
patient.
"""
_RELATIVE_TOLERANCE = 1e-8


@dataclass(frozen=True, eq=False)
class Observations:
    """The rows of a model, ordered by patient, eye and window."""

    patients: Integers
    """Consecutive from 0."""
    eyes: Integers
    groups: Integers
    windows: Integers
    days: Floats
    values: Floats


@dataclass(frozen=True, eq=False)
class FixedEffects:
    exog: Floats
    changes: Mapping[tuple[int, int], Floats]
    """By group and window, the weights of the coefficients that give the change from baseline."""
    omitted_columns: tuple[str, ...]
    """The adjustments that are constant, collinear or determined by one patient."""


def build_fixed_effects(
    rows: Observations,
    covariates: Mapping[str, Floats],
    baseline_values: Floats | None,
    acquisition: Mapping[str, Floats],
) -> FixedEffects:
    """The columns of `covariates` and `acquisition`, and `baseline_values`, have one entry for each row.

    With `baseline_values`, `rows` holds changes and has no baseline rows, as in an analysis of covariance.
    """
    window_count = int(rows.windows.max()) + 1
    cell_keys, cell_indices = np.unique(rows.groups * window_count + rows.windows, return_inverse=True)
    cells: Integers = np.column_stack(np.divmod(cell_keys, window_count))
    columns: list[Floats] = list(np.eye(len(cells))[:, cell_indices])
    basis: Floats = np.array(columns) / np.sqrt(np.bincount(cell_indices))[:, None]
    is_used: dict[str, bool] = {}

    def add_column(column: Floats) -> bool:
        nonlocal basis
        residual: Floats = column - (basis @ column) @ basis
        squares = np.bincount(rows.patients, residual**2)
        if squares.sum() <= _RELATIVE_TOLERANCE * (column @ column) or (
            np.bincount(rows.patients, np.abs(column - np.median(column)) > 0).astype(bool).sum() < 2
            or squares.max() > _MAX_LEVERAGE_SHARE * squares.sum()
        ):
            return False
        columns.append(column / np.abs(column).max())
        basis = np.vstack([basis, residual / np.sqrt(squares.sum())])
        return True

    adjustments = dict(covariates) | ({} if baseline_values is None else {"baseline": baseline_values})
    period_masks = list(_iter_period_masks(rows, len(adjustments)))
    first_rows = np.unique(rows.eyes, return_index=True)[1]
    for name, column in adjustments.items():
        centred: Floats = column - column[first_rows].mean()
        is_used[name] = any([add_column(centred * mask) for mask in period_masks])  # noqa: C419  Add them all.
    for name, column in acquisition.items():
        is_used[name] = add_column(column)

    cell_days: Floats = np.bincount(cell_indices, rows.days) / np.bincount(cell_indices)
    shifts = np.zeros(len(cells))
    for window in np.unique(rows.windows[rows.windows > 0]):
        in_window: Mask = rows.windows == window
        offsets: Floats = (rows.days - rows.days[in_window].mean()) * in_window
        cell_offsets: Floats = (cell_days - rows.days[in_window].mean()) * (cells[:, 1] == window)
        within_sd = (rows.days - cell_days[cell_indices])[in_window].std()
        patient_count = len(np.unique(rows.patients[in_window]))
        has_spread = patient_count >= _MIN_PATIENTS_PER_COLUMN and 3 * within_sd > np.ptp(cell_offsets)
        if not (has_spread and add_column(offsets)):
            shifts += cell_offsets
        elif patient_count >= _MIN_PATIENTS_FOR_CURVATURE:
            add_column((offsets**2 - np.mean(offsets[in_window] ** 2)) * in_window)

    changes: dict[tuple[int, int], Floats] = {}
    for group in np.unique(rows.groups).tolist():
        indices = np.flatnonzero((cells[:, 0] == group) & (cells[:, 1] > 0))
        weights: Floats = np.eye(len(columns))[indices]
        if baseline_values is None:
            weights[:, indices[0] - 1] = -1
        # Where the groups attended on different days and no slope was fitted, interpolate along the course.
        course: Floats = np.vstack([np.zeros(len(columns)), weights])
        slopes: Floats = np.gradient(course, [0, *cell_days[indices]], axis=0)[1:]
        weights -= shifts[indices, None] * slopes
        changes |= {
            (group, window): row for window, row in zip(cells[indices, 1].tolist(), weights, strict=True)
        }
    omitted = tuple(name for name, was_added in is_used.items() if not was_added)
    return FixedEffects(np.column_stack(columns), changes, omitted)


def _iter_period_masks(rows: Observations, column_count: int) -> Iterator[Mask]:
    """Yield the rows that share a covariate's coefficient: a window, and the sparse windows that follow
    it.
    """
    windows = np.unique(rows.windows).tolist()
    first_follow_up = min(window for window in windows if window)
    starts = [
        window
        for window in windows
        if window <= first_follow_up
        or len(np.unique(rows.patients[rows.windows == window])) >= _MIN_PATIENTS_PER_COLUMN * column_count
    ]
    periods = np.searchsorted(starts, rows.windows, side="right")
    for period in range(1, len(starts) + 1):
        yield periods == period
