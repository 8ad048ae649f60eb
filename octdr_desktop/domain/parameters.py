"""References to user-settable parameters in errors, notes and notices.

Core code interpolates a `Parameter` into a message, which writes its Python keyword in backticks. The
reference survives concatenation, storage and process boundaries. Each front end formats it on output:

- the Python API leaves it as it is;
- the command line and output files call `format_parameters_as_flags`;
- the window calls `gui.widgets.messages.format_parameters_as_labels`.
"""

import re
from collections.abc import Callable
from enum import Enum


class Parameter(Enum):
    """A parameter that messages can refer to. The value is its keyword in the Python API."""

    # Reading an export
    EYE = "eye"
    AXIAL_UM = "axial_um"
    LATERAL_UM = "lateral_um"
    BSCAN_UM = "bscan_um"
    OVERRIDE_SPACING = "override_spacing"
    ORDER = "order"
    DATE_ORDER = "date_order"
    # Reading a clinical sheet or a sector table
    ACUITY = "acuity"
    UNDATED = "undated"
    VISIT_DATE = "visit_date"
    WITHIN_DAYS = "within_days"
    ADD_PATIENTS = "add_patients"
    SKIP_PROBLEMS = "skip_problems"
    COLUMNS = "columns"
    KEEP = "keep"
    SHEET_EYE = "sheet_eye"
    SHEET_DATE_ORDER = "sheet_date_order"
    WORKSHEET = "worksheet"
    ENCODING = "encoding"
    # Pseudonymous output
    KEY = "key"
    CHECKED_IMAGES = "checked_images"
    KEEP_LABELS = "keep_labels"
    # Cohort statistics
    BY = "by"
    CATEGORICAL = "categorical"
    VISITS = "visits"
    TREND = "trend"
    CENTRAL_SUBFIELD = "central_subfield"
    TREATMENT_DAYS = "treatment_days"
    LAYERS = "layers"
    BASELINE = "baseline"
    BASELINE_DAYS = "baseline_days"
    WINDOWS = "windows"
    RESPONDERS = "responders"
    DRY_BELOW_UM = "dry_below_um"

    def __str__(self) -> str:
        return f"`{self.value}`"

    @property
    def flag(self) -> str:
        """The command-line option."""
        is_repeated = self in (
            Parameter.COLUMNS,
            Parameter.LAYERS,
            Parameter.RESPONDERS,
        )  # Once for each item.
        name = self.value.removesuffix("s") if is_repeated else self.value
        return f"--{name.replace('_', '-')}"


_REFERENCE = re.compile(f"`({'|'.join(parameter.value for parameter in Parameter)})`")


def list_parameters(message: str) -> list[Parameter]:
    """Return the parameters that `message` refers to, in order of appearance."""
    return [Parameter(keyword) for keyword in _REFERENCE.findall(message)]


def format_parameters(message: str, formatter: Callable[[Parameter], str]) -> str:
    """Replace each parameter reference in `message` with the text that `formatter` returns for it."""
    return _REFERENCE.sub(lambda match: formatter(Parameter(match[1])), message)


def format_parameters_as_flags(message: str) -> str:
    """Replace each parameter reference in `message` with its command-line option."""
    return format_parameters(message, lambda parameter: parameter.flag)
