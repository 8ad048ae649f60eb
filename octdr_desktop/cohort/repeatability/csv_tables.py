"""The CSV files of a repeatability or agreement analysis. An empty cell was not calculated."""

from collections.abc import Iterator, Sequence

import numpy as np

from octdr_desktop.cohort.repeatability.design import Comparison
from octdr_desktop.cohort.repeatability.results import IntervalEstimate, RepeatabilityAnalysis
from octdr_desktop.cohort.statistics.csv_tables import encode_rows

_Rows = Iterator[Sequence[object]]
_ESTIMATE_NAMES = ("coefficient", "bias", "lower_limit", "upper_limit", "icc")


def get_file_stem(comparison: Comparison) -> str:
    return "repeatability" if comparison is Comparison.REPEATS else f"{comparison.column}_agreement"


def build_repeatability_csv_files(analysis: RepeatabilityAnalysis) -> dict[str, bytes]:
    """Return each file's content by name."""
    stem = get_file_stem(analysis.design.comparison)
    return {
        f"{stem}.csv": encode_rows(_iter_result_rows(analysis)),
        f"{stem}_scans.csv": encode_rows(_iter_scan_rows(analysis)),
    }


def _iter_result_rows(analysis: RepeatabilityAnalysis) -> _Rows:
    yield (
        *("layer", "sector", "unit", "stratum", "patients", "eyes", "sets", "measurements"),
        *("mean", "within_sd", "cv_percent"),
        *(
            name if field == "value" else f"{name}_{field}"
            for name in _ESTIMATE_NAMES
            for field in IntervalEstimate._fields
        ),
        *("icc_form", "within_limits_fraction", "p_proportional_bias", "p_proportional_error", "note"),
    )
    for stratum in analysis.strata:
        for result in stratum.results:
            measure = result.measure
            yield (
                *(measure.layer, measure.sector, measure.unit, stratum.label, *result.size),
                *(result.mean, result.within_sd, result.cv_percent),
                *(cell for name in _ESTIMATE_NAMES for cell in getattr(result, name)),
                *(analysis.design.comparison.icc_form, result.within_limits_fraction),
                *(result.p_proportional_bias, result.p_proportional_error, result.note),
            )


def _iter_scan_rows(analysis: RepeatabilityAnalysis) -> _Rows:
    """List every row of the source, including the excluded ones, without patient ids."""
    sets = analysis.sets
    is_included = sets.exclusion_reasons == ""
    set_numbers = np.full(len(sets.source), None)
    set_numbers[is_included] = np.unique(sets.set_indices[is_included], return_inverse=True)[1] + 1
    columns = map(sets.source.get_text_column, ("instrument", "model"))
    yield "scan", "instrument", "model", "set", "left_out"
    yield from zip(sets.source.row_labels, *columns, set_numbers, sets.exclusion_reasons, strict=True)
