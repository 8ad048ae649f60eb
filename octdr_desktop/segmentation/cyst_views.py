"""Test-time augmentation of large cysts.

A large cyst has no landmarks, so the surfaces predicted inside it depend on its position in the image.
Averaging with a mirrored and shifted view of its columns halves that scatter.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from octdr_desktop.domain.arrays import Floats
from octdr_desktop.segmentation.input_transforms import NETWORK_STRIDE
from octdr_desktop.segmentation.runtime import NetworkOutput, OnnxNetwork
from octdr_desktop.segmentation.surfaces import BIN_PX

_LARGE_CYST_PX = 64  # Fluid height in one column: 250 µm.
_CYST_EDGE_PX = 25
_COLUMN_STEP = 4
_MARGIN_PX = 16  # Columns beside the cyst that are averaged too.
_MIN_CONTEXT_PX = 24  # Further columns that the view shows on each side.
_SHIFT_PX = 10  # Not a multiple of the network's coarser strides.

type MapFunction = Callable[..., Iterable[Any]]
"""`map`, or an executor's."""


class _CystView(NamedTuple):
    band: Floats
    """Mirrored, and `_SHIFT_PX` rows lower than the original band."""
    columns: slice
    """The averaged columns of the original band."""
    offset_px: int
    """Their start in the view, once it is mirrored back."""
    output: NetworkOutput


def refine_large_cysts(
    bands: Sequence[Floats], outputs: Sequence[NetworkOutput], network: OnnxNetwork, map_function: MapFunction
) -> None:
    """Average the surfaces and lesions of `outputs`, in place, with a second view of each large cyst."""
    views: list[_CystView] = [view for view in map_function(_create_view, bands, outputs) if view]
    list(map_function(_average_view, views, network.run([view.band for view in views])))


def _create_view(band: Floats, output: NetworkOutput) -> _CystView | None:
    if output.lesions[0].max() <= 0:
        return None
    heights_px = np.count_nonzero(output.lesions[0, :, ::_COLUMN_STEP] > 0, axis=0)
    if heights_px.max() <= _LARGE_CYST_PX:
        return None
    first, last = (np.flatnonzero(heights_px > _CYST_EDGE_PX)[[0, -1]] * _COLUMN_STEP).tolist()
    start, stop = max(first - _MARGIN_PX, 0), min(last + _MARGIN_PX, band.shape[1])
    offset_px = _MIN_CONTEXT_PX + (start + _SHIFT_PX - _MIN_CONTEXT_PX) % (NETWORK_STRIDE // 2)
    width_px = -(-(offset_px + stop - start + _MIN_CONTEXT_PX) // NETWORK_STRIDE) * NETWORK_STRIDE
    padding_px = 2 * NETWORK_STRIDE
    padded = np.pad(band[:-_SHIFT_PX], ((_SHIFT_PX, 0), (padding_px, padding_px)), "reflect")
    left = padding_px + start - offset_px
    return _CystView(padded[:, left : left + width_px][:, ::-1], slice(start, stop), offset_px, output)


def _average_view(view: _CystView, view_output: NetworkOutput) -> None:
    start, stop = view.columns.start, view.columns.stop
    view_start, view_stop = view.offset_px, view.offset_px + stop - start
    lesions = view.output.lesions[:, :-_SHIFT_PX, start:stop]
    lesions += view_output.lesions[..., ::-1][:, _SHIFT_PX:, view_start:view_stop]
    lesions /= 2
    shift_bins = _SHIFT_PX // BIN_PX
    surfaces = view.output.surfaces[:, start // BIN_PX : stop // BIN_PX]
    view_surfaces = view_output.surfaces[:, ::-1][:, view_start // BIN_PX : view_stop // BIN_PX, shift_bins:]
    probabilities: Floats = np.exp(surfaces)
    probabilities[..., :-shift_bins] += np.exp(view_surfaces)
    np.log(probabilities / probabilities.sum(axis=2, keepdims=True) + 1e-30, out=surfaces)
