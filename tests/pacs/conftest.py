"""A library and an importer that analyses with the synthetic ground truth."""

import pytest

from octdr_desktop.library import Library
from octdr_desktop.library.importing import Importer
from octdr_desktop.synthetic import EyeSpec, synthetic_eye
from tests.support.importing import SMALL_CUBE, GroundTruthAnalyser
from tests.support.library_builder import build_true_analysis


class AnyLengthAnalyser(GroundTruthAnalyser):
    """Also analyses a cube with missing B-scans."""

    def analyse(self, scan, settings, progress, preview=None):
        if scan.geometry.shape[1:] != SMALL_CUBE.shape[1:] or scan.geometry.shape == SMALL_CUBE.shape:
            return super().analyse(scan, settings, progress)
        # Place the fovea as if the scan were the first B-scans of `SMALL_CUBE`.
        offset_um = (SMALL_CUBE.height_um - scan.geometry.height_um) / 2, 0
        spec = EyeSpec(scan.eye, scan.geometry, speckle=0, fovea_offset_um=offset_um)
        return build_true_analysis(scan, synthetic_eye(spec).truth)


@pytest.fixture
def library(tmp_path):
    with Library.open(tmp_path / "library") as library:
        yield library


@pytest.fixture
def importer(library):
    with Importer(library, AnyLengthAnalyser) as importer:
        yield importer
