"""Means and proportions of eyes, with intervals that allow for fellow eyes."""

import math

import numpy as np
from scipy.special import stdtr, stdtrit

from octdr_desktop.cohort.longitudinal.results import Estimate
from octdr_desktop.cohort.statistics.inference import SIGNIFICANCE_LEVEL
from octdr_desktop.domain.arrays import Floats, Integers

_RELATIVE_TOLERANCE = 1e-9


def build_t_estimate(value: float, standard_error: float, df: float) -> Estimate:
    """Without any variation there is neither an interval nor a test."""
    if not standard_error > 0:
        return Estimate(value)
    margin = float(stdtrit(df, 1 - SIGNIFICANCE_LEVEL / 2)) * standard_error
    p = 2 * float(stdtr(df, -abs(value) / standard_error))
    return Estimate(value, value - margin, value + margin, p)


def compute_standard_error(values: Floats, patients: Integers) -> float:
    """Return the cluster-robust standard error of the mean; NaN for fewer than two patients."""
    if (patient_count := len(np.unique(patients))) < 2:
        return math.nan
    if np.ptp(values) <= _RELATIVE_TOLERANCE * np.abs(values).max():
        return 0.0
    residual_sums = np.bincount(patients, values - values.mean())
    return math.sqrt(np.square(residual_sums).sum() * patient_count / (patient_count - 1)) / len(values)


def estimate_mean(values: Floats, patients: Integers) -> Estimate:
    """With one eye for each patient, this is Student's interval."""
    if not len(values):
        return Estimate()
    standard_error = compute_standard_error(values, patients)
    return build_t_estimate(float(values.mean()), standard_error, len(np.unique(patients)) - 1)


def compute_sd(values: Floats) -> float:
    return float(values.std(ddof=1)) if len(values) > 1 else math.nan
