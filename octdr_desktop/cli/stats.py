"""`octdr stats` and `octdr evaluate statistics`."""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from octdr_desktop.cli import stats_longitudinal
from octdr_desktop.cli.common import print_to_stderr
from octdr_desktop.cli.group_arguments import GroupsCommand
from octdr_desktop.cli.library.filters import WhereFilter
from octdr_desktop.cli.library.options import LibraryOption, open_library, warn_of_outdated_results
from octdr_desktop.cli.stats_repeatability import (
    AgreementOption,
    RepeatabilityOption,
    SecondTableOption,
    TreatmentDaysOption,
    parse_repeatability_design,
    run_repeatability_command,
)
from octdr_desktop.cli.terminal import print_table, strip_control_characters
from octdr_desktop.reports.paper import Paper

if TYPE_CHECKING:
    from collections.abc import Sequence

    from octdr_desktop.cohort.statistics import Design
    from octdr_desktop.cohort_report.tables import ResultTable

commands = typer.Typer()
_DESIGN_PANEL, _TABLE_PANEL = "Analysis design", "Input table"
_DEFAULT_GROUPS = ("NPDR", "PDR")

OutputOption = Annotated[Path, typer.Option("--out", help="The directory for the results.")]
GroupsOption = Annotated[
    tuple[str, str], typer.Option(metavar="A B", help="The two groups. Differences are B minus A.")
]
GroupColumnOption = Annotated[
    str | None, typer.Option("--by", help="The group column; by default the diagnosis.")
]
CovariatesOption = Annotated[
    list[str] | None,
    typer.Option(
        "--adjust",
        help="age, sex, diabetes_years, an own variable, or none; repeatable. Default: the first three.",
        rich_help_panel=_DESIGN_PANEL,
    ),
]
LayersOption = Annotated[
    list[str] | None,
    typer.Option("--layer", help="Only this layer or lesion; repeatable.", rich_help_panel=_DESIGN_PANEL),
]
CentralSubfieldOption = Annotated[
    bool,
    typer.Option(
        "--central-subfield",
        help="Also test the central subfield of single layers.",
        rich_help_panel=_DESIGN_PANEL,
    ),
]
GoodOnlyOption = Annotated[
    bool,
    typer.Option(
        "--good-only", help="Exclude scans whose quality is caution.", rich_help_panel=_DESIGN_PANEL
    ),
]
VisitsOption = Annotated[
    Literal["first", "last", "mean"],
    typer.Option(
        "--visits",
        case_sensitive=False,
        help="Use each eye's first or last usable scan, or the mean of all.",
        rich_help_panel=_DESIGN_PANEL,
    ),
]
WorksheetOption = Annotated[
    str | None, typer.Option(help="The worksheet's name.", rich_help_panel=_TABLE_PANEL)
]
EncodingOption = Annotated[
    str | None, typer.Option(help="Of a CSV file. Default: detected.", rich_help_panel=_TABLE_PANEL)
]
PaperOption = Annotated[Paper, typer.Option(case_sensitive=False)]


