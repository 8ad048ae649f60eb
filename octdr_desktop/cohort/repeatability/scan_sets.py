"""Groups scans into the sets that are compared, with a reason for each exclusion."""

from collections.abc import Iterator, Sequence

import numpy as np

from octdr_desktop.cohort.repeatability.design import Comparison, RepeatabilityDesign
from octdr_desktop.cohort.repeatability.results import ScanSets
from octdr_desktop.cohort.statistics.measures import OutcomeMeasure
from octdr_desktop.cohort.statistics.scan_table import (
    ScanTable,
    StatisticsError,
    Strings,
    find_first_occurrences,
    format_value_counts,
)
from octdr_desktop.cohort.statistics.selection import require_distinct_patients
from octdr_desktop.cohort.statistics.treatment_cells import parse_treatment_kinds
from octdr_desktop.cohort.statistics.visit_times import TimeKind, parse_times
from octdr_desktop.cohort.statistics.visits import find_time_columns
from octdr_desktop.domain import Layer, Pattern, Sector
from octdr_desktop.domain.arrays import Floats, Integers, Mask
from octdr_desktop.domain.parameters import Parameter
from octdr_desktop.measurement import QualityVerdict
from octdr_desktop.util.text import format_list

CONDITION_COLUMNS = ("instrument", "pattern", "raster", "model", "method")
"""The columns that are constant within a set of repeats."""
TREATED_REASON = "the eye was treated that day"
_MIN_DUPLICATE_VALUE_COUNT = 9
"""Two acquisitions can agree in a few rounded values, but not in a whole ETDRS grid."""
_VARYING_COLUMNS = {
    Comparison.REPEATS: (),
    Comparison.INSTRUMENTS: ("instrument", "raster"),  # Each instrument has its own rasters.
    Comparison.MODELS: ("model",),
}
_REMEDIES = {
    Comparison.REPEATS: "Scan each eye twice on one day, with one instrument and scan pattern",
    Comparison.INSTRUMENTS: "Scan each eye with two instruments on one day",
    Comparison.MODELS: "Reanalyse the scans with a second model, or give a table from each model",
}


def list_constant_columns(comparison: Comparison) -> list[str]:
    return [name for name in CONDITION_COLUMNS if name not in _VARYING_COLUMNS[comparison]]


def index_rows(*columns: Strings | Integers) -> Integers:
    """Return, for each row, the index of the first row that is equal in all `columns`."""
    return find_first_occurrences(zip(*(column.tolist() for column in columns), strict=True))


def select_sets(source: ScanTable, design: RepeatabilityDesign) -> ScanSets:
    """Raise `StatisticsError` if no set remains."""
    comparison = design.comparison
    _require_columns(source, comparison)
    days, day_columns = _read_days(source)
    eye_days = index_rows(source.get_text_column("patient_id"), source.get_text_column("eye"), days)
    levels = source.get_text_column(comparison.column or "")
    scan_keys = _find_shared_scan_keys(source, eye_days) if comparison is Comparison.MODELS else None
    set_indices = index_rows(
        eye_days,
        *map(source.get_text_column, list_constant_columns(comparison)),
        *([] if scan_keys is None else [scan_keys]),
    )
    exclusions = [
        *_iter_identity_exclusions(source, days, scan_keys is not None),
        *_iter_quality_exclusions(source, design),
        (_find_duplicates(source, index_rows(set_indices, levels)), "repeats an earlier row"),
    ]
    if comparison.column:
        exclusions.append((levels == "", f"no {comparison.column} recorded"))
    exclusion_masks, reason_texts = zip(*exclusions, strict=True)
    reasons: Strings = np.select(exclusion_masks, reason_texts, "")
    is_candidate = reasons == ""
    require_distinct_patients(source.select_rows(is_candidate))

    members = levels if comparison.column else np.arange(len(source))
    is_paired = _count_distinct(set_indices, members, is_candidate) > 1
    has_other_conditions = (_count_distinct(eye_days, members, is_candidate) > 1) & (scan_keys is None)
    is_treated = np.bincount(eye_days, _find_treated_rows(source))[eye_days] > 0
    partner = f"result of another {comparison.column}" if comparison.column else "other usable scan"
    reasons = np.select(
        [
            ~is_candidate,
            ~is_paired & has_other_conditions,
            ~is_paired,
            is_treated & (scan_keys is None and not design.treatment_days),
        ],
        [
            reasons,
            f"that day's other scans differ in {' or '.join(list_constant_columns(comparison))}",
            f"no {partner} of the {'eye that day' if scan_keys is None else 'same scan'}",
            TREATED_REASON,
        ],
        "",
    )
    if (reasons != "").all():
        remedy = _REMEDIES[comparison]
        if TREATED_REASON in reasons:
            remedy = f"If the scans of each day preceded its treatment, use {Parameter.TREATMENT_DAYS}"
        elif source.path and day_columns:
            remedy += f". The day was read from {format_list(day_columns)}"
        raise StatisticsError(f"Every scan is excluded: {format_value_counts(reasons)}", remedy, source.path)
    return ScanSets(source, reasons, set_indices, day_columns, scan_keys is not None)


