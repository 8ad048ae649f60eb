"""`Scan`, which every reader returns, and its geometry and DICOM provenance."""

import cmath
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path

import numpy as np

from octdr_desktop.domain.anatomy import Eye, Sector
from octdr_desktop.domain.arrays import Floats, Pixels, freeze_arrays
from octdr_desktop.domain.fundus import FundusImage
from octdr_desktop.domain.patient import AcquisitionTime, Identity
from octdr_desktop.domain.stored_keys import declare_stored_keys


class Pattern(StrEnum):
    CUBE = "cube"
    """B-scans close enough together for maps."""
    LINES = "lines"
    """One or a few parallel or crossing B-scans, with nothing mapped between them."""


@declare_stored_keys("bscan ascan")
@dataclass(frozen=True)
class FieldPoint:
    """A position on the fundus in fractional B-scan and A-scan indices; an integer is a sample's centre."""

    bscan: float
    ascan: float


@declare_stored_keys("angle_degrees offset_um")
@dataclass(frozen=True)
class CrossingLine:
    """One B-scan of a radial or cross scan."""

    angle_degrees: float
    """As `Geometry.angle_degrees`."""
    offset_um: float = 0.0
    """From the pattern's centre to the line's midpoint, in the direction `angle_degrees` + 90°."""


@declare_stored_keys(
    "shape axial_um lateral_um bscan_um pattern transverse_known angle_degrees missing_bscans crossing_lines"
)
@dataclass(frozen=True)
class Geometry:
    """Size, spacing and direction of a scan.

    Some line rasters do not record their length or line distance. For those `transverse_known` is false:
    `lateral_um` and `bscan_um` then only set the displayed size, and nothing may be measured with them.
    """

    shape: tuple[int, int, int]
    """B-scans, depth, A-scans."""
    axial_um: float
    lateral_um: float
    bscan_um: float
    """Distance between B-scans; zero for a single one, and for `crossing_lines`."""
    pattern: Pattern = Pattern.CUBE
    transverse_known: bool = True
    angle_degrees: float = 0.0
    """The direction of increasing A-scan index, clockwise from the right on a fundus photograph.

    It is in (-45, 135]; 90 is a vertical raster. The B-scan index increases a further 90° clockwise.
    """
    missing_bscans: tuple[int, ...] = ()
    """The B-scans that the export lacks. Their pixels are zero."""
    crossing_lines: tuple[CrossingLine, ...] = ()
    """One for each B-scan of a radial or cross scan, else empty."""

    def __post_init__(self) -> None:
        if len(self.shape) != 3 or min(self.shape) < 1:
            raise ValueError(f"shape must be three positive integers, got {self.shape}")
        if not -45 < self.angle_degrees <= 135:
            raise ValueError(f"angle_degrees must be in (-45, 135], got {self.angle_degrees}")
        if self.is_radial and (len(self.crossing_lines), self.pattern) != (self.shape[0], Pattern.LINES):
            raise ValueError(f"crossing_lines requires Pattern.LINES and {self.shape[0]} lines")
        has_step = self.shape[0] > 1 and not self.is_radial
        steps = (self.axial_um, self.lateral_um, *([self.bscan_um] if has_step else []))
        if not all(math.isfinite(step) and step > 0 for step in steps):
            raise ValueError(f"axial_um, lateral_um and bscan_um must be finite and positive, got {steps}")

    @property
    def width_um(self) -> float:
        return (self.shape[2] - 1) * self.lateral_um

    @property
    def height_um(self) -> float:
        """The distance from the first to the last B-scan."""
        return (self.shape[0] - 1) * self.bscan_um

    @property
    def aspect_ratio(self) -> float:
        """The sampled field's height divided by its width."""
        return self.shape[0] * self.bscan_um / (self.shape[2] * self.lateral_um)

    @property
    def centre(self) -> FieldPoint:
        bscan = (self.shape[0] - 1) / 2
        if self.is_radial:
            bscan = float(np.argmin([abs(line.offset_um) for line in self.crossing_lines]))
        return FieldPoint(bscan, (self.shape[2] - 1) / 2)

    @property
    def is_radial(self) -> bool:
        """Whether this is a radial or a cross scan."""
        return bool(self.crossing_lines)

    @property
    def is_vertical(self) -> bool:
        """Whether the B-scans are nearer to the vertical than to the horizontal."""
        return self.angle_degrees > 45

    def get_line(self, bscan: float) -> CrossingLine:
        """Return a B-scan's direction and its offset from the field's centre."""
        if self.is_radial:
            return self.crossing_lines[min(max(round(bscan), 0), self.shape[0] - 1)]
        return CrossingLine(self.angle_degrees, (bscan - self.centre.bscan) * self.bscan_um)

    def locate_point_um(self, point: FieldPoint) -> tuple[float, float]:
        """Return the offset of `point` from the field's centre: right and down on a fundus photograph."""
        line = self.get_line(point.bscan)
        along_um = (point.ascan - self.centre.ascan) * self.lateral_um
        offset_um = complex(along_um, line.offset_um) * compute_direction(line.angle_degrees)
        return offset_um.real, offset_um.imag

    def find_point(self, right_um: float, down_um: float) -> FieldPoint:
        """Invert `locate_point_um`. With `crossing_lines`, return the nearest position on a line."""
        centre, offset_um = self.centre, complex(right_um, down_um)
        if self.is_radial:
            offsets_um = [
                offset_um / compute_direction(line.angle_degrees) - 1j * line.offset_um
                for line in self.crossing_lines
            ]
            bscan = int(np.abs(np.imag(offsets_um)).argmin())
            return FieldPoint(float(bscan), centre.ascan + offsets_um[bscan].real / self.lateral_um)
        offset_um /= compute_direction(self.angle_degrees)
        bscan_offset = offset_um.imag / self.bscan_um if self.bscan_um else 0.0
        return FieldPoint(centre.bscan + bscan_offset, centre.ascan + offset_um.real / self.lateral_um)


