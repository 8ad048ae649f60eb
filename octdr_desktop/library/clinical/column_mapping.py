"""Mapping of the columns of a clinical sheet to fields, with their laterality and unit."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from octdr_desktop.domain import Eye
from octdr_desktop.domain.parameters import Parameter
from octdr_desktop.library.clinical.treatment_terms import parse_heading_term
from octdr_desktop.library.records import TreatmentKind
from octdr_desktop.readers.tables import Sheet, SheetColumn, SheetError, tokenize
from octdr_desktop.readers.tables.values import NO_PATTERN, YES_PATTERN

IGNORE = "ignore"
_YES_OR_NO = re.compile(f"{YES_PATTERN}|{NO_PATTERN}", re.IGNORECASE)
_STATUS_HEADINGS = ("status", "treatment status", "procedure status", "outcome")
_GIVEN_STATUS = re.compile("(not )?(given|done|performed|administered)|cancell?ed|deferred|withheld", re.I)


class ClinicalField(StrEnum):
    """The fields that a column can hold. Each value is itself a recognised heading."""

    PATIENT_ID = "patient id"
    NAME = "name"
    FAMILY_NAME = "family name"
    GIVEN_NAME = "given name"
    BIRTH_DATE = "birth date"
    AGE = "age"
    SEX = "sex"
    AGE_AND_SEX = "age/sex"
    ONSET = "diabetes onset"
    AGE_AT_ONSET = "age at onset"
    DURATION = "diabetes duration"
    VISIT_DATE = "visit date"
    HBA1C = "HbA1c"
    EYE = "eye"
    DIAGNOSIS = "diagnosis"
    SEVERITY = "severity"
    DME = "DME"
    DRIL = "DRIL"
    ERM = "ERM"
    VMT = "VMT"
    LENS = "lens"
    ACUITY = "acuity"
    TREATMENT = "treatment"
    TREATMENT_GIVEN = "given"
    TREATMENT_DATE = "treatment date"
    TREATED_EYE = "treated eye"
    INJECTION = "injection"
    LASER = "laser"
    SURGERY = "surgery"
    PLAN = "plan"
    NOTES = "notes"


IDENTITY_FIELDS = (
    *(ClinicalField.PATIENT_ID, ClinicalField.NAME, ClinicalField.FAMILY_NAME, ClinicalField.GIVEN_NAME),
    ClinicalField.BIRTH_DATE,
)
TREATMENT_KINDS = {
    ClinicalField.TREATMENT: None,
    ClinicalField.TREATMENT_GIVEN: None,
    ClinicalField.INJECTION: TreatmentKind.INJECTION,
    ClinicalField.LASER: TreatmentKind.LASER,
    ClinicalField.SURGERY: TreatmentKind.SURGERY,
}
TREATMENT_QUALIFIERS = (ClinicalField.TREATMENT_DATE, ClinicalField.TREATED_EYE)
"""Fields that apply only to a row's treatments: of the kind `ColumnMapping.term`, or else all."""
PER_EYE_FIELDS = {
    ClinicalField.DIAGNOSIS,
    ClinicalField.SEVERITY,
    ClinicalField.DME,
    ClinicalField.DRIL,
    ClinicalField.ERM,
    ClinicalField.VMT,
    ClinicalField.LENS,
    ClinicalField.ACUITY,
    ClinicalField.PLAN,
    ClinicalField.NOTES,
    *TREATMENT_KINDS,
}

