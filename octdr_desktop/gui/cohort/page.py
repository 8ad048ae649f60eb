"""The Cohort page. It reads no data and imports no statistics code until it is first shown."""

from collections.abc import Callable, Iterator
from datetime import date
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QScrollArea, QStackedWidget, QWidget

from octdr_desktop.domain.errors import CancelledError, OctdrError
from octdr_desktop.gui.cohort.options import CohortOptionsPanel
from octdr_desktop.gui.cohort.progress import ProgressRow
from octdr_desktop.gui.cohort.requests import AnalysisKind, AnalysisRequest, CohortSource
from octdr_desktop.gui.cohort.steps import run_in_steps
from octdr_desktop.gui.widgets import messages
from octdr_desktop.gui.widgets.basic import (
    Badge,
    Placeholder,
    create_action,
    create_action_button,
    create_button,
    create_hbox,
    create_vbox,
)
from octdr_desktop.gui.widgets.file_dialogs import build_file_name, choose_directory
from octdr_desktop.gui.workspace import Workspace
from octdr_desktop.library import Library
from octdr_desktop.reports.paper import Paper
from octdr_desktop.util.text import format_count

if TYPE_CHECKING:
    from octdr_desktop.cohort.statistics import ScanTable
    from octdr_desktop.gui.cohort.result_tabs import ResultTabs
    from octdr_desktop.gui.cohort.results import CohortResults
    from octdr_desktop.gui.cohort.scan_loading import CohortInput

_SIDEBAR_WIDTH_PX = 232


