"""`octdr` without a command, and `octdr demo`: start the desktop application.

`cli.common` imports Typer, so it is imported only if the window cannot open.
"""

import gc
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path


def open_demo() -> None:
    """Open the window on synthetic patients, in a scratch library."""
    _run_window(None, _print_demo_analysis, demo=True)


def open_window(library_directory: Path | None) -> None:
    _run_window(library_directory, _suggest_commands)


def _run_window(library_directory: Path | None, fallback: Callable[[], int], demo: bool = False) -> None:
    """Start the application. Without a usable display, run `fallback`, which returns the exit status."""

    def on_display_error(reason: str) -> int:
        from octdr_desktop.cli.common import print_to_stderr

        print_to_stderr(
            f"The window cannot open: there is no display, or Qt cannot use it. Qt reports: {reason}"
        )
        return fallback()

    gc.disable()  # The imports create no garbage, and the application schedules its own collections.
    # Before Qt, because PySide reads the source file of every module that is imported after it.
    for name in ("library.importing", "library.review_queue", "presentation.record_labels"):
        import_module(f"octdr_desktop.{name}")
    try:
        from octdr_desktop.gui import app
    except ImportError as error:  # A server often lacks the graphics libraries that Qt links to.
        sys.exit(on_display_error(str(error)))
    app.run_application(app.create_application(on_display_error), library_directory, demo)


def _suggest_commands() -> int:
    from octdr_desktop.cli.common import print_to_stderr

    print_to_stderr("Run it on a desktop. `octdr --help` lists the commands that need no window.")
    return 1


def _print_demo_analysis() -> int:
    from octdr_desktop.cli.common import print_to_stderr
    from octdr_desktop.cli.text_report import format_text_report
    from octdr_desktop.gui.demo.loading import build_demo_scan_factories
    from octdr_desktop.pipeline import Analyser

    print_to_stderr("Here is the analysis of one of the demo's synthetic eyes instead.\n")
    label, create_scan = next(iter(build_demo_scan_factories().items()))
    print(format_text_report(label, Analyser().analyse(create_scan())))
    return 0
