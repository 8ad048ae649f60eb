"""Reads and filters the Cohort page's scans, and lists the choices that they offer. It runs on a worker."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from octdr_desktop.cohort.statistics import (
    ScanTable,
    count_available_groups,
    filter_scans,
    read_library,
    read_table,
)
from octdr_desktop.cohort.statistics.from_table import UNAMBIGUOUS_ENCODINGS
from octdr_desktop.cohort.statistics.groups import DEFAULT_GROUPS, MAX_GROUP_COUNT, resolve_groups
from octdr_desktop.domain.errors import OctdrError
from octdr_desktop.gui.cohort.requests import CohortSource
from octdr_desktop.library import Library

_MAX_LISTED_GROUP_COUNT = 60


@dataclass(frozen=True)
class CohortChoices:
    """The values that the controls offer."""

    group_columns: Sequence[str]
    scan_counts_by_group: Mapping[str, int]
    all_groups: Sequence[str]
    """The default of change over time."""
    default_groups: Sequence[str]
    """The default of a comparison of groups."""
    covariate_labels: Mapping[str, str]
    values_by_variable: Mapping[str, Sequence[str]]
    """Empty for a variable with too many values to list."""
    coded_variables: Sequence[str]
    """The numeric variables with so few values that they may be codes of categories."""
    layer_labels: Mapping[str, str]
    models: Sequence[str]
    encoding: str | None
    has_ambiguous_encoding: bool


@dataclass(frozen=True, eq=False)
class CohortInput:
    unfiltered_scans: ScanTable
    conditions: tuple[str, ...]
    scans: ScanTable | OctdrError
    """The scans that meet `conditions`, or the error in those."""
    choices: CohortChoices


def read_input(
    library: Library,
    source: CohortSource,
    conditions: tuple[str, ...],
    previous: CohortInput | None,
    progress: Callable[[float], object],
) -> CohortInput:
    """Return `previous` itself if neither the scans nor the conditions have changed."""
    if source.table_path:
        scans = read_table(
            source.table_path, source.group_by, worksheet=source.worksheet, encoding=source.encoding
        )
    else:
        scans = read_library(
            library, source.group_by, progress=lambda done, total: progress(done / max(total, 1))
        )
    if previous and previous.conditions == conditions and scans.has_same_content(previous.unfiltered_scans):
        return previous
    return filter_input(scans, conditions)


def filter_input(unfiltered_scans: ScanTable, conditions: tuple[str, ...]) -> CohortInput:
    try:
        scans = filter_scans(unfiltered_scans, conditions)
    except OctdrError as error:
        return CohortInput(
            unfiltered_scans, conditions, error, _list_choices(unfiltered_scans, unfiltered_scans)
        )
    return CohortInput(unfiltered_scans, conditions, scans, _list_choices(unfiltered_scans, scans))


def _list_choices(unfiltered_scans: ScanTable, scans: ScanTable) -> CohortChoices:
    counts = dict(list(count_available_groups(scans).items())[:_MAX_LISTED_GROUP_COUNT])
    all_groups = resolve_groups(scans) if 0 < len(counts) <= MAX_GROUP_COUNT else list(counts)[:2]
    values_by_variable = {}
    for name, variable in unfiltered_scans.variables.items():
        values = np.unique(variable.texts[variable.texts != ""])
        values_by_variable[name] = values.tolist() if len(values) <= MAX_GROUP_COUNT else []
    return CohortChoices(
        group_columns=unfiltered_scans.group_columns,
        scan_counts_by_group=counts,
        all_groups=all_groups,
        default_groups=DEFAULT_GROUPS if counts.keys() >= {*DEFAULT_GROUPS} else all_groups,
        covariate_labels=scans.list_covariates(),
        values_by_variable=values_by_variable,
        coded_variables=[
            name
            for name, values in values_by_variable.items()
            if len(values) > 2 and scans.variables[name].numbers is not None
        ],
        layer_labels={measure.layer: measure.label for measure in scans.measures},
        models=sorted(set(scans.get_text_column("model").tolist()) - {""}),
        encoding=scans.encoding,
        has_ambiguous_encoding=scans.encoding not in UNAMBIGUOUS_ENCODINGS,
    )
