"""Confidence intervals: the textbook ones, and a jackknife over patients that widens them where needed."""

import math
from collections.abc import Callable

import numpy as np
from scipy import special

from octdr_desktop.cohort.repeatability.results import IntervalEstimate
from octdr_desktop.domain.arrays import Floats, Integers

LIMIT_Z = 1.96
"""As in Bland and Altman's definitions."""
_LOWER_TAIL, _UPPER_TAIL = 0.025, 0.975
_CANCELLATION_TOLERANCE = 1e-10

Interval = tuple[float, float]


class PatientJackknife:
    """Evaluates a function of column sums on all sets, and without each patient's sets in turn.

    statsmodels has no jackknife, and SciPy's bootstrap does not resample clusters.
    """

    def __init__(self, set_statistics: Floats, patient_indices: Integers) -> None:
        """`set_statistics` is `(statistic, set)`."""
        patients = np.unique(patient_indices, return_inverse=True)[1]
        patient_sums = np.array([np.bincount(patients, row) for row in set_statistics])
        totals = patient_sums.sum(axis=1, keepdims=True)
        sums: Floats = np.hstack([totals, totals - patient_sums])
        self.sums: Floats = np.where(np.abs(sums) < _CANCELLATION_TOLERANCE * np.abs(totals), 0, sums)
        """`(statistic, sample)`. Sample 0 is complete, and each other one lacks a patient."""

    @staticmethod
    def estimate(
        values: Floats,
        normal_interval: Interval,
        transform: Callable[[Floats], Floats] = np.asarray,
        invert: Callable[[Floats], Floats] = np.asarray,
    ) -> IntervalEstimate:
        """`values` has one entry for each sample of `sums`; `transform` makes it about normal."""
        transformed = transform(values)
        patient_count = len(values) - 1
        standard_error = math.sqrt(patient_count - 1) * transformed[1:].std()
        margin = special.stdtrit(patient_count - 1, _UPPER_TAIL) * standard_error
        bounds = np.array([*invert(transformed[0] + margin * np.array([-1, 1])), *normal_interval])
        low, high = (bounds.min(), bounds.max()) if np.isfinite(bounds).all() else (math.nan, math.nan)
        return IntervalEstimate(*map(float, (values[0], low, high, *normal_interval)))


def compute_mean_interval(values: Floats) -> Interval:
    margin = special.stdtrit(len(values) - 1, _UPPER_TAIL) * values.std(ddof=1) / math.sqrt(len(values))
    return values.mean() - margin, values.mean() + margin


def compute_sd_interval(sd: float, degrees_of_freedom: float) -> Interval:
    """The chi-square interval of `sd`, or of a multiple of it."""
    low, high = sd * np.sqrt(
        degrees_of_freedom / special.chdtri(degrees_of_freedom, [_LOWER_TAIL, _UPPER_TAIL])
    )
    return low, high


def compute_limit_factors(pair_count: int) -> Floats:
    """Return the exact interval of the upper limit of agreement, in SDs above the mean difference."""
    root = math.sqrt(pair_count)
    return special.nctdtrit(pair_count - 1, LIMIT_Z * root, np.array([_LOWER_TAIL, _UPPER_TAIL])) / root


def compute_f_quantiles(numerator_df: float, denominator_df: float) -> Floats:
    """Return the 97.5th and the 2.5th percentile, which give an ICC's lower and upper bound."""
    return special.fdtri(numerator_df, denominator_df, np.array([_UPPER_TAIL, _LOWER_TAIL]))
