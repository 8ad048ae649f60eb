"""The cross-section widget and its pointer tools.

It paints with QPainter; a scene graph is too slow for scrolling.
"""

from dataclasses import replace

from PySide6.QtCore import QEvent, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QImage, QMouseEvent, QPainter, QPaintEvent, QPen, QPolygonF, QTransform, QWheelEvent

from octdr_desktop.gui import theme
from octdr_desktop.gui.viewer import cross_section_scene
from octdr_desktop.gui.viewer.cross_section_scene import CrossSectionScene
from octdr_desktop.gui.viewer.display_settings import DisplaySettings, Viewport
from octdr_desktop.gui.viewer.painting import CanvasWidget, to_qcolor
from octdr_desktop.presentation import CrossSection

ZOOM_STEP = 1.25
DRAG_THRESHOLD_PX = 4
"""A press that moves less than this distance is a click."""


class PointerTool:
    """Handles the left mouse button in a `CrossSectionView`. Positions are in section pixels."""

    cursor = Qt.CursorShape.CrossCursor

    def on_press(self, view: CrossSectionView, position: QPointF, shift_pressed: bool) -> None: ...

    def on_drag(self, view: CrossSectionView, position: QPointF, shift_pressed: bool) -> None: ...

    def on_release(self, view: CrossSectionView) -> None: ...

    def cancel_stroke(self) -> None:
        """Called when the displayed section changes during a stroke."""

    def paint(self, view: CrossSectionView, painter: QPainter) -> None: ...


