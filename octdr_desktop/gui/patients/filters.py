"""The search box and the filter buttons above the scan list."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import date, timedelta
from functools import partial
from typing import Any

from PySide6.QtCore import QEvent, Qt, Signal
from PySide6.QtGui import QActionEvent, QKeyEvent
from PySide6.QtWidgets import QApplication, QGridLayout, QLineEdit, QMenu, QToolButton, QWidget, QWidgetAction

from octdr_desktop.domain import Eye
from octdr_desktop.domain.errors import OctdrError
from octdr_desktop.gui.widgets.basic import (
    Notice,
    Tone,
    create_action,
    create_button,
    create_hbox,
    create_vbox,
    load_icon,
    set_style_property,
)
from octdr_desktop.gui.widgets.dialogs import create_form_layout
from octdr_desktop.gui.widgets.fields import ParsedLineEdit, create_date_field, create_number_field
from octdr_desktop.gui.workspace import Workspace
from octdr_desktop.library import Diagnosis, ScanQuery, Variable, VariableFilter
from octdr_desktop.measurement import QualityVerdict
from octdr_desktop.presentation import format_date, labels, record_labels
from octdr_desktop.util.text import format_list


class FilterButton(QToolButton):
    """A button with a pop-up menu. Its text shows the active filter."""

    changed = Signal()

    def __init__(self, title: str) -> None:
        super().__init__()
        self.title = title
        self.conditions: dict[str, Any] = {}
        """Fields of `ScanQuery`."""
        self.setProperty("chip", True)
        self.setText(title)
        self.setMenu(QMenu(self))
        self.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)

    def clear(self) -> None:
        self._set_conditions({}, "")

    def _set_conditions(self, conditions: dict[str, Any], label: str) -> None:
        self.conditions = conditions
        self.setText(label or self.title)
        set_style_property(self, "active", bool(conditions))
        self.changed.emit()


class MultiSelectFilter(FilterButton):
    """A menu of checkable options. `build_conditions` maps the checked values to `ScanQuery` fields."""

    def __init__(
        self, title: str, options: Mapping[str, Any], build_conditions: Callable[[list[Any]], dict[str, Any]]
    ) -> None:
        super().__init__(title)
        self._options, self._build_conditions = options, build_conditions
        self.option_actions = {
            name: create_action(self, name, self._on_option_toggled, checked=False) for name in options
        }
        self.menu().addActions(list(self.option_actions.values()))

    def clear(self) -> None:
        for option_action in self.option_actions.values():
            option_action.setChecked(False)
        super().clear()

    def _on_option_toggled(self) -> None:
        names = [name for name, option_action in self.option_actions.items() if option_action.isChecked()]
        conditions = self._build_conditions([self._options[name] for name in names]) if names else {}
        self._set_conditions(
            conditions, ", ".join(names) if len(names) < 3 else f"{self.title} ({len(names)})"
        )


class _MenuPanel(QWidget):
    """Handles Enter and Tab, which the enclosing menu would otherwise consume."""

    def __init__(self, fields: Sequence[QWidget], on_enter: Callable[[], None]) -> None:
        super().__init__()
        self._fields, self._on_enter = fields, on_enter

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self._on_enter()
        else:
            event.ignore()

    def focusNextPrevChild(self, _: bool) -> bool:
        self._fields[-self._fields[0].hasFocus()].setFocus(Qt.FocusReason.TabFocusReason)
        return True


class RangeFilter(FilterButton):
    """A range with an optional minimum and an optional maximum."""

    def __init__(
        self,
        title: str,
        bound_fields: tuple[ParsedLineEdit[Any], ParsedLineEdit[Any]],
        build_conditions: Callable[[Any, Any], dict[str, Any]],
        format_bound: Callable[[Any], str],
    ) -> None:
        super().__init__(title)
        self.bound_fields, self._build_conditions, self._format_bound = (
            bound_fields,
            build_conditions,
            format_bound,
        )
        self.error_notice = Notice(tone="danger")
        panel, self._panel_action, self._presets = (
            _MenuPanel(bound_fields, self.apply),
            QWidgetAction(self),
            QGridLayout(),
        )
        panel.setFixedWidth(270)
        buttons = create_hbox(
            create_button("Clear", self.clear), None, create_button("Apply", self.apply, primary=True)
        )
        fields = create_form_layout({field.label: field for field in bound_fields})
        panel.setLayout(create_vbox(self._presets, fields, self.error_notice, buttons, margin=8))
        self._panel_action.setDefaultWidget(panel)
        self.menu().addAction(self._panel_action)
        self.menu().aboutToShow.connect(bound_fields[0].setFocus)

    def add_preset(self, name: str, get_minimum_text: Callable[[], str]) -> None:
        def apply_preset() -> None:
            self.bound_fields[0].setText(get_minimum_text())
            self.bound_fields[1].clear()
            self.apply()

        self._presets.addWidget(create_button(name, apply_preset), *divmod(self._presets.count(), 2))

    def clear(self) -> None:
        for field in self.bound_fields:
            field.clear()
        self.apply()

    def apply(self) -> None:
        try:
            minimum, maximum = (field.get_value() for field in self.bound_fields)
            if minimum is not None and maximum is not None and minimum > maximum:
                raise OctdrError("The minimum is greater than the maximum", "Swap the two values")
        except OctdrError as error:
            self._show_error(error.message)
            return
        self._show_error("")
        self.menu().close()
        if minimum is None and maximum is None:
            self._set_conditions({}, "")
            return
        if minimum is None or maximum is None:
            range_text = (
                f"≥ {self._format_bound(minimum)}" if maximum is None else f"≤ {self._format_bound(maximum)}"
            )
        else:
            range_text = f"{self._format_bound(minimum)} – {self._format_bound(maximum)}"
        self._set_conditions(self._build_conditions(minimum, maximum), f"{self.title} {range_text}")

    def _show_error(self, text: str) -> None:
        self.error_notice.set_message(text)
        _resize_menu(self.menu(), self._panel_action)


class VariableFilterButton(FilterButton):
    """Conditions on own variables. The button is hidden while the library has none."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__("Variables")
        self._workspace = workspace
        self._variables: list[Variable] = []
        self.field = ParsedLineEdit("Conditions", self._parse_filters, placeholder="arm=A; eGFR<60")
        self.notice = Notice()
        panel, self._panel_action = _MenuPanel([self.field], self.apply), QWidgetAction(self)
        panel.setFixedWidth(320)
        buttons = create_hbox(
            create_button("Clear", self.clear), None, create_button("Apply", self.apply, primary=True)
        )
        panel.setLayout(create_vbox(self.field, self.notice, buttons, margin=8))
        self._panel_action.setDefaultWidget(panel)
        self.menu().addAction(self._panel_action)
        self.menu().aboutToShow.connect(self.field.setFocus)
        self.setMaximumWidth(220)
        self.hide()
        workspace.library_changed.connect(self._load_variables)
        self._load_variables()

    def clear(self) -> None:
        self.field.clear()
        self.apply()

    def apply(self) -> None:
        try:
            filters = self.field.get_value()
        except OctdrError as error:
            self._show_notice(error.message, "danger")
            return
        self._show_names()
        self.menu().close()
        label = "; ".join(map(str, filters or ())).replace("&", "&&")
        self._set_conditions({"variable_filters": filters} if filters else {}, label)

    def _parse_filters(self, text: str) -> list[VariableFilter]:
        return [
            self._workspace.library.variables.parse_filter(part) for part in text.split(";") if part.strip()
        ]

    def _load_variables(self) -> None:
        self._workspace.jobs.submit(
            self, self._workspace.library.variables.list_variables, self._show_variables
        )

    def _show_variables(self, variables: list[Variable]) -> None:
        kinds = {(variable.name, variable.kind) for variable in variables}
        is_outdated = any((variable.name, variable.kind) not in kinds for variable in self._variables)
        if variables != self._variables:
            self._variables = variables
            self.setVisible(bool(variables))
            self._show_names()
        if is_outdated and self.conditions:
            self.clear()

    def _show_names(self) -> None:
        names = format_list((variable.name for variable in self._variables), 12)
        self._show_notice(f"Use =, !=, < or >, and | for “or”. Variables: {names}.", "neutral")

    def _show_notice(self, text: str, tone: Tone) -> None:
        self.notice.set_message(text, tone)
        _resize_menu(self.menu(), self._panel_action)


