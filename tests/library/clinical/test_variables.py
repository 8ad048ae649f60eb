"""Own variables: keeping a sheet's columns, and the stored values through edits, merges and erasure."""

from dataclasses import replace
from datetime import date, datetime

import pytest

from octdr_desktop.domain import Eye, Identity
from octdr_desktop.domain.errors import OctdrError
from octdr_desktop.library import (
    Library,
    LibraryError,
    MergeConflictError,
    ScanQuery,
    ValueKey,
    VariableKind,
    restore_backup,
)
from octdr_desktop.library.clinical import EyeRule, apply_preview
from octdr_desktop.library.variables.privacy import is_identifying_column
from octdr_desktop.library.variables.values import clean_cells, infer_kind
from octdr_desktop.readers.tables import SheetError
from tests.support.library_builder import add_cohort_scan

MARCH, JUNE = date(2024, 3, 25), date(2024, 6, 17)
TRIAL_SHEET = """ID,Eye,Date,Arm,Clinic,eGFR,IOP,Study eye flag
1,OD,2024-03-25,Drug,01,58.5,14,yes
1,OS,2024-03-25,drug,01,58.5,16,
1,OD,2024-06-17,Drug,01,NA,15,yes
1,OS,2024-06-17,Drug,01,NA,15,
2,OD,2024-03-25,Sham,02,90,12,
2,OS,2024-03-25,Sham,02,90,13,yes
2,OD,2024-06-17,Sham,02,85,12,
2,OS,2024-06-17,Sham,02,85,13,yes
"""


def add_patients(library, *patient_ids):
    for patient_id in patient_ids:
        library.patients.add_patient(Identity(patient_id))


def describe_variables(library):
    return [str(variable) for variable in library.variables.list_variables()]


def search(library, *conditions):
    filters = [library.variables.parse_filter(text) for text in conditions]
    return sorted(library.scans.search_ids(ScanQuery(variable_filters=filters)))


def test_level_and_kind_are_inferred_from_the_sheet(library, load):
    add_patients(library, "1", "2")
    assert not load(TRIAL_SHEET).updates, "no column is kept unless it is named"
    preview = load(TRIAL_SHEET, keep_all=True)
    assert describe_variables(library) == [
        "Arm (category per patient)",
        "Clinic (category per patient)",
        "eGFR (number per visit)",
        "IOP (number per eye and visit)",
        "Study eye flag (category per eye)",
    ]
    values = library.variables.get_values(1)
    assert {key: value for key, value in values.items() if key.name != "IOP"} == {
        ValueKey("Arm"): "Drug",
        ValueKey("Clinic"): "01",
        ValueKey("eGFR", None, MARCH): "58.5",
        ValueKey("Study eye flag", Eye.OD): "yes",
    }
    assert values[ValueKey("IOP", Eye.OS, MARCH)] == "16"
    assert any("'drug' as 'Drug'" in note for note in preview.notes)


def test_a_single_row_is_not_spread_to_the_fellow_eye_or_other_visits(library, load):
    add_patients(library, "1", "2", "3")
    rows = "".join(f"{number},OD,2024-03-25,1{number},{number},6{number}\n" for number in "123")
    load(f"ID,Eye,Date,IOP,Trial arm,eGFR\n{rows}", keep_all=True)
    assert describe_variables(library) == [
        "IOP (number per eye and visit)",
        "Trial arm (category per eye)",
        "eGFR (number per visit)",
    ]


@pytest.mark.parametrize(
    "header", ["ID;IOP OD;IOP OS", "ID;R IOP;L IOP", ";OD;OS\nID;IOP;IOP", "ID;IOP;\n;RE;LE"]
)
def test_a_column_for_each_eye_is_one_variable(header, library, load):
    add_patients(library, "1")
    load(f"{header}\n1;14,5;16\n", keep={"iop": ""})
    assert library.variables.get_values(1) == {ValueKey("IOP", Eye.OD): "14.5", ValueKey("IOP", Eye.OS): "16"}


@pytest.mark.parametrize(
    ("heading", "cells", "kind"),
    [
        ("eGFR", "58,5|NA|-|90", "number"),
        ("eGFR", "51|52|53|54|55|>60", "number"),
        ("eGFR", "58.5|77|#DIV/0!", "number"),
        ("Stage", "1|2|3a|3b|4", "category"),
        ("Code", "01|02|10", "category"),
        ("Site no", "1|2|3", "category"),
        ("Distance to centre", "1|2|3", "number"),
        ("Enrolled", "14.03.2024|2024-03-15", "date"),
        ("History", "seen twice by the renal team last winter", "text"),
    ],
)
def test_kinds(heading, cells, kind):
    assert infer_kind(heading, clean_cells(cells.split("|"))) == kind


