"""Selects the measures whose course is analysed, and adds visual acuity to them."""

from dataclasses import dataclass

import numpy as np

from octdr_desktop.cohort.longitudinal.design import LongitudinalDesign
from octdr_desktop.cohort.statistics.measures import CST, MACULAR_VOLUME, OutcomeMeasure
from octdr_desktop.cohort.statistics.scan_table import ScanTable
from octdr_desktop.cohort.statistics.selection import Design, select_measures
from octdr_desktop.domain import Layer, Sector
from octdr_desktop.domain.arrays import Floats
from octdr_desktop.measurement import TOTAL
from octdr_desktop.measurement.progression import LOGMAR_PER_LETTER, MAX_CHART_LOGMAR

ACUITY = OutcomeMeasure("Acuity", TOTAL, "letters")
CENTRAL_FLUID_KEY = ("Fluid", Sector.CS.value)
_DEFAULT_KEYS = {
    *((measure.layer, measure.sector) for measure in (CST, MACULAR_VOLUME)),
    *(CENTRAL_FLUID_KEY, ("Fluid", TOTAL), ("Intraretinal", TOTAL), ("Subretinal", TOTAL)),
}
_MAX_SMALL_TABLE_MEASURE_COUNT = 12
"""Every measure of a table with at most this many is modelled by default."""
_UM_PER_UNIT = {"um": 1.0, "": 1.0, "mm": 1000.0}


@dataclass(frozen=True)
class Outcomes:
    modelled: tuple[OutcomeMeasure, ...]
    described: tuple[OutcomeMeasure, ...]
    """The other sectors that the ETDRS grids show."""


def select_outcomes(scans: ScanTable, design: LongitudinalDesign) -> Outcomes:
    """By default: CST, macular volume and fluid or, in a table with few or none of those, every measure."""
    layers = tuple(name for name in design.layers if name.casefold() != ACUITY.layer.casefold())
    defaults = [measure for measure in scans.measures if (measure.layer, measure.sector) in _DEFAULT_KEYS]
    if design.layers and not layers:
        modelled = []
    elif not layers and defaults and len(scans.measures) > _MAX_SMALL_TABLE_MEASURE_COUNT:
        modelled = defaults
    else:
        modelled = select_measures(scans, Design(layers=layers, central_subfield=design.central_subfield))
    grid_layers = {measure.layer for measure in modelled} & {Layer.RETINA.column_name}
    described = [m for m in scans.measures if m.layer in grid_layers and m not in modelled]
    if not modelled or np.isfinite(scans.get_numeric_column("logmar")).any():
        modelled.append(ACUITY)
    return Outcomes(tuple(modelled), tuple(described))


def format_measure_name(measure: OutcomeMeasure) -> str:
    return measure.label if measure == ACUITY else str(measure)


def get_scan_values(scans: ScanTable, measure: OutcomeMeasure) -> Floats:
    """An acuity below the chart, such as counting fingers, is 0 letters."""
    if measure == ACUITY:
        letters: Floats = (MAX_CHART_LOGMAR - scans.get_numeric_column("logmar")) / LOGMAR_PER_LETTER
        return np.maximum(letters, 0)
    return scans.values[:, scans.measures.index(measure)]


def find_measure(scans: ScanTable, layer: str, sector: str) -> OutcomeMeasure | None:
    return next((m for m in scans.measures if (m.layer, m.sector) == (layer, sector)), None)


def get_cst_um(scans: ScanTable) -> Floats:
    """Return each scan's CST; NaN if the table has none."""
    measure = find_measure(scans, CST.layer, CST.sector)
    if measure is None:
        return np.full(len(scans), np.nan)
    return get_scan_values(scans, measure) * _UM_PER_UNIT.get(measure.unit, np.nan)
