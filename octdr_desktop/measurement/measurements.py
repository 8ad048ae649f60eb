"""`measure`: computes a scan's maps, landmarks, quality and summary from its segmentation."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

import numpy as np

from octdr_desktop.domain import FieldPoint, Layer, Motion, Scan, Segmentation
from octdr_desktop.domain.errors import MissingMetadataError, NoRetinaError
from octdr_desktop.measurement.axial_scale import check_axial_scale
from octdr_desktop.measurement.bscan_placement import (
    describe_placement,
    find_missing_rows,
    find_wide_gap_rows,
    place_bscans,
)
from octdr_desktop.measurement.foci import find_foci
from octdr_desktop.measurement.grid import EtdrsGrid, compute_distance_um
from octdr_desktop.measurement.landmarks import LandmarkMaps
from octdr_desktop.measurement.laterality import check_laterality
from octdr_desktop.measurement.lesion_specs import MapInputs
from octdr_desktop.measurement.lesions import compute_fluid_heights, compute_hole_width_um
from octdr_desktop.measurement.low_confidence import LowConfidenceColumns
from octdr_desktop.measurement.maps import EnfaceMaps, compute_maps
from octdr_desktop.measurement.partial_field import is_partial_field
from octdr_desktop.measurement.quality import (
    MIN_RETINA_FRACTION,
    classify_quality,
    compute_quality_metrics,
    compute_thickness_confidence,
    find_measurable_columns,
)
from octdr_desktop.measurement.sector_summarizer import SectorSummarizer
from octdr_desktop.measurement.sectors import SectorTables
from octdr_desktop.measurement.settings import GridCentre, MeasurementSettings, ThicknessMethod
from octdr_desktop.measurement.summary import EyeCheck, QualityVerdict, Summary

_SINGLE_LINE_MESSAGE = "One line cannot cover the central subfield, so there is no CST."
_DISC_CENTRED_MESSAGE = (
    "The scan is centred on the optic disc; the ETDRS grid and the DR score need a macular scan."
)


@dataclass(frozen=True, eq=False)
class Measurements:
    """A scan's summary, and the maps from which it can be recomputed for another grid centre."""

    summary: Summary
    summarizer: SectorSummarizer = field(repr=False)

    @property
    def maps(self) -> EnfaceMaps:
        """All NaN if the scan is unusable."""
        return self.summarizer.maps

    @property
    def scale_contradicted(self) -> bool:
        """Whether the axial spacing is known to be wrong, so that no depth may be given in µm."""
        return self.summarizer.scale_contradicted

    @property
    def grid(self) -> EtdrsGrid | None:
        position = self.summary.grid
        return None if position is None else EtdrsGrid(self.maps.geometry, self.summary.eye, position.centre)

    def with_grid_centre(self, centre: GridCentre | FieldPoint) -> Measurements:
        """Summarise the same maps around another centre. This is fast enough to call during a drag."""
        return Measurements(self.summarizer.summarize(centre), self.summarizer)


