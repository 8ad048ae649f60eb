"""The observed change in each ETDRS sector, by group and window."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

from octdr_desktop.cohort.longitudinal import LongitudinalAnalysis, MeasureChange
from octdr_desktop.cohort_report.longitudinal.tables import choose_change_decimals
from octdr_desktop.domain import Layer, Sector
from octdr_desktop.measurement import TOTAL
from octdr_desktop.presentation import DIFFERENCE_SCALES, ColourScale, format_number
from octdr_desktop.util.text import format_count

GRID_CAPTION = (
    "The mean change from baseline of the eyes seen in each window: red if positive, blue if negative, on "
    "one scale for each layer. Both eyes are pooled by anatomy and drawn as a right eye, with superior at "
    "the top. A dash was not measured."
)


@dataclass(frozen=True)
class ChangeGrid:
    title: str
    """The window, and the largest number of eyes in a sector."""
    values: Mapping[Sector, float]


@dataclass(frozen=True)
class GridSeries:
    """One layer in one group, with a grid for each window that has a value."""

    title: str
    grids: tuple[ChangeGrid, ...]
    scale: ColourScale
    formatter: Callable[[float], str]


def list_grid_series(analysis: LongitudinalAnalysis) -> list[GridSeries]:
    """Omit a layer with only one sector."""
    layers: dict[str, dict[Sector, MeasureChange]] = defaultdict(dict)
    for result in (*analysis.results, *analysis.described_results):
        if result.measure.sector != TOTAL:
            layers[result.measure.layer][Sector(result.measure.sector)] = result
    series = []
    for results in (results for results in layers.values() if len(results) > 1):
        grids_by_group = [_build_grids(analysis, results, group) for group in range(len(analysis.groups))]
        magnitudes = (
            abs(value) for grids in grids_by_group for grid in grids for value in grid.values.values()
        )
        limit = max((value for value in magnitudes if value > 0), default=1)
        scale = replace(DIFFERENCE_SCALES[Layer.RETINA], minimum=-limit, maximum=limit)
        formatter = partial(format_number, digits=choose_change_decimals(list(results.values())), signed=True)
        measure = next(iter(results.values())).measure
        label = ", ".join(filter(None, (measure.label, measure.unit_label)))
        series += [
            GridSeries(f"{label}: {name}", grids, scale, formatter)
            for name, grids in zip(analysis.groups, grids_by_group, strict=True)
            if grids
        ]
    return series


def _build_grids(
    analysis: LongitudinalAnalysis, results: Mapping[Sector, MeasureChange], group: int
) -> tuple[ChangeGrid, ...]:
    grids = []
    for index, window in enumerate(analysis.windows[1:], 1):
        changes = {sector: result.changes[group][index] for sector, result in results.items()}
        if eye_count := max(change.eye_count for change in changes.values()):
            values = {sector: change.observed_change.value for sector, change in changes.items()}
            title = f"{window.label} ({format_count(eye_count, 'eye')})"
            grids.append(ChangeGrid(title, dict.fromkeys(Sector, math.nan) | values))
    return tuple(grids)
