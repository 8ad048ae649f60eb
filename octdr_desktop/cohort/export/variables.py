"""The table columns of own variables."""

from collections.abc import Iterable
from functools import cache

from octdr_desktop.cohort.export.columns import (
    IDENTITY_COLUMNS,
    TRAILING_COLUMNS,
    ColumnType,
    CsvColumn,
    list_leading_columns,
)
from octdr_desktop.library import Variable, VariableKind
from octdr_desktop.library.clinical.column_mapping import parse_heading
from octdr_desktop.library.variables.definitions import COLUMN_PREFIX
from octdr_desktop.measurement import METRIC_NAMES
from octdr_desktop.readers.tables import normalize_heading

DESCRIPTION_PREFIX = "Own variable"
"""Marks an own variable in the data dictionary, from which the statistics take its type."""
_RESERVED_KEYS = frozenset(
    normalize_heading(name)
    for name in (
        *(
            metadata.column.name
            for metadata in (*list_leading_columns(True), *TRAILING_COLUMNS, *IDENTITY_COLUMNS)
        ),
        *METRIC_NAMES,
        *("layer", "sector", "unit", "value", "coverage"),  # The long layout
        *("source", "part", "failure"),  # `analyze --table`
        *("analysis_id", "none"),  # The statistics
    )
)
_COLUMN_TYPES = {VariableKind.NUMBER: ColumnType.NUMBER, VariableKind.DATE: ColumnType.DATE}


@cache
def get_column_name(variable_name: str) -> str:
    """Return the name, prefixed if a reader would take it for a built-in column or a clinical field."""
    is_reserved = normalize_heading(variable_name) in _RESERVED_KEYS or parse_heading(variable_name)
    return COLUMN_PREFIX + variable_name if is_reserved else variable_name


def define_variable_column(variable: Variable) -> CsvColumn:
    return CsvColumn(
        get_column_name(variable.name),
        _COLUMN_TYPES.get(variable.kind, ColumnType.TEXT),
        f"{DESCRIPTION_PREFIX}: a {variable.kind} {variable.level.description}",
        is_preformatted=True,
    )


def select_exported_variables(variables: Iterable[Variable], identities: bool) -> list[Variable]:
    return [variable for variable in variables if identities or not variable.is_identifying]
