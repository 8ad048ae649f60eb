"""Selects a scan's previous or fellow-eye scan, and compares two scans, for the window and the PDF."""

import math
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from enum import StrEnum
from functools import cached_property
from typing import TYPE_CHECKING

from octdr_desktop.domain import Layer, Pattern, Sector
from octdr_desktop.domain.arrays import Floats
from octdr_desktop.domain.rounding import MACULAR_VOLUME_DIGITS, round_value, round_volume
from octdr_desktop.library.library import Library
from octdr_desktop.library.records import ScanRow, Treatment, Visit
from octdr_desktop.library.repeatability_setting import get_repeatability
from octdr_desktop.library.search import ScanQuery
from octdr_desktop.measurement import (
    ChangeDirection,
    EyeCheck,
    MapComparison,
    NotComparableError,
    QualityVerdict,
    SectorDifferences,
    Summary,
    change,
    fellow_comparison,
    fundus_image,
    sector_differences,
)
from octdr_desktop.measurement.comparison import require_comparable
from octdr_desktop.measurement.grid import compute_distance_um
from octdr_desktop.measurement.progression import classify_cst_change
from octdr_desktop.measurement.repeatability import PUBLISHED_REPEATABILITY, Repeatability

if TYPE_CHECKING:
    from octdr_desktop.pipeline import Analysis

MAX_FELLOW_INTERVAL_DAYS = 30
NO_PREVIOUS_SCAN = "There is no scan of this eye from an earlier day."
NO_FELLOW_SCAN = f"There is no scan of the other eye within {MAX_FELLOW_INTERVAL_DAYS} days."
_MAX_GRID_OFFSET_UM = 200.0
"""Up to this offset on the retina, the central subfields of both grids contain the foveal pit."""


class ScanRelation(StrEnum):
    VISIT = "Earlier visit"
    FELLOW = "Fellow eye"
    MATCH = "Matched patient"


def count_days_apart(first: ScanRow, second: ScanRow) -> int:
    return abs((first.acquired.date() - second.acquired.date()).days)


@dataclass(frozen=True)
class ScanHistory:
    """One patient's scans, newest first. That order also breaks ties between equally suitable scans."""

    scans: tuple[ScanRow, ...]
    summaries: Mapping[int, Summary]
    """By `scan_id`."""
    repeatability: Repeatability

    @classmethod
    def load(cls, library: Library, patient_key: int) -> ScanHistory:
        scans = tuple(library.search(ScanQuery(patient_key=patient_key)))
        return cls(
            scans,
            {scan.scan_id: library.analyses.get_summary(scan.scan_id, scan.analysis_id) for scan in scans},
            get_repeatability(library),
        )

    def find_previous_scan(self, row: ScanRow) -> ScanRow | None:
        return select_previous_scan(row, self.scans, self._contradicted_ids)

    def find_fellow_scan(self, row: ScanRow) -> ScanRow | None:
        nearest = next(iter(self.list_fellow_scans(row)), None)
        return nearest if nearest and count_days_apart(row, nearest) <= MAX_FELLOW_INTERVAL_DAYS else None

    def list_earlier_scans(self, row: ScanRow) -> list[ScanRow]:
        """Return the same eye's earlier scans, those of the same day included, the latest first."""
        return [
            candidate
            for candidate in self.scans
            if candidate.eye is row.eye and candidate.acquired < row.acquired
        ]

    def list_visit_scans(self, row: ScanRow) -> list[ScanRow]:
        """Return the eye's best scan of each day, oldest first. `row` stands for its own day."""
        candidates = sorted(
            (candidate for candidate in self.scans if candidate.eye is row.eye),
            key=lambda candidate: (
                _list_defects(row, candidate, self._contradicted_ids),
                _list_tie_breakers(row, candidate),
            ),
        )
        scans_by_day: dict[date, ScanRow] = {}
        for scan in (row, *candidates):
            scans_by_day.setdefault(scan.acquired.date(), scan)
        return [scans_by_day[day] for day in sorted(scans_by_day)]

    def list_fellow_scans(self, row: ScanRow) -> list[ScanRow]:
        """Return the other eye's scans, the nearest day first, and each day's best scan first."""

        def get_sort_key(candidate: ScanRow) -> tuple[object, ...]:
            return (
                count_days_apart(row, candidate),
                _list_defects(row, candidate, self._contradicted_ids),
                _list_tie_breakers(row, candidate),
            )

        return sorted(
            (candidate for candidate in self.scans if candidate.eye is not row.eye), key=get_sort_key
        )

    @cached_property
    def _contradicted_ids(self) -> set[int]:
        return {
            scan_id
            for scan_id, summary in self.summaries.items()
            if summary.quality.eye_check is EyeCheck.CONTRADICTS
        }


