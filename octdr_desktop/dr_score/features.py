"""The features of each B-scan that the classifier reads."""

from collections.abc import Iterable
from enum import StrEnum

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from octdr_desktop.domain import LesionType
from octdr_desktop.domain.arrays import Floats
from octdr_desktop.dr_score.band import BscanBand
from octdr_desktop.dr_score.scale_estimation import TYPICAL_RETINA_UM, estimate_scale_factor
from octdr_desktop.dr_score.score import Sublayer
from octdr_desktop.dr_score.sublayers import NETWORK_BOUNDARIES, sample_at_depths, smooth_laterally


class Feature(StrEnum):
    """The first five are `(line, Sublayer, percentile)`, the others `(line,)`."""

    REFLECTIVITY = "reflectivity"
    """0 is the vitreous and 1 the B-scan's mean RPE."""
    LOCAL_REFLECTIVITY = "local reflectivity"
    """1 is the mean RPE within about a millimetre, which compensates for uneven illumination."""
    THICKNESS = "thickness"
    RELATIVE_THICKNESS = "relative thickness"
    """Divided by the lower quartile of the retina's thickness, so that it is independent of scale."""
    UNDULATION = "undulation"
    """The deviation of thickness from its running mean, which is low in healthy layers."""
    FLUID = "fluid"
    HRF = "HRF"
    ONL_UNDULATION = "ONL undulation"
    EZ_FADING = "EZ fading"
    EZ_OS_FADING = "EZ-OS fading"
    SMOOTHNESS = "smoothness"
    """Minus the speckle contrast. Speckle makes layers look uneven, and this input compensates for it."""
    IRF = "IRF"
    """A percentage of the cross-section, as are `SRF` and `PED`."""
    SRF = "SRF"
    PED = "PED"
    WALL_HEIGHT = "wall height"
    """The lower of a defect's two walls, relative to the lower quartile of the retina's thickness."""


Features = dict[Feature, Floats]

PERCENTILES = (2, 10, 25, 50, 75, 90, 98)
_UNDULATION_PERCENTILES = (50, 75)
"""Low enough to exclude the foveal pit, so that lines through and beside it give similar values."""
_SAMPLE_COUNTS = np.array([3, 4, 4, 6, 4, 12, 2, 2, 3, 3, 2, 3])
"""The number of depths at which each layer is sampled."""
_SAMPLE_LAYERS = np.repeat(np.arange(len(Sublayer)), _SAMPLE_COUNTS)
_SAMPLE_FRACTIONS = np.concatenate([(np.arange(n, dtype=np.float32) + 0.5) / n for n in _SAMPLE_COUNTS])
_VITREOUS_OFFSETS_UM = np.array([[30], [45], [60]], np.float32)
_MIN_CONTRAST = 5.0
_FLUID_UNIT, _HRF_UNIT = 2e-2, 1e-4
"""Fractions of the cross-section. A lesion feature is about linear below its unit and logarithmic above."""
_GCL, _INL, _ONL, _MYOID, _EZ, _OS, _RPE = (
    list(Sublayer).index(Sublayer[name]) for name in ("GCL", "INL", "ONL", "MYOID", "EZ", "OS", "RPE")
)
_EZ_OS_PERCENTILES = (15, 50)
_SPECKLE_FRACTIONS = np.array([[0.3], [0.5], [0.7]], np.float32)
_EDGE_FRACTION = 0.1
"""Of a line, at each end. The margin of the disc resembles a PED there, and its cup a hole."""
_WALL_WIDTH_UM, _MAX_HOLE_WIDTH_UM = 90.0, 1500.0


def extract_features(band: BscanBand) -> Features:
    """Return the features of the band's usable lines, of which there must be at least one."""
    return concatenate_features(
        [
            {
                name: np.array([values], np.float32)
                for name, values in _extract_line_features(band, line).items()
            }
            for line in band.usable_indices
        ]
    )


