"""Reader for single-file NIfTI-1 and NIfTI-2 volumes, including the `_image` files that octdr writes."""

import gzip
import json
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.nifti1 import Nifti1Header
from nibabel.nifti2 import Nifti2Header

from octdr_desktop.domain import Eye
from octdr_desktop.readers.nifti_extension import read_metadata
from octdr_desktop.readers.options import ReadOptions, SliceOrder
from octdr_desktop.readers.research_volume import (
    LABEL_KIND,
    STANDARD_AXES,
    VolumeHeader,
    VoxelStream,
    build_volume_source,
)
from octdr_desktop.readers.source import (
    ScanSource,
    SourceOrError,
    make_corrupt_file_error,
    make_unsupported_scan_error,
    read_each_file,
)

_HEADER_TYPES: tuple[Any, ...] = (Nifti1Header, Nifti2Header)
_MAX_HEADER_BYTES = 540
_LABEL_INTENT = 1002
_UM_BY_UNIT_CODE = {1: 1e6, 3: 1.0}
"""The other codes are millimetres, or unknown and taken as millimetres."""
_OCTDR_DESCRIPTION = re.compile(rb"octdr (O[DS]) ")
_OCTDR_IMAGE_SUFFIX = "_image.nii.gz"
_MAX_RECORD_BYTES = 2**22


def find_scans(paths: Sequence[Path], options: ReadOptions) -> list[SourceOrError]:
    return read_each_file(paths, lambda path: [_read_source(path, options)])


def _read_source(path: Path, options: ReadOptions) -> ScanSource:
    with path.open("rb") as stream:
        is_compressed = stream.read(2) == b"\x1f\x8b"
    with gzip.open(path) if is_compressed else path.open("rb") as stream:
        nifti = _parse_header(stream.read(_MAX_HEADER_BYTES))
        metadata = read_metadata(stream, nifti)
    dtype, sizes = nifti.get_data_dtype(), [*map(int, nifti.get_data_shape()), 1, 1]
    octdr_match = _OCTDR_DESCRIPTION.search(nifti["descrip"].item())
    # Of octdr's outputs, surfaces and EZ presence have one row, and the label maps declare their intent.
    if nifti["intent_code"] == _LABEL_INTENT or (octdr_match and 1 in sizes[1:2]):
        raise make_unsupported_scan_error(LABEL_KIND)
    if octdr_match and not metadata and nifti["descrip"].item().startswith(b"radial"):
        raise make_unsupported_scan_error("a radial scan without the positions of its lines")
    if dtype.kind not in "uif" or any(size != 1 for size in sizes[3:]):
        raise make_unsupported_scan_error(
            LABEL_KIND if octdr_match else "a colour image or a series of volumes"
        )
    unit_um = _UM_BY_UNIT_CODE.get(int(nifti["xyzt_units"]) & 7, 1e3)
    # The header holds 32-bit floats; six digits remove their representation error.
    spacing_um = tuple(float(f"{abs(float(size)) * unit_um:.6g}") for size in nifti["pixdim"][3:0:-1])
    header = VolumeHeader(tuple(sizes[2::-1]), spacing_um)
    if octdr_match:
        header = _apply_affine(replace(header, eye=Eye(octdr_match[1].decode())), nifti)
    if (offset := int(nifti["vox_offset"])) < nifti.sizeof_hdr:
        raise make_corrupt_file_error("The voxels are not in this file, or its header is damaged")
    voxels = VoxelStream(path, 0, dtype, header.shape, is_compressed, skip_bytes=offset)
    if metadata:
        return metadata.build_source(voxels, options)
    source = build_volume_source(path, header, voxels.read_slices, options)
    return replace(source, original_path=_find_original_path(path)) if octdr_match else source


def _parse_header(content: bytes) -> Any:
    for header_type in _HEADER_TYPES:
        size_bytes = header_type.sizeof_hdr
        if content[:4] in (size_bytes.to_bytes(4, "little"), size_bytes.to_bytes(4, "big")):
            return header_type(content[:size_bytes], check=False)
    raise make_corrupt_file_error("The file lacks a NIfTI header")


def _apply_affine(header: VolumeHeader, nifti: Any) -> VolumeHeader:
    """Use the affine, which is anatomical in octdr's files. Other writers fill it with a default."""
    if not (nifti["sform_code"] or nifti["qform_code"]):
        return replace(header, axes=STANDARD_AXES)
    # The rows become superior, anterior and right; the columns become the stored axes, slowest first.
    directions = nifti.get_best_affine()[2::-1, 2::-1]
    # Rotate a vertical raster to the horizontal, so that its axes are identified in the same way.
    turn_degrees = 90 if nifti["descrip"].item().startswith(b"vertical") else 0
    if turn_degrees:
        directions = np.stack([-directions[2], directions[1], directions[0]])
    # The spacings differ, so the columns are normalised. At 45° the bias keeps the stored axes.
    cosines = np.abs(directions) / np.linalg.norm(directions, axis=0).clip(1e-12) + 1e-4 * np.eye(3)
    axes = tuple(int(axis) for axis in cosines.argmax(axis=1))
    if sorted(axes) != list(STANDARD_AXES):
        raise make_corrupt_file_error("The file's orientation matrix is not valid")
    is_inferior_first, is_upside_down, is_mirrored = (
        bool(step > 0) for step in directions[STANDARD_AXES, axes]
    )
    tilt_degrees = math.degrees(math.atan(directions[0, axes[2]] / directions[2, axes[2]]))
    return replace(
        header,
        angle_degrees=round(turn_degrees + tilt_degrees, 2) + 0.0,
        axes=axes,
        order=SliceOrder.INFERIOR_FIRST if is_inferior_first else SliceOrder.SUPERIOR_FIRST,
        is_upside_down=is_upside_down,
        is_mirrored=is_mirrored,
    )


def _find_original_path(path: Path) -> Path | None:
    """Return the export from which octdr wrote `path`, according to the JSON record beside it."""
    record_path = path.with_name(f"{path.name.removesuffix(_OCTDR_IMAGE_SUFFIX)}.json")
    with suppress(OSError, ValueError, KeyError, TypeError, RecursionError):
        if record_path.is_file() and record_path.stat().st_size <= _MAX_RECORD_BYTES:
            return Path(json.loads(record_path.read_bytes())["source"]).resolve()
    return None
