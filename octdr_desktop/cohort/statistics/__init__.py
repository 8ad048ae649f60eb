"""Comparisons of groups by layer and sector.

`read_table` or `read_library` returns a `ScanTable`, and `run_study` turns it into a `CohortAnalysis`. This
package imports SciPy, so `octdr_desktop.cohort` does not import it.
"""

from octdr_desktop.cohort.statistics.analysis import CohortAnalysis, MeasureResult, run_study
from octdr_desktop.cohort.statistics.contrasts import Contrast
from octdr_desktop.cohort.statistics.from_library import read_corrections, read_library
from octdr_desktop.cohort.statistics.from_table import read_table
from octdr_desktop.cohort.statistics.groups import count_available_groups
from octdr_desktop.cohort.statistics.inference import SIGNIFICANCE_LEVEL, EffectEstimate
from octdr_desktop.cohort.statistics.measures import OutcomeMeasure
from octdr_desktop.cohort.statistics.methods import format_comparison_methods, format_methods
from octdr_desktop.cohort.statistics.scan_table import ScanTable, StatisticsError
from octdr_desktop.cohort.statistics.segmentation_comparison import (
    SegmentationComparison,
    SignificanceAgreement,
    compare_segmentations,
)
from octdr_desktop.cohort.statistics.selection import Design
from octdr_desktop.cohort.statistics.variable_selection import filter_scans, treat_as_categories
from octdr_desktop.cohort.statistics.visits import VisitRule

__all__ = [
    "SIGNIFICANCE_LEVEL",
    "CohortAnalysis",
    "Contrast",
    "Design",
    "EffectEstimate",
    "MeasureResult",
    "OutcomeMeasure",
    "ScanTable",
    "SegmentationComparison",
    "SignificanceAgreement",
    "StatisticsError",
    "VisitRule",
    "compare_segmentations",
    "count_available_groups",
    "filter_scans",
    "format_comparison_methods",
    "format_methods",
    "read_corrections",
    "read_library",
    "read_table",
    "run_study",
    "treat_as_categories",
]
