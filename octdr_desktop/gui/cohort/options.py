"""The Cohort page's controls for the analysis, the data source, the groups and the statistical design."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import batched
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QSignalBlocker, Signal
from PySide6.QtWidgets import QCheckBox, QSizePolicy, QWidget

from octdr_desktop.gui.cohort.fields import (
    CheckList,
    DynamicComboBox,
    FilterField,
    TextField,
    create_tool_button,
)
from octdr_desktop.gui.cohort.requests import AnalysisKind, AnalysisRequest, CohortSource
from octdr_desktop.gui.widgets.basic import PlainLabel, create_hbox, create_vbox
from octdr_desktop.gui.widgets.file_dialogs import choose_file
from octdr_desktop.gui.workspace import Workspace
from octdr_desktop.util.text import format_count

if TYPE_CHECKING:
    from octdr_desktop.gui.cohort.scan_loading import CohortChoices

_FIELDS_PER_STEP = 5
_TABLE_FILE_FILTER = "Sector tables (*.csv *.tsv *.txt *.xlsx *.xlsm *.xls *.ods)"
_ANALYSIS_LABELS: dict[str, str] = {
    AnalysisKind.GROUPS: "Compare groups",
    AnalysisKind.LONGITUDINAL: "Change over time",
    AnalysisKind.REPEATABILITY: "Repeatability and agreement",
}
_VISIT_LABELS = {
    "first": "Each eye's first scan",
    "last": "Each eye's last scan",
    "mean": "Mean of all scans",
}
_BASELINE_LABELS = {"first-scan": "The first scan", "first-treatment": "The first treatment"}
_COMPARISON_LABELS = {
    "repeats": "Repeated scans",
    "instruments": "Instruments",
    "models": "Segmentation models",
}
_COVARIATE_LABELS = {"age": "Age", "sex": "Sex", "diabetes_years": "Diabetes duration"}
_BASELINE_COVARIATE_LABELS = {"baseline": "Baseline value"}


class CohortOptionsPanel(QWidget):
    source_changed = Signal()
    filter_changed = Signal()
    design_changed = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._choices: CohortChoices | None = None
        self._has_user_selected_groups = self._has_read_options = False
        self._create_fields()
        self._hidden_fields: set[QWidget] = set()
        self._row_widgets: dict[QWidget, list[QWidget]] = {}
        """Each field in the layout, with its label and buttons."""
        self._connect_fields()
        self._update_visibility()

    def _create_fields(self) -> None:
        self.analysis = DynamicComboBox("Analysis", _ANALYSIS_LABELS)
        self.source_box, self.group_by = DynamicComboBox("Scans"), DynamicComboBox("Groups by")
        self.source_box.set_options([], empty_label="The library")
        self.worksheet, self.encoding = (
            TextField("Worksheet", "the only one"),
            TextField("Encoding", "automatic"),
        )
        self.filter = FilterField()
        self.groups = CheckList("Groups, reference first")
        self.trend, self.pooled = QCheckBox("Trend in this order"), QCheckBox("All eyes as one group")
        self.visits = DynamicComboBox("Visits", _VISIT_LABELS)
        self.baseline = DynamicComboBox("Baseline", _BASELINE_LABELS)
        self.baseline_days = TextField(
            "Baseline days", "30", "The longest time from the baseline scan to the first treatment"
        )
        self.windows = TextField(
            "Windows", "from the visits", "Times from baseline, with optional limits: 4w, 12w, 6m, 52w:48-56"
        )
        self.responders = TextField(
            "Responders", "10%, 5letters", "Falls in CST, or gains in acuity: 20%, 50um, 15letters"
        )
        self.dry_below_um = TextField("Dry below, µm", "by oedema status", "The centre is dry below this CST")
        self.comparison = DynamicComboBox("Compare", _COMPARISON_LABELS)
        self.second_table = DynamicComboBox("Second table", {"": "None"})
        self.treatment_days = QCheckBox("Include treatment days")
        self.covariates, self.change_covariates = CheckList("Adjust for"), CheckList("Adjust for")
        self.covariates.set_options(_COVARIATE_LABELS, _COVARIATE_LABELS)
        self.categorical = CheckList("Numbers that are categories")
        self.layer, self.model = DynamicComboBox("Layers and lesions"), DynamicComboBox("Segmentation model")
        self.central_subfield = QCheckBox("Central subfield of layers")
        self.good_only = QCheckBox("Only good scans")

    def _list_fields(self) -> tuple[QWidget, ...]:
        """Return the fields from top to bottom."""
        return (
            *(self.analysis, self.source_box, self.worksheet, self.encoding, self.filter, self.comparison),
            *(self.second_table, self.treatment_days, self.pooled, self.group_by, self.groups, self.trend),
            *(
                self.visits,
                self.baseline,
                self.baseline_days,
                self.windows,
                self.responders,
                self.dry_below_um,
            ),
            *(self.covariates, self.change_covariates, self.categorical, self.layer, self.model),
            *(self.central_subfield, self.good_only),
        )

    def iter_layout_steps(self) -> Iterator[None]:
        """Lay out the fields. Styling all of them at once would stall the window."""
        layout = create_vbox(None, spacing=2)
        self.setLayout(layout)
        for fields in batched(self._list_fields(), _FIELDS_PER_STEP, strict=False):
            for field in fields:
                header = [] if isinstance(field, QCheckBox) else self._create_header(field)
                if header:
                    layout.insertLayout(layout.count() - 1, create_hbox(*header, spacing=2))
                layout.insertWidget(layout.count() - 1, field)
                self._row_widgets[field] = [*header, field]
            self._update_visibility()
            yield

    def _create_header(self, field: QWidget) -> list[QWidget]:
        """Return the label above `field`, and any buttons beside it."""
        label = PlainLabel(field.accessibleName(), "small")
        label.setContentsMargins(0, 5, 0, 0)
        label.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
        commands: list[tuple[str, str, Callable[[], None]]] = []
        if field is self.groups:
            commands.append(("↑", "Move the group up", partial(self.groups.move_current_item, -1)))
            commands.append(("↓", "Move the group down", partial(self.groups.move_current_item, 1)))
        elif isinstance(field, DynamicComboBox) and field in (self.source_box, self.second_table):
            commands.append(("Open a table…", "Open a sector table", partial(self._choose_table, field)))
        widgets: list[QWidget] = [label]
        for text, name, command in commands:
            widgets.append(button := create_tool_button(text, name))
            button.setProperty("compact", True)
            button.clicked.connect(command)
        return widgets

    def _connect_fields(self) -> None:
        self.analysis.currentIndexChanged.connect(self._populate_lists)
        self.groups.changed.connect(self._on_groups_edited)
        self.source_box.currentIndexChanged.connect(self._reset_options)
        self.group_by.currentIndexChanged.connect(self._on_group_column_changed)
        self.filter.text_field.committed.connect(self.filter_changed)
        for field in self._list_fields():
            if isinstance(field, TextField):
                is_read_option = field in (self.worksheet, self.encoding)
                field.committed.connect(self.source_changed if is_read_option else self._on_design_edited)
            elif isinstance(field, QCheckBox):
                field.toggled.connect(self._on_design_edited)
            elif isinstance(field, CheckList):
                field.changed.connect(self._on_design_edited)
            elif isinstance(field, DynamicComboBox) and field not in (self.source_box, self.group_by):
                field.currentIndexChanged.connect(self._on_design_edited)

    @property
    def kind(self) -> AnalysisKind:
        return AnalysisKind(self.analysis.get_value())

    def get_source(self) -> CohortSource:
        table_path, group_by = self.source_box.get_value(), self.group_by.get_value()
        return CohortSource(
            Path(table_path) if table_path else None,
            None if group_by in ("", "diagnosis") else group_by,
            self.worksheet.get_value() or None,
            self.encoding.get_value() or None,
        )

    def get_request(self) -> AnalysisRequest:
        """A hidden field has no effect."""
        groups = self.groups.get_checked_values()
        covariates = self.covariates if self.kind is AnalysisKind.GROUPS else self.change_covariates
        second_table = self._is_visible(self.second_table) and self.second_table.get_value()
        return AnalysisRequest(
            kind=self.kind,
            groups=groups,
            covariates=covariates.get_checked_values(),
            categorical=self.categorical.get_checked_values(),
            layers=tuple(filter(None, [self.layer.get_value()])),
            model=(self.model.get_value() or None) if self._is_visible(self.model) else None,
            central_subfield=self.central_subfield.isChecked(),
            good_only=self.good_only.isChecked(),
            visits=self.visits.get_value(),
            trend=self._is_visible(self.trend) and self.trend.isChecked(),
            pooled=self.pooled.isChecked() or not self.groups.count(),
            baseline=self.baseline.get_value(),
            baseline_days=self.baseline_days.get_value() if self._is_visible(self.baseline_days) else "",
            windows=self.windows.get_value(),
            responders=self.responders.get_value(),
            dry_below_um=self.dry_below_um.get_value(),
            comparison=self.comparison.get_value(),
            treatment_days=self._is_visible(self.treatment_days) and self.treatment_days.isChecked(),
            second_table=Path(second_table) if second_table else None,
        )

    def add_table(self, path: Path) -> None:
        """Offer `path` as a source, without selecting it."""
        if self.source_box.findData(str(path)) < 0:
            for combo_box in (self.source_box, self.second_table):
                combo_box.addItem(path.name, str(path))

    def open_table(self, path: Path) -> None:
        self.add_table(path)
        with QSignalBlocker(self.source_box):
            self.source_box.setCurrentIndex(self.source_box.findData(str(path)))
        self._reset_options()

    def populate_options(self, choices: CohortChoices) -> None:
        self._choices = choices
        self._has_read_options |= choices.has_ambiguous_encoding
        self.encoding.setPlaceholderText(choices.encoding or "automatic")
        self.filter.set_variables(choices.values_by_variable)
        self.group_by.set_options(choices.group_columns)
        self.model.set_options(choices.models, empty_label="Any")
        self._populate_lists()
        self._update_visibility()

    def show_read_options(self) -> None:
        """Show the worksheet and encoding fields if the source is a table."""
        self._has_read_options = True
        self._update_visibility()

    def _populate_lists(self) -> None:
        if not (choices := self._choices):
            return
        is_longitudinal = self.kind is AnalysisKind.LONGITUDINAL
        self.layer.set_options(
            choices.layer_labels, empty_label="Main outcomes" if is_longitudinal else "All"
        )
        counts = choices.scan_counts_by_group
        checked_groups: Sequence[str] = choices.all_groups if is_longitudinal else choices.default_groups
        names = list(counts)
        if self._has_user_selected_groups:
            checked_groups = self.groups.get_checked_values()
            names = [name for name in dict.fromkeys((*self.groups.list_values(), *names)) if name in counts]
        group_labels = {name: f"{name} ({format_count(counts[name], 'scan')})" for name in names}
        self.groups.set_options(group_labels, checked_groups)
        covariate_labels = {**choices.covariate_labels, **_COVARIATE_LABELS}
        for check_list, labels in (
            (self.covariates, covariate_labels),
            (self.change_covariates, _BASELINE_COVARIATE_LABELS | covariate_labels),
            (self.categorical, {name: name for name in choices.coded_variables}),
        ):
            check_list.set_options(labels, check_list.get_checked_values())

    def _update_visibility(self) -> None:
        is_comparison, is_longitudinal, is_repeatability = (self.kind is kind for kind in AnalysisKind)
        has_groups = is_comparison or (is_longitudinal and not self.pooled.isChecked())
        covariates = (self.covariates if is_comparison else self.change_covariates).get_checked_values()
        compares_models = is_repeatability and self.comparison.get_value() == "models"
        is_table = bool(self.source_box.get_value())
        is_graded = self.group_by.get_value() in ("diagnosis", "severity")
        visibility: dict[tuple[QWidget, ...], bool] = {
            (self.worksheet, self.encoding): self._has_read_options and is_table,
            (self.group_by, self.groups): has_groups,
            (self.trend,): is_comparison and not is_graded and len(self.groups.get_checked_values()) > 2,
            (self.visits, self.covariates): is_comparison,
            (self.pooled, self.baseline, self.windows, self.responders): is_longitudinal,
            (self.dry_below_um, self.change_covariates): is_longitudinal,
            (self.baseline_days,): is_longitudinal and self.baseline.get_value() == "first-treatment",
            (self.categorical,): not is_repeatability
            and bool({*covariates} & {*self.categorical.list_values()}),
            (self.comparison,): is_repeatability,
            (self.second_table,): is_repeatability and is_table and self.comparison.get_value() != "repeats",
            (self.treatment_days,): is_repeatability and not compares_models,
            (self.model,): not compares_models and self.model.count() > 2,
        }
        self._hidden_fields = {
            field for fields, is_visible in visibility.items() if not is_visible for field in fields
        }
        for field, widgets in self._row_widgets.items():
            for widget in widgets:
                widget.setVisible(self._is_visible(field))

    def _is_visible(self, field: QWidget) -> bool:
        return field not in self._hidden_fields

    def _choose_table(self, combo_box: DynamicComboBox) -> None:
        path = choose_file(self, self._workspace, "Open a sector table", _TABLE_FILE_FILTER)
        if path and combo_box is self.source_box:
            self.open_table(path)
        elif path:
            self.add_table(path)
            combo_box.setCurrentIndex(combo_box.findData(str(path)))

    def _on_design_edited(self) -> None:
        self._update_visibility()
        self.design_changed.emit()

    def _on_groups_edited(self) -> None:
        self._has_user_selected_groups = True

    def _on_group_column_changed(self) -> None:
        self._has_user_selected_groups = False
        self.source_changed.emit()

    def _reset_options(self) -> None:
        self._choices = None
        self._has_user_selected_groups = self._has_read_options = False
        for combo_box in (self.group_by, self.layer, self.model):
            combo_box.set_options([])
        self.groups.set_options({}, ())
        self.filter.set_variables({})
        for field in (self.worksheet, self.encoding, self.filter.text_field):
            field.clear()
        self.encoding.setPlaceholderText("automatic")
        self._update_visibility()
        self.source_changed.emit()
