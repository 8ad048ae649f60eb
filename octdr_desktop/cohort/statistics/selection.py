"""The analysis design, and the selection of scans and measures, with a reason for each exclusion."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from octdr_desktop.cohort.statistics.aggregation import PatientAggregator
from octdr_desktop.cohort.statistics.groups import (
    DEFAULT_GROUPS,
    NO_GROUP,
    assign_groups,
    complete_group_labels,
    describe_available_groups,
    rank_by_severity,
    resolve_groups,
)
from octdr_desktop.cohort.statistics.measures import (
    OutcomeMeasure,
    normalize_layer_name,
    parse_measure_heading,
)
from octdr_desktop.cohort.statistics.scan_table import (
    COVARIATES,
    ScanTable,
    StatisticsError,
    Strings,
    find_first_occurrences,
    format_value_counts,
)
from octdr_desktop.cohort.statistics.value_ranges import require_possible_values
from octdr_desktop.cohort.statistics.visits import VisitRule, VisitSelection, select_visits
from octdr_desktop.domain.arrays import Integers, Mask
from octdr_desktop.domain.parameters import Parameter
from octdr_desktop.library.identity import normalize_patient_id
from octdr_desktop.measurement import QualityVerdict
from octdr_desktop.util.text import format_list

_MIN_DISTINCTIVE_VALUES = 3
_UNMEASURED_REASON = "no sector was measured"


@dataclass(frozen=True)
class Design:
    """The groups, covariates and filters of an analysis; the options of `octdr stats`."""

    groups: tuple[str, ...] = DEFAULT_GROUPS
    """Two or more, or none for every group. Each difference is the later group minus the earlier."""
    covariates: tuple[str, ...] = tuple(COVARIATES)
    """Names from `ScanTable.list_covariates`."""
    layers: tuple[str, ...] = ()
    """The layers and lesions to test; empty for all."""
    central_subfield: bool = False
    """Whether to test the central subfield of single layers too."""
    good_only: bool = False
    model: str | None = None
    visits: VisitRule = VisitRule.FIRST
    """Which of an eye's usable scans are analysed; `"first"`, `"last"` and `"mean"` are accepted too."""
    trend: bool = False
    """Whether to test for a trend in the order of `groups`. Grades of DR are always tested, by severity."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "groups", tuple(self.groups))
        if self.visits not in VisitRule:
            raise StatisticsError(f"visits cannot be '{self.visits}'", f"Use one of {', '.join(VisitRule)}")
        object.__setattr__(self, "visits", VisitRule(self.visits))


@dataclass(frozen=True, eq=False)
class Cohort:
    """The scans of `source` that `design` includes."""

    design: Design
    source: ScanTable
    exclusion_reasons: Strings
    """One for each scan of `source`; empty if the scan is included."""
    scans: ScanTable
    group_indices: Integers
    """Into `design.groups`, for each of `scans`."""
    visit_selection: VisitSelection

    @cached_property
    def patients(self) -> PatientAggregator:
        return PatientAggregator(self.scans, self.group_indices, len(self.design.groups))

    @cached_property
    def covariates(self) -> tuple[str, ...]:
        """The requested covariates that at least one scan has, except the one that defines the groups."""
        return tuple(
            name
            for name in self.scans.resolve_covariates(self.design.covariates)
            if name.casefold() != self.scans.grouped_by.casefold()
            and not self.scans.find_missing_values(name).all()
        )

    @property
    def group_masks(self) -> tuple[Mask, ...]:
        return tuple(self.group_indices == index for index in range(len(self.design.groups)))

    @cached_property
    def trend_scores(self) -> tuple[int, ...] | None:
        """Each group's position in the order of the trend test; None unless three or more are ordered."""
        groups = self.design.groups
        given_order = tuple(range(len(groups))) if self.design.trend else None
        return (rank_by_severity(self.source, groups) or given_order) if len(groups) > 2 else None

    def format_group_counts(self, scan_mask: Mask) -> str:
        """Count the scans in `scan_mask` by group: `3 NPDR and 1 PDR`."""
        counts = zip(
            ((scan_mask & group_mask).sum() for group_mask in self.group_masks),
            self.design.groups,
            strict=True,
        )
        return format_list(f"{count:,} {name}" for count, name in counts if count)


def select_cohort(source: ScanTable, design: Design) -> Cohort:
    """Apply the exclusions and the visit rule. Raise `StatisticsError` if a group becomes empty."""
    design = replace(design, groups=resolve_groups(source, design.groups))
    source = complete_group_labels(source, design.groups)
    group_indices = assign_groups(source, design.groups)
    if len(design.groups) < 2:
        raise StatisticsError(
            "A comparison needs two or more groups", describe_available_groups(source), source.path
        )
    scans = source.select_measures(select_measures(source, design))
    exclusions = _iter_exclusions(source, design, group_indices == NO_GROUP, find_duplicate_rows(source))
    exclusion_masks, reason_texts = zip(*exclusions, strict=True)
    reasons = np.select(exclusion_masks, reason_texts, "")
    _require_every_group(source, design, group_indices, reasons, "Choose other groups or options")

    usable_indices = np.flatnonzero(reasons == "")
    layers = {measure.layer for measure in scans.measures}
    # The matched-pair figures show the central subfield of these layers, even if it is not tested.
    layer_measures = [measure for measure in source.measures if measure.layer in layers]
    candidates = source.select_rows(usable_indices).select_measures(layer_measures)
    require_possible_values(candidates)
    require_distinct_patients(candidates)

    selection = select_visits(candidates, group_indices[usable_indices], design.visits)
    is_other_visit = np.isin(np.arange(len(source)), usable_indices[~selection.selected])
    # Computed after the visit selection, so that `design.layers` cannot change which visit is used.
    is_unmeasured = np.isnan(scans.values).all(axis=1)
    reasons = np.select(
        [reasons != "", is_other_visit, is_unmeasured],
        [reasons, f"not the eye's {design.visits} usable scan", _UNMEASURED_REASON],
        "",
    )
    remedy = f"Choose other groups or layers, or {Parameter.VISITS} mean"
    _require_every_group(source, design, group_indices, reasons, remedy)
    is_included = reasons == ""
    return Cohort(
        design, source, reasons, scans.select_rows(is_included), group_indices[is_included], selection
    )


