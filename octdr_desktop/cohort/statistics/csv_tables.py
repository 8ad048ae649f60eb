"""The statistics' CSV files. An empty cell was not calculated, and the `note` column gives the reason."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from octdr_desktop.cohort.statistics.analysis import CohortAnalysis, MeasureResult
from octdr_desktop.cohort.statistics.contrasts import Contrast
from octdr_desktop.cohort.statistics.descriptive import PERCENTILES
from octdr_desktop.cohort.statistics.inference import EffectEstimate
from octdr_desktop.cohort.statistics.segmentation_comparison import (
    SegmentationComparison,
    SignificanceAgreement,
)
from octdr_desktop.util.csv_output import CsvWriter

_Rows = Iterator[Sequence[object]]

_WRITER = CsvWriter(float_format="z.12g")
_MEASURE_COLUMNS = ("layer", "sector", "unit")
_ESTIMATE_COLUMNS = ("ci_low", "ci_high", "t", "df", "p", "q", "p_cautious", "q_cautious")
_MEAN_COLUMNS = ("mean_a", "sd_a", "mean_b", "sd_b")
_SAMPLE_SIZE_COLUMNS = ("n_a", "n_b", "scans_a", "scans_b")


def build_analysis_csv_files(analysis: CohortAnalysis) -> dict[str, bytes]:
    """Return each file's content by name."""
    if analysis.has_several_groups:
        tables = {
            "group_demographics": _iter_group_demographics_rows(analysis),
            "overall_tests": _iter_overall_rows(analysis),
            "pairwise_contrasts": _iter_contrast_rows(analysis),
            **({"trend_tests": _iter_trend_rows(analysis)} if analysis.trend_order else {}),
        }
    else:
        tables = {
            "demographics": _iter_demographics_rows(analysis),
            "group_differences": _iter_difference_rows(analysis),
        }
    tables["acuity_correlations"] = _iter_correlation_rows(analysis)
    tables["distributions"] = _iter_distribution_rows(analysis)
    if not analysis.has_several_groups:
        tables["matched_pairs"] = _iter_pair_rows(analysis)
    tables["scans"] = _iter_scan_rows(analysis)
    return {f"{name}.csv": encode_rows(rows) for name, rows in tables.items()}


def list_design_dependent_headers(analysis: CohortAnalysis) -> dict[str, list[str]]:
    """Return the header of each file that only some designs have, by file name."""
    tables = {
        "demographics": _iter_demographics_rows,
        "group_differences": _iter_difference_rows,
        "matched_pairs": _iter_pair_rows,
        "group_demographics": _iter_group_demographics_rows,
        "overall_tests": _iter_overall_rows,
        "pairwise_contrasts": _iter_contrast_rows,
        "trend_tests": _iter_trend_rows,
    }
    return {f"{name}.csv": list(map(str, next(iter_rows(analysis)))) for name, iter_rows in tables.items()}


def build_comparison_csv_files(comparison: SegmentationComparison) -> dict[str, bytes]:
    """Return each file's content by name."""
    return {
        "predicted_against_corrected.csv": encode_rows(_iter_comparison_rows(comparison)),
        "compared_scans.csv": encode_rows(_iter_scan_rows(comparison.corrected)),
    }


def encode_rows(rows: _Rows) -> bytes:
    """A perfect correlation has an infinite t, which is written as an empty cell."""
    return _WRITER.encode_rows(
        [None if isinstance(cell, float) and math.isinf(cell) else cell for cell in row] for row in rows
    )


def _get_measure_cells(result: MeasureResult) -> tuple[str, ...]:
    return result.measure.layer, result.measure.sector, result.measure.unit


def _get_estimate_cells(estimate: EffectEstimate) -> tuple[float, ...]:
    test_statistics = (
        estimate.t,
        estimate.df,
        estimate.p,
        estimate.q,
        estimate.p_cautious,
        estimate.q_cautious,
    )
    return estimate.value, estimate.ci_low, estimate.ci_high, *test_statistics


