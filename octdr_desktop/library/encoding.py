"""The stored representation of a scan: header, label, fingerprint and pixels.

Pixels are stored uncompressed: speckle compresses poorly, and decoding would take longer than reading.
"""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, fields
from pathlib import Path
from sqlite3 import Row
from typing import Any, NamedTuple

import numpy as np

from octdr_desktop.domain import (
    AcquisitionTime,
    Eye,
    FieldPoint,
    Geometry,
    Identity,
    InstrumentGrid,
    Scan,
    SourceStudy,
)
from octdr_desktop.domain.arrays import Pixels
from octdr_desktop.domain.stored_keys import declare_stored_keys
from octdr_desktop.library.errors import translate_decoding_errors
from octdr_desktop.library.file_store import FileStore
from octdr_desktop.measurement import GridCentre, MeasurementSettings, ThicknessMethod
from octdr_desktop.util.serialization import deserialize_dataclass, serialize_dataclass

PARSE_ERRORS = Exception
"""On damaged input, numpy, zipfile and json raise almost every built-in exception."""


@declare_stored_keys(
    "geometry instrument protocol instrument_grid notes study eye_confirmed series_incomplete "
    "has_burned_in_annotation"
)
@dataclass(frozen=True)
class ScanHeader:
    """The stored attributes of a `Scan`, other than its pixels and its `ScanLabel`."""

    geometry: Geometry
    instrument: str | None
    protocol: str | None
    instrument_grid: InstrumentGrid | None
    notes: tuple[str, ...]
    study: SourceStudy | None = None
    eye_confirmed: bool = False
    series_incomplete: bool = False
    has_burned_in_annotation: bool = False

    @classmethod
    def from_scan(cls, scan: Scan) -> ScanHeader:
        return cls(*(getattr(scan, field.name) for field in fields(cls)))

    @classmethod
    def decode(cls, text: str) -> ScanHeader:
        header: ScanHeader = deserialize_dataclass(cls, json.loads(text))
        return header

    def encode(self) -> str:
        return encode_json(serialize_dataclass(self))

    def to_scan(self, pixels: Pixels, source: Path, label: ScanLabel) -> Scan:
        return Scan(pixels=pixels, source=source, **vars(label), **vars(self))


@declare_stored_keys("identity eye acquired")
@dataclass(frozen=True)
class ScanLabel:
    """The patient, eye and acquisition time of a scan."""

    identity: Identity
    eye: Eye | None
    acquired: AcquisitionTime

    @classmethod
    def from_scan(cls, scan: Scan) -> ScanLabel:
        return cls(scan.identity, scan.eye, scan.acquired)

    @classmethod
    def decode(cls, text: str) -> ScanLabel:
        label: ScanLabel = deserialize_dataclass(cls, json.loads(text))
        return label

    def encode(self) -> str:
        """Return JSON that is hashed into `ExportFingerprint.header_sha256`, and so must never change."""
        return json.dumps(serialize_dataclass(self), sort_keys=True)


@dataclass(frozen=True)
class ExportFingerprint:
    """Identifies an export, even after its scan was moved or relabelled. Stored in the `origins` table."""

    pixels_sha256: str
    header_sha256: str
    """The checksum of the export's `ScanLabel`."""

    @classmethod
    def from_scan(cls, scan: Scan) -> ExportFingerprint:
        return cls(hashlib.sha256(get_pixel_bytes(scan)).hexdigest(), cls.hash_label(scan))

    @staticmethod
    def hash_label(scan: Scan) -> str:
        return hashlib.sha256(ScanLabel.from_scan(scan).encode().encode()).hexdigest()


class SeriesScan(NamedTuple):
    """A stored or held scan of a DICOM series."""

    record_id: int
    """Its `scan_id` or `held_id`."""
    header: ScanHeader
    source: str | None


def get_series_uid(study: SourceStudy | None) -> str | None:
    return json.loads(study.attributes).get("SeriesInstanceUID") if study else None


def filter_series_rows(rows: Iterable[Row], series_uid: str) -> list[SeriesScan]:
    """Decode rows of id, header and source path, and return those of the series."""
    scans = (SeriesScan(record_id, ScanHeader.decode(header), source) for record_id, header, source in rows)
    return [scan for scan in scans if get_series_uid(scan.header.study) == series_uid]


def encode_json(data: Any) -> str:
    """Return compact JSON; NumPy scalars are converted to Python's."""
    return json.dumps(data, separators=(",", ":"), default=lambda number: number.item())


def encode_path(path: Path | str) -> str:
    """Return the path as valid Unicode, which SQLite requires and a file name may not be."""
    return str(path).encode(errors="replace").decode()


def get_pixel_bytes(scan: Scan) -> memoryview:
    return np.ascontiguousarray(scan.pixels).reshape(-1).data


def read_pixels(files: FileStore, file_name: str, geometry: Geometry) -> Pixels:
    """Read a stored pixel file, and verify its checksum."""
    content = files.read_verified(file_name)
    with translate_decoding_errors(files.library_directory):
        return np.frombuffer(content, np.uint8).reshape(geometry.shape)


def decode_settings(text: str) -> MeasurementSettings:
    data = json.loads(text)
    centre = data["grid_centre"]
    return MeasurementSettings(
        deserialize_dataclass(FieldPoint, centre) if isinstance(centre, dict) else GridCentre(centre),
        ThicknessMethod(data["method"]),
    )