def _require_every_group(
    source: ScanTable, design: Design, group_indices: Integers, reasons: Strings, remedy: str
) -> None:
    for group_index, name in enumerate(design.groups):
        group_reasons = reasons[group_indices == group_index]
        if (group_reasons != "").all():
            cause = f"Every {name} scan is excluded: {format_value_counts(group_reasons)}"
            raise StatisticsError(cause, remedy, source.path)


def require_distinct_patients(scans: ScanTable) -> None:
    """Reject two ids that may belong to one patient, and one id that may belong to two."""
    if "patient_id" not in scans.text_columns:
        return
    spellings: dict[str, dict[str, str]] = defaultdict(dict)
    sexes: dict[str, dict[str, str]] = defaultdict(dict)
    rows = np.column_stack([scans.row_labels, *map(scans.get_text_column, ("patient_id", "sex"))])
    # Only ids whose rows differ in spelling or sex can be at fault; a large cohort has few of them.
    variants: Strings = np.strings.add(np.strings.add(rows[:, 1], "\n"), rows[:, 2])
    rows = rows[np.sort(np.unique(variants, return_index=True)[1])]
    keys = [normalize_patient_id(patient_id) for patient_id in rows[:, 1].tolist()]
    variant_counts = Counter(keys)
    rows = rows[np.array([variant_counts[key] > 1 for key in keys], bool)]
    for row_label, patient_id, sex in rows.tolist():
        spellings[normalize_patient_id(patient_id)].setdefault(patient_id, row_label)
        if sex:
            sexes[patient_id].setdefault(sex, row_label)
    for labels_by_id in spellings.values():
        sex_count = len({sex for patient_id in labels_by_id for sex in sexes[patient_id]})
        if len(labels_by_id) > max(1, sex_count):
            raise StatisticsError(
                f"The patient ids in {format_list(labels_by_id.values())} "
                "differ only in case or leading zeros",
                "Use one spelling if they belong to one patient, and clearly different ids if they do not",
                scans.path,
            )
    for labels_by_sex in sexes.values():
        if len(labels_by_sex) > 1:
            raise StatisticsError(
                f"One patient id has two sexes, in {format_list(labels_by_sex.values())}",
                "Correct the sex or, if they are two patients, give each its own id",
                scans.path,
            )


def select_measures(scans: ScanTable, design: Design) -> list[OutcomeMeasure]:
    layers_by_key = {normalize_layer_name(measure.layer): measure.layer for measure in scans.measures}
    requested = set()
    for name in design.layers:
        synonym = None if normalize_layer_name(name) in layers_by_key else parse_measure_heading(name)
        if (key := normalize_layer_name(synonym.layer if synonym else name)) not in layers_by_key:
            remedy = f"There are {format_list(layers_by_key.values(), 20)}"
            raise StatisticsError(f"There is no measurement of '{name}'", remedy, scans.path)
        requested.add(layers_by_key[key])
    layers = requested or set(layers_by_key.values())
    selected = [
        m for m in scans.measures if m.layer in layers and (design.central_subfield or not m.is_in_foveal_pit)
    ]
    if not selected:
        raise StatisticsError(
            "Only single layers in the central subfield were measured, and those are excluded by default",
            f"Include it with {Parameter.CENTRAL_SUBFIELD}",
            scans.path,
        )
    return selected


def find_duplicate_rows(scans: ScanTable) -> Mask:
    """Flag the rows of a table file that repeat an earlier row.

    Without a `scan_id`, a row needs several non-zero values, because two eyes can share zeros or a few
    values.
    """
    if not scans.path:
        return np.zeros(len(scans), bool)
    has_scan_id = scans.get_text_column("scan_id") != ""
    is_distinctive: Mask = has_scan_id | ((scans.values > 0).sum(axis=1) >= _MIN_DISTINCTIVE_VALUES)
    numbers = np.column_stack([scans.values, *scans.numeric_columns.values()])
    text_columns = (column.tolist() for column in scans.text_columns.values())
    rows = zip(map(np.ndarray.tobytes, numbers), *text_columns, strict=True)
    is_repeated: Mask = find_first_occurrences(rows) != np.arange(len(scans))
    return is_distinctive & is_repeated


def _iter_exclusions(
    scans: ScanTable, design: Design, has_no_group: Mask, is_duplicate: Mask
) -> Iterator[tuple[Mask, str | Strings]]:
    """Yield `(scan mask, reason)` in order of precedence."""
    group, quality = scans.get_text_column("group"), scans.get_text_column("quality")
    yield is_duplicate, "repeats an earlier row"
    yield quality == QualityVerdict.UNUSABLE, "failed the quality check"
    yield group == "", f"no {scans.grouped_by} recorded"
    yield has_no_group, np.char.add(f"{scans.grouped_by} is ", group)
    yield np.isfinite(scans.values).sum(axis=1) == 0, _UNMEASURED_REASON
    if "patient_id" in scans.text_columns:
        yield scans.get_text_column("patient_id") == "", "no patient id, so it may be a fellow eye"
    if design.good_only:
        yield quality != QualityVerdict.GOOD, "quality is not good"
    if design.model:
        yield scans.get_text_column("model") != design.model, f"not measured by the model {design.model}"
