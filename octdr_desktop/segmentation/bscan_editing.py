"""One B-scan's segmentation and the manual edits on it. Every edit keeps the surfaces ordered."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import cv2
import numpy as np

from octdr_desktop.domain import LesionClass, LesionType, Segmentation, Surface
from octdr_desktop.domain.arrays import Floats, Mask, Pixels
from octdr_desktop.domain.segmentation import (
    EZ_PRESENCE_THRESHOLD,
    LESION_MASK_FIELDS,
    compute_lesion_classes,
)
from octdr_desktop.segmentation.ellipsoid_zone import collapse_absent_ez

PixelPoint = tuple[float, float]
"""`(column, row)` in pixels; pixel `n` spans `n` to `n + 1`."""

_BLEND_COLUMNS_PER_ROW = 0.65
_TYPICAL_EZ_UM = 16.0
_MASKS_BY_CLASS = {
    LesionClass.NONE: (),
    LesionClass.IRF: ("fluid",),
    LesionClass.SRF: ("fluid", "subretinal"),
    LesionClass.PED: ("ped",),
    LesionClass.SHRM: ("subretinal",),
    LesionClass.HRF: ("hrf",),
    LesionClass.FLUID: ("fluid",),
}


@dataclass(frozen=True, eq=False)
class BscanSegmentation:
    """An immutable slice of a `Segmentation`; each edit returns a new one."""

    surfaces_px: Floats
    """`(Surface, A-scan)`."""
    fluid: Mask
    """`(depth, A-scan)`, as are the other lesion masks."""
    hrf: Mask
    confidence: Floats
    subretinal: Mask | None = None
    ped: Mask | None = None
    ez_present: Floats | None = None

    @classmethod
    def from_segmentation(cls, segmentation: Segmentation, bscan: int) -> Self:
        masks: dict[str, Any] = {
            name: mask.get_bscan_mask(bscan) for name, mask in segmentation.lesion_masks.items()
        }
        return cls(
            segmentation.surfaces_px[:, bscan],
            confidence=segmentation.confidence[bscan],
            ez_present=None if segmentation.ez_present is None else segmentation.ez_present[bscan],
            **masks,
        )

    @property
    def lesion_masks(self) -> dict[str, Any]:
        """The members of `LESION_MASK_FIELDS` that are not None."""
        return {name: mask for name in LESION_MASK_FIELDS if (mask := getattr(self, name)) is not None}

    @property
    def paintable_lesions(self) -> tuple[LesionClass, ...]:
        if self.ped is None:
            return LesionClass.FLUID, LesionClass.HRF
        return LesionClass.IRF, LesionClass.SRF, LesionClass.SHRM, LesionClass.PED, LesionClass.HRF

    def compute_lesion_classes(self) -> Pixels:
        return compute_lesion_classes(**self.lesion_masks)

    def compute_lesion_types(self) -> Pixels:
        """Return the `LesionType` image; all `NONE` without lesion types."""
        if self.subretinal is None or self.ped is None:
            return np.zeros(self.fluid.shape, np.uint8)
        masks = [self.ped, self.subretinal, self.fluid]
        return np.select(masks, [LesionType.PED, LesionType.SRF, LesionType.IRF]).astype(np.uint8)

    def find_ez_marks(self, original: BscanSegmentation) -> Mask:
        """Return the columns in which `mark_ez` has changed `ez_present` since `original`."""
        if self.ez_present is None:
            return np.zeros_like(self.measured)
        return np.asarray(np.isfinite(self.ez_present) & (self.ez_present != original.ez_present))

    @property
    def measured(self) -> Mask:
        return np.asarray(np.isfinite(self.surfaces_px[Surface.ILM]))

    def drag_surface(self, surface: Surface, column: float, shift_px: float, radius_px: float) -> Self:
        """Move `surface` down by `shift_px` at `column`, with a cosine falloff over `radius_px`."""
        shift = shift_px * _compute_falloff(np.abs(self._column_centres - column), radius_px)
        return self._move_surface(surface, self.surfaces_px[surface] + shift, (shift != 0) & self.measured)

    def trace_surface(
        self, surface: Surface, path: Sequence[PixelPoint], radius_px: float, template_px: Floats
    ) -> Self:
        """Redraw `surface` along `path`, blending into its old rows at either end.

        The blend spans `radius_px` columns, or more if the end is far from the old surface.
        Unmeasured columns on the path get all nine surfaces, spaced as in `template_px`.
        """
        rows = _interpolate_path_rows(path, len(self.confidence))
        drawn = np.isfinite(rows)
        if not drawn.any():
            return self
        created_px = (template_px - template_px[surface] + rows).clip(0, len(self.fluid))
        filled = replace(self, surfaces_px=np.where(drawn & ~self.measured, created_px, self.surfaces_px))
        old_rows, columns = filled.surfaces_px[surface], np.arange(len(rows))
        nearest_path_column = columns.clip(*np.flatnonzero(drawn)[[0, -1]])
        step_px = np.abs(rows - old_rows)[nearest_path_column]
        blend_px = np.maximum(radius_px, _BLEND_COLUMNS_PER_ROW * step_px)
        falloff = _compute_falloff(np.abs(columns - nearest_path_column), blend_px)
        # A wrong surface is often discontinuous, so blend towards the path's end row, not by its offset.
        return filled._move_surface(
            surface,
            old_rows + (rows[nearest_path_column] - old_rows) * falloff,
            (falloff > 0) & filled.measured,
        )

    def paint_lesion(
        self,
        lesion: LesionClass,
        start: PixelPoint,
        stop: PixelPoint,
        radii_px: PixelPoint,
        erase: bool = False,
    ) -> Self:
        """Paint an elliptical brush stroke over any other lesion, or erase `lesion` alone from it.

        `LesionClass.NONE` erases every lesion, and erasing `LesionClass.FLUID` erases IRF and SRF.
        """
        stroke_mask = _compute_stroke_mask(self.fluid.shape, start, stop, radii_px)
        if not erase or lesion is LesionClass.NONE:
            return self.assign_lesion(stroke_mask, lesion)
        selected = self.fluid if lesion is LesionClass.FLUID else self.compute_lesion_classes() == lesion
        return self.assign_lesion(stroke_mask & selected, LesionClass.NONE)

    def assign_lesion(self, pixels: Mask, lesion: LesionClass) -> Self:
        """Set the class of `pixels`. A lesion is clipped to the retina."""
        if lesion not in (LesionClass.NONE, LesionClass.FLUID, *self.paintable_lesions):
            raise ValueError(f"`lesion` must be FLUID or HRF without lesion types, got {lesion.name}")
        if lesion is not LesionClass.NONE:
            pixels = pixels & self.compute_retina_mask()
        masks = {
            name: mask | pixels if name in _MASKS_BY_CLASS[lesion] else mask & ~pixels
            for name, mask in self.lesion_masks.items()
        }
        return replace(self, **masks)

    def get_lesion_at(self, point: PixelPoint) -> LesionClass:
        (depth, ascan_count), (column, row) = self.fluid.shape, point
        if not (0 <= row < depth and 0 <= column < ascan_count):
            return LesionClass.NONE
        return LesionClass(self.compute_lesion_classes()[int(row), int(column)])

    def find_pocket(self, point: PixelPoint) -> Mask:
        """Return the connected pixels of the lesion class at `point`; all false if there is no lesion."""
        seeds, lesion = np.zeros_like(self.fluid), self.get_lesion_at(point)
        if lesion is LesionClass.NONE:
            return seeds
        seeds[int(point[1]), int(point[0])] = True
        return self.find_pockets(seeds, lesion)

    def find_pockets(self, seeds: Mask, lesion: LesionClass) -> Mask:
        """Return the connected components of `lesion` that overlap `seeds`."""
        selected: Mask = self.compute_lesion_classes() == lesion
        count, labels = cv2.connectedComponents(selected.view(np.uint8))
        components = np.asarray(labels, np.int32)
        is_seeded = np.zeros(count, bool)
        is_seeded[components[seeds & selected]] = True
        return np.asarray(is_seeded[components])

    def retype_pocket(self, point: PixelPoint, lesion: LesionClass) -> Self:
        """Change the class of the pocket at `point`; `LesionClass.NONE` removes it."""
        return self.assign_lesion(self.find_pocket(point), lesion)

    def mark_ez(self, start: float, stop: float, is_present: bool, axial_um: float) -> Self:
        """Mark the ellipsoid zone as present or absent between two columns, in either order."""
        columns = self._select_columns(start, stop)
        return self.with_ez_presence(np.where(columns, float(is_present), np.nan), axial_um)

    def with_ez_presence(self, ez_present: Floats, axial_um: float) -> Self:
        """Apply the finite values of `ez_present`. A restored EZ gets a typical thickness."""
        if self.ez_present is None:
            raise ValueError("the EZ cannot be marked in a segmentation whose `ez_present` is None")
        surfaces_px = self.surfaces_px.copy()
        columns = np.isfinite(ez_present) & (surfaces_px[Surface.ILM] < surfaces_px[Surface.OS_RPE])
        is_collapsed = surfaces_px[Surface.IS_EZ] == surfaces_px[Surface.EZ_OS]
        restored = columns & is_collapsed & (ez_present >= EZ_PRESENCE_THRESHOLD)
        bottom_px = np.minimum(
            surfaces_px[Surface.IS_EZ] + _TYPICAL_EZ_UM / axial_um, surfaces_px[Surface.OS_RPE]
        )
        surfaces_px[Surface.EZ_OS, restored] = bottom_px[restored]
        marked = replace(self, ez_present=np.where(columns, ez_present, self.ez_present).astype(np.float32))
        return marked.with_surfaces(surfaces_px, columns, self.confidence)

    def exclude_columns(self, start: float, stop: float) -> Self:
        """Mark the columns between `start` and `stop`, in either order, as unmeasured."""
        selected_columns = self._select_columns(start, stop)
        return self.with_surfaces(np.where(selected_columns, np.nan, self.surfaces_px), selected_columns, 0.0)

    def accept(self) -> Self:
        """Set the confidence of every measured column to 1."""
        return replace(self, confidence=np.where(self.measured, np.float32(1), self.confidence))

    def with_surfaces(self, surfaces_px: Floats, columns: Mask, confidence: Floats | float = 1.0) -> Self:
        """Replace the surfaces in `columns`, and remove the lesion pixels that end up outside the retina.

        An absent EZ keeps a thickness of zero, and a hole has no EZ.
        """
        surfaces_px = np.where(columns, surfaces_px, self.surfaces_px).astype(np.float32)
        ez_present = self.ez_present
        if ez_present is not None:
            ilm_px, os_rpe_px = surfaces_px[[Surface.ILM, Surface.OS_RPE]]
            ez_present = np.select([np.isnan(ilm_px), ilm_px == os_rpe_px], [np.nan, 0], ez_present).astype(
                np.float32
            )
            surfaces_px = collapse_absent_ez(surfaces_px, ez_present)
        moved = replace(
            self,
            surfaces_px=surfaces_px,
            confidence=np.where(columns, confidence, self.confidence).astype(np.float32),
            ez_present=ez_present,
        )
        retained_mask = moved.compute_retina_mask() | ~columns
        return replace(moved, **{name: mask & retained_mask for name, mask in self.lesion_masks.items()})

    def compute_retina_mask(self) -> Mask:
        centres = np.arange(len(self.fluid), dtype=np.float32)[:, None] + 0.5
        return np.asarray(
            (centres >= self.surfaces_px[Surface.ILM]) & (centres < self.surfaces_px[Surface.BM])
        )

    @property
    def _column_centres(self) -> Floats:
        return np.arange(len(self.confidence), dtype=np.float32) + 0.5

    def _select_columns(self, start: float, stop: float) -> Mask:
        return np.asarray(np.abs(self._column_centres - (start + stop) / 2) <= abs(stop - start) / 2)

    def _move_surface(self, surface: Surface, rows: Floats, columns: Mask) -> Self:
        """Set `surface` to `rows` in `columns`, displacing the surfaces that it crosses."""
        rows = rows.clip(0, len(self.fluid))
        above, below = self.surfaces_px[:surface], self.surfaces_px[surface + 1 :]
        surfaces_px = np.vstack([np.minimum(above, rows), rows, np.maximum(below, rows)])
        if surface is Surface.EZ_OS and self.ez_present is not None:  # An absent EZ's edges move together.
            absent = self.ez_present < EZ_PRESENCE_THRESHOLD
            surfaces_px[Surface.IS_EZ, absent] = rows[absent]
        return self.with_surfaces(surfaces_px, columns)


def _compute_falloff(distance: Floats, radius: Floats | float) -> Floats:
    fraction: Floats = np.asarray(distance / radius, np.float64).clip(max=1)
    cosine: Floats = np.cos(fraction * np.pi)
    return np.asarray(0.5 + 0.5 * cosine)


def _interpolate_path_rows(path: Sequence[PixelPoint], ascan_count: int) -> Floats:
    """Return the path's row in each column that it crosses, else NaN.

    Later segments overwrite earlier ones.
    """
    rows = np.full(ascan_count, np.nan)
    for pair in pairwise(path):
        (left, left_row), (right, right_row) = sorted(pair)
        columns = np.arange(
            max(np.ceil(left - 0.5), 0), min(np.floor(right - 0.5) + 1, ascan_count), dtype=np.intp
        )
        rows[columns] = np.interp(columns + 0.5, (left, right), (left_row, right_row))
    return rows


def _compute_stroke_mask(
    shape: tuple[int, ...], start: PixelPoint, stop: PixelPoint, radii_px: PixelPoint
) -> Mask:
    """Return the pixels whose centres the brush covers. The minimum radius guarantees at least one."""
    radii = np.maximum(radii_px, 0.71)
    low, high = np.minimum(start, stop) - radii, np.maximum(start, stop) + radii + 1
    (left, top), (right, bottom) = np.clip([low, high], 0, shape[::-1]).astype(int)
    x = (np.arange(left, right) + 0.5 - start[0]) / radii[0]
    y = (np.arange(top, bottom)[:, None] + 0.5 - start[1]) / radii[1]
    stroke_vector = np.subtract(stop, start) / radii
    projection = (
        (x * stroke_vector[0] + y * stroke_vector[1]) / max(stroke_vector @ stroke_vector, 1e-9)
    ).clip(0, 1)
    stroke_mask = np.zeros(shape, bool)
    stroke_mask[top:bottom, left:right] = (
        np.hypot(x - projection * stroke_vector[0], y - projection * stroke_vector[1]) <= 1
    )
    return stroke_mask
