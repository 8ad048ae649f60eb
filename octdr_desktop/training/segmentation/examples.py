"""Training examples: labelled B-scans with the weights and labels derived from their gradings."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from octdr_desktop.domain import LesionType, Surface
from octdr_desktop.domain.arrays import Floats, Pixels
from octdr_desktop.segmentation import input_transforms
from octdr_desktop.training.labelled_data import ABSENT, PRESENT, UNGRADED, LabelledBscan
from octdr_desktop.training.segmentation.ez_labels import label_ez_presence
from octdr_desktop.training.segmentation.recipe import SourceSettings

FLUID, HRF, SUBRETINAL, PED = range(4)
"""Channels of `TrainingExample.lesions`."""
TYPICAL_RETINA_UM = 300.0
_DISC_MARGIN_FRACTION = 0.2  # Graders stop short of the disc, so the ends of their gap may still be retina.


@dataclass(frozen=True, eq=False)
class TrainingExample:
    """One B-scan at its original resolution, from which crops are sampled."""

    subject: str
    pixels: Pixels
    brightness_lut: Floats
    """Maps a grey level to the network's input brightness."""
    axial_um: float
    lateral_um: float
    surfaces_px: Floats
    """`(Surface, column)`, NaN where unknown."""
    weights: Floats
    """The loss weight of each element of `surfaces_px`, 0 to 1."""
    lesions: Pixels
    """`(row, column, 4)`: `FLUID`, `HRF`, `SUBRETINAL` and `PED`, each `PRESENT`, `UNGRADED` or `ABSENT`."""
    retina: Floats
    """Per column: 1 for retina, 0 for none, NaN for unknown."""
    baseline_px: Floats
    """Per column, a smoothed row near BM, which positions the crops."""
    has_graded_surfaces: bool
    is_healthy_subject: bool

    @cached_property
    def ez(self) -> Floats:
        """Per column: 1 where the ellipsoid zone is present, 0 where it is absent, NaN where unknown."""
        if self.is_healthy_subject:
            return np.where(self.retina == 1, 1, np.nan).astype(np.float32)
        surfaces_px = np.where(self.weights > 0, self.surfaces_px, np.nan)
        labels = label_ez_presence(
            self.brightness_lut[self.pixels], surfaces_px, self.axial_um, self.lateral_um
        )
        labels[(self.lesions[..., SUBRETINAL] == PRESENT).any(axis=0)] = np.nan
        return labels


def make_example(bscan: LabelledBscan, settings: SourceSettings) -> TrainingExample | None:
    """Return None if the B-scan has neither an axial spacing nor surfaces from which to estimate it."""
    pixels = input_transforms.remove_white_padding(bscan.pixels)
    surfaces = np.full((len(Surface), pixels.shape[1]), np.nan, np.float32)
    if bscan.gradings:
        gradings = np.ma.masked_invalid(np.stack(bscan.gradings))
        surfaces = gradings.mean(axis=0).filled(np.nan).astype(np.float32)
    thickness = surfaces[Surface.BM] - surfaces[Surface.ILM]
    graded = np.isfinite(thickness)
    if bscan.axial_um is None and not graded.any():
        return None
    axial_um = bscan.axial_um or TYPICAL_RETINA_UM / float(np.nanmedian(thickness))
    lateral_um = bscan.lateral_um or input_transforms.WORKING_LATERAL_UM

    weights = np.isfinite(surfaces).astype(np.float32)
    weights[list(settings.ignored_surfaces)] = 0
    _estimate_outer_bands(surfaces, weights, axial_um, settings)
    known_absent = (bscan.is_fluid_free, bscan.is_healthy_subject)
    lesions = [
        np.full(pixels.shape, ABSENT if is_absent else UNGRADED, np.uint8) if mask is None else mask
        for mask, is_absent in zip(bscan.lesions, known_absent, strict=True)
    ]
    if settings.hrf_absent_above is not None and bscan.lesions[HRF] is None:
        lesions[HRF][np.arange(len(pixels))[:, None] + 0.5 < surfaces[settings.hrf_absent_above]] = ABSENT
    lesions += _get_detachment_masks(bscan)
    resampled = input_transforms.resize_image(
        pixels, *input_transforms.compute_working_shape(pixels.shape, axial_um, lateral_um)
    )
    retina = _label_retina_columns(surfaces)
    retina[(np.stack(lesions) == PRESENT).any(axis=(0, 1))] = 1
    return TrainingExample(
        subject=bscan.subject,
        pixels=pixels,
        brightness_lut=input_transforms.compute_brightness_lut(
            input_transforms.compute_block_means(resampled)
        ),
        axial_um=axial_um,
        lateral_um=lateral_um,
        surfaces_px=surfaces,
        weights=weights,
        lesions=np.dstack(lesions),
        retina=retina,
        baseline_px=smooth_baseline(
            surfaces[Surface.BM] if graded.any() else _estimate_baseline_rows(pixels)
        ),
        has_graded_surfaces=bool(weights.any()),
        is_healthy_subject=bscan.is_healthy_subject,
    )


