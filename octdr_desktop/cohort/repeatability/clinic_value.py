"""Measures the clinic's own repeatability of CST, for the change flags."""

from octdr_desktop.cohort.repeatability.analysis import run_repeatability
from octdr_desktop.cohort.repeatability.design import RepeatabilityDesign
from octdr_desktop.cohort.repeatability.results import MeasureAgreement, RepeatabilityAnalysis
from octdr_desktop.cohort.statistics.from_library import read_library
from octdr_desktop.cohort.statistics.measures import CST
from octdr_desktop.library import Library
from octdr_desktop.library.repeatability_setting import create_clinic_repeatability
from octdr_desktop.measurement.repeatability import Repeatability


def measure_clinic_repeatability(
    library: Library, treatment_days: bool = False, model: str | None = None
) -> tuple[Repeatability, RepeatabilityAnalysis]:
    """Return the value, not yet stored, and its analysis.

    Raise `OctdrError` if too few eyes have same-day repeats.
    """
    design = RepeatabilityDesign(layers=(CST.layer,), model=model, treatment_days=treatment_days)
    analysis = run_repeatability(read_library(library), design)
    result = get_cst_result(analysis)
    return create_clinic_repeatability(result.coefficient.value, result.size.eye_count), analysis


def get_cst_result(analysis: RepeatabilityAnalysis) -> MeasureAgreement:
    return next(result for result in analysis.strata[0].results if result.measure == CST)
