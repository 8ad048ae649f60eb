"""Filters a `ScanTable` by its own variables, and recodes numbers as categories."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from octdr_desktop.cohort.statistics.scan_table import ScanTable, StatisticsError
from octdr_desktop.cohort.statistics.variable_columns import VariableColumn
from octdr_desktop.domain.arrays import Mask
from octdr_desktop.library import VariableFilter
from octdr_desktop.library.variables.filters import Condition, require_name
from octdr_desktop.util.text import format_count, format_list


def treat_as_categories(scans: ScanTable, names: Iterable[str]) -> ScanTable:
    """Return `scans` with the variables `names` as categories, even if their values are numbers."""
    resolved_names = [require_name(scans.variables, name) for name in names]
    categories = {name: VariableColumn(scans.variables[name].texts) for name in resolved_names}
    return replace(scans, variables={**scans.variables, **categories})


def filter_scans(scans: ScanTable, conditions: Iterable[str]) -> ScanTable:
    """Return the scans that meet all `conditions`, such as `arm=A` and `eGFR<60`, with a notice of the
    rest.
    """
    is_selected: Mask = np.ones(len(scans), bool)
    filters = []
    for text in conditions:
        condition = Condition.from_text(text, scans.variables)
        variable = scans.variables[condition.name]
        variable.require_valid()
        distinct_texts, indices = np.unique(variable.texts, return_inverse=True)
        values = distinct_texts.tolist()
        filters.append(VariableFilter.from_condition(condition, variable.kind, set(values) - {""}))
        is_selected &= np.array([filters[-1].matches(value) for value in values], bool)[indices]
    if not filters:
        return scans
    description = format_list(filters, len(filters))
    if not is_selected.any():
        raise StatisticsError(f"No scan has {description}", "Change the conditions", scans.path)
    total = format_count(len(scans), "scan")
    note = f"Of {total}, only the {is_selected.sum():,} with {description} were considered."
    filter_note = f"{scans.filter_note} {note}".strip()
    return replace(scans.select_rows(is_selected), notices=(*scans.notices, note), filter_note=filter_note)
