"""Deleting a patient erases their identity from the whole library."""

import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from datetime import date
from pathlib import Path

import pytest

from octdr_desktop.domain import Eye, Identity
from octdr_desktop.library import AuditAction, EyeFindings, HoldResolution, IncompleteDeletionError, Library
from octdr_desktop.library.erasure.redaction import Redactor
from octdr_desktop.library.records import Treatment, TreatmentKind
from octdr_desktop.readers import read_scan
from tests.support.export_writers import make_standard_dataset, save_dicom
from tests.support.importing import (
    SMALL_CUBE,
    assert_library_consistent,
    import_paths,
    list_outcomes,
    make_pixels,
    read_directory_bytes,
    run_importer,
    write_dicom_export,
)
from tests.support.library_builder import ACQUISITION_TIME, add_scan, save_findings
from tests.support.qt_availability import needs_qt


@pytest.mark.parametrize(
    ("name", "path", "expected"),
    [
        ("Müller, Zoë", "/x/MUELLER_Zoe/muller2024.zip", "/x/[erased]/[erased]2024.zip"),
        ("Mueller, Zoe", "/x/Mu\u0308ller family/a.dcm", "/x/[erased] family/a.dcm"),
        ("O'Neil, Al", r"C:\ONeil\O_Neil\all\AlONeil.img", r"C:\[erased]\O_[erased]\all\[erased].img"),
        ("Li, Wei", "/clinic/Li/LiWei/weight.dcm", "/clinic/[erased]/[erased]/weight.dcm"),
        ("王, 小明", "/患者王小明/a.dcm", "/患者[erased]/a.dcm"),
        ("Dr. Иванов, И.", "/dr/ИВАНОВ/a.dcm", "/dr/[erased]/a.dcm"),
        (None, "/P004711_x/47110/12.4.1967/19670412", "/P[erased]_x/47110/[erased]/[erased]"),
    ],
)
def test_redact_path_matches_every_spelling(name, path, expected):
    redactor = Redactor([Identity("4711", name, date(1967, 4, 12))])
    assert redactor.redact_path(path) == expected
    for part in (path, *re.split(r"[/\\]", path)):
        assert redactor.may_match(f"→\n{part}\nb") or redactor.redact_path(part) == part
    assert not redactor.may_match("/clinic/all/2024 → report.pdf")


def test_redact_text_matches_only_the_full_name():
    redactor = Redactor([Identity("200", "White, Rose")])
    note = "White without pressure; VA 20/200. Pressure rose. Sister of {}."
    assert redactor.redact_text(note.format("Rose White")) == note.format("[erased]")


