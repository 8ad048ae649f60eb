"""`octdr share`: what a bundle must not contain, and what its recipient and its owner can do with it."""

import csv
import errno
import gzip
import hashlib
import json
import os
import shutil
from dataclasses import replace
from datetime import date, datetime, timedelta
from types import SimpleNamespace

import numpy as np
import pytest

from octdr_desktop.cohort import export_table
from octdr_desktop.cohort.export.variables import get_column_name
from octdr_desktop.cohort.statistics import read_library, read_table
from octdr_desktop.domain import Eye, FieldPoint, Sex
from octdr_desktop.domain.errors import CancelledError, OctdrError
from octdr_desktop.library import (
    AuditAction,
    EyeFindings,
    Library,
    ScanQuery,
    Treatment,
    TreatmentKind,
    Variable,
)
from octdr_desktop.measurement import METRIC_NAMES, MeasurementSettings, ThicknessMethod, build_metric_vector
from octdr_desktop.pipeline import Analyser
from octdr_desktop.readers import discover, read_scan
from octdr_desktop.study.sharing.bundle import BundleOptions, write_bundle
from octdr_desktop.study.sharing.scan_files import measure_shared_scan
from octdr_desktop.synthetic import make_cube_geometry
from tests.support.export_writers import make_standard_dataset, save_dicom
from tests.support.identifier_search import find_identifiers
from tests.support.library_builder import (
    add_analysis,
    build_synthetic_analysis,
    correct_scan,
    save_findings,
)
from tests.support.shared_data import SHARED, needs_shared
from tests.support.text_drawing import draw_text

GEOMETRY = make_cube_geometry(21, 224, 64)
SMALL_GEOMETRY = make_cube_geometry(3, 224, 48)
TABLES_ONLY = BundleOptions(tables_only=True)
ZOE = {"patient_id": "MRN-7031442", "name": "Müllerová, Zoëlla", "birth_date": date(1961, 5, 19)}
ABE = {"patient_id": "0088120731", "name": "Okafor, Abelard", "birth_date": date(1933, 11, 23)}
MARCH, REPEAT, JUNE = (
    datetime(2024, 3, 25, 9, 47, 13),
    datetime(2024, 3, 25, 9, 58, 31),
    datetime(2024, 6, 17, 14, 36, 52),
)
AT_88, AT_90 = datetime(2022, 8, 16, 11, 23, 45), datetime(2024, 7, 22, 16, 19, 28)
INJECTION_DAY, ONSET = date(2024, 4, 18), date(2003, 9, 14)
DICOM_ELEMENTS = {
    "InstitutionName": "St Brigid Infirmary",
    "OperatorsName": "Lindqvist",
    "ReferringPhysicianName": "Vasquez",
    "DeviceSerialNumber": "SN4000-88317",
    "AccessionNumber": "ACC5512098",
    "SeriesDescription": "Macula for Hargreaves",
    "ManufacturerModelName": "CIRRUS HD-OCT 5000 SN4000-88317 Brigid",
}
FREE_TEXT = ("Heathcote", "Thandiwe", "Ramaswamy", "Fitzgerald", "Brigid", "Hargreaves")
VARIABLES = {
    "arm": ("category", False, ("Fitzgerald regimen", "sham")),
    "site": ("category", False, ("Brigid", "Heathcote")),
    "smoker": ("category", False, ("yes", "no")),
    "eGFR": ("number", False, ("58.5", "91")),
    "age at consent": ("number", False, ("61", "88")),
    "consent": ("date", True, ("2024-03-25", "2022-08-16")),
    "kin of Thandiwe": ("text", True, ("Call Thandiwe", "")),
}


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def read_key(path, kind):
    return [row for row in read_rows(path) if row["kind"] == kind]


def map_scan_ids(key_path):
    """Return the pseudonymous scan ids by the library's."""
    return {int(row["original"]): int(row["pseudonym"]) for row in read_key(key_path, "scan")}


