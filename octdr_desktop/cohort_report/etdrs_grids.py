"""Effect sizes and significance drawn on the ETDRS grid."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from operator import attrgetter

from octdr_desktop.cohort.statistics import SIGNIFICANCE_LEVEL, CohortAnalysis, EffectEstimate, MeasureResult
from octdr_desktop.cohort_report.group_tables import HOLM_NOTE, describe_trend, with_holm_p
from octdr_desktop.cohort_report.tables import (
    UNCONFIRMED_NOTE,
    choose_decimals,
    describe_ancova,
    describe_visits,
    format_layer_label,
    format_p,
    group_by_layer,
)
from octdr_desktop.domain import Eye, Layer, Sector
from octdr_desktop.measurement import TOTAL
from octdr_desktop.presentation import (
    DIFFERENCE_SCALES,
    ColourScale,
    format_number,
    get_horizontal_orientation_labels,
    labels,
)
from octdr_desktop.reports.layout import blocks, theme
from octdr_desktop.reports.layout.chapters import Block, Chapter
from octdr_desktop.reports.layout.page import Align, Box, PdfPage
from octdr_desktop.reports.pdf.sector_panel import draw_sectors

ROW_HEIGHT = 132.0
_TESTS: dict[str, Callable[[MeasureResult], EffectEstimate]] = {
    "Welch": attrgetter("welch"),
    "ANCOVA": attrgetter("ancova"),
}
_MIN_P = 1e-4
_NOT_SIGNIFICANT_COLOUR = (244, 244, 242)
# In −log10 p, with a step at the significance level, so that other results stay nearly white.
_SIGNIFICANCE_STEP = math.log(SIGNIFICANCE_LEVEL) / math.log(_MIN_P)
_SIGNIFICANCE_SCALE = ColourScale(
    0,
    -math.log10(_MIN_P),
    1,
    (
        (0.0, _NOT_SIGNIFICANT_COLOUR),
        (_SIGNIFICANCE_STEP - 0.002, (232, 228, 238)),
        (_SIGNIFICANCE_STEP + 0.002, (190, 165, 220)),
        (1.0, (70, 25, 120)),
    ),
)


@dataclass(frozen=True)
class EffectGrid:
    """One test's differences, or its p-values, by sector."""

    title: str
    test_name: str
    estimates: Mapping[Sector, EffectEstimate]
    values: Mapping[Sector, float]
    scale: ColourScale
    formatter: Callable[[float], str]
    starred: Sequence[Sector] = ()


@dataclass(frozen=True)
class GridComparison:
    """The effects that a set of grids shows: a difference between two groups, or the trend."""

    title: str
    caption: str
    effect_name: str
    layers: Sequence[Sequence[MeasureResult]]
    """Each result's `welch` and `ancova` are this comparison's."""


def list_comparisons(study: CohortAnalysis, every_pair: bool = False) -> list[GridComparison]:
    """Return the trend, if any, then each group against the first or, with `every_pair`, every pair."""
    results = [result for result in study.results if result.measure.sector != TOTAL]
    comparisons = []
    if study.trend_order:
        trends = (replace(r, welch=r.trend.welch, ancova=r.trend.ancova) for r in results if r.trend)
        caption = _format_caption(study, describe_trend(study).removesuffix("."))
        comparisons.append(GridComparison("Trend", caption, "slope", group_by_layer(trends)))
    for first, second in combinations(study.groups, 2):
        if every_pair or first == study.groups[0]:
            caption = _format_caption(study, f"Differences are {second} minus {first}")
            caption += f" {HOLM_NOTE}" * study.has_several_groups
            layers = group_by_layer(_select_pair(result, (first, second)) for result in results)
            comparisons.append(GridComparison(f"{second} − {first}", caption, "difference", layers))
    return comparisons


def _select_pair(result: MeasureResult, pair: tuple[str, str]) -> MeasureResult:
    if not (contrast := result.contrasts.get(pair)):
        return result
    return replace(result, welch=with_holm_p(contrast.welch), ancova=with_holm_p(contrast.ancova))


