"""The proportion of eyes that meet a responder rule in each window."""

from collections.abc import Sequence

import numpy as np
from statsmodels.stats import proportion

from octdr_desktop.cohort.longitudinal.courses import EyeCourses
from octdr_desktop.cohort.longitudinal.design import ResponderRule, ResponseUnit
from octdr_desktop.cohort.longitudinal.outcomes import ACUITY, get_cst_um, get_scan_values
from octdr_desktop.cohort.longitudinal.results import Estimate, ResponderRate, ResponderResult
from octdr_desktop.cohort.longitudinal.summaries import compute_standard_error
from octdr_desktop.cohort.longitudinal.windows import Window, gather_visit_values, select_window_visits
from octdr_desktop.domain.arrays import Floats, Integers, Mask
from octdr_desktop.domain.rounding import round_value
from octdr_desktop.measurement.progression import compute_cst_change_percent


def count_responders(
    courses: EyeCourses, windows: Sequence[Window], rule: ResponderRule
) -> ResponderResult | None:
    """Return None if no eye has the rule's measure at baseline and in a later window."""
    scans = courses.source
    scan_values = get_scan_values(scans, ACUITY) if rule.unit is ResponseUnit.LETTERS else get_cst_um(scans)
    visit_values = courses.average_by_visit(scan_values)
    values = gather_visit_values(
        visit_values, select_window_visits(courses, windows, np.isfinite(visit_values))
    )
    has_value: Mask = np.isfinite(values)
    has_value[:, 0] = False
    if not has_value.any():
        return None
    has_responded = np.zeros(values.shape)
    for eye, window in zip(*np.nonzero(has_value), strict=True):
        has_responded[eye, window] = _compute_gain(rule, values[eye, 0], values[eye, window]) >= rule.amount
    by_window = []
    for responses, is_known in zip(has_responded.T, has_value.T, strict=True):
        masks: Mask = courses.group_masks & is_known
        by_window.append(_compare_rates([(responses[mask], courses.eye_patients[mask]) for mask in masks]))
    return ResponderResult(rule, tuple(zip(*by_window, strict=True)))


def _compute_gain(rule: ResponderRule, before: float, after: float) -> float:
    """Rounded as in the comparison of two visits: to whole percent, µm or letters."""
    match rule.unit:
        case ResponseUnit.CST_PERCENT:
            return -compute_cst_change_percent(float(before), float(after))
        case ResponseUnit.CST_UM:
            return round_value(float(before)) - round_value(float(after))
        case ResponseUnit.LETTERS:
            return round(after - before)


def _compare_rates(samples: Sequence[tuple[Floats, Integers]]) -> list[ResponderRate]:
    """Wilson's interval for each group and Newcombe's for each difference, on effective numbers of eyes."""
    rates = []
    first: tuple[float, float] | None = None
    for group, (responses, patients) in enumerate(samples):
        if not len(responses):
            rates.append(ResponderRate(0, 0, Estimate()))
            continue
        fraction, size = float(responses.mean()), _compute_effective_size(responses, patients)
        interval = proportion.proportion_confint(fraction * size, size, method="wilson")
        difference = Estimate()
        if not group:
            first = fraction * size, size
        elif first:
            counts = fraction * size, size, *first
            limits = proportion.confint_proportions_2indep(*counts, method="newcomb")
            difference = Estimate(fraction - first[0] / first[1], *map(float, limits))
        rates.append(
            ResponderRate(
                len(responses), int(responses.sum()), Estimate(fraction, *map(float, interval)), difference
            )
        )
    return rates


def _compute_effective_size(responses: Floats, patients: Integers) -> float:
    """Return the number of independent eyes with the same variance: between those of patients and of eyes."""
    patient_count = len(np.unique(patients))
    if (
        patient_count == len(responses)
        or not (standard_error := compute_standard_error(responses, patients)) > 0
    ):
        return patient_count
    return float(np.clip(responses.var(ddof=1) / standard_error**2, patient_count, len(responses)))
