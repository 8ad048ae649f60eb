"""The formatted tables of a comparison of three or more groups."""

from collections.abc import Iterator
from dataclasses import replace

from octdr_desktop.cohort.statistics import CohortAnalysis, EffectEstimate, MeasureResult
from octdr_desktop.cohort_report.tables import (
    ResultTable,
    choose_decimals,
    describe_ancova,
    describe_group_columns,
    describe_visits,
    format_layer_label,
    format_mean_and_sd,
    format_p_cell,
    format_q_cell,
    format_significance_note,
    format_with_interval,
    group_by_layer,
)

HOLM_NOTE = "p is adjusted by Holm's method for the pairs of each measurement; the intervals are not."


def with_holm_p(estimate: EffectEstimate) -> EffectEstimate:
    """Return a pair's estimate as it is displayed: with Holm's adjustment in place of each p."""
    return replace(estimate, p=estimate.p_holm, p_cautious=estimate.p_holm_cautious)


def describe_trend(study: CohortAnalysis) -> str:
    return f"The slope is the change for each step of {' < '.join(study.trend_order)}."


def build_group_tables(study: CohortAnalysis, emphasis: str = "Bold") -> list[ResultTable]:
    """Return the tables of the overall tests, the pairs and, if the groups are ordered, the trend."""
    notes = f"{describe_visits(study)} {describe_ancova(study)} {format_significance_note(emphasis)}"
    tables = [_build_overall_table(study, notes), _build_pair_table(study, notes)]
    return [*tables, _build_trend_table(study, notes)] if study.trend_order else tables


def _build_overall_table(study: CohortAnalysis, notes: str) -> ResultTable:
    rows = []
    for result, cells, digits in _iter_labelled_results(study):
        cells += [format_mean_and_sd(summary, digits) for summary in result.summaries]
        for test in (result.welch, result.ancova):
            cells += [str(sum(test.patient_counts)), format_p_cell(test), format_q_cell(test)]
        rows.append([cells])
    return ResultTable(
        "Overall test",
        "Mean ± SD over patients, and the test that all groups have the same mean. n is the sum of the "
        f"groups' patients.{describe_group_columns(study)} {notes}",
        ("", "", *study.groups, "n", "Welch p", "q", "n", "ANCOVA p", "q"),
        (1.9, 0.6, *[1.75] * len(study.groups), 0.7, 1.1, 0.95, 0.7, 1.3, 0.95),
        rows,
        label_column_count=2,
    )


def _build_pair_table(study: CohortAnalysis, notes: str) -> ResultTable:
    row_groups = []
    for result, labels, digits in _iter_labelled_results(study):
        rows = []
        for (first, second), contrast in result.contrasts.items():
            cells = [*labels, f"{second} − {first}"]
            for test in (contrast.welch, contrast.ancova):
                sizes = " / ".join(map(str, reversed(test.patient_counts)))
                cells += [sizes, *_format_effect_cells(with_holm_p(test), digits)]
            rows.append(cells)
        row_groups += [rows] if len(rows) <= 15 else [[row] for row in rows]
    tests = (cell for test in ("Welch", "ANCOVA") for cell in ("n", f"{test} (95% CI)", "Holm p", "q"))
    return ResultTable(
        "Pairwise contrasts",
        f"Differences between means; n is patients. {HOLM_NOTE} {notes}",
        ("", "", "", *tests),
        (1.9, 0.6, 2.7, *(1.2, 2.9, 1, 0.95) * 2),
        row_groups,
        label_column_count=3,
    )


def _build_trend_table(study: CohortAnalysis, notes: str) -> ResultTable:
    rows = []
    for result, cells, digits in _iter_labelled_results(study):
        assert result.trend is not None
        for test in (result.trend.welch, result.trend.ancova):
            cells += [str(sum(test.patient_counts)), *_format_effect_cells(test, digits)]
        rows.append([cells])
    tests = (cell for test in ("Welch", "ANCOVA") for cell in ("n", f"{test} slope (95% CI)", "p", "q"))
    return ResultTable(
        "Trend",
        f"{describe_trend(study)} n is the sum of the groups' patients. {notes}",
        ("", "", *tests),
        (1.9, 0.6, *(0.8, 2.9, 0.95, 0.95) * 2),
        rows,
        label_column_count=2,
    )


def _iter_labelled_results(study: CohortAnalysis) -> Iterator[tuple[MeasureResult, list[str], int]]:
    """Yield each result with its two label cells and its number of decimals."""
    for layer in group_by_layer(study.results):
        label, digits = format_layer_label(layer).replace(" (ILM–BM)", ""), choose_decimals(layer)
        for result in layer:
            yield result, [label, result.measure.sector], digits


def _format_effect_cells(test: EffectEstimate, digits: int) -> list[str]:
    return [format_with_interval(test, digits), format_p_cell(test), format_q_cell(test)]
