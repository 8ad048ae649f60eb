"""Own variables in exported tables, and as groups, covariates and filters."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from octdr_desktop.cohort import TableLayout, TableOptions, export_table
from octdr_desktop.cohort.statistics import (
    Design,
    filter_scans,
    format_methods,
    read_library,
    read_table,
    run_study,
    treat_as_categories,
)
from octdr_desktop.domain.errors import OctdrError
from octdr_desktop.library import Library
from octdr_desktop.library.clinical import SheetOptions, apply_preview, preview_sheet
from tests.support.library_builder import add_cohort_scan

SHEET = """ID,Group,Clinic,eGFR,CST,quality,Week,Marker,Phone,Enrolled
7001,=1+1,1,58.125,3,Zürich,0,+,07700 900123,2024-01-02
7002,Sham,2,-0.5,4,Zürich,4,-,07700 900124,2024-01-03
"""


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    directory = tmp_path_factory.mktemp("variables")
    (directory / "sheet.csv").write_text(SHEET, encoding="utf-8")
    with Library.open(directory / "library") as library:
        for patient_id in ("7001", "7002", "7003"):
            add_cohort_scan(library, patient_id)
        options = SheetOptions(keep={"Group": "", "Clinic": "category"}, keep_all=True)
        apply_preview(library, preview_sheet(library, directory / "sheet.csv", options))
        yield library


@pytest.mark.parametrize(("layout", "decimal_comma"), [(TableLayout.WIDE, False), (TableLayout.LONG, True)])
def test_an_exported_table_has_the_variables_of_its_library(layout, decimal_comma, library, tmp_path):
    path = tmp_path / "table.csv"
    for _ in range(2):  # The first export does not count as the user's own file.
        exported = export_table(library, path, options=TableOptions(layout, decimal_comma=decimal_comma))
    assert exported.omitted_variables == ("Phone", "Enrolled")
    text = "".join(file.read_text(encoding="utf-8") for file in tmp_path.iterdir())
    assert not any(word in text for word in ("900123", "2024-01", "Phone", ",=1", ";=1"))
    from_table, from_library = read_table(path, "Group"), read_library(library, "Group")
    assert list(from_table.variables) == [
        "own_Group",
        "Clinic",
        "eGFR",
        "CST",
        "own_quality",
        "Week",
        "Marker",
    ]
    assert from_table.measures == from_library.measures
    assert from_table.get_text_column("group").tolist() == ["=1+1", "Sham", ""]
    for name, variable in from_table.variables.items():
        expected = from_library.variables[name]
        assert (variable.kind, variable.texts.tolist()) == (expected.kind, expected.texts.tolist())
    np.testing.assert_array_equal(from_table.get_numeric_column("eGFR"), [58.125, -0.5, np.nan])


def test_export_filters_and_identities(library, octdr, tmp_path):
    path = tmp_path / "table.csv"
    arguments = ("--where", "eGFR<0", "--since", "2024-01-01", "--eye", "od", "--identities")
    assert octdr("--library", library.directory, "export", "--out", path, *arguments)[0] == 0
    table = pd.read_csv(path, dtype=str)
    assert table[["patient_id", "Phone", "Enrolled"]].to_numpy().tolist() == [
        ["7002", "07700 900124", "2024-01-03"]
    ]
    assert "7001" not in octdr("--library", library.directory, "list", "--where", "marker=-")[1]


@pytest.fixture
def trial(tmp_path):
    rng = np.random.default_rng(5)
    table = pd.DataFrame(
        {
            "patient_id": np.arange(1, 61),
            "arm": np.tile(["Drug", "Sham"], 30),
            "clinic": rng.integers(1, 5, 60),
            "eGFR": rng.normal(70, 15, 60).round(1),
        }
    )
    table["Retina_CS_um"] = (300 + 20 * (table.clinic == 2) + table.eGFR + rng.normal(0, 9, 60)).round(1)
    table.loc[3, "eGFR"] = np.nan
    table.assign(arm=["drug", *table.arm[1:]]).to_csv(tmp_path / "trial.csv", index=False, na_rep="NA")
    return table, tmp_path / "trial.csv"


def test_covariates_and_filters_match_statsmodels(trial):
    table, path = trial
    scans = filter_scans(treat_as_categories(read_table(path, "ARM"), ["Clinic"]), ["egfr>=50"])
    analysis = run_study(scans, Design(("Drug", "Sham"), covariates=("egfr", "clinic")))
    fit = smf.ols("Retina_CS_um ~ arm + C(clinic) + eGFR", table[table.eGFR >= 50]).fit()
    ancova = analysis.results[0].ancova
    assert (ancova.value, ancova.p) == pytest.approx((fit.params["arm[T.Sham]"], fit.pvalues["arm[T.Sham]"]))
    methods = format_methods(analysis)
    assert "adjusted for clinic and eGFR" in methods
    assert f"only the {fit.nobs:.0f} with eGFR >= 50" in methods


def test_an_invalid_number_is_an_error_only_where_it_is_used(trial, octdr, tmp_path):
    table, path = trial
    table.assign(eGFR=[">90", *table.eGFR[1:]]).to_csv(path, index=False)
    command = (
        "stats",
        path,
        "--by",
        "arm",
        "--groups",
        "Drug",
        "Sham",
        "--no-figures",
        "--out",
        tmp_path / "out",
    )
    assert octdr(*command, "--adjust", "clinic", "--categorical", "clinic", "--where", "clinic!=1")[0] == 0
    status, _, errors = octdr(*command, "--adjust", "eGFR")
    assert (status, "Row 2, column D (eGFR): '>90' is not a number" in errors) == (1, True)
    with pytest.raises(OctdrError, match="'height' is not a covariate"):
        run_study(read_table(path, "arm"), Design(("Drug", "Sham"), covariates=("height",)))
