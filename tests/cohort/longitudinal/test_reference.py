"""Agreement with R 4.5.3, nlme 3.1-170 and survival 3.8-12, as `benchmarks/longitudinal_reference.R`
prints.
"""

import math
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from octdr_desktop.cohort.longitudinal import LongitudinalDesign, run_longitudinal_study
from octdr_desktop.cohort.statistics import read_table

PATIENT_COUNT = 28


@pytest.fixture(scope="module")
def analysis():
    scans = read_table(Path(__file__).with_name("reference_cohort.csv"), "arm")
    return run_longitudinal_study(scans, LongitudinalDesign(dry_below_um=400))


def test_the_mixed_model_agrees_with_nlme(analysis):
    result = analysis.results[0]
    changes = [change.modelled_change.value for group in result.changes for change in group[1:]]
    assert changes == pytest.approx([-43.281, -96.910, -121.253, -53.956, -119.783, -162.556], abs=0.3)
    test = result.group_by_time
    wald = test.f * test.df * (test.denominator_df + test.df - 1) / test.denominator_df
    assert wald == pytest.approx(4.087049 * PATIENT_COUNT / (PATIENT_COUNT - 1), rel=0.01)


def test_the_time_to_a_dry_centre_agrees_with_survival(analysis):
    first, second = analysis.dry_centre.curves
    expected = [
        [0.8823529, 0.3921569, 0.2614379],
        [0.41784134, 0.16945889, 0.06819315],
        [0.9822082, 0.6104045, 0.5116031],
    ]
    assert 1 - np.array([first.dry_fraction, first.ci_high, first.ci_low])[:, 1:] == pytest.approx(
        np.array(expected), abs=1e-6
    )
    assert analysis.dry_centre.test.f == pytest.approx(0.283812284)
    margin = stats.t.ppf(0.975, analysis.dry_centre.test.denominator_df) * 0.338019813
    ratio = second.hazard_ratio
    assert (ratio.value, ratio.ci_high) == pytest.approx(
        (math.exp(0.177203117), math.exp(0.177203117 + margin))
    )
