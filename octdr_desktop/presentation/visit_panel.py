"""The visit panel of Review and of the report: status, changes since two earlier visits, and injections."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

from octdr_desktop.domain import Layer, Sector, Sex
from octdr_desktop.library import EyeFindings, Library, ScanRow
from octdr_desktop.library.comparison_scans import ScanComparison
from octdr_desktop.library.eye_history import EyeHistory
from octdr_desktop.measurement import (
    INTRARETINAL_FLUID,
    SUBRETINAL_FLUID,
    TOTAL,
    ChangeDirection,
    Summary,
    assess_oedema,
)
from octdr_desktop.measurement.progression import (
    classify_acuity_change,
    combine_directions,
    compute_cst_change_percent,
    count_letters_gained,
)
from octdr_desktop.measurement.repeatability import PUBLISHED_REPEATABILITY, Repeatability
from octdr_desktop.presentation.formatting import WITHHELD, format_date, format_number, format_volume
from octdr_desktop.presentation.injections import InjectionSummary, summarize_injections
from octdr_desktop.presentation.record_labels import format_entered_acuity
from octdr_desktop.presentation.repeatability import BEYOND_REPEATABILITY_MARK
from octdr_desktop.presentation.status_styles import CHANGE_LABELS, OEDEMA_LABELS, OedemaFinding


class VisitMetric(StrEnum):
    """The panel's rows, in order. The value is the label."""

    CST = "CST (ILM–BM)"
    CENTRAL_IRF = "IRF, central 1 mm"
    TOTAL_IRF = "IRF, total"
    CENTRAL_SRF = "SRF, central 1 mm"
    TOTAL_SRF = "SRF, total"
    ACUITY = "Acuity"


_FLUID_METRICS = {
    VisitMetric.CENTRAL_IRF: (INTRARETINAL_FLUID, Sector.CS.value),
    VisitMetric.TOTAL_IRF: (INTRARETINAL_FLUID, TOTAL),
    VisitMetric.CENTRAL_SRF: (SUBRETINAL_FLUID, Sector.CS.value),
    VisitMetric.TOTAL_SRF: (SUBRETINAL_FLUID, TOTAL),
}


@dataclass(frozen=True)
class ChangeCell:
    text: str = WITHHELD
    direction: ChangeDirection | None = None
    """None if the change is unknown, and for fluid, which has no published limit."""


@dataclass(frozen=True)
class ChangeColumn:
    """The changes since one earlier scan."""

    title: str
    scan: ScanRow
    cells: Mapping[VisitMetric, ChangeCell]
    direction: ChangeDirection | None
    """Of CST and acuity together."""
    verdict: str
    """`direction` as a label, which names the measure if the other one disagrees or is unknown."""
    earlier_status: str
    """The label of that scan's oedema status."""
    notes: tuple[str, ...]
    """Why there is no change, or what else differs between the scans."""

    @property
    def date_text(self) -> str:
        return format_date(self.scan.acquired)


@dataclass(frozen=True)
class VisitPanel:
    oedema: OedemaFinding
    values: Mapping[VisitMetric, str]
    """With their units."""
    previous: ChangeColumn | None
    baseline: ChangeColumn | None
    """None unless the baseline is from an earlier day."""
    injections: InjectionSummary
    repeatability: Repeatability = PUBLISHED_REPEATABILITY

    @property
    def columns(self) -> list[ChangeColumn]:
        return [column for column in (self.previous, self.baseline) if column]

    @property
    def notes(self) -> list[str]:
        """Each column's notes, once."""
        titles_by_note: dict[str, list[str]] = {}
        for column in self.columns:
            for note in column.notes:
                titles_by_note.setdefault(note, []).append(column.title)
        return [
            note if len(titles) == len(self.columns) else f"{titles[0]}: {note[0].lower()}{note[1:]}"
            for note, titles in titles_by_note.items()
        ]


def load_visit_panel(library: Library, row: ScanRow) -> VisitPanel:
    """Build the panel of a stored scan. It reads no pixels, and any thread may call it."""
    return build_visit_panel(EyeHistory.load(library, row))


