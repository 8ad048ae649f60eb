"""Detects text that is drawn into B-scans, as in screenshots and some image exports.

A glyph is a small connected region that is much brighter or darker than its surroundings. Speckle produces
such regions too, but not several in a row with a common baseline, a common intensity and clear margins.
"""

from collections.abc import Iterator

import cv2
import numpy as np

from octdr_desktop.domain import Scan
from octdr_desktop.domain.arrays import Integers, Mask, Pixels
from octdr_desktop.readers.registry import has_instrument_samples

_BACKGROUND_KERNEL = np.ones((9, 9), np.uint8)
"""Wider than a glyph's strokes."""
_CONTRAST_THRESHOLDS = (70, 120)
_MIN_HEIGHT_PX, _MAX_HEIGHT_PX = 6, 64
_MIN_GLYPH_COUNT = 4
_MAX_PEAK_DIFFERENCE = 35
_MIN_HEIGHT_RATIO = 0.6
_MAX_GAP_PER_HEIGHT = 2
_MAX_MEAN_ASPECT_RATIO = 2
"""Width divided by height. The fragments of a thin retinal band are wider."""
_MIN_PEAK_CONTRAST = 25
"""Above the threshold. Most speckle barely exceeds it."""
_MARGIN_PX = 3
_MAX_MARGIN_DENSITY_RATIO, _MAX_SHORT_LINE_MARGIN_DENSITY_RATIO = 0.1, 0.03
"""The rows above and below a line of text are almost empty, whereas speckle continues. The second limit is
for a line of only `_MIN_GLYPH_COUNT` glyphs, which speckle forms most often."""


def is_annotated(scan: Scan) -> bool:
    """Whether the B-scans are declared or seem to contain text. `scan.source` must be the export's path."""
    return scan.has_burned_in_annotation or (
        not has_instrument_samples(scan.source) and has_burned_in_text(scan.pixels)
    )


def has_burned_in_text(pixels: Pixels) -> bool:
    """`pixels` is `(B-scan, depth, A-scan)`."""
    return any(_has_bright_text(image) for bscan in pixels for image in (bscan, ~bscan))


def _has_bright_text(image: Pixels) -> bool:
    contrast: Pixels = np.asarray(cv2.morphologyEx(image, cv2.MORPH_TOPHAT, _BACKGROUND_KERNEL), np.uint8)
    for threshold in _CONTRAST_THRESHOLDS:
        mask = contrast >= threshold
        glyphs = _find_glyphs(image, contrast, mask, threshold)
        if any(_has_clear_margins(mask, line) for line in _iter_aligned_glyphs(glyphs)):
            return True
    return False


def _find_glyphs(image: Pixels, contrast: Pixels, mask: Mask, threshold: int) -> Integers:
    """Return the rows baseline, left, right, height and peak intensity, with one column for each region."""
    region_count, labels, boxes, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    left, top, width, height, _ = boxes.T
    indices = np.flatnonzero(mask)
    regions: Integers = np.asarray(labels, np.int32).take(indices)
    peaks, contrasts = np.zeros((2, region_count), np.uint8)
    np.maximum.at(peaks, regions, image.take(indices))
    np.maximum.at(contrasts, regions, contrast.take(indices))
    is_glyph = (height >= _MIN_HEIGHT_PX) & (height <= _MAX_HEIGHT_PX)
    is_glyph &= contrasts >= threshold + _MIN_PEAK_CONTRAST
    return np.stack([top + height, left, left + width, height, peaks])[:, is_glyph]


def _iter_aligned_glyphs(glyphs: Integers) -> Iterator[Integers]:
    """Yield the columns of each run of at least `_MIN_GLYPH_COUNT` similar, adjacent glyphs."""
    glyphs = glyphs[:, np.lexsort(glyphs[1::-1])]
    baseline, left, right, height, peak = glyphs
    min_height, max_height = np.minimum(height[1:], height[:-1]), np.maximum(height[1:], height[:-1])
    is_linked: Mask = (np.diff(baseline) == 0) & (np.abs(np.diff(peak)) <= _MAX_PEAK_DIFFERENCE)
    is_linked &= left[1:] - right[:-1] <= _MAX_GAP_PER_HEIGHT * max_height
    is_linked &= min_height >= _MIN_HEIGHT_RATIO * max_height
    aspect_ratio = (right - left) / height
    for start, end in np.flatnonzero(np.diff(is_linked, prepend=False, append=False)).reshape(-1, 2):
        run = slice(start, end + 1)
        if end - start + 1 >= _MIN_GLYPH_COUNT and aspect_ratio[run].mean() <= _MAX_MEAN_ASPECT_RATIO:
            yield glyphs[:, run]


def _has_clear_margins(mask: Mask, glyphs: Integers) -> bool:
    baseline, left, right, height, _ = glyphs
    top, bottom, strip = baseline[0] - height.max(), baseline[0], mask[:, left.min() : right.max()]
    margin_count = strip[max(top - _MARGIN_PX, 0) : top].sum() + strip[bottom : bottom + _MARGIN_PX].sum()
    margin_density = margin_count / (2 * _MARGIN_PX * strip.shape[1])
    is_short = len(baseline) == _MIN_GLYPH_COUNT
    max_ratio = _MAX_SHORT_LINE_MARGIN_DENSITY_RATIO if is_short else _MAX_MARGIN_DENSITY_RATIO
    return bool(margin_density <= max_ratio * strip[top:bottom].mean())
