"""Selection of the columns of a clinical sheet that are kept as own variables."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from octdr_desktop.domain import Eye
from octdr_desktop.domain.parameters import Parameter
from octdr_desktop.library.clinical.column_mapping import (
    EYE_WORDS,
    IDENTITY_FIELDS,
    IGNORE,
    ClinicalField,
    ColumnMapping,
    find_column,
    map_columns,
    parse_eye_label,
    parse_heading,
)
from octdr_desktop.library.clinical.options import SheetOptions
from octdr_desktop.library.variables.definitions import (
    VariableKind,
    VariableLevel,
    find_name,
    normalize_variable_name,
)
from octdr_desktop.readers.tables import Sheet, SheetColumn, SheetError, normalize_heading

_ROW_KEY_FIELDS = (*IDENTITY_FIELDS, ClinicalField.EYE, ClinicalField.VISIT_DATE)
"""A column that is kept retains such a meaning, because it assigns the row to a patient, eye or visit."""
_PRIVACY_WORDS = {"identifying": True, "shareable": False}
_EYE_IN_HEADING = re.compile(rf"(?i)(?<![^\s_.(\[-])({'|'.join(EYE_WORDS)})([ _]eye)?(?![^\s_.:)\]-])")
_UNAMBIGUOUS_EYE = re.compile(r"(?i)od|os|(right|left)[ _]eye")


@dataclass(frozen=True)
class KeepRule:
    """How a column is kept. None stands for a property that is inferred."""

    level: VariableLevel | None = None
    kind: VariableKind | None = None
    is_identifying: bool | None = None
    name: str | None = None

    @classmethod
    def from_text(cls, text: str) -> Self:
        """Parse a value of `SheetOptions.keep`, such as `visit number as eGFR`."""
        words, *name = re.split(r"(?i)(?:^|\s)as\s", text, maxsplit=1)
        properties: dict[str, Any] = {"name": name[0].strip() if name else None}
        for word in words.casefold().replace(",", " ").split():
            if word in VariableLevel:
                properties["level"] = VariableLevel(word)
            elif word in VariableKind:
                properties["kind"] = VariableKind(word)
            elif word in _PRIVACY_WORDS:
                properties["is_identifying"] = _PRIVACY_WORDS[word]
            else:
                choices = ", ".join((*VariableLevel, *VariableKind, *_PRIVACY_WORDS))
                raise SheetError(f"'{word}' does not describe a variable", f"Use {choices}, or 'as NAME'")
        return cls(**properties)

    def __str__(self) -> str:
        privacy = next((word for word, value in _PRIVACY_WORDS.items() if value is self.is_identifying), None)
        return " ".join(filter(None, (self.level, self.kind, privacy, self.name and f"as {self.name}")))


@dataclass(frozen=True)
class ColumnSelection:
    """The column of one variable, or its column for each eye."""

    name: str
    eyes_by_column: Mapping[SheetColumn, Eye | None]
    rule: KeepRule
    is_named: bool = False
    """Whether `SheetOptions.keep` names it."""


def select_columns(
    sheet: Sheet, options: SheetOptions, stored_names: Collection[str]
) -> tuple[dict[SheetColumn, ColumnMapping], list[ColumnSelection]]:
    """Return the columns of built-in fields, and those of own variables.

    A column that has the name of a stored variable is kept without being named in `options.keep`.
    """
    columns = [column for column in sheet.columns if any(row[column] for row in sheet.rows)]
    labels = _split_headings(sheet.columns)
    rules = {
        column: KeepRule.from_text(text)
        for heading, text in options.keep.items()
        for column in _find_named_columns(sheet, labels, heading)
    }
    named_columns = set(rules)
    overridden = {find_column(sheet, heading, Parameter.COLUMNS) for heading in options.columns}
    mappings = map_columns(
        sheet, options.columns, [c for c in rules if c not in overridden and not _is_row_key(c)]
    )
    for column in columns:
        if column in rules or column in overridden:
            continue
        stored_name = find_name(stored_names, labels[column][0])
        if stored_name and column in mappings and not _is_row_key(column):
            raise SheetError(
                f"The {column} could be the {mappings[column].field} or the own variable '{stored_name}'",
                f'Give {Parameter.KEEP} "{column.letter}", or {Parameter.COLUMNS} '
                f'"{column.letter}={mappings[column].field}"',
                sheet.path,
            )
        if stored_name or (options.keep_all and column not in mappings and normalize_heading(column.heading)):
            rules[column] = KeepRule()
    filled_rules = {column: rules[column] for column in columns if column in rules}
    return mappings, [
        replace(selection, is_named=not named_columns.isdisjoint(selection.eyes_by_column))
        for selection in _group_by_name(sheet, filled_rules, labels, stored_names)
    ]


def _is_row_key(column: SheetColumn) -> bool:
    mapping = parse_heading(column.heading)
    return mapping is not None and mapping.field in _ROW_KEY_FIELDS


def _split_headings(columns: Sequence[SheetColumn]) -> dict[SheetColumn, tuple[str, Eye | None]]:
    """Return each column's name and eye. A word such as `L` is an eye only if the fellow eye has a column."""
    labels: dict[SheetColumn, tuple[str, Eye | None]] = {}
    certain_columns = set()
    for column in columns:
        heading = f"{column.group} {column.heading}" if parse_eye_label(column.heading) else column.heading
        matches = list(_EYE_IN_HEADING.finditer(heading))
        name = re.sub(r"\(\s*\)|\[\s*\]", "", _EYE_IN_HEADING.sub("", heading)).strip(" _.:-")
        if len(matches) == 1 and normalize_heading(name):
            labels[column] = name, EYE_WORDS[matches[0][1].casefold()]
            if _UNAMBIGUOUS_EYE.fullmatch(matches[0][0]):
                certain_columns.add(column)
        else:
            labels[column] = column.heading, parse_eye_label(column.group)
    keys = {(normalize_heading(name), eye) for name, eye in labels.values()}
    return {
        column: (name, eye)
        if eye and (column in certain_columns or (normalize_heading(name), eye.fellow) in keys)
        else (column.heading, None)
        for column, (name, eye) in labels.items()
    }


