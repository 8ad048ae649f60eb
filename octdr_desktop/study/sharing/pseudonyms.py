"""What replaces a scan's identifiers: its pseudonyms, its shifted date, its age, and instrument and
model names.
"""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from octdr_desktop.domain import AcquisitionTime, Identity, Scan

if TYPE_CHECKING:
    from octdr_desktop.pipeline import Analysis
    from octdr_desktop.study.sharing.key import PatientPseudonym, PseudonymKey

TOP_CODED_AGE = 90
"""Stands for any age over 89, as in the HIPAA Safe Harbor method."""
COLUMN_DESCRIPTIONS = {
    "scan_id": "A random number, the same in all output with this study's key; N in the file names scan-N",
    "patient_id": "A random pseudonym, the same in all output with this study's key",
    "age": f"Completed years on the day of the scan; {TOP_CODED_AGE} means {TOP_CODED_AGE} or older, and the "
    "earlier ages of a patient who reaches it are empty",
    "diabetes_years": f"From the onset of diabetes to the scan; empty if it reaches {TOP_CODED_AGE}",
    "instrument": "The make and model; a random code stands for any other text in the export's name for it",
    "acquired": "The day of the scan, shifted by a secret number of days that is constant for each patient",
}
"""Entries of the data dictionary that differ in a pseudonymous table."""
LOCAL_MODEL_NAME = "local"

_INSTRUMENT_TERM = re.compile(
    r"carl zeiss meditec|zeiss|cirrus(?:[ -]hd-oct)?(?: (?:400|500|4000|5000|6000)\b)?|plex elite(?: 9000\b)?"
    r"|heidelberg engineering|spectralis|hra ?\+ ?oct|topcon|3d ?oct-(?:[12]000(?: ?mk2|fa)?|1)\b"
    r"|(?:dri oct )?triton(?: ?plus)?"
    r"|maestro2?|optovue|rtvue|avanti|nidek|canon|bioptigen|synthetic",
    re.IGNORECASE,
)
_DATE_OR_LONG_NUMBER = re.compile(r"\d+[./-]\d+[./-]\d\d|\d{5}|\b(19|20)\d\d\b")
_MODEL_VERSION = re.compile(r"(.*)-([0-9a-f]{8})", re.DOTALL)


@dataclass(frozen=True)
class ScanPseudonym:
    """The values that replace one scan's identifiers. It holds nothing secret."""

    scan_id: int
    patient_id: str | None
    acquired: datetime | None
    instrument: str | None

    @property
    def stem(self) -> str:
        return f"scan-{self.scan_id}"

    def get_metadata(self) -> dict[str, object]:
        """Return the cells of a sector table, by column name."""
        return vars(self) | {"acquired": self.acquired and self.acquired.date()}

    def apply(self, scan: Scan) -> Scan:
        """Copy only what an analysis needs, so that a field added to `Scan` is omitted by default."""
        return Scan(
            scan.pixels,
            scan.geometry,
            scan.eye,
            Path(self.stem),
            Identity(self.patient_id, sex=scan.identity.sex),
            AcquisitionTime.from_datetime(self.acquired),
            self.instrument,
            instrument_grid=scan.instrument_grid,
            order_known=scan.order_known,
            eye_confirmed=scan.eye_confirmed,
            series_incomplete=scan.series_incomplete,
            instrument_surfaces_px=scan.instrument_surfaces_px,
        )


def shift_times(timestamps: Iterable[datetime], patient: PatientPseudonym) -> Iterator[datetime]:
    """Shift one patient's sorted scan times. Each day's times become 00:00:00, 00:00:01 and so on."""
    counts_by_day: Counter[date] = Counter()
    for timestamp in timestamps:
        day = timestamp.date()
        yield datetime.combine(day, time()) + patient.date_shift + timedelta(seconds=counts_by_day[day])
        counts_by_day[day] += 1


def top_code_age[Age: float](age: Age | None, max_age_years: float) -> Age | int | None:
    """`max_age_years` is the patient's highest in the output, which an earlier age and the dates would
    reveal.
    """
    if age is not None and age >= TOP_CODED_AGE:
        return TOP_CODED_AGE
    return age if max_age_years < TOP_CODED_AGE else None


def top_code_years(
    metadata: Mapping[str, object], max_age_years: float, max_diabetes_years: float
) -> dict[str, object]:
    """Return the cells `age` and `diabetes_years` of a row, given the patient's highest values."""
    age, duration = metadata.get("age"), metadata.get("diabetes_years")
    is_long_duration = isinstance(duration, float) and max(duration, max_diabetes_years) >= TOP_CODED_AGE
    return {
        "age": top_code_age(age, max_age_years) if isinstance(age, int) else None,
        "diabetes_years": None if is_long_duration else duration,
    }


def filter_acuity_entry(entry: object) -> str | None:
    """Return `entry` if it is only an acuity. The Python API stores any text, and `CF` takes any distance."""
    from octdr_desktop.library.clinical.acuity import parse_logmar
    from octdr_desktop.readers.tables import CellError

    if not isinstance(entry, str) or _DATE_OR_LONG_NUMBER.search(entry):
        return None
    try:
        parse_logmar(entry, None)
    except CellError:
        return None
    return entry


def pseudonymise_instrument(name: str | None, key: PseudonymKey) -> str | None:
    """Keep known makes and models. Other text may be a serial number or a site, and becomes a code."""
    if not name or not _INSTRUMENT_TERM.sub("", name).strip(" ,-"):
        return name
    return " ".join([*_INSTRUMENT_TERM.findall(name), key.assign_label("instrument", name)])


def pseudonymise_model(version: str) -> str:
    """Replace a name that a user chose. The checksum, which identifies the weights, stays."""
    match = _MODEL_VERSION.fullmatch(version)
    if match is None:
        return LOCAL_MODEL_NAME
    return version if match[1] in _read_shipped_model_names() else f"{LOCAL_MODEL_NAME}-{match[2]}"


def pseudonymise_models(analysis: Analysis) -> Analysis:
    """A local DR model's statement of performance, which names its training directory, is removed too."""
    dr = analysis.dr
    if dr.model and dr.model != _read_shipped_dr_version():
        dr = replace(dr, model=pseudonymise_model(dr.model), performance=None)
    return replace(analysis, model=pseudonymise_model(analysis.model), dr=dr)


@cache
def _read_shipped_dr_version() -> str:
    from octdr_desktop.dr_score.model import DrModel

    return DrModel.load().version


@cache
def _read_shipped_model_names() -> tuple[str, str]:
    from octdr_desktop.segmentation.bundle import DESCRIPTION_FILE, SHIPPED_MODEL_DIRECTORY

    description = json.loads((SHIPPED_MODEL_DIRECTORY / DESCRIPTION_FILE).read_bytes())
    return description["name"], _read_shipped_dr_version().rpartition("-")[0]
