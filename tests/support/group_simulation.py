"""Simulates cohorts of three or more groups, with fellow eyes that may be in different groups."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from octdr_desktop.cohort.statistics import Design, OutcomeMeasure, ScanTable, run_study
from tests.support.cohort_simulation import SD_UM, make_zero_inflated

GRADES = ("no DR", "mild NPDR", "moderate NPDR", "severe NPDR", "PDR")


@dataclass(frozen=True)
class GroupsSpec:
    patient_counts: tuple[int, ...] = (30, 30, 25, 15, 20)
    bilateral_fraction: float = 0.7
    discordant_fraction: float = 0.25
    """The fraction of fellow eyes that are in an adjacent group."""
    sd_ratios: tuple[float, ...] = (1,) * len(GRADES)
    value_transform: Callable = np.asarray
    age_slope: float = 0.0
    """In µm per year. Each group is four years older than the previous one."""

    @property
    def groups(self):
        return GRADES[: len(self.patient_counts)]


NULL_GROUPS_SPECS = {
    "5 groups of 15 to 30": GroupsSpec(),
    "the same, SD rising from 1 to 4": GroupsSpec(sd_ratios=(1, 1.5, 2, 3, 4)),
    "40, 20 and 8, SD 1, 2 and 3": GroupsSpec((40, 20, 8), sd_ratios=(1, 2, 3)),
    "40, 20 and 8, SD 3, 2 and 1": GroupsSpec((40, 20, 8), sd_ratios=(3, 2, 1)),
    "3 groups of 8": GroupsSpec((8, 8, 8)),
    "3 groups of 12, every patient in two": GroupsSpec((12, 12, 12), 1, 1),
    "40, 30, 20 and 4": GroupsSpec((40, 30, 20, 4), discordant_fraction=0),
    "5 groups of 15 to 30, log-normal": GroupsSpec(value_transform=np.exp),
    "5 groups of 15 to 30, zero in four eyes of five": GroupsSpec(value_transform=make_zero_inflated),
    "5 groups of 15 to 30 that differ only through age": GroupsSpec(age_slope=0.5),
}


def simulate_groups(rng, spec, measure_count, means_um=0.0):
    """Return one scan for each eye. `means_um` broadcasts to `(group, measure)`."""
    group_count, patient_count = len(spec.patient_counts), sum(spec.patient_counts)
    first_groups = np.repeat(np.arange(group_count), spec.patient_counts)
    bilateral = np.flatnonzero(rng.random(patient_count) < spec.bilateral_fraction)
    steps = rng.choice([-1, 1], len(bilateral)) * (rng.random(len(bilateral)) < spec.discordant_fraction)
    fellow_groups = group_count - 1 - abs(group_count - 1 - abs(first_groups[bilateral] + steps))
    patient, group = np.r_[np.arange(patient_count), bilateral], np.r_[first_groups, fellow_groups]
    age = rng.normal(52 + 4 * first_groups, 7)[patient]
    noise = rng.normal(0, 0.6**0.5, (patient_count, measure_count))[patient]
    noise += rng.normal(0, 0.4**0.5, noise.shape)
    values = SD_UM * spec.value_transform(noise) * np.array(spec.sd_ratios)[group, None]
    values += np.broadcast_to(means_um, (group_count, measure_count))[group] + spec.age_slope * age[:, None]
    text_columns = {
        "patient_id": np.char.add("P", patient.astype(str)),
        "eye": np.where(np.arange(len(patient)) < patient_count, "OD", "OS"),
        "group": np.array(GRADES)[group],
        "sex": rng.choice(["F", "M"], patient_count)[patient],
    }
    return ScanTable(
        tuple(OutcomeMeasure(f"Change_{index}", "SI", "um") for index in range(measure_count)),
        values,
        np.char.add("row ", np.arange(len(patient)).astype(str)),
        text_columns,
        {"age": age, "diabetes_years": rng.uniform(2, 20, patient_count)[patient]},
    )


def simulate_group_findings(spec, cohort_count, measure_count, means_um=0.0, seed=0):
    """Return whether p, and whether q, is below 0.05, each as `(cohort, measure, test, adjustment)`.

    The tests are overall, any pair (by Holm's p), and trend; the adjustments are Welch and ANCOVA.
    """
    rng, cohorts = np.random.default_rng(seed), []
    for _ in range(cohort_count):
        study = run_study(simulate_groups(rng, spec, measure_count, means_um), Design(spec.groups))
        cohorts.append([[_get_p_and_q(r, name) for name in ("welch", "ancova")] for r in study.results])
    return np.transpose(cohorts, (4, 0, 1, 3, 2)) < 0.05


def _get_p_and_q(result, adjustment):
    overall, trend = getattr(result, adjustment), getattr(result.trend, adjustment)
    pairs = [getattr(contrast, adjustment) for contrast in result.contrasts.values()]
    any_pair = np.fmin.reduce([(pair.p_holm, pair.q) for pair in pairs])
    return (overall.p, overall.q), any_pair, (trend.p, trend.q)
