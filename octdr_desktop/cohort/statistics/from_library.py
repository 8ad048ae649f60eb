"""Reads the library's scans, with exactly the values that `octdr export` would write."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import count, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from octdr_desktop.cohort.export.columns import (
    SECTOR_COLUMNS,
    TRAILING_COLUMNS,
    WHOLE_SCAN_COLUMNS,
    ColumnType,
    ScanRecord,
    list_leading_columns,
)
from octdr_desktop.cohort.export.treatments import read_treatments
from octdr_desktop.cohort.export.variables import get_column_name
from octdr_desktop.cohort.export.writer import iter_scan_records
from octdr_desktop.cohort.statistics.measures import DR_SCORE, METRIC_NAMES_BY_MEASURE
from octdr_desktop.cohort.statistics.scan_table import (
    CLINICAL_VARIABLES,
    NUMERIC_COLUMNS,
    ScanTable,
    StatisticsError,
    Strings,
)
from octdr_desktop.cohort.statistics.value_ranges import withhold_impossible_values
from octdr_desktop.cohort.statistics.variable_columns import VariableColumn, list_group_variables
from octdr_desktop.domain.arrays import Floats
from octdr_desktop.library import Library, ScanQuery, Variable, VariableKind
from octdr_desktop.library.search import ALL_SCANS
from octdr_desktop.library.variables.definitions import find_name
from octdr_desktop.library.variables.values import format_number_value
from octdr_desktop.measurement import METRIC_NAMES
from octdr_desktop.util.text import format_count, format_list

_METADATA_COLUMNS = {
    metadata.column.name: metadata
    for metadata in (*list_leading_columns(identities=False), *TRAILING_COLUMNS)
}
_GROUP_COLUMNS = ("diagnosis", "severity", "dme", "sex", "eye", "treatments", "instrument", "model")
_BATCH_SCAN_COUNT = 500
_TEXT_DTYPES: dict[str, Any] = {"treatment_history": np.dtypes.StringDType()}
"""At a fixed width, one long history would take hundreds of megabytes in a large library."""
_METRIC_COLUMNS = {metric.column.name: metric for metric in (*SECTOR_COLUMNS, *WHOLE_SCAN_COLUMNS)}


@dataclass(frozen=True, eq=False)
class _Batch:
    values: Floats
    text_columns: Mapping[str, Strings]
    numeric_columns: Mapping[str, Floats]
    variable_texts: Mapping[str, Strings]


def read_library(
    library: Library,
    by: str | None = None,
    query: ScanQuery = ALL_SCANS,
    progress: Callable[[int, int], object] | None = None,
) -> ScanTable:
    """Read each scan's active result. `patient_id` is the study id, and `by` names the group column.

    `progress` receives the number of scans read and their total, and may raise `CancelledError`.
    """
    user_variables = {
        get_column_name(variable.name): variable
        for variable in library.variables.list_variables()
        if variable.kind.is_analysable
    }
    group_names = (*_GROUP_COLUMNS, *CLINICAL_VARIABLES, *user_variables)
    if not (group_name := find_name(group_names, by or "diagnosis")):
        choices = format_list((*_GROUP_COLUMNS, *user_variables), 30)
        raise StatisticsError(f"The library cannot be grouped by '{by}'", f"Choose from {choices}")
    batches = [_convert_batch(records, user_variables) for records in _iter_batches(library, query, progress)]
    text_columns = _concatenate_columns([batch.text_columns for batch in batches])
    variable_texts = _concatenate_columns([batch.variable_texts for batch in batches])
    variables = _build_variables(text_columns, variable_texts, user_variables)
    text_columns["group"] = (
        variables[group_name].texts if group_name in variables else text_columns[group_name]
    )
    scans = ScanTable(
        (*METRIC_NAMES_BY_MEASURE, DR_SCORE),
        np.concatenate([batch.values for batch in batches]),
        np.char.add("scan ", text_columns["scan_id"]),
        text_columns,
        _concatenate_columns([batch.numeric_columns for batch in batches]),
        group_name,
        group_columns=tuple(dict.fromkeys((*_GROUP_COLUMNS, *list_group_variables(variables)))),
        variables=variables,
    )
    return withhold_impossible_values(scans)


def read_corrections(
    library: Library, by: str | None = None, model: str | None = None
) -> tuple[ScanTable, ScanTable]:
    """Return the predicted and the active results of the corrected or reviewed scans.

    The prediction is the latest result of `model` or, for None, the result that the user started from.
    """
    automatic_rows = {row["scan_id"]: row for row in library.cohort.list_automatic_result_rows(model)}
    all_scans = read_library(library, by)
    is_corrected = all_scans.get_text_column("corrected") == "1"
    corrected = all_scans.select_rows(is_corrected | (all_scans.get_text_column("reviewed") == "1"))
    scan_ids = corrected.get_text_column("scan_id").astype(int)
    matched = corrected.select_rows(np.isin(scan_ids, list(automatic_rows)))
    if not len(matched):
        raise StatisticsError(
            f"No corrected or reviewed scan has a result from {f'the model {model}' if model else 'a model'}",
            "Correct or review some scans in the window, or give two tables",
        )
    rows = [automatic_rows[int(scan_id)] for scan_id in matched.get_text_column("scan_id")]
    text_columns = {
        **{name: np.array([row[name] for row in rows], str) for name in ("analysis_id", "model", "method")},
        **{name: matched.get_text_column(name) for name in ("scan_id", "patient_id", "eye")},
    }
    vectors = _stack_vectors([library.metric_codec.decode(row["figures"]) for row in rows])
    values = _build_values(vectors, [row["dr_score"] for row in rows])
    predicted = replace(matched, values=values, text_columns=text_columns, notices=())
    corrected_count = int(is_corrected.sum())
    notice = (
        f"Of the library's {format_count(len(all_scans), 'scan')}, {corrected_count:,} "
        f"{'was' if corrected_count == 1 else 'were'} corrected and {len(corrected) - corrected_count:,} "
        "reviewed without a change. Only those are compared."
    )
    return withhold_impossible_values(predicted), replace(corrected, notices=(notice, *corrected.notices))


def read_model_results(library: Library, scans: ScanTable) -> ScanTable:
    """Return a row for each model's uncorrected result of `scans`, which `read_library` returned."""
    rows_by_id = {int(scan_id): row for row, scan_id in enumerate(scans.get_text_column("scan_id"))}
    results = library.cohort.list_model_result_rows(list(rows_by_id))
    repeated = scans.select_rows(np.array([rows_by_id[result["scan_id"]] for result in results], int))
    vectors = _stack_vectors([library.metric_codec.decode(result["figures"]) for result in results])
    text_columns = {
        **repeated.text_columns,
        **{
            name: np.array([result[name] for result in results], str)
            for name in ("analysis_id", "model", "method", "quality")
        },
        "corrected": np.full(len(results), "0"),
        "grid_on_fovea": _format_grid_on_fovea(vectors),
    }
    values = _build_values(vectors, [result["dr_score"] for result in results])
    measures = *METRIC_NAMES_BY_MEASURE, DR_SCORE
    return withhold_impossible_values(
        replace(repeated, measures=measures, values=values, text_columns=text_columns)
    )


