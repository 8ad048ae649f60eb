"""The rounding of displayed values. Differences, flags and range filters derive from the rounded values."""

import math
from collections.abc import Callable

MACULAR_VOLUME_DIGITS = 2
MAX_VOLUME_DIGITS = 2


def round_value(value: float, digits: int = 0) -> float:
    """Round the exact binary value half to even, as `format` does; NumPy scalars round otherwise."""
    return round(float(value), digits)


def get_volume_digits(volume_nl: float) -> int:
    """Return the decimals of a lesion volume: none from 10 nl, one from 1 nl, otherwise two."""
    magnitude = abs(volume_nl)
    if magnitude == 0 or round_value(magnitude, 1) >= 10:
        return 0
    return 1 if round_value(magnitude, MAX_VOLUME_DIGITS) >= 1 else MAX_VOLUME_DIGITS


def round_volume(volume_nl: float) -> float:
    return round_value(volume_nl, get_volume_digits(volume_nl))


def get_unrounded_range(
    minimum: float | None, maximum: float | None, get_digits: Callable[[float], int]
) -> tuple[float | None, float | None]:
    """Return the inclusive range of the values that round into `minimum` to `maximum`; None is unbounded."""

    def find_limit(bound: float, direction: int) -> float:
        if not math.isfinite(bound):
            return bound
        # Bisection, because the decimals of a volume change at 1 nl and at 10 nl.
        inside, outside = bound - direction, bound + direction
        while inside != (middle := (inside + outside) / 2) != outside:
            if direction * (round_value(middle, get_digits(middle)) - bound) <= 0:
                inside = middle
            else:
                outside = middle
        return inside

    return (
        None if minimum is None else find_limit(minimum, -1),
        None if maximum is None else find_limit(maximum, 1),
    )
