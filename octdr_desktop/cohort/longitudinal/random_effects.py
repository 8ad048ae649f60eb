"""The random effects of the mixed model: patients, and eyes within patients."""

from dataclasses import dataclass

import numpy as np
from statsmodels.regression.mixed_linear_model import MixedLMParams, VCSpec

from octdr_desktop.domain.arrays import Floats, Integers

MIN_PATIENTS_FOR_GROUP_VARIANCES = 15
MIN_PATIENTS_FOR_CURVE = 50
"""Without a random curve, selective drop-out leaves a bias of a few µm, which a large cohort resolves."""
MIN_PATIENTS_FOR_GROUP_COVARIANCE = 50
"""The same holds for a common covariance, if the groups' responses vary differently."""
_SERIAL_CORRELATION = 0.7
"""Between adjacent windows, of the stationary serial component. Other components dilute or lengthen it."""


@dataclass(frozen=True, eq=False)
class RandomEffects:
    """The arguments of `MixedLM`, with the patient as its group."""

    exog_re: Floats
    exog_vc: VCSpec
    start: MixedLMParams


def build_random_effects(
    patients: Integers, eyes: Integers, windows: Integers, times: Floats, groups: Integers
) -> RandomEffects:
    """The arguments have one entry for each observation, ordered by patient, eye and window.

    `windows` are consecutive numbers, and `times` has one entry for each of them, from 0 to 1.

    A level, a step after baseline, a slope and, in a large cohort, a square-root curve are correlated
    within the patient, and within the eye. Each eye also has a random walk and a stationary serial term,
    and both eyes share a term at each visit. A group with enough patients has its own variances of the
    eye's terms, and a large one its own covariance of the correlated terms.
    """
    term_count = 4 if patients[-1] + 1 >= MIN_PATIENTS_FOR_CURVE else 3
    basis = np.column_stack([np.ones(len(times)), times > 0, times, np.sqrt(times)])
    basis = basis[:, : min(len(times), term_count)]
    starts = np.flatnonzero(np.diff(patients, prepend=-1))
    is_second_eye = eyes != eyes[starts][patients]
    exog_re = basis[windows]
    block_count = 2 if is_second_eye.any() else 1
    if block_count == 2:
        # The mean and the half-difference of a patient's eyes are uncorrelated, which nests eyes in patients.
        exog_re = np.hstack([exog_re, exog_re * np.where(is_second_eye, -1, 1)[:, None]])
    size = basis.shape[1]
    separate_groups = _list_separate_groups(patients, groups)
    strata = [groups == group for group in separate_groups] + [~np.isin(groups, separate_groups)]
    strata = [in_stratum for in_stratum in strata if in_stratum.any()]
    exog_re = np.hstack([exog_re * in_stratum[:, None] for in_stratum in strata])
    cov_re = np.kron(np.diag([1.0, 0.5][:block_count] * len(strata)), np.eye(size) + 0.1)

    lags = np.abs(np.subtract.outer(*[np.arange(len(times))] * 2))
    serial_terms = {
        "walk": np.tri(len(times))[:, 1:] * np.sqrt(np.diff(times)),
        "serial": np.linalg.cholesky(_SERIAL_CORRELATION**lags),
    }
    course_terms = {
        name: basis[:, [index]] for index, name in enumerate(("level", "step", "slope", "curve")[:size])
    }
    noise_terms = {
        "baseline": np.eye(len(times))[:, :1],
        "noise": np.eye(len(times))[:, 1:],
    }
    large_groups = [
        group
        for group in np.unique(groups).tolist()
        if len(np.unique(patients[groups == group])) >= MIN_PATIENTS_FOR_GROUP_VARIANCES
    ]
    has_several_groups = len(np.unique(groups)) > 1
    terms: dict[str, tuple[Floats, Integers]] = {}
    for group in large_groups if has_several_groups else ():
        rows: Integers = np.flatnonzero(groups == group)
        group_terms = serial_terms | ({} if group in separate_groups else course_terms) | noise_terms
        terms |= {f"{name} {group}": (template, rows) for name, template in group_terms.items()}
    if len(other_rows := np.flatnonzero(~np.isin(groups, large_groups) | (not has_several_groups))):
        terms |= {name: (template, other_rows) for name, template in serial_terms.items()}

    matrices = {}
    for name, (template, rows) in terms.items():
        matrix = np.zeros((len(eyes), 2, template.shape[1]))
        matrix[rows, is_second_eye[rows].astype(int)] = template[windows[rows]]
        matrices[name] = matrix[:, :block_count].reshape(len(eyes), -1)
    if block_count == 2:
        matrices["visit"] = np.eye(len(times))[windows]
    blocks = [
        [block if block.any() else block[:, :0] for block in np.split(matrix, starts[1:])]
        for matrix in matrices.values()
    ]
    column_names = [[range(block.shape[1]) for block in term_blocks] for term_blocks in blocks]
    start = MixedLMParams.from_components(cov_re=cov_re, vcomp=np.full(len(matrices), 0.5))
    return RandomEffects(exog_re, VCSpec(list(matrices), column_names, blocks), start)


def _list_separate_groups(patients: Integers, groups: Integers) -> list[int]:
    """Return the large groups, unless fellow eyes in different groups need a common covariance."""
    pairs = np.unique(np.column_stack([patients, groups]), axis=0)
    if len(pairs) > patients[-1] + 1:
        return []
    return [
        int(group) for group in np.flatnonzero(np.bincount(pairs[:, 1]) >= MIN_PATIENTS_FOR_GROUP_COVARIANCE)
    ]
