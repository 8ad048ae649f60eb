"""The interactive Bland–Altman plot of one measurement."""

import math
from functools import partial

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRectF
from PySide6.QtGui import QPen

from octdr_desktop.cohort.repeatability import IntervalEstimate
from octdr_desktop.cohort_report.bland_altman import format_difference_label
from octdr_desktop.cohort_report.repeatability_tables import (
    choose_agreement_decimals,
    format_estimate,
    format_measure_label,
)
from octdr_desktop.domain.arrays import Floats
from octdr_desktop.gui.cohort.canvas import CohortPlot, draw_dots, draw_legend
from octdr_desktop.gui.cohort.plot_data import AgreementPlotData
from octdr_desktop.gui.viewer.painting import ALIGN_RIGHT, to_qcolor
from octdr_desktop.gui.viewer.plots.canvas import Annotator, HoverTarget, add_annotations
from octdr_desktop.presentation import format_number
from octdr_desktop.presentation.palette import Colour

_BIAS_COLOUR, _LIMIT_COLOUR, _POINT_COLOUR = (86, 180, 233), (240, 110, 100), (215, 220, 226)


class AgreementPlot(CohortPlot[AgreementPlotData]):
    def add_items(self) -> None:
        result = self.data.result
        y_label = f"Difference: {format_difference_label(self.data.stratum)}"
        panel, *_ = self.add_axes_panel("Mean of the two values", y_label)
        layers = [(result.pair_means, result.pair_differences, _POINT_COLOUR)]
        add_annotations(panel, partial(draw_dots, layers=layers), z_value=0)
        add_annotations(panel, self._draw_lines)

    def reset_view(self) -> None:
        result = self.data.result
        y: Floats = np.concatenate(
            [result.pair_differences, [0], [line.value for _, line, _ in self._list_lines()]]
        )
        x_margin, y_margin = (0.1 * (np.nanmax(v) - np.nanmin(v)) or 1 for v in (result.pair_means, y))
        self.panels[0].setRange(
            xRange=(result.pair_means.min() - x_margin, result.pair_means.max() + 2 * x_margin),
            yRange=(np.nanmin(y) - y_margin, np.nanmax(y) + 2 * y_margin),
            padding=0,
        )

    def find_target(self, panel_index: int, position: QPointF) -> HoverTarget | None:
        result, scans = self.data.result, self.data.scans
        decimals, unit = choose_agreement_decimals(result), result.measure.unit_label
        if (index := self.find_nearest_point(position, result.pair_means, result.pair_differences)) is None:
            lines = (
                f"{name}: {format_estimate(line, decimals, True)}" for name, line, _ in self._list_lines()
            )
            return HoverTarget("\n".join([format_measure_label(result), *lines]))
        row = result.pair_rows[index]
        difference = format_number(result.pair_differences[index], decimals, unit=unit, signed=True)
        mean = format_number(result.pair_means[index], decimals, unit=unit)
        return HoverTarget(
            f"Difference {difference}, mean {mean}\nFrom {scans.row_labels[row]}",
            scans.get_library_scan_id(row),
        )

    def _list_lines(self) -> list[tuple[str, IntervalEstimate, Colour]]:
        result = self.data.result
        return [
            ("Upper limit", result.upper_limit, _LIMIT_COLOUR),
            ("Bias", result.bias, _BIAS_COLOUR),
            ("Lower limit", result.lower_limit, _LIMIT_COLOUR),
        ]

    def _draw_lines(self, annotator: Annotator) -> None:
        painter, area, result = annotator.painter, annotator.area, self.data.result
        for name, line, colour in self._list_lines():
            y, low, high = (annotator.map_point(0, value).y() for value in line[:3])
            if not math.isnan(line.ci_low):
                painter.fillRect(QRectF(area.left(), high, area.width(), low - high), to_qcolor(colour, 0.12))
            if area.top() <= y <= area.bottom():
                painter.setPen(QPen(to_qcolor(colour), 1.5))
                painter.drawLine(QLineF(area.left(), y, area.right(), y))
                value = format_number(line.value, choose_agreement_decimals(result), signed=True)
                annotator.draw_label(
                    QPointF(area.right() - 4, y - 10), f"{name} {value}", colour, ALIGN_RIGHT
                )
        draw_legend(annotator, f"{format_measure_label(result)} ({len(result.pair_means):,} differences)", ())