@pytest.mark.parametrize(
    ("heading", "cells", "expected"),
    [
        ("Smoking", "never|never|former|current", False),
        ("eGFR", "58|61.5|90|77", False),
        ("Number of injections", "1|2|3|4", False),
        ("Lipid lowering", "yes|no|yes|no", False),
        ("Uric acid", "5.1|6|7.2", False),
        ("Site name", "Leeds|York|Hull|Bath", False),
        ("Surgeon", "Ames|Ames|Ames|Ames", True),
        ("ScreeningID", "11|12|13|14", True),
        ("Screening #", "11|12|13|14", True),
        ("Handy", "7700900123|7700900124", True),
        ("Enrolled", "45376|45380", True),
        ("Jahrgang", "1961|1962|1961", True),
        ("Partner", "Ann Lee|Bo Chen|Cy Diaz|Di Eze", True),
        ("Remark 2", "ok|ok|ok|ok", True),
        ("Outcome", "ok|ok|ok|Okafor moved", True),
        ("Outcome", "ok|ok|ok|left 3/4/24", True),
        ("Outcome", "ok|ok|ok|a@b.org", True),
    ],
)
def test_columns_that_identify_a_person(heading, cells, expected):
    texts = cells.split("|")
    values = [(Identity(f"P{index}", "Okafor, Ann"), text) for index, text in enumerate(texts)]
    assert is_identifying_column(heading, infer_kind(heading, texts), values) == expected


def test_invalid_and_contradictory_cells_are_problems(library, preview):
    add_patients(library, "1", "2")
    (problem,) = preview("ID,eGFR\n1,>60\n2,50\n", keep={"eGFR": "number"}).problems
    assert (problem.rows, problem.cause) == ((2,), "'>60' is not a number")
    sheet_preview = preview(
        "ID,Date,Arm\n1,2024-03-25,A\n1,2024-06-17,B\n2,2024-03-25,A\n,,B\n", keep_all=True
    )
    assert [problem.rows for problem in sheet_preview.problems] == [(2, 3), (5,)]
    assert [update.after.patient_id for update in sheet_preview.updates] == ["2"]
    assert "No eye is specified" in preview("ID,IOP\n1,14\n", keep={"IOP": "eye"}).problems[0].cause
    assert not preview("ID,IOP\n1,14\n", keep={"IOP": "eye"}, eye=EyeRule.OS).problems
    with pytest.raises(SheetError, match="would be the variable 'CD4"):
        preview("ID,CD4+,CD4-\n1,2,3\n", keep_all=True)
    with pytest.raises(OctdrError, match="pseudonymous exports never contain"):
        preview("ID,Enrolled\n1,2024-03-25\n", keep={"Enrolled": "shareable"})


def test_a_later_sheet_updates_the_stored_variable(library, load, preview):
    add_patients(library, "1", "2")
    load("ID,Group,Outcome\n1,Drug,ok\n2,Sham,ok\n", keep={"Group": "", "C": "as Status at exit"})
    with pytest.raises(SheetError, match="could be the diagnosis or the own variable 'Group'"):
        preview("ID,Group\n1,PDR\n")
    assert preview("ID,Group\n1,1\n", keep={"Group": "number"}).problems
    stale_preview = preview("ID,status_at_exit\n1,lost\n")
    (change,) = load("ID,status_at_exit\n1,phone 0113 496 0000\n2,\n").changes
    assert (change.field_name, change.old_value) == ("Status at exit", "ok")
    assert library.variables.get_variable("status at exit").is_identifying
    assert library.variables.get_values(2)[ValueKey("Status at exit")] == "ok"
    with pytest.raises(LibraryError, match="since the preview"):
        apply_preview(library, stale_preview)


