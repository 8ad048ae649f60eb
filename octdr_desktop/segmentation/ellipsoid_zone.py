"""Decide for each column whether the ellipsoid zone (EZ) is present, absent or cannot be judged."""

import numpy as np

from octdr_desktop.domain import Surface
from octdr_desktop.domain.arrays import Floats
from octdr_desktop.domain.segmentation import EZ_PRESENCE_THRESHOLD
from octdr_desktop.segmentation.reflectivity import Reflectivity, smooth_columns

_LOGIT_SMOOTHING_UM = 70.0
_MAX_ATTACHED_OS_UM = 50.0  # The network's labels end here.
_BAND_SMOOTHING_UM = 150.0
_BAND_SLABS_UM = ((-24, -8), (0, 16), (24, 40))  # Above, within and below the EZ, relative to IS/EZ.
_MIN_CONTRAST_ABOVE, _MIN_CONTRAST_BELOW = 0.35, 0.08  # The ONL is darker than the outer segments.
_LOGITS_PER_CONTRAST = 30.0
_MIN_DETACHING_FLUID_UM = 20.0


def decode_ez_presence(
    logits: Floats, surfaces_px: Floats, subretinal_fluid_px: Floats, reflectivity: Reflectivity
) -> Floats:
    """Return the probability of an EZ from the network's `logits`, which have one value per A-scan.

    It is 0 in a hole. It is NaN in a shadow, and where no band is visible over subretinal fluid: a detached
    EZ is oblique to the beam, and dim even if it is intact.
    """
    ilm_px, ez_os_px, os_rpe_px = surfaces_px[[Surface.ILM, Surface.EZ_OS, Surface.OS_RPE]]
    logits = smooth_columns(logits, _LOGIT_SMOOTHING_UM, reflectivity.lateral_um)
    is_elevated = (os_rpe_px - ez_os_px) * reflectivity.axial_um > _MAX_ATTACHED_OS_UM
    if is_elevated.any():
        band_logits = _compute_band_logits(surfaces_px[Surface.IS_EZ], reflectivity)
        logits = np.where(is_elevated, np.minimum(logits, band_logits), logits)
    is_detached = subretinal_fluid_px * reflectivity.axial_um > _MIN_DETACHING_FLUID_UM
    is_unknown = np.isnan(ilm_px) | reflectivity.find_shadows(os_rpe_px) | (is_detached & (logits < 0))
    probability: Floats = (1 + np.tanh(logits / 2)) / 2  # SciPy's `expit` is too slow to import.
    probability[is_unknown] = np.nan
    probability[ilm_px == os_rpe_px] = 0
    return probability.astype(np.float32)


def collapse_absent_ez(surfaces_px: Floats, ez_present: Floats) -> Floats:
    """Move EZ/OS up to IS/EZ where the EZ is absent, so that it has no thickness."""
    collapsed_px, is_absent = surfaces_px.copy(), ez_present < EZ_PRESENCE_THRESHOLD
    collapsed_px[Surface.EZ_OS, is_absent] = surfaces_px[Surface.IS_EZ, is_absent]
    return collapsed_px


def _compute_band_logits(is_ez_px: Floats, reflectivity: Reflectivity) -> Floats:
    """Return the evidence that the band below IS/EZ is brighter than the tissue on both of its sides."""
    above, band, below = (
        smooth_columns(
            reflectivity.compute_slab_means(is_ez_px, *slab_um), _BAND_SMOOTHING_UM, reflectivity.lateral_um
        )
        for slab_um in _BAND_SLABS_UM
    )
    margin: Floats = band - (above + _MIN_CONTRAST_ABOVE).clip(below + _MIN_CONTRAST_BELOW)
    return margin * _LOGITS_PER_CONTRAST
