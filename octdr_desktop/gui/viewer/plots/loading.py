"""Imports pyqtgraph without blocking the event loop. The import takes about 0.4 s, so start-up omits it."""

from collections.abc import Callable, Hashable, Iterator
from functools import cache
from importlib import import_module

from PySide6 import QtCore, QtGui, QtWidgets

from octdr_desktop.gui.jobs import JobRunner


def load_plot_library(jobs: JobRunner, channel: Hashable, on_loaded: Callable[[], object]) -> None:
    """Call `on_loaded` on the GUI thread once pyqtgraph is imported, unless `channel` is superseded.

    PySide creates each class on first access, and pyqtgraph accesses them all. That is done here first, in
    time slices, so that a worker never creates a class that the GUI thread may be about to use.
    """
    if _import_pyqtgraph.cache_info().currsize:
        on_loaded()
        return

    def create_classes() -> Iterator[object]:
        for module in (QtCore, QtGui, QtWidgets):
            for name in dir(module):
                yield getattr(module, name)
        jobs.submit(channel, _import_pyqtgraph, lambda _: on_loaded())

    jobs.run_steps(channel, create_classes())


@cache
def _import_pyqtgraph() -> None:
    import_module("pyqtgraph")
