"""Resolve ambiguous dates in file names: `3-4-2024` may be 3 April or 4 March."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from octdr_desktop.domain import AcquisitionTime, Scan
from octdr_desktop.domain.parameters import Parameter
from octdr_desktop.library.ingestion.conflict_detection import get_max_acquisition_time
from octdr_desktop.library.library import Library
from octdr_desktop.readers import DateOrder
from octdr_desktop.readers.options import describe_date_order
from octdr_desktop.readers.registry import parse_name_time
from octdr_desktop.util.paths import RealPathCache


@dataclass(frozen=True)
class DateOrderQuestion:
    """A request for the user to choose the date order of one directory."""

    directory: Path
    """May be inside a zip archive. The answer is stored for this directory only."""
    example_path: Path
    acquired: AcquisitionTime
    """The two interpretations of the date in `example_path`."""


AskDateOrder = Callable[[DateOrderQuestion], DateOrder | None]
"""If it returns None, this and all remaining ambiguous scans of the import are held."""


def store_date_order(library: Library, directory: Path, order: DateOrder | None) -> None:
    """Store the user's answer for `directory`, or delete it if `order` is None."""
    library.settings.set_setting(_get_setting_name(directory.resolve()), order)


def _get_setting_name(real_directory: Path | str) -> str:
    # Hashed, because a directory name may identify a patient.
    return "date order " + hashlib.sha256(os.fsencode(real_directory)).hexdigest()


class DateOrderResolver:
    """Determines the date order of each directory of one import.

    Evidence and answers never apply across directories, because one tree may hold exports of several clinics.
    """

    def __init__(
        self,
        library: Library,
        files: Iterable[Path],
        given_order: DateOrder | None,
        ask_date_order: AskDateOrder | None,
    ) -> None:
        """`files` are absolute paths."""
        self._library, self._given_order, self._ask_date_order = library, given_order, ask_date_order
        self._evident_orders: dict[Path, set[DateOrder]] = defaultdict(set)
        """By directory, the orders of the file names that have only one valid interpretation."""
        self._answers: dict[Path, DateOrder] = {}
        for path in files:
            if (acquired := parse_name_time(path)) is None:
                continue
            evident_orders = self._evident_orders[path.parent]
            if len(acquired.candidates) == 1 and acquired.month_first != acquired.day_first:
                evident_orders.add(DateOrder.MONTH_FIRST if acquired.month_first else DateOrder.DAY_FIRST)
        real_paths = RealPathCache()
        for directory, evident_orders in self._evident_orders.items():
            stored_order = library.settings.get_setting(_get_setting_name(real_paths.resolve_path(directory)))
            if stored_order and (evident_orders | {given_order}) - {None, stored_order}:
                store_date_order(library, directory, None)
            elif stored_order:
                self._answers[directory] = DateOrder(stored_order)

    def prompt_if_ambiguous(self, path: Path, acquired: AcquisitionTime) -> None:
        """Ask the user for the date order of this file's directory, unless it can be inferred."""
        directory = path.parent
        is_ambiguous = (
            len(_list_possible_orders(acquired)) > 1
            and not self._given_order
            and len(self._evident_orders[directory]) != 1
        )
        if is_ambiguous and self._ask_date_order and directory not in self._answers:
            if answer := self._ask_date_order(DateOrderQuestion(directory, path, acquired)):
                self._answers[directory] = answer
                store_date_order(self._library, directory, answer)
            else:
                self._ask_date_order = None

    def resolve_scan_date(self, scan: Scan) -> Scan:
        """Return `scan` with its ambiguous date resolved if possible, and a note with the reason."""
        order, notes = self._choose_order(scan)
        acquired = order.resolve_time(scan.acquired) if order else scan.acquired
        return replace(scan, acquired=acquired, notes=(*scan.notes, *notes))

    def _choose_order(self, scan: Scan) -> tuple[DateOrder | None, tuple[str, ...]]:
        given_order, usage_notes = self._given_order, describe_date_order(self._given_order, scan.acquired)
        if len(scan.acquired.candidates) < 2:
            return None, usage_notes
        evident_orders = self._evident_orders[scan.source.parent]
        possible_orders = _list_possible_orders(scan.acquired)
        if given_order and len(evident_orders) == 1 and given_order not in evident_orders:
            return None, (
                f"{Parameter.DATE_ORDER} {given_order} was not used: "
                "other names in the directory contradict it.",
            )
        if given_order:
            return given_order, usage_notes
        if len(evident_orders) == 1:
            (order,), reason = evident_orders, "other file names in the same directory"
        elif answer := self._answers.get(scan.source.parent):
            order, reason = answer, "the user's answer for this directory"
        elif len(possible_orders) == 1:
            order, reason = possible_orders[0], "the other reading being in the future"
        else:
            return None, ()
        return order, (f"The date in the file name is ambiguous; {order} was inferred from {reason}.",)


def _list_possible_orders(acquired: AcquisitionTime) -> list[DateOrder]:
    """Return the orders under which an ambiguous date is not in the future."""
    if len(acquired.candidates) < 2:
        return []
    timestamps = {DateOrder.MONTH_FIRST: acquired.month_first, DateOrder.DAY_FIRST: acquired.day_first}
    return [
        order
        for order, timestamp in timestamps.items()
        if timestamp and timestamp <= get_max_acquisition_time()
    ]
