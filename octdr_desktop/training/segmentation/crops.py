"""Random crops of a training example at the network's pixel size, and geometric operations on them."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from octdr_desktop.domain import Surface
from octdr_desktop.domain.arrays import Floats, Pixels
from octdr_desktop.segmentation import input_transforms
from octdr_desktop.training.labelled_data import ABSENT, PRESENT, UNGRADED
from octdr_desktop.training.segmentation.examples import TrainingExample, fill_gaps


@dataclass
class Crop:
    """The fields are as in `TrainingExample`. Augmentations modify them in place."""

    image: Floats
    surfaces_px: Floats
    weights: Floats
    lesions: Pixels
    retina: Floats
    ez: Floats
    """Per column: 1 where the ellipsoid zone is present, 0 where it is absent, NaN where unknown."""

    @property
    def rows(self) -> Floats:
        """Each pixel row's centre, as a column vector."""
        return np.arange(len(self.image), dtype=np.float32)[:, None] + 0.5

    @property
    def columns(self) -> Floats:
        return np.arange(self.image.shape[1], dtype=np.float32)


def sample_log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def make_smooth_noise(rng: np.random.Generator, shape: tuple[int, int], grain: tuple[float, float]) -> Floats:
    """Return noise of about unit standard deviation, correlated over `grain` rows and columns."""
    coarse_shape = [max(round(size / step), 1) + 1 for size, step in zip(shape, grain, strict=True)]
    noise = rng.standard_normal(coarse_shape, np.float32)
    return np.asarray(cv2.resize(noise, shape[::-1], interpolation=cv2.INTER_CUBIC), np.float32)


def make_matched_noise(crop: Crop, rng: np.random.Generator) -> Floats:
    """Return zero-mean noise with about the amplitude of `crop.image`'s own speckle."""
    residual = crop.image - cv2.blur(crop.image, (3, 3))
    deviation = 1.6 * float(np.median(np.abs(residual[::3, ::3]))) * rng.uniform(0.8, 1.5)
    return deviation * make_smooth_noise(rng, crop.image.shape, (rng.uniform(1, 1.6), 1))


