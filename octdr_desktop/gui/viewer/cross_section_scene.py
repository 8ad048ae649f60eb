"""`CrossSectionScene`, a cross-section with its scale and labels, and the functions that paint it."""

from collections.abc import Hashable
from dataclasses import dataclass, replace

import cv2
import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QBrush, QImage, QPainter, QPen, QTransform

from octdr_desktop.domain import PixelLabel, Surface
from octdr_desktop.domain.arrays import Floats, Pixels, find_runs
from octdr_desktop.gui import theme
from octdr_desktop.gui.viewer.open_scan import OpenScan
from octdr_desktop.gui.viewer.painting import (
    ALIGN_LEFT,
    ALIGN_RIGHT,
    draw_text_box,
    to_qcolor,
    to_qimage,
    to_qpolygon,
)
from octdr_desktop.presentation import (
    CrossSection,
    OverlayOptions,
    build_label_lut,
    compute_overlay_labels,
    compute_surface_polylines,
    extract_horizontal_section,
    extract_vertical_section,
    format_date,
    format_number,
    labels,
    palette,
)
from octdr_desktop.presentation.cross_section import compute_polylines
from octdr_desktop.presentation.directions import (
    format_line_angle,
    get_axis_name,
    get_bscan_labels,
    get_direction_name,
    get_section_labels,
)
from octdr_desktop.presentation.framing import get_anchor_point, get_map_row, has_map
from octdr_desktop.presentation.record_labels import join_labels

_SCALE_BAR_LENGTHS_UM = (500, 200, 100, 50, 20, 10, 5)
_MIN_LABELLED_WIDTH_PX = 24
_EZ_BAND_OFFSETS_PX = (7, 11)
"""The screen distances of the band's edges below BM."""
_LAYER_OPACITY_FACTOR = 0.7
"""Layer fills are more transparent than lesions, so that lesions remain distinct."""


@dataclass(frozen=True, eq=False)
class CrossSectionScene:
    section: CrossSection
    key: Hashable
    """Identifies the section within its scan."""
    column_um: float
    axial_um: float
    lateral_known: bool
    origin: tuple[float, float]
    """The origin of the viewport's coordinates, in section pixels."""
    orientation_labels: tuple[str, str]
    """For the first and the last column."""
    title: str
    grey_range: tuple[float, float]
    has_scale: bool
    """False if the axial spacing is wrong; no distance is then displayed."""
    mirrored: bool = False
    instrument_surfaces_px: Floats | None = None
    """`(2, column)`; only a B-scan has them."""
    is_provisional: bool = False
    """Whether the scan is still being analysed. Its scale, confidence and EZ loss are then not displayed."""


def build_bscan_scene(
    scan: OpenScan, bscan: int, origin_ascan: float, mirrored: bool = False
) -> CrossSectionScene:
    """Build the scene of one B-scan. `origin_ascan` is motion-corrected."""
    geometry, row = scan.geometry, scan.row
    instrument_px = scan.analysis.scan.instrument_surfaces_px
    title_parts = [row.eye, format_date(row.acquired), f"B-scan {bscan + 1} of {geometry.shape[0]}"]
    return CrossSectionScene(
        extract_horizontal_section(scan.analysis.scan.pixels, scan.corrections.segmentation, bscan),
        bscan,
        geometry.lateral_um,
        geometry.axial_um,
        geometry.transverse_known,
        (origin_ascan + 0.5 + scan.analysis.motion.lateral_px[bscan], scan.framing.centre_rows[bscan]),
        get_bscan_labels(geometry, row.eye, bscan),
        " · ".join(title_parts + ["mirrored"] * mirrored),
        scan.framing.grey_range,
        not scan.analysis.measurements.scale_contradicted,
        mirrored,
        None if instrument_px is None else instrument_px[:, bscan],
    )


