"""The batch loop of `octdr analyze`, with or without `--table`."""

from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from octdr_desktop.readers import DiscoveryResult, ScanSource, discover
from octdr_desktop.study.options import Options
from octdr_desktop.study.outputs import ScanOutputFiles
from octdr_desktop.study.sharing.pseudonyms import ScanPseudonym
from octdr_desktop.study.tasks import AnalysisTask, TaskResult, TextFormatter, format_versions, run_task
from octdr_desktop.util.files import make_private_directory

if TYPE_CHECKING:
    from octdr_desktop.pipeline import Analyser

type TaskResults = Generator[tuple[AnalysisTask, TaskResult]]
"""Completed tasks, in any order. Closing the generator cancels the remaining ones."""


@dataclass
class TaskFactory:
    """Creates the tasks of one batch, each with a distinct stem for its output files."""

    options: Options
    versions: str
    output_directory: Path | None
    includes_nifti: bool
    _used_stems: set[str] = field(default_factory=set)

    def create_task(self, source: ScanSource, pseudonym: ScanPseudonym | None = None) -> AnalysisTask:
        output_files = None
        if self.output_directory and pseudonym:
            output_files = ScanOutputFiles(
                self.output_directory, pseudonym.stem, self.includes_nifti, is_pseudonymous=True
            )
        elif self.output_directory:
            output_files = ScanOutputFiles.from_source(
                source, self.output_directory, self.includes_nifti, self._used_stems
            )
        return AnalysisTask(source, self.options, self.versions, output_files, pseudonym)

    def release_stem(self, task: AnalysisTask) -> None:
        """Let a later task use the stem of `task`, which wrote no files."""
        if task.output_files:
            self._used_stems.remove(task.output_files.stem.casefold())


def discover_exports(
    paths: list[Path],
    options: Options,
    report: Callable[[str], None],
    is_output: Callable[[Path], bool] = lambda path: False,
) -> DiscoveryResult:
    """Find the scans under `paths`, except octdr's own output, and report skipped and unreadable files."""
    discovery = discover(paths, options.read_options)
    sources = tuple(source for source in discovery.sources if not is_output(source.path))
    skipped, failed = (
        tuple(error for error in errors if not (error.path and is_output(error.path)))
        for errors in (discovery.skipped, discovery.failed)
    )
    for error in skipped:
        report(f"Skipped {error.path}: {error.cause}.")
    for error in failed:
        report(str(error))
    return DiscoveryResult(sources, skipped, failed)


def report_unused_gpu(analyser: Analyser, report: Callable[[str], None]) -> None:
    if analyser.segmenter.network.gpu_error:
        report("Running on the CPU. To use this computer's NVIDIA GPU, install the `cuda` extra.")


def run_batch(
    results: TaskResults,
    on_result: Callable[[str, AnalysisTask, TaskResult], None],
    total_count: int,
    completed_count: int = 0,
) -> dict[AnalysisTask, str]:
    """Pass each result to `on_result` with a progress label, `[3/7] SOURCE`, and return the failures.

    `completed_count` of the `total_count` tasks were completed by an earlier run.
    """
    failures = {}
    with closing(results):
        for number, (task, result) in enumerate(results, completed_count + 1):
            if result.failure:
                failures[task] = result.failure
            on_result(f"[{number}/{total_count}] {task.source.label}", task, result)
    return failures


def analyse_sequentially(
    paths: list[Path],
    options: Options,
    *,
    output_directory: Path | None,
    includes_nifti: bool,
    report: Callable[[str], None],
    on_success: Callable[[TaskResult], None],
    format_text: TextFormatter | None,
) -> int:
    """Run a batch in this process, in order, without a journal or a table. Return the number of failures."""
    discovery = discover_exports(paths, options, report)
    if output_directory:
        make_private_directory(output_directory)
    analyser = options.create_analyser()
    if discovery.sources:
        report_unused_gpu(analyser, report)
    factory = TaskFactory(options, format_versions(analyser), output_directory, includes_nifti)

    def handle_result(progress_label: str, task: AnalysisTask, result: TaskResult) -> None:
        if len(discovery.sources) > 1:
            report(progress_label)
        if result.failure:
            factory.release_stem(task)
            location = result.failure_path if result.failure_path and not task.source.part else None
            report(f"{location or task.source.label}: {result.failure}")
        else:
            on_success(result)

    tasks = map(factory.create_task, discovery.sources)
    results = ((task, run_task(task, analyser, format_text)) for task in tasks)
    return len(discovery.failed) + len(run_batch(results, handle_result, len(discovery.sources)))