def select_previous_scan(
    row: ScanRow, scans: Iterable[ScanRow], contradicted_ids: Container[int]
) -> ScanRow | None:
    """Return the best scan of the latest earlier day that has a suitable one, else of the latest day.

    `scans` are the patient's, newest first. `contradicted_ids` are those with the other eye's anatomy.
    """

    def get_sort_key(candidate: ScanRow) -> tuple[object, ...]:
        defects = _list_defects(row, candidate, contradicted_ids)
        return any(defects), count_days_apart(row, candidate), defects, _list_tie_breakers(row, candidate)

    day = row.acquired.date()
    earlier = (scan for scan in scans if scan.eye is row.eye and scan.acquired.date() < day)
    return min(earlier, key=get_sort_key, default=None)


def _list_defects(row: ScanRow, candidate: ScanRow, contradicted_ids: Container[int]) -> tuple[bool, ...]:
    """Return the flags that make `candidate` unsuitable for comparison with `row`, most severe first."""
    return (
        candidate.quality is QualityVerdict.UNUSABLE,
        candidate.scan_id in contradicted_ids,
        candidate.pattern is not row.pattern,
        candidate.pattern is Pattern.CUBE and candidate.central_um is None,
    )


def _list_tie_breakers(row: ScanRow, candidate: ScanRow) -> tuple[bool, ...]:
    """Return the sort key that ranks the suitable scans of one day."""
    return (
        candidate.method is not row.method,
        not candidate.corrected,
        candidate.quality is not QualityVerdict.GOOD,
        candidate.protocol != row.protocol,
    )


def list_treatments_since(
    visits: Iterable[Visit], previous: ScanRow | None, row: ScanRow
) -> list[tuple[date, tuple[Treatment, ...]]]:
    """Return the eye's treatments by day, from the day of `previous` up to but excluding that of `row`.

    On any day, an eye is scanned before it is treated.
    """
    first_day = previous.acquired.date() if previous else date.min
    return [
        (visit.day, treatments)
        for visit in visits
        if first_day <= visit.day < row.acquired.date()
        and (treatments := visit.get_findings(row.eye).treatments)
    ]


@dataclass(frozen=True, eq=False)
class ScanComparison:
    """One scan minus another."""

    differences: SectorDifferences | None
    """The differences between the scans' rounded values. None if the scans are not comparable."""
    rejection_reason: str = ""
    registered: MapComparison | None = None
    """The difference maps. Its grids may have moved, so its sector values may differ from the scans'."""
    confounders: tuple[str, ...] = ()
    """What else differs between the scans: `instruments`, `segmentation models`."""
    grid_off_fovea: bool = False
    grid_offset_um: float | None = None
    """The offset between two visits' grids after vessel registration, if it exceeds `_MAX_GRID_OFFSET_UM`."""
    cst_direction: ChangeDirection | None = None
    """Between two visits of one eye. None if a CST is withheld or `are_grids_displaced`."""
    are_grids_displaced: bool = False
    """Whether the grids' offsets from their certain foveas differ by more than `_MAX_GRID_OFFSET_UM`."""

    @property
    def is_reliable(self) -> bool:
        return not (self.rejection_reason or self.confounders or self.grid_off_fovea or self.grid_offset_um)

    @property
    def is_cst_beyond_repeatability(self) -> bool:
        return self.differences is not None and Sector.CS in self.differences.beyond_repeatability

    @property
    def central_difference_um(self) -> float | None:
        return self.differences.thickness_um[Layer.RETINA][Sector.CS] if self.differences else None


