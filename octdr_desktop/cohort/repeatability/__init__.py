"""Repeatability of same-day scans, and agreement between instruments or between segmentation models.

`run_repeatability` turns a `ScanTable` into a `RepeatabilityAnalysis`. This package imports SciPy.
"""

from octdr_desktop.cohort.repeatability.analysis import run_repeatability
from octdr_desktop.cohort.repeatability.design import Comparison, RepeatabilityDesign
from octdr_desktop.cohort.repeatability.methods import format_repeatability_methods
from octdr_desktop.cohort.repeatability.results import (
    IntervalEstimate,
    MeasureAgreement,
    RepeatabilityAnalysis,
    SampleSize,
    Stratum,
)
from octdr_desktop.cohort.repeatability.table_concatenation import concatenate_tables

__all__ = [
    "Comparison",
    "IntervalEstimate",
    "MeasureAgreement",
    "RepeatabilityAnalysis",
    "RepeatabilityDesign",
    "SampleSize",
    "Stratum",
    "concatenate_tables",
    "format_repeatability_methods",
    "run_repeatability",
]
