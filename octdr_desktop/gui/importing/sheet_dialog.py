"""The dialog that previews and applies a clinical sheet."""

from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QCheckBox, QPlainTextEdit, QTabWidget, QWidget

from octdr_desktop.domain.errors import OctdrError
from octdr_desktop.gui import theme
from octdr_desktop.gui.importing.variable_picker import VariablePicker
from octdr_desktop.gui.patients.eye_form import ACUITY_SCALES
from octdr_desktop.gui.widgets.basic import PlainLabel, create_hbox, create_vbox
from octdr_desktop.gui.widgets.dialogs import FormDialog, create_form_layout
from octdr_desktop.gui.widgets.fields import (
    ParsedLineEdit,
    ValueComboBox,
    create_date_field,
    create_text_field,
)
from octdr_desktop.gui.widgets.messages import format_parameters_as_labels
from octdr_desktop.gui.widgets.tables import RowTableColumn, RowTableModel, RowTableView
from octdr_desktop.gui.workspace import Workspace
from octdr_desktop.library.clinical import (
    AcuityScale,
    EyeRule,
    FieldChange,
    SheetOptions,
    SheetPreview,
    UndatedRule,
    apply_preview,
    preview_sheet,
)
from octdr_desktop.presentation import format_date, record_labels
from octdr_desktop.readers import DateOrder
from octdr_desktop.util.text import format_count

_AUTO_LABEL = "From the sheet"
_CHANGE_COLUMNS: list[RowTableColumn[FieldChange]] = [
    RowTableColumn("Patient ID", lambda change: change.patient_id, 110),
    RowTableColumn("Visit", lambda change: format_date(change.day) if change.day else "", 100, numeric=True),
    RowTableColumn("Eye", lambda change: change.eye or "", 48),
    RowTableColumn("Item", lambda change: change.field_name, 116, colour=lambda _: theme.MUTED),
    RowTableColumn("Replaces", lambda change: change.old_value, colour=lambda _: theme.WARNING),
    RowTableColumn("New value", lambda change: change.new_value),
]


def _parse_day_count(text: str) -> int:
    if not text.isdecimal() or len(text) > 3:
        raise OctdrError(f"'{text}' is not a number of days", "Enter a whole number below 1000")
    return int(text)


def _parse_column_overrides(text: str) -> dict[str, str]:
    pairs = [part.partition("=") for part in text.split(";") if part.strip()]
    if not all(mapping.strip() for _, _, mapping in pairs):
        raise OctdrError("A column is not mapped to a field", "Write as Stadium=diagnosis; C=ignore")
    return {heading.strip(): mapping.strip() for heading, _, mapping in pairs}


def _parse_keep_rules(text: str) -> dict[str, str]:
    pairs = [part.partition("=") for part in text.split(";") if part.strip()]
    return {heading.strip(): rule.strip() for heading, _, rule in pairs}


def _get_source(options: SheetOptions) -> tuple[str | None, str | None]:
    return options.worksheet, options.encoding


