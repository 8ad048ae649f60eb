"""Encodes and decodes the `.npz` file of one analysis.

The segmentation, the motion and the DR model are part of the stored format. The maps are a cache, which only
the version that wrote them reads.
"""

import json
import tempfile
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from octdr_desktop import __version__
from octdr_desktop.domain import Geometry, LesionMask, Motion, Segmentation
from octdr_desktop.domain.arrays import Integers
from octdr_desktop.domain.errors import ModelError
from octdr_desktop.domain.segmentation import COLUMN_FIELDS, LESION_MASK_FIELDS
from octdr_desktop.domain.stored_keys import get_stored_keys
from octdr_desktop.measurement.sector_summarizer import SectorSummarizer
from octdr_desktop.util.npz import write_npz
from octdr_desktop.util.serialization import deserialize_dataclass, serialize_dataclass

if TYPE_CHECKING:
    from octdr_desktop.dr_score.model import DrModel
    from octdr_desktop.pipeline import Analysis

ResultArrays = Mapping[str, Any]
"""The content of a result file, as `numpy.load` returns it."""

_DECODING_ERRORS = (AttributeError, KeyError, TypeError, ValueError)
_DR_MODEL_KEY = "dr_model"
_RUNS_SUFFIX = "_runs"
_MANUAL_BSCANS_KEY = "by_hand"
_SUMMARIZER_KEY = f"survey-{__version__}"
"""Includes the version, because another version's maps may use the same names with another meaning."""


def encode_segmentation(analysis: Analysis, manual_bscans: Collection[int]) -> dict[str, Any]:
    """Return the numeric arrays that `read_segmentation` and `read_manual_bscans` read."""
    segmentation = analysis.segmentation
    return {
        "surfaces_px": segmentation.surfaces_px,
        **{name + _RUNS_SUFFIX: _encode_runs(mask) for name, mask in segmentation.lesion_masks.items()},
        **segmentation.column_arrays,
        _MANUAL_BSCANS_KEY: np.array(sorted(manual_bscans), np.int32),
        **serialize_dataclass(analysis.motion),
    }


def encode_result(analysis: Analysis, scratch_directory: Path, manual_bscans: Collection[int]) -> bytes:
    arrays = encode_segmentation(analysis, manual_bscans)

    def extract_array(value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            return value.item()
        arrays[name := f"part_{len(arrays)}"] = value
        return {"array": name}

    for name, record in (
        (_SUMMARIZER_KEY, analysis.measurements.summarizer),
        (_DR_MODEL_KEY, analysis.dr_model),
    ):
        if record is not None:
            text = json.dumps(serialize_dataclass(record), default=extract_array)
            arrays[name] = np.frombuffer(text.encode(), np.uint8)
    # A growing in-memory buffer would hold the GIL, and stall the GUI thread.
    with tempfile.TemporaryFile(dir=scratch_directory) as stream:
        write_npz(stream, arrays)
        stream.seek(0)
        return stream.read()


def read_segmentation(arrays: ResultArrays, geometry: Geometry) -> tuple[Segmentation, Motion]:
    fields = {name: arrays[name] for name in COLUMN_FIELDS if name in arrays}
    for name in LESION_MASK_FIELDS:
        if name + _RUNS_SUFFIX in arrays:
            fields[name] = LesionMask(geometry.shape, _decode_runs(arrays[name + _RUNS_SUFFIX]))
        elif name in arrays:  # 0.1.0 stored the indices themselves.
            fields[name] = LesionMask(geometry.shape, arrays[name])
    return (
        Segmentation(arrays["surfaces_px"], **fields),
        Motion(**{name: arrays[key] for name, key in get_stored_keys(Motion).items() if key in arrays}),
    )


def read_manual_bscans(arrays: ResultArrays) -> frozenset[int]:
    """Return the B-scans that a user corrected or accepted; empty if the file does not record them."""
    return frozenset(arrays[_MANUAL_BSCANS_KEY].tolist() if _MANUAL_BSCANS_KEY in arrays else ())


def read_summarizer(arrays: ResultArrays) -> SectorSummarizer | None:
    """Return the cached maps, or None if they are absent or unreadable and must be measured again."""
    try:
        return _read_record(arrays, _SUMMARIZER_KEY, SectorSummarizer)
    except _DECODING_ERRORS:
        return None


def read_dr_model(arrays: ResultArrays) -> DrModel | None:
    """Return the model that scored the scan and must score its corrections; None if none was stored."""
    from octdr_desktop.dr_score.model import DrModel

    try:
        return _read_record(arrays, _DR_MODEL_KEY, DrModel) if _DR_MODEL_KEY in arrays else None
    except _DECODING_ERRORS as error:
        raise ModelError(
            f"The DR model stored with this result cannot be read ({error!r})",
            "Open the library with the version of octdr that wrote the result, or a later one",
        ) from error


def _read_record[T](arrays: ResultArrays, name: str, record_type: type[T]) -> T:
    data = json.loads(
        arrays[name].tobytes(), object_hook=lambda item: arrays[item["array"]] if "array" in item else item
    )
    record: T = deserialize_dataclass(record_type, data)
    return record


def _encode_runs(mask: LesionMask) -> Integers:
    """Return the first flat index and the length of each run of consecutive indices, as two rows."""
    positions = np.flatnonzero(np.diff(mask.indices, prepend=-2) != 1)
    return np.stack([mask.indices[positions], np.diff(positions, append=mask.indices.size)]).astype(np.int32)


def _decode_runs(runs: Integers) -> Integers:
    starts, lengths = runs
    offsets = np.repeat(starts - (np.cumsum(lengths, dtype=np.int32) - lengths), lengths)
    return np.asarray(offsets + np.arange(offsets.size, dtype=np.int32))
