"""Reads all recorded treatments, including those on days without a scan, and formats each eye's history."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date
from functools import lru_cache

from octdr_desktop.domain import Eye
from octdr_desktop.library import Library, Patient, Treatment, TreatmentKind
from octdr_desktop.library.clinical.treatment_updates import is_for_other_eye, is_recognised_treatment
from octdr_desktop.library.clinical.treatments import find_treatment_terms


@dataclass(frozen=True)
class TreatmentNames:
    """Names from octdr's vocabulary only: a treatment's detail is free text and could identify a person."""

    name: str | None
    brand: str | None
    is_understood: bool


@dataclass(frozen=True)
class TreatmentRecord:
    patient_key: int
    patient_id: str
    study_id: str
    eye: Eye
    day: date
    days_since_first_visit: int
    treatment: Treatment
    names: TreatmentNames


def read_treatments(library: Library) -> Iterator[TreatmentRecord]:
    """Yield all treatments, by patient and day."""
    for row in library.cohort.list_treatment_rows():
        patient_key, patient_id, study_id, eye_code, iso_date, treatments_json, elapsed_days = row
        eye, day = Eye(eye_code), date.fromisoformat(iso_date)
        for kind, detail in json.loads(treatments_json):
            treatment = Treatment(TreatmentKind(kind), detail)
            names = _get_names(treatment, eye)
            yield TreatmentRecord(patient_key, patient_id, study_id, eye, day, elapsed_days, treatment, names)


def make_treatment_record(
    patient: Patient, eye: Eye, day: date, elapsed_days: int, treatment: Treatment
) -> TreatmentRecord:
    names = _get_names(treatment, eye)
    return TreatmentRecord(
        patient.key, patient.patient_id, patient.study_id, eye, day, elapsed_days, treatment, names
    )


def format_histories(records: Iterable[TreatmentRecord]) -> dict[tuple[int, Eye], str]:
    """Return, by patient key and eye, text such as `day 2 injection aflibercept (Eylea) | day 37 laser`."""
    entries = defaultdict(list)
    for record in records:
        names = record.names
        parts = (
            f"day {record.days_since_first_visit}",
            record.treatment.kind,
            names.name,
            names.brand and f"({names.brand})",
        )
        entries[record.patient_key, record.eye].append(" ".join(filter(None, parts)))
    return {key: " | ".join(texts) for key, texts in entries.items()}


def parse_history(text: str) -> list[tuple[int, TreatmentKind]]:
    """Return the day and the kind of each entry of `format_histories`. Raise `ValueError` for other text."""
    entries = []
    for entry in filter(str.strip, text.casefold().split("|")):
        day, kind, *_ = entry.strip().removeprefix("day").split()
        entries.append((int(day), TreatmentKind(kind)))
    return entries


@lru_cache(maxsize=1024)
def _get_names(treatment: Treatment, eye: Eye) -> TreatmentNames:
    terms = find_treatment_terms(treatment)
    name = "+".join(dict.fromkeys(term.name for term in terms if term.name))
    brand = "+".join(dict.fromkeys(term.brand for term in terms if term.brand))
    drug_class = "anti-VEGF" if any(term.is_anti_vegf for term in terms) else None
    return TreatmentNames(
        name or drug_class,
        brand or None,
        is_recognised_treatment(treatment) and not is_for_other_eye(treatment, eye),
    )
