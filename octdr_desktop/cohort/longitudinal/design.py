"""The options of the analysis of change over time."""

import math
import re
from dataclasses import dataclass
from enum import StrEnum
from typing import Self

from octdr_desktop.cohort.statistics.scan_table import StatisticsError
from octdr_desktop.cohort.statistics.visit_times import DAYS_PER_UNIT
from octdr_desktop.domain.parameters import Parameter
from octdr_desktop.measurement.progression import MIN_CST_CHANGE_PERCENT, MIN_LETTER_CHANGE

BASELINE_COVARIATE = "baseline"
"""As a covariate: the eye's baseline value of the modelled measure."""

_NUMBER = r"\d+(?:\.\d+)?"
_WINDOW = re.compile(
    rf"(?P<target>{_NUMBER})(?P<unit>[a-z]*)(?::(?P<first>{_NUMBER})-(?P<last>{_NUMBER})(?P<range_unit>[a-z]*))?"
)


class BaselineRule(StrEnum):
    """The event from which an eye's time is counted."""

    FIRST_SCAN = "first-scan"
    FIRST_TREATMENT = "first-treatment"

    @property
    def label(self) -> str:
        return self.replace("-", " ")


@dataclass(frozen=True)
class VisitWindow:
    """A range of days from baseline, including both limits.

    A limit of None is placed halfway to the adjacent target.
    """

    target_day: int
    first_day: int | None = None
    last_day: int | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse `TARGET` or `TARGET:FIRST-LAST`, such as `90`, `12w`, `6m` or `52w:48-56`.

        A range without a unit has the unit of its target; a target without one is in days.
        """
        match = _WINDOW.fullmatch("".join(text.casefold().replace("–", "-").split()))
        if not match or not {match["unit"], match["range_unit"]} <= {"", None, *DAYS_PER_UNIT}:
            raise StatisticsError(
                f"'{text}' is not a visit window",
                f"Give {Parameter.WINDOWS} as a time from baseline, such as 90, 12w or 6m, or with its "
                "limits, such as 90:76-104",
            )
        unit_days = DAYS_PER_UNIT.get(match["unit"], 1)
        range_unit_days = DAYS_PER_UNIT.get(match["range_unit"], unit_days)
        limits = (round(float(limit) * range_unit_days) for limit in match.group("first", "last") if limit)
        return cls(round(float(match["target"]) * unit_days), *limits)

    def __str__(self) -> str:
        """The text that `parse` reads."""
        has_limits = self.first_day is not None and self.last_day is not None
        return f"{self.target_day}" + f":{self.first_day}-{self.last_day}" * has_limits


def parse_windows(text: str) -> tuple[VisitWindow, ...]:
    """Parse windows separated by commas or semicolons, such as `4w, 12w, 52w:48-56`."""
    return tuple(VisitWindow.parse(part) for part in re.split("[,;]", text) if part.strip())


class ResponseUnit(StrEnum):
    CST_PERCENT = "%"
    CST_UM = "um"
    LETTERS = "letters"


@dataclass(frozen=True)
class ResponderRule:
    """An eye responds if its CST falls, or its acuity rises, from baseline by at least `amount`."""

    amount: float
    unit: ResponseUnit

    def __post_init__(self) -> None:
        if not 0 < self.amount < (100 if self.unit == ResponseUnit.CST_PERCENT else math.inf):
            raise StatisticsError(
                f"A response cannot be a change of {self}",
                f"Give {Parameter.RESPONDERS} above 0, and a percentage below 100",
            )
        object.__setattr__(self, "unit", ResponseUnit(self.unit))

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse `10%`, `50um` or `5letters`."""
        compact = "".join(text.casefold().replace("μ", "u").split())
        if not (match := re.fullmatch(f"({_NUMBER})({'|'.join(ResponseUnit)})", compact)):
            raise StatisticsError(
                f"'{text}' is not a responder rule",
                f"Give {Parameter.RESPONDERS} as a fall in CST, such as 10% or 50um, or as a gain in "
                "acuity, such as 5letters",
            )
        return cls(float(match[1]), ResponseUnit(match[2]))

    @property
    def description(self) -> str:
        if self.unit is ResponseUnit.LETTERS:
            return f"a gain of at least {self.amount:g} letters"
        unit = "%" if self.unit is ResponseUnit.CST_PERCENT else " µm"
        return f"a fall in CST of at least {self.amount:g}{unit}"

    def __str__(self) -> str:
        """The text that `parse` reads."""
        return f"{self.amount:g}{self.unit}"


DEFAULT_RESPONDER_RULES = (
    ResponderRule(MIN_CST_CHANGE_PERCENT, ResponseUnit.CST_PERCENT),
    ResponderRule(MIN_LETTER_CHANGE, ResponseUnit.LETTERS),
)


@dataclass(frozen=True)
class LongitudinalDesign:
    """The options of `octdr stats --longitudinal`."""

    groups: tuple[str, ...] = ()
    """The first is the reference of the differences. Empty for every group that is present."""
    pooled: bool = False
    """Analyse the eyes as one group."""
    covariates: tuple[str, ...] = ()
    """Names that `ScanTable.resolve_covariates` accepts, and `BASELINE_COVARIATE`."""
    layers: tuple[str, ...] = ()
    """The layers and lesions to model, in every sector; empty for the default measures."""
    central_subfield: bool = False
    """Whether to model the central subfield of single layers too."""
    good_only: bool = False
    model: str | None = None
    baseline: BaselineRule = BaselineRule.FIRST_SCAN
    """`"first-scan"` and `"first-treatment"` are accepted too."""
    baseline_days: int = 30
    """The longest time by which a baseline scan may precede the first treatment."""
    windows: tuple[VisitWindow, ...] = ()
    """Empty to derive the windows from the days of the visits."""
    responders: tuple[ResponderRule, ...] = DEFAULT_RESPONDER_RULES
    dry_below_um: float | None = None
    """Define a dry centre as a CST below this, instead of by the oedema status."""

    def __post_init__(self) -> None:
        if self.baseline not in BaselineRule:
            raise StatisticsError(
                f"{Parameter.BASELINE} cannot be '{self.baseline}'", f"Use {' or '.join(BaselineRule)}"
            )
        object.__setattr__(self, "baseline", BaselineRule(self.baseline))
        if self.baseline_days < 0:
            raise StatisticsError(f"{Parameter.BASELINE_DAYS} is {self.baseline_days}", "Give 0 or more")
        if self.dry_below_um is not None and not 0 < self.dry_below_um < math.inf:
            raise StatisticsError(
                f"{Parameter.DRY_BELOW_UM} is {self.dry_below_um:g}", "Give a thickness above 0"
            )
