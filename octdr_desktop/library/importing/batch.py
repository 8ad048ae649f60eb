"""The handle that `Importer.add` returns."""

from collections.abc import Iterable
from pathlib import Path

from octdr_desktop.library.importing.queue_state import ImportItem, ImportQueueState
from octdr_desktop.util.paths import RootSet


class ImportBatch:
    """Tracks the queue items for the paths of one `Importer.add` call. Not thread-safe.

    A later item for the same scan supersedes the earlier one. The batch therefore follows a file that the
    user imports again with other options, and a held scan that the user resolves.
    """

    def __init__(self, state: ImportQueueState, paths: Iterable[Path]) -> None:
        self._state, self._roots = state, RootSet(paths)
        self._next_item_id = len(state.items)
        self._item_ids: list[int] = []
        self._matches: dict[tuple[Path, ...], frozenset[Path]] = {}

    def list_items(self) -> list[ImportItem]:
        """Return the current state of the latest item for each scan or file."""
        with self._state.condition:
            all_items = list(self._state.items)
        self._item_ids += [item.item_id for item in all_items[self._next_item_id :] if self.match_paths(item)]
        self._next_item_id = len(all_items)
        items = (all_items[item_id] for item_id in self._item_ids)
        return list({(item.paths, item.part): item for item in items}.values())

    def match_paths(self, item: ImportItem) -> frozenset[Path]:
        """Return the batch's paths that `item` reads: a file itself, or its directory or zip archive."""
        if item.paths not in self._matches:
            roots = (root for path in item.paths for root in self._roots.find_roots(path))
            self._matches[item.paths] = frozenset(roots)
        return self._matches[item.paths]