def list_library_identifiers(library):
    identifiers = [library.directory, library.directory.parent.name]
    for row in library.search():
        scan = library.scans.load_scan(row.scan_id)
        identifiers += [
            row.patient_id,
            row.study_id,
            row.birth_date,
            row.acquired,
            scan.source,
            scan.source.name,
        ]
        identifiers += [*(row.name or "").split(", "), library.scans.get_pixel_file(row.scan_id).sha256[:12]]
        if scan.source.is_file():
            identifiers.append(hashlib.sha256(scan.source.read_bytes()).hexdigest()[:12])
        if scan.study:
            attributes = json.loads(scan.study.attributes)
            identifiers += [
                *scan.study.instances,
                attributes["StudyInstanceUID"],
                attributes["SeriesInstanceUID"],
            ]
    # An id of one or two digits occurs in any table.
    return [identifier for identifier in identifiers if identifier and len(str(identifier)) > 2]


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """A library with an identifier in every field that accepts one, and its bundle.

    Scan 1 is analysed by the shipped model. Scan 2 repeats it, scan 3 is corrected, and scan 5 shows a name.
    """
    directory = tmp_path_factory.mktemp("Greenfield-clinic")
    with Library.open(directory / "library") as library:

        def build_analysis(patient, acquired, geometry=SMALL_GEOMETRY, eye=Eye.OD):
            model = "Fitzgerald-net-0123abcd"
            return build_synthetic_analysis(
                eye=eye, acquired=acquired, geometry=geometry, sex=Sex.FEMALE, model=model, **patient
            )

        dataset = make_standard_dataset(
            build_analysis(ZOE, MARCH, GEOMETRY).scan.pixels,
            spacing_um=(GEOMETRY.axial_um, GEOMETRY.lateral_um, GEOMETRY.bscan_um),
            patient_id=ZOE["patient_id"],
            name=ZOE["name"].replace(", ", "^"),
            born=ZOE["birth_date"],
            sex="F",
            acquired=MARCH,
        )
        dataset.update(DICOM_ELEMENTS)
        export_path = save_dicom(directory / "Müllerová" / "Zoëlla_20240325.dcm", dataset)
        add_analysis(library, Analyser().analyse(read_scan(export_path)))
        repeat = build_analysis(ZOE, REPEAT)
        summary = repeat.measurements.summary
        quality = summary.quality.with_warnings(f"{export_path} was incomplete.")
        measurements = replace(repeat.measurements, summary=replace(summary, quality=quality))
        dr = replace(repeat.dr, model="Fitzgerald-dr-4567abcd", performance="Trained on Brigid")
        scan = replace(repeat.scan, protocol="Macula for Hargreaves", notes=(f"Read from {export_path}",))
        add_analysis(library, replace(repeat, scan=scan, measurements=measurements, dr=dr))
        correct_scan(library, add_analysis(library, build_analysis(ZOE, JUNE, GEOMETRY)))
        settings = MeasurementSettings(FieldPoint(10.5, 30), ThicknessMethod.A_SCAN)
        library.analyses.save_revision(3, library.load_analysis(3).revise(settings=settings))
        library.sign_offs.sign_off_scan(3, signer="Ramaswamy")
        add_analysis(library, build_analysis(ABE, AT_88, eye=Eye.OS))
        annotated = build_analysis(ABE, AT_90, make_cube_geometry(3, 224, 128), Eye.OS)
        scan = replace(annotated.scan, pixels=draw_text(annotated.scan.pixels, "OKAFOR ABE", bscan=1))
        add_analysis(library, replace(annotated, scan=scan))
        patient = library.patients.find_patient(ZOE["patient_id"])
        library.patients.update_patient(replace(patient, diabetes_onset=ONSET))
        findings = EyeFindings(
            logmar=0.3, acuity_text="20/40 Ramaswamy", notes=FREE_TEXT[0], plan=FREE_TEXT[1]
        )
        save_findings(library, patient.key, MARCH.date(), Eye.OD, findings)
        injection = Treatment(TreatmentKind.INJECTION, "Eylea by Ramaswamy 18/04/2024")
        save_findings(library, patient.key, INJECTION_DAY, Eye.OD, EyeFindings(treatments=(injection,)))
        for name, (kind, is_identifying, values) in VARIABLES.items():
            library.variables.add_variable(Variable(name, "patient", kind, is_identifying))
            for patient_key, value in enumerate(values, 1):
                library.variables.set_value(patient_key, name, value)
        bundle = write_bundle(library, directory / "bundle", directory / "key.csv")
        yield SimpleNamespace(
            library=library,
            bundle=bundle,
            directory=bundle.directory,
            key_path=bundle.key_path,
            rows={int(row["scan_id"]): row for row in read_rows(bundle.directory / "table.csv")},
            scan_ids=map_scan_ids(bundle.key_path),
        )


