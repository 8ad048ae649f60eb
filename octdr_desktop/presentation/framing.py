"""The initial position and the framing of a scan's B-scans on the screen."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from octdr_desktop.domain import FieldPoint, Geometry, Pattern, Surface
from octdr_desktop.domain.arrays import Floats, Integers, Pixels

if TYPE_CHECKING:
    from octdr_desktop.pipeline import Analysis

_AXIAL_MARGIN_UM = 420.0
"""The visible vitreous and choroid, in total."""
_SMOOTHING_WINDOW_BSCANS = 15
_MIN_MARGIN_GREY = 245
"""Some exports have white margins."""


@dataclass(frozen=True, eq=False)
class RetinaFraming:
    """The position of the retina in each B-scan, which keeps it stationary while the user scrolls."""

    centre_rows: Floats
    """By B-scan, in original rows."""
    extent_um: tuple[float, float]
    """The width and height that contain the whole retina."""
    grey_range: tuple[float, float]
    """The grey levels displayed as black and white. Some exports are dim or have a grey background."""

    @classmethod
    def from_analysis(cls, analysis: Analysis) -> RetinaFraming:
        geometry, surfaces_px = analysis.scan.geometry, analysis.segmentation.surfaces_px
        bscan_count, depth, ascan_count = geometry.shape
        width_um, grey_range = ascan_count * geometry.lateral_um, estimate_grey_range(analysis.scan.pixels)
        column_counts: Integers = analysis.segmentation.measured.sum(axis=1)
        measured_bscans: Integers = np.flatnonzero(column_counts > column_counts.max() / 2)
        if not measured_bscans.size:
            return cls(np.full(bscan_count, depth / 2), (width_um, depth * geometry.axial_um), grey_range)
        top_rows: Floats = np.nanmin(surfaces_px[Surface.ILM, measured_bscans], axis=1)
        bottom_rows: Floats = np.nanmax(surfaces_px[Surface.BM, measured_bscans], axis=1)
        centre_rows = _interpolate_centre_rows(analysis, measured_bscans, (top_rows + bottom_rows) / 2)
        above_px: Floats = centre_rows[measured_bscans] - top_rows
        below_px: Floats = bottom_rows - centre_rows[measured_bscans]
        half_heights_px: Floats = np.maximum(above_px, below_px)
        height_um = 2 * float(np.percentile(half_heights_px, 95)) * geometry.axial_um + _AXIAL_MARGIN_UM
        return cls(centre_rows, (width_um, height_um), grey_range)


def estimate_retina_rows(bscan: Pixels) -> tuple[float, float]:
    """Return the centre and the height of the bright band of a B-scan that is not yet segmented."""
    sample = bscan[:, ::4]
    profile: Floats = np.mean(sample * (sample < _MIN_MARGIN_GREY), axis=1, dtype=np.float32)
    background = np.percentile(profile[profile > 0], 25) if profile.any() else 0  # Zero is padding.
    cumulative: Floats = np.cumsum(np.maximum(profile - background, 0) ** 2)
    if not cumulative[-1]:
        return len(bscan) / 2, float(len(bscan))
    top, bottom = np.searchsorted(cumulative, cumulative[-1] * np.array([0.01, 0.97])).tolist()
    return (top + bottom) / 2, float(bottom - top)


def estimate_extent_um(bscan: Pixels, geometry: Geometry) -> tuple[float, float]:
    """Return `RetinaFraming.extent_um` for a scan of which only the pixels of `bscan` are known."""
    height_um = estimate_retina_rows(bscan)[1] * geometry.axial_um + _AXIAL_MARGIN_UM
    return geometry.shape[2] * geometry.lateral_um, height_um


def estimate_grey_range(pixels: Pixels) -> tuple[float, float]:
    sample = pixels[:: max(len(pixels) // 4, 1), ::4, ::4]
    sample = sample[sample > 0]
    black, white = np.percentile(sample, (3, 99.98)).tolist() if sample.size else (0, 255)
    return min(black, 90), max(white, 150)


def _interpolate_centre_rows(analysis: Analysis, bscans: Integers, rows: Floats) -> Floats:
    """Extend the `rows` of `bscans` to all B-scans. A cube's are smoothed, apart from its axial motion."""
    geometry, axial_px = analysis.scan.geometry, analysis.motion.axial_px
    corrected_rows: Floats = rows - axial_px[bscans]
    centre_rows: Floats = np.interp(np.arange(geometry.shape[0]), bscans, corrected_rows)
    if geometry.pattern is Pattern.CUBE:
        padded: Floats = np.pad(centre_rows, _SMOOTHING_WINDOW_BSCANS // 2, "edge")
        kernel: Floats = np.full(_SMOOTHING_WINDOW_BSCANS, 1 / _SMOOTHING_WINDOW_BSCANS)
        centre_rows = np.convolve(padded, kernel, "valid")
    return centre_rows + axial_px


def get_anchor_point(analysis: Analysis) -> FieldPoint:
    """Return the initial position: the grid centre, or the field centre of a raster without a grid."""
    grid = analysis.measurements.summary.grid
    return grid.centre if grid else analysis.scan.geometry.centre


def get_map_row(analysis: Analysis, bscan: int) -> int:
    """Return the row of the maps at which `bscan` lies; they differ after a vertical eye movement."""
    return round(analysis.motion.correct_point(FieldPoint(bscan, 0)).bscan)


def get_nearest_sample(geometry: Geometry, point: FieldPoint) -> tuple[int, int]:
    """Return the B-scan and A-scan indices nearest to `point`, clamped to the field."""
    bscan_count, _, ascan_count = geometry.shape
    return min(max(round(point.bscan), 0), bscan_count - 1), min(max(round(point.ascan), 0), ascan_count - 1)


def has_map(geometry: Geometry) -> bool:
    """Whether the scan can be displayed as an en face map to scale."""
    return geometry.pattern is Pattern.CUBE and geometry.transverse_known and geometry.shape[0] > 1
