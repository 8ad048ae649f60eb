"""The repeatability that the change flags use: the published value, or the clinic's own."""

from dataclasses import dataclass
from datetime import date
from enum import StrEnum

from octdr_desktop.measurement.references import REPEATABILITY_UM

MIN_REPEATABILITY_EYE_COUNT = 30
"""With two scans of each eye, the 95% interval is then from 20% below to 34% above the estimate."""
REPEATABILITY_RANGE_UM = (1.0, 100.0)
REPEATABILITY_DIGITS = 1


class RepeatabilitySource(StrEnum):
    """The values are stored, and must not change."""

    PUBLISHED = "published"
    MEASURED = "measured"
    TYPED = "typed"


@dataclass(frozen=True)
class Repeatability:
    """The coefficient of repeatability of CST: 95% of repeated scans differ by less."""

    coefficient_um: float = REPEATABILITY_UM
    source: RepeatabilitySource = RepeatabilitySource.PUBLISHED
    set_on: date | None = None
    eye_count: int | None = None
    """The number of eyes in which it was measured."""

    @property
    def is_own(self) -> bool:
        return self.source is not RepeatabilitySource.PUBLISHED

    def is_exceeded_by(self, difference_um: float) -> bool:
        """`difference_um` is between displayed values. NaN does not exceed it."""
        return abs(difference_um) > self.coefficient_um


PUBLISHED_REPEATABILITY = Repeatability()
