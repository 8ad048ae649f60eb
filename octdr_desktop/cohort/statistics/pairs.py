"""Selects example pairs for the figures: one eye from each group, matched by sex, laterality and age."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from octdr_desktop.cohort.statistics.selection import Cohort
from octdr_desktop.domain import Eye
from octdr_desktop.domain.arrays import Floats, Integers, Mask
from octdr_desktop.measurement import QualityVerdict

MAX_AGE_GAP_YEARS = 5
_UNKNOWN_GAP_YEARS = 50


@dataclass(frozen=True)
class MatchedPair:
    eye: Eye
    sex: str
    rows: tuple[int, int]
    """Indices into `Cohort.scans`: the first group's scan, then the second's."""


def find_matched_pairs(cohort: Cohort) -> tuple[MatchedPair, ...]:
    """Return the closest pair for each sex and eye. The measured values do not affect the selection."""
    scans, pairs = cohort.scans, []
    sexes = sorted(set(scans.get_text_column("sex").tolist()) - {""})
    for sex, eye in product(sexes, Eye):
        is_eligible = (
            (scans.get_text_column("sex") == sex)
            & (scans.get_text_column("eye") == eye)
            & np.isfinite(scans.get_numeric_column("age"))
        )
        if rows := _find_closest_pair(cohort, is_eligible):
            pairs.append(MatchedPair(eye, sex, rows))
    return tuple(pairs)


def _find_closest_pair(cohort: Cohort, is_eligible: Mask) -> tuple[int, int] | None:
    """Rank pairs by quality penalty, then by the gap in completed years of age, then in diabetes duration."""
    scans, patients = cohort.scans, cohort.patients.patient_indices
    ages: Floats = np.floor(scans.get_numeric_column("age"))
    diabetes_years = scans.get_numeric_column("diabetes_years")
    methods: Integers = np.unique(scans.get_text_column("method"), return_inverse=True)[1]
    is_mostly_missing: Mask = np.isnan(scans.values).mean(axis=1) > 0.5
    penalties = 2 * is_mostly_missing + (scans.get_text_column("quality") == QualityVerdict.CAUTION)

    def select_candidates(group_mask: Mask) -> Integers:
        """Return the row with the lowest penalty for each patient and age."""
        rows = np.flatnonzero(is_eligible & group_mask)
        rows = rows[np.argsort(penalties[rows], kind="stable")]
        _, indices = np.unique(np.column_stack([patients[rows], ages[rows]]), axis=0, return_index=True)
        return np.asarray(rows[indices])

    first_rows, second_rows = map(select_candidates, cohort.group_masks)
    best_pairs = []
    for age in np.unique(ages[first_rows]):
        first = first_rows[ages[first_rows] == age][:, None]
        second = second_rows[np.abs(ages[second_rows] - age) <= MAX_AGE_GAP_YEARS]
        age_gaps: Floats = np.abs(ages[second] - age)
        duration_gaps: Floats = np.abs(diabetes_years[first] - diabetes_years[second])
        duration_gaps = np.nan_to_num(duration_gaps, nan=_UNKNOWN_GAP_YEARS)
        cost: Floats = (penalties[first] + penalties[second]) * 1e6 + age_gaps * 1e3 + duration_gaps
        cost[(patients[first] == patients[second]) | (methods[first] != methods[second])] = np.inf
        if np.isfinite(cost).any():
            first_index, second_index = np.unravel_index(cost.argmin(), cost.shape)
            pair_rows = int(first[first_index, 0]), int(second[second_index])
            best_pairs.append((cost[first_index, second_index], pair_rows))
    return min(best_pairs)[1] if best_pairs else None
