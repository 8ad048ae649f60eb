"""Generates the methods paragraph of a repeatability or agreement analysis, for use in a manuscript."""

from collections.abc import Iterator

from octdr_desktop.cohort.repeatability.design import Comparison
from octdr_desktop.cohort.repeatability.notices import get_row_noun
from octdr_desktop.cohort.repeatability.results import RepeatabilityAnalysis, SampleSize
from octdr_desktop.cohort.repeatability.scan_sets import CONDITION_COLUMNS, list_constant_columns
from octdr_desktop.cohort.statistics.methods import SOFTWARE_STATEMENT
from octdr_desktop.cohort.statistics.scan_table import ACQUISITION_COLUMNS, format_value_counts
from octdr_desktop.util.text import format_count, format_list

_CONDITION_LABELS = ACQUISITION_COLUMNS | {"raster": "rasters"}
_REPEATABILITY_ESTIMATES = (
    "The within-eye standard deviation (Sw) was pooled over sets by one-way analysis of variance, which "
    "allows unequal numbers of scans. The coefficient of repeatability is 1.96 × √2 × Sw, and the "
    "coefficient of variation is Sw divided by the mean. The intraclass correlation is ICC(1,1): one-way "
    "random effects, absolute agreement, single measurement, with each set as a subject. Bland–Altman plots "
    "show each later scan minus the first of its set, with limits at zero ± the coefficient."
)
_AGREEMENT_ESTIMATES = (
    "The bias is the mean difference, and the 95% limits of agreement are the bias ± 1.96 standard "
    "deviations of the differences (Bland–Altman). Replicates within a set were averaged, and their "
    "variance was added back, so that the limits apply to single measurements. The intraclass correlation "
    "is ICC(2,1): two-way random effects, absolute agreement, single measurement."
)
_INTERVALS = (
    "Each 95% confidence interval spans both the normal-theory interval (chi-square, t, noncentral t or F) "
    "and a leave-one-patient-out jackknife interval, which allows for fellow eyes, several days per eye and "
    "non-normal errors. Dependence of the differences on the value was tested by Kendall's rank "
    "correlation over patients, with Benjamini–Hochberg adjustment over the measurements. Each measurement "
    "was analysed in the sets that had it; no value was imputed, and no outlier was removed."
)


def format_repeatability_methods(analysis: RepeatabilityAnalysis) -> str:
    is_repeats = analysis.design.comparison is Comparison.REPEATS
    estimates = _REPEATABILITY_ESTIMATES if is_repeats else _AGREEMENT_ESTIMATES
    sentences = *_describe_sets(analysis), estimates, _INTERVALS, SOFTWARE_STATEMENT
    return " ".join(filter(None, (analysis.sets.source.filter_note, *sentences)))


def format_sample_size(size: SampleSize, noun: str = "scan") -> str:
    """Return text such as `70 scans in 32 sets, from 30 eyes of 21 patients`."""
    return (
        f"{format_count(size.measurement_count, noun)} in {format_count(size.set_count, 'set')}, "
        f"from {format_count(size.eye_count, 'eye')} of {format_count(size.patient_count, 'patient')}"
    )


def _describe_sets(analysis: RepeatabilityAnalysis) -> Iterator[str]:
    sets, design, noun = analysis.sets, analysis.design, get_row_noun(analysis)
    scans, comparison = sets.included, design.comparison
    strata = analysis.strata[:1] if comparison is Comparison.REPEATS else analysis.strata
    sizes = "; ".join(
        format_sample_size(stratum.size, noun) + (f" ({stratum.label})" if stratum.levels else "")
        for stratum in strata
    )
    yield f"{comparison.label} was estimated from {sizes}."
    recorded = [name for name in CONDITION_COLUMNS if (scans.get_text_column(name) != "").any()]
    if sets.is_same_scan:
        yield "A set is the uncorrected results of one scan, measured by one thickness method."
    else:
        constant = [name for name in list_constant_columns(comparison) if name in recorded]
        condition = f", equal in {format_list(constant)}" if constant else ""
        yield f"A set is the scans of one eye on one day{condition}."
        if (sets.source.get_text_column("treatments") != "").any():
            treated = "included" if design.treatment_days else "excluded"
            yield f"Days on which the eye had a recorded treatment were {treated}."
    for name in recorded:
        yield f"{_CONDITION_LABELS[name].capitalize()}: {format_value_counts(scans.get_text_column(name))}."
    if len(reasons := sets.exclusion_reasons[sets.exclusion_reasons != ""]):
        total = format_count(len(sets.source), noun)
        yield f"Excluded were {len(reasons):,} of {total}: {format_value_counts(reasons)}."
