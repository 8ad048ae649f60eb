"""The ETDRS grid on a scan's field: its geometry for drawing, and exact integrals over its sectors."""

import math
from dataclasses import dataclass

import numpy as np

from octdr_desktop.domain import ETDRS_RADII_UM, Eye, FieldPoint, Geometry, Sector
from octdr_desktop.domain.arrays import Floats, Mask
from octdr_desktop.domain.scan import compute_direction

UM3_PER_NL = UM2_PER_MM2 = 1e6
NASAL_AND_TEMPORAL = (Sector.NI, Sector.TI, Sector.NO, Sector.TO)
SUPERIOR_AND_INFERIOR = (Sector.SI, Sector.II, Sector.SO, Sector.IO)
_RING_AREAS_UM2 = np.diff(np.pi * np.square(ETDRS_RADII_UM), prepend=0)
SECTOR_AREAS_UM2 = np.repeat(_RING_AREAS_UM2 / (1, 4, 4), (1, 4, 4))
"""In the order of `Sector`."""
_MAX_STRIP_HEIGHT_UM = 12.0


def get_sector_offset_um(sector: Sector, eye: Eye) -> tuple[float, float]:
    """Return the offset from the grid centre to a sector's middle: right and down in a fundus photograph."""
    if sector is Sector.CS:
        return 0.0, 0.0
    quadrant, ring = sector[0], sector[1]
    radius = sum(ETDRS_RADII_UM[:2] if ring == "I" else ETDRS_RADII_UM[1:]) / 2
    right, down = {"S": (0, -1), "I": (0, 1), "N": (eye.nasal_sign, 0), "T": (-eye.nasal_sign, 0)}[quadrant]
    return right * radius, down * radius


def list_spokes_um() -> list[tuple[tuple[float, float], tuple[float, float]]]:
    """Return the end points of the four diagonals, as offsets from the centre."""
    inner, outer = ETDRS_RADII_UM[0] / math.sqrt(2), ETDRS_RADII_UM[-1] / math.sqrt(2)
    return [((x * inner, y * inner), (x * outer, y * outer)) for x in (-1, 1) for y in (-1, 1)]


def compute_distance_um(geometry: Geometry, first: FieldPoint, second: FieldPoint) -> float:
    return math.dist(geometry.locate_point_um(first), geometry.locate_point_um(second))


def compute_cumulative_sums(maps: Floats) -> Floats:
    """Convert `(map, B-scan, A-scan)` values to cumulative sums along each B-scan, for `integrate`."""
    map_count, bscan_count, ascan_count = maps.shape
    sums = np.zeros((bscan_count, ascan_count + 1, map_count))
    np.cumsum(maps.transpose(1, 2, 0), axis=1, dtype=np.float64, out=sums[:, 1:])
    return sums


