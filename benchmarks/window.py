"""Measures the window's responsiveness, on Linux.

Without a display, run it under `xvfb-run -s "-screen 0 1920x1080x24"`.

python -m benchmarks.window [--scans 50000] [--cubes 6] [--only launch list batch ...]

The library has `--scans` rows. `batch` imports `--cubes` synthetic Cirrus cubes of 128 x 1024 x 512, which
takes 140 MB of temporary disk space each, and opens them in turn, 50 times in all. `preview` drops an
export of each kind, and cancels it once it has overlays. `formats` follows one from import to report.
CPU time is that of all threads; for a gap, of the GUI thread.
"""

import argparse
import itertools
import os
import random
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import cache
from pathlib import Path

import numpy as np
from PySide6.QtCore import QEventLoop, QSettings, Qt, QTimer
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from benchmarks import processes
from octdr_desktop.domain import Geometry, LesionClass
from octdr_desktop.gui import app
from octdr_desktop.gui.shell.main_window import MainWindow
from octdr_desktop.gui.shell.pages import WindowPage
from octdr_desktop.library import Library
from octdr_desktop.library.importing import ImportStage
from octdr_desktop.measurement import METRIC_NAMES
from octdr_desktop.synthetic import EyeSpec, make_cube_geometry, synthetic_eye
from tests.support.export_writers import write_img, write_zeiss_export
from tests.support.library_builder import add_bulk_scans, shift_surface_down

_PARTS = ("launch", "list", "batch", "preview", "formats", "research", "demo")
_AXIAL_UM = 2000 / 1023
_CUBE = make_cube_geometry(128, 1024, 512, _AXIAL_UM)
_FORMATS = {
    "512x128": (_CUBE, write_img),
    "5-line": (Geometry((5, 1024, 1024), _AXIAL_UM, 6000 / 1023, 250.0), write_img),
    "200x200": (make_cube_geometry(200, 1024, 200, _AXIAL_UM), write_img),
    "350x350": (make_cube_geometry(350, 1024, 350, _AXIAL_UM), write_img),
    "Zeiss DICOM": (_CUBE, write_zeiss_export),
}

# Runs the real command, and exits as soon as `{condition}` holds and the window is painted.
_LAUNCH_SCRIPT = """
import os, sys, time
from octdr_desktop.cli import main

def wait_for_condition(app):
    (window,) = [widget for widget in app.topLevelWidgets() if hasattr(widget, "workspace")]
    while not ({condition}):
        app.processEvents()
        time.sleep(0.001)
    window.repaint()
    print(time.time(), time.process_time(), flush=True)
    os._exit(0)

class ExecPatcher:  # Importing Qt here would change the order, and so the duration, of the command's imports.
    def find_spec(name, *_):
        if name == "octdr_desktop.gui.theme":
            sys.modules["PySide6.QtWidgets"].QApplication.exec = wait_for_condition

sys.meta_path.insert(0, ExecPatcher)
main(sys.argv[1:])
"""


def print_timings(label, timings, limit_ms=None):
    """Print a table row from pairs of wall and CPU seconds."""
    wall, cpu = 1000 * np.transpose(timings)
    cells = " | ".join(f"{statistic(ms):.1f}" for ms in (wall, cpu) for statistic in (np.median, np.max))
    print(f"| {label} | {cells} | {limit_ms or ''} |", flush=True)


def wait_until(condition):
    loop, timer = QEventLoop(), QTimer(interval=1, timerType=Qt.TimerType.PreciseTimer)
    timer.timeout.connect(lambda: condition() and loop.quit())
    timer.start()
    loop.exec()
    timer.stop()


def time_action(action, condition=None):
    """Return the wall and CPU seconds from `action` until `condition` holds and the window is repainted."""

    def run_action():
        action()
        if condition:
            wait_until(condition)
        QApplication.processEvents()

    return processes.time_call(run_action)[1:]


def time_until_idle(window, action):
    return time_action(action, lambda: window.workspace.jobs.is_idle)


@contextmanager
def measure_event_loop_gaps(label, limit_ms=50):
    """Print the intervals between the ticks of a 1 ms timer."""
    ticks, timer = [], QTimer(interval=1, timerType=Qt.TimerType.PreciseTimer)

    def record_tick():
        ticks.append((time.perf_counter(), time.thread_time()))

    record_tick()
    timer.timeout.connect(record_tick)
    timer.start()
    yield
    timer.stop()
    print_timings(f"Event-loop gap {label}", np.diff(ticks, axis=0), limit_ms)


def read_resident_mb():
    return int(Path("/proc/self/status").read_text().split("VmRSS:")[1].split()[0]) / 1000


