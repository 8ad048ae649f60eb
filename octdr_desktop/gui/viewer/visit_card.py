"""The widget that draws a `VisitPanel`.

Its height is constant, so that the B-scan below it does not move when a correction changes its content.
"""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QBoxLayout, QFrame, QGridLayout, QSizePolicy, QWidget

from octdr_desktop.gui.viewer.status_label import StatusLabel
from octdr_desktop.gui.widgets.basic import (
    Badge,
    Card,
    ElidedLabel,
    PlainLabel,
    create_hbox,
    create_vbox,
    to_rich_text,
)
from octdr_desktop.presentation import labels
from octdr_desktop.presentation.injections import InjectionSummary
from octdr_desktop.presentation.repeatability import (
    format_change_rule,
    format_mark_legend,
    format_short_mark_legend,
)
from octdr_desktop.presentation.status_styles import CHANGE_COLOURS, CHANGE_LABELS
from octdr_desktop.presentation.visit_panel import ChangeColumn, VisitMetric, VisitPanel

_HEIGHT_PX, _STATUS_HEIGHT_PX, _CHANGE_ROW_HEIGHT_PX = 154, 30, 20
_MIN_WIDTH_PX = 880
"""At this width the titles and headings are elided, but no value is."""
_INJECTION_WIDTH_RANGE_PX = (110, 160)
_FIRST_METRIC_COLUMN = 2


class ChangeRow:
    """The labels that show one `ChangeColumn`."""

    def __init__(self, grid: QGridLayout, row_index: int) -> None:
        self.title_label, self.verdict_label = ElidedLabel(role="small"), StatusLabel()
        self.cells = {metric: StatusLabel("body", is_filled=False) for metric in VisitMetric}
        self.verdict_label.setFixedHeight(_CHANGE_ROW_HEIGHT_PX - 2)
        self.title_label.setFixedHeight(_CHANGE_ROW_HEIGHT_PX)
        self.labels = (self.title_label, self.verdict_label, *self.cells.values())
        for column_index, label in enumerate(self.labels):
            grid.addWidget(label, row_index, column_index)

    def show_changes(self, column: ChangeColumn) -> None:
        self.title_label.setText(f"{column.title}, {column.date_text}")
        self.title_label.setToolTip(f"On {column.date_text}: {column.earlier_status}")
        self.verdict_label.show_status(column.verdict, CHANGE_COLOURS[column.direction])
        for metric, label in self.cells.items():
            cell = column.cells[metric]
            label.show_status(cell.text, CHANGE_COLOURS[cell.direction] if cell.direction else None)
            label.set_role("strong" if cell.direction else "body")
            label.setToolTip(CHANGE_LABELS[cell.direction])

    def clear(self, title: str = "") -> None:
        self.title_label.setText(title)
        for label in (self.verdict_label, *self.cells.values()):
            label.show_status("")
        for widget in (self.title_label, *self.cells.values()):
            widget.setToolTip("")


