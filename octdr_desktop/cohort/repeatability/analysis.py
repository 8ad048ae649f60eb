"""The entry point of repeatability and agreement: `run_repeatability`."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np

from octdr_desktop.cohort.repeatability.design import Comparison, RepeatabilityDesign
from octdr_desktop.cohort.repeatability.estimators import Replicates, estimate_measure
from octdr_desktop.cohort.repeatability.notices import iter_notices
from octdr_desktop.cohort.repeatability.results import RepeatabilityAnalysis, Stratum
from octdr_desktop.cohort.repeatability.scan_sets import CONDITION_COLUMNS, index_rows, select_sets
from octdr_desktop.cohort.statistics.from_library import read_model_results
from octdr_desktop.cohort.statistics.scan_table import ScanTable, Strings
from octdr_desktop.cohort.statistics.selection import Design, select_measures
from octdr_desktop.cohort.statistics.value_ranges import require_possible_values
from octdr_desktop.domain.arrays import Mask
from octdr_desktop.library import Library

ALL_SETS_LABEL = "All scans"
DEFAULT_DESIGN = RepeatabilityDesign()
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d[\d:.]*$")

_StratumRows = tuple[str, tuple[str, str] | None, Replicates, Mask]


def run_repeatability(
    scans: ScanTable,
    design: RepeatabilityDesign = DEFAULT_DESIGN,
    library: Library | None = None,
    progress: Callable[[float], object] | None = None,
) -> RepeatabilityAnalysis:
    """Estimate the repeatability or agreement of every measure.

    `library`, the source of `scans` if any, supplies the results of models other than the active one.
    `progress` receives the completed fraction and may raise `CancelledError`.
    """
    if design.comparison is Comparison.MODELS and library and not scans.path:
        scans = read_model_results(library, scans)
    sets = select_sets(scans, design)
    measures = select_measures(scans, Design(layers=design.layers, central_subfield=design.central_subfield))
    rows = np.flatnonzero(sets.exclusion_reasons == "")
    times = scans.get_text_column("acquired")[rows]
    if all(map(_ISO_TIME.match, times.tolist())):  # Otherwise the rows are taken to be in order.
        rows = rows[np.argsort(times, kind="stable")]
    included = scans.select_rows(rows).select_measures(measures)
    require_possible_values(included)
    patient_ids = included.get_text_column("patient_id")
    replicates = Replicates(
        rows,
        index_rows(patient_ids),
        index_rows(patient_ids, included.get_text_column("eye")),
        sets.set_indices[rows],
    )
    column = design.comparison.column
    selections = list(
        _iter_level_pairs(included.get_text_column(column), replicates)
        if column
        else _iter_acquisitions(included, replicates)
    )
    strata: list[Stratum] = []
    for label, levels, members, member_rows in selections:
        results = []
        for index, (measure, values) in enumerate(zip(measures, included.values[member_rows].T, strict=True)):
            if progress:
                progress((len(strata) + index / len(measures)) / len(selections))
            results.append(estimate_measure(measure, values, members))
        strata.append(Stratum(label, levels, members.size, tuple(results)))
    analysis = RepeatabilityAnalysis(design, sets, tuple(strata), ())
    return replace(analysis, notices=tuple(iter_notices(analysis)))


def _iter_acquisitions(scans: ScanTable, replicates: Replicates) -> Iterator[_StratumRows]:
    """Yield all sets, then those of each combination of `CONDITION_COLUMNS`, if there are several."""
    yield ALL_SETS_LABEL, None, *replicates.select_complete_sets(np.ones(len(scans), bool))
    varying = [name for name in CONDITION_COLUMNS if len(np.unique(scans.get_text_column(name))) > 1]
    if varying:
        first_rows = index_rows(*map(scans.get_text_column, varying))
        for row in np.unique(first_rows):
            label = ", ".join(scans.get_text_column(name)[row] or f"unknown {name}" for name in varying)
            yield label, None, *replicates.select_complete_sets(first_rows == row)


def _iter_level_pairs(levels: Strings, replicates: Replicates) -> Iterator[_StratumRows]:
    """Yield each alphabetically ordered pair of instruments or models that share a set."""
    for first, second in combinations(np.unique(levels).tolist(), 2):
        paired = replace(replicates, is_second_level=levels == second)
        members, rows = paired.select_complete_sets(np.isin(levels, (first, second)))
        if rows.any():
            yield f"{second} minus {first}", (first, second), members, rows