def _resize_menu(menu: QMenu, panel_action: QWidgetAction) -> None:
    """Make `menu` fit the changed content of its panel."""
    QApplication.sendEvent(menu, QActionEvent(QEvent.Type.ActionChanged.value, panel_action))


def _create_number_filter(title: str, query_field: str, unit: str = "") -> RangeFilter:
    bound_fields = (
        create_number_field("At least", placeholder=unit),
        create_number_field("At most", placeholder=unit),
    )
    return RangeFilter(
        title, bound_fields, lambda *bounds: {query_field: bounds}, lambda value: f"{value:g} {unit}".strip()
    )


def _build_single_value_condition(query_field: str, values: list[Any]) -> dict[str, Any]:
    return {query_field: values[0] if len(values) == 1 else None}


def _format_days_ago(days: int) -> str:
    return format_date(date.today() - timedelta(days))


def _create_filters() -> list[FilterButton]:
    date_filter = RangeFilter(
        "Date",
        (create_date_field("From"), create_date_field("To")),
        lambda since, until: {"since": since, "until": until},
        format_date,
    )
    for name, days in {"Today": 0, "Last 7 days": 6, "Last 30 days": 29, "Last 12 months": 365}.items():
        date_filter.add_preset(name, partial(_format_days_ago, days))
    diagnoses = {record_labels.format_diagnosis_name(name): name for name in Diagnosis} | {
        "No diagnosis": None
    }
    qualities = {labels.VERDICT_LABELS[verdict]: verdict for verdict in QualityVerdict}
    return [
        date_filter,
        MultiSelectFilter(
            "Eye", {eye.value: eye for eye in Eye}, partial(_build_single_value_condition, "eye")
        ),
        MultiSelectFilter("Diagnosis", diagnoses, lambda selected: {"diagnoses": selected}),
        _create_number_filter("CST", "central_um", "µm"),
        _create_number_filter("Fluid", "fluid_nl", "nl"),
        _create_number_filter("DR score", "dr_score"),
        MultiSelectFilter("Quality", qualities, lambda selected: {"qualities": selected}),
        MultiSelectFilter(
            "Status",
            {"To review": False, "Signed off": True},
            partial(_build_single_value_condition, "reviewed"),
        ),
    ]


