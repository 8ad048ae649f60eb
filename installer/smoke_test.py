"""Smoke test of an installed octdr: `python -m installer.smoke_test PROGRAM`, in the checkout.

It needs a display, and a Python with octdr, which only generates the scans and checks the results.
"""

import argparse
import csv
import json
import os
import random
import socket
import subprocess
import sys
import time
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image, ImageGrab
from pydicom import dcmread
from pydicom.uid import JPEGLSLossless
from pynetdicom import AE

from octdr_desktop.domain import Eye, Layer, Sector
from octdr_desktop.pipeline import Analyser
from octdr_desktop.readers import read_scan
from octdr_desktop.synthetic import EyeSpec, synthetic_eye

_TIMEOUT_S = 600
_LOOPBACK = "127.0.0.1"


class CommandRunner:
    """Runs the installed program with an empty home directory and no Python on the PATH."""

    def __init__(self, program: Path, home: Path, prefix: list[str]) -> None:
        self.program, self.home, self.prefix = program, home, prefix
        inherited_names = ("DISPLAY", "XAUTHORITY", "SYSTEMROOT", "LD_LIBRARY_PATH")
        self.environment = {name: os.environ[name] for name in inherited_names if name in os.environ}
        self.environment |= dict.fromkeys(("HOME", "USERPROFILE", "TMPDIR", "TEMP"), str(home))
        if sys.platform == "win32":  # The Windows data directory ignores these variables.
            self.environment["OCTDR_LIBRARY"] = str(home / "library")

    def start(self, program: Path, *arguments: object) -> subprocess.Popen[str]:
        command = [*self.prefix, str(program), *map(str, arguments)]
        pipe = subprocess.PIPE
        return subprocess.Popen(
            command, cwd=self.home, env=self.environment, stdout=pipe, stderr=pipe, encoding="utf-8"
        )

    def run_octdr(self, *arguments: object, status: int = 0) -> str:
        """Return standard output, or standard error if `status` is not 0."""
        process = self.start(self.program, *arguments)
        out, err = process.communicate(timeout=_TIMEOUT_S)
        passed = process.returncode == status and "Traceback" not in err
        expect(passed, f"octdr {' '.join(map(str, arguments))}", f"status {process.returncode}\n{out}\n{err}")
        return err if status else out


def expect(passed: object, description: str, detail: object = "") -> None:
    print("ok    " if passed else "FAILED", description, flush=True)
    if not passed:
        sys.exit(str(detail) or 1)


def write_inputs(home: Path) -> None:
    writers = import_module("tests.support.export_writers")  # By name: tests are not type-checked.
    for eye, write in ((Eye.OD, writers.write_dicom), (Eye.OS, writers.write_zeiss_export)):
        scan = synthetic_eye(EyeSpec(eye, oedema_um=150, cysts=12)).scan
        spacing_um = scan.geometry.axial_um, scan.geometry.lateral_um, scan.geometry.bscan_um
        write(home / "exports" / f"{eye}.dcm", scan.pixels, eye, spacing_um=spacing_um, name="Müller^زوي")
    compressed = writers.make_standard_dataset(scan.pixels, spacing_um=spacing_um)
    compressed.compress(JPEGLSLossless)
    writers.save_dicom(home / "jpeg-ls.dcm", compressed)
    Image.fromarray(scan.pixels[16]).save(home / "bscan.png")
    (home / "broken.dcm").write_bytes(b"not DICOM")
    generator = random.Random(0)
    with (home / "cohort.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["patient_id", "eye", "diagnosis", "age", "sex", "logmar", "Retina_CS_um"])
        for number in range(40):
            covariates = generator.randint(40, 80), generator.choice("FM"), round(generator.random(), 2)
            table.writerow(
                [number, "OD", ("NPDR", "PDR")[number % 2], *covariates, generator.randint(250, 400)]
            )
    write_visit_table(home / "visits.csv")


def write_visit_table(path: Path) -> None:
    """Write three visits of 20 eyes, whose thickness falls only in the PDR group."""
    generator = random.Random(0)
    with path.open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["patient_id", "eye", "diagnosis", "days_since_first_visit", "Retina_CS_um"])
        for number in range(20):
            baseline_um, slope_um_per_day = generator.gauss(400, 30), -(number % 2)
            for day in (0, 28, 84):
                thickness_um = round(generator.gauss(baseline_um + slope_um_per_day * day, 8))
                table.writerow([number, "OD", ("NPDR", "PDR")[number % 2], day, thickness_um])


def check_commands(runner: CommandRunner) -> None:
    home, octdr = runner.home, runner.run_octdr
    before = set(home.rglob("*"))
    print(report := octdr("doctor"))
    expect("installed application" in report, "doctor reports an installed application")
    [result] = json.loads(octdr("analyze", "exports/OD.dcm", "--json"))
    new_paths = set(home.rglob("*")) - before
    expect(
        not new_paths, "neither doctor nor analyze writes anything, such as a library's telemetry", new_paths
    )
    summary = Analyser().analyse(read_scan(home / "exports" / "OD.dcm")).measurements.summary
    central_um = result["thickness_um"]["Retina"]["CS"], summary.thickness_um[Layer.RETINA][Sector.CS]
    expect(abs(central_um[0] - central_um[1]) < 0.5, "its thickness is that of the source", central_um)
    expect("broken.dcm" in octdr("analyze", "broken.dcm", status=1), "an error names the file")
    octdr("analyze", "jpeg-ls.dcm")
    octdr("--help")
    octdr("segment", "bscan.png", "--axial-um", 3.9, "--lateral-um", 31.4, "--out", "segmented")
    octdr("score", "bscan.png")
    octdr("import", "exports")
    expect("Müller" in octdr("list"), "names keep their accents")
    octdr("report", 1, "--out", "report.pdf")
    expect((home / "report.pdf").read_bytes().startswith(b"%PDF"), "the report is a PDF")
    octdr("export", "--out", "table.csv")
    octdr("stats", "cohort.csv", "--out", "statistics")
    expect(
        {".csv", ".pdf", ".svg"} <= {file.suffix for file in home.glob("statistics/**/*")}, "it draws figures"
    )
    octdr("dicom", 1, "--out", "objects")
    octdr("nifti", 1, "--out", "nifti")
    octdr("analyze", "exports", "--table", "study.csv", "--workers", 2)
    octdr("backup", "backup")
    octdr("check")
    error_text = octdr("train", "segmentation", "exports", "--out", "run", status=1)
    expect(
        "installed application" in error_text,
        "the training error names the required installation",
        error_text,
    )


