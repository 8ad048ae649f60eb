"""Statistical results as formatted tables, for the PDF, the window and the terminal."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from octdr_desktop.cohort.statistics import (
    SIGNIFICANCE_LEVEL,
    CohortAnalysis,
    EffectEstimate,
    MeasureResult,
    SegmentationComparison,
    SignificanceAgreement,
)
from octdr_desktop.cohort.statistics.descriptive import SummaryStatistics
from octdr_desktop.domain import Sex
from octdr_desktop.measurement.metric_specs import REGION_DESCRIPTIONS
from octdr_desktop.presentation import WITHHELD, format_number, labels

TextRow = Sequence[str]

_MAX_UNLISTED_GROUP_COUNT = 5
_VARIABLES = {"age": ("Age, years", 1), "diabetes_years": ("Diabetes, years", 1), "logmar": ("logMAR", 2)}
UNCONFIRMED_NOTE = (
    "A p in brackets is not confirmed by the checks for skew, unequal variances and acquisition."
)


def format_significance_note(emphasis: str = "Bold") -> str:
    """`emphasis` names the style in which the reader sees a `SignificantCell`."""
    return (
        f"{emphasis} is below {SIGNIFICANCE_LEVEL}. {UNCONFIRMED_NOTE} q includes those checks and is "
        "adjusted for false discovery. A dash was not tested."
    )


class SignificantCell(str):
    """A cell that is highlighted as significant."""


@dataclass(frozen=True)
class ResultTable:
    title: str
    caption: str
    header: TextRow
    column_weights: Sequence[float]
    """Relative column widths."""
    groups: Sequence[Sequence[TextRow]]
    """Groups of rows that are kept on one page."""
    label_column_count: int = 1
    """The number of leading, left-aligned label columns."""

    @property
    def rows(self) -> list[TextRow]:
        return [row for group in self.groups for row in group]


def format_p(p: float) -> str:
    """Format a p-value. A value just below the significance level never rounds up to it."""
    text = (
        "<0.001"
        if p < 0.001
        else format_number(min(p, SIGNIFICANCE_LEVEL - 0.001) if p < SIGNIFICANCE_LEVEL else p, 3)
    )
    return SignificantCell(text) if p < SIGNIFICANCE_LEVEL else text


def format_p_cell(test: EffectEstimate) -> str:
    return f"[{format_p(test.p)}]" if test.is_unconfirmed else format_p(test.p)


def format_q_cell(test: EffectEstimate) -> str:
    return format_p(test.q)


def choose_decimals(results: Iterable[MeasureResult]) -> int:
    """Return enough decimals to resolve a tenth of the SD between patients."""
    return choose_decimals_for_sd(
        max((s.sd for result in results for s in result.summaries if s.sd > 0), default=1)
    )


def choose_decimals_for_sd(sd: float) -> int:
    return min(max(1 - math.floor(math.log10(sd)), 1 if sd < 100 else 0), 4)


def group_by_layer(results: Iterable[MeasureResult]) -> list[list[MeasureResult]]:
    return [list(layer_results) for _, layer_results in groupby(results, lambda result: result.measure.layer)]


def format_layer_label(results: Sequence[MeasureResult]) -> str:
    measure = results[0].measure
    return ", ".join(filter(None, (measure.label, measure.unit_label)))


def format_sex_label(sex: str) -> str:
    return f"Sex {sex}" if sex.isdigit() else labels.SEX_LABELS[Sex(sex) if sex else None]


def format_title(study: CohortAnalysis) -> str:
    if study.has_several_groups:
        return f"{len(study.groups)} groups by {study.cohort.scans.grouped_by}"
    return " against ".join(study.groups)


def describe_group_columns(study: CohortAnalysis) -> str:
    """Return a caption's sentence, with a leading space, if so many headings may be truncated."""
    is_crowded = len(study.groups) > _MAX_UNLISTED_GROUP_COUNT
    return f" From the left: {'; '.join(study.groups)}." if is_crowded else ""


def describe_visits(study: CohortAnalysis) -> str:
    return f"Values are from {study.cohort.design.visits.description}."


def describe_ancova(study: CohortAnalysis) -> str:
    tested = any(
        result.ancova.is_tested or any(pair.ancova.is_tested for pair in result.contrasts.values())
        for result in study.results
    )
    return f"ANCOVA is {_describe_adjustment(study)}." if tested else "ANCOVA could not be calculated."


def _describe_adjustment(study: CohortAnalysis) -> str:
    covariate_names = {
        name for family in study.list_families().values() for test in family for name in test.adjusted_for
    }
    return (
        f"adjusted for {study.cohort.scans.format_covariates(covariate_names)}"
        if covariate_names
        else "not adjusted"
    )


