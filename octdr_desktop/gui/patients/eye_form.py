"""The visit form's card for one eye: findings, acuity, treatments and plan."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import date
from functools import partial

from PySide6.QtWidgets import QPlainTextEdit, QToolButton, QWidget

from octdr_desktop.domain import Eye
from octdr_desktop.domain.errors import OctdrError
from octdr_desktop.gui.widgets.basic import (
    Card,
    PlainLabel,
    create_button,
    create_hbox,
    create_vbox,
    load_icon,
)
from octdr_desktop.gui.widgets.dialogs import create_form_layout
from octdr_desktop.gui.widgets.fields import (
    ParsedLineEdit,
    ValueComboBox,
    create_text_field,
)
from octdr_desktop.library import (
    Diagnosis,
    EyeFindings,
    NpdrSeverity,
    Treatment,
    TreatmentKind,
    Visit,
)
from octdr_desktop.library.clinical.acuity import AcuityScale, parse_acuity
from octdr_desktop.library.records import Acuity, DmeStatus, LensStatus, find_last_findings
from octdr_desktop.presentation import WITHHELD, format_date, labels, record_labels

ACUITY_SCALES = {"logMAR": AcuityScale.LOGMAR, "Decimal": AcuityScale.DECIMAL, "Letters": AcuityScale.LETTERS}
_NOT_RECORDED = "Not recorded"
_GRADES = [
    EyeFindings(Diagnosis.NO_DR),
    *(EyeFindings(Diagnosis.NPDR, severity) for severity in (None, *NpdrSeverity)),
    EyeFindings(Diagnosis.PDR),
]


class _TreatmentRow(QWidget):
    def __init__(self, treatment: Treatment) -> None:
        super().__init__()
        self.kind = ValueComboBox(
            "Treatment", {kind.capitalize(): kind for kind in TreatmentKind}, treatment.kind
        )
        self.detail = create_text_field("Drug or procedure", treatment.detail, "drug or procedure")
        self.remove_button = QToolButton(autoRaise=True)
        self.remove_button.setIcon(load_icon("close"))
        self.remove_button.setToolTip("Remove this treatment")
        self.setLayout(create_hbox(self.kind, self.detail, self.remove_button, spacing=4))


class _FindingComboBox[T](ValueComboBox[T | None]):
    """Its first entry, "not recorded", shows the value and the date of the last visit that has one."""

    def __init__(self, label: str, options: Mapping[str, T], selected: T | None) -> None:
        super().__init__(label, {_NOT_RECORDED: None, **options}, selected)
        self._options = options
        self.last_text = ""

    def offer_last_value(self, value: T | None, day: date | None) -> None:
        self.last_text = next((text for text, option in self._options.items() if option == value), "")
        self.setItemText(
            0, f"Last: {self.last_text}, {format_date(day)}" if self.last_text else _NOT_RECORDED
        )

    def accept_last_value(self) -> None:
        if self.last_text and self.get_value() is None:
            self.setCurrentText(self.last_text)


def _create_flag_combo_box(name: str, is_present: bool | None) -> ValueComboBox[bool | None]:
    """The entries start with distinct letters, so that Y and N select them."""
    combo_box = ValueComboBox[bool | None](name, {WITHHELD: None, "Yes": True, "No": False}, is_present)
    combo_box.setMinimumWidth(56)
    return combo_box


def _capitalize_options[T: str](values: Iterable[T]) -> dict[str, T]:
    return {value[0].upper() + value[1:]: value for value in values}


def _get_grade(findings: EyeFindings) -> EyeFindings | None:
    return EyeFindings(findings.diagnosis, findings.severity) if findings.diagnosis else None


class EyeForm(Card):
    def __init__(self, eye: Eye, findings: EyeFindings) -> None:
        super().__init__()
        self._eye, self._initial_acuity = eye, findings.acuity
        grades = {record_labels.format_diagnosis(grade): grade for grade in _GRADES}
        self.grade = _FindingComboBox("Diagnosis", grades, _get_grade(findings))
        self.dme = _FindingComboBox("DME", _capitalize_options(DmeStatus), findings.dme)
        self.lens = _FindingComboBox("Lens", _capitalize_options(LensStatus), findings.lens)
        self.same_button = create_button("Same as last", self._accept_last_values)
        self.same_button.setToolTip("Record the last diagnosis and lens status for this visit too")
        self.dril = _create_flag_combo_box("DRIL", findings.dril)
        self.erm = _create_flag_combo_box("ERM", findings.erm)
        self.vmt = _create_flag_combo_box("Vitreomacular traction", findings.vmt)
        self.dril.setToolTip("Disorganisation of the retinal inner layers")
        self.erm.setToolTip("Epiretinal membrane")
        self.vmt.setToolTip("Vitreomacular traction")
        self.plan = create_text_field(f"Plan {eye}", findings.plan, "printed on page one of the report")
        scale = self.scale = ValueComboBox("Scale of a number without a unit", ACUITY_SCALES)
        scale.setToolTip("Scale of a number without a unit")
        self.acuity = ParsedLineEdit(
            f"Acuity {eye}", self._parse_acuity, str(findings.acuity or ""), "0.3, 20/40, 6/12, CF"
        )
        self.acuity_hint = PlainLabel(role="small")
        self.acuity.textChanged.connect(self._update_acuity_hint)
        scale.currentIndexChanged.connect(self._update_acuity_hint)
        self._update_acuity_hint()
        self.notes = QPlainTextEdit(findings.notes)
        self.notes.setTabChangesFocus(True)
        self.notes.setFixedHeight(54)
        self.treatments: list[_TreatmentRow] = []
        self.add_button = create_button("Add treatment", self._add_blank_treatment)
        self._treatments_layout = create_vbox(create_hbox(self.add_button, None), spacing=4)
        for treatment in findings.treatments:
            self._add_treatment(treatment)
        flags = create_hbox(
            self.dril, 8, PlainLabel("ERM", "muted"), self.erm, 8, PlainLabel("VMT", "muted"), self.vmt, None
        )
        fields = create_form_layout(
            {
                "Acuity": create_vbox(
                    create_hbox(self.acuity, scale, spacing=4), self.acuity_hint, spacing=2
                ),
                "Diagnosis": self.grade,
                "DME": self.dme,
                "DRIL": flags,
                "Lens": self.lens,
                "Treatment": self._treatments_layout,
                "Plan": self.plan,
                "Notes": self.notes,
            }
        )
        self.setMinimumWidth(420)
        heading = create_hbox(PlainLabel(labels.EYE_LABELS[eye], "heading"), None, self.same_button)
        self.setLayout(create_vbox(heading, fields, None, margin=12))

    def offer_last_findings(self, earlier_visits: Sequence[Visit]) -> None:
        """Show the last recorded values in the empty fields. They are stored only if the user accepts
        them.
        """
        grade, dme, lens = (
            find_last_findings(earlier_visits, self._eye, date.max, field_name)
            for field_name in ("diagnosis", "dme", "lens")
        )
        self.grade.offer_last_value(
            _get_grade(grade.findings) if grade else None, grade.day if grade else None
        )
        self.dme.offer_last_value(dme.findings.dme if dme else None, dme.day if dme else None)
        self.lens.offer_last_value(lens.findings.lens if lens else None, lens.day if lens else None)
        self.same_button.setEnabled(bool(grade or lens))

    def take_focus(self) -> None:
        (self.plan if self.acuity.text() else self.acuity).setFocus()

    def get_value(self) -> EyeFindings:
        findings = replace(
            self.grade.get_value() or EyeFindings(),
            dme=self.dme.get_value(),
            dril=self.dril.get_value(),
            erm=self.erm.get_value(),
            vmt=self.vmt.get_value(),
            lens=self.lens.get_value(),
            plan=self.plan.get_value() or "",
            treatments=tuple(
                Treatment(treatment_row.kind.get_value(), treatment_row.detail.get_value() or "")
                for treatment_row in self.treatments
            ),
            notes=self.notes.toPlainText().strip(),
        )
        return findings.with_acuity(self.acuity.get_value())

    def _parse_acuity(self, text: str) -> Acuity:
        if self._initial_acuity and text == str(self._initial_acuity):
            return self._initial_acuity
        return parse_acuity(text, self.scale.get_value())

    def _accept_last_values(self) -> None:
        """The DME status is not copied: it is what each visit assesses."""
        for combo_box in (self.grade, self.lens):
            combo_box.accept_last_value()

    def _update_acuity_hint(self) -> None:
        """Show the value that will be stored: decimal 0.8 and logMAR 0.8 are very different acuities."""
        try:
            logmar = self._parse_acuity(self.acuity.text().strip()).logmar
        except OctdrError:
            self.acuity_hint.clear()
        else:
            snellen_text = f"20/{20 * 10**logmar:.0f} or 6/{6 * 10**logmar:.0f}"
            self.acuity_hint.setText(f"{record_labels.format_acuity(logmar)}, about {snellen_text}")

    def _add_blank_treatment(self) -> None:
        self._add_treatment(Treatment(TreatmentKind.INJECTION))
        self.treatments[-1].detail.setFocus()

    def _add_treatment(self, treatment: Treatment) -> None:
        treatment_row = _TreatmentRow(treatment)
        treatment_row.remove_button.clicked.connect(partial(self._remove_treatment, treatment_row))
        self._treatments_layout.insertWidget(len(self.treatments), treatment_row)
        self.treatments.append(treatment_row)

    def _remove_treatment(self, treatment_row: _TreatmentRow) -> None:
        self.treatments.remove(treatment_row)
        treatment_row.deleteLater()
