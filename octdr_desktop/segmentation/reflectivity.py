"""A B-scan's reflectivity relative to its vitreous and its RPE, and the shadows on its outer retina."""

from dataclasses import dataclass

import cv2
import numpy as np

from octdr_desktop.domain import Surface
from octdr_desktop.domain.arrays import Floats, Integers, Mask, Pixels

_SAMPLE_STEP_UM = 4.0
_VITREOUS_SLAB_UM = (-70, -30)  # Relative to the ILM; the next two are relative to OS/RPE.
_RPE_SLAB_UM = (0, 26)
_CHOROID_SLAB_UM = (26, 90)
_RPE_PERCENTILE = 75
_MIN_CONTRAST = 10.0  # Grey levels.
_SHADOW_SMOOTHING_UM = 35.0
_SHADOW_NEIGHBOURHOOD_UM = 900.0
_MAX_SHADOW_RATIO = 0.75  # Of the neighbourhood's median.
_MAX_WIDE_SHADOW_REFLECTIVITY = 0.5


def compute_window_px(width_um: float, spacing_um: float) -> int:
    """Return the odd pixel count nearest to `width_um`."""
    return 2 * int(width_um / spacing_um / 2) + 1


def smooth_columns(values: Floats, width_um: float, lateral_um: float) -> Floats:
    """Return the moving average of a 1-D array."""
    window = (compute_window_px(width_um, lateral_um), 1)
    return np.asarray(cv2.blur(values[None].astype(np.float32), window)[0], np.float32)


def dilate_columns(columns: Mask, radius_um: float, lateral_um: float) -> Mask:
    kernel = np.ones((1, 2 * round(radius_um / lateral_um) + 1), np.uint8)
    return np.asarray(cv2.dilate(columns[None].view(np.uint8), kernel)[0] > 0)


@dataclass(frozen=True, eq=False)
class Reflectivity:
    """A B-scan on a scale from 0 (its vitreous) to 1 (its unshadowed RPE)."""

    pixels: Pixels
    axial_um: float
    lateral_um: float
    floor: float = 0.0
    contrast: float = 1.0

    @classmethod
    def from_bscan(
        cls, pixels: Pixels, surfaces_px: Floats, axial_um: float, lateral_um: float
    ) -> Reflectivity:
        grey = cls(np.ascontiguousarray(pixels), axial_um, lateral_um)
        measured = np.isfinite(surfaces_px[Surface.ILM])
        if not measured.any():
            return grey
        vitreous = np.sort(grey.compute_slab_means(surfaces_px[Surface.ILM], *_VITREOUS_SLAB_UM)[measured])
        rpe = np.sort(grey.compute_slab_means(surfaces_px[Surface.OS_RPE], *_RPE_SLAB_UM)[measured])
        floor, ceiling = float(vitreous[len(vitreous) // 2]), float(rpe[len(rpe) * _RPE_PERCENTILE // 100])
        return cls(grey.pixels, axial_um, lateral_um, floor, max(ceiling - floor, _MIN_CONTRAST))

    def compute_slab_means(self, rows_px: Floats, start_um: float, stop_um: float) -> Floats:
        """Return each column's mean from `start_um` to `stop_um` below `rows_px`."""
        offsets_px = np.arange(start_um + _SAMPLE_STEP_UM / 2, stop_um, _SAMPLE_STEP_UM) / self.axial_um
        depth, ascan_count = self.pixels.shape
        rows_px = np.where(np.isnan(rows_px), 0, rows_px)
        rows: Integers = (rows_px + offsets_px[:, None]).astype(np.intp).clip(0, depth - 1)
        samples = self.pixels.take(rows * ascan_count + np.arange(ascan_count))
        means: Floats = samples.sum(axis=0, dtype=np.float32) / len(samples)
        return (means - self.floor) / self.contrast

    def compute_smoothed_rows(self, start: int, stop: int, height_um: float, width_um: float) -> Floats:
        """Return rows `start` to `stop`, averaged over a box of the given size."""
        window = (compute_window_px(width_um, self.lateral_um), compute_window_px(height_um, self.axial_um))
        smoothed = np.asarray(cv2.boxFilter(self.pixels[start:stop], cv2.CV_32F, window), np.float32)
        normalised: Floats = (smoothed - self.floor) / self.contrast
        return normalised

    def find_shadows(self, os_rpe_px: Floats) -> Mask:
        """Return the columns in which both the RPE and the choroid are dim.

        In atrophy the RPE is dim too, but the choroid is brighter than usual.
        """
        rpe, choroid = (
            smooth_columns(
                self.compute_slab_means(os_rpe_px, *slab_um), _SHADOW_SMOOTHING_UM, self.lateral_um
            )
            for slab_um in (_RPE_SLAB_UM, _CHOROID_SLAB_UM)
        )
        signal: Floats = np.maximum(rpe, choroid)
        window = min(compute_window_px(_SHADOW_NEIGHBOURHOOD_UM, self.lateral_um), 255)
        percentages = (100 * signal).clip(0, 255).astype(np.uint8)
        neighbourhood: Floats = cv2.medianBlur(percentages[None], window)[0] / np.float32(100)
        shadows = signal < np.maximum(_MAX_SHADOW_RATIO * neighbourhood, _MAX_WIDE_SHADOW_REFLECTIVITY)
        return dilate_columns(shadows & np.isfinite(os_rpe_px), _SHADOW_SMOOTHING_UM / 2, self.lateral_um)
