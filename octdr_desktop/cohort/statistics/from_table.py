"""Reads a wide or long sector table, which may use the headings and notations of a clinical sheet."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from octdr_desktop.cohort.export.layouts import SectorCsvTable, TableLayout, TableOptions
from octdr_desktop.cohort.statistics.column_reader import ColumnReader
from octdr_desktop.cohort.statistics.measure_columns import LONG_HEADINGS, read_measures
from octdr_desktop.cohort.statistics.measures import parse_measure_heading, sort_anatomically
from octdr_desktop.cohort.statistics.scan_table import (
    CLINICAL_VARIABLES,
    PROVENANCE_COLUMNS,
    ScanTable,
    Strings,
)
from octdr_desktop.cohort.statistics.table_variables import read_declared_types, read_variables
from octdr_desktop.cohort.statistics.variable_columns import (
    MAX_GROUP_COUNT,
    VariableColumn,
    list_group_variables,
)
from octdr_desktop.cohort.statistics.visit_times import TimeKind, classify_time_heading
from octdr_desktop.domain.arrays import Floats
from octdr_desktop.domain.parameters import Parameter
from octdr_desktop.library.clinical import AcuityScale, ClinicalField, ColumnMapping
from octdr_desktop.library.clinical.acuity import parse_logmar
from octdr_desktop.library.clinical.cell_parsers import parse_grade, parse_sex
from octdr_desktop.library.clinical.column_mapping import parse_eye_label, parse_heading
from octdr_desktop.library.clinical.date_range import parse_years
from octdr_desktop.library.variables.definitions import find_name
from octdr_desktop.readers.tables import (
    CellError,
    Sheet,
    SheetColumn,
    SheetError,
    normalize_heading,
    read_sheet,
    tokenize,
)
from octdr_desktop.util.text import format_list

_DEFAULT_EXPORT_COLUMNS = {column.name for column in SectorCsvTable(TableOptions()).columns}
_ALL_EXPORT_COLUMNS = {
    column.name
    for layout in TableLayout
    for column in SectorCsvTable(TableOptions(layout, identities=True)).columns
}
_BUILT_IN_KEYS = {
    normalize_heading(name)
    for name in (*_ALL_EXPORT_COLUMNS, "source", "part", "failure")
    if name not in CLINICAL_VARIABLES
}
_HEADING_HINT = (
    "To be tested, a measurement needs a heading with layer, sector and unit, such as Choroid_CS_um."
)
UNAMBIGUOUS_ENCODINGS = (None, "ascii", "utf-8", "utf-8-sig")
_MAX_HEADING_LENGTH = 100
_CLINICAL_FIELDS = {
    *(ClinicalField.PATIENT_ID, ClinicalField.EYE, ClinicalField.DIAGNOSIS, ClinicalField.SEX),
    *(ClinicalField.AGE, ClinicalField.DURATION, ClinicalField.ACUITY),
}
_ID_RANKS = {"studyid": 1, "usubjid": 1, "subjid": 3, "recordid": 4, "caseid": 5, "name": 7, "patientname": 6}
"""Headings that identify a patient in a study's table but not in a clinical sheet; the lowest rank wins."""
_ClinicalColumns = dict[ClinicalField, tuple[SheetColumn, ColumnMapping]]