def format_bscan_offset(scan: OpenScan, bscan: int, centre_bscan: float | None = None) -> str:
    """Format the distance of `bscan` from `centre_bscan` (default: the grid centre); empty if unknown."""
    geometry = scan.geometry
    if not geometry.transverse_known or geometry.shape[0] == 1:
        return ""
    if geometry.is_radial:
        line = geometry.get_line(bscan)
        offset_text = _format_offset(scan, line.angle_degrees, line.offset_um) if line.offset_um else ""
        return join_labels(f"at {format_line_angle(line.angle_degrees)}", offset_text)
    if bscan in geometry.missing_bscans:
        return "not in the export"
    if not scan.analysis.motion.used_mask[bscan]:
        return labels.UNMAPPED_BSCAN
    offset_bscans = get_map_row(scan.analysis, bscan) - (
        get_anchor_point(scan.analysis).bscan if centre_bscan is None else centre_bscan
    )
    if abs(offset_bscans) <= 0.5 and has_map(geometry):
        return "through the grid’s centre"
    return _format_offset(scan, geometry.angle_degrees, offset_bscans * geometry.bscan_um)


def _format_offset(scan: OpenScan, angle_degrees: float, offset_um: float) -> str:
    direction = get_direction_name(angle_degrees + (90 if offset_um > 0 else -90), scan.row.eye)
    return f"{format_number(abs(offset_um) / 1000, 2, 'mm')} {direction}"


def build_vertical_scene(scan: OpenScan, smoothed: Pixels | None, ascan: int) -> CrossSectionScene:
    source_scan, geometry = scan.analysis.scan, scan.geometry
    if smoothed is not None:
        source_scan = replace(source_scan, pixels=smoothed)
    motion = scan.analysis.motion
    section = extract_vertical_section(source_scan, scan.corrections.segmentation, motion, ascan)
    angle_degrees = geometry.angle_degrees + 90
    title = f"{scan.row.eye} · {format_date(scan.row.acquired)} · "
    title += f"{get_axis_name(angle_degrees)} section at A-scan {ascan + 1}"
    title += "" if smoothed is None else " · smoothed"
    origin = geometry.shape[0] / 2, sum(section.compute_retina_rows()) / 2
    return CrossSectionScene(
        section,
        ascan,
        geometry.bscan_um,
        geometry.axial_um,
        True,
        origin,
        get_section_labels(angle_degrees, scan.row.eye),
        title,
        scan.framing.grey_range,
        not scan.analysis.measurements.scale_contradicted,
    )


def compose_image(section: CrossSection, overlay: OverlayOptions, grey_lut: Pixels) -> QImage:
    """Return the windowed pixels with layer fills and lesions, at the section's native size."""
    depth, columns = section.pixels.shape
    image = QImage(columns, depth, QImage.Format.Format_RGB32)
    image_buffer = np.frombuffer(image.bits(), np.uint8).reshape(depth, columns, 4)
    cv2.cvtColor(cv2.LUT(section.pixels, grey_lut), cv2.COLOR_GRAY2BGRA, image_buffer)
    top, bottom = section.compute_retina_rows()
    rows = slice(max(int(top), 0), max(int(bottom) + 1, 0))
    retina_band = section.crop_rows(rows.start, rows.stop)
    label_image = compute_overlay_labels(retina_band, overlay)
    if label_image.any():
        lut = build_label_lut(overlay.opacity)
        for surface in Surface:  # A layer is toggled together with its upper surface.
            lut[PixelLabel(surface + 1), 3] *= _LAYER_OPACITY_FACTOR * (surface in overlay.surfaces)
        overlay_image = to_qimage(label_image, QImage.Format.Format_Indexed8)
        overlay_image.setColorTable(
            [to_qcolor((red, green, blue), alpha / 255).rgba() for red, green, blue, alpha in lut.tolist()]
        )
        painter = QPainter(image)
        painter.drawImage(0, rows.start, overlay_image)
        painter.end()
    return image


