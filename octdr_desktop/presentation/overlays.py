"""Rendering of cross-sections with layer and lesion overlays."""

from dataclasses import dataclass

import cv2
import numpy as np

from octdr_desktop.domain import LesionClass, PixelLabel, Surface
from octdr_desktop.domain.arrays import Pixels, find_runs
from octdr_desktop.domain.segmentation import compute_layer_labels
from octdr_desktop.presentation.cross_section import CrossSection, compute_surface_polylines
from octdr_desktop.presentation.palette import (
    EZ_LOSS,
    LABEL_COLOURS,
    LESION_COLOURS,
    LOW_CONFIDENCE,
    SURFACE_COLOURS,
)

_LESION_LABEL_OFFSET = len(PixelLabel)


@dataclass(frozen=True)
class OverlayOptions:
    """The overlays to draw on a cross-section."""

    surfaces: tuple[Surface, ...] = tuple(Surface)
    fills: bool = False
    fluid: bool = True
    """Every lesion class except HRF, and the marks of EZ loss."""
    hrf: bool = True
    low_confidence: bool = True
    opacity: float = 0.5
    """Applies to fills and fluid. It is doubled for HRF, which are only a few pixels each."""
    hidden_lesions: frozenset[LesionClass] = frozenset()

    def shows_lesion(self, lesion: LesionClass) -> bool:
        return lesion not in self.hidden_lesions and (self.hrf if lesion is LesionClass.HRF else self.fluid)


def compute_overlay_labels(section: CrossSection, overlay: OverlayOptions) -> Pixels:
    """Return an image of indices into `build_label_lut`: a layer's `PixelLabel`, or a lesion's index."""
    labels = (
        compute_layer_labels(section.surfaces_px, len(section.pixels))
        if overlay.fills
        else np.zeros_like(section.pixels)
    )
    visibility_flags = [lesion in LESION_COLOURS and overlay.shows_lesion(lesion) for lesion in LesionClass]
    lesion_labels = (np.arange(len(LesionClass), dtype=np.uint8) + _LESION_LABEL_OFFSET) * visibility_flags
    return np.maximum(labels, lesion_labels.take(section.compute_lesion_classes()))


def build_label_lut(opacity: float) -> Pixels:
    """Return the RGBA look-up table, with a row for each `PixelLabel` and then for each `LesionClass`."""
    lut = np.zeros((len(PixelLabel) + len(LesionClass), 4), np.uint8)
    for label, colour in LABEL_COLOURS.items():
        lut[label] = (*colour, round(255 * opacity))
    for lesion, colour in LESION_COLOURS.items():
        alpha = min(opacity * (2 if lesion is LesionClass.HRF else 1), 1)
        lut[_LESION_LABEL_OFFSET + lesion] = (*colour, round(255 * alpha))
    return lut


def render_cross_section(
    section: CrossSection, overlay: OverlayOptions | None = None, size: tuple[int, int] | None = None
) -> Pixels:
    """Render as RGB, resized to `size` (width, height) if given.

    An amber bar at the bottom marks low-confidence columns, and a magenta bar above it EZ loss.
    """
    overlay = overlay or OverlayOptions()
    depth, columns = section.pixels.shape
    width, height = size or (columns, depth)
    labels = compute_overlay_labels(section, overlay)
    image = np.repeat(section.pixels[..., None], 3, axis=2)
    is_labelled = labels > 0
    tint = build_label_lut(overlay.opacity)[labels[is_labelled]].astype(np.float32)
    image[is_labelled] = image[is_labelled] + (tint[:, :3] - image[is_labelled]) * (tint[:, 3:] / 255)
    for step_size in ((columns, height), (width, height)):  # One axis may shrink while the other grows.
        is_downscale = step_size[0] * step_size[1] < image.shape[0] * image.shape[1]
        resized = cv2.resize(
            image, step_size, interpolation=cv2.INTER_AREA if is_downscale else cv2.INTER_LINEAR
        )
        image = np.asarray(resized, np.uint8)
    scale = np.array([width / columns, height / depth])
    for surface in overlay.surfaces:
        lines = [
            ((line * scale - 0.5) * 16).round().astype(np.int32)
            for line in compute_surface_polylines(section, surface)
        ]
        cv2.polylines(image, lines, False, SURFACE_COLOURS[surface], 1, cv2.LINE_AA, 4)
    bar_px = max(height // 80, 3)
    for marked_columns, colour, rows in (
        (section.low_confidence & overlay.low_confidence, LOW_CONFIDENCE, np.s_[-bar_px:]),
        (section.ez_absent & overlay.fluid, EZ_LOSS, np.s_[-2 * bar_px : -bar_px]),
    ):
        for start, stop in find_runs(marked_columns):
            image[rows, int(start * scale[0]) : int(np.ceil(stop * scale[0]))] = colour
    return image
