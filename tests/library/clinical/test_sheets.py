"""Import of whole clinical sheets: layouts, ambiguities, conflicts and the `clinical` command."""

from dataclasses import replace
from datetime import date, datetime, timedelta

import openpyxl
import pytest

from octdr_desktop.cli import main
from octdr_desktop.domain import Eye, Identity, Sex
from octdr_desktop.domain.parameters import Parameter
from octdr_desktop.library import Diagnosis, LibraryError
from octdr_desktop.library.clinical import (
    AcuityScale,
    EyeRule,
    UndatedRule,
    apply_preview,
    preview_sheet,
)
from octdr_desktop.readers import DateOrder
from octdr_desktop.readers.tables import SheetError
from tests.support.library_builder import ACQUISITION_TIME, add_cohort_scan, add_scan

ROW_PER_EYE_SHEET = (
    "Patient ID,DOB,Sex,Visit date,HbA1c,Eye,Diagnosis,logMAR\n"
    "00123,1961-03-26,F,2024-03-25,7.5,OD,moderate NPDR,0.301\n"
    "00123,1961-03-26,F,2024-03-25,7.5,OS,PDR,1.9\n"
)


@pytest.fixture
def eyes(library):
    return [add_cohort_scan(library, "00123", eye) for eye in Eye]


def list_clinical_values(library, scan_ids):
    rows = library.scans.list_scan_rows(scan_ids)
    return [(row.age, row.sex, row.hba1c_percent, row.diagnosis, row.severity, row.logmar) for row in rows]


EXPECTED_VALUES = [(62, "F", 7.5, "NPDR", "moderate", 0.301), (62, "F", 7.5, "PDR", None, 1.9)]


@pytest.mark.parametrize(
    "text",
    [
        ROW_PER_EYE_SHEET,
        "Retina clinic\n\n"
        "MRN;GEBURTSDATUM;gender;date;A1c (mmol/mol);DR left;DR right;Visus LE (decimal);VA RE\n;;\n"
        "123;26.03.61;w;25.03.2024;58,5;proliferative;Mod NPDR;CF;20/40\n",
        ",,,,OD,,OS,\nID,Age,Sex,HbA1c,DR,VA,DR,VA\nP00123,62,Female,7.5%,NPDR moderate,6/12,PDR,CF 1m\n",
        "ID,Age/Sex,HbA1c,VA,,DR grade,\n,,(%),RE,LE,RE,LE\n00123,62/F,7.5,6/12,CF,moderate,PDR\n",
        "ID,VA,,ICDR,,Born,Sex,A1c\n,OD,OS,OD,OS,,,\n00123,6/12,CF,2,4,1961,F,7.5\n",
        "ID,MRN,Age,Sex,HbA1c,Eye,DR,Severity,Snellen,logMAR\n"
        "1,00123,62,F,7.5,R,NPDR,moderate,20/40,0.301\n2,00123,,,,L,PDR,,CF,\n* from the notes\n",
    ],
)
def test_every_layout_gives_the_same_records(library, eyes, load, text):
    load(text)
    assert list_clinical_values(library, eyes) == EXPECTED_VALUES


def test_a_workbook_with_merged_cells_real_dates_and_an_id_without_its_zeros(library, eyes, tmp_path):
    workbook = openpyxl.Workbook()
    for row in (
        ["Diabetic clinic"],
        ["ID", "DOB", "Sex", "Date", "HbA1c", "Eye", "DR", "VA"],
        [123, datetime(1961, 3, 26), "F", ACQUISITION_TIME, 0.075, "OD", "moderate NPDR", "6/12"],
        [None, None, None, None, None, "OS", "PDR", "CF"],
    ):
        workbook.active.append(row)
    for cells in ("A1:H1", "A3:A4", "D3:D4"):
        workbook.active.merge_cells(cells)
    workbook.save(path := tmp_path / "clinic.xlsx")
    sheet_preview = preview_sheet(library, path)
    assert "123 as 00123" in sheet_preview.notes[0]
    apply_preview(library, sheet_preview)
    assert list_clinical_values(library, eyes) == EXPECTED_VALUES

    workbook.active["H3"] = datetime(2024, 12, 6)
    workbook.save(path)
    assert "Excel turns fractions such as 6/12 into dates" in str(preview_sheet(library, path).problems[0])