def draw_surface(
    painter: QPainter, section: CrossSection, surface: Surface, transform: QTransform, opacity: float
) -> None:
    # Qt draws a cosmetic pen ten times faster than a wider one, so high-DPI screens get adjacent 1 px lines.
    ratio = painter.device().devicePixelRatioF()
    # The last colour is a shadow, which keeps a pale line visible on the bright outer bands.
    colours = [
        *[to_qcolor(palette.SURFACE_COLOURS[surface], opacity)] * round(ratio),
        to_qcolor("black", 0.45 * opacity),
    ]
    for polyline in compute_surface_polylines(section, surface):
        polygon = transform.map(to_qpolygon(polyline)).translated(0, (1 - round(ratio)) / ratio / 2)
        for pen_colour in colours:
            painter.setPen(QPen(pen_colour, 0))
            painter.drawPolyline(polygon)
            polygon.translate(0, 1 / ratio)


def draw_instrument_surfaces(painter: QPainter, surfaces_px: Floats, transform: QTransform) -> None:
    """Dashes distinguish them from octdr's own surfaces, which they mostly overlap."""
    pen = QPen(to_qcolor(palette.INSTRUMENT_SURFACE), 1.4)
    pen.setDashPattern([3, 3])
    painter.setPen(pen)
    for rows in surfaces_px:
        for polyline in compute_polylines(rows):
            painter.drawPolyline(transform.map(to_qpolygon(polyline)))


def draw_column_marks(
    painter: QPainter, section: CrossSection, show_low_confidence: bool, transform: QTransform, area: QRectF
) -> None:
    """Draw amber bars for low-confidence columns, and a hatched bar at the bottom for unmeasured ones."""

    def get_span_rect(start: int, stop: int, top: float) -> QRectF:
        mapped_rect = transform.mapRect(QRectF(start, 0, stop - start, 1))
        return QRectF(mapped_rect.left(), top, max(mapped_rect.width(), 1.5), area.bottom() - top)

    painter.setFont(theme.create_font(theme.SMALL))
    label_limit_x = area.left()
    low_confidence_rects = [
        (start, stop, get_span_rect(start, stop, area.bottom() - 4))
        for start, stop in find_runs(section.low_confidence & show_low_confidence)
    ]
    for start, stop, lower_bar in sorted(low_confidence_rects, key=lambda entry: entry[2].left()):
        painter.fillRect(lower_bar, to_qcolor(palette.LOW_CONFIDENCE))
        ilm_px = float(section.surfaces_px[Surface.ILM, start:stop].min())
        upper_bar = get_span_rect(start, stop, transform.map(QPointF(0, ilm_px)).y() - 16)
        upper_bar.setHeight(3)
        painter.fillRect(upper_bar, to_qcolor(palette.LOW_CONFIDENCE, 0.85))
        if (upper_bar := upper_bar & area).width() > _MIN_LABELLED_WIDTH_PX:
            text = describe_low_confidence(section, start, stop)
            width = painter.fontMetrics().horizontalAdvance(text) + 8
            left = min(max(upper_bar.center().x() - width / 2, label_limit_x), area.right() - width)
            if label_limit_x <= left <= upper_bar.left() + upper_bar.width() / 2:
                position = QPointF(left, upper_bar.top() - 10)
                label_limit_x = draw_text_box(painter, position, text, ALIGN_LEFT, theme.WARNING).right() + 4
    for start, stop in find_runs(np.isnan(section.surfaces_px[Surface.ILM])):
        hatched_bar = get_span_rect(start, stop, area.bottom() - 8) & area
        painter.fillRect(hatched_bar, to_qcolor(theme.RAISED))
        painter.fillRect(hatched_bar, QBrush(to_qcolor(theme.MUTED), Qt.BrushStyle.BDiagPattern))
        if hatched_bar.width() > 100:
            draw_text_box(
                painter, hatched_bar.center() - QPointF(0, 16), "not measured", text_colour=theme.MUTED
            )


