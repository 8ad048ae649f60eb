"""The Cohort page's tabs, which depend on the analysis."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QTabWidget, QWidget

from octdr_desktop.gui.cohort.plot_views import CohortPlotView
from octdr_desktop.gui.cohort.requests import FigureTab, TableTab
from octdr_desktop.gui.cohort.summary_view import CohortSummaryView
from octdr_desktop.gui.cohort.table_view import CohortTableView
from octdr_desktop.gui.jobs import JobRunner
from octdr_desktop.util.text import format_count

if TYPE_CHECKING:
    from octdr_desktop.gui.cohort.results import CohortResults


class ResultTabs(QTabWidget):
    open_requested = Signal(int)

    def __init__(self, jobs: JobRunner) -> None:
        super().__init__()
        self._jobs = jobs
        self.summary = CohortSummaryView()
        self.tables: dict[str, CohortTableView] = {}
        """The views of the current results by title, like `figures`."""
        self.figures: dict[str, CohortPlotView] = {}
        self.addTab(self.summary, "Summary")

    def iter_display_steps(self, results: CohortResults) -> Iterator[None]:
        """Keep the view, and so the selections, of each tab that the previous results also had."""
        titles = [tab for tab in (*TableTab, *FigureTab) if tab in results.tables or tab in results.figures]
        for views in (self.tables, self.figures):
            for title in views.keys() - titles:
                self._remove_view(views.pop(title))
        notices = results.notices
        yield
        self.summary.show_summary(results.summary, notices, results.methods)
        self.setTabText(0, f"Summary ({format_count(len(notices), 'notice')})" if notices else "Summary")
        for index, tab in enumerate(titles, 1):
            yield
            view: QWidget
            if isinstance(tab, TableTab):
                view = self.tables[tab] = self.tables.get(tab) or CohortTableView()
                self.tables[tab].show_tables(results.tables[tab])
            else:
                view = self.figures[tab] = self.figures.get(tab) or self._create_plot_view(tab)
                self.figures[tab].show_plots(results.figures[tab])
            if self.indexOf(view) < 0:
                self.insertTab(index, view, tab)
        yield

    def _remove_view(self, view: QWidget) -> None:
        if view is self.currentWidget():
            self.setCurrentIndex(0)
        self._jobs.cancel(view)
        self.removeTab(self.indexOf(view))
        view.deleteLater()

    def _create_plot_view(self, tab: FigureTab) -> CohortPlotView:
        view = CohortPlotView(self._jobs, tab)
        view.open_requested.connect(self.open_requested)
        return view
