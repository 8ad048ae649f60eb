"""The two scans of the Compare view, with their comparison."""

from dataclasses import dataclass

from octdr_desktop.domain import Eye
from octdr_desktop.gui.viewer.open_scan import OpenScan
from octdr_desktop.library import Library
from octdr_desktop.library.comparison_scans import ScanComparison, ScanRelation, compare_analyses
from octdr_desktop.library.repeatability_setting import get_repeatability
from octdr_desktop.measurement import EtdrsGrid, Summary
from octdr_desktop.measurement.registration import create_common_grid
from octdr_desktop.measurement.repeatability import Repeatability
from octdr_desktop.presentation.map_images import MapImage, render_difference_image, render_map_image
from octdr_desktop.presentation.quantities import Quantity
from octdr_desktop.presentation.scan_comparison import ComparisonTable, load_comparison_table

PairMapImages = tuple[MapImage, MapImage, MapImage | None]
"""The maps of the open scan, of the other scan and of their difference."""


@dataclass(frozen=True, eq=False)
class ScanPair:
    """The open scan and another. Differences are the open scan minus the other, but OD minus OS."""

    scans: tuple[OpenScan, OpenScan]
    relation: ScanRelation
    comparison: ScanComparison
    table: ComparisonTable
    repeatability: Repeatability

    @classmethod
    def load(cls, library: Library, current: OpenScan, other: OpenScan, relation: ScanRelation) -> ScanPair:
        minuend, subtrahend = (other, current) if _is_reversed(current, relation) else (current, other)
        analyses = minuend.analysis, subtrahend.analysis
        repeatability = get_repeatability(library)
        comparison = compare_analyses(*analyses, relation, repeatability=repeatability)
        table = load_comparison_table(library, (minuend.row, subtrahend.row), analyses, comparison, relation)
        return cls((current, other), relation, comparison, table, repeatability)

    @property
    def summaries(self) -> tuple[Summary, Summary]:
        return self.scans[0].summary, self.scans[1].summary

    @property
    def is_reversed(self) -> bool:
        """Whether `comparison` is the other scan minus the open one."""
        return _is_reversed(self.scans[0], self.relation)

    @property
    def is_other_on_left(self) -> bool:
        """As in the PDF, the earlier visit and the right eye are on the left."""
        return self.relation is ScanRelation.VISIT or self.is_reversed

    @property
    def mirrored(self) -> bool:
        """Whether the other scan is displayed mirrored: only another patient's opposite eye is."""
        return self.relation is ScanRelation.MATCH and self.summaries[0].eye is not self.summaries[1].eye

    @property
    def difference_grid(self) -> EtdrsGrid:
        return create_common_grid(self.summaries[self.is_reversed].eye)

    def render_maps(self, quantity: Quantity) -> PairMapImages:
        current, reference = (render_map_image(scan.analysis, quantity) for scan in self.scans)
        return current, reference, render_difference_image(self.comparison, quantity, self.difference_grid)


def _is_reversed(current: OpenScan, relation: ScanRelation) -> bool:
    return relation is ScanRelation.FELLOW and current.row.eye is Eye.OS
