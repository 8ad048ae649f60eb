"""Matching and sector tables on a large library of synthetic rows.

python -m benchmarks.tables [--scans 50000] [--long] [--memory] [--library DIR]

`--library` keeps the filled library for the next run.
"""

import argparse
import statistics
import tempfile
import tracemalloc
from pathlib import Path

from benchmarks.large_library import open_large_library
from benchmarks.processes import time_call
from octdr_desktop.cohort import TableLayout, TableOptions, export_table
from octdr_desktop.library import Diagnosis, ScanQuery
from octdr_desktop.library.matching import find_matches


def print_timing(label, wall_s, cpu_s, suffix=""):
    print(f"{label}: {wall_s:.3f} s ({cpu_s:.3f} s of CPU) {suffix}", flush=True)


def time_matching(library):
    scan_ids = library.scans.search_ids(ScanQuery(diagnoses=[Diagnosis.NPDR, Diagnosis.PDR]), limit=20)
    _, wall_times_s, cpu_times_s = zip(
        *(time_call(lambda id=id: find_matches(library, id)) for id in scan_ids), strict=True
    )
    print_timing("Matching, median", statistics.median(wall_times_s), statistics.median(cpu_times_s))
    print_timing("Matching, slowest", max(wall_times_s), max(cpu_times_s), "[target 0.1 s]")


def time_export(library, output_path, layout):
    table, *seconds = time_call(lambda: export_table(library, output_path, options=TableOptions(layout)))
    target = " [target 10 s]" if layout is TableLayout.WIDE else ""
    print_timing(
        f"Export, {layout}",
        *seconds,
        f"{table.scan_count} scans, {output_path.stat().st_size / 1e6:.0f} MB{target}",
    )


def trace_export_memory(library, output_path):
    tracemalloc.start()
    export_table(library, output_path)
    print(f"Export, wide: Python's peak memory {tracemalloc.get_traced_memory()[1] / 1e6:.1f} MB")
    tracemalloc.stop()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scans", type=int, default=50_000)
    parser.add_argument("--long", action="store_true", help="also write the long table, over a gigabyte")
    parser.add_argument("--memory", action="store_true", help="also trace the export's memory, which is slow")
    parser.add_argument("--library", type=Path)
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as temporary_directory,
        open_large_library(
            arguments.library or Path(temporary_directory, "library"), arguments.scans
        ) as library,
    ):
        output_path = Path(temporary_directory, "table.csv")
        time_matching(library)
        for layout in TableLayout if arguments.long else [TableLayout.WIDE]:
            time_export(library, output_path, layout)
        if arguments.memory:
            trace_export_memory(library, output_path)


if __name__ == "__main__":
    main()
