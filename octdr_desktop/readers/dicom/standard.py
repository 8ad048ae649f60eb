"""Construction of a `ScanSource` from the stacks of one Ophthalmic Tomography Image volume."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np

from octdr_desktop.domain.arrays import Pixels
from octdr_desktop.domain.errors import UnreadableExportError
from octdr_desktop.domain.scan import SeriesExtent
from octdr_desktop.readers.dicom.completeness import INCOMPLETE_NOTE, has_missing_frames
from octdr_desktop.readers.dicom.frame_geometry import FrameGeometry, FrameLayout, resolve_frame_layout
from octdr_desktop.readers.dicom.frames import load_frame_decoders
from octdr_desktop.readers.dicom.localizer import read_localizer
from octdr_desktop.readers.dicom.series import StackGroup
from octdr_desktop.readers.dicom.source_frames import list_source_frames
from octdr_desktop.readers.dicom.stacks import FrameStack
from octdr_desktop.readers.greyscale import stack_bscans
from octdr_desktop.readers.options import ReadOptions
from octdr_desktop.readers.protocols import repair_cirrus_spacing
from octdr_desktop.readers.source import BscanObserver, ScanSource, make_corrupt_file_error
from octdr_desktop.readers.spacing import Shape, Spacing, resolve_geometry


def build_volume_source(
    volume: StackGroup, options: ReadOptions, *, unread_file_count: int = 0, has_corrupt_file: bool = False
) -> ScanSource:
    """Validate a volume and return its source.

    `unread_file_count` counts the volume's files that exist but were not requested.
    """
    stacks, first = volume.stacks, volume.stacks[0]
    if volume.is_ambiguous:
        raise UnreadableExportError(
            f"The {len(stacks)} files of this series hold overlapping parts of several acquisitions, "
            "and no attribute separates them",
            "Export each acquisition to a separate folder",
        )
    if len(stacks) < first.concatenation_size:
        raise make_corrupt_file_error(
            f"Only {len(stacks)} of the scan's {first.concatenation_size} files are here"
        )
    frames = [frame for stack in stacks for frame in stack.frames.values()]
    shape = (len(frames), *first.encoding.size)
    if len(stacks) > 1 and not any(any(stack.first_frame.position_um or ()) for stack in stacks):
        # Positions that restart from zero in each file do not order the files.
        frames = [replace(frame, position_um=None, patient_line_um=None) for frame in frames]
    layout = resolve_frame_layout(frames, shape, options, first.is_named_non_raster)
    if not layout.has_positions and not _has_consecutive_numbers(stacks):
        raise make_corrupt_file_error(
            "The files of the series have neither positions nor consecutive instance numbers"
        )
    raster = layout.raster
    if raster and raster.missing_bscans and len(stacks) > 1:
        # A file that was not copied is likelier than a B-scan that was not acquired.
        raise make_corrupt_file_error("The B-scans are unevenly spaced, so some are missing")
    spacing, repair_notes = _repair_spacing(first, shape, layout)
    geometry, notes = resolve_geometry(shape, spacing, options, instrument=first.instrument, raster=raster)
    eye = options.resolve_eye(*first.eyes)
    notes += options.describe_usage(first.eyes, layout.recorded_order, len(frames), first.acquired)
    is_incomplete = unread_file_count > 0 or (
        first.concatenation_size < 2
        and not geometry.is_radial
        and has_missing_frames(stacks, geometry, has_corrupt_file)
    )
    if is_incomplete:
        remedy = "name its directory to read all of them" if unread_file_count else "export all of them again"
        notes += (f"{INCOMPLETE_NOTE}; {remedy}.",)
    instances, extent = tuple(stack.instance_uid for stack in stacks), _get_extent(first, frames, layout)
    return ScanSource(
        first.path,
        geometry,
        eye,
        partial(_read_pixels, stacks, layout),
        first.identity,
        first.acquired,
        first.instrument,
        first.protocol,
        notes=(*layout.notes, *repair_notes, *notes),
        study=first.study
        and replace(
            first.study,
            eye=eye,
            instances=instances,
            extent=extent,
            frames=list_source_frames(stacks, layout),
        ),
        additional_files=tuple(stack.path for stack in (*stacks[1:], *volume.duplicates)),
        series_incomplete=is_incomplete,
        has_burned_in_annotation=any(stack.has_burned_in_annotation for stack in stacks),
        read_fundus=partial(read_localizer, first.path, frames, layout, shape[2], first.identity.patient_id),
        stream_pixels=None if geometry.missing_bscans else partial(_read_pixels, stacks, layout),
    )


def _get_extent(
    stack: FrameStack, frames: Sequence[FrameGeometry], layout: FrameLayout
) -> SeriesExtent | None:
    """Return the volume's extent, which `join_adjacent` needs.

    Return None if the frames have no positions, or are not 8-bit and so are scaled differently in each part.
    """
    if layout.recorded_order is None or stack.encoding.bits_allocated != 8:
        return None
    if layout.raster is None or layout.raster.crossing_lines or layout.raster.missing_bscans:
        return None
    has_localizer = all(frame.localizer_line for frame in frames)
    ends = (frames[layout.order[0]], frames[layout.order[-1]])
    first, last = (frame.localizer_line if has_localizer else frame.patient_line_um for frame in ends)
    if first is None or last is None:
        return None
    acquisition_key = (stack.acquisition_labels, stack.identity, has_localizer)
    # The B-scan index of a vertical raster increases to the left.
    axis, sign = (0, -1) if layout.raster.angle_degrees > 45 else (1, 1)
    return SeriesExtent(
        hashlib.sha256(ascii(acquisition_key).encode()).hexdigest(),
        sign * float(first[0][axis]),
        sign * float(last[0][axis]),
    )


def _has_consecutive_numbers(stacks: Sequence[FrameStack]) -> bool:
    """Return whether either of `sequence_numbers` increases by 1 from each stack to the next."""
    return any(
        all(
            current.sequence_numbers[index] - previous.sequence_numbers[index] == 1
            for previous, current in pairwise(stacks)
        )
        for index in (0, 1)
    )


def _repair_spacing(stack: FrameStack, shape: Shape, layout: FrameLayout) -> tuple[Spacing, tuple[str, ...]]:
    if stack.may_be_cirrus and not layout.is_step_confirmed:
        return repair_cirrus_spacing(shape, layout.spacing, stack.protocol)
    return layout.spacing, ()


@dataclass(frozen=True)
class _OrientingObserver:
    """Passes on a copy of each frame as `_read_pixels` returns it, in a volume without missing B-scans."""

    observer: BscanObserver
    layout: FrameLayout
    inverted: Sequence[bool]

    @property
    def focus_bscan(self) -> int:
        return self.observer.focus_bscan

    def add_bscan(self, index: int, pixels: Pixels) -> None:
        layout = self.layout
        is_mirrored = layout.raster is not None and index in np.flatnonzero(layout.raster.mirrored)
        oriented = pixels[:: -1 if layout.upside_down else 1, :: -1 if is_mirrored else 1].copy()
        self.observer.add_bscan(index, ~oriented if self.inverted[layout.order[index]] else oriented)


def _read_pixels(
    stacks: Sequence[FrameStack], layout: FrameLayout, observer: BscanObserver | None = None
) -> Pixels:
    decoders = []
    for stack in stacks:
        file_decoders = load_frame_decoders(stack.path, stack.encoding, stack.file_frame_count)
        decoders += [file_decoders[frame_index] for frame_index in stack.frames]
    inverted = [stack.encoding.inverted for stack in stacks for _ in stack.frames]
    pixels = stack_bscans(
        [decoders[frame_index] for frame_index in layout.order],
        stacks[0].encoding.size,
        observer and _OrientingObserver(observer, layout, inverted),
    )
    for bscan, index in zip(pixels, layout.order, strict=True):
        if inverted[index]:
            np.subtract(255, bscan, out=bscan)
    pixels = layout.raster.orient_bscans(pixels) if layout.raster else pixels
    return np.ascontiguousarray(pixels[:, :: -1 if layout.upside_down else 1])
