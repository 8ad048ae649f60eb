"""Array type aliases and small array helpers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]
Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]


def freeze_arrays(*arrays: NDArray[Any]) -> None:
    """Make arrays read-only, so that the objects that hold them can be shared between threads."""
    for array in arrays:
        array.flags.writeable = False


def find_runs(mask: Mask) -> list[tuple[int, int]]:
    """Return the start and the exclusive stop of each run of true values in a 1-D `mask`."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def is_in_sorted(values: Integers, ascending: Integers) -> Mask:
    """As `np.isin`, which would sort both arrays."""
    if not ascending.size:
        return np.zeros(values.shape, bool)
    positions = np.searchsorted(ascending, values.astype(ascending.dtype, copy=False))
    return np.asarray(ascending.take(positions, mode="clip") == values)


def unravel_flat_indices(indices: Integers, width: int) -> tuple[Integers, Integers]:
    """Return the rows and columns. NumPy vectorises this division, but not `%` or `np.divmod`."""
    rows: Integers = indices // width
    return rows, indices - rows * width