# Only whole headings match, so "doctor's name" and "near VA" do not. `>` separates priority tiers: a heading
# is used only if the sheet has none of an earlier tier.
_SYNONYMS = {
    ClinicalField.PATIENT_ID: (
        "patient id, patient no, patient number, patient code, patientenid, pat id, pt id, pid, mrn, mr "
        "no, mrd no, uhid, medical record no, medical record number, hospital id, hospital no, hospital "
        "number, chart no, chart number > id, subject id, subject, participant id, participant, "
        "id number > patient"
    ),
    ClinicalField.NAME: "name, patient name, full name, pt name",
    ClinicalField.FAMILY_NAME: "family name, last name, surname, patient last name, nachname",
    ClinicalField.GIVEN_NAME: "given name, given names, first name, forename, patient first name, vorname",
    ClinicalField.BIRTH_DATE: (
        "birth date, date birth, dob, d o b, born, birthday, birth, patient dob, patient birth date, "
        "geburtsdatum > yob"
    ),
    ClinicalField.AGE: "age, patient age, age visit, age scan, age exam",
    ClinicalField.SEX: "sex, patient sex, sex birth, geschlecht > gender, patient gender, m f",
    ClinicalField.AGE_AND_SEX: "age sex, age gender, sex age",
    ClinicalField.ONSET: (
        "diabetes onset, onset, onset diabetes, onset date, diabetes onset date, diabetes since, diabetic "
        "since, diabetes diagnosed, diabetes diagnosis, diabetes diagnosis date, date diabetes diagnosis, "
        "date diabetes onset"
    ),
    ClinicalField.AGE_AT_ONSET: "age onset, onset age, age diabetes onset, age diabetes diagnosis",
    ClinicalField.DURATION: (
        "diabetes duration, duration diabetes, with diabetes > duration, disease duration"
    ),
    ClinicalField.VISIT_DATE: (
        "visit date, date visit, exam date, date exam, examination date, date examination, clinic date, "
        "appointment date, encounter date, date seen > scan date, date scan, oct date, study date > date, "
        "datum"
    ),
    ClinicalField.HBA1C: (
        "hba1c, a1c, hgba1c, hemoglobin a1c, haemoglobin a1c, glycated hemoglobin, glycated haemoglobin"
    ),
    ClinicalField.EYE: "eye, laterality, side, study eye, eye side, auge",
    ClinicalField.DIAGNOSIS: (
        "dr, dr grade, dr stage, dr status, dr type, dr diagnosis, dr group, dr level, retinopathy, "
        "retinopathy grade, diabetic retinopathy > diagnosis, dx, diagnose > grade, stage, group "
        "> icd, icd 10, icd 10 cm, icd code, icd 10 code, diagnosis code"
    ),
    ClinicalField.SEVERITY: "severity, npdr severity, dr severity, npdr grade",
    ClinicalField.DME: (
        "dme, dmo, dme status, dme type, dme present, macular edema, macular oedema, diabetic macular edema, "
        "diabetic macular oedema, csme, csmo, ci dme, ci dmo, center involved dme, centre involved dme, "
        "center involving dme, centre involving dme, centre involving dmo"
    ),
    ClinicalField.DRIL: (
        "dril, dril present, disorganization retinal inner layers, disorganisation retinal inner layers"
    ),
    ClinicalField.ERM: "erm, erm present, epiretinal membrane, macular pucker",
    ClinicalField.VMT: "vmt, vmt present, vitreomacular traction",
    ClinicalField.LENS: "lens, lens status, phakic status > pseudophakic, pseudophakia, phakic",
    ClinicalField.PLAN: "plan, treatment plan, management plan, follow up plan",
    ClinicalField.ACUITY: (
        "bcva, cdva, best corrected va, best corrected visual acuity > va, acuity, visual acuity, vision, "
        "visus"
    ),
    ClinicalField.TREATMENT: "treatment, treatments, tx, therapy, procedure, drug, drug name, agent",
    ClinicalField.TREATMENT_GIVEN: "given, administered, performed, treatment given, injection status",
    ClinicalField.TREATED_EYE: (
        "treated eye, eye treated, treatment eye, procedure eye, injection eye, injected eye, eye injected, "
        "injection side, laser eye, surgery eye"
    ),
    ClinicalField.TREATMENT_DATE: (
        "treatment date, date treatment, procedure date, date procedure, date given, injection date, "
        "date injection, laser date, date laser, surgery date, date surgery"
    ),
    ClinicalField.NOTES: "notes, note, comment, comments, remark, remarks",
}
_FIELDS_BY_SYNONYM = {
    synonym.replace(" ", ""): (field, rank)
    for field, synonyms in _SYNONYMS.items()
    for rank, tier in enumerate(synonyms.split(">"))
    for synonym in tier.split(",")
}
EYE_WORDS = {
    **dict.fromkeys(("od", "r", "re", "rt", "right"), Eye.OD),
    **dict.fromkeys(("os", "l", "le", "lt", "left"), Eye.OS),
}
_UNITS = {
    **{unit: unit for unit in ("logmar", "decimal", "letters", "snellen", "icdr", "%", "mmol", "months")},
    **dict.fromkeys(("percent", "pct", "ngsp", "dcct"), "%"),
    **dict.fromkeys(("years", "year", "yrs", "yr", "y"), "years"),
    **{"ifcc": "mmol", "dec": "decimal", "mo": "months"},
}
_UNITS_BY_FIELD = {
    ClinicalField.ACUITY: {"logmar", "decimal", "letters", "snellen"},
    ClinicalField.HBA1C: {"%", "mmol"},
    ClinicalField.DURATION: {"years", "months"},
    **{field: {"icdr"} for field in (ClinicalField.DIAGNOSIS, ClinicalField.SEVERITY)},
    **{
        field: {"years"}
        for field in (
            ClinicalField.AGE,
            ClinicalField.AGE_AT_ONSET,
            ClinicalField.BIRTH_DATE,
            ClinicalField.ONSET,
        )
    },
}
_TERMS = {
    **{"csme": "CSME", "csmo": "CSME", "cidme": "CI-DME", "cidmo": "CI-DME"},
    **{name: "CI-DME" for name in _FIELDS_BY_SYNONYM if name.startswith(("centerinvolv", "centreinvolv"))},
    **{"pseudophakic": "pseudophakic", "pseudophakia": "pseudophakic", "phakic": "phakic"},
    **{name: kind.value for kind in TreatmentKind for name in (f"{kind}date", f"date{kind}", f"{kind}eye")},
    **dict.fromkeys(("injectedeye", "eyeinjected", "injectionside"), TreatmentKind.INJECTION.value),
}
_STOP_WORDS = {"of", "at", "in", "the", "s", "mol", "etdrs", "m", "f", "dd", "mm", "yy", "yyyy"}


