"""A NIfTI header extension with the attributes of a `Scan` that the header itself cannot hold.

With it, a shared scan is read back exactly, under its pseudonym, and cannot be separated from that pseudonym.
"""

import json
import struct
from dataclasses import dataclass, replace
from functools import partial
from io import BufferedIOBase
from typing import Any

from nibabel.nifti1 import Nifti1Extension

from octdr_desktop.domain import AcquisitionTime, Eye, Geometry, Identity, InstrumentGrid, Scan
from octdr_desktop.domain.stored_keys import declare_stored_keys
from octdr_desktop.readers.limits import check_shape
from octdr_desktop.readers.options import ReadOptions, SliceOrder
from octdr_desktop.readers.research_volume import STANDARD_AXES, VoxelStream, read_oriented_pixels
from octdr_desktop.readers.source import ScanSource
from octdr_desktop.readers.spacing import Spacing, resolve_geometry
from octdr_desktop.util.serialization import deserialize_dataclass, serialize_dataclass

_COMMENT_CODE = 6
_PREFIX = b"octdr scan 1\n"
_EXTENSION_HEADER = struct.Struct("<?3xii")
"""Whether extensions follow, then the first one's size and code. The size includes 8 of these bytes."""
_MAX_EXTENSION_BYTES = 2**20
_LAYOUT_FIELDS = ("dim", "datatype", "srow_x", "srow_y", "srow_z")


@declare_stored_keys(
    "geometry eye identity acquired instrument instrument_grid order_known eye_confirmed series_incomplete "
    "layout"
)
@dataclass(frozen=True)
class EmbeddedMetadata:
    """The fields are those of `Scan`, except `layout`."""

    geometry: Geometry
    eye: Eye | None
    identity: Identity
    acquired: AcquisitionTime
    instrument: str | None
    instrument_grid: InstrumentGrid | None
    order_known: bool
    eye_confirmed: bool
    series_incomplete: bool
    layout: str
    """The header's shape, type and orientation. If an editor changed them, the extension is obsolete."""

    def build_source(self, voxels: VoxelStream, options: ReadOptions) -> ScanSource:
        check_shape(self.geometry.shape)
        if voxels.shape != self.geometry.shape:
            raise ValueError(f"the extension has the shape {self.geometry.shape}, not {voxels.shape}")
        bscan_count = self.geometry.shape[0]
        recorded_order = SliceOrder.SUPERIOR_FIRST if self.order_known else None
        order = options.resolve_order(
            bscan_count, recorded_order, "The file does not record which end is superior"
        )
        geometry, notes = self._resolve_geometry(options)
        return ScanSource(
            voxels.path,
            geometry,
            options.resolve_eye(self.eye),
            partial(
                read_oriented_pixels,
                partial(voxels.read_slices, bscan_count),
                STANDARD_AXES,
                [-1 if order[0] else 1, 1, 1],
            ),
            self.identity,
            self.acquired,
            self.instrument,
            instrument_grid=self.instrument_grid,
            notes=(*notes, *options.describe_usage([self.eye], recorded_order, bscan_count, self.acquired)),
            order_known=self.order_known or bool(options.order),
            series_incomplete=self.series_incomplete,
            eye_confirmed=self.eye_confirmed,
        )

    def _resolve_geometry(self, options: ReadOptions) -> tuple[Geometry, tuple[str, ...]]:
        """Return `geometry` unchanged, unless `options` gives a spacing that replaces or completes it."""
        geometry = self.geometry
        if not (options.axial_um or options.lateral_um or options.bscan_um):
            return geometry, ()
        completes_size = not geometry.transverse_known and bool(options.lateral_um or options.bscan_um)
        transverse_um = (None, None) if completes_size else (geometry.lateral_um, geometry.bscan_um or None)
        shape = (1, *geometry.shape[1:]) if geometry.is_radial else geometry.shape
        resolved, notes = resolve_geometry(
            shape, Spacing(geometry.axial_um, *transverse_um), options, instrument=self.instrument
        )
        return replace(
            geometry,
            axial_um=resolved.axial_um,
            lateral_um=resolved.lateral_um,
            bscan_um=resolved.bscan_um,
            transverse_known=geometry.transverse_known or completes_size,
        ), notes


def embed_metadata(image: Any, scan: Scan) -> None:
    """Add the extension to a nibabel image whose header is otherwise complete."""
    metadata = EmbeddedMetadata(
        scan.geometry,
        scan.eye,
        scan.identity,
        scan.acquired,
        scan.instrument,
        scan.instrument_grid,
        scan.order_known,
        scan.eye_confirmed,
        scan.series_incomplete,
        _format_layout(image.header),
    )
    text = json.dumps(serialize_dataclass(metadata), default=lambda number: number.item())
    image.header.extensions.append(Nifti1Extension(_COMMENT_CODE, _PREFIX + text.encode()))


def read_metadata(stream: BufferedIOBase, header: Any) -> EmbeddedMetadata | None:
    """Return the content of the file's first extension, if it is octdr's and still describes the voxels."""
    if header["vox_offset"] <= header.sizeof_hdr + _EXTENSION_HEADER.size:
        return None
    stream.seek(header.sizeof_hdr)
    has_extension, size_bytes, code = _EXTENSION_HEADER.unpack(stream.read(_EXTENSION_HEADER.size))
    if not has_extension or code != _COMMENT_CODE or not 8 < size_bytes <= _MAX_EXTENSION_BYTES:
        return None
    if not (content := stream.read(size_bytes - 8)).startswith(_PREFIX):
        return None
    data = json.loads(content.removeprefix(_PREFIX).rstrip(b"\0"))
    metadata: EmbeddedMetadata = deserialize_dataclass(EmbeddedMetadata, data)
    return metadata if metadata.layout == _format_layout(header) else None


def _format_layout(header: Any) -> str:
    return json.dumps([header[name].tolist() for name in _LAYOUT_FIELDS])
