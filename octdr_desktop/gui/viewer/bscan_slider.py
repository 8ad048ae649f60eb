"""The B-scan slider, which also marks the low-confidence, corrected and interpolated B-scans."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPolygonF
from PySide6.QtWidgets import QWidget

from octdr_desktop.domain.segmentation import LOW_CONFIDENCE_BSCAN_FRACTION
from octdr_desktop.gui import theme
from octdr_desktop.gui.viewer.painting import to_qcolor
from octdr_desktop.gui.viewer.session import ViewerSession
from octdr_desktop.presentation import palette

_MARGIN_PX = 6


class SliderMark(NamedTuple):
    start: int
    stop: int
    colour: QColor
    is_beside_track: bool = False


class MarkedSlider(QWidget):
    """A vertical slider over B-scans, with coloured ranges."""

    moved = Signal(float)
    """Emitted with the B-scan under the pointer, which may be out of range."""

    def __init__(self, tooltip: str) -> None:
        super().__init__()
        self._bscan_count = self._bscan = 0
        self._marks: Sequence[SliderMark] = ()
        self.setFixedWidth(22)
        self.setAccessibleName("B-scan position")
        self.setToolTip(tooltip)

    def set_marks(self, bscan_count: int, marks: Sequence[SliderMark]) -> None:
        self._bscan_count, self._marks = bscan_count, marks
        self.update()

    def set_bscan(self, bscan: int) -> None:
        self._bscan = bscan
        self.update()

    def paintEvent(self, _: QPaintEvent) -> None:
        painter = QPainter(self)
        painter.fillRect(self.rect(), to_qcolor(theme.CANVAS))
        if self._bscan_count < 2:
            return
        row_height = self._get_row_height()
        for mark in (SliderMark(0, self._bscan_count, to_qcolor(theme.RAISED)), *self._marks):
            left, width = (17, 4) if mark.is_beside_track else (9, 6)
            top, height = _MARGIN_PX + mark.start * row_height, (mark.stop - mark.start) * row_height
            painter.fillRect(QRectF(left, top, width, height), mark.colour)
        y = _MARGIN_PX + (self._bscan + 0.5) * row_height
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.fillRect(QRectF(6, y - 1, 10, 2), to_qcolor(theme.ACCENT))
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(to_qcolor(theme.ACCENT))
        painter.drawPolygon(QPolygonF([QPointF(1, y - 6), QPointF(1, y + 6), QPointF(9, y)]))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.moved.emit((event.position().y() - _MARGIN_PX) / self._get_row_height() - 0.5)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self.mousePressEvent(event)

    def _get_row_height(self) -> float:
        return (self.height() - 2 * _MARGIN_PX) / max(self._bscan_count, 1)


class BscanSlider(MarkedSlider):
    """The slider of the open scan."""

    def __init__(self, session: ViewerSession) -> None:
        super().__init__("Superior at the top. Amber: low confidence. White: corrected. Grey: interpolated.")
        self._session = session
        self.moved.connect(session.move_to)
        session.changed.connect(self._update_marks)
        session.moved.connect(self._update_position)

    def _update_position(self) -> None:
        self.set_bscan(self._session.bscan)

    def _update_marks(self) -> None:
        if (scan := self._session.scan) is None:
            self.set_marks(0, ())
            return
        fractions = scan.corrections.segmentation.low_confidence.mean(axis=1)
        marks = [
            SliderMark(
                bscan, bscan + 1, to_qcolor(palette.LOW_CONFIDENCE, min(0.25 + 3 * fractions[bscan], 1))
            )
            for bscan in np.flatnonzero(fractions >= LOW_CONFIDENCE_BSCAN_FRACTION).tolist()
        ]
        for bscans, colour in (
            (scan.corrections.interpolated_bscans, theme.FAINT),
            (scan.corrections.key_bscans, theme.TEXT),
        ):
            marks += [SliderMark(bscan, bscan + 1, to_qcolor(colour), True) for bscan in bscans]
        self.set_marks(len(fractions), marks)
        self._update_position()
