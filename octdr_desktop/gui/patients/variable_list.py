"""The dialog that adds, edits and deletes the library's own variables."""

from PySide6.QtWidgets import QCheckBox, QGridLayout, QScrollArea, QWidget

from octdr_desktop.gui.widgets import messages
from octdr_desktop.gui.widgets.basic import PlainLabel, create_button, create_hbox, create_vbox
from octdr_desktop.gui.widgets.dialogs import FormDialog
from octdr_desktop.gui.widgets.fields import ValueComboBox, create_text_field
from octdr_desktop.gui.workspace import Workspace
from octdr_desktop.library import Variable
from octdr_desktop.presentation.variable_labels import KIND_LABELS, LEVEL_LABELS, PRIVACY_LABELS
from octdr_desktop.util.text import format_list

_HEADINGS = ("Name", "One value per", "Kind", "Pseudonymous exports", "Delete")


class VariableControls:
    """The widgets of one variable. `stored` is None for a new one, which is identifying by default."""

    def __init__(self, stored: Variable | None) -> None:
        self.stored = stored
        self.name = create_text_field("Name", stored.name if stored else None)
        self.level = ValueComboBox("Level", LEVEL_LABELS, stored.level if stored else None)
        self.level.setEnabled(stored is None)
        self.kind = ValueComboBox("Kind", KIND_LABELS, stored.kind if stored else None)
        self.privacy = ValueComboBox(
            "Pseudonymous exports", PRIVACY_LABELS, not stored or stored.is_identifying
        )
        self.delete = QCheckBox()
        self.delete.setAccessibleName("Delete")

    def get_variable(self) -> Variable | None:
        """Return None if the variable is to be deleted, or is new and has no name."""
        if self.delete.isChecked() or not (self.stored or self.name.get_value()):
            return None
        return Variable(
            self.name.get_required_value(),
            self.level.get_value(),
            self.kind.get_value(),
            self.privacy.get_value(),
        )


class VariableListDialog(FormDialog):
    def __init__(self, parent: QWidget, workspace: Workspace) -> None:
        subtitle = (
            "Such as trial arm, site or eGFR. Importing clinical data adds them from a sheet's columns."
        )
        super().__init__(parent, workspace, "Own variables", subtitle, "Save")
        self.rows: list[VariableControls] = []
        self._grid = QGridLayout()
        self._grid.setColumnStretch(0, 1)
        for index, heading in enumerate(_HEADINGS):
            self._grid.addWidget(PlainLabel(heading, "muted"), 0, index)
        for variable in self.library.variables.list_variables():
            self.add_row(variable)
        if not self.rows:
            self.add_row(None)
        panel, area = QWidget(), QScrollArea(widgetResizable=True)
        add_button = create_button("Add a variable", lambda: self.add_row(None).name.setFocus())
        panel.setLayout(create_vbox(self._grid, create_hbox(add_button, None), None, margin=8))
        area.setWidget(panel)
        self.body.addWidget(area)
        self.resize(760, 460)

    def add_row(self, variable: Variable | None) -> VariableControls:
        self.rows.append(row := VariableControls(variable))
        for index, widget in enumerate((row.name, row.level, row.kind, row.privacy, row.delete)):
            self._grid.addWidget(widget, len(self.rows), index)
        return row

    def submit(self) -> None:
        changes = [
            (row.stored, variable) for row in self.rows if (variable := row.get_variable()) != row.stored
        ]
        deleted_names = [stored.name for stored, variable in changes if stored and not variable]
        if deleted_names and not messages.prompt_choice(
            self,
            f"Delete {format_list(deleted_names)}?",
            "Every patient's values are deleted. This cannot be undone.",
            "Delete",
            is_destructive=True,
        ):
            return
        library = self.library

        def save_variables() -> None:
            with library.transaction():
                for name in deleted_names:
                    library.variables.delete_variable(name)
                for stored, variable in changes:
                    if stored and variable:
                        library.variables.update_variable(stored.name, variable)
                    elif variable:
                        library.variables.add_variable(variable)

        self.submit_write(save_variables)
