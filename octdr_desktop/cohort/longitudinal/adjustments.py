"""The covariates of the mixed models, and the changes of acquisition within an eye's course."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from octdr_desktop.cohort.longitudinal.courses import NOT_INCLUDED, EyeCourses
from octdr_desktop.cohort.longitudinal.design import BASELINE_COVARIATE, LongitudinalDesign
from octdr_desktop.cohort.statistics.scan_table import ACQUISITION_COLUMNS
from octdr_desktop.domain.arrays import Floats, Mask
from octdr_desktop.util.text import format_count


@dataclass(frozen=True, eq=False)
class Adjustments:
    covariates: Mapping[str, Floats]
    """Design columns, with each eye's value at baseline."""
    is_complete: Mask
    """Whether each eye has every covariate."""
    has_baseline: bool
    """Whether the baseline value is a covariate."""
    acquisition: Mapping[str, Floats]
    """By `column=value`, each visit's indicator minus that of its eye's baseline."""
    notices: tuple[str, ...]


def build_adjustments(courses: EyeCourses, design: LongitudinalDesign) -> Adjustments:
    scans, notices = courses.source, []
    names = [name for name in design.covariates if name.casefold() != BASELINE_COVARIATE]
    covariates: dict[str, Floats] = {}
    is_complete = np.ones(courses.eye_count, bool)
    for name in scans.resolve_covariates(names):
        label = scans.list_covariates()[name]
        columns = {
            key: courses.get_baseline_values(column)
            for key, column in scans.build_covariate_columns([name]).items()
        }
        is_missing: Mask = np.isnan(next(iter(columns.values())))
        if name.casefold() == scans.grouped_by.casefold() and len(courses.groups) > 1:
            notices.append(f"Nothing is adjusted for {label}, which defines the groups.")
        elif is_missing.all():
            notices.append(f"No eye has a recorded {label}, so nothing is adjusted for it.")
        else:
            covariates |= columns
            is_complete &= ~is_missing
            if is_missing.any():
                count = format_count(int(is_missing.sum()), "eye")
                notices.append(f"The mixed models exclude {count} without a recorded {label}.")

    acquisition = {}
    for name, label in ACQUISITION_COLUMNS.items():
        cells = scans.get_text_column(name)
        has_changed = np.zeros(len(courses.visit_eyes), bool)
        values, counts = np.unique(
            cells[(cells != "") & (courses.scan_visits != NOT_INCLUDED)], return_counts=True
        )
        for value in values[np.argsort(-counts, kind="stable")][1:].tolist():
            indicator = courses.average_by_visit(np.where(cells == "", np.nan, cells == value))
            change = np.nan_to_num(indicator - indicator[courses.baseline_visits][courses.visit_eyes])
            if change.any():
                acquisition[f"{name}={value}"] = change
                has_changed |= change != 0
        if eye_count := len(np.unique(courses.visit_eyes[has_changed])):
            notices.append(
                f"The courses of {format_count(eye_count, 'eye')} mix {label}. The mixed models are "
                "adjusted for this; observed changes, responders and dry centres are not."
            )
    has_baseline = len(names) < len(design.covariates)
    return Adjustments(covariates, is_complete, has_baseline, acquisition, tuple(notices))
