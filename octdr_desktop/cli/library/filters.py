"""The options by which `octdr export`, `share`, `nifti` and `maps` select scans."""

from collections.abc import Callable
from datetime import datetime
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import TYPE_CHECKING, Annotated

import typer

from octdr_desktop.cli.library.options import DATE_FORMATS, get_patient_by_id
from octdr_desktop.domain import Eye, Sex

if TYPE_CHECKING:
    from octdr_desktop.library import Diagnosis, Library, ScanQuery
    from octdr_desktop.measurement import QualityVerdict

_PANEL = "Filters"
ScanFilter = Annotated[
    list[int] | None, typer.Option(help="A scan's id; repeatable.", rich_help_panel=_PANEL)
]
WhereFilter = Annotated[
    list[str] | None,
    typer.Option(
        help='On an own variable: arm=A, "site=1|2", "eGFR<60". Repeatable.', rich_help_panel=_PANEL
    ),
]
_DateFilter = Annotated[datetime | None, typer.Option(formats=DATE_FORMATS, rich_help_panel=_PANEL)]
_FILTER_ANNOTATIONS: dict[str, object] = {
    "patient": Annotated[str | None, typer.Option(help="The clinic's id.", rich_help_panel=_PANEL)],
    "eye": Annotated[Eye | None, typer.Option(case_sensitive=False, rich_help_panel=_PANEL)],
    "sex": Annotated[Sex | None, typer.Option(case_sensitive=False, rich_help_panel=_PANEL)],
    "diagnosis": Annotated[
        list[str] | None,
        typer.Option(help='"no DR", NPDR, PDR or unknown; repeatable.', rich_help_panel=_PANEL),
    ],
    "quality": Annotated[
        list[str] | None, typer.Option(help="good, caution or unusable; repeatable.", rich_help_panel=_PANEL)
    ],
    "since": _DateFilter,
    "until": _DateFilter,
    "reviewed": Annotated[bool | None, typer.Option("--reviewed/--not-reviewed", rich_help_panel=_PANEL)],
    "corrected": Annotated[bool | None, typer.Option("--corrected/--not-corrected", rich_help_panel=_PANEL)],
    "model": Annotated[str | None, typer.Option(help="A model's version.", rich_help_panel=_PANEL)],
    "where": WhereFilter,
}


def add_filter_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the filters to the signature from which typer builds `command`, which then calls `build_query`."""

    @wraps(command)
    def run_command(**arguments: object) -> None:
        command(**{name: value for name, value in arguments.items() if name not in _FILTER_ANNOTATIONS})

    parameters = [
        *signature(command).parameters.values(),
        *(
            Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
            for name, annotation in _FILTER_ANNOTATIONS.items()
        ),
    ]
    vars(run_command)["__signature__"] = Signature(parameters)
    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run_command


def build_query(library: Library, context: typer.Context, scan_ids: list[int] | None) -> ScanQuery:
    """Return the query of the filters that `add_filter_options` gave the running command."""
    from octdr_desktop.library import ScanQuery

    options = context.params
    patient_id, eye, sex = options["patient"], options["eye"], options["sex"]
    return ScanQuery(
        scan_ids=scan_ids or None,
        patient_key=None if patient_id is None else get_patient_by_id(library, patient_id).key,
        eye=eye and Eye(eye),
        sex=sex and Sex(sex),
        diagnoses=parse_diagnoses(options["diagnosis"]),
        qualities=parse_qualities(options["quality"]),
        variable_filters=[library.variables.parse_filter(text) for text in options["where"] or ()],
        **{name: options[name] for name in ("since", "until", "reviewed", "corrected", "model")},
    )


def parse_diagnoses(texts: list[str] | None) -> list[Diagnosis | None]:
    from octdr_desktop.library import Diagnosis

    choices: dict[str, Diagnosis | None] = {
        "unknown": None,
        **{member.lower(): member for member in Diagnosis},
    }
    return _parse_choices("--diagnosis", texts, choices)


def parse_qualities(texts: list[str] | None) -> list[QualityVerdict]:
    from octdr_desktop.measurement import QualityVerdict

    return _parse_choices("--quality", texts, {member.value: member for member in QualityVerdict})


def _parse_choices[T](option: str, texts: list[str] | None, choices: dict[str, T]) -> list[T]:
    if any(text.lower() not in choices for text in texts or ()):
        raise typer.BadParameter(f"Choose from: {', '.join(choices)}.", param_hint=option)
    return [choices[text.lower()] for text in texts or ()]