class CohortPage(QWidget):
    """Reading and filtering run on the channel `options`, and the analysis on the channel `self`."""

    open_requested = Signal(int)

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace, self._jobs = workspace, workspace.jobs
        self._input: CohortInput | None = None
        self.results: CohortResults | None = None
        """The displayed results; None if there are none for the current options."""
        self._is_busy = self._is_reading = False
        self._is_reload_pending = False
        """Whether the library changed while `_is_busy`."""
        self._is_cancelled = False
        """Whether the user cancelled the update. A change in the library then starts no new one."""
        self.save_action = create_action(self, "Save cohort statistics…", self._save_results)
        self.share_action = create_action(self, "Share scans…", self._open_share_dialog)
        self.options = CohortOptionsPanel(workspace)
        self.updating_badge = Badge(tone="warning")
        self.update_progress, self.save_progress = ProgressRow(), ProgressRow()
        self.restart_button = create_button("Start again", self._load_scans)
        self.placeholder, self._stack = Placeholder("", "", self.restart_button), QStackedWidget()
        sidebar_column = QWidget()
        sidebar_column.setFixedWidth(_SIDEBAR_WIDTH_PX)
        self.setLayout(create_hbox(sidebar_column, self._stack, margin=10, spacing=16))
        self._stack.addWidget(self.placeholder)
        self._show_placeholder("", "Reading…")
        self._is_laid_out = False
        self.options.source_changed.connect(self._on_source_changed)
        self.options.filter_changed.connect(self._on_filter_changed)
        self.options.design_changed.connect(self._on_design_changed)
        self.update_progress.cancelled.connect(self._cancel_update)
        workspace.library_changed.connect(self._on_library_changed)
        run_in_steps(self._jobs, self._stack, self._iter_layout_steps(sidebar_column))

    @cached_property
    def tabs(self) -> ResultTabs:
        from octdr_desktop.gui.cohort.result_tabs import ResultTabs

        tabs = ResultTabs(self._jobs)
        tabs.setCornerWidget(self.updating_badge)
        tabs.open_requested.connect(self.open_requested)
        return tabs

    def _iter_layout_steps(self, column: QWidget) -> Iterator[None]:
        """Qt restyles a widget's descendants whenever it gets a parent, so this works from the top down."""
        yield
        sidebar = QScrollArea(widgetResizable=True)
        sidebar.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        buttons = create_hbox(
            create_action_button("Save everything…", self.save_action, primary=True),
            create_action_button("Share…", self.share_action),
            spacing=4,
        )
        column.setLayout(create_vbox(sidebar, self.update_progress, self.save_progress, buttons))
        sidebar.show()
        yield
        sidebar.setWidget(self.options)
        yield from self.options.iter_layout_steps()
        self._stack.addWidget(self.tabs)
        yield
        self._is_laid_out = True
        if self.isVisible():
            self._load_scans()

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        if not event.spontaneous() and not self._is_cancelled:
            self._load_scans()

    def _on_library_changed(self) -> None:
        """A hidden page keeps its results, since opening a scan from a plot changes only the audit trail."""
        if self.options.get_source().table_path or self._is_cancelled or not self.isVisible():
            return
        if self._is_busy:  # Restarting after each scan of an import would never finish.
            self._is_reload_pending = True
        else:
            self._load_scans()

    def _on_source_changed(self) -> None:
        self._discard_results("", "Reading…")
        self._load_scans()

    def _on_filter_changed(self) -> None:
        if self._input is None or self._is_reading:
            self._on_source_changed()
            return
        self._jobs.cancel(self)
        self.results = None
        self._set_busy("Filtering…")
        job = partial(_filter_input, self._input, self.options.filter.get_conditions())
        self._jobs.submit(self.options, job, self._on_scans_loaded, self._on_load_failed)

    def _on_design_changed(self) -> None:
        if self._is_cancelled:
            self._load_scans()
        else:
            self._start_analysis()

    def _discard_results(self, title: str, text: str) -> None:
        self._input, self._is_reload_pending, self._is_reading = None, False, False
        self._jobs.cancel(self)
        self._jobs.cancel(self.options)
        self._show_placeholder(title, text)

    def _cancel_update(self) -> None:
        self._is_cancelled = True
        self._discard_results("Cancelled", "Change an option, or start again.")

    def _load_scans(self) -> None:
        if not self._is_laid_out:
            return
        if self._is_cancelled:
            self._is_cancelled = False
            self._show_placeholder("", "Reading…")
        self._is_reload_pending, self._is_reading = False, True
        source, conditions = self.options.get_source(), self.options.filter.get_conditions()
        job = partial(
            _read_input, self._workspace.library, source, conditions, self._input, self._set_busy("Reading…")
        )
        self._jobs.submit(self.options, job, self._on_scans_loaded, self._on_load_failed)

    def _on_scans_loaded(self, cohort_input: CohortInput) -> None:
        self._is_reading = False
        if cohort_input is self._input:
            self._finish_update()
        else:
            self._input = cohort_input
            self.options.populate_options(cohort_input.choices)
            self._start_analysis()

    def _on_load_failed(self, error: Exception) -> None:
        self.options.show_read_options()
        self._discard_results("The scans cannot be read", messages.format_error(error))

    def _start_analysis(self) -> None:
        if self._input is None:
            return
        self._jobs.cancel(self)
        scans, request = self._input.scans, self.options.get_request()
        if isinstance(scans, OctdrError):
            self._show_placeholder("The scans cannot be filtered", messages.format_error(scans))
        elif message := _describe_missing_groups(scans, request, self.options.groups.count()):
            self._show_placeholder(*message)
        else:
            if self._stack.currentWidget() is self.placeholder:
                self._show_placeholder("", "Analysing…")
            self.results = None
            job = partial(
                _compute_results,
                scans,
                request,
                self._get_source_library(scans),
                self._set_busy("Analysing…"),
            )
            self._jobs.submit(
                self,
                job,
                lambda results: run_in_steps(self._jobs, self, self._iter_display_steps(results)),
                lambda error: self._show_placeholder("No statistics", messages.format_error(error)),
            )

    def _iter_display_steps(self, results: CohortResults) -> Iterator[None]:
        yield from self.tabs.iter_display_steps(results)
        self._stack.setCurrentWidget(self.tabs)
        self.results = results
        self._finish_update()

    def _show_placeholder(self, title: str, text: str) -> None:
        self.results = None
        self.placeholder.set_message(title, text)
        self.restart_button.setVisible(self._is_cancelled)
        self._stack.setCurrentWidget(self.placeholder)
        self._finish_update()

    def _finish_update(self) -> None:
        if self._jobs.is_pending(self) or self._jobs.is_pending(self.options):
            return
        if self._is_reload_pending:
            self._load_scans()
        else:
            self._is_busy = False
            self.update_progress.stop()
            self._update_actions()

    def _set_busy(self, activity: str) -> Callable[[float], None]:
        """Mark the displayed results as possibly stale, and return the new job's progress callback."""
        self._is_busy = True
        self._update_actions()
        return self.update_progress.start(activity).report

    def _update_actions(self) -> None:
        self.updating_badge.set_message("UPDATING…" if self._is_busy else "")
        self.save_action.setEnabled(
            bool(self.results) and not (self._is_busy or self.save_progress.is_running)
        )
        self.share_action.setEnabled(not self._is_busy and bool(self._list_shareable_scans()))

    def _get_source_library(self, scans: ScanTable) -> Library | None:
        return None if scans.path else self._workspace.library

    def _list_shareable_scans(self) -> dict[str, ScanTable]:
        if (
            self._input is None
            or isinstance(scans := self._input.scans, OctdrError)
            or scans.path
            or not len(scans)
        ):
            return {}
        selections = {"Those in the analysis": self.results.included_scans} if self.results else {}
        return selections | {
            "All that meet the conditions" if self._input.conditions else "The whole library": scans
        }

    def _open_share_dialog(self) -> None:
        from octdr_desktop.gui.cohort.share_dialog import ShareDialog

        ShareDialog(self, self._workspace, self._list_shareable_scans()).open()

    def _save_results(self) -> None:
        results, workspace = self.results, self._workspace
        if results is None or not (
            parent_directory := choose_directory(self, workspace, "Save the statistics in")
        ):
            return
        output_directory = parent_directory / build_file_name(*results.name_parts, date.today(), suffix="")
        if output_directory.exists() and not messages.prompt_choice(
            self, f"Replace {output_directory.name}?", "The folder already exists.", "Replace"
        ):
            return
        paper = Paper.LETTER if workspace.settings.value("paper") == Paper.LETTER else Paper.A4
        library, progress = (
            self._get_source_library(results.included_scans),
            self.save_progress.start("Saving…"),
        )

        def write_files() -> list[Path]:
            workspace.library.files.require_external_path(output_directory)
            return results.save(output_directory, library, paper, progress=progress.report)

        self._update_actions()
        workspace.submit_write(write_files, self._on_save_finished, self._on_save_finished)

    def _on_save_finished(self, outcome: list[Path] | Exception) -> None:
        self.save_progress.stop()
        self._update_actions()
        if isinstance(outcome, CancelledError):
            self._workspace.status_message.emit("Nothing was saved.")
        elif isinstance(outcome, Exception):
            self._workspace.failed.emit(outcome)
        else:
            file_count = format_count(len(outcome), "file")
            self._workspace.status_message.emit(f"Saved {file_count} in {outcome[0].parent.name}.")


