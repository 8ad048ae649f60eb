"""Options and helpers that several commands share."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from octdr_desktop.domain import Eye
from octdr_desktop.domain.parameters import format_parameters_as_flags
from octdr_desktop.readers import DateOrder, SliceOrder

if TYPE_CHECKING:
    from octdr_desktop.dr_score.model import DrModel
    from octdr_desktop.segmentation import ModelBundle

_MISSING_METADATA_PANEL = "For exports with missing metadata"
EyeOption = Annotated[
    Eye | None, typer.Option(case_sensitive=False, help="The eye.", rich_help_panel=_MISSING_METADATA_PANEL)
]
AxialOption = Annotated[
    float | None, typer.Option(help="Micrometres per row.", rich_help_panel=_MISSING_METADATA_PANEL)
]
LateralOption = Annotated[
    float | None, typer.Option(help="Micrometres per A-scan.", rich_help_panel=_MISSING_METADATA_PANEL)
]
BscanOption = Annotated[
    float | None, typer.Option(help="Micrometres between B-scans.", rich_help_panel=_MISSING_METADATA_PANEL)
]
OrderOption = Annotated[
    SliceOrder | None, typer.Option(help="Order of the B-scans.", rich_help_panel=_MISSING_METADATA_PANEL)
]
DateOrderOption = Annotated[
    DateOrder | None, typer.Option(help="How to read 3-4-2024.", rich_help_panel=_MISSING_METADATA_PANEL)
]
OverrideSpacingOption = Annotated[
    bool, typer.Option("--override-spacing", help="Use the given spacings even if the export records others.")
]
ModelOption = Annotated[
    Path | None, typer.Option(help="A directory from `octdr train`, instead of the shipped model.")
]
DrModelOption = Annotated[
    Path | None, typer.Option(help="A directory from `octdr train dr`, instead of the shipped DR model.")
]
KeepLabelsOption = Annotated[
    list[str] | None,
    typer.Option(help="Share this own variable's categories instead of random codes; repeatable."),
]


def print_to_stderr(message: object) -> None:
    """Print an error or a progress message, with parameter references formatted as options."""
    print(format_parameters_as_flags(str(message)), file=sys.stderr)


def load_model_bundle(directory: Path | None) -> ModelBundle:
    """Load the segmentation model in `directory`, or the shipped one."""
    from octdr_desktop.segmentation import ModelBundle

    return ModelBundle.load() if directory is None else ModelBundle.load(directory)


def load_dr_model(directory: Path | None) -> DrModel:
    """Load the DR model in `directory`, or the shipped one."""
    from octdr_desktop.dr_score.model import DrModel

    return DrModel.load() if directory is None else DrModel.load(directory)