def concatenate_features(parts: Iterable[Features]) -> Features:
    parts = list(parts)
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def compute_lesion_percents(features: Features) -> tuple[float, float]:
    """Return fluid and HRF as percentages of the retina's cross-section."""
    fluid, hrf = (float(np.expm1(features[name]).mean()) for name in (Feature.FLUID, Feature.HRF))
    return 100 * _FLUID_UNIT * fluid, 100 * _HRF_UNIT * hrf


def compute_log_fluid_percent(features: Features) -> Floats:
    """Return each line's value, which is far below zero for a line without fluid."""
    fluid_percent: Floats = 100 * _FLUID_UNIT * np.expm1(features[Feature.FLUID])
    return np.asarray(np.log(fluid_percent + 1e-9))


def _compute_percentiles(values: Floats, percentiles: tuple[int, ...] = PERCENTILES) -> Floats:
    ranks = np.rint(np.array(percentiles) / 100 * (values.shape[-1] - 1)).astype(np.intp)
    return np.sort(values)[..., ranks]


def _extract_line_features(band: BscanBand, line: int) -> Features:
    measured = np.isfinite(band.boundaries_px[0, line])
    boundaries_px = band.boundaries_px[:, line, measured]
    thickness_um = np.nan_to_num(band.thickness_um[:, line, measured])

    def smooth_values(values: Floats, sigma_um: float) -> Floats:
        return smooth_laterally(np.atleast_2d(values), sigma_um / band.geometry.lateral_um)

    def compute_undulation(values_um: Floats) -> Floats:
        ripple = np.abs(smooth_values(values_um, 30) - smooth_values(values_um, 180)) / scale_factor
        return np.asarray(np.log(_compute_percentiles(ripple, _UNDULATION_PERCENTILES) + 0.1))

    scale_factor = np.nan_to_num(
        estimate_scale_factor(boundaries_px[NETWORK_BOUNDARIES] * band.geometry.axial_um), nan=1
    )
    relative_size = max(float(np.percentile(thickness_um.sum(axis=0), 25)), 1) / TYPICAL_RETINA_UM
    brightness = _compute_layer_brightness(
        band.images[line][:, measured], boundaries_px, band.geometry.axial_um
    )
    rpe_brightness = max(float(brightness[_RPE].mean()), _MIN_CONTRAST)
    local_reflectivity = brightness / np.maximum(smooth_values(brightness[_RPE], 450), 0.3 * rpe_brightness)
    outer_contrast = abs(local_reflectivity[[_EZ, _RPE]].mean() - local_reflectivity[_ONL].mean()) + 0.05
    ez_contrast = smooth_values(local_reflectivity[_EZ] - local_reflectivity[_MYOID], 75)
    ez_os_contrast = smooth_values(local_reflectivity[_EZ] - local_reflectivity[_OS], 75)
    speckle = _compute_speckle(band.images[line][:, measured], boundaries_px, band.geometry.lateral_um)
    area_px = max(float((boundaries_px[-1] - boundaries_px[0]).sum()), 1)
    return {
        # Smoothing first keeps speckle from widening the distributions.
        Feature.REFLECTIVITY: _compute_percentiles(smooth_values(brightness / rpe_brightness, 45)),
        Feature.LOCAL_REFLECTIVITY: _compute_percentiles(smooth_values(local_reflectivity, 45)),
        Feature.THICKNESS: np.log(_compute_percentiles(thickness_um) + 5),
        # The lowest percentile would only indicate whether the line crosses the foveal pit.
        Feature.RELATIVE_THICKNESS: np.log(
            _compute_percentiles(thickness_um / relative_size, PERCENTILES[1:]) + 5
        ),
        Feature.UNDULATION: compute_undulation(thickness_um),
        Feature.FLUID: np.log1p(band.fluid_px[line, measured].sum() / area_px / _FLUID_UNIT),
        Feature.HRF: np.log1p(band.hrf_px[line, measured].sum() / area_px / _HRF_UNIT),
        Feature.ONL_UNDULATION: compute_undulation(thickness_um[_ONL:_EZ].sum(axis=0)).mean(),
        Feature.EZ_FADING: -np.median(ez_contrast) / outer_contrast,
        Feature.EZ_OS_FADING: -_compute_percentiles(ez_os_contrast, _EZ_OS_PERCENTILES).mean()
        / outer_contrast,
        Feature.SMOOTHNESS: -speckle / rpe_brightness,
        **_extract_maculopathy_features(band, line, area_px),
    }


