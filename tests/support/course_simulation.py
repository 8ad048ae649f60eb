"""Seeded cohorts that are followed over time, for the tests and benchmarks of change over time."""

import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from octdr_desktop.cohort.longitudinal import LongitudinalDesign
from octdr_desktop.cohort.longitudinal.adjustments import build_adjustments
from octdr_desktop.cohort.longitudinal.courses import build_courses
from octdr_desktop.cohort.longitudinal.windows import build_windows
from octdr_desktop.cohort.statistics import OutcomeMeasure, ScanTable

CST = OutcomeMeasure("Retina", "CS", "um")


@dataclass(frozen=True)
class CourseSpec:
    """Tuples other than `visit_days` have one entry for each arm, and are repeated if they are shorter."""

    patient_counts: tuple[int, ...] = (40, 40)
    visit_days: tuple[int, ...] = (0, 30, 60, 90, 180, 270, 360)
    jitter_days: int = 5
    delays_days: tuple[int, ...] = (0,)
    """Added to each follow-up visit."""
    last_days: tuple[int, ...] = (9999,)
    bilateral_fraction: float = 0.6
    is_randomised_by_eye: bool = False
    """Fellow eyes are in different arms."""
    baseline_offsets_um: tuple[float, ...] = (0, 40)
    effects_um: tuple[float, ...] = (0,)
    """Added to the common fall of 100 µm, which has a time constant of 60 days."""
    response_sds_um: tuple[float, ...] = (30,)
    slope_sds_um: tuple[float, ...] = (30,)
    """Per year."""
    noise_sds_um: tuple[float, ...] = (20,)
    noise_growth: float = 0
    """The relative increase of the noise in a year."""
    serial_correlation: float = 0.5
    is_skewed: bool = False
    missed_fraction: float = 0.08
    dropout_rates: tuple[float, ...] = (0.05,)
    """At each visit."""
    dropout_log_odds: tuple[float, ...] = (0,)
    """Per 50 µm by which the patient's previous CST exceeded its expectation."""


def simulate_courses(spec: CourseSpec, seed: int) -> ScanTable:
    """Return one CST for each scan. A thicker eye falls further, as in DME."""
    rng = np.random.default_rng(seed)
    arm_count, visit_count = len(spec.patient_counts), len(spec.visit_days)
    patient_arms = np.repeat(np.arange(arm_count), spec.patient_counts)
    patient_count = len(patient_arms)
    patients = np.repeat(np.arange(patient_count), 1 + (rng.random(patient_count) < spec.bilateral_fraction))
    is_fellow = np.diff(patients, prepend=-1) == 0
    arms = (patient_arms[patients] + is_fellow * spec.is_randomised_by_eye) % arm_count

    def get_arm_values(values, indices=arms):
        return np.resize(values, arm_count)[indices, None]

    def draw_shared_normal():
        return ((rng.normal(size=patient_count)[patients] + rng.normal(size=len(patients))) / 2**0.5)[:, None]

    jitter = rng.integers(-spec.jitter_days, spec.jitter_days + 1, (patient_count, visit_count))
    planned_days = np.array(spec.visit_days)
    days = (planned_days + (jitter + get_arm_values(spec.delays_days, patient_arms)) * (planned_days > 0))[
        patients
    ]
    course, years = 1 - np.exp(-days / 60), days / 365
    noise = rng.normal(size=days.shape)
    for visit in range(1, visit_count):
        noise[:, visit] *= (1 - spec.serial_correlation**2) ** 0.5
        noise[:, visit] += spec.serial_correlation * noise[:, visit - 1]
    deviations = (
        70 * draw_shared_normal() * (1 - 0.4 * course)
        + get_arm_values(spec.response_sds_um) * draw_shared_normal() * course
        + get_arm_values(spec.slope_sds_um) * draw_shared_normal() * years
        + get_arm_values(spec.noise_sds_um) * (1 + spec.noise_growth * years) * noise
    )
    if spec.is_skewed:
        deviations = 90 * np.expm1(deviations / 100)
    expected = (
        480 + get_arm_values(spec.baseline_offsets_um) + (get_arm_values(spec.effects_um) - 100) * course
    )

    rates = get_arm_values(spec.dropout_rates, patient_arms)[:, 0]
    log_odds = get_arm_values(spec.dropout_log_odds, patient_arms)[:, 0]
    attends = rng.random((patient_count, visit_count)) >= spec.missed_fraction * (planned_days > 0)
    attends &= planned_days <= get_arm_values(spec.last_days, patient_arms)
    is_enrolled, previous = np.ones(patient_count, bool), np.zeros(patient_count)
    for visit in range(visit_count):
        if visit:
            odds = rates / (1 - rates) * np.exp(log_odds * previous / 50)
            is_enrolled &= rng.random(patient_count) >= odds / (1 + odds)
        attends[:, visit] &= is_enrolled
        previous = np.where(
            attends[:, visit], np.bincount(patients, deviations[:, visit]) / np.bincount(patients), previous
        )
    eyes, visits = np.nonzero(attends[patients])
    text_columns = {
        "patient_id": np.char.add("P", patients[eyes].astype(str)),
        "eye": np.where(is_fellow[eyes], "OS", "OD"),
        "group": np.array(list("ABCDEFGHIJKL"))[arms[eyes]],
        "days_since_first_visit": days[eyes, visits].astype(str),
    }
    values = np.maximum(expected + deviations, 100)[eyes, visits].round(2)[:, None]
    row_labels = np.char.add("row ", np.arange(2, len(eyes) + 2).astype(str))
    return ScanTable((CST,), values, row_labels, text_columns, {}, "arm", Path("simulated.csv"))


def compute_group_by_time_p(scans: ScanTable) -> float:
    """Run only the steps of `run_longitudinal_study` that lead to the test of CST."""
    from octdr_desktop.cohort.longitudinal.measure_change import add_mixed_model, describe_measure

    design = LongitudinalDesign()
    courses = build_courses(scans, design)
    windows, adjustments = build_windows(courses, design.windows), build_adjustments(courses, design)
    described = describe_measure(courses, windows, CST)
    return add_mixed_model(courses, windows, described, adjustments, lambda: None).group_by_time.p


def write_course_table(path: Path, scans: ScanTable, **columns) -> Path:
    """Write a minimal table, with the groups in `arm`. `columns` adds or replaces columns; None removes
    one.
    """
    texts = {"arm" if name == "group" else name: column for name, column in scans.text_columns.items()}
    merged = texts | {"Retina_CS_um": scans.values[:, 0]} | columns
    merged = {name: column for name, column in merged.items() if column is not None}
    with path.open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows([list(merged), *zip(*merged.values(), strict=True)])
    return path
