"""The columns of the exported CSV tables: the source of each value, and its data dictionary entry."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from operator import attrgetter
from types import MappingProxyType
from typing import NamedTuple

from octdr_desktop.cohort.export.treatments import TreatmentRecord
from octdr_desktop.domain import Layer, Sector
from octdr_desktop.domain.arrays import Floats
from octdr_desktop.dr_score import Maculopathy
from octdr_desktop.library import ScanRow
from octdr_desktop.measurement import METRIC_NAMES, MetricSpec, OedemaStatus
from octdr_desktop.measurement.metric_specs import COVERAGE_METRICS, SECTOR_METRICS, WHOLE_SCAN_METRICS

_STUDY_ID_DESCRIPTION = "A random study id, the same in every export from this library"


class ColumnType(StrEnum):
    TEXT = "text"
    INTEGER = "integer"
    NUMBER = "number"
    DATE = "date"


class ScanRecord(NamedTuple):
    """The data for one scan's rows in a sector table."""

    scan: ScanRow
    days_since_first_visit: int
    onset_estimated: bool
    treatments_json: str | None
    notes: str | None
    acuity_text: str | None
    dme: str | None
    dril: int | None
    erm: int | None
    vmt: int | None
    lens: str | None
    plan: str | None
    signer: str | None
    signed_at: str | None
    dr_maculopathy: str | None
    shape_json: str
    """`Geometry.shape`."""
    metrics: Floats
    """In the order of `METRIC_NAMES`."""
    treatment_history: str | None = None
    oedema_status: OedemaStatus | None = None
    variable_values: Mapping[str, str] = MappingProxyType({})
    """The scan's values of own variables, by the variable's name."""


@dataclass(frozen=True)
class CsvColumn:
    """An entry of the data dictionary."""

    name: str
    data_type: ColumnType
    description: str
    unit: str = ""
    decimals: int = 0
    is_preformatted: bool = False
    """Whether a number is given as text with a decimal point, so that `decimals` does not apply."""


@dataclass(frozen=True)
class MetadataColumn:
    """A column about the patient, the visit or the analysis."""

    column: CsvColumn
    get_value: Callable[[ScanRecord], object]


@dataclass(frozen=True)
class MetricColumn:
    """A column from the metric vector."""

    column: CsvColumn
    layer: str = ""
    sector: str = ""
    label: str = ""
    """See `MetricSpec.label`."""

    @classmethod
    def from_spec(cls, metric: MetricSpec) -> MetricColumn:
        data_type = ColumnType.INTEGER if metric.is_integer else ColumnType.NUMBER
        column = CsvColumn(metric.name, data_type, metric.description, metric.unit, metric.decimals)
        return cls(column, metric.layer, metric.region, metric.label)

    @property
    def index(self) -> int:
        """The position of its value in the metric vector."""
        return METRIC_NAMES.index(self.column.name)


def _define_column(
    name: str,
    data_type: ColumnType,
    description: str,
    get_value: Callable[[ScanRecord], object] | None = None,
    unit: str = "",
    decimals: int = 0,
) -> MetadataColumn:
    """By default the value is the `ScanRow` attribute `name`."""
    column = CsvColumn(name, data_type, description, unit, decimals)
    return MetadataColumn(column, get_value or attrgetter(f"scan.{name}"))


def _format_treatment_kinds(record: ScanRecord) -> str | None:
    """Omit the detail, which is free text and could identify a person."""
    if record.treatments_json in (None, "[]"):
        return None
    return "+".join(sorted({kind for kind, _ in json.loads(record.treatments_json or "")}))


def format_raster(shape: Sequence[int]) -> str:
    """Format `Geometry.shape` as A-scans by B-scans, such as `512 x 128`."""
    return f"{shape[2]} x {shape[0]}"


@cache
def _format_stored_raster(shape_json: str) -> str:
    return format_raster(json.loads(shape_json))