def compute_direction(angle_degrees: float) -> complex:
    """Return the unit vector right + i·down at an angle clockwise from the right; exact along the axes."""
    direction = cmath.rect(1, math.radians(angle_degrees))
    return complex(round(direction.real, 15), round(direction.imag, 15))


@declare_stored_keys("centre thickness_um")
@dataclass(frozen=True)
class InstrumentGrid:
    """The ETDRS grid that the instrument's software placed, and its ILM–BM values."""

    centre: FieldPoint
    thickness_um: Mapping[Sector, float] = field(default_factory=dict)


@declare_stored_keys("acquisition superior inferior")
@dataclass(frozen=True)
class SeriesExtent:
    """Where a scan's B-scans lie within a DICOM acquisition that may have further files."""

    acquisition: str
    """A digest that is equal for the parts of one acquisition, and for their coordinate system."""
    superior: float
    inferior: float
    """The first and the last B-scan's coordinate, which increases inferiorly, in the files' unit."""


@declare_stored_keys(
    "instance_indices numbers mirrored_indices is_upside_down frame_of_reference_uid orientation "
    "end_positions_mm"
)
@dataclass(frozen=True)
class SourceFrames:
    """The DICOM frame of each B-scan but `Geometry.missing_bscans`; empty for a proprietary layout."""

    instance_indices: tuple[int, ...] = ()
    """Into `SourceStudy.instances`."""
    numbers: tuple[int, ...] = ()
    """The 1-based frame number within that instance."""
    mirrored_indices: tuple[int, ...] = ()
    """Into `numbers`: the frames whose columns the reader reversed."""
    is_upside_down: bool = False
    """The reader reversed the rows of every frame."""
    frame_of_reference_uid: str | None = None
    orientation: tuple[float, ...] = ()
    """Image Orientation (Patient), or empty."""
    end_positions_mm: tuple[float, ...] = ()
    """Image Position (Patient) of the first B-scan and then of the last, or empty."""

    @property
    def is_stored_in_reverse(self) -> bool:
        return (self.instance_indices[0], self.numbers[0]) > (self.instance_indices[-1], self.numbers[-1])


@declare_stored_keys("patient_id eye instances attributes extent frames")
@dataclass(frozen=True)
class SourceStudy:
    """The DICOM study of a scan. It identifies the patient: keep it out of pseudonymous output."""

    patient_id: str | None
    eye: Eye | None
    instances: tuple[str, ...]
    """The SOP Instance UIDs of the scan's files."""
    attributes: str
    """Of the patient, the study and the series, as `readers.dicom.study.unpack` takes them."""
    extent: SeriesExtent | None = None
    frames: SourceFrames | None = None
    """None if unrecorded, or if the scan's pixels are those of another copy."""

    def has_same_instances(self, other: SourceStudy) -> bool:
        return set(self.instances) == set(other.instances)

    def with_frames_from(self, pixel_source: SourceStudy | None) -> SourceStudy:
        """Return this study for pixels that were read from `pixel_source`."""
        if pixel_source and self.has_same_instances(pixel_source):
            return replace(self, instances=pixel_source.instances, frames=pixel_source.frames)
        return replace(self, frames=None)


@dataclass(frozen=True, eq=False)
class Scan:
    """Pixels as `(B-scan, depth, A-scan)`: superior first, vitreous up, nasal to the right in OD.

    That orientation is rotated by `geometry.angle_degrees`.
    """

    pixels: Pixels
    geometry: Geometry
    eye: Eye | None
    """None if neither the export nor the user gave it; such a scan cannot be measured."""
    source: Path
    identity: Identity = field(default_factory=Identity)
    acquired: AcquisitionTime = field(default_factory=AcquisitionTime)
    instrument: str | None = None
    protocol: str | None = None
    instrument_grid: InstrumentGrid | None = None
    notes: tuple[str, ...] = ()
    """Messages for the user about values that the reader took from a convention instead of the file."""
    order_known: bool = True
    """If false, the first B-scan may be the inferior one, and `measure` withholds the sectors affected."""
    study: SourceStudy | None = None
    """None unless the export is DICOM and names its study."""
    eye_confirmed: bool = False
    """A user has confirmed `eye`, so `measure` withholds nothing if the RNFL suggests the fellow eye."""
    series_incomplete: bool = False
    """The volume is stored in several DICOM files, and they show that some were not read."""
    fundus: FundusImage | None = None
    instrument_surfaces_px: Floats | None = None
    """The rows of the instrument's own ILM and BM, as `(2, B-scan, A-scan)`; NaN where it drew none."""
    has_burned_in_annotation: bool = False
    """The export declares that its pixels show identifying text (DICOM's Burned In Annotation)."""

    def __post_init__(self) -> None:
        if self.pixels.dtype != np.uint8 or self.pixels.shape != self.geometry.shape:
            raise ValueError(
                f"pixels must be uint8 of shape {self.geometry.shape}, "
                f"got {self.pixels.dtype} of shape {self.pixels.shape}"
            )
        freeze_arrays(self.pixels)
        if self.instrument_surfaces_px is not None:
            if self.instrument_surfaces_px.shape != (expected_shape := (2, *self.geometry.shape[::2])):
                raise ValueError(
                    f"instrument_surfaces_px must have shape {expected_shape}, "
                    f"got {self.instrument_surfaces_px.shape}"
                )
            freeze_arrays(self.instrument_surfaces_px)
