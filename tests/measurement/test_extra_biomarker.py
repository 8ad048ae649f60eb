"""One entry in `LESIONS` adds a biomarker to every output, and needs no migration."""

import csv
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from octdr_desktop.cohort.export.writer import export_table
from octdr_desktop.library import Library
from octdr_desktop.measurement import REGIONS
from octdr_desktop.presentation.formatting import format_volume
from tests.support.pdf_reading import read_pages
from tests.support.qt_availability import needs_qt

pytestmark = needs_qt

TESTS_DIRECTORY = Path(__file__).parents[1]
UNKNOWN = dict.fromkeys(REGIONS)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """The outputs for a library of format 1, whose scan 1 was stored without the biomarker."""
    directory = tmp_path_factory.mktemp("extra_biomarker")
    with zipfile.ZipFile(TESTS_DIRECTORY / "library" / "format_1.zip") as archive:
        archive.extractall(directory / "library")
    command = [sys.executable, "-m", "tests.measurement.extra_biomarker", directory / "library", directory]
    subprocess.run(command, cwd=TESTS_DIRECTORY.parent, check=True)
    return directory


@pytest.fixture(scope="module")
def outputs(directory):
    return json.loads((directory / "outputs.json").read_bytes())


def read_rows(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def test_json_has_it_by_region_and_null_where_it_is_unknown(outputs):
    area_mm2 = outputs["json"]["thickening_mm2"]
    assert area_mm2["CS"] == pytest.approx(0.785, abs=0.01) and area_mm2["total"] > area_mm2["CS"]
    assert outputs["json"]["unavailable_nl"] == outputs["old_json"]["thickening_mm2"] == UNKNOWN
    assert outputs["old_json"]["fluid_nl"] != UNKNOWN


def test_the_window_the_pdf_and_the_terminal_show_it(directory, outputs):
    cells = " ".join(format_volume(outputs["json"]["thickening_mm2"][region]) for region in REGIONS)
    pdf_text = " ".join(page.text for page in read_pages((directory / "report.pdf").read_bytes()))
    assert f"Thickening, mm² {cells}" in " ".join(outputs["terminal"].split())
    assert f"Thickening, mm² {cells}" in pdf_text and "grid in mm²" in pdf_text
    assert "\nThickening, mm²\t0.78" in outputs["window"]
    assert "Thickening" in outputs["map_selector"] and "Unavailable" not in outputs["map_selector"]


def test_tables_and_statistics_have_it(directory, outputs):
    rows = {int(row["scan_id"]): row for row in read_rows(directory / "table.csv")}
    expected_mm2 = outputs["json"]["thickening_mm2"]["total"]
    assert float(rows[outputs["scan_id"]]["Thickening_total_mm2"]) == pytest.approx(expected_mm2, abs=1e-4)
    assert rows[1]["Thickening_total_mm2"] == "" != rows[1]["Retina_CS_um"]
    differences = read_rows(directory / "statistics" / "group_differences.csv")
    assert ("Thickening", "total", "mm2") in {
        (row["layer"], row["sector"], row["unit"]) for row in differences
    }


def test_a_version_without_it_reads_the_same_library(directory, outputs):
    with Library.open(directory / "library") as library:
        assert library.load_analysis(outputs["scan_id"]).to_json().items() < outputs["json"].items()
        export_table(library, directory / "without.csv")
    pairs = zip(read_rows(directory / "without.csv"), read_rows(directory / "table.csv"), strict=True)
    assert all(row.items() < extended_row.items() for row, extended_row in pairs)
