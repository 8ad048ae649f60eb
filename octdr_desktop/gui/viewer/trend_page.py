"""The Trend view: a plot and a table of one eye's stored metrics over time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QStackedLayout, QWidget

from octdr_desktop.gui import theme
from octdr_desktop.gui.viewer.controls import create_combo_box, create_divider, create_tool_button
from octdr_desktop.gui.viewer.open_scan import OpenScan
from octdr_desktop.gui.viewer.painting import to_qcolor
from octdr_desktop.gui.viewer.plots.loading import load_plot_library
from octdr_desktop.gui.viewer.session import ViewerSession
from octdr_desktop.gui.viewer.viewer_page import ViewerPage
from octdr_desktop.gui.widgets.basic import (
    Placeholder,
    PlainLabel,
    create_action,
    create_hbox,
    create_vbox,
    to_rich_text,
)
from octdr_desktop.gui.widgets.tables import RowTableColumn, RowTableModel, RowTableView
from octdr_desktop.library import ScanRow
from octdr_desktop.library.comparison_scans import ScanComparison
from octdr_desktop.library.eye_history import save_baseline
from octdr_desktop.measurement import INTRARETINAL_FLUID, SUBRETINAL_FLUID, ChangeDirection
from octdr_desktop.measurement.repeatability import Repeatability
from octdr_desktop.presentation import (
    format_date,
    format_datetime,
    format_number,
)
from octdr_desktop.presentation.repeatability import (
    format_change_rule,
    format_mark_legend,
    format_short_repeatability,
)
from octdr_desktop.presentation.status_styles import CHANGE_COLOURS
from octdr_desktop.presentation.trend import (
    EyeTimeSeries,
    TrendRow,
    format_cst_change,
    format_lesion_total,
)
from octdr_desktop.presentation.trend_chart import DEFAULT_METRICS, TrendChart, TrendMetric, build_trend_chart

if TYPE_CHECKING:
    from octdr_desktop.gui.viewer.trend_plot import TrendPlot

_ROW_HEIGHT_PX, _TABLE_HEIGHT_FRACTION = 22, 0.13


def _format_legend(repeatability: Repeatability) -> str:
    return (
        f"■ baseline ±{format_short_repeatability(repeatability)} repeatability, * beyond it  ·  "
        "○ check the quality\n"
        "Green: improved  ·  blue: stable  ·  red: worse  ·  wheel: zoom  ·  double-click: reset"
    )


def _get_direction_colour(direction: ChangeDirection | None) -> str:
    return to_qcolor(CHANGE_COLOURS[direction].screen_text).name()


def _get_change_colour(comparison: ScanComparison | None) -> str:
    return _get_direction_colour(comparison.cst_direction if comparison else None)


_COLUMNS: list[RowTableColumn[TrendRow]] = [
    RowTableColumn("Date", lambda row: format_date(row.scan.acquired), 98),
    RowTableColumn("CST\nµm", lambda row: format_number(row.scan.central_um), 50, True),
    RowTableColumn(
        "CST change\nsince previous",
        lambda row: format_cst_change(row.since_previous),
        98,
        True,
        lambda row: _get_change_colour(row.since_previous),
    ),
    RowTableColumn(
        "CST change\nsince baseline",
        lambda row: "baseline" if row.is_baseline else format_cst_change(row.since_baseline),
        96,
        True,
        lambda row: _get_change_colour(row.since_baseline),
    ),
    RowTableColumn("IRF, nl\n(change)", lambda row: format_lesion_total(row, INTRARETINAL_FLUID), 110, True),
    RowTableColumn("SRF, nl\n(change)", lambda row: format_lesion_total(row, SUBRETINAL_FLUID), 100, True),
    RowTableColumn(
        "Acuity",
        lambda row: row.acuity_text,
        104,
        True,
        lambda row: _get_direction_colour(row.acuity_direction),
    ),
    RowTableColumn("Treatment since\nprevious scan", lambda row: row.treatments, 216),
    RowTableColumn("Note", lambda row: row.notes, colour=lambda _: theme.WARNING),
]


@dataclass(frozen=True)
class _TrendContent:
    series: EyeTimeSeries
    rows: list[TrendRow]
    chart: TrendChart | None
    """None with fewer than two scans."""

    @classmethod
    def from_series(cls, series: EyeTimeSeries) -> _TrendContent:
        return cls(series, series.build_rows(), build_trend_chart(series) if len(series.scans) > 1 else None)


class TrendPage(ViewerPage):
    open_requested = Signal(int)

    def __init__(self, session: ViewerSession) -> None:
        super().__init__(session)
        self.series = EyeTimeSeries()
        self.plot: TrendPlot | None = None
        """Created when it is first needed, because importing pyqtgraph would delay start-up."""
        self.metric_actions = {
            metric: create_action(self, metric.value, self._draw_chart, checked=metric in DEFAULT_METRICS)
            for metric in TrendMetric
        }
        self._chart: TrendChart | None = None
        self._displayed_key: object = None
        self.baseline_combo = create_combo_box("The scan from which the change since baseline is calculated")
        self.legend_label = PlainLabel(_format_legend(self.series.repeatability), "small", wrap=True)
        self.legend_label.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.baseline_combo.setSizeAdjustPolicy(self.baseline_combo.SizeAdjustPolicy.AdjustToContents)
        self.baseline_combo.setMinimumWidth(170)
        self.table = RowTableView(RowTableModel(_COLUMNS), "Visits")
        self.table.verticalHeader().setDefaultSectionSize(_ROW_HEIGHT_PX)
        self.placeholder, content = Placeholder(), QWidget()
        header = create_hbox(
            *map(create_tool_button, self.metric_actions.values()),
            create_divider(),
            4,
            PlainLabel("Baseline", "muted"),
            self.baseline_combo,
            self.legend_label,
            spacing=3,
        )
        header.setStretchFactor(self.legend_label, 1)
        self._layout = create_vbox(header, self.table, spacing=4)
        content.setLayout(self._layout)
        self._stack = QStackedLayout(self)
        self._stack.addWidget(self.placeholder)
        self._stack.addWidget(content)
        self.baseline_combo.currentIndexChanged.connect(self._on_baseline_selected)
        self.table.activated.connect(
            lambda index: self.open_requested.emit(self.table.row_model.rows[index.row()].scan.scan_id)
        )

    def get_main_widget(self) -> QWidget:
        return self.plot if self.plot and self.plot.isVisible() else self

    def resizeEvent(self, _: QResizeEvent) -> None:
        self._fit_table()

    def clear(self) -> None:
        self.session.jobs.cancel(self)
        self.series, self._chart, self._displayed_key = EyeTimeSeries(), None, None
        self.placeholder.set_message("")
        self._stack.setCurrentIndex(0)

    def show_scan(self, scan: OpenScan) -> None:
        load_plot_library(self.session.jobs, self, partial(self._load_content, scan.row))

    def _load_content(self, row: ScanRow) -> None:
        from octdr_desktop.gui.viewer.trend_plot import TrendPlot

        if self.plot is None:
            self.plot = TrendPlot()
            self.plot.open_requested.connect(self.open_requested)
            self._layout.insertWidget(1, self.plot, 1)
        library = self.session.library
        self.session.jobs.submit(
            self, lambda: _TrendContent.from_series(EyeTimeSeries.load(library, row)), self._show_content
        )

    def _show_content(self, content: _TrendContent) -> None:
        steps = self._iter_content_steps(content)
        if self._stack.currentWidget() is self.placeholder:
            self.session.jobs.run_steps(self, steps)
        else:  # A visible plot must not be painted between the steps.
            for _ in steps:
                pass

    def _iter_content_steps(self, content: _TrendContent) -> Iterator[None]:
        scan, series = self.session.scan, content.series
        if scan is None or (key := (series, scan.row, scan.has_unsaved_changes)) == self._displayed_key:
            return
        self.series, self._chart, self._displayed_key = series, content.chart, None
        if self.plot is None or content.chart is None:
            count_text = "only one" if series.scans else "none"
            self.placeholder.set_message(
                "No trend yet", f"A trend needs two cube scans of this eye; the library has {count_text}."
            )
            self._stack.setCurrentWidget(self.placeholder)
            return
        yield from self.plot.iter_chart_steps(content.chart, self._update_metric_actions(), scan.row.scan_id)
        self.legend_label.setText(
            "The saved values are shown, without the unsaved changes."
            if scan.has_unsaved_changes
            else _format_legend(series.repeatability)
        )
        rules = format_change_rule(series.repeatability), format_mark_legend(series.repeatability)
        self.legend_label.setToolTip(to_rich_text(" ".join(rules)))
        self.legend_label.set_role("warning" if scan.has_unsaved_changes else "small")
        self.table.row_model.set_rows(content.rows)
        self._fit_table()
        self._select_scan(scan.row.scan_id)
        with QSignalBlocker(self.baseline_combo):
            self.baseline_combo.clear()
            self.baseline_combo.addItems([format_datetime(row.acquired) for row in series.scans])
            self.baseline_combo.setCurrentIndex(series.scans.index(series.baseline))
        yield
        self._displayed_key = key
        self._stack.setCurrentIndex(1)

    def _update_metric_actions(self) -> list[TrendMetric]:
        """Keep the last selected metric from being deselected, and return the selected ones."""
        metrics = [metric for metric, action in self.metric_actions.items() if action.isChecked()]
        for metric, action in self.metric_actions.items():
            action.setEnabled(metrics != [metric])
        return metrics

    def _draw_chart(self) -> None:
        metrics = self._update_metric_actions()
        if self.plot and self._chart and self.session.scan:
            self.plot.show_chart(self._chart, metrics, self.session.scan.row.scan_id)

    def _fit_table(self) -> None:
        max_row_count = max(int(self.height() * _TABLE_HEIGHT_FRACTION / _ROW_HEIGHT_PX), 3)
        rows_px = _ROW_HEIGHT_PX * min(len(self.series.scans), max_row_count)
        self.table.setFixedHeight(self.table.horizontalHeader().sizeHint().height() + rows_px)

    def _select_scan(self, scan_id: int) -> None:
        for index, trend_row in enumerate(self.table.row_model.rows):
            if trend_row.scan.scan_id == scan_id:
                self.table.selectRow(index)

    def _on_baseline_selected(self, index: int) -> None:
        baseline = self.series.scans[index]
        build_content = partial(_TrendContent.from_series, replace(self.series, baseline=baseline))
        self.session.jobs.submit(self, build_content, self._show_content)
        # Reload after the write, because a concurrent load may have read the previous baseline.
        self.session.jobs.submit_write(
            partial(save_baseline, self.session.library, baseline), lambda _: self.invalidate()
        )
