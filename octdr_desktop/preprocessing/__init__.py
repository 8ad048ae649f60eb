"""Axial centring, motion correction and bounded-variation smoothing."""

from octdr_desktop.preprocessing.motion import estimate_motion
from octdr_desktop.preprocessing.smoothing import smooth_bscan, smooth_volume

__all__ = ["estimate_motion", "smooth_bscan", "smooth_volume"]