@commands.command("stats", cls=GroupsCommand)
def compare_groups(
    context: typer.Context,
    output_directory: OutputOption,
    table: Annotated[
        Path | None, typer.Argument(help="A sector table, wide or long. Default: the library.")
    ] = None,
    groups: Annotated[
        list[str] | None,
        typer.Option(
            metavar="A B ...",
            help="The groups. Differences are B minus A. Default: NPDR and PDR, or all groups of --by.",
        ),
    ] = None,
    all_groups: Annotated[bool, typer.Option("--all-groups", help="Compare every group.")] = False,
    trend: Annotated[
        bool,
        typer.Option(
            "--trend", help="Test for a trend in the order of the groups. Automatic for grades of DR."
        ),
    ] = False,
    group_column: GroupColumnOption = None,
    covariates: CovariatesOption = None,
    layers: LayersOption = None,
    central_subfield: CentralSubfieldOption = False,
    good_only: GoodOnlyOption = False,
    visits: VisitsOption = "first",
    model: Annotated[
        str | None,
        typer.Option(help="Only scans with this model's result.", rich_help_panel=_DESIGN_PANEL),
    ] = None,
    where: WhereFilter = None,
    categorical: Annotated[
        list[str] | None,
        typer.Option(
            help="An own variable whose numbers are codes; repeatable.", rich_help_panel=_DESIGN_PANEL
        ),
    ] = None,
    longitudinal: stats_longitudinal.LongitudinalOption = False,
    pooled: stats_longitudinal.PooledOption = False,
    baseline: stats_longitudinal.BaselineOption = "first-scan",
    baseline_days: stats_longitudinal.BaselineDaysOption = None,
    windows: stats_longitudinal.WindowsOption = None,
    responders: stats_longitudinal.RespondersOption = None,
    dry_below_um: stats_longitudinal.DryBelowOption = None,
    repeatability: RepeatabilityOption = False,
    agreement: AgreementOption = None,
    second_table: SecondTableOption = None,
    treatment_days: TreatmentDaysOption = False,
    figures: Annotated[bool, typer.Option(help="Write the PDF and the SVG files.")] = True,
    paper: PaperOption = Paper.A4,
    worksheet: WorksheetOption = None,
    encoding: EncodingOption = None,
    library_directory: LibraryOption = None,
) -> None:
    """Compare groups in every layer and sector, and correlate each measurement with acuity."""
    if table and library_directory:
        raise typer.BadParameter("Specify a table or a library, not both.", param_hint="--library")
    if groups and all_groups:
        raise typer.BadParameter("Specify --groups or --all-groups, not both.", param_hint="--all-groups")
    from octdr_desktop.cohort.statistics import (
        filter_scans,
        read_library,
        read_table,
        run_study,
        treat_as_categories,
    )
    from octdr_desktop.cohort.statistics.groups import choose_default_groups
    from octdr_desktop.cohort_report import tables
    from octdr_desktop.cohort_report.saving import save_study

    repeatability_design = parse_repeatability_design(context)
    longitudinal_design = stats_longitudinal.parse_longitudinal_design(context)
    design = _build_design(groups or (), covariates, layers, central_subfield, good_only, visits, model)
    with nullcontext() if table else open_library(library_directory) as library:
        if table:
            scans = read_table(table, group_column, worksheet=worksheet, encoding=encoding)
        else:
            assert library is not None
            warn_of_outdated_results(library)
            scans = read_library(library, group_column)
        scans = filter_scans(treat_as_categories(scans, categorical or ()), where or ())
        if longitudinal_design:
            _print_results(
                *stats_longitudinal.run_longitudinal_command(
                    scans, longitudinal_design, output_directory, library, paper, figures
                )
            )
            return
        if repeatability_design:
            second = (
                read_table(second_table, worksheet=worksheet, encoding=encoding) if second_table else None
            )
            _print_results(
                *run_repeatability_command(
                    scans, second, repeatability_design, output_directory, library, paper, figures
                )
            )
            return
        if not (groups or all_groups):
            design = replace(design, groups=choose_default_groups(scans))
        analysis = run_study(scans, replace(design, trend=trend))
        written_paths = save_study(analysis, output_directory, library, paper, figures)
    _print_results(
        [tables.build_demographics_table(analysis), tables.build_overview_table(analysis)],
        analysis.notices,
        written_paths,
    )


def evaluate_statistics(
    output_directory: OutputOption,
    predicted: Annotated[
        Path | None, typer.Option(help="A sector table from a model's segmentations.")
    ] = None,
    corrected: Annotated[
        Path | None, typer.Option(help="The same scans, corrected. With no tables, the library is used.")
    ] = None,
    groups: GroupsOption = _DEFAULT_GROUPS,
    group_column: GroupColumnOption = None,
    covariates: CovariatesOption = None,
    layers: LayersOption = None,
    central_subfield: CentralSubfieldOption = False,
    good_only: GoodOnlyOption = False,
    visits: VisitsOption = "first",
    model: Annotated[
        str | None,
        typer.Option(help="Take the library's predictions from this model version."),
    ] = None,
    paper: PaperOption = Paper.A4,
    worksheet: WorksheetOption = None,
    encoding: EncodingOption = None,
    library_directory: LibraryOption = None,
) -> None:
    """Check whether predicted and corrected segmentations lead to the same conclusions."""
    if bool(predicted) != bool(corrected) or (predicted and (library_directory or model)):
        raise typer.BadParameter("Specify both --predicted and --corrected, or else --library and --model.")
    from octdr_desktop.cohort.statistics import compare_segmentations, read_corrections, read_table
    from octdr_desktop.cohort_report import tables
    from octdr_desktop.cohort_report.saving import save_comparison

    design = _build_design(groups, covariates, layers, central_subfield, good_only, visits)
    with nullcontext() if predicted else open_library(library_directory) as library:
        if predicted and corrected:
            predicted_scans = read_table(predicted, worksheet=worksheet, encoding=encoding)
            corrected_scans = read_table(corrected, group_column, worksheet=worksheet, encoding=encoding)
        else:
            assert library is not None
            predicted_scans, corrected_scans = read_corrections(library, group_column, model)
        comparison = compare_segmentations(predicted_scans, corrected_scans, design)
        written_paths = save_comparison(comparison, output_directory, library, paper)
    _print_results([tables.build_agreement_table(comparison)], comparison.notices, written_paths)


def _build_design(
    groups: Sequence[str],
    covariate_options: list[str] | None,
    layers: list[str] | None,
    central_subfield: bool,
    good_only: bool,
    visits: str,
    model: str | None = None,
) -> Design:
    from octdr_desktop.cohort.statistics import Design, VisitRule

    covariates = tuple(name for name in covariate_options or Design.covariates if name != "none")
    return Design(
        tuple(groups), covariates, tuple(layers or ()), central_subfield, good_only, model, VisitRule(visits)
    )


def _print_results(tables: Sequence[ResultTable], notices: Sequence[str], written_paths: list[Path]) -> None:
    for table in tables:
        print(f"{table.title}. {table.caption}")
        print_table(table.header, table.rows)
        print()
    for notice in notices:
        print_to_stderr(f"Notice: {strip_control_characters(notice)}")
    print_to_stderr(f"Wrote {len(written_paths)} files to {written_paths[0].parent}.")
