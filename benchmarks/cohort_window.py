"""Measures the Cohort screen's update times and event-loop gaps, with a large library.

python -m benchmarks.cohort_window [--scans 50000] [--library DIRECTORY] [--only groups change repeats]

Each row is an action with the visit of every tab. `--library` keeps the generated library for the next run.
"""

import argparse
import sys
import tempfile
from functools import partial
from pathlib import Path

from PySide6.QtCore import QSettings, Qt

from benchmarks.large_library import open_large_library
from benchmarks.window import (
    measure_event_loop_gaps,
    print_timings,
    randomize_metrics,
    time_until_idle,
    wait_until,
)
from octdr_desktop.gui import app
from octdr_desktop.gui.shell.main_window import MainWindow
from octdr_desktop.gui.shell.pages import WindowPage

_PARTS = ("groups", "change", "repeats")


def prepare_library(library):
    """Vary the measurements, and make every tenth patient's second visit a repeat on the day of the first."""
    if not library.settings.get_setting("benchmark"):
        randomize_metrics(library)
        with library.transaction():
            library.db.execute(
                "UPDATE scans SET acquired = (SELECT min(acquired) FROM scans s WHERE s.patient_key = "
                "scans.patient_key) WHERE patient_key % 10 = 0"
            )
            library.settings.set_setting("benchmark", "1")


def measure_action(window, label, action):
    with measure_event_loop_gaps(f"in: {label}"):
        print_timings(label, [time_until_idle(window, action)])
        page = window.pages.cohort
        if page.results is None:
            sys.exit(f"No results: {page.placeholder.text.text()}")
        for index in (*range(1, page.tabs.count()), 0):
            time_until_idle(window, partial(page.tabs.setCurrentIndex, index))


def benchmark_cohort_page(window, parts):
    measure_action(window, "Reading, and two groups", partial(window.pages.show_page, WindowPage.COHORT))
    options = window.pages.cohort.options
    if "groups" in parts:
        measure_action(window, "Another covariate", partial(options.covariates.set_checked, "age", False))
        measure_action(window, "Three groups", partial(options.groups.set_checked, "no DR", True))
    if "change" in parts:
        measure_action(window, "Change over time", partial(options.analysis.setCurrentIndex, 1))
    if "repeats" in parts:
        measure_action(window, "Repeatability", partial(options.analysis.setCurrentIndex, 2))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scans", type=int, default=50_000)
    parser.add_argument("--library", type=Path)
    parser.add_argument("--only", nargs="*", choices=_PARTS, default=_PARTS)
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as directory,
        open_large_library(options.library or Path(directory, "library"), options.scans) as library,
    ):
        prepare_library(library)
        print("| Measure | Median, ms | Worst, ms | Median CPU, ms | Worst CPU, ms | Limit, ms |")
        print("|---" * 6 + "|")
        application = app.create_application(sys.exit)
        window = MainWindow(library, QSettings(f"{directory}/window.ini", QSettings.Format.IniFormat))
        window.setWindowState(Qt.WindowState.WindowNoState)
        window.resize(1920, 1080)
        with app.WindowManager() as windows:
            windows.show_window(window)
            wait_until(lambda: window.workspace.jobs.is_idle)
            benchmark_cohort_page(window, options.only)
        print(f"\nOn {application.platformName()}.")


if __name__ == "__main__":
    main()
