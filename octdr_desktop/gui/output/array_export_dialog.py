"""The dialog that exports the selected scans, or the whole library, as NIfTI volumes and map arrays."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QCheckBox, QWidget

from octdr_desktop.domain.errors import OctdrError
from octdr_desktop.gui.jobs import raise_if_cancelled
from octdr_desktop.gui.widgets import messages
from octdr_desktop.gui.widgets.basic import PlainLabel
from octdr_desktop.gui.widgets.dialogs import FormDialog
from octdr_desktop.gui.widgets.file_dialogs import choose_new_directory
from octdr_desktop.gui.workspace import Workspace
from octdr_desktop.library import Library, ScanRow
from octdr_desktop.study.library_export import (
    PROGRESS_DIRECTORY_NAME,
    ArrayFormat,
    ScanExport,
    export_scans,
    format_export_summary,
)

_PROGRESS_INTERVAL_MS = 200
_MAX_LISTED_FAILURES = 8


@dataclass
class _ExportProgress:
    """Written by the worker thread and polled by the GUI thread."""

    total_count: int = 0
    results: list[ScanExport] = field(default_factory=list)


class ArrayExportDialog(FormDialog):
    def __init__(self, parent: QWidget, workspace: Workspace, scans: list[ScanRow]) -> None:
        subtitle = workspace.identities.describe_scans(scans)
        super().__init__(parent, workspace, "Export as NIfTI", subtitle, "Export…")
        self._parent, self._scan_ids = parent, [scan.scan_id for scan in scans]
        self._progress = _ExportProgress()
        self.format_boxes = {
            ArrayFormat.NIFTI: QCheckBox("NIfTI: the image, labels, surfaces and lesions"),
            ArrayFormat.MAPS: QCheckBox("Thickness and lesion maps, as NumPy arrays"),
        }
        self.format_boxes[ArrayFormat.NIFTI].setChecked(True)
        self.whole_library = QCheckBox("Export every scan in the library, not only the selection")
        self.whole_library.toggled.connect(
            lambda is_checked: self.subtitle.setText("The whole library" if is_checked else subtitle)
        )
        note = PlainLabel(
            "The files include any saved correction. They are named by scan_id, as in exported tables, and "
            "identify no patient. To resume or update an earlier export, choose its folder.",
            wrap=True,
        )
        self.progress_label = PlainLabel("", "muted")
        for widget in (*self.format_boxes.values(), self.whole_library, note, self.progress_label):
            self.body.addWidget(widget)
        self._timer = QTimer(self, interval=_PROGRESS_INTERVAL_MS)
        self._timer.timeout.connect(self._show_progress)
        self.finished.connect(self._timer.stop)
        self.accepted.connect(self._show_failures)

    def submit(self) -> None:
        formats = [array_format for array_format, box in self.format_boxes.items() if box.isChecked()]
        if not formats:
            raise OctdrError("No format is selected", "Select at least one")
        if directory := choose_new_directory(self, self.workspace, "Export as NIfTI into", formats[0]):
            scan_ids = None if self.whole_library.isChecked() else self._scan_ids
            self._progress = _ExportProgress()
            self._timer.start()
            self.submit_export(
                partial(_run_export, self.library, scan_ids, directory, formats, self._progress)
            )

    def _show_progress(self) -> None:
        if total_count := self._progress.total_count:
            self.progress_label.setText(f"{len(self._progress.results):,} of {total_count:,} scans")

    def _show_failures(self) -> None:
        failures = [
            f"Scan {result.scan_id}: {messages.format_error(result.error)}"
            for result in self._progress.results
            if result.error
        ]
        if failures:
            messages.show_information(
                self._parent,
                f"Not exported: {len(failures):,} of {self._progress.total_count:,} scans.",
                "\n".join(failures[:_MAX_LISTED_FAILURES]),
                "\n".join(failures[_MAX_LISTED_FAILURES:]),
            )


def _run_export(
    library: Library,
    scan_ids: list[int] | None,
    new_directory: Path,
    formats: list[ArrayFormat],
    progress: _ExportProgress,
) -> str:
    """Write into `new_directory`, or into its parent if that is an earlier export. `scan_ids` None is all."""
    is_resumed = (new_directory.parent / PROGRESS_DIRECTORY_NAME).is_dir()
    directory = new_directory.parent if is_resumed else new_directory
    if scan_ids is None:
        scan_ids = sorted(library.scans.search_ids())
    progress.total_count = len(scan_ids)
    for result in export_scans(library, scan_ids, directory, formats):
        progress.results.append(result)
        raise_if_cancelled()
    return format_export_summary(progress.results, directory.name)
