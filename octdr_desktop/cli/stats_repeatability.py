"""The options and the logic of `octdr stats --repeatability` and `--agreement`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

if TYPE_CHECKING:
    from octdr_desktop.cohort.repeatability import RepeatabilityDesign
    from octdr_desktop.cohort.statistics import ScanTable
    from octdr_desktop.cohort_report.tables import ResultTable
    from octdr_desktop.library import Library
    from octdr_desktop.reports.paper import Paper

_PANEL = "Repeatability and agreement"
_GROUP_PARAMETERS = (
    "groups",
    "all_groups",
    "trend",
    "trend",
    "group_column",
    "covariates",
    "visits",
    "longitudinal",
)

RepeatabilityOption = Annotated[
    bool,
    typer.Option(
        "--repeatability", help="Estimate the repeatability of same-day scans.", rich_help_panel=_PANEL
    ),
]
AgreementOption = Annotated[
    Literal["instruments", "models"] | None,
    typer.Option(
        "--agreement",
        case_sensitive=False,
        help="Estimate the agreement between instruments, or between segmentation models.",
        rich_help_panel=_PANEL,
    ),
]
SecondTableOption = Annotated[
    Path | None,
    typer.Option("--second-table", help="The other instrument's or model's table.", rich_help_panel=_PANEL),
]
TreatmentDaysOption = Annotated[
    bool,
    typer.Option(
        "--treatment-days",
        help="Also use days on which the eye was treated; all scans must precede the treatment.",
        rich_help_panel=_PANEL,
    ),
]


def parse_repeatability_design(context: typer.Context) -> RepeatabilityDesign | None:
    """Return None unless the options of `stats` select this analysis. Reject those that it would ignore."""
    options = context.params
    if options["repeatability"] and options["agreement"]:
        raise typer.BadParameter("Specify --repeatability or --agreement, not both.")
    if options["second_table"] and not (options["agreement"] and options["table"]):
        raise typer.BadParameter("It needs --agreement and a first table.", param_hint="--second-table")
    if not (options["repeatability"] or options["agreement"]):
        if options["treatment_days"]:
            raise typer.BadParameter(
                "It needs --repeatability or --agreement.", param_hint="--treatment-days"
            )
        return None
    for parameter in context.command.params:
        source = context.get_parameter_source(parameter.name or "")
        if parameter.name in _GROUP_PARAMETERS and source and source.name == "COMMANDLINE":
            raise typer.BadParameter(
                "It does not apply to --repeatability or --agreement.", param_hint=parameter.opts[0]
            )
    from octdr_desktop.cohort.repeatability import Comparison, RepeatabilityDesign

    return RepeatabilityDesign(
        Comparison(options["agreement"] or Comparison.REPEATS),
        tuple(options["layers"] or ()),
        options["central_subfield"],
        options["good_only"],
        options["model"],
        options["treatment_days"],
    )


def run_repeatability_command(
    scans: ScanTable,
    second_scans: ScanTable | None,
    design: RepeatabilityDesign,
    output_directory: Path,
    library: Library | None,
    paper: Paper,
    figures: bool,
) -> tuple[list[ResultTable], tuple[str, ...], list[Path]]:
    """Analyse and save. Return the tables and notices to print, and the written paths."""
    from octdr_desktop.cohort.repeatability import concatenate_tables, run_repeatability
    from octdr_desktop.cohort_report.repeatability_saving import save_repeatability
    from octdr_desktop.cohort_report.repeatability_tables import build_overview_tables

    if second_scans is not None:
        scans = concatenate_tables(scans, second_scans, design.comparison)
    analysis = run_repeatability(scans, design, library)
    written_paths = save_repeatability(analysis, output_directory, library, paper, figures)
    return build_overview_tables(analysis), analysis.notices, written_paths
