"""Differences between two visits of one eye, or between fellow eyes, on a common fovea-centred grid."""

import cmath
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from octdr_desktop.domain import FieldPoint, Layer, Pattern, Sector
from octdr_desktop.domain.arrays import Floats, freeze_arrays
from octdr_desktop.domain.errors import OctdrError
from octdr_desktop.measurement.grid import EtdrsGrid
from octdr_desktop.measurement.lesion_specs import FLUID, HRF, MAPPED_LESIONS
from octdr_desktop.measurement.measurements import Measurements
from octdr_desktop.measurement.registration import (
    VesselAlignment,
    align_vessels,
    create_common_grid,
    resample_to_common_grid,
)
from octdr_desktop.measurement.repeatability import PUBLISHED_REPEATABILITY, Repeatability
from octdr_desktop.measurement.summary import (
    ByRegion,
    BySector,
    EyeCheck,
    GridPlacement,
    GridPosition,
    QualityVerdict,
    Summary,
)


class NotComparableError(OctdrError):
    """Two scans whose difference would mislead."""


class RegistrationMethod(StrEnum):
    VESSELS = "vessels"
    FOVEA = "fovea"
    UNCERTAIN = "uncertain"

    @property
    def label(self) -> str:
        return {
            "vessels": "Registered on the vessels",
            "fovea": "Registered on the fovea",
            "uncertain": "Registered on grids that may not lie on the fovea; check them",
        }[self.value]


@dataclass(frozen=True)
class VisitRegistration:
    """The rigid transform between two visits' motion-corrected fields."""

    first_grid: EtdrsGrid
    second_grid: EtdrsGrid
    """The two centres are the same point of the retina."""
    rotation_degrees: float
    method: RegistrationMethod

    def invert(self) -> VisitRegistration:
        return VisitRegistration(self.second_grid, self.first_grid, -self.rotation_degrees, self.method)

    def map_point(self, point: FieldPoint) -> FieldPoint:
        """Return the position in the second field of `point` in the first."""
        offset_um = complex(*self.first_grid.compute_point_offset_um(point))
        offset_um *= cmath.rect(1, math.radians(self.rotation_degrees))
        return self.second_grid.get_point_at(offset_um.real, offset_um.imag)


@dataclass(frozen=True)
class SectorDifferences:
    """The second scan minus the first; NaN where either is withheld."""

    thickness_um: Mapping[Layer, BySector]
    lesions: Mapping[str, ByRegion]
    """By `LesionSpec.key`."""
    macular_volume_mm3: float
    repeatability: Repeatability = PUBLISHED_REPEATABILITY

    @property
    def fluid_nl(self) -> ByRegion:
        return self.lesions[FLUID.key]

    @property
    def hrf_nl(self) -> ByRegion:
        return self.lesions[HRF.key]

    @property
    def beyond_repeatability(self) -> tuple[Sector, ...]:
        """The sectors whose total thickness differs by more than the test-retest repeatability."""
        retina_um = self.thickness_um[Layer.RETINA]
        return tuple(sector for sector in Sector if self.repeatability.is_exceeded_by(retina_um[sector]))


@dataclass(frozen=True, eq=False)
class MapComparison:
    """The second scan minus the first, after registration. A map is NaN where either was not measured."""

    grid: EtdrsGrid
    """The grid of the maps, which have the orientation of the first scan's eye."""
    thickness_um: Mapping[Layer, Floats]
    lesions: Mapping[str, Floats]
    """By the key of each of `MAPPED_LESIONS`."""
    first: Summary
    """This and `second` have their grids at the registered positions."""
    second: Summary
    differences: SectorDifferences
    registration: RegistrationMethod

    def __post_init__(self) -> None:
        freeze_arrays(*self.thickness_um.values(), *self.lesions.values())

    @property
    def fluid_um(self) -> Floats:
        return self.lesions[FLUID.key]


def sector_differences(first: Summary, second: Summary) -> SectorDifferences:
    """Return `second` minus `first` by anatomical sector. Layers are NaN if the thickness methods differ."""
    same_method = first.method is second.method
    return SectorDifferences(
        thickness_um={
            layer: {
                sector: second.thickness_um[layer][sector] - um if same_method or layer.is_total else np.nan
                for sector, um in by_sector.items()
            }
            for layer, by_sector in first.thickness_um.items()
        },
        lesions={
            key: {region: second.lesions[key][region] - value for region, value in by_region.items()}
            for key, by_region in first.lesions.items()
        },
        macular_volume_mm3=second.macular_volume_mm3 - first.macular_volume_mm3,
    )


def change(
    before: Measurements, after: Measurements, fundus_images: tuple[Floats, Floats] | None = None
) -> MapComparison:
    """Compare two visits of one eye: return `after` minus `before`.

    With both visits' `fundus_image` in `fundus_images`, the scans are registered on their vessels, and the
    more reliable grid position is transferred to the other visit.
    """
    if before.summary.eye is not after.summary.eye:
        raise NotComparableError("The two scans are of different eyes", "Choose two visits of one eye")
    _get_comparable_grids(before, after)
    registration = register_visits(before, after, fundus_images) if fundus_images else None
    if registration is None or registration.method is not RegistrationMethod.VESSELS:
        return _compare_maps(before, after)
    visits = [before, after]
    anchor = _select_anchor_index(before, after)
    centre = (registration.first_grid, registration.second_grid)[1 - anchor].centre
    moved = visits[1 - anchor].with_grid_centre(centre)
    position = GridPosition(
        centre, GridPlacement.OTHER_VISIT, on_fovea=_rank_grid_reliability(visits[anchor]) > 0
    )
    visits[1 - anchor] = replace(moved, summary=replace(moved.summary, grid=position))
    return _compare_maps(
        visits[0], visits[1], VesselAlignment(rotation_degrees=registration.rotation_degrees)
    )


