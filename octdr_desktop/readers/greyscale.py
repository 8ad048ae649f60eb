"""Conversion of decoded frames of any bit depth to one 8-bit volume."""

import os
import threading
from bisect import bisect_left
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from octdr_desktop.domain.arrays import Floats, Integers, Pixels
from octdr_desktop.readers.source import BscanObserver, make_corrupt_file_error

_MAX_SAMPLE_COUNT = 2**20
_BLACK_AND_WHITE_PERCENTILES = (10, 99.99)


def convert_to_uint8(values: Integers) -> Pixels:
    """Keep the eight highest bits in use, because 10- and 12-bit data are often declared as 16-bit."""
    if values.dtype == np.uint8:
        return values.astype(np.uint8, copy=False)
    offset = min(int(values.min()), 0)
    shift = max((int(values.max()) - offset).bit_length() - 8, 0)
    converted = np.empty(values.shape, np.uint8)
    for target, source in zip(converted, values, strict=True):
        target[...] = (source.astype(np.int64) - offset) >> shift
    return converted


def stretch_to_uint8(bscans: Sequence[np.ndarray] | np.ndarray) -> Pixels:
    """Map logarithmic values of unknown range to grey levels, from the noise floor to the maximum."""
    pixels = np.empty((len(bscans), *bscans[0].shape), np.uint8)
    stride = pixels.size // _MAX_SAMPLE_COUNT | 1
    samples = np.concatenate([bscan.flat[::stride] for bscan in bscans])
    samples = samples[np.isfinite(samples) & (samples != 0)]  # Zero is padding.
    black, white = np.percentile(samples, _BLACK_AND_WHITE_PERCENTILES) if samples.size else (0, 0)
    scale = np.float32(255 / ((white - black) or 1))
    for target, bscan in zip(pixels, bscans, strict=True):
        # `fmax` replaces NaN by zero.
        levels: Floats = (bscan - np.float32(black)) * scale + 0.5
        levels = np.fmax(levels, 0)
        target[...] = np.fmin(levels, 255)
    return pixels


def stack_bscans(
    decoders: Sequence[Callable[[], Integers]], size: tuple[int, int], observer: BscanObserver | None = None
) -> Pixels:
    """Decode B-scans of `size` (depth, A-scans) in parallel, and convert them to 8 bits with one scale.

    `observer` receives only 8-bit B-scans, because the scale of others depends on the whole volume.
    """
    pending_indices, lock = list(range(len(decoders))), threading.Lock()

    def select_index(default_index: int) -> int:
        if observer is None:
            return default_index
        with lock:
            return _pop_nearest(pending_indices, observer.focus_bscan)

    def store_bscan(index: int, bscan: Integers) -> None:
        if bscan.shape != size or bscan.dtype != volume.dtype:
            raise make_corrupt_file_error(
                f"B-scan {index + 1} differs in size or bit depth from the rest of the scan"
            )
        volume[index] = bscan
        if observer and volume.dtype == np.uint8:
            observer.add_bscan(index, np.asarray(volume[index], np.uint8))

    def decode_bscan(task_index: int) -> None:
        index = select_index(task_index)
        store_bscan(index, decoders[index]())

    first_index = select_index(0)
    first = decoders[first_index]()
    volume = np.empty((len(decoders), *size), first.dtype)
    store_bscan(first_index, first)
    with ThreadPoolExecutor(os.process_cpu_count()) as pool:
        list(pool.map(decode_bscan, range(1, len(decoders))))
    return convert_to_uint8(volume)


def _pop_nearest(sorted_indices: list[int], target: int) -> int:
    position = min(bisect_left(sorted_indices, target), len(sorted_indices) - 1)
    is_previous_nearer = (
        position > 0 and target - sorted_indices[position - 1] < sorted_indices[position] - target
    )
    return sorted_indices.pop(position - is_previous_nearer)