def test_preview_lists_changes_and_blank_cells_erase_nothing(library, eyes, load, preview):
    load(ROW_PER_EYE_SHEET)
    revision = library.audit.get_revision()
    sheet_preview = preview(
        "ID,Sex,Date,HbA1c,Eye,DR,logMAR\n00123,,2024-03-25,n/a,OD,NPDR,0.2\n00123,,2024-03-25,,OS,,\n"
    )
    assert [
        (change.eye, change.field_name, change.old_value, change.new_value)
        for change in sheet_preview.changes
    ] == [("OD", "logMAR", "0.301", "0.2")]
    assert library.audit.get_revision() == revision
    apply_preview(library, sheet_preview)
    assert list_clinical_values(library, eyes) == [(*EXPECTED_VALUES[0][:-1], 0.2), EXPECTED_VALUES[1]]


@pytest.mark.parametrize(
    ("text", "question", "answer"),
    [
        ("ID,Date,DR OD\n00123,03/04/2024,PDR\n", Parameter.DATE_ORDER, DateOrder.DAY_FIRST),
        ("ID,VA OD\n00123,0.5\n", Parameter.ACUITY, AcuityScale.DECIMAL),
        ("ID,Snellen OD\n00123,0.5\n", Parameter.ACUITY, AcuityScale.DECIMAL),
        ("ID,Diagnosis\n00123,PDR\n", Parameter.EYE, EyeRule.BOTH),
        (",OD,OS,\nID,DR,DR,Treatment\n00123,PDR,NPDR,PRP\n", Parameter.EYE, EyeRule.OD),
    ],
)
def test_ambiguity_requires_an_option(library, eyes, preview, load, text, question, answer):
    sheet_preview = preview(text)
    assert ({problem.question for problem in sheet_preview.problems}, sheet_preview.updates) == (
        {question},
        (),
    )
    assert load(text, **{question.name.lower(): answer}).changes


def test_eye_rule_scanned(library, preview, load):
    scan_id = add_cohort_scan(library, "7", Eye.OS)
    load("ID,Diagnosis\n7,PDR\n", eye=EyeRule.SCANNED)
    assert list(library.visits.list_visits(library.scans.get_scan_row(scan_id).patient_key)[0].eyes) == [
        Eye.OS
    ]
    add_cohort_scan(library, "7", Eye.OD)
    assert "2 were scanned" in preview("ID,Diagnosis\n7,PDR\n", eye=EyeRule.SCANNED).problems[0].cause


def test_an_undated_row_with_several_visits(library, preview, load):
    scans = [add_cohort_scan(library, "7", acquired=ACQUISITION_TIME + timedelta(days)) for days in (0, 400)]
    text = "ID,Age,DM years,DR OD\n7,54,10,PDR\n"
    assert {problem.question for problem in preview(text).problems} == {Parameter.UNDATED}
    load(text, undated=UndatedRule.LATEST)
    rows = library.scans.list_scan_rows(scans)
    assert [(row.age, round(row.diabetes_years, 1), row.diagnosis) for row in rows] == [
        (53, 8.9, None),
        (54, 10, "PDR"),
    ]
    patient = library.patients.find_patient("7")
    assert (patient.birth_date, patient.diabetes_onset_estimated) == (None, True)


def test_a_scan_in_the_year_of_onset_has_a_duration(library, eyes, load):
    load("ID,Diabetic since\n00123,2024\n")
    assert library.scans.get_scan_row(eyes[0]).diabetes_years == pytest.approx(0, abs=0.01)


