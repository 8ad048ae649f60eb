"""Own variables in pseudonymous output.

Identifying variables are omitted, as from `octdr export`. A category's labels become random codes too,
because no rule can tell the name of an arm from that of a site or a surgeon.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence

from octdr_desktop.cohort.export.variables import get_column_name, select_exported_variables
from octdr_desktop.domain.errors import OctdrError
from octdr_desktop.domain.parameters import Parameter
from octdr_desktop.library import Variable, VariableKind
from octdr_desktop.library.variables.filters import require_name
from octdr_desktop.library.variables.values import format_number_value
from octdr_desktop.readers.tables import tokenize
from octdr_desktop.study.sharing.key import PseudonymKey
from octdr_desktop.study.sharing.pseudonyms import top_code_age

_GENERIC_LABEL = re.compile(r"[a-z+-]|\d\d?|yes|no|true|false|none|unknown", re.IGNORECASE | re.ASCII)
_AGE_WORDS = frozenset(("age", "alter", "edad"))


class SharedVariables:
    """`keep_labels` and `omit_variables` are names of `all_variables`, as the user typed them."""

    def __init__(
        self,
        all_variables: Sequence[Variable],
        keep_labels: Collection[str] = (),
        omit_variables: Collection[str] = (),
    ) -> None:
        names = [variable.name for variable in all_variables]
        self._kept_names = {require_name(names, text) for text in keep_labels}
        omitted_names = {require_name(names, text) for text in omit_variables}
        shareable = select_exported_variables(all_variables, identities=False)
        self.variables = [variable for variable in shareable if variable.name not in omitted_names]
        self._identifying_names = [variable.name for variable in all_variables if variable not in shareable]
        self._coded_names: set[str] = set()
        if conflicting_names := self._kept_names.intersection(self._identifying_names):
            raise OctdrError(
                f"'{min(conflicting_names)}' could identify a person, so it is never shared",
                f"Remove it from {Parameter.KEEP_LABELS}, or mark the variable as shareable",
            )

    @property
    def keeps_labels(self) -> bool:
        """Whether a cell may be other than ASCII."""
        return bool(self._kept_names)

    def pseudonymise_values(
        self, values: Mapping[str, object], key: PseudonymKey, max_age_years: float
    ) -> dict[str, object]:
        """Return the cells of the variables. They and `values` are by column name."""
        cells: dict[str, object] = {}
        for variable in self.variables:
            name, column_name = variable.name, get_column_name(variable.name)
            value = str(values.get(column_name) or "") or None
            if value and variable.kind is VariableKind.NUMBER:
                if _AGE_WORDS.intersection(tokenize(name)):
                    age = top_code_age(float(value), max_age_years)
                    value = None if age is None else format_number_value(age)
            elif value and name not in self._kept_names and not _GENERIC_LABEL.fullmatch(value):
                value = key.assign_label(name, value)
                self._coded_names.add(name)
            cells[column_name] = value
        return cells

    def get_omissions(self) -> dict[str, object]:
        """For the recipient. The name of an omitted variable may itself identify a person."""
        return {
            "identifying_variable_count": len(self._identifying_names),
            "variables_with_coded_labels": sorted(self._coded_names),
        }

    def describe_omissions(self) -> Iterator[str]:
        """For the owner."""
        if self._identifying_names:
            yield f"Omitted because they could identify a person: {', '.join(self._identifying_names)}."
        if self._coded_names:
            yield (
                f"The labels of {', '.join(sorted(self._coded_names))} were replaced by codes, which the key "
                f"lists. If a variable's labels name no person or place, give it as {Parameter.KEEP_LABELS}."
            )