def list_leading_columns(identities: bool) -> tuple[MetadataColumn, ...]:
    """Return the columns before the metrics. Unless `identities` is true, `patient_id` is the study id."""
    return (
        _define_column("scan_id", ColumnType.INTEGER, "The library's number for the scan"),
        _define_column("patient_id", ColumnType.TEXT, "The clinic's id for the patient")
        if identities
        else _define_column(
            "patient_id", ColumnType.TEXT, _STUDY_ID_DESCRIPTION, lambda record: record.scan.study_id
        ),
        _define_column("eye", ColumnType.TEXT, "OD (right) or OS (left)"),
        _define_column(
            "diagnosis", ColumnType.TEXT, "The clinic's grade of this eye at this visit: no DR, NPDR or PDR"
        ),
        _define_column("age", ColumnType.INTEGER, "Completed years on the day of the scan", unit="years"),
        _define_column("sex", ColumnType.TEXT, "F or M"),
        _define_column(
            "diabetes_years",
            ColumnType.NUMBER,
            "From the onset of diabetes to the scan",
            unit="years",
            decimals=1,
        ),
        _define_column(
            "logmar",
            ColumnType.NUMBER,
            "Visual acuity; CF is 1.9, HM 2.3, LP 2.7 and NLP 3.0",
            unit="logMAR",
            decimals=3,
        ),
    )


TRAILING_COLUMNS = (
    _define_column(
        "dr_score", ColumnType.NUMBER, "From 0 (healthy) to 1 (DR); a score, not a diagnosis", decimals=4
    ),
    _define_column(
        "days_since_first_visit",
        ColumnType.INTEGER,
        "From the patient's first visit in the library, whatever the filters",
        lambda record: record.days_since_first_visit,
        unit="days",
    ),
    _define_column("severity", ColumnType.TEXT, "Of NPDR: mild, moderate or severe"),
    _define_column("hba1c_percent", ColumnType.NUMBER, "HbA1c at this visit, NGSP", unit="%", decimals=2),
    _define_column(
        "treatments",
        ColumnType.TEXT,
        "Recorded at this visit: injection, laser, surgery, other",
        _format_treatment_kinds,
    ),
    _define_column(
        "age_estimated",
        ColumnType.INTEGER,
        "1 if the age follows from a stated age or year, and may be off by a year",
        lambda record: None if record.scan.age_years is None else record.scan.birth_date is None,
    ),
    _define_column(
        "diabetes_years_estimated",
        ColumnType.INTEGER,
        "1 if the onset follows from a stated duration, age or year",
        lambda record: None if record.scan.diabetes_years is None else record.onset_estimated,
    ),
    _define_column(
        "quality", ColumnType.TEXT, "good, caution, or unusable (every measurement is then empty)"
    ),
    _define_column("instrument", ColumnType.TEXT, "As the export names it"),
    _define_column("pattern", ColumnType.TEXT, "cube, or lines (a raster)"),
    _define_column(
        "method",
        ColumnType.TEXT,
        "How the eight layers were measured: nearest (neighbour), a-scan or laplace",
    ),
    _define_column(
        "grid_centre",
        ColumnType.TEXT,
        "Where the grid lies: fovea, instrument, field or user",
        lambda record: record.scan.placement,
    ),
    _define_column("model", ColumnType.TEXT, "Version of the segmentation model"),
    _define_column("dr_model", ColumnType.TEXT, "Version of the DR model"),
    _define_column("corrected", ColumnType.INTEGER, "1 if a user changed the segmentation"),
    _define_column("reviewed", ColumnType.INTEGER, "1 if a user signed off this result"),
    _define_column(
        "dme",
        ColumnType.TEXT,
        "The clinic's diagnosis at this visit: absent, present, centre-involved, non-centre-involved or CSME",
        lambda record: record.dme,
    ),
    _define_column(
        "treatment_history",
        ColumnType.TEXT,
        "Every treatment of this eye, before or after the scan: its day (as days_since_first_visit), kind, "
        "drug or procedure and brand; a vertical bar separates treatments",
        lambda record: record.treatment_history,
    ),
    _define_column(
        "acuity_entered",
        ColumnType.TEXT,
        "The entry from which logmar was computed, such as 20/40 or 70 letters; empty if it is not known",
        lambda record: record.acuity_text,
    ),
    *(
        _define_column(
            name,
            ColumnType.INTEGER,
            f"1 if the clinic recorded {finding} at this visit, 0 if its absence",
            attrgetter(name),
        )
        for name, finding in {
            "dril": "disorganisation of the retinal inner layers",
            "erm": "an epiretinal membrane",
            "vmt": "vitreomacular traction",
        }.items()
    ),
    _define_column(
        "lens",
        ColumnType.TEXT,
        "Recorded at this visit: phakic, cataract (phakic with a cataract), pseudophakic or aphakic",
        lambda record: record.lens,
    ),
    _define_column(
        "oedema_status",
        ColumnType.TEXT,
        "From the scan's thickness, IRF and SRF: centre_involved, non_centre_involved or absent; "
        "empty if it is not assessable",
        lambda record: record.oedema_status,
    ),
    _define_column(
        "dr_maculopathy",
        ColumnType.TEXT,
        f"The sign of another maculopathy for which dr_score is withheld: {', '.join(Maculopathy)}",
        lambda record: record.dr_maculopathy,
    ),
    _define_column(
        "raster",
        ColumnType.TEXT,
        "A-scans by B-scans, such as 512 x 128",
        lambda record: _format_stored_raster(record.shape_json),
    ),
)

