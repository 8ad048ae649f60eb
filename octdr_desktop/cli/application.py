"""The Typer application without its commands."""

import typer

from octdr_desktop import __version__
from octdr_desktop.cli import window
from octdr_desktop.cli.library.options import LibraryOption
from octdr_desktop.cli.root_group import RootGroup


def create_application() -> typer.Typer:
    app = typer.Typer(
        help="Read diabetic retinopathy on OCT. Without a command, the window opens. "
        "Research use only; not a medical device.",
        cls=RootGroup,
        context_settings={"help_option_names": ["-h", "--help"]},
        add_completion=False,
        # Local variables in a traceback could reveal patients' names.
        pretty_exceptions_enable=False,
    )
    app.callback(invoke_without_command=True)(_run_root_command)
    return app


def _run_root_command(
    context: typer.Context,
    library_directory: LibraryOption = None,
    version: bool = typer.Option(False, "--version", help="Print the version."),
) -> None:
    if version:
        print(f"octdr {__version__}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        window.open_window(library_directory)
