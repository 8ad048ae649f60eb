"""`RealPathCache` and `RootSet` agree with the standard library."""

import os
import sys
from pathlib import Path

import pytest

from octdr_desktop.readers import discover
from octdr_desktop.util.paths import RealPathCache, RootSet

needs_posix = pytest.mark.skipif(sys.platform == "win32", reason="needs symbolic links and `os.lstat` calls")


@needs_posix
def test_resolved_paths_equal_realpath(tmp_path, monkeypatch):
    (tmp_path / "a" / "b").mkdir(parents=True)
    (tmp_path / "link").symlink_to("a/b")
    (tmp_path / "a" / "b" / "up").symlink_to("..")
    (tmp_path / "loop").symlink_to("loop")
    monkeypatch.chdir(tmp_path)
    cache = RealPathCache()
    for text in (
        "",
        ".",
        "/",
        "a/b/file",
        "link",
        "link/file",
        "link/../file",
        "link/up/b/up",
        "loop/file",
        "../x",
    ):
        for path in (text, Path(text), tmp_path / text):
            assert cache.resolve_path(path) == os.path.realpath(path)


def test_roots_are_whole_path_components_nearest_first():
    roots = RootSet(map(Path, ("/", "/a", "/a/b", "/a/bc/d.zip", "/e")))
    assert roots.find_roots(Path("/a/bc/d.zip/f")) == [Path("/a/bc/d.zip"), Path("/a"), Path("/")]
    assert roots.find_roots(Path("/a/b")) == [Path("/a/b"), Path("/a"), Path("/")]


@needs_posix
def test_discovery_makes_a_constant_number_of_lstat_calls_per_file(tmp_path, monkeypatch):
    depth, directory, lstat, examined_paths = 60, tmp_path, os.lstat, []
    for _ in range(depth):
        (directory := directory / "d").mkdir()
        (directory / "notes.txt").write_text("text")
    monkeypatch.setattr(os, "lstat", lambda path: examined_paths.append(path) or lstat(path))
    assert len(discover([tmp_path]).skipped) == depth
    assert len(examined_paths) < 5 * depth