def check_longitudinal_statistics(runner: CommandRunner) -> None:
    """Only this analysis imports statsmodels and pandas."""
    runner.run_octdr("stats", "visits.csv", "--longitudinal", "--out", "change")
    rows = read_csv_rows(runner.home / "change" / "change_over_time.csv")
    expect(
        any(float(row["p_group_by_time"] or 1) < 0.001 for row in rows),
        "it finds the groups' difference",
        rows,
    )
    expect((runner.home / "change" / "change_over_time.pdf").is_file(), "it writes the summary")


def check_sharing(runner: CommandRunner) -> None:
    """Share the library that `check_commands` filled."""
    runner.run_octdr("share", "--out", "bundle", "--key", "key.csv")
    bundle = runner.home / "bundle"
    rows, scan_paths = read_csv_rows(bundle / "table.csv"), sorted(bundle.glob("scans/*.nii.gz"))
    expect(len(rows) == len(scan_paths) == 2, "the bundle has both scans", (rows, scan_paths))
    identifying_paths = [
        path for path in bundle.rglob("*") if path.is_file() and "Müller".encode() in path.read_bytes()
    ]
    expect(not identifying_paths, "it does not name the patient", identifying_paths)
    [result] = json.loads(runner.run_octdr("analyze", scan_paths[0], "--json"))
    [row] = [row for row in rows if row["eye"] == result["eye"]]
    central_um = result["thickness_um"]["Retina"]["CS"], float(row["Retina_CS_um"])
    expect(abs(central_um[0] - central_um[1]) < 0.5, "a shared scan gives the table's thickness", central_um)


def read_csv_rows(path: Path) -> list[dict[str, str]]:
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def check_pacs(runner: CommandRunner) -> None:
    """Send a scan by C-STORE over the loopback interface, as an instrument would."""
    with socket.create_server((_LOOPBACK, 0)) as probe:
        port = probe.getsockname()[1]
    library = "--library", "received"
    runner.run_octdr("pacs", "sender", "CIRRUS", _LOOPBACK, *library)
    runner.run_octdr("pacs", "configure", "--title", "OCTDR", "--receive", "--port", port, *library)
    scan, instrument = dcmread(runner.home / "exports" / "OD.dcm"), AE("CIRRUS")
    instrument.add_requested_context(scan.SOPClassUID, scan.file_meta.TransferSyntaxUID)
    server, status = runner.start(runner.program, "pacs", "serve", *library), None
    deadline = time.monotonic() + _TIMEOUT_S
    try:
        while status is None and server.poll() is None and time.monotonic() < deadline:
            time.sleep(1)
            if (association := instrument.associate(_LOOPBACK, port, ae_title="OCTDR")).is_established:
                status = association.send_c_store(scan).get("Status", -1)
                association.release()
    finally:
        server.terminate()
    expect(status == 0, "it receives a scan by C-STORE", server.communicate(timeout=_TIMEOUT_S))


def check_window(runner: CommandRunner, screenshot: Path) -> None:
    window = runner.start(runner.program.with_stem("octdr-window"), "demo")
    deadline = time.monotonic() + _TIMEOUT_S
    try:
        results: list[Path] = []
        while len(results) < 2 and window.poll() is None and time.monotonic() < deadline:
            time.sleep(1)
            results = list(runner.home.glob("octdr-demo-*/library/files/*/*.npz"))
        ImageGrab.grab().save(screenshot)
        alive = window.poll() is None
    finally:
        window.terminate()
    _, err = window.communicate(timeout=_TIMEOUT_S)
    # On Windows, `terminate` kills the process.
    closed = window.returncode == 0 or sys.platform == "win32"
    passed = alive and len(results) >= 2 and closed and "Error" not in err
    expect(passed, f"the window analyses the demo and closes; see {screenshot}", err)


def main() -> None:
    parser = argparse.ArgumentParser("python -m installer.smoke_test", description=__doc__)
    parser.add_argument("program", type=Path, help="the installed octdr or octdr.exe")
    parser.add_argument("--screenshot", type=Path, default=Path("build/window.png"))
    parser.add_argument("--home", type=Path, help="an empty working directory, which is kept")
    parser.add_argument(
        "--through", help="the path of a script that runs the program given after it, in a sandbox"
    )
    options = parser.parse_args()
    options.screenshot.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(ignore_cleanup_errors=True) as temporary_directory:
        prefix = [options.through] if options.through else []
        runner = CommandRunner(
            options.program.resolve(), (options.home or Path(temporary_directory)).resolve(), prefix
        )
        write_inputs(runner.home)
        check_commands(runner)
        check_longitudinal_statistics(runner)
        check_sharing(runner)
        check_pacs(runner)
        check_window(runner, options.screenshot)


if __name__ == "__main__":
    main()
