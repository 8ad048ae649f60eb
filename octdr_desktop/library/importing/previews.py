"""`ImportPreview`: the B-scans and provisional segmentations of a scan that is still being imported."""

from collections.abc import Callable

from octdr_desktop.domain import Scan, Segmentation
from octdr_desktop.domain.arrays import Pixels
from octdr_desktop.library.encoding import ScanLabel
from octdr_desktop.library.importing.queue_state import ImportItem
from octdr_desktop.readers import ScanSource


class ImportPreview:
    """The importer's threads add to it, and any thread may read it. It holds no measurement."""

    def __init__(self, item_id: int, scan: Scan | ScanSource, on_change: Callable[[], object]) -> None:
        """`on_change` is called after each addition, and may raise `CancelledError`."""
        self.item_id, self.geometry, self._on_change = item_id, scan.geometry, on_change
        self.label = ScanLabel(scan.identity, scan.eye, scan.acquired)
        """As in the export; the library has not checked it until `is_accepted`."""
        self.focus_bscan = scan.geometry.shape[0] // 2
        """The B-scan on screen, near which the reader decodes first."""
        self.is_accepted = False
        """Whether the scan is queued for analysis, being neither a duplicate nor held."""
        self.result: ImportItem | None = None
        """The item in its final stage; None until then."""
        self.bscans: list[Pixels | None] = [None] * scan.geometry.shape[0]
        self.segmentations: list[tuple[Segmentation, int] | None] = [None] * scan.geometry.shape[0]
        """By B-scan, the segmentation of its chunk and its index there."""

    def add_bscan(self, index: int, pixels: Pixels) -> None:
        self.bscans[index] = pixels
        self._on_change()

    def add_scan(self, scan: Scan) -> None:
        """Take the pixels and the label of `scan`, which must have `geometry`."""
        self.label, self.bscans = ScanLabel.from_scan(scan), list(scan.pixels)
        self._on_change()

    def add_segmentation(self, indices: range, segmentation: Segmentation) -> None:
        for chunk_index, index in enumerate(indices):
            self.segmentations[index] = segmentation, chunk_index
        self._on_change()
