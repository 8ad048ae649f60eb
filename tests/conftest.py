"""Fixtures for all tests."""

import os
from pathlib import Path
from types import ModuleType

import pytest

from octdr_desktop.cli import main
from tests.support.qt_availability import QT_SKIP_REASON

# Test files run side by side, and torch's threads would spin while they wait for a core.
os.environ["OMP_NUM_THREADS"] = "1"

GUI_TESTS_DIRECTORY = Path(__file__).parent / "gui"


class SkippedQtModule(pytest.File):
    def collect(self):
        pytest.skip(QT_SKIP_REASON)


def pytest_addoption(pluginmanager):
    """Without Qt, disable the plugins that import it. No later hook precedes them all."""
    if QT_SKIP_REASON:
        pluginmanager.set_blocked("pytest-qt")
        for path in GUI_TESTS_DIRECTORY.rglob("conftest.py"):
            # pytest imports no conftest.py whose path is the name of a registered plugin.
            pluginmanager.register(ModuleType(str(path)), str(path))


def pytest_pycollect_makemodule(module_path, parent):
    if QT_SKIP_REASON and module_path.is_relative_to(GUI_TESTS_DIRECTORY):
        return SkippedQtModule.from_parent(parent, path=module_path)
    return None


@pytest.fixture(autouse=True)
def normal_thread_priority(monkeypatch):
    """At low priority, the import threads get almost no CPU time while other test processes run."""
    monkeypatch.setattr("octdr_desktop.library.importing.importer._lower_thread_priority", lambda: None)


@pytest.fixture
def octdr(capsys):
    """A function that runs a command and returns its exit status, standard output and standard error."""

    def run_command(*arguments):
        with pytest.raises(SystemExit) as exit_info:
            main([str(argument) for argument in arguments])
        return exit_info.value.code or 0, *capsys.readouterr()

    return run_command
