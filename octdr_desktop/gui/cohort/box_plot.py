"""The interactive plot of one layer's distribution, by sector and group."""

from functools import partial

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QPainter, QPen, QPolygonF

from octdr_desktop.cohort.statistics import SIGNIFICANCE_LEVEL
from octdr_desktop.cohort_report.box_plots import GROUP_COLOURS
from octdr_desktop.cohort_report.tables import choose_decimals, format_layer_label
from octdr_desktop.gui import theme
from octdr_desktop.gui.cohort.canvas import CohortPlot, draw_dots, draw_legend
from octdr_desktop.gui.cohort.plot_data import BoxPlotData, describe_estimate
from octdr_desktop.gui.viewer.painting import to_qcolor
from octdr_desktop.gui.viewer.plots.canvas import Annotator, HoverTarget, add_annotations
from octdr_desktop.presentation import format_number


class BoxPlot(CohortPlot[BoxPlotData]):
    """Each group's box in each sector, over a dot for each patient."""

    def add_items(self) -> None:
        results = self.data.results
        panel, _, bottom_axis = self.add_axes_panel()
        labels = (result.measure.sector + "*" * (result.welch.q < SIGNIFICANCE_LEVEL) for result in results)
        bottom_axis.setTicks([list(enumerate(labels))])
        panel.setLimits(xMin=-0.6, xMax=len(results) - 0.4)
        x, y, groups = (
            np.concatenate(columns)
            for columns in zip(
                *((x, dots.values, dots.group_indices) for x, dots in self.data.dots), strict=True
            )
        )
        layers = [
            (x[groups == index], y[groups == index], GROUP_COLOURS[index])
            for index in range(len(self.data.study.groups))
        ]
        add_annotations(panel, partial(draw_dots, layers=layers), z_value=0)
        add_annotations(panel, self._draw_boxes)

    def reset_view(self) -> None:
        values = np.concatenate([patients.values for _, patients in self.data.dots])
        low, high = (values.min(), values.max()) if values.size else (0, 1)
        span = high - low or 1
        self.panels[0].setRange(
            xRange=(-0.6, len(self.data.results) - 0.4),
            yRange=(low - 0.05 * span, high + 0.12 * span),
            padding=0,
        )

    def find_target(self, panel_index: int, position: QPointF) -> HoverTarget | None:
        index, study, results = round(position.x()), self.data.study, self.data.results
        if not 0 <= index < len(results):
            return None
        result, (x, patients) = results[index], self.data.dots[index]
        format_value = partial(format_number, digits=choose_decimals(results), unit=result.measure.unit_label)
        title = f"{result.measure.label}, {result.measure.sector}"
        if (dot := self.find_nearest_point(position, x, patients.values)) is not None:
            scans, row, scan_count = study.cohort.scans, patients.scan_indices[dot], patients.scan_counts[dot]
            source = f"Mean of {scan_count} scans, among them " if scan_count > 1 else "From "
            return HoverTarget(
                f"{title}: {format_value(patients.values[dot])}\n"
                f"{study.groups[patients.group_indices[dot]]}\n{source}{scans.row_labels[row]}",
                scans.get_library_scan_id(row),
            )
        lines = [
            f"{group} (n = {summary.patient_count:,}): median {format_value(summary.percentiles[2])}, "
            f"mean {format_value(summary.mean)}, SD {format_value(summary.sd)}"
            for group, summary in zip(study.groups, result.summaries, strict=True)
        ]
        lines.append(describe_estimate("Welch", result.welch, results))
        if result.trend:
            lines.append(describe_estimate("Trend", result.trend.welch, results))
        return HoverTarget("\n".join([title, *lines]))

    def _draw_boxes(self, annotator: Annotator) -> None:
        painter, map_point, data = annotator.painter, annotator.map_point, self.data
        painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)  # It is slow, and blurs these lines.
        radius = min(5, data.box_half_width * annotator.transform.m11())
        diamond = QPolygonF([QPointF(x, y) * radius for x, y in ((0, -1), (1, 0), (0, 1), (-1, 0))])
        for index, result in enumerate(data.results):
            for offset, summary, colour in zip(
                data.box_offsets, result.summaries, GROUP_COLOURS, strict=False
            ):
                if not summary.patient_count:
                    continue
                low, lower_quartile, median, upper_quartile, high = summary.percentiles
                x = index + offset
                left, right = x - data.box_half_width, x + data.box_half_width
                painter.setPen(QPen(to_qcolor(colour).lighter(125), 1))
                painter.setBrush(to_qcolor(colour, 0.2))
                painter.drawRect(QRectF(map_point(left, upper_quartile), map_point(right, lower_quartile)))
                for near, far in ((lower_quartile, low), (upper_quartile, high)):
                    painter.drawLine(QLineF(map_point(x, near), map_point(x, far)))
                    painter.drawLine(QLineF(map_point((left + x) / 2, far), map_point((right + x) / 2, far)))
                painter.setPen(QPen(to_qcolor(theme.TEXT), 2, c=Qt.PenCapStyle.FlatCap))
                painter.drawLine(QLineF(map_point(left, median), map_point(right, median)))
                painter.setPen(to_qcolor(theme.CANVAS))
                painter.setBrush(to_qcolor(theme.TEXT))
                painter.drawPolygon(diamond.translated(map_point(x, summary.mean)))
        groups = zip(data.study.groups, data.study.demographics.patient_counts, strict=True)
        names = (f"{group} (n = {count:,})" for group, count in groups)
        draw_legend(annotator, format_layer_label(data.results), zip(names, GROUP_COLOURS, strict=False))
