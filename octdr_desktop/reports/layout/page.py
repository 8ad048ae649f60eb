"""A PDF canvas with a top-left origin. User text is never interpreted as markup."""

import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum

import numpy as np
from bidi import get_display
from PIL import Image
from reportlab import rl_config
from reportlab.lib.utils import ImageReader
from reportlab.pdfgen.canvas import Canvas

from octdr_desktop.domain.arrays import Floats, Pixels
from octdr_desktop.presentation.palette import Colour
from octdr_desktop.reports.layout.text import measure_width, shape_styled_text, wrap_text
from octdr_desktop.reports.layout.theme import GAP, RULE, TextStyle

rl_config.useA85 = 0  # ASCII85 makes images 25% larger, and reportlab encodes it in pure Python.

Outline = Floats | Sequence[tuple[float, float]]


class Align(float, Enum):
    LEFT = 0.0
    CENTRE = 0.5
    RIGHT = 1.0


@dataclass(frozen=True)
class Box:
    left: float
    top: float
    width: float
    height: float

    @property
    def right(self) -> float:
        return self.left + self.width

    @property
    def bottom(self) -> float:
        return self.top + self.height

    def get_point(self, x_fraction: float, y_fraction: float) -> tuple[float, float]:
        """Return the point at fractions of the width and the height."""
        return self.left + x_fraction * self.width, self.top + y_fraction * self.height

    def inset(self, sides: float, vertical: float) -> Box:
        return Box(self.left + sides, self.top + vertical, self.width - 2 * sides, self.height - 2 * vertical)

    def crop_top(self, top: float) -> Box:
        return Box(self.left, top, self.width, self.bottom - top)

    def split_top(self, height: float, gap: float = GAP) -> tuple[Box, Box]:
        return Box(self.left, self.top, self.width, height), self.crop_top(self.top + height + gap)

    def split_bottom(self, height: float, gap: float = GAP) -> tuple[Box, Box]:
        return self.split_top(self.height - height - gap, gap)

    def split_columns(self, *weights: float, gap: float = GAP) -> list[Box]:
        return [
            Box(x, self.top, w, self.height) for x, w in _split_length(self.left, self.width, weights, gap)
        ]

    def split_rows(self, *weights: float, gap: float = GAP) -> list[Box]:
        return [
            Box(self.left, y, self.width, h) for y, h in _split_length(self.top, self.height, weights, gap)
        ]

    def fit_aspect(self, aspect: float, x_fraction: float = 0.5) -> Box:
        """Return the largest inner box with the width-to-height ratio `aspect`, centred vertically."""
        width = min(self.width, self.height * aspect)
        left, top = (
            self.left + (self.width - width) * x_fraction,
            self.top + (self.height - width / aspect) / 2,
        )
        return Box(left, top, width, width / aspect)


def _split_length(
    start: float, length: float, weights: Sequence[float], gap: float
) -> Iterator[tuple[float, float]]:
    unit = (length - gap * (len(weights) - 1)) / sum(weights)
    for weight in weights:
        yield start, weight * unit
        start += weight * unit + gap


