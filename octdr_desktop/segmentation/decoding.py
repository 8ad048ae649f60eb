"""Decode the network's prediction for a B-scan onto the original pixel grid."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from octdr_desktop.domain import LesionMask, Segmentation, Surface
from octdr_desktop.domain.arrays import Floats, Integers, Pixels, is_in_sorted
from octdr_desktop.segmentation.edge_alignment import align_outline_with_edges
from octdr_desktop.segmentation.ellipsoid_zone import collapse_absent_ez, decode_ez_presence
from octdr_desktop.segmentation.inference import BscanPrediction
from octdr_desktop.segmentation.lesion_types import decode_detachments, reconcile_lesions
from octdr_desktop.segmentation.lesions import decode_fluid_pixels, decode_hrf_pixels
from octdr_desktop.segmentation.outer_surfaces import bridge_bm_under_ped, collapse_holes
from octdr_desktop.segmentation.reflectivity import Reflectivity
from octdr_desktop.segmentation.surfaces import (
    BIN_PX,
    compute_surface_rows,
    move_ipl_inl_above_cysts,
    order_surfaces,
)

_CLIPPED_MARGIN_PX = 2.0


@dataclass(frozen=True)
class DecodedBscan:
    surfaces_px: Floats
    lesions: dict[str, Integers]
    """Ascending flat indices, by the field names of `Segmentation`."""
    columns: dict[str, Any]
    """Arrays with one value per A-scan, by the field names of `Segmentation`."""


def decode_prediction(
    prediction: BscanPrediction,
    paths: Integers,
    pixels: Pixels,
    working_rows: int,
    axial_um: float,
    lateral_um: float,
) -> DecodedBscan:
    """`pixels` is the original B-scan, which has `working_rows` rows at the network's resolution."""
    depth, ascan_count = pixels.shape
    rows, surface_confidence = compute_surface_rows(prediction.log_probabilities, paths)
    rows = align_outline_with_edges(rows, surface_confidence, prediction.band)
    rows = move_ipl_inl_above_cysts(rows, prediction.lesion_logits[0, :, ::BIN_PX] > 0) + prediction.top_px
    clipped = (rows[Surface.ILM] < _CLIPPED_MARGIN_PX) | (
        rows[Surface.BM] > working_rows - _CLIPPED_MARGIN_PX
    )
    rows[:, clipped | ~prediction.retina_columns] = np.nan
    rows_per_px = depth / working_rows
    surfaces_px = order_surfaces(_resize_columns(rows * rows_per_px, ascan_count))
    unmeasured = np.isnan(surfaces_px[0])
    confidence = np.where(
        unmeasured, np.float32(0), _resize_columns(surface_confidence, ascan_count).clip(0, 1)
    )
    columns = {
        "confidence": confidence.min(axis=0),
        "least_certain_surface": confidence.argmin(axis=0).astype(np.uint8),
        "outline_confidence": confidence[[Surface.ILM, Surface.BM]].min(axis=0),
    }
    reflectivity = Reflectivity.from_bscan(pixels, surfaces_px, axial_um, lateral_um)
    surfaces_px, lesions = _decode_lesions(prediction, surfaces_px, rows_per_px, reflectivity)
    if prediction.ez_logits is not None:
        subretinal_fluid = lesions.get("subretinal", np.empty(0, np.intp))
        subretinal_fluid = subretinal_fluid[is_in_sorted(subretinal_fluid, lesions["fluid"])]
        columns["ez_present"] = decode_ez_presence(
            _resize_columns(prediction.ez_logits[None], ascan_count)[0],
            surfaces_px,
            _count_by_column(subretinal_fluid, ascan_count),
            reflectivity,
        )
        surfaces_px = collapse_absent_ez(surfaces_px, columns["ez_present"])
    return DecodedBscan(surfaces_px, lesions, columns)


def _decode_lesions(
    prediction: BscanPrediction, surfaces_px: Floats, rows_per_px: float, reflectivity: Reflectivity
) -> tuple[Floats, dict[str, Integers]]:
    """Return the surfaces, corrected if the model has lesion types, and the flat indices of each lesion."""
    shape, spacing_um = reflectivity.pixels.shape, (reflectivity.axial_um, reflectivity.lateral_um)
    detachments = None
    if prediction.detachment_logits is not None:
        detachments = decode_detachments(
            prediction.detachment_logits, prediction.top_px, rows_per_px, surfaces_px
        )
        surfaces_px = bridge_bm_under_ped(
            surfaces_px, _count_by_column(detachments[1], shape[1]), *spacing_um
        )
        surfaces_px = collapse_holes(surfaces_px.clip(max=shape[0]), *spacing_um)
    fluid_logits, hrf_logits = prediction.lesion_logits
    placement = (prediction.top_px, rows_per_px, surfaces_px)
    fluid = np.asarray(np.ravel_multi_index(decode_fluid_pixels(fluid_logits, *placement), shape))
    hrf = np.asarray(np.ravel_multi_index(decode_hrf_pixels(hrf_logits, prediction.band, *placement), shape))
    lesions: dict[str, Integers] = {"fluid": fluid}
    if detachments is not None:
        lesions = reconcile_lesions(fluid, *detachments, surfaces_px, reflectivity)
        # A focus is intraretinal; a bright spot in a detachment is part of its material.
        hrf = _subtract_indices(_subtract_indices(hrf, lesions["subretinal"]), lesions["ped"])
    return surfaces_px, lesions | {"fluid": _subtract_indices(lesions["fluid"], hrf), "hrf": hrf}


def _subtract_indices(indices: Integers, excluded: Integers) -> Integers:
    return indices[~is_in_sorted(indices, excluded)]


def _count_by_column(indices: Integers, ascan_count: int) -> Floats:
    return np.bincount(indices.astype(np.intp) % ascan_count, minlength=ascan_count).astype(np.float32)


def stack_bscans(bscans: Sequence[DecodedBscan], depth: int) -> Segmentation:
    surfaces_px = np.stack([bscan.surfaces_px for bscan in bscans], axis=1)
    _, bscan_count, ascan_count = surfaces_px.shape
    fields: dict[str, Any] = {
        name: np.stack([bscan.columns[name] for bscan in bscans]) for name in bscans[0].columns
    }
    for name in bscans[0].lesions:
        parts = [bscan.lesions[name] + index * depth * ascan_count for index, bscan in enumerate(bscans)]
        fields[name] = LesionMask((bscan_count, depth, ascan_count), np.concatenate(parts, dtype=np.int32))
    return Segmentation(surfaces_px, **fields)


def _resize_columns(values: Floats, ascan_count: int) -> Floats:
    resized = cv2.resize(
        values.astype(np.float32), (ascan_count, len(values)), interpolation=cv2.INTER_LINEAR
    )
    return np.asarray(resized, np.float32)