def test_dates_replace_estimates_and_not_the_reverse(library, eyes, load):
    load("ID,Age,Diabetes duration\n00123,62,14\n")
    load("ID,DOB,Diabetes onset\n00123,1961-03-26,2010-01-15\n")
    assert not load("ID,Age,Diabetes duration\n00123,63,15\n").changes
    patient = library.patients.find_patient("00123")
    assert (patient.birth_date, patient.diabetes_onset) == (date(1961, 3, 26), date(2010, 1, 15))
    assert not patient.diabetes_onset_estimated


def test_findings_of_a_nearby_visit_are_copied_to_the_scan(library, load):
    scan_id = add_cohort_scan(library, "7", logmar=0.1)
    text = "ID,Date,DR OD,VA OD,Treatment OD\n7,2024-03-27,{},6/60,Eylea\n7,2024-03-19,no DR,,\n"
    sheet_preview = load(text.format("mild NPDR"))
    assert "7 on 2024-03-25 from 2024-03-27" in sheet_preview.notes[0]
    visits = library.visits.list_visits(library.scans.get_scan_row(scan_id).patient_key)
    findings_by_day = [(visit.day.day, visit.get_findings(Eye.OD)) for visit in visits]
    assert [
        (day, findings.diagnosis, findings.severity, findings.logmar, len(findings.treatments))
        for day, findings in findings_by_day
    ] == [
        (19, "no DR", None, None, 0),
        (25, "NPDR", "mild", 0.1, 0),
        (27, "NPDR", "mild", 1.0, 1),
    ]
    load(text.format("PDR"))
    assert library.scans.get_scan_row(scan_id).diagnosis is Diagnosis.PDR


def test_findings_of_a_distant_visit_are_not_copied(library, load):
    scan_id = add_cohort_scan(library, "7")
    assert "7 OD on 2024-03-25" in load("ID,Date,DR OD\n7,2024-04-20,PDR\n").notes[0]
    assert library.scans.get_scan_row(scan_id).diagnosis is None
    load("ID,Date,DR OD\n7,2024-04-20,PDR\n", within_days=30)
    assert library.scans.get_scan_row(scan_id).diagnosis is Diagnosis.PDR


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ID,Name\n7,Hans Müller\n", "The name is Hans Müller, but the record of patient 7 has Müller, Anna"),
        (
            "ID,DOB\n7,1961-04-03\n",
            "The birth date is 1961-04-03, but the record of patient 7 has 1961-03-04",
        ),
        ("ID,Sex\n7,M\n", "The sex is M"),
        ("ID,Age\n7,40\n", "does not fit the birth date"),
        ("ID,Diabetes years\n7,70\n", "before birth"),
        (
            "ID,DR OD\n7,PDR\n7,NPDR\n",
            "Rows 2, 3: The OD diagnosis on 2024-03-25 is given both as PDR and as NPDR",
        ),
        ("ID,DR OD,Severity OD\n7,PDR,mild\n", "both as PDR and as NPDR"),
        ("ID,Snellen OD,logMAR OD\n7,20/20,1.0\n", "both as 1.0 logMAR and as 20/20"),
        ("ID,Date,Duration\n7,2024-03-25,3\n7,2024-05-25,20\n", "durations do not fit"),
        ("ID,Date,DR OD\n7,2024-01-25,PDR\n7,,PDR\n", "Row 3: The row has no date"),
        ("ID,Sex\n7,F\n007,F\n7,1\n", "codes such as 0, 1 and 2"),
        ("ID,Sex\n07,F\n007,F\n", "could each be patient 7"),
        ("ID,DR OD\n,PDR\n", "no patient ID"),
        ("ID,Sex\n1.23E+11,F\n", "Excel has turned an ID"),
        (f"ID,DOB\n7,13/01/{(date.today().year - 2) % 100}\n", "Write the year in full"),
        ("ID,Date,DR OD\n7,25/03/2024,PDR\n7,03/26/2024,PDR\n", "one order"),
    ],
)
def test_contradictions_are_reported(library, preview, text, message):
    add_cohort_scan(library, "7", name="Müller, Anna", birth_date=date(1961, 3, 4), sex=Sex.FEMALE)
    sheet_preview = preview(text)
    assert message in str(sheet_preview.problems[0])
    assert not sheet_preview.updates