class PdfPage:
    def __init__(self, canvas: Canvas, size: tuple[float, float]) -> None:
        self._canvas, self.box = canvas, Box(0, 0, *size)

    def draw_text(
        self, x: float, baseline: float, text: str, style: TextStyle, align: Align = Align.LEFT
    ) -> float:
        """Draw one line, and return the x of its right end."""
        x -= align * measure_width(text, style)
        glyphs = shape_styled_text(text, style)
        # Shaped glyphs do not map back to characters, so add ActualText for search and copy.
        is_reshaped = "".join(run.glyphs for run in glyphs) != text
        if is_reshaped:
            actual_text = (
                get_display(text).encode("utf-16-be").hex()
            )  # PDFium and Poppler expect it left to right.
            self._canvas.addLiteral(f"/Span <</ActualText <FEFF{actual_text}>>> BDC")
        self._canvas.addLiteral(f"{_format_rgb(style.colour)} rg")
        for run in glyphs:
            line = self._canvas.beginText(x, self.box.height - baseline)
            line.setFont(run.font, style.size)
            line.textLine(run.glyphs)
            self._canvas.drawText(line)
            x += run.width_em * style.size
        if is_reshaped:
            self._canvas.addLiteral("EMC")
        return x

    def draw_centred_text(self, x: float, y: float, text: str, style: TextStyle) -> None:
        self.draw_text(x, y + 0.36 * style.size, text, style, Align.CENTRE)

    def draw_paragraph(self, box: Box, text: str, style: TextStyle, align: Align = Align.LEFT) -> Box:
        """Draw as many lines as fit, and return the remaining box."""
        lines = wrap_text(text, style, box.width, max(int(box.height / style.leading + 0.01), 1))
        for index, line in enumerate(lines):
            self.draw_text(
                box.get_point(align, 0)[0], box.top + index * style.leading + style.size, line, style, align
            )
        return box.crop_top(box.top + len(lines) * style.leading)

    def fill_box(self, box: Box, colour: Colour, radius: float = 0) -> None:
        self._canvas.addLiteral(f"{_format_rgb(colour)} rg")
        if radius:
            self._canvas.roundRect(*self._to_pdf_rectangle(box), radius, stroke=0, fill=1)
        else:
            self._canvas.addLiteral("{:.2f} {:.2f} {:.2f} {:.2f} re f".format(*self._to_pdf_rectangle(box)))

    def draw_lines(
        self, outlines: Iterable[Outline], colour: Colour = RULE, width: float = 0.5, opacity: float = 1.0
    ) -> None:
        if path := self._format_path(outlines, ""):
            self._canvas.setStrokeAlpha(opacity)
            self._canvas.addLiteral(f"{_format_rgb(colour)} RG {width} w 1 j {path} S")
            self._canvas.setStrokeAlpha(1.0)

    def draw_rule(self, box: Box, y: float, colour: Colour = RULE, width: float = 0.5) -> None:
        self.draw_lines([[(box.left, y), (box.right, y)]], colour, width)

    def fill_polygons(self, outlines: Iterable[Outline], colour: Colour, opacity: float = 1.0) -> None:
        """Fill with the even-odd rule: an outline inside another is a hole."""
        if path := self._format_path(outlines, "h"):
            self._canvas.saveState()
            self._canvas.setFillAlpha(opacity)
            self._canvas.addLiteral(f"{_format_rgb(colour)} rg {path} f*")
            self._canvas.restoreState()

    def draw_image(self, box: Box, image: Pixels) -> None:
        encoded = io.BytesIO()
        Image.fromarray(image).save(encoded, "JPEG", quality=92, subsampling=0)
        encoded.seek(0)
        self._canvas.drawImage(ImageReader(encoded), *self._to_pdf_rectangle(box))

    @contextmanager
    def clip_to(self, box: Box) -> Iterator[None]:
        self._canvas.saveState()
        self._canvas.addLiteral("{:.2f} {:.2f} {:.2f} {:.2f} re W n".format(*self._to_pdf_rectangle(box)))
        yield
        self._canvas.restoreState()

    def _to_pdf_rectangle(self, box: Box) -> tuple[float, float, float, float]:
        return box.left, self.box.height - box.bottom, box.width, box.height

    def _format_path(self, outlines: Iterable[Outline], close_operator: str) -> str:
        """Format the path operators directly: reportlab's path objects format each number separately, which
        is slow.
        """
        parts = []
        for outline in outlines:
            points = np.asarray(outline) * (1, -1) + (0, self.box.height)
            template = "%.2f %.2f m " + "%.2f %.2f l " * (len(points) - 1) + close_operator
            parts.append(template % tuple(points.ravel().tolist()))
        return "\n".join(parts)


def _format_rgb(colour: Colour) -> str:
    return " ".join(f"{channel / 255:.3f}" for channel in colour)


def sample_arc(
    x: float, y: float, radius: float, start_degrees: float = 0, stop_degrees: float = 360
) -> Floats:
    point_count: int = int(abs(stop_degrees - start_degrees) / 4) + 2
    angles_degrees = np.linspace(start_degrees, stop_degrees, point_count)
    angles = np.radians(angles_degrees)
    return np.stack([x + radius * np.cos(angles), y + radius * np.sin(angles)], axis=1)
