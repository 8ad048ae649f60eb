"""Small exports, a ground-truth analyser in place of the network, and helpers for import tests."""

import zipfile
from dataclasses import replace
from functools import cache

import numpy as np

from octdr_desktop.domain import Eye, Geometry, Pattern, Surface
from octdr_desktop.library.importing import Importer
from octdr_desktop.measurement import METRIC_NAMES
from octdr_desktop.pipeline import AnalysisStage
from octdr_desktop.readers import ReadOptions
from octdr_desktop.synthetic import EyeSpec, make_cube_geometry, synthetic_eye
from tests.support.export_writers import write_dicom, write_img
from tests.support.library_builder import build_true_analysis

SMALL_CUBE = make_cube_geometry(25, 160, 64, axial_um=6.0)
LINE_RASTER = Geometry((5, 1024, 1024), 2000 / 1023, 6000 / 1023, 250.0, Pattern.LINES)


@cache
def get_noiseless_eye(shape):
    return synthetic_eye(
        EyeSpec(
            Eye.OD,
            SMALL_CUBE if shape == SMALL_CUBE.shape else LINE_RASTER,
            speckle=0,
            oedema_um=60,
            cysts=3,
            hrf=4,
        )
    )


def make_pixels(seed, geometry=SMALL_CUBE):
    """Return a fixed anatomy with speckle that depends on `seed`."""
    noiseless = get_noiseless_eye(geometry.shape).scan.pixels
    return noiseless // 2 + np.random.default_rng(seed).integers(0, 40, noiseless.shape, np.uint8)


def shift_axially(volume):
    """Return the same acquisition with other axial motion, as `cube_raw` differs from `cube_z`."""
    return np.stack([np.roll(bscan, index % 7 - 2, axis=0) for index, bscan in enumerate(volume)])


def write_dicom_export(path, seed, eye="OD", **details):
    volume = make_pixels(seed) if isinstance(seed, int) else seed
    return write_dicom(
        path,
        volume,
        eye,
        spacing_um=(SMALL_CUBE.axial_um, SMALL_CUBE.lateral_um, SMALL_CUBE.bscan_um),
        **details,
    )


def write_img_export(directory, seed, day="3-25-2024", patient_id="123", eye="_OD", suffix="lineEnhanced"):
    volume = make_pixels(seed, LINE_RASTER) if isinstance(seed, int) else seed
    return write_img(
        directory, volume, name=f"P{patient_id}_HD 5 Line Raster_{day}_9-5-7{eye}_sn0195_{suffix}.img"
    )


def write_patient_exports(directory, count):
    """Write one scan each for patients 1 to `count`."""
    return [
        write_dicom_export(directory / f"{index:02}.dcm", index, patient_id=str(index + 1))
        for index in range(count)
    ]


def zip_directory(archive, directory):
    with zipfile.ZipFile(archive, "w") as zip_file:
        for path in sorted(directory.rglob("*")):
            zip_file.write(path, path.relative_to(directory))
    return archive


class GroundTruthAnalyser:
    def __init__(self, model="truth", on_analyse=lambda scan, progress: None):
        self.model, self.on_analyse, self.call_count = model, on_analyse, 0

    def analyse(self, scan, settings, progress, preview=None):
        self.call_count += 1
        progress(AnalysisStage.SEGMENTING, 0.5)
        self.on_analyse(scan, progress)
        progress(AnalysisStage.MEASURING, 0.0)
        return build_true_analysis(
            scan, get_noiseless_eye(scan.geometry.shape).truth, self.model, 0.25, settings
        )


def run_importer(library, submit, analyser=None, **callbacks):
    with Importer(library, lambda: analyser or GroundTruthAnalyser(), **callbacks) as importer:
        submit(importer)
        assert importer.wait(120)
    return importer.list_items()


def import_paths(library, *paths, analyser=None, ask_date_order=None, **options):
    return run_importer(
        library,
        lambda importer: importer.add(paths, ReadOptions(**options)),
        analyser,
        ask_date_order=ask_date_order,
    )


def list_outcomes(items):
    return sorted(item.hold_reason or item.stage.name.lower() for item in items)


def assert_library_consistent(library):
    """Assert that every scan loads, and that there is no damaged, orphaned or temporary file."""
    report = library.maintenance.check_integrity()
    assert (report.problems, report.orphaned_files) == ((), ())
    assert not list(library.files.scratch_directory.glob("*/"))
    for row in library.search():
        assert library.load_analysis(row.scan_id).scan.identity.patient_id == row.patient_id


def read_stored_metrics(library, row):
    packed = library.db.fetch_value("SELECT figures FROM figures WHERE analysis_id = ?", [row.analysis_id])
    return dict(zip(METRIC_NAMES, library.metric_codec.decode(packed), strict=True))


def read_directory_bytes(directory):
    return b"".join(path.read_bytes() for path in directory.rglob("*") if path.is_file())


def save_correction(library, scan_id, settings=None):
    """Raise the ILM of B-scan 3 by two rows, and return the new analysis id."""
    analysis = library.load_analysis(scan_id)
    surfaces_px = analysis.segmentation.surfaces_px.copy()
    surfaces_px[Surface.ILM, 3] -= 2
    segmentation = replace(analysis.segmentation, surfaces_px=surfaces_px)
    return library.analyses.save_revision(scan_id, analysis.revise(segmentation, settings))
