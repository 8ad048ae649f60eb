"""Rendering of en face images: a colour map over the fundus image, and the ETDRS grid."""

import math

import cv2
import numpy as np

from octdr_desktop.domain import ETDRS_RADII_UM, FieldPoint, Geometry
from octdr_desktop.domain.arrays import Floats, Integers, Pixels
from octdr_desktop.domain.scan import compute_direction
from octdr_desktop.measurement import EtdrsGrid, list_spokes_um
from octdr_desktop.presentation.colour_scales import ColourScale
from octdr_desktop.presentation.palette import UNMEASURED, Colour

_MEAN_BRIGHTNESS = 0.6
_VESSEL_SHADING = 0.3
"""The maximum darkening by a vessel: visible as a landmark, but not mistakable for another thickness."""


def compute_map_size(geometry: Geometry, long_side_px: int) -> tuple[int, int]:
    """Return the width and height of an image of the field, in its own axes, with square pixels."""
    bscans, _, ascans = geometry.shape
    width_um, height_um = ascans * geometry.lateral_um, bscans * geometry.bscan_um
    scale = long_side_px / max(width_um, height_um)
    return max(round(width_um * scale), 1), max(round(height_um * scale), 1)


def render_map(
    map_values: Floats, scale: ColourScale, enface: Floats | None = None, size: tuple[int, int] | None = None
) -> Pixels:
    """Render a `(B-scan, A-scan)` map as RGB, resized to `size` (width, height) if given.

    NaN is hatched grey.
    """
    measured = np.isfinite(map_values)
    if enface is None:
        brightness: Floats = np.full(map_values.shape, _MEAN_BRIGHTNESS, np.float32)
    else:
        brightness = _normalise_enface(enface)
    values: Floats = np.nan_to_num(map_values).astype(np.float32)
    weight: Floats = measured.astype(np.float32)
    if size is not None:
        # Dividing by the resized mask stops a gap's edge from appearing as thin retina.
        values, weight, brightness = (_resize_plane(plane, size) for plane in (values, weight, brightness))
        values, measured = values / np.maximum(weight, 1e-6), weight > 0.5
    image = scale.map_colours(values)
    if scale.transparent_at_zero:
        background: Pixels = (60 + 170 * brightness[..., None]).astype(np.uint8)
        image = np.where(values[..., None] > scale.transparency_threshold, image, background)
    else:
        darkness: Floats = (1 - brightness / _MEAN_BRIGHTNESS).clip(0, 1)
        shade: Pixels = (255 * (1 - _VESSEL_SHADING * darkness)).astype(np.uint8)
        image = np.asarray(cv2.multiply(image, cv2.merge([shade] * 3), scale=1 / 255), np.uint8)
    rows, columns = np.nonzero(~measured)
    image[rows, columns] = np.add(UNMEASURED, 36 * ((rows + columns) % 10 < 2)[:, None])
    return image


def render_enface(enface: Floats, size: tuple[int, int] | None = None) -> Pixels:
    """Render a projection as contrast-normalised grey levels."""
    brightness = _normalise_enface(enface)
    return np.asarray((brightness if size is None else _resize_plane(brightness, size)) * 255, np.uint8)


def compute_upright_extent_um(geometry: Geometry) -> tuple[float, float]:
    """Return the width and height of the smallest rectangle in the eye's axes that encloses the field."""
    direction = compute_direction(geometry.angle_degrees)
    cos, sin = abs(direction.real), abs(direction.imag)
    along_um, across_um = geometry.shape[2] * geometry.lateral_um, geometry.shape[0] * geometry.bscan_um
    return cos * along_um + sin * across_um, sin * along_um + cos * across_um


