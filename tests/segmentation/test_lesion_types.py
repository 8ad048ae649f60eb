"""The optional outputs: IRF, SRF and PED masks, and EZ presence."""

import numpy as np
import pytest

from octdr_desktop.domain import Surface
from octdr_desktop.domain.segmentation import compute_layer_labels
from octdr_desktop.segmentation import Segmenter
from octdr_desktop.segmentation.ellipsoid_zone import decode_ez_presence
from octdr_desktop.segmentation.lesion_types import decode_detachments, reconcile_lesions
from octdr_desktop.segmentation.outer_surfaces import bridge_bm_under_ped, collapse_holes
from octdr_desktop.segmentation.reflectivity import Reflectivity
from octdr_desktop.synthetic import EyeSpec, synthetic_eye
from tests.support.labelled_data import GEOMETRY

SHAPE = (200, 64)
SPACING_UM = (4.0, 12.0)
GREY_BY_LAYER = np.array([20, 180, 110, 70, 110, 60, 200, 120, 220, 100], np.uint8)


def make_mask(region):
    mask = np.zeros(SHAPE, bool)
    mask[region] = True
    return mask


def test_types_are_disjoint_on_original_pixels_and_detachments_lie_between_ez_and_bm():
    # The band starts at original row 20, and a logit row spans 4 original rows.
    logits = np.full((2, 32, 32), -5, np.float32)
    logits[0, :20], logits[1, 20:] = 6, 5
    surfaces_px = np.linspace(30, 120, len(Surface), dtype=np.float32)[:, None].repeat(SHAPE[1], axis=1)
    surfaces_px[Surface.IS_EZ] = 80
    surfaces_px[:, 60:] = np.nan
    subretinal, ped = decode_detachments(logits, 10, 2.0, surfaces_px)
    np.testing.assert_array_equal(subretinal, np.flatnonzero(make_mask(np.s_[80:100, :60])))
    np.testing.assert_array_equal(ped, np.flatnonzero(make_mask(np.s_[100:120, :60])))


def test_shipped_model_finds_an_ez_gap_only_where_the_band_is_removed():
    eye = synthetic_eye(EyeSpec(geometry=GEOMETRY))
    pixels, surfaces_px = eye.scan.pixels.copy(), eye.truth.surfaces_px[:, 0].round().astype(int)
    for column in range(60, 100):
        top, bottom = surfaces_px[Surface.IS_EZ, column] - 2, surfaces_px[Surface.OS_RPE, column]
        pixels[0, top:bottom, column] = np.resize(pixels[0, top - 12 : top - 6, column], bottom - top)
    segmenter = Segmenter()
    result = segmenter.segment(pixels, GEOMETRY.axial_um, GEOMETRY.lateral_um)
    assert result.ez_present[0, 65:95].max() < 0.5
    assert result.ez_present[0, 120:].min() > 0.5
    ez_thickness_px = result.surfaces_px[Surface.EZ_OS, 0] - result.surfaces_px[Surface.IS_EZ, 0]
    assert not ez_thickness_px[65:95].any() and ez_thickness_px[120:].min() > 2


def make_surfaces_px(column_count=400):
    return np.array([40, 48, 65, 74, 81, 104, 108, 114, 121], np.float32)[:, None].repeat(
        column_count, axis=1
    )


def render_layers(surfaces_px):
    return GREY_BY_LAYER[compute_layer_labels(surfaces_px, SHAPE[0])]


