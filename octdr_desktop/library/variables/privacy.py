"""Detection of variables that could identify a person. A doubtful variable counts as identifying."""

import re
from collections import defaultdict
from collections.abc import Collection

from octdr_desktop.domain import Identity
from octdr_desktop.library.identity import NAME_TITLES, normalize_patient_id, tokenize_name
from octdr_desktop.library.variables.definitions import VariableKind
from octdr_desktop.library.variables.values import has_design_heading, is_free_text
from octdr_desktop.readers.tables import tokenize

_IDENTIFYING_HEADING = re.compile(
    r"\b("
    r"\w*(name|phone|telefon|mail|address|adresse|birth|geburt|date|datum|postcode|zipcode)s?"
    r"|birth(day|place|year)|initials?|tel|mobile|fax|contact|kin|spouse|carer|guardian|employer|occupation"
    r"|street|city|town|village|zip|postal|post code|plz|latitude|longitude|dob|yob|born"
    r"|(p|pat|patient|u?subj|subject|study|case|record|sample)?id"
    r"|identifier|mrn|ssn|nhs|uid|insurance|passport|accession|serial"
    r"|(?<!visit )(?<!injection )(number|no|nr|num)$|(patient|subject|study|trial|random\w*) code"
    r"|doctor|physician|surgeon|consultant|clinician|investigator|nurse|gp|operator|grader|examiner"
    r"|comments?|notes?|remarks?"
    r")\b"
)
_DESCRIPTIVE_HEADING = re.compile(r"(visit|event|drug|treatment|medication) name|birth weight.*|.* yes no")
_IDENTIFYING_TEXT = re.compile(
    r"\w@\w|://|www\.|\d([ ()./-]{0,2}\d){4}|\b(19|20)\d\d\b|\b\d\d?[./-]\d\d?[./-]\d\d\b"
    r"|\b(mr|mrs|ms|miss|prof)\b\.? \w|(?-i:\bDr\b\.? [A-Z])",
    re.IGNORECASE,
)
"""An address on the internet, a long number, a year, a date, or a title before a name."""
_LONG_INTEGER = re.compile(r"\d{5,}")
"""An id, a telephone number, a postcode or an Excel date."""
_YEAR = re.compile(r"(19|20)\d\d")
_MIN_WORD_LENGTH = 3
_MAX_CODE_LENGTH = 3
_MIN_UNIQUE_NUMBER_COUNT = 30


def is_identifying_value(text: str, identity: Identity) -> bool:
    """Return whether a category is free text, has an identifier's form, or has the patient's name or id."""
    if is_free_text(text) or _IDENTIFYING_TEXT.search(text):
        return True
    words = {word for word in tokenize_name(identity.name or "") if word not in NAME_TITLES}
    long_words = {word for word in words if len(word.encode()) >= _MIN_WORD_LENGTH}
    text_words = set(tokenize_name(text))
    patient_id = normalize_patient_id(identity.patient_id or "")
    has_id = len(patient_id) >= _MIN_WORD_LENGTH and patient_id in text.casefold()
    return has_id or bool(long_words & text_words) or (len(words) > 1 and words <= text_words)


def is_identifying_column(heading: str, kind: VariableKind, values: Collection[tuple[Identity, str]]) -> bool:
    """`values` has the patient and the value of each non-empty cell."""
    if not kind.is_analysable:
        return True
    patients_by_value = defaultdict(set)
    for identity, text in values:
        patients_by_value[text].add(identity.patient_id)
    patient_count = len({identity.patient_id for identity, _ in values})
    is_design = has_design_heading(heading)
    words = " ".join(tokenize(re.sub("(?<=[a-z])(?=[A-Z])", " ", heading.replace("#", " no"))))
    if not is_design and _IDENTIFYING_HEADING.search(words) and not _DESCRIPTIVE_HEADING.fullmatch(words):
        return True
    if not values:
        return False
    unique_values = {text: patients for text, patients in patients_by_value.items() if len(patients) == 1}
    if kind is VariableKind.NUMBER:
        is_serial = len(unique_values) == len(patients_by_value) == patient_count >= _MIN_UNIQUE_NUMBER_COUNT
        return (
            any(map(_LONG_INTEGER.fullmatch, patients_by_value))
            or all(map(_YEAR.fullmatch, patients_by_value))
            or (is_serial and all(map(str.isdigit, patients_by_value)))
            or all(text == normalize_patient_id(identity.patient_id or "") for identity, text in values)
        )
    if any(is_identifying_value(text, identity) for identity, text in set(values)):
        return True
    # Most patients have a value of their own, as with names. A few short codes are not enough to tell.
    has_few_codes = len(patients_by_value) <= 4 and max(map(len, patients_by_value)) <= _MAX_CODE_LENGTH
    distinguished_count = len(set().union(*unique_values.values()))
    return not (is_design or has_few_codes) and 2 * distinguished_count > patient_count
