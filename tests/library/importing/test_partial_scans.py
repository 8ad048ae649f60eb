"""Importing a DICOM volume that is stored in several files."""

import shutil

import numpy as np
import pytest

from octdr_desktop.domain import LesionMask, Segmentation
from tests.support.dicom_parts import split_dataset, write_parts
from tests.support.export_writers import make_standard_dataset, save_dicom
from tests.support.importing import (
    SMALL_CUBE,
    assert_library_consistent,
    get_noiseless_eye,
    import_paths,
    list_outcomes,
    make_pixels,
    zip_directory,
)
from tests.support.library_builder import build_true_analysis


class StripAnalyser:
    """Returns the leading B-scans of the synthetic ground truth."""

    def analyse(self, scan, settings, progress, preview=None):
        full_truth = get_noiseless_eye(SMALL_CUBE.shape).truth
        bscan_count = len(scan.pixels)
        empty_mask = LesionMask.create_empty(scan.pixels.shape)
        truth = Segmentation(
            full_truth.surfaces_px[:, :bscan_count],
            empty_mask,
            empty_mask,
            full_truth.confidence[:bscan_count],
        )
        return build_true_analysis(scan, truth, "truth", 0.25, settings)


def make_parts(seed=1, **attributes):
    dataset = make_standard_dataset(
        make_pixels(seed), spacing_um=(SMALL_CUBE.axial_um, SMALL_CUBE.lateral_um, SMALL_CUBE.bscan_um)
    )
    return split_dataset(dataset, (8, 8, 9), **attributes)


def import_parts(library, *paths):
    return import_paths(library, *paths, analyser=StripAnalyser())


def assert_only_the_whole_volume(library):
    (scan_id,) = library.scans.search_ids()
    scan = library.scans.load_scan(scan_id)
    assert (
        np.array_equal(scan.pixels, make_pixels(1))
        and not scan.series_incomplete
        and not library.held_scans.list_held_scans()
    )
    assert_library_consistent(library)


def test_requested_part_is_completed_from_its_directory(library, exports):
    assert list_outcomes(import_parts(library, write_parts(exports, make_parts())[1])) == ["imported"]
    assert_only_the_whole_volume(library)


def test_parts_in_sibling_directories_of_an_archive(library, exports, tmp_path):
    for index, part in enumerate(make_parts()):
        save_dicom(exports / str(index) / "series" / "image", part)
    assert list_outcomes(import_parts(library, zip_directory(tmp_path / "a.zip", exports))) == ["imported"]
    assert_only_the_whole_volume(library)


@pytest.mark.parametrize("second_directory", ["first", "second"])
def test_later_parts_replace_the_strip(library, exports, second_directory):
    first, *remaining = make_parts()
    strip = save_dicom(exports / "first" / "strip.dcm", first)
    import_parts(library, strip)
    write_parts(exports / second_directory, remaining)
    (item,) = import_parts(library, exports / second_directory)
    assert item.replaced_scan_ids == (1,) and "replaces scan 1" in item.message
    shutil.rmtree(exports)
    assert list_outcomes(import_parts(library, save_dicom(strip, first))) == ["present"]
    assert_only_the_whole_volume(library)


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1)])
def test_parts_are_joined_after_their_files_are_deleted(library, exports, order):
    parts = make_parts()
    for index in order:
        import_parts(library, *write_parts(exports, [parts[index]]))
    assert_only_the_whole_volume(library)
    assert list_outcomes(import_parts(library, *write_parts(exports, parts))) == ["present"]


def test_adjacent_part_of_another_acquisition_is_not_joined(library, exports):
    for part in make_parts(AcquisitionNumber=1)[1], make_parts(2, AcquisitionNumber=2)[2]:
        import_parts(library, *write_parts(exports, [part]))
    assert sorted(
        library.scans.get_scan_header(scan_id).geometry.shape[0] for scan_id in library.scans.search_ids()
    ) == [
        8,
        9,
    ]


def test_held_strip_is_replaced(library, exports):
    parts = make_parts(PatientID="")
    import_parts(library, *write_parts(exports, parts[:1]))
    import_parts(library, *write_parts(exports, parts))
    (held,) = library.held_scans.list_held_scans()
    assert np.array_equal(library.held_scans.load_held_scan(held.held_id).pixels, make_pixels(1))


def test_corrected_strip_and_other_acquisition_are_not_deleted(library, exports):
    parts = make_parts()
    import_parts(library, *write_parts(exports / "a", parts[:1]))
    import_parts(
        library, *write_parts(exports / "b", make_parts(2, AcquisitionDateTime="20240325093000")[:1])
    )
    library.db.update("analyses", 1, corrected=True)
    (item,) = import_parts(library, *write_parts(exports / "a", parts))
    assert (item.replaced_scan_ids, item.retained_partial_scan_ids) == ((), (1,))
    assert [library.scans.get_scan_header(scan_id).series_incomplete for scan_id in (1, 2, 3)] == [
        True,
        False,
        False,
    ]
