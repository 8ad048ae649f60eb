"""Names, orders and assigns the groups of an analysis, accepting any supported notation of a DR grade."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from octdr_desktop.cohort.statistics.scan_table import ScanTable, StatisticsError
from octdr_desktop.domain.arrays import Integers
from octdr_desktop.domain.parameters import Parameter
from octdr_desktop.library.clinical.cell_parsers import DrGrade, is_qualifier_only, parse_grade
from octdr_desktop.library.clinical.column_mapping import ClinicalField, parse_heading
from octdr_desktop.library.records import Diagnosis, NpdrSeverity
from octdr_desktop.readers.tables import CellError
from octdr_desktop.util.text import format_count, format_list

NO_GROUP = -1
DEFAULT_GROUPS = ("NPDR", "PDR")
MAX_GROUP_COUNT = 12
_CLINICAL_GROUP_COLUMNS = ("diagnosis", "severity", "treatments", "dme")
_UNGRADED_NPDR: DrGrade = Diagnosis.NPDR, None
_GRADE_ORDER: tuple[DrGrade, ...] = (
    (Diagnosis.NO_DR, None),
    _UNGRADED_NPDR,
    *((Diagnosis.NPDR, severity) for severity in NpdrSeverity),
    (Diagnosis.PDR, None),
)
_NUMBER_PATTERN = re.compile(r"((?:^-)?\d+(?:\.\d+)?)")


def count_available_groups(scans: ScanTable) -> dict[str, int]:
    """Return the scan count of each valid name for `Design.groups`, by DR grade or else in natural order."""
    field = _get_group_field(scans)
    counts: Counter[str] = Counter()
    spellings: dict[str | DrGrade, str] = {}
    for label, count in Counter(complete_group_labels(scans).get_text_column("group").tolist()).items():
        grade = _parse_group_grade(field, label)
        if name := str(grade[0] or label) if field is ClinicalField.DIAGNOSIS else label:
            key = grade if field is ClinicalField.SEVERITY and grade[0] else name.casefold()
            counts[spellings.setdefault(key, name)] += count
    return dict(sorted(counts.items(), key=lambda item: _get_sort_key(field, item[0])))


def resolve_groups(scans: ScanTable, groups: Sequence[str] = ()) -> tuple[str, ...]:
    """Return `groups` or, if it is empty, every group of `scans`.

    Among grades of severity, NPDR without a grade is no group, because it has no position in their order.
    """
    if groups:
        return tuple(groups)
    _require_group_column(scans)
    field = _get_group_field(scans)
    grades = {name: _parse_group_grade(field, name) for name in count_available_groups(scans)}
    if len(grades) > MAX_GROUP_COUNT:
        raise StatisticsError(
            f"The {scans.grouped_by} has {len(grades):,} different values",
            f"Name at most {MAX_GROUP_COUNT} groups, or another column with {Parameter.BY}",
            scans.path,
        )
    has_severities = any(severity for _, severity in grades.values())
    return tuple(name for name, grade in grades.items() if not (has_severities and grade == _UNGRADED_NPDR))


def choose_default_groups(scans: ScanTable) -> tuple[str, ...]:
    """Return NPDR and PDR if `scans` are grouped by diagnosis or have both groups; otherwise every group."""
    available = {name.casefold() for name in count_available_groups(scans)}
    has_default_groups = all(name.casefold() in available for name in DEFAULT_GROUPS)
    return DEFAULT_GROUPS if has_default_groups or scans.grouped_by == "diagnosis" else resolve_groups(scans)


def rank_by_severity(scans: ScanTable, groups: Sequence[str]) -> tuple[int, ...] | None:
    """Return each group's rank, from 0, if `groups` are distinct DR grades or codes of them; else None."""
    field = _get_group_field(scans)
    grades = [_parse_group_grade(field, name) for name in groups]
    is_coded = field is not None and all(name.isdigit() for name in groups)
    is_overlapping = _UNGRADED_NPDR in grades and any(severity for _, severity in grades)
    is_graded = all(diagnosis for diagnosis, _ in grades) and len(set(grades)) == len(grades)
    if not is_coded and (is_overlapping or not is_graded):
        return None
    ascending = sorted(groups, key=lambda name: _get_sort_key(field, name))
    return tuple(ascending.index(name) for name in groups)


def complete_group_labels(scans: ScanTable, groups: Sequence[str] = ()) -> ScanTable:
    """Combine the columns `diagnosis` and `severity` in the column `group`, where the groups need both.

    Grouped by severity, no DR and PDR are the ends of the scale. Grouped by diagnosis, NPDR becomes
    `mild NPDR` and so on if one of `groups` names a severity.
    """
    field = _get_group_field(scans)
    if field is ClinicalField.SEVERITY:
        other_column = "diagnosis"
    elif any(_parse_group_grade(field, name)[1] for name in groups):
        other_column = "severity"
    else:
        return scans
    if not {"group", other_column} <= scans.text_columns.keys():
        return scans

    def complete_label(label: str, other_label: str) -> str:
        diagnosis, severity = _parse_group_grade(field, other_label)
        if field is ClinicalField.SEVERITY:
            is_scale_end = diagnosis in (Diagnosis.NO_DR, Diagnosis.PDR)
            if not label and (severity or is_scale_end):
                return str(severity or diagnosis)
            return str(diagnosis) if diagnosis is Diagnosis.PDR and is_qualifier_only(label) else label
        is_ungraded = _parse_group_grade(field, label) == _UNGRADED_NPDR
        return f"{severity} {Diagnosis.NPDR}" if severity and is_ungraded else label

    rows = list(zip(*(scans.text_columns[name].tolist() for name in ("group", other_column)), strict=True))
    labels = {row: complete_label(*row) for row in set(rows)}
    column = np.array([labels[row] for row in rows], str)
    return replace(scans, text_columns={**scans.text_columns, "group": column})