def test_ids_that_differ_in_leading_zeros(library, preview):
    for patient_id in ("123", "00123", "0456"):
        library.patients.add_patient(Identity(patient_id))
    assert "could be 123 or 00123" in preview("ID,Sex\n123,F\n").problems[0].cause
    sheet_preview = preview("ID,Sex\n123,F\n00123,M\n0456,M\n456,F\n")
    assert [(change.patient_id, change.new_value) for change in sheet_preview.changes] == [
        ("123", "F"),
        ("00123", "M"),
        ("0456", "M"),
    ]
    assert sheet_preview.unknown_patient_ids == ("456",)


def test_patients_who_are_not_imported_yet(library, load):
    assert load(ROW_PER_EYE_SHEET).unknown_patient_ids == ("00123",)
    assert not library.patients.list_patients()
    load(ROW_PER_EYE_SHEET, add_patients=True)
    assert list_clinical_values(library, [add_scan(library, "00123", eye) for eye in Eye]) == EXPECTED_VALUES


def test_column_overrides_and_ambiguous_columns(library, eyes, preview, load):
    with pytest.raises(SheetError, match=r"Both column A .* and column B .* could be the patient id"):
        preview("Patient ID,MRN,Sex\n1,00123,F\n")
    with pytest.raises(SheetError, match="No column contains the patient ID"):
        preview("Dossier,Sex\n00123,F\n")
    load("Dossier,AV droit\n00123,0.5\n", columns={"dossier": "patient id", "B": "decimal VA OD"})
    assert [row.logmar for row in library.scans.list_scan_rows(eyes)] == [0.301, None]


def test_apply_preview_is_atomic(library, preview):
    first, second, _ = (library.patients.add_patient(Identity(patient_id)) for patient_id in "123")
    sheet_preview = preview("ID,Sex,Date,HbA1c\n1,F,2024-03-25,\n2,M,2024-03-25,8\n3,M,2024-03-25,high\n")
    with pytest.raises(LibraryError, match="nothing was changed"):
        apply_preview(library, sheet_preview)
    library.patients.update_patient(replace(second, name="Edited meanwhile"))
    with pytest.raises(LibraryError, match="changed since the preview"):
        apply_preview(library, sheet_preview, skip_problems=True)
    assert library.patients.get_patient(first.key) == first
    library.patients.update_patient(second)
    apply_preview(library, sheet_preview, skip_problems=True)
    assert [patient.sex for patient in library.patients.list_patients()] == ["F", "M", None]
    assert library.audit.list_audit_entries()[0].action == "apply clinical sheet"


def test_the_command_previews_then_applies(library, eyes, tmp_path, capsys):
    def run_command(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([*map(str, arguments), "--library", str(library.directory)])
        return stop.value.code, *capsys.readouterr()

    (path := tmp_path / "clinic.csv").write_text(ROW_PER_EYE_SHEET.replace("logMAR", "VA"))
    status, _, errors = run_command("clinical", path, "--apply")
    assert status == 1 and "Row 2, column H (VA)" in errors and "--acuity" in errors
    status, output, _ = run_command("clinical", path, "--acuity", "logMAR")
    assert status == 0 and "00123 2024-03-25 OS  diagnosis: PDR" in output
    assert library.scans.get_scan_row(eyes[0]).sex is None
    assert run_command("clinical", path, "--acuity", "logmar", "--apply")[0] == 0
    assert list_clinical_values(library, eyes) == EXPECTED_VALUES

    assert "No match. No other woman" in run_command("match", eyes[0])[2]
    match_id = add_cohort_scan(
        library, "9", birth_date=date(1960, 1, 1), sex=Sex.FEMALE, diagnosis=Diagnosis.NO_DR
    )
    assert run_command("match", eyes[0], "--group", "no dr")[1].startswith(
        f"Scan {match_id}: 64-year-old woman, no DR. Fair"
    )