IDENTITY_COLUMNS = (
    _define_column("study_id", ColumnType.TEXT, _STUDY_ID_DESCRIPTION),
    _define_column("name", ColumnType.TEXT, "The patient's name"),
    _define_column("birth_date", ColumnType.DATE, "Year-month-day"),
    _define_column("acquired", ColumnType.DATE, "Date and time of the scan, by the instrument's clock"),
    _define_column(
        "protocol", ColumnType.TEXT, "The export's name for the scan, which an operator may have typed"
    ),
    _define_column("notes", ColumnType.TEXT, "On this eye at this visit", lambda record: record.notes),
    _define_column("plan", ColumnType.TEXT, "For this eye at this visit", lambda record: record.plan),
    _define_column("signed_by", ColumnType.TEXT, "Who signed off this result", lambda record: record.signer),
    _define_column(
        "signed_at", ColumnType.DATE, "Date and time of the sign-off, UTC", lambda record: record.signed_at
    ),
)

TREATMENT_COLUMNS: dict[CsvColumn, Callable[[TreatmentRecord], object]] = {
    CsvColumn("patient_id", ColumnType.TEXT, "As in the sector table"): lambda record: record.study_id,
    CsvColumn("eye", ColumnType.TEXT, "The treated eye: OD (right) or OS (left)"): lambda record: record.eye,
    CsvColumn(
        "days_since_first_visit", ColumnType.INTEGER, "Day of the treatment, as in the sector table", "days"
    ): lambda record: record.days_since_first_visit,
    CsvColumn("kind", ColumnType.TEXT, "injection, laser, surgery or other"): lambda record: (
        record.treatment.kind
    ),
    CsvColumn(
        "drug_or_procedure", ColumnType.TEXT, "The generic name; empty if the record names no known one"
    ): lambda record: record.names.name,
    CsvColumn("brand", ColumnType.TEXT, "The drug's brand, if it was recorded"): lambda record: (
        record.names.brand
    ),
    CsvColumn(
        "detail_understood",
        ColumnType.INTEGER,
        "0 if the record holds other text too, or names the other eye",
    ): lambda record: record.names.is_understood,
}
TREATMENT_IDENTITY_COLUMNS: dict[CsvColumn, Callable[[TreatmentRecord], object]] = {
    next(iter(TREATMENT_COLUMNS)): lambda record: record.patient_id,
    CsvColumn("study_id", ColumnType.TEXT, _STUDY_ID_DESCRIPTION): lambda record: record.study_id,
    CsvColumn("date", ColumnType.DATE, "Year-month-day"): lambda record: record.day,
    CsvColumn("detail", ColumnType.TEXT, "The drug or procedure as it was typed"): lambda record: (
        record.treatment.detail
    ),
}
"""Merged into `TREATMENT_COLUMNS`, this replaces its study id with the clinic's id."""

SECTOR_COLUMNS = tuple(map(MetricColumn.from_spec, SECTOR_METRICS))
COVERAGE_COLUMNS = {metric.region: MetricColumn.from_spec(metric) for metric in COVERAGE_METRICS}
WHOLE_SCAN_COLUMNS = tuple(map(MetricColumn.from_spec, WHOLE_SCAN_METRICS))

COLUMNS_ADDED_IN_0_2 = frozenset(
    (
        *("dme", "treatment_history", "acuity_entered", "dril", "erm", "vmt", "lens"),
        *("plan", "signed_by", "signed_at", "oedema_status", "raster"),
        *(f"{Layer.ILM_MID_RPE.column_name}_{sector}_um" for sector in Sector),
    )
)