def assign_groups(scans: ScanTable, groups: Sequence[str]) -> Integers:
    """Return each scan's index into `groups`, or `NO_GROUP`.

    `Moderate NPDR` counts as NPDR unless `groups` names it.
    """
    scans = complete_group_labels(scans, groups)
    _require_group_column(scans)
    keys = [name.casefold() for name in groups]
    if repeated := [name for name, key in zip(groups, keys, strict=True) if keys.count(key) > 1]:
        if len(groups) == 2:
            raise StatisticsError(f"Both groups are '{groups[0]}'", "Name two different groups")
        raise StatisticsError(f"The group '{repeated[0]}' is named twice", "Name each group once")
    if len(groups) > MAX_GROUP_COUNT:
        raise StatisticsError(f"{len(groups)} groups are named", f"Name at most {MAX_GROUP_COUNT}")
    field = _get_group_field(scans)
    labels, label_indices = np.unique(scans.get_text_column("group"), return_inverse=True)
    group_indices: Integers = np.array(
        [_find_group_index(field, label, groups) for label in labels.tolist()], int
    )
    for group_index, name in enumerate(groups):
        if group_index not in group_indices:
            remedy = describe_available_groups(scans, "two of" if len(groups) == 2 else "from")
            raise StatisticsError(f"No scan has the {scans.grouped_by} '{name}'", remedy, scans.path)
    return np.asarray(group_indices[label_indices])


def describe_available_groups(scans: ScanTable, quantifier: str = "two of") -> str:
    """Return the remedy for a group that `scans` lacks."""
    available = count_available_groups(scans)
    choices = format_list((f"{group} ({count:,})" for group, count in available.items()), MAX_GROUP_COUNT)
    if len(available) != 1:
        return f"Choose {quantifier} {choices}"
    empty_count = len(scans) - sum(available.values())
    return f"There is only {choices}; " + (
        f"record the {scans.grouped_by} of the other {format_count(empty_count, 'scan')}"
        if empty_count
        else "add scans of a second group"
    )


def _require_group_column(scans: ScanTable) -> None:
    if "group" not in scans.text_columns:
        raise StatisticsError(
            "No column holds the diagnosis",
            f"Name it 'diagnosis', or name another with {Parameter.BY}",
            scans.path,
        )
    if not (complete_group_labels(scans).get_text_column("group") != "").any():
        raise _build_empty_group_error(scans)


def _build_empty_group_error(scans: ScanTable) -> StatisticsError:
    name = scans.grouped_by
    if not len(scans):
        return StatisticsError("The library has no scans", "Add some with `octdr import`")
    cause, remedy = (
        f"No scan has a recorded {name}",
        f"Fill in the {name}, or name another column with {Parameter.BY}",
    )
    if scans.path:
        cause += f": the column '{name}' is empty in every row"
    if name.casefold() in _CLINICAL_GROUP_COLUMNS:
        cause += ". An instrument's export does not contain it"
        remedy = "Add it to the library with `octdr clinical SHEET --apply`"
        remedy += " and export the table again, or fill in that column" if scans.path else ""
    return StatisticsError(cause, remedy, scans.path)


def _find_group_index(field: ClinicalField | None, label: str, groups: Sequence[str]) -> int:
    """Match by exact name, then by diagnosis and severity, then by diagnosis alone."""
    diagnosis, severity = _parse_group_grade(field, label)
    grades = [_parse_group_grade(field, name) for name in groups]
    is_diagnosis = diagnosis is not None and field is ClinicalField.DIAGNOSIS
    for matches in (
        [label.casefold() == name.casefold() for name in groups],
        [diagnosis is not None and grade == (diagnosis, severity) for grade in grades],
        [is_diagnosis and grade == (diagnosis, None) for grade in grades],
    ):
        if any(matches):
            return matches.index(True) if sum(matches) == 1 else NO_GROUP
    return NO_GROUP


def _get_group_field(scans: ScanTable) -> ClinicalField | None:
    """Return `DIAGNOSIS` or `SEVERITY` if the groups are grades of DR."""
    mapping = parse_heading(scans.grouped_by)
    is_grade = mapping and mapping.field in (ClinicalField.DIAGNOSIS, ClinicalField.SEVERITY)
    return mapping.field if mapping and is_grade else None


def _parse_group_grade(field: ClinicalField | None, label: str) -> DrGrade:
    if field is ClinicalField.DIAGNOSIS or (field and not label.isdigit()):
        with suppress(CellError):
            return parse_grade(label)
    return None, None


def _get_sort_key(field: ClinicalField | None, name: str) -> tuple[int, list[str | float]]:
    """Sort by DR grade, then by text in which numbers compare by value: `2 mg` precedes `10 mg`."""
    grade = _parse_group_grade(field, name)
    parts = _NUMBER_PATTERN.split(name.casefold())
    return (
        _GRADE_ORDER.index(grade) if grade in _GRADE_ORDER else len(_GRADE_ORDER),
        [float(part) if index % 2 else part for index, part in enumerate(parts)],
    )