def test_the_ez_is_unknown_in_a_shadow_or_over_fluid_but_absent_in_atrophy():
    surfaces_px, logits, fluid_px = make_surfaces_px(), np.full(400, 5, np.float32), np.zeros(400)
    pixels = render_layers(surfaces_px)
    vessel, exudate, atrophy, detachment = np.s_[50:56], np.s_[100:160], np.s_[220:260], np.s_[320:360]
    pixels[50:, vessel] //= 2
    pixels[80:, exudate] //= 4
    pixels[104:121, atrophy], pixels[121:, atrophy] = 70, 210
    logits[exudate] = logits[atrophy] = logits[detachment] = -5
    fluid_px[detachment] = 10
    reflectivity = Reflectivity.from_bscan(pixels, surfaces_px, *SPACING_UM)
    ez_present = decode_ez_presence(logits, surfaces_px, fluid_px, reflectivity)
    assert np.isnan(ez_present[[*range(50, 56), *range(100, 160), 340]]).all()
    assert ez_present[225:255].max() < 0.1 and ez_present[:45].min() > 0.9


def test_subretinal_material_is_not_fluid_and_fluid_under_the_rpe_is_ped():
    surfaces_px = make_surfaces_px(SHAPE[1])
    surfaces_px[Surface.OS_RPE :] += np.array([[30], [60]])
    pixels = render_layers(surfaces_px)
    pixels[114:144, :32] = pixels[90:98, :10] = 20
    subretinal = make_mask(np.s_[114:140])
    fluid = subretinal | make_mask(np.s_[90:98, :10]) | make_mask(np.s_[160:170])
    lesions = reconcile_lesions(
        np.flatnonzero(fluid),
        np.flatnonzero(subretinal),
        np.empty(0, np.intp),
        surfaces_px,
        Reflectivity.from_bscan(pixels, surfaces_px, *SPACING_UM),
    )
    assert np.array_equal(lesions["subretinal"], np.flatnonzero(make_mask(np.s_[114:144])))
    assert np.array_equal(lesions["ped"], np.flatnonzero(make_mask(np.s_[148:181])))
    probes = np.ravel_multi_index(([94, 125, 125, 165], [5, 15, 50, 15]), SHAPE)
    assert np.isin(probes, lesions["fluid"]).tolist() == [True, True, False, False]


def test_bm_is_bridged_under_a_ped_only():
    columns = np.arange(500)
    expected_px = make_surfaces_px(500) - ((columns - 250) / 50) ** 2
    dome_px = 40 * np.clip(1 - ((columns - 200) / 50) ** 2, 0, None)
    surfaces_px = expected_px - dome_px
    ped_px = np.where(columns < 200, dome_px, 0)  # The network found half of the PED.
    bridged_px = bridge_bm_under_ped(surfaces_px, ped_px, *SPACING_UM)
    assert np.abs(bridged_px[Surface.BM] - expected_px[Surface.BM])[160:240].max() < 2
    assert np.array_equal(bridged_px[:, 300:], surfaces_px[:, 300:])
    assert np.array_equal(bridge_bm_under_ped(surfaces_px, 0 * ped_px, *SPACING_UM), surfaces_px)


@pytest.mark.filterwarnings("error")
def test_bm_is_bridged_if_the_columns_are_further_apart_than_the_knots():
    expected_px = make_surfaces_px(48)
    dome_px = 40 * np.clip(1 - ((np.arange(48) - 20) / 5) ** 2, 0, None)
    bridged_px = bridge_bm_under_ped(expected_px - dome_px, dome_px, axial_um=4.0, lateral_um=127.0)
    assert np.abs(bridged_px[Surface.BM] - expected_px[Surface.BM]).max() < 2


@pytest.mark.parametrize(
    ("floor_px", "wall_px", "is_hole"), [(2, 74, True), (9, 74, False), (2, 15, False), (2, np.nan, False)]
)
def test_a_hole_reaches_the_rpe_between_two_walls(floor_px, wall_px, is_hole):
    surfaces_px = np.maximum(make_surfaces_px(), 114 - wall_px)
    surfaces_px[:, 180:220] = np.maximum(make_surfaces_px(40), 114 - floor_px)
    collapsed_px = collapse_holes(surfaces_px, *SPACING_UM)
    hole_columns = np.flatnonzero(collapsed_px[Surface.ILM] == collapsed_px[Surface.OS_RPE])
    assert hole_columns.tolist() == list(range(180, 220)) * is_hole
