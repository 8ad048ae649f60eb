"""The column `treatments` of a hand-made table names only treatments that were given."""

import pytest

from octdr_desktop.cohort.statistics.treatment_cells import parse_treatment_kinds


@pytest.mark.parametrize(
    ("cell", "eye", "expected"),
    [
        ("", "OD", set()),
        ("none", "OD", set()),
        ("injection+other", "OD", {"injection", "other"}),
        ("Eylea", "", {"injection"}),
        ("PRP", "OS", {"laser"}),
        ("aflibercept OS", "OS", {"injection"}),
        ("aflibercept OS", "OD", set()),
        ("no injection", "OD", None),
        ("injection withheld", "OD", None),
        ("sham injection", "OD", None),
    ],
)
def test_a_cell_gives_the_kinds_that_the_eye_received(cell, eye, expected):
    assert parse_treatment_kinds(cell, eye) == expected
