"""The base class of the Cohort page's plots, and the drawing that they share."""

import html
from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QImage, QPainter

from octdr_desktop.domain.arrays import Floats, Integers, Mask
from octdr_desktop.gui import theme
from octdr_desktop.gui.viewer.painting import ALIGN_LEFT, to_qcolor
from octdr_desktop.gui.viewer.plots.canvas import HIT_RADIUS_PX, Annotator, PlotCanvas
from octdr_desktop.presentation.palette import Colour

_DOT_SIZE_PX, _DENSITY_CELL_PX = 5, 3
_MAX_DOT_COUNT = 1500
"""More visible dots are drawn as an image of their density, which takes a bounded time."""


class CohortPlot[Data](PlotCanvas):
    data: Data

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.view.viewport().setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)

    def show_data(self, data: Data) -> None:
        self.data = data
        self.clear_panels()
        self.add_items()
        self.reset_view()

    def add_items(self) -> None:
        """Add the panels that draw `data`."""
        raise NotImplementedError

    def add_axes_panel(self, x_label: str = "", y_label: str = "") -> tuple[Any, Any, Any]:
        """Add the only panel, with grid lines. Return it with its left and bottom axes."""
        left_axis, bottom_axis = pg.AxisItem("left"), pg.AxisItem("bottom")
        panel = self.add_panel(0, 1, (left_axis, bottom_axis))
        left_axis.setGrid(70)
        left_axis.setStyle(maxTickLevel=1, maxTextLevel=1)
        left_axis.setTickDensity(0.6)
        for axis, label in ((bottom_axis, x_label), (left_axis, y_label)):
            axis.enableAutoSIPrefix(False)
            if label:
                axis.setLabel(html.escape(label))
        return panel, left_axis, bottom_axis

    def find_nearest_point(
        self, position: QPointF, x: Floats, y: Floats, radius_px: float = HIT_RADIUS_PX / 2
    ) -> int | None:
        """Return the index of the point nearest to `position`, if it is within `radius_px`."""
        x_per_px, y_per_px = self.panels[0].viewPixelSize()
        distances_px: Floats = np.hypot((x - position.x()) / x_per_px, (y - position.y()) / y_per_px)
        return int(np.nanargmin(distances_px)) if (distances_px <= radius_px).any() else None


def map_to_pixels(annotator: Annotator, x: Floats, y: Floats) -> Floats:
    """Return `(point, 2)`."""
    transform = annotator.transform
    return np.column_stack([x * transform.m11() + transform.dx(), y * transform.m22() + transform.dy()])


def draw_dots(annotator: Annotator, layers: Iterable[tuple[Floats, Floats, Colour]]) -> None:
    """Draw each layer's `(x, y, colour)`."""
    area, painter, visible_layers = annotator.area, annotator.painter, []
    for x, y, colour in layers:
        points_px = map_to_pixels(annotator, x, y)
        is_visible: Mask = (points_px[:, 0] >= area.left()) & (points_px[:, 0] < area.right())
        is_visible &= (points_px[:, 1] >= area.top()) & (points_px[:, 1] < area.bottom())
        visible_layers.append((points_px[is_visible], colour))
    if sum(len(points_px) for points_px, _ in visible_layers) > _MAX_DOT_COUNT:
        _draw_density(annotator, visible_layers)
        return
    for points_px, colour in visible_layers:
        dot = _render_dot(colour, painter.device().devicePixelRatioF())
        for x_px, y_px in (points_px - _DOT_SIZE_PX / 2).round().astype(int).tolist():
            painter.drawImage(x_px, y_px, dot)


@cache
def _render_dot(colour: Colour, pixel_ratio: float) -> QImage:
    """Copying an image is several times faster than drawing an antialiased circle."""
    size_px = round(_DOT_SIZE_PX * pixel_ratio)
    image = QImage(size_px, size_px, QImage.Format.Format_ARGB32_Premultiplied)
    image.fill(0)
    with QPainter(image) as painter:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(to_qcolor(colour, 0.7))
        painter.drawEllipse(image.rect())
    image.setDevicePixelRatio(pixel_ratio)
    return image


def _draw_density(annotator: Annotator, layers: Iterable[tuple[Floats, Colour]]) -> None:
    area = annotator.area
    width, height = (int(length // _DENSITY_CELL_PX) + 1 for length in (area.width(), area.height()))
    pixels = np.zeros((height * width, 4), np.uint8)
    for points_px, colour in layers:
        cells: Integers = ((points_px - (area.left(), area.top())) / _DENSITY_CELL_PX).astype(np.intp)
        counts: Integers = np.bincount(cells[:, 1] * width + cells[:, 0])
        occupied: Integers = np.flatnonzero(counts)
        pixels[occupied, :3] = colour
        pixels[occupied, 3] = np.minimum(95 + 15 * counts[occupied], 190)
    image = QImage(pixels.data, width, height, QImage.Format.Format_RGBA8888)
    target = QRectF(area.left(), area.top(), width * _DENSITY_CELL_PX, height * _DENSITY_CELL_PX)
    annotator.painter.drawImage(target, image)


def draw_legend(annotator: Annotator, title: str, entries: Iterable[tuple[str, Colour]]) -> None:
    """Draw the title and the coloured entries along the top, in as many lines as they need."""
    annotator.painter.setFont(theme.create_font(theme.BODY, bold=True))
    start = annotator.area.topLeft() + QPointF(6, 12)
    position = QPointF(start)
    labels: list[tuple[str, Colour | str]] = [(title, theme.TEXT)]
    labels += [(f"● {name}", colour) for name, colour in entries]
    for text, colour in labels:
        width = annotator.painter.fontMetrics().horizontalAdvance(text) + 24
        if position.x() > start.x() and position.x() + width > annotator.area.right():
            position = QPointF(start.x(), position.y() + 20)
        annotator.draw_label(position, text, colour, ALIGN_LEFT)
        position += QPointF(width, 0)
