"""The Cohort page's plot tabs. A tab imports pyqtgraph, and draws, only once it is visible."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from octdr_desktop.gui.cohort.fields import ResultSelector
from octdr_desktop.gui.cohort.requests import FigureTab
from octdr_desktop.gui.cohort.steps import run_in_steps
from octdr_desktop.gui.jobs import JobRunner
from octdr_desktop.gui.viewer.plots.loading import load_plot_library
from octdr_desktop.gui.widgets import messages
from octdr_desktop.gui.widgets.basic import (
    ElidedLabel,
    Placeholder,
    PlainLabel,
    create_hbox,
    create_stacked_layout,
    create_vbox,
)

if TYPE_CHECKING:
    from octdr_desktop.gui.cohort.canvas import CohortPlot
    from octdr_desktop.gui.cohort.plot_data import PlotSet


class CohortPlotView(QWidget):
    """The plot that the user selects, with the caption of its saved figure."""

    open_requested = Signal(int)

    def __init__(self, jobs: JobRunner, tab: FigureTab) -> None:
        super().__init__()
        self._jobs, self._tab = jobs, tab
        self.plot: CohortPlot[Any] | None = None
        self._plot_sets: Sequence[PlotSet] = ()
        self._is_stale = False
        self.set_selector = ResultSelector("The comparison to plot")
        self.plot_selector = ResultSelector("The measurement to plot")
        self.placeholder, self.caption = Placeholder(), PlainLabel(role="small", wrap=True)
        self._stack = create_stacked_layout(self, self.placeholder)
        gestures = ElidedLabel("Wheel: zoom  ·  drag: pan  ·  double-click: reset", "small")
        header = create_hbox(self.set_selector, self.plot_selector, None, gestures)
        layout = create_vbox(header, self._stack, self.caption, margin=8)
        layout.setStretch(1, 1)
        self.setLayout(layout)
        self.set_selector.currentIndexChanged.connect(self._show_plot_set)
        self.plot_selector.currentIndexChanged.connect(self._load_plot)

    def show_plots(self, plot_sets: Sequence[PlotSet]) -> None:
        self._plot_sets, self._is_stale = [plot_set for plot_set in plot_sets if plot_set.loaders], True
        self._jobs.cancel(self)
        self._show_placeholder("", "Drawing…")
        for selector in (self.set_selector, self.plot_selector):
            selector.setEnabled(False)
        self._update_if_visible()

    def showEvent(self, _: QShowEvent) -> None:
        self._update_if_visible()

    def _update_if_visible(self) -> None:
        if self._is_stale and self.isVisible():
            load_plot_library(self._jobs, self, self._update_selectors)

    def _update_selectors(self) -> None:
        self._is_stale = False
        self.set_selector.set_labels([plot_set.title for plot_set in self._plot_sets])
        self.set_selector.setVisible(len(self._plot_sets) > 1)
        self._show_plot_set()

    def _show_plot_set(self) -> None:
        plot_set = self._plot_sets[self.set_selector.currentIndex()] if self._plot_sets else None
        self.caption.setText(plot_set.caption if plot_set else "")
        self.plot_selector.set_labels(list(plot_set.loaders) if plot_set else [])
        if plot_set:
            self._show_placeholder("", "Drawing…")
            self._load_plot()
        else:
            self._show_placeholder("No figure", "See the notices on the Summary tab.")

    def _load_plot(self) -> None:
        loaders = self._plot_sets[self.set_selector.currentIndex()].loaders
        self._jobs.submit(
            self,
            list(loaders.values())[self.plot_selector.currentIndex()],
            lambda data: run_in_steps(self._jobs, self, self._iter_drawing_steps(data)),
            lambda error: self._show_placeholder("No figure", messages.format_error(error)),
        )

    def _iter_drawing_steps(self, data: object) -> Iterator[None]:
        if self.plot is None:
            self.plot = _create_plot(self._tab)
            self.plot.open_requested.connect(self.open_requested)
            self._stack.addWidget(self.plot)
            self.plot.resize(self.placeholder.size())
            yield
        self.plot.show_data(data)
        yield
        self._stack.setCurrentWidget(self.plot)

    def _show_placeholder(self, title: str, text: str) -> None:
        self.placeholder.set_message(title, text)
        self._stack.setCurrentWidget(self.placeholder)


def _create_plot(tab: FigureTab) -> CohortPlot[Any]:
    match tab:
        case FigureTab.BOX_PLOTS:
            from octdr_desktop.gui.cohort.box_plot import BoxPlot

            return BoxPlot(tab)
        case FigureTab.GRIDS:
            from octdr_desktop.gui.cohort.grid_plot import GridPlot

            return GridPlot(tab)
        case FigureTab.MATCHED_PAIRS:
            from octdr_desktop.gui.cohort.pair_plot import PairPlot

            return PairPlot(tab)
        case FigureTab.BLAND_ALTMAN:
            from octdr_desktop.gui.cohort.agreement_plot import AgreementPlot

            return AgreementPlot(tab)
        case _:
            from octdr_desktop.gui.cohort.chart_plot import ChartPlot

            return ChartPlot(tab)
