"""The result types of a repeatability or agreement analysis. NaN is a value that was not estimated."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from octdr_desktop.cohort.repeatability.design import RepeatabilityDesign
from octdr_desktop.cohort.statistics.measures import OutcomeMeasure
from octdr_desktop.cohort.statistics.scan_table import ScanTable, Strings
from octdr_desktop.domain.arrays import Floats, Integers


class IntervalEstimate(NamedTuple):
    """An estimate with its 95% confidence intervals."""

    value: float = math.nan
    ci_low: float = math.nan
    ci_high: float = math.nan
    """The reported interval. It spans the normal-theory interval and the jackknife interval over patients."""
    normal_ci_low: float = math.nan
    normal_ci_high: float = math.nan
    """The textbook interval, which assumes normal errors and independent sets."""


_UNESTIMATED = IntervalEstimate()


class SampleSize(NamedTuple):
    patient_count: int
    eye_count: int
    set_count: int
    """A set is the measurements of one eye on one day that are compared with each other."""
    measurement_count: int


@dataclass(frozen=True, eq=False)
class MeasureAgreement:
    """The results of one measure, in its unit. Every difference is between two single measurements."""

    measure: OutcomeMeasure
    size: SampleSize
    pair_means: Floats = field(default_factory=lambda: np.empty(0))
    pair_differences: Floats = field(default_factory=lambda: np.empty(0))
    """With `pair_means`, the points of the Bland–Altman plot."""
    pair_rows: Integers = field(default_factory=lambda: np.empty(0, int))
    """For each point, a row of `ScanSets.source`: the later scan, or the first of the set."""
    mean: float = math.nan
    within_sd: float = math.nan
    """The SD of a difference, divided by √2."""
    coefficient: IntervalEstimate = _UNESTIMATED
    """1.96 SD of a difference: the coefficient of repeatability, or the half-width of the limits."""
    bias: IntervalEstimate = _UNESTIMATED
    """Later scans minus the first, or the second of `Stratum.levels` minus the first."""
    lower_limit: IntervalEstimate = _UNESTIMATED
    upper_limit: IntervalEstimate = _UNESTIMATED
    """The 95% limits of agreement: `coefficient` around zero for repeats, otherwise around `bias`."""
    icc: IntervalEstimate = _UNESTIMATED
    """Of the form `Comparison.icc_form`."""
    p_proportional_bias: float = math.nan
    p_proportional_error: float = math.nan
    """Kendall's test of the difference, and of its absolute deviation, against the mean."""
    note: str = ""
    """Why an estimate or an interval is missing."""

    @property
    def cv_percent(self) -> float:
        """The within-eye coefficient of variation."""
        return 100 * self.within_sd / self.mean if self.mean > 0 else math.nan

    @property
    def within_limits_fraction(self) -> float:
        """The fraction of the plotted differences that lie within the limits."""
        lower, upper = self.lower_limit.value, self.upper_limit.value
        if not lower < upper:
            return math.nan
        return float(np.mean((self.pair_differences >= lower) & (self.pair_differences <= upper)))


@dataclass(frozen=True, eq=False)
class Stratum:
    """The results of all repeats, of the repeats of one acquisition, or of two instruments or models."""

    label: str
    levels: tuple[str, str] | None
    """The two instruments or models; None for repeats."""
    size: SampleSize
    results: tuple[MeasureAgreement, ...]


@dataclass(frozen=True, eq=False)
class ScanSets:
    """The assignment of the rows of `source` to sets. The arrays have one entry for each row."""

    source: ScanTable
    exclusion_reasons: Strings
    """Empty if the row is included."""
    set_indices: Integers
    """Defined only for included rows."""
    day_columns: tuple[str, ...]
    """The columns that identified the day or visit."""
    is_same_scan: bool
    """Whether each set holds several models' results of one scan."""

    @property
    def included(self) -> ScanTable:
        return self.source.select_rows(self.exclusion_reasons == "")


@dataclass(frozen=True, eq=False)
class RepeatabilityAnalysis:
    design: RepeatabilityDesign
    sets: ScanSets
    strata: tuple[Stratum, ...]
    """For repeats, the first has all sets, and any others have one kind of acquisition each."""
    notices: tuple[str, ...]
