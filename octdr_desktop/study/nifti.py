"""Writes a scan, its labels and its surfaces as NIfTI-1 files on the scan's original pixel grid."""

import gzip
import re
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from octdr_desktop.domain import Scan
from octdr_desktop.domain.scan import compute_direction
from octdr_desktop.util.files import make_private_directory, require_replaceable, write_atomically

if TYPE_CHECKING:
    from octdr_desktop.pipeline import Analysis

UNMEASURED_LABEL = 255
"""The label throughout an A-scan in which no retina was measured."""
NIFTI_SUFFIXES = tuple(
    f"_{kind}.nii.gz" for kind in ("image", "labels", "surfaces", "lesion_types", "ez_present")
)
_GZIP_OS_INDEX, _PYTHON_GZIP_OS = 9, 255
"""The OS byte of a gzip header, and Python's value for it. Editors built on ITK write another."""
_DB_NAME, _VOX_OFFSET, _DESCRIP = slice(14, 32), slice(108, 112), slice(148, 228)
"""Byte ranges in a NIfTI-1 header. The format leaves `db_name` unused."""


def list_nifti_paths(directory: Path, stem: str, include_optional: bool = False) -> list[Path]:
    """The optional files are written only for a segmentation with lesion types and EZ presence."""
    return [directory / f"{stem}{suffix}" for suffix in NIFTI_SUFFIXES[: None if include_optional else 3]]


def is_generated_nifti(path: Path) -> bool:
    """Whether octdr wrote `path` and nobody has edited it; a file of octdr 0.1.0 has no checksum."""
    compressed = path.read_bytes()
    try:
        content = gzip.decompress(compressed)
    except OSError, EOFError, zlib.error:
        return False
    if not re.search(rb"octdr O[DS] ", content[_DESCRIP]) or compressed[_GZIP_OS_INDEX] != _PYTHON_GZIP_OS:
        return False
    voxel_offset = int(np.nan_to_num(np.frombuffer(content[_VOX_OFFSET], np.float32)[0]))
    return content[_DB_NAME].rstrip(b"\0") in (b"", _compute_checksum(memoryview(content)[voxel_offset:]))


def _compute_checksum(voxels: memoryview) -> bytes:
    return b"crc32 %08x" % zlib.crc32(voxels)


def write_nifti(analysis: Analysis, folder: Path | str, stem: str) -> list[Path]:
    """Write `STEM_image`, `STEM_labels` and `STEM_surfaces`, each `.nii.gz`, and return their paths.

    `STEM_lesion_types` and `STEM_ez_present` are written too, if the segmentation has them.
    """
    paths = list_nifti_paths(Path(folder), stem, include_optional=True)
    write_volumes(analysis, paths[0], paths[1:])
    return list_nifti_paths(Path(folder), stem)


def write_volumes(
    analysis: Analysis, image_path: Path | None, mask_paths: Sequence[Path], embeds_metadata: bool = False
) -> None:
    """Write the volumes of `NIFTI_SUFFIXES`. `embeds_metadata` adds the scan's id and date to the image."""
    paths = [image_path, *mask_paths]
    for requested_path in filter(None, paths):
        require_replaceable(requested_path, is_generated_nifti)
    scan, segmentation = analysis.scan, analysis.segmentation
    labels = np.empty_like(scan.pixels)
    for bscan, is_measured in enumerate(segmentation.measured):
        labels[bscan] = np.where(is_measured, segmentation.labels(bscan), np.uint8(UNMEASURED_LABEL))
    depths_um = (segmentation.surfaces_px[:, :, None] * scan.geometry.axial_um).astype(np.float32)
    description = f"octdr {scan.eye} {analysis.model}"
    has_scale = not analysis.measurements.scale_contradicted
    if not has_scale:
        depths_um.fill(np.nan)
    lesion_types = segmentation.compute_lesion_type_volume()
    if lesion_types is not None:
        lesion_types.transpose(0, 2, 1)[~segmentation.measured] = UNMEASURED_LABEL
    ez_present = None if segmentation.ez_present is None else segmentation.ez_present[:, None]
    for voxels, path in zip((scan.pixels, labels, depths_um, lesion_types, ez_present), paths, strict=True):
        if path is None:
            continue
        if voxels is None:
            path.unlink(missing_ok=True)  # It would describe another segmentation.
            continue
        image = _build_image(voxels.T, scan, description, has_scale)
        if voxels is labels or voxels is lesion_types:
            image.header.set_intent("label")
        image.header["db_name"] = _compute_checksum(np.ascontiguousarray(image.dataobj.T).data)
        if embeds_metadata and path is image_path:
            from octdr_desktop.readers.nifti_extension import embed_metadata

            embed_metadata(image, scan)
        make_private_directory(path.parent)
        with write_atomically(path) as stream, gzip.GzipFile("", "wb", 1, stream, mtime=0) as compressor:
            image.to_stream(compressor)


def _build_image(voxels: NDArray[Any], scan: Scan, description: str, has_scale: bool) -> Any:
    """Return an image in NIfTI's RAS world coordinates (right, anterior, superior).

    In either eye, the right of a fundus photograph is the patient's left. Depth increases posteriorly, and
    the B-scan index of a horizontal raster inferiorly. Crossing lines have no affine transform.
    """
    from nibabel.nifti1 import Nifti1Image

    geometry = scan.geometry
    image: Any = Nifti1Image(voxels, None)  # type: ignore[no-untyped-call]
    spacing_mm = (
        np.array([geometry.lateral_um, geometry.axial_um, geometry.bscan_um or geometry.lateral_um]) / 1e3
    )
    if not has_scale:
        description = f"size unknown; axial spacing wrong; {description}"
    elif not geometry.transverse_known:
        description = f"size unknown; {geometry.axial_um:.4g} um a row; {description}"
    elif geometry.is_radial:
        description = f"radial lines; {description}"
        image.header["pixdim"][1:3] = spacing_mm[:2]
        image.header.set_xyzt_units("mm")
    elif scan.order_known:
        description = "vertical; " * geometry.is_vertical + description
        direction, affine = compute_direction(geometry.angle_degrees), np.eye(4)
        cos, sin = direction.real, direction.imag
        affine[:3, :3] = -np.array([[cos, 0, -sin], [0, 1, 0], [sin, 0, cos]]) * spacing_mm
        affine[:3, 3] = -affine[:3, :3] @ (geometry.centre.ascan, -0.5, geometry.centre.bscan)
        image.set_qform(affine, "scanner")
        image.set_sform(affine, "scanner")
        image.header.set_xyzt_units("mm")
    else:  # Without a qform or an sform, the file has a spacing but no orientation.
        description = f"B-scan order unknown; {description}"
        image.header["pixdim"][1:4] = spacing_mm
        image.header.set_xyzt_units("mm")
    image.header["descrip"] = description.encode("ascii", "replace")[:79]
    return image