def remap_rows(crop: Crop, source_rows: Floats) -> None:
    """Resample `crop.image` and `crop.lesions` along each column; `source_rows` has the image's shape."""
    columns = np.ascontiguousarray(np.broadcast_to(crop.columns, source_rows.shape))
    grid = columns, (source_rows - 0.5).astype(np.float32)
    image = cv2.remap(crop.image, *grid, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    crop.image = np.asarray(image, np.float32)
    crop.lesions = cv2.remap(crop.lesions, *grid, cv2.INTER_NEAREST).astype(np.uint8)


def sample_crop(example: TrainingExample, shape: tuple[int, int], rng: np.random.Generator) -> Crop:
    """Return a crop with random position, scale, mirroring, tilt and bend."""
    height, width = shape
    depth, ascan_count = example.pixels.shape
    row_step = input_transforms.WORKING_AXIAL_UM / example.axial_um * sample_log_uniform(rng, 0.82, 1.22)
    # Half of the crops centre on the A-scan spacing that inference uses for this B-scan.
    step_um = (
        input_transforms.get_working_lateral_um(example.lateral_um)
        if rng.random() < 0.5
        else input_transforms.WORKING_LATERAL_UM
    )
    column_step = step_um / example.lateral_um * sample_log_uniform(rng, 0.72, 1.35)
    column_step = min(column_step, (ascan_count - 1) / width)
    half_width = column_step * (width - 1) / 2
    centre_column = np.clip(
        _sample_centre_column(example, rng) + rng.uniform(-half_width, half_width),
        half_width,
        ascan_count - 1 - half_width,
    )
    column_offsets = np.arange(width, dtype=np.float32) - (width - 1) / 2
    columns = (centre_column + column_offsets * column_step * rng.choice([-1, 1])).astype(np.float32)
    nearest = np.rint(columns).astype(int)

    baseline = np.interp(columns, np.arange(ascan_count), example.baseline_px)
    is_steep = np.ptp(baseline) / row_step > 0.35 * width
    top = (baseline - baseline.mean()) * (rng.uniform(0.7, 1) if is_steep else 0)
    tilt = rng.normal(0, 0.3 if rng.random() < 0.15 else 0.1)
    bend = (
        rng.normal(0, 4e-4) * column_offsets**2
        + 1.5 * rng.random() * make_smooth_noise(rng, (1, width), (1, 50))[0]
    )
    top = top + (tilt * column_offsets + bend - bend.mean()) * row_step
    height_above_baseline = baseline - example.surfaces_px[Surface.ILM, nearest]
    thickness = (
        np.nanmax(height_above_baseline) / row_step if np.isfinite(height_above_baseline).any() else 110.0
    )
    min_baseline_row = min(thickness + 12, height - 12)
    top = top + baseline.mean() - rng.uniform(min_baseline_row, max(min_baseline_row, height - 20)) * row_step

    rows = (top + (np.arange(height)[:, None] + 0.5) * row_step - 0.5).astype(np.float32)
    grid = np.ascontiguousarray(np.broadcast_to(columns, rows.shape)), rows
    interpolation = cv2.INTER_CUBIC if rng.random() < 0.6 else cv2.INTER_LINEAR
    grey = cv2.remap(example.pixels, *grid, interpolation, borderMode=cv2.BORDER_REFLECT)
    image = np.asarray(cv2.LUT(grey, example.brightness_lut), np.float32)
    lesions = cv2.remap(example.lesions, *grid, cv2.INTER_NEAREST, borderValue=(ABSENT,) * 4)
    image[(rows < -1) | (rows > depth)] = 0
    surfaces = np.array(
        [np.interp(columns, np.arange(ascan_count), surface_rows) for surface_rows in example.surfaces_px]
    )
    return Crop(
        image,
        ((surfaces - top) / row_step).astype(np.float32),
        example.weights[:, nearest],
        lesions.astype(np.uint8),
        example.retina[nearest],
        example.ez[nearest],
    )


def rotate_crop(crop: Crop, degrees: float) -> None:
    """Rotate about the centre.

    Unlike the tilt of `sample_crop`, which is a shear, this also slants shadows.
    """
    height, width = crop.image.shape
    rotation = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), degrees, 1)
    image = cv2.warpAffine(
        crop.image, rotation, (width, height), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT
    )
    crop.image = np.asarray(image, np.float32)
    lesions = cv2.warpAffine(
        crop.lesions, rotation, (width, height), flags=cv2.INTER_NEAREST, borderValue=(UNGRADED,) * 4
    )
    crop.lesions = lesions.astype(np.uint8)
    # A rotation shifts the EZ's columns, so labels near a transition become unknown.
    margin_px: int = round(abs(math.sin(math.radians(degrees))) * height / 2)
    window = np.ones((1, 2 * margin_px + 1), np.uint8)
    ez = np.nan_to_num(crop.ez, nan=0.5)[None]
    crop.ez[(cv2.erode(ez, window) != cv2.dilate(ez, window))[0]] = np.nan
    for rows, weights in zip(crop.surfaces_px, crop.weights, strict=True):
        if np.isfinite(rows).any():
            columns, rotated_rows = rotation @ np.stack([crop.columns, fill_gaps(rows) - 0.5, np.ones(width)])
            source = np.interp(crop.columns, np.maximum.accumulate(columns), crop.columns, np.nan, np.nan)
            weights[:] = np.nan_to_num(np.interp(source, crop.columns, weights))
            rows[:] = np.interp(source, crop.columns, np.where(np.isfinite(rows), rotated_rows + 0.5, np.nan))
            weights[np.isnan(rows)] = 0


def _sample_centre_column(example: TrainingExample, rng: np.random.Generator) -> int:
    """Prefer a lesion's column 40% of the time; otherwise sample a labelled column, or any."""
    if rng.random() < 0.4:
        lesion_columns = np.flatnonzero((example.lesions[::2, :, rng.integers(2)] == PRESENT).any(axis=0))
        if lesion_columns.size:
            return int(rng.choice(lesion_columns))
    labelled_columns = np.flatnonzero(np.isfinite(example.retina))
    return (
        int(rng.choice(labelled_columns))
        if example.has_graded_surfaces and labelled_columns.size
        else int(rng.integers(len(example.retina)))
    )
