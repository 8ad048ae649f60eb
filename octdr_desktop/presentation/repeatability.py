"""The texts that state which repeatability a change flag uses."""

from octdr_desktop.measurement import REPEATABILITY_SOURCE
from octdr_desktop.measurement.repeatability import Repeatability, RepeatabilitySource
from octdr_desktop.presentation import labels
from octdr_desktop.presentation.formatting import format_date

BEYOND_REPEATABILITY_MARK = "*"


def format_short_repeatability(repeatability: Repeatability) -> str:
    """Return text such as `20 µm (published)`."""
    return f"{repeatability.coefficient_um:g} µm ({'this clinic’s' if repeatability.is_own else 'published'})"


def format_repeatability(repeatability: Repeatability) -> str:
    """Return the value with its source, such as `12 µm (this clinic’s, typed on 4 Mar 2024)`."""
    day = format_date(repeatability.set_on)
    source = {
        RepeatabilitySource.PUBLISHED: f"published, from {REPEATABILITY_SOURCE}",
        RepeatabilitySource.MEASURED: f"this clinic’s, measured in {repeatability.eye_count} eyes on {day}",
        RepeatabilitySource.TYPED: f"this clinic’s, typed on {day}",
    }[repeatability.source]
    return f"{repeatability.coefficient_um:g} µm ({source})"


def format_mark_legend(repeatability: Repeatability) -> str:
    return (
        f"{BEYOND_REPEATABILITY_MARK} Beyond the repeatability of CST, {format_repeatability(repeatability)}."
    )


def format_short_mark_legend(repeatability: Repeatability) -> str:
    return (
        f"{BEYOND_REPEATABILITY_MARK} Beyond the repeatability, {format_short_repeatability(repeatability)}."
    )


def format_change_rule(repeatability: Repeatability) -> str:
    """State when a visit is improved or worse."""
    if not repeatability.is_own:
        return labels.CHANGE_RULE
    limit = format_short_repeatability(repeatability)
    return f"{labels.CHANGE_RULE} A change in CST within the repeatability, {limit}, is stable."