class SearchBox(QLineEdit):
    def __init__(self) -> None:
        super().__init__()
        self.setAccessibleName("Search")
        self.setPlaceholderText("Search by name, ID or birth date")
        self.setClearButtonEnabled(True)
        self.addAction(load_icon("search"), QLineEdit.ActionPosition.LeadingPosition)


class FilterBar(QWidget):
    changed = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.search = SearchBox()
        buttons = *_create_filters(), VariableFilterButton(workspace)
        self.filters = {filter_button.title: filter_button for filter_button in buttons}
        self._clear_button = QToolButton(autoRaise=True)
        self._clear_button.setText("Clear all")
        self._clear_button.hide()
        self._clear_button.clicked.connect(self.clear)
        self.search.textChanged.connect(self._on_filter_changed)
        for filter_button in self.filters.values():
            filter_button.changed.connect(self._on_filter_changed)
            filter_button.setMinimumWidth(44)
        self.setLayout(create_hbox(*self.filters.values(), self._clear_button, None, spacing=6))

    @property
    def query(self) -> ScanQuery:
        query = ScanQuery(text=self.search.text())
        for filter_button in self.filters.values():
            query = replace(query, **filter_button.conditions)
        return query

    def clear(self) -> None:
        self.search.clear()
        for filter_button in self.filters.values():
            filter_button.clear()

    def _on_filter_changed(self) -> None:
        self._clear_button.setVisible(
            any(filter_button.conditions for filter_button in self.filters.values())
        )
        self.changed.emit()