@cache
def synthesize_oedema_pixels(geometry):
    return synthetic_eye(EyeSpec(geometry=geometry, oedema_um=200, cysts=70, hrf=40)).scan.pixels


def write_cubes(directory, count):
    pixels = synthesize_oedema_pixels(_CUBE)
    for index in range(count):
        acquired = datetime(2025, 3, 20, 8) + timedelta(minutes=5 * index)
        shifted_pixels = np.roll(pixels, 4 * index, axis=2)  # Otherwise it is detected as a duplicate.
        write_img(directory, shifted_pixels, patient_id=f"{index // 2 + 1}", acquired=acquired)


def time_launches(directory, arguments, condition, count):
    """Time start-up with cached bytecode, as after installation.

    The first run writes it and is not counted.
    """
    environment = {
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPYCACHEPREFIX": f"{directory}.pyc",
        "XDG_CONFIG_HOME": f"{directory}.ini",
        "TMPDIR": str(directory.parent),
    }
    command, seconds = [sys.executable, "-c", _LAUNCH_SCRIPT.format(condition=condition), *arguments], []
    for _ in range(count + 1):
        start = time.time()
        end, cpu = map(float, subprocess.check_output(command, env=os.environ | environment).split())
        seconds.append((end - start, cpu))
    return seconds[1:]


def benchmark_launch(directory):
    seconds = time_launches(directory, ["--library", directory], "window.pages.patients.scan_list.ids", 5)
    print_timings("Launch, until the list is painted and takes input", seconds, 1500)


def benchmark_demo(directory):
    condition = "window.pages.viewer.scan_id and window.pages.viewer.pane.review_page.visit_section.panel"
    seconds = time_launches(directory, ["demo"], condition, 2)
    print_timings("The demo, until its first patient's visit panel", seconds, 10_000)


def benchmark_scan_list(window):
    scan_list, search = window.pages.patients.scan_list, window.pages.patients.filters.search
    scroll_bar, header = scan_list.verticalScrollBar(), scan_list.horizontalHeader()

    def is_idle():
        return window.workspace.jobs.is_idle

    with measure_event_loop_gaps("while scrolling, searching and sorting"):
        wheel_timings = [time_action(lambda: scroll_bar.setValue(scroll_bar.value() + 3)) for _ in range(200)]
        positions = random.Random(0).choices(range(scroll_bar.maximum() + 1), k=30)
        jump_timings = [
            time_action(
                lambda index=index: scroll_bar.setValue(index),
                lambda index=index: scan_list.row_model.get_row(index),
            )
            for index in positions
        ]
        key_timings = [time_action(lambda key=key: QTest.keyClick(search, key), is_idle) for key in "berka"]
        time_action(search.clear, is_idle)
        order = Qt.SortOrder.DescendingOrder
        sort_timings = [
            time_action(lambda index=index: header.setSortIndicator(index, order), is_idle)
            for index in (0, 5, 6, 7, 8, 9, 10, 3)
        ]
        select_all_timing = time_action(scan_list.selectAll)
        scan_list.clearSelection()
    print_timings("List: a turn of the wheel", wheel_timings)
    print_timings("List: a jump of the scroll bar, until the rows are there", jump_timings)
    print_timings("List: a key in the search box, until the result", key_timings)
    print_timings("List: sorting by a column", sort_timings)
    print_timings("List: selecting all", [select_all_timing])


def benchmark_import(window, directory):
    """Import `directory` while cycling through the pages, and return the scan IDs."""
    pages = itertools.cycle((WindowPage.PATIENTS, WindowPage.READ, WindowPage.IMPORT))
    page_timer = QTimer(interval=1500, timeout=lambda: window.pages.show_page(next(pages)))
    window.pages.open_scan(1)
    wait_until(lambda: window.pages.viewer.pane.session.scan)
    time_until_idle(window, lambda: None)
    with measure_event_loop_gaps("during the import"):
        page_timer.start()
        window.commands.import_paths([directory])
        wait_until(lambda: not window.queue.is_busy)
        page_timer.stop()
    items = window.queue.importer.list_items()
    if any(item.stage is not ImportStage.IMPORTED for item in items):
        sys.exit(f"Not every cube was imported: {items}")
    return [item.scan_id for item in items]


