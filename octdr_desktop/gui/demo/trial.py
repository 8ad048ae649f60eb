"""A fictional trial of three arms, as a sector table for the Cohort screen. This module does not import
Qt.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from octdr_desktop.domain import Eye, Sector
from octdr_desktop.domain.arrays import Floats
from octdr_desktop.util.csv_output import CsvWriter

_PATIENT_COUNT = 90
_VISIT_WEEKS = (0, 4, 8, 16, 24, 36, 48)
# The fraction of the oedema that resolves, and the weeks of the injections.
_ARMS = {
    "A, laser": (0.35, ()),
    "B, as needed": (0.7, (0, 4, 8, 24)),
    "C, fixed": (0.9, (0, 4, 8, 16, 24, 36)),
}
_GRADES = ("mild NPDR", "moderate NPDR", "severe NPDR", "PDR")
_RING_INDICES = [0 if sector is Sector.CS else 1 if sector.endswith("I") else 2 for sector in Sector]
_DRY_THICKNESS_UM: Floats = np.array([265.0, 330, 290])[_RING_INDICES]
_OEDEMA_FRACTIONS: Floats = np.array([1, 0.6, 0.2])[_RING_INDICES]
_HEADER = (
    *("patient_id", "eye", "diagnosis", "age", "sex", "diabetes_years", "arm", "site", "eGFR"),
    *("days_since_first_visit", "treatments", "logmar", "Fluid_CS_nl"),
    *(f"Retina_{sector}_um" for sector in Sector),
)


def write_trial_table(path: Path) -> Path:
    """The trial has fellow eyes and drop-out, and each eye is scanned twice at the final visit."""
    rng = np.random.default_rng(0)
    rows = (row for number in range(_PATIENT_COUNT) for row in _iter_patient_rows(rng, number))
    CsvWriter(float_format="z.2f").write_file(path, [_HEADER, *rows])
    return path


def _iter_patient_rows(rng: np.random.Generator, number: int) -> Iterator[tuple[object, ...]]:
    arm = list(_ARMS)[number % len(_ARMS)]
    response, injection_weeks = _ARMS[arm]
    clinical_data = (
        *(rng.integers(45, 80), rng.choice(["F", "M"]), rng.integers(5, 30)),
        *(arm, rng.choice(["North", "South"]), rng.integers(35, 105)),
    )
    weeks = _VISIT_WEEKS[: min(rng.geometric(0.04) + 1, len(_VISIT_WEEKS))]
    days = [7 * week + (week and rng.integers(-4, 5)) for week in weeks]
    patient_offset_um = rng.normal(0, 14)
    for eye in rng.permutation(list(Eye))[: 1 + (rng.random() < 0.3)]:
        grade_index = rng.integers(len(_GRADES))
        initial_oedema_um = rng.gamma(8, (130 + 35 * grade_index) / 8)
        dry_um: Floats = _DRY_THICKNESS_UM + patient_offset_um + rng.normal(0, 7, len(Sector))
        eye_response, dry_logmar = min(rng.normal(response, 0.15), 1), rng.uniform(0, 0.25)
        for week, day in zip(weeks, days, strict=True):
            oedema_um = initial_oedema_um * (1 + eye_response * np.expm1(-week / 7)) * rng.lognormal(0, 0.1)
            logmar = dry_logmar + oedema_um / 600 + rng.normal(0, 0.04)
            treatment = "injection" if week in injection_weeks else "" if week else "laser"
            for _ in range(2 if week == _VISIT_WEEKS[-1] else 1):
                thickness_um: Floats = dry_um + oedema_um * _OEDEMA_FRACTIONS + rng.normal(0, 4, len(Sector))
                fluid_nl = max(oedema_um - 55, 0) * 0.5 * rng.lognormal(0, 0.06)
                visit_data = day, treatment, logmar, fluid_nl, *thickness_um
                yield f"TRIAL-{number + 1:02}", eye, _GRADES[grade_index], *clinical_data, *visit_data