def _format_grid_on_fovea(vectors: Floats) -> Strings:
    on_fovea = vectors[:, METRIC_NAMES.index("grid_on_fovea")]
    return np.select([on_fovea == 0, on_fovea == 1], ["0", "1"], "")


def _iter_batches(
    library: Library, query: ScanQuery, progress: Callable[[int, int], object] | None
) -> Iterator[Sequence[ScanRecord]]:
    """The last batch may be empty. Holding all records would stall the window in garbage collection."""
    total_count = library.scans.count_scans(query) if progress else 0
    with closing(iter_scan_records(library, query, read_treatments(library))) as stream:
        for read_count in count(step=_BATCH_SCAN_COUNT):
            if progress:
                progress(read_count, total_count)
            yield (records := list(islice(stream, _BATCH_SCAN_COUNT)))
            if len(records) < _BATCH_SCAN_COUNT:
                return


def _convert_batch(records: Sequence[ScanRecord], user_variables: Mapping[str, Variable]) -> _Batch:
    vectors = _stack_vectors([record.metrics for record in records])
    text_columns = {
        name: np.array(_read_metadata_column(records, name, ""), _TEXT_DTYPES.get(name, str))
        for name in _METADATA_COLUMNS
        if name not in NUMERIC_COLUMNS
    }
    text_columns["analysis_id"] = np.array([record.scan.analysis_id for record in records], str)
    text_columns["grid_on_fovea"] = _format_grid_on_fovea(vectors)
    return _Batch(
        _build_values(vectors, [record.scan.dr_score for record in records]),
        text_columns,
        {name: np.array(_read_metadata_column(records, name, np.nan), float) for name in NUMERIC_COLUMNS},
        {
            name: np.array([record.variable_values.get(variable.name, "") for record in records], str)
            for name, variable in user_variables.items()
        },
    )


def _concatenate_columns(batches: Sequence[Mapping[str, NDArray[Any]]]) -> dict[str, NDArray[Any]]:
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def _build_variables(
    text_columns: Mapping[str, Strings],
    variable_texts: Mapping[str, Strings],
    user_variables: Mapping[str, Variable],
) -> dict[str, VariableColumn]:
    """Return the `CLINICAL_VARIABLES` that any scan has, then `user_variables`."""
    variables = {}
    for name in CLINICAL_VARIABLES:
        if any(values := text_columns[name].tolist()):
            is_numeric = _METADATA_COLUMNS[name].column.data_type is not ColumnType.TEXT
            values = [text and format_number_value(float(text)) for text in values] if is_numeric else values
            variables[name] = VariableColumn.from_values(values, is_numeric)
    for name, variable in user_variables.items():
        is_numeric = variable.kind is VariableKind.NUMBER
        variables[name] = VariableColumn.from_values(variable_texts[name].tolist(), is_numeric)
    return variables


def _read_metadata_column(records: Sequence[ScanRecord], name: str, missing: object) -> list[Any]:
    metadata = _METADATA_COLUMNS[name]
    values: list[Any] = [metadata.get_value(record) for record in records]
    if metadata.column.data_type is ColumnType.NUMBER:
        return [missing if value is None else round(value, metadata.column.decimals) for value in values]
    convert = int if metadata.column.data_type is ColumnType.INTEGER else str
    return [missing if value is None else convert(value) for value in values]


def _stack_vectors(vectors: Sequence[Floats]) -> Floats:
    """Row by row, because one `np.array` call would hold the GIL, and so stall the window, for too long."""
    stacked = np.empty((len(vectors), len(METRIC_NAMES)))
    for index, vector in enumerate(vectors):
        stacked[index] = vector
    return stacked


def _build_values(vectors: Floats, dr_scores: Sequence[float | None]) -> Floats:
    """Return `(scan, measure)`, rounded as in an exported table."""
    metrics = [_METRIC_COLUMNS[name] for name in METRIC_NAMES_BY_MEASURE.values()]
    columns = [vectors[:, metric.index].round(metric.column.decimals) for metric in metrics]
    scores = np.array(dr_scores, float).round(_METADATA_COLUMNS[DR_SCORE.layer].column.decimals)
    return np.column_stack([*columns, scores])
