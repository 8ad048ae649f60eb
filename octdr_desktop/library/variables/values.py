"""Inference of a column's `VariableKind`, and conversion of its cells to stored values."""

import re
from collections.abc import Collection, Iterable
from datetime import date

from octdr_desktop.library.variables.definitions import VariableKind
from octdr_desktop.readers import DateOrder
from octdr_desktop.readers.tables import CellError, is_missing, parse_date, parse_number, tokenize
from octdr_desktop.readers.tables.values import normalize_digits

_MAX_CATEGORY_COUNT, _MAX_CATEGORY_LENGTH, _MAX_CATEGORY_WORDS = 50, 50, 6
_MIN_MEASUREMENT_COUNT = 5
"""A column with text and fewer distinct integers holds categories, such as the stages 1, 2, 3a and 3b."""
_DESIGN_WORDS = frozenset(
    ("arm", "group", "cohort", "allocation", "site", "centre", "center", "region", "ethnicity", "race")
)
_MAX_DESIGN_WORD_COUNT = 2
"""A longer heading, such as `distance to centre`, may be a measurement's."""
# Leading zeros, an international dialling prefix, or more digits than a float holds.
_CODE = re.compile(r"0\d+|\+\d{7,}|\d{16,}")
_MEASURED_VALUE = re.compile(r"-?\d+[.,]\d*[1-9]\d*|[<>≤≥]=? ?[\d.,]+|#[A-Z/0]+[!?]")
"""A fraction, a detection limit, or a spreadsheet's error value."""
_ESCAPED_FORMULA = re.compile(r"""(^|[,;])'(?=[\s"]*[-=+@\uff0b\uff0d\uff1d\uff20])""")
_DASHES = ("-", "–")


def has_design_heading(heading: str) -> bool:
    """Return whether `heading` ends in a word such as arm or site, whose numbers are codes."""
    words = [word for word in tokenize(heading) if word not in ("id", "no", "nr", "number", "code", "name")]
    return bool(words) and words[-1] in _DESIGN_WORDS and len(words) <= _MAX_DESIGN_WORD_COUNT


def clean_cells(cells: Iterable[str]) -> list[str]:
    """Collapse whitespace, undo the CSV writer's formula escape, and replace missing values with "".

    A dash is a value in a column that also has `+`.
    """
    texts = list(cells)
    cleaned = {text: _ESCAPED_FORMULA.sub(r"\1", " ".join(text.split())) for text in set(texts)}
    retained = _DASHES if "+" in cleaned.values() else ()
    values = {raw: "" if is_missing(text) and text not in retained else text for raw, text in cleaned.items()}
    return [values[text] for text in texts]


def is_free_text(text: str) -> bool:
    return len(text) > _MAX_CATEGORY_LENGTH or len(text.split()) > _MAX_CATEGORY_WORDS


def infer_kind(heading: str, cells: Collection[str]) -> VariableKind:
    """`cells` are from `clean_cells`. A few invalid cells, such as `>60`, do not change a column's kind."""
    texts = set(cells) - {""}
    numbers = set(filter(_is_number, texts))
    is_coded = any(_CODE.fullmatch(normalize_digits(text)) for text in numbers) or has_design_heading(heading)
    is_measured = len(numbers) >= _MIN_MEASUREMENT_COUNT or any(map(_MEASURED_VALUE.fullmatch, texts))
    if not is_coded and (numbers == texts or (is_measured and 2 * len(numbers) >= len(texts))):
        return VariableKind.NUMBER
    if 2 * sum(map(_is_date, texts - numbers)) > len(texts):
        return VariableKind.DATE
    has_many_values = len({text.casefold() for text in texts}) > _MAX_CATEGORY_COUNT
    is_text = not has_design_heading(heading) and (has_many_values or any(map(is_free_text, texts)))
    return VariableKind.TEXT if is_text else VariableKind.CATEGORY


def format_number_value(number: float) -> str:
    return f"{number:z.15g}"


class ValueParser:
    """Converts the cells of one variable. Categories that differ only in case get the first one's
    spelling.
    """

    def __init__(
        self,
        kind: VariableKind,
        categories: Iterable[str] = (),
        decimal_comma: bool = False,
        date_order: DateOrder | None = None,
    ) -> None:
        self._kind, self._decimal_comma, self._date_order = kind, decimal_comma, date_order
        self._categories = {_fold_category(category): category for category in categories}

    def parse_value(self, text: str) -> str:
        """Return the stored form of a non-empty cell, or raise `CellError`."""
        match self._kind:
            case VariableKind.NUMBER:
                return format_number_value(parse_number(text, self._decimal_comma))
            case VariableKind.DATE:
                return parse_date(text, self._date_order, date.today()).isoformat()
            case VariableKind.CATEGORY:
                return self._categories.setdefault(_fold_category(text), _strip_zero_decimals(text))
            case VariableKind.TEXT:
                return text


def _strip_zero_decimals(text: str) -> str:
    """pandas and SPSS write the code 1 as `1.0` or `1,00`."""
    return re.sub(r"^(\d+)[.,]00?$", r"\1", text)


def _fold_category(text: str) -> str:
    return _strip_zero_decimals(normalize_digits(text)).casefold()


def _is_number(text: str) -> bool:
    try:
        parse_number(text, "," in text)
    except CellError:
        return False
    return True


def _is_date(text: str) -> bool:
    for order in (DateOrder.DAY_FIRST, DateOrder.MONTH_FIRST):
        try:
            parse_date(text, order, date.today())
        except CellError:
            continue
        return True
    return False
