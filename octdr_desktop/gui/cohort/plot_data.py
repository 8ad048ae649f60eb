"""What the Cohort page's plots draw. A worker prepares it, so this module does not import Qt."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from octdr_desktop.cohort.repeatability import MeasureAgreement, RepeatabilityAnalysis, Stratum
from octdr_desktop.cohort.statistics import CohortAnalysis, EffectEstimate, MeasureResult, ScanTable
from octdr_desktop.cohort.statistics.descriptive import PatientValues, list_patient_values
from octdr_desktop.cohort_report import bland_altman, box_plots, etdrs_grids, pair_figures
from octdr_desktop.cohort_report.repeatability_tables import format_measure_label, format_stratum_title
from octdr_desktop.cohort_report.tables import choose_decimals, format_layer_label, format_p, format_p_cell
from octdr_desktop.domain import Eye, Sector
from octdr_desktop.domain.arrays import Floats
from octdr_desktop.gui.cohort.pair_images import EyeImages, render_pair_images
from octdr_desktop.library import Library
from octdr_desktop.presentation import ColourScale, format_number

type LayerResults = Sequence[MeasureResult]


@dataclass(frozen=True)
class PlotSet:
    """Plots with one caption, of which the user selects one."""

    title: str
    caption: str
    loaders: Mapping[str, Callable[[], Any]]
    """By label, a function that returns a plot's data."""


@dataclass(frozen=True, eq=False)
class BoxPlotData:
    study: CohortAnalysis
    results: LayerResults
    box_offsets: Floats
    """Each group's, in units of the distance between sectors, like `box_half_width`."""
    box_half_width: float
    dots: Sequence[tuple[Floats, PatientValues]]
    """For each sector, the dots' horizontal positions and their values."""


@dataclass(frozen=True)
class SectorGrid:
    title: str
    values: Mapping[Sector, float]
    texts: Mapping[Sector, str]
    descriptions: Mapping[Sector, str]
    """The hover texts."""
    scale: ColourScale


@dataclass(frozen=True)
class PairPlotData:
    images: Sequence[EyeImages]
    eye: Eye
    results: LayerResults


@dataclass(frozen=True)
class AgreementPlotData:
    scans: ScanTable
    stratum: Stratum
    result: MeasureAgreement


def list_box_plots(study: CohortAnalysis) -> list[PlotSet]:
    loaders = _map_layers(box_plots.list_layers(study), partial(_build_box_data, study))
    return [PlotSet("", box_plots.format_caption(study), loaders)]


def list_effect_grids(study: CohortAnalysis) -> list[PlotSet]:
    return [
        PlotSet(c.title, c.caption, _map_layers(c.layers, partial(_build_effect_grids, c.effect_name)))
        for c in etdrs_grids.list_comparisons(study, every_pair=True)
    ]


def list_pair_plots(study: CohortAnalysis, library: Library | None) -> list[PlotSet]:
    @cache
    def load_figures(index: int) -> Sequence[pair_figures.EyeFigure]:
        return pair_figures.load_eye_figures(study, library, study.pairs[index])

    def load_pair(index: int, results: LayerResults) -> PairPlotData:
        images = render_pair_images(load_figures(index), results[0].measure)
        return PairPlotData(images, study.pairs[index].eye, results)

    caption, layers = (
        pair_figures.format_caption(has_maps=library is not None),
        pair_figures.list_layers(study),
    )
    return [
        PlotSet(
            pair_figures.format_title(index + 1, pair),
            caption,
            _map_layers(layers, partial(load_pair, index)),
        )
        for index, pair in enumerate(study.pairs)
    ]


def list_agreement_plots(analysis: RepeatabilityAnalysis) -> list[PlotSet]:
    return [
        PlotSet(
            format_stratum_title(analysis, stratum),
            bland_altman.format_caption(stratum),
            {
                format_measure_label(result): partial(
                    AgreementPlotData, analysis.sets.source, stratum, result
                )
                for result in bland_altman.list_plotted_results(stratum)
            },
        )
        for stratum in analysis.strata
    ]


def describe_estimate(test_name: str, estimate: EffectEstimate, results: LayerResults) -> str:
    if not estimate.is_tested:
        return f"{test_name}: not tested. {estimate.note}".strip()
    significance = f"p {format_p_cell(estimate)}, q {format_p(estimate.q)}"
    if np.isnan(estimate.value):
        return f"{test_name}, overall: {significance}"
    value, low, high = (
        format_number(number, choose_decimals(results), signed=True)
        for number in (estimate.value, estimate.ci_low, estimate.ci_high)
    )
    return f"{test_name}: {value} {results[0].measure.unit_label} (95% CI {low} to {high}), {significance}"


def _map_layers(
    layers: Sequence[LayerResults], load: Callable[[LayerResults], object]
) -> dict[str, Callable[[], Any]]:
    return {format_layer_label(results): partial(load, results) for results in layers}


def _build_box_data(study: CohortAnalysis, results: LayerResults) -> BoxPlotData:
    group_count = len(study.groups)
    spacing = 0.8 / group_count
    offsets: Floats = spacing * (np.arange(group_count, dtype=float) - (group_count - 1) / 2)
    half_width, dots = 0.4 * spacing, []
    for index, result in enumerate(results):
        patients = list_patient_values(study.cohort, result.measure)
        jitter: Floats = np.random.default_rng(0).uniform(-0.8, 0.8, len(patients.values)) * half_width
        dots.append((index + offsets[patients.group_indices] + jitter, patients))
    return BoxPlotData(study, results, offsets, half_width, dots)


def _build_effect_grids(effect_name: str, results: LayerResults) -> list[SectorGrid]:
    label = results[0].measure.label
    return [
        SectorGrid(
            f"{grid.title} · {format_layer_label(results)}" if index == 0 else grid.title,
            grid.values,
            {s: grid.formatter(value) + "*" * (s in grid.starred) for s, value in grid.values.items()},
            {
                sector: f"{label}, {sector}\n{describe_estimate(grid.test_name, estimate, results)}"
                for sector, estimate in grid.estimates.items()
            },
            grid.scale,
        )
        for index, grid in enumerate(etdrs_grids.build_effect_grids(results, effect_name))
    ]
