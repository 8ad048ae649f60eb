"""The unit of work of a batch: one scan, analysed in this process, in a worker process or on a cluster."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from octdr_desktop import __version__
from octdr_desktop.domain.errors import ModelError, OctdrError
from octdr_desktop.readers import ScanSource
from octdr_desktop.study.options import Options
from octdr_desktop.study.outputs import IMAGE_OMITTED_NOTE, ScanOutputFiles, build_json_record
from octdr_desktop.study.sharing.pseudonyms import ScanPseudonym, pseudonymise_models

if TYPE_CHECKING:
    from octdr_desktop.pipeline import Analyser, Analysis

type TextFormatter = Callable[[str, Analysis], str]
"""Returns a text report, given the scan's label and its analysis."""


@dataclass(frozen=True)
class AnalysisTask:
    source: ScanSource
    options: Options
    versions: str
    """The versions of octdr and of the models in the process that started the batch."""
    output_files: ScanOutputFiles | None
    pseudonym: ScanPseudonym | None = None
    """If set, it replaces the identifiers before the analysis, so that no result or file can contain them."""


@dataclass(frozen=True)
class TaskResult:
    """Either `record` or `failure` is set. No pixels are included, so results are cheap to keep or send."""

    record: str | None = None
    """The scan's `JsonRecord`, serialized."""
    text_report: str | None = None
    failure: str | None = None
    """The cause and the remedy."""
    failure_path: Path | None = None


WORKER_LOST = TaskResult(
    failure="The worker ended while analysing this scan, most likely because it ran out of memory. "
    "Run the study again, with fewer workers or more memory."
)


def format_versions(analyser: Analyser) -> str:
    return f"octdr {__version__}, {analyser.model}, {analyser.dr_model.version}"


def run_task(task: AnalysisTask, analyser: Analyser, format_text: TextFormatter | None = None) -> TaskResult:
    """Load and analyse one scan, and write its output files. An `OctdrError` is returned as a failure."""
    try:
        scan, settings = task.source.load(), task.options.measurement_settings
        if task.pseudonym:
            from octdr_desktop.study.sharing.burned_in_text import is_annotated

            analysis = pseudonymise_models(analyser.analyse(task.pseudonym.apply(scan), settings))
            record = build_json_record(task.pseudonym.stem, None, analysis)
            if task.output_files and is_annotated(scan):
                record["notes"].append(IMAGE_OMITTED_NOTE)
        else:
            analysis = analyser.analyse(scan, settings)
            record = build_json_record(str(task.source.path), task.source.part, analysis)
        if task.output_files:
            task.output_files.write(analysis, record)
    except OctdrError as error:
        return TaskResult(failure=error.message, failure_path=error.path)
    text_report = format_text(task.source.label, analysis) if format_text else None
    return TaskResult(json.dumps(record, allow_nan=False), text_report)


def run_worker_task(task: AnalysisTask, thread_count: int | None) -> TaskResult:
    """Call `run_task` with this process's cached analyser, and return any exception as a failure.

    Raise only if every task would fail: if a model is missing, or the versions are not `task.versions`.
    """
    analyser = _load_analyser(task.options, task.versions, thread_count)
    try:
        return run_task(task, analyser)
    except Exception as error:  # noqa: BLE001 - One scan must not abort a batch of thousands.
        cause = f"The analysis failed ({type(error).__name__}: {error})"
        return TaskResult(failure=f"{cause}. Run the study again.")


@lru_cache(maxsize=1)
def _load_analyser(options: Options, expected_versions: str, thread_count: int | None) -> Analyser:
    analyser = options.create_analyser(thread_count)
    if (versions := format_versions(analyser)) != expected_versions:
        raise ModelError(
            f"A worker has {versions}, but the study was started with {expected_versions}",
            "Give every worker the same octdr, and the same model directories at the same paths",
        )
    return analyser
