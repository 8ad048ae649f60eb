"""Joining a clinical sheet to the table of `analyze --table`."""

from datetime import date, datetime
from pathlib import Path

import pytest

from octdr_desktop.domain import AcquisitionTime, Eye, Identity
from octdr_desktop.readers import ScanSource
from octdr_desktop.study import OctdrError
from octdr_desktop.study.sheet_join import SheetJoin
from tests.study.conftest import GEOMETRY

MARCH, JUNE = datetime(2024, 3, 25, 9), datetime(2024, 6, 17, 9)


def make_source(patient_id, eye, acquired=None, name=None):
    time = AcquisitionTime.from_datetime(acquired) if acquired else AcquisitionTime()
    return ScanSource(Path(__file__), GEOMETRY, Eye(eye), None, Identity(patient_id, name), time)


@pytest.fixture
def join_sheet(tmp_path):
    def join_text(text, sources):
        (tmp_path / "sheet.csv").write_text(text)
        return SheetJoin(tmp_path / "sheet.csv", None, sources)

    return join_text


def get_cells(join, sources, name):
    return [join.get_metadata(source, MARCH.date()).get(name) for source in sources]


def test_each_value_goes_to_its_own_patient_eye_and_visit(join_sheet):
    sources = [
        make_source("007", "OD", MARCH),
        make_source("007", "OS", MARCH),
        make_source("007", "OD", JUNE),
        make_source("8", "OD", MARCH),
        make_source(None, "OD", MARCH),
    ]
    join = join_sheet(
        "ID,Eye,Date,DOB,Diagnosis,IOP,Arm,Treatment\n"
        "7,OD,2024-03-23,1960-05-01,PDR,14,A,Eylea\n"
        "7,OD,2024-05-01,,NPDR,18,A,\n"
        "7,OS,2024-06-17,,NPDR,19,A,\n"
        "9,OD,2024-03-25,,PDR,21,B,\n",
        sources,
    )
    assert get_cells(join, sources, "IOP") == ["14", None, None, None, None]
    assert get_cells(join, sources, "diagnosis") == ["PDR", None, None, None, None]
    assert get_cells(join, sources, "age") == [63, 63, 64, None, None]
    assert get_cells(join, sources, "Arm") == ["A", "A", "A", None, None]
    history = "day -2 injection aflibercept (Eylea)"
    assert get_cells(join, sources, "treatment_history") == [history, None, history, None, None]
    assert join.list_unmatched_rows() == [3, 4, 5]
    assert "No row is joined to 2 scans" in " ".join(join.iter_messages(is_pseudonymous=False))


def test_an_uncertain_patient_or_eye_is_not_joined(join_sheet):
    sources = [
        make_source("1", "OD", MARCH, "Ames, Ann"),
        make_source("1", "OS", MARCH, "Bell, Bo"),
        make_source("2", "OD", MARCH, "Chen, Cy"),
        make_source("3", "OD", MARCH),
        make_source("003", "OD", MARCH),
        make_source("4", "OD", MARCH),
        make_source("5", "OD", MARCH),
    ]
    join = join_sheet("ID,Name,DR,BMI\n1,,,21\n2,Di Diaz,,22\n3,,,23\n4,,PDR,24\n5,,,25\n", sources)
    assert get_cells(join, sources, "BMI") == [None] * 6 + ["25"]
    assert "`sheet_eye` scanned" in " ".join(join.iter_messages(is_pseudonymous=False))
    with pytest.raises(OctdrError, match="nothing was analysed"):
        join.require_no_problems()


def test_an_undated_scan_takes_only_an_undated_row(join_sheet):
    sources = [make_source("1", "OD"), make_source("2", "OD")]
    join = join_sheet(f"ID,Eye,Date,Age,DR\n1,OD,,61,PDR\n2,OD,{date.today()},50,PDR\n", sources)
    assert get_cells(join, sources, "diagnosis") == ["PDR", None]
    assert get_cells(join, sources, "age") == [61, None]
    assert join.list_unmatched_rows() == [3]


def test_a_pseudonymous_table_has_the_sheet_without_its_identifiers(exports, octdr, tmp_path):
    exports.add_dicom("a.dcm", patient_id="70314")
    sheet = exports.directory / "sheet.csv"
    sheet.write_text("ID,DM duration,DR,eGFR,Phone\n70314,12,PDR,58.5,07700 900123\n88120,,,70,\n")
    command = (
        "analyze",
        exports.directory,
        "--table",
        exports.table_path,
        "--workers",
        1,
        "--clinical",
        sheet,
    )
    assert octdr(*command)[0] == 1
    assert not exports.table_path.exists()
    status, _, errors = octdr(
        *command, "--sheet-eye", "scanned", "--keep", "Phone", "--key", tmp_path / "key.csv"
    )
    assert status == 0, errors
    assert "that match no scan: 3." in errors
    (row,) = exports.read_table_rows()
    assert (row["diagnosis"], row["eGFR"], row["diabetes_years"]) == ("PDR", "58.5", "12.0")
    assert not any(word in exports.table_path.read_text() for word in ("70314", "900123", "Phone"))
