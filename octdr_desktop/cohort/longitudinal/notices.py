"""Notices that count every scan, eye and window that an analysis of change omits, with the reason."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from octdr_desktop.cohort.longitudinal.courses import NOT_INCLUDED, EyeCourses
from octdr_desktop.cohort.longitudinal.design import LongitudinalDesign, ResponderRule
from octdr_desktop.cohort.longitudinal.outcomes import ACUITY, format_measure_name
from octdr_desktop.cohort.longitudinal.results import DryCentreResult, MeasureChange, ResponderResult
from octdr_desktop.cohort.longitudinal.windows import Window, find_window_indices
from octdr_desktop.cohort.statistics.notices import SMALL_GROUP_PATIENT_COUNT
from octdr_desktop.cohort.statistics.scan_table import ScanTable, Strings, format_value_counts
from octdr_desktop.cohort.statistics.visit_times import DAYS_COLUMN
from octdr_desktop.domain.arrays import Mask
from octdr_desktop.domain.parameters import Parameter
from octdr_desktop.measurement import QualityVerdict
from octdr_desktop.measurement.progression import MAX_CHART_LOGMAR
from octdr_desktop.util.text import format_count, format_list

_MAX_VISIT_INTERVAL_RATIO = 1.25


def find_omission_reasons(
    courses: EyeCourses, windows: Sequence[Window], results: Sequence[MeasureChange]
) -> Strings:
    """Return, for each scan, why it is in no window of any of `results`."""
    visit_count = len(courses.visit_eyes)
    is_selected = np.isin(np.arange(visit_count), [result.selected_visits for result in results])
    is_candidate = np.zeros(visit_count, bool)
    for result in results:
        has_value: Mask = np.isfinite(result.visit_values)
        is_candidate |= has_value & has_value[courses.baseline_visits][courses.visit_eyes]
    visit_reasons = np.select(
        [is_selected, find_window_indices(windows, courses.visit_days) == NOT_INCLUDED, is_candidate],
        ["", "outside every window", "another visit is nearer the window's target"],
        "no analysed measure both at baseline and at this visit",
    )
    return np.where(
        courses.scan_visits == NOT_INCLUDED, courses.exclusion_reasons, visit_reasons[courses.scan_visits]
    )


def iter_cohort_notices(
    courses: EyeCourses, windows: Sequence[Window], omission_reasons: Strings
) -> Iterator[str]:
    scans, is_included = courses.source, courses.scan_visits != NOT_INCLUDED
    yield from scans.notices
    if courses.time_heading != DAYS_COLUMN:
        yield f"Time is taken from the column '{courses.time_heading}'."
    if not is_included.all():
        reasons = format_value_counts(courses.exclusion_reasons[~is_included], max_count=99)
        yield f"{(~is_included).sum():,} of {format_count(len(scans), 'scan')} excluded: {reasons}."
    if len(eye_reasons := _list_excluded_eye_reasons(courses)):
        yield (
            f"That excludes {format_count(len(eye_reasons), 'eye')} entirely: "
            f"{format_value_counts(eye_reasons, max_count=99)}."
        )
    if len(unused := omission_reasons[is_included & (omission_reasons != "")]):
        yield (
            f"The results by window omit {format_count(len(unused), 'further scan')}: "
            f"{format_value_counts(unused)}. The time to a dry centre and the individual courses use every "
            "visit."
        )
    yield from courses.notices
    if repeat_count := int((np.bincount(courses.scan_visits[is_included]) > 1).sum()):
        yield f"Several scans of one eye on one day are averaged at {format_count(repeat_count, 'visit')}."
    if (is_included & (scans.get_text_column("eye") == "")).any():
        yield "Where no eye is stated, a patient's scans are treated as one eye."
    if single_count := int((courses.baseline_visits == courses.last_visits).sum()):
        yield f"There is no scan after baseline for {format_count(single_count, 'eye')}."
    occupied = set(find_window_indices(windows, courses.visit_days).tolist())
    if empty := [window.description for index, window in enumerate(windows) if index not in occupied]:
        yield f"No visit falls into {format_list(empty, 99)}."
    for name, in_group in zip(courses.groups, courses.group_masks, strict=True):
        if (count := courses.count_patients(in_group)) < SMALL_GROUP_PATIENT_COUNT:
            yield f"{name}: only {format_count(count, 'patient')}, so only large effects are detectable."
    for mask, description in (
        (scans.get_text_column("quality") == QualityVerdict.CAUTION, "whose quality check advises caution"),
        (scans.get_text_column("grid_on_fovea") == "0", "whose grid may not lie on the fovea"),
    ):
        if count := int((mask & is_included).sum()):
            yield f"Scans {description} ({count:,}) are used."
    if count := int((is_included & (scans.get_numeric_column("logmar") > MAX_CHART_LOGMAR)).sum()):
        yield f"Acuities below the chart ({count:,}) count as 0 letters."


def iter_result_notices(
    scans: ScanTable, design: LongitudinalDesign, results: Sequence[MeasureChange]
) -> Iterator[str]:
    """Yield each distinct note once, with its measures."""
    modelled = {result.measure for result in results}
    if not design.layers and (other_count := len(set(scans.measures) - modelled)):
        yield (
            f"Not modelled by default: {format_count(other_count, 'other measurement')}; {Parameter.LAYERS} "
            "selects them."
        )
    if ACUITY not in modelled:
        yield "No scan has a recorded acuity."
    measures_by_note = defaultdict(list)
    for result in results:
        tests = {"group by time": result.group_by_time, "time": result.time}
        if len(result.changes) == 1:
            del tests["group by time"]
        test_notes = defaultdict(list)
        for name, test in tests.items():
            test_notes[test.note].append(name)
        test_texts = (
            f"Test of {' and of '.join(names)}: {note[0].lower()}{note[1:]}"
            for note, names in test_notes.items()
            if note
        )
        for note in (*result.notes, *test_texts):
            measures_by_note[note].append(format_measure_name(result.measure))
    for note, measures in measures_by_note.items():
        scope = "every measurement" if len(measures) == len(results) > 1 else format_list(measures, 12)
        yield f"{note}. This applies to {scope}."


def iter_endpoint_notices(
    courses: EyeCourses,
    responders: Mapping[ResponderRule, ResponderResult | None],
    dry_centre: DryCentreResult | None,
) -> Iterator[str]:
    for rule, result in responders.items():
        if result is None:
            yield (
                f"Responders with {rule.description} are not counted: no eye has that value at baseline and "
                "later."
            )
    if dry_centre is None:
        yield (
            "The time to a dry centre is not calculated. It needs the column oedema_status, Fluid_CS_nl or "
            f"Retina_CS_um, or a CST and {Parameter.DRY_BELOW_UM}."
        )
        return
    if counts := dry_centre.excluded_eye_counts:
        reasons = format_list(f"{reason} ({count:,})" for reason, count in counts.items())
        yield f"The time to a dry centre excludes {format_count(sum(counts.values()), 'eye')}: {reasons}."
    if dry_centre.unassessable_visit_count:
        visits = format_count(dry_centre.unassessable_visit_count, "follow-up visit")
        yield f"The time to a dry centre skips {visits} at which the centre is not assessable."
    if dry_centre.test.note and len(courses.groups) > 1:
        yield f"Time to a dry centre: {dry_centre.test.note[0].lower()}{dry_centre.test.note[1:]}."
    # Later visits are not compared, because their days depend on the length of the follow-up.
    is_first_follow_up: Mask = (
        np.arange(len(courses.visit_days)) == courses.baseline_visits[courses.visit_eyes] + 1
    )
    medians = {
        name: float(np.median(courses.visit_days[mask]))
        for name, in_group in zip(courses.groups, courses.group_masks, strict=True)
        if (mask := is_first_follow_up & in_group[courses.visit_eyes]).any()
    }
    if max(medians.values()) > _MAX_VISIT_INTERVAL_RATIO * min(medians.values()):
        texts = format_list(f"{days:.0f} in {name}" for name, days in medians.items())
        yield (
            "A dry centre is seen sooner in a group that is scanned more often. Median day of the first "
            f"follow-up: {texts}."
        )


def _list_excluded_eye_reasons(courses: EyeCourses) -> Strings:
    """Return the reason of the last scan of each identified eye that has no included scan."""
    patient_ids, lateralities = map(courses.source.get_text_column, ("patient_id", "eye"))
    rows = np.flatnonzero((courses.scan_eyes == NOT_INCLUDED) & courses.has_known_eye)
    last_rows = {(patient_ids[row], lateralities[row]): row for row in rows}
    return courses.exclusion_reasons[list(last_rows.values())]