def build_demographics_table(study: CohortAnalysis) -> ResultTable:
    demographics, group_count = study.demographics, len(study.groups)

    def make_count_row(caption: str, pair: Sequence[int] | None, p: str = "") -> TextRow:
        return caption, *([f"{count:,}" for count in pair] if pair else [WITHHELD] * group_count), p

    rows = [
        make_count_row("Patients", demographics.patient_counts),
        make_count_row("Eyes", demographics.eye_counts),
        make_count_row("Scans", demographics.scan_counts),
    ]
    if demographics.shared_patient_count and not study.has_several_groups:
        rows.insert(1, make_count_row("Patients in both groups", (demographics.shared_patient_count,) * 2))
    for index, (sex, pair) in enumerate(demographics.sex_counts.items()):
        rows.append(
            make_count_row(
                format_sex_label(sex), pair, "" if index else format_p(demographics.p_values["sex"])
            )
        )
    for name, (caption, digits) in _VARIABLES.items():
        cells = (
            format_mean_and_sd(summary, digits)
            + (f" (n = {summary.patient_count})" if 0 < summary.patient_count < patient_count else "")
            for summary, patient_count in zip(
                demographics.summaries[name], demographics.patient_counts, strict=True
            )
        )
        rows.append((caption, *cells, format_p_cell(demographics.estimates[name])))
    test, sex_test = ("ANOVA", "the chi-square") if study.has_several_groups else ("test", "Fisher's exact")
    caption = (
        f"Mean ± SD over patients, with Welch's {test}; {sex_test} test for sex. {describe_visits(study)}"
    )
    caption += describe_group_columns(study)
    if demographics.shared_patient_count and study.has_several_groups:
        caption += f" Patients in more than one group: {demographics.shared_patient_count:,}."
    if any(estimate.is_unconfirmed for estimate in demographics.estimates.values()):
        caption += f" {UNCONFIRMED_NOTE}"
    return ResultTable(
        "Demographics",
        caption,
        ("", *study.groups, "p"),
        (1.2, *[1] * group_count, 0.6),
        [[row] for row in rows],
    )


def build_overview_table(study: CohortAnalysis) -> ResultTable:
    rows = []
    for test, estimates in study.list_families().items():
        counts = np.sum(
            [(e.is_tested, e.p_cautious < SIGNIFICANCE_LEVEL, e.q < SIGNIFICANCE_LEVEL) for e in estimates],
            axis=0,
        )
        rows.append([(test, *map(str, counts))])
    caption = (
        f"Of {len(study.results)} measurements, excluding those that fail a robustness check. "
        f"By chance alone, one in twenty has p below {SIGNIFICANCE_LEVEL}."
    )
    if study.has_several_groups:
        caption += " Each pair of groups counts separately, with its p before Holm's adjustment."
    return ResultTable(
        "Findings",
        caption,
        ("", "Tested", f"p < {SIGNIFICANCE_LEVEL}", f"q < {SIGNIFICANCE_LEVEL}"),
        (1.2, 1, 1, 0.6),
        rows,
    )


def build_significance_table(study: CohortAnalysis) -> ResultTable:
    formatters: dict[str, Callable[[MeasureResult], str]] = {
        "Welch p": lambda result: format_p_cell(result.welch),
        "Welch q": lambda result: format_q_cell(result.welch),
        "ANCOVA p": lambda result: format_p_cell(result.ancova),
        "ANCOVA q": lambda result: format_q_cell(result.ancova),
    }
    groups = format_title(study)
    if study.has_several_groups:
        groups += ": the overall test"
    caption = f"{groups}. {describe_visits(study)} {describe_ancova(study)} {format_significance_note()}"
    return _build_sector_table("Differences between the groups", caption, study, formatters)


def build_effects_table(study: CohortAnalysis, emphasis: str = "Bold") -> ResultTable:
    first, second = study.groups
    rows = []
    for layer in group_by_layer(study.results):
        digits = choose_decimals(layer)
        for result in layer:
            cells = [format_layer_label(layer).replace(" (ILM–BM)", ""), result.measure.sector]
            cells += [format_mean_and_sd(summary, digits) for summary in result.summaries]
            for test in (result.welch, result.ancova):
                sizes = " / ".join(map(str, test.patient_counts))
                cells += [
                    sizes,
                    format_with_interval(test, digits),
                    format_p_cell(test),
                    format_q_cell(test),
                ]
            rows.append([cells])
    tests = (cell for test in ("Welch", "ANCOVA") for cell in ("n", f"{test} (95% CI)", "p", "q"))
    return ResultTable(
        "Effects and intervals",
        f"Mean ± SD over patients; each difference is {second} minus {first}; n is patients, {first} / "
        f"{second}. {describe_visits(study)} {describe_ancova(study)} "
        f"{format_significance_note(emphasis)}",
        ("", "", first, second, *tests),
        (1.9, 0.6, 1.75, 1.75, *(1.2, 2.9, 0.95, 0.95) * 2),
        rows,
        label_column_count=2,
    )


