"""Horizontal and vertical cross-sections of a scan, with their segmentation."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from octdr_desktop.domain import Eye, FieldPoint, Geometry, Motion, Scan, Segmentation, Surface
from octdr_desktop.domain.arrays import Floats, Mask, Pixels, find_runs
from octdr_desktop.domain.segmentation import (
    EZ_PRESENCE_THRESHOLD,
    LESION_MASK_FIELDS,
    compute_lesion_classes,
)


@dataclass(frozen=True, eq=False)
class CrossSection:
    pixels: Pixels
    """`(depth, column)`, as are the lesion masks."""
    surfaces_px: Floats
    """`(Surface, column)`."""
    fluid: Mask
    hrf: Mask
    low_confidence: Mask
    """`(column,)`."""
    subretinal: Mask | None = None
    """This and the following fields are as in `Segmentation`."""
    ped: Mask | None = None
    ez_present: Floats | None = None
    least_certain_surface: Pixels | None = None

    @property
    def lesion_masks(self) -> dict[str, Any]:
        """The members of `LESION_MASK_FIELDS` that are not None."""
        return {name: mask for name in LESION_MASK_FIELDS if (mask := getattr(self, name)) is not None}

    @property
    def ez_absent(self) -> Mask:
        """The columns from which the ellipsoid zone is known to be absent."""
        if self.ez_present is None:
            return np.zeros_like(self.low_confidence)
        return np.asarray(self.ez_present < EZ_PRESENCE_THRESHOLD)

    def compute_lesion_classes(self) -> Pixels:
        return compute_lesion_classes(**self.lesion_masks)

    def crop_rows(self, start: int, stop: int) -> Self:
        masks = {name: mask[start:stop] for name, mask in self.lesion_masks.items()}
        return replace(self, pixels=self.pixels[start:stop], surfaces_px=self.surfaces_px - start, **masks)

    def compute_retina_rows(self) -> tuple[float, float]:
        """Return the top row of the ILM and the bottom row of BM; the full depth if there are no surfaces."""
        measured_px = self.surfaces_px[:, np.isfinite(self.surfaces_px[Surface.ILM])]
        return (
            (float(measured_px.min()), float(measured_px.max()))
            if measured_px.size
            else (0.0, float(len(self.pixels)))
        )


VERTICAL_ORIENTATION_LABELS = ("S", "I")


def get_horizontal_orientation_labels(eye: Eye) -> tuple[str, str]:
    """Return the temporal and nasal labels in left-to-right order, for a B-scan, a map or a grid."""
    return ("T", "N") if eye.nasal_sign > 0 else ("N", "T")


def extract_horizontal_section(pixels: Pixels, segmentation: Segmentation, bscan: int) -> CrossSection:
    """Return one B-scan as acquired, without motion correction."""
    return build_bscan_section(pixels[bscan], segmentation, bscan)


def build_bscan_section(bscan_pixels: Pixels, segmentation: Segmentation, bscan: int) -> CrossSection:
    """`bscan` is the index of `bscan_pixels` in `segmentation`."""
    masks: dict[str, Any] = {
        name: mask.get_bscan_mask(bscan) for name, mask in segmentation.lesion_masks.items()
    }
    ez_present, least_certain = segmentation.ez_present, segmentation.least_certain_surface
    return CrossSection(
        bscan_pixels,
        segmentation.surfaces_px[:, bscan],
        low_confidence=segmentation.low_confidence[bscan],
        ez_present=None if ez_present is None else ez_present[bscan],
        least_certain_surface=None if least_certain is None else least_certain[bscan],
        **masks,
    )


def find_bscan_at(point: FieldPoint, geometry: Geometry, motion: Motion) -> int:
    """Return the index of the B-scan nearest to the motion-corrected `point`."""
    return min(max(round(motion.restore_point(point).bscan), 0), geometry.shape[0] - 1)


def list_source_bscans(geometry: Geometry, motion: Motion, ascan: int) -> Floats:
    """Return each map row's B-scan index at the motion-corrected `ascan`; NaN where there is none."""
    bscans, _, ascans = geometry.shape
    indices = np.broadcast_to(np.arange(bscans, dtype=np.float32)[:, None], (bscans, ascans))
    return motion.correct_map(indices)[:, ascan]


def extract_vertical_section(
    scan: Scan, segmentation: Segmentation, motion: Motion, ascan: int
) -> CrossSection:
    """Return the motion-corrected section across all B-scans at `ascan`, with superior on the left."""
    _, depth, ascans = scan.geometry.shape
    source_bscans = list_source_bscans(scan.geometry, motion, ascan)
    in_field = np.isfinite(source_bscans)
    bscan = np.where(in_field, source_bscans, np.arange(len(source_bscans))).astype(np.intp)
    column = (ascan + motion.lateral_px[bscan]).clip(0, ascans - 1)
    offsets = motion.compute_row_offsets_px(ascans)[bscan, column].round().astype(np.intp)
    offsets -= round(float(np.median(offsets)))  # The common offset is not motion.
    rows = np.arange(depth)[:, None] + offsets
    is_valid = (rows >= 0) & (rows < depth) & in_field
    voxel_indices = (bscan * depth + rows.clip(0, depth - 1)) * ascans + column
    masks: dict[str, Any] = {
        name: mask.contains(voxel_indices) & is_valid for name, mask in segmentation.lesion_masks.items()
    }
    ez_present, least_certain = segmentation.ez_present, segmentation.least_certain_surface
    return CrossSection(
        scan.pixels[bscan, rows.clip(0, depth - 1), column] * is_valid,
        np.where(in_field, segmentation.surfaces_px[:, bscan, column] - offsets, np.nan),
        low_confidence=segmentation.low_confidence[bscan, column] & in_field,
        ez_present=None if ez_present is None else np.where(in_field, ez_present[bscan, column], np.nan),
        least_certain_surface=None if least_certain is None else least_certain[bscan, column],
        **masks,
    )


def compute_surface_polylines(section: CrossSection, surface: Surface) -> list[Floats]:
    """Return a `(point, xy)` polyline for each measured run of columns. Pixel `n` spans `n` to `n + 1`."""
    return compute_polylines(section.surfaces_px[surface])


def compute_polylines(rows: Floats) -> list[Floats]:
    return [
        np.stack([np.arange(start, stop) + 0.5, rows[start:stop]], axis=1)
        for start, stop in find_runs(np.isfinite(rows))
    ]
