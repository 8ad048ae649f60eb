"""Descriptive statistics and demographics of each group. A patient counts once per group."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from octdr_desktop.cohort.statistics.group_tests import run_group_tests
from octdr_desktop.cohort.statistics.inference import (
    EffectEstimate,
    PatientSample,
    compute_chi_square_p,
    compute_fisher_exact_p,
)
from octdr_desktop.cohort.statistics.measures import OutcomeMeasure
from octdr_desktop.cohort.statistics.robustness_checks import compare_means
from octdr_desktop.cohort.statistics.scan_table import NUMERIC_COLUMNS
from octdr_desktop.cohort.statistics.selection import Cohort
from octdr_desktop.domain.arrays import Floats, Integers

PERCENTILES = (5, 25, 50, 75, 95)


@dataclass(frozen=True)
class SummaryStatistics:
    patient_count: int = 0
    mean: float = math.nan
    sd: float = math.nan
    percentiles: tuple[float, ...] = (math.nan,) * len(PERCENTILES)


GroupSummaries = tuple[SummaryStatistics, ...]
GroupCounts = tuple[int, ...]


@dataclass(frozen=True)
class Demographics:
    """Each tuple holds a value for each group."""

    patient_counts: GroupCounts
    eye_counts: GroupCounts | None
    """None if any scan's eye is unknown."""
    scan_counts: GroupCounts
    shared_patient_count: int
    """Patients with an eye or a visit in more than one group."""
    summaries: Mapping[str, GroupSummaries]
    """By the keys of `NUMERIC_COLUMNS`."""
    sex_counts: Mapping[str, GroupCounts]
    """Patient counts by sex; the key is empty for an unknown sex."""
    p_values: Mapping[str, float]
    """Welch's p for each of `summaries`. For `sex`, among the patients in only one group: Fisher's p, or
    Pearson's for more than two groups."""
    estimates: Mapping[str, EffectEstimate]
    """Welch's test for each of `summaries`; its `p_cautious` decides the significance mark."""


def summarize_groups(cohort: Cohort, values: Floats) -> list[GroupSummaries]:
    """Summarize each column of `values`, which is `(scan, measure)`, over the patients of each group."""
    summaries: dict[int, GroupSummaries] = {}
    for indices, sample, _ in cohort.patients.iter_samples(values):
        columns = (
            _summarize_columns(sample.values[sample.group_indices == group_index])
            for group_index in range(len(cohort.design.groups))
        )
        summaries |= dict(zip(indices, zip(*columns, strict=True), strict=True))
    return [summaries[index] for index in range(values.shape[1])]


@dataclass(frozen=True, eq=False)
class PatientValues:
    """The values that `summarize_groups` summarizes: one for each patient in each group."""

    values: Floats
    group_indices: Integers
    scan_indices: Integers
    """Into `Cohort.scans`: the first of the scans that each value averages."""
    scan_counts: Integers


def list_patient_values(cohort: Cohort, measure: OutcomeMeasure) -> PatientValues:
    column: Floats = cohort.scans.values[:, [cohort.scans.measures.index(measure)]]
    ((_, sample, scan_indices),) = cohort.patients.iter_samples(column)
    keys = cohort.patients.row_keys
    _, starts, counts = np.unique(keys[scan_indices], return_index=True, return_counts=True)
    return PatientValues(sample.values[:, 0], sample.group_indices, scan_indices[starts], counts)


def _summarize_columns(values: Floats) -> list[SummaryStatistics]:
    patient_count, column_count = values.shape
    if not patient_count:
        return [SummaryStatistics()] * column_count
    sd = values.std(axis=0, ddof=1) if patient_count > 1 else np.full(column_count, np.nan)
    rows = np.vstack([values.mean(axis=0), sd, np.percentile(values, PERCENTILES, axis=0)]).T.tolist()
    return [
        SummaryStatistics(patient_count, mean, column_sd, tuple(percentiles))
        for mean, column_sd, *percentiles in rows
    ]


def compute_demographics(cohort: Cohort) -> Demographics:
    scans, patients, groups = cohort.scans, cohort.patients, cohort.design.groups

    def compare_groups(sample: PatientSample) -> list[EffectEstimate]:
        sample = replace(sample, acquisition={})
        if len(groups) == 2:
            return compare_means(sample)
        return [tests.overall for tests in run_group_tests(sample, groups, None)]

    clinical_values = np.column_stack([scans.get_numeric_column(name) for name in NUMERIC_COLUMNS])
    estimates = dict(zip(NUMERIC_COLUMNS, patients.run_test(compare_groups, clinical_values), strict=True))
    p_values = {name: estimate.p for name, estimate in estimates.items()}

    group_ids = [set(patients.patient_indices[mask].tolist()) for mask in cohort.group_masks]
    shared_ids = {patient for patient, count in Counter(chain(*group_ids)).items() if count > 1}
    scan_sexes = zip(patients.patient_indices.tolist(), scans.get_text_column("sex").tolist(), strict=True)
    sex_by_patient = {patient_index: sex for patient_index, sex in scan_sexes if sex}
    p_values["sex"] = _compare_sexes(_count_sexes(sex_by_patient, [ids - shared_ids for ids in group_ids]))
    eye_counts = tuple(len(np.unique(patients.eye_keys[mask])) for mask in cohort.group_masks)
    return Demographics(
        patient_counts=tuple(map(len, group_ids)),
        eye_counts=eye_counts if (scans.get_text_column("eye") != "").all() else None,
        scan_counts=tuple(int(mask.sum()) for mask in cohort.group_masks),
        shared_patient_count=len(shared_ids),
        summaries=dict(zip(NUMERIC_COLUMNS, summarize_groups(cohort, clinical_values), strict=True)),
        sex_counts=_count_sexes(sex_by_patient, group_ids),
        p_values=p_values,
        estimates=estimates,
    )


def _count_sexes(sex_by_patient: Mapping[int, str], groups: Sequence[set[int]]) -> dict[str, GroupCounts]:
    """Count each group's patients by sex. The key is empty for an unknown sex, if any patient has one."""
    counters = [Counter(sex_by_patient.get(patient, "") for patient in group) for group in groups]
    sexes = (*sorted(set(sex_by_patient.values())), "")
    counts = {sex: tuple(counter[sex] for counter in counters) for sex in sexes}
    return {sex: group_counts for sex, group_counts in counts.items() if sex or any(group_counts)}


def _compare_sexes(sex_counts: Mapping[str, GroupCounts]) -> float:
    table: Integers = np.array([counts for sex, counts in sex_counts.items() if sex])
    if len(table) != 2 or not table.sum(axis=0).all():
        return math.nan
    if table.shape[1] == 2:
        return compute_fisher_exact_p(table)
    return compute_chi_square_p(table) if table.sum(axis=1).all() else math.nan