def test_deleted_name_is_erased_from_other_records(library, exports, tmp_path):
    directory = exports / "Quixote Dulcinea ZX4417"
    identity = {"patient_id": "ZX4417", "name": "Quixote^Dulcinea"}
    write_dicom_export(directory / "own.dcm", 1, **identity)
    write_dicom_export(directory / "other.dcm", 2, patient_id="5", name="Panza^Sancho")
    write_dicom_export(directory / "Toboso" / "held.dcm", 3, None, patient_id="6", name="Ng^Al")
    assert list_outcomes(import_paths(library, directory)) == ["imported", "imported", "no-eye"]
    import_paths(
        library,
        write_dicom_export(directory / "misnamed.dcm", 4, **identity),
        write_dicom_export(directory / "z.dcm", 5, **identity),
    )
    patient, other_patient = library.patients.find_patient("ZX4417"), library.patients.find_patient("5")
    (held,) = (held for held in library.held_scans.list_held_scans() if held.source.endswith("misnamed.dcm"))
    library.patients.update_patient(replace(other_patient, name=None))
    run_importer(library, lambda importer: importer.resolve_held_scans([held.held_id], HoldResolution("7")))
    library.patients.update_patient(replace(library.patients.find_patient("7"), name="Ng, Bo"))
    for name in ("Toboso, Dulcinea", "Lorenzo, Dulcinea"):
        library.patients.update_patient(replace(patient, name=name))
    save_findings(
        library,
        other_patient.key,
        ACQUISITION_TIME.date(),
        Eye.OD,
        EyeFindings(notes="Brother of Dulcinea Lorenzo"),
    )
    scan_id = library.scans.search_ids()[0]
    library.reports.export_report(library.reports.add_report(1, b"%PDF"), directory / "report.pdf")
    library.settings.set_setting("pacs failed file:1", json.dumps({"file": str(directory / "broken.dcm")}))
    library.settings.set_setting(
        "pacs send:1 PACS", json.dumps({"scan_id": scan_id, "error": "No patient Quixote"})
    )
    received = library.directory / "pacs" / "inbox" / "entry" / "truncated.dcm"
    received.parent.mkdir(parents=True)
    received.write_bytes(
        write_dicom_export(tmp_path / "a.dcm", 1, patient_id="ZX4417", name="Lorenzo^Dulcinea").read_bytes()[
            :1500
        ]
    )
    traces = [b"quixote", b"dulcinea", b"toboso", b"lorenzo", b"zx4417"]
    assert all(trace in read_directory_bytes(library.directory).lower() for trace in traces)

    library.deletion.delete_patient(patient.key)
    content = read_directory_bytes(library.directory).lower()
    assert [trace for trace in traces if trace in content] == []
    assert sorted(row.patient_id for row in library.search()) == ["5", "7"]
    assert [Path(held.source).name for held in library.held_scans.list_held_scans()] == ["held.dcm"]
    assert (
        library.visits.get_visit(other_patient.key, ACQUISITION_TIME.date()).get_findings(Eye.OD).notes
        == "Brother of [erased]"
    )
    assert_library_consistent(library)


@pytest.mark.parametrize("patient_id", ["ZX4417", "7"])
def test_deleted_patients_dicom_study_is_erased_from_another_patients_scan(library, patient_id):
    scan_id = add_scan(library, "5", name="Panza, Sancho")
    library.patients.add_patient(Identity(patient_id, "Quixote, Dulcinea"))
    dataset = make_standard_dataset(make_pixels(1), patient_id=patient_id, name="Quixote^Dulcinea")
    dataset.StudyInstanceUID, dataset.SeriesInstanceUID = "1.2.3", "1.2.3.4"
    study = read_scan(save_dicom(library.directory.parent / "a.dcm", dataset)).study
    header = replace(library.scans.get_scan_header(scan_id), study=study)
    library.db.update("scan_pixels", scan_id, header=header.encode())
    assert library.scans.get_scan_header(scan_id).study

    library.deletion.delete_patient(library.patients.find_patient(patient_id).key)
    assert library.scans.get_scan_header(scan_id).study is None


def test_deleted_name_is_erased_from_json_values_and_export_paths(library, tmp_path):
    scan_id, day = add_scan(library, "5", name="Panza, Sancho", geometry=SMALL_CUBE), ACQUISITION_TIME.date()
    other_key = library.patients.find_patient("5").key
    namesake_key, key = (library.patients.add_patient(Identity(text, "Müller, Zoë")).key for text in "67")
    findings = EyeFindings(treatments=(Treatment(TreatmentKind.LASER, "as for\nZoë Müller"),))
    for patient_key in (other_key, namesake_key):
        save_findings(library, patient_key, day, Eye.OD, findings)
    header = library.scans.get_scan_header(scan_id)
    library.scans.update_scan_header(scan_id, replace(header, notes=(r"From C:\Müller\a.img",)))
    library.reports.save_report(scan_id, b"%PDF", tmp_path / "Müller.pdf")

    library.deletion.delete_patient(key)
    assert (
        library.visits.get_visit(other_key, day).get_findings(Eye.OD).treatments[0].detail
        == "as for\n[erased]"
    )
    assert library.visits.get_visit(namesake_key, day).get_findings(Eye.OD) == findings
    assert library.scans.get_scan_header(scan_id).notes == (r"From C:\[erased]\a.img",)
    assert library.audit.list_audit_entries(other_key)[0].detail == f"report 1 to {tmp_path / '[erased].pdf'}"
    assert b"ller.pdf" not in read_directory_bytes(library.directory)