class VisitCard(Card):
    def __init__(self) -> None:
        super().__init__()
        self.setAccessibleName("Visit")
        self.setFixedHeight(_HEIGHT_PX)
        self.setMinimumWidth(_MIN_WIDTH_PX)
        self.status_label, self.reasons_label = StatusLabel("heading"), PlainLabel(role="small", wrap=True)
        self.state_badge, self.other_values_label = Badge(), ElidedLabel(role="small")
        self.date_label, self.repeatability_label = ElidedLabel(role="small"), PlainLabel(role="small")
        self.value_labels = {
            metric: PlainLabel(role="title" if metric is VisitMetric.CST else "heading")
            for metric in VisitMetric
        }
        self.value_labels[VisitMetric.CST].setToolTip(to_rich_text(labels.ILM_BM_CAVEAT))
        self.interval_label = ElidedLabel(role="heading")
        self.drug_label, self.count_label = ElidedLabel(), ElidedLabel()
        self.table, self._injection_box = QWidget(), QFrame()
        self._injection_box.setObjectName("injection_box")
        grid = self._create_grid()
        self.change_rows = ChangeRow(grid, 2), ChangeRow(grid, 3)
        self.table.setLayout(grid)
        self.setLayout(self._create_layout())

    def show_panel(self, panel: VisitPanel, date_text: str) -> None:
        self.status_label.show_status(panel.oedema.label, panel.oedema.colours)
        self.show_reasons(panel.oedema.detail)
        self.date_label.setText(f"This visit, {date_text}")
        for metric, label in self.value_labels.items():
            label.setText(panel.values[metric])
        columns = panel.columns
        for index, row in enumerate(self.change_rows):
            if index < len(columns):
                row.show_changes(columns[index])
            else:
                row.clear("" if index else "No earlier scan of this eye")
        self.repeatability_label.setText(format_short_mark_legend(panel.repeatability) if columns else "")
        rules = format_change_rule(panel.repeatability), format_mark_legend(panel.repeatability)
        self.repeatability_label.setToolTip(to_rich_text(" ".join(rules)))
        self._show_injections(panel.injections)

    def show_reasons(self, text: str) -> None:
        self.reasons_label.setText(text)
        self.reasons_label.setToolTip(to_rich_text(text))

    def set_compact(self, is_compact: bool) -> None:
        """Hide the changes and the injections, to leave more height for the B-scan."""
        for row in self.change_rows:
            for label in row.labels:
                label.setVisible(not is_compact)
        self.repeatability_label.setVisible(not is_compact)
        self._injection_box.setVisible(not is_compact)
        self.setFixedHeight(_HEIGHT_PX - is_compact * len(self.change_rows) * _CHANGE_ROW_HEIGHT_PX)

    def set_stale(self, is_stale: bool) -> None:
        """Grey out the measurements while they predate the latest edit."""
        for widget in (self.status_label, self.reasons_label, self.table, self.other_values_label):
            widget.setEnabled(not is_stale)

    def clear(self) -> None:
        self.status_label.show_status("")
        self.state_badge.set_message("")
        self.show_reasons("")
        self._injection_box.setToolTip("")
        injection_labels = self.interval_label, self.drug_label, self.count_label
        for label in (
            self.date_label,
            self.repeatability_label,
            self.other_values_label,
            *injection_labels,
            *self.value_labels.values(),
        ):
            label.clear()
        for row in self.change_rows:
            row.clear()

    def _show_injections(self, injections: InjectionSummary) -> None:
        if injections.count:
            self.interval_label.setText(f"{injections.interval_text} ago")
            self.drug_label.setText(injections.last_drug or "Drug not recorded")
        else:
            self.interval_label.setText(
                "None recorded" if injections.same_day_drug is None else "None earlier"
            )
            self.drug_label.setText(injections.same_day_drug or "")
        count_parts = [f"{injections.count} so far"] * bool(injections.count)
        count_parts += ["1 at this visit"] * (injections.same_day_drug is not None)
        self.count_label.setText(" + ".join(count_parts))
        self._injection_box.setToolTip(to_rich_text(injections.text))

    def _create_grid(self) -> QGridLayout:
        grid = QGridLayout()
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setHorizontalSpacing(10)
        grid.setVerticalSpacing(0)
        grid.addWidget(self.date_label, 1, 0)
        grid.setColumnMinimumWidth(1, 78)
        for column_index, (metric, label) in enumerate(self.value_labels.items(), _FIRST_METRIC_COLUMN):
            heading_label = ElidedLabel(metric.value, "small")
            heading_label.setToolTip(metric.value)
            heading_label.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
            grid.addWidget(heading_label, 0, column_index)
            grid.addWidget(label, 1, column_index)
            grid.setColumnStretch(column_index, 4 if metric is VisitMetric.CST else 3)
        return grid

    def _create_layout(self) -> QBoxLayout:
        self.status_label.setFixedHeight(_STATUS_HEIGHT_PX - 4)
        self.reasons_label.setFixedHeight(_STATUS_HEIGHT_PX)
        status_row = create_hbox(self.status_label, self.reasons_label, self.state_badge, spacing=10)
        status_row.setStretch(1, 1)
        injection_labels = self.interval_label, self.drug_label, self.count_label
        for label, height_px in zip(injection_labels, (26, *[_CHANGE_ROW_HEIGHT_PX] * 2), strict=True):
            label.setFixedHeight(height_px)
            label.setAlignment(Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter)
        self._injection_box.setLayout(
            create_vbox(PlainLabel("Last injection", "small"), *injection_labels, spacing=0)
        )
        self._injection_box.setMinimumWidth(_INJECTION_WIDTH_RANGE_PX[0])
        self._injection_box.setMaximumWidth(_INJECTION_WIDTH_RANGE_PX[1])
        body_row = create_hbox(self.table, self._injection_box, spacing=10)
        body_row.setStretch(0, 11)
        body_row.setStretch(1, 2)
        footer_row = create_hbox(self.other_values_label, self.repeatability_label, spacing=10)
        footer_row.setStretch(0, 1)
        layout = create_vbox(status_row, body_row, footer_row, spacing=3)
        layout.setContentsMargins(10, 6, 10, 5)
        return layout
