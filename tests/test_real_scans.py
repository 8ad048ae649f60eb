"""The shipped model on real scans. `benchmarks/` runs the same checks on every volume."""

import numpy as np
import pytest

from octdr_desktop.domain import Layer, Sector, Surface
from octdr_desktop.pipeline import Analyser
from octdr_desktop.synthetic import add_motion
from octdr_desktop.training.labelled_data import read_labelled_directory
from octdr_desktop.training.segmentation.evaluation import evaluate_bscans, evaluate_directory
from tests.support import real_volumes
from tests.support.motion_simulation import generate_walk_and_saccade, resample_to_cirrus_cube
from tests.support.real_volumes import tabulate_sectors_um
from tests.support.shared_data import BSCANS, needs_shared

pytestmark = needs_shared


@pytest.fixture(scope="module")
def analyser():
    return Analyser()


@pytest.mark.parametrize("name", real_volumes.SPECTRALIS)
def test_sectors_agree_with_the_instrument(analyser, name):
    octdr_um, instrument_um = real_volumes.compare_with_instrument(name, analyser)
    assert np.abs(octdr_um - instrument_um).max() < (7 if "healthy" in name else 12)


@pytest.mark.parametrize("kind", ["img-200x200", "dicom-inferior-first", "dicom-czm"])
def test_the_file_format_does_not_change_the_thickness(analyser, kind, tmp_path):
    name = "spectralis-healthy-os"
    original, exported = (
        real_volumes.read_original_scan(name),
        real_volumes.read_exported_scan(name, kind, tmp_path),
    )
    assert exported.eye is original.eye
    assert (
        np.abs(
            tabulate_sectors_um(analyser.analyse(exported)) - tabulate_sectors_um(analyser.analyse(original))
        )[0].max()
        < 5
    )


def test_added_motion_does_not_change_the_thickness(analyser):
    original_scan = resample_to_cirrus_cube("speckled-cube")
    moved = add_motion(original_scan, generate_walk_and_saccade(original_scan, seed=1), "zero")
    differences_um = np.abs(
        tabulate_sectors_um(analyser.analyse(moved)) - tabulate_sectors_um(analyser.analyse(original_scan))
    )
    # This eye has no EZ in part of the central subfield, so the IS/EZ line is undefined there.
    tolerances_um = np.full(differences_um.shape, 3.0)
    tolerances_um[list(Layer).index(Layer.ONL_IS), list(Sector).index(Sector.CS)] = 6
    assert (differences_um < tolerances_um).all()


def test_speckled_oedematous_cirrus_scans_get_whole_continuous_surfaces(analyser):
    pixels = np.stack([bscan.pixels for bscan in read_labelled_directory(BSCANS / "cirrus-cube")])
    result = analyser.segmenter.segment(pixels, 3.91, 23.5)
    steps_um = np.abs(np.diff(result.surfaces_px, axis=2)) * 3.91
    assert result.measured.mean() > 0.99
    assert np.nanmax(steps_um[[Surface.ILM, Surface.BM]]) < 40
    assert np.nanpercentile(steps_um, 99.9) < 30


def test_the_graded_scans_are_segmented_as_graded(analyser):
    """A regression test of the weights and their decoding, not an accuracy estimate: these are training
    subjects.
    """
    duke, healthy = (
        evaluate_directory(BSCANS / name, analyser.segmenter, include_seen=True)
        for name in ("duke-dme", "cirrus-healthy")
    )
    raster_bscans = read_labelled_directory(BSCANS / "cirrus-raster")[::3]
    raster = evaluate_bscans("cirrus-raster", [(bscan, analyser.segmenter) for bscan in raster_bscans], ())
    assert duke["summary"]["mean_surface_error_um"] < 5.04
    assert duke["summary"]["mean_layer_dice"] > 0.858
    assert duke["classes"]["Fluid"]["dice"] > 0.66
    assert healthy["summary"]["mean_surface_error_um"] < 4.6
    assert raster["classes"]["Fluid"]["dice"] > 0.805
    assert raster["classes"]["HRF"]["dice"] > 0.25
    assert raster["summary"]["hrf_focus_f1"] > 0.34
    assert raster["summary"]["dry_bscans_given_fluid"] < 1 / 6
