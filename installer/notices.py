"""Third-party licence notices for the bundled distributions. The build fails if a licence is unknown."""

import platform
import re
import sys
import sysconfig
from collections.abc import Iterator
from importlib.metadata import Distribution
from pathlib import Path

_LICENCE_DIRECTORY = Path(__file__).with_name("licences")
_LICENCE_FILE = re.compile(r"licen[cs]e|copying|notice|eula", re.IGNORECASE)
_QT = ["Qt.txt", "LGPL-3.0.txt", "GPL-3.0.txt"]
_MISSING_LICENCE_FILES = {  # Licence texts that the wheels omit.
    "pyjpegls": ["pyjpegls.txt"],
    "pyside6-essentials": [*_QT, "ICU.txt"],
    "shiboken6": _QT,
}
_GPL_EXEMPT = {"pyinstaller", "pyinstaller-hooks-contrib", "pyside6-essentials", "shiboken6"}
"""PyInstaller exempts the programs that it builds, and Qt offers the LGPL instead."""
_SEPARATOR = "=" * 100


def build_notices(distributions: list[Distribution], allow_gpl: bool = False) -> str:
    gpl_names = [distribution.name for distribution in distributions if _is_gpl(distribution)]
    if gpl_names and not allow_gpl:
        raise SystemExit(
            f"{', '.join(gpl_names)} is under the GPL, whose terms would then cover the whole program."
        )
    parts = [_read_text(_LICENCE_DIRECTORY / "preface.txt")]
    if gpl_names:
        parts.append(_read_text(_LICENCE_DIRECTORY / "preface-gpl.txt").format(names=", ".join(gpl_names)))
    parts.append(
        "\n".join(
            f"  {distribution.name} {distribution.version}: {_get_licence_expression(distribution)}"
            for distribution in distributions
        )
    )
    parts += [
        f"{_SEPARATOR}\nPython {platform.python_version()}\n{_SEPARATOR}",
        _read_text(_get_python_licence_path()),
    ]
    parts.append(_read_text(_LICENCE_DIRECTORY / "python-libraries.txt"))
    references_by_text: dict[str, str] = {}
    for distribution in distributions:
        parts.append(
            f"{_SEPARATOR}\n{distribution.name} "
            f"{distribution.version}\n{_get_source_url(distribution)}\n{_SEPARATOR}"
        )
        if not (texts := list(_read_licence_texts(distribution))):
            raise SystemExit(
                f"{distribution.name} ships no licence text. Add it to installer/licences and notices.py."
            )
        for title, text in texts:
            parts.append(f"--- {title}\n\n{references_by_text.get(text, text)}")
            references_by_text.setdefault(text, f"As {title} of {distribution.name}, above.")
    return "\n\n".join(parts) + "\n"


def _read_licence_texts(distribution: Distribution) -> Iterator[tuple[str, str]]:
    """Yield each licence file's name and text, including those of the wheel's native libraries and fonts."""
    for name in _MISSING_LICENCE_FILES.get(_normalize_name(distribution), ()):
        yield name, _read_text(_LICENCE_DIRECTORY / name)
    for file in distribution.files or ():
        is_licence_file = _LICENCE_FILE.search(file.as_posix())
        if is_licence_file and file.suffix not in (".py", ".pyc", ".pyi") and "DarkGarden" not in file.name:
            yield file.as_posix(), _read_text(Path(file.locate()))


def _get_licence_expression(distribution: Distribution) -> str:
    if _normalize_name(distribution) == "octdr-desktop":
        return "its fonts, as below"
    fields = distribution.metadata
    classifiers = [
        line.split(" :: ")[-1] for line in fields.get_all("Classifier", []) if line[:7] == "License"
    ]
    expressions = (
        fields.get_all("License-Expression") or classifiers or fields.get_all("License") or ["see below"]
    )
    return "; ".join(str(terms).partition("\n")[0] for terms in expressions)


def _is_gpl(distribution: Distribution) -> bool:
    match = re.search(r"\bA?GPL|GNU (Affero )?General Public", _get_licence_expression(distribution))
    return bool(match) and _normalize_name(distribution) not in _GPL_EXEMPT


def _get_source_url(distribution: Distribution) -> str:
    if _normalize_name(distribution) == "octdr-desktop":
        return "The fonts in octdr_desktop/resources/fonts"
    return f"https://pypi.org/project/{distribution.name}/{distribution.version}/"


def _get_python_licence_path() -> Path:
    directory = Path(sys.base_prefix if sys.platform == "win32" else sysconfig.get_path("stdlib"))
    conda_path = directory / "LICENSE_PYTHON.txt"  # conda's Windows build renames the file.
    return conda_path if conda_path.is_file() else directory / "LICENSE.txt"


def _normalize_name(distribution: Distribution) -> str:
    return distribution.name.lower().replace("_", "-")


def _read_text(path: Path) -> str:
    return path.read_text("utf-8", errors="replace").strip()
