"""One eye's scans over time, with changes of method and the rows of the trend table."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import pairwise

from octdr_desktop.domain import Pattern
from octdr_desktop.library import Library, ScanRow, Visit
from octdr_desktop.library.comparison_scans import (
    ScanComparison,
    ScanHistory,
    compare_summaries,
    list_treatments_since,
)
from octdr_desktop.library.eye_history import find_baseline
from octdr_desktop.measurement import TOTAL, ChangeDirection, LesionSpec, QualityVerdict, Summary
from octdr_desktop.measurement.progression import classify_acuity_change
from octdr_desktop.measurement.repeatability import PUBLISHED_REPEATABILITY, Repeatability
from octdr_desktop.presentation import labels
from octdr_desktop.presentation.formatting import format_date, format_datetime, format_number, format_volume
from octdr_desktop.presentation.record_labels import format_entered_acuity, join_labels
from octdr_desktop.presentation.repeatability import BEYOND_REPEATABILITY_MARK


@dataclass(frozen=True)
class TrendRow:
    scan: ScanRow
    since_previous: ScanComparison | None
    since_baseline: ScanComparison | None
    is_baseline: bool
    treatments: str
    notes: str
    summary: Summary
    acuity_text: str
    acuity_direction: ChangeDirection | None


@dataclass(frozen=True)
class EyeTimeSeries:
    """The cube scans of one eye. Line rasters are excluded: their values are not comparable with a cube's."""

    scans: tuple[ScanRow, ...] = ()
    """In chronological order."""
    visits: tuple[Visit, ...] = ()
    baseline: ScanRow | None = None
    previous_scans: Mapping[int, ScanRow | None] = field(default_factory=dict)
    """By `scan_id`, as are `summaries`."""
    summaries: Mapping[int, Summary] = field(default_factory=dict, compare=False)
    repeatability: Repeatability = PUBLISHED_REPEATABILITY

    @classmethod
    def load(cls, library: Library, row: ScanRow) -> EyeTimeSeries:
        """Load `row`'s eye. The baseline is the stored one, else the first scan with a valid CST."""
        history = ScanHistory.load(library, row.patient_key)
        scans = tuple(
            scan for scan in reversed(history.scans) if scan.eye is row.eye and scan.pattern is Pattern.CUBE
        )
        return cls(
            scans,
            tuple(library.visits.list_visits(row.patient_key)),
            find_baseline(library, history, row),
            {scan.scan_id: history.find_previous_scan(scan) for scan in scans},
            history.summaries,
            history.repeatability,
        )

    @property
    def method_changes(self) -> dict[int, str]:
        """By `scan_id`, a label for each scan whose instrument, model or method differs from the last."""
        changes = {}
        for preceding, scan in pairwise(self.scans):
            differences = {
                "instrument": preceding.instrument != scan.instrument,
                "model": preceding.model != scan.model,
                "thickness method": preceding.method is not scan.method,
            }
            if names := " and ".join(name for name, differs in differences.items() if differs):
                changes[scan.scan_id] = f"Other {names}"
        return changes

    def build_rows(self) -> list[TrendRow]:
        """Return the rows of the trend table, the latest scan first."""
        return [self._build_row(index) for index in reversed(range(len(self.scans)))]

    def _build_row(self, index: int) -> TrendRow:
        scan = self.scans[index]
        previous = self.previous_scans[scan.scan_id]
        changes = [self.compare_scans(scan, reference) for reference in (previous, self.baseline)]
        is_adjacent = index > 0 and self.scans[index - 1] == previous
        notes = join_labels(
            f"Previous scan: {format_datetime(previous.acquired)}" if previous and not is_adjacent else "",
            self.method_changes.get(scan.scan_id, ""),
            "" if scan.quality is QualityVerdict.GOOD else labels.format_quality(scan.quality),
            "Corrected" * scan.corrected,
            *dict.fromkeys(comparison.rejection_reason for comparison in changes if comparison),
        )
        findings = [
            visit.get_findings(scan.eye) for visit in self.visits if visit.day == scan.acquired.date()
        ]
        return TrendRow(
            scan,
            changes[0],
            changes[1],
            scan == self.baseline,
            format_treatments_since(self.visits, previous, scan),
            notes,
            self.summaries[scan.scan_id],
            format_entered_acuity(findings[0]) if findings else "",
            classify_acuity_change(previous.logmar if previous else None, scan.logmar),
        )

    def compare_scans(self, scan: ScanRow, reference: ScanRow | None) -> ScanComparison | None:
        """Return the change from `reference` to `scan`, or None unless `reference` is the earlier one."""
        if reference is None or reference.acquired >= scan.acquired:
            return None
        return compare_summaries(
            self.summaries[scan.scan_id], self.summaries[reference.scan_id], self.repeatability
        )


def format_treatments_since(visits: Iterable[Visit], previous: ScanRow | None, row: ScanRow) -> str:
    """Return text such as `aflibercept injection, 9 Jan 2023`; empty without a treatment in between."""
    return "; ".join(
        f"{treatment.detail} {treatment.kind}, {format_date(day)}".strip()
        for day, treatments in list_treatments_since(visits, previous, row)
        for treatment in treatments
    )


def format_cst_change(comparison: ScanComparison | None) -> str:
    """Return the signed change in µm, with a star if it exceeds the repeatability."""
    if comparison is None:
        return ""
    mark = BEYOND_REPEATABILITY_MARK * comparison.is_cst_beyond_repeatability
    return format_number(comparison.central_difference_um, signed=True) + mark


def format_lesion_total(row: TrendRow, lesion: LesionSpec) -> str:
    """Return the total, followed by any change since the previous scan: `412 (−88)`."""
    text = format_volume(row.summary.lesions[lesion.key][TOTAL])
    differences = row.since_previous.differences if row.since_previous else None
    change = differences.lesions[lesion.key][TOTAL] if differences else 0
    return f"{text} ({format_volume(change, signed=True)})" if abs(change) > 0 else text