def draw_ez_loss(painter: QPainter, section: CrossSection, transform: QTransform, area: QRectF) -> None:
    """Draw a band below BM under each run of columns without an ellipsoid zone, and label the longest."""
    bm_px = section.surfaces_px[Surface.BM]
    runs = find_runs(section.ez_absent & np.isfinite(bm_px))
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(to_qcolor(palette.EZ_LOSS, 0.9))
    upper_offset, lower_offset = ((0, offset_px / transform.m22()) for offset_px in _EZ_BAND_OFFSETS_PX)
    visible_rects = []
    for start, stop in runs:
        edge_rows: Floats = np.append(bm_px[start:stop], bm_px[stop - 1])
        points: Floats = np.stack([np.arange(start, stop + 1), edge_rows], axis=1)
        outline: Floats = np.vstack([points + upper_offset, points[::-1] + lower_offset])
        band = transform.map(to_qpolygon(outline))
        painter.drawPolygon(band)
        visible_rects.append(band.boundingRect() & area)
    longest_rect = max(visible_rects, key=QRectF.width, default=QRectF())
    if longest_rect.width() > _MIN_LABELLED_WIDTH_PX:
        painter.setFont(theme.create_font(theme.SMALL))
        position = QPointF(longest_rect.center().x(), longest_rect.bottom() + 11)
        text_colour = to_qcolor(palette.EZ_LOSS).lighter(125).name()
        draw_text_box(painter, position, "EZ loss", text_colour=text_colour)


def describe_low_confidence(section: CrossSection, start: int, stop: int) -> str:
    """Name the surface that is most often the least certain in the columns from `start` to `stop`."""
    if section.least_certain_surface is None:
        return "low confidence"
    surface = Surface(int(np.bincount(section.least_certain_surface[start:stop]).argmax()))
    return f"low confidence: {palette.SURFACE_NAMES[surface]}"


def draw_labels(painter: QPainter, scene: CrossSectionScene, status_text: str, area: QRectF) -> None:
    painter.setFont(theme.create_font(theme.SMALL))
    background = to_qcolor(theme.CANVAS, 0.9)  # Some exports have white margins.
    title_rect = draw_text_box(
        painter, area.topLeft() + QPointF(6, 14), scene.title, ALIGN_LEFT, background=background
    )
    if status_text:
        overlaps_title = (
            title_rect.right() + painter.fontMetrics().horizontalAdvance(status_text) + 24 > area.right()
        )
        position = area.topRight() + QPointF(-6, 32 if overlaps_title else 14)
        draw_text_box(painter, position, status_text, ALIGN_RIGHT, theme.MUTED, background)
    painter.setFont(theme.create_font(theme.HEADING, bold=True))
    left, right = scene.orientation_labels[:: -1 if scene.mirrored else 1]
    draw_text_box(painter, area.bottomLeft() + QPointF(6, -22), left, ALIGN_LEFT)
    draw_text_box(painter, area.bottomRight() + QPointF(-6, -22), right, ALIGN_RIGHT)


def draw_scale_bar(
    painter: QPainter, scene: CrossSectionScene, pixels_per_um: tuple[float, float], area: QRectF
) -> None:
    """Draw bars of equal length in both directions; only the axial one if the lateral spacing is unknown."""
    x_scale, y_scale = pixels_per_um
    max_length_px = min(90, area.height() / 4)
    fitting_lengths_um = (length for length in _SCALE_BAR_LENGTHS_UM if length * y_scale <= max_length_px)
    length_um = next(fitting_lengths_um, _SCALE_BAR_LENGTHS_UM[-1])
    corner = area.bottomLeft() + QPointF(38, -16)
    painter.setFont(theme.create_font(theme.SMALL))
    if not scene.has_scale:
        draw_text_box(painter, corner + QPointF(0, -6), labels.NO_SCALE, ALIGN_LEFT, theme.WARNING)
        return
    end = corner + QPointF(length_um * x_scale * scene.lateral_known, 0)
    points: Floats = np.array(
        [(corner.x(), corner.y() - length_um * y_scale), (corner.x(), corner.y()), (end.x(), end.y())]
    )
    for pen_colour, width in ((to_qcolor(theme.CANVAS, 0.6), 3.5), (to_qcolor(theme.TEXT), 1.5)):
        painter.setPen(QPen(pen_colour, width))
        painter.drawPolyline(to_qpolygon(points))
    text = f"{length_um} µm" + ("" if scene.lateral_known else " deep; width not recorded")
    draw_text_box(painter, corner + QPointF(5, -12), text, ALIGN_LEFT)