def build_correlation_table(study: CohortAnalysis, group: int) -> ResultTable:
    formatters: dict[str, Callable[[MeasureResult], str]] = {
        "r": lambda result: format_number(result.acuity[group].value, 3),
        "p": lambda result: format_p_cell(result.acuity[group]),
        "q": lambda result: format_q_cell(result.acuity[group]),
        "patients": lambda result: str(result.acuity[group].patient_counts[group]),
    }
    return _build_sector_table(
        f"Correlation with acuity: {study.groups[group]}", _describe_acuity_test(study), study, formatters
    )


def build_correlation_interval_table(study: CohortAnalysis, emphasis: str = "Bold") -> ResultTable:
    rows = []
    for result in study.results:
        cells = [result.measure.label, result.measure.sector]
        for group, test in enumerate(result.acuity):
            cells += [
                str(test.patient_counts[group]),
                format_with_interval(test, 2),
                format_p_cell(test),
                format_q_cell(test),
            ]
        rows.append([cells])
    header = ("", "", *(cell for name in study.groups for cell in ("n", f"{name} r (95% CI)", "p", "q")))
    caption = _describe_acuity_test(study, emphasis)
    tests = (test for result in study.results for test in result.acuity if test.is_tested)
    if any((test.p < SIGNIFICANCE_LEVEL) == (test.ci_low <= 0 <= test.ci_high) for test in tests):
        caption += (
            f" Near p = {SIGNIFICANCE_LEVEL} an interval may disagree with p about zero: Fisher's interval "
            "is approximate, so p decides significance."
        )
    return ResultTable(
        "Acuity", caption, header, (2, 0.8, *(1, 3, 1, 1) * len(study.groups)), rows, label_column_count=2
    )


def build_agreement_table(comparison: SegmentationComparison) -> ResultTable:
    rows = [
        [(test, *(str(counts[f]) for f in SignificanceAgreement))]
        for test, counts in comparison.count_agreements().items()
    ]
    caption = (
        f"Measurements by which segmentations give a confirmed p below {SIGNIFICANCE_LEVEL}; "
        "opposite is both, with opposite signs."
    )
    header = ("", *(finding.capitalize() for finding in SignificanceAgreement))
    return ResultTable(
        "Agreement of the conclusions", caption, header, (1.6, *[1] * len(SignificanceAgreement)), rows
    )


def build_error_table(comparison: SegmentationComparison) -> ResultTable:
    study = comparison.corrected
    key = {result.measure: index for index, result in enumerate(study.results)}
    formatters: dict[str, Callable[[MeasureResult], str]] = {
        "bias": lambda result: format_number(comparison.bias[key[result.measure]], 2, signed=True),
        "absolute": lambda result: format_number(comparison.mean_absolute_error[key[result.measure]], 2),
    }
    return _build_sector_table(
        "Error of the predictions", "Predicted minus corrected, as a mean over scans.", study, formatters
    )


def build_test_comparison_table(comparison: SegmentationComparison, test: int) -> ResultTable:
    study = comparison.corrected
    predicted = {result.measure: result.estimates[test] for result in comparison.predicted.results}
    formatters: dict[str, Callable[[MeasureResult], str]] = {
        "corrected p": lambda result: format_p_cell(result.estimates[test]),
        "predicted p": lambda result: format_p_cell(predicted[result.measure]),
        "corrected q": lambda result: format_q_cell(result.estimates[test]),
        "predicted q": lambda result: format_q_cell(predicted[result.measure]),
    }
    return _build_sector_table(
        f"{study.test_names[test]}, from each segmentation", format_significance_note(), study, formatters
    )


def _describe_acuity_test(study: CohortAnalysis, emphasis: str = "Bold") -> str:
    return (
        f"Pearson's r with logMAR, {_describe_adjustment(study)}. A positive r means that higher values "
        f"are associated with worse acuity. {describe_visits(study)} {format_significance_note(emphasis)}"
    )


def _build_sector_table(
    title: str, caption: str, study: CohortAnalysis, formatters: Mapping[str, Callable[[MeasureResult], str]]
) -> ResultTable:
    present = {result.measure.sector for result in study.results}
    sectors = [key for key in REGION_DESCRIPTIONS if key in present]
    groups = []
    for layer in group_by_layer(study.results):
        results = {result.measure.sector: result for result in layer}
        groups.append(
            [
                ["" if index else format_layer_label(layer), label]
                + [cell(results[key]) if key in results else "" for key in sectors]
                for index, (label, cell) in enumerate(formatters.items())
            ]
        )
    width_factor = len(sectors) / 10
    return ResultTable(
        title,
        caption,
        ("", "", *sectors),
        (2.2 * width_factor, 1.4 * width_factor, *[1] * len(sectors)),
        groups,
        2,
    )


def format_mean_and_sd(summary: SummaryStatistics, digits: int) -> str:
    return format_number(summary.mean, digits) + (
        f" ± {format_number(summary.sd, digits)}" if summary.patient_count > 1 else ""
    )


def format_with_interval(test: EffectEstimate, digits: int) -> str:
    value, low, high = (format_number(bound, digits) for bound in (test.value, test.ci_low, test.ci_high))
    return f"{value} ({low} to {high})" if test.is_tested else WITHHELD
