"""The CSV files of an analysis of change over time. An empty cell was not calculated."""

from collections.abc import Iterator, Sequence

from octdr_desktop.cohort.longitudinal.analysis import LongitudinalAnalysis
from octdr_desktop.cohort.longitudinal.courses import NOT_INCLUDED
from octdr_desktop.cohort.longitudinal.results import Estimate, JointTest, MeasureChange
from octdr_desktop.cohort.longitudinal.windows import find_window_indices
from octdr_desktop.cohort.statistics.csv_tables import encode_rows

_Rows = Iterator[Sequence[object]]
_MEASURE_COLUMNS = ("layer", "sector", "unit")
_WINDOW_COLUMNS = ("window", "target_day")


def build_longitudinal_csv_files(analysis: LongitudinalAnalysis) -> dict[str, bytes]:
    """Return each file's content by name. A table without results has only its header."""
    tables = {
        "change_over_time": _iter_test_rows,
        "change_by_window": _iter_window_rows,
        "change_differences": _iter_contrast_rows,
        "responders": _iter_responder_rows,
        "time_to_dry": _iter_dry_centre_rows,
        "time_to_dry_curves": _iter_curve_rows,
        "injections": _iter_injection_rows,
        "injections_by_window": _iter_cumulative_injection_rows,
        "change_scans": _iter_scan_rows,
    }
    return {f"{name}.csv": encode_rows(iter_rows(analysis)) for name, iter_rows in tables.items()}


def _list_estimate_columns(name: str) -> tuple[str, ...]:
    return name, f"{name}_ci_low", f"{name}_ci_high"


def _get_estimate_cells(estimate: Estimate) -> tuple[float, ...]:
    return estimate.value, estimate.ci_low, estimate.ci_high


def _get_measure_cells(result: MeasureChange) -> tuple[str, ...]:
    return result.measure.layer, result.measure.sector, result.measure.unit


def _get_test_cells(test: JointTest) -> tuple[float, ...]:
    return test.p, test.q, test.f, test.df, test.denominator_df


def _iter_test_rows(analysis: LongitudinalAnalysis) -> _Rows:
    statistics = ("p", "q", "f", "df", "denominator_df")
    test_columns = (f"{statistic}_{test}" for test in ("group_by_time", "time") for statistic in statistics)
    yield *_MEASURE_COLUMNS, *test_columns, "patients", "eyes", "observations", "compared_windows", "note"
    for result in analysis.results:
        tests = {"Group by time": result.group_by_time, "Time": result.time}
        yield (
            *_get_measure_cells(result),
            *(cell for test in tests.values() for cell in _get_test_cells(test)),
            *(result.patient_count, result.eye_count, result.observation_count),
            "; ".join(analysis.windows[index].label for index in result.compared_windows),
            ". ".join(
                (*(f"{name}: {test.note}" for name, test in tests.items() if test.note), *result.notes)
            ),
        )


def _iter_window_rows(analysis: LongitudinalAnalysis) -> _Rows:
    yield (
        *(
            *_MEASURE_COLUMNS,
            "group",
            *_WINDOW_COLUMNS,
            "first_day",
            "last_day",
            "mean_day",
            "patients",
            "eyes",
        ),
        *("mean", "sd", *_list_estimate_columns("observed_change"), "observed_change_sd"),
        *(*_list_estimate_columns("modelled_change"), "note"),
    )
    for result in (*analysis.results, *analysis.described_results):
        for group, changes in zip(analysis.groups, result.changes, strict=True):
            for window, change in zip(analysis.windows, changes, strict=True):
                yield (
                    *(*_get_measure_cells(result), group, window.label),
                    *(window.target_day, window.first_day, window.last_day, change.mean_day),
                    *(change.patient_count, change.eye_count, change.mean, change.sd),
                    *(*_get_estimate_cells(change.observed_change), change.change_sd),
                    *_get_estimate_cells(change.modelled_change),
                    change.note or ("" if result.is_modelled else "Not selected for the model"),
                )


def _iter_contrast_rows(analysis: LongitudinalAnalysis) -> _Rows:
    yield (
        *_MEASURE_COLUMNS,
        *_WINDOW_COLUMNS,
        "group_a",
        "group_b",
        *_list_estimate_columns("difference"),
        "p",
        "p_holm",
    )
    for result in analysis.results:
        for contrast in result.contrasts:
            window = analysis.windows[contrast.window_index]
            yield (
                *(*_get_measure_cells(result), window.label, window.target_day),
                *(analysis.groups[contrast.first_group], analysis.groups[contrast.second_group]),
                *(*_get_estimate_cells(contrast.difference), contrast.difference.p, contrast.p_adjusted),
            )


