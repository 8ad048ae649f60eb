"""Renders the B-scans and maps of a matched pair. It runs on a worker, and does not import Qt."""

from collections.abc import Sequence
from dataclasses import dataclass

from octdr_desktop.cohort.statistics import OutcomeMeasure
from octdr_desktop.cohort_report.pair_figures import EyeFigure, get_map_scale
from octdr_desktop.domain.arrays import Pixels
from octdr_desktop.presentation import overlay_grid, render_cross_section, render_map
from octdr_desktop.presentation.maps import compute_map_size

BSCAN_WIDTH_PX = 768
"""Of the wider of the two B-scans."""
_AXIAL_STRETCH, _MAP_SIZE_PX = 3, 384


@dataclass(frozen=True, eq=False)
class EyeImages:
    """An image is None if the source is a table, or the scan has no such map."""

    figure: EyeFigure
    bscan: Pixels | None
    retina_centre_px: float
    """The row of `bscan` that is shown at the centre."""
    layer_map: Pixels | None


def render_pair_images(figures: Sequence[EyeFigure], measure: OutcomeMeasure) -> list[EyeImages]:
    """Both B-scans have one magnification."""
    px_per_um = BSCAN_WIDTH_PX / max(
        (_get_width_um(figure) for figure in figures if figure.panels), default=1
    )
    return [
        EyeImages(figure, *_render_bscan(figure, px_per_um), _render_map(figure, measure))
        for figure in figures
    ]


def _render_bscan(figure: EyeFigure, px_per_um: float) -> tuple[Pixels | None, float]:
    if not figure.panels:
        return None, 0
    bscan = figure.panels[-1]
    section, px_per_row = bscan.cross_section, px_per_um * bscan.axial_um * _AXIAL_STRETCH
    size = round(_get_width_um(figure) * px_per_um), round(len(section.pixels) * px_per_row)
    return render_cross_section(section, size=size), sum(section.compute_retina_rows()) / 2 * px_per_row


def _render_map(figure: EyeFigure, measure: OutcomeMeasure) -> Pixels | None:
    scale = get_map_scale(measure)
    if not (scale and figure.grid and measure.layer in figure.maps):
        return None
    heights_um, enface = figure.maps[measure.layer]
    size = compute_map_size(figure.grid.geometry, _MAP_SIZE_PX)
    return overlay_grid(render_map(heights_um, scale, enface, size), figure.grid)


def _get_width_um(figure: EyeFigure) -> float:
    """Return the B-scan's width; with an unknown spacing, that at which its pixels are square."""
    bscan = figure.panels[-1]
    return float(bscan.cross_section.pixels.shape[1] * (bscan.column_um or bscan.axial_um * _AXIAL_STRETCH))
