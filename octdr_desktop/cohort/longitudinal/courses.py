"""Arranges the scans as one course of visits for each eye, with a reason for each excluded scan."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from octdr_desktop.cohort.longitudinal.design import BaselineRule, LongitudinalDesign
from octdr_desktop.cohort.longitudinal.scan_days import read_scan_days
from octdr_desktop.cohort.longitudinal.treatment_days import EyeTreatments, read_treatment_days
from octdr_desktop.cohort.statistics.groups import (
    NO_GROUP,
    assign_groups,
    complete_group_labels,
    resolve_groups,
)
from octdr_desktop.cohort.statistics.scan_table import (
    ScanTable,
    StatisticsError,
    Strings,
    format_value_counts,
)
from octdr_desktop.cohort.statistics.selection import find_duplicate_rows, require_distinct_patients
from octdr_desktop.domain import Eye
from octdr_desktop.domain.arrays import Floats, Integers, Mask
from octdr_desktop.domain.parameters import Parameter
from octdr_desktop.measurement import QualityVerdict
from octdr_desktop.util.text import format_count

POOLED_GROUP = "All eyes"
NOT_INCLUDED = -1


@dataclass(frozen=True, eq=False)
class EyeCourses:
    """The included eyes, ordered by patient, and their visits, ordered by eye and day.

    A visit is one eye's usable scans of one day. An eye's first visit is its baseline.
    """

    source: ScanTable
    time_heading: str
    groups: tuple[str, ...]
    # One entry for each scan of `source`
    exclusion_reasons: Strings
    """Empty if the scan is included."""
    scan_visits: Integers
    """`NOT_INCLUDED` if the scan is excluded."""
    scan_eyes: Integers
    """Also set for an excluded scan of an included eye."""
    has_known_eye: Mask
    scan_days: Floats
    """From the eye's baseline event."""
    # One entry for each visit
    visit_eyes: Integers
    visit_days: Floats
    """From the eye's baseline event; at most 0 for the baseline visit."""
    # One entry for each eye
    eye_patients: Integers
    eye_groups: Integers
    injection_days: tuple[Floats, ...]
    """From the eye's baseline event."""
    notices: tuple[str, ...]

    @property
    def eye_count(self) -> int:
        return len(self.eye_patients)

    @cached_property
    def baseline_visits(self) -> Integers:
        return np.searchsorted(self.visit_eyes, np.arange(self.eye_count))

    @cached_property
    def visit_rows(self) -> Integers:
        """Each visit's first scan in `source`."""
        visits, rows = np.unique(self.scan_visits, return_index=True)
        return rows[visits != NOT_INCLUDED]

    @cached_property
    def last_visits(self) -> Integers:
        return np.asarray(np.append(self.baseline_visits[1:], len(self.visit_eyes)) - 1)

    @cached_property
    def group_masks(self) -> Mask:
        """`(group, eye)`."""
        masks: Mask = self.eye_groups == np.arange(len(self.groups))[:, None]
        return masks

    def count_patients(self, eye_mask: Mask) -> int:
        return len(np.unique(self.eye_patients[eye_mask]))

    def average_by_visit(self, scan_values: Floats) -> Floats:
        """Return each visit's mean of its scans' values, ignoring NaN."""
        has_value: Mask = (self.scan_visits != NOT_INCLUDED) & np.isfinite(scan_values)
        visits, visit_count = self.scan_visits[has_value], len(self.visit_eyes)
        with np.errstate(invalid="ignore"):
            means: Floats = np.bincount(visits, scan_values[has_value], visit_count) / np.bincount(
                visits, minlength=visit_count
            )
        return means

    def get_baseline_values(self, scan_values: Floats) -> Floats:
        """Return each eye's value at baseline or, if it has none, the one recorded nearest to that day."""
        rows = np.flatnonzero((self.scan_eyes != NOT_INCLUDED) & np.isfinite(scan_values + self.scan_days))
        distances = np.abs(self.scan_days[rows] - self.visit_days[self.baseline_visits][self.scan_eyes[rows]])
        rows = rows[np.argsort(distances, kind="stable")]
        eyes, first_indices = np.unique(self.scan_eyes[rows], return_index=True)
        values = np.full(self.eye_count, np.nan)
        values[eyes] = scan_values[rows[first_indices]]
        return values


