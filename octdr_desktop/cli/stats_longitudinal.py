"""The options and the logic of `octdr stats --longitudinal`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from octdr_desktop.cli.terminal import show_progress_bar

if TYPE_CHECKING:
    from octdr_desktop.cohort.longitudinal import LongitudinalDesign
    from octdr_desktop.cohort.statistics import ScanTable
    from octdr_desktop.cohort_report.tables import ResultTable
    from octdr_desktop.library import Library
    from octdr_desktop.reports.paper import Paper

_PANEL = "Change over time"
_OWN_PARAMETERS = ("pooled", "baseline", "baseline_days", "windows", "responders", "dry_below_um")
_CROSS_SECTIONAL_PARAMETERS = ("visits", "trend")
_PROGRESS_STEP_COUNT, _ANALYSIS_STEP_COUNT = 100, 90

LongitudinalOption = Annotated[
    bool,
    typer.Option(
        "--longitudinal", help="Analyse change from baseline, in every group.", rich_help_panel=_PANEL
    ),
]
PooledOption = Annotated[
    bool, typer.Option("--pooled", help="Analyse all eyes as one group.", rich_help_panel=_PANEL)
]
BaselineOption = Annotated[
    Literal["first-scan", "first-treatment"],
    typer.Option(
        "--baseline", case_sensitive=False, help="The start of each eye's time.", rich_help_panel=_PANEL
    ),
]
BaselineDaysOption = Annotated[
    int | None,
    typer.Option(
        "--baseline-days",
        help="The longest time from the baseline scan to the first treatment. Default: 30.",
        rich_help_panel=_PANEL,
    ),
]
WindowsOption = Annotated[
    list[str] | None,
    typer.Option(
        "--windows",
        help="Target times, such as 30,90,180 or 4w,12w,52w:48-56. Default: derived from the visits.",
        rich_help_panel=_PANEL,
    ),
]
RespondersOption = Annotated[
    list[str] | None,
    typer.Option(
        "--responder",
        help=(
            "A fall in CST (20%, 50um) or a gain in acuity (15letters); repeatable. Default: 10% and "
            "5letters."
        ),
        rich_help_panel=_PANEL,
    ),
]
DryBelowOption = Annotated[
    float | None,
    typer.Option(
        "--dry-below-um",
        help="A centre is dry below this CST. Default: by the oedema status.",
        rich_help_panel=_PANEL,
    ),
]


def parse_longitudinal_design(context: typer.Context) -> LongitudinalDesign | None:
    """Return None without `--longitudinal`. Reject the options that would be ignored."""
    options = context.params
    for parameter in context.command.params:
        source = context.get_parameter_source(parameter.name or "")
        ignored_names = _CROSS_SECTIONAL_PARAMETERS if options["longitudinal"] else _OWN_PARAMETERS
        if parameter.name in ignored_names and source and source.name == "COMMANDLINE":
            message = (
                "It does not apply to --longitudinal."
                if options["longitudinal"]
                else "It needs --longitudinal."
            )
            raise typer.BadParameter(message, param_hint=parameter.opts[0])
    if not options["longitudinal"]:
        return None
    if options["pooled"] and (options["groups"] or options["group_column"] or options["all_groups"]):
        raise typer.BadParameter("It cannot be combined with a choice of groups.", param_hint="--pooled")
    from octdr_desktop.cohort.longitudinal import (
        BaselineRule,
        LongitudinalDesign,
        ResponderRule,
        parse_windows,
    )

    baseline, baseline_days = BaselineRule(options["baseline"]), options["baseline_days"]
    if baseline_days is not None and baseline is not BaselineRule.FIRST_TREATMENT:
        raise typer.BadParameter("It needs --baseline first-treatment.", param_hint="--baseline-days")
    return LongitudinalDesign(
        groups=tuple(options["groups"] or ()),
        pooled=options["pooled"],
        covariates=tuple(name for name in options["covariates"] or () if name != "none"),
        layers=tuple(options["layers"] or ()),
        central_subfield=options["central_subfield"],
        good_only=options["good_only"],
        model=options["model"],
        baseline=baseline,
        baseline_days=LongitudinalDesign.baseline_days if baseline_days is None else baseline_days,
        windows=parse_windows(",".join(options["windows"] or ())),
        responders=tuple(map(ResponderRule.parse, options["responders"] or ()))
        or LongitudinalDesign.responders,
        dry_below_um=options["dry_below_um"],
    )


def run_longitudinal_command(
    scans: ScanTable,
    design: LongitudinalDesign,
    output_directory: Path,
    library: Library | None,
    paper: Paper,
    figures: bool,
) -> tuple[list[ResultTable], tuple[str, ...], list[Path]]:
    """Analyse and save. Return the tables and notices to print, and the written paths."""
    from octdr_desktop.cohort.longitudinal import run_longitudinal_study
    from octdr_desktop.cohort_report.longitudinal import tables
    from octdr_desktop.cohort_report.longitudinal.saving import save_longitudinal_study

    with show_progress_bar("Change over time") as update_progress:

        def report_analysis(fraction: float) -> None:
            update_progress(round(fraction * _ANALYSIS_STEP_COUNT), _PROGRESS_STEP_COUNT, "Fitting")

        def report_figures(fraction: float) -> None:
            step = _ANALYSIS_STEP_COUNT + round(fraction * (_PROGRESS_STEP_COUNT - _ANALYSIS_STEP_COUNT))
            update_progress(step, _PROGRESS_STEP_COUNT, "Drawing")

        analysis = run_longitudinal_study(scans, design, report_analysis)
        written_paths = save_longitudinal_study(
            analysis, output_directory, library, paper, figures, report_figures
        )
    printed_tables = [
        tables.build_overview_table(analysis),
        tables.build_change_table(analysis, analysis.results[:1]),
        *tables.list_endpoint_tables(analysis),
    ]
    return printed_tables, analysis.notices, written_paths