def _find_named_columns(
    sheet: Sheet, labels: Mapping[SheetColumn, tuple[str, Eye | None]], heading: str
) -> list[SheetColumn]:
    """`IOP` names both `IOP OD` and `IOP OS`."""
    key = normalize_heading(heading)
    columns = [column for column, (name, eye) in labels.items() if eye and normalize_heading(name) == key]
    return columns or [find_column(sheet, heading, Parameter.KEEP)]


def _group_by_name(
    sheet: Sheet,
    rules: Mapping[SheetColumn, KeepRule],
    labels: Mapping[SheetColumn, tuple[str, Eye | None]],
    stored_names: Collection[str],
) -> list[ColumnSelection]:
    eyes_by_name: dict[str, dict[SheetColumn, Eye | None]] = defaultdict(dict)
    rules_by_name: dict[str, KeepRule] = {}
    for column, rule in rules.items():
        label, eye = labels[column]
        name = normalize_variable_name(rule.name or label)
        if not normalize_heading(name):
            remedy = f'Name it with {Parameter.KEEP} "{column.letter}=as NAME"'
            raise SheetError(f"The {column} has no name", remedy, sheet.path)
        name = find_name((*eyes_by_name, *stored_names), name) or name
        for other_column, other_eye in eyes_by_name[name].items():
            if eye is None or other_eye in (eye, None):
                raise SheetError(
                    f"Both {other_column} and {column} would be the variable '{name}'",
                    f'Rename one with {Parameter.KEEP} "{column.letter}=as NAME", or ignore it with '
                    f'{Parameter.COLUMNS} "{column.letter}={IGNORE}"',
                    sheet.path,
                )
        eyes_by_name[name][column] = eye
        if rules_by_name.get(name, KeepRule()) == KeepRule():
            rules_by_name[name] = replace(rule, name=None)
    return [ColumnSelection(name, eyes, rules_by_name[name]) for name, eyes in eyes_by_name.items()]
