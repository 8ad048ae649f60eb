"""Matching of the patient IDs in a sheet to the known patients."""

from collections.abc import Collection, Sequence

from octdr_desktop.library.clinical.options import SheetProblemError
from octdr_desktop.library.clinical.record_source import RecordSource
from octdr_desktop.library.identity import normalize_patient_id
from octdr_desktop.library.records import Patient


class PatientMatcher:
    """Matches IDs exactly if possible, and otherwise ignores case, leading zeros and a `P` prefix."""

    def __init__(self, source: RecordSource, sheet_ids: Collection[str]) -> None:
        self._source, self._sheet_ids = source, sheet_ids
        self._has_leading_zeros = any(
            sheet_id.isdigit() and sheet_id.startswith("0") for sheet_id in sheet_ids
        )

    def find_patient(self, sheet_id: str, row_numbers: Sequence[int]) -> Patient | None:
        """Return the matching patient or None. Raise `SheetProblemError` for an ambiguous or former ID."""
        candidates = self._source.list_similar_patients(sheet_id)
        exact_match = next((patient for patient in candidates if patient.patient_id == sheet_id), None)
        may_have_lost_zeros = sheet_id.isdigit() and not self._has_leading_zeros
        if exact_match and not may_have_lost_zeros:
            return exact_match
        if not candidates and sheet_id[0] in "Pp":  # Copied from the name of an `.img` file.
            candidates = self._source.list_similar_patients(sheet_id[1:])
        if not candidates:
            self._reject_former_id(sheet_id, row_numbers)
        # A patient whose exact ID also occurs in the sheet is a different person.
        candidates = [
            candidate
            for candidate in candidates
            if candidate is exact_match or candidate.patient_id not in self._sheet_ids
        ]
        if len(candidates) > 1:
            raise SheetProblemError(
                row_numbers,
                f"The ID {sheet_id} could be {' or '.join(candidate.patient_id for candidate in candidates)}",
                "Merge them if they are one person, or format the column as Text and type the IDs in full",
            )
        return candidates[0] if candidates else None

    def _reject_former_id(self, sheet_id: str, row_numbers: Sequence[int]) -> None:
        for patient, _ in self._source.list_aliases(sheet_id):
            current_id = patient.patient_id
            if normalize_patient_id(current_id) != normalize_patient_id(sheet_id):
                raise SheetProblemError(
                    row_numbers,
                    f"The ID {sheet_id} formerly belonged to patient {current_id}",
                    f"Write {current_id} if this is the same patient",
                )