def build_courses(source: ScanTable, design: LongitudinalDesign) -> EyeCourses:
    """Raise `StatisticsError` if no eye, or no eye of a group that `design` names, is included."""
    if not len(source):
        raise StatisticsError("The library has no scans", "Add some with `octdr import`")
    if "patient_id" not in source.text_columns:
        raise StatisticsError("No column identifies the patient", "Add a column patient_id", source.path)
    time_heading, days = read_scan_days(source)
    patients, eyes = _index_eyes(source)
    masks, texts = zip(*_iter_scan_exclusions(source, design, time_heading, days, eyes), strict=True)
    reasons = np.select(masks, texts, "").astype(object)
    require_distinct_patients(source.select_rows(reasons == ""))
    treatments = read_treatment_days(source, time_heading, days, eyes)
    origins, baseline_days = _find_baselines(source, design, days, eyes, reasons, treatments.eyes)
    notices = [*treatments.notices, *_describe_late_baselines(design, days, eyes, reasons, baseline_days)]
    groups, eye_groups = _assign_eye_groups(source, design, days, eyes, baseline_days, reasons, notices)
    _require_scans(source, reasons, "No scan can be analysed")

    is_included: Mask = reasons == ""
    included_eyes, first_rows = np.unique(eyes[is_included], return_index=True)
    scan_eyes = np.where(np.isin(eyes, included_eyes), np.searchsorted(included_eyes, eyes), NOT_INCLUDED)
    scan_days = np.where(scan_eyes == NOT_INCLUDED, np.nan, days - origins[eyes])
    distinct_days, day_indices = np.unique(scan_days[is_included], return_inverse=True)
    visit_keys, visit_indices = np.unique(
        scan_eyes[is_included] * len(distinct_days) + day_indices, return_inverse=True
    )
    scan_visits = np.full(len(source), NOT_INCLUDED)
    scan_visits[is_included] = visit_indices
    return EyeCourses(
        source=source,
        time_heading=time_heading,
        groups=groups,
        exclusion_reasons=reasons.astype(str),
        scan_visits=scan_visits,
        scan_eyes=scan_eyes,
        has_known_eye=eyes != NOT_INCLUDED,
        scan_days=scan_days,
        visit_eyes=visit_keys // len(distinct_days),
        visit_days=distinct_days[visit_keys % len(distinct_days)],
        eye_patients=np.unique(patients[is_included][first_rows], return_inverse=True)[1],
        eye_groups=eye_groups[included_eyes],
        injection_days=tuple(
            np.array(treatments.eyes[eye].injection_days, float) - origins[eye] for eye in included_eyes
        ),
        notices=tuple(notices),
    )


def _index_eyes(scans: ScanTable) -> tuple[Integers, Integers]:
    """Return each scan's patient and eye index. A patient without any laterality has one eye."""
    patient_ids, lateralities = map(scans.get_text_column, ("patient_id", "eye"))
    patients = np.unique(patient_ids, return_inverse=True)[1]
    has_laterality: Mask = np.bincount(patients, lateralities != "")[patients] > 0
    is_known: Mask = (patient_ids != "") & ((lateralities != "") | ~has_laterality)
    eyes = np.full(len(scans), NOT_INCLUDED)
    eyes[is_known] = np.unique((2 * patients + (lateralities == Eye.OS))[is_known], return_inverse=True)[1]
    return patients, eyes


def _iter_scan_exclusions(
    scans: ScanTable, design: LongitudinalDesign, time_heading: str, days: Floats, eyes: Integers
) -> Iterator[tuple[Mask, str]]:
    """Yield `(scan mask, reason)` in order of precedence."""
    quality = scans.get_text_column("quality")
    yield find_duplicate_rows(scans), "repeats an earlier row"
    yield scans.get_text_column("patient_id") == "", "no patient id"
    yield eyes == NOT_INCLUDED, "the eye is not stated"
    yield ~np.isfinite(days), f"no readable time in {time_heading}"
    yield quality == QualityVerdict.UNUSABLE, "failed the quality check"
    yield ~np.isfinite(scans.values).any(axis=1), "no sector was measured"
    if design.good_only:
        yield quality != QualityVerdict.GOOD, "quality is not good"
    if design.model:
        yield scans.get_text_column("model") != design.model, f"not measured by the model {design.model}"


def _find_baselines(
    scans: ScanTable,
    design: LongitudinalDesign,
    days: Floats,
    eyes: Integers,
    reasons: Strings,
    treatments: tuple[EyeTreatments, ...],
) -> tuple[Floats, Floats]:
    """Return each eye's day of the baseline event and of the baseline scan. Adds to `reasons`."""
    _require_scans(scans, reasons, "No scan can be analysed")
    is_usable: Mask = reasons == ""
    baseline_days = np.full(len(treatments), np.nan)
    if design.baseline is BaselineRule.FIRST_SCAN:
        np.fmin.at(baseline_days, eyes[is_usable], days[is_usable])
        return baseline_days, baseline_days
    origins = np.array([min(eye.all_days, default=np.nan) for eye in treatments], float)
    if np.isnan(origins).all():
        raise StatisticsError(
            "No treatment is recorded",
            f"Record the treatments, or use {Parameter.BASELINE} {BaselineRule.FIRST_SCAN}",
            scans.path,
        )
    is_candidate: Mask = is_usable & (days <= origins[eyes]) & (days >= origins[eyes] - design.baseline_days)
    np.fmax.at(baseline_days, eyes[is_candidate], days[is_candidate])
    limit = format_count(design.baseline_days, "day")
    _exclude_scans(reasons, np.isnan(origins)[eyes], "the eye has no recorded treatment")
    _exclude_scans(
        reasons,
        np.isnan(baseline_days)[eyes],
        f"the eye has no usable scan up to {limit} before its first treatment",
    )
    _exclude_scans(reasons, days < baseline_days[eyes], "before the baseline scan")
    return origins, baseline_days


