"""A patient's values of own variables: the sidebar's summary, and the dialog that edits them."""

from itertools import product

from PySide6.QtWidgets import QGridLayout, QLineEdit, QScrollArea, QWidget

from octdr_desktop.domain import Eye
from octdr_desktop.gui.widgets.basic import ElidedLabel, PlainLabel, create_vbox, to_rich_text
from octdr_desktop.gui.widgets.dialogs import FormDialog
from octdr_desktop.gui.workspace import PatientRecord, Workspace
from octdr_desktop.library import ValueKey, VariableKind
from octdr_desktop.presentation import format_date, record_labels
from octdr_desktop.presentation.variable_labels import format_scan_values

_MAX_SUMMARY_LENGTH = 130
_PLACEHOLDERS = {VariableKind.NUMBER: "a number", VariableKind.DATE: "as 2024-03-14"}


class ValueSummary(PlainLabel):
    """Shows the values that apply to the workspace's scan, and hides itself if there are none."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__("", "small", wrap=True)
        self._workspace = workspace
        self.hide()
        workspace.selection_changed.connect(self._update_text)
        workspace.identities_changed.connect(self._update_text)

    def _update_text(self) -> None:
        record, scan, texts = self._workspace.record, self._workspace.scan, []
        if record:
            is_hidden = self._workspace.identities.hidden
            variables = (
                variable for variable in record.variables if not (is_hidden and variable.is_identifying)
            )
            eye, day = (scan.eye, scan.acquired.date()) if scan else (None, None)
            texts = format_scan_values(variables, record.values, eye, day)
        text = record_labels.join_labels(*texts) if texts else ""
        self.setText(text if len(text) <= _MAX_SUMMARY_LENGTH else f"{text[:_MAX_SUMMARY_LENGTH]}…")
        self.setToolTip(to_rich_text("\n".join(texts)))
        self.setVisible(bool(texts))


class ValueForm(FormDialog):
    """Has a field for each variable, eye and visit. Emptying a field deletes its value."""

    def __init__(self, parent: QWidget, workspace: Workspace, record: PatientRecord) -> None:
        subtitle = workspace.identities.format_identity(record.patient)
        super().__init__(parent, workspace, "Edit own values", subtitle, "Save")
        self._record = record
        self.fields: dict[ValueKey, QLineEdit] = {}
        self._grid = QGridLayout()
        self._grid.setColumnMinimumWidth(0, 170)
        for index, eye in enumerate(Eye, 1):
            self._grid.addWidget(PlainLabel(eye.value, "muted"), 0, index)
        days = {*(visit.day for visit in record.visits), *(key.day for key in record.values if key.day)}
        for day, variable in product((None, *sorted(days, reverse=True)), record.variables):
            if variable.level.has_day == (day is not None):
                keys = [variable.make_key(eye, day) for eye in Eye]
                self._add_row(list(dict.fromkeys(keys)), _PLACEHOLDERS.get(variable.kind, ""))
        panel, area = QWidget(), QScrollArea(widgetResizable=True)
        panel.setLayout(create_vbox(self._grid, None, margin=8))
        area.setWidget(panel)
        self.body.addWidget(area)
        self.resize(600, min(640, panel.sizeHint().height() + 170))

    def has_unsaved_input(self) -> bool:
        return bool(self._get_edits())

    def submit(self) -> None:
        library, patient_key, edits = self.library, self._record.patient.key, self._get_edits()

        def save_values() -> None:
            # Write only the edited fields: an import may have set others since the form opened.
            with library.transaction():
                for key, text in edits.items():
                    library.variables.set_value(patient_key, key.name, text, key.eye, key.day)

        self.submit_write(save_values)

    def _add_row(self, keys: list[ValueKey], placeholder: str) -> None:
        """`keys` has one key for each eye, or one for both."""
        day = keys[0].day
        if day and all(key.day != day for key in self.fields):
            self._grid.addWidget(PlainLabel(format_date(day).upper(), "section"), self._grid.rowCount(), 0)
        row_index = self._grid.rowCount()
        self._grid.addWidget(ElidedLabel(keys[0].name, "muted"), row_index, 0)
        for index, key in enumerate(keys, 1):
            self.fields[key] = field = QLineEdit(
                self._record.values.get(key, ""), placeholderText=placeholder
            )
            field.setAccessibleName(str(key))
            self._grid.addWidget(field, row_index, index, 1, len(Eye) // len(keys))

    def _get_edits(self) -> dict[ValueKey, str]:
        texts = {key: field.text().strip() for key, field in self.fields.items()}
        return {key: text for key, text in texts.items() if text != self._record.values.get(key, "")}
