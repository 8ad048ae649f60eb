"""Reads the cells of a table's column `treatments`, as octdr exports them or as a user types them."""

from functools import lru_cache

from octdr_desktop.domain import Eye
from octdr_desktop.library import TreatmentKind
from octdr_desktop.library.clinical.treatments import parse_treatments


@lru_cache(maxsize=1024)
def parse_treatment_kinds(cell: str, eye: str) -> frozenset[TreatmentKind] | None:
    """Return the kinds that were given to `eye`, which may be empty; None if `cell` is not understood.

    A drug's name is an injection. `injection withheld` and `sham injection` are not understood.
    """
    words = [word.strip() for word in cell.casefold().split("+") if word.strip()]
    if all(word in TreatmentKind for word in words):
        return frozenset(map(TreatmentKind, words))
    treatments = parse_treatments(cell, None, (Eye(eye),) if eye else ())
    if treatments is None:
        return None
    return frozenset(given.treatment.kind for given in treatments if not eye or eye in (given.eyes or Eye))
