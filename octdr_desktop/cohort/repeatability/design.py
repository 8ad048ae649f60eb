"""The options of a repeatability or agreement analysis."""

from dataclasses import dataclass
from enum import StrEnum

from octdr_desktop.cohort.statistics.scan_table import StatisticsError


class Comparison(StrEnum):
    """What differs between the measurements that are compared."""

    REPEATS = "repeats"
    INSTRUMENTS = "instruments"
    MODELS = "models"

    @property
    def column(self) -> str | None:
        """The column of a `ScanTable` whose values are compared."""
        return {Comparison.INSTRUMENTS: "instrument", Comparison.MODELS: "model"}.get(self)

    @property
    def label(self) -> str:
        return "Repeatability" if self is Comparison.REPEATS else f"Agreement between {self}"

    @property
    def icc_form(self) -> str:
        """In the notation of Shrout and Fleiss."""
        return "ICC(1,1)" if self is Comparison.REPEATS else "ICC(2,1)"


@dataclass(frozen=True)
class RepeatabilityDesign:
    """The options of `octdr stats --repeatability` and `--agreement`."""

    comparison: Comparison = Comparison.REPEATS
    """`"repeats"`, `"instruments"` and `"models"` are accepted too."""
    layers: tuple[str, ...] = ()
    """The layers and lesions to analyse; empty for all."""
    central_subfield: bool = False
    """Whether to analyse the central subfield of single layers too."""
    good_only: bool = False
    model: str | None = None
    treatment_days: bool = False
    """Whether to use a day on which the eye was treated. Its scans must all precede the treatment."""

    def __post_init__(self) -> None:
        if self.comparison not in Comparison:
            raise StatisticsError(
                f"comparison cannot be '{self.comparison}'", f"Use one of {', '.join(Comparison)}"
            )
        object.__setattr__(self, "comparison", Comparison(self.comparison))
        if self.model and self.comparison is Comparison.MODELS:
            raise StatisticsError(
                f"The model {self.model} alone cannot be compared with other models", "Select no model"
            )
