"""Operations on many paths of one tree, each in time linear in the path's length.

`os.path.realpath` and `Path.parents` process every prefix of a path, so they are quadratic in its depth.
"""

import os
import sys
from collections.abc import Iterable
from pathlib import Path


class RealPathCache:
    """Resolves each ancestor directory once. It does not notice later changes to symbolic links."""

    def __init__(self) -> None:
        self._real_paths: dict[str, str] = {}

    def resolve_path(self, path: Path | str) -> str:
        """Return `os.path.realpath(path)`. It works on strings, which are much cheaper to split than a
        `Path`.
        """
        if sys.platform == "win32":  # One system call, which also resolves junctions, case and short names.
            return os.path.realpath(path)
        ancestor, unresolved = os.fspath(path), []
        while ancestor not in self._real_paths:
            parent, name = os.path.split(ancestor)
            if name in ("", os.curdir, os.pardir) or os.path.islink(ancestor):  # noqa: PTH114
                self._real_paths[ancestor] = os.path.realpath(ancestor)
            else:
                unresolved.append((ancestor, name))
                ancestor = parent
        real_path = self._real_paths[ancestor]
        for descendant, name in reversed(unresolved):
            real_path = self._real_paths[descendant] = os.path.join(real_path, name)  # noqa: PTH118
        return real_path


class RootSet:
    """A set of absolute, normalised paths, searched by their descendants without accessing the disk."""

    def __init__(self, roots: Iterable[Path]) -> None:
        self._roots_by_prefix = {_get_prefix(root): root for root in roots}
        self._prefix_lengths = sorted(set(map(len, self._roots_by_prefix)), reverse=True)

    def find_roots(self, path: Path) -> list[Path]:
        """Return the roots that are `path` or one of its ancestors, nearest first."""
        text = _get_prefix(path)
        prefixes = (text[:length] for length in self._prefix_lengths if length <= len(text))
        return [self._roots_by_prefix[prefix] for prefix in prefixes if prefix in self._roots_by_prefix]


def _get_prefix(path: Path) -> str:
    """Return the text with which the paths inside `path` start."""
    return os.path.normcase(path).rstrip(os.sep) + os.sep
