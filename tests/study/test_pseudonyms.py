"""The parts of pseudonymous output: the key, the text detector, the NIfTI extension, and `analyze --key`."""

import json
from dataclasses import replace
from datetime import date, datetime, timedelta

import nibabel
import numpy as np
import pytest

from octdr_desktop.domain import FieldPoint, Identity, InstrumentGrid, Sector
from octdr_desktop.domain.errors import OctdrError
from octdr_desktop.library.encoding import ScanHeader, ScanLabel
from octdr_desktop.readers import ReadOptions, SliceOrder, discover, read_scan
from octdr_desktop.study import analyse_study
from octdr_desktop.study.nifti import is_generated_nifti, list_nifti_paths, write_volumes
from octdr_desktop.study.sharing.burned_in_text import has_burned_in_text, is_annotated
from octdr_desktop.study.sharing.key import PseudonymKey, open_key
from octdr_desktop.study.sharing.pseudonyms import filter_acuity_entry, pseudonymise_instrument
from octdr_desktop.synthetic import make_cube_geometry
from tests.support.export_writers import make_standard_dataset, save_dicom, write_dicom
from tests.support.identifier_search import find_identifiers
from tests.support.library_builder import build_synthetic_analysis, copy_shipped_model
from tests.support.scan_patterns import make_radial_geometry
from tests.support.text_drawing import draw_text

GEOMETRY = make_cube_geometry(2, 224, 128)
ANN = Identity("0070314", "Okafor, Annabel", date(1934, 2, 13))


@pytest.fixture(scope="module")
def analysis():
    return build_synthetic_analysis(geometry=GEOMETRY)


def test_a_patient_keeps_the_pseudonym_in_a_rebuilt_library_and_in_exports(tmp_path):
    with open_key(tmp_path / "key.csv") as key:
        expected = key.assign_library_patient(ANN, "S1", {"S1"})
    with open_key(tmp_path / "key.csv") as key:
        assert key.assign_export_patient(Identity(ANN.patient_id), "scan.img") == expected
        assert key.assign_library_patient(ANN, "S2", {"S2"}) == expected
        assert key.assign_export_patient(Identity(), "a.nii") != key.assign_export_patient(
            Identity(), "b.nii"
        )


def test_a_reused_id_does_not_inherit_another_patients_pseudonym():
    key, identity = PseudonymKey(), Identity("7")
    first = key.assign_library_patient(identity, "S1", {"S1"})
    assert key.assign_library_patient(identity, "S2", {"S1", "S2"}) != first
    deleted = key.assign_library_patient(ANN, "S3", {"S3"})
    assert key.assign_library_patient(replace(ANN, birth_date=date(1970, 1, 1)), "S4", {"S4"}) != deleted


def test_the_key_survives_a_spreadsheets_reformatting_but_not_an_edited_shift(tmp_path):
    path = tmp_path / "key.csv"
    with open_key(path) as key:
        expected = key.assign_export_patient(ANN, "")
    path.write_bytes(path.read_bytes().replace(b"0070314", b"70314").replace(b"1934-02-13", b"13/02/1934"))
    with open_key(path) as key:
        assert key.assign_export_patient(ANN, "") == expected
    path.write_bytes(path.read_bytes().replace(b",%d," % expected.date_shift.days, b",0,"))
    with pytest.raises(OctdrError, match="was edited"), open_key(path):
        pass


def test_an_acuity_entry_is_kept_only_if_it_holds_nothing_else():
    entries = ["20/200", "6/12 PH 6/9", "70 letters", "CF at 1 m", "CF 25/03/24", "20/40 Okafor", None]
    assert list(map(filter_acuity_entry, entries)) == [*entries[:4], None, None, None]


def test_only_known_instrument_names_are_kept():
    key = PseudonymKey()
    for name in (None, "Spectralis", "CIRRUS HD-OCT 5000", "Topcon 3D OCT-1000"):
        assert pseudonymise_instrument(name, key) == name
    first, second = (pseudonymise_instrument(f"Spectralis {serial}", key) for serial in (40117, 40118))
    assert first != second
    assert first == f"Spectralis {key.assign_label('instrument', 'Spectralis 40117')}"


