"""End-to-end tests of `octdr stats` and `octdr evaluate statistics`."""

import subprocess
import sys
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pypdfium2
import pytest
from scipy import stats

from octdr_desktop.cohort.statistics import OutcomeMeasure
from octdr_desktop.domain import Surface
from octdr_desktop.library import Library
from tests.support.cohort_simulation import (
    ONE_SCAN_PER_PATIENT,
    CohortSpec,
    simulate_cohort,
    to_table_columns,
    write_csv_table,
)
from tests.support.graded_eyes import add_graded_eyes
from tests.support.library_builder import add_scan
from tests.support.qt_availability import needs_qt

SVG = "{http://www.w3.org/2000/svg}"
MEASURES = [OutcomeMeasure("GCL_IPL", sector, "um") for sector in ("CS", "SI", "NI", "TI")]


def simulate_columns(spec=ONE_SCAN_PER_PATIENT):
    return to_table_columns(
        simulate_cohort(np.random.default_rng(3), spec, MEASURES, np.array([0, 0, 12, 0]))
    )


def read_pdf_text(path):
    pages = (page.get_textpage().get_text_bounded() for page in pypdfium2.PdfDocument(path.read_bytes()))
    return " ".join(" ".join(pages).split())


def read_svg_texts(path):
    return [(text.text, float(text.get("x"))) for text in ElementTree.parse(path).iter(f"{SVG}text")]


@pytest.fixture(scope="module")
def graded_library(tmp_path_factory):
    with Library.open(tmp_path_factory.mktemp("graded") / "library") as library:
        add_graded_eyes(library)
        yield library


def test_table_input_writes_every_file(octdr, tmp_path):
    table, output_directory = (
        write_csv_table(tmp_path / "cohort.csv", simulate_columns()),
        tmp_path / "new" / "out",
    )
    status, stdout, _ = octdr("stats", table, "--groups", "NPDR", "PDR", "--out", output_directory)
    assert (status, "Patients         66           50" in stdout) == (0, True)
    input_table, differences = pd.read_csv(table), pd.read_csv(output_directory / "group_differences.csv")
    assert list(zip(differences.layer, differences.sector, strict=True)) == [
        ("GCL_IPL", s) for s in ("SI", "NI", "TI")
    ]
    first, second = (input_table[input_table.diagnosis == group].GCL_IPL_NI_um for group in ("NPDR", "PDR"))
    row = differences.iloc[1]
    assert row.p_welch == pytest.approx(stats.ttest_ind(first, second, equal_var=False).pvalue)
    assert (row.difference_welch, row.n_a_ancova, row.n_b_ancova) == pytest.approx(
        (second.mean() - first.mean(), 66, 50)
    )
    assert row.p_ancova < row.q_ancova < 0.001
    assert len(pd.read_csv(output_directory / "acuity_correlations.csv").dropna(subset="q")) == 6
    assert pd.read_csv(output_directory / "demographics.csv").set_index("variable").mean_b[
        "age"
    ] == pytest.approx(input_table.age[66:].mean())
    methods = (output_directory / "methods.txt").read_text("utf-8").splitlines()[1]
    for phrase in ("NPDR (66 scans of 66 patients)", "central subfield was excluded", "Benjamini–Hochberg"):
        assert phrase in methods
        assert phrase in read_pdf_text(output_directory / "statistics.pdf")

    grid = read_svg_texts(output_directory / "etdrs_grids_1.svg")
    first_x = dict(reversed(grid))
    assert first_x["T"] < first_x["–"] < first_x[f"+{row.difference_welch:.1f}*"] < first_x["N"]


def test_box_plot_marks_percentiles_and_mean(octdr, tmp_path):
    values = [*range(20), 60]
    table = {"diagnosis": ["NPDR"] * 21 + ["PDR"] * 21, "Fluid_CS_nl": values * 2}
    assert octdr("stats", write_csv_table(tmp_path / "t.csv", table), "--out", tmp_path)[0] == 0
    paths = [path.get("d") for path in ElementTree.parse(tmp_path / "box_plots_1.svg").iter(f"{SVG}path")]
    heights = [np.array(path.replace("M", " ").strip("Z").split(), float)[1::2] for path in paths]
    zero, twenty = heights[0][0], heights[4][0]
    box, median, diamond = (20 * (ys - zero) / (twenty - zero) for ys in heights[5:8])
    assert sorted(set(box.round(1))) == [1, 5, 15, 19]
    assert (median[0], diamond[1]) == pytest.approx((10, np.mean(values)), abs=0.01)


