"""Notices about exclusions, missing data and other limitations of an analysis."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from octdr_desktop.cohort.statistics.inference import SIGNIFICANCE_LEVEL, EffectEstimate
from octdr_desktop.cohort.statistics.scan_table import (
    ACQUISITION_COLUMNS,
    NUMERIC_COLUMNS,
    format_value_counts,
)
from octdr_desktop.cohort.statistics.selection import Cohort
from octdr_desktop.cohort.statistics.visits import VisitRule
from octdr_desktop.domain.parameters import Parameter
from octdr_desktop.measurement import QualityVerdict
from octdr_desktop.util.text import format_count, format_list

SMALL_GROUP_PATIENT_COUNT = 10


def iter_cohort_notices(cohort: Cohort) -> Iterator[str]:
    yield from cohort.source.notices
    if len(reasons := cohort.exclusion_reasons[cohort.exclusion_reasons != ""]):
        total = format_count(len(cohort.source), "scan")
        yield f"{len(reasons):,} of {total} excluded: {format_value_counts(reasons)}."
    yield from _describe_visits(cohort)
    for describe in (
        _describe_groups,
        _describe_missing_patient_ids,
        _describe_missing_covariates,
        _describe_scan_quality,
        _describe_sparse_measures,
    ):
        yield from describe(cohort)


def iter_result_notices(cohort: Cohort, tests: Mapping[str, Sequence[EffectEstimate]]) -> Iterator[str]:
    """Yield each distinct `note` once, with its tests and measures; then the unconfirmed findings."""
    measures = cohort.scans.measures
    tests_by_note: dict[tuple[bool, str, tuple[int, ...]], list[str]] = defaultdict(list)
    for test_name, estimates in tests.items():
        indices_by_note = defaultdict(list)
        for index, estimate in enumerate(estimates):
            if estimate.note:
                indices_by_note[estimate.is_tested, estimate.note].append(index)
        for key, indices in indices_by_note.items():
            tests_by_note[*key, tuple(indices)].append(test_name)
    for (is_tested, note, measure_indices), test_names in tests_by_note.items():
        affected = [measures[index] for index in measure_indices]
        scope = "every measurement" if len(affected) == len(measures) else format_list(affected, 4)
        prefix = "This applies to" if is_tested else "Not calculated:"
        yield f"{note}. {prefix} {format_list(test_names)}, for {scope}."
    for test_name, estimates in tests.items():
        results = zip(measures, estimates, strict=True)
        if unconfirmed := [measure for measure, estimate in results if estimate.is_unconfirmed]:
            yield (
                f"No finding in {test_name}: {format_list(unconfirmed, 4)}. Their p is below "
                f"{SIGNIFICANCE_LEVEL}, but not after allowing for skewed values, unequal variances and "
                "differences in acquisition."
            )


def _describe_visits(cohort: Cohort) -> Iterator[str]:
    selection, visits = cohort.visit_selection, cohort.design.visits
    eyes, group_indices = selection.eye_indices, selection.group_indices
    scan_counts = np.bincount(eyes)
    if scan_counts.max() == 1:
        return
    unit = "eye" if (cohort.scans.get_text_column("eye") != "").all() else "patient"
    order = f", in the order of {format_list(selection.ordered_by)}" if selection.ordered_by else ""
    yield f"The analysis uses {visits.description}{order}; {Parameter.VISITS} chooses first, last or mean."
    if visits is not VisitRule.FIRST:
        masks = (group_indices == index for index in range(len(cohort.design.groups)))
        means = (mask.sum() / len(np.unique(eyes[mask])) for mask in masks)
        counts = format_list(
            f"{mean:.1f} in {name}" for mean, name in zip(means, cohort.design.groups, strict=True)
        )
        yield f"Unequal follow-up can appear as a difference between the groups. Scans per {unit}: {counts}."
    if visits is VisitRule.MEAN:
        return
    first_rows = np.unique(eyes, return_index=True)[1]
    changes_group = np.bincount(eyes, group_indices != group_indices[first_rows][eyes]) > 0
    if change_count := int((changes_group & (np.bincount(eyes, ~selection.selected) > 0)).sum()):
        count_text = format_count(change_count, unit)
        yield f"The group changes in {count_text}; only that of the {visits} visit counts."
    if tie_count := int((np.bincount(eyes, selection.selected) > 1).sum()):
        assumption = "" if unit == "eye" else " No eye is stated, so they are treated as the two eyes."
        yield f"Several scans of one visit are averaged for {format_count(tie_count, unit)}.{assumption}"


def _describe_groups(cohort: Cohort) -> Iterator[str]:
    labels = cohort.scans.get_text_column("group")
    for name, group_mask in zip(cohort.design.groups, cohort.group_masks, strict=True):
        if (count := len(np.unique(cohort.patients.patient_indices[group_mask]))) < SMALL_GROUP_PATIENT_COUNT:
            yield f"{name} has only {format_count(count, 'patient')}, so only large effects are detectable."
        if len(synonyms := labels[group_mask & (np.char.lower(labels) != name.lower())]):
            yield f"Counted as {name}: {format_value_counts(synonyms)}."
    if len(cohort.design.groups) == 2 and cohort.design.trend:
        yield "There is no trend test, because that needs three or more groups."
    elif len(cohort.design.groups) > 2 and not cohort.trend_scores:
        yield f"There is no trend test: the groups have no known order. {Parameter.TREND} declares one."


def _describe_missing_patient_ids(cohort: Cohort) -> Iterator[str]:
    if "patient_id" not in cohort.scans.text_columns:
        yield (
            "The table has no patient_id, so every row counts as a different patient. If it holds "
            "fellow eyes or repeated visits, the p-values are too small: add that column."
        )


def _describe_missing_covariates(cohort: Cohort) -> Iterator[str]:
    for name in (*cohort.scans.resolve_covariates(cohort.design.covariates), "logmar"):
        label = (cohort.scans.list_covariates() | NUMERIC_COLUMNS)[name]
        is_missing = cohort.scans.find_missing_values(name)
        if is_missing.all():
            if name != "logmar":  # The correlations have a note of their own.
                yield f"No scan has a recorded {label}, so nothing is adjusted for it."
        elif is_missing.any():
            affected_tests = "the correlations" if name == "logmar" else "ANCOVA and the correlations"
            counts = cohort.format_group_counts(is_missing)
            yield f"Scans without a recorded {label} ({counts}) are excluded from {affected_tests}."


def _describe_scan_quality(cohort: Cohort) -> Iterator[str]:
    scans = cohort.scans
    for name in scans.find_mixed_acquisition():
        groups = zip(cohort.design.groups, cohort.group_masks, strict=True)
        counts = "; ".join(
            f"in {group}, {format_value_counts(scans.get_text_column(name)[group_mask])}"
            for group, group_mask in groups
        )
        yield (
            f"The scans mix {ACQUISITION_COLUMNS[name]}: {counts}. Findings and q are adjusted for this; "
            "differences and p are not."
        )
    is_corrected = scans.get_text_column("corrected") == "1"
    is_unreviewed = ~is_corrected & (scans.get_text_column("reviewed") != "1")
    for scan_mask, template in (
        (is_corrected & is_unreviewed.any(), "Corrected segmentations ({}) are mixed with unreviewed ones."),
        (
            scans.get_text_column("quality") == QualityVerdict.CAUTION,
            "Scans whose quality check advises caution ({}) are used.",
        ),
        (
            scans.get_text_column("grid_on_fovea") == "0",
            "Scans whose grid may not lie on the fovea ({}) are used.",
        ),
        (
            np.isnan(scans.values).sum(axis=1) > 0,
            "Some scans lack some sectors ({}). Each measurement is tested in the scans that have it.",
        ),
    ):
        if scan_mask.any():
            yield template.format(cohort.format_group_counts(scan_mask))


def _describe_sparse_measures(cohort: Cohort) -> Iterator[str]:
    columns = zip(cohort.scans.measures, cohort.scans.values.T, strict=True)
    if sparse := [m for m, column in columns if (column == 0).sum() > (column > 0).sum() > 0]:
        names = format_list(sparse, 4)
        yield f"Most scans have zero for {names}, so a few eyes determine the means and intervals."
