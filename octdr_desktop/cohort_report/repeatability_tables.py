"""Repeatability and agreement as formatted tables, for the PDF, the window and the terminal."""

import math
from collections.abc import Sequence
from itertools import groupby

from octdr_desktop.cohort.repeatability import (
    IntervalEstimate,
    MeasureAgreement,
    RepeatabilityAnalysis,
    Stratum,
)
from octdr_desktop.cohort.repeatability.clinic_value import get_cst_result
from octdr_desktop.cohort.repeatability.methods import format_sample_size
from octdr_desktop.cohort.repeatability.notices import get_row_noun
from octdr_desktop.cohort_report.tables import ResultTable, TextRow
from octdr_desktop.domain import Layer
from octdr_desktop.presentation import format_number

_MAX_OVERVIEW_ROW_COUNT = 12
_ICC_DECIMALS = 3


def format_stratum_title(analysis: RepeatabilityAnalysis, stratum: Stratum) -> str:
    label = analysis.design.comparison.label
    return f"{label}: {stratum.label}" if stratum.levels or len(analysis.strata) > 1 else label


def format_measure_label(result: MeasureAgreement) -> str:
    return ", ".join(filter(None, (str(result.measure), result.measure.unit_label)))


def choose_agreement_decimals(result: MeasureAgreement) -> int:
    """Return enough decimals for two significant digits of the coefficient, and one for a thickness."""
    coefficient = result.coefficient.value
    if result.measure.unit == "um" or not coefficient > 0:
        return 1
    return min(max(1 - math.floor(math.log10(coefficient)), 0), 4)


def format_estimate(estimate: IntervalEstimate, decimals: int, signed: bool = False) -> str:
    """Return text such as `7.4 (6.1 to 9.5)`."""
    value, low, high = (format_number(number, decimals, signed=signed) for number in estimate[:3])
    return value if math.isnan(estimate.ci_low) else f"{value} ({low} to {high})"


def build_overview_tables(analysis: RepeatabilityAnalysis) -> list[ResultTable]:
    """Return a short table for each stratum: total thickness and whole-scan values, else the first rows."""
    tables = []
    for stratum in analysis.strata:
        results = stratum.results
        if len(results) > _MAX_OVERVIEW_ROW_COUNT:
            principal = (
                r for r in results if r.measure.retinal_layer is Layer.RETINA or r.measure.is_whole_scan
            )
            results = (tuple(principal) or results)[:_MAX_OVERVIEW_ROW_COUNT]
        tables.append(build_stratum_table(analysis, stratum, results))
    return tables


def build_stratum_table(
    analysis: RepeatabilityAnalysis, stratum: Stratum, results: Sequence[MeasureAgreement] = ()
) -> ResultTable:
    """Return a row for each of `results`, by default all of the stratum's."""
    results, icc_form = results or stratum.results, analysis.design.comparison.icc_form
    if stratum.levels:
        header, weights = ("Bias", "Lower limit", "Upper limit"), (2.7, 2.9, 2.9)
        definition = "95% of differences between single measurements are expected between the limits."
    else:
        header, weights = ("Sw", "CV, %", "Coefficient"), (1.0, 1.0, 2.9)
        definition = (
            "Sw is the within-eye SD; 95% of repeats are expected to differ by less than the coefficient."
        )
    scope = (
        f" These are {len(results)} of {len(stratum.results)} measurements."
        if len(results) < len(stratum.results)
        else ""
    )
    return ResultTable(
        format_stratum_title(analysis, stratum),
        f"{format_sample_size(stratum.size, get_row_noun(analysis))}. {definition} "
        f"In brackets, 95% confidence intervals. A dash was not estimated.{scope}",
        ("Measurement", "Eyes", "Mean", *header, icc_form),
        (3.2, 0.7, 1.0, *weights, 2.9),
        [
            [_format_row(result, bool(stratum.levels)) for result in layer_results]
            for _, layer_results in groupby(results, lambda result: result.measure.layer)
        ],
    )


def _format_row(result: MeasureAgreement, has_levels: bool) -> TextRow:
    decimals = choose_agreement_decimals(result)
    cells = (
        [format_estimate(e, decimals, True) for e in (result.bias, result.lower_limit, result.upper_limit)]
        if has_levels
        else [
            format_number(result.within_sd, decimals),
            format_number(result.cv_percent, 1),
            format_estimate(result.coefficient, decimals),
        ]
    )
    return (
        format_measure_label(result),
        f"{result.size.eye_count:,}",
        format_number(result.mean, decimals),
        *cells,
        format_estimate(result.icc, _ICC_DECIMALS),
    )


def describe_clinic_measurement(analysis: RepeatabilityAnalysis) -> str:
    """Summarise the analysis that `measure_clinic_repeatability` returns."""
    result = get_cst_result(analysis)
    return (
        f"Coefficient of repeatability in µm, with its 95% interval: "
        f"{format_estimate(result.coefficient, 1)}. "
        f"{format_sample_size(result.size)}."
    )