def _get_detachment_masks(bscan: LabelledBscan) -> list[Pixels]:
    """Return the `SUBRETINAL` and `PED` channels.

    A fluid-free B-scan of a diseased subject may show a PED.
    """
    if bscan.lesion_types is None:
        return [
            np.full(bscan.pixels.shape, ABSENT if is_absent else UNGRADED, np.uint8)
            for is_absent in (bscan.is_fluid_free, bscan.is_healthy_subject)
        ]
    background = np.where(bscan.lesion_types == UNGRADED, UNGRADED, ABSENT)
    return [
        np.where(bscan.lesion_types == lesion_type, PRESENT, background).astype(np.uint8)
        for lesion_type in (LesionType.SRF, LesionType.PED)
    ]


def fill_gaps(rows: Floats) -> Floats:
    """Replace NaN by linear interpolation."""
    known_columns = np.flatnonzero(np.isfinite(rows))
    return np.interp(np.arange(len(rows)), known_columns, rows[known_columns]).astype(np.float32)


def smooth_baseline(rows: Floats) -> Floats:
    return np.asarray(cv2.GaussianBlur(fill_gaps(rows)[None], (0, 0), 25)[0], np.float32)


def _estimate_baseline_rows(pixels: Pixels) -> Floats:
    rows = cv2.blur(pixels, (61, 41)).argmax(axis=0).astype(np.float32)
    return np.asarray(rows + 25)  # The brightest region is mid-retina, about 25 rows above BM.


def _estimate_outer_bands(
    surfaces: Floats, weights: Floats, axial_um: float, settings: SourceSettings
) -> None:
    """Add a weak label for a missing EZ_OS or OS_RPE, at its typical distance from the adjacent surface.

    No dataset grades both, and an unlabelled surface would drift on that dataset's instrument.
    """
    ez, ez_os, os_rpe, bm = surfaces[Surface.IS_EZ :]
    estimates = {
        Surface.EZ_OS: ez + np.minimum(14 / axial_um, 0.45 * (os_rpe - ez)),
        Surface.OS_RPE: bm - np.minimum(27 / axial_um, 0.7 * (bm - ez_os)),
    }
    for surface, estimate in estimates.items():
        missing = np.isnan(surfaces[surface]) & np.isfinite(estimate)
        surfaces[surface, missing] = estimate[missing]
        weights[surface, missing] = 0 if settings.ignored_surfaces else 0.3


def _label_retina_columns(surfaces: Floats) -> Floats:
    """Label graded columns 1, and a wide gap between them 0: it is the disc or a blink."""
    graded = np.isfinite(surfaces[Surface.BM])
    retina: Floats = np.where(graded, 1.0, np.nan).astype(np.float32)
    columns = np.flatnonzero(graded)
    for gap_index in np.flatnonzero(np.diff(columns) > 60):
        margin = int(_DISC_MARGIN_FRACTION * (columns[gap_index + 1] - columns[gap_index]))
        retina[columns[gap_index] + margin : columns[gap_index + 1] - margin] = 0
    return retina
