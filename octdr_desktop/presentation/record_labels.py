"""Short labels for library records, as used in the scan list, the visit list and the patient banner."""

from collections.abc import Sequence
from datetime import date

from octdr_desktop.domain import Eye, Identity
from octdr_desktop.library import Diagnosis, EyeFindings, ScanRow, SignOff, Visit
from octdr_desktop.library.records import DmeStatus, find_last_findings
from octdr_desktop.presentation.formatting import WITHHELD, format_date, format_datetime, format_number
from octdr_desktop.presentation.labels import SEX_LABELS, describe_patient

_DME_LABELS = {None: "", DmeStatus.ABSENT: "no DME", DmeStatus.PRESENT: "DME", DmeStatus.CSME: "CSME"}


def format_export_identity(identity: Identity) -> str:
    """Format a patient's identity as an export records it."""
    parts = (
        identity.name or "",
        f"ID {identity.patient_id}" if identity.patient_id else "",
        f"born {format_date(identity.birth_date)}" if identity.birth_date else "",
        SEX_LABELS[identity.sex].lower() if identity.sex else "",
    )
    return join_labels(*parts, separator=", ") or "no patient details"


def format_diagnosis(record: ScanRow | EyeFindings) -> str:
    if record.diagnosis is None:
        return WITHHELD
    return (
        f"{record.severity.capitalize()} NPDR" if record.severity else format_diagnosis_name(record.diagnosis)
    )


def format_diagnosis_name(diagnosis: Diagnosis) -> str:
    return diagnosis[0].upper() + diagnosis[1:]


def format_dme(dme: DmeStatus | None) -> str:
    """Return the text that follows a diagnosis; empty if `dme` is not recorded."""
    return _DME_LABELS.get(dme, f"{dme} DME")


def format_acuity(logmar: float | None) -> str:
    return "" if logmar is None else f"logMAR {format_number(logmar, 2)}"


def format_entered_acuity(findings: EyeFindings) -> str:
    """Return the acuity as it was entered, or else as logMAR; empty if it is not recorded."""
    return findings.acuity_text or format_acuity(findings.logmar)


def format_other_findings(findings: EyeFindings) -> str:
    """Return the recorded DRIL, ERM, vitreomacular traction and lens status: `DRIL, no ERM, phakic`."""
    flags = {"DRIL": findings.dril, "ERM": findings.erm, "VMT": findings.vmt}
    labels = [
        name if is_present else f"no {name}" for name, is_present in flags.items() if is_present is not None
    ]
    return join_labels(*labels, findings.lens or "", separator=", ")


def format_last_diagnosis(visits: Sequence[Visit], eye: Eye, day: date) -> str:
    """Return the DR grade and DME status of `day`; an earlier visit's, with its date, if `day` has none.

    The result is empty if no visit up to `day` records either.
    """
    labels_by_day: dict[date, list[str]] = {}
    if last_grade := find_last_findings(visits, eye, day, "diagnosis"):
        labels_by_day[last_grade.day] = [format_diagnosis(last_grade.findings)]
    last_dme = find_last_findings(visits, eye, day, "dme")
    if last_dme and not (last_grade and last_dme.day < last_grade.day):
        labels_by_day.setdefault(last_dme.day, []).append(format_dme(last_dme.findings.dme))
    return ", ".join(
        ", ".join(labels) + ("" if recorded_day == day else f" ({format_date(recorded_day)})")
        for recorded_day, labels in labels_by_day.items()
    )


def format_sign_off(sign_off: SignOff) -> str:
    """Return the signer and the local time."""
    return f"Signed off by {sign_off.signer}, {format_datetime(sign_off.signed_at.astimezone())}"


def describe_scan_patient(scan: ScanRow) -> str:
    return describe_patient(scan.age, scan.sex, format_diagnosis(scan) if scan.diagnosis else None)


def format_review_status(scan: ScanRow) -> str:
    return join_labels(
        "Signed off" if scan.reviewed else "To review", "edited" if scan.corrected else "", separator=", "
    )


def join_labels(*parts: str, separator: str = "  ·  ") -> str:
    """Join `parts`, omitting those that are empty or `WITHHELD`."""
    return separator.join(part for part in parts if part and part != WITHHELD)
