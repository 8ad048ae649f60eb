"""Application start-up, window lifetime and shutdown."""

import gc
import os
import secrets
import shutil
import signal
import sys
import tempfile
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from types import TracebackType

from PySide6.QtCore import QSettings, Qt, QTimer, QtMsgType, qInstallMessageHandler
from PySide6.QtWidgets import QApplication, QMessageBox

from octdr_desktop.domain.errors import OctdrError
from octdr_desktop.gui import theme
from octdr_desktop.gui.shell.main_window import MainWindow
from octdr_desktop.gui.widgets import messages
from octdr_desktop.gui.window_settings import open_window_settings
from octdr_desktop.library import Library
from octdr_desktop.util.files import make_private_directory

_GC_INTERVAL_MS = 1000


def create_application(on_display_error: Callable[[str], int]) -> QApplication:
    """Create and theme the `QApplication`.

    If Qt cannot use the display, the process exits with the status that `on_display_error(reason)` returns.
    """
    qt_messages: list[str] = []

    def on_qt_message(message_type: QtMsgType, _: object, text: str) -> None:
        qt_messages.append(text.strip())
        if message_type is QtMsgType.QtFatalMsg:  # Qt aborts when this returns.
            exit_status = on_display_error(qt_messages[0])
            sys.stdout.flush()
            os._exit(exit_status)

    qInstallMessageHandler(on_qt_message)
    app = QApplication(["octdr"])
    qInstallMessageHandler(None)
    app.setDesktopFileName("octdr")  # Wayland looks up the desktop entry and icon by this name.
    theme.apply_theme(app)
    sys.setswitchinterval(get_switch_interval_s())
    _start_gui_thread_gc(app)
    return app


def get_switch_interval_s() -> float:
    """Return the GIL switch interval, which bounds the latency of calls from Qt; the default is 5 ms.

    On Windows CPython truncates the wait to whole milliseconds, and with 0 the waiting threads spin.
    """
    return 0.001 if sys.platform == "win32" else 0.0002


class WindowManager(ExitStack):
    """Owns the open windows. Exiting the context stops their threads and closes their libraries."""

    def open_library(self, directory: Path | None) -> MainWindow:
        library = self.enter_context(Library.open(directory))
        return self.show_window(MainWindow(library, open_window_settings()))

    def open_demo(self) -> MainWindow:
        from octdr_desktop.gui.demo.window import DemoWindow

        cleanup = self.enter_context(ExitStack())
        directory = Path(tempfile.gettempdir(), f"octdr-demo-{secrets.token_hex(8)}")
        make_private_directory(directory)
        cleanup.callback(shutil.rmtree, directory, ignore_errors=True)
        library = cleanup.enter_context(Library.open(directory / "library"))
        window = DemoWindow(library, QSettings(str(directory / "window.ini"), QSettings.Format.IniFormat))
        window.closed.connect(cleanup.close)
        return self.show_window(window)

    def show_window(self, window: MainWindow) -> MainWindow:
        """Paint `window`, then finish its deferred initialization."""
        self.callback(window.shut_down)
        window.demo_requested.connect(self.open_demo)
        if isinstance(app := QApplication.instance(), QApplication):
            app.commitDataRequest.connect(window.on_session_ending, Qt.ConnectionType.DirectConnection)
        window.show()
        QApplication.processEvents()
        window.finish_initialization()
        gc.freeze()  # These objects live until exit, and scanning them would stall the GUI.
        return window


def run_application(app: QApplication, library_directory: Path | None, demo: bool = False) -> None:
    """Open the library (None for the default one) or the demo, and run the event loop until exit."""
    sys.excepthook = _report_uncaught_exception
    exit_timer = QTimer(app)  # Repeating, because the event loop may not have started yet.
    exit_timer.timeout.connect(app.exit)
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: exit_timer.start())
    with WindowManager() as windows:
        try:
            windows.open_demo() if demo else windows.open_library(library_directory)
        except OctdrError as error:
            if not (sys.stderr and sys.stderr.isatty()) and app.platformName() != "offscreen":
                # Without a terminal, the user would not see the error.
                messages.create_message_box(None, "The library cannot be opened", str(error)).exec()
            raise
        app.exec()


def _start_gui_thread_gc(app: QApplication) -> None:
    """Replace automatic garbage collection with a timer on the GUI thread.

    Automatic collection runs on any thread, but Qt objects must be destroyed on the GUI thread.
    """

    module_count = len(sys.modules)

    def collect_garbage() -> None:
        nonlocal module_count
        if module_count != len(sys.modules):  # Scanning newly imported modules would stall the GUI.
            module_count = len(sys.modules)
            gc.freeze()
            return
        counts, thresholds = gc.get_count(), gc.get_threshold()
        gc.collect(
            max(
                (generation for generation in (1, 2) if counts[generation] >= thresholds[generation]),
                default=0,
            )
        )

    gc.disable()
    timer = QTimer(app, interval=_GC_INTERVAL_MS)
    timer.timeout.connect(collect_garbage)
    timer.start()


def _report_uncaught_exception(
    error_type: type[BaseException], error: BaseException, traceback_object: TracebackType | None
) -> None:
    """Report an exception from a slot. Its message may hold a patient's name, so it is not logged."""
    print("".join(traceback.format_tb(traceback_object)) + error_type.__name__, file=sys.stderr)
    window = QApplication.activeWindow()
    if window and not isinstance(window, QMessageBox):
        messages.show_error(window, "The operation failed", error)
