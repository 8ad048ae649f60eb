"""The second view of a large cyst, with a network whose outputs follow its input exactly."""

from types import SimpleNamespace

import numpy as np
import pytest

from octdr_desktop.segmentation.cyst_views import refine_large_cysts
from octdr_desktop.segmentation.runtime import NetworkOutput


def predict_from_pixels(band):
    rows, columns = band.shape
    weights = np.exp(40 * band.reshape(rows // 2, 2, columns // 2, 2).mean(axis=(1, 3))).T
    surfaces = np.log(weights / weights.sum(axis=1, keepdims=True))
    return NetworkOutput(surfaces[None].copy(), np.stack([band, -band]), np.ones(columns // 2))


def refine_band(band):
    views, output = [], predict_from_pixels(band)
    network = SimpleNamespace(run=lambda bands: views.extend(bands) or list(map(predict_from_pixels, bands)))
    refine_large_cysts([band], [output], network, map)
    return views, output


@pytest.mark.parametrize(("start", "stop"), [(0, 40), (102, 171), (260, 320), (0, 320)])
def test_the_view_is_registered_with_the_band(start, stop):
    band = np.full((128, 320), -1, np.float32)
    band[20:100, start:stop] = np.random.default_rng(0).uniform(0.1, 1, (80, stop - start))
    (view,), output = refine_band(band)
    assert view.shape[1] % 32 == 0
    assert view.shape[1] <= stop - start + 128
    expected = predict_from_pixels(band)
    np.testing.assert_allclose(output.lesions, expected.lesions)
    cyst_bins = np.s_[:, start // 2 : stop // 2]
    np.testing.assert_allclose(
        np.exp(output.surfaces[cyst_bins]), np.exp(expected.surfaces[cyst_bins]), atol=1e-5
    )


def test_a_small_cyst_gets_no_second_view():
    band = np.full((128, 320), -1, np.float32)
    band[20:60, 100:200] = 1
    assert refine_band(band)[0] == []
