"""En-face maps of layer thickness and of lesions."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from octdr_desktop.domain import Geometry, Layer, Pattern
from octdr_desktop.domain.arrays import Floats, freeze_arrays
from octdr_desktop.domain.segmentation import EZ_PRESENCE_THRESHOLD
from octdr_desktop.domain.stored_keys import declare_stored_keys
from octdr_desktop.measurement.lesion_specs import (
    FLUID,
    HRF,
    INTRARETINAL_FLUID,
    LESIONS,
    RPE_ELEVATION,
    SUBRETINAL_FLUID,
    MapInputs,
    compute_lesion_maps,
)
from octdr_desktop.measurement.mid_rpe import compute_mid_rpe_um
from octdr_desktop.measurement.settings import ThicknessMethod
from octdr_desktop.measurement.thickness import THICKNESS_FUNCTIONS, remove_axial_jitter

_THREAD_COUNT = 2  # The steps are short, so more threads mostly wait for the interpreter lock.


@declare_stored_keys("geometry thickness_um lesions")
@dataclass(frozen=True, eq=False)
class EnfaceMaps:
    """Motion-corrected `(B-scan, A-scan)` maps; NaN where nothing was measured."""

    geometry: Geometry
    thickness_um: Mapping[Layer, Floats]
    lesions: Mapping[str, Floats]
    """By `LesionSpec.key`, in each lesion's `unit.map_unit`."""

    def __post_init__(self) -> None:
        # This also invalidates a cache that was written with another table of lesions.
        if list(self.lesions) != (expected_keys := [lesion.key for lesion in LESIONS]):
            raise ValueError(f"lesions must have the keys {expected_keys}, got {list(self.lesions)}")
        freeze_arrays(*self.thickness_um.values(), *self.lesions.values())

    @property
    def fluid_um(self) -> Floats:
        return self.lesions[FLUID.key]

    @property
    def intraretinal_um(self) -> Floats:
        return self.lesions[INTRARETINAL_FLUID.key]

    @property
    def subretinal_um(self) -> Floats:
        return self.lesions[SUBRETINAL_FLUID.key]

    @property
    def hrf_um(self) -> Floats:
        return self.lesions[HRF.key]

    @property
    def rpe_elevation_um(self) -> Floats:
        return self.lesions[RPE_ELEVATION.key]

    def withhold_all(self) -> EnfaceMaps:
        """Return a copy in which every map is NaN."""
        nan_map = np.full_like(self.hrf_um, np.nan)
        return EnfaceMaps(self.geometry, dict.fromkeys(Layer, nan_map), dict.fromkeys(self.lesions, nan_map))


def compute_maps(inputs: MapInputs, method: ThicknessMethod) -> EnfaceMaps:
    """`method` applies to the eight layers, less their subretinal lesions; totals use the A-scan.

    Where the EZ is absent, it and the outer segments have no thickness. Where it cannot be judged, it is NaN.
    """
    geometry, surfaces_px = inputs.geometry, inputs.surfaces_px
    surfaces_um = inputs.motion.correct_surfaces(surfaces_px) * float(geometry.axial_um)
    if geometry.pattern is Pattern.CUBE:
        surfaces_um = remove_axial_jitter(surfaces_um)

    def compute_thickness_um(layer: Layer) -> Floats:
        upper, lower = layer.surfaces
        height_um = inputs.to_height_map_um(surfaces_px[lower] - surfaces_px[upper])
        if layer.is_total:
            return height_um
        subretinal_um = inputs.to_height_map_um(inputs.fluid.subretinal_by_layer[upper])
        tissue_fraction: Floats = (1 - subretinal_um / np.maximum(height_um, 1e-3)).clip(0)
        distance_um = THICKNESS_FUNCTIONS[method](surfaces_um[upper], surfaces_um[lower], geometry)
        return distance_um * tissue_fraction

    with ThreadPoolExecutor(_THREAD_COUNT, "maps") as pool:
        pending_lesions = pool.submit(compute_lesion_maps, inputs)
        thickness_um = dict(zip(Layer, pool.map(compute_thickness_um, Layer), strict=True))
    lesions = pending_lesions.result()
    if (ez_present := inputs.segmentation.ez_present) is not None:
        is_present = inputs.to_map((ez_present >= EZ_PRESENCE_THRESHOLD) + ez_present * 0)
        thickness_um[Layer.EZ] = thickness_um[Layer.EZ] * is_present
        thickness_um[Layer.OS] = thickness_um[Layer.OS] * (is_present != 0)
    thickness_um[Layer.ILM_MID_RPE] = compute_mid_rpe_um(
        thickness_um[Layer.RETINA], thickness_um[Layer.ILM_RPE], lesions[RPE_ELEVATION.key]
    )
    return EnfaceMaps(geometry, thickness_um, lesions)
