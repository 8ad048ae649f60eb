"""Reads the days on which each eye was treated."""

from dataclasses import dataclass

import numpy as np

from octdr_desktop.cohort.export.treatments import parse_history
from octdr_desktop.cohort.statistics.scan_table import ScanTable, StatisticsError
from octdr_desktop.cohort.statistics.treatment_cells import parse_treatment_kinds
from octdr_desktop.cohort.statistics.visit_times import TimeKind, classify_time_heading
from octdr_desktop.domain.arrays import Floats, Integers
from octdr_desktop.library import TreatmentKind

_INJECTION_HEADINGS = ("injection", "injected")
_YES, _NO = {"1", "1.0", "yes", "y", "true"}, {"", "0", "0.0", "no", "n", "false"}


@dataclass(frozen=True)
class EyeTreatments:
    """Sorted days, on the scale of the scans' days."""

    all_days: tuple[float, ...] = ()
    injection_days: tuple[float, ...] = ()


@dataclass(frozen=True)
class TreatmentDays:
    eyes: tuple[EyeTreatments, ...]
    notices: tuple[str, ...] = ()


def read_treatment_days(
    scans: ScanTable, time_heading: str, days: Floats, eye_indices: Integers
) -> TreatmentDays:
    """Combine `treatment_history`, `treatments` and a yes/no column `injection`. A day counts once.

    A negative entry of `eye_indices` belongs to no eye.
    """
    events: list[set[tuple[float, bool]]] = [set() for _ in range(eye_indices.max(initial=-1) + 1)]
    rows = np.flatnonzero(eye_indices >= 0)
    has_history = classify_time_heading(time_heading) is TimeKind.DAYS_SINCE_FIRST_VISIT
    histories = scans.get_text_column("treatment_history").tolist()
    has_history &= any(histories)
    for (eye_index, history), row in {(eye_indices[row], histories[row]): row for row in rows}.items():
        try:
            entries = parse_history(history) if has_history else []
        except ValueError as error:
            raise StatisticsError(
                f"In {scans.row_labels[row]}, the treatment_history cannot be read",
                "Write it as 'day 0 injection | day 30 laser'",
                scans.path,
            ) from error
        events[eye_index].update((day, kind is TreatmentKind.INJECTION) for day, kind in entries)

    cells, lateralities = (scans.get_text_column(name).tolist() for name in ("treatments", "eye"))
    kinds_by_row = list(map(parse_treatment_kinds, cells, lateralities, strict=True))
    injection_flags = _read_injection_flags(scans)
    for row in rows[np.isfinite(days[rows])]:
        kinds = kinds_by_row[row] or frozenset()
        if kinds or injection_flags[row]:
            events[eye_indices[row]].add(
                (days[row], TreatmentKind.INJECTION in kinds or injection_flags[row])
            )

    notices = []
    if any(events) and not has_history:
        notices.append(
            "Only treatments on the day of a scan are known, because no treatment_history was read."
        )
    if unknown_cells := [cell for cell, kinds in zip(cells, kinds_by_row, strict=True) if kinds is None]:
        notices.append(
            "Cells of the column treatments that are not recognised as a given treatment are not counted: "
            f"{len(unknown_cells):,}."
        )
    eyes = (
        EyeTreatments(
            tuple(sorted({day for day, _ in eye_events})),
            tuple(sorted(day for day, is_injection in eye_events if is_injection)),
        )
        for eye_events in events
    )
    return TreatmentDays(tuple(eyes), tuple(notices))


def _read_injection_flags(scans: ScanTable) -> list[bool]:
    for name, variable in scans.variables.items():
        texts = [text.casefold() for text in variable.texts.tolist()]
        if name.casefold() in _INJECTION_HEADINGS and set(texts) <= _YES | _NO:
            return [text in _YES for text in texts]
    return [False] * len(scans)