def _iter_responder_rows(analysis: LongitudinalAnalysis) -> _Rows:
    yield (
        *("rule", "group", *_WINDOW_COLUMNS, "eyes", "responders"),
        *(*_list_estimate_columns("proportion"), *_list_estimate_columns("difference")),
    )
    for result in analysis.responders:
        for group, rates in zip(analysis.groups, result.rates, strict=True):
            for window, rate in zip(analysis.windows[1:], rates[1:], strict=True):
                yield (
                    *(
                        str(result.rule),
                        group,
                        window.label,
                        window.target_day,
                        rate.eye_count,
                        rate.responder_count,
                    ),
                    *(*_get_estimate_cells(rate.proportion), *_get_estimate_cells(rate.difference)),
                )


def _iter_dry_centre_rows(analysis: LongitudinalAnalysis) -> _Rows:
    yield (
        *("group", "patients", "eyes", "dry_eyes", "censored_eyes", *_list_estimate_columns("median_days")),
        *(*_list_estimate_columns("hazard_ratio"), "p_hazard_ratio", "p_log_rank", "note"),
    )
    if result := analysis.dry_centre:
        for group, curve in zip(analysis.groups, result.curves, strict=True):
            yield (
                *(
                    group,
                    curve.patient_count,
                    curve.eye_count,
                    curve.event_count,
                    curve.eye_count - curve.event_count,
                ),
                *(*_get_estimate_cells(curve.median_days), *_get_estimate_cells(curve.hazard_ratio)),
                *(curve.hazard_ratio.p, result.test.p, result.test.note),
            )


def _iter_curve_rows(analysis: LongitudinalAnalysis) -> _Rows:
    yield "group", "day", "eyes_at_risk", *_list_estimate_columns("dry_fraction")
    if result := analysis.dry_centre:
        for group, curve in zip(analysis.groups, result.curves, strict=True):
            columns = curve.days, curve.at_risk_counts, curve.dry_fraction, curve.ci_low, curve.ci_high
            if curve.eye_count:
                yield from (
                    (group, *cells) for cells in zip(*(column.tolist() for column in columns), strict=True)
                )


def _iter_injection_rows(analysis: LongitudinalAnalysis) -> _Rows:
    quartiles = ("q1", "median", "q3")
    yield (
        *("group", "eyes", "injected_eyes", "injections", *_list_estimate_columns("mean_count")),
        *(f"count_{name}" for name in quartiles),
        *(*_list_estimate_columns("per_year"), "intervals", *_list_estimate_columns("mean_interval_days")),
        *(f"interval_days_{name}" for name in quartiles),
    )
    for group, result in zip(analysis.groups, analysis.injections, strict=False):
        yield (
            *(group, result.eye_count, result.injected_eye_count, result.injection_count),
            *(*_get_estimate_cells(result.mean_count), *result.count_quartiles),
            *(*_get_estimate_cells(result.per_year), result.interval_count),
            *(*_get_estimate_cells(result.mean_interval_days), *result.interval_quartiles_days),
        )


def _iter_cumulative_injection_rows(analysis: LongitudinalAnalysis) -> _Rows:
    yield "group", *_WINDOW_COLUMNS, *_list_estimate_columns("mean_count")
    for group, result in zip(analysis.groups, analysis.injections, strict=False):
        for window, count in zip(analysis.windows[1:], result.cumulative_counts[1:], strict=True):
            yield group, window.label, window.target_day, *_get_estimate_cells(count)


def _iter_scan_rows(analysis: LongitudinalAnalysis) -> _Rows:
    """Scans are identified by their row or library number, never by patient id."""
    courses = analysis.courses
    columns = (
        courses.source.row_labels,
        courses.scan_eyes,
        courses.scan_days,
        find_window_indices(analysis.windows, courses.scan_days),
        analysis.omission_reasons,
    )
    yield "scan", "group", "days_from_baseline", "window", "left_out"
    for label, eye, day, window, reason in zip(*(column.tolist() for column in columns), strict=True):
        group = "" if eye == NOT_INCLUDED else analysis.groups[courses.eye_groups[eye]]
        yield label, group, day, "" if reason else analysis.windows[window].label, reason
