"""One scan with the earlier scans and the visits that it is compared with."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from octdr_desktop.domain import Pattern
from octdr_desktop.library.comparison_scans import ScanComparison, ScanHistory, compare_summaries
from octdr_desktop.library.library import Library
from octdr_desktop.library.records import EyeFindings, ScanRow, Visit
from octdr_desktop.measurement import EyeCheck, Summary
from octdr_desktop.measurement.repeatability import Repeatability


@dataclass(frozen=True, eq=False)
class EyeHistory:
    row: ScanRow
    scan_history: ScanHistory
    visits: tuple[Visit, ...]
    """Oldest first."""
    baseline: ScanRow | None

    @classmethod
    def load(cls, library: Library, row: ScanRow) -> EyeHistory:
        """Load the current records of `row`'s patient, without pixels."""
        history = ScanHistory.load(library, row.patient_key)
        row = next((scan for scan in history.scans if scan.scan_id == row.scan_id), row)
        visits = tuple(library.visits.list_visits(row.patient_key))
        return cls(row, history, visits, find_baseline(library, history, row))

    @property
    def summaries(self) -> Mapping[int, Summary]:
        """By `scan_id`."""
        return self.scan_history.summaries

    @property
    def repeatability(self) -> Repeatability:
        return self.scan_history.repeatability

    @property
    def summary(self) -> Summary:
        return self.summaries[self.row.scan_id]

    @property
    def previous(self) -> ScanRow | None:
        return self.scan_history.find_previous_scan(self.row)

    @property
    def earlier_baseline(self) -> ScanRow | None:
        """The baseline, if it is from an earlier day."""
        is_earlier = self.baseline and self.baseline.acquired.date() < self.row.acquired.date()
        return self.baseline if is_earlier else None

    def get_findings(self, scan: ScanRow) -> EyeFindings:
        """Return the clinical data of that eye on the day of `scan`."""
        visits = (visit for visit in self.visits if visit.day == scan.acquired.date())
        return next((visit.get_findings(scan.eye) for visit in visits), EyeFindings())

    def compare_with(self, earlier: ScanRow, summary: Summary | None = None) -> ScanComparison:
        """Return this scan minus `earlier`. `summary` replaces this scan's stored result."""
        confounders = {
            "instruments": self.row.instrument != earlier.instrument,
            "segmentation models": self.row.model != earlier.model,
        }
        return replace(
            compare_summaries(summary or self.summary, self.summaries[earlier.scan_id], self.repeatability),
            confounders=tuple(name for name, differs in confounders.items() if differs),
        )


def find_baseline(library: Library, history: ScanHistory, row: ScanRow) -> ScanRow | None:
    """Return the stored baseline of `row`'s eye, else its first cube with a valid CST, else its first."""
    cubes = [scan for scan in reversed(history.scans) if scan.eye is row.eye and scan.pattern is Pattern.CUBE]
    stored_id = library.settings.get_setting(_get_baseline_setting_key(row))
    candidates = [scan for scan in cubes if str(scan.scan_id) == stored_id]
    candidates += [
        scan
        for scan in cubes
        if scan.central_um is not None
        and history.summaries[scan.scan_id].quality.eye_check is not EyeCheck.CONTRADICTS
    ]
    return next(iter(candidates or cubes), None)


def save_baseline(library: Library, row: ScanRow) -> None:
    """Store `row` as the baseline of its eye."""
    library.settings.set_setting(_get_baseline_setting_key(row), str(row.scan_id))


def _get_baseline_setting_key(row: ScanRow) -> str:
    return f"baseline {row.patient_key} {row.eye}"