def register_visits(
    first: Measurements, second: Measurements, fundus_images: tuple[Floats, Floats]
) -> VisitRegistration | None:
    """Register two cubes of one eye on their vessels, else on their foveae; None if both fail."""
    grids = [grid for grid in (first.grid, second.grid) if grid and grid.geometry.bscan_um]
    if len(grids) < 2 or Pattern.LINES in (first.summary.pattern, second.summary.pattern):
        return None
    anchor = _select_anchor_index(first, second)
    moving = 1 - anchor
    if alignment := align_vessels(fundus_images[anchor], grids[anchor], fundus_images[moving], grids[moving]):
        centre = grids[moving].get_point_at(alignment.right_um, alignment.down_um)
        grids[moving] = replace(grids[moving], centre=centre)
        rotation_degrees = alignment.rotation_degrees * (1 if moving else -1)
        return VisitRegistration(grids[0], grids[1], rotation_degrees, RegistrationMethod.VESSELS)
    has_foveae = all(
        _rank_grid_reliability(visit)
        and visit.summary.quality.verdict is not QualityVerdict.UNUSABLE
        and visit.summary.quality.eye_check is not EyeCheck.CONTRADICTS
        for visit in (first, second)
    )
    return VisitRegistration(grids[0], grids[1], 0.0, RegistrationMethod.FOVEA) if has_foveae else None


def _select_anchor_index(first: Measurements, second: Measurements) -> int:
    """Return the index of the visit whose grid position is the more reliable."""
    return int(_rank_grid_reliability(second) > _rank_grid_reliability(first))


def fellow_comparison(eye: Measurements, fellow: Measurements) -> MapComparison:
    """Return `fellow`, mirrored onto `eye`, minus `eye`."""
    if eye.summary.eye is fellow.summary.eye:
        raise NotComparableError(f"Both scans are of the {eye.summary.eye}", "Choose one scan of each eye")
    return _compare_maps(eye, fellow)


def _compare_maps(
    first: Measurements, second: Measurements, alignment: VesselAlignment | None = None
) -> MapComparison:
    first_grid, second_grid = _get_comparable_grids(first, second)
    mirror = first_grid.eye.nasal_sign * second_grid.eye.nasal_sign

    def subtract_maps(first_map: Floats, second_map: Floats) -> Floats:
        moved = resample_to_common_grid(
            second_map, second_grid, alignment.rotation_degrees if alignment else 0.0
        )
        return moved[:, ::mirror] - resample_to_common_grid(first_map, first_grid)

    grid_registration = (
        RegistrationMethod.FOVEA
        if _rank_grid_reliability(first) and _rank_grid_reliability(second)
        else RegistrationMethod.UNCERTAIN
    )
    return MapComparison(
        grid=create_common_grid(first_grid.eye),
        thickness_um={
            layer: subtract_maps(first.maps.thickness_um[layer], second.maps.thickness_um[layer])
            for layer in Layer
        },
        lesions={
            lesion.key: subtract_maps(first.maps.lesions[lesion.key], second.maps.lesions[lesion.key])
            for lesion in MAPPED_LESIONS
        },
        first=first.summary,
        second=second.summary,
        differences=sector_differences(first.summary, second.summary),
        registration=RegistrationMethod.VESSELS if alignment else grid_registration,
    )


def _rank_grid_reliability(measurements: Measurements) -> int:
    """Return 2 for a user's grid, 1 for another grid on the fovea, and 0 otherwise."""
    position = measurements.summary.grid
    return 0 if position is None else position.on_fovea + (position.placement is GridPlacement.USER)


def has_thickness(summary: Summary) -> bool:
    """Whether any sector or line has a total thickness that is not withheld."""
    return bool(np.isfinite(_list_thickness_um(summary)).any())


def has_same_thickness(first: Summary, second: Summary) -> bool:
    """Whether two results of one scan agree to 0.5 µm in total thickness, and in what they withhold."""
    return np.allclose(
        _list_thickness_um(first), _list_thickness_um(second), rtol=0, atol=0.5, equal_nan=True
    )


def _list_thickness_um(summary: Summary) -> list[float]:
    lines_um = (line.mean_um[Layer.RETINA] for line in summary.lines)
    return [*summary.thickness_um[Layer.RETINA].values(), *lines_um]


def require_comparable(first: Summary, second: Summary) -> None:
    """Raise `NotComparableError` if a difference between the two scans would mislead."""
    for summary in (first, second):
        if summary.pattern is Pattern.LINES:
            raise NotComparableError("A line raster has no map to compare", "Choose two cube scans")
        if summary.quality.verdict is QualityVerdict.UNUSABLE:
            raise NotComparableError("One of the scans is of unusable quality", "Choose another scan")
        if summary.grid is None:
            raise NotComparableError("One of the scans has no ETDRS grid", "Choose two macular cube scans")
        if not has_thickness(summary):
            raise NotComparableError("Every value of one of the scans is withheld", "Choose another scan")
        if summary.quality.eye_check is EyeCheck.CONTRADICTS:
            raise NotComparableError(
                f"The anatomy of a scan labelled {summary.eye} is that of the other eye",
                "Confirm or relabel its eye",
            )
    if first.method is not second.method:
        raise NotComparableError("The scans were measured by different methods", "Measure both by one method")


def _get_comparable_grids(first: Measurements, second: Measurements) -> list[EtdrsGrid]:
    require_comparable(first.summary, second.summary)
    grids = [grid for grid in (first.grid, second.grid) if grid and grid.geometry.bscan_um]
    if len(grids) < 2:
        raise NotComparableError("A single B-scan has no map to compare", "Choose two cube scans")
    return grids