class CrossSectionView(CanvasWidget):
    """Displays a `CrossSectionScene`, with zoom, pan, window and level, and an optional `PointerTool`."""

    stepped = Signal(int)
    column_clicked = Signal(float)
    """Emitted with the clicked column."""

    def __init__(self, display: DisplaySettings, viewport: Viewport, name: str) -> None:
        super().__init__()
        self.display, self.viewport = display, viewport
        self.scene: CrossSectionScene | None = None
        self.status_text = ""
        self.marker_column: float | None = None
        """The column that corresponds to the marker on the map."""
        self.placeholder_text = ""
        """Displayed while `scene` is None."""
        self.tool: PointerTool | None = None
        self.pointer_position: QPointF | None = None
        """In section pixels."""
        self._cached_image: QImage | None = None
        self._pressed_button = Qt.MouseButton.NoButton
        self._press_position = self._last_position = QPointF()
        self._is_dragging = False
        self._stroke_tool: PointerTool | None = None
        self._window_at_press = (0, 0)
        self.setAccessibleName(name)
        self.setMinimumSize(200, 110)
        self.setMouseTracking(True)
        self.setFocusPolicy(Qt.FocusPolicy.WheelFocus)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.PreventContextMenu)
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        display.changed.connect(self._invalidate_image)
        viewport.changed.connect(self.update)

    def show_scene(self, scene: CrossSectionScene | None) -> None:
        self.cancel_stroke()
        self.scene = scene
        self._invalidate_image()

    def preview_section(self, section: CrossSection) -> None:
        """Display the intermediate result of a stroke."""
        self.scene = self.scene and replace(self.scene, section=section)
        self._invalidate_image()

    def set_tool(self, tool: PointerTool | None) -> None:
        self.tool = tool
        self.setCursor(tool.cursor if tool else Qt.CursorShape.ArrowCursor)
        self.update()

    @property
    def has_active_stroke(self) -> bool:
        return self._stroke_tool is not None

    def cancel_stroke(self) -> None:
        if self._stroke_tool:
            self._stroke_tool.cancel_stroke()
            self._stroke_tool, self._pressed_button = None, Qt.MouseButton.NoButton

    def get_pixels_per_um(self) -> tuple[float, float]:
        return self.viewport.compute_pixels_per_um(
            self.width(), self.height(), self.display.true_scale_toggle.isChecked()
        )

    def get_transform(self) -> QTransform:
        """Return the transform from section pixels to widget pixels."""
        scene, centre = self.scene, self.viewport.centre_um
        transform = QTransform.fromTranslate(self.width() / 2, self.height() / 2)
        if scene:
            transform.scale(*self.get_pixels_per_um()).translate(-centre.x(), -centre.y())
            transform.scale(-scene.column_um if scene.mirrored else scene.column_um, scene.axial_um)
            transform.translate(-scene.origin[0], -scene.origin[1])
        return transform

    def scroll_to_column(self, column: float) -> None:
        """Pan, if necessary, so that `column` is visible."""
        x = self.get_transform().map(QPointF(column, 0)).x()
        if not 0 <= x <= self.width():
            self.viewport.pan_by(self._convert_to_um(QPointF(x - self.width() / 2, 0)))

    def paintEvent(self, _: QPaintEvent) -> None:
        painter, area, scene = QPainter(self), QRectF(self.rect()), self.scene
        painter.fillRect(area, to_qcolor(theme.CANVAS))
        if scene is None:
            painter.setPen(to_qcolor(theme.MUTED))
            painter.drawText(area, Qt.AlignmentFlag.AlignCenter, self.placeholder_text)
            return
        overlay = self.display.overlay
        transform = self.get_transform()
        overlays_hidden = self.display.hide_overlays_toggle.isChecked()
        if self._cached_image is None:
            self._cached_image = cross_section_scene.compose_image(
                scene.section, overlay, self.display.build_grey_lut(*scene.grey_range)
            )
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        painter.setTransform(transform)
        painter.drawImage(0, 0, self._cached_image)
        painter.resetTransform()
        shows_findings = not (overlays_hidden or scene.is_provisional)
        if shows_findings:
            cross_section_scene.draw_column_marks(
                painter, scene.section, overlay.low_confidence, transform, area
            )
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        if self.display.ez_loss_toggle.isChecked() and shows_findings:
            cross_section_scene.draw_ez_loss(painter, scene.section, transform, area)
        if self.display.lines_toggle.isChecked():
            for surface in overlay.surfaces:
                cross_section_scene.draw_surface(
                    painter, scene.section, surface, transform, min(2 * overlay.opacity, 1)
                )
        shows_instrument_lines = self.display.instrument_lines_toggle.isChecked() and not overlays_hidden
        if shows_instrument_lines and scene.instrument_surfaces_px is not None:
            cross_section_scene.draw_instrument_surfaces(painter, scene.instrument_surfaces_px, transform)
        if self.marker_column is not None and not overlays_hidden:
            self._draw_marker(painter, transform.map(QPointF(self.marker_column, 0)).x())
        if not scene.is_provisional:
            cross_section_scene.draw_scale_bar(painter, scene, self.get_pixels_per_um(), area)
        cross_section_scene.draw_labels(painter, scene, self.status_text, area)
        if self.tool:
            self.tool.paint(self, painter)

    def wheelEvent(self, event: QWheelEvent) -> None:
        if self.has_active_stroke:
            return
        if event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            anchor_um = self._convert_to_um(event.position() - QRectF(self.rect()).center())
            self.viewport.zoom_by(ZOOM_STEP ** (event.angleDelta().y() / 120), anchor_um)
        elif steps := self.accumulate_wheel_steps(event):
            self.stepped.emit(steps)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if self.scene is None or self._pressed_button != Qt.MouseButton.NoButton:
            return
        self._pressed_button, self._is_dragging = event.button(), False
        self._press_position = self._last_position = event.position()
        self._window_at_press = self.display.window_level, self.display.window_width
        if self.tool and self._pressed_button == Qt.MouseButton.LeftButton:
            self._stroke_tool, self.pointer_position = self.tool, self._map_to_section(event)
            self._stroke_tool.on_press(self, self.pointer_position, _is_shift_pressed(event))
            self.update()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        # A dialog that opens during a drag consumes the release event.
        if not event.buttons() & self._pressed_button:
            self._finish_drag()
        position, self.pointer_position = event.position(), self._map_to_section(event)
        drag_offset = position - self._press_position
        self._is_dragging |= drag_offset.manhattanLength() >= DRAG_THRESHOLD_PX
        if self._stroke_tool:
            self._stroke_tool.on_drag(self, self.pointer_position, _is_shift_pressed(event))
        elif self._is_dragging and self._pressed_button == Qt.MouseButton.RightButton:
            level, width = self._window_at_press
            self.display.set_window(level + drag_offset.y() / 2, width - drag_offset.x() / 2)
        elif self._is_dragging and self._pressed_button != Qt.MouseButton.NoButton:
            self.viewport.pan_by(self._convert_to_um(self._last_position - position))
            self._last_position = position
        if self.tool:
            self.update()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if event.button() != self._pressed_button:
            return
        is_click = not (self._stroke_tool or self._is_dragging)
        self._finish_drag()
        if is_click and event.button() == Qt.MouseButton.RightButton:
            self.show_context_menu(event.globalPosition().toPoint())
        elif is_click and event.button() == Qt.MouseButton.LeftButton:
            self.column_clicked.emit(self._map_to_section(event).x() - 0.5)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        if self.tool is None and event.button() == Qt.MouseButton.LeftButton:
            self.viewport.reset_view()
        else:
            self.mousePressEvent(event)

    def leaveEvent(self, _: QEvent) -> None:
        self.pointer_position = None
        self.update()

    def _finish_drag(self) -> None:
        tool, self._stroke_tool, self._pressed_button = self._stroke_tool, None, Qt.MouseButton.NoButton
        if tool:
            tool.on_release(self)
            self.update()

    def _invalidate_image(self) -> None:
        self._cached_image = None
        self.update()

    def _map_to_section(self, event: QMouseEvent) -> QPointF:
        return self.get_transform().inverted()[0].map(event.position())

    def _convert_to_um(self, offset: QPointF) -> QPointF:
        x_scale, y_scale = self.get_pixels_per_um()
        return QPointF(offset.x() / x_scale, offset.y() / y_scale)

    def _draw_marker(self, painter: QPainter, x: float) -> None:
        bottom = self.height()
        painter.setPen(QPen(to_qcolor(theme.ACCENT, 0.45), 1, Qt.PenStyle.DashLine))
        painter.drawLine(QPointF(x, 0), QPointF(x, bottom))
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(to_qcolor(theme.ACCENT))
        painter.drawPolygon(
            QPolygonF([QPointF(x - 5, bottom), QPointF(x + 5, bottom), QPointF(x, bottom - 8)])
        )


def _is_shift_pressed(event: QMouseEvent) -> bool:
    return bool(event.modifiers() & Qt.KeyboardModifier.ShiftModifier)
