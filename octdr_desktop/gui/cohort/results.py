"""`CohortResults`: any analysis, in the form in which the Cohort page shows and saves it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from octdr_desktop.cohort.statistics import ScanTable
from octdr_desktop.cohort_report.tables import ResultTable
from octdr_desktop.gui.cohort.plot_data import PlotSet
from octdr_desktop.gui.cohort.requests import FigureTab, TableTab


@dataclass(frozen=True, eq=False)
class CohortResults:
    analysis: object
    """The result of the same function that `octdr stats` calls."""
    included_scans: ScanTable
    summary: Sequence[ResultTable]
    notices: Sequence[str]
    methods: str
    tables: Mapping[TableTab, Sequence[ResultTable]]
    figures: Mapping[FigureTab, Sequence[PlotSet]]
    name_parts: Sequence[str]
    """Of the output directory's name."""
    save: Callable[..., list[Path]]
    """Takes the directory, the library and the paper, and the keyword `progress`."""