def benchmark_viewer(window, scan_ids):
    pane, open_timings, memory_usage = window.pages.viewer.pane, [], []

    def time_visit_panel(scan_id):
        time_until_idle(window, lambda: window.pages.open_scan(1))
        return time_action(
            lambda: window.pages.open_scan(scan_id), lambda: pane.review_page.visit_section.panel
        )

    for scan_id in itertools.islice(itertools.cycle(scan_ids), 50):
        open_timings.append(
            time_action(
                lambda value=scan_id: window.pages.open_scan(value), lambda: pane.review_page.bscan_view.scene
            )
        )
        wait_until(lambda: window.workspace.jobs.is_idle)
        memory_usage.append(read_resident_mb())
    print_timings("A stored cube on screen", open_timings, 300)
    print_timings(
        "A stored cube's visit panel on screen", [time_visit_panel(scan_id) for scan_id in scan_ids * 3], 300
    )
    wait_until(lambda: window.workspace.jobs.is_idle)
    for overlays in ("lines", "lines and fills"):
        pane.display.fills_toggle.setChecked("fills" in overlays)
        time_action(lambda: pane.session.move_to(0))
        print_timings(
            f"A B-scan step with {overlays} and every lesion",
            [time_action(lambda: pane.review_page.step_bscan(1)) for _ in range(127)],
            16,
        )
    return "Resident MB after " + ", ".join(
        f"{value} scans: {memory_usage[value - 1]:.0f}" for value in (5, 10, 25, 50)
    )


def benchmark_view_switching(window):
    pane = window.pages.viewer.pane
    with measure_event_loop_gaps("at the first opening of each view"):
        for view in ("Summary", "Compare", "Trend", "Correct"):
            time_until_idle(window, lambda view=view: pane.show_view(view))


