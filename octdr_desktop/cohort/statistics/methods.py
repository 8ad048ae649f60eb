"""Generates the methods paragraph of an analysis, for use in a manuscript."""

from collections.abc import Iterator

import numpy as np

from octdr_desktop import __version__
from octdr_desktop.cohort.statistics.analysis import CohortAnalysis
from octdr_desktop.cohort.statistics.pairs import MAX_AGE_GAP_YEARS
from octdr_desktop.cohort.statistics.scan_table import ACQUISITION_COLUMNS
from octdr_desktop.cohort.statistics.segmentation_comparison import SegmentationComparison
from octdr_desktop.cohort.statistics.visits import VisitRule
from octdr_desktop.measurement import TOTAL
from octdr_desktop.util.text import format_count, format_list

SOFTWARE_STATEMENT = f"The analysis was made with octdr {__version__}."


def format_methods(analysis: CohortAnalysis) -> str:
    pair_statement = (
        f"Example pairs were matched for sex and eye, then for age (within {MAX_AGE_GAP_YEARS} years) "
        "and diabetes duration, preferring scans of good quality."
    )
    return " ".join(
        (
            *_describe_cohort(analysis),
            *_describe_tests(analysis),
            *[pair_statement] * bool(analysis.pairs),
            SOFTWARE_STATEMENT,
        )
    )


def format_comparison_methods(comparison: SegmentationComparison) -> str:
    comparison_statement = (
        "The analysis was run on the corrected and on the predicted segmentations of the same scans, with "
        "the same clinical data, and with only the values that both gave."
    )
    return " ".join(
        (
            *_describe_cohort(comparison.corrected),
            *_describe_tests(comparison.corrected),
            comparison_statement,
            SOFTWARE_STATEMENT,
        )
    )


def _describe_cohort(analysis: CohortAnalysis) -> Iterator[str]:
    cohort, demographics = analysis.cohort, analysis.demographics
    scans = cohort.scans
    groups = zip(analysis.groups, demographics.scan_counts, demographics.patient_counts, strict=True)
    group_sizes = [
        f"{name} ({format_count(scan_count, 'scan')} of {format_count(patient_count, 'patient')})"
        for name, scan_count, patient_count in groups
    ]
    if scans.filter_note:
        yield scans.filter_note
    subject = f"The {len(group_sizes)}" if analysis.has_several_groups else "Two"
    sizes = format_list(group_sizes, len(group_sizes))
    yield f"{subject} groups were compared by {scans.grouped_by}: {sizes}."
    other_visit_count = int((~cohort.visit_selection.selected).sum())
    if excluded_count := len(cohort.source) - len(scans) - other_visit_count:
        yield f"Of {len(cohort.source):,} scans, {excluded_count:,} did not qualify."
    if "patient_id" in scans.text_columns:
        omitted = f", which excluded {format_count(other_visit_count, 'scan')} of other visits"
        yield f"The analysis used {cohort.design.visits.description}{omitted * bool(other_visit_count)}."
    if other_visit_count:
        yield "Group, covariates and acuity were those of the same visit."
    layers = format_list(dict.fromkeys(measure.label for measure in scans.measures), 99)
    yield f"The analysis covered {format_count(len(scans.measures), 'measurement')} of {layers}."
    if any(measure.sector != TOTAL for measure in scans.measures):
        yield "Sectors were those of the ETDRS grid."
    for name, prefix in (("model", "The segmentation model was"), ("method", "The thickness method was")):
        if versions := sorted(set(scans.get_text_column(name).tolist()) - {""}):
            yield f"{prefix} {' or '.join(versions)}."
    if corrected_count := int((scans.get_text_column("corrected") == "1").sum()):
        yield f"A person corrected the segmentation of {format_count(corrected_count, 'scan')}."
    layer_names = {measure.layer for measure in scans.measures}
    omitted_measures = (
        m for m in cohort.source.measures if m.layer in layer_names and m not in scans.measures
    )
    if any(omitted_measures):
        yield "The central subfield was excluded for single layers."
    if "patient_id" not in scans.text_columns:
        yield "The table named no patients, so each row was treated as an independent patient."
    elif demographics.scan_counts != demographics.patient_counts:
        repeats = (
            "an eye's scans" if cohort.design.visits is VisitRule.MEAN else "an eye's scans of one visit"
        )
        has_repeats = len(np.unique(cohort.patients.eye_keys)) < len(scans)
        yield (
            "The patient was the unit of analysis: within each group, "
            + (
                f"{repeats} were averaged, then a patient's eyes"
                if has_repeats
                else "a patient's eyes were averaged"
            )
            + ", and covariates and acuity likewise."
        )
    else:
        yield "Each patient contributed one scan to a group."


