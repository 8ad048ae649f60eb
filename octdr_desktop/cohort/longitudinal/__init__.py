"""Change over time: mixed models by visit window, responders, the time to a dry centre, and injections.

`run_longitudinal_study` turns a `ScanTable` into a `LongitudinalAnalysis`. statsmodels is imported only when
it runs.
"""

from octdr_desktop.cohort.longitudinal.analysis import LongitudinalAnalysis, run_longitudinal_study
from octdr_desktop.cohort.longitudinal.design import (
    BASELINE_COVARIATE,
    BaselineRule,
    LongitudinalDesign,
    ResponderRule,
    ResponseUnit,
    VisitWindow,
    parse_windows,
)
from octdr_desktop.cohort.longitudinal.methods import format_longitudinal_methods
from octdr_desktop.cohort.longitudinal.results import Estimate, MeasureChange

__all__ = [
    "BASELINE_COVARIATE",
    "BaselineRule",
    "Estimate",
    "LongitudinalAnalysis",
    "LongitudinalDesign",
    "MeasureChange",
    "ResponderRule",
    "ResponseUnit",
    "VisitWindow",
    "format_longitudinal_methods",
    "parse_windows",
    "run_longitudinal_study",
]
