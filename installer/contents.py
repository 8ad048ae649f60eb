"""Selection of the files that PyInstaller bundles, and their distributions. Runs in the build environment."""

import os
import re
import sys
import sysconfig
from collections.abc import Iterable
from functools import cache
from importlib import metadata
from pathlib import Path, PurePath

Entry = tuple[str, str, str]
"""A PyInstaller TOC entry: destination name, source path and type code."""

EXCLUDED_MODULES = ["torch", "lightning", "pytorch_lightning", "monai", "transformers", "onnx", "sklearn"]
EXCLUDED_MODULES += [
    "dask",
    "distributed",
    "matplotlib",
    "pytest",
    "hypothesis",
    "mypy",
    "pip",
    "setuptools",
    "pkg_resources",
]
# `readline` would link GNU readline, which is under the GPL.
EXCLUDED_MODULES += ["tkinter", "_tkinter", "IPython", "curses", "_curses", "readline"]
GPL_JPEG = ["libjpeg", "_libjpeg"]
HIDDEN_IMPORTS = ["pylibjpeg", "openjpeg", "jpeg_ls", "_rl_accel"]
"""Optional imports of pydicom and reportlab, which give no error if these are missing."""
HIDDEN_IMPORTS += ["PySide6.QtOpenGL", "PySide6.QtOpenGLWidgets"]  # pyqtgraph imports them by computed names.

_LINKED_BY_PYTHON = re.compile(r"lib(bz2|crypto|expat|ffi|lzma|mpdec|sqlite3|ssl|z|zstd)\.so")
"""licences/python-libraries.txt has their terms."""

# Qt's hooks collect every plug-in, some of them GPL-only. The window needs only these.
_QT_PLUGINS = re.compile(
    r"(lib)?(qxcb|qwayland.*|qwindows|qoffscreen|qsvg|qsvgicon|qico|qjpeg|qgtk3|qxdgdesktopportal"
    r"|(compose|ibus)platforminputcontextplugin|xdg-shell|adwaita|bradient)\."
)
_UNUSED = re.compile(
    r"Qt6(EglFS|EglFs|Qml|Quick|WlShell)|PySide6/(Qt/)?translations/|opengl32sw|opencv_videoio_ffmpeg"
    r"|providers_tensorrt|DarkGarden|sample_data/|cv2/data/|pydicom/data/(test|charset)_files/"
    r"|/tests/|pyqtgraph/(colors/maps|examples)/"
)
_MICROSOFT_RUNTIME = re.compile(r"vcruntime|msvcp|concrt|vcomp", re.IGNORECASE)


def list_modules(package: Path) -> list[str]:
    """List module names from the file paths, since importing some modules would need torch."""
    names = (path.relative_to(package.parent).with_suffix("").parts for path in package.rglob("*.py"))
    return sorted(".".join(parts).removesuffix(".__init__") for parts in names if parts[-1] != "__main__")


def list_nvidia_libraries() -> list[tuple[str, str]]:
    """List NVIDIA's libraries with their wheel directories, which `onnxruntime.preload_dlls` searches."""
    packages = Path(sysconfig.get_path("platlib"))
    files = [*packages.glob("nvidia/**/*.so*"), *packages.glob("nvidia/**/*.dll")]
    return [(str(file), str(file.parent.relative_to(packages))) for file in files]


def is_used(name: str) -> bool:
    path = PurePath(name)
    if path.parts[0] == "octdr_desktop":
        return path.name != "weights.npz"  # Only fine-tuning reads it, and that needs torch.
    if path.parts[0] == "PySide6" and "plugins" in path.parts:
        return bool(_QT_PLUGINS.match(path.name))
    return not _UNUSED.search(path.as_posix())


def add_python_libraries(entries: list[Entry]) -> list[Entry]:
    """Prefer the interpreter's own shared libraries (as conda has) to the system's that PyInstaller found."""
    return [(name, str(_find_python_library(name) or source), kind) for name, source, kind in entries]


def should_bundle(source: str) -> bool:
    """Return False for a system library: the package depends on those, and so gets their security fixes."""
    return (
        bool(find_owner(source))
        or _is_python_file(source)
        or bool(_MICROSOFT_RUNTIME.match(Path(source).name))
    )


def remove_dangling_links(entries: list[Entry], other_entries: list[Entry]) -> list[Entry]:
    files = {name for name, _, kind in (*entries, *other_entries) if kind != "SYMLINK"}
    return [
        (name, source, kind)
        for name, source, kind in entries
        if kind != "SYMLINK" or os.path.normpath(Path(name).parent / source) in files
    ]


def find_owner(source: str) -> str | None:
    """Return the name of the distribution that installed `source`."""
    return _map_file_owners().get(os.path.normcase(os.path.realpath(source)))


def list_bundled_distributions(entries: Iterable[Entry]) -> list[metadata.Distribution]:
    names = {name for _, source, _ in entries if source and (name := find_owner(source))}
    return [metadata.distribution(name) for name in sorted(names, key=str.casefold)]


def collect_metadata(distributions: Iterable[metadata.Distribution]) -> list[Entry]:
    """Collect the METADATA and entry points that libraries and `octdr doctor` read at run time."""
    return [
        (str(Path(file)), str(file.locate()), "DATA")
        for distribution in distributions
        for file in distribution.files or ()
        if file.parts[0].endswith(".dist-info") and file.name in ("METADATA", "entry_points.txt")
    ]


def _find_python_library(name: str) -> Path | None:
    path = Path(sys.base_prefix, "lib", name)
    return path if _LINKED_BY_PYTHON.match(name) and path.is_file() else None


def _is_python_file(source: str) -> bool:
    if Path(source) == _find_python_library(Path(source).name):
        return True
    path = Path(source).resolve()
    stdlib_directory = sys.base_prefix if sys.platform == "win32" else sysconfig.get_path("stdlib")
    return path.name.startswith("libpython") or path.is_relative_to(Path(stdlib_directory).resolve())


@cache
def _map_file_owners() -> dict[str, str]:
    return {
        os.path.normcase(os.path.realpath(file.locate())): name
        for distribution in metadata.distributions()
        for name in [distribution.name]
        for file in distribution.files or ()
    }