class SheetImportDialog(FormDialog):
    def __init__(self, parent: QWidget, workspace: Workspace, path: Path) -> None:
        super().__init__(parent, workspace, "Import clinical data", path.name, "Apply")
        self._path = path
        self.preview: SheetPreview | None = None
        self._previewed_options: SheetOptions | None = None
        self.changes = RowTableView(RowTableModel(_CHANGE_COLUMNS), "Changes")
        self.problems, self.parse_notes = QPlainTextEdit(readOnly=True), QPlainTextEdit(readOnly=True)
        self.tabs, self.summary = QTabWidget(), PlainLabel(wrap=True)
        self.tabs.addTab(self.changes, "Changes")
        self.tabs.addTab(self.problems, "Problems")
        self.tabs.addTab(self.parse_notes, "How it was read")
        self.variables = VariablePicker()
        self.variables.changed.connect(self._update_preview)
        self.tabs.addTab(self.variables, "Own variables")
        self.skip_problems = QCheckBox("Apply the other patients' rows, and leave out those with problems")
        self.skip_problems.toggled.connect(self._update_controls)
        options_panel = self._create_options_panel()
        self.body.addLayout(
            create_hbox(create_vbox(self.summary, self.tabs, self.skip_problems), options_panel, spacing=18)
        )
        self.resize(1100, 600)
        self._update_preview()

    def submit(self) -> None:
        if self.preview is None or self._get_options() != self._previewed_options:
            self._update_preview()  # Enter in a field refreshes the preview; only a displayed one is applied.
            return
        workspace, patient_count = self.workspace, len(self.preview.updates)
        self.submit_write(
            partial(apply_preview, self.library, self.preview, self.skip_problems.isChecked()),
            lambda _: workspace.status_message.emit(f"Updated {format_count(patient_count, 'patient')}."),
        )

    def _create_options_panel(self) -> QWidget:
        date_orders = {"Day first": DateOrder.DAY_FIRST, "Month first": DateOrder.MONTH_FIRST}
        eye_rules = {
            "Right": EyeRule.OD,
            "Left": EyeRule.OS,
            "Both": EyeRule.BOTH,
            "The scanned eye": EyeRule.SCANNED,
        }
        undated_rules = {
            "First visit": UndatedRule.FIRST,
            "Latest visit": UndatedRule.LATEST,
            "All": UndatedRule.ALL,
        }
        encodings = {
            "Detect": None,
            "UTF-8": "utf-8",
            "UTF-16": "utf-16",
            "Western (cp1252)": "cp1252",
            "Western (Macintosh)": "mac-roman",
            "Central European (cp1250)": "cp1250",
            "Turkish (cp1254)": "cp1254",
            "Greek (cp1253)": "cp1253",
            "Arabic (cp1256)": "cp1256",
            "Korean (cp949)": "cp949",
            "Cyrillic (cp1251)": "cp1251",
            "Chinese (GB18030)": "gb18030",
            "Japanese (cp932)": "cp932",
        }
        self.date_order = ValueComboBox[DateOrder | None]("Date order", {_AUTO_LABEL: None, **date_orders})
        self.acuity = ValueComboBox[AcuityScale | None]("Acuity scale", {_AUTO_LABEL: None, **ACUITY_SCALES})
        self.eye = ValueComboBox[EyeRule | None]("Eye", {_AUTO_LABEL: None, **eye_rules})
        self.undated = ValueComboBox[UndatedRule | None]("Undated rows", {_AUTO_LABEL: None, **undated_rules})
        self.visit_date = create_date_field("Visit date")
        self.within_days = ParsedLineEdit("Days from scan", _parse_day_count, str(SheetOptions().within_days))
        self.within_days.setToolTip(
            "The maximum interval between a scan and a visit whose findings apply to it"
        )
        self.columns = ParsedLineEdit(
            "Read columns", _parse_column_overrides, placeholder="Stadium=diagnosis; C=ignore"
        )
        self.keep = ParsedLineEdit("Keep columns", _parse_keep_rules, placeholder="Arm; F=visit as eGFR")
        self.worksheet = create_text_field("Worksheet")
        self.encoding = ValueComboBox("Encoding", encodings)
        self.add_patients = QCheckBox("Add patients who are not in the library")
        self.add_patients.toggled.connect(self._update_preview)
        choices = (self.date_order, self.acuity, self.eye, self.undated)
        fields = (self.visit_date, self.within_days, self.columns, self.keep, self.worksheet)
        for choice in (*choices, self.encoding):
            choice.currentIndexChanged.connect(self._update_preview)
        for field in fields:
            field.editingFinished.connect(self._update_preview)
        options_panel = QWidget()
        options_panel.setFixedWidth(320)
        rows = create_form_layout({field.label: field for field in (*choices, *fields, self.encoding)})
        options_panel.setLayout(
            create_vbox(PlainLabel("IF NOT SPECIFIED IN THE SHEET", "section"), rows, self.add_patients, None)
        )
        return options_panel

    def _get_options(self) -> SheetOptions:
        return SheetOptions(
            date_order=self.date_order.get_value(),
            acuity=self.acuity.get_value(),
            eye=self.eye.get_value(),
            undated=self.undated.get_value(),
            visit_date=self.visit_date.get_value(),
            within_days=self.within_days.get_required_value(),
            add_patients=self.add_patients.isChecked(),
            columns=self.variables.get_ignored_columns() | (self.columns.get_value() or {}),
            keep=self.variables.get_keep_rules() | (self.keep.get_value() or {}),
            worksheet=self.worksheet.get_value(),
            encoding=self.encoding.get_value(),
        )

    def _update_preview(self) -> None:
        try:
            options = self._get_options()
        except OctdrError as error:
            self.show_error(error)
            return
        if options == self._previewed_options:
            return
        if self._previewed_options and _get_source(options) != _get_source(self._previewed_options):
            self.variables.clear()  # Its rules refer to the columns of the previous table.
            options = self._get_options()
        self.preview, self._previewed_options = None, options
        self.error_notice.set_message("")
        self.summary.setText("Reading the sheet…")
        self.changes.row_model.set_rows(())
        self._update_controls()
        library, path = self.library, self._path

        def load_preview() -> tuple[SheetPreview, tuple[FieldChange, ...]]:
            preview = preview_sheet(library, path, options)
            return preview, preview.changes

        self.workspace.jobs.submit(self, load_preview, self._show_preview, self._on_preview_failed)

    def _show_preview(self, result: tuple[SheetPreview, tuple[FieldChange, ...]]) -> None:
        preview, changes = result
        self.preview = preview
        self.changes.row_model.set_rows(changes)
        self.problems.setPlainText(
            "\n\n".join(format_parameters_as_labels(str(problem)) for problem in preview.problems)
        )
        self.variables.show_preview(preview)
        columns = [
            f"{column.heading}: {preview.describe_column(column) or 'not read'}" for column in preview.columns
        ]
        self.parse_notes.setPlainText(
            "\n\n".join([*map(format_parameters_as_labels, preview.notes), "\n".join(columns)])
        )
        self.tabs.setTabText(0, f"Changes ({len(changes):,})")
        self.tabs.setTabText(1, f"Problems ({len(preview.problems):,})")
        self.tabs.setTabText(2, f"How it was read ({format_count(len(preview.notes), 'note')})")
        self.tabs.setTabText(3, f"Own variables ({len(set(preview.variables.values()))})")
        if self.tabs.currentWidget() is not self.variables:
            self.tabs.setCurrentIndex(1 if preview.problems else 0)
        replaced_count, unknown_id_count = (
            sum(bool(change.old_value) for change in changes),
            len(preview.unknown_patient_ids),
        )
        unread_count = sum(not preview.describe_column(column) for column in preview.columns)
        unrecorded_count = len(preview.unrecorded_treatments)
        self.summary.setText(
            record_labels.join_labels(
                f"{format_count(len(changes), 'change')} to {format_count(len(preview.updates), 'patient')}",
                f"{format_count(replaced_count, 'value')} replaced" if replaced_count else "",
                f"{format_count(unknown_id_count, 'ID')} not in the library" if unknown_id_count else "",
                f"{format_count(unrecorded_count, 'treatment cell')} kept as notes"
                if unrecorded_count
                else "",
                f"{format_count(unread_count, 'column')} not read" if unread_count else "",
                f"encoding {preview.encoding}" if preview.encoding else "",
                "nothing is changed until you apply",
            )
        )
        self._update_controls()

    def _on_preview_failed(self, error: Exception) -> None:
        self.summary.setText("The sheet could not be read.")
        self.show_error(error)

    def _update_controls(self) -> None:
        has_problems = bool(self.preview and self.preview.problems)
        self.skip_problems.setVisible(has_problems)
        has_updates = bool(self.preview and (self.preview.updates or self.preview.changed_variables))
        self.confirm_button.setEnabled(has_updates and (not has_problems or self.skip_problems.isChecked()))
