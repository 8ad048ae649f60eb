"""A progress bar with a Cancel button, for a job that reports its completed fraction."""

from dataclasses import dataclass

from PySide6.QtCore import QTimer, Signal
from PySide6.QtWidgets import QProgressBar, QWidget

from octdr_desktop.domain.errors import CancelledError
from octdr_desktop.gui.cohort.fields import create_tool_button
from octdr_desktop.gui.jobs import raise_if_cancelled
from octdr_desktop.gui.widgets.basic import PlainLabel, create_hbox, create_vbox

_POLL_INTERVAL_MS = 250


@dataclass
class JobProgress:
    """Shared by the worker thread, which reports, and the GUI thread, which polls and cancels."""

    fraction: float = 0
    is_cancelled: bool = False

    def report(self, fraction: float) -> None:
        raise_if_cancelled()
        if self.is_cancelled:
            raise CancelledError
        self.fraction = fraction


class ProgressRow(QWidget):
    """It appears at the first poll, so that a short job causes no flicker."""

    cancelled = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._progress = JobProgress()
        self._label, self.bar = PlainLabel(role="small"), QProgressBar(textVisible=False)
        self.cancel_button = create_tool_button("Cancel", "Cancel")
        self.cancel_button.clicked.connect(self._cancel)
        self.setLayout(create_hbox(create_vbox(self._label, self.bar, spacing=2), self.cancel_button))
        self._timer = QTimer(self, interval=_POLL_INTERVAL_MS)
        self._timer.timeout.connect(self._show_progress)
        self.hide()

    @property
    def is_running(self) -> bool:
        return self._timer.isActive()

    def start(self, text: str) -> JobProgress:
        """Return the object to which a new job reports."""
        self._progress = JobProgress()
        self._label.setText(text)
        self.bar.setValue(0)
        if not self.is_running:
            self._timer.start()
        return self._progress

    def stop(self) -> None:
        self._timer.stop()
        self.hide()

    def _show_progress(self) -> None:
        self.bar.setValue(round(100 * self._progress.fraction))
        self.show()

    def _cancel(self) -> None:
        self._progress.is_cancelled = True
        self.cancelled.emit()
