"""Pixel evidence of which B-scans show the same tissue."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from octdr_desktop.domain import Motion, Scan, Segmentation, Surface
from octdr_desktop.domain.arrays import Floats, Integers

_ROW_DEPTHS_UM = np.arange(-280, 264, 8, dtype=np.float32)
"""The sampled depths below BM."""
_CHOROID_START = int(np.searchsorted(_ROW_DEPTHS_UM, 8))
_ROWS_PER_BAND = 4
_COLUMN_UM = 47.0
_SPECKLE_ASCAN_COUNT = 128
_CHOROID_SIGMAS_UM = (40.0, 300.0)
_MIN_CONTRAST = 0.5
"""In grey levels. Padding has less."""


@dataclass(frozen=True, eq=False)
class BscanTexture:
    """Unit vectors, one for each B-scan, whose dot products are correlations. A blank B-scan's are zero."""

    speckle: Floats
    """Correlates only between copies of one B-scan."""
    choroid: Floats
    """Choroidal vessels, which decorrelate within about 200 µm."""
    slab: Floats
    """The retina and choroid at low resolution."""

    @classmethod
    def from_scan(cls, scan: Scan, segmentation: Segmentation, motion: Motion, bscans: Integers) -> Self:
        """`bscans` are the indices to describe; each must have some measured columns."""
        geometry = scan.geometry
        ascans = np.arange(geometry.shape[2], dtype=np.float32)
        speckle_step = max(len(ascans) // _SPECKLE_ASCAN_COUNT, 1)
        size = (round(geometry.width_um / _COLUMN_UM), len(_ROW_DEPTHS_UM) // _ROWS_PER_BAND)
        depths_px = _ROW_DEPTHS_UM[:, None] / np.float32(geometry.axial_um)
        speckle, slabs = [], []
        for index in bscans:
            bm_px = segmentation.surfaces_px[Surface.BM, index]
            measured = np.isfinite(bm_px)
            columns = ascans + np.float32(motion.lateral_px[index])
            # Whole rows, so that copies whose BM differs slightly are still sampled alike.
            rows = np.rint(
                np.interp(columns, ascans[measured], bm_px[measured]).astype(np.float32) + depths_px
            )
            column_map = np.tile(columns, (len(rows), 1))
            flat = cv2.remap(
                scan.pixels[index], column_map, rows, cv2.INTER_NEAREST, None, cv2.BORDER_REPLICATE
            )
            slabs.append(cv2.resize(flat.astype(np.float32), size, interpolation=cv2.INTER_AREA))
            speckle.append(np.diff(flat[::2].astype(np.float32), 2, axis=1)[:, ::speckle_step])
        slab = np.stack(slabs)
        choroid = slab[:, _CHOROID_START // _ROWS_PER_BAND :]
        fine, coarse = (blur_rows(choroid, sigma_um / _COLUMN_UM) for sigma_um in _CHOROID_SIGMAS_UM)
        # Only signs are compared, so that no edge of padding or of a shadow outweighs the tissue.
        vessels = fine - coarse
        return cls(
            _normalize(np.sign(np.stack(speckle))),
            _normalize(np.sign(vessels) * (np.abs(vessels) > _MIN_CONTRAST)),
            _normalize(slab - slab.mean(axis=2, keepdims=True)),
        )


def blur_rows(values: Floats, sigma_px: float) -> Floats:
    """Apply a Gaussian along the last axis."""
    rows = np.ascontiguousarray(values, np.float32).reshape(-1, values.shape[-1])
    return np.asarray(cv2.GaussianBlur(rows, (0, 1), sigma_px), np.float32).reshape(values.shape)


def _normalize(values: Floats) -> Floats:
    vectors = values.reshape(len(values), -1)
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1), np.float32)
