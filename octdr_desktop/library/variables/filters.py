"""Conditions on own variables, such as `arm=A` or `eGFR<60`, for a library and for a table."""

import json
import operator
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from octdr_desktop.domain.errors import OctdrError
from octdr_desktop.library.variables.definitions import VariableKind, find_name
from octdr_desktop.library.variables.values import ValueParser
from octdr_desktop.readers.tables import CellError
from octdr_desktop.util.text import format_list

_CONDITION = re.compile(r"([^<>=]+?)\s*(!=|<=|>=|==?|<|>)\s*(.*)")
_ORDERINGS: dict[str, Callable[[Any, Any], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
# The inner columns are renamed, so that `patient_key`, `eye` and `acquired` are those of the scan.
_SCAN_VALUE_SQL = """SELECT 1 FROM (
    SELECT patient_key AS value_patient_key, eye AS value_eye, day AS value_day, value FROM variable_values
    WHERE variable_id = (SELECT variable_id FROM variables WHERE name = ?))
WHERE value_patient_key = patient_key AND value_eye IN ('', eye) AND value_day IN ('', date(acquired))"""


class Condition(NamedTuple):
    """A condition as it was typed, with the variable's name resolved."""

    name: str
    comparison: str
    operand: str

    @classmethod
    def from_text(cls, text: str, names: Collection[str]) -> Self:
        if not (match := _CONDITION.fullmatch(" ".join(text.split()))):
            raise OctdrError(f"'{text}' is not a condition", "Write it as arm=A, arm=A|B, arm!=A or eGFR<60")
        return cls(require_name(names, match[1]), match[2].replace("==", "="), match[3])


@dataclass(frozen=True)
class VariableFilter:
    """Selects scans by one variable. A scan without a value matches only `=` with no `values`."""

    name: str
    comparison: str
    """`=`, `!=`, `<`, `<=`, `>` or `>=`."""
    values: tuple[str, ...]
    """In their stored form. `=` matches any of them, and `!=` none."""
    is_numeric: bool = False

    def __post_init__(self) -> None:
        if self.comparison not in ("=", "!=") and (
            self.comparison not in _ORDERINGS or len(self.values) != 1
        ):
            raise OctdrError(f"'{self}' is not a condition", "Compare with one value, as in eGFR<60")

    @classmethod
    def from_condition(
        cls, condition: Condition, kind: VariableKind, existing_values: Collection[str]
    ) -> Self:
        """A category that is not in `existing_values` raises `OctdrError`, since it is probably mistyped."""
        name, comparison, operand = condition
        is_ordered = kind in (VariableKind.NUMBER, VariableKind.DATE)
        if comparison in _ORDERINGS and not is_ordered:
            raise OctdrError(f"'{name}' is a {kind}, which has no order", "Compare it with = or !=")
        parser = ValueParser(kind, existing_values)
        texts = [operand] if operand in existing_values else filter(None, map(str.strip, operand.split("|")))
        try:
            values = tuple(map(parser.parse_value, texts))
        except CellError as error:
            example = "2024-03-14" if kind is VariableKind.DATE else "7.5"
            raise OctdrError(f"{name}: {error.cause}", f"Write a {kind} such as {example}") from error
        if kind is VariableKind.CATEGORY and (unknown := [v for v in values if v not in existing_values]):
            remedy = f"There are {format_list(sorted(existing_values), 12) or 'no values'}"
            raise OctdrError(f"No {name} is '{unknown[0]}'", remedy)
        return cls(name, comparison, values, kind is VariableKind.NUMBER)

    def matches(self, value: str) -> bool:
        """`value` is in its stored form, or empty."""
        if not value:
            return self.comparison == "=" and not self.values
        if compare := _ORDERINGS.get(self.comparison):
            convert = float if self.is_numeric else str
            return compare(convert(value), convert(self.values[0]))
        return (value in self.values) == (self.comparison == "=")

    def build_condition(self) -> tuple[str, list[Any]]:
        """Return an SQL condition on the view `scan_rows` that agrees with `matches`, and its parameters."""
        if self.comparison in _ORDERINGS:
            value = "CAST(value AS REAL)" if self.is_numeric else "value"
            operand = float(self.values[0]) if self.is_numeric else self.values[0]
            return f"EXISTS ({_SCAN_VALUE_SQL} AND {value} {self.comparison} ?)", [self.name, operand]
        if self.comparison == "=" and not self.values:
            return f"NOT EXISTS ({_SCAN_VALUE_SQL})", [self.name]
        membership = f"value {'IN' if self.comparison == '=' else 'NOT IN'} (SELECT atom FROM json_each(?))"
        return f"EXISTS ({_SCAN_VALUE_SQL} AND {membership})", [self.name, json.dumps(self.values)]

    def __str__(self) -> str:
        if not self.values and self.comparison in ("=", "!="):
            return f"{self.name} {'not ' * (self.comparison == '=')}recorded"
        return f"{self.name} {self.comparison} {' or '.join(self.values)}"


def require_name(names: Collection[str], text: str) -> str:
    """Return `find_name(names, text)`, or raise `OctdrError`."""
    if name := find_name(names, text):
        return name
    remedy = f"There are {format_list(names, 20)}" if names else "Keep a column of a clinical sheet first"
    raise OctdrError(f"There is no own variable '{text}'", remedy)
