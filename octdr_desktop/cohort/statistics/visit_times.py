"""Recognises the columns that give a visit's time, and parses their cells into sortable numbers."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date
from enum import IntEnum
from functools import partial

import numpy as np

from octdr_desktop.cohort.statistics.scan_table import Strings
from octdr_desktop.domain.arrays import Floats
from octdr_desktop.library.clinical.column_mapping import ClinicalField, parse_heading
from octdr_desktop.readers import DateOrder
from octdr_desktop.readers.tables import CellError, infer_date_order, parse_date, tokenize

DAYS_COLUMN = "days_since_first_visit"


class TimeKind(IntEnum):
    """In order of precedence. Coarse units come first, so that calendar year, month and day sort too."""

    DAYS_SINCE_FIRST_VISIT = 0
    DATE = 1
    YEARS = 2
    MONTHS = 3
    WEEKS = 4
    DAYS = 5
    VISIT = 6


_EVENT = "(scan|visit|exam(ination)?|oct|imag(e|ing)|acq(uisition)?|session)"
_ORIGIN = (
    "((since|from|after|post|of)?(first(visit|scan)|baseline|bl|enroll?ment|randomi[sz]ation|followup))?"
)
_ELAPSED = f"(study|visit|scan|followup|fu|time|point|elapsed|in)*({{}})s?(no|number|elapsed)?{_ORIGIN}"
_HEADING_PATTERNS = {
    TimeKind.DAYS_SINCE_FIRST_VISIT: "dayssincefirstvisit",
    TimeKind.DATE: f"{_EVENT}?(date(time)?|timestamp|dt)((of)?{_EVENT})?|acquired(at|on)?",
    TimeKind.YEARS: _ELAPSED.format("year|yr"),
    TimeKind.MONTHS: _ELAPSED.format("month|mo"),
    TimeKind.WEEKS: _ELAPSED.format("week|wk"),
    TimeKind.DAYS: _ELAPSED.format("day"),
    TimeKind.VISIT: (
        "(study|redcap|followup|a)?(visite?|timepoint|session|event|followup)"
        f"(n|no|nr|num|number|name|label|code|id|index|order|seq|sequence)?|time{_ORIGIN}"
    ),
}
_NAMED_VISITS = {
    "screening": -math.inf,
    **dict.fromkeys(("baseline", "bl", "initial", "first", "pre", "preop", "pretreatment"), 0.0),
    **dict.fromkeys(("final", "last", "exit"), math.inf),
}
DAYS_PER_UNIT = {
    **dict.fromkeys(("d", "day", "days"), 1.0),
    **dict.fromkeys(("w", "wk", "wks", "week", "weeks"), 7.0),
    **dict.fromkeys(("m", "mo", "month", "months"), 365.25 / 12),
    **dict.fromkeys(("y", "yr", "yrs", "year", "years"), 365.25),
}
_COUNTER_WORDS = {"v", "visit", "st", "nd", "rd", "th"}
# A hyphen is a separator in `visit-2`, a sign in `day -7`, and ambiguous in `D-7`, which does not match.
_LABEL = re.compile(
    r"([a-z]*)(?:(?<=[a-z])(?<!d)(?<!day)-|[ _.#]*)((?:(?<![a-z])-)?\d+(?:[.,]\d+)?)[ _]?([a-z]*)"
)
_THOUSANDS = re.compile(r"(?<![\d.,])([1-9]\d?)[., '’](\d{3})(?![\d.,])")
_LABEL_FILLER = re.compile(r"_arm_\d+$|[ _]visit$")


def classify_time_heading(heading: str) -> TimeKind | None:
    key = "".join(tokenize(heading))
    for kind, pattern in _HEADING_PATTERNS.items():
        if re.fullmatch(pattern, key):
            return kind
    mapping = parse_heading(heading)
    return TimeKind.DATE if mapping and mapping.field is ClinicalField.VISIT_DATE else None


def parse_times(cells: Strings, kind: TimeKind) -> Floats:
    """Return `(interpretation, row)`, NaN where unparsable. Ambiguous dates are parsed in both day orders."""
    distinct, indices = np.unique(cells, return_inverse=True)
    texts = distinct.tolist()
    if kind in (TimeKind.DAYS_SINCE_FIRST_VISIT, TimeKind.DAYS):
        texts = _remove_thousands_separators(texts)
    interpretations = _parse_dates(texts) if kind is TimeKind.DATE else [_parse_labels(texts)]
    return np.array(interpretations, float)[:, indices]


def parse_elapsed_days(cells: Strings, unit_days: float | None) -> Floats:
    """Return NaN where unparsable. A bare number is in units of `unit_days`; with None it is a visit
    number.
    """
    distinct, indices = np.unique(cells, return_inverse=True)
    texts = _remove_thousands_separators(distinct.tolist()) if unit_days == 1 else distinct.tolist()
    factors = {None: 1.0, "days": 1.0, "": unit_days or math.nan}
    days = np.array([value * factors.get(scale, math.nan) for value, scale in map(_parse_label, texts)])
    return np.where(np.isfinite(days), days, np.nan)[indices]


def _remove_thousands_separators(texts: list[str]) -> list[str]:
    """`1,200` and `1.200` are 1200 days, unless another cell of the column has a fraction."""
    plain = [_THOUSANDS.sub(r"\1\2", text) for text in texts]
    return texts if any(re.search(r"\d[.,]\d", text) for text in plain) else plain


def _parse_dates(texts: list[str]) -> list[list[float]]:
    try:
        order = infer_date_order(texts, None)
    except CellError:  # The column mixes both orders.
        order = None
    parsers = [
        partial(parse_date, order=date_order, today=date.today())
        for date_order in ([order] if order else DateOrder)
    ]
    return [[_get_ordinal(parse, text) for text in texts] for parse in parsers]


def _get_ordinal(parse: Callable[[str], date], text: str) -> float:
    with suppress(CellError):
        return parse(text).toordinal()
    return math.nan


def _parse_labels(texts: list[str]) -> list[float]:
    """If the labels are on several scales (`V2` and `M3`), only the named visits and zero are comparable."""
    parsed = [_parse_label(text) for text in texts]
    is_mixed = len({scale for _, scale in parsed if scale is not None}) > 1
    return [math.nan if is_mixed and scale is not None else value for value, scale in parsed]


def _parse_label(text: str) -> tuple[float, str | None]:
    """Return the value and its scale; the scale is None if the value is the same on every scale."""
    label = _LABEL_FILLER.sub("", text.casefold())
    if not (match := _LABEL.fullmatch(label)) or (match[1] and match[3]):
        return _NAMED_VISITS.get("".join(tokenize(label)), math.nan), None
    number, unit = float(match[2].replace(",", ".")), match[1] or match[3]
    scale = "days" if unit in DAYS_PER_UNIT else "" if unit in _COUNTER_WORDS else unit
    return number * DAYS_PER_UNIT.get(unit, 1), scale if number else None
