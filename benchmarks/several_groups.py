"""False positives and power of the tests of three or more groups, and their agreement with R.

python -m benchmarks.several_groups [--cohorts N]       (seeded; prints the tables of docs/statistics.md)
python -m benchmarks.several_groups --rscript Rscript   (needs the R package clubSandwich)
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from octdr_desktop.cohort.statistics import Design, run_study
from tests.support.cohort_simulation import SD_UM, to_table_columns, write_csv_table
from tests.support.group_simulation import (
    NULL_GROUPS_SPECS,
    GroupsSpec,
    simulate_group_findings,
    simulate_groups,
)

MEASURE_COUNT, EFFECT_COUNT = 50, 10
POWER_CASES = {
    "5 groups of 15 to 30, 0.3 SD a grade": (GroupsSpec(), (0, 0.3, 0.6, 0.9, 1.2)),
    "5 groups of 15 to 30, 1.2 SD in moderate NPDR alone": (GroupsSpec(), (0, 0, 1.2, 0, 0)),
    "40, 20 and 8, 0.8 SD a grade": (GroupsSpec((40, 20, 8)), (0, 0.8, 1.6)),
}
R_PROGRAM = """
suppressMessages(library(clubSandwich))
eyes <- read.csv(commandArgs(TRUE)[1])
eyes$diagnosis <- factor(eyes$diagnosis, unique(eyes$diagnosis))
eyes$male <- eyes$sex == "M"
rows <- aggregate(cbind(Change_0_SI_um, age, male, diabetes_years) ~ patient_id + diagnosis, eyes, mean)
fit <- lm(Change_0_SI_um ~ diagnosis + age + male + diabetes_years, rows)
covariance <- vcovCR(fit, rows$patient_id, type = "CR2")
tests <- coef_test(fit, covariance)[2:5, ]
overall <- Wald_test(fit, constrain_zero(2:5), covariance, test = "HTZ")
cat(sprintf("%.15g", c(tests$beta, tests$SE, tests$p_Satt, overall$p_val)))
"""


def print_header(*titles):
    print("\n| Cohort |", *(f"{title} |" for title in titles))
    print("|---" * (len(titles) + 1) + "|")


def format_cells(rates, decimals):
    """`rates` is `(test, adjustment)`."""
    return [f"{welch:.{decimals}%} / {ancova:.{decimals}%} |" for welch, ancova in rates]


def print_false_positives(cohort_count):
    print_header("Overall p", "Any pair, Holm", "Trend p", "Any overall q", "Any pair's q", "Any trend q")
    for name, spec in NULL_GROUPS_SPECS.items():
        by_p, by_q = simulate_group_findings(spec, cohort_count, MEASURE_COUNT)
        cells = *format_cells(by_p.mean(axis=(0, 1)), 1), *format_cells(by_q.any(axis=1).mean(axis=0), 0)
        print(f"| {name} |", *cells, flush=True)


def print_power(cohort_count):
    print_header("Overall", "Any pair", "Trend")
    for name, (spec, means_sd) in POWER_CASES.items():
        means_um = SD_UM * np.outer(means_sd, np.arange(MEASURE_COUNT) < EFFECT_COUNT)
        _, by_q = simulate_group_findings(spec, cohort_count, MEASURE_COUNT, means_um)
        print(f"| {name} |", *format_cells(by_q[:, :EFFECT_COUNT].mean(axis=(0, 1)), 0), flush=True)


def compare_with_r(rscript):
    """Compare the adjusted contrasts with the first group, and the overall test, in 20 cohorts."""
    spec, differences = GroupsSpec(sd_ratios=(1, 1.5, 2, 3, 4)), []
    for seed in range(20):
        scans = simulate_groups(np.random.default_rng(seed), spec, 1)
        with tempfile.TemporaryDirectory() as directory:
            table = write_csv_table(Path(directory, "eyes.csv"), to_table_columns(scans))
            Path(directory, "fit.R").write_text(R_PROGRAM, encoding="utf-8")
            output = subprocess.check_output([rscript, Path(directory, "fit.R"), table], text=True)
        (result,) = run_study(scans, Design(spec.groups)).results
        tests = [result.contrasts[spec.groups[0], name].ancova for name in spec.groups[1:]]
        actual = [
            *np.ravel([(test.value, test.value / test.t, test.p) for test in tests], "F"),
            result.ancova.p,
        ]
        differences.append(np.abs(np.array(output.split(), float) - actual))
    columns = np.split(np.max(differences, axis=0), [4, 8, 12])
    for name, column in zip(("difference", "standard error", "pair's p", "overall p"), columns, strict=True):
        print(f"Largest deviation from clubSandwich in the {name}: {column.max():.2g}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cohorts", type=int, default=120)
    parser.add_argument("--rscript")
    arguments = parser.parse_args()
    if arguments.rscript:
        compare_with_r(arguments.rscript)
    else:
        print_false_positives(arguments.cohorts)
        print_power(max(arguments.cohorts // 6, 1))


if __name__ == "__main__":
    main()