def _iter_demographics_rows(analysis: CohortAnalysis) -> _Rows:
    demographics, blank = analysis.demographics, (None,) * 4
    yield "variable", "group_a", "group_b", "n_a", "n_b", "mean_a", "sd_a", "mean_b", "sd_b", "p"
    for name, counts in (
        ("patients", demographics.patient_counts),
        ("eyes", demographics.eye_counts),
        ("scans", demographics.scan_counts),
    ):
        yield name, *analysis.groups, *(counts or (None, None)), *blank, None
    for sex, counts in demographics.sex_counts.items():
        yield (
            f"sex_{sex or 'unknown'}",
            *analysis.groups,
            *counts,
            *blank,
            demographics.p_values["sex"] if sex else None,
        )
    for name, (a, b) in demographics.summaries.items():
        yield (
            name,
            *analysis.groups,
            a.patient_count,
            b.patient_count,
            a.mean,
            a.sd,
            b.mean,
            b.sd,
            demographics.p_values[name],
        )


def _iter_difference_rows(analysis: CohortAnalysis) -> _Rows:
    def get_cells(test: EffectEstimate) -> Sequence[object]:
        return *test.patient_counts, *test.scan_counts, *_get_estimate_cells(test)

    names = *_SAMPLE_SIZE_COLUMNS, "difference", *_ESTIMATE_COLUMNS
    yield *_MEASURE_COLUMNS, "group_a", "group_b", *_MEAN_COLUMNS, *_list_test_columns(*names)
    for result in analysis.results:
        means = (cell for summary in result.summaries for cell in (summary.mean, summary.sd))
        yield *_get_measure_cells(result), *analysis.groups, *means, *_list_test_cells(result, get_cells)


def _iter_group_demographics_rows(analysis: CohortAnalysis) -> _Rows:
    demographics = analysis.demographics
    yield "variable", "group", "n", "mean", "sd", "p"
    counts = {
        "patients": (demographics.patient_counts, None),
        "eyes": (demographics.eye_counts or (None,) * len(analysis.groups), None),
        "scans": (demographics.scan_counts, None),
        **{
            f"sex_{sex or 'unknown'}": (sex_counts, demographics.p_values["sex"] if sex else None)
            for sex, sex_counts in demographics.sex_counts.items()
        },
    }
    for name, (group_counts, p) in counts.items():
        for group, count in zip(analysis.groups, group_counts, strict=True):
            yield name, group, count, None, None, p
    for name, summaries in demographics.summaries.items():
        for group, summary in zip(analysis.groups, summaries, strict=True):
            yield name, group, summary.patient_count, summary.mean, summary.sd, demographics.p_values[name]


def _list_test_columns(*names: str) -> list[str]:
    """Return `names` for Welch's test, then for ANCOVA, then the columns of their notes."""
    columns = [f"{name}_{test}" for test in ("welch", "ancova") for name in names]
    return [*columns, "adjusted_for", "note_welch", "note_ancova"]


def _list_test_cells(
    tests: MeasureResult | Contrast, get_cells: Callable[[EffectEstimate], Sequence[object]]
) -> list[object]:
    welch, ancova = tests.welch, tests.ancova
    return [*get_cells(welch), *get_cells(ancova), " ".join(ancova.adjusted_for), welch.note, ancova.note]


def _iter_overall_rows(analysis: CohortAnalysis) -> _Rows:
    def get_cells(test: EffectEstimate) -> Sequence[object]:
        sizes = sum(test.patient_counts), sum(test.scan_counts)
        return *sizes, test.f, test.numerator_df, test.df, test.p, test.q, test.p_cautious

    names = "n", "scans", "f", "numerator_df", "df", "p", "q", "p_cautious"
    yield *_MEASURE_COLUMNS, *_list_test_columns(*names)
    for result in analysis.results:
        yield *_get_measure_cells(result), *_list_test_cells(result, get_cells)


def _iter_contrast_rows(analysis: CohortAnalysis) -> _Rows:
    def get_cells(test: EffectEstimate) -> Sequence[object]:
        estimate_cells = _get_estimate_cells(test)[:-1]
        return *test.patient_counts, *test.scan_counts, *estimate_cells, test.p_holm, test.p_holm_cautious

    names = *_SAMPLE_SIZE_COLUMNS, "difference", *_ESTIMATE_COLUMNS[:-1], "p_holm", "p_holm_cautious"
    yield *_MEASURE_COLUMNS, "group_a", "group_b", *_MEAN_COLUMNS, *_list_test_columns(*names)
    for result in analysis.results:
        summaries = dict(zip(analysis.groups, result.summaries, strict=True))
        for pair, contrast in result.contrasts.items():
            means = (cell for name in pair for cell in (summaries[name].mean, summaries[name].sd))
            yield *_get_measure_cells(result), *pair, *means, *_list_test_cells(contrast, get_cells)