@pytest.fixture
def library(shared, tmp_path):
    """A copy that a test may change."""
    shared.library.maintenance.create_backup(tmp_path / "library")
    with Library.open(tmp_path / "library") as copy:
        yield copy


def test_a_search_of_the_whole_bundle_finds_no_identifier(shared):
    secret = read_key(shared.key_path, "secret")[0]["pseudonym"]
    identifiers = [*list_library_identifiers(shared.library), *DICOM_ELEMENTS.values(), *FREE_TEXT]
    identifiers += [INJECTION_DAY, ONSET, date.today(), secret[1:13]]
    assert len(list(shared.directory.rglob("*.*"))) > 30
    assert find_identifiers([shared.directory], identifiers) == []


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1", "utf-16", "utf-32-be"])
def test_the_search_finds_planted_identifiers(encoding, tmp_path):
    (tmp_path / "Okafor.txt").touch()
    (tmp_path / "a.gz").write_bytes(gzip.compress("\0MüLLEROVá 25.3.2024".encode(encoding)))
    np.savez_compressed(tmp_path / "b.npz", text="14:36 on 17 June 2024")
    matches = find_identifiers([tmp_path], ["Okafor", "Müllerová", MARCH, JUNE])
    assert {spelling for _, spelling in matches} == {"Okafor", "Müllerová", "25.3.2024", "17 June 2024"}


def test_no_timestamp_or_row_order_is_the_librarys(shared):
    assert {path.stat().st_mtime for path in (shared.directory, *shared.directory.rglob("*"))} == {
        946_728_000
    }
    assert {path.read_bytes()[3:8] for path in shared.directory.rglob("*.gz")} == {
        bytes(5)
    }  # No name or time.
    patient_ids = [row["patient_id"] for row in shared.rows.values()]
    assert patient_ids == sorted(patient_ids)
    assert min(shared.rows) >= 10**8
    for line in (shared.directory / "SHA256SUMS").read_text().splitlines():
        checksum, name = line.split("  ")
        assert hashlib.sha256((shared.directory / name).read_bytes()).hexdigest() == checksum


def test_the_key_restores_each_patient_and_date_in_every_file(shared):
    shifts = {}
    for entry in read_key(shared.key_path, "scan"):
        original, row = (
            shared.library.scans.get_scan_row(int(entry["original"])),
            shared.rows[int(entry["pseudonym"])],
        )
        assert (entry["patient_id"], entry["name"]) == (original.patient_id, original.name)
        shift = shifts.setdefault(row["patient_id"], timedelta(int(entry["date_shift_days"])))
        assert timedelta(-1826) <= shift <= timedelta(-366)
        assert date.fromisoformat(row["acquired"]) - shift == original.acquired.date()
    for source in discover([shared.directory / "scans"]).sources:
        row = shared.rows[int(source.path.name[5:14])]
        assert (source.identity.patient_id, source.eye) == (row["patient_id"], row["eye"])
        seconds = int(row is shared.rows[shared.scan_ids[2]])
        assert str(source.acquired.timestamp) == f"{row['acquired']} 00:00:0{seconds}"
    [treatment] = read_rows(shared.directory / "table.treatments.csv")
    assert date.fromisoformat(treatment["date"]) - shifts[treatment["patient_id"]] == INJECTION_DAY
    assert (treatment["drug_or_procedure"], treatment["days_since_first_visit"]) == ("aflibercept", "24")


