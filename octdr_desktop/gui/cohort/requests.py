"""The plain values that the Cohort page and its jobs exchange. This module imports no statistics."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path


class AnalysisKind(StrEnum):
    GROUPS = "groups"
    LONGITUDINAL = "longitudinal"
    REPEATABILITY = "repeatability"


@dataclass(frozen=True)
class CohortSource:
    """The table or library that scans are read from, and how to read it."""

    table_path: Path | None = None
    """None for the library."""
    group_by: str | None = None
    worksheet: str | None = None
    encoding: str | None = None


@dataclass(frozen=True)
class AnalysisRequest:
    """The controls' values, as typed. Each kind of analysis uses some of them."""

    kind: AnalysisKind
    groups: tuple[str, ...]
    covariates: tuple[str, ...]
    categorical: tuple[str, ...]
    layers: tuple[str, ...]
    model: str | None
    central_subfield: bool
    good_only: bool
    visits: str
    trend: bool
    pooled: bool
    baseline: str
    baseline_days: str
    windows: str
    responders: str
    dry_below_um: str
    comparison: str
    treatment_days: bool
    second_table: Path | None


class TableTab(StrEnum):
    """The value is the tab's title, as in `FigureTab`."""

    DIFFERENCES = "Differences"
    OVERALL = "Overall test"
    PAIRS = "Pairs"
    TREND = "Trend"
    ACUITY = "Acuity"
    GROUP_BY_TIME = "Group by time"
    CHANGE = "Change by window"
    RESPONSE = "Response"
    ESTIMATES = "Estimates"


class FigureTab(StrEnum):
    BOX_PLOTS = "Box plots"
    MEAN_CHANGE = "Mean change"
    COURSES = "Courses"
    RESPONSE = "Response plots"
    GRIDS = "Grids"
    MATCHED_PAIRS = "Matched pairs"
    BLAND_ALTMAN = "Bland–Altman"
