"""`Segmentation`: nine ordered surfaces and lesion masks, in the scan's original pixel coordinates."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from octdr_desktop.domain.anatomy import LesionClass, LesionType, PixelLabel, Surface
from octdr_desktop.domain.arrays import (
    Floats,
    Integers,
    Mask,
    Pixels,
    freeze_arrays,
    is_in_sorted,
    unravel_flat_indices,
)

LOW_CONFIDENCE_THRESHOLD = 0.8
"""A column with a lower confidence is marked as low confidence."""
LOW_CONFIDENCE_BSCAN_FRACTION = 0.05
"""A B-scan with at least this fraction of low-confidence columns is marked."""
EZ_PRESENCE_THRESHOLD = 0.5
"""The ellipsoid zone (EZ) is absent from a column with a lower `ez_present`."""
LESION_MASK_FIELDS = ("fluid", "hrf", "subretinal", "ped")
COLUMN_FIELDS = ("confidence", "ez_present", "least_certain_surface", "outline_confidence")


@dataclass(frozen=True, eq=False)
class LesionMask:
    """A sparse voxel mask, stored as ascending flat indices because lesions fill little of a volume."""

    shape: tuple[int, int, int]
    indices: Integers

    def __post_init__(self) -> None:
        freeze_arrays(self.indices)

    @classmethod
    def create_empty(cls, shape: tuple[int, int, int]) -> LesionMask:
        return cls(shape, np.empty(0, np.int32))

    def get_voxel_coordinates(self) -> tuple[Integers, Integers, Integers]:
        """Return the B-scan, row and A-scan of each voxel."""
        line, ascan = unravel_flat_indices(self.indices, self.shape[2])
        bscan, row = unravel_flat_indices(line, self.shape[1])
        return bscan, row, ascan

    def get_bscan_mask(self, index: int) -> Mask:
        mask = np.zeros(self.shape[1:], bool)
        limits = np.array([index, index + 1], self.indices.dtype) * mask.size
        start, stop = np.searchsorted(self.indices, limits)
        mask.ravel()[self.indices[start:stop] - index * mask.size] = True
        return mask

    def contains(self, indices: Integers) -> Mask:
        """Return whether each flat index is in the mask."""
        return is_in_sorted(indices, self.indices)

    def subtract(self, other: LesionMask) -> LesionMask:
        if other.indices.size >= self.indices.size:
            return LesionMask(self.shape, self.indices[~other.contains(self.indices)])
        shared = other.indices[self.contains(other.indices)].astype(self.indices.dtype)
        return LesionMask(self.shape, np.delete(self.indices, np.searchsorted(self.indices, shared)))

    def count_by_column(self) -> Floats:
        """Return the `(B-scan, A-scan)` height in pixels."""
        return self._column_counts.copy()

    @cached_property
    def _column_counts(self) -> Floats:
        bscan_count, depth, ascan_count = self.shape
        lines: Integers = self.indices // ascan_count
        columns: Integers = self.indices - (lines - lines // depth) * ascan_count
        counts = np.bincount(columns, minlength=bscan_count * ascan_count)
        return counts.reshape(bscan_count, ascan_count).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Segmentation:
    surfaces_px: Floats
    """`(Surface, B-scan, A-scan)` rows, where pixel row `r` spans `r` to `r + 1`.

    All nine are NaN in a column that shows no measurable retina: a blink, the disc, outside the image.
    """
    fluid: LesionMask
    hrf: LesionMask
    confidence: Floats
    """`(B-scan, A-scan)`: the probability that the column's least certain surface is within 20 µm."""
    subretinal: LesionMask | None = None
    """Subretinal fluid and hyperreflective material. None, like `ped`, if there are no lesion types."""
    ped: LesionMask | None = None
    """Pigment epithelial detachment; disjoint from `subretinal` and `fluid`."""
    ez_present: Floats | None = None
    """`(B-scan, A-scan)`: the probability that the EZ is present; NaN in a shadow or an unmeasured column."""
    least_certain_surface: Pixels | None = None
    """`(B-scan, A-scan)`: the `Surface` to which `confidence` refers."""
    outline_confidence: Floats | None = None
    """As `confidence`, for the ILM and BM alone. Corrections do not update it."""

    def __post_init__(self) -> None:
        bscan_count, _, ascan_count = self.fluid.shape
        for name, shape, expected_shape in (
            ("surfaces_px", self.surfaces_px.shape, (len(Surface), bscan_count, ascan_count)),
            *((name, mask.shape, self.fluid.shape) for name, mask in self.lesion_masks.items()),
            *((name, array.shape, (bscan_count, ascan_count)) for name, array in self.column_arrays.items()),
        ):
            if shape != expected_shape:
                raise ValueError(f"{name}.shape must be {expected_shape}, got {shape}")
        if (self.subretinal is None) != (self.ped is None):
            raise ValueError("subretinal and ped must both be None, or neither")
        missing = np.isnan(self.surfaces_px)
        if (missing != missing[0]).any():
            raise ValueError("each column of surfaces_px must have all nine surfaces or none")
        if (np.diff(self.surfaces_px, axis=0) < 0).any():
            raise ValueError("surfaces_px must not cross: each surface must lie at or below the previous one")
        freeze_arrays(self.surfaces_px, *self.column_arrays.values())

    @property
    def lesion_masks(self) -> dict[str, LesionMask]:
        """The members of `LESION_MASK_FIELDS` that are not None."""
        return {name: mask for name in LESION_MASK_FIELDS if (mask := getattr(self, name)) is not None}

    @property
    def column_arrays(self) -> dict[str, Any]:
        """The members of `COLUMN_FIELDS` that are not None."""
        return {name: array for name in COLUMN_FIELDS if (array := getattr(self, name)) is not None}

    @cached_property
    def lesion_types(self) -> dict[LesionType, LesionMask] | None:
        """Disjoint masks of IRF, SRF with hyperreflective material, and PED; None without lesion types."""
        if self.subretinal is None or self.ped is None:
            return None
        intraretinal = self.fluid.subtract(self.subretinal)
        return {LesionType.IRF: intraretinal, LesionType.SRF: self.subretinal, LesionType.PED: self.ped}

    @property
    def measured(self) -> Mask:
        """`(B-scan, A-scan)`: the columns that have surfaces."""
        return np.asarray(np.isfinite(self.surfaces_px[Surface.ILM]))

    @property
    def low_confidence(self) -> Mask:
        return self.measured & (self.confidence < LOW_CONFIDENCE_THRESHOLD)

    @property
    def low_outline_confidence(self) -> Mask:
        """The low-confidence columns in which the ILM or BM, and so the total thickness, is uncertain."""
        if self.outline_confidence is None:
            return self.low_confidence
        return self.low_confidence & (self.outline_confidence < LOW_CONFIDENCE_THRESHOLD)

    @property
    def hole_columns(self) -> Mask:
        """`(B-scan, A-scan)`: a full-thickness hole, where no retina lies on the RPE."""
        return np.asarray(self.surfaces_px[Surface.ILM] == self.surfaces_px[Surface.OS_RPE])

    def compute_lesion_type_image(self, bscan: int) -> Pixels | None:
        """Return the `LesionType` image of one B-scan; None without lesion types."""
        if self.lesion_types is None:
            return None
        image = np.zeros(self.fluid.shape[1:], np.uint8)
        for lesion_type, mask in self.lesion_types.items():
            image[mask.get_bscan_mask(bscan)] = lesion_type
        return image

    def compute_lesion_type_volume(self) -> Pixels | None:
        """Return the `LesionType` of every voxel; None without lesion types."""
        if self.lesion_types is None:
            return None
        volume = np.zeros(self.fluid.shape, np.uint8)
        for lesion_type, mask in self.lesion_types.items():
            volume.ravel()[mask.indices] = lesion_type
        return volume

    def labels(self, bscan: int) -> Pixels:
        """Return the `PixelLabel` image of one B-scan. A column without surfaces is all `VITREOUS`."""
        labels = compute_layer_labels(self.surfaces_px[:, bscan], self.fluid.shape[1])
        labels[self.fluid.get_bscan_mask(bscan)] = PixelLabel.FLUID
        labels[self.hrf.get_bscan_mask(bscan)] = PixelLabel.HRF
        return labels


def compute_layer_labels(surfaces_px: Floats, depth: int) -> Pixels:
    """Count the surfaces above each pixel's centre, which gives its `PixelLabel`."""
    centres = np.arange(depth, dtype=np.float32)[:, None] + 0.5
    labels = np.zeros((depth, surfaces_px.shape[1]), np.uint8)
    for rows in surfaces_px:
        labels += centres >= rows
    return labels


def compute_lesion_classes(
    fluid: Mask, hrf: Mask, subretinal: Mask | None = None, ped: Mask | None = None
) -> Pixels:
    """Combine the masks of one cross-section into a `LesionClass` image."""
    classes = np.zeros(fluid.shape, np.uint8)
    if subretinal is None or ped is None:
        classes[fluid] = LesionClass.FLUID
    else:
        classes[subretinal] = LesionClass.SHRM
        classes[fluid] = LesionClass.IRF
        classes[fluid & subretinal] = LesionClass.SRF
        classes[ped] = LesionClass.PED
    classes[hrf] = LesionClass.HRF
    return classes
