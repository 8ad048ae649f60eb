"""Atomic, owner-only file writes."""

import errno
import os
import stat
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from octdr_desktop.domain.errors import OctdrError
from octdr_desktop.util import files

needs_posix = pytest.mark.skipif(os.name == "nt", reason="uses POSIX permissions, links or devices")


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_a_failed_write_leaves_the_old_file_and_a_finished_one_is_private(tmp_path):
    (path := tmp_path / "a").write_bytes(b"old")
    with pytest.raises(ZeroDivisionError), files.write_atomically(path) as stream:
        stream.write(b"new" * (1 // 0))
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (b"old", [path])
    files.write_bytes_atomically(path, b"new")
    assert path.read_bytes() == b"new"
    assert os.name == "nt" or get_mode(path) == 0o600


@pytest.fixture
def simulated_windows(monkeypatch):
    """The list of the delays that `files` sleeps for."""
    delays_s = []
    monkeypatch.setattr(files, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(files, "time", SimpleNamespace(sleep=delays_s.append))
    return delays_s


def fail_replacements(monkeypatch, error_number, failure_count):
    replace, failures = Path.replace, iter(range(failure_count))

    def replace_or_fail(source, target):
        if next(failures, None) is not None:
            raise OSError(error_number, os.strerror(error_number), str(source), None, str(target))
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", replace_or_fail)


def test_windows_retries_while_a_file_is_briefly_open(tmp_path, monkeypatch, simulated_windows):
    fail_replacements(monkeypatch, errno.EACCES, 2)
    files.write_bytes_atomically(tmp_path / "a", b"new")
    assert ((tmp_path / "a").read_bytes(), len(simulated_windows)) == (b"new", 2)


def test_windows_reports_a_file_that_stays_open(tmp_path, monkeypatch, simulated_windows):
    (path := tmp_path / "a").write_bytes(b"old")
    if os.name != "nt":
        fail_replacements(monkeypatch, errno.EACCES, 100)
    with path.open("rb"), pytest.raises(PermissionError, match="open in another program") as error:
        files.write_bytes_atomically(path, b"new")
    assert (error.value.filename, path.read_bytes(), list(tmp_path.iterdir())) == (str(path), b"old", [path])


def test_windows_reports_a_path_that_is_too_long(tmp_path, monkeypatch, simulated_windows):
    fail_replacements(monkeypatch, errno.ENOENT, 1)
    with pytest.raises(FileNotFoundError, match="too long for Windows"):
        files.write_bytes_atomically(tmp_path / ("a" * 250), b"new")


def test_an_error_names_the_requested_path(tmp_path):
    with pytest.raises(FileNotFoundError) as error:
        files.write_bytes_atomically(tmp_path / "missing" / "a", b"")
    assert error.value.filename == str(tmp_path / "missing" / "a")


@needs_posix
def test_a_symbolic_link_stays_and_its_target_is_replaced(tmp_path):
    (link := tmp_path / "link").symlink_to("target")
    for content in (b"first", b"second"):
        files.write_bytes_atomically(link, content)
        assert link.is_symlink() and (tmp_path / "target").read_bytes() == content


@needs_posix
def test_a_descriptor_or_a_device_is_written_directly(tmp_path):
    with (tmp_path / "log").open("ab", buffering=0) as log:
        log.write(b"before ")
        path = Path(f"/dev/fd/{log.fileno()}")
        files.require_replaceable(path, lambda _: False)
        files.write_bytes_atomically(path, b"table ")
        log.write(b"after")
    assert (tmp_path / "log").read_bytes() == b"before table after"
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        files.write_bytes_atomically(pipe, b"table")
        assert reader.read() == b"table" and pipe.is_fifo()


def test_only_a_generated_or_empty_file_is_replaceable(tmp_path):
    (path := tmp_path / "a").touch()
    files.require_replaceable(path, lambda _: False)
    path.write_text("clinical sheet")
    files.require_replaceable(path, lambda _: True)
    for protected_path in (path, tmp_path):
        with pytest.raises(OctdrError, match="not written by octdr"):
            files.require_replaceable(protected_path, lambda _: False)


@pytest.mark.parametrize("is_supported", [True, False])
def test_macos_flushes_the_drives_cache(monkeypatch, is_supported):
    calls = []

    def call_fcntl(descriptor, command):
        calls.append(command)
        if not is_supported:
            raise OSError

    monkeypatch.setattr(files, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setitem(sys.modules, "fcntl", SimpleNamespace(fcntl=call_fcntl, F_FULLFSYNC="full"))
    monkeypatch.setattr(os, "fsync", lambda descriptor: calls.append("plain"))
    files.sync_file(0)
    assert calls == (["full"] if is_supported else ["full", "plain"])


@needs_posix
def test_new_directories_are_private_and_an_existing_one_keeps_its_mode(tmp_path):
    tmp_path.chmod(0o755)
    files.make_private_directory(tmp_path / "a" / "b")
    assert [get_mode(path) for path in (tmp_path, tmp_path / "a", tmp_path / "a" / "b")] == [
        0o755,
        0o700,
        0o700,
    ]