def is_grid_displaced(first_offset_um: Sequence[float], second_offset_um: Sequence[float]) -> bool:
    """Compare two values of `GridPosition.fovea_offset_um`. An empty one is unknown."""
    return (
        bool(first_offset_um and second_offset_um)
        and math.dist(first_offset_um, second_offset_um) > _MAX_GRID_OFFSET_UM
    )


def compare_summaries(
    current: Summary, reference: Summary, repeatability: Repeatability = PUBLISHED_REPEATABILITY
) -> ScanComparison:
    """Return `current` minus `reference` by sector, or the reason that they are not comparable."""
    try:
        require_comparable(current, reference)
    except NotComparableError as error:
        return ScanComparison(None, f"{error.cause}.")
    offsets_um = [summary.grid.fovea_offset_um if summary.grid else () for summary in (reference, current)]
    are_grids_displaced = is_grid_displaced(*offsets_um)
    before_um, after_um = (summary.thickness_um[Layer.RETINA][Sector.CS] for summary in (reference, current))
    differences = sector_differences(_round_summary(reference), _round_summary(current))
    return ScanComparison(
        replace(differences, repeatability=repeatability),
        grid_off_fovea=any(summary.grid and not summary.grid.on_fovea for summary in (current, reference)),
        cst_direction=None
        if are_grids_displaced
        else classify_cst_change(before_um, after_um, repeatability),
        are_grids_displaced=are_grids_displaced,
    )


def compare_analyses(
    current: Analysis,
    reference: Analysis,
    relation: ScanRelation,
    fundus_images: tuple[Floats, Floats] | None = None,
    repeatability: Repeatability = PUBLISHED_REPEATABILITY,
) -> ScanComparison:
    """Like `compare_summaries`, with difference maps and confounders.

    `fundus_images` are those of `current` and `reference`, if they are already computed.
    """
    confounders = {
        "instruments": current.scan.instrument != reference.scan.instrument,
        "segmentation models": current.model != reference.model,
    }
    comparison = replace(
        compare_summaries(current.measurements.summary, reference.measurements.summary, repeatability),
        confounders=tuple(name for name, differs in confounders.items() if differs),
    )
    if comparison.rejection_reason or relation is ScanRelation.MATCH:
        return comparison
    if relation is ScanRelation.FELLOW:
        return replace(comparison, registered=fellow_comparison(reference.measurements, current.measurements))
    current_fundus, reference_fundus = fundus_images or (
        fundus_image(analysis.scan, analysis.segmentation, analysis.motion)
        for analysis in (current, reference)
    )
    registered = change(reference.measurements, current.measurements, (reference_fundus, current_fundus))
    offset_um = max(
        _measure_grid_shift_um(reference, registered.first),
        _measure_grid_shift_um(current, registered.second),
    )
    return replace(
        comparison,
        registered=registered,
        grid_offset_um=offset_um if offset_um > _MAX_GRID_OFFSET_UM else None,
    )


def _measure_grid_shift_um(analysis: Analysis, registered: Summary) -> float:
    grid = analysis.measurements.grid
    assert grid is not None and registered.grid is not None
    return compute_distance_um(grid.geometry, grid.centre, registered.grid.centre)


def _round_summary(summary: Summary) -> Summary:
    """Round the values that `sector_differences` subtracts."""
    return replace(
        summary,
        thickness_um={
            layer: {sector: round_value(value_um) for sector, value_um in by_sector.items()}
            for layer, by_sector in summary.thickness_um.items()
        },
        lesions={
            key: {region: round_volume(value) for region, value in by_region.items()}
            for key, by_region in summary.lesions.items()
        },
        macular_volume_mm3=round_value(summary.macular_volume_mm3, MACULAR_VOLUME_DIGITS),
    )
