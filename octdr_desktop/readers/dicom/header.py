"""The attributes that all DICOM layouts share: SOP class, patient, acquisition time and protocol."""

import re
import zlib
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import chain
from pathlib import Path

from pydicom import Dataset
from pydicom.dataelem import RawDataElement
from pydicom.filereader import read_dataset, read_partial, read_preamble
from pydicom.tag import BaseTag
from pydicom.uid import (
    UID,
    DeflatedExplicitVRLittleEndian,
    MediaStorageDirectoryStorage,
    OphthalmicTomographyImageStorage,
)

from octdr_desktop.domain import AcquisitionTime, Eye, Identity
from octdr_desktop.readers.demographics import format_person_name, parse_eye, parse_sex
from octdr_desktop.readers.dicom.elements import DicomFile, get_first_item, get_items, get_text
from octdr_desktop.readers.limits import MAX_DICOM_BYTES, check_byte_count
from octdr_desktop.readers.source import make_corrupt_file_error

_PIXEL_DATA = 0x7FE00010
_UNDEFINED_LENGTH = 0xFFFFFFFF
_MIN_ELEMENT_HEADER_BYTES = 8
_META_START = 144
"""The combined size of the preamble, the prefix and File Meta Information Group Length."""
_ANTERIOR_CODES = {
    *("31636006", "T-AA050"),  # Anterior chamber
    *("29534007", "T-AA400"),  # Ciliary body
    *("29445007", "T-AA860"),  # Conjunctiva
    *("28726007", "T-AA200", "65431007", "T-AA260", "15775008", "T-AA220"),  # Cornea and its layers
    *("41296002", "T-AA500"),  # Iris
    *("78076003", "T-AA700"),  # Lens
    *("18619003", "T-AA110"),  # Sclera
}
"""The SCT and SRT codes of PS3.16 CID 4211, whose Code Meaning may be in any language."""


@dataclass(frozen=True, eq=False)
class DicomHeader:
    """The elements of a DICOM file that precede Pixel Data."""

    path: Path
    dataset: Dataset
    sop_class: UID
    has_pixels: bool

    @property
    def identity(self) -> Identity:
        return parse_identity(self.dataset)

    @property
    def acquired(self) -> AcquisitionTime:
        # Content Date has the lowest priority, because in a converted file it is the date of conversion.
        timestamps = [self.get_text("AcquisitionDateTime")] + [
            day + (self.get_text(f"{event}Time") or "")
            for event in ("Acquisition", "Series", "Study", "Content")
            if (day := self.get_text(f"{event}Date"))
        ]
        return AcquisitionTime.from_datetime(next(filter(None, map(_parse_datetime, timestamps)), None))

    @property
    def eyes(self) -> tuple[Eye | None, ...]:
        return parse_eye(self.get_text("ImageLaterality")), parse_eye(self.get_text("Laterality"))

    @property
    def series_uid(self) -> str | None:
        """The UID that all files of a volume share, possibly with other volumes; None unless the class is
        OPT.
        """
        if self.sop_class != OphthalmicTomographyImageStorage:
            return None
        return self.get_text("SeriesInstanceUID") or self.get_text("ConcatenationUID")

    @property
    def instrument(self) -> str | None:
        return self.get_text("ManufacturerModelName") or self.get_text("Manufacturer")

    @property
    def has_burned_in_annotation(self) -> bool:
        return (self.get_text("BurnedInAnnotation") or "").upper() == "YES"

    @property
    def is_zeiss(self) -> bool:
        return "zeiss" in (self.get_text("Manufacturer") or "").lower()

    @property
    def protocol(self) -> str | None:
        code_meanings = self._get_code_meanings("PerformedProtocolCodeSequence")
        return next(
            filter(None, [*code_meanings, self.get_text("ProtocolName"), self.get_text("SeriesDescription")]),
            None,
        )

    @property
    def description(self) -> str:
        """All fields that may describe the scanned region, separated by semicolons."""
        text_fields = map(
            self.get_text, ("ProtocolName", "SeriesDescription", "ImageType", "BodyPartExamined")
        )
        coded_fields = map(
            self._get_code_meanings, ("PerformedProtocolCodeSequence", "ScanPatternTypeCodeSequence")
        )
        return "; ".join(filter(None, chain(text_fields, *coded_fields, self._get_anatomy_names())))

    def get_text(self, keyword: str | int) -> str | None:
        return get_text(self.dataset, keyword)

    def _get_anatomy_names(self) -> list[str | None]:
        """Return the anatomy names of the top level, the shared functional groups and the first frame."""
        groups = ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence")
        scopes = [
            get_first_item([get_first_item([self.dataset], key)], "FrameAnatomySequence") for key in groups
        ]
        return [
            "anterior" if get_text(item, "CodeValue") in _ANTERIOR_CODES else get_text(item, "CodeMeaning")
            for scope in (self.dataset, *scopes)
            for keyword in ("AnatomicRegionSequence", "PrimaryAnatomicStructureSequence")
            for item in get_items(scope, keyword)
        ]

    def _get_code_meanings(self, keyword: str) -> list[str | None]:
        return [get_text(item, "CodeMeaning") for item in get_items(self.dataset, keyword)]


