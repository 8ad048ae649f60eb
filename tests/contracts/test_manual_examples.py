"""The manual's Python examples, extracted from its pages and run."""

import math
import re
import shutil
from pathlib import Path

import torch
from safetensors.torch import load_file

from octdr_desktop.domain import FieldPoint, Layer
from octdr_desktop.library.importing import ImportStage
from tests.support.course_simulation import CourseSpec, simulate_courses, write_course_table
from tests.support.library_builder import add_scan

ROOT = Path(__file__).parents[2]


def extract_examples(page):
    return re.findall(r"(?s)```python\n(.*?)```", page.read_text(encoding="utf-8"))


def run_examples(page_name, **variables):
    """Run a page's examples in order, in one namespace that starts with `variables`, and return it."""
    for example in extract_examples(ROOT / "docs" / page_name):
        exec(compile(example, page_name, "exec"), variables)
    return variables


def test_every_page_with_an_example_has_a_test():
    pages = [page for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")) if extract_examples(page)]
    assert {f"test_{page.stem.lower().replace('-', '_')}_examples" for page in pages} <= set(globals())


def test_large_studies_examples(released_directory):
    Path("exports/cube.dcm").rename("exports/first.dcm")
    Path("exports/no_eye.dcm").unlink()
    variables = run_examples("large-studies.md")
    assert 300 < variables["central_um"] < 450
    assert variables["labels"].shape == (128, 80)
    assert Path("nifti/first_labels.nii.gz").is_file()
    assert list(variables["table"]["patient_id"]) == ["00123"]


def test_library_examples(library):
    library.models.select_model(None)
    library.deletion.delete_scan(2)
    shutil.copy("watched/raster.dcm", "exports")
    variables = run_examples("library.md")
    stages = {item.stage for item in variables["importer"].list_items()}
    assert stages == {ImportStage.PRESENT, ImportStage.HELD, ImportStage.IMPORTED}
    assert variables["analysis"].scan.identity.patient_id == "00123"


def test_sharing_examples(library):
    bundle = run_examples("sharing.md")["bundle"]
    assert (
        len(Path("bundle/table.csv").read_text().splitlines()) - 1
        == bundle.scan_count
        == len(library.search())
    )


def test_longitudinal_examples(library):
    write_course_table(Path("trial.csv"), simulate_courses(CourseSpec((5, 5), (0, 91, 183, 365)), 0))
    assert run_examples("longitudinal.md")["analysis"].windows[-1].label == "Month 12"
    assert Path("results/change_over_time.csv").exists()


def test_measurement_examples(library):
    analysis = library.load_analysis(1)
    variables = run_examples(
        "measurement.md",
        scan=analysis.scan,
        segmentation=analysis.segmentation,
        motion=analysis.motion,
        layer=Layer.RETINA,
        point=FieldPoint(12, 40),
    )
    assert variables["result"].maps.thickness_um[Layer.RETINA].shape == (25, 80)


def test_networks_examples(released_directory):
    torch.save({"model": {"weight": torch.eye(2).T}}, "vmamba-s.pth")
    run_examples("networks.md")
    assert load_file("vmamba-s.safetensors")["weight"].tolist() == [[1, 0], [0, 1]]


def test_preprocessing_examples():
    assert run_examples("preprocessing.md")["eye"].truth.fluid.indices.size > 0


def test_reports_examples(library):
    library.db.execute("UPDATE sqlite_sequence SET seq = 11 WHERE name = 'scans'")
    assert add_scan(library) == 12
    report = run_examples("reports.md")["report"]
    assert report.pdf.startswith(b"%PDF")
    assert library.reports.read_report_pdf(2) == report.pdf


def test_statistics_examples(released_directory):
    Path("cohort.csv").rename("study.csv")
    result = run_examples("statistics.md")["result"]
    assert math.isfinite(result.ancova.value)
    assert 0 < result.ancova.q <= 1
    assert Path("results/group_differences.csv").is_file()
