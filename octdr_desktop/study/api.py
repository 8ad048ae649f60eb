"""`analyse` for one export, and `analyse_study` for a resumable batch that writes one table."""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from octdr_desktop.domain.errors import OctdrError
from octdr_desktop.readers import ScanSource, discover
from octdr_desktop.study.batch import TaskFactory, discover_exports, report_unused_gpu, run_batch
from octdr_desktop.study.nifti import NIFTI_SUFFIXES
from octdr_desktop.study.options import Options, make_absolute
from octdr_desktop.study.outputs import IMAGE_OMITTED_NOTE, JsonRecord, require_pseudonymous_directory
from octdr_desktop.study.tasks import AnalysisTask, TaskResult, format_versions
from octdr_desktop.util.files import make_private_directory
from octdr_desktop.util.text import format_count

if TYPE_CHECKING:
    from octdr_desktop.library.clinical import SheetOptions
    from octdr_desktop.pipeline import Analysis

_DEFAULT_OPTIONS = Options()
_OUTPUT_SUFFIXES = (".json", ".npz", "_overlay.png", "_thickness.png", *NIFTI_SUFFIXES)


@dataclass(frozen=True)
class Study:
    """The result of `analyse_study`."""

    table: Path
    analysed: int
    """The number of scans that this run analysed."""
    reused: int
    """The number of results that were taken from earlier runs."""
    failures: tuple[str, ...]
    """The export, cause and remedy of each failure. Each also has a row in the table."""
    unmatched_rows: tuple[int, ...] = ()
    """The numbers of the clinical sheet's rows that describe none of the scans."""


def analyse(export: Path | str, options: Options = _DEFAULT_OPTIONS) -> Analysis:
    """Segment, measure and score a file or directory that contains exactly one scan."""
    discovery = discover([make_absolute(export)], options.read_options)
    if discovery.failed:
        raise discovery.failed[0]
    if len(discovery.sources) != 1:
        cause = f"`export` must contain exactly one scan, got {len(discovery.sources)}"
        raise OctdrError(cause, "Specify the path of a single scan, or use `analyse_study`", Path(export))
    return options.create_analyser().analyse(discovery.sources[0].load(), options.measurement_settings)


def analyse_study(
    exports: Path | str | Iterable[Path | str],
    table: Path | str,
    options: Options = _DEFAULT_OPTIONS,
    *,
    out: Path | str | None = None,
    nifti: bool = False,
    key: Path | str | None = None,
    keep_labels: Collection[str] = (),
    clinical: Path | str | None = None,
    sheet_options: SheetOptions | None = None,
    skip_problems: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    report: Callable[[str], None] = lambda message: None,
    on_record: Callable[[JsonRecord], None] | None = None,
) -> Study:
    """Write a table with a row for every export. A later call analyses only new, changed or failed scans.

    `report` is called with progress messages. At the end, `on_record` is called with each scan's JSON
    record, in the order of the table. With `key`, the study's key file, those records and all files are
    pseudonymous; messages and `Study.failures` are not. `keep_labels` is then as in `BundleOptions`.

    `clinical` is a sheet that is joined to the table. By default, `sheet_options` keeps all of its columns. A
    problem in it raises `OctdrError` before any scan is analysed, unless `skip_problems` is true.
    """
    from octdr_desktop.study import cluster, processes
    from octdr_desktop.study.journal import make_fingerprinter, open_journal
    from octdr_desktop.study.sharing.batch_pseudonyms import BatchPseudonyms
    from octdr_desktop.study.sharing.key import describe_key
    from octdr_desktop.study.table import BatchRow, require_replaceable_table, write_table

    table_path = make_absolute(table)
    output_directory = make_absolute(out) if out else None
    paths = [make_absolute(path) for path in ([exports] if isinstance(exports, Path | str) else exports)]
    _validate_arguments(table_path, output_directory, nifti, workers, scheduler)
    key_path = make_absolute(key) if key else None
    if key_path:
        _validate_pseudonymous_output(key_path, table_path, output_directory)
    sheet_path = make_absolute(clinical) if clinical else None
    require_replaceable_table(table_path)
    analyser = options.create_analyser()
    factory = TaskFactory(options, format_versions(analyser), output_directory, nifti)
    worker_count = workers or processes.get_default_worker_count(analyser.device)
    if not scheduler:
        report_unused_gpu(analyser, report)
    del analyser  # Each worker loads its own.

    def is_output(path: Path) -> bool:
        return path in (key_path, sheet_path) or _is_output(table_path, output_directory, path)

    discovery = discover_exports(paths, options, report, is_output)
    _report_reader_notes(discovery.sources, report)
    # A mistyped path or an unmounted disk must not replace an earlier run's table with an empty one.
    if not discovery.sources and not any(error.path and error.path.is_file() for error in discovery.failed):
        raise OctdrError("No export was found, so no table was written", "Check the paths and the options")
    join = None
    if sheet_path:
        from octdr_desktop.study.sheet_join import SheetJoin

        join = SheetJoin(sheet_path, sheet_options, discovery.sources)
        for message in join.iter_messages(is_pseudonymous=bool(key_path)):
            report(message)
        if not skip_problems:
            join.require_no_problems()
    for directory in filter(None, (table_path.parent, output_directory)):
        make_private_directory(directory)

    pseudonyms = None
    if key_path:
        key_notice = describe_key(key_path)
        pseudonyms = BatchPseudonyms(key_path, discovery, join, keep_labels)
        for message in (key_notice, *pseudonyms.variables.describe_omissions()):
            report(message)
    discovery, pseudonym_key = (pseudonyms.discovery, pseudonyms.key) if pseudonyms else (discovery, None)
    get_pseudonym = pseudonyms.get_pseudonym if pseudonyms else lambda export: None

    # Opened after discovery, which opens every file: on POSIX, closing the journal's would release its lock.
    with open_journal(table_path, pseudonym_key.fingerprint if pseudonym_key else None) as journal:
        tasks = [factory.create_task(source, get_pseudonym(source)) for source in discovery.sources]
        compute_fingerprint = make_fingerprinter(discovery, is_output, pseudonym_key)
        fingerprints = {task: compute_fingerprint(task) for task in tasks}
        pending = [
            task for task in tasks if not _is_complete(task, journal.find_record(task, fingerprints[task]))
        ]
        if reused_count := len(tasks) - len(pending):
            report(f"An earlier run finished {reused_count:,} of {format_count(len(tasks), 'scan')}.")

        def store_result(progress_label: str, task: AnalysisTask, result: TaskResult) -> None:
            if result.record:
                journal.store_record(task, fingerprints[task], result.record)
            is_image_omitted = result.record and IMAGE_OMITTED_NOTE in json.loads(result.record)["notes"]
            message = IMAGE_OMITTED_NOTE if is_image_omitted else result.failure
            report(f"{progress_label}: {message}" if message else progress_label)

        if scheduler and pending:
            results = cluster.run_cluster_tasks(pending, scheduler, report)
        else:
            results = processes.run_local_tasks(pending, worker_count)
        failures = run_batch(results, store_result, len(tasks), reused_count)

        def iter_rows() -> Iterator[BatchRow]:
            for task in tasks:
                record = None if task in failures else journal.find_record(task, fingerprints[task])
                if record and on_record:
                    on_record(json.loads(record))
                yield BatchRow(task.source.path, task.source, record, failures.get(task), task.pseudonym)
            for failure in discovery.failed:
                yield BatchRow(failure.path, failure=failure.message, pseudonym=get_pseudonym(failure))

        try:
            write_table(table_path, iter_rows(), discovery.sources, journal, report, pseudonyms, join)
        except OSError as error:
            raise OctdrError(
                f"The table cannot be written ({error.strerror})",
                "Free some space, or close it in Excel, and run the study again; finished scans are kept",
                table_path,
            ) from error
    messages = [f"{task.source.label}: {failures[task]}" for task in tasks if task in failures]
    messages += map(str, discovery.failed)
    unmatched_rows = tuple(join.list_unmatched_rows() if join else ())
    return Study(table_path, len(pending) - len(failures), reused_count, tuple(messages), unmatched_rows)


