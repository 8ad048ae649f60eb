"""The Cohort page's input widgets, whose choices depend on the loaded scans."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial

from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtGui import QWheelEvent
from PySide6.QtWidgets import (
    QComboBox,
    QLineEdit,
    QListWidget,
    QListWidgetItem,
    QMenu,
    QToolButton,
    QWidget,
)

from octdr_desktop.gui.widgets.basic import create_hbox, to_rich_text

_MAX_VISIBLE_ROW_COUNT = 5
_VALUE_ROLE = Qt.ItemDataRole.UserRole
_CONDITION_SEPARATOR = ";"


class DynamicComboBox(QComboBox):
    def __init__(self, label: str, options: Mapping[str, str] | None = None) -> None:
        super().__init__()
        self.setAccessibleName(label)
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.set_options(options or {})

    def set_options(self, values: Iterable[str], default: str = "", empty_label: str = "") -> None:
        """Replace the options without emitting signals. Select the previous value, or else `default`.

        A non-empty `empty_label` adds a first option whose value is the empty string. If `values` is a
        mapping, it gives each value's label.
        """
        previous_value = self.get_value()
        labels: Mapping[str, str] = values if isinstance(values, Mapping) else {}
        with QSignalBlocker(self):
            self.clear()
            for value in (*[""] * bool(empty_label), *values):
                self.addItem(labels.get(value, value) or empty_label, value)
            self.setCurrentIndex(
                next((index for index in map(self.findData, (previous_value, default)) if index >= 0), 0)
            )

    def get_value(self) -> str:
        return str(self.currentData() or "")

    def wheelEvent(self, event: QWheelEvent) -> None:
        """The wheel scrolls the panel, instead of changing whichever option passes under the pointer."""
        event.ignore()


class CheckList(QListWidget):
    """A list of check boxes that scrolls beyond a few rows."""

    changed = Signal()
    """The checked values, or their order, changed other than through `set_options`."""

    def __init__(self, label: str) -> None:
        super().__init__()
        self.setAccessibleName(label)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setUniformItemSizes(True)
        self.itemChanged.connect(self.changed)
        self.set_options({}, ())

    def set_options(self, labels: Mapping[str, str], checked_values: Collection[str]) -> None:
        """`labels` maps each value to its label."""
        scroll_position = self.verticalScrollBar().value()
        with QSignalBlocker(self):
            self.clear()
            for value, label in labels.items():
                item = QListWidgetItem(label, self)
                item.setData(_VALUE_ROLE, value)
                item.setToolTip(to_rich_text(label))
                item.setCheckState(_to_check_state(value in checked_values))
        row_count = min(max(len(labels), 1), _MAX_VISIBLE_ROW_COUNT)
        row_height = self.sizeHintForRow(0) if labels else self.fontMetrics().height()
        # Half of a further row shows that the list scrolls.
        overflow = row_height // 2 if len(labels) > row_count else 0
        self.setFixedHeight(row_count * row_height + overflow + 2 * self.frameWidth())
        self.verticalScrollBar().setValue(scroll_position)

    def list_values(self) -> list[str]:
        return [self.item(row).data(_VALUE_ROLE) for row in range(self.count())]

    def get_checked_values(self) -> tuple[str, ...]:
        items = map(self.item, range(self.count()))
        return tuple(item.data(_VALUE_ROLE) for item in items if item.checkState() is Qt.CheckState.Checked)

    def set_checked(self, value: str, is_checked: bool) -> None:
        self.item(self.list_values().index(value)).setCheckState(_to_check_state(is_checked))

    def move_current_item(self, offset: int) -> None:
        if (row := self.currentRow()) >= 0 and 0 <= row + offset < self.count():
            self.insertItem(row + offset, self.takeItem(row))
            self.setCurrentRow(row + offset)
            self.changed.emit()


def _to_check_state(is_checked: bool) -> Qt.CheckState:
    return Qt.CheckState.Checked if is_checked else Qt.CheckState.Unchecked


class TextField(QLineEdit):
    committed = Signal()
    """The text was edited, and then confirmed or left."""

    def __init__(self, label: str, placeholder: str, tooltip: str = "") -> None:
        super().__init__(placeholderText=placeholder)
        self.setAccessibleName(label)
        self.setToolTip(to_rich_text(tooltip))
        self.editingFinished.connect(self._commit_if_modified)

    def get_value(self) -> str:
        return self.text().strip()

    def _commit_if_modified(self) -> None:
        if self.isModified():
            self.setModified(False)
            self.committed.emit()


class FilterField(QWidget):
    """Conditions on the variables, as for `--where`, with a menu that writes them."""

    def __init__(self) -> None:
        super().__init__()
        self.setAccessibleName("Only scans with")
        tooltip = "Conditions on your variables, separated by semicolons: arm=A|B; site!=Leeds; eGFR<60"
        self.text_field = TextField(self.accessibleName(), "any values", tooltip)
        self._values_by_variable: Mapping[str, Sequence[str]] = {}
        self.menu = QMenu(self)
        self.menu.aboutToShow.connect(self._populate_menu)
        button = create_tool_button("+", "Add a condition")
        button.setMenu(self.menu)
        button.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
        self.setLayout(create_hbox(self.text_field, button, spacing=3))

    def set_variables(self, values_by_variable: Mapping[str, Sequence[str]]) -> None:
        """A variable without values is one with too many to list."""
        self._values_by_variable = values_by_variable

    def get_conditions(self) -> tuple[str, ...]:
        return tuple(filter(None, map(str.strip, self.text_field.text().split(_CONDITION_SEPARATOR))))

    def _populate_menu(self) -> None:
        for submenu in self.menu.findChildren(QMenu):
            submenu.deleteLater()
        self.menu.clear()
        for name, values in self._values_by_variable.items():
            submenu = self.menu.addMenu(name.replace("&", "&&"))
            for value in values:
                submenu.addAction(value.replace("&", "&&"), partial(self._add_condition, name, "=", value))
            for operator in () if values else ("=", "<", ">="):
                submenu.addAction(f"{operator} …", partial(self._add_condition, name, operator, ""))
        if not self._values_by_variable:
            self.menu.addAction("The scans have no variables").setEnabled(False)

    def _add_condition(self, name: str, operator: str, value: str) -> None:
        """A further value of one variable is an alternative. Without `value`, the user completes the text."""
        conditions, prefix = list(self.get_conditions()), name + operator
        index = next((i for i, text in enumerate(conditions) if value and text.startswith(prefix)), None)
        if index is None:
            conditions.append(prefix + value)
        else:
            conditions[index] += f"|{value}"
        self.text_field.setText(f"{_CONDITION_SEPARATOR} ".join(conditions))
        if value:
            self.text_field.committed.emit()
        else:
            self.text_field.setFocus()


def create_tool_button(text: str, name: str) -> QToolButton:
    button = QToolButton()
    button.setText(text)
    button.setToolTip(name)
    button.setAccessibleName(name)
    return button


class ResultSelector(QComboBox):
    """Selects one of several tables or plots."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
        self.setMinimumWidth(120)
        self.setMaxVisibleItems(20)

    def set_labels(self, labels: Sequence[str]) -> None:
        """Replace the items without emitting signals. Keep the label, or else the index among as many."""
        selected_label, default_index = (
            self.currentText(),
            self.currentIndex() * (len(labels) == self.count()),
        )
        with QSignalBlocker(self):
            self.clear()
            self.addItems(list(labels))
            self.setCurrentIndex(labels.index(selected_label) if selected_label in labels else default_index)
        self.setEnabled(bool(labels))