@pytest.mark.parametrize(
    "style", [{}, {"size_px": 11}, {"size_px": 22, "intensity": 180}, {"intensity": 0, "background": 255}]
)
@pytest.mark.parametrize("text", ["ID 7031442", "Hannah Moore"])
def test_text_in_any_one_bscan_is_detected(text, style, analysis):
    assert not has_burned_in_text(analysis.scan.pixels)
    assert has_burned_in_text(draw_text(analysis.scan.pixels, text, bscan=1, **style))


def write_image(analysis, directory, **changes):
    scan = replace(analysis.scan, **changes)
    image_path, *mask_paths = list_nifti_paths(directory, "scan", include_optional=True)
    write_volumes(replace(analysis, scan=scan), image_path, mask_paths, embeds_metadata=True)
    return scan, image_path


@pytest.mark.parametrize(
    "changes",
    [
        {"geometry": replace(GEOMETRY, angle_degrees=97.123456, lateral_um=46.87512345, missing_bscans=(1,))},
        {"geometry": replace(GEOMETRY, transverse_known=False), "order_known": False},
        {"geometry": replace(make_radial_geometry(2), shape=GEOMETRY.shape)},
        {"eye_confirmed": True, "series_incomplete": True},
        {"instrument_grid": InstrumentGrid(FieldPoint(0.5, 60.25), {Sector.CS: 251.0})},
    ],
)
def test_a_shared_image_is_read_back_exactly(changes, analysis, tmp_path):
    expected, path = write_image(analysis, tmp_path, **changes)
    scan = read_scan(path, ReadOptions(allow_unknown_order=True))
    for name in (*changes, "geometry", "eye", "identity", "acquired", "instrument"):
        assert getattr(scan, name) == getattr(expected, name)
    np.testing.assert_array_equal(scan.pixels, expected.pixels)
    np.testing.assert_array_equal(np.asarray(nibabel.load(path).dataobj).T, expected.pixels)
    assert is_generated_nifti(path)


@pytest.mark.parametrize(("declaration", "expected"), [("YES", True), ("NO", False), ("", False)])
def test_a_declared_annotation_counts_as_text_even_after_storage(declaration, expected, analysis, tmp_path):
    dataset = make_standard_dataset(np.tile(analysis.scan.pixels, (16, 1, 1)))
    dataset.BurnedInAnnotation = declaration
    scan = read_scan(save_dicom(tmp_path / "scan.dcm", dataset))
    header = ScanHeader.decode(ScanHeader.from_scan(scan).encode())
    stored_scan = header.to_scan(scan.pixels, scan.source, ScanLabel.from_scan(scan))
    assert (is_annotated(scan), is_annotated(stored_scan)) == (expected, expected)


def test_the_recipient_can_supply_what_a_shared_image_lacks(analysis, tmp_path):
    geometry = replace(GEOMETRY, transverse_known=False)
    expected, path = write_image(analysis, tmp_path, geometry=geometry, order_known=False)
    scan = read_scan(path, ReadOptions(lateral_um=50, bscan_um=250, order=SliceOrder.INFERIOR_FIRST))
    assert scan.geometry == replace(GEOMETRY, lateral_um=50, bscan_um=250)
    np.testing.assert_array_equal(scan.pixels, expected.pixels[::-1])


def test_the_extension_of_a_reoriented_image_is_ignored(analysis, tmp_path):
    expected, path = write_image(analysis, tmp_path)
    nibabel.save(nibabel.load(path).slicer[::-1], tmp_path / "mirrored.nii.gz")
    [source] = discover([tmp_path / "mirrored.nii.gz"], ReadOptions(bscan_um=250)).sources
    assert source.identity == Identity()
    np.testing.assert_array_equal(source.load().pixels, expected.pixels)


