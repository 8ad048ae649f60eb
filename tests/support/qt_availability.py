"""Whether Qt can be loaded. It links to graphics libraries that a server or a container often lacks."""

from importlib import import_module

import pytest

DEBIAN_PACKAGES = "libegl1 libgl1 libglib2.0-0 libdbus-1-3 libfontconfig1 libxkbcommon0"


def get_qt_skip_reason() -> str:
    """Return the import error and its remedy, or an empty string if Qt loads."""
    try:
        import_module("PySide6.QtWidgets")
    except ImportError as error:
        return f"Qt cannot be loaded ({error}). On Debian or Ubuntu: sudo apt install {DEBIAN_PACKAGES}"
    return ""


QT_SKIP_REASON = get_qt_skip_reason()

needs_qt = pytest.mark.skipif(bool(QT_SKIP_REASON), reason=QT_SKIP_REASON)
"""For tests outside tests/gui, which must also import Qt inside the test function."""
