"""Decode the network's detachment logits into the subretinal space and PED, and classify the fluid."""

import cv2
import numpy as np

from octdr_desktop.domain import Surface
from octdr_desktop.domain.arrays import Floats, Integers, Mask, find_runs
from octdr_desktop.segmentation.reflectivity import Reflectivity, dilate_columns
from octdr_desktop.segmentation.surfaces import BIN_PX

# Hysteresis, for the subretinal space and PED: the network underestimates the extent of both.
_EDGE_LOGITS = (-1.0, -2.0)
_CORE_LOGIT = 0.5
_MIN_CORE_AREA_PX = 4  # At the logits' resolution, where a pixel is 183 µm².
_SUPPRESSED_LOGIT = -5.0
_RPE_UM = 16.0  # The depth below OS/RPE from which everything in a detachment is PED.
_MIN_DETACHED_BAND_UM = 50.0  # OS/RPE to BM.
_SPECKLE_BOX_UM = (20.0, 60.0)
_MAX_FLUID_REFLECTIVITY = 0.35
_MIN_MATERIAL_REFLECTIVITY = 0.15
_HOLE_WALL_UM = 70.0


def decode_detachments(
    logits: Floats, top_px: float, rows_per_px: float, surfaces_px: Floats
) -> tuple[Integers, Integers]:
    """Return the ascending flat indices of the subretinal space and of PED in the original B-scan.

    `logits` is the network's `detachments` output for a band that starts at working row `top_px`; a working
    row is `rows_per_px` original rows. Both lesions lie between IS/EZ and BM.
    """
    margins = np.stack([_apply_hysteresis(*pair) for pair in zip(logits, _EDGE_LOGITS, strict=True)])
    occupied_bins = np.flatnonzero(margins.max(axis=(0, 2)) > 0)
    if not occupied_bins.size:
        return np.empty(0, np.intp), np.empty(0, np.intp)
    start, stop = (
        max(round((top_px + BIN_PX * int(edge)) * rows_per_px), 0)
        for edge in (occupied_bins[0] - 1, occupied_bins[-1] + 2)
    )
    ascan_count = surfaces_px.shape[1]
    column_scale, row_scale = logits.shape[2] / ascan_count, 1 / (rows_per_px * BIN_PX)
    first_bin = (start + 0.5) * row_scale - 0.5 - top_px / BIN_PX
    to_band = np.array([[column_scale, 0, (column_scale - 1) / 2], [0, row_scale, first_bin]])
    subretinal, ped = (
        cv2.warpAffine(
            channel,
            to_band,
            (ascan_count, max(stop - start, 1)),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )
        for channel in margins
    )
    detached = _find_rows_between(
        surfaces_px[Surface.IS_EZ], surfaces_px[Surface.BM], start, start + len(ped)
    )
    detached &= np.maximum(subretinal, ped) > 0
    offset = start * ascan_count
    return (
        np.flatnonzero(detached & (subretinal >= ped)) + offset,
        np.flatnonzero(detached & (subretinal < ped)) + offset,
    )


def _apply_hysteresis(logits: Floats, edge_logit: float) -> Floats:
    """Return the excess over `edge_logit`, which is negative in every component without a core."""
    if logits.max() <= _CORE_LOGIT:
        return np.full_like(logits, _SUPPRESSED_LOGIT)
    candidates = logits > edge_logit
    count, labels = cv2.connectedComponents(candidates.view(np.uint8))
    components = np.asarray(labels, np.int32)
    has_core = np.bincount(components[logits > _CORE_LOGIT], minlength=count) >= _MIN_CORE_AREA_PX
    shifted: Floats = logits - edge_logit
    shifted[candidates & ~has_core[components]] = _SUPPRESSED_LOGIT
    return shifted


def _find_rows_between(top_px: Floats, bottom_px: Floats, start: int, stop: int) -> Mask:
    centres = np.arange(start, stop, dtype=np.float32)[:, None] + 0.5
    return np.asarray((centres >= top_px) & (centres < bottom_px))


def reconcile_lesions(
    fluid: Integers, subretinal: Integers, ped: Integers, surfaces_px: Floats, reflectivity: Reflectivity
) -> dict[str, Integers]:
    """Make three sets of flat indices consistent with the surfaces and with each other.

    The subretinal space rests on the RPE and a PED on BM. Subretinal fluid is dark, and material bright.
    """
    ilm_px, is_ez_px, os_rpe_px, bm_px = surfaces_px[[Surface.ILM, Surface.IS_EZ, Surface.OS_RPE, Surface.BM]]
    lesions = {"fluid": fluid, "subretinal": subretinal, "ped": ped}
    if not any(indices.size for indices in lesions.values()):
        return lesions
    depth, ascan_count = reflectivity.pixels.shape
    start, stop = max(int(np.nanmin(ilm_px)), 0), min(int(np.nanmax(bm_px)) + 1, depth)
    is_fluid, is_subretinal, is_ped = masks = np.zeros((3, stop - start, ascan_count), bool)
    for mask, indices in zip(masks, lesions.values(), strict=True):
        mask.ravel()[indices[indices < stop * ascan_count] - start * ascan_count] = True

    above_rpe = _find_rows_between(is_ez_px, os_rpe_px, start, stop)
    below_rpe = _find_rows_between(os_rpe_px + _RPE_UM / reflectivity.axial_um, bm_px, start, stop)
    is_thick_band = (bm_px - os_rpe_px) * reflectivity.axial_um > _MIN_DETACHED_BAND_UM
    # A PED extends over the whole run of columns in which the band is thick.
    ped_columns = is_ped.any(axis=0) | (is_thick_band & (below_rpe & (is_fluid | is_subretinal)).any(axis=0))
    for first, last in find_runs(is_thick_band):
        ped_columns[first:last] = ped_columns[first:last].any()
    is_ped |= below_rpe & ped_columns
    is_subretinal |= is_fluid & above_rpe
    if is_subretinal.any():
        first_rows: Floats = np.where(is_subretinal.any(axis=0), start + is_subretinal.argmax(axis=0), np.inf)
        is_subretinal |= _find_rows_between(first_rows.astype(np.float32), os_rpe_px, start, stop) & above_rpe
    below_ez = _find_rows_between(is_ez_px, bm_px, start, stop)
    is_subretinal &= ~below_rpe & below_ez
    is_ped &= ~is_subretinal & below_ez
    is_fluid &= is_subretinal | _find_rows_between(ilm_px, is_ez_px, start, stop)
    if is_subretinal.any():
        brightness = reflectivity.compute_smoothed_rows(start, stop, *_SPECKLE_BOX_UM)
        is_fluid &= ~is_subretinal | (brightness < _MAX_FLUID_REFLECTIVITY)
        is_fluid |= is_subretinal & (brightness < _MIN_MATERIAL_REFLECTIVITY)
    # The cavity of a hole is continuous with the vitreous, also under its overhanging walls.
    near_hole = dilate_columns(ilm_px == os_rpe_px, _HOLE_WALL_UM, reflectivity.lateral_um)
    is_fluid &= is_subretinal | ~near_hole
    return {
        name: np.flatnonzero(mask) + start * ascan_count for name, mask in zip(lesions, masks, strict=True)
    }