def test_filters_follow_the_eye_and_the_day_of_each_scan(library, load):
    march, june = (
        add_cohort_scan(library, "1", acquired=datetime(2024, *day, 9)) for day in ((3, 27), (6, 17))
    )
    other = add_cohort_scan(library, "2", Eye.OS)
    preview = load(TRIAL_SHEET, keep_all=True)
    assert any("1 on 2024-03-27 from 2024-03-25" in note for note in preview.notes)
    assert search(library, "arm=DRUG") == search(library, "arm != sham") == [march, june]
    assert search(library, "eGFR<100") == search(library, "egfr!=") == [march, other]
    assert search(library, "eGFR=") == [june]
    assert search(library, "IOP=13.0|14", "clinic=02") == [other]
    for text in ("arm=Placebo", "arm<Drug", "eGFR<high", "height>1", "arm"):
        with pytest.raises(OctdrError):
            search(library, text)
    library.editing.move_scan(other, 1)
    assert search(library, "IOP=16", "arm=Drug") == [other]
    library.laterality.relabel_eye(other, Eye.OD)
    assert search(library, "IOP=16") == []


def test_a_sheet_reports_and_voids_outdated_sign_offs(library, load):
    scan_id = add_cohort_scan(library, "1")
    library.sign_offs.sign_off_scan(scan_id)
    load("ID,Arm\n1,A\n", keep_all=True)
    assert library.sign_offs.get_sign_off(scan_id)
    assert any("lose their sign-off" in note for note in load("ID,Eye,Plan\n1,OD,Inject\n").notes)
    assert library.sign_offs.get_sign_off(scan_id) is None


def test_values_survive_a_merge_a_new_id_and_a_backup(library, load, tmp_path):
    add_patients(library, "1", "2")
    load("ID,Arm,BMI\n1,A,\n2,B,31\n", keep_all=True)
    with pytest.raises(MergeConflictError, match=r"Arm \(A or B\)"):
        library.editing.merge_patients(1, 2)
    patient = library.editing.merge_patients(1, 2, prefer_target=True)
    library.patients.update_patient(replace(patient, patient_id="9"))
    library.maintenance.create_backup(tmp_path / "backup")
    restore_backup(tmp_path / "backup", tmp_path / "restored")
    with Library.open(tmp_path / "restored") as restored:
        assert restored.variables.get_values(1) == {ValueKey("Arm"): "A", ValueKey("BMI"): "31"}


def test_erasure_leaves_no_value_and_no_mention(library, load):
    library.patients.add_patient(Identity("1", "Lorenzo, Dulcinea"))
    add_patients(library, "2")
    load("ID,Arm,Contact\n1,Zymolumab,Sancho Panza\n2,Sham,Dulcinea Lorenzo\n", keep_all=True)
    library.deletion.delete_patient(1)
    assert library.variables.get_values(2)[ValueKey("Contact")] == "[erased]"
    stored_bytes = b"".join(path.read_bytes() for path in library.directory.glob("library.db*"))
    assert not any(word in stored_bytes for word in (b"Dulcinea", b"Zymolumab", b"Sancho"))


def test_the_commands_manage_variables_and_values(library, octdr, tmp_path):
    add_patients(library, "1")
    (tmp_path / "sheet.csv").write_text("ID,Arm,Phone\n1,1,07700 900123\n")

    def run_command(*arguments):
        return octdr("--library", library.directory, *arguments)

    errors = run_command(
        "clinical", tmp_path / "sheet.csv", "--keep", "Arm=number", "--keep", "C", "--apply"
    )[2]
    assert "'Phone' could identify a person" in errors
    assert run_command("variable", "add", "Sphere", "--level", "eye", "--kind", "number")[0] == 0
    assert run_command("variable", "set", "sphere", "-1,25", "--patient", "1")[0] == 1
    assert run_command("variable", "set", "sphere", "-1,25", "--patient", "1", "--eye", "os")[0] == 0
    assert run_command("variable", "edit", "arm", "--name", "Sphere")[0] == 1
    assert run_command("variable", "edit", "phone", "--kind", "number")[0] == 1
    assert run_command("variable", "edit", "arm", "--name", "Trial arm", "--kind", "category")[0] == 0
    assert library.variables.get_variable("trial_arm").kind is VariableKind.CATEGORY
    assert "07700 900123" in run_command("patient", "show", "1")[1]
    assert run_command("variable", "delete", "phone", "--yes")[0] == 0
    assert run_command("variable", "set", "Trial arm", "", "--patient", "1")[0] == 0
    assert library.variables.get_values(1) == {ValueKey("Sphere", Eye.OS): "-1.25"}
    assert "Trial arm" in run_command("variable", "list")[1]
    assert not any("900123" in entry.detail for entry in library.audit.list_audit_entries())