def test_the_table_has_the_values_of_an_export_but_no_age_over_89(shared, tmp_path):
    export_table(shared.library, tmp_path / "export.csv")
    replaced_columns = {"scan_id", "patient_id", "age", "instrument", "model", "dr_model", "acuity_entered"}
    replaced_columns |= {"arm", "site", get_column_name("age at consent")}
    for expected in read_rows(tmp_path / "export.csv"):
        row = shared.rows[shared.scan_ids[int(expected["scan_id"])]]
        assert {name for name in expected if row[name] != expected[name]} <= replaced_columns
    rows = [shared.rows[shared.scan_ids[scan_id]] for scan_id in range(1, 6)]
    assert [row["age"] for row in rows] == ["62", "62", "63", "", "90"]
    assert [row["model"] for row in rows[:2]] == [
        shared.library.scans.get_scan_row(1).model,
        "local-0123abcd",
    ]
    [label] = (row for row in read_key(shared.key_path, "label") if "SN4000" in row["original"])
    assert rows[0]["instrument"] == f"CIRRUS HD-OCT 5000 {label['pseudonym']}"
    assert [row["column"] for row in read_rows(shared.directory / "table.dictionary.csv")] == list(rows[0])
    assert "For 1 patient, ages over 89" in shared.bundle.notices[2]


def test_own_variables_are_coded_or_omitted_unless_their_labels_are_kept(shared, octdr, tmp_path):
    labels = {row["pseudonym"]: row["original"] for row in read_key(shared.key_path, "label")}
    young, old = (shared.rows[shared.scan_ids[scan_id]] for scan_id in (1, 4))
    assert [labels[young["site"]], labels[old["arm"]]] == ["site: Brigid", "arm: sham"]
    names = ("smoker", "eGFR", get_column_name("age at consent"))
    assert [[row[name] for name in names] for row in (young, old)] == [
        ["yes", "58.5", "61"],
        ["no", "91", ""],
    ]
    assert shared.bundle.notices[3].endswith("a person: consent, kin of Thandiwe.")
    assert "labels of arm, site were replaced" in shared.bundle.notices[4]
    command = ("share", "--tables-only", "--key", shared.key_path, "--library", shared.library.directory)
    options = ("--keep-labels", "ARM", "--omit-variable", "egfr", "--where", "site=Heathcote")
    assert octdr(*command, *options, "--out", tmp_path / "kept")[0] == 0
    rows = read_rows(tmp_path / "kept" / "table.csv")
    assert [(row["arm"], row["site"], "eGFR" in row) for row in rows] == [("sham", old["site"], False)] * 2
    assert find_identifiers([tmp_path / "kept"], ["Heathcote"]) == []
    status, _, errors = octdr(*command, "--keep-labels", "consent", "--out", tmp_path / "rejected")
    assert status == 1
    assert "never shared" in errors


def test_the_recipient_gets_the_same_numbers(shared, octdr, tmp_path):
    scan_id = shared.scan_ids[1]
    image_path = shared.directory / "scans" / f"scan-{scan_id}_image.nii.gz"
    assert octdr("analyze", image_path, "--table", tmp_path / "new.csv")[0] == 0
    [row], expected = read_rows(tmp_path / "new.csv"), shared.rows[scan_id]
    assert float(row["Retina_CS_um"]) > 100
    for name in (*METRIC_NAMES, "dr_score", "quality", "oedema_status", "patient_id", "eye", "sex", "model"):
        assert row[name] == expected[name], name