def test_minimal_table_is_analysed_with_missing_column_notices(octdr, tmp_path):
    table = {
        name: cells
        for name, cells in simulate_columns().items()
        if name in ("diagnosis", "age", "GCL_IPL_NI_um")
    }
    status, _, stderr = octdr("stats", write_csv_table(tmp_path / "t.csv", table), "--out", tmp_path)
    (row,) = pd.read_csv(tmp_path / "group_differences.csv").itertuples()
    assert (status, row.adjusted_for, row.p_ancova < 0.001) == (0, "age", True)
    for notice in ("has no patient_id", "No scan has a recorded sex", "No scan has a recorded acuity"):
        assert notice in stderr
        assert notice in read_pdf_text(tmp_path / "statistics.pdf")


@pytest.mark.filterwarnings("ignore:Precision loss")
def test_small_all_zero_group_reports_welch_p_without_significance_marks(octdr, tmp_path):
    fluid = [*range(1, 11), *[0] * 38]
    table = {"diagnosis": ["NPDR"] * 40 + ["PDR"] * 8, "Fluid_CS_nl": fluid}
    _, _, stderr = octdr("stats", write_csv_table(tmp_path / "t.csv", table), "--out", tmp_path)
    (row,) = pd.read_csv(tmp_path / "group_differences.csv").itertuples()
    ranks = stats.rankdata(fluid)
    assert row.p_welch == pytest.approx(stats.ttest_ind(fluid[:40], fluid[40:], equal_var=False).pvalue)
    assert row.p_cautious_welch == pytest.approx(stats.ttest_ind(ranks[:40], ranks[40:]).pvalue)
    assert row.p_welch < 0.005 and row.q_welch == row.q_cautious_welch > 0.1
    assert "No finding in Welch's test: Fluid CS" in stderr
    assert "Welch's test 1 0 0" in read_pdf_text(tmp_path / "statistics.pdf")
    assert "Welch p [0.004]" in read_pdf_text(tmp_path / "statistics.pdf")
    svg_texts = dict(
        read_svg_texts(tmp_path / "etdrs_grids_1.svg") + read_svg_texts(tmp_path / "box_plots_1.svg")
    )
    assert "[.004]" in svg_texts and not any(text.endswith("*") for text in svg_texts)


def test_group_name_is_escaped_in_csv_and_svg(octdr, tmp_path):
    names = {"NPDR": "=1+1", "PDR": "<b>重症</b> & co"}
    table = simulate_columns() | {"diagnosis": [names[group] for group in simulate_columns()["diagnosis"]]}
    path = write_csv_table(tmp_path / "t.csv", table)
    assert octdr("stats", path, "--groups", *names.values(), "--out", tmp_path)[0] == 0
    assert pd.read_csv(tmp_path / "group_differences.csv").group_a[0] == "'=1+1"
    assert f"{names['PDR']} (n = 50)" in dict(read_svg_texts(tmp_path / "box_plots_1.svg"))


def test_second_run_removes_stale_figures_and_protects_input_table(octdr, tmp_path):
    table, output_directory = write_csv_table(tmp_path / "scans.csv", simulate_columns()), tmp_path / "out"
    octdr("stats", table, "--out", output_directory)
    (output_directory / "mine.svg").write_text("mine")
    assert len(list(output_directory.glob("matched_pair_*.svg"))) == 4
    assert octdr("stats", table, "--out", output_directory, "--no-figures")[0] == 0
    assert [path.name for path in output_directory.iterdir() if path.suffix not in (".csv", ".txt")] == [
        "mine.svg"
    ]
    before = table.read_bytes()
    status, _, stderr = octdr("stats", table, "--out", tmp_path)
    assert (status, "would replace this table" in stderr, table.read_bytes()) == (1, True, before)


