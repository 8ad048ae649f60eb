"""The library's repeatability, which decides every change flag."""

import json
from datetime import date

from octdr_desktop.domain.rounding import round_value
from octdr_desktop.library.audit import AuditAction
from octdr_desktop.library.errors import LibraryError
from octdr_desktop.library.library import Library
from octdr_desktop.measurement.repeatability import (
    MIN_REPEATABILITY_EYE_COUNT,
    PUBLISHED_REPEATABILITY,
    REPEATABILITY_DIGITS,
    REPEATABILITY_RANGE_UM,
    Repeatability,
    RepeatabilitySource,
)
from octdr_desktop.util.text import format_count

_SETTING_NAME = "repeatability"


def get_repeatability(library: Library) -> Repeatability:
    """Return the clinic's own value, else the published one."""
    if (text := library.settings.get_setting(_SETTING_NAME)) is None:
        return PUBLISHED_REPEATABILITY
    stored = json.loads(text)
    source, set_on = RepeatabilitySource(stored["source"]), date.fromisoformat(stored["set_on"])
    return Repeatability(stored["coefficient_um"], source, set_on, stored["eye_count"])


def create_clinic_repeatability(coefficient_um: float, eye_count: int | None = None) -> Repeatability:
    """Return a value that was measured in `eye_count` eyes or, for None, typed. Raise if it is unfit."""
    if eye_count is not None and eye_count < MIN_REPEATABILITY_EYE_COUNT:
        raise LibraryError(
            f"The repeatability of CST rests on {format_count(eye_count, 'eye')}, "
            f"but at least {MIN_REPEATABILITY_EYE_COUNT} are required",
            "Scan more eyes twice on one day",
        )
    low_um, high_um = REPEATABILITY_RANGE_UM
    if not low_um <= coefficient_um <= high_um:
        raise LibraryError(
            f"The repeatability must be from {low_um:g} to {high_um:g} µm, got {coefficient_um:.4g}",
            "Give the coefficient of repeatability of CST in µm"
            if eye_count is None
            else "Check the repeated scans for segmentation errors and duplicates",
        )
    source = RepeatabilitySource.TYPED if eye_count is None else RepeatabilitySource.MEASURED
    return Repeatability(round_value(coefficient_um, REPEATABILITY_DIGITS), source, date.today(), eye_count)


def set_repeatability(library: Library, repeatability: Repeatability) -> None:
    """Store a result of `create_clinic_repeatability`, or restore `PUBLISHED_REPEATABILITY`."""
    stored = {
        "coefficient_um": repeatability.coefficient_um,
        "source": repeatability.source,
        "set_on": str(repeatability.set_on),
        "eye_count": repeatability.eye_count,
    }
    with library.transaction():
        if (previous := get_repeatability(library)) != repeatability:
            library.settings.set_setting(_SETTING_NAME, json.dumps(stored) if repeatability.is_own else None)
            detail = f"{_format_for_audit(repeatability)}; was {_format_for_audit(previous)}"
            library.audit.record_action(AuditAction.SET_REPEATABILITY, detail)


def _format_for_audit(repeatability: Repeatability) -> str:
    eyes = f" in {repeatability.eye_count} eyes" if repeatability.eye_count else ""
    return f"{repeatability.coefficient_um:g} µm, {repeatability.source}{eyes}"
