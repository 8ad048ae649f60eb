"""`octdr analyze`: analyses exports without a library."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from octdr_desktop.cli import common
from octdr_desktop.cli.library import sheet_options as sheets
from octdr_desktop.measurement import GridCentre, ThicknessMethod
from octdr_desktop.study import Options, analyse_study
from octdr_desktop.study.batch import analyse_sequentially
from octdr_desktop.study.outputs import JsonRecord
from octdr_desktop.study.tasks import TaskResult
from octdr_desktop.util.text import format_count, format_ranges

commands = typer.Typer()
_BATCH_PANEL = "Large studies"


@commands.command("analyze")
def analyze_exports(
    paths: Annotated[list[Path], typer.Argument(help="Exports, or directories of them.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print an array with one object per scan.")] = False,
    output_directory: Annotated[
        Path | None, typer.Option("--out", help="Also write results, surfaces and images to this directory.")
    ] = None,
    grid_centre: Annotated[GridCentre, typer.Option(help="The centre of the ETDRS grid.")] = GridCentre.FOVEA,
    thickness: Annotated[
        ThicknessMethod, typer.Option(help="How layer thickness is measured.")
    ] = ThicknessMethod.NEAREST,
    model: common.ModelOption = None,
    dr_model: common.DrModelOption = None,
    eye: common.EyeOption = None,
    axial_um: common.AxialOption = None,
    lateral_um: common.LateralOption = None,
    bscan_um: common.BscanOption = None,
    order: common.OrderOption = None,
    date_order: common.DateOrderOption = None,
    override_spacing: common.OverrideSpacingOption = False,
    nifti: Annotated[
        bool, typer.Option("--nifti", help="Also write the scan, labels and surfaces to --out as NIfTI.")
    ] = False,
    table: Annotated[
        Path | None,
        typer.Option(
            help="Write one CSV sector table. Repeat the command to resume.", rich_help_panel=_BATCH_PANEL
        ),
    ] = None,
    key: Annotated[
        Path | None,
        typer.Option(
            help="Make all output pseudonymous with this study's key, a CSV file that is created if it is "
            "missing. Never share it.",
            rich_help_panel=_BATCH_PANEL,
        ),
    ] = None,
    keep_labels: common.KeepLabelsOption = None,
    workers: Annotated[
        int | None,
        typer.Option(
            min=1, help="Worker processes; by default one per core, up to 16.", rich_help_panel=_BATCH_PANEL
        ),
    ] = None,
    scheduler: Annotated[
        str | None,
        typer.Option(help="Run on the Dask cluster at this address.", rich_help_panel=_BATCH_PANEL),
    ] = None,
    clinical: Annotated[
        Path | None,
        typer.Option(
            help="Join this clinical sheet, with all its columns, to --table.", rich_help_panel=_BATCH_PANEL
        ),
    ] = None,
    skip_problems: sheets.SkipProblemsOption = False,
    keep: sheets.KeepOption = None,
    column: sheets.ColumnOption = None,
    within_days: sheets.WithinDaysOption = sheets.DEFAULT_WITHIN_DAYS,
    worksheet: sheets.WorksheetOption = None,
    encoding: sheets.EncodingOption = None,
    sheet_date_order: sheets.DateOrderOption = None,
    sheet_eye: sheets.EyeOption = None,
    acuity: sheets.AcuityOption = None,
    undated: sheets.UndatedOption = None,
    visit_date: sheets.VisitDateOption = None,
) -> None:
    """Segment and measure scans without storing them."""
    if nifti and not output_directory:
        raise typer.BadParameter("give --out as well", param_hint="--nifti")
    if not table and (workers or scheduler):
        raise typer.BadParameter("give --table as well", param_hint="--workers" if workers else "--scheduler")
    if (key or clinical) and not table:
        raise typer.BadParameter("give --table as well", param_hint="--key" if key else "--clinical")
    if keep_labels and not (key and clinical):
        raise typer.BadParameter("give --key and --clinical as well", param_hint="--keep-labels")
    sheet_options = None
    if clinical:
        sheet_options = sheets.build_sheet_options(
            date_order=sheet_date_order,
            acuity=acuity,
            eye=sheet_eye,
            undated=undated,
            visit_date=visit_date,
            within_days=within_days,
            column=column,
            keep=keep,
            worksheet=worksheet,
            encoding=encoding,
        )
        sheet_options = replace(sheet_options, keep_all=True)
    elif within_days != sheets.DEFAULT_WITHIN_DAYS or any(
        (
            skip_problems,
            keep,
            column,
            worksheet,
            encoding,
            sheet_date_order,
            sheet_eye,
            acuity,
            undated,
            visit_date,
        )
    ):
        raise typer.BadParameter("give it with the options for a sheet", param_hint="--clinical")
    if scheduler:
        from octdr_desktop.diagnostics import require_extra

        require_extra("cluster", "distributed")
    options = Options(
        grid_centre=grid_centre,
        thickness=thickness,
        model=model,
        dr_model=dr_model,
        eye=eye,
        axial_um=axial_um,
        lateral_um=lateral_um,
        bscan_um=bscan_um,
        order=order,
        date_order=date_order,
        override_spacing=override_spacing,
    )
    records: list[JsonRecord] = []

    def emit_result(result: TaskResult) -> None:
        if as_json and result.record:
            records.append(json.loads(result.record))
        else:
            print(result.text_report)

    if table:
        batch = analyse_study(
            paths,
            table,
            options,
            out=output_directory,
            nifti=nifti,
            key=key,
            keep_labels=keep_labels or (),
            clinical=clinical,
            sheet_options=sheet_options,
            skip_problems=skip_problems,
            workers=workers,
            scheduler=scheduler,
            report=common.print_to_stderr,
            on_record=records.append if as_json else None,
        )
        written = format_count(batch.analysed + batch.reused, "scan")
        if failure_count := len(batch.failures):
            written += f", and {format_count(failure_count, 'failed export')} with the cause,"
        common.print_to_stderr(f"Wrote {written} to {table}.")
        if batch.unmatched_rows:
            common.print_to_stderr(
                f"Rows of {clinical} that match no scan: {format_ranges(batch.unmatched_rows)}."
            )
    else:
        from octdr_desktop.cli.text_report import format_text_report

        failure_count = analyse_sequentially(
            paths,
            options,
            output_directory=output_directory,
            includes_nifti=nifti,
            report=common.print_to_stderr,
            on_success=emit_result,
            format_text=None if as_json else format_text_report,
        )
    if as_json:
        print(json.dumps(records, indent=1, allow_nan=False))
    if failure_count:
        raise typer.Exit(1)
