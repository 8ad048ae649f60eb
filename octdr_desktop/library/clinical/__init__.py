"""Import of clinical data from a spreadsheet: `preview_sheet` plans the changes, `apply_preview` commits
them.
"""

from octdr_desktop.library.clinical.acuity import AcuityScale
from octdr_desktop.library.clinical.column_mapping import IGNORE, ClinicalField, ColumnMapping
from octdr_desktop.library.clinical.column_selection import KeepRule
from octdr_desktop.library.clinical.options import (
    EyeRule,
    SheetOptions,
    SheetProblem,
    UndatedRule,
)
from octdr_desktop.library.clinical.planning import preview_sheet
from octdr_desktop.library.clinical.preview import FieldChange, SheetPreview, apply_preview

__all__ = [
    "IGNORE",
    "AcuityScale",
    "ClinicalField",
    "ColumnMapping",
    "EyeRule",
    "FieldChange",
    "KeepRule",
    "SheetOptions",
    "SheetPreview",
    "SheetProblem",
    "UndatedRule",
    "apply_preview",
    "preview_sheet",
]
