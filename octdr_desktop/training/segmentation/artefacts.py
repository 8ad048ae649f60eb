"""Augmentations that simulate imaging artefacts: speckle, shadows, blinks, clipping, a detached hyaloid."""

import cv2
import numpy as np

from octdr_desktop.domain import Surface
from octdr_desktop.domain.arrays import Floats
from octdr_desktop.segmentation.input_transforms import BRIGHTNESS_RANGE
from octdr_desktop.training.labelled_data import ABSENT, UNGRADED
from octdr_desktop.training.segmentation.crops import Crop, make_smooth_noise, sample_log_uniform
from octdr_desktop.training.segmentation.examples import fill_gaps


def add_artefacts(crop: Crop, rng: np.random.Generator) -> None:
    """Apply a random subset of the artefacts to `crop`, in place."""
    if np.isfinite(crop.surfaces_px[[Surface.ILM, Surface.BM]]).all(axis=0).any():
        if rng.random() < 0.2:
            _add_hyaloid(crop, rng)
        if rng.random() < 0.12:
            _add_stray_band(crop, rng)
        if rng.random() < 0.35:
            _add_shadows(crop, rng)
        if rng.random() < 0.2:
            _vary_choroidal_brightness(crop, rng)
    if rng.random() < 0.3:
        _add_uneven_gain(crop, rng)
    if rng.random() < 0.06:
        _add_blink(crop, rng)
    if rng.random() < 0.25:
        _blur(crop, rng)
    if rng.random() < 0.4:
        _add_speckle(crop, rng)
    if rng.random() < 0.15:  # Export smoothing is applied after the speckle.
        _blur(crop, rng)
    if rng.random() < 0.12:
        _downsample_ascans(crop, rng)
    if rng.random() < 0.1:
        crop.image += rng.uniform(0.01, 0.08) * rng.standard_normal(crop.image.shape, np.float32)
    _apply_tone_curve(crop, rng)
    if rng.random() < 0.1:
        _add_padding(crop, rng)
    if rng.random() < 0.015:
        _replace_with_negative_example(crop, rng)
    np.clip(crop.image, *BRIGHTNESS_RANGE, out=crop.image)


def _add_hyaloid(crop: Crop, rng: np.random.Generator) -> None:
    ilm = fill_gaps(crop.surfaces_px[Surface.ILM])
    displacement = make_smooth_noise(rng, (1, len(ilm)), (1, 120))[0]
    centre_rows = cv2.GaussianBlur(ilm[None], (0, 0), 20)[0] - sample_log_uniform(rng, 4, 60) * (
        1 + 0.8 * displacement
    )
    strength = rng.uniform(0.15, 0.7) * (1 + 0.3 * make_smooth_noise(rng, (1, len(ilm)), (1, 6)))
    line_rows: Floats = np.minimum(centre_rows, ilm)
    distance: Floats = (crop.rows - line_rows) / rng.uniform(0.7, 2)
    line = strength * np.exp(-0.5 * distance**2)
    crop.image += line * (crop.rows < ilm)


def _add_stray_band(crop: Crop, rng: np.random.Generator) -> None:
    """Add a thick bright band clear of the retina, like vitreous blood, a reflection or a mirror artefact."""
    ilm, bm = (fill_gaps(crop.surfaces_px[surface]) for surface in (Surface.ILM, Surface.BM))
    half_height = sample_log_uniform(rng, 1.5, 16)
    centre_rows = rng.normal(0, 0.1) * crop.columns + rng.uniform(0, 8) * np.sin(crop.columns / 40)
    clearance = 2 * half_height + rng.uniform(12, 90)
    centre_rows += (
        (ilm - centre_rows).min() - clearance
        if rng.random() < 0.8
        else (bm - centre_rows).max() + clearance + 30
    )
    lateral_offset = (crop.columns - rng.uniform(0, len(ilm))) / sample_log_uniform(rng, 10, 400)
    distance: Floats = abs(crop.rows - centre_rows) / half_height
    axial_falloff: Floats = distance.clip(max=5) ** rng.uniform(2, 10)
    profile = np.exp(-axial_falloff - lateral_offset**4)
    texture = 1 + rng.uniform(0, 0.3) * make_smooth_noise(rng, crop.image.shape, (3, 3))
    crop.image += rng.uniform(0.4, 1.6) * profile * texture


def _add_shadows(crop: Crop, rng: np.random.Generator) -> None:
    ilm, bm = (fill_gaps(crop.surfaces_px[surface]) for surface in (Surface.ILM, Surface.BM))
    for _ in range(rng.integers(1, 4)):
        lateral_offset = (crop.columns - rng.uniform(0, len(ilm))) / sample_log_uniform(rng, 1.5, 14)
        start = ilm + rng.uniform(-0.1, 0.6) * (bm - ilm)
        below = np.clip((crop.rows - start) / 10, 0, 1)
        crop.image *= 1 - below * (rng.uniform(0.3, 0.95) * np.exp(-(lateral_offset**4))).astype(np.float32)


def _vary_choroidal_brightness(crop: Crop, rng: np.random.Generator) -> None:
    """Simulate hypertransmission under pale or thin RPE, which the network must not take for drusen."""
    below = np.clip((crop.rows - fill_gaps(crop.surfaces_px[Surface.BM])) / 3, 0, 1)
    patches = make_smooth_noise(rng, (1, len(crop.columns)), (1, sample_log_uniform(rng, 8, 120)))
    crop.image *= 1 + below * np.clip(rng.uniform(0, 0.5) + 0.4 * patches, -0.3, 0.9)