def _describe_late_baselines(
    design: LongitudinalDesign, days: Floats, eyes: Integers, reasons: Strings, baseline_days: Floats
) -> Iterator[str]:
    is_earlier: Mask = (eyes != NOT_INCLUDED) & (reasons != "") & (days < baseline_days[eyes])
    if design.baseline is BaselineRule.FIRST_SCAN and (eye_count := len(np.unique(eyes[is_earlier]))):
        yield (
            f"The first scan of {format_count(eye_count, 'eye')} is excluded, so a later scan is the "
            "baseline."
        )


def _assign_eye_groups(
    scans: ScanTable,
    design: LongitudinalDesign,
    days: Floats,
    eyes: Integers,
    baseline_days: Floats,
    reasons: Strings,
    notices: list[str],
) -> tuple[tuple[str, ...], Integers]:
    """Return the group names, and each eye's group index. Adds to `reasons` and `notices`."""
    scans = complete_group_labels(scans, design.groups)
    labels, name = scans.get_text_column("group"), scans.grouped_by
    is_ungrouped = not design.groups and name == "diagnosis" and not (labels != "").any()
    if design.pooled or is_ungrouped:
        if not design.pooled:
            notices.append(
                f"No diagnosis is recorded, so the eyes are one group; {Parameter.BY} names a group column."
            )
        return (POOLED_GROUP,), np.zeros(len(baseline_days), int)

    # The latest label up to baseline or, if there is none, the earliest later one.
    offsets: Floats = days - baseline_days[eyes]
    rows = np.flatnonzero((labels != "") & (eyes != NOT_INCLUDED) & np.isfinite(offsets))
    rows = rows[np.lexsort((np.abs(offsets[rows]), offsets[rows] > 0))]
    labelled_eyes, first_indices = np.unique(eyes[rows], return_index=True)
    label_rows = np.full(len(baseline_days), NOT_INCLUDED)
    label_rows[labelled_eyes] = rows[first_indices]
    has_label: Mask = label_rows[eyes] != NOT_INCLUDED
    _exclude_scans(reasons, ~has_label, f"no {name} recorded")
    eye_labels = np.where(has_label, labels[label_rows[eyes]], "")
    labelled = replace(scans, text_columns={"group": eye_labels})
    groups = resolve_groups(labelled, design.groups)
    scan_groups = assign_groups(labelled, groups)

    is_different: Mask = (
        has_label & (labels != "") & (assign_groups(scans, groups) != scan_groups) & (reasons == "")
    )
    is_conflict: Mask = is_different & (days == days[label_rows[eyes]])
    _exclude_scans(reasons, np.isin(eyes, eyes[is_conflict]), f"the eye has two values of {name} at baseline")
    for label in np.unique(eye_labels[scan_groups == NO_GROUP]).tolist():
        _exclude_scans(reasons, eye_labels == label, f"{name} at baseline is {label}")
    is_included: Mask = reasons == ""
    if change_count := len(np.unique(eyes[is_different & is_included])):
        notices.append(f"The {name} changes in {format_count(change_count, 'eye')}; that at baseline counts.")
    if late_count := len(np.unique(eyes[is_included & (offsets[label_rows[eyes]] > 0)])):
        notices.append(f"The {name} of {format_count(late_count, 'eye')} was first recorded after baseline.")
    for group_index, group in enumerate(design.groups):
        _require_scans(scans, reasons[scan_groups == group_index], f"Every {group} scan is excluded")
    present = np.unique(scan_groups[is_included])
    eye_groups = np.full(len(baseline_days), NO_GROUP)
    eye_groups[eyes[is_included]] = np.searchsorted(present, scan_groups[is_included])
    return tuple(groups[index] for index in present), eye_groups


def _exclude_scans(reasons: Strings, scan_mask: Mask, reason: str) -> None:
    reasons[scan_mask & (reasons == "")] = reason


def _require_scans(scans: ScanTable, reasons: Strings, cause: str) -> None:
    if (reasons != "").all():
        raise StatisticsError(
            f"{cause}: {format_value_counts(reasons)}", "Choose other groups or options", scans.path
        )