@dataclass(frozen=True)
class EtdrsGrid:
    """The grid at one position on a motion-corrected field.

    Its axes are the eye's, whatever the direction of the B-scans: offsets are right and down on a fundus
    photograph.
    """

    geometry: Geometry
    eye: Eye
    centre: FieldPoint

    def compute_offsets_um(self) -> tuple[Floats, Floats]:
        """Return each column's distance right of and below the centre; both broadcast to a map's shape."""
        geometry, (bscan_count, _, ascan_count) = self.geometry, self.geometry.shape
        along = (np.arange(ascan_count, dtype=np.float32) - self.centre.ascan) * geometry.lateral_um
        if not (geometry.angle_degrees or geometry.is_radial):
            down = (np.arange(bscan_count, dtype=np.float32) - self.centre.bscan) * geometry.bscan_um
            return along[None, :], down[:, None]
        bscans = range(bscan_count)
        starts = [complex(*self.compute_point_offset_um(FieldPoint(b, self.centre.ascan))) for b in bscans]
        directions = [compute_direction(geometry.get_line(bscan).angle_degrees) for bscan in bscans]
        offsets = np.array(starts)[:, None] + np.outer(directions, along)
        return offsets.real.astype(np.float32), offsets.imag.astype(np.float32)

    def compute_line_offsets_um(self) -> Floats:
        """Return each column's distance along its B-scan from the position nearest to the centre."""
        right, down = self.compute_offsets_um()
        radians = np.radians([self.geometry.get_line(b).angle_degrees for b in range(self.geometry.shape[0])])
        return np.asarray(right * np.cos(radians)[:, None] + down * np.sin(radians)[:, None], np.float32)

    def compute_point_offset_um(self, point: FieldPoint) -> tuple[float, float]:
        """Invert `get_point_at`."""
        (right_um, down_um), centre_um = map(self.geometry.locate_point_um, (point, self.centre))
        return right_um - centre_um[0], down_um - centre_um[1]

    def get_point_at(self, right_um: float, down_um: float) -> FieldPoint:
        centre_right_um, centre_down_um = self.geometry.locate_point_um(self.centre)
        return self.geometry.find_point(centre_right_um + right_um, centre_down_um + down_um)

    def compute_indices(self, right_um: Floats, down_um: Floats) -> tuple[Floats, Floats]:
        """Return `get_point_at`'s B-scan and A-scan indices for arrays. The B-scans must be parallel."""
        geometry, direction = self.geometry, compute_direction(self.geometry.angle_degrees)
        along_um: Floats = direction.real * right_um + direction.imag * down_um
        across_um: Floats = direction.real * down_um - direction.imag * right_um
        return (
            self.centre.bscan + across_um / (geometry.bscan_um or math.inf),
            self.centre.ascan + along_um / geometry.lateral_um,
        )

    def compute_sector_masks(self) -> dict[Sector, Mask]:
        """Return for each sector the `(B-scan, A-scan)` mask of the columns whose centre lies in it."""
        right, down = self.compute_offsets_um()
        ring = np.digitize(np.hypot(right, down), ETDRS_RADII_UM)
        is_vertical = np.abs(down) >= np.abs(right)
        quadrant = np.where(
            is_vertical, np.where(down < 0, 0, 2), np.where(right * self.eye.nasal_sign > 0, 1, 3)
        )
        sector_index = np.where(ring == 0, 0, 4 * ring - 3 + quadrant)
        return {sector: sector_index == index for index, sector in enumerate(Sector)}

    def integrate(self, sums: Floats, max_distance_um: float | None = None) -> Floats:
        """Return `(Sector, map)` integrals in map units × µm², given `sums` from `compute_cumulative_sums`.

        The grid is divided into thin strips along the B-scans. A sector is an interval of each strip, so its
        integral is a difference of two sums at any sampling. Maps are linear between B-scans, and end at
        `max_distance_um` from the nearest one; if that is None, their edge values extend indefinitely.
        """
        geometry = self.geometry
        bscan_count, _, ascan_count = geometry.shape
        spacing = geometry.bscan_um or _MAX_STRIP_HEIGHT_UM
        # Strips that divide the spacing evenly give every B-scan the same weight.
        strips_per_bscan = 2 * math.ceil(spacing / _MAX_STRIP_HEIGHT_UM / 2)
        radius_bscans = ETDRS_RADII_UM[-1] / spacing
        first, last = (
            round((self.centre.bscan + side * radius_bscans) * strips_per_bscan) for side in (-1, 1)
        )
        position = (np.arange(first, last) + 0.5) / strips_per_bscan
        if max_distance_um is not None:
            nearest_bscan: Floats = position.round().clip(0, bscan_count - 1)
            position = position[np.abs(position - nearest_bscan) * spacing <= max_distance_um]
        down = (position - self.centre.bscan) * spacing

        squared_chord: Floats = np.square(ETDRS_RADII_UM)[:, None] - down**2
        chord = np.sqrt(squared_chord.clip(0))
        # `down`, left and right are in the field's axes, in which the grid is rotated by `-tilt_degrees`.
        tilt_degrees = geometry.angle_degrees - 90 * geometry.is_vertical
        slopes = np.tan(np.radians([tilt_degrees - 45, tilt_degrees + 45]))
        diagonals: Floats = np.sort(slopes[:, None] * down, axis=0)[:, None].clip(-chord, chord)
        limits = np.stack([-chord, *diagonals, chord]) / geometry.lateral_um + self.centre.ascan + 0.5
        if max_distance_um is not None:
            limits = limits.clip(0, ascan_count)
        column = np.floor(limits).clip(0, ascan_count - 1).astype(np.intp)
        ascan_fraction = limits - column

        position = position.clip(0, bscan_count - 1)
        above = position.astype(np.intp)
        below, bscan_fraction = np.minimum(above + 1, bscan_count - 1), position - above
        halves = np.stack([down < 0, down >= 0])
        table = sums.reshape(-1, sums.shape[2])
        sums_at_limits = np.zeros((4, 3, 2, sums.shape[2]))
        for bscan, row_weight in ((above, 1 - bscan_fraction), (below, bscan_fraction)):
            for step, column_weight in ((0, 1 - ascan_fraction), (1, ascan_fraction)):
                weights = (row_weight * column_weight)[:, :, None] * halves
                sums_at_limits += weights @ table.take(bscan * (ascan_count + 1) + column + step, axis=0)

        sample_area_um2 = geometry.lateral_um * spacing / strips_per_bscan
        left, vertical, right = np.diff(sums_at_limits, axis=0) * sample_area_um2
        clockwise = [vertical[:, 0], right.sum(axis=1), vertical[:, 1], left.sum(axis=1)]
        superior, *sides = np.roll(clockwise, int(geometry.is_vertical), axis=0)
        discs = np.stack([superior, *sides[:: self.eye.nasal_sign]], axis=1)
        return np.concatenate([discs[0].sum(axis=0, keepdims=True), *np.diff(discs, axis=0)])
