"""The oedema status of stored scans. It is derived on reading, because it depends on the patient's sex."""

import math
from collections.abc import Sequence
from itertools import batched

from octdr_desktop.domain import Layer, Pattern, Sector
from octdr_desktop.domain.arrays import Floats
from octdr_desktop.library.library import Library
from octdr_desktop.library.records import ScanRow
from octdr_desktop.measurement import METRIC_NAMES, METRICS, OedemaStatus, assess_oedema
from octdr_desktop.measurement.oedema import classify_oedema
from octdr_desktop.measurement.oedema_evidence import collect_cube_evidence, get_centre_source

_BATCH_SIZE = 1000
"""Limits the memory for metric vectors, which take 2 kB a scan."""
_METRIC_INDICES = {(metric.layer, metric.region): index for index, metric in enumerate(METRICS)}
_ON_FOVEA_INDEX, _DECENTRATION_INDEX = map(METRIC_NAMES.index, ("grid_on_fovea", "decentration_um"))


def load_oedema_statuses(library: Library, rows: Sequence[ScanRow]) -> list[OedemaStatus | None]:
    """Return the status of each of `rows`; None if it is not assessable, or the scan has been deleted."""
    statuses: list[OedemaStatus | None] = []
    for batch in batched(rows, _BATCH_SIZE, strict=False):
        vectors = library.cohort.read_metric_vectors([row.analysis_id for row in batch])
        statuses += (
            derive_oedema_status(library, row, vectors[row.analysis_id])
            if row.analysis_id in vectors
            else None
            for row in batch
        )
    return statuses


def derive_oedema_status(library: Library, row: ScanRow, metrics: Floats) -> OedemaStatus | None:
    """`metrics` is the scan's metric vector. It lacks the values of lines, so a raster's summary is read."""
    if row.pattern is Pattern.LINES:
        return assess_oedema(library.analyses.get_summary(row.scan_id, row.analysis_id), row.sex).status
    values = metrics.tolist()
    has_fovea = math.isfinite(values[_DECENTRATION_INDEX])
    evidence = collect_cube_evidence(
        lambda lesion, region: values[_METRIC_INDICES[lesion.column_name, region]],
        values[_METRIC_INDICES[Layer.RETINA.column_name, Sector.CS]],
        get_centre_source(row.placement, values[_ON_FOVEA_INDEX] == 1, has_fovea),
    )
    return classify_oedema(evidence, row.sex)
