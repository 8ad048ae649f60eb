"""The time from baseline to the first scan with a dry centre, among the eyes whose centre was wet."""

import math
from dataclasses import replace

import numpy as np
from scipy.special import fdtrc, ndtri
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.duration.survfunc import SurvfuncRight

from octdr_desktop.cohort.longitudinal.courses import EyeCourses
from octdr_desktop.cohort.longitudinal.design import LongitudinalDesign
from octdr_desktop.cohort.longitudinal.outcomes import (
    CENTRAL_FLUID_KEY,
    find_measure,
    get_cst_um,
    get_scan_values,
)
from octdr_desktop.cohort.longitudinal.results import DryCentreCurve, DryCentreResult, Estimate, JointTest
from octdr_desktop.cohort.longitudinal.summaries import build_t_estimate
from octdr_desktop.cohort.statistics.inference import SIGNIFICANCE_LEVEL
from octdr_desktop.cohort.statistics.measures import CST
from octdr_desktop.cohort.statistics.scan_table import ScanTable, StatisticsError
from octdr_desktop.domain import Sex
from octdr_desktop.domain.arrays import Floats, Integers, Mask
from octdr_desktop.measurement import OedemaStatus
from octdr_desktop.measurement.oedema_evidence import CUBE_LIMITS_NL
from octdr_desktop.measurement.references import DME_THRESHOLD_UM, compare_with_threshold
from octdr_desktop.readers.tables import tokenize

_STATUSES = {tokenize(status): status for status in OedemaStatus}


def analyse_dry_centres(courses: EyeCourses, design: LongitudinalDesign) -> DryCentreResult | None:
    """Return None if the scans do not say whether a centre is dry."""
    if (classified := _classify_scans(courses.source, design.dry_below_um)) is None:
        return None
    definition, scan_wetness = classified
    wetness = courses.average_by_visit(scan_wetness)  # A visit is dry only if all its scans are.
    is_follow_up: Mask = (courses.visit_days > 0) & np.isfinite(wetness)
    dry_days, last_days = np.full((2, courses.eye_count), np.nan)
    is_dry: Mask = is_follow_up & (wetness == 0)
    np.fmin.at(dry_days, courses.visit_eyes[is_dry], courses.visit_days[is_dry])
    np.fmax.at(last_days, courses.visit_eyes[is_follow_up], courses.visit_days[is_follow_up])
    baseline = wetness[courses.baseline_visits]
    exclusions = {
        "not assessable at baseline": np.isnan(baseline),
        "dry at baseline": baseline == 0,
        "no assessable scan after baseline": (baseline > 0) & np.isnan(last_days),
    }
    is_included: Mask = (baseline > 0) & np.isfinite(last_days)
    has_event: Mask = np.isfinite(dry_days[is_included])
    days: Floats = np.fmin(dry_days, last_days)[is_included]
    patients, groups = courses.eye_patients[is_included], courses.eye_groups[is_included]
    test, ratios = _compare_groups(days, has_event, patients, groups)
    curves = (
        replace(
            _estimate_curve(days[mask], has_event[mask], patients[mask]),
            hazard_ratio=ratios.get(group, Estimate()),
        )
        for group, mask in enumerate(courses.group_masks[:, is_included])
    )
    counts = {reason: int(mask.sum()) for reason, mask in exclusions.items() if mask.any()}
    is_unassessable: Mask = np.isnan(wetness) & (baseline > 0)[courses.visit_eyes]
    return DryCentreResult(definition, tuple(curves), test, counts, int(is_unassessable.sum()))


def _classify_scans(scans: ScanTable, dry_below_um: float | None) -> tuple[str, Floats] | None:
    """Return the definition of dry, and for each scan 1 if it is wet, 0 if it is dry, or NaN."""
    cst_um = get_cst_um(scans)
    if dry_below_um is not None:
        if np.isnan(cst_um).all():
            return None
        return f"a CST below {dry_below_um:g} µm", np.where(np.isnan(cst_um), np.nan, cst_um >= dry_below_um)
    if ((cells := scans.get_text_column("oedema_status")) != "").any():
        wetness = np.full(len(scans), np.nan)
        for cell in np.unique(cells[cells != ""]).tolist():
            if (status := _STATUSES.get(tokenize(cell.replace("center", "centre")))) is None:
                raise StatisticsError(
                    f"In {scans.row_labels[cells == cell][0]}, the oedema_status is '{cell}'",
                    f"Write one of {', '.join(OedemaStatus)}",
                    scans.path,
                )
            wetness[cells == cell] = status is OedemaStatus.CENTRE_INVOLVED
        return "an oedema status other than centre-involved", wetness
    fluid = find_measure(scans, *CENTRAL_FLUID_KEY)
    if fluid and fluid.unit in ("nl", "") and np.isfinite(fluid_nl := get_scan_values(scans, fluid)).any():
        definition = f"less than {CUBE_LIMITS_NL.central:g} nl of fluid in the central subfield"
        return definition, np.where(np.isnan(fluid_nl), np.nan, fluid_nl >= CUBE_LIMITS_NL.central)
    # The published thresholds do not apply to a CST with another lower boundary.
    if (cst := find_measure(scans, CST.layer, CST.sector)) and cst.has_known_boundaries:
        sexes = [
            Sex(text) if text in DME_THRESHOLD_UM else None for text in scans.get_text_column("sex").tolist()
        ]
        is_thickened = [
            None if math.isnan(value) else compare_with_threshold(value, sex).reaches_threshold
            for value, sex in zip(cst_um.tolist(), sexes, strict=True)
        ]
        women_um, men_um = DME_THRESHOLD_UM[Sex.FEMALE], DME_THRESHOLD_UM[Sex.MALE]
        return f"a CST below {women_um:g} µm in women and {men_um:g} µm in men", np.array(is_thickened, float)
    return None