def benchmark_export(window, format_name, path):
    pane, importer = window.pages.viewer.pane, window.queue.importer
    session, item_count = pane.session, len(importer.list_items())

    def is_displayed(scan_id):
        return session.scan_id == scan_id and pane.review_page.bscan_view.scene

    def import_and_open():
        window.commands.import_paths([path])
        wait_until(lambda: not window.queue.is_busy)
        (item,) = importer.list_items()[item_count:]
        if item.stage is not ImportStage.IMPORTED:
            sys.exit(f"The export was not imported: {item}")
        window.pages.open_scan(item.scan_id)
        wait_until(lambda: is_displayed(item.scan_id))

    def time_reopening():
        time_until_idle(window, lambda: window.pages.open_scan(1))
        return time_action(lambda: window.pages.open_scan(scan_id), lambda: is_displayed(scan_id))

    def time_correction():
        corrections = shift_surface_down(session.scan.corrections, session.bscan, 1.0)
        return time_action(lambda: session.apply_corrections(corrections), lambda: not session.scan.is_stale)

    def time_pocket_removal(through_volume):
        bscan, row, column = (
            int(axis[len(axis) // 2])
            for axis in session.scan.corrections.segmentation.fluid.get_voxel_coordinates()
        )
        timing = time_until_idle(
            window,
            lambda: session.correct_in_background(
                lambda corrections: corrections.retype_pocket(
                    bscan, (column, row), LesionClass.NONE, through_volume
                )
            ),
        )
        time_until_idle(window, session.undo)
        return timing

    def time_report():
        timing = time_action(window.commands.open_report, lambda: QApplication.activeModalWidget().document)
        QApplication.activeModalWidget().reject()
        return timing

    pane.show_view("Review")
    pane.display.fills_toggle.setChecked(False)
    print_timings(f"{format_name}: from import to the screen", [time_action(import_and_open)])
    scan_id = session.scan_id
    print_timings(f"{format_name}: the stored scan on screen", [time_reopening() for _ in range(3)], 300)
    time_until_idle(window, lambda: None)
    bscan_count, middle = session.scan.geometry.shape[0], session.bscan
    positions = itertools.islice(
        itertools.cycle(range(max(middle - 40, 0), min(middle + 40, bscan_count))), 80
    )
    print_timings(
        f"{format_name}: a B-scan step",
        [
            time_action(lambda bscan_index=bscan_index: session.move_to(bscan_index))
            for bscan_index in positions
        ],
        16,
    )
    time_until_idle(window, lambda: (session.move_to(middle), pane.show_view("Correct")))
    print_timings(f"{format_name}: a correction, measured again", [time_correction() for _ in range(3)])
    for extent, through_volume in (("B-scan", False), ("volume", True)):
        print_timings(
            f"{format_name}: a pocket removed from the {extent}, measured again",
            [time_pocket_removal(through_volume) for _ in range(3)],
        )
    time_until_idle(window, session.discard_changes)
    print_timings(f"{format_name}: the report's preview", [time_report() for _ in range(2)])


def benchmark_preview(window, format_name, path):
    def print_elapsed(event, condition, limit_ms=None):
        wait_until(condition)
        QApplication.processEvents()
        elapsed = np.subtract((time.perf_counter(), time.process_time()), start)
        print_timings(f"{format_name}: from the drop until {event}", [elapsed], limit_ms)

    window.pages.show_page(WindowPage.PATIENTS)
    time_until_idle(window, lambda: None)
    start = time.perf_counter(), time.process_time()
    window.commands.import_paths([path])
    panel = window.previews.panel
    print_elapsed("the first B-scan", lambda: panel.view.scene, 1000)
    centre = panel.preview.focus_bscan
    panel.move_to(0)
    print_elapsed("it is scrolled to its edge", lambda: panel.view.scene, 1000)
    panel.move_to(centre)
    print_elapsed(
        "the central overlays", lambda: panel.preview is None or panel.preview.segmentations[centre]
    )
    window.queue.importer.cancel()
    wait_until(lambda: not window.queue.is_busy and panel.preview is None)


def benchmark_formats(window, directory, benchmark, shift_px):
    """`shift_px` keeps the exports of two calls from being duplicates."""
    for index, (format_name, (geometry, write)) in enumerate(_FORMATS.items()):
        pixels = np.roll(synthesize_oedema_pixels(geometry), shift_px - index, axis=2)
        path = write(directory / f"export{shift_px - index}", pixels, patient_id=f"F{shift_px - index}")
        benchmark(window, format_name, path)


def randomize_metrics(library):
    """Vary the generated rows, whose identical metrics would leave the statistics and worklist empty."""
    rng, low_confidence_index = np.random.default_rng(0), METRIC_NAMES.index("doubtful_fraction")
    with library.transaction():
        for analysis_id, stored in library.db.fetch_rows("SELECT analysis_id, figures FROM figures"):
            metrics = library.metric_codec.decode(stored)
            metrics *= rng.uniform(0.9, 1, len(metrics))
            metrics[low_confidence_index] = rng.uniform(0, 0.1)
            library.db.update("figures", analysis_id, figures=library.metric_codec.encode(metrics))


def benchmark_research_pages(window):
    with measure_event_loop_gaps("on the Cohort and Corrections screens"):
        for page, label in (
            (WindowPage.CORRECTIONS, "The scans worth correcting"),
            (WindowPage.COHORT, "Cohort statistics"),
        ):
            print_timings(label, [time_until_idle(window, lambda page=page: window.pages.show_page(page))])
        cohort = window.pages.cohort
        if cohort.results is None or not window.pages.worklist.table.row_model.rows:
            sys.exit("A screen has no results")
        print_timings(
            "Cohort: another covariate",
            [time_until_idle(window, lambda: cohort.options.covariates.set_checked("age", False))],
        )
        for title, view in {**cohort.tabs.tables, **cohort.tabs.figures}.items():
            print_timings(
                f"Cohort: {title}",
                [time_until_idle(window, lambda view=view: cohort.tabs.setCurrentWidget(view))],
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scans", type=int, default=50_000)
    parser.add_argument("--cubes", type=int, default=6)
    parser.add_argument("--only", nargs="+", choices=_PARTS, default=_PARTS)
    options, start = parser.parse_args(), time.perf_counter()
    with (
        tempfile.TemporaryDirectory() as temporary_directory,
        Library.open(Path(temporary_directory, "library")) as library,
    ):
        export_directory, memory_usage = Path(temporary_directory, "exports"), ""
        add_bulk_scans(library, options.scans)
        randomize_metrics(library)
        print("| Measure | Median, ms | Worst, ms | Median CPU, ms | Worst CPU, ms | Limit, ms |")
        print("|---" * 6 + "|")
        if "launch" in options.only:
            benchmark_launch(library.directory)
        if "demo" in options.only:
            benchmark_demo(library.directory)
        application = app.create_application(sys.exit)
        window = MainWindow(
            library, QSettings(f"{temporary_directory}/window.ini", QSettings.Format.IniFormat)
        )
        window.setWindowState(Qt.WindowState.WindowNoState)
        window.resize(application.primaryScreen().size())
        with app.WindowManager() as windows:
            windows.show_window(window)
            with measure_event_loop_gaps("while the viewer and the models are loaded", None):
                wait_until(lambda: window.workspace.jobs.is_idle)
            if "list" in options.only:
                benchmark_scan_list(window)
            if "batch" in options.only:
                write_cubes(export_directory, max(options.cubes, 2))
                memory_usage = benchmark_viewer(window, benchmark_import(window, export_directory))
                benchmark_view_switching(window)
            if "preview" in options.only:
                benchmark_formats(window, Path(temporary_directory), benchmark_preview, -13)
            if "formats" in options.only:
                benchmark_formats(window, Path(temporary_directory), benchmark_export, -3)
            if "research" in options.only:
                benchmark_research_pages(window)
        print(f"\n{memory_usage}")
        size = f"{window.width()} x {window.height()}"
        print(
            f"Window of {size} on {application.platformName()}; {time.perf_counter() - start:.0f} s in all."
        )


if __name__ == "__main__":
    main()
