"""`Variable`, the keys of its values, and the lookup of a scan's values."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date
from enum import StrEnum
from typing import NamedTuple

from octdr_desktop.domain import Eye
from octdr_desktop.library.errors import LibraryError
from octdr_desktop.readers.tables import normalize_heading

COLUMN_PREFIX = "own_"
"""Precedes the name in a table if the name alone would be read as a built-in column."""
_MAX_NAME_LENGTH = 80


class VariableLevel(StrEnum):
    """What one value describes."""

    PATIENT = "patient"
    EYE = "eye"
    VISIT = "visit"
    EYE_VISIT = "eye-visit"

    @property
    def has_eye(self) -> bool:
        return self in (VariableLevel.EYE, VariableLevel.EYE_VISIT)

    @property
    def has_day(self) -> bool:
        return self in (VariableLevel.VISIT, VariableLevel.EYE_VISIT)

    @property
    def description(self) -> str:
        return "per eye and visit" if self is VariableLevel.EYE_VISIT else f"per {self}"


class VariableKind(StrEnum):
    NUMBER = "number"
    CATEGORY = "category"
    DATE = "date"
    TEXT = "text"

    @property
    def is_analysable(self) -> bool:
        """Whether it can be a group or a covariate. The other kinds are always identifying."""
        return self in (VariableKind.NUMBER, VariableKind.CATEGORY)


class ValueKey(NamedTuple):
    """Identifies one of a patient's values. `eye` and `day` are None unless the variable's level has them."""

    name: str
    eye: Eye | None = None
    day: date | None = None

    @property
    def sort_key(self) -> tuple[date, str, str]:
        return self.day or date.min, self.eye or "", self.name.casefold()

    def __str__(self) -> str:
        return " ".join(filter(None, (self.name, self.eye, f"on {self.day}" if self.day else None)))


PatientValues = Mapping[ValueKey, str]
"""One patient's values. A number has a decimal point, and a date is ISO text."""


@dataclass(frozen=True)
class Variable:
    name: str
    level: VariableLevel
    kind: VariableKind
    is_identifying: bool
    """Whether its values could identify a person, so that pseudonymous exports omit it."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "level", VariableLevel(self.level))
        object.__setattr__(self, "kind", VariableKind(self.kind))
        object.__setattr__(self, "name", normalize_variable_name(self.name))
        if not normalize_heading(self.name):
            raise LibraryError("A variable's name needs a letter or a digit", "Specify another name")
        if not (self.kind.is_analysable or self.is_identifying):
            raise LibraryError(
                f"'{self.name}' is of the kind {self.kind}, which pseudonymous exports never contain",
                "Leave it identifying, or change its kind to number or category",
            )

    def make_key(self, eye: Eye | None, day: date | None) -> ValueKey:
        """Return the key of the value that applies to a scan of `eye` on `day`."""
        return ValueKey(self.name, eye if self.level.has_eye else None, day if self.level.has_day else None)

    def __str__(self) -> str:
        return f"{self.name} ({self.kind} {self.level.description}{', identifying' * self.is_identifying})"


def normalize_variable_name(text: str) -> str:
    """Remove the characters that a CSV header would have to quote or escape."""
    printable = "".join(character if character.isprintable() else " " for character in text)
    name = " ".join(re.sub('[,;"]', " ", printable).split()).lstrip("-=+@' \uff0b\uff0d\uff1d\uff20")
    return name[:_MAX_NAME_LENGTH].removesuffix(" -").strip()  # A row of units has a dash for none.


def find_name(names: Iterable[str], text: str) -> str | None:
    """Return the name that equals `text`, ignoring case, spaces, punctuation and else `COLUMN_PREFIX`."""
    names_by_key = {normalize_heading(name): name for name in names}
    spellings = (text, COLUMN_PREFIX + text, text.removeprefix(COLUMN_PREFIX))
    keys = (normalize_heading(normalize_variable_name(spelling)) for spelling in spellings)
    return next((names_by_key[key] for key in keys if key in names_by_key), None)


def get_scan_values(
    variables: Iterable[Variable], values: PatientValues, eye: Eye | None, day: date | None
) -> dict[str, str]:
    """Return, by variable name, those of a patient's `values` that apply to a scan of `eye` on `day`."""
    keys = (variable.make_key(eye, day) for variable in variables)
    return {key.name: values[key] for key in keys if key in values}