@pytest.mark.parametrize("name", ["scans.csv", "methods.txt", "statistics.pdf", "box_plots_1.svg"])
def test_a_users_file_is_never_replaced_or_deleted(octdr, tmp_path, name):
    table, output_directory = tmp_path / "t.csv", tmp_path / "out"
    table.write_text("diagnosis,CST\nNPDR,250\nPDR,300\n")
    output_directory.mkdir()
    (output_directory / name).write_text("Methods\nmine\n")
    status, _, stderr = octdr("stats", table, "--out", output_directory)
    assert (status, name in stderr, [path.name for path in output_directory.iterdir()]) == (1, True, [name])
    octdr("stats", table, "--out", output_directory, "--no-figures")
    assert (output_directory / name).read_text() == "Methods\nmine\n"


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX permissions")
def test_a_second_run_replaces_its_own_files_with_private_ones(octdr, tmp_path):
    table, output_directory = tmp_path / "t.csv", tmp_path / "out"
    for cst_um in (300, 400):
        table.write_text(f"diagnosis,CST\nNPDR,250\nPDR,{cst_um}\n")
        assert octdr("stats", table, "--out", output_directory)[0] == 0
    assert pd.read_csv(output_directory / "group_differences.csv").mean_b[0] == 400
    assert {path.stat().st_mode & 0o777 for path in output_directory.iterdir()} == {0o600}


def test_export_without_clinical_data_fails_with_cause(octdr, tmp_path):
    with Library.open(tmp_path / "library") as library:
        add_scan(library, "MRN-1")
    octdr("export", "--library", tmp_path / "library", "--out", tmp_path / "t.csv")
    for source in ([tmp_path / "t.csv"], ["--library", tmp_path / "library"]):
        status, _, stderr = octdr("stats", *source, "--out", tmp_path / "out")
        assert (status, "No scan has a recorded diagnosis" in stderr, "octdr clinical" in stderr) == (
            1,
            True,
            True,
        )


@pytest.mark.parametrize(
    ("options", "visits", "expected_um"), [([], "first", 400), (["--visits", "last"], "last", 300)]
)
def test_the_selected_visit_is_stated_in_every_output(octdr, tmp_path, options, visits, expected_um):
    table, output_directory = tmp_path / "t.csv", tmp_path / "out"
    table.write_text("patient_id,diagnosis,visit,CST\n1,NPDR,1,250\n2,PDR,2,300\n2,PDR,1,400\n")
    _, stdout, stderr = octdr("stats", table, "--out", output_directory, *options)
    assert pd.read_csv(output_directory / "group_differences.csv").mean_b[0] == expected_um
    for text in (
        stdout,
        stderr,
        (output_directory / "methods.txt").read_text("utf-8"),
        read_pdf_text(output_directory / "statistics.pdf"),
    ):
        assert f"each eye's {visits} usable scan" in text


@pytest.mark.parametrize("layout", [[], ["--long", "--decimal-comma"], ["--identities"]])
def test_the_library_and_its_export_give_the_same_results(octdr, graded_library, tmp_path, layout):
    octdr("export", "--library", graded_library.directory, "--out", tmp_path / "t.csv", *layout)
    assert octdr("stats", tmp_path / "t.csv", "--out", tmp_path / "a", "--no-figures")[0] == 0
    assert (
        octdr("stats", "--library", graded_library.directory, "--out", tmp_path / "b", "--no-figures")[0] == 0
    )
    layers = set(pd.read_csv(tmp_path / "b" / "group_differences.csv").layer)
    assert {"ILM_midRPE", "macular_volume_mm3", "hrf_count", "dr_score"} <= layers
    for name in ("group_differences.csv", "demographics.csv"):
        pd.testing.assert_frame_equal(
            *(pd.read_csv(tmp_path / directory_name / name) for directory_name in "ab")
        )


def test_library_figures_have_maps_and_no_identifiers(octdr, graded_library, tmp_path):
    assert octdr("stats", "--library", graded_library.directory, "--out", tmp_path)[0] == 0
    fluid = pd.read_csv(tmp_path / "group_differences.csv").set_index(["layer", "sector"]).loc["Fluid"]
    assert fluid.difference_welch["NI"] > 1 > fluid.mean_b["TO"]
    assert pd.read_csv(tmp_path / "matched_pairs.csv").scan.tolist() == ["scan 3", "scan 4"]
    figure = tmp_path / "matched_pair_1_1.svg"
    assert len(list(ElementTree.parse(figure).iter(f"{SVG}image"))) == 4 + 2 * 2 * 2  # B-scans, then maps.
    assert [text for text, _ in read_svg_texts(figure) if text in ("N", "T")][:2] == ["N", "T"]
    output_text = read_pdf_text(tmp_path / "statistics.pdf") + "".join(
        p.read_text("utf-8") for p in tmp_path.glob("*.csv")
    )
    assert not any(identifier in output_text for identifier in ("Secret", "MRN"))
    entry = graded_library.audit.list_audit_entries()[0]
    assert (entry.action, entry.detail) == ("export statistics", "scans 1-6")
    assert (
        octdr(
            "stats",
            "--library",
            graded_library.directory,
            "--out",
            graded_library.directory / "x",
            "--no-figures",
        )[0]
        == 1
    )