def _require_columns(scans: ScanTable, comparison: Comparison) -> None:
    if not len(scans):
        raise StatisticsError(
            "There is no scan to analyse", "Import scans, or change the filters", scans.path
        )
    for name in filter(None, ("patient_id", "eye", comparison.column)):
        if scans.path and name not in scans.text_columns:
            raise StatisticsError(
                f"The table has no column {name}, so the scans to compare cannot be identified",
                f"Add a column {name}",
                scans.path,
            )


def _read_days(scans: ScanTable) -> tuple[Strings, tuple[str, ...]]:
    """Return a key for each scan's day, empty if it is unknown, and the columns that were read."""
    time_columns = find_time_columns(scans)
    for heading, kind in time_columns.items():
        if kind <= TimeKind.DATE:
            times = parse_times(scans.get_text_column(heading), kind)
            keys = np.array([str(interpretations) for interpretations in np.floor(times).T.tolist()])
            return np.where(np.isfinite(times).any(axis=0), keys, ""), (heading,)
    columns = [scans.get_text_column(heading) for heading in time_columns]
    if not columns:
        return np.full(len(scans), "0"), ()
    is_known = np.any([column != "" for column in columns], axis=0)
    return np.where(is_known, index_rows(*columns).astype(str), ""), tuple(time_columns)


def _find_shared_scan_keys(scans: ScanTable, eye_days: Integers) -> Strings | None:
    """Return the column that identifies a scan across models; None if no scan has two models' results."""
    acquired = scans.get_text_column("acquired")
    has_times = np.char.find(acquired, ":") >= 0
    # The `scan_id` of `analyze --table` is a row number, which can differ between two runs.
    keys: Strings = np.where(has_times, acquired, scans.get_text_column("scan_id"))
    model_counts = _count_distinct(index_rows(eye_days, keys), scans.get_text_column("model"), keys != "")
    return keys if (model_counts > 1).any() else None


def _iter_identity_exclusions(
    scans: ScanTable, days: Strings, is_same_scan: bool
) -> Iterator[tuple[Mask, str]]:
    yield scans.get_text_column("quality") == QualityVerdict.UNUSABLE, "failed the quality check"
    yield scans.get_text_column("patient_id") == "", "no patient id"
    yield scans.get_text_column("eye") == "", "no eye recorded"
    if not is_same_scan:
        yield days == "", "the day is unknown"
        yield _find_contradicted_eyes(scans), "nasal and temporal are withheld, so it may be the other eye"


def _iter_quality_exclusions(scans: ScanTable, design: RepeatabilityDesign) -> Iterator[tuple[Mask, str]]:
    yield np.isnan(scans.values).all(axis=1), "no sector was measured"
    if design.good_only:
        yield scans.get_text_column("quality") != QualityVerdict.GOOD, "quality is not good"
    if design.model:
        yield scans.get_text_column("model") != design.model, f"not measured by the model {design.model}"
    if design.comparison is Comparison.MODELS:
        yield scans.get_text_column("corrected") == "1", "corrected by a user"


def _find_contradicted_eyes(scans: ScanTable) -> Mask:
    """Flag cubes whose anatomy contradicts their laterality, which tables show only by what is withheld."""

    def get_retina_values(sectors: Sequence[Sector]) -> Floats:
        measures = {OutcomeMeasure(Layer.RETINA.column_name, sector.value, "um") for sector in sectors}
        return scans.values[:, [measure in measures for measure in scans.measures]]

    horizontal = get_retina_values((Sector.NI, Sector.TI))
    is_withheld: Mask = np.isnan(horizontal).sum(axis=1) == 2
    is_measured: Mask = np.isfinite(get_retina_values((Sector.SI, Sector.II))).any(axis=1)
    is_cube: Mask = scans.get_text_column("pattern") == Pattern.CUBE
    return is_withheld & is_measured & is_cube


def _find_duplicates(scans: ScanTable, cell_indices: Integers) -> Mask:
    """Flag a second row of one acquisition, which would pass for a perfect repeat."""
    rows = np.arange(len(scans))
    value_indices = find_first_occurrences(map(np.ndarray.tobytes, scans.values))
    is_distinctive: Mask = (scans.values > 0).sum(axis=1) >= _MIN_DUPLICATE_VALUE_COUNT
    has_same_values: Mask = index_rows(cell_indices, value_indices) != rows
    scan_ids = scans.get_text_column("scan_id")
    has_same_id: Mask = (scan_ids != "") & (index_rows(cell_indices, scan_ids) != rows)
    return (is_distinctive & has_same_values) | has_same_id


def _find_treated_rows(scans: ScanTable) -> Mask:
    """A cell that is not understood may be a treatment, so it counts as one."""
    cells, eyes = (scans.get_text_column(name).tolist() for name in ("treatments", "eye"))
    kinds_by_row = map(parse_treatment_kinds, cells, eyes, strict=True)
    return np.array([kinds is None or bool(kinds) for kinds in kinds_by_row], bool)


def _count_distinct(groups: Integers, members: Strings | Integers, is_counted: Mask) -> Integers:
    """Return, for each row, the number of distinct `members` among the counted rows of its group."""
    first_rows = np.unique(index_rows(groups[is_counted], members[is_counted])).astype(int)
    return np.bincount(groups[is_counted][first_rows], minlength=len(groups))[groups]