def _iter_trend_rows(analysis: CohortAnalysis) -> _Rows:
    def get_cells(test: EffectEstimate) -> Sequence[object]:
        return sum(test.patient_counts), sum(test.scan_counts), *_get_estimate_cells(test)[:-1]

    yield *_MEASURE_COLUMNS, "order", *_list_test_columns("n", "scans", "slope", *_ESTIMATE_COLUMNS[:-1])
    order = " < ".join(analysis.trend_order)
    for result in analysis.results:
        if result.trend:
            yield *_get_measure_cells(result), order, *_list_test_cells(result.trend, get_cells)


def _iter_correlation_rows(analysis: CohortAnalysis) -> _Rows:
    yield "group", *_MEASURE_COLUMNS, "n", "scans", "r", *_ESTIMATE_COLUMNS, "adjusted_for", "note"
    for group_index, group in enumerate(analysis.groups):
        for result in analysis.results:
            estimate = result.acuity[group_index]
            sizes = estimate.patient_counts[group_index], estimate.scan_counts[group_index]
            yield (
                group,
                *_get_measure_cells(result),
                *sizes,
                *_get_estimate_cells(estimate),
                " ".join(estimate.adjusted_for),
                estimate.note,
            )


def _iter_distribution_rows(analysis: CohortAnalysis) -> _Rows:
    yield (
        "group",
        *_MEASURE_COLUMNS,
        "n",
        "mean",
        "sd",
        *(f"percentile_{percentile}" for percentile in PERCENTILES),
    )
    for result in analysis.results:
        for group, summary in zip(analysis.groups, result.summaries, strict=True):
            yield (
                group,
                *_get_measure_cells(result),
                summary.patient_count,
                summary.mean,
                summary.sd,
                *summary.percentiles,
            )


def _iter_pair_rows(analysis: CohortAnalysis) -> _Rows:
    scans = analysis.cohort.scans
    yield "pair", "group", "scan", "eye", "sex", "age", "diabetes_years"
    for number, pair in enumerate(analysis.pairs, 1):
        for group, row in zip(analysis.groups, pair.rows, strict=True):
            years = (scans.get_numeric_column(name)[row] for name in ("age", "diabetes_years"))
            yield number, group, scans.row_labels[row], pair.eye, pair.sex, *years


def _iter_scan_rows(analysis: CohortAnalysis) -> _Rows:
    """List every scan of the source, including the excluded ones, without patient ids."""
    cohort = analysis.cohort
    source, is_included = cohort.source, cohort.exclusion_reasons == ""
    groups = np.full(len(source), "", object)
    groups[is_included] = np.array(analysis.groups)[cohort.group_indices]
    missing_by_column = {
        name: source.find_missing_values(name).tolist() for name in (*cohort.covariates, "logmar")
    }
    yield "scan", "group", "left_out", "lacks"
    for row, cells in enumerate(zip(source.row_labels, groups, cohort.exclusion_reasons, strict=True)):
        yield *cells, " ".join(name for name, missing in missing_by_column.items() if missing[row])


def _iter_comparison_rows(comparison: SegmentationComparison) -> _Rows:
    analysis = comparison.corrected
    tests = "welch", "ancova", *(f"acuity {group}" for group in analysis.groups)
    estimate_columns = [
        f"{name}_{segmentation}"
        for segmentation in ("corrected", "predicted")
        for name in ("effect", *_ESTIMATE_COLUMNS, "note")
    ]
    yield *_MEASURE_COLUMNS, "bias", "mean_absolute_error", "test", "n", "significant_in", *estimate_columns
    errors = zip(comparison.bias.tolist(), comparison.mean_absolute_error.tolist(), strict=True)
    for corrected, predicted, error in zip(
        analysis.results, comparison.predicted.results, errors, strict=True
    ):
        for test, *estimates in zip(tests, corrected.estimates, predicted.estimates, strict=True):
            cells = (
                cell for estimate in estimates for cell in (*_get_estimate_cells(estimate), estimate.note)
            )
            yield (
                *_get_measure_cells(corrected),
                *error,
                test,
                sum(estimates[0].patient_counts),
                SignificanceAgreement.from_estimates(*estimates),
                *cells,
            )
