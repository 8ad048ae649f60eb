"""The visits in an eye's strip: their captions, and their registration with the open scan."""

import errno
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from octdr_desktop.domain import Layer, Pattern, Sector
from octdr_desktop.domain.arrays import Floats, Pixels
from octdr_desktop.library import Library, ScanRow
from octdr_desktop.library.comparison_scans import compare_summaries
from octdr_desktop.library.eye_history import EyeHistory
from octdr_desktop.measurement import ChangeDirection, EtdrsGrid, Summary, assess_oedema, fundus_image
from octdr_desktop.measurement.comparison import VisitRegistration, register_visits
from octdr_desktop.presentation.colour_scales import THICKNESS_SCALES
from octdr_desktop.presentation.formatting import format_number
from octdr_desktop.presentation.framing import RetinaFraming, has_map
from octdr_desktop.presentation.injections import InjectionSummary, summarize_injections
from octdr_desktop.presentation.map_images import MapImage, format_map_title
from octdr_desktop.presentation.maps import compute_map_size, render_map
from octdr_desktop.presentation.record_labels import format_entered_acuity
from octdr_desktop.presentation.registered_section import SegmentedVolume
from octdr_desktop.presentation.status_styles import OedemaFinding

if TYPE_CHECKING:
    from octdr_desktop.pipeline import Analysis

NOT_REGISTERED = "Cannot be registered with the open scan"
NO_BSCAN = "No B-scan at this position"
LINE_RASTER = "A line raster cannot be registered"
UNKNOWN_POSITION = "The position of the open scan’s B-scan is unknown"
_MAP_SIZE_PX = 384


@dataclass(frozen=True)
class StripVisit:
    row: ScanRow
    summary: Summary
    cst_change_um: float | None
    """Since the previous visit, as is `cst_direction`."""
    cst_direction: ChangeDirection | None
    acuity_text: str
    injections: InjectionSummary

    def format_injection(self, is_brief: bool = False) -> str:
        """Return text such as `4 weeks after aflibercept`; empty without an earlier injection."""
        injections = self.injections
        if injections.days_since_last is None:
            return ""
        is_abbreviated = is_brief and injections.days_since_last >= 7
        interval = f"{injections.weeks_since_last} wk" if is_abbreviated else injections.interval_text
        return f"{interval} after {injections.last_drug or 'injection'}"

    @property
    def cst_um(self) -> float:
        return self.summary.thickness_um[Layer.RETINA][Sector.CS]

    @property
    def cst_text(self) -> str:
        return f"CST {format_number(self.cst_um, unit='µm')}"

    @property
    def change_text(self) -> str:
        if self.cst_direction is None:
            return ""
        return f"{format_number(self.cst_change_um, signed=True)}, {self.cst_direction}"

    @property
    def oedema(self) -> OedemaFinding:
        return OedemaFinding.from_assessment(assess_oedema(self.summary, self.row.sex))


def load_strip_visits(
    library: Library, row: ScanRow, summary: Summary, extra_scan_id: int | None = None
) -> tuple[StripVisit, ...]:
    """Return one scan for each day of `row`'s eye, and `extra_scan_id` too, oldest first.

    `summary` replaces the stored result of `row`.
    """
    history = EyeHistory.load(library, row)
    summaries = {**history.summaries, row.scan_id: summary}
    scans = set(history.scan_history.list_visit_scans(history.row))
    scans |= {s for s in history.scan_history.scans if s.scan_id == extra_scan_id and s.eye is row.eye}

    def build_visit(scan: ScanRow) -> StripVisit:
        day, previous = scan.acquired.date(), history.scan_history.find_previous_scan(scan)
        comparison = previous and compare_summaries(
            summaries[scan.scan_id], summaries[previous.scan_id], history.repeatability
        )
        findings = [visit.get_findings(scan.eye) for visit in history.visits if visit.day == day]
        return StripVisit(
            scan,
            summaries[scan.scan_id],
            comparison.central_difference_um if comparison else None,
            comparison.cst_direction if comparison else None,
            format_entered_acuity(findings[0]) if findings else "",
            summarize_injections(history.visits, scan.eye, day),
        )

    return tuple(map(build_visit, sorted(scans, key=lambda scan: (scan.acquired, scan.scan_id))))


@dataclass(frozen=True, eq=False)
class VisitImages:
    """What the strip keeps of one cube."""

    volume: SegmentedVolume
    registration: VisitRegistration | None
    """From the open scan to this one. None if it failed, and for the open scan itself."""
    grey_range: tuple[float, float]
    has_scale: bool
    map_image: MapImage
    map_title: str
    grid: EtdrsGrid | None

    @classmethod
    def from_analysis(cls, analysis: Analysis, fundus: Floats) -> VisitImages:
        scan, measurements, scale = analysis.scan, analysis.measurements, THICKNESS_SCALES[Layer.RETINA]
        size = compute_map_size(scan.geometry, _MAP_SIZE_PX)
        coloured = render_map(measurements.maps.thickness_um[Layer.RETINA], scale, fundus, size)
        return cls(
            SegmentedVolume(scan.geometry, analysis.motion, analysis.segmentation, lambda: scan.pixels),
            None,
            RetinaFraming.from_analysis(analysis).grey_range,
            not measurements.scale_contradicted,
            MapImage(Layer.RETINA, scan.geometry, scale, coloured, coloured),
            format_map_title(analysis, Layer.RETINA),
            measurements.grid,
        )

    @property
    def byte_count(self) -> int:
        return self.volume.byte_count + self.map_image.coloured.nbytes


def compute_fundus(analysis: Analysis) -> Floats:
    return fundus_image(analysis.scan, analysis.segmentation, analysis.motion)


def load_visit_images(
    library: Library, row: ScanRow, reference: Analysis, reference_fundus: Floats
) -> VisitImages | str:
    """Verify a visit's files and register it with `reference`; return a reason if it is not a cube.

    The result holds no pixels: they are memory-mapped while a section is extracted.
    """
    if row.pattern is Pattern.LINES:
        return LINE_RASTER
    analysis = library.load_analysis(row.scan_id, row.analysis_id)
    if not has_map(analysis.scan.geometry):
        return NOT_REGISTERED
    fundus = compute_fundus(analysis)
    images = VisitImages.from_analysis(analysis, fundus)
    path = library.files.get_path(library.scans.get_pixel_file(row.scan_id).name)
    return replace(
        images,
        volume=replace(images.volume, get_pixels=partial(_map_pixels, path, analysis.scan.geometry.shape)),
        registration=register_visits(
            reference.measurements, analysis.measurements, (reference_fundus, fundus)
        ),
    )


def _map_pixels(path: Path, shape: tuple[int, int, int]) -> Pixels:
    """Map a pixel file. Do not keep the array: Windows cannot delete a mapped file."""
    if path.stat().st_size < math.prod(shape):
        raise OSError(errno.EIO, "the file is truncated")
    return np.asarray(np.memmap(path, np.uint8, "r", shape=shape))


def select_resident_indices(
    indices: Sequence[int], required_count: int, byte_counts: Mapping[int, int], max_bytes: int
) -> Sequence[int]:
    """Return the longest prefix of `indices` that fits `max_bytes`, but at least `required_count` items.

    A visit that has not been loaded is assumed to be as large as the largest in `byte_counts`.
    """
    estimate = max(byte_counts.values(), default=0)
    totals = np.cumsum([byte_counts.get(index, estimate) for index in indices])
    return indices[: max(int(np.count_nonzero(totals <= max_bytes)), required_count)]
