"""Error rates and speed of `octdr stats --longitudinal`, in seeded simulated cohorts.

python -m benchmarks.longitudinal errors [--cohorts 500]
python -m benchmarks.longitudinal speed
"""

import argparse
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from octdr_desktop.cohort.statistics.measures import METRIC_NAMES_BY_MEASURE
from tests.support.course_simulation import (
    CourseSpec,
    compute_group_by_time_p,
    simulate_courses,
    write_course_table,
)

_BASE = CourseSpec(visit_days=(0, 30, 90, 180, 360), last_days=(180, 360))
_INFORMATIVE = replace(_BASE, last_days=(360,), dropout_rates=(0.05, 0.15), dropout_log_odds=(0, 1.5))
NULL_SCENARIOS = {
    "One group followed twice as long": _BASE,
    "Drop-out by earlier CST, in one group": _INFORMATIVE,
    "The same, with unequal and growing variances": replace(
        _INFORMATIVE, patient_counts=(60, 25), response_sds_um=(15, 60), noise_sds_um=(12, 30), noise_growth=1
    ),
    "Fellow eyes in different arms": replace(
        _BASE, patient_counts=(20, 20), bilateral_fraction=0.9, is_randomised_by_eye=True
    ),
    "8 and 8 patients": replace(_BASE, patient_counts=(8, 8)),
    "8 and 24 patients, the 8 more variable": replace(
        _BASE, patient_counts=(8, 24), response_sds_um=(60, 20), noise_sds_um=(35, 15)
    ),
    "Skewed values, 20 and 40 patients": replace(_BASE, patient_counts=(20, 40), is_skewed=True),
    "Three groups, one seen 8 days later": replace(
        _BASE, patient_counts=(25, 25, 25), last_days=(90, 360, 360), delays_days=(0, 8, 0)
    ),
}
FURTHER_SCENARIOS = {
    "An extra fall of 50 µm": replace(_BASE, effects_um=(0, -50)),
    "The same, with drop-out by earlier CST": replace(_INFORMATIVE, effects_um=(0, -50)),
    "No effect: 12 monthly visits against 6": CourseSpec(
        (30, 30), tuple(range(0, 360, 30)), last_days=(150, 360)
    ),
    "No effect: drop-out by earlier CST, 400 patients": replace(
        _INFORMATIVE, patient_counts=(200, 200), response_sds_um=(15, 60), noise_growth=1
    ),
    "No effect: visits without a schedule": CourseSpec(
        visit_days=tuple(range(0, 400, 50)), jitter_days=24, last_days=(150, 400)
    ),
}
"""These are simulated with every fourth seed."""


def measure_error_rates(cohort_count: int) -> None:
    print("| Scenario | Cohorts | p_group_by_time < 0.05 | Untested |")
    for index, (name, spec) in enumerate((NULL_SCENARIOS | FURTHER_SCENARIOS).items()):
        seeds = range(index * 100_000, index * 100_000 + cohort_count, 1 if name in NULL_SCENARIOS else 4)
        p_values = np.array([compute_group_by_time_p(simulate_courses(spec, seed)) for seed in seeds])
        print(
            f"| {name} | {len(seeds)} | {np.mean(p_values < 0.05):.1%} | {np.isnan(p_values).sum()} |",
            flush=True,
        )


def measure_speed() -> None:
    """Time the whole command on a table with every measurement of an export, and with every endpoint."""
    spec = CourseSpec((500, 500), tuple(range(0, 360, 30)), missed_fraction=0, dropout_rates=(1e-9,))
    scans = simulate_courses(spec, 0)
    rng = np.random.default_rng(0)
    columns = {}
    for seed, (measure, name) in enumerate(METRIC_NAMES_BY_MEASURE.items()):
        cst_um = scans.values[:, 0] + np.random.default_rng(seed).normal(0, 10, len(scans))
        if measure.retinal_layer:
            columns[name] = (cst_um / (1 if measure.retinal_layer.is_total else 10)).round(1)
        else:
            columns[name] = (
                cst_um / 45 if measure.unit == "mm3" else np.maximum(cst_um - 380, 0) / 10
            ).round(3)
    columns["logmar"] = (scans.values[:, 0] / 1000 + rng.normal(0, 0.06, len(scans))).round(2)
    columns["treatments"] = np.where(rng.random(len(scans)) < 0.6, "injection", "")
    with tempfile.TemporaryDirectory() as directory:
        table = write_course_table(Path(directory, "table.csv"), scans, **columns)
        command = (
            "stats",
            str(table),
            "--longitudinal",
            "--by",
            "arm",
            "--out",
            str(Path(directory, "results")),
        )
        start = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "octdr_desktop", *command], check=True, stdout=subprocess.DEVNULL
        )
        print(
            f"1,000 patients, {len(scans):,} scans: {time.perf_counter() - start:.1f} s, including the "
            f"figures"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=("errors", "speed"))
    parser.add_argument("--cohorts", type=int, default=500)
    arguments = parser.parse_args()
    if arguments.benchmark == "errors":
        measure_error_rates(arguments.cohorts)
    else:
        measure_speed()
