"""`octdr stats --repeatability`, `--agreement` and `octdr repeatability`, on a library and on its export."""

import csv
import json
from dataclasses import replace
from datetime import date, datetime

import pytest

from octdr_desktop.cohort.repeatability.clinic_value import measure_clinic_repeatability
from octdr_desktop.cohort.statistics import StatisticsError
from octdr_desktop.domain import Layer, Sector
from octdr_desktop.library import AuditAction, Library, Treatment, TreatmentKind
from octdr_desktop.library.errors import LibraryError
from octdr_desktop.library.repeatability_setting import create_clinic_repeatability, get_repeatability
from octdr_desktop.presentation.repeatability import format_repeatability
from tests.support.library_builder import add_scan_with_thickness
from tests.support.pdf_reading import read_pages, with_summary

MORNING, NOON = datetime(2024, 3, 4, 9), datetime(2024, 3, 4, 12)
MIN_EYE_COUNT_NAME = "octdr_desktop.library.repeatability_setting.MIN_REPEATABILITY_EYE_COUNT"


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    """Four eyes have two scans on one day; the last had an injection that day."""
    with Library.open(tmp_path_factory.mktemp("repeats") / "library") as library:
        for index, ratio in enumerate((1.01, 0.98, 1.005, 0.7)):
            treatments = (Treatment(TreatmentKind.INJECTION, ""),) * (index == 3)
            for acquired, scale in ((MORNING, 1 + index / 10), (NOON, (1 + index / 10) * ratio)):
                add_scan_with_thickness(library, f"P{index}", scale, acquired, treatments=treatments)
        yield library


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def test_the_library_and_its_export_give_the_same_results(library, octdr, tmp_path):
    options = "--repeatability", "--layer", "Retina", "--out"
    status, output, errors = octdr("stats", "--library", library.directory, *options, tmp_path / "library")
    assert status == 0 and "ICC(1,1)" in output
    assert "the eye was treated that day (2)" in errors and "--treatment-days" in errors
    row = read_rows(tmp_path / "library" / "repeatability.csv")[0]
    cst_um = [round(library.scans.get_scan_row(scan_id).central_um, 2) for scan_id in range(1, 7)]
    squares = [(second - first) ** 2 for first, second in zip(cst_um[::2], cst_um[1::2], strict=True)]
    assert (row["sector"], row["eyes"]) == ("CS", "3")
    assert float(row["coefficient"]) == pytest.approx(1.96 * (sum(squares) / 3) ** 0.5, abs=0.02)
    scan_rows = read_rows(tmp_path / "library" / "repeatability_scans.csv")
    assert [scan["set"] for scan in scan_rows] == ["1", "1", "2", "2", "3", "3", "", ""]
    pages = read_pages((tmp_path / "library" / "repeatability.pdf").read_bytes())
    assert "one-way random effects" in pages[0].text and "Bland–Altman plots of" in pages[-1].text
    assert (tmp_path / "library" / "repeatability_bland_altman_1_1.svg").exists()

    assert octdr("export", "--out", tmp_path / "table.csv", "--library", library.directory)[0] == 0
    assert read_rows(tmp_path / "table.csv")[0]["raster"] == "{2} x {0}".format(
        *library.scans.get_scan_header(1).geometry.shape
    )
    assert octdr("stats", tmp_path / "table.csv", "--no-figures", *options, tmp_path / "table")[0] == 0
    assert read_rows(tmp_path / "table" / "repeatability.csv")[0] == row


def test_models_are_compared_on_the_librarys_earlier_results(octdr, tmp_path):
    with Library.open(tmp_path / "library") as library:
        for index in range(3):
            scan_id = add_scan_with_thickness(library, f"P{index}", 1 + index / 10)
            analysis = library.load_analysis(scan_id)
            thickness_um = analysis.measurements.summary.thickness_um
            retina_um = {**thickness_um[Layer.RETINA]}
            retina_um[Sector.CS] += 3 + index
            revised = with_summary(analysis, thickness_um={**thickness_um, Layer.RETINA: retina_um})
            library.reanalysis.add_reanalysis(scan_id, replace(revised, model="v2"))
    options = "--agreement", "models", "--layer", "CST", "--no-figures", "--out", tmp_path / "out"
    assert octdr("stats", "--library", tmp_path / "library", *options)[0] == 0
    row = read_rows(tmp_path / "out" / "model_agreement.csv")[0]
    assert (row["stratum"], row["icc_form"]) == ("v2 minus truth", "ICC(2,1)")
    assert (float(row["bias"]), float(row["coefficient"])) == pytest.approx((4, 1.96), abs=0.01)


@pytest.mark.parametrize(
    "options",
    [
        "--repeatability --agreement models",
        "--repeatability --visits last",
        "--repeatability --by sex",
        "--repeatability --second-table b.csv",
        "--treatment-days",
    ],
)
def test_an_option_that_would_be_ignored_is_rejected(options, octdr, tmp_path):
    assert octdr("stats", "a.csv", "--out", tmp_path, *options.split())[0] == 2


def test_the_clinics_value_is_measured_typed_reset_and_audited(library, octdr, monkeypatch):
    def run(*options):
        status, output, errors = octdr("repeatability", "--library", library.directory, "--json", *options)
        return errors if status else json.loads(output)

    published = {"repeatability_um": 20, "source": "published", "date": None, "eye_count": None}
    assert "3 eyes, but at least 30" in run("--measure")
    assert "from 1 to 100 µm" in run("--set", "0.012")
    assert run() == published
    monkeypatch.setattr(MIN_EYE_COUNT_NAME, 3)
    measured = run("--measure")
    assert (measured["source"], measured["eye_count"]) == ("measured", 3)
    assert measured["date"] == str(date.today()) and 5 < measured["repeatability_um"] < 20
    assert (
        run("--set", "12.34")
        == run()
        == measured | {"repeatability_um": 12.3, "source": "typed", "eye_count": None}
    )
    assert run("--reset") == run("--reset") == published
    entries = library.audit.list_audit_entries()
    details = [entry.detail for entry in entries if entry.action == AuditAction.SET_REPEATABILITY]
    assert len(details) == 3 and details[0] == "20 µm, published; was 12.3 µm, typed"
    assert "measured in 3 eyes" in details[2]


@pytest.mark.parametrize(
    ("coefficient_um", "eye_count"), [(8, 29), (float("nan"), None), (-8, None), (101, 40)]
)
def test_an_unsupported_value_is_refused(coefficient_um, eye_count):
    with pytest.raises(LibraryError):
        create_clinic_repeatability(coefficient_um, eye_count)
    assert create_clinic_repeatability(8, 30).is_own


def test_the_stored_keys_are_stable(tmp_path):
    stored = {"coefficient_um": 9.5, "source": "measured", "set_on": "2024-03-04", "eye_count": 41}
    with Library.open(tmp_path / "library") as library:
        library.settings.set_setting("repeatability", json.dumps(stored))
        assert format_repeatability(get_repeatability(library)) == (
            "9.5 µm (this clinic’s, measured in 41 eyes on 4 Mar 2024)"
        )
        with pytest.raises(StatisticsError, match="no scan"):
            measure_clinic_repeatability(library)
