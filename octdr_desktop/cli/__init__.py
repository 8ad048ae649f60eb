"""The `octdr` command line. `commands` registers the commands."""

import atexit
import gc
import io
import sys
from pathlib import Path

from octdr_desktop.cli import window
from octdr_desktop.domain.errors import OctdrError


def _skip_final_garbage_collection() -> None:
    """The collection only delays the exit.

    Triton, which training imports, would report its absence as leaks.
    """
    if "triton" not in sys.modules:
        gc.freeze()


def _run_command(arguments: list[str] | None) -> None:
    """The window opens without Typer, which with the commands would take a quarter of its start-up time."""
    match sys.argv[1:] if arguments is None else arguments:
        case []:
            window.open_window(None)
        case ["--library", directory]:
            window.open_window(Path(directory))
        case ["demo"]:
            window.open_demo()
        case ["analyze", *_]:  # Scripts run it once for each scan, so it skips building the other commands.
            from octdr_desktop.cli import analyze, application

            analyze_app = application.create_application()
            analyze_app.add_typer(analyze.commands)
            analyze_app(arguments, prog_name="octdr")
        case _:
            from octdr_desktop.cli.commands import app

            app(arguments, prog_name="octdr")
    sys.exit(0)


def _exit_with_error(message: object) -> None:
    from octdr_desktop.cli.common import print_to_stderr

    print_to_stderr(message)
    sys.exit(1)


def main(arguments: list[str] | None = None) -> None:
    """Run a command. An `OctdrError` or `OSError` is printed without a traceback, with exit status 1."""
    for stream in (sys.stdout, sys.stderr):
        # Windows would use its legacy code page for redirected output.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    atexit.register(_skip_final_garbage_collection)
    try:
        _run_command(arguments)
    except KeyboardInterrupt:
        sys.exit(130)
    except OctdrError as error:
        _exit_with_error(error)
    except OSError as error:
        _exit_with_error(
            f"{error.filename or 'octdr'}: {error.strerror or error}. Check the path, access and free space."
        )