def test_a_pseudonymous_study_writes_no_identifier_and_resumes(analysis, exports, octdr, tmp_path):
    first, second = datetime(2023, 3, 25, 9, 47, 13), datetime(2024, 6, 17, 14, 36, 52)
    details = {"patient_id": ANN.patient_id, "name": "Okafor^Annabel", "born": ANN.birth_date}
    details["spacing_um"] = (GEOMETRY.axial_um, GEOMETRY.lateral_um, 250)
    pixels, directory = analysis.scan.pixels, exports.directory / "Okafor"
    write_dicom(
        directory / "Annabel_20240617.dcm", draw_text(pixels, "OKAFOR ANN"), acquired=second, **details
    )
    write_dicom(directory / "Annabel_20230325.dcm", pixels, acquired=first, **details)
    write_dicom(directory / "Annabel_blank.dcm", np.zeros_like(pixels), acquired=first, **details)
    (directory / "Annabel_truncated.dcm").write_bytes(b"DICM")
    model = copy_shipped_model(tmp_path / "Fitzgerald", "Fitzgerald")
    output_directory, key_path = tmp_path / "shared", exports.directory / "key.csv"
    table_path = output_directory / "study.csv"
    command = ("analyze", exports.directory, "--table", table_path, "--model", model, "--workers", 1)
    options = ("--key", key_path, "--out", output_directory / "results", "--nifti", "--json")
    sheet_path = tmp_path / "sheet.csv"
    sheet_path.write_text("patient_id,site,arm,phone\n0070314,Heathcote,sham,0161 4960123\n")
    options += ("--clinical", sheet_path, "--keep-labels", "arm")
    status, output, errors = octdr(*command, *options)

    assert status == 1
    assert "Annabel_truncated.dcm" in errors
    assert "Annabel_20240617.dcm: The B-scans seem to contain text" in errors
    (output_directory / "stdout.json").write_text(output)
    identifiers = ["0070314", "Okafor", "Annabel", "Fitzgerald", ANN.birth_date, first, second, tmp_path.name]
    assert find_identifiers([output_directory], [*identifiers, "Heathcote", "4960123"]) == []
    rows = exports.read_table_rows(table_path)
    assert [(row["age"], bool(row["failure"])) for row in rows] == [
        ("", False),
        ("", True),
        ("90", False),
        ("", True),
    ]
    with open_key(key_path) as key:
        patient = key.assign_export_patient(ANN, "")
        assert (rows[0]["site"], rows[0]["arm"]) == (key.assign_label("site", "Heathcote"), "sham")
    assert [row["patient_id"] for row in rows] == [patient.patient_id] * 3 + [""]
    for row, acquired in zip(rows[::2], (first, second), strict=True):
        assert date.fromisoformat(row["acquired"]) - patient.date_shift == acquired.date()
        assert timedelta(int(row["days_since_first_visit"])) == acquired.date() - first.date()
    assert [record["source"] for record in json.loads(output)] == [row["source"] for row in rows[::2]]
    images = [path.name for path in output_directory.glob("results/*_image.nii.gz")]
    assert images == [f"scan-{rows[0]['scan_id']}_image.nii.gz"]

    (directory / "Annabel_blank.dcm").unlink()
    assert "An earlier run finished 2 of 2 scans" in octdr(*command, *options)[2]
    assert exports.read_table_rows(table_path) == [rows[0], *rows[2:]]
    for key_options in ((), ("--key", tmp_path / "other.csv")):
        assert "This table is pseudonymous" in octdr(*command, *key_options)[2]


def test_a_key_is_rejected_beside_identifying_output_or_inside_the_output(exports, tmp_path):
    exports.directory.mkdir()
    (exports.directory / "Okafor.dcm").write_bytes(b"DICM")
    analyse_study(exports.directory, exports.table_path)
    (tmp_path / "old").mkdir()
    (tmp_path / "old" / "Okafor.json").write_text('{"source": "Okafor.dcm", "part": null}')
    for key_name, output_name, message in (
        ("key.csv", "new", "its files identify patients"),
        ("key.csv", "old", "identifies a patient"),
        ("new/key.csv", "new", "inside the output directory"),
        ("study.key.csv", "new", "named like the table"),
    ):
        with pytest.raises(OctdrError, match=message):
            analyse_study(
                exports.directory, exports.table_path, out=tmp_path / output_name, key=tmp_path / key_name
            )