def test_predicted_against_corrected_tables(octdr, tmp_path):
    corrected = pd.DataFrame(simulate_columns(CohortSpec()))
    pdr = corrected.diagnosis == "PDR"
    predicted = corrected.assign(
        GCL_IPL_SI_um=corrected.GCL_IPL_SI_um + 2,
        GCL_IPL_NI_um=corrected.GCL_IPL_TI_um,
        GCL_IPL_TI_um=corrected.GCL_IPL_TI_um + 15 * pdr,
    ).drop(columns=["diagnosis", "age"])
    predicted.loc[5, "GCL_IPL_SI_um"] = np.nan
    corrected.to_csv(tmp_path / "c.csv", index=False)
    predicted[:0:-1].to_csv(tmp_path / "p.csv", index=False)
    command = "evaluate", "statistics", "--predicted", tmp_path / "p.csv", "--corrected", tmp_path / "c.csv"
    status, _, stderr = octdr(*command, "--out", tmp_path)
    welch = pd.read_csv(tmp_path / "predicted_against_corrected.csv").query("test == 'welch'")
    assert (status, welch.significant_in.tolist()) == (0, ["neither", "corrected only", "predicted only"])
    shifted = welch.iloc[0]
    assert (shifted.bias, shifted.mean_absolute_error, shifted.p_predicted) == pytest.approx(
        (2, 2, shifted.p_corrected)
    )
    assert "1 scan found only among the corrected" in stderr
    assert "1 value that only one segmentation gives" in read_pdf_text(
        tmp_path / "predicted_against_corrected.pdf"
    )

    predicted.assign(patient_id=np.roll(predicted.patient_id, 9)).to_csv(tmp_path / "p.csv", index=False)
    status, _, stderr = octdr(*command, "--out", tmp_path)
    assert (status, "the same scan_id, but a different patient_id" in stderr) == (1, True)


def test_predicted_against_corrected_in_the_library(octdr, tmp_path):
    with Library.open(tmp_path / "library") as library:
        scan_ids = add_graded_eyes(library)
        command = "evaluate", "statistics", "--library", library.directory, "--out", tmp_path / "out"
        assert "No corrected or reviewed scan" in octdr(*command)[2]
        for scan_id in scan_ids[3:]:
            analysis = library.load_analysis(scan_id)
            surfaces = analysis.segmentation.surfaces_px.copy()
            surfaces[Surface.ILM] -= 10 / analysis.scan.geometry.axial_um
            library.analyses.save_revision(
                scan_id, analysis.revise(replace(analysis.segmentation, surfaces_px=surfaces))
            )
        for scan_id in scan_ids[:2]:
            library.scans.mark_reviewed(scan_id)
    status, _, stderr = octdr(*command)
    results = pd.read_csv(tmp_path / "out" / "predicted_against_corrected.csv")
    row = results.query("layer == 'Retina' and sector == 'SO' and test == 'welch'").iloc[0]
    assert (status, row.n, "3 were corrected and 2 reviewed" in stderr) == (0, 5, True)
    assert (row.bias, row.effect_corrected - row.effect_predicted) == pytest.approx((-6, 10), abs=0.05)
    figure = tmp_path / "out" / "corrections_1.svg"
    assert sorted(text for text, _ in read_svg_texts(figure) if text.startswith("Scan")) == [
        f"Scan {n}, PDR, OS" for n in scan_ids[3:]
    ]
    ilm = [
        p.get("d").split()
        for p in ElementTree.parse(figure).iter(f"{SVG}path")
        if p.get("stroke") == "#ffea5a" and p.get("stroke-width") == "0.60" and p.get("d")
    ]
    assert float(ilm[0][2]) - float(ilm[1][2]) == pytest.approx(1, abs=0.05)  # 10 µm higher, once corrected.
    assert octdr(*command, "--model", "truth")[0] == 0
    assert "from the model other" in octdr(*command, "--model", "other")[2]


@needs_qt
def test_slow_dependencies_are_imported_lazily():
    script = (
        "import sys, octdr_desktop.cli, octdr_desktop.cohort, octdr_desktop.gui.cohort.page;"
        "assert not {'scipy', 'reportlab'} & set(sys.modules);"
        "import octdr_desktop.cohort_report.saving;"
        "assert not {'scipy.stats', 'reportlab', 'pandas', 'statsmodels'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