def test_open_erases_a_name_left_by_the_first_release(library, exports):
    import_paths(library, write_dicom_export(exports / "Quixote" / "other.dcm", 1))
    library.audit.record_action(AuditAction.DELETE_PATIENT, "1 scans", patient_key=9)
    library.close()
    with closing(sqlite3.connect(library.db.path)) as connection, connection:
        connection.execute("DELETE FROM settings WHERE name = 'location'")
    with Library.open(library.directory) as upgraded:
        assert upgraded.scans.load_scan(1).source == Path("other.dcm")
        assert b"Quixote" not in read_directory_bytes(library.directory)


@pytest.mark.skipif(sys.platform == "darwin", reason="needs /proc, or Windows' sharing rules")
def test_loaded_scan_does_not_keep_its_file_open_or_mapped(library):
    scan_id = add_scan(library, geometry=SMALL_CUBE)
    loaded = library.load_analysis(scan_id), library.scans.read_unverified_pixels(scan_id)
    assert all(item is not None for item in loaded)
    if sys.platform == "win32":  # It cannot delete an open or mapped file.
        shutil.rmtree(library.files.root, ignore_errors=True)
        assert not library.files.root.exists()
    else:
        open_paths = [str(link.resolve()) for link in Path("/proc/self/fd").iterdir()]
        assert str(library.files.root) not in Path("/proc/self/maps").read_text() + "".join(open_paths)


@pytest.mark.parametrize("method_name", ["delete_patient", "delete_scan"])
def test_failed_file_removal_is_reported_and_retried(library, monkeypatch, octdr, method_name):
    def unlink_except_pixels(path, missing_ok=False, unlink=Path.unlink):
        if path.suffix == ".pixels":
            raise PermissionError(13, "The file is being used by another process")
        unlink(path, missing_ok)

    add_scan(library, geometry=SMALL_CUBE)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "unlink", unlink_except_pixels)
        with pytest.raises(IncompleteDeletionError, match="1 stored file could not be removed"):
            getattr(library.deletion, method_name)(1)
        assert (library.scans.count_scans(), [path.suffix for path in library.files.root.glob("*/*")]) == (
            0,
            [".pixels"],
        )
        status, _, errors = octdr("check", "--library", library.directory)
        assert status == 1 and "deleted record" in errors
    with Library.open(library.directory) as reopened:
        assert list(reopened.files.root.glob("*/*")) == []
        assert_library_consistent(reopened)


@needs_qt
def test_delete_command_clears_recent_directories(library, octdr, tmp_path, monkeypatch):
    from PySide6.QtCore import QSettings

    from octdr_desktop.gui import window_settings

    settings = QSettings(str(tmp_path / "window.ini"), QSettings.Format.IniFormat)
    monkeypatch.setattr(window_settings, "open_window_settings", lambda: settings)
    settings.setValue("folders/Import", "/exports/Quixote")
    settings.setValue("paper", "A4")
    library.patients.add_patient(Identity("1", "Quixote, Al"))
    assert octdr("patient", "delete", 1, "--yes", "--library", library.directory)[0] == 0
    assert (tmp_path / "window.ini").read_text().split() == ["[General]", "paper=A4"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has XDG_CONFIG_HOME")
def test_delete_command_clears_qt_file_dialog_history(tmp_path):
    history_path = tmp_path / "QtProject.conf"
    history_path.write_text(
        "[FileDialog]\nhistory=file:///Quill\nlastVisited=file:///Quill\nviewMode=Detail\n"
    )
    with Library.open(tmp_path / "library") as library:
        library.patients.add_patient(Identity("7", "Quill, Ada"))
    subprocess.run(
        [
            sys.executable,
            "-m",
            "octdr_desktop",
            "patient",
            "delete",
            "7",
            "--yes",
            "--library",
            library.directory,
        ],
        env=os.environ | {"XDG_CONFIG_HOME": str(tmp_path)},
        check=True,
    )
    assert history_path.read_text().split() == ["[FileDialog]", "viewMode=Detail"]
