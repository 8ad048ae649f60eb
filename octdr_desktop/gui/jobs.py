"""Background jobs whose results are delivered on the GUI thread.

Call every `JobRunner` method from the GUI thread; all callbacks run there. A job's `function` runs on a
worker thread, so it must capture plain values and must not access widgets.
"""

import threading
import time
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from PySide6.QtCore import QCoreApplication, QEvent, QObject, Qt, Signal

from octdr_desktop.domain.errors import CancelledError

ErrorCallback = Callable[[Exception], object]

_READER_THREAD_COUNT = 4
_TIME_SLICE_S = 0.005

_thread_state = threading.local()


@dataclass(eq=False)
class _Job:
    channel: Hashable | None
    function: Callable[[], Any]
    on_result: Callable[[Any], object] | None
    on_error: ErrorCallback | None
    is_cancelled: bool = False
    result: Any = None
    error: Exception | None = None


def raise_if_cancelled(*_: object) -> None:
    """Raise `CancelledError` if the current job was cancelled. Usable as any progress callback."""
    job: _Job | None = getattr(_thread_state, "job", None)
    if job is not None and job.is_cancelled:
        raise CancelledError


class JobRunner(QObject):
    """Runs reads, which a later job on the same channel supersedes, and writes, which always complete."""

    failed = Signal(object)
    """An exception from a job without an `on_error` callback."""

    _job_finished = Signal(object)

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self._read_pool = ThreadPoolExecutor(_READER_THREAD_COUNT, "octdr-read")
        self._write_pool = ThreadPoolExecutor(1, "octdr-write")
        self._running_jobs: set[_Job] = set()
        self._queued_jobs: dict[Hashable, _Job] = {}
        self._result_available = threading.Event()
        self._is_closed = False
        self._job_finished.connect(self._dispatch_result, Qt.ConnectionType.QueuedConnection)

    def submit[T](
        self,
        channel: Hashable,
        function: Callable[[], T],
        on_result: Callable[[T], object],
        on_error: ErrorCallback | None = None,
    ) -> None:
        """Submit a read. Only the latest job on `channel` has its callback invoked.

        A channel runs one job at a time, so a burst of submissions runs at most two jobs.
        """
        if self._is_closed:
            return
        self.cancel(channel)
        job = _Job(channel, function, on_result, on_error)
        if self._is_running(channel):
            self._queued_jobs[channel] = job
        else:
            self._start_job(self._read_pool, job)

    def submit_write[T](
        self,
        function: Callable[[], T],
        on_result: Callable[[T], object] | None = None,
        on_error: ErrorCallback | None = None,
    ) -> None:
        """Submit a write. Writes run in order, and `shutdown` waits for them."""
        self._start_job(self._write_pool, _Job(None, function, on_result, on_error))

    def run_steps(self, channel: Hashable, steps: Iterator[object]) -> None:
        """Exhaust `steps` on the GUI thread, in time slices between which the event loop runs.

        Like a read, it is superseded by a later job on `channel`.
        """

        def run_time_slice(_: None) -> None:
            deadline = time.monotonic() + _TIME_SLICE_S
            for _step in steps:
                if time.monotonic() > deadline:
                    self.run_steps(channel, steps)
                    return

        self.submit(channel, lambda: None, run_time_slice)

    def cancel(self, channel: Hashable) -> None:
        """Cancel the jobs on `channel`; their callbacks are not invoked."""
        self._queued_jobs.pop(channel, None)
        for job in self._running_jobs:
            if job.channel == channel:
                job.is_cancelled = True

    def is_pending(self, channel: Hashable) -> bool:
        """Return whether a job on `channel` has yet to deliver its result."""
        return channel in self._queued_jobs or any(
            job.channel == channel and not job.is_cancelled for job in self._running_jobs
        )

    @property
    def is_idle(self) -> bool:
        return not self._running_jobs

    def wait_until_idle(self) -> None:
        """Block until all results are delivered, including those of jobs that callbacks submit."""
        self._dispatch_results_while(lambda: not self.is_idle)

    def wait_for_writes(self) -> None:
        """Block until every write has completed and its callback has run."""
        self.wait_for_channel(None)

    def wait_for_channel(self, channel: Hashable | None) -> None:
        """Block until the jobs on `channel` have delivered their results."""
        self._dispatch_results_while(lambda: self._is_running(channel))

    def shutdown(self) -> None:
        """Cancel the reads, finish the writes and join the threads."""
        self._is_closed = True
        self._queued_jobs.clear()
        for job in self._running_jobs:
            job.is_cancelled = job.channel is not None
        self.wait_until_idle()
        self._read_pool.shutdown()
        self._write_pool.shutdown()

    def _is_running(self, channel: Hashable | None) -> bool:
        return any(job.channel == channel for job in self._running_jobs)

    def _dispatch_results_while(self, is_busy: Callable[[], bool]) -> None:
        while is_busy():
            self._result_available.wait(0.05)
            self._result_available.clear()
            QCoreApplication.sendPostedEvents(self, QEvent.Type.MetaCall)

    def _start_job(self, pool: ThreadPoolExecutor, job: _Job) -> None:
        pool.submit(self._run_job, job)
        self._running_jobs.add(job)

    def _run_job(self, job: _Job) -> None:
        _thread_state.job = job
        try:
            raise_if_cancelled()
            job.result = job.function()
        except Exception as error:  # noqa: BLE001 - delivered to the GUI thread
            job.error = error
        finally:
            _thread_state.job = None
            self._job_finished.emit(job)
            self._result_available.set()

    def _dispatch_result(self, job: _Job) -> None:
        self._running_jobs.discard(job)
        if next_job := self._queued_jobs.pop(job.channel, None):
            self._start_job(self._read_pool, next_job)
        if job.is_cancelled:
            return
        if job.error is not None:
            (job.on_error or self.failed.emit)(job.error)
        elif job.on_result is not None:
            job.on_result(job.result)
