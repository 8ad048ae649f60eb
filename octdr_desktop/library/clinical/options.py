"""Options that resolve the ambiguities of a clinical sheet, and the problems that report them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date
from enum import StrEnum

from octdr_desktop.domain.parameters import Parameter, list_parameters
from octdr_desktop.library.clinical.acuity import AcuityScale
from octdr_desktop.readers import DateOrder


class EyeRule(StrEnum):
    """The eye to which a finding applies if neither the heading nor the row names one."""

    OD = "OD"
    OS = "OS"
    BOTH = "both"
    SCANNED = "scanned"
    """The only eye that has scans in the library."""


class UndatedRule(StrEnum):
    """Which scans a row without a date describes, if the patient was scanned at several visits."""

    FIRST = "first"
    LATEST = "latest"
    ALL = "all"


@dataclass(frozen=True)
class SheetOptions:
    """Values that apply where the sheet has none. They never override the sheet."""

    date_order: DateOrder | None = None
    acuity: AcuityScale | None = None
    eye: EyeRule | None = None
    undated: UndatedRule | None = None
    visit_date: date | None = None
    """The date of rows that have none."""
    within_days: int = 7
    """The maximum interval over which a visit's diagnosis, DME, acuity and HbA1c are copied to a scan."""
    add_patients: bool = False
    """Add patients who are not in the library, instead of skipping their rows."""
    columns: Mapping[str, str] = field(default_factory=dict)
    """Maps a heading or a column letter to a recognised heading, or to `IGNORE`."""
    worksheet: str | None = None
    encoding: str | None = None
    keep: Mapping[str, str] = field(default_factory=dict)
    """Maps the heading or letter of each column that is kept as an own variable to the text of a
    `KeepRule`.
    """
    keep_all: bool = False
    """Keep every column that has no built-in meaning and is not in `columns`."""


_RESOLVING_PARAMETERS = (
    Parameter.DATE_ORDER,
    Parameter.ACUITY,
    Parameter.EYE,
    Parameter.UNDATED,
    Parameter.VISIT_DATE,
)
"""The options that supply what a sheet leaves unspecified."""


@dataclass(frozen=True)
class SheetProblem:
    """An error in some rows or in a column, with its cause and remedy."""

    rows: tuple[int, ...]
    """Empty if it concerns a whole column."""
    cause: str
    remedy: str
    column: str = ""

    @property
    def question(self) -> Parameter | None:
        """The option that would resolve the problem, if any."""
        referenced = list_parameters(self.remedy)
        return next((parameter for parameter in _RESOLVING_PARAMETERS if parameter in referenced), None)

    @property
    def location(self) -> str:
        rows = (
            f"Row{'s' * (len(self.rows) > 1)} {format_truncated_list(self.rows)}" if self.rows else "All rows"
        )
        return f"{rows}, {self.column}" if self.column else rows

    def __str__(self) -> str:
        return f"{self.location}: {self.cause}. {self.remedy}."


class SheetProblemError(Exception):
    """Aborts the import of one patient's rows."""

    def __init__(self, rows: Iterable[int], cause: str, remedy: str) -> None:
        self.problem = SheetProblem(tuple(sorted(set(rows))), cause, remedy)


def format_truncated_list(items: Iterable[object], max_count: int = 8) -> str:
    """Join up to `max_count` items with commas, followed by the number of omitted items."""
    texts = [str(item) for item in items]
    return ", ".join(texts[:max_count]) + (
        f" and {len(texts) - max_count} more" if len(texts) > max_count else ""
    )
