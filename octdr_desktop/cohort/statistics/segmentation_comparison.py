"""Runs one analysis on predicted and on corrected segmentations: `octdr evaluate statistics`."""

from collections import Counter
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from octdr_desktop.cohort.statistics.analysis import DEFAULT_DESIGN, CohortAnalysis, run_study
from octdr_desktop.cohort.statistics.inference import SIGNIFICANCE_LEVEL, EffectEstimate
from octdr_desktop.cohort.statistics.measures import OutcomeMeasure
from octdr_desktop.cohort.statistics.scan_table import ScanTable, StatisticsError, format_value_counts
from octdr_desktop.cohort.statistics.selection import Design
from octdr_desktop.cohort.statistics.value_ranges import require_possible_values
from octdr_desktop.domain.arrays import Floats, Integers
from octdr_desktop.measurement import QualityVerdict
from octdr_desktop.util.text import format_count, format_list

_VISIT_KEY_COLUMNS = ("patient_id", "eye", "days_since_first_visit")


class SignificanceAgreement(StrEnum):
    """Which of the two segmentations give `p_cautious < SIGNIFICANCE_LEVEL`."""

    BOTH = "both"
    NEITHER = "neither"
    CORRECTED_ONLY = "corrected only"
    PREDICTED_ONLY = "predicted only"
    OPPOSITE = "opposite"
    UNTESTED = "not tested"

    @classmethod
    def from_estimates(cls, corrected: EffectEstimate, predicted: EffectEstimate) -> SignificanceAgreement:
        if not (corrected.is_tested or predicted.is_tested):
            return cls.UNTESTED
        is_predicted_significant = predicted.p_cautious < SIGNIFICANCE_LEVEL
        if corrected.p_cautious < SIGNIFICANCE_LEVEL:
            if not is_predicted_significant:
                return cls.CORRECTED_ONLY
            return cls.BOTH if corrected.value * predicted.value > 0 else cls.OPPOSITE
        return cls.PREDICTED_ONLY if is_predicted_significant else cls.NEITHER


@dataclass(frozen=True, eq=False)
class SegmentationComparison:
    """Two analyses of the same scans, measures and clinical data."""

    corrected: CohortAnalysis
    predicted: CohortAnalysis
    bias: Floats
    """For each measure, the mean over scans of predicted minus corrected."""
    mean_absolute_error: Floats

    @property
    def notices(self) -> tuple[str, ...]:
        predicted_only = (notice for notice in self.predicted.notices if notice not in self.corrected.notices)
        return *self.corrected.notices, *(
            f"In the predicted segmentations: {notice}" for notice in predicted_only
        )

    def count_agreements(self) -> dict[str, Counter[SignificanceAgreement]]:
        """Return the number of measures with each outcome, by test name."""
        counts: dict[str, Counter[SignificanceAgreement]] = {
            test: Counter() for test in self.corrected.test_names
        }
        for corrected, predicted in zip(self.corrected.results, self.predicted.results, strict=True):
            for test, *estimates in zip(counts, corrected.estimates, predicted.estimates, strict=True):
                counts[test][SignificanceAgreement.from_estimates(*estimates)] += 1
        return counts


def compare_segmentations(
    predicted: ScanTable, corrected: ScanTable, design: Design = DEFAULT_DESIGN
) -> SegmentationComparison:
    """Analyse the scans and values that both tables have, with the clinical data of `corrected`."""
    if len(design.groups) != 2:
        raise StatisticsError(
            f"groups has {len(design.groups)} names", "Compare the segmentations in two groups"
        )
    predicted, corrected, notices = _intersect_tables(predicted, corrected)
    is_unusable = predicted.get_text_column("quality") == QualityVerdict.UNUSABLE
    require_possible_values(predicted.select_rows(~is_unusable))
    predicted_values = np.where(is_unusable[:, None], np.nan, predicted.values)
    if one_sided_count := int((np.isnan(predicted_values) != np.isnan(corrected.values)).sum()):
        count_text = format_count(one_sided_count, "value")
        notices.append(f"Left out of both: {count_text} that only one segmentation gives.")
    if "model" in predicted.text_columns:
        notices.append(f"The predictions are by {format_value_counts(predicted.get_text_column('model'))}.")
    has_methods = "method" in predicted.text_columns and "method" in corrected.text_columns
    if has_methods and (predicted.get_text_column("method") != corrected.get_text_column("method")).any():
        notices.append("Some scans differ in thickness method too, which adds to the model's error.")

    nan_if_missing: Floats = 0 * predicted_values + 0 * corrected.values
    corrected = replace(corrected, values=corrected.values + nan_if_missing, notices=tuple(notices))
    text_columns = {**corrected.text_columns, "analysis_id": predicted.get_text_column("analysis_id")}
    predicted = replace(corrected, values=predicted_values + nan_if_missing, text_columns=text_columns)
    try:
        corrected_analysis = run_study(corrected, design)
    except StatisticsError as error:
        cause = f"{error.cause}, among the {format_count(len(corrected), 'scan')} with both segmentations"
        raise StatisticsError(cause, error.remedy, error.path) from error
    predicted_analysis = run_study(predicted, design)
    differences: Floats = predicted_analysis.cohort.scans.values - corrected_analysis.cohort.scans.values
    errors = np.ma.masked_invalid(differences)
    bias, mean_absolute_error = (array.mean(axis=0).filled(np.nan) for array in (errors, abs(errors)))
    return SegmentationComparison(corrected_analysis, predicted_analysis, bias, mean_absolute_error)