def read_table(
    path: Path | str, by: str | None = None, *, worksheet: str | None = None, encoding: str | None = None
) -> ScanTable:
    """Read a CSV file or workbook. `by` names the group column; the default is the diagnosis."""
    path = Path(path)
    sheet = read_sheet(path, _is_known_heading, worksheet=worksheet, encoding=encoding)
    if not sheet.rows:
        raise SheetError("The table has no rows", "Specify one row for each scan", path)
    declared_types = read_declared_types(path)
    declared_columns = [column for column in sheet.columns if column.heading in declared_types]
    # An own variable is never read as a measurement or a time, whatever its name.
    sheet = replace(
        sheet, columns=tuple(column for column in sheet.columns if column not in declared_columns)
    )
    reader, clinical_columns = ColumnReader(sheet), _find_clinical_columns(sheet)
    text_columns, numeric_columns = (
        dict(_read_text_columns(reader, clinical_columns)),
        dict(_read_numeric_columns(reader, clinical_columns)),
    )
    if "group" in text_columns:
        text_columns["diagnosis"] = text_columns["group"]
    variable_columns = [*_find_variable_columns(sheet, clinical_columns), *declared_columns]
    variables = read_variables(reader, variable_columns, declared_types)
    if by:
        by, text_columns["group"] = _read_groups(reader, by, text_columns, variables)
    row_labels = np.array([f"row {row.number}" for row in sheet.rows])
    metadata = ScanTable(
        (),
        np.empty((len(row_labels), 0)),
        row_labels,
        text_columns,
        numeric_columns,
        by or "diagnosis",
        path,
        variables=variables,
    )
    scans = read_measures(reader, metadata)
    if not scans.measures:
        raise SheetError(
            "No column holds a measurement",
            "Use headings such as CST, Retina_CS_um, GCL_IPL_SI_um or Fluid_CS_nl, "
            "or give layer, sector and value",
            path,
        )
    notices = *_describe_headings(reader, clinical_columns, scans), *scans.notices
    scans = scans.select_measures(sort_anatomically(scans.measures))
    return replace(
        scans,
        notices=notices,
        group_columns=tuple(
            dict.fromkeys(
                (*_list_group_columns(reader, clinical_columns), *list_group_variables(scans.variables))
            )
        ),
        encoding=sheet.encoding,
    )


def _read_groups(
    reader: ColumnReader,
    by: str,
    text_columns: Mapping[str, Strings],
    variables: Mapping[str, VariableColumn],
) -> tuple[str, Strings]:
    """Return the name of the group column `by`, and its cells."""
    sheet, mapping = reader.sheet, parse_heading(by)
    if mapping and mapping.field in (ClinicalField.SEX, ClinicalField.EYE):
        by = mapping.field.value
    elif by.casefold() in ("diagnosis", "severity"):
        by = by.casefold()
    if by in text_columns and by != "group":
        return by, text_columns[by]
    column = sheet.find_column(by)
    if (name := find_name(variables, by)) and (column is None or column.heading == name):
        return name, variables[name].texts
    if column:
        return by, np.array(reader.read_raw(column))  # A dash can be a group name.
    if by == "severity" and "diagnosis" in text_columns:  # The diagnosis may state it.
        return by, np.full(len(sheet.rows), "")
    if by in text_columns:
        return "diagnosis", text_columns[by]
    raise SheetError(f"There is no column '{by}'", "Specify the column that holds the groups", sheet.path)


def _find_variable_columns(sheet: Sheet, clinical_columns: _ClinicalColumns) -> list[SheetColumn]:
    clinical = {column for column, _ in clinical_columns.values()}
    return [
        column
        for column in sheet.columns
        if column not in clinical
        and normalize_heading(column.heading) not in _BUILT_IN_KEYS
        and not parse_measure_heading(column.heading)
    ]