def _add_uneven_gain(crop: Crop, rng: np.random.Generator) -> None:
    gain = rng.uniform(0.05, 0.3) * make_smooth_noise(rng, crop.image.shape, (rng.uniform(60, 250), 130))
    crop.image *= np.exp(np.minimum(gain, 0.25))


def _add_blink(crop: Crop, rng: np.random.Generator) -> None:
    distance = np.abs(crop.columns - rng.uniform(0, len(crop.columns))) - sample_log_uniform(rng, 15, 200)
    signal_fraction = np.clip(distance / rng.uniform(1, 12), 0, 1).astype(np.float32)
    noise = rng.uniform(0, 0.08) * rng.standard_normal(crop.image.shape, np.float32)
    crop.image = signal_fraction * crop.image + (1 - signal_fraction) * (noise - 0.3 * (rng.random() < 0.3))
    crop.weights[:, signal_fraction < 0.3] = 0
    crop.lesions[:, signal_fraction < 0.5] = UNGRADED
    crop.retina[signal_fraction < 0.4] = np.nan
    crop.retina[signal_fraction == 0] = 0
    crop.lesions[:, signal_fraction == 0] = ABSENT
    crop.ez[signal_fraction < 0.5] = np.nan


def _blur(crop: Crop, rng: np.random.Generator) -> None:
    blurred = cv2.GaussianBlur(crop.image, (0, 0), rng.uniform(0.4, 1.3), sigmaY=rng.uniform(0.4, 1.1))
    crop.image = np.asarray(blurred, np.float32)


def _add_speckle(crop: Crop, rng: np.random.Generator) -> None:
    """Simulate a single, unaveraged frame. On a log scale, speckle is additive and left-skewed."""
    shape = crop.image.shape
    noise_shape = (round(shape[0] / rng.uniform(0.8, 1.7)), round(shape[1] / rng.choice([1, 1, 1.3, 2])))
    intensity = rng.standard_exponential((rng.integers(1, 4), *noise_shape), np.float32).mean(axis=0)
    noise = np.asarray(cv2.resize(np.log(intensity + 0.1), shape[::-1]), np.float32)
    noise = (noise - noise.mean()) / noise.std()
    # With little signal, dim layers sink into the noise floor.
    floor = rng.uniform(0, 0.3) * (rng.random() < 0.5)
    signal: Floats = np.log1p(np.exp(8 * (crop.image - floor))) / 8 if floor else crop.image
    signal = (signal - np.log1p(np.exp(-8 * floor)) / 8 * (floor > 0)) / (1 - floor)
    level = sample_log_uniform(rng, 0.05, 0.27) * (1 + rng.uniform(-0.3, 0.5) * signal.clip(0, 1))
    crop.image = (signal + level * noise).astype(np.float32)


def _downsample_ascans(crop: Crop, rng: np.random.Generator) -> None:
    height, width = crop.image.shape
    downsampled = cv2.resize(crop.image, (round(width / rng.uniform(1.4, 2.7)), height))
    crop.image = np.asarray(cv2.resize(downsampled, (width, height)), np.float32)


def _apply_tone_curve(crop: Crop, rng: np.random.Generator) -> None:
    image = crop.image
    gamma_corrected = np.maximum(image, 1e-3) ** np.float32(sample_log_uniform(rng, 0.7, 1.5)) + np.minimum(
        image, 0
    )
    image = gamma_corrected * sample_log_uniform(rng, 0.8, 1.25) + float(rng.normal(0, 0.04))
    min_level = rng.uniform(-0.1, 0.08) if rng.random() < 0.25 else -1.0
    max_level = rng.uniform(0.95, 1.3) if rng.random() < 0.2 else 2.0
    crop.image = image.clip(min_level, max_level).astype(np.float32)


def _add_padding(crop: Crop, rng: np.random.Generator) -> None:
    """Pad the top or bottom, sometimes with a bright border.

    Hidden surfaces are moved to the padding's edge.
    """
    height = len(crop.image)
    edge = rng.uniform(0, 0.25 * height) + rng.normal(0, 0.05) * crop.columns
    from_top = rng.random() < 0.5
    edge = (edge if from_top else height - edge).astype(np.float32)
    hidden = (crop.rows < edge) == from_top
    crop.image[hidden] = rng.choice([0.0, rng.uniform(-0.3, 0)])
    crop.image[np.abs(crop.rows - edge) < 0.7] += (rng.random() < 0.3) * rng.uniform(0.3, 1.5)
    crop.lesions[hidden] = ABSENT
    crop.surfaces_px = (np.maximum if from_top else np.minimum)(crop.surfaces_px, edge)


def _replace_with_negative_example(crop: Crop, rng: np.random.Generator) -> None:
    """Replace the image by contrast-stretched noise, blotches, bands or an inverted retina, labelled as no
    retina.
    """
    shape = crop.image.shape
    if rng.random() < 0.15:
        crop.image = crop.image[::-1].copy()
    else:
        noise_scale = (sample_log_uniform(rng, 2, 100), sample_log_uniform(rng, 2, 600))
        blotches = rng.uniform(0, 0.5) * (rng.random() < 0.7) * make_smooth_noise(rng, shape, noise_scale)
        noise = sample_log_uniform(rng, 0.01, 2) * rng.standard_normal(shape, np.float32)
        crop.image = (blotches + noise + rng.uniform(0, 0.3)).astype(np.float32)
    crop.weights[:] = 0
    crop.retina[:] = 0
    crop.ez[:] = np.nan
    crop.lesions[:] = ABSENT
