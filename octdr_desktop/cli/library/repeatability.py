"""`octdr repeatability`: shows or sets the repeatability that the change flags use."""

from typing import TYPE_CHECKING, Annotated

import typer

from octdr_desktop.cli.common import print_to_stderr
from octdr_desktop.cli.library.options import (
    JsonOption,
    LibraryOption,
    open_library,
    warn_of_outdated_results,
)
from octdr_desktop.cli.stats_repeatability import TreatmentDaysOption
from octdr_desktop.cli.terminal import print_json, strip_control_characters

if TYPE_CHECKING:
    from octdr_desktop.library import Library
    from octdr_desktop.measurement.repeatability import Repeatability

commands = typer.Typer()


@commands.command("repeatability")
def configure_repeatability(
    measure: Annotated[
        bool, typer.Option("--measure", help="Measure it from the library's same-day scans, and use it.")
    ] = False,
    coefficient_um: Annotated[
        float | None, typer.Option("--set", metavar="UM", help="Use this coefficient of repeatability.")
    ] = None,
    reset: Annotated[bool, typer.Option("--reset", help="Use the published value again.")] = False,
    model: Annotated[str | None, typer.Option(help="With --measure, only this model's results.")] = None,
    treatment_days: TreatmentDaysOption = False,
    as_json: JsonOption = False,
    library_directory: LibraryOption = None,
) -> None:
    """Show or set the repeatability of CST, beyond which a change is flagged."""
    from octdr_desktop.library.repeatability_setting import (
        create_clinic_repeatability,
        get_repeatability,
        set_repeatability,
    )
    from octdr_desktop.measurement.repeatability import PUBLISHED_REPEATABILITY
    from octdr_desktop.presentation.repeatability import format_repeatability

    if measure + reset + (coefficient_um is not None) > 1:
        raise typer.BadParameter("Specify only one of --measure, --set and --reset.")
    if (model or treatment_days) and not measure:
        raise typer.BadParameter("--model and --treatment-days need --measure.")
    with open_library(library_directory) as library:
        if measure:
            set_repeatability(library, _measure_repeatability(library, treatment_days, model))
        elif coefficient_um is not None:
            set_repeatability(library, create_clinic_repeatability(coefficient_um))
        elif reset:
            set_repeatability(library, PUBLISHED_REPEATABILITY)
        repeatability = get_repeatability(library)
    if as_json:
        print_json(
            {
                "repeatability_um": repeatability.coefficient_um,
                "source": repeatability.source,
                "date": repeatability.set_on,
                "eye_count": repeatability.eye_count,
            }
        )
    else:
        print(f"Repeatability of CST: {format_repeatability(repeatability)}")


def _measure_repeatability(library: Library, treatment_days: bool, model: str | None) -> Repeatability:
    from octdr_desktop.cohort.repeatability.clinic_value import measure_clinic_repeatability
    from octdr_desktop.cohort_report.repeatability_tables import describe_clinic_measurement

    warn_of_outdated_results(library)
    repeatability, analysis = measure_clinic_repeatability(library, treatment_days, model)
    print_to_stderr(describe_clinic_measurement(analysis))
    for notice in analysis.notices:
        print_to_stderr(f"Notice: {strip_control_characters(notice)}")
    return repeatability