def _describe_headings(
    reader: ColumnReader, clinical_columns: _ClinicalColumns, scans: ScanTable
) -> Iterator[str]:
    if reader.sheet.encoding not in UNAMBIGUOUS_ENCODINGS:
        yield f"The table's text was decoded as {reader.sheet.encoding}; {Parameter.ENCODING} overrides this."
    descriptions = {column: f"the {field}" for field, (column, _) in clinical_columns.items()}
    descriptions |= dict.fromkeys(_find_time_columns(reader.sheet), "the time of the visit")
    if interpreted := [
        f"{column} as {text}"
        for column, text in descriptions.items()
        if column.heading not in _DEFAULT_EXPORT_COLUMNS
    ]:
        yield f"Read {format_list(interpreted, len(interpreted))}."
    unread = [column.heading or str(column) for column in reader.find_unread_columns()]
    time_headings = {column.heading for column in descriptions}
    if names := [name for name in scans.variables if name not in (*CLINICAL_VARIABLES, *time_headings)]:
        kinds = (f"{name} ({scans.variables[name].kind})" for name in names)
        yield (
            "Own variables, used only if named as a group, covariate or filter: "
            f"{format_list(kinds, len(names))}. {_HEADING_HINT}"
        )
    if unknown := [heading for heading in unread if heading not in _ALL_EXPORT_COLUMNS]:
        yield f"Columns not used: {format_list(unknown, len(unknown))}." + f" {_HEADING_HINT}" * (not names)
    if exported := [heading for heading in unread if heading in _ALL_EXPORT_COLUMNS]:
        patterns = dict.fromkeys(re.sub("^Coverage_.*", "Coverage_*", heading) for heading in exported)
        yield f"Descriptive columns of an octdr table, not used: {', '.join(patterns)}."


def _find_time_columns(sheet: Sheet) -> list[SheetColumn]:
    """Exclude `days_since_first_visit`, which is read with `PROVENANCE_COLUMNS`."""
    ignored = None, TimeKind.DAYS_SINCE_FIRST_VISIT
    return [column for column in sheet.columns if classify_time_heading(column.heading) not in ignored]


def _list_group_columns(reader: ColumnReader, clinical_columns: _ClinicalColumns) -> tuple[str, ...]:
    """Return `diagnosis`, then every other column that has few distinct values."""
    reserved = {
        column
        for field, (column, _) in clinical_columns.items()
        if field not in (ClinicalField.SEX, ClinicalField.EYE)
    }
    candidates = (
        column.heading
        for column in reader.sheet.columns
        if column not in reserved
        and column.heading.casefold() not in ("", "unit", "scan_id", "coverage", *LONG_HEADINGS)
        and not parse_measure_heading(f"{column.heading} um")
        and not parse_measure_heading(column.heading)
        and 2 <= len(set(reader.read_raw(column))) <= MAX_GROUP_COUNT
    )
    return "diagnosis", *["severity"] * _has_severities(reader, clinical_columns), *candidates


def _has_severities(reader: ColumnReader, clinical_columns: _ClinicalColumns) -> bool:
    """Return whether a diagnosis states a severity, as `moderate NPDR` does."""
    if ClinicalField.DIAGNOSIS not in clinical_columns:
        return False
    column, mapping = clinical_columns[ClinicalField.DIAGNOSIS]
    for text in set(reader.get_cells(column)):
        with suppress(CellError):
            if parse_grade(text, icdr=mapping.unit == "icdr")[1]:
                return True
    return False


def _is_known_heading(heading: str) -> bool:
    if len(heading) > _MAX_HEADING_LENGTH or not heading.strip("-.,0123456789"):
        return False  # Fast path: the header search tests thousands of cells, nearly all numeric.
    return bool(
        heading.casefold() in (*LONG_HEADINGS, *PROVENANCE_COLUMNS)
        or parse_measure_heading(heading)
        or parse_heading(heading)
    )


def _find_clinical_columns(sheet: Sheet) -> _ClinicalColumns:
    """Select the best-ranked column for each clinical field; a tie raises `SheetError`."""
    candidates_by_field: dict[ClinicalField, list[tuple[tuple[int, bool], SheetColumn, ColumnMapping]]] = {}
    for column in sheet.columns:
        id_rank = _ID_RANKS.get("".join(tokenize(column.heading)))
        mapping = (
            ColumnMapping(ClinicalField.PATIENT_ID, rank=id_rank)
            if id_rank
            else parse_heading(column.heading)
        )
        if (
            mapping
            and mapping.field in _CLINICAL_FIELDS
            and not mapping.eye
            and any(row[column] for row in sheet.rows)
        ):
            rank = mapping.rank, mapping.unit != "logmar"
            candidates_by_field.setdefault(mapping.field, []).append((rank, column, mapping))
    selected = {}
    for field, candidates in candidates_by_field.items():
        (rank, column, mapping), *runners_up = sorted(candidates, key=lambda candidate: candidate[0])
        if runners_up and runners_up[0][0] == rank:
            raise SheetError(
                f"Both {column} and {runners_up[0][1]} could be the {field}",
                "Rename or remove one",
                sheet.path,
            )
        selected[field] = column, mapping
    return selected


