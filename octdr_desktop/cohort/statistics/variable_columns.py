"""The user's own variables as columns of a `ScanTable`, and their coding as covariates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from octdr_desktop.domain.arrays import Floats, Integers, Mask
from octdr_desktop.domain.errors import OctdrError
from octdr_desktop.library import VariableKind

Strings = NDArray[np.str_]
MAX_GROUP_COUNT = 12
"""A column with more distinct values is not offered as a group column."""


@dataclass(frozen=True, eq=False)
class VariableColumn:
    """One own variable, with a value for each scan."""

    texts: Strings
    """Empty where the value is missing. Equal values have one spelling."""
    numbers: Floats | None = None
    """NaN where the value is missing; None for a categorical variable."""
    error: OctdrError | None = None
    """Set if most cells are numbers but one is not. Such a variable can only define groups."""

    @classmethod
    def from_values(cls, values: Sequence[str], is_numeric: bool) -> Self:
        """`values` are in their stored form, or empty."""
        numbers = np.array([float(value or "nan") for value in values]) if is_numeric else None
        return cls(np.array(values, str), numbers)

    @property
    def kind(self) -> VariableKind:
        return VariableKind.CATEGORY if self.numbers is None else VariableKind.NUMBER

    def require_valid(self) -> None:
        if self.error:
            raise self.error

    def collapse_to_scans(self, scan_indices: Integers) -> Self | None:
        """Return the value that each scan's rows share, ignoring empty cells; None if some rows differ."""
        filled_rows = np.flatnonzero(self.texts != "")
        rows = np.unique(scan_indices, return_index=True)[1]
        rows[scan_indices[filled_rows]] = filled_rows
        is_consistent = (self.texts[rows][scan_indices[filled_rows]] == self.texts[filled_rows]).all()
        return self.select_rows(rows) if is_consistent else None

    def select_rows(self, rows: Integers | Mask) -> Self:
        numbers = None if self.numbers is None else self.numbers[rows]
        return replace(self, texts=self.texts[rows], numbers=numbers)

    def build_covariate_columns(self, name: str) -> dict[str, Floats]:
        """Return the numbers, or an indicator for each category but the first; NaN where it is missing."""
        self.require_valid()
        if self.numbers is not None:
            return {name: self.numbers}
        is_missing: Mask = self.texts == ""
        categories = np.unique(self.texts[~is_missing]).tolist()
        if len(categories) <= 2:
            return {name: np.where(is_missing, np.nan, self.texts == max(categories, default=""))}
        return {
            f"{name}={category}": np.where(is_missing, np.nan, self.texts == category)
            for category in categories[1:]
        }


def list_group_variables(variables: Mapping[str, VariableColumn]) -> list[str]:
    return [
        name
        for name, variable in variables.items()
        if 2 <= len(set(variable.texts.tolist()) - {""}) <= MAX_GROUP_COUNT
    ]
