"""The dialog that resolves one or more held scans. It shows only the fields that they need."""

from datetime import datetime, time

from PySide6.QtWidgets import QCheckBox, QLayout, QWidget

from octdr_desktop.domain.errors import OctdrError
from octdr_desktop.gui.importing.metadata_dialogs import (
    NO_SELECTION_LABEL,
    create_date_order_box,
    create_eye_box,
)
from octdr_desktop.gui.patients.picker import PatientPicker
from octdr_desktop.gui.widgets import messages
from octdr_desktop.gui.widgets.basic import PlainLabel, create_button, create_hbox, create_vbox
from octdr_desktop.gui.widgets.dialogs import FormDialog, create_form_layout
from octdr_desktop.gui.widgets.fields import create_date_field, create_text_field
from octdr_desktop.gui.workspace import Workspace
from octdr_desktop.library import HeldScan, HoldReason, HoldResolution, Patient
from octdr_desktop.library.importing import Importer
from octdr_desktop.presentation import record_labels
from octdr_desktop.util.text import format_count

_IDENTITY_CONFLICTS = {HoldReason.OTHER_IDENTITY, HoldReason.SHARED_ID}
_DUPLICATE_CONFLICTS = {HoldReason.SAME_PIXELS, HoldReason.SAME_TIME}


class ResolveDialog(FormDialog):
    def __init__(
        self, parent: QWidget, workspace: Workspace, importer: Importer, scans: list[HeldScan]
    ) -> None:
        identities = {held.label.identity for held in scans}
        subtitle = (
            record_labels.format_export_identity(scans[0].label.identity)
            if len(identities) == 1
            else f"Under {len(identities)} different identities"
        )
        title = f"Resolve {format_count(len(scans), 'held scan')}"
        super().__init__(parent, workspace, title, subtitle[0].upper() + subtitle[1:], "Import")
        self._importer, self._scans, self._has_multiple_identities = importer, scans, len(identities) > 1
        reasons, labels = {held.reason for held in scans}, [held.label for held in scans]
        ambiguous_times = [label.acquired for label in labels if len(label.acquired.candidates) > 1]
        self.patient_id, self.patient_label = (
            create_text_field("Patient ID", placeholder="new or known"),
            PlainLabel(role="small", wrap=True),
        )
        self.eye, self.scan_date = create_eye_box(NO_SELECTION_LABEL), create_date_field("Date of the scan")
        self.date_order = create_date_order_box(ambiguous_times[0] if ambiguous_times else labels[0].acquired)
        self.same_patient = QCheckBox("It is the library's patient, although the details differ")
        self.keep_both = QCheckBox("Keep it beside the scan that the library has")
        rows: dict[str, QWidget | QLayout] = {}
        if reasons & (_IDENTITY_CONFLICTS | _DUPLICATE_CONFLICTS) or not all(
            label.identity.patient_id for label in labels
        ):
            id_row = create_hbox(self.patient_id, create_button("Find…", self._open_patient_picker))
            rows["File under ID"] = create_vbox(id_row, self.patient_label, spacing=3)
        if not all(label.eye for label in labels):
            rows[self.eye.label] = self.eye
        if ambiguous_times:
            rows[self.date_order.label] = self.date_order
        if HoldReason.IMPOSSIBLE_DATE in reasons or not all(label.acquired.candidates for label in labels):
            rows[self.scan_date.label] = self.scan_date
        self.body.addWidget(
            PlainLabel("\n".join(sorted(f"{reason.cause}." for reason in reasons)), "warning")
        )
        self.body.addLayout(create_form_layout(rows))
        for checkbox, applicable_reasons in (
            (self.same_patient, _IDENTITY_CONFLICTS),
            (self.keep_both, _DUPLICATE_CONFLICTS),
        ):
            if reasons & applicable_reasons:
                self.body.addWidget(checkbox)
        self.patient_id.textChanged.connect(self._update_patient_label)

    def submit(self) -> None:
        scan_date = self.scan_date.get_value()
        resolution = HoldResolution(
            self.patient_id.get_value(),
            self.eye.get_value(),
            datetime.combine(scan_date, time()) if scan_date else None,
            self.date_order.get_value(),
            self.same_patient.isChecked(),
            self.keep_both.isChecked(),
        )
        if resolution == HoldResolution():
            raise OctdrError("No value was entered", "Enter the missing details")
        if resolution.patient_id and self._has_multiple_identities:
            question = f"File them all under ID {resolution.patient_id}?"
            if not messages.prompt_choice(
                self, question, "The exports name different people.", "File under one ID"
            ):
                return
        self._importer.resolve_held_scans([held.held_id for held in self._scans], resolution)
        self.accept()

    def _open_patient_picker(self) -> None:
        PatientPicker(
            self, self.workspace, "Select the patient", self.subtitle.text(), self._on_patient_picked
        ).open()

    def _on_patient_picked(self, patient: Patient) -> None:
        self.patient_id.setText(patient.patient_id)

    def _update_patient_label(self) -> None:
        patient_id = self.patient_id.get_value()
        patient = self.library.patients.find_patient(patient_id) if patient_id else None
        self.patient_label.setText(
            self.workspace.identities.format_identity(patient)
            if patient
            else "A new patient"
            if patient_id
            else ""
        )
