"""The interactive figure of a matched pair: each eye's B-scan, and one layer's map and ETDRS grid."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyqtgraph as pg
from PySide6.QtCore import QPointF, QRectF

from octdr_desktop.cohort.statistics import OutcomeMeasure
from octdr_desktop.cohort_report import pair_figures
from octdr_desktop.cohort_report.pair_figures import EyeFigure
from octdr_desktop.cohort_report.tables import format_layer_label
from octdr_desktop.domain import Eye
from octdr_desktop.domain.arrays import Pixels
from octdr_desktop.gui import theme
from octdr_desktop.gui.cohort.canvas import CohortPlot
from octdr_desktop.gui.cohort.pair_images import BSCAN_WIDTH_PX
from octdr_desktop.gui.cohort.plot_data import PairPlotData
from octdr_desktop.gui.cohort.sector_diagram import add_sector_diagram, find_sector, reset_diagram
from octdr_desktop.gui.viewer.painting import ALIGN_LEFT, ALIGN_RIGHT
from octdr_desktop.gui.viewer.plots.canvas import Annotator, HoverTarget, add_annotations
from octdr_desktop.presentation.maps import find_point_at_position


@dataclass(frozen=True)
class _PanelHandlers:
    reset_view: Callable[[], object]
    find_target: Callable[[QPointF], HoverTarget | None]


class PairPlot(CohortPlot[PairPlotData]):
    """One row for each eye. A table has no images, so its pairs have only the grids."""

    def add_items(self) -> None:
        self._handlers: list[_PanelHandlers] = []
        measure, label = self.data.results[0].measure, format_layer_label(self.data.results)
        for row, images in enumerate(self.data.images):
            figure = images.figure
            if images.bscan is not None:
                self._add_bscan(row, figure, images.bscan, images.retina_centre_px)
            if images.layer_map is not None:
                self._add_map(row, figure, images.layer_map, measure)
            title = label if figure.panels else f"{figure.title} · {label}"
            self._add_grid(row, figure, self.data.eye, measure, title)
        has_images = any(images.bscan is not None for images in self.data.images)
        for column, stretch in enumerate((5 * has_images, 3 * has_images, 3)):
            self.view.ci.layout.setColumnStretchFactor(column, stretch)

    def reset_view(self) -> None:
        for handlers in self._handlers:
            handlers.reset_view()

    def find_target(self, panel_index: int, position: QPointF) -> HoverTarget | None:
        return self._handlers[panel_index].find_target(position)

    def _add_bscan(self, row: int, figure: EyeFigure, image: Pixels, centre_px: float) -> None:
        target = HoverTarget(f"{figure.title}\n{figure.panels[-1].label}", figure.scan_id)
        visible_rect = QRectF((image.shape[1] - BSCAN_WIDTH_PX) / 2, centre_px, BSCAN_WIDTH_PX, 1)
        self._add_image(self.add_panel(row, 0), image, visible_rect, figure.title, figure, lambda _: target)

    def _add_map(self, row: int, figure: EyeFigure, image: Pixels, measure: OutcomeMeasure) -> None:
        scale = pair_figures.get_map_scale(measure)
        assert scale and figure.grid
        heights_um, geometry = figure.maps[measure.layer][0], figure.grid.geometry
        height, width = image.shape[:2]

        def find_target(position: QPointF) -> HoverTarget | None:
            point = find_point_at_position(geometry, position.x() / width, position.y() / height)
            bscan, ascan = round(point.bscan), round(point.ascan)
            if not (0 <= bscan < geometry.shape[0] and 0 <= ascan < geometry.shape[2]):
                return None
            value = heights_um[bscan, ascan]
            return HoverTarget(
                f"{measure.label}: {scale.format_value(float(value), scale.unit)}", figure.scan_id
            )

        title = f"{scale.format_value(scale.minimum)}–{scale.format_value(scale.maximum, scale.unit)}"
        self._add_image(
            self.add_panel(row, 1), image, QRectF(0, 0, width, height), title, figure, find_target
        )

    def _add_grid(self, row: int, figure: EyeFigure, eye: Eye, measure: OutcomeMeasure, title: str) -> None:
        values, scale, formatter = pair_figures.get_sector_values(figure, measure)
        texts = {sector: formatter(value) for sector, value in values.items()}
        panel = self.add_panel(row, 2)
        add_sector_diagram(panel, title, eye, values, texts, scale)

        def find_target(position: QPointF) -> HoverTarget | None:
            sector = find_sector(position, eye)
            if sector is None:
                return None
            return HoverTarget(
                f"{measure.label}, {sector}: {texts[sector]} {measure.unit_label}", figure.scan_id
            )

        self._handlers.append(_PanelHandlers(partial(reset_diagram, panel), find_target))

    def _add_image(
        self,
        panel: Any,
        image: Pixels,
        visible_rect: QRectF,
        title: str,
        figure: EyeFigure,
        find_target: Callable[[QPointF], HoverTarget | None],
    ) -> None:
        def draw_labels(annotator: Annotator) -> None:
            area = annotator.area & annotator.transform.mapRect(QRectF(0, 0, image.shape[1], image.shape[0]))
            annotator.painter.setFont(theme.create_font(theme.SMALL, bold=True))
            annotator.draw_label(area.topLeft() + QPointF(2, 10), title, align=ALIGN_LEFT)
            annotator.draw_label(area.bottomLeft() + QPointF(2, -10), figure.sides[0], align=ALIGN_LEFT)
            annotator.draw_label(area.bottomRight() + QPointF(-2, -10), figure.sides[1], align=ALIGN_RIGHT)

        panel.invertY()
        panel.setAspectLocked()
        panel.addItem(pg.ImageItem(image, levels=(0, 255)))
        add_annotations(panel, draw_labels)
        self._handlers.append(_PanelHandlers(partial(panel.setRange, visible_rect, padding=0), find_target))
        self._handlers[-1].reset_view()
