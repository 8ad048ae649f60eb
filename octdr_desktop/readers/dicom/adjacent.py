"""Joining of adjacent parts of one DICOM volume that were imported at different times."""

import math
from dataclasses import replace

import numpy as np

from octdr_desktop.domain import Scan
from octdr_desktop.readers.dicom.completeness import FULL_FIELD_ASPECT, INCOMPLETE_NOTE
from octdr_desktop.readers.dicom.series import MAX_PAUSE_S
from octdr_desktop.readers.dicom.source_frames import join_source_frames
from octdr_desktop.readers.options import NO_OPTIONS
from octdr_desktop.readers.spacing import Spacing, resolve_geometry


def join_adjacent(scan: Scan, other_scan: Scan) -> Scan | None:
    """Return `scan` extended by `other_scan`, or None unless that continues it without a gap or overlap.

    Both must belong to one series.
    """
    if not (
        scan.study
        and other_scan.study
        and (extent := scan.study.extent)
        and (other_extent := other_scan.study.extent)
    ):
        return None
    (upper, upper_extent), (lower, lower_extent) = sorted(
        [(scan, extent), (other_scan, other_extent)], key=lambda part: part[1].superior
    )
    bscan_count = len(upper.pixels) + len(lower.pixels)
    if (
        bscan_count < 3
        or extent.acquisition != other_extent.acquisition
        or not _is_same_acquisition(scan, other_scan)
    ):
        return None
    step = (upper_extent.inferior - upper_extent.superior + lower_extent.inferior - lower_extent.superior) / (
        bscan_count - 2
    )
    if abs(lower_extent.superior - upper_extent.inferior - step) > step / 2:
        return None
    larger_geometry = max(scan, other_scan, key=lambda part: len(part.pixels)).geometry
    spacing = Spacing(larger_geometry.axial_um, larger_geometry.lateral_um, larger_geometry.bscan_um)
    geometry, _ = resolve_geometry((bscan_count, *larger_geometry.shape[1:]), spacing, NO_OPTIONS)
    geometry = replace(geometry, angle_degrees=larger_geometry.angle_degrees)
    is_incomplete = (
        scan.series_incomplete and other_scan.series_incomplete and geometry.aspect_ratio < FULL_FIELD_ASPECT
    )
    instances = tuple(dict.fromkeys((*other_scan.study.instances, *scan.study.instances)))
    return replace(
        scan,
        pixels=np.concatenate([upper.pixels, lower.pixels]),
        geometry=geometry,
        fundus=upper.fundus if len(upper.pixels) > 1 else None,  # Its origin is the first B-scan.
        acquired=min(scan.acquired, other_scan.acquired, key=lambda time: time.candidates),
        notes=tuple(note for note in scan.notes if is_incomplete or not note.startswith(INCOMPLETE_NOTE)),
        study=replace(
            scan.study,
            instances=instances,
            frames=join_source_frames(upper.study, lower.study, instances)
            if upper.study and lower.study
            else None,
            extent=replace(upper_extent, inferior=lower_extent.inferior),
        ),
        series_incomplete=is_incomplete,
        has_burned_in_annotation=scan.has_burned_in_annotation or other_scan.has_burned_in_annotation,
    )


def _is_same_acquisition(first: Scan, second: Scan) -> bool:
    first_geometry, second_geometry = first.geometry, second.geometry
    return (
        first.acquired.timestamp is not None
        and second.acquired.timestamp is not None
        and abs((first.acquired.timestamp - second.acquired.timestamp).total_seconds()) <= MAX_PAUSE_S
        and first.eye == second.eye
        and abs(first_geometry.angle_degrees - second_geometry.angle_degrees) < 1
        and first_geometry.shape[1:] == second_geometry.shape[1:]
        and math.isclose(first_geometry.axial_um, second_geometry.axial_um, rel_tol=0.01)
        and math.isclose(first_geometry.lateral_um, second_geometry.lateral_um, rel_tol=0.01)
    )
