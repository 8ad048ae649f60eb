"""The preview of a scan that is being imported, and the page changes around it."""

import threading
from datetime import datetime

import numpy as np
import pytest

from octdr_desktop.domain import LesionMask, Segmentation
from octdr_desktop.domain.errors import OctdrError
from octdr_desktop.gui.shell.pages import WindowPage
from octdr_desktop.pipeline import Analyser, AnalysisStage
from tests.support.importing import SMALL_CUBE, get_noiseless_eye, make_pixels, write_dicom_export
from tests.support.library_builder import build_true_analysis

CENTRAL_BSCANS = range(11, 14)


class GatedAnalysis:
    """Previews the ground truth of `CENTRAL_BSCANS`, and returns that of all after a call to `release`."""

    def __init__(self):
        self._semaphore, self.error = threading.Semaphore(0), None
        self.release = self._semaphore.release

    def __call__(self, scan, settings, progress, preview):
        truth, shape = get_noiseless_eye(SMALL_CUBE.shape).truth, (3, *SMALL_CUBE.shape[1:])
        mask = LesionMask(shape, np.arange(np.prod(shape), dtype=np.int32)[::97])
        surfaces_px, confidence = truth.surfaces_px[:, CENTRAL_BSCANS], truth.confidence[CENTRAL_BSCANS]
        preview(CENTRAL_BSCANS, Segmentation(surfaces_px, mask, mask, confidence))
        while not self._semaphore.acquire(timeout=0.01):
            progress(AnalysisStage.SEGMENTING, 0.5)
        if self.error:
            raise self.error
        return build_true_analysis(scan, truth)


@pytest.fixture
def analysis(monkeypatch):
    monkeypatch.setattr(Analyser, "analyse", gated_analysis := GatedAnalysis())
    return gated_analysis


@pytest.fixture
def write_export(tmp_path):
    def write(number, eye="OD", **patient):
        details = {"patient_id": f"10{number}", "acquired": datetime(2024, 3, 20 + number, 9)} | patient
        return write_dicom_export(tmp_path / f"{number}.dcm", number, eye, **details)

    return write


def wait_for_preview(driver, patient_id):
    panel = driver.window.previews.panel
    driver.wait_until(
        lambda: panel.isVisible() and patient_id in panel.identity.text() and "prov" in panel.view.status_text
    )
    return panel


def finish_import(driver):
    driver.wait_for_import()
    driver.wait_until(lambda: driver.window.previews.panel.preview is None)


def test_single_scan_is_previewed_and_then_opened(open_window, analysis, write_export, library):
    driver = open_window()
    driver.drop_paths(write_export(1, "OS"))
    panel = wait_for_preview(driver, "ID 101")
    scene = panel.view.scene
    assert (panel.eye.text(), scene.orientation_labels) == ("Left eye (OS)", ("N", "T"))
    assert np.array_equal(scene.section.pixels, make_pixels(1)[12])
    assert np.array_equal(
        scene.section.surfaces_px, get_noiseless_eye(SMALL_CUBE.shape).truth.surfaces_px[:, 12]
    )
    assert scene.is_provisional and scene.section.fluid.any() and not scene.section.hrf.any()
    assert library.scans.count_scans() == 0 and "µm" not in driver.read_visible_text()
    driver.press_keys("Down, Down")
    assert np.array_equal(panel.view.scene.section.pixels, make_pixels(1)[14])
    assert np.isnan(panel.view.scene.section.surfaces_px).all()
    driver.window.workspace.set_identities_hidden(True)
    assert panel.identity.text() == "File 1"
    driver.window.workspace.set_identities_hidden(False)
    analysis.release()
    finish_import(driver)
    assert (driver.window.pages.page, driver.pane.session.bscan) == (WindowPage.READ, 14)
    assert "ID 101" in driver.read_banner_text()

    driver.drop_paths(write_export(2))
    assert (wait_for_preview(driver, "ID 102").eye.text(), panel.has_moved) == ("Right eye (OD)", False)
    assert "101" not in driver.read_visible_text()
    driver.window.pages.show_page(WindowPage.READ)
    analysis.release()
    finish_import(driver)
    assert "ID 101" in driver.read_banner_text()

    driver.paint_fluid()
    analysis.release()
    driver.drop_paths(write_export(3))
    finish_import(driver)
    assert driver.window.pages.page is WindowPage.READ and driver.pane.session.scan.has_unsaved_changes


def test_batch_is_previewed_in_turn_and_opens_only_a_scrolled_scan(open_window, analysis, write_export):
    driver = open_window()
    driver.drop_paths(*map(write_export, (1, 2, 3)))
    wait_for_preview(driver, "ID 101")
    analysis.release()
    panel = wait_for_preview(driver, "ID 102")
    assert np.array_equal(panel.view.scene.section.pixels, make_pixels(2)[12])
    panel.step_bscan(-1)
    analysis.release(2)
    finish_import(driver)
    assert driver.window.pages.page is WindowPage.READ and "ID 102" in driver.read_banner_text()


def test_scan_that_is_not_stored_ends_the_preview(open_window, analysis, write_export):
    driver = open_window()
    pages, path = driver.window.pages, write_export(1)
    driver.drop_paths(path)
    panel = wait_for_preview(driver, "ID 101")
    driver.click_button("Cancel all")
    finish_import(driver)

    analysis.error = OctdrError("No retina", "Scan again")
    driver.drop_paths(path)
    wait_for_preview(driver, "ID 101")
    analysis.release()
    finish_import(driver)

    driver.drop_paths(write_export(2, eye=None))
    finish_import(driver)
    assert driver.read_column("Stage", pages.imports.queue.table) == ["Cancelled", "Failed", "Held"]
    assert (pages.page, panel.isVisible(), panel.view.scene) == (WindowPage.IMPORT, False, None)

    analysis.error = None
    analysis.release()
    for message in ("Imported.", "Already present."):
        pages.show_page(WindowPage.PATIENTS)
        driver.drop_paths(path)
        driver.wait_until(lambda message=message: driver.window.status.currentMessage() == message)
        assert (pages.page, panel.preview) == (WindowPage.READ, None)
    assert driver.window.queue.importer.list_previews() == []
