"""The column-oriented input of the statistics, read from a table or from the library."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np

from octdr_desktop.cohort.statistics.measures import OutcomeMeasure
from octdr_desktop.cohort.statistics.variable_columns import Strings as Strings
from octdr_desktop.cohort.statistics.variable_columns import VariableColumn
from octdr_desktop.domain.arrays import Floats, Integers, Mask
from octdr_desktop.domain.errors import OctdrError
from octdr_desktop.library.variables.definitions import find_name
from octdr_desktop.util.text import format_list

NUMERIC_COLUMNS = {"age": "age", "diabetes_years": "diabetes duration", "logmar": "acuity"}
"""The numeric clinical columns, with their labels in messages."""
COVARIATES = {"age": "age", "sex": "sex", "diabetes_years": NUMERIC_COLUMNS["diabetes_years"]}
ACQUISITION_COLUMNS = {
    "model": "segmentation models",
    "method": "thickness methods",
    "instrument": "instruments",
    "pattern": "scan patterns",
}
"""The columns whose value can bias a measurement, with their plural labels in messages."""
PROVENANCE_COLUMNS = (
    *("scan_id", "days_since_first_visit", "quality", "instrument", "pattern", "method", "model"),
    *("corrected", "reviewed", "grid_on_fovea", "raster", "treatments", "treatment_history", "oedema_status"),
)
"""The columns that identify a scan or describe how it was acquired and analysed."""
CLINICAL_VARIABLES = ("hba1c_percent", "dme", "dril", "erm", "vmt", "lens")
"""The exported clinical columns that the statistics accept wherever they accept an own variable."""


class StatisticsError(OctdrError):
    """The cohort cannot be analysed with the requested design."""


@dataclass(frozen=True, eq=False)
class ScanTable:
    """Measurements and metadata, with one row for each scan."""

    measures: tuple[OutcomeMeasure, ...]
    values: Floats
    """`(scan, measure)`."""
    row_labels: Strings
    """Identifies each scan in messages: `scan 12` or `row 5`."""
    text_columns: Mapping[str, Strings]
    """`group`, and any of `patient_id`, `eye`, `sex`, `PROVENANCE_COLUMNS` and the columns of visit times."""
    numeric_columns: Mapping[str, Floats]
    grouped_by: str = "diagnosis"
    path: Path | None = None
    """The source table; None for the library."""
    notices: tuple[str, ...] = ()
    group_columns: tuple[str, ...] = ()
    """The columns that the source could be grouped by."""
    encoding: str | None = None
    """The source's text encoding, if it is a CSV file."""
    value_labels: Strings | None = None
    """`(scan, measure)`: the row label of each value, if the layout is long."""
    variables: Mapping[str, VariableColumn] = field(default_factory=dict)
    """The user's own variables by name."""
    filter_note: str = ""
    """A sentence for the methods, if `filter_scans` has removed scans of the source."""

    def __len__(self) -> int:
        return len(self.row_labels)

    def get_text_column(self, name: str) -> Strings:
        """Return empty strings where the value or the whole column is missing."""
        if name in self.variables and name not in self.text_columns:
            return self.variables[name].texts
        return self.text_columns.get(name, np.full(len(self), ""))

    def get_library_scan_id(self, row: int) -> int | None:
        """Return None for a table, whose scan IDs may be those of another library."""
        return None if self.path else int(self.get_text_column("scan_id")[row])

    def get_numeric_column(self, name: str) -> Floats:
        """Return NaN where the value or the whole column is missing. `sex` is coded as 0 or 1."""
        if name == "sex":
            sex = self.get_text_column(name)
            return np.where(sex == "", np.nan, sex == max(sex.tolist(), default=""))
        if name in self.variables and (numbers := self.variables[name].numbers) is not None:
            return numbers
        return self.numeric_columns.get(name, np.full(len(self), np.nan))

    def list_covariates(self) -> dict[str, str]:
        """Return the name and the label of each built-in covariate and own variable."""
        return COVARIATES | {name: name for name in self.variables}

    def resolve_covariates(self, names: Iterable[str]) -> tuple[str, ...]:
        """Return `names` as `list_covariates` spells and orders them. Raise `StatisticsError` for others."""
        available, requested = self.list_covariates(), set()
        for name in names:
            if not (resolved_name := find_name(available, name)):
                remedy = f"There are {format_list(available, 20)}"
                raise StatisticsError(f"'{name}' is not a covariate", remedy, self.path)
            requested.add(resolved_name)
        return tuple(name for name in available if name in requested)

    def build_covariate_columns(self, names: Iterable[str]) -> dict[str, Floats]:
        """Return the design-matrix columns of the covariates `names`, with NaN where one is missing.

        The key is the name, or `name=category` for each indicator of a variable with several categories.
        """
        columns: dict[str, Floats] = {}
        for name in names:
            if name in self.variables:
                columns |= self.variables[name].build_covariate_columns(name)
            else:
                columns[name] = self.get_numeric_column(name)
        return columns

    def format_covariates(self, column_names: Iterable[str]) -> str:
        """List the labels of the covariates to which the keys of `build_covariate_columns` belong."""
        names = {name if name in self.variables else name.partition("=")[0] for name in column_names}
        labels = [label for name, label in self.list_covariates().items() if name in names]
        return format_list(labels, len(labels))

    def find_missing_values(self, name: str) -> Mask:
        """Flag the scans without a value of the covariate or numeric column `name`."""
        is_missing: Mask = np.isnan(next(iter(self.build_covariate_columns([name]).values())))
        return is_missing

    def find_mixed_acquisition(self) -> list[str]:
        """Return the keys of `ACQUISITION_COLUMNS` in which the scans differ, unless that defines the groups.

        In a comparison of instruments, a pattern that depends only on the instrument is part of the effect.
        """
        is_acquisition_compared = self.grouped_by.casefold() in ACQUISITION_COLUMNS
        strata = self.get_text_column("group") if is_acquisition_compared else np.zeros(len(self))
        return [
            name
            for name in ACQUISITION_COLUMNS
            if any(
                len(np.unique(self.get_text_column(name)[strata == stratum])) > 1
                for stratum in np.unique(strata)
            )
        ]

    def select_rows(self, rows: Integers | Mask) -> Self:
        return replace(
            self,
            values=self.values[rows],
            row_labels=self.row_labels[rows],
            value_labels=None if self.value_labels is None else self.value_labels[rows],
            text_columns={name: column[rows] for name, column in self.text_columns.items()},
            numeric_columns={name: column[rows] for name, column in self.numeric_columns.items()},
            variables={name: column.select_rows(rows) for name, column in self.variables.items()},
        )

    def has_same_content(self, other: ScanTable) -> bool:
        if self._get_structure() != other._get_structure():
            return False
        columns = zip(self._list_columns(), other._list_columns(), strict=True)
        return all(np.array_equal(a, b, equal_nan=a.dtype.kind == "f") for a, b in columns)

    def _get_structure(self) -> tuple[object, ...]:
        variable_kinds = [(name, variable.kind) for name, variable in self.variables.items()]
        column_names = [*self.text_columns, *self.numeric_columns]
        return self.measures, self.grouped_by, self.path, column_names, variable_kinds

    def _list_columns(self) -> list[Floats | Strings]:
        variable_texts = (variable.texts for variable in self.variables.values())
        return [self.values, *self.text_columns.values(), *self.numeric_columns.values(), *variable_texts]

    def select_measures(self, measures: Iterable[OutcomeMeasure]) -> Self:
        selected = tuple(measures)
        indices = [self.measures.index(measure) for measure in selected]
        value_labels = None if self.value_labels is None else self.value_labels[:, indices]
        return replace(self, measures=selected, values=self.values[:, indices], value_labels=value_labels)


def find_first_occurrences(rows: Iterable[Hashable]) -> Integers:
    """Return, for each row, the index of the first equal row."""
    first_indices: dict[Hashable, int] = {}
    return np.array([first_indices.setdefault(row, index) for index, row in enumerate(rows)])


def format_value_counts(texts: Strings, max_count: int = 6) -> str:
    """Return text such as `a (3) and b (1)`, most frequent first."""
    return format_list(
        (f"{text or 'unknown'} ({count:,})" for text, count in Counter(texts.tolist()).most_common()),
        max_count,
    )
