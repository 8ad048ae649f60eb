"""The result types of the analysis of change over time. NaN is unknown, and a `note` gives its reason."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from octdr_desktop.cohort.longitudinal.design import ResponderRule
from octdr_desktop.cohort.statistics.measures import OutcomeMeasure
from octdr_desktop.domain.arrays import Floats, Integers


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% confidence interval, and the two-sided p of no effect if it is tested."""

    value: float = math.nan
    ci_low: float = math.nan
    ci_high: float = math.nan
    p: float = math.nan


@dataclass(frozen=True)
class JointTest:
    """An F-test of several contrasts."""

    f: float = math.nan
    df: float = math.nan
    denominator_df: float = math.nan
    p: float = math.nan
    q: float = math.nan
    """The Benjamini-Hochberg adjustment of `p` across the measures."""
    note: str = ""


@dataclass(frozen=True)
class WindowChange:
    """One group in one window, among the eyes that have the measure at baseline and in that window."""

    eye_count: int = 0
    patient_count: int = 0
    mean_day: float = math.nan
    mean: float = math.nan
    sd: float = math.nan
    observed_change: Estimate = field(default_factory=Estimate)
    """The mean change from baseline of the eyes that attended."""
    change_sd: float = math.nan
    modelled_change: Estimate = field(default_factory=Estimate)
    """The mixed model's mean change of all the group's eyes, including those that dropped out."""
    note: str = ""


@dataclass(frozen=True)
class GroupContrast:
    """The modelled change of `second_group` minus that of `first_group`, in one window."""

    window_index: int
    first_group: int
    second_group: int
    difference: Estimate
    p_adjusted: float
    """Holm's adjustment of `difference.p` across the measure's windows and pairs of groups."""


@dataclass(frozen=True, eq=False)
class MeasureChange:
    """The course of one measure."""

    measure: OutcomeMeasure
    visit_values: Floats
    """One for each visit of the `EyeCourses`."""
    selected_visits: Integers
    """`(eye, window)`, from `select_window_visits`."""
    changes: tuple[tuple[WindowChange, ...], ...]
    """`[group][window]`; window 0 is the baseline."""
    contrasts: tuple[GroupContrast, ...] = ()
    group_by_time: JointTest = field(default_factory=JointTest)
    time: JointTest = field(default_factory=JointTest)
    """The test of no change from baseline in any group and window."""
    compared_windows: tuple[int, ...] = ()
    """The windows that contribute to `group_by_time`."""
    patient_count: int = 0
    eye_count: int = 0
    observation_count: int = 0
    """Of the model, like `patient_count` and `eye_count`."""
    notes: tuple[str, ...] = ()
    """Data that the model omits, and simplifications of the model."""
    is_modelled: bool = False
    """False for a sector that is only described, for the ETDRS grids."""


@dataclass(frozen=True)
class ResponderRate:
    eye_count: int
    """With a value at baseline and in the window."""
    responder_count: int
    proportion: Estimate
    difference: Estimate = field(default_factory=Estimate)
    """This group's proportion minus the first group's."""


@dataclass(frozen=True)
class ResponderResult:
    rule: ResponderRule
    rates: tuple[tuple[ResponderRate, ...], ...]
    """`[group][window]`; window 0 is the baseline, and is empty."""


@dataclass(frozen=True, eq=False)
class DryCentreCurve:
    """One group's Kaplan-Meier estimate, as steps that start at `days`."""

    eye_count: int
    patient_count: int
    event_count: int
    eye_days: Floats
    """The day of each eye's event or censoring."""
    median_days: Estimate
    """NaN where it is not reached."""
    days: Floats
    """Day 0, each day with an event, and the last day of follow-up."""
    dry_fraction: Floats
    ci_low: Floats
    ci_high: Floats
    at_risk_counts: Integers
    hazard_ratio: Estimate = field(default_factory=Estimate)
    """Against the first group; above 1 if this group dries sooner."""


@dataclass(frozen=True, eq=False)
class DryCentreResult:
    definition: str
    """What counts as a dry centre, as a phrase."""
    curves: tuple[DryCentreCurve, ...]
    """One for each group."""
    test: JointTest
    excluded_eye_counts: Mapping[str, int]
    """By reason."""
    unassessable_visit_count: int
    """After a baseline with a wet centre."""


@dataclass(frozen=True)
class InjectionStatistics:
    """One group's injections between each eye's baseline and its last scan."""

    eye_count: int
    injected_eye_count: int
    injection_count: int
    mean_count: Estimate
    count_quartiles: tuple[float, ...]
    per_year: Estimate
    """Injections per eye-year of follow-up."""
    interval_count: int
    interval_quartiles_days: tuple[float, ...]
    mean_interval_days: Estimate
    cumulative_counts: tuple[Estimate, ...]
    """For each window, the mean count before the visit, among the eyes that attended."""