def test_the_statistics_read_the_table_as_they_read_the_library(shared):
    table, expected = (
        read_table(shared.directory / "table.csv", "smoker"),
        read_library(shared.library, by="smoker"),
    )
    scan_ids = table.get_text_column("scan_id").astype(int).tolist()
    indices = [scan_ids.index(shared.scan_ids[int(text)]) for text in expected.get_text_column("scan_id")]
    table = table.select_rows(np.array(indices))
    for name in ("group", "eye", "days_since_first_visit", "quality", "eGFR"):
        assert table.get_text_column(name).tolist() == expected.get_text_column(name).tolist()
    assert table.measures == expected.measures
    np.testing.assert_allclose(table.values, expected.values, atol=0.051)


def test_a_corrected_scan_is_reproduced_from_its_shared_segmentation(shared):
    analysis = measure_shared_scan(shared.directory, shared.scan_ids[3])
    expected, automatic = (
        build_metric_vector(shared.library.analyses.get_summary(3, record.analysis_id))
        for record in shared.library.analyses.list_analyses(3)[::-2]
    )
    np.testing.assert_array_equal(build_metric_vector(analysis.measurements.summary), expected)
    assert not np.array_equal(automatic, expected, equal_nan=True)
    record = json.loads((shared.directory / "record.json").read_bytes())
    [entry] = (entry for entry in record["scans"] if entry["corrected"])
    assert (entry["scan_id"], entry["settings"]["method"]) == (shared.scan_ids[3], "a-scan")


def test_an_image_with_text_is_omitted_unless_it_was_checked(shared, octdr, tmp_path):
    stem = f"scan-{shared.scan_ids[5]}"
    assert len(list(shared.directory.glob("scans/*"))) == 4
    assert not list(shared.directory.glob(f"scans/{stem}*"))
    assert (shared.directory / "masks" / f"{stem}_labels.nii.gz").exists()
    omissions = json.loads((shared.directory / "record.json").read_bytes())["omissions"]
    assert omissions["images_with_text"] == [shared.scan_ids[5]]
    assert "scan 5 seem to contain text" in shared.bundle.notices[1]
    options = ("--key", shared.key_path, "--library", shared.library.directory)
    assert octdr("share", "--scan", 5, "--checked-images", 5, "--out", tmp_path, *options)[0] == 0
    assert [path.name for path in tmp_path.glob("scans/*")] == [f"{stem}_image.nii.gz"]


def test_a_later_bundle_has_the_same_pseudonyms_even_after_an_id_is_corrected(
    shared, library, octdr, tmp_path
):
    patient = library.patients.find_patient(ZOE["patient_id"])
    library.patients.update_patient(replace(patient, patient_id="MRN-7031443"))
    key_path = shutil.copy(shared.key_path, tmp_path / "key.csv")
    filters = ("--patient", "MRN-7031443", "--since", "2024-06-01", "--eye", "od")
    status, _, errors = octdr(
        "share",
        "--out",
        tmp_path / "later",
        "--key",
        key_path,
        "--tables-only",
        *filters,
        "--library",
        library.directory,
    )
    assert status == 0
    assert "Wrote 1 scan of 1 patient" in errors
    assert read_rows(tmp_path / "later" / "table.csv") == [shared.rows[shared.scan_ids[3]]]
    filters = json.loads((tmp_path / "later" / "record.json").read_bytes())["filters"]
    assert filters == {"patient_key": "withheld", "since": "withheld", "eye": "OD"}
    assert not (tmp_path / "later" / "scans").exists()


def test_another_key_has_other_pseudonyms(shared, tmp_path):
    bundle = write_bundle(shared.library, tmp_path / "other", tmp_path / "key.csv", options=TABLES_ONLY)
    assert "is a new key" in bundle.notices[0]
    for name in ("scan_id", "patient_id"):
        values = {row[name] for row in read_rows(tmp_path / "other" / "table.csv")}
        assert values.isdisjoint(row[name] for row in shared.rows.values())


def test_the_export_is_audited(shared):
    entries = shared.library.audit.list_audit_entries()
    entries = [entry for entry in entries if entry.action == AuditAction.EXPORT_BUNDLE][-6:]
    assert entries[0].detail.endswith("scans 1-5")
    assert {entry.scan_id for entry in entries[1:]} == {1, 2, 3, 4, 5}


