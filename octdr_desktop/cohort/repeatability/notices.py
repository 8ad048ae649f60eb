"""Notices about the exclusions, assumptions and limitations of a repeatability or agreement analysis."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from scipy import stats

from octdr_desktop.cohort.repeatability.design import Comparison
from octdr_desktop.cohort.repeatability.results import RepeatabilityAnalysis, Stratum
from octdr_desktop.cohort.repeatability.scan_sets import TREATED_REASON, list_constant_columns
from octdr_desktop.cohort.statistics.inference import SIGNIFICANCE_LEVEL
from octdr_desktop.cohort.statistics.scan_table import format_value_counts
from octdr_desktop.cohort.statistics.visit_times import TimeKind, classify_time_heading
from octdr_desktop.domain.parameters import Parameter
from octdr_desktop.measurement import QualityVerdict
from octdr_desktop.measurement.repeatability import MIN_REPEATABILITY_EYE_COUNT
from octdr_desktop.util.text import format_count, format_list

_MAX_LISTED_MEASURES = 4


def iter_notices(analysis: RepeatabilityAnalysis) -> Iterator[str]:
    yield from dict.fromkeys(analysis.sets.source.notices)
    yield from _describe_exclusions(analysis)
    yield from _describe_assumptions(analysis)
    yield from _describe_quality(analysis)
    if analysis.design.comparison is Comparison.REPEATS and len(analysis.strata) > 1:
        yield "The first results pool several kinds of acquisition; each is also reported separately."
    for stratum in analysis.strata:
        prefix = f"{stratum.label}: " if len(analysis.strata) > 1 else ""
        yield from (prefix + notice for notice in _describe_stratum(stratum))


def get_row_noun(analysis: RepeatabilityAnalysis) -> str:
    """A scan has one row for each model in a comparison of models."""
    return "result" if analysis.design.comparison is Comparison.MODELS else "scan"


def _describe_exclusions(analysis: RepeatabilityAnalysis) -> Iterator[str]:
    source, reasons = analysis.sets.source, analysis.sets.exclusion_reasons
    if len(excluded := reasons[reasons != ""]):
        total = format_count(len(source), get_row_noun(analysis))
        yield f"{len(excluded):,} of {total} excluded: {format_value_counts(excluded)}."
    if TREATED_REASON in reasons:
        yield (
            "A treatment has no recorded time, so it may lie between two scans of its day. "
            f"If the scans always precede it, {Parameter.TREATMENT_DAYS} includes those days."
        )
    analysed = [result.measure for result in analysis.strata[0].results]
    layers = {measure.layer for measure in analysed}
    if any(measure.layer in layers and measure not in analysed for measure in source.measures):
        yield f"The central subfield of single layers is left out; {Parameter.CENTRAL_SUBFIELD} includes it."


def _describe_assumptions(analysis: RepeatabilityAnalysis) -> Iterator[str]:
    sets, design = analysis.sets, analysis.design
    if sets.is_same_scan:
        return
    if design.comparison is Comparison.MODELS:
        yield "No scan is identified under two models, so rows are paired by eye and day."
    if not sets.day_columns:
        yield (
            "The table has no date, so all scans of an eye are assumed to be from one day. "
            "If they are not, real change counts as error: add a column visit_date."
        )
    elif classify_time_heading(sets.day_columns[0]) not in (TimeKind.DAYS_SINCE_FIRST_VISIT, TimeKind.DATE):
        yield f"Scans with equal {format_list(sets.day_columns)} are assumed to be from one day."
    if (sets.source.get_text_column("treatments") == "").all():
        yield "No treatment is recorded on the day of any scan, so none is assumed to lie between two scans."
    elif design.treatment_days:
        yield "Days with a treatment are included, assuming that it followed all scans of that day."
    scans = sets.included
    constant_columns = list_constant_columns(design.comparison)
    if unknown := [name for name in constant_columns if (scans.get_text_column(name) == "").any()]:
        yield f"Where it is not recorded, an eye's scans are assumed to be equal in {format_list(unknown)}."


def _describe_quality(analysis: RepeatabilityAnalysis) -> Iterator[str]:
    scans = analysis.sets.included
    for column, value, description in (
        ("quality", QualityVerdict.CAUTION, "whose quality check advises caution"),
        ("grid_on_fovea", "0", "whose grid may not lie on the fovea"),
        ("corrected", "1", "whose segmentation a user corrected"),
    ):
        if count := int((scans.get_text_column(column) == value).sum()):
            yield f"The analysis includes {format_count(count, get_row_noun(analysis))} {description}."


def _describe_stratum(stratum: Stratum) -> Iterator[str]:
    if stratum.size.eye_count < MIN_REPEATABILITY_EYE_COUNT:
        yield f"With only {format_count(stratum.size.eye_count, 'eye')}, the estimates are imprecise."
    measures_by_text = defaultdict(list)
    for result in stratum.results:
        if result.note:
            measures_by_text[result.note].append(result.measure)
        elif (result.pair_means == 0).mean() > 0.5:
            text = "Most values are zero, so the limits understate the differences in eyes with the lesion"
            measures_by_text[text].append(result.measure)
        if 0 < result.size.measurement_count < stratum.size.measurement_count:
            text = "Some values are withheld, so only the sets with two values to compare are used"
            measures_by_text[text].append(result.measure)
    for text, p_values in (
        ("The bias", [result.p_proportional_bias for result in stratum.results]),
        ("The size of the differences", [result.p_proportional_error for result in stratum.results]),
    ):
        indices = np.flatnonzero(np.isfinite(p_values))
        q_values = stats.false_discovery_control(np.array(p_values)[indices]) if len(indices) else np.empty(0)
        for index in indices[q_values < SIGNIFICANCE_LEVEL]:
            notice = f"{text} depends on the value, so one pair of limits does not fit the whole range"
            measures_by_text[notice].append(stratum.results[index].measure)
    for text, measures in measures_by_text.items():
        is_general = len(measures) == len(stratum.results) > 1
        yield f"{text}: {'every measurement' if is_general else format_list(measures, _MAX_LISTED_MEASURES)}."