def _format_caption(study: CohortAnalysis, effect_description: str) -> str:
    return (
        f"{effect_description}: red if positive, blue if negative, and saturated "
        f"at one SD between patients. Violet marks p below {SIGNIFICANCE_LEVEL}, and * q below "
        f"{SIGNIFICANCE_LEVEL}. "
        f"{UNCONFIRMED_NOTE} {describe_visits(study)} {describe_ancova(study)} "
        "Both eyes are pooled by anatomy and drawn as a right eye. "
        "Superior is at the top. A dash is excluded or not tested."
    )


def build_grid_chapters(study: CohortAnalysis) -> list[Chapter]:
    chapters = []
    for number, comparison in enumerate(list_comparisons(study), 1):
        title, stem = "Effect and significance by sector", "etdrs_grids"
        if study.has_several_groups:
            title, stem = f"By sector: {comparison.title}", f"{stem}_{number}"
        effect_name = comparison.effect_name
        header = build_column_header([f"{test}: {name}" for test in _TESTS for name in (effect_name, "p")])
        if rows := [Block(ROW_HEIGHT, partial(_draw_row, results)) for results in comparison.layers]:
            chapters.append(Chapter(title, comparison.caption, rows, header, stem))
    return chapters


def build_sector_legend() -> Block:
    def draw(page: PdfPage, box: Box) -> None:
        names = list(Sector)
        for eye, cell in zip(Eye, box.split_columns(1, 1, 1)[:2], strict=True):
            page.draw_text(*cell.get_point(0.5, 0.06), labels.EYE_LABELS[eye], theme.BODY, Align.CENTRE)
            indices = {sector: index for index, sector in enumerate(names)}
            draw_sectors(
                page,
                cell.crop_top(cell.top + 12),
                indices,
                eye,
                get_horizontal_orientation_labels(eye),
                None,
                lambda n: names[int(n)],
            )

    return Block(124, draw)


def build_column_header(titles: Sequence[str]) -> Block:
    def draw(page: PdfPage, box: Box) -> None:
        for title, cell in zip(titles, box.split_columns(*[1] * len(titles)), strict=True):
            page.draw_paragraph(cell.split_top(0)[0], title, theme.STRONG, Align.CENTRE)
        page.draw_rule(box, box.bottom - 4, theme.MUTED)

    return Block(18, draw)


def build_effect_grids(results: Sequence[MeasureResult], effect_name: str = "difference") -> list[EffectGrid]:
    variances = [spread.sd**2 for result in results for spread in result.summaries if spread.sd > 0]
    sd = math.sqrt(sum(variances) / len(variances)) if variances else 1
    scale = replace(DIFFERENCE_SCALES[Layer.RETINA], minimum=-sd, maximum=sd)
    formatter = partial(format_number, digits=choose_decimals(results), signed=True)
    grids = []
    for name, test in _TESTS.items():
        estimates = dict.fromkeys(Sector, EffectEstimate()) | {
            Sector(r.measure.sector): test(r) for r in results
        }
        starred = [sector for sector, estimate in estimates.items() if estimate.q < SIGNIFICANCE_LEVEL]
        effect = {sector: estimate.value for sector, estimate in estimates.items()}
        signed_log_p = {sector: _compute_signed_log_p(estimate) for sector, estimate in estimates.items()}
        grids += [
            EffectGrid(f"{name}: {effect_name}", name, estimates, effect, scale, formatter, starred),
            EffectGrid(
                f"{name}: p", name, estimates, signed_log_p, _SIGNIFICANCE_SCALE, _format_signed_log_p
            ),
        ]
    return grids


def _draw_row(results: Sequence[MeasureResult], page: PdfPage, box: Box) -> None:
    content_box = blocks.draw_heading(page, box, format_layer_label(results)).split_bottom(8, 0)[0]
    sides = get_horizontal_orientation_labels(Eye.OD)
    for grid, cell in zip(build_effect_grids(results), content_box.split_columns(1, 1, 1, 1), strict=True):
        draw_sectors(page, cell, grid.values, Eye.OD, sides, grid.scale, grid.formatter, grid.starred)


def _compute_signed_log_p(estimate: EffectEstimate) -> float:
    """Return −log10 p, negated (and so drawn pale) if the robustness checks do not confirm it."""
    return math.log10(max(estimate.p, _MIN_P)) * (1 if estimate.is_unconfirmed else -1)


def _format_signed_log_p(signed_log_p: float) -> str:
    text = format_p(10 ** -abs(signed_log_p)).replace("0.", ".")
    return f"[{text}]" if signed_log_p < 0 else text
