"""Runs the analysis of change over time for the Cohort page. It runs on a worker."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby

from octdr_desktop.cohort.longitudinal import (
    BaselineRule,
    LongitudinalDesign,
    ResponderRule,
    format_longitudinal_methods,
    parse_windows,
    run_longitudinal_study,
)
from octdr_desktop.cohort.statistics import ScanTable, StatisticsError
from octdr_desktop.cohort_report.longitudinal.charts import Chart, ChartKind, list_charts
from octdr_desktop.cohort_report.longitudinal.grids import GRID_CAPTION, GridSeries, list_grid_series
from octdr_desktop.cohort_report.longitudinal.saving import save_longitudinal_study
from octdr_desktop.cohort_report.longitudinal.tables import list_tables
from octdr_desktop.domain.parameters import Parameter
from octdr_desktop.gui.cohort.plot_data import PlotSet, SectorGrid
from octdr_desktop.gui.cohort.requests import AnalysisRequest, FigureTab, TableTab
from octdr_desktop.gui.cohort.results import CohortResults

_MAX_SUMMARY_ROW_COUNT = 16
_TABS_BY_CHART_KIND = {
    ChartKind.MEAN_CHANGE: FigureTab.MEAN_CHANGE,
    ChartKind.INDIVIDUAL_COURSES: FigureTab.COURSES,
}


@dataclass(frozen=True)
class ChartData:
    chart: Chart
    scans: ScanTable
    """The table to which each series' `source_rows` refer."""


def analyse_change(
    scans: ScanTable, request: AnalysisRequest, progress: Callable[[float], object]
) -> CohortResults:
    analysis = run_longitudinal_study(scans, _build_design(request), progress)
    overview, change_table, *response_tables = list_tables(analysis)
    source = analysis.courses.source
    figures = _group_charts(list_charts(analysis), source)
    if grid_loaders := {series.title: partial(_build_grids, series) for series in list_grid_series(analysis)}:
        figures[FigureTab.GRIDS] = [PlotSet("", GRID_CAPTION, grid_loaders)]
    is_short = len(overview.rows) <= _MAX_SUMMARY_ROW_COUNT
    result_tables = {
        TableTab.GROUP_BY_TIME: [] if is_short else [overview],
        TableTab.CHANGE: [change_table],
        TableTab.RESPONSE: response_tables,
    }
    return CohortResults(
        analysis=analysis,
        included_scans=source.select_rows(analysis.courses.exclusion_reasons == ""),
        summary=[overview] if is_short else [],
        notices=analysis.notices,
        methods=format_longitudinal_methods(analysis),
        tables={tab: tables for tab, tables in result_tables.items() if tables},
        figures=figures,
        name_parts=("change-over-time", *[scans.grouped_by] * (not request.pooled)),
        save=partial(save_longitudinal_study, analysis),
    )


def _build_design(request: AnalysisRequest) -> LongitudinalDesign:
    rules = tuple(ResponderRule.parse(text) for text in re.split("[,;]", request.responders) if text.strip())
    design = LongitudinalDesign(
        groups=() if request.pooled else request.groups,
        pooled=request.pooled,
        covariates=request.covariates,
        layers=request.layers,
        central_subfield=request.central_subfield,
        good_only=request.good_only,
        model=request.model,
        baseline=BaselineRule(request.baseline),
        windows=parse_windows(request.windows),
        responders=rules or LongitudinalDesign.responders,
    )
    if request.baseline_days:
        design = replace(
            design, baseline_days=_parse_number(request.baseline_days, int, Parameter.BASELINE_DAYS)
        )
    if request.dry_below_um:
        design = replace(
            design, dry_below_um=_parse_number(request.dry_below_um, float, Parameter.DRY_BELOW_UM)
        )
    return design


def _parse_number[T](text: str, parse: Callable[[str], T], parameter: Parameter) -> T:
    try:
        return parse(text)
    except ValueError as error:
        raise StatisticsError(f"{parameter} cannot be '{text}'", "Enter a number, such as 30") from error


def _group_charts(charts: Iterable[Chart], scans: ScanTable) -> dict[FigureTab, list[PlotSet]]:
    figures: dict[FigureTab, list[PlotSet]] = {}
    for (kind, caption), members in groupby(charts, lambda chart: (chart.kind, chart.caption)):
        plot_set = PlotSet(kind.value, caption, {c.title: partial(ChartData, c, scans) for c in members})
        figures.setdefault(_TABS_BY_CHART_KIND.get(kind, FigureTab.RESPONSE), []).append(plot_set)
    return figures


def _build_grids(series: GridSeries) -> list[SectorGrid]:
    grids = []
    for grid in series.grids:
        texts = {sector: series.formatter(value) for sector, value in grid.values.items()}
        descriptions = {
            sector: f"{series.title}\n{grid.title}\n{sector}: {text}" for sector, text in texts.items()
        }
        grids.append(SectorGrid(grid.title, grid.values, texts, descriptions, series.scale))
    return grids