@dataclass(frozen=True)
class ColumnMapping:
    """The field that a column holds, with the eye and unit that its heading names."""

    field: ClinicalField
    eye: Eye | None = None
    unit: str | None = None
    rank: int = 0
    """The priority tier of the heading. Of several columns for one field, the lowest rank is used."""
    term: str = ""
    """The treatment, kind of DME or lens status that the column is about, such as `Eylea`."""

    def __str__(self) -> str:
        unit = f"({self.unit or self.term})" if self.unit or self.term else None
        return " ".join(part for part in (self.field, self.eye, unit) if part)


def parse_heading(heading: str) -> ColumnMapping | None:
    """Return the mapping for a heading such as `BCVA RE (logMAR)`, or None if it is not recognised."""
    tokens = tokenize(re.sub(r"(?i)\by(es)?/no?\b|(?<=log)[ _](?=mar)", "", heading.replace("#", " no ")))
    if exact_match := _FIELDS_BY_SYNONYM.get("".join(tokens)):
        return ColumnMapping(exact_match[0], rank=exact_match[1], term=_TERMS.get("".join(tokens), ""))
    eyes = {EYE_WORDS[word] for word in tokens if word in EYE_WORDS}
    unit = next((_UNITS[word] for word in reversed(tokens) if word in _UNITS), None)
    if {"logmar", "decimal"} <= set(tokens) or {"%", "mmol"} <= set(tokens):
        unit = None
    ignored_tokens = {*EYE_WORDS, *_UNITS, *_STOP_WORDS, *(["eye"] if eyes else [])}
    name = "".join("diabetes" if word == "dm" else word for word in tokens if word not in ignored_tokens)
    if len(eyes) == 2:
        return None if name else ColumnMapping(ClinicalField.EYE)
    eye = next(iter(eyes), None)
    if not name and unit in _UNITS_BY_FIELD[ClinicalField.ACUITY]:
        name = "va"
    elif not name and unit == "icdr":
        name = "dr"
    elif name == "diabetes" and unit:
        name = "diabetesduration"
    field, rank = _FIELDS_BY_SYNONYM.get(name, (None, 0))
    term = _TERMS.get(name, "")
    if field is None and (
        treatment := parse_heading_term([word for word in tokens if word not in ignored_tokens])
    ):
        field, term = ClinicalField(treatment.kind), treatment.detail
    if (
        field is None
        or (eye and field not in PER_EYE_FIELDS)
        or (unit and unit not in _UNITS_BY_FIELD.get(field, ()))
    ):
        return None
    return ColumnMapping(field, eye, unit, rank, term)


def parse_eye_label(text: str) -> Eye | None:
    """Return the eye if `text` names one eye and nothing else, as `O.D.` and `Right eye (OD)` do."""
    eyes = {EYE_WORDS.get(word) for word in tokenize(text.replace(".", "")) if word != "eye"}
    return eyes.pop() if len(eyes) == 1 else None


def _map_headings(columns: Sequence[SheetColumn]) -> dict[SheetColumn, ColumnMapping | None]:
    mappings = {
        column: parse_heading(
            f"{column.group} {column.heading}" if parse_eye_label(column.heading) else column.heading
        )
        for column in columns
    }
    grouped = {
        column: replace(mapping, eye=eye)
        for column, mapping in mappings.items()
        if mapping
        and mapping.field in PER_EYE_FIELDS
        and not mapping.eye
        and (eye := parse_eye_label(column.group))
    }
    # The end of the last eye's column group is unmarked, so a column needs a counterpart for the other eye.
    eyes = {mapping.eye for mapping in grouped.values()}
    for column, mapping in grouped.items():
        if {sibling.eye for sibling in grouped.values() if sibling.field is mapping.field} == eyes:
            mappings[column] = mapping
    return mappings


