"""The schematic ETDRS grid of the Cohort plots: a unit circle in which y points inferiorly."""

import math
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPolygonF, qGray

from octdr_desktop.domain import Eye, Sector
from octdr_desktop.gui import theme
from octdr_desktop.gui.viewer.painting import to_qcolor, to_qpolygon
from octdr_desktop.gui.viewer.plots.canvas import Annotator, add_annotations
from octdr_desktop.measurement import get_sector_offset_um
from octdr_desktop.presentation import ColourScale, get_horizontal_orientation_labels

_RADII = (0.0, 0.27, 0.635, 1.0)
"""Not to scale: the central subfield is enlarged to fit its value."""


def add_sector_diagram(
    panel: Any,
    title: str,
    eye: Eye,
    values: Mapping[Sector, float],
    texts: Mapping[Sector, str],
    scale: ColourScale | None,
) -> None:
    def draw_diagram(annotator: Annotator) -> None:
        painter = annotator.painter
        font_px = annotator.transform.m11() * 0.575 / max(5, *map(len, texts.values()))
        painter.setFont(theme.create_font(int(np.clip(font_px, 8, 18)), bold=True))
        fills = {
            sector: to_qcolor(scale.get_colour(value) if scale and math.isfinite(value) else theme.RAISED)
            for sector, value in values.items()
        }
        _draw_sectors(annotator, eye, fills)
        for sector, fill in fills.items():
            inner, outer, middle = _get_polar_bounds(sector, eye)
            radius = (inner + outer) / 2 if inner else 0
            text_area = QRectF(0, 0, 200, 40)
            text_area.moveCenter(annotator.map_point(radius * math.cos(middle), radius * math.sin(middle)))
            painter.setPen(to_qcolor("black" if qGray(fill.rgb()) > 130 else "white"))
            painter.drawText(text_area, Qt.AlignmentFlag.AlignCenter, texts[sector])
        painter.setFont(theme.create_font(theme.SMALL, bold=True))
        annotator.draw_label(annotator.map_point(0, -1) - QPointF(0, 12), title)
        for side, label in zip((-1, 1), get_horizontal_orientation_labels(eye), strict=True):
            annotator.draw_label(annotator.map_point(side, 0) + QPointF(10 * side, 0), label, theme.MUTED)

    panel.invertY()
    panel.setAspectLocked()
    add_annotations(panel, draw_diagram)
    reset_diagram(panel)


def _draw_sectors(annotator: Annotator, eye: Eye, fills: Mapping[Sector, QColor]) -> None:
    """Only the hairline borders are antialiased, because antialiased fills and wide pens are slow."""
    painter, outlines = annotator.painter, []
    painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
    painter.setPen(Qt.PenStyle.NoPen)
    for sector, fill in fills.items():
        outlines.append(annotator.transform.map(_build_outline(sector, eye)))
        painter.setBrush(fill)
        painter.drawPolygon(outlines[-1])
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.setPen(to_qcolor(theme.CANVAS))
    painter.setBrush(Qt.BrushStyle.NoBrush)
    for outline in outlines:
        painter.drawPolygon(outline)


@cache
def _build_outline(sector: Sector, eye: Eye) -> QPolygonF:
    inner, outer, middle = _get_polar_bounds(sector, eye)
    angles = middle + np.linspace(-1, 1, 40) * (math.pi if sector is Sector.CS else math.pi / 4)
    arc = np.column_stack([np.cos(angles), np.sin(angles)])
    return to_qpolygon(np.concatenate([outer * arc, inner * arc[::-1]]) if inner else outer * arc)


def reset_diagram(panel: Any) -> None:
    panel.setRange(xRange=(-1.2, 1.2), yRange=(-1.22, 1.04), padding=0)


def find_sector(position: QPointF, eye: Eye) -> Sector | None:
    radius, angle = math.hypot(position.x(), position.y()), math.atan2(position.y(), position.x())
    for sector in Sector:
        inner, outer, middle = _get_polar_bounds(sector, eye)
        if inner <= radius < outer and (not inner or math.cos(angle - middle) >= math.cos(math.pi / 4)):
            return sector
    return None


def _get_polar_bounds(sector: Sector, eye: Eye) -> tuple[float, float, float]:
    """Return the inner and outer radius, and the angle of the middle in radians."""
    ring = 0 if sector is Sector.CS else 1 if sector.endswith("I") else 2
    right_um, down_um = get_sector_offset_um(sector, eye)
    return _RADII[ring], _RADII[ring + 1], math.atan2(down_um, right_um)