def _extract_maculopathy_features(band: BscanBand, line: int, area_px: float) -> Features:
    retina_px: Floats = band.boundaries_px[-1, line] - band.boundaries_px[0, line]
    margin = int(_EDGE_FRACTION * len(retina_px))
    central = slice(margin, len(retina_px) - margin)
    measured = np.isfinite(retina_px)

    def compute_percent(lesion_type: LesionType, columns: slice = slice(None)) -> Floats:
        heights_px: Floats = band.lesions_px[lesion_type][line] * measured
        return np.asarray(100 * heights_px[columns].sum() / area_px)

    relative_thickness = retina_px[central] / max(float(np.percentile(retina_px[measured], 25)), 1)
    wall_height = _compute_wall_height(relative_thickness, band.geometry.lateral_um)
    return {
        Feature.IRF: compute_percent(LesionType.IRF),
        Feature.SRF: compute_percent(LesionType.SRF),
        Feature.PED: compute_percent(LesionType.PED, central),
        Feature.WALL_HEIGHT: np.asarray(max(wall_height, float(band.has_hole[line]))),
    }


def _compute_wall_height(thickness: Floats, lateral_um: float) -> float:
    """Return the largest drop in `thickness` that a rise at least as large follows within a hole's width."""
    step, window = (max(round(um / lateral_um), 1) for um in (_WALL_WIDTH_UM, _MAX_HOLE_WIDTH_UM))
    drops: Floats = np.nan_to_num(thickness[:-step] - thickness[step:])
    if not drops.size:
        return 0.0
    preceding_drops = sliding_window_view(np.pad(drops, (window, 0)), window + 1).max(axis=1)
    return float(np.minimum(preceding_drops, -drops).max(initial=0))


def _compute_speckle(image: Floats, boundaries_px: Floats, lateral_um: float) -> Floats:
    """Return the median deviation of the grey levels from their running mean, along the GCL+IPL and ONL."""
    rows = np.vstack(
        [
            boundaries_px[top] + _SPECKLE_FRACTIONS * (boundaries_px[bottom] - boundaries_px[top])
            for top, bottom in ((_GCL, _INL), (_ONL, _ONL + 1))
        ]
    )
    grey = sample_at_depths(image, rows)
    deviations: Floats = grey - smooth_laterally(grey, 45 / lateral_um)
    return np.asarray(np.median(abs(deviations)))


def _compute_layer_brightness(image: Floats, boundaries_px: Floats, axial_um: float) -> Floats:
    """Return the `(Sublayer, column)` mean grey levels minus that of the vitreous."""
    image = np.asarray(cv2.GaussianBlur(image, (1, 5), 0, sigmaY=1.0))
    top, bottom = boundaries_px[_SAMPLE_LAYERS], boundaries_px[_SAMPLE_LAYERS + 1]
    grey = sample_at_depths(image, top + _SAMPLE_FRACTIONS[:, None] * (bottom - top))
    layer_sums: Floats = np.add.reduceat(grey, np.cumsum(_SAMPLE_COUNTS) - _SAMPLE_COUNTS)
    layers: Floats = layer_sums / _SAMPLE_COUNTS[:, None].astype(np.float32)
    vitreous_rows: Floats = np.maximum(
        boundaries_px[0] - _VITREOUS_OFFSETS_UM / axial_um, boundaries_px[0] / 2
    )
    vitreous = sample_at_depths(image, vitreous_rows)
    return np.asarray(layers - np.median(vitreous.mean(axis=0)))