def measure(
    scan: Scan,
    segmentation: Segmentation,
    motion: Motion,
    settings: MeasurementSettings | None = None,
    *,
    previous: Summary | None = None,
) -> Measurements:
    """Measure a segmented scan. Raise `MissingMetadataError` without its eye, `NoRetinaError` without retina.

    `previous` is an earlier result of this scan. Its fovea is reused, so that the grid does not move.
    """
    settings, geometry = settings or MeasurementSettings(), scan.geometry
    if segmentation.fluid.shape != geometry.shape or len(motion.axial_px) != geometry.shape[0]:
        raise ValueError(
            f"segmentation and motion must match the scan's shape {geometry.shape}, "
            f"got {segmentation.fluid.shape} and {len(motion.axial_px)} B-scans"
        )
    if scan.eye is None:
        raise MissingMetadataError(
            "The export does not say which eye was scanned", "Specify the eye, OD or OS", scan.source
        )
    measured = find_measurable_columns(segmentation)
    surfaces_px = np.where(measured, segmentation.surfaces_px, np.nan).astype(np.float32, copy=False)
    if measured.mean() < MIN_RETINA_FRACTION:
        raise NoRetinaError(
            "No retina can be measured in this scan",
            "Check that it is a macular scan, vitreous up, with the retina's whole depth in the image",
            scan.source,
        )

    motion = place_bscans(scan, segmentation, motion)
    method = settings.method if geometry.transverse_known else ThicknessMethod.A_SCAN
    with ThreadPoolExecutor(1, "foci") as pool:
        pending_foci = pool.submit(
            find_foci, scan, segmentation, measured & motion.used_mask[:, None], motion
        )
        fluid = compute_fluid_heights(segmentation, measured, geometry.axial_um)
    foci = pending_foci.result()
    maps = compute_maps(MapInputs(segmentation, surfaces_px, fluid, foci, geometry, motion), method)
    landmarks = LandmarkMaps.from_surfaces(
        surfaces_px, fluid.inner, segmentation.confidence, geometry, motion
    )
    fovea = landmarks.discard_if_near_disc(previous.fovea) if previous else landmarks.locate_fovea()
    subretinal_px = fluid.subretinal_by_layer.sum(axis=0)
    scale_contradicted, scale_warnings = check_axial_scale(scan, segmentation, subretinal_px)
    # The order of the B-scans is checked in µm, so a wrong scale could cause a false error.
    errors, warnings = ([], []) if scale_contradicted else describe_placement(motion, geometry, fovea)
    is_disc_scan = not (fovea and fovea.certain) and landmarks.is_near_disc(geometry.centre)
    if is_disc_scan:
        fovea, errors, warnings = None, [_DISC_CENTRED_MESSAGE], []

    laterality_centre = fovea.point if fovea and fovea.certain else geometry.centre
    eye_check, rnfl_ratio = check_laterality(
        maps.thickness_um[Layer.RNFL], EtdrsGrid(geometry, scan.eye, laterality_centre)
    )
    if (scan.eye_confirmed or is_disc_scan) and eye_check is EyeCheck.CONTRADICTS:
        eye_check = EyeCheck.UNCLEAR
    decentration_um = compute_distance_um(geometry, fovea.point, geometry.centre) if fovea else math.nan
    thickness_confidence = compute_thickness_confidence(segmentation)
    metrics = compute_quality_metrics(
        scan, segmentation, motion, measured, decentration_um, rnfl_ratio, thickness_confidence
    )
    quality = classify_quality(metrics, scan.eye, eye_check, scale_warnings + warnings, errors)
    if geometry.shape[0] == 1 and geometry.transverse_known:
        quality = replace(quality, notes=(*quality.notes, _SINGLE_LINE_MESSAGE))
    is_withheld = quality.verdict is QualityVerdict.UNUSABLE or scale_contradicted
    summarizer = SectorSummarizer(
        eye=scan.eye,
        method=method,
        maps=maps.withhold_all() if is_withheld else maps,
        tables=SectorTables.from_maps(
            maps, landmarks.confidence, np.nan_to_num(motion.correct_map(thickness_confidence * measured))
        ),
        foci=foci,
        fovea=fovea,
        instrument_centre=motion.correct_point(scan.instrument_grid.centre) if scan.instrument_grid else None,
        quality=quality,
        low_confidence=LowConfidenceColumns.from_segmentation(segmentation, measured, motion),
        order_known=scan.order_known,
        scale_contradicted=scale_contradicted,
        is_partial_field=is_partial_field(scan),
        missing_rows=tuple(
            sorted({*(find_missing_rows(motion) if warnings else ()), *find_wide_gap_rows(motion, geometry)})
        ),
        hole_width_um=math.nan if is_withheld else compute_hole_width_um(segmentation, geometry),
    )
    return Measurements(summarizer.summarize(settings.grid_centre), summarizer)
