"""Zeroes the unused space of an SQLite file in place, following https://www.sqlite.org/fileformat2.html.

`secure_delete` zeroes a deleted cell and a freed page. When SQLite rebalances a b-tree, however,
`rebuildPage` leaves copies of the moved cells in the page's unallocated region, between the cell pointers and
the cells, and no later deletion reaches them. Only such regions are written here. SQLite never reads them, so
an interrupted write cannot damage the database.
"""

import os
import struct
import sys
from collections.abc import Iterator
from io import FileIO
from pathlib import Path

import numpy as np

from octdr_desktop.domain.arrays import Integers
from octdr_desktop.util.files import sync_file

_CHUNK_BYTES = 2**20
_LOCK_PAGE_OFFSET = 2**30
"""The page at this offset has no content, and cannot be read on Windows."""
_MAX_PAGE_COUNT = 2**25
"""Other pages than b-tree pages start with a page number. Below this, its first byte is not a b-tree type."""
_HEADER_BYTES_BY_PAGE_TYPE: Integers = np.zeros(256, np.intp)
_HEADER_BYTES_BY_PAGE_TYPE[[2, 5, 10, 13]] = 12, 12, 8, 8  # Interior index and table, leaf index and table.
_PAGE_HEADER_DTYPE = np.dtype(
    [("type", "u1"), ("first_freeblock", ">u2"), ("cell_count", ">u2"), ("content_start", ">u2")]
)
_FREEBLOCK_HEADER = struct.Struct(">HH")
_FILE_HEADER = struct.Struct(">16x H 14x I I 12x I")
"""The page size, the first freelist trunk page, the freelist's page count, and the auto-vacuum root page."""
_ZEROS = bytes(2**16)

_descriptors_by_inode: dict[tuple[int, int], int] = {}


class UnexpectedContentError(Exception):
    """The file is damaged, has another layout than octdr's, or was written without `secure_delete`."""


def wipe_unused_space(path: Path) -> None:
    """Zero every unallocated region, and verify that the freeblocks and free pages are zero.

    The caller must hold the write lock, with an empty write-ahead log, so that nothing else writes the file.
    """
    with _open_database_file(path) as file:
        size_bytes = file.seek(0, os.SEEK_END)
        header = _read_bytes(file, 0, _FILE_HEADER.size)
        page_bytes, trunk_number, free_page_count, has_pointer_maps = _FILE_HEADER.unpack(header)
        # A `page_bytes` of 1 stands for 65536, at which the offsets in a page header wrap around.
        if page_bytes < 512 or has_pointer_maps or size_bytes >= _MAX_PAGE_COUNT * page_bytes:
            raise UnexpectedContentError
        _verify_freelist(file, page_bytes, trunk_number, free_page_count)
        buffer = memoryview(bytearray(_CHUNK_BYTES))
        for chunk_offset in range(0, size_bytes, _CHUNK_BYTES):
            offset = chunk_offset + page_bytes * (chunk_offset == _LOCK_PAGE_OFFSET)
            chunk = buffer[: min(chunk_offset + _CHUNK_BYTES, size_bytes) - offset]
            file.seek(offset)
            if file.readinto(chunk) != len(chunk) or len(chunk) % page_bytes:
                raise UnexpectedContentError
            for start, end in _iter_stale_regions(chunk, page_bytes):
                file.seek(offset + start)
                if file.write(_ZEROS[: end - start]) != end - start:
                    raise UnexpectedContentError
        sync_file(file.fileno())


def _open_database_file(path: Path) -> FileIO:
    """On POSIX the descriptor is never closed, which would release every SQLite lock of this process on
    `path`.
    """
    if sys.platform == "win32":
        return FileIO(path, "r+")
    status = path.stat()
    if (inode := (status.st_dev, status.st_ino)) not in _descriptors_by_inode:
        _descriptors_by_inode[inode] = os.open(path, os.O_RDWR)
    return FileIO(_descriptors_by_inode[inode], "r+", closefd=False)


def _read_bytes(file: FileIO, offset: int, byte_count: int) -> bytes:
    file.seek(max(offset, 0))
    if offset < 0 or len(content := file.read(byte_count)) != byte_count:
        raise UnexpectedContentError
    return content


def _verify_freelist(file: FileIO, page_bytes: int, trunk_number: int, free_page_count: int) -> None:
    """Raise unless each leaf page is zero, and each trunk page holds only page numbers."""
    while free_page_count > 0:
        trunk = _read_bytes(file, (trunk_number - 1) * page_bytes, page_bytes)
        trunk_number, leaf_count, *page_numbers = struct.unpack(f">{page_bytes // 4}I", trunk)
        leaves = (
            _read_bytes(file, (number - 1) * page_bytes, page_bytes) for number in page_numbers[:leaf_count]
        )
        if max(page_numbers) >= _MAX_PAGE_COUNT or not all(map(_ZEROS.startswith, leaves)):
            raise UnexpectedContentError
        free_page_count -= 1 + leaf_count


def _iter_stale_regions(chunk: memoryview, page_bytes: int) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each unallocated region that is not zero. `chunk` holds whole pages.

    The first page of the file is ignored: it holds only the schema, and does not start with a b-tree type.
    """
    headers = np.ndarray(len(chunk) // page_bytes, _PAGE_HEADER_DTYPE, chunk, strides=(page_bytes,))
    page_indices: Integers = np.flatnonzero(_HEADER_BYTES_BY_PAGE_TYPE[headers["type"]])
    headers = headers[page_indices]
    page_starts: Integers = page_indices * page_bytes
    pointer_starts: Integers = page_starts + _HEADER_BYTES_BY_PAGE_TYPE[headers["type"]]
    starts: Integers = pointer_starts + 2 * headers["cell_count"].astype(np.intp)
    ends: Integers = page_starts + headers["content_start"]
    if (starts > ends).any() or (headers["content_start"] > page_bytes).any():
        raise UnexpectedContentError
    for index in np.flatnonzero(headers["first_freeblock"]).tolist():
        page_start = int(page_starts[index])
        _verify_freeblocks(chunk[page_start : page_start + page_bytes])
    for pointer_start, start, end in zip(
        pointer_starts.tolist(), starts.tolist(), ends.tolist(), strict=True
    ):
        if not _ZEROS.startswith(chunk[start:end]):
            cell_offsets = np.frombuffer(chunk[pointer_start:start], ">u2")
            content_start = end - pointer_start // page_bytes * page_bytes
            if cell_offsets.min(initial=page_bytes) < content_start:
                raise UnexpectedContentError
            yield start, end


def _verify_freeblocks(page: memoryview) -> None:
    """Raise unless the page's freeblocks, which are linked in ascending order, are zero after their
    headers.
    """
    offset, previous_offset = int.from_bytes(page[1:3]), 0
    while offset:
        if not previous_offset < offset <= len(page) - _FREEBLOCK_HEADER.size:
            raise UnexpectedContentError
        next_offset, size_bytes = _FREEBLOCK_HEADER.unpack_from(page, offset)
        if not _ZEROS.startswith(page[offset + _FREEBLOCK_HEADER.size : offset + size_bytes]):
            raise UnexpectedContentError
        offset, previous_offset = next_offset, offset