def _read_text_columns(
    reader: ColumnReader, clinical_columns: _ClinicalColumns
) -> Iterator[tuple[str, Strings]]:
    for name in PROVENANCE_COLUMNS:
        if column := reader.sheet.find_column(name):
            yield name, reader.read_texts(column, str.casefold if name == "quality" else str)
    for column in reader.sheet.columns:
        if (
            (mapping := parse_heading(column.heading))
            and mapping.field is ClinicalField.SEVERITY
            and not mapping.eye
        ):
            yield "severity", reader.read_texts(column)
    for column in _find_time_columns(reader.sheet):
        yield column.heading, reader.read_texts(column)
    if ClinicalField.DIAGNOSIS not in clinical_columns and (column := reader.sheet.find_column("diagnosis")):
        yield "group", reader.read_texts(column)  # Empty, as in an export without clinical data.
    for field, (column, mapping) in clinical_columns.items():
        match field:
            case ClinicalField.PATIENT_ID:
                yield "patient_id", reader.read_texts(column)
            case ClinicalField.DIAGNOSIS:
                yield "group", reader.read_texts(column, _parse_icdr_grade if mapping.unit == "icdr" else str)
            case ClinicalField.EYE:
                yield "eye", reader.read_texts(column, _parse_eye)
            case ClinicalField.SEX:
                # The adjustment does not depend on which of two codes means female.
                codes = set(reader.parse_cells(column, _normalize_code, "")) - {""}
                is_coded = len(codes) <= 2 and all(map(str.isdigit, codes))
                yield (
                    "sex",
                    reader.read_texts(
                        column, _normalize_code if is_coded else lambda text: parse_sex(text) or ""
                    ),
                )


def _normalize_code(text: str) -> str:
    """Remove zero decimals: pandas and SPSS write the code 1 as `1.0` or `1,00`."""
    return re.sub(r"[.,]0+$", "", text)


def _parse_icdr_grade(text: str) -> str:
    return " ".join(filter(None, reversed(parse_grade(text, icdr=True))))


def _parse_eye(text: str) -> str:
    if eye := parse_eye_label(text):
        return eye.value
    raise CellError(f"'{text}' is not one eye", "Write OD or OS")


def _read_numeric_columns(
    reader: ColumnReader, clinical_columns: _ClinicalColumns
) -> Iterator[tuple[str, Floats]]:
    for field, (column, mapping) in clinical_columns.items():
        if field in (ClinicalField.AGE, ClinicalField.DURATION):
            in_months = mapping.unit == "months"
            years = (
                reader.parse_cells(column, partial(parse_years, in_months=True), np.nan)
                if in_months
                else None
            )
            name = "age" if field is ClinicalField.AGE else "diabetes_years"
            yield name, np.array(years) if years else reader.read_numbers(column, parse_years)
        elif field is ClinicalField.ACUITY:
            yield "logmar", _read_logmar(reader, column, mapping.unit)


def _read_logmar(reader: ColumnReader, column: SheetColumn, unit: str | None) -> Floats:
    scale = AcuityScale(unit) if unit and unit != "snellen" else None

    def parse_cell(text: str) -> float:
        try:
            return parse_logmar(text, scale)
        except CellError as error:
            if Parameter.ACUITY not in error.parameters:  # Only `octdr clinical` has that option.
                raise
            raise CellError(
                error.cause, "Put the scale in the heading: logmar, decimal or letters"
            ) from error

    if scale is AcuityScale.LOGMAR:
        return reader.read_numbers(column, parse_cell)
    return np.array(reader.parse_cells(column, parse_cell, np.nan))