def _describe_missing_groups(
    scans: ScanTable, request: AnalysisRequest, available_count: int
) -> tuple[str, str] | None:
    """Return the placeholder's title and text if the analysis needs more groups than are selected."""
    if request.kind is AnalysisKind.LONGITUDINAL and not (request.pooled or request.groups):
        return "A group is needed", "Select at least one, or analyse all eyes as one group."
    if request.kind is not AnalysisKind.GROUPS or len(request.groups) >= 2:
        return None
    group_by = scans.grouped_by
    remedy = f"Record each eye's {group_by}, group by something else, or open a table."
    if scans.path or scans.filter_note:
        remedy = f"The scans have fewer than two values of {group_by}. Add them, or change the grouping."
    if group_by == "diagnosis" and not scans.filter_note:
        remedy += " An instrument's export has no diagnosis: import a clinical sheet to add it."
    return "Two groups are needed", remedy if available_count < 2 else "Select at least two."


# These three run on a worker, so that the GUI thread does not wait for the imports.


def _read_input(
    library: Library,
    source: CohortSource,
    conditions: tuple[str, ...],
    previous: CohortInput | None,
    progress: Callable[[float], None],
) -> CohortInput:
    from octdr_desktop.gui.cohort.scan_loading import read_input

    return read_input(library, source, conditions, previous, progress)


def _filter_input(previous: CohortInput, conditions: tuple[str, ...]) -> CohortInput:
    from octdr_desktop.gui.cohort.scan_loading import filter_input

    return filter_input(previous.unfiltered_scans, conditions)


def _compute_results(
    scans: ScanTable, request: AnalysisRequest, library: Library | None, progress: Callable[[float], None]
) -> CohortResults:
    from octdr_desktop.gui.cohort.analyses import compute_results

    return compute_results(scans, request, library, progress)