def list_shared_measures(first: ScanTable, second: ScanTable) -> list[OutcomeMeasure]:
    """Return the measures of `first` that `second` has too; raise `StatisticsError` if there is none."""
    if measures := [measure for measure in first.measures if measure in second.measures]:
        return measures
    raise StatisticsError(
        "The two tables share no measurement", "Specify the same columns, in the same units"
    )


def _intersect_tables(predicted: ScanTable, corrected: ScanTable) -> tuple[ScanTable, ScanTable, list[str]]:
    """Return both tables with only their shared scans and measures, aligned, and notices of the rest."""
    measures = list_shared_measures(corrected, predicted)
    predicted_rows, corrected_rows = _match_scans(predicted, corrected)
    notices = list(dict.fromkeys((*corrected.notices, *predicted.notices)))
    for kind, table in (("predicted", predicted), ("corrected", corrected)):
        if unmatched_count := len(table) - len(predicted_rows):
            count_text = format_count(unmatched_count, "scan")
            notices.append(f"Left out: {count_text} found only among the {kind} ones.")
        if unmatched_measures := [measure for measure in table.measures if measure not in measures]:
            notices.append(
                f"Left out: {format_list(unmatched_measures, 4)}, which only the {kind} table has."
            )
    return (
        predicted.select_rows(predicted_rows).select_measures(measures),
        corrected.select_rows(corrected_rows).select_measures(measures),
        notices,
    )


def _match_scans(predicted: ScanTable, corrected: ScanTable) -> tuple[Integers, Integers]:
    """Return the row indices of the shared scans in `predicted` and in `corrected`."""
    shared_columns = [
        name
        for name in ("scan_id", *_VISIT_KEY_COLUMNS)
        if all((table.get_text_column(name) != "").any() for table in (predicted, corrected))
    ]
    if not {"scan_id", "patient_id"}.intersection(shared_columns):
        raise StatisticsError("No column identifies the scans", "Give both tables a scan_id")
    keys = ["scan_id"] if "scan_id" in shared_columns else shared_columns
    predicted_index, corrected_index = _index_rows(predicted, keys), _index_rows(corrected, keys)
    row_pairs = [
        (predicted_index[key], row) for key, row in corrected_index.items() if key in predicted_index
    ]
    if not row_pairs:
        raise StatisticsError("The two tables share no scan", f"Check that their {format_list(keys)} agree")
    predicted_rows, corrected_rows = np.array(row_pairs).T
    for name in {"patient_id", "eye"}.intersection(shared_columns):
        predicted_cells = predicted.get_text_column(name)[predicted_rows]
        corrected_cells = corrected.get_text_column(name)[corrected_rows]
        is_conflict = (predicted_cells != corrected_cells) & (predicted_cells != "") & (corrected_cells != "")
        for index in np.flatnonzero(is_conflict):
            raise StatisticsError(
                f"Predicted {predicted.row_labels[predicted_rows[index]]} and corrected "
                f"{corrected.row_labels[corrected_rows[index]]} have the same scan_id, "
                f"but a different {name}",
                "Export both from the same library with the same options",
            )
    return predicted_rows, corrected_rows


def _index_rows(scans: ScanTable, keys: list[str]) -> dict[tuple[str, ...], int]:
    """Return each row's index by its values in the columns `keys`, which must be unique."""
    rows: dict[tuple[str, ...], int] = {}
    for row, key in enumerate(zip(*(scans.get_text_column(name).tolist() for name in keys), strict=True)):
        if key[0] and (first_row := rows.setdefault(key, row)) != row:
            raise StatisticsError(
                f"Both {scans.row_labels[first_row]} and {scans.row_labels[row]} "
                f"have the same {format_list(keys)}",
                "Give each scan its own scan_id, the same in both tables",
                scans.path,
            )
    return rows