def parse_identity(dataset: Dataset) -> Identity:
    family, given, middle, *_ = [
        *(get_text(dataset, "PatientName") or "").partition("=")[0].split("^"),
        "",
        "",
    ]
    birth_datetime = _parse_datetime(get_text(dataset, "PatientBirthDate"))
    return Identity(
        get_text(dataset, "PatientID"),
        format_person_name(family.strip(), f"{given} {middle}".strip()),
        None if birth_datetime is None else birth_datetime.date(),
        parse_sex(get_text(dataset, "PatientSex")),
    )


def read_header(path: Path) -> DicomHeader:
    """Read a file up to Pixel Data. Raise an `OctdrError` if it is truncated or too large."""
    size = path.stat().st_size
    check_byte_count(size, MAX_DICOM_BYTES)
    with DicomFile(path) as file:
        read_preamble(file, force=False)
        meta = read_dataset(file, False, True, stop_when=lambda tag, vr, length: tag.group != 2)
    is_deflated = get_text(meta, "TransferSyntaxUID") == DeflatedExplicitVRLittleEndian
    if is_deflated:
        size = _check_inflated_size(path, _META_START + meta.FileMetaInformationGroupLength)
    pixel_bytes = 0

    def is_pixel_data(tag: BaseTag, vr: str | None, length: int) -> bool:
        nonlocal pixel_bytes
        pixel_bytes = length if tag == _PIXEL_DATA else 0
        return bool(tag == _PIXEL_DATA)

    with DicomFile(path) as file:
        dataset = read_partial(file, is_pixel_data)
        remaining_bytes = size if is_deflated else max(size - file.tell() - _MIN_ELEMENT_HEADER_BYTES, 0)
    stored_class = get_text(meta, "MediaStorageSOPClassUID")
    sop_class = (
        stored_class if stored_class == MediaStorageDirectoryStorage else get_text(dataset, "SOPClassUID")
    )
    if (
        sop_class is None
        or remaining_bytes < pixel_bytes != _UNDEFINED_LENGTH
        or _has_truncated_element(dataset)
    ):
        raise make_corrupt_file_error("The file is truncated")
    return DicomHeader(path, dataset, UID(sop_class), pixel_bytes > 0)


def _has_truncated_element(dataset: Dataset) -> bool:
    return any(
        isinstance(element, RawDataElement)
        and len(element.value or b"") < element.length != _UNDEFINED_LENGTH
        for element in dataset.values()
    )


def _check_inflated_size(path: Path, start: int) -> int:
    """Return the inflated size, measured in chunks because pydicom inflates a whole file at once."""
    inflater, size = zlib.decompressobj(-zlib.MAX_WBITS), 0
    with path.open("rb") as file:
        file.seek(start)
        while chunk := file.read(2**14):
            size += len(inflater.decompress(chunk))
            check_byte_count(size, MAX_DICOM_BYTES)
    return size


def _parse_datetime(timestamp: str | None) -> datetime | None:
    """Parse a DA or DT value as the instrument's local time, ignoring any UTC offset."""
    if match := re.match(r"(\d{4})[.-]?(\d\d)[.-]?(\d\d)(\d\d)?:?(\d\d)?:?(\d\d)?", timestamp or ""):
        year, month, day, hour, minute, second = (int(part or 0) for part in match.groups())
        with suppress(ValueError):
            return datetime(year, month, day, hour, minute, second) if year >= 1900 else None
    return None
