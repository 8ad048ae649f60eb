"""Spreads work that must run on the GUI thread over several iterations of the event loop."""

from collections.abc import Hashable, Iterator

from octdr_desktop.gui.jobs import JobRunner


def run_in_steps(jobs: JobRunner, channel: Hashable, steps: Iterator[None]) -> None:
    """Advance `steps` to each `yield`, and process events there. A later job on `channel` abandons them."""
    for _ in steps:
        jobs.submit(channel, lambda: None, lambda _: run_in_steps(jobs, channel, steps))
        return
