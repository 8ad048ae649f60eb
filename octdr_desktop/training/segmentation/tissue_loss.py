"""Augmentations that remove tissue: loss of the ellipsoid zone (EZ), and a full-thickness macular hole."""

import cv2
import numpy as np

from octdr_desktop.domain import Surface
from octdr_desktop.domain.arrays import Floats
from octdr_desktop.training.labelled_data import ABSENT, PRESENT, UNGRADED
from octdr_desktop.training.segmentation.crops import (
    Crop,
    make_matched_noise,
    make_smooth_noise,
    remap_rows,
    sample_log_uniform,
)
from octdr_desktop.training.segmentation.examples import FLUID, SUBRETINAL, fill_gaps

_ELM_HEIGHT_PX = 8  # Above IS/EZ, with a margin.
_MAX_ATTACHED_OS_PX = 16


def add_ez_loss(crop: Crop, rng: np.random.Generator) -> None:
    """Erase the EZ in one to three ranges of columns, and thin the outer retina there half of the time."""
    strength = np.zeros(len(crop.columns), np.float32)
    for _ in range(rng.integers(1, 4)):
        distance_px = sample_log_uniform(rng, 4, 70) - np.abs(crop.columns - rng.uniform(0, len(strength)))
        strength = np.maximum(strength, np.clip(distance_px / rng.uniform(1, 6) + 0.5, 0, 1))
    erase_ez(crop, rng, strength)
    if rng.random() < 0.5:
        smoothed = cv2.GaussianBlur(strength[None], (0, 0), rng.uniform(4, 12))[0]
        _thin_outer_retina(crop, np.asarray(rng.uniform(0.2, 0.7) * smoothed, np.float32))
    if rng.random() < 0.3:  # Hypertransmission into the choroid.
        below_bm = crop.rows > fill_gaps(crop.surfaces_px[Surface.BM])
        crop.image *= 1 + rng.uniform(0.1, 0.6) * strength * below_bm


def erase_ez(crop: Crop, rng: np.random.Generator, strength: Floats) -> None:
    """Blend the EZ and OS towards the ONL's texture by `strength`, 0 to 1 per column; update `crop.ez`."""
    opl_onl, is_ez, os_rpe = (
        fill_gaps(crop.surfaces_px[surface]) for surface in (Surface.OPL_ONL, Surface.IS_EZ, Surface.OS_RPE)
    )
    strength = strength * (os_rpe - is_ez < _MAX_ATTACHED_OS_PX)
    # Tile the ONL of a nearby column, so that the patch has real speckle and no mirror symmetry.
    height, width = crop.image.shape
    columns = (np.arange(width) + rng.choice([-1, 1]) * rng.integers(3, 9)).clip(0, width - 1)
    onl_height_px = np.clip(is_ez - _ELM_HEIGHT_PX - opl_onl, 3, 12).astype(int)[columns]
    rows = (is_ez - _ELM_HEIGHT_PX).astype(int)[columns] - np.arange(height)[:, None] % onl_height_px
    texture = crop.image[rows.clip(0, height - 1), columns] + rng.uniform(-0.05, 0.12)
    top = is_ez - (_ELM_HEIGHT_PX if rng.random() < 0.6 else 2.5)
    inside = np.clip(np.minimum(crop.rows - top, os_rpe + rng.uniform(-1, 1) - crop.rows) / 2 + 0.5, 0, 1)
    crop.image += inside * strength * (texture - crop.image)
    crop.ez[strength > 0.2] = np.nan
    crop.ez[(strength > 0.8) & (os_rpe > 0) & (os_rpe < height)] = 0


def _thin_outer_retina(crop: Crop, fraction: Floats) -> None:
    """Remove `fraction` of each column's height between OPL/ONL and OS/RPE; the inner layers move down."""
    top, bottom = (fill_gaps(crop.surfaces_px[surface]) for surface in (Surface.OPL_ONL, Surface.OS_RPE))
    height_px = np.maximum(bottom - top, 1)
    drop_px = fraction * np.minimum(height_px, 35)
    remap_rows(crop, crop.rows - drop_px * np.clip((bottom - crop.rows) / (height_px - drop_px), 0, 1))
    crop.surfaces_px += drop_px * np.clip((bottom - crop.surfaces_px) / height_px, 0, 1)


def add_macular_hole(crop: Crop, rng: np.random.Generator) -> None:
    """Open a hole with swollen, rounded, lifted edges. Inside it, every inner surface lies on OS/RPE."""
    ilm, os_rpe = (fill_gaps(crop.surfaces_px[surface]) for surface in (Surface.ILM, Surface.OS_RPE))
    centre = rng.uniform(0.15, 0.85) * len(ilm)
    edge_distance_px = np.abs(crop.columns - centre) - sample_log_uniform(rng, 6, 45)
    outside_px = np.maximum(edge_distance_px, 0)
    edge_fraction: Floats = np.minimum(outside_px / rng.uniform(5, 22), 1)
    roundness = np.sqrt(1 - (1 - edge_fraction) ** 2)
    swelling = 1 + rng.uniform(0, 0.7) * np.exp(-((outside_px / rng.uniform(30, 70)) ** 2))
    thickness_px = np.maximum(os_rpe - ilm, 1)
    scale = np.maximum(roundness * swelling, 1e-3)
    lift_px = (1 - roundness) * swelling * thickness_px * rng.uniform(0.3, 0.7)
    lift_px += rng.uniform(0, 25) * np.maximum(1 - outside_px / rng.uniform(10, 45), 0) ** 2
    bottom = os_rpe - lift_px
    top = bottom - scale * thickness_px

    background = rng.uniform(-0.03, 0.08) + make_matched_noise(crop, rng)
    rows = crop.rows
    tissue_rows = np.where(rows < top, ilm + rows - top, os_rpe - np.maximum(bottom - rows, 0) / scale)
    remap_rows(crop, np.where(rows < os_rpe, tissue_rows, rows))
    in_hole = edge_distance_px <= 0
    empty = np.clip(np.minimum(rows - bottom, os_rpe - rows) + 0.5, 0, np.minimum(lift_px, 1))
    empty[:, in_hole] = np.clip(os_rpe[in_hole] - rows + 0.5, 0, 1)
    # Cysts in the edges.
    relative_depth = (rows - top) / (bottom - top)
    envelope = 1 - ((relative_depth - 0.52) / 0.27) ** 2 - ((outside_px - 32) / rng.uniform(12, 26)) ** 2
    pattern = make_smooth_noise(rng, crop.image.shape, (rng.uniform(15, 40), rng.uniform(4, 10)))
    cysts = np.clip(5 * np.minimum(envelope, pattern + rng.uniform(-1, 1)), 0, 1)
    crop.image += np.maximum(empty, cysts).astype(np.float32) * (background - crop.image)
    crop.image *= 1 + rng.uniform(0, 0.4) * in_hole.astype(np.float32) * (rows > os_rpe)

    crop.lesions[cysts > 0.5] = (PRESENT, ABSENT, ABSENT, ABSENT)
    crop.lesions[empty > 0.5] = ABSENT
    for channel in (FLUID, SUBRETINAL):  # Under a lifted edge, SRF and vitreous are continuous.
        crop.lesions[..., channel][(empty > 0.5) & ~in_hole] = UNGRADED
    inner = crop.surfaces_px[: Surface.OS_RPE]
    inner[:] = np.where(
        in_hole, np.where(np.isfinite(inner), os_rpe, np.nan), bottom - (os_rpe - inner) * scale
    )
    crop.ez[lift_px > 2] = np.nan
    crop.ez[in_hole] = 0
