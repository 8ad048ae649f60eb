"""The methods paragraph of an analysis of change over time."""

from collections.abc import Iterator

import numpy as np

from octdr_desktop.cohort.longitudinal.analysis import LongitudinalAnalysis
from octdr_desktop.cohort.longitudinal.courses import NOT_INCLUDED
from octdr_desktop.cohort.longitudinal.design import BaselineRule
from octdr_desktop.cohort.longitudinal.outcomes import ACUITY, format_measure_name
from octdr_desktop.cohort.statistics.groups import rank_by_severity
from octdr_desktop.cohort.statistics.methods import SOFTWARE_STATEMENT
from octdr_desktop.cohort.statistics.scan_table import ACQUISITION_COLUMNS
from octdr_desktop.util.text import format_count, format_list


def format_longitudinal_methods(analysis: LongitudinalAnalysis) -> str:
    from statsmodels import __version__ as statsmodels_version

    return " ".join(
        (
            *_describe_cohort(analysis),
            *_describe_models(analysis),
            *_describe_endpoints(analysis),
            "P-values are two-sided and intervals are 95%; the models were fitted with statsmodels "
            f"{statsmodels_version}.",
            SOFTWARE_STATEMENT,
        )
    )


def _describe_cohort(analysis: LongitudinalAnalysis) -> Iterator[str]:
    courses, design = analysis.courses, analysis.design
    scans, is_included = courses.source, courses.scan_visits != NOT_INCLUDED
    sizes = [
        f"{format_count(int(mask.sum()), 'eye')} of {format_count(courses.count_patients(mask), 'patient')}"
        for mask in courses.group_masks
    ]
    if len(sizes) == 1:
        yield f"Change over time was analysed in {sizes[0]}."
    else:
        groups = format_list(
            (f"{name} ({size})" for name, size in zip(analysis.groups, sizes, strict=True)), 99
        )
        # A table's column `group` is read as the diagnosis, whatever it holds.
        is_unnamed = scans.grouped_by == "diagnosis" and rank_by_severity(scans, analysis.groups) is None
        grouping = "group" if is_unnamed else scans.grouped_by
        yield f"Change over time was compared by {grouping} at baseline: {groups}."
    if scans.filter_note:
        yield scans.filter_note
    if not is_included.all():
        yield f"Of {len(scans):,} scans, {(~is_included).sum():,} did not qualify."
    if design.baseline is BaselineRule.FIRST_SCAN:
        yield "Baseline was each eye's first usable scan."
    else:
        yield (
            "Time was counted from each eye's first recorded treatment, and baseline was its last usable "
            f"scan on that day or up to {format_count(design.baseline_days, 'day')} before."
        )
    origin = "were set by the analyst" if design.windows else "were derived from the days of the visits"
    windows = format_list((window.description for window in analysis.windows[1:]), 99)
    yield f"The visit windows {origin}: {windows}."
    yield (
        "In each, an eye's visit nearest the target day was used (the later of two), and scans of one day "
        "were averaged."
    )
    yield (
        "The outcomes were "
        f"{format_list((format_measure_name(result.measure) for result in analysis.results), 30)}; sectors "
        "were those of the ETDRS grid."
    )
    if any(result.measure == ACUITY for result in analysis.results):
        yield "Acuity was expressed in letters as 85 − 50 × logMAR, and as 0 below the chart."
    for name, prefix in (("model", "The segmentation model was"), ("method", "The thickness method was")):
        if versions := sorted(set(scans.get_text_column(name)[is_included].tolist()) - {""}):
            yield f"{prefix} {' or '.join(versions)}."
    if corrected_count := int((scans.get_text_column("corrected")[is_included] == "1").sum()):
        yield f"A person corrected the segmentation of {format_count(corrected_count, 'scan')}."
    yield "Observed changes are means over the eyes that attended, with standard errors clustered by patient."


def _describe_models(analysis: LongitudinalAnalysis) -> Iterator[str]:
    if not any(np.isfinite(result.time.p) or result.contrasts for result in analysis.results):
        yield "No mixed model could be fitted."
        return
    adjustments, has_groups = analysis.adjustments, len(analysis.groups) > 1
    outcome = (
        "The change from baseline in each outcome"
        if adjustments.has_baseline
        else "Each outcome, including its baseline,"
    )
    yield (
        f"{outcome} was fitted by a linear mixed model (REML) with a separate mean for each "
        f"{'group in each ' * has_groups}window, so that no shape of the course was assumed, and with an "
        "adjustment for the day of the visit within its window."
    )
    labels = [
        *["the baseline value"] * adjustments.has_baseline,
        *filter(None, [analysis.courses.source.format_covariates(adjustments.covariates)]),
    ]
    if labels:
        yield (
            f"It was adjusted for {' and for '.join(labels)}, as at baseline, with effects that could "
            "differ between windows; estimates refer to the cohort's mean covariates."
        )
    if mixed := dict.fromkeys(ACQUISITION_COLUMNS[key.partition("=")[0]] for key in adjustments.acquisition):
        yield f"OCT outcomes were also adjusted for changes of {format_list(mixed)} within an eye."
    yield (
        "Patients, and eyes within patients, had a correlated random level, step, slope and, in a large "
        "cohort, curve; eyes also had a random walk and a serial term, and fellow eyes a shared term at "
        "each visit." + " Groups with enough patients had their own variances." * has_groups
    )
    yield (
        "Nothing was imputed; the model assumes that values are missing at random, given the eye's "
        "observed values. Intervals and tests used a jackknife over patients, with degrees of freedom from "
        "the effective number of patients (Satterthwaite's and Hotelling's approximations). From 50 "
        "patients with missed visits, the uncertainty of the fitted covariance was added by the delta method."
    )
    if has_groups:
        yield (
            "Group by time was tested jointly over the windows in which at least two groups had enough "
            "patients, so that longer follow-up of one group did not enter the test. Differences between "
            "groups in single windows were adjusted within each outcome by Holm's procedure."
        )
    yield "Time was tested as any change from baseline."
    if any(
        np.isfinite(test.p) and test.note
        for result in analysis.results
        for test in (result.group_by_time, result.time)
    ):
        yield "Where there were too few patients for a test of every window, adjacent windows were averaged."
    if len(analysis.results) > 1:
        yield "The Benjamini–Hochberg procedure adjusted each joint test across the outcomes (q)."


def _describe_endpoints(analysis: LongitudinalAnalysis) -> Iterator[str]:
    has_groups = len(analysis.groups) > 1
    if analysis.responders:
        rules = " or, separately, ".join(result.rule.description for result in analysis.responders)
        yield (
            f"A responder had {rules} from baseline, after rounding to whole units, among the eyes seen in "
            f"a window. Intervals are Wilson's{', and for differences Newcombe’s,' * has_groups} on the "
            "effective number of eyes."
        )
    if analysis.dry_centre:
        yield (
            f"A dry centre was {analysis.dry_centre.definition}. Among eyes that were not dry at baseline, "
            "the time to the first dry scan was estimated by Kaplan–Meier, censored at the last assessable "
            "scan, with log-log intervals clustered by patient."
        )
        if np.isfinite(analysis.dry_centre.test.p):
            yield (
                "Groups were compared by the robust log-rank test and by unadjusted Cox regression "
                "(Breslow's ties), both clustered by patient."
            )
    if analysis.injections:
        yield (
            "Injections were counted from baseline to each eye's last scan, at most one a day, and an eye "
            "without a recorded injection counted as none; means and rates have intervals clustered by "
            "patient."
        )
