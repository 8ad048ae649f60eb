"""Parsing of `--groups A B C`, an option with a variable number of values."""

import re
from pathlib import Path
from typing import Any

from typer.core import TyperCommand

_OPTION = "--groups"
_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls", ".ods")


class GroupsCommand(TyperCommand):
    """Rewrites `--groups A B` as `--groups=A --groups=B`, since Typer's options have a fixed arity."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        expanded: list[str] = []
        group_count: int | None = None  # None outside the values of the option.
        for argument in args:
            if argument.partition("=")[0] == _OPTION:
                group_count = int("=" in argument)
                expanded.append(argument)
            elif group_count is not None and _is_group_name(argument, group_count):
                expanded += [_OPTION, argument] if group_count else [argument]
                group_count += 1
            else:
                group_count = None
                expanded.append(argument)
        return super().parse_args(ctx, expanded)


def _is_group_name(argument: str, preceding_count: int) -> bool:
    """The names end at the next option, or at the table, which may follow them."""
    if re.fullmatch(r"--\w.*|-h|--", argument):
        return False
    path = Path(argument)
    return not (
        (preceding_count and path.suffix.lower() in _TABLE_SUFFIXES)
        or (preceding_count >= 2 and path.is_file())
    )