@pytest.mark.parametrize("cancel_fraction", [0, 0.005, 0.98])
def test_a_cancelled_export_leaves_no_bundle(cancel_fraction, shared, tmp_path):
    fractions, revision = [], shared.library.audit.get_revision()

    def report_progress(fraction):
        fractions.append(fraction)
        assert not (tmp_path / "out" / "bundle").exists()
        if fraction >= cancel_fraction:
            raise CancelledError

    query = ScanQuery(scan_ids=[4])
    with pytest.raises(CancelledError):
        write_bundle(
            shared.library, tmp_path / "out/bundle", tmp_path / "key.csv", query, progress=report_progress
        )
    assert fractions == sorted(fractions)
    assert list((tmp_path / "out").iterdir()) == []
    assert shared.library.audit.get_revision() == revision


def test_a_damaged_scan_or_a_full_disk_leaves_no_bundle(library, tmp_path, monkeypatch):
    library.files.get_path(library.scans.get_pixel_file(4).name).write_bytes(b"damaged")
    with pytest.raises(OctdrError, match="scan 4 failed"):
        write_bundle(library, tmp_path / "out/bundle", tmp_path / "key.csv", ScanQuery(scan_ids=[4]))

    def raise_disk_full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr("octdr_desktop.util.files.sync_file", raise_disk_full)
    with pytest.raises(OctdrError, match="cannot be written"):
        write_bundle(library, tmp_path / "out/bundle", tmp_path / "key.csv", options=TABLES_ONLY)
    assert list((tmp_path / "out").iterdir()) == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--out new --key new/key.csv", "inside the output directory"),
        ("--out new --key {bundle}/masks/key.csv", "inside an earlier bundle"),
        ("--out {bundle} --key key.csv", "exists already"),
        ("--out {library}/new --key key.csv", "inside the library"),
        ("--out new --key key.txt", "ends in .csv"),
        ("--out new --key sheet.csv", "not a key"),
        ("--out new --key key.csv --scan 99", "99"),
        ("--out new --key key.csv --sex M", "No scan is selected"),
    ],
)
def test_unsafe_arguments_are_rejected(arguments, message, shared, octdr, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sheet.csv").write_text("id,arm\n1,A\n")
    words = [
        word.format(bundle=shared.directory, library=shared.library.directory) for word in arguments.split()
    ]
    status, _, errors = octdr("share", *words, "--library", shared.library.directory)
    assert status == 1
    assert message in errors
    assert [path.name for path in tmp_path.iterdir() if path.suffix != ".lock"] == ["sheet.csv"]
    assert (tmp_path / "sheet.csv").read_text() == "id,arm\n1,A\n"


@needs_shared
def test_real_native_exports_are_shared_without_identifiers_and_give_the_same_numbers(octdr, tmp_path):
    analyser, exports = Analyser(), discover([SHARED / "data" / "native"]).sources
    with Library.open(tmp_path / "library") as library:
        for source in exports:
            scan = source.load()
            identity = replace(scan.identity, patient_id=scan.identity.patient_id or "MRN-7031442")
            add_analysis(library, analyser.analyse(replace(scan, identity=identity)))
        bundle = write_bundle(library, tmp_path / "bundle", tmp_path / "key.csv")
        identifiers = list_library_identifiers(library)
    assert find_identifiers([bundle.key_path], identifiers)
    assert find_identifiers([bundle.directory], identifiers) == []
    assert (
        octdr("analyze", bundle.directory / "scans", "--table", tmp_path / "new.csv", "--workers", 1)[0] == 0
    )
    names = ("patient_id", "eye", "instrument", "quality", "dr_score", *METRIC_NAMES)
    actual, expected = (
        sorted([row[name] for name in names] for row in read_rows(path))
        for path in (tmp_path / "new.csv", bundle.directory / "table.csv")
    )
    assert len(actual) == len(exports) >= 2
    assert actual == expected