def _describe_checks(
    analysis: CohortAnalysis, has_differences: bool, has_correlations: bool
) -> Iterator[str]:
    if has_differences and analysis.has_several_groups:
        yield (
            "Each comparison was tested twice more: on ranks with a pooled variance; and with the degrees of "
            "freedom that hold if each group's variance is at its upper 95% confidence limit, which for the "
            "overall test was applied to every pair with Bonferroni's correction."
        )
    elif has_differences:
        yield (
            "Each difference was tested twice more: on ranks with a pooled variance; and with a variance for "
            "each group, the smaller group's degrees of freedom and Hall's correction for skewness."
        )
    if has_correlations:
        yield "Each correlation was tested again on ranks, with a heteroscedasticity-robust (HC3) variance."
    if mixed := [ACQUISITION_COLUMNS[name] for name in analysis.cohort.scans.find_mixed_acquisition()]:
        yield f"These robustness checks were also adjusted for the {format_list(mixed)}."


def _describe_two_group_tests(analysis: CohortAnalysis, covariate_list: str | None) -> Iterator[str]:
    """`covariate_list` is None if there is no ANCOVA."""
    first, second = analysis.groups
    ancova_clause = (
        ""
        if covariate_list is None
        else f" and with least-squares ANCOVA adjusted for {covariate_list or 'nothing'}"
    )
    yield f"Differences ({second} minus {first}) were tested with Welch's t-test{ancova_clause}."
    if shared_count := analysis.demographics.shared_patient_count:
        yield f"{format_count(shared_count, 'patient')} had an eye or a visit in each group" + (
            "; the variance of each difference was split into a paired and an unpaired part, with "
            "Satterthwaite's degrees of freedom."
            if shared_count > 1
            else ", and counts once in each."
        )


def _describe_several_group_tests(analysis: CohortAnalysis, covariate_list: str | None) -> Iterator[str]:
    yield (
        "Equality of all group means was tested with Welch's ANOVA, and each pair of groups with Welch's "
        "t-test; "
        "the pairs' p-values were adjusted by Holm's method within each measurement, and their intervals "
        "were not."
    )
    if order := analysis.trend_order:
        yield (
            f"A linear trend was tested as the least-squares slope on equally spaced scores for "
            f"{format_list(order, len(order))}, "
            "in that order, with a variance for each group."
        )
    if covariate_list is not None:
        yield (
            f"Each test was repeated as ANCOVA adjusted for {covariate_list or 'nothing'}, with slopes "
            f"common to all "
            "groups, a bias-reduced robust (CR2) covariance and Welch–James degrees of freedom."
        )
    if shared_count := analysis.demographics.shared_patient_count:
        yield (
            f"{format_count(shared_count, 'patient')} had an eye or a visit in more than one group, so every "
            "covariance was cluster-robust (CR2), with patients as clusters."
        )


def _describe_tests(analysis: CohortAnalysis) -> Iterator[str]:
    families = {
        name: [estimate for estimate in estimates if estimate.is_tested]
        for name, estimates in analysis.list_families().items()
    }
    results = analysis.results
    has_differences = any(result.welch.is_tested for result in results)
    adjusted = [
        e for r in results for e in (r.ancova, *(c.ancova for c in r.contrasts.values())) if e.is_tested
    ]
    correlations = [estimate for result in results for estimate in result.acuity if estimate.is_tested]
    covariate_names = {name for estimate in (*adjusted, *correlations) for name in estimate.adjusted_for}
    covariate_list = analysis.cohort.scans.format_covariates(covariate_names)
    if has_differences:
        describe = _describe_several_group_tests if analysis.has_several_groups else _describe_two_group_tests
        yield from describe(analysis, covariate_list if adjusted else None)
    if correlations:
        kind = f"partial correlation, adjusted for {covariate_list}" if covariate_list else "correlation"
        yield (
            f"Within each group, each measurement was related to logMAR acuity by Pearson's {kind}, "
            "with an interval from Fisher's z."
        )
    if any(estimate.drops_covariate for estimate in (*adjusted, *correlations)):
        yield "A covariate that was constant, or collinear with the others, was dropped from that fit."
    if sizes := [f"{name} ({len(tested):,})" for name, tested in families.items() if tested]:
        family_list = "; ".join(sizes) if analysis.has_several_groups else format_list(sizes)
        yield (
            "Each test used the scans that had all its variables; nothing was imputed. P-values are "
            "two-sided and intervals are 95%."
        )
        yield from _describe_checks(analysis, has_differences, bool(correlations))
        yield (
            "Significance was judged by the largest of a result's p-values, from which the "
            "Benjamini–Hochberg procedure gave false-discovery-adjusted values (q) across the measurements "
            f"of each family: {family_list}."
        )
        if analysis.has_several_groups:
            yield "A pair's q was never lower than the Holm adjustment of that p-value."
    else:
        yield "No measurement could be tested."
    sex_clause = (
        ", among the patients in one group only" if analysis.demographics.shared_patient_count else ""
    )
    test, sex_test = (
        ("ANOVA", "Pearson's chi-square") if analysis.has_several_groups else ("t-test", "Fisher's exact")
    )
    yield f"Demographics were compared with Welch's {test}, and sex with {sex_test} test{sex_clause}."
