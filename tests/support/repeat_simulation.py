"""Simulates same-day scans with known variance components, and measures the coverage of each interval."""

import math
from dataclasses import dataclass

import numpy as np

from octdr_desktop.cohort.repeatability import RepeatabilityDesign, run_repeatability
from octdr_desktop.cohort.statistics import OutcomeMeasure, ScanTable

CST = OutcomeMeasure("Retina", "CS", "um")
ERROR_SD_UM, BIAS_UM, INTERACTION_SD_UM = 4.0, 6.0, 3.0
LEVEL_SDS_UM = (24.0, 15.0, 10.0)
"""Of the patient, the eye and the day."""


@dataclass(frozen=True)
class RepeatSpec:
    patient_count: int = 30
    bilateral_fraction: float = 0.7
    max_day_count: int = 3
    max_extra_scan_count: int = 2
    error_df: float = math.inf
    """Of the t distribution of the errors."""
    log_error_sd: float = 0.0
    """The SD between patients of the logarithm of their error SD."""


REPEAT_SPECS = {
    "30 eyes of 30 patients, two scans each": RepeatSpec(30, 0, 1, 0),
    "30 patients, fellow eyes, 1 to 3 days, unequal sets": RepeatSpec(),
    "10 patients, likewise": RepeatSpec(10),
    "30 patients, heavy-tailed errors (t, 5 df)": RepeatSpec(error_df=5),
    "30 patients, error SD varies by patient": RepeatSpec(log_error_sd=0.4),
    "100 patients, error SD varies by patient": RepeatSpec(100, log_error_sd=0.4),
}


def build_scan_table(values, measures=(CST,), **columns):
    """`values` is `(scan, measure)` or one column. A scalar in `columns` applies to every scan."""
    values = np.array(values, float).reshape(-1, len(measures))
    columns = {"eye": "OD", "days_since_first_visit": 0} | columns
    text_columns = {name: np.broadcast_to(cells, len(values)).astype(str) for name, cells in columns.items()}
    row_labels = np.char.add("row ", np.arange(len(values)).astype(str))
    return ScanTable(tuple(measures), values, row_labels, text_columns, {})


def simulate_repeats(rng, spec, measures=(CST,), instruments=("A",)):
    """Measures are independent. A second instrument has a bias, which varies by patient."""
    rows = [
        (patient, eye, day, instrument)
        for patient in range(spec.patient_count)
        for eye in range(1 + (rng.random() < spec.bilateral_fraction))
        for day in range(rng.integers(1, spec.max_day_count + 1))
        for instrument in range(len(instruments))
        for _ in range(2 // len(instruments) + rng.integers(spec.max_extra_scan_count + 1))
    ]
    patient, eye, day, instrument = np.array(rows).T

    def draw_effects(keys):
        return rng.normal(size=(keys.max() + 1, len(measures)))[keys]

    levels = patient, 2 * patient + eye, (2 * patient + eye) * spec.max_day_count + day
    values = 300 + sum(sd * draw_effects(keys) for sd, keys in zip(LEVEL_SDS_UM, levels, strict=True))
    if math.isinf(spec.error_df):
        errors = rng.normal(size=values.shape)
    else:
        errors = rng.standard_t(spec.error_df, values.shape) * math.sqrt(1 - 2 / spec.error_df)
    values += ERROR_SD_UM * errors * np.exp(spec.log_error_sd * draw_effects(patient) - spec.log_error_sd**2)
    if len(instruments) > 1:
        values += BIAS_UM * instrument[:, None] + INTERACTION_SD_UM * draw_effects(2 * patient + instrument)
    return build_scan_table(
        values,
        measures,
        patient_id=np.char.add("P", patient.astype(str)),
        eye=np.array(["OD", "OS"])[eye],
        days_since_first_visit=28 * day,
        instrument=np.array(instruments)[instrument],
    )


def get_true_values(comparison):
    eye_variance = sum(sd**2 for sd in LEVEL_SDS_UM)
    is_repeats = comparison == "repeats"
    error_variance = ERROR_SD_UM**2 + (0 if is_repeats else INTERACTION_SD_UM**2)
    bias_um, coefficient_um = 0 if is_repeats else BIAS_UM, 1.96 * math.sqrt(2 * error_variance)
    icc = eye_variance / (eye_variance + error_variance + bias_um**2 / 2)
    return {
        "coefficient": coefficient_um,
        "bias": bias_um,
        "upper_limit": bias_um + coefficient_um,
        "icc": icc,
    }


def measure_coverage(spec, comparison, cohort_count, measure_count=50, seed=0):
    """Return, by estimate, the coverage of the reported and of the normal-theory interval."""
    rng = np.random.default_rng(seed)
    measures = [OutcomeMeasure(f"Layer{index}", "SI", "um") for index in range(measure_count)]
    instruments = ("A",) if comparison == "repeats" else ("A", "B")
    results = [
        result
        for _ in range(cohort_count)
        for result in run_repeatability(
            simulate_repeats(rng, spec, measures, instruments), RepeatabilityDesign(comparison)
        )
        .strata[0]
        .results
    ]
    coverages = {}
    for name, truth in get_true_values(comparison).items():
        bounds = np.array([getattr(result, name)[1:] for result in results]).reshape(-1, 2, 2)
        coverages[name] = ((bounds[..., 0] <= truth) & (truth <= bounds[..., 1])).mean(axis=0)
    return coverages
