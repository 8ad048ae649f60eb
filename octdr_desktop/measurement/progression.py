"""Whether an eye is improved, stable or worse between two visits: by 10% of the CST, or by 5 letters."""

import math
from enum import StrEnum

from octdr_desktop.domain.rounding import round_value
from octdr_desktop.measurement.repeatability import PUBLISHED_REPEATABILITY, Repeatability

MIN_CST_CHANGE_PERCENT = 10
MIN_LETTER_CHANGE = 5
LOGMAR_PER_LETTER = 0.02
MAX_CHART_LOGMAR = 1.7
"""Zero letters. Counting fingers and worse have conventional logMAR values, which are not letter scores."""


class ChangeDirection(StrEnum):
    IMPROVED = "improved"
    STABLE = "stable"
    WORSE = "worse"


def compute_cst_change_percent(before_um: float | None, after_um: float | None) -> float:
    """Return the change between the displayed values, in whole percent of `before_um`; NaN if unknown."""
    if not (before_um and after_um and math.isfinite(before_um + after_um)):
        return math.nan
    return round_value(100 * (round_value(after_um) / round_value(before_um) - 1))


def classify_cst_change(
    before_um: float | None, after_um: float | None, repeatability: Repeatability = PUBLISHED_REPEATABILITY
) -> ChangeDirection | None:
    """Return None if either value is withheld. The caller checks that the scans are comparable.

    A change within the clinic's own repeatability is stable. The published one leaves the rule as it is.
    """
    direction = _classify_gain(-compute_cst_change_percent(before_um, after_um), MIN_CST_CHANGE_PERCENT)
    if direction and before_um and after_um and repeatability.is_own:
        is_beyond = repeatability.is_exceeded_by(round_value(after_um) - round_value(before_um))
        return direction if is_beyond else ChangeDirection.STABLE
    return direction


def count_letters_gained(before_logmar: float, after_logmar: float) -> int | None:
    """Return None if either acuity is below the chart."""
    if max(before_logmar, after_logmar) > MAX_CHART_LOGMAR:
        return None
    return round((before_logmar - after_logmar) / LOGMAR_PER_LETTER)


def classify_acuity_change(before_logmar: float | None, after_logmar: float | None) -> ChangeDirection | None:
    if before_logmar is None or after_logmar is None:
        return None
    return _classify_gain(round((before_logmar - after_logmar) / LOGMAR_PER_LETTER), MIN_LETTER_CHANGE)


def combine_directions(*directions: ChangeDirection | None) -> ChangeDirection | None:
    """Return worse if any is worse, else improved if any is improved; None if all are unknown."""
    by_priority = (ChangeDirection.WORSE, ChangeDirection.IMPROVED, ChangeDirection.STABLE)
    return next((direction for direction in by_priority if direction in directions), None)


def _classify_gain(gain: float, minimum: float) -> ChangeDirection | None:
    if math.isnan(gain):
        return None
    if abs(gain) < minimum:
        return ChangeDirection.STABLE
    return ChangeDirection.IMPROVED if gain > 0 else ChangeDirection.WORSE
