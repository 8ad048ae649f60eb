"""Sign-offs: who and when, and the changes that void them."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from octdr_desktop.domain import Eye, FieldPoint, Identity
from octdr_desktop.library import AuditAction, EyeFindings, LibraryError, MergeConflictError
from octdr_desktop.measurement import MeasurementSettings
from tests.support.library_builder import ACQUISITION_TIME, add_cohort_scan, save_findings

DAY = ACQUISITION_TIME.date()


def move_grid(library, scan_id):
    analysis = library.load_analysis(scan_id).revise(settings=MeasurementSettings(FieldPoint(14.0, 90.0)))
    library.analyses.save_revision(scan_id, analysis)


def correct_surfaces(library, scan_id):
    analysis = library.load_analysis(scan_id)
    segmentation = replace(analysis.segmentation, surfaces_px=analysis.segmentation.surfaces_px + 1)
    library.analyses.save_revision(scan_id, analysis.revise(segmentation))


def test_every_change_to_the_result_voids_the_sign_off(library):
    scan_id = add_cohort_scan(library, "7")
    other_key = library.patients.add_patient(Identity("8")).key
    changes = {
        "reanalysis": lambda: library.reanalysis.add_reanalysis(scan_id, library.load_analysis(scan_id)),
        "confirmed eye": lambda: library.laterality.confirm_eye(scan_id),
        "relabelled eye": lambda: library.laterality.relabel_eye(scan_id, Eye.OS),
        "grid": lambda: move_grid(library, scan_id),
        "correction": lambda: correct_surfaces(library, scan_id),
        "restored result": lambda: library.analyses.restore_automatic_analysis(scan_id),
        "moved scan": lambda: library.editing.move_scan(scan_id, other_key),
    }
    for name, apply_change in changes.items():
        assert library.sign_offs.sign_off_scan(scan_id) == library.sign_offs.get_sign_off(scan_id)
        apply_change()
        assert library.sign_offs.get_sign_off(scan_id) is None, name
        assert not library.scans.get_scan_row(scan_id).reviewed, name
    actions = [entry.action for entry in library.audit.list_audit_entries()]
    assert actions.count(AuditAction.VOID_SIGN_OFF) == len(changes)


def test_only_the_displayed_result_can_be_signed_off(library):
    scan_id = add_cohort_scan(library, "7")
    displayed_id = library.scans.get_scan_row(scan_id).analysis_id
    move_grid(library, scan_id)
    with pytest.raises(LibraryError, match="changed after it was opened"):
        library.sign_offs.sign_off_scan(scan_id, displayed_id)
    sign_off = library.sign_offs.sign_off_scan(scan_id, signer=" Dr  Okafor ")
    assert sign_off.signer == "Dr Okafor"
    assert datetime.now(UTC) - sign_off.signed_at < timedelta(minutes=5)
    assert library.sign_offs.get_sign_off(scan_id, displayed_id) is None
    assert library.sign_offs.sign_off_scan(scan_id, signer="Dr Other") == sign_off


def test_edited_findings_void_the_sign_off_of_that_eye_and_day_only(library):
    scan_id = add_cohort_scan(library, "7", plan="Observe")
    other_ids = [
        add_cohort_scan(library, "7", Eye.OS),
        add_cohort_scan(library, "7", acquired=ACQUISITION_TIME - timedelta(30)),
    ]
    for other_id in other_ids:
        library.sign_offs.sign_off_scan(other_id)
    for findings in (EyeFindings(plan="Inject"), EyeFindings(plan="Inject", erm=True), EyeFindings()):
        sign_off = library.sign_offs.sign_off_scan(scan_id)
        library.visits.save_visit(library.visits.get_visit(1, DAY))
        assert library.sign_offs.get_sign_off(scan_id) == sign_off
        save_findings(library, 1, DAY, Eye.OD, findings)
        assert library.sign_offs.get_sign_off(scan_id) is None
        assert not library.scans.get_scan_row(scan_id).reviewed
    assert all(map(library.sign_offs.get_sign_off, other_ids))


def test_a_merge_voids_only_the_sign_off_whose_findings_change(library):
    scan_ids = [add_cohort_scan(library, "7"), add_cohort_scan(library, "8", plan="Inject")]
    for scan_id in scan_ids:
        library.sign_offs.sign_off_scan(scan_id)
    library.editing.merge_patients(1, 2)
    assert [row.reviewed for row in library.scans.list_scan_rows(scan_ids)] == [False, True]


def test_a_merge_retains_sign_offs_and_findings(library):
    add_cohort_scan(library, "7", logmar=0.301, erm=False)
    findings = {"acuity_text": "6/12", "dril": True, "lens": "phakic", "plan": "OCT in 4 weeks"}
    scan_id = add_cohort_scan(library, "8", Eye.OS)
    save_findings(library, 2, DAY, Eye.OD, EyeFindings(logmar=0.301, erm=True, **findings))
    sign_off = library.sign_offs.sign_off_scan(scan_id)
    with pytest.raises(MergeConflictError, match=r"ERM of OD on 2024-03-25 \(no or yes\)"):
        library.editing.merge_patients(1, 2)
    library.editing.merge_patients(1, 2, prefer_target=True)
    assert library.visits.get_visit(1, DAY).eyes == {Eye.OD: EyeFindings(logmar=0.301, erm=False, **findings)}
    assert library.sign_offs.get_sign_off(scan_id) == sign_off


def test_deleting_a_patient_erases_their_sign_off_and_their_name_in_another_plan(library):
    scan_id = add_cohort_scan(library, "7", name="Lorenzo, Dulcinea", plan="Vitrectomy")
    add_cohort_scan(library, "8", plan="Book with Dulcinea Lorenzo")
    library.sign_offs.sign_off_scan(scan_id, signer="Dr Quixote")
    library.deletion.delete_patient(1)
    assert library.visits.get_visit(2, DAY).get_findings(Eye.OD).plan == "Book with [erased]"
    stored_bytes = b"".join(path.read_bytes() for path in library.directory.glob("library.db*"))
    assert not any(word in stored_bytes for word in (b"Dulcinea", b"Vitrectomy", b"Quixote"))


def test_the_commands_record_findings_and_sign_off(library, octdr):
    scan_id = add_cohort_scan(library, "7", notes="seen", erm=True)
    record = ("--library", library.directory, "record", "7", "--eye", "od", "--visit-date", DAY)
    assert octdr(*record, "--diagnosis", "E11.3312")[0] == 1  # That code is for the left eye.
    assert octdr(*record, "--acuity", "70")[0] == 1
    options = ("--diagnosis", "E11.3311", "--dme", "CI", "--acuity", "70 letters", "--vmt", "no", "--erm", "")
    assert octdr(*record, *options, "--lens", "PCIOL", "--plan", "Review")[0] == 0
    assert library.visits.get_visit(1, DAY).get_findings(Eye.OD) == EyeFindings(
        *("NPDR", "moderate", 0.3, (), "seen", "centre-involved", "70 letters"),
        **{"vmt": False, "lens": "pseudophakic", "plan": "Review"},
    )
    sign_off = ("--library", library.directory, "sign-off", scan_id)
    assert octdr(*sign_off, 99)[0] == 1
    assert library.sign_offs.get_sign_off(scan_id) is None
    assert "Signed off by Dr Okafor" in octdr(*sign_off, "--by", "Dr Okafor")[1]
    assert octdr(*sign_off, "--withdraw")[0] == 0
    assert not library.scans.get_scan_row(scan_id).reviewed
