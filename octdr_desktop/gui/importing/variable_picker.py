"""The tab of the sheet dialog in which columns are kept as own variables."""

from collections.abc import Mapping

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QComboBox, QGridLayout, QScrollArea, QWidget

from octdr_desktop.gui.widgets.basic import ElidedLabel, PlainLabel, create_vbox
from octdr_desktop.gui.widgets.fields import ValueComboBox
from octdr_desktop.library import VariableKind, VariableLevel
from octdr_desktop.library.clinical import IGNORE, KeepRule, SheetPreview
from octdr_desktop.presentation.variable_labels import KIND_LABELS, LEVEL_LABELS, PRIVACY_LABELS
from octdr_desktop.readers.tables import SheetColumn, normalize_heading

_AUTO_LABEL = "Detect"
_HEADINGS = ("Keep", "Column", "One value per", "Kind", "Pseudonymous exports")
_HINT = (
    "A kept column can be exported, filtered on, and used as a group or a covariate. "
    "It is then not read as a diagnosis, a treatment or another finding."
)


class ColumnControls:
    """The widgets of one column. The first item of each combo box shows what was detected."""

    def __init__(self, column: SheetColumn, is_selected: bool) -> None:
        self.is_selected_by_default = is_selected
        self.keep, self.label = QCheckBox(), ElidedLabel(column.heading or str(column))
        self.keep.setChecked(is_selected)
        self.keep.setAccessibleName(f"Keep {column}")
        self.level = ValueComboBox[VariableLevel | None]("Level", {_AUTO_LABEL: None, **LEVEL_LABELS})
        self.kind = ValueComboBox[VariableKind | None]("Kind", {_AUTO_LABEL: None, **KIND_LABELS})
        self.privacy = ValueComboBox[bool | None](
            "Pseudonymous exports", {_AUTO_LABEL: None, **PRIVACY_LABELS}
        )
        self.choices: tuple[QComboBox, ...] = self.level, self.kind, self.privacy

    def get_rule(self) -> KeepRule:
        return KeepRule(self.level.get_value(), self.kind.get_value(), self.privacy.get_value())


class VariablePicker(QScrollArea):
    changed = Signal()

    def __init__(self) -> None:
        super().__init__(widgetResizable=True)
        self.controls: dict[SheetColumn, ColumnControls] = {}

    def show_preview(self, preview: SheetPreview) -> None:
        if list(preview.columns) != list(self.controls):
            self._create_controls(preview)
        for column, controls in self.controls.items():
            variable = preview.variables.get(column)
            properties = (variable.level, variable.kind, variable.is_identifying) if variable else (None,) * 3
            all_labels: tuple[Mapping[str, object], ...] = LEVEL_LABELS, KIND_LABELS, PRIVACY_LABELS
            for choice, value, labels in zip(controls.choices, properties, all_labels, strict=True):
                label = next((label for label, option in labels.items() if option is value), None)
                is_detected = label and not choice.currentIndex()
                choice.setItemText(0, f"{label} (detected)" if is_detected else _AUTO_LABEL)

    def clear(self) -> None:
        self.controls = {}
        self.setWidget(QWidget())

    def get_keep_rules(self) -> dict[str, str]:
        """Return the entries of `SheetOptions.keep`."""
        return {
            self._get_reference(column): str(controls.get_rule())
            for column, controls in self.controls.items()
            if controls.keep.isChecked() and (not controls.is_selected_by_default or str(controls.get_rule()))
        }

    def get_ignored_columns(self) -> dict[str, str]:
        """Return the entries of `SheetOptions.columns` that exclude a stored variable's column."""
        return {
            self._get_reference(column): IGNORE
            for column, controls in self.controls.items()
            if controls.is_selected_by_default and not controls.keep.isChecked()
        }

    def _get_reference(self, column: SheetColumn) -> str:
        """Return the heading if it is unique, because a letter could be another column's heading."""
        keys = [normalize_heading(other.heading) for other in self.controls]
        key = normalize_heading(column.heading)
        return column.heading if key and keys.count(key) == 1 else column.letter

    def _create_controls(self, preview: SheetPreview) -> None:
        self.controls = {
            column: ColumnControls(
                column, column in preview.variables and column not in preview.named_columns
            )
            for column in preview.columns
        }
        grid = QGridLayout()
        grid.setColumnStretch(1, 1)
        for index, heading in enumerate(_HEADINGS):
            grid.addWidget(PlainLabel(heading, "muted"), 0, index)
        # The columns without a built-in meaning come first.
        columns = sorted(self.controls, key=lambda column: preview.columns[column] is not None)
        for row_index, column in enumerate(columns, 1):
            controls = self.controls[column]
            for index, widget in enumerate((controls.keep, controls.label, *controls.choices)):
                grid.addWidget(widget, row_index, index)
            for choice in controls.choices:
                choice.setEnabled(controls.keep.isChecked())
                choice.setMinimumWidth(170)
                controls.keep.toggled.connect(choice.setEnabled)
                choice.currentIndexChanged.connect(self.changed)
            controls.keep.toggled.connect(self.changed)
        panel = QWidget()
        panel.setLayout(create_vbox(PlainLabel(_HINT, "small", wrap=True), grid, None, margin=8))
        self.setWidget(panel)
