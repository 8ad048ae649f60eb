"""The B-scans that a `BscanObserver` receives while a volume is being read."""

import os

import numpy as np
import pytest

from octdr_desktop.domain.errors import CancelledError, UnreadableExportError
from octdr_desktop.readers import discover
from tests.support.export_writers import (
    make_noise_volume,
    make_standard_dataset,
    save_dicom,
    write_dicom,
    write_img,
    write_zeiss_export,
)

PIXELS = make_noise_volume((13, 48, 32))
SPACING_UM = (1.955, 180.0, 250.0)


class RecordingObserver:
    def __init__(self, focus_bscan):
        self.focus_bscan, self.bscans = focus_bscan, {}

    def add_bscan(self, index, pixels):
        assert index not in self.bscans
        self.bscans[index] = pixels.copy()


@pytest.fixture(autouse=True)
def _single_decoder_thread(monkeypatch):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 1)


def find_source(path):
    (source,) = discover([path]).sources
    return source


def write_reoriented_dicom(directory):
    dataset = make_standard_dataset(
        255 - PIXELS[:, ::-1], spacing_um=SPACING_UM, inferior_first=True, right_to_left=True
    )
    dataset.PhotometricInterpretation = "MONOCHROME1"
    plane = dataset.SharedFunctionalGroupsSequence[0].PlaneOrientationSequence[0]
    plane.ImageOrientationPatient = [-1, 0, 0, 0, -1, 0]
    return save_dicom(directory / "scan.dcm", dataset)


@pytest.mark.parametrize(
    "write_export",
    [
        write_reoriented_dicom,
        lambda directory: write_zeiss_export(directory / "scan.dcm", PIXELS, spacing_um=SPACING_UM),
        lambda directory: write_img(directory, make_noise_volume((5, 1024, 1024))),
    ],
)
def test_observed_bscans_equal_the_loaded_ones(write_export, tmp_path):
    source, observer = find_source(write_export(tmp_path)), RecordingObserver(3)
    pixels = source.load(observer).pixels
    assert np.array_equal(pixels, source.load().pixels)
    assert np.array_equal([observer.bscans[index] for index in range(len(pixels))], pixels)
    assert next(iter(observer.bscans)) == 3


def test_decoding_follows_the_focus(tmp_path):
    class ScrollingObserver(RecordingObserver):
        def add_bscan(self, index, pixels):
            super().add_bscan(index, pixels)
            if len(self.bscans) == 3:
                self.focus_bscan = 0

    observer = ScrollingObserver(6)
    find_source(write_zeiss_export(tmp_path / "scan.dcm", PIXELS, spacing_um=SPACING_UM)).load(observer)
    assert list(observer.bscans)[:6] == [6, 7, 5, 0, 1, 2]


def test_observer_can_cancel_the_read(tmp_path):
    class CancellingObserver(RecordingObserver):
        def add_bscan(self, index, pixels):
            raise CancelledError

    with pytest.raises(CancelledError):
        find_source(write_zeiss_export(tmp_path / "scan.dcm", PIXELS, spacing_um=SPACING_UM)).load(
            CancellingObserver(0)
        )


def test_replaced_file_is_not_observed(tmp_path):
    path = write_dicom(tmp_path / "scan.dcm", PIXELS, spacing_um=SPACING_UM)
    source, observer = find_source(path), RecordingObserver(0)
    write_dicom(path, PIXELS[::-1], spacing_um=SPACING_UM, patient_id="another patient")
    with pytest.raises(UnreadableExportError, match="changed"):
        source.load(observer)
    assert not observer.bscans
