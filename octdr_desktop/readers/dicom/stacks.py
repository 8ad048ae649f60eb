"""Reading of Ophthalmic Tomography Image headers into stacks of frames."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydicom import Dataset

from octdr_desktop.domain import AcquisitionTime, Eye, Identity, SourceStudy
from octdr_desktop.readers.demographics import parse_eye
from octdr_desktop.readers.dicom.elements import get_first_item, get_integer, get_items, get_numbers, get_text
from octdr_desktop.readers.dicom.frame_geometry import FrameGeometry, read_frame_geometry
from octdr_desktop.readers.dicom.frames import PixelEncoding
from octdr_desktop.readers.dicom.header import DicomHeader
from octdr_desktop.readers.dicom.source_study import read_source_study
from octdr_desktop.readers.limits import check_shape
from octdr_desktop.readers.protocols import is_non_raster_description, reject_unsupported_scan
from octdr_desktop.readers.source import make_corrupt_file_error, make_unsupported_scan_error

_PHOTOGRAPH_MODALITIES = {"OP", "XC"}


@dataclass(frozen=True, eq=False)
class FrameStack:
    """The frames that one file contributes to one volume, with the attributes that identify that volume."""

    path: Path
    instance_uid: str
    series_uid: str | None
    concatenation_uid: str | None
    frame_of_reference_uid: str | None
    stack_id: str | None
    acquisition_labels: tuple[Hashable, ...]
    """Attributes that have one value throughout an acquisition."""
    sequence_numbers: tuple[int, int]
    """In-concatenation Number and Instance Number; 0 if absent."""
    encoding: PixelEncoding
    file_frame_count: int
    frames: dict[int, FrameGeometry]
    """By frame index."""
    eyes: tuple[Eye | None, ...]
    identity: Identity
    acquired: AcquisitionTime
    duration_s: float
    instrument: str | None
    protocol: str | None
    is_named_non_raster: bool
    may_be_cirrus: bool
    has_burned_in_annotation: bool
    study: SourceStudy | None
    concatenation_size: int
    """In-concatenation Total Number; 0 if absent."""
    images_in_acquisition: int
    """0 if absent."""

    @property
    def first_frame(self) -> FrameGeometry:
        return next(iter(self.frames.values()))


def read_stacks(header: DicomHeader) -> list[FrameStack]:
    """Return one stack for each combination of laterality and Stack ID in the file."""
    if not header.has_pixels:
        raise make_unsupported_scan_error("a DICOM file without pixels")
    dataset, description = header.dataset, header.description
    frame_count = get_integer(dataset, "NumberOfFrames", 1)
    # Converters give photographs this SOP class, with up to three colour planes as frames.
    if frame_count <= 3 and header.get_text("Modality") in _PHOTOGRAPH_MODALITIES:
        raise make_unsupported_scan_error("a fundus photograph")
    reject_unsupported_scan(description, check_pattern=False)
    encoding = PixelEncoding.from_header(header)
    check_shape((frame_count, *encoding.size))
    shared = get_first_item([dataset], "SharedFunctionalGroupsSequence")
    frame_groups = get_items(dataset, "PerFrameFunctionalGroupsSequence") or [Dataset()] * frame_count
    if len(frame_groups) != frame_count:
        raise make_corrupt_file_error(f"The file has {frame_count} frames, but describes {len(frame_groups)}")
    labels = (
        *map(header.get_text, ("StudyInstanceUID", "FrameOfReferenceUID", "AcquisitionNumber")),
        header.protocol,
    )
    return [
        FrameStack(
            path=header.path,
            instance_uid=header.get_text("SOPInstanceUID") or str(header.path),
            series_uid=header.series_uid,
            concatenation_uid=header.get_text("ConcatenationUID"),
            frame_of_reference_uid=header.get_text("FrameOfReferenceUID"),
            stack_id=stack_id,
            acquisition_labels=labels,
            sequence_numbers=(
                get_integer(dataset, "InConcatenationNumber"),
                get_integer(dataset, "InstanceNumber"),
            ),
            encoding=encoding,
            file_frame_count=frame_count,
            frames={
                index: read_frame_geometry([frame_groups[index], shared, dataset], encoding.size[1])
                for index in frame_indices
            },
            eyes=(*header.eyes, eye),
            identity=header.identity,
            acquired=header.acquired,
            duration_s=max(get_numbers(dataset, "AcquisitionDuration"), default=0.0),
            instrument=header.instrument,
            protocol=header.protocol,
            is_named_non_raster=is_non_raster_description(description),
            may_be_cirrus=header.is_zeiss or header.get_text("Manufacturer") is None,
            has_burned_in_annotation=header.has_burned_in_annotation,
            study=read_source_study(header, None),
            concatenation_size=get_integer(dataset, "InConcatenationTotalNumber"),
            images_in_acquisition=get_integer(dataset, "ImagesInAcquisition"),
        )
        for (eye, stack_id), frame_indices in _split_frames(frame_groups, shared).items()
    ]


def _split_frames(
    frame_groups: Sequence[Dataset], shared: Dataset
) -> dict[tuple[Eye | None, str | None], list[int]]:
    """Return frame indices by eye and Stack ID. A distinct Stack ID on every frame is ignored."""
    stack_ids = [
        get_text(get_first_item([groups], "FrameContentSequence"), "StackID") for groups in frame_groups
    ]
    uses_stack_ids = len(frame_groups) == 1 or len(set(stack_ids)) < len(frame_groups)
    frame_indices: dict[tuple[Eye | None, str | None], list[int]] = {}
    for index, groups in enumerate(frame_groups):
        eye = parse_eye(get_text(get_first_item([groups, shared], "FrameAnatomySequence"), "FrameLaterality"))
        frame_indices.setdefault((eye, stack_ids[index] if uses_stack_ids else None), []).append(index)
    return frame_indices
