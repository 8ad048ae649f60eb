"""Labels of own variables, and the summary of a scan's values."""

from collections.abc import Iterable
from datetime import date

from octdr_desktop.domain import Eye
from octdr_desktop.library import Variable, VariableKind, VariableLevel
from octdr_desktop.library.variables.definitions import PatientValues

LEVEL_LABELS = {level.description.removeprefix("per ").capitalize(): level for level in VariableLevel}
KIND_LABELS = {kind.capitalize(): kind for kind in VariableKind}
PRIVACY_LABELS = {"Included": False, "Omitted": True}
"""Whether pseudonymous exports contain a variable, with its `is_identifying`."""


def format_scan_values(
    variables: Iterable[Variable], values: PatientValues, eye: Eye | None, day: date | None
) -> list[str]:
    """Return texts such as `IOP OD: 14` for the values that apply to a scan of `eye` on `day`."""
    keys = (variable.make_key(eye, day) for variable in variables)
    return [f"{key._replace(day=None)}: {values[key]}" for key in keys if key in values]
