"""`ScanQuery`: the filters and the sort order of a scan list, and the translation of its filters to SQL."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from datetime import date
from enum import StrEnum
from typing import Any

from octdr_desktop.domain import Eye, Pattern, Sex
from octdr_desktop.domain.rounding import get_unrounded_range, get_volume_digits
from octdr_desktop.library.identity import tokenize_name
from octdr_desktop.library.records import Diagnosis
from octdr_desktop.library.variables.filters import VariableFilter
from octdr_desktop.measurement import QualityVerdict

ValueRange = tuple[float | None, float | None]
"""Inclusive minimum and maximum of the displayed value; None is unbounded. Unknown values never match."""


class SortKey(StrEnum):
    DATE = "date"
    NAME = "name"
    PATIENT_ID = "id"
    AGE = "age"
    EYE = "eye"
    DIAGNOSIS = "diagnosis"
    CENTRAL = "central"
    FLUID = "fluid"
    DR_SCORE = "dr-score"
    QUALITY = "quality"
    REVIEWED = "reviewed"


_MAX_SEARCH_WORDS = 20


@dataclass(frozen=True)
class ScanQuery:
    """Filters, combined with AND. The defaults select all scans, newest first. Unknown values sort last."""

    text: str = ""
    """Words of a patient's id, name or birth date, matched without case or accents."""
    patient_key: int | None = None
    scan_ids: Collection[int] | None = None
    eye: Eye | None = None
    sex: Sex | None = None
    pattern: Pattern | None = None
    diagnoses: Collection[Diagnosis | None] = ()
    """Matches any of these; None matches a scan without a diagnosis."""
    qualities: Collection[QualityVerdict] = ()
    since: date | None = None
    until: date | None = None
    """Inclusive, as is `since`."""
    age_years: ValueRange = (None, None)
    central_um: ValueRange = (None, None)
    fluid_nl: ValueRange = (None, None)
    dr_score: ValueRange = (None, None)
    reviewed: bool | None = None
    corrected: bool | None = None
    model: str | None = None
    sort: SortKey = SortKey.DATE
    descending: bool = True
    variable_filters: Collection[VariableFilter] = ()
    """From `library.variables.parse_filter`."""

    def build_where_clause(self) -> tuple[str, list[Any]]:
        """Return an SQL condition on the view `scan_rows`, and its parameters."""
        filters: list[tuple[str, Any]] = [
            (f"{name} = ?", getattr(self, name))
            for name in ("patient_key", "eye", "sex", "pattern", "reviewed", "corrected", "model")
        ]
        ranges = {
            "age_years": self.age_years,
            "central_um": get_unrounded_range(*self.central_um, lambda _: 0),
            "fluid_nl": get_unrounded_range(*self.fluid_nl, get_volume_digits),
            "dr_score": get_unrounded_range(*self.dr_score, lambda _: 2),
        }
        for name, limits in ranges.items():
            # `+` disables the column's index, which is slower than a table scan for all but narrow ranges.
            filters += zip((f"+{name} >= ?", f"+{name} <= ?"), limits, strict=True)
        in_json_array = "IN (SELECT value FROM json_each(?))"
        filters += [
            ("acquired >= ?", self.since and f"{self.since:%Y-%m-%d}"),
            ("acquired < ?", self.until and f"{self.until:%Y-%m-%d}T24"),
            (f"scan_id {in_json_array}", None if self.scan_ids is None else json.dumps(list(self.scan_ids))),
            (f"quality {in_json_array}", json.dumps(list(self.qualities)) if self.qualities else None),
            (
                f"coalesce(diagnosis, '') {in_json_array}",
                json.dumps([diagnosis or "" for diagnosis in self.diagnoses]) if self.diagnoses else None,
            ),
        ]
        conditions = [condition for condition, value in filters if value is not None]
        parameters = [value for _, value in filters if value is not None]
        for variable_filter in self.variable_filters:
            condition, operands = variable_filter.build_condition()
            conditions.append(condition)
            parameters += operands
        if self.text.strip():
            text_condition, phrases = build_text_condition(self.text)
            conditions.append(f"+patient_key IN (SELECT patient_key FROM patients WHERE {text_condition})")
            parameters += phrases
        return " AND ".join(conditions) or "1", parameters


ALL_SCANS = ScanQuery()


def build_text_condition(text: str) -> tuple[str, list[str]]:
    """Return an SQL condition on `patients`, and its parameters. A word such as `1960-03` is one phrase."""
    words = text.replace(",", " ").split()[:_MAX_SEARCH_WORDS]
    phrases = [" ".join(tokenize_name(word)) or word for word in words]
    return " AND ".join(["instr(search_text, ?)"] * len(phrases)) or "1", phrases
