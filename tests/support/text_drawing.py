"""Draws text into B-scans, as a screenshot or an annotated export has it."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont


def draw_text(pixels, text, bscan=0, size_px=14, intensity=255, background=None):
    """Return a copy of the volume `pixels` with `text` at the top left of one B-scan."""
    image = Image.fromarray(pixels[bscan])
    drawing = ImageDraw.Draw(image)
    if background is not None:
        drawing.rectangle((0, 0, image.width, 2 * size_px), background)
    drawing.text((4, 4), text, intensity, ImageFont.load_default(size_px))
    annotated = pixels.copy()
    annotated[bscan] = np.asarray(image)
    return annotated