def build_visit_panel(history: EyeHistory, summary: Summary | None = None) -> VisitPanel:
    """`summary` replaces the stored result, as during a correction. This does not access the library."""
    row, summary = history.row, summary or history.summary
    previous, baseline = history.previous, history.earlier_baseline
    return VisitPanel(
        oedema=OedemaFinding.from_assessment(assess_oedema(summary, row.sex)),
        values=_format_values(summary, history.get_findings(row)),
        previous=previous and build_change_column("Since last visit", history, summary, previous),
        baseline=baseline and build_change_column("Since baseline", history, summary, baseline),
        injections=summarize_injections(history.visits, row.eye, row.acquired.date()),
        repeatability=history.repeatability,
    )


def build_single_scan_panel(summary: Summary, sex: Sex | None) -> VisitPanel:
    """Build the panel of a scan that is not in a library."""
    oedema = OedemaFinding.from_assessment(assess_oedema(summary, sex))
    return VisitPanel(oedema, _format_values(summary, EyeFindings()), None, None, InjectionSummary())


def _format_values(summary: Summary, findings: EyeFindings) -> dict[VisitMetric, str]:
    values = {VisitMetric.CST: format_number(_get_cst_um(summary), unit="µm")}
    for metric, (lesion, region) in _FLUID_METRICS.items():
        values[metric] = format_volume(summary.lesions[lesion.key][region], lesion.unit.symbol)
    return values | {VisitMetric.ACUITY: format_entered_acuity(findings) or WITHHELD}


def _get_cst_um(summary: Summary) -> float:
    return summary.thickness_um[Layer.RETINA][Sector.CS]


def build_change_column(title: str, history: EyeHistory, summary: Summary, earlier: ScanRow) -> ChangeColumn:
    earlier_summary = history.summaries[earlier.scan_id]
    comparison = history.compare_with(earlier, summary)
    cells = dict.fromkeys(VisitMetric, ChangeCell())
    if differences := comparison.differences:
        percent = compute_cst_change_percent(_get_cst_um(earlier_summary), _get_cst_um(summary))
        if math.isfinite(percent):
            change_text = format_number(comparison.central_difference_um, unit="µm", signed=True)
            mark = BEYOND_REPEATABILITY_MARK * comparison.is_cst_beyond_repeatability
            cells[VisitMetric.CST] = ChangeCell(
                f"{change_text} ({format_number(percent, signed=True)}%){mark}", comparison.cst_direction
            )
        for metric, (lesion, region) in _FLUID_METRICS.items():
            change = differences.lesions[lesion.key][region]
            cells[metric] = ChangeCell(format_volume(change, lesion.unit.symbol, signed=True))
    cells[VisitMetric.ACUITY] = acuity = _build_acuity_cell(
        history.get_findings(earlier), history.get_findings(history.row)
    )
    cst_direction = cells[VisitMetric.CST].direction
    return ChangeColumn(
        title,
        earlier,
        cells,
        combine_directions(cst_direction, acuity.direction),
        _format_verdict(cst_direction, acuity.direction),
        OEDEMA_LABELS[assess_oedema(earlier_summary, earlier.sex).status],
        _list_comparison_notes(comparison),
    )


def _build_acuity_cell(earlier: EyeFindings, current: EyeFindings) -> ChangeCell:
    if earlier.logmar is None or current.logmar is None:
        return ChangeCell()
    direction = classify_acuity_change(earlier.logmar, current.logmar)
    letters = count_letters_gained(earlier.logmar, current.logmar)
    if letters is None:
        return ChangeCell(f"was {format_entered_acuity(earlier)}", direction)
    unit = "letter" if abs(letters) == 1 else "letters"
    return ChangeCell(format_number(letters, unit=unit, signed=True), direction)


def _format_verdict(cst: ChangeDirection | None, acuity: ChangeDirection | None) -> str:
    if {cst, acuity} == {ChangeDirection.IMPROVED, ChangeDirection.WORSE}:
        return f"CST {cst}, acuity {acuity}"
    if cst is None and acuity:
        return f"Acuity {acuity}"
    return CHANGE_LABELS[combine_directions(cst, acuity)]


def _list_comparison_notes(comparison: ScanComparison) -> tuple[str, ...]:
    if comparison.rejection_reason:
        return (f"Thickness and fluid are not compared. {comparison.rejection_reason}",)
    notes = [f"The scans are from different {name}." for name in comparison.confounders]
    if comparison.are_grids_displaced:
        notes.append("The two grids lie differently on the fovea, so the change in CST is not rated.")
    elif comparison.grid_off_fovea:
        notes.append("A grid may not lie on the fovea.")
    return tuple(notes)