def _resolve_by_content(
    sheet: Sheet, mappings: Mapping[SheetColumn, ColumnMapping | None]
) -> dict[SheetColumn, ColumnMapping | None]:
    """Map ambiguous headings by their cells: `Given` may hold names, and `Status` a treatment status."""
    fields = {mapping.field for mapping in mappings.values() if mapping}
    has_treatments = bool(fields & TREATMENT_KINDS.keys() - {ClinicalField.TREATMENT_GIVEN})
    has_family_names = ClinicalField.FAMILY_NAME in fields or sheet.find_column("family") is not None
    resolved: dict[SheetColumn, ColumnMapping | None] = {}
    for column in sheet.columns:
        heading, cells = " ".join(tokenize(column.heading)), (row[column] for row in sheet.rows)
        if heading == "given" and (has_family_names or not has_treatments):
            resolved[column] = mappings[column] if any(map(_YES_OR_NO.fullmatch, cells)) else None
        elif heading in _STATUS_HEADINGS and has_treatments and any(map(_GIVEN_STATUS.fullmatch, cells)):
            resolved[column] = ColumnMapping(ClinicalField.TREATMENT_GIVEN)
    return resolved


def find_column(sheet: Sheet, heading: str, parameter: Parameter) -> SheetColumn:
    """Return the column with this heading or letter, which the option `parameter` names."""
    column_by_letter = next((column for column in sheet.columns if column.letter == heading), None)
    if (column := sheet.find_column(heading) or column_by_letter) is None:
        raise SheetError(f"There is no column '{heading}'", f"Correct {parameter}", sheet.path)
    return column


def map_columns(
    sheet: Sheet, overrides: Mapping[str, str], excluded: Collection[SheetColumn] = ()
) -> dict[SheetColumn, ColumnMapping]:
    """Return the columns to read, in sheet order. `overrides` is `SheetOptions.columns`."""
    mappings = _map_headings(sheet.columns)
    mappings |= _resolve_by_content(sheet, mappings) | dict.fromkeys(excluded)
    for heading, target_heading in overrides.items():
        column = find_column(sheet, heading, Parameter.COLUMNS)
        mapping = parse_heading(target_heading)
        if mapping is None and target_heading.casefold() != IGNORE:
            remedy = f"Use one of: {', '.join(ClinicalField)}, {IGNORE}"
            raise SheetError(f"'{target_heading}' is not a known heading", remedy, sheet.path)
        mappings[column] = mapping and replace(mapping, rank=-1)
    candidates_by_field: dict[tuple[ClinicalField, Eye | None], dict[SheetColumn, ColumnMapping]] = (
        defaultdict(dict)
    )
    for column, mapping in mappings.items():
        if mapping and (mapping.field is ClinicalField.PATIENT_ID or any(row[column] for row in sheet.rows)):
            candidates_by_field[mapping.field, mapping.eye][column] = mapping
    if (ClinicalField.PATIENT_ID, None) not in candidates_by_field:
        raise SheetError(
            "No column contains the patient ID",
            f"Name it 'Patient ID', or map it with {Parameter.COLUMNS} \"HEADING=patient id\"",
            sheet.path,
        )
    selected: dict[SheetColumn, ColumnMapping] = {}
    for (field, eye), candidates in candidates_by_field.items():
        # If each eye has a column, a column without an eye holds the worse eye's value and is ignored.
        if (
            eye is None
            and field is not ClinicalField.NOTES
            and all((field, side) in candidates_by_field for side in Eye)
        ):
            continue
        selected |= _select_preferred_columns(candidates, field, sheet)
    return dict(sorted(selected.items(), key=lambda item: item[0].index))


def _select_preferred_columns(
    candidates: dict[SheetColumn, ColumnMapping], field: ClinicalField, sheet: Sheet
) -> dict[SheetColumn, ColumnMapping]:
    if field in (ClinicalField.NOTES, ClinicalField.DME, *TREATMENT_QUALIFIERS, *TREATMENT_KINDS):
        return candidates
    best_rank = min(mapping.rank for mapping in candidates.values())
    best = {column: mapping for column, mapping in candidates.items() if mapping.rank == best_rank}
    has_distinct_units = len(set(best.values())) == len(best)
    differs_only_in_unit = field in (ClinicalField.ACUITY, ClinicalField.HBA1C) and has_distinct_units
    if len(best) > 1 and not differs_only_in_unit:
        first, second, *_ = best
        raise SheetError(
            f"Both {first} and {second} could be the {field}",
            f'Make the headings distinct, or ignore one with {Parameter.COLUMNS} "{second.letter}={IGNORE}"',
            sheet.path,
        )
    return best