def _estimate_curve(days: Floats, has_event: Mask, patients: Integers) -> DryCentreCurve:
    """Kaplan-Meier, with log-log intervals whose variance is summed over patients."""
    event_days, survival, at_risk_counts, event_counts = np.empty((4, 0))
    if has_event.any():
        fit = SurvfuncRight(days, has_event)
        event_days, survival, at_risk_counts, event_counts = (
            fit.surv_times,
            fit.surv_prob,
            fit.n_risk,
            fit.n_events,
        )
    with np.errstate(invalid="ignore", divide="ignore"):
        # Each eye's influence on log S. With independent eyes, the sum of squares is Greenwood's formula.
        is_event: Mask = has_event[:, None] & (days[:, None] == event_days)
        residuals: Floats = is_event - (days[:, None] >= event_days) * (event_counts / at_risk_counts)
        influences = np.zeros((patients.max(initial=0) + 1, len(event_days)))
        np.add.at(influences, patients, np.cumsum(residuals / (at_risk_counts - event_counts), axis=1))
        margins: Floats = (
            ndtri(1 - SIGNIFICANCE_LEVEL / 2) * np.linalg.norm(influences, axis=0) / -np.log(survival)
        )
        margins[(survival <= 0) | (len(np.unique(patients)) < 2)] = np.nan
        fractions: Floats = 1 - np.array(
            [survival, survival ** np.exp(-margins), survival ** np.exp(margins)]
        )
    estimate_day, late_day, early_day = (_find_median_day(event_days, row) for row in fractions)
    step_days = np.unique([0, *event_days, days.max(initial=0)])
    steps: Floats = np.pad(fractions, ((0, 0), (1, 0)))[
        :, np.searchsorted(event_days, step_days, side="right")
    ]
    dry_fraction, ci_low, ci_high = steps
    return DryCentreCurve(
        len(days),
        len(np.unique(patients)),
        int(has_event.sum()),
        days,
        Estimate(estimate_day, early_day, late_day),
        step_days,
        dry_fraction,
        ci_low,
        ci_high,
        (days >= step_days[:, None]).sum(axis=1),
    )


def _find_median_day(days: Floats, dry_fractions: Floats) -> float:
    """Return the first day on which at least half of the eyes are dry."""
    return float(next(iter(days[dry_fractions >= 0.5 - 1e-9]), math.nan))


def _compare_groups(
    days: Floats, has_event: Mask, patients: Integers, groups: Integers
) -> tuple[JointTest, dict[int, Estimate]]:
    """Return the robust log-rank test, and Cox's hazard ratios against group 0, clustered by patient."""
    present = np.unique(groups)
    if len(present) < 2:
        return JointTest(note="Fewer than two groups have eyes with a wet centre at baseline"), {}
    if not has_event.any():
        return JointTest(note="No centre became dry"), {}
    is_at_risk: Mask = days >= days[has_event].min()  # `PHReg` gives the other eyes a NaN residual.
    days, has_event = days[is_at_risk], has_event[is_at_risk]
    patients, groups = patients[is_at_risk], groups[is_at_risk]
    present = np.unique(groups)
    smallest_count = min(len(np.unique(patients[groups == group])) for group in present)
    if len(present) < 2 or smallest_count < 2:
        return JointTest(note="A group has fewer than two patients at risk"), {}
    model = PHReg(days, (groups[:, None] == present[1:]).astype(float), has_event, ties="breslow")
    scores = np.zeros((patients.max() + 1, len(present) - 1))
    np.add.at(scores, patients, model.score_residuals(np.zeros(len(present) - 1)))
    covariance: Floats = scores.T @ scores
    if np.linalg.matrix_rank(covariance, tol=1e-9) < len(covariance):
        return JointTest(note="The times to a dry centre do not vary"), {}
    df, denominator_df = len(covariance), len(np.unique(patients)) - 1
    f = float(scores.sum(axis=0) @ np.linalg.solve(covariance, scores.sum(axis=0))) / df
    test = JointTest(f, df, denominator_df, float(fdtrc(df, denominator_df, f)))
    # A ratio is finite only if each group has an event while every other group is still at risk.
    shortest_follow_up = min(days[groups == group].max() for group in present)
    if present[0] or len(np.unique(groups[has_event & (days <= shortest_follow_up)])) < len(present):
        return replace(test, note="A group has too few dry centres for a hazard ratio"), {}
    fit = model.fit(groups=patients)
    ratios = {}
    for group, log_ratio, standard_error in zip(present[1:].tolist(), fit.params, fit.bse, strict=True):
        estimate = build_t_estimate(float(log_ratio), float(standard_error), denominator_df)
        ratio, ci_low, ci_high = np.exp([estimate.value, estimate.ci_low, estimate.ci_high]).tolist()
        ratios[group] = Estimate(ratio, ci_low, ci_high, estimate.p)
    return test, ratios
