"""A tab of the Cohort page with a result table."""

from collections.abc import Sequence
from functools import partial
from operator import itemgetter
from typing import TYPE_CHECKING

from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QTableView, QWidget

from octdr_desktop.gui import theme
from octdr_desktop.gui.cohort.fields import ResultSelector
from octdr_desktop.gui.widgets.basic import PlainLabel, create_hbox, create_vbox
from octdr_desktop.gui.widgets.tables import RowTableColumn, RowTableModel, RowTableView

if TYPE_CHECKING:
    from octdr_desktop.cohort_report import tables

_MEASURED_CELL_COUNT, _CELL_MARGINS_PX = 12, 18
_MAX_WIDTH_SCALE = 1.5


def get_cell_colour(column_index: int, cells: tables.TextRow) -> str:
    from octdr_desktop.cohort_report.tables import SignificantCell

    return theme.WARNING if isinstance(cells[column_index], SignificantCell) else theme.TEXT


class _FittedTableView(RowTableView["tables.TextRow"]):
    """Widens its columns only as far as they all stay visible."""

    def resizeEvent(self, event: QResizeEvent) -> None:
        widths = [column.width for column in self.row_model.columns]
        scale = min(max(event.size().width() / sum(widths), 1), _MAX_WIDTH_SCALE)
        for column_index, width in enumerate(widths):
            self.setColumnWidth(column_index, int(width * scale))
        QTableView.resizeEvent(self, event)


class CohortTableView(QWidget):
    """The table that the user selects, with its caption."""

    def __init__(self) -> None:
        super().__init__()
        self.table: RowTableView[tables.TextRow] | None = None
        self._tables: Sequence[tables.ResultTable] = ()
        self.selector, self._caption = (
            ResultSelector("The table to show"),
            PlainLabel(role="small", wrap=True),
        )
        self.selector.currentIndexChanged.connect(self._show_selected_table)
        self._layout = create_vbox(create_hbox(self.selector, None), self._caption, margin=8)
        self.setLayout(self._layout)

    def show_tables(self, result_tables: Sequence[tables.ResultTable]) -> None:
        self._tables = result_tables
        self.selector.set_labels([table.title for table in result_tables])
        self.selector.setVisible(len(result_tables) > 1)
        self._show_selected_table()

    def _show_selected_table(self) -> None:
        table = self._tables[self.selector.currentIndex()]
        self._caption.setText(table.caption)
        columns: list[RowTableColumn[tables.TextRow]] = []
        for column_index, cells in enumerate(zip(table.header, *table.rows, strict=True)):
            longest_cells = sorted(cells, key=len)[-_MEASURED_CELL_COUNT:]
            width = max(map(self.fontMetrics().horizontalAdvance, longest_cells)) + _CELL_MARGINS_PX
            columns.append(
                RowTableColumn(
                    cells[0],
                    itemgetter(column_index),
                    width,
                    column_index >= table.label_column_count,
                    partial(get_cell_colour, column_index),
                )
            )
        previous_table, self.table = self.table, _FittedTableView(RowTableModel(columns), table.title)
        self.table.row_model.set_rows(table.rows)
        self._layout.addWidget(self.table, 1)
        if previous_table:
            self.table.updateGeometries()
            self.table.verticalScrollBar().setValue(previous_table.verticalScrollBar().value())
            self._layout.removeWidget(previous_table)
            previous_table.deleteLater()
