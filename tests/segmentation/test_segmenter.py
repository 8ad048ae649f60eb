"""The shipped network on synthetic eyes, which it was not trained on."""

import numpy as np
import pytest

from octdr_desktop.domain import Geometry, Pattern, PixelLabel, Surface
from octdr_desktop.domain.errors import CancelledError, TooLargeError
from octdr_desktop.segmentation import Segmenter, input_transforms
from octdr_desktop.synthetic import EyeSpec, make_cube_geometry, synthetic_eye

OUTER_SURFACES = [Surface.ILM, Surface.BM]


@pytest.fixture(scope="module")
def segmenter():
    return Segmenter()


def make_single_bscan_eye(depth=400, ascans=512, axial_um=3.9, **features):
    geometry = Geometry((1, depth, ascans), axial_um, 6000 / (ascans - 1), 0, Pattern.LINES)
    return synthetic_eye(EyeSpec(geometry=geometry, **features))


def segment(segmenter, eye, pixels=None):
    geometry = eye.scan.geometry
    return segmenter.segment(
        eye.scan.pixels if pixels is None else pixels, geometry.axial_um, geometry.lateral_um
    )


@pytest.mark.parametrize(
    ("depth", "ascans", "axial_um"), [(1024, 512, 1.955), (1024, 200, 1.955), (300, 1024, 5.1)]
)
def test_surfaces_and_fluid_map_to_the_original_pixels(segmenter, depth, ascans, axial_um):
    eye = make_single_bscan_eye(depth, ascans, axial_um, oedema_um=220, subretinal_fluid_um=110)
    result = segment(segmenter, eye)
    assert result.measured.all()
    assert np.abs(result.surfaces_px - eye.truth.surfaces_px)[OUTER_SURFACES].mean() * axial_um < 6
    predicted, truth = result.labels(0) == PixelLabel.FLUID, eye.truth.fluid.get_bscan_mask(0)
    assert (predicted & truth).sum() / truth.sum() > 0.8


def test_a_healthy_eye_has_no_fluid(segmenter):
    assert segment(segmenter, make_single_bscan_eye()).fluid.indices.size == 0


def test_surfaces_continue_under_a_shadow(segmenter):
    eye = make_single_bscan_eye()
    pixels = eye.scan.pixels.copy()
    pixels[0, int(eye.truth.surfaces_px[Surface.RNFL_GCL, 0, 150]) :, 145:155] = np.median(pixels[0, :20])
    error_px = np.abs(segment(segmenter, eye, pixels).surfaces_px - eye.truth.surfaces_px)
    assert error_px[Surface.BM, 0, 145:155].max() < 4


def test_a_blink_is_unmeasured_and_the_rest_is_not(segmenter):
    eye = make_single_bscan_eye()
    pixels = eye.scan.pixels.copy()
    pixels[0, :, 300:] = np.random.default_rng(0).choice(pixels[0, :20].ravel(), (400, 212))
    measured = segment(segmenter, eye, pixels).measured[0]
    assert measured[:290].all()
    assert not measured[315:].any()


def test_columns_clipped_by_the_top_of_the_image_are_unmeasured(segmenter):
    eye = make_single_bscan_eye(oedema_um=350)
    ilm = eye.truth.surfaces_px[Surface.ILM, 0]
    first_row = int(ilm.min()) + 35
    measured = segment(segmenter, eye, eye.scan.pixels[:, first_row:]).measured[0]
    assert not measured[ilm < first_row - 4].any()
    assert measured[ilm > first_row + 15].mean() > 0.95


@pytest.mark.parametrize("kind", ["black", "white", "noise", "speckle", "ramp", "tiny"])
def test_an_image_without_a_retina_has_no_surfaces(segmenter, kind):
    rng, shape = np.random.default_rng(1), (2, 512, 256)
    pixels = {
        "black": np.zeros(shape),
        "white": np.full(shape, 255),
        "noise": rng.integers(0, 256, shape),
        "speckle": rng.rayleigh(25, shape),
        "ramp": np.broadcast_to(np.linspace(0, 200, 512)[:, None], shape),
        "tiny": np.full((1, 1, 1), 90),
    }[kind].astype(np.uint8)
    result = segmenter.segment(pixels, 3.9, 23.4)
    assert not result.measured.any()
    assert result.fluid.indices.size == result.hrf.indices.size == 0


def test_white_padding_is_removed_but_overexposed_tissue_is_not():
    bscan = make_single_bscan_eye(speckle=0.3).scan.pixels[0]
    padded = bscan.copy()
    padded[:25] = 255
    assert not input_transforms.remove_white_padding(padded)[:25].any()
    overexposed = (bscan * 1.7).clip(0, 255).astype(np.uint8)
    assert (overexposed[:, 0] == 255).any()
    assert np.array_equal(input_transforms.remove_white_padding(overexposed), overexposed)


def test_progress_can_cancel(segmenter):
    def cancel(fraction):
        raise CancelledError

    with pytest.raises(CancelledError):
        segmenter.segment(np.zeros((64, 64, 64), np.uint8), 3.9, 11.7, cancel)


def test_an_oversized_field_of_view_is_rejected_before_resampling(segmenter):
    with pytest.raises(TooLargeError, match=r"200\.0 mm wide"):
        segmenter.segment(np.zeros((1, 500, 500), np.uint8), 3.9, 400)


def test_previews_start_at_the_centre_and_equal_the_result(segmenter):
    eye = synthetic_eye(EyeSpec(geometry=make_cube_geometry(25, 256, 64, 7.8)))
    previews = []
    result = segmenter.segment(eye.scan.pixels, 7.8, 11.7, preview=lambda *preview: previews.append(preview))
    assert 12 in previews[0][0]
    assert sorted(index for indices, _ in previews for index in indices) == list(range(25))
    for indices, preview in previews:
        np.testing.assert_array_equal(preview.surfaces_px, result.surfaces_px[:, indices])
