"""Aggregates scans to one row for each patient in each group, the unit of analysis."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from octdr_desktop.cohort.statistics.inference import EffectEstimate, PatientSample
from octdr_desktop.cohort.statistics.scan_table import ScanTable
from octdr_desktop.domain.arrays import Floats, Integers, Mask


class PatientAggregator:
    """Averages each eye's scans, then each patient's eyes, so that frequent visits add no weight."""

    def __init__(self, scans: ScanTable, group_indices: Integers, group_count: int = 2) -> None:
        self._scans, self._group_indices, self._group_count = scans, group_indices, group_count
        self.patient_indices = np.unique(
            scans.text_columns.get("patient_id", scans.row_labels), return_inverse=True
        )[1]
        """One for each scan."""
        self.row_keys: Integers = group_count * self.patient_indices + group_indices
        lateralities, laterality_indices = np.unique(scans.get_text_column("eye"), return_inverse=True)
        self.eye_keys = self.row_keys * len(lateralities) + laterality_indices
        self._order = np.argsort(self.eye_keys, kind="stable")
        self._acquisition = {
            f"{name} {level}": (scans.get_text_column(name) == level).astype(float)
            for name in scans.find_mixed_acquisition()
            for level in np.unique(scans.get_text_column(name))[1:]
        }

    def iter_samples(
        self, values: Floats, covariates: Sequence[str] = (), scan_mask: Mask | None = None
    ) -> Iterator[tuple[list[int], PatientSample, Integers]]:
        """Yield `(measure indices, sample, scan indices)`, grouping measures that the same scans have."""
        columns = self._scans.build_covariate_columns(covariates)
        is_complete = np.ones(len(values), bool) if scan_mask is None else scan_mask
        for column in columns.values():
            is_complete = is_complete & np.isfinite(column)
        columns |= self._acquisition
        indices_by_pattern: dict[bytes, list[int]] = {}
        is_available = np.isfinite(values.T) & is_complete
        for measure_index, pattern in enumerate(is_available):
            indices_by_pattern.setdefault(pattern.tobytes(), []).append(measure_index)
        for measure_indices in indices_by_pattern.values():
            scan_indices = self._order[is_available[measure_indices[0], self._order]]
            table = np.column_stack(
                [values[np.ix_(scan_indices, measure_indices)], *(c[scan_indices] for c in columns.values())]
            )
            table, starts = _average_runs(table, self.eye_keys[scan_indices])
            row_keys = self.row_keys[scan_indices][starts]
            table, starts = _average_runs(table, row_keys)
            patient, group = np.divmod(row_keys[starts], self._group_count)
            measure_means, covariate_means = np.split(table, [len(measure_indices)], axis=1)
            paired_rows = np.flatnonzero(np.diff(patient) == 0)
            means = dict(zip(columns, covariate_means.T, strict=True))
            acquisition = {name: means.pop(name) for name in self._acquisition}
            yield (
                measure_indices,
                PatientSample(measure_means, group, paired_rows, means, acquisition),
                scan_indices,
            )

    def run_test(
        self,
        test: Callable[[PatientSample], list[EffectEstimate]],
        values: Floats,
        covariates: Sequence[str] = (),
        scan_mask: Mask | None = None,
    ) -> list[EffectEstimate]:
        """Apply `test` to each measure, using the scans that have its value and every covariate."""
        estimates = {}
        for measure_indices, sample, scan_indices in self.iter_samples(values, covariates, scan_mask):
            patient_counts, scan_counts = self.count_by_group(sample, scan_indices)
            for index, estimate in zip(measure_indices, test(sample), strict=True):
                estimates[index] = replace(estimate, patient_counts=patient_counts, scan_counts=scan_counts)
        return [estimates[index] for index in range(values.shape[1])]

    def count_by_group(
        self, sample: PatientSample, scan_indices: Integers
    ) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """Return each group's patient count and scan count, for an item of `iter_samples`."""
        patient_counts, scan_counts = (
            tuple(np.bincount(indices, minlength=self._group_count).tolist())
            for indices in (sample.group_indices, self._group_indices[scan_indices])
        )
        return patient_counts, scan_counts


def sum_runs(table: Floats, starts: Integers) -> Floats:
    """Sum the rows from each of `starts` to the next. `np.add.reduceat` is slower, and holds the GIL."""
    lengths: Integers = np.diff(starts, append=len(table))
    sums: Floats = table[starts]
    for offset in range(1, lengths.max(initial=0)):
        runs = np.flatnonzero(lengths > offset)
        sums[runs] += table[starts[runs] + offset]
    return sums


def _average_runs(table: Floats, keys: Integers) -> tuple[Floats, Integers]:
    """Return the mean row of each run of equal `keys`, and the index at which the run starts."""
    starts = np.flatnonzero(np.diff(keys, prepend=-1))
    return sum_runs(table, starts) / np.diff(starts, append=len(keys))[:, None], starts
