"""Owner-only files and directories, written atomically and durably."""

import os
import secrets
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from octdr_desktop.domain.errors import OctdrError

PRIVATE_DIRECTORY_MODE, PRIVATE_FILE_MODE = 0o700, 0o600
_DESCRIPTOR_DIRECTORIES = (Path("/dev"), Path("/dev/fd"), Path("/proc/self/fd"))
_WINDOWS_RETRY_DELAYS_S = (0.01, 0.03, 0.1, 0.3, 0.6)
_WINDOWS_MAX_PATH_LENGTH = 259
"""Applies unless the system's `LongPathsEnabled` policy is set."""


def make_private_directory(directory: Path) -> None:
    """Create `directory` and its missing parents for the user alone; an existing one keeps its mode."""
    if directory.is_dir():
        return
    if not directory.parent.exists() and directory.parent != directory:
        make_private_directory(directory.parent)
    try:
        if sys.platform == "win32":
            from octdr_desktop.util import windows_acl

            windows_acl.create_private_directory(directory)
        else:
            directory.mkdir(PRIVATE_DIRECTORY_MODE)
    except FileExistsError:
        if not directory.is_dir():
            raise
    sync_directory(directory.parent)


def make_private_root(directory: Path) -> None:
    """Like `make_private_directory`, but an existing empty `directory` is made owner-only too."""
    make_private_directory(directory)
    if not any(directory.iterdir()):
        with suppress(PermissionError):  # FAT has no permissions.
            directory.chmod(PRIVATE_DIRECTORY_MODE)


def sync_file(descriptor: int) -> None:
    """Flush an open file to the storage device."""
    if sys.platform == "darwin":  # There `fsync` leaves the data in the drive's volatile cache.
        import fcntl

        with suppress(OSError):  # Network file systems lack it; `fsync` then reports any real failure.
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)


def sync_directory(directory: Path) -> None:
    """Flush a directory's entries, where the file system supports it; Windows does not."""
    with suppress(OSError):
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            sync_file(descriptor)
        finally:
            os.close(descriptor)


def create_private_file(path: Path) -> BinaryIO:
    """Open a new owner-only file for writing; raise `FileExistsError` if `path` exists."""
    return open(path, "xb", opener=lambda name, flags: os.open(name, flags, PRIVATE_FILE_MODE))


@contextmanager
def write_new_file(path: Path) -> Iterator[BinaryIO]:
    """Yield a stream to a new owner-only file, which is on the storage device when the block ends."""
    make_private_directory(path.parent)
    with create_private_file(path) as stream:
        yield stream
        stream.flush()
        sync_file(stream.fileno())
    sync_directory(path.parent)


def replace_path(source: Path, target: Path) -> None:
    """Like `Path.replace`, with retries on Windows.

    There it fails while any process has either path open, as virus scanners briefly do with new files.
    """
    for delay_s in _WINDOWS_RETRY_DELAYS_S if sys.platform == "win32" else ():
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(delay_s)
    source.replace(target)


def _describe_write_error(error: OSError, target_path: Path, temporary_path: Path) -> str | None:
    """Return `error.strerror`, or the likely cause where Windows reports a misleading one."""
    if sys.platform == "win32":
        if isinstance(error, PermissionError) and error.filename2 and target_path.is_file():
            return "The file is open in another program, or read-only"
        path_length = max(len(str(target_path)), len(str(temporary_path)))
        if isinstance(error, FileNotFoundError) and path_length > _WINDOWS_MAX_PATH_LENGTH:
            return f"The path is too long for Windows, whose limit is {_WINDOWS_MAX_PATH_LENGTH} characters"
    return error.strerror


def is_stream(path: Path) -> bool:
    """Whether `path` is a device, a pipe or a descriptor such as `/dev/stdout`, which cannot be replaced."""
    is_descriptor = path.absolute().parent in _DESCRIPTOR_DIRECTORIES and path.exists()
    return is_descriptor or path.is_char_device() or path.is_fifo()


def require_replaceable(path: Path, is_generated: Callable[[Path], bool]) -> None:
    """Raise `OctdrError` if `path` has content that `is_generated` does not recognise as octdr's."""
    if is_stream(path) or not path.exists():
        return
    if not path.is_file() or (path.stat().st_size and not is_generated(path)):
        raise OctdrError(
            "This exists already and was not written by octdr, so it was not replaced",
            "Choose another output path, or move it away",
            path,
        )


@contextmanager
def write_atomically(path: Path) -> Iterator[BinaryIO]:
    """Yield a stream to an owner-only temporary file, which replaces `path` if the block raises nothing.

    A symbolic link stays, and its target is replaced. If `is_stream(path)`, it is written directly.
    """
    if is_stream(path):
        with path.open("ab") as stream:
            yield stream
        return
    target_path = Path(os.path.realpath(path))
    temporary_path = target_path.parent / f".octdr-{secrets.token_hex(8)}.tmp"
    try:
        with create_private_file(temporary_path) as stream:
            yield stream
            stream.flush()
            sync_file(stream.fileno())
        replace_path(temporary_path, target_path)
    except OSError as error:
        if error.errno and error.filename in (temporary_path, str(temporary_path)):
            cause = _describe_write_error(error, target_path, temporary_path)
            raise OSError(error.errno, cause, str(path)) from error
        raise
    finally:
        with suppress(OSError):
            temporary_path.unlink()
    sync_directory(target_path.parent)


def write_bytes_atomically(path: Path, content: bytes) -> None:
    with write_atomically(path) as stream:
        stream.write(content)


@contextmanager
def write_directory_atomically(directory: Path) -> Iterator[Path]:
    """Yield an owner-only temporary directory, which becomes `directory` if the block raises nothing.

    `directory` must be missing or empty.
    """
    target_path = Path(os.path.realpath(directory))
    temporary_path = target_path.parent / f".octdr-{secrets.token_hex(8)}.tmp"
    make_private_directory(temporary_path)
    try:
        yield temporary_path
        with suppress(FileNotFoundError):
            target_path.rmdir()  # Windows does not replace even an empty directory.
        replace_path(temporary_path, target_path)
    finally:
        shutil.rmtree(temporary_path, ignore_errors=True)
    sync_directory(target_path.parent)
