"""The features that read a library, through the window's library calls and through the command line.

python -m benchmarks.features [--scale 10] [--library DIR] [--only worklist watcher ...] [--no-commands]

The usual size is 50,000 scans, an eye with 12 visits and a watched directory of 5,000 files; `--scale`
multiplies all three. `--library` keeps the filled library for the next run; at `--scale 10` it takes 5 GB.
"""

import argparse
import tempfile
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from functools import cached_property
from pathlib import Path

from benchmarks.large_library import open_large_library, write_format_1_copy
from benchmarks.library import print_timing
from benchmarks.processes import time_octdr
from octdr_desktop.domain import Eye
from octdr_desktop.library import Diagnosis, EyeFindings, Library, ScanQuery
from octdr_desktop.library.importing import Importer
from octdr_desktop.library.oedema_queries import load_oedema_statuses
from octdr_desktop.library.records import Treatment, TreatmentKind
from octdr_desktop.library.review_queue import ReviewQueue
from octdr_desktop.library.variables.definitions import Variable, VariableKind, VariableLevel
from octdr_desktop.pacs.incoming.partial_scans import PartialScanReconciler
from octdr_desktop.pacs.incoming.watcher import DirectoryWatcher
from octdr_desktop.pacs.settings import WatcherSettings
from octdr_desktop.presentation.trend import EyeTimeSeries
from octdr_desktop.presentation.trend_chart import build_trend_chart
from octdr_desktop.presentation.visit_panel import load_visit_panel
from octdr_desktop.presentation.visit_strip import load_strip_visits
from octdr_desktop.reports.report import make_report
from octdr_desktop.study.library_export import export_scans
from tests.support.library_builder import ZOE, add_cohort_scan, save_findings

SCAN_COUNT, VISIT_COUNT, WATCHED_FILE_COUNT = 50_000, 12, 5000
_FILES_PER_DIRECTORY = 20
_PATIENT_ID, _DAY = "long history", date(2020, 6, 1)


@dataclass
class Context:
    library: Library
    scale: int
    work_directory: Path
    runs_commands: bool

    @cached_property
    def scan(self):
        """The latest scan of an eye with a long history of injections."""
        patient = self.library.patients.find_patient(_PATIENT_ID)
        treatments = (Treatment(TreatmentKind.INJECTION, "aflibercept"),)
        for index in range(0 if patient else VISIT_COUNT * self.scale):
            acquired = datetime(2024, 1, 8, 9) - timedelta(weeks=4 * index)
            findings = {"diagnosis": Diagnosis.NPDR, "logmar": 0.3, "treatments": treatments}
            add_cohort_scan(self.library, _PATIENT_ID, Eye.OD, acquired, **ZOE, **findings)
        return self.library.search(
            ScanQuery(patient_key=self.library.patients.find_patient(_PATIENT_ID).key)
        )[0]

    def time_command(self, label, *arguments):
        if self.runs_commands:
            seconds, peak_mb = time_octdr(*arguments, "--library", self.library.directory, repeats=1)
            print(f"{f'octdr {label}':52} {1000 * seconds:8.1f} ms {peak_mb:8.0f} MB", flush=True)


def time_lists(context):
    library = context.library
    print_timing(
        "oedema status of 100 rows", lambda: load_oedema_statuses(library, library.search(limit=100)), 3
    )
    context.time_command("list --limit 100 --sort central", "list", "--limit", 100, "--sort", "central")
    context.time_command("list, one year", "list", "--since", "2020-01-01", "--until", "2020-12-31")


def time_worklist(context):
    library, queue = context.library, ReviewQueue(context.library)
    one_day = ScanQuery(since=_DAY, until=_DAY)
    print_timing("worklist of one day", lambda: ReviewQueue(library).list_entries(one_day), 3)
    print_timing("whole worklist, first time", queue.list_entries, 1)
    scan_id = queue.list_entries()[0].scan_id
    print_timing("sign-off", lambda: library.sign_offs.sign_off_scan(scan_id), 1)
    print_timing("next scan of the whole worklist", lambda: queue.find_next_scan_id(scan_id), 1)
    print_timing("whole worklist, again", queue.list_entries, 1)
    library.sign_offs.withdraw_sign_off(scan_id)
    context.time_command("worklist, one day", "worklist", "--since", _DAY, "--until", _DAY)
    context.time_command("worklist --limit 100", "worklist", "--limit", 100)
    context.time_command("sign-off --withdraw", "sign-off", scan_id, "--withdraw")


