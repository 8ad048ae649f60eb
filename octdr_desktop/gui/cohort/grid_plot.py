"""The interactive ETDRS grids of effect sizes, or of the change in each window."""

import math
from collections.abc import Sequence

from PySide6.QtCore import QPointF

from octdr_desktop.domain import Eye
from octdr_desktop.gui.cohort.canvas import CohortPlot
from octdr_desktop.gui.cohort.plot_data import SectorGrid
from octdr_desktop.gui.cohort.sector_diagram import add_sector_diagram, find_sector, reset_diagram
from octdr_desktop.gui.viewer.plots.canvas import HoverTarget

_ASPECT_RATIO = 1.8


class GridPlot(CohortPlot[Sequence[SectorGrid]]):
    def add_items(self) -> None:
        grid_count = len(self.data)
        column_count = max(
            range(1, grid_count + 1), key=lambda n: min(_ASPECT_RATIO / n, 1 / math.ceil(grid_count / n))
        )
        for index, grid in enumerate(self.data):
            panel = self.add_panel(*divmod(index, column_count))
            add_sector_diagram(panel, grid.title, Eye.OD, grid.values, grid.texts, grid.scale)

    def reset_view(self) -> None:
        for panel in self.panels:
            reset_diagram(panel)

    def find_target(self, panel_index: int, position: QPointF) -> HoverTarget | None:
        sector = find_sector(position, Eye.OD)
        return None if sector is None else HoverTarget(self.data[panel_index].descriptions[sector])
