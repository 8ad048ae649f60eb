"""Run time and memory of library operations.

python -m benchmarks.library import [--cubes 100]    `octdr import` per cube beside `octdr analyze` on one
python -m benchmarks.library lists [--scans 50000]   search, sorting and deleting
python -m benchmarks.library open                    storing and opening one 128 x 1024 x 512 cube
python -m benchmarks.library depth                   searching ever deeper directory trees

Each works in a temporary directory under --work; 100 cubes need about 15 GB there.
"""

import argparse
import os
import statistics
import tempfile
from datetime import date, timedelta
from pathlib import Path

from benchmarks.large_library import open_large_library
from benchmarks.processes import time_call, time_octdr
from octdr_desktop.domain import Eye
from octdr_desktop.library import Diagnosis, Library, ScanQuery, SortKey
from octdr_desktop.library.importing import Importer
from octdr_desktop.synthetic import EyeSpec, make_cube_geometry, synthetic_eye
from tests.support.export_writers import ACQUIRED, IMG_PROTOCOLS, format_img_name, write_img
from tests.support.library_builder import add_analysis, build_synthetic_analysis

CIRRUS = make_cube_geometry(128, 1024, 512, 2000 / 1023)
DISEASE = {"geometry": CIRRUS, "oedema_um": 150, "cysts": 8, "hrf": 20}
BASELINE_CUBE_COUNT = 5
"""Enough cubes to fill the queue; the baseline for the peak memory of a longer import."""


def print_timing(label, function, repeats=5):
    wall, cpu = (
        1000 * statistics.median(times)
        for times in zip(*(time_call(function)[1:] for _ in range(repeats)), strict=True)
    )
    print(f"{label:52} {wall:8.1f} ms {cpu:8.1f} ms of CPU", flush=True)


def write_cubes(directory, cube_count):
    """Write one eye for many patients, with a few distinct pixels each to avoid duplicate detection."""
    first = write_img(directory, synthetic_eye(EyeSpec(**DISEASE)).scan.pixels, patient_id="1")
    files, content = [first], bytearray(first.read_bytes())
    for number in range(2, cube_count + 1):
        content[:4] = number.to_bytes(4)
        acquired = ACQUIRED + timedelta(minutes=number)
        files.append(directory / format_img_name(IMG_PROTOCOLS[CIRRUS.shape], "OD", str(number), acquired))
        files[-1].write_bytes(content)
    os.sync()  # Otherwise the import's fsync would wait for these files.
    return files


def benchmark_import(directory, cube_count):
    def run(label, count, *command, repeats=1):
        seconds, peak_mb = time_octdr(*command, repeats=repeats)
        print(f"{label:24} {seconds / count:.2f} s a cube, peak {peak_mb:.0f} MB", flush=True)

    files = write_cubes(directory / "exports", cube_count)
    run("analyze 1", 1, "analyze", files[0], repeats=3)
    for count in sorted({min(cube_count, BASELINE_CUBE_COUNT), cube_count}):
        command = ("import", *files[:count], "--library", directory / f"library {count}")
        run(f"import {count}", count, *command)
        with Library.open(command[-1]) as library:
            assert library.scans.count_scans() == count
        if count <= BASELINE_CUBE_COUNT:
            run(f"import the same {count} again", count, *command)


def benchmark_lists(directory, scan_count, repeats):
    open_large_library(directory, scan_count).close()
    print_timing("open the library", lambda: Library.open(directory).close())
    queries = {
        "all": ScanQuery(),
        "one letter": ScanQuery("a"),
        "two words": ScanQuery("mor ka"),
        "PDR, thick, not reviewed": ScanQuery(
            diagnoses=[Diagnosis.PDR], central_um=(320, None), reviewed=False
        ),
        "right eyes since 2020 by score": ScanQuery(
            eye=Eye.OD, since=date(2020, 1, 1), sort=SortKey.DR_SCORE
        ),
        **{f"by {sort}": ScanQuery(sort=sort) for sort in SortKey if sort is not SortKey.DATE},
    }
    with Library.open(directory) as library:
        for name, query in queries.items():
            print_timing(f"{name}: first 100", lambda q=query: library.search(q, 100), repeats)
            print_timing(f"{name}: every id", lambda q=query: library.scans.search_ids(q), repeats)
        # The first deletion also wipes what the library's whole history has left in unused space.
        oldest_first = ScanQuery(descending=False)
        for label in ("delete a patient", "delete another"):
            key = library.search(oldest_first, 1, scan_count // 2)[0].patient_key
            print_timing(label, lambda key=key: library.deletion.delete_patient(key), 1)


def benchmark_depth(directory):
    """Each level has one file, which is skipped, so the time is that of the search alone."""
    with Library.open(directory / "library") as library, Importer(library) as importer:

        def import_tree(root):
            batch = importer.add(root)
            importer.wait()
            batch.list_items()

        for depth in (40, 400):
            level = root = directory / f"depth {depth}"
            for _ in range(depth):
                (level := level / "d").mkdir(parents=True)
                (level / "notes.txt").write_text("text")
            print_timing(f"search {depth} levels", lambda root=root: import_tree(root))


def benchmark_opening(directory):
    analysis = build_synthetic_analysis(**DISEASE)
    with Library.open(directory) as library:
        print_timing("store a cube", lambda: add_analysis(library, analysis), 1)
        print_timing("open it, from the system's cache", lambda: library.load_analysis(1))
        if hasattr(os, "posix_fadvise"):
            for path in library.files.root.glob("*/*"):
                with path.open("rb") as stream:
                    os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            print_timing("open it, from the disk", lambda: library.load_analysis(1), 1)
        print_timing("its summary alone", lambda: library.analyses.get_summary(1))
        print(f"It takes {library.maintenance.check_integrity().total_bytes / 2**20:.1f} MiB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["import", "lists", "open", "depth"])
    parser.add_argument("--cubes", type=int, default=100)
    parser.add_argument("--scans", type=int, default=50_000)
    parser.add_argument("--library", type=Path, help="for lists: keeps the filled library for the next run")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--work", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.work) as work:
        {
            "import": lambda: benchmark_import(Path(work), arguments.cubes),
            "lists": lambda: benchmark_lists(
                arguments.library or Path(work), arguments.scans, arguments.repeats
            ),
            "depth": lambda: benchmark_depth(Path(work)),
            "open": lambda: benchmark_opening(Path(work)),
        }[arguments.part]()
