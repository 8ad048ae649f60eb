"""The options with which `octdr clinical` and `octdr analyze --clinical` read a clinical sheet."""

from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from octdr_desktop.cli.library.options import DATE_FORMATS
from octdr_desktop.readers import DateOrder

if TYPE_CHECKING:
    from octdr_desktop.library.clinical import SheetOptions

_AMBIGUITY_PANEL = "For ambiguous sheets"
FILE_PANEL = "Reading the sheet"
DEFAULT_WITHIN_DAYS = 7

SkipProblemsOption = Annotated[
    bool,
    typer.Option(
        "--skip-problems", help="Skip the patients whose rows have a problem.", rich_help_panel=FILE_PANEL
    ),
]
WithinDaysOption = Annotated[
    int,
    typer.Option(
        min=0,
        max=366,
        help="Fill a scan's missing data from a visit within this many days.",
        rich_help_panel=FILE_PANEL,
    ),
]
DateOrderOption = Annotated[
    DateOrder | None, typer.Option(help="How to read 3/4/2024.", rich_help_panel=_AMBIGUITY_PANEL)
]
AcuityOption = Annotated[
    Literal["logmar", "decimal", "letters"] | None,
    typer.Option(case_sensitive=False, help="What an acuity of 0.5 means.", rich_help_panel=_AMBIGUITY_PANEL),
]
EyeOption = Annotated[
    Literal["scanned", "both", "OD", "OS"] | None,
    typer.Option(case_sensitive=False, help="The eye of the findings.", rich_help_panel=_AMBIGUITY_PANEL),
]
UndatedOption = Annotated[
    Literal["first", "latest", "all"] | None,
    typer.Option(
        help="Which of a patient's visits an undated row describes.", rich_help_panel=_AMBIGUITY_PANEL
    ),
]
VisitDateOption = Annotated[
    datetime | None,
    typer.Option(formats=DATE_FORMATS, help="The day of the undated rows.", rich_help_panel=_AMBIGUITY_PANEL),
]
ColumnOption = Annotated[
    list[str] | None,
    typer.Option(help='How to read a column: "AV OD=decimal VA OD", "F=ignore".', rich_help_panel=FILE_PANEL),
]
KeepOption = Annotated[
    list[str] | None,
    typer.Option(
        help='Keep a column as an own variable: Arm, "Site=patient category", "F=visit as eGFR".',
        rich_help_panel=FILE_PANEL,
    ),
]
WorksheetOption = Annotated[
    str | None, typer.Option(help="The worksheet's name.", rich_help_panel=FILE_PANEL)
]
EncodingOption = Annotated[
    str | None,
    typer.Option(help="Of a CSV file, such as cp1250. Default: detected.", rich_help_panel=FILE_PANEL),
]


def build_sheet_options(
    *,
    date_order: DateOrder | None,
    acuity: str | None,
    eye: str | None,
    undated: str | None,
    visit_date: datetime | None,
    within_days: int,
    column: list[str] | None,
    keep: list[str] | None,
    worksheet: str | None,
    encoding: str | None,
) -> SheetOptions:
    from octdr_desktop.library import clinical as sheets

    if any("=" not in pair for pair in column or ()):
        raise typer.BadParameter('The format is "HEADING=MEANING".', param_hint="--column")
    if visit_date and visit_date > datetime.now():
        raise typer.BadParameter("The date is in the future.", param_hint="--visit-date")
    return sheets.SheetOptions(
        date_order=date_order,
        acuity=sheets.AcuityScale(acuity) if acuity else None,
        eye=sheets.EyeRule(eye) if eye else None,
        undated=sheets.UndatedRule(undated) if undated else None,
        visit_date=visit_date.date() if visit_date else None,
        within_days=within_days,
        columns=_split_pairs(column or []),
        keep=_split_pairs([text if "=" in text else f"{text}=" for text in keep or ()]),
        worksheet=worksheet,
        encoding=encoding,
    )


def _split_pairs(texts: list[str]) -> dict[str, str]:
    return {heading.strip(): value.strip() for heading, _, value in (text.rpartition("=") for text in texts)}