def rotate_to_eye_axes(image: Pixels, geometry: Geometry, background: Colour = (0, 0, 0)) -> Pixels:
    """Rotate an image of the whole field into `compute_upright_extent_um`, keeping its longer side's size."""
    if not geometry.angle_degrees:
        return image
    if geometry.angle_degrees == 90:
        return np.rot90(image, -1).copy()
    extent_um: Floats = np.array(compute_upright_extent_um(geometry))
    size: Integers = (extent_um * max(image.shape[:2]) / extent_um.max()).round().clip(1).astype(np.int32)
    last_column, last_row = geometry.shape[2] - 0.5, geometry.shape[0] - 0.5
    corners = (FieldPoint(-0.5, -0.5), FieldPoint(-0.5, last_column), FieldPoint(last_row, -0.5))
    source: Floats = np.array([(0, 0), (image.shape[1], 0), (0, image.shape[0])]) - 0.5
    target: Floats = np.array([compute_point_position(geometry, corner) for corner in corners]) * size - 0.5
    matrix = cv2.getAffineTransform(source.astype(np.float32), target.astype(np.float32))
    return np.asarray(cv2.warpAffine(image, matrix, size.tolist(), borderValue=background), np.uint8)


def overlay_grid(image: Pixels, grid: EtdrsGrid, colour: Colour = (255, 255, 255)) -> Pixels:
    """Return an RGB image of the whole field in the eye's axes, with the grid's circles and spokes."""
    result = rotate_to_eye_axes(image, grid.geometry).copy()
    angles = np.linspace(0, 2 * np.pi, 121)
    circles = [np.stack([np.cos(angles), np.sin(angles)], axis=1) * radius for radius in ETDRS_RADII_UM]
    size = np.array(result.shape[1::-1])
    centre: Floats = np.array(compute_field_position(grid))
    for polyline in (*circles, *np.array(list_spokes_um())):
        points: Floats = (centre + polyline / compute_upright_extent_um(grid.geometry)) * size - 0.5
        cv2.polylines(result, [(points * 16).round().astype(np.int32)], False, colour, 1, cv2.LINE_AA, 4)
    return result


def compute_field_position(
    grid: EtdrsGrid, right_um: float = 0.0, down_um: float = 0.0
) -> tuple[float, float]:
    """Return `compute_point_position` for an offset from the grid centre."""
    return compute_point_position(grid.geometry, grid.get_point_at(right_um, down_um))


def compute_point_position(geometry: Geometry, point: FieldPoint) -> tuple[float, float]:
    """Return the x and y of `point`, from 0 to 1 across an image from `rotate_to_eye_axes`."""
    (right_um, down_um), extent_um = geometry.locate_point_um(point), compute_upright_extent_um(geometry)
    return right_um / extent_um[0] + 0.5, down_um / extent_um[1] + 0.5


def find_point_at_position(geometry: Geometry, x: float, y: float) -> FieldPoint:
    """Invert `compute_point_position`."""
    width_um, height_um = compute_upright_extent_um(geometry)
    return geometry.find_point((x - 0.5) * width_um, (y - 0.5) * height_um)


def _normalise_enface(enface: Floats) -> Floats:
    """Scale to 0–1 about each B-scan's mean, so that brightness differences do not appear as stripes."""
    is_measured = np.isfinite(enface)
    grey = np.where(is_measured, enface, 0).astype(np.float32)
    row_means: Floats = grey.sum(axis=1, keepdims=True) / is_measured.sum(axis=1, keepdims=True).clip(1)
    contrast: Floats = (grey - row_means) * is_measured
    squared_sum = float(np.square(contrast).sum())
    measured_count = int(is_measured.sum()) or 1
    deviation = max(math.sqrt(squared_sum / measured_count), 1.0)
    return np.asarray((_MEAN_BRIGHTNESS + contrast / (6 * deviation)).clip(0, 1), np.float32)


def _resize_plane(plane: Floats, size: tuple[int, int]) -> Floats:
    downsampled = cv2.resize(
        plane, (min(size[0], plane.shape[1]), min(size[1], plane.shape[0])), interpolation=cv2.INTER_AREA
    )
    return np.asarray(cv2.resize(downsampled, size, interpolation=cv2.INTER_LINEAR), np.float32)
