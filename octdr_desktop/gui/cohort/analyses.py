"""Runs the requested analysis, and prepares everything that the Cohort page shows. It runs on a worker."""

from collections.abc import Callable
from functools import partial

from octdr_desktop.cohort.repeatability import (
    Comparison,
    RepeatabilityDesign,
    concatenate_tables,
    format_repeatability_methods,
    run_repeatability,
)
from octdr_desktop.cohort.statistics import (
    Design,
    ScanTable,
    VisitRule,
    format_methods,
    read_table,
    run_study,
    treat_as_categories,
)
from octdr_desktop.cohort_report import repeatability_tables, tables
from octdr_desktop.cohort_report.group_tables import build_group_tables
from octdr_desktop.cohort_report.repeatability_saving import save_repeatability
from octdr_desktop.cohort_report.saving import save_study
from octdr_desktop.gui.cohort import plot_data
from octdr_desktop.gui.cohort.requests import AnalysisKind, AnalysisRequest, FigureTab, TableTab
from octdr_desktop.gui.cohort.results import CohortResults
from octdr_desktop.library import Library

_EMPHASIS = "Amber"


def compute_results(
    scans: ScanTable, request: AnalysisRequest, library: Library | None, progress: Callable[[float], object]
) -> CohortResults:
    """`library` is the source of `scans`, if any."""
    if request.kind is AnalysisKind.REPEATABILITY:
        return _estimate_repeatability(scans, request, library, progress)
    scans = treat_as_categories(scans, request.categorical)
    if request.kind is AnalysisKind.LONGITUDINAL:
        from octdr_desktop.gui.cohort.change_analysis import analyse_change

        return analyse_change(scans, request, progress)
    return _compare_groups(scans, request, library, progress)


def _compare_groups(
    scans: ScanTable, request: AnalysisRequest, library: Library | None, progress: Callable[[float], object]
) -> CohortResults:
    design = Design(
        groups=request.groups,
        covariates=request.covariates,
        layers=request.layers,
        central_subfield=request.central_subfield,
        good_only=request.good_only,
        model=request.model,
        visits=VisitRule(request.visits),
        trend=request.trend,
    )
    study = run_study(scans, design, progress)
    figures = {
        FigureTab.BOX_PLOTS: plot_data.list_box_plots(study),
        FigureTab.GRIDS: plot_data.list_effect_grids(study),
    }
    if study.has_several_groups:
        tabs = TableTab.OVERALL, TableTab.PAIRS, TableTab.TREND
        result_tables = dict(zip(tabs, build_group_tables(study, _EMPHASIS), strict=False))
    else:
        result_tables = {TableTab.DIFFERENCES: tables.build_effects_table(study, _EMPHASIS)}
        figures[FigureTab.MATCHED_PAIRS] = plot_data.list_pair_plots(study, library)
    result_tables[TableTab.ACUITY] = tables.build_correlation_interval_table(study, _EMPHASIS)
    return CohortResults(
        analysis=study,
        included_scans=study.cohort.scans,
        summary=(tables.build_demographics_table(study), tables.build_overview_table(study)),
        notices=study.notices,
        methods=format_methods(study),
        tables={tab: [table] for tab, table in result_tables.items()},
        figures=figures,
        name_parts=("statistics", *([scans.grouped_by] if study.has_several_groups else study.groups)),
        save=partial(save_study, study),
    )


def _estimate_repeatability(
    scans: ScanTable, request: AnalysisRequest, library: Library | None, progress: Callable[[float], object]
) -> CohortResults:
    design = RepeatabilityDesign(
        comparison=Comparison(request.comparison),
        layers=request.layers,
        central_subfield=request.central_subfield,
        good_only=request.good_only,
        model=request.model,
        treatment_days=request.treatment_days,
    )
    if request.second_table:
        scans = concatenate_tables(scans, read_table(request.second_table), design.comparison)
    analysis = run_repeatability(scans, design, library, progress)
    strata = [repeatability_tables.build_stratum_table(analysis, stratum) for stratum in analysis.strata]
    return CohortResults(
        analysis=analysis,
        included_scans=analysis.sets.included,
        summary=repeatability_tables.build_overview_tables(analysis)[:1],
        notices=analysis.notices,
        methods=format_repeatability_methods(analysis),
        tables={TableTab.ESTIMATES: strata},
        figures={FigureTab.BLAND_ALTMAN: plot_data.list_agreement_plots(analysis)},
        name_parts=(design.comparison.label.lower(),),
        save=partial(save_repeatability, analysis),
    )
