"""Run the network on B-scans that are cropped to the retina."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import NamedTuple

import cv2
import numpy as np

from octdr_desktop.domain import Surface
from octdr_desktop.domain.arrays import Floats, Mask, Pixels
from octdr_desktop.segmentation import input_transforms
from octdr_desktop.segmentation.cyst_views import MapFunction, refine_large_cysts
from octdr_desktop.segmentation.runtime import NetworkOutput, OnnxNetwork
from octdr_desktop.segmentation.surfaces import BIN_PX

_EDGE_MARGIN_PX = 6  # A surface this close to the band's edge may lie outside the band.
_MIN_RUN_COLUMNS = 9  # Output columns (210 µm): narrower gaps are vessel shadows, narrower islands are noise.
_TOP_MARGIN_PX = 25
_MIN_TISSUE_BRIGHTNESS = 0.25


class _Crop(NamedTuple):
    band: Floats
    top_px: int
    has_rows_below: bool


@dataclass(frozen=True)
class BscanPrediction:
    """The network's undecoded outputs for one B-scan, at the working resolution."""

    top_px: int
    """The working row at which the band starts."""
    band: Floats
    """The network's input: the normalised brightness of the rows that hold the retina."""
    log_probabilities: Floats
    """`(Surface, column, bin)` log-probabilities."""
    lesion_logits: Floats
    retina_columns: Mask
    """The columns of `log_probabilities` that show a whole retina."""
    detachment_logits: Floats | None = None
    """Logits of subretinal fluid or material and of PED, at half resolution; None if the model has none."""
    ez_logits: Floats | None = None
    """Per column, the logit that the ellipsoid zone is present; None if the model has none."""


def predict_bscans(
    bscans: Sequence[Pixels],
    working_shape: tuple[int, int],
    network: OnnxNetwork,
    map_function: MapFunction = map,
) -> list[BscanPrediction]:
    """Predict original B-scans. A too tightly cropped one is rerun at full depth.

    Each pass is one `network.run`; `map_function` distributes the work between the passes.
    """
    crops: list[_Crop] = list(map_function(partial(_crop_bscan, working_shape=working_shape), bscans))
    outputs = network.run([crop.band for crop in crops])
    rerun_indices = list(compress(range(len(crops)), map_function(_is_cropped_too_tightly, crops, outputs)))
    for index in rerun_indices:
        crops[index] = _crop_bscan(bscans[index], working_shape, is_full_depth=True)
    for index, output in zip(rerun_indices, network.run([crops[i].band for i in rerun_indices]), strict=True):
        outputs[index] = output
    refine_large_cysts([crop.band for crop in crops], outputs, network, map_function)
    return list(map_function(_build_prediction, crops, outputs))


def _crop_bscan(bscan: Pixels, working_shape: tuple[int, int], is_full_depth: bool = False) -> _Crop:
    bscan = input_transforms.remove_white_padding(input_transforms.resize_image(bscan, *working_shape))
    blocks = input_transforms.compute_block_means(bscan)
    lut = input_transforms.compute_brightness_lut(blocks)
    rows = (0, len(bscan)) if is_full_depth else input_transforms.find_retina_rows(blocks, lut, len(bscan))
    band, top_px = input_transforms.crop_retina_band(bscan, lut, *rows)
    return _Crop(band, top_px, top_px + len(band) < len(bscan))


def _threshold_retina_columns(logits: Floats) -> Mask:
    return np.asarray(cv2.medianBlur((logits[None] > 0).view(np.uint8), 2 * _MIN_RUN_COLUMNS - 1)[0] > 0)


def _is_cropped_too_tightly(crop: _Crop, output: NetworkOutput) -> bool:
    ilm, bm = (output.surfaces[surface].argmax(axis=1) * BIN_PX for surface in (Surface.ILM, Surface.BM))
    at_top: Mask = (ilm < _EDGE_MARGIN_PX) & (crop.top_px > 0)
    at_bottom: Mask = (bm > len(crop.band) - _EDGE_MARGIN_PX) & crop.has_rows_below
    return bool(((at_top | at_bottom) & _threshold_retina_columns(output.retina)).sum() > _MIN_RUN_COLUMNS)


def _build_prediction(crop: _Crop, output: NetworkOutput) -> BscanPrediction:
    band, top, _ = crop
    log_probabilities, lesions, retina_logits = output[:3]
    retina = _threshold_retina_columns(retina_logits)
    if top == 0:
        retina &= ~_find_top_clipped_columns(band, log_probabilities[Surface.ILM].argmax(axis=1) * BIN_PX)
    # A uniform distribution leaves the paths unconstrained in columns without a retina.
    log_probabilities[:, ~retina] = np.log(1 / log_probabilities.shape[2])
    return BscanPrediction(top, band, log_probabilities, lesions, retina, output.detachments, output.ez)


def _find_top_clipped_columns(band: Floats, ilm_px: Floats) -> Mask:
    """Return the columns whose ILM is above the image; there the predicted ILM is inside the retina."""
    brightness = cv2.blur(band[:4].mean(axis=0, keepdims=True), (15, 1))[0, ::BIN_PX]
    clipped = (brightness > _MIN_TISSUE_BRIGHTNESS) & (ilm_px < _TOP_MARGIN_PX)
    # A clipped column is dark at the top where a cyst or the ONL meets the edge; close those gaps.
    closed = cv2.morphologyEx(clipped[None].view(np.uint8), cv2.MORPH_CLOSE, np.ones((1, 61), np.uint8))
    return np.asarray(clipped | ((closed[0] > 0) & (ilm_px < 4 * _TOP_MARGIN_PX)))