def time_visits(context):
    library, scan = context.library, context.scan
    summary, day = library.analyses.get_summary(scan.scan_id), scan.acquired.date()
    findings = library.visits.get_visit(scan.patient_key, day).eyes.get(scan.eye, EyeFindings())
    edited = replace(findings, erm=not findings.erm)
    print_timing("save findings", lambda: save_findings(library, scan.patient_key, day, scan.eye, edited), 1)
    print_timing("visit panel", lambda: load_visit_panel(library, scan), 3)
    print_timing("strip of visits", lambda: load_strip_visits(library, scan, summary), 3)
    print_timing("trend", lambda: build_trend_chart(EyeTimeSeries.load(library, scan)), 3)
    print_timing("report", lambda: make_report(library, scan.scan_id), 3)
    print_timing("report with all pages", lambda: make_report(library, scan.scan_id, pages="all"), 1)
    context.time_command(
        "record", "record", _PATIENT_ID, "--eye", scan.eye, "--visit-date", day, "--dme", "CI"
    )
    context.time_command("patient show", "patient", "show", _PATIENT_ID)
    context.time_command("report", "report", scan.scan_id, "--out", context.work_directory / "report.pdf")


def time_reference(context):
    print_timing("build the normative reference", context.library.normative.build_reference, 1)
    print_timing("load it", context.library.normative.list_references, 3)
    context.time_command("reference percentiles", "reference", "percentiles", context.scan.scan_id)


def time_arrays(context):
    library, directory = context.library, context.work_directory / "arrays"
    scan_ids = library.scans.list_patient_scan_ids(context.scan.patient_key)
    print_timing("select the whole library for export", lambda: sorted(library.scans.search_ids()), 1)
    for label in (f"export the maps of {len(scan_ids)} small scans", "resume that export"):
        print_timing(label, lambda: list(export_scans(library, scan_ids, directory, ["maps"])), 1)
    context.time_command("maps, resumed", "maps", "--patient", _PATIENT_ID, "--out", directory)


def time_reanalysis(context):
    reanalysis = context.library.reanalysis
    print_timing("check for outdated results", reanalysis.has_outdated_results, 3)
    print_timing("list the outdated scans", lambda: reanalysis.list_outdated_scan_ids("another model"), 1)


def time_variables(context):
    """Every patient has a trial arm, and every visit a laboratory value."""
    library, variables = context.library, context.library.variables
    if not variables.list_variables():
        variables.add_variable(Variable("arm", VariableLevel.PATIENT, VariableKind.CATEGORY, False))
        variables.add_variable(Variable("eGFR", VariableLevel.VISIT, VariableKind.NUMBER, False))
        for rows_sql in (
            "SELECT patient_key, 1, '', '', char(65 + patient_key % 3) FROM patients",
            "SELECT patient_key, 2, '', day, 20 + visit_id * 7 % 100 FROM visits",
        ):
            library.db.execute(f"INSERT INTO variable_values {rows_sql}")
    for text in ("arm=A", "eGFR<60"):
        query = ScanQuery(variable_filters=[variables.parse_filter(text)])
        print_timing(f"{text}: every id", lambda query=query: library.scans.search_ids(query), 1)
    print_timing("the categories of a variable", lambda: variables.list_distinct_values("arm"), 1)
    context.time_command("list --where eGFR<60 --limit 100", "list", "--where", "eGFR<60", "--limit", 100)


def time_migration(context):
    directory = context.work_directory / "format 1"
    write_format_1_copy(context.library, directory)
    print_timing("migrate from format 1", lambda: Library.open(directory).close(), 1)


def time_watcher(context):
    """The files are recorded as processed, as after years of watching, without being imported."""
    root, file_count = context.work_directory / "watched", WATCHED_FILE_COUNT * context.scale
    for index in range(file_count):
        if index % _FILES_PER_DIRECTORY == 0:
            (directory := root / f"day {index}").mkdir(parents=True)
        (directory / f"{index}.txt").write_text("text")
    with Library.open(context.work_directory / "watching") as library, Importer(library) as importer:

        def create_watcher():
            return DirectoryWatcher(
                library, WatcherSettings(str(root)), importer, PartialScanReconciler(library)
            )

        fingerprints = map(create_watcher()._compute_fingerprint, root.glob("*/*"))
        with library.transaction():
            for fingerprint in fingerprints:
                library.settings.set_setting(f"pacs watched:{fingerprint}", "true")
        print_timing("start watching", create_watcher, 1)
        watcher = create_watcher()
        print_timing(f"poll {file_count} processed files", watcher.poll_directory, 3)
        assert watcher.pending_export_count == 0


PARTS = {
    "lists": time_lists,
    "worklist": time_worklist,
    "visits": time_visits,
    "reference": time_reference,
    "arrays": time_arrays,
    "reanalysis": time_reanalysis,
    "variables": time_variables,
    "watcher": time_watcher,
    "migration": time_migration,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--scale", type=int, default=1)
    parser.add_argument("--library", type=Path)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--no-commands", action="store_true", help="omit the command line")
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as work,
        open_large_library(
            arguments.library or Path(work, "library"), SCAN_COUNT * arguments.scale
        ) as library,
    ):
        context = Context(library, arguments.scale, Path(work), not arguments.no_commands)
        for name in arguments.only:
            PARTS[name](context)


if __name__ == "__main__":
    main()
