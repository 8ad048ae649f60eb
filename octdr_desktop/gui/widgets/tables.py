"""A generic read-only table model and view whose rows are Python objects."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

from PySide6.QtCore import (
    QAbstractTableModel,
    QItemSelection,
    QItemSelectionModel,
    QModelIndex,
    QPersistentModelIndex,
    Qt,
)
from PySide6.QtGui import QColor, QFont, QFontMetrics, QPainter, QPaintEvent, QResizeEvent, QStaticText
from PySide6.QtWidgets import QTableView

from octdr_desktop.gui import theme
from octdr_desktop.gui.widgets.basic import to_rich_text

ModelIndex = QModelIndex | QPersistentModelIndex
ROOT_INDEX = QModelIndex()

_ALIGN_LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
_ALIGN_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
_TEXT_CACHE_SIZE = 2048
"""In cells; about three screens."""
_PADDING_PX = 8
_MAX_LENGTH_WITHOUT_TOOLTIP = 11
"""In characters. A longer text gets a tooltip in case it is elided."""
_MIN_STRETCH_WIDTH_PX = 120
_DESIGN_WIDTH_PX, _MAX_WIDTH_SCALE = 1040, 1.5
"""In a wider table the fixed columns scale up, which keeps a name close to its values."""


@dataclass(frozen=True)
class RowTableColumn[T]:
    """A column's title, and the functions that map a row to its cell's text and colour."""

    title: str
    text: Callable[[T], str]
    width: int = 0
    """In pixels; 0 stretches the column over the remaining width."""
    numeric: bool = False
    colour: Callable[[T], str] = lambda _: theme.TEXT


class RowTableModel[T](QAbstractTableModel):
    def __init__(self, columns: Sequence[RowTableColumn[T]]) -> None:
        super().__init__()
        self.columns = columns
        self.rows: Sequence[T] = ()

    def get_row(self, row_index: int) -> T | None:
        """Return the row, or None while a lazy model is fetching it."""
        return self.rows[row_index]

    def set_rows(self, rows: Sequence[T]) -> None:
        self.beginResetModel()
        self.rows = rows
        self.endResetModel()

    def rowCount(self, parent: ModelIndex = ROOT_INDEX) -> int:
        return 0 if parent.isValid() else len(self.rows)

    def columnCount(self, parent: ModelIndex = ROOT_INDEX) -> int:
        return 0 if parent.isValid() else len(self.columns)

    def data(self, index: ModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if role not in (Qt.ItemDataRole.DisplayRole, Qt.ItemDataRole.ToolTipRole):
            return None
        row, column = self.get_row(index.row()), self.columns[index.column()]
        text = "" if row is None else column.text(row)
        if role == Qt.ItemDataRole.DisplayRole:
            return text
        return to_rich_text(text) if len(text) > _MAX_LENGTH_WITHOUT_TOOLTIP else None

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> Any:
        if orientation is Qt.Orientation.Vertical:
            return None
        column = self.columns[section]
        if role == Qt.ItemDataRole.TextAlignmentRole:
            return _ALIGN_RIGHT if column.numeric else _ALIGN_LEFT
        return column.title if role == Qt.ItemDataRole.DisplayRole else None


@cache
def _get_colour(name: str) -> QColor:
    return QColor(name)


@lru_cache(_TEXT_CACHE_SIZE)
def _lay_out_text(text: str, width_px: int, font_description: str) -> tuple[QStaticText, int, int]:
    """Return `text` elided to `width_px`, with its width and height. Shaping takes longer than drawing."""
    font = QFont()
    font.fromString(font_description)
    metrics = QFontMetrics(font)
    text = metrics.elidedText(" ".join(text.splitlines()), Qt.TextElideMode.ElideRight, width_px)
    static_text = QStaticText(text)
    static_text.setTextFormat(Qt.TextFormat.PlainText)
    return static_text, metrics.horizontalAdvance(text), metrics.height()


class RowTableView[T](QTableView):
    def __init__(self, model: RowTableModel[T], name: str) -> None:
        super().__init__()
        self.row_model = model
        self.setAccessibleName(name)
        self.setModel(model)
        self.setShowGrid(False)
        self.setTabKeyNavigation(False)
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(30)
        header = self.horizontalHeader()
        # With the table's selection model, the header would test every selected row on each paint.
        header.setSelectionModel(QItemSelectionModel(model, self))

    def get_selected_indices(self) -> list[int]:
        selection = self.selectionModel().selection()
        spans = map(selection.at, range(selection.count()))
        return sorted({row_index for span in spans for row_index in range(span.top(), span.bottom() + 1)})

    def get_selected_rows(self) -> list[T]:
        return [self.row_model.rows[row_index] for row_index in self.get_selected_indices()]

    def update_rows(self, rows: Sequence[T], key: Callable[[T], object]) -> None:
        """Replace the rows, keeping the scroll position and the selection, which is matched by `key`."""
        if list(map(key, rows)) == list(map(key, self.row_model.rows)):
            self.row_model.rows = rows
            self.viewport().update()
            return
        selected_keys, scroll_position = (
            set(map(key, self.get_selected_rows())),
            self.verticalScrollBar().value(),
        )
        self.row_model.set_rows(rows)
        self.select_rows([row_index for row_index, row in enumerate(rows) if key(row) in selected_keys])
        self.updateGeometries()
        self.verticalScrollBar().setValue(scroll_position)

    def select_rows(self, row_indices: Sequence[int], current_index: int | None = None) -> None:
        """Select `row_indices`, which must be in ascending order."""
        runs: list[list[int]] = []
        for row_index in row_indices:
            if runs and runs[-1][1] == row_index - 1:
                runs[-1][1] = row_index
            else:
                runs.append([row_index, row_index])
        selection, index, flag = QItemSelection(), self.row_model.index, QItemSelectionModel.SelectionFlag
        for first, last in runs:
            selection.select(index(first, 0), index(last, len(self.row_model.columns) - 1))
        self.selectionModel().select(selection, flag.ClearAndSelect)
        if current_index is not None:
            self.setAutoScroll(False)
            self.selectionModel().setCurrentIndex(index(current_index, 0), flag.NoUpdate)
            self.setAutoScroll(True)

    def resizeEvent(self, event: QResizeEvent) -> None:
        if (width := event.size().width()) != event.oldSize().width():
            scale = min(max(width / _DESIGN_WIDTH_PX, 1), _MAX_WIDTH_SCALE)
            widths = [round(column.width * scale) for column in self.row_model.columns]
            stretch_width = max((width - sum(widths)) // max(widths.count(0), 1), _MIN_STRETCH_WIDTH_PX)
            for column_index, fixed_width in enumerate(widths):
                self.setColumnWidth(column_index, fixed_width or stretch_width)
        super().resizeEvent(event)

    def keyboardSearch(self, search: str) -> None:
        """Disabled, because Qt would read every row."""

    def paintEvent(self, event: QPaintEvent) -> None:
        """Paint the rows directly. Qt would call the model and the style for each cell, which is slow."""
        area, row_count = event.rect(), self.row_model.rowCount()
        if (first_index := self.rowAt(area.top())) < 0:
            return
        last_index = self.rowAt(area.bottom()) % row_count  # It is -1 below the last row.
        cells = [
            (column, self.columnViewportPosition(index), self.columnWidth(index))
            for index, column in enumerate(self.row_model.columns)
            if not self.isColumnHidden(index)
        ]
        with QPainter(self.viewport()) as painter:
            for row_index in range(first_index, last_index + 1):
                self._paint_row(painter, row_index, cells)

    def _paint_row(
        self, painter: QPainter, row_index: int, cells: Sequence[tuple[RowTableColumn[T], int, int]]
    ) -> None:
        """`cells` holds each column with its left edge and its width."""
        top, height = self.rowViewportPosition(row_index), self.rowHeight(row_index)
        row_width, font_description = cells[-1][1] + cells[-1][2], painter.font().toString()
        if self.selectionModel().isSelected(self.row_model.index(row_index, 0)):
            painter.fillRect(0, top, row_width, height, _get_colour(theme.SELECTED))
        painter.fillRect(0, top + height - 1, row_width, 1, _get_colour(theme.RAISED))
        if (row := self.row_model.get_row(row_index)) is None:
            return
        for column, left, width in cells:
            width -= 2 * _PADDING_PX
            text, text_width, text_height = _lay_out_text(column.text(row), width, font_description)
            x = left + _PADDING_PX + (width - text_width if column.numeric else 0)
            painter.setPen(_get_colour(column.colour(row)))
            painter.drawStaticText(x, top + (height - text_height) // 2, text)