def _validate_arguments(
    table_path: Path, output_directory: Path | None, nifti: bool, workers: int | None, scheduler: str | None
) -> None:
    if table_path.suffix.lower() != ".csv" or table_path.is_dir():
        raise OctdrError("The table is written as a CSV file", "Specify a name that ends in .csv", table_path)
    if nifti and not output_directory:
        raise OctdrError("`nifti` requires an output directory", "Specify `out` as well")
    if workers is not None and workers < 1:
        raise OctdrError(f"`workers` must be at least 1, got {workers}", "Omit it to use every core")
    if workers is not None and scheduler:
        raise OctdrError(
            "`workers` cannot be combined with `scheduler`", "Set the number of workers in the Dask cluster"
        )


def _validate_pseudonymous_output(key_path: Path, table_path: Path, output_directory: Path | None) -> None:
    from octdr_desktop.study.sharing.key import validate_key_path

    validate_key_path(key_path, output_directory)
    if _is_output(table_path.resolve(), None, key_path.resolve()):
        raise OctdrError(
            "The key is named like the table's files, and could be shared with them",
            "Choose another name",
            key_path,
        )
    if output_directory:
        require_pseudonymous_directory(output_directory)


def _is_output(table_path: Path, output_directory: Path | None, path: Path) -> bool:
    """Return whether this batch writes `path`. The table and `output_directory` may be among the exports."""
    if path == output_directory:
        return all(_is_output(table_path, output_directory, child) for child in path.iterdir())
    if path.parent == table_path.parent and path.name.startswith(f"{table_path.stem}."):
        return path.suffix.lower() in (".csv", ".db", ".db-journal")
    return path.parent == output_directory and path.name.endswith(_OUTPUT_SUFFIXES)


def _is_complete(task: AnalysisTask, stored_record: str | None) -> bool:
    if stored_record is None:
        return False
    return task.output_files is None or task.output_files.is_up_to_date(json.loads(stored_record))


def _report_reader_notes(sources: Sequence[ScanSource], report: Callable[[str], None]) -> None:
    """Report each distinct note once, such as an unused option. The table has no column for notes."""
    labels_by_note = defaultdict(list)
    for source in sources:
        for note in source.notes:
            labels_by_note[note].append(source.label)
    for note, (label, *other_labels) in labels_by_note.items():
        report(f"{label} and {len(other_labels)} more: {note}" if other_labels else f"{label}: {note}")
