"""Overwrite protection: recognises unmodified CSV output of octdr, which is replaced without confirmation."""

import hashlib
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from octdr_desktop.cohort.export.columns import COLUMNS_ADDED_IN_0_2, CsvColumn
from octdr_desktop.library import Library
from octdr_desktop.library.errors import UnwritableLibraryError
from octdr_desktop.library.metric_vector import FORMAT_1_METRIC_NAMES
from octdr_desktop.measurement import METRIC_NAMES

_MAX_HEADER_BYTES = 2**16
_MAX_CHECKSUM_COUNT = 8
_METRICS_ADDED_AFTER_0_2 = frozenset(METRIC_NAMES).difference(FORMAT_1_METRIC_NAMES, COLUMNS_ADDED_IN_0_2)
"""Ignored in headers, so that a table from before a biomarker was added is still recognised."""


def read_header(path: Path) -> tuple[str, ...]:
    """Return the column names of a CSV file in one of octdr's two dialects, which quote no name."""
    with path.open("rb") as stream:
        line = stream.readline(_MAX_HEADER_BYTES).decode("utf-8-sig", "replace")
    return tuple(re.split("[,;]", line.rstrip("\r\n")))


def has_header(path: Path, *headers: Sequence[str]) -> bool:
    """Return whether the columns are exactly one of `headers`; an added or removed column is an edit."""
    return read_header(path) in map(tuple, headers)


def has_sector_table_header(path: Path, *column_lists: Sequence[CsvColumn]) -> bool:
    """Return whether this or an earlier version wrote the header for one of `column_lists`."""
    header = [name for name in read_header(path) if name not in _METRICS_ADDED_AFTER_0_2]
    for columns in column_lists:
        names = [column.name for column in columns if column.name not in _METRICS_ADDED_AFTER_0_2]
        if header in (names, [name for name in names if name not in COLUMNS_ADDED_IN_0_2]):
            return True
    return False


def compute_sha256(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def is_recorded(library: Library, path: Path) -> bool:
    """Return whether `library` has exported to `path`."""
    return bool(_get_checksums(library, path))


def is_edited(library: Library, path: Path) -> bool:
    """Return whether `path` differs from what `library` exported to it."""
    return compute_sha256(path) not in _get_checksums(library, path)


def _get_checksum_key(path: Path) -> str:
    """The path is hashed, since it may name a patient."""
    return f"export checksum/{hashlib.sha256(os.fsencode(path.resolve())).hexdigest()}"


def _get_checksums(library: Library, path: Path) -> list[str]:
    return (library.settings.get_setting(_get_checksum_key(path)) or "").split()


def record_checksums(library: Library, checksums: Mapping[Path, str]) -> None:
    """Store each file's checksum. Earlier ones stay valid, because replacing a file can still fail."""
    with suppress(UnwritableLibraryError), library.transaction():
        for path, checksum in checksums.items():
            recent = list(dict.fromkeys((checksum, *_get_checksums(library, path))))[:_MAX_CHECKSUM_COUNT]
            library.settings.set_setting(_get_checksum_key(path), " ".join(recent))
