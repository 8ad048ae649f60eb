"""statsmodels' `MixedLM`, with its REML likelihood evaluated for all groups at once.

`MixedLM` loops over the groups in Python for each parameter, which takes minutes for a large cohort. The
model, its parameters and the optimiser are unchanged, and a test compares both evaluations.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from statsmodels.base.model import LikelihoodModel
from statsmodels.regression.mixed_linear_model import MixedLM, MixedLMParams, VCSpec

from octdr_desktop.cohort.statistics.scan_table import find_first_occurrences
from octdr_desktop.domain.arrays import Floats, Integers, Mask

_MAX_ITERATION_COUNT = 200
_LIKELIHOOD_TOLERANCE = 0.01
"""The optimiser stops when an iteration gains about this much log-likelihood."""
_MIN_TOLERANCE_PER_ROW = 5e-6
_MIN_COMPRESSED_GROUP_COUNT, _RANK_TOLERANCE = 40, 1e-14
_MAX_ROOT = 1e3
"""Bounds each SD relative to the residual's, so that the covariance stays well conditioned."""
_DIFFERENCE_STEP = 1e-5


@dataclass(frozen=True, eq=False)
class WhitenedData:
    """The rows of a model after its fitted covariance is removed: least squares on them gives its fixed
    effects.
    """

    endog: Floats
    exog: Floats
    parameters: Floats
    """The covariance parameters, packed as `MixedLM.loglike` takes them."""
    has_converged: bool


class BatchedMixedLM(MixedLM):  # type: ignore[misc]
    """`groups` must be sorted, and numbered consecutively from 0."""

    def __init__(
        self, endog: Floats, exog: Floats, groups: Integers, exog_re: Floats, exog_vc: VCSpec
    ) -> None:
        super().__init__(endog, exog, groups, exog_re=exog_re, exog_vc=exog_vc)
        sizes = np.bincount(groups)
        self._is_observed: Mask = np.arange(sizes.max()) < sizes[:, None]
        self._padded_data = self._pad_rows(np.column_stack([exog, endog]))
        # Groups with equal random effects share one covariance matrix: their pattern.
        keys = (
            tuple((matrix.shape, matrix.tobytes()) for matrix in matrices)
            for matrices in zip(self.exog_re_li, *exog_vc.mats, strict=True)
        )
        examples, self._patterns = np.unique(find_first_occurrences(keys), return_inverse=True)
        blocks = [
            _compress_groups(self._padded_data[self._patterns == index]) for index in range(len(examples))
        ]
        self._compressed_data: Floats = np.concatenate(blocks)
        self._compressed_patterns = np.repeat(np.arange(len(blocks)), [len(block) for block in blocks])
        self._pattern_members = sparse.csr_array(
            np.arange(len(blocks))[:, None] == self._compressed_patterns, dtype=float
        )
        self._pattern_counts = np.bincount(self._patterns)
        self._pattern_exog_re = self._pad_rows(exog_re)[examples]
        self._kernels = sparse.vstack(
            [self._build_kernel([matrices[group] for group in examples]) for matrices in exog_vc.mats],
            format="csr",
        )
        self._cached: tuple[bytes, float, Floats, Floats] = b"", math.nan, np.empty(0), np.empty(0)

    def loglike(self, params: Floats) -> float:
        return self._evaluate(params)[0]

    def score(self, params: Floats) -> Floats:
        return self._evaluate(params)[1]

    def fit_covariance(self, start: MixedLMParams, on_iteration: Callable[[], object]) -> WhitenedData:
        """Maximise the likelihood as `fit` does, but without its Hessian. A zero in `start` stays fixed."""
        packed: Floats = start.get_packed(use_sqrt=True, has_fe=False)
        result = LikelihoodModel.fit(
            self,
            start_params=packed,
            method="lbfgs",
            bounds=[(-_MAX_ROOT, _MAX_ROOT) if value else (0, 0) for value in packed],
            maxiter=_MAX_ITERATION_COUNT,
            m=30,
            pgtol=1e-5,
            factr=max(_LIKELIHOOD_TOLERANCE / self.n_totobs, _MIN_TOLERANCE_PER_ROW) / np.finfo(float).eps,
            callback=lambda _: on_iteration(),
            skip_hessian=True,
            warn_convergence=False,
            disp=False,
        )
        inverses = self._invert_cholesky_factors(result.params)
        rows: Floats = (inverses[self._patterns] @ self._padded_data)[self._is_observed]
        return WhitenedData(rows[:, -1], rows[:, :-1], result.params, result.mle_retvals["converged"])

    def compute_added_covariance(self, fitted: WhitenedData, on_iteration: Callable[[], object]) -> Floats:
        """Return the covariance that estimating the variances adds to the fixed effects (delta method).

        It vanishes in complete data. Under selective drop-out the means depend on the fitted covariance.
        """
        parameters = fitted.parameters
        gradient, coefficients = self._evaluate(parameters)[1:]
        free_indices = np.flatnonzero(parameters)
        # Derivatives are in units of the typical parameter, which is large if the residual is redundant.
        unit = float(np.sqrt(np.mean(parameters[free_indices] ** 2)))
        hessian_rows, jacobian_rows = [], []
        for index in free_indices:
            on_iteration()
            shifted = parameters.copy()
            shifted[index] += _DIFFERENCE_STEP * unit
            shifted_gradient, shifted_coefficients = self._evaluate(shifted)[1:]
            hessian_rows.append((shifted_gradient - gradient)[free_indices] * unit / _DIFFERENCE_STEP)
            jacobian_rows.append((shifted_coefficients - coefficients) / _DIFFERENCE_STEP)
        curvatures, axes = np.linalg.eigh(np.array(hessian_rows))
        # Adding 1 limits each variance to one unit, along the directions in which the likelihood is flat.
        loadings: Floats = np.array(jacobian_rows).T @ axes / np.sqrt(np.abs(curvatures) + 1)
        return np.asarray(loadings @ loadings.T)

    def _pad_rows(self, rows: Floats) -> Floats:
        """Return `(group, row, column)`. A padding row is zero, so it adds nothing to the likelihood."""
        padded = np.zeros((*self._is_observed.shape, rows.shape[1]))
        padded[self._is_observed] = rows
        return padded

    def _build_kernel(self, matrices: list[Floats]) -> sparse.csr_array:
        """Return one variance component's contribution to every pattern's covariance, as one sparse row."""
        size = self._is_observed.shape[1]
        kernel = np.zeros((len(matrices), size, size))
        for block, matrix in zip(kernel, matrices, strict=True):
            block[: len(matrix), : len(matrix)] = matrix @ matrix.T
        return sparse.csr_array(kernel.reshape(1, -1))

    def _unpack_parameters(self, params: Floats) -> tuple[Floats, Floats]:
        """Return the Cholesky factor of the random effects, and the roots of the variance components."""
        factor = np.zeros((self.k_re, self.k_re))
        factor[np.tril_indices(self.k_re)] = params[: self.k_re2]
        return factor, params[self.k_re2 :]

    def _invert_cholesky_factors(self, params: Floats) -> Floats:
        factor, roots = self._unpack_parameters(params)
        loadings: Floats = self._pattern_exog_re @ factor
        covariances: Floats = loadings @ loadings.mT + np.eye(loadings.shape[1])
        covariances += (roots**2 @ self._kernels).reshape(covariances.shape)
        lower: Floats = np.linalg.cholesky(covariances)
        # Forward substitution over all patterns is several times faster than `np.linalg.inv`.
        inverses = np.zeros_like(lower)
        for row in range(lower.shape[1]):
            inverses[:, row, :row] = -(lower[:, row, None, :row] @ inverses[:, :row, :row])[:, 0]
            inverses[:, row, row] = 1
            inverses[:, row] /= lower[:, row, row, None]
        return inverses

    def _evaluate(self, params: Floats) -> tuple[float, Floats, Floats]:
        """Return the profiled likelihood, its gradient, and the fixed effects."""
        if self._cached[0] == params.tobytes():
            return self._cached[1:]
        inverses = self._invert_cholesky_factors(params)
        whitened: Floats = (inverses[self._compressed_patterns] @ self._compressed_data).reshape(
            -1, self.k_fe + 1
        )
        # The last diagonal element is the norm of the residuals; the others give the determinant of X'V⁻¹X.
        gram_factor: Floats = np.linalg.cholesky(whitened.T @ whitened)
        log_diagonal: Floats = np.log(gram_factor.diagonal())
        df = self.n_totobs - self.k_fe
        likelihood = (
            self._pattern_counts @ np.log(inverses.diagonal(axis1=1, axis2=2)).sum(axis=1)
            - log_diagonal[:-1].sum()
            - df * (log_diagonal[-1] + (math.log(2 * math.pi / df) + 1) / 2)
        )
        gram_inverse: Floats = np.linalg.inv(gram_factor)
        coefficients: Floats = -gram_inverse[-1, :-1] / gram_inverse[-1, -1]
        basis: Floats = (whitened @ gram_inverse.T).reshape(self._compressed_data.shape)
        basis[..., -1] *= math.sqrt(df)
        # Twice the derivative with respect to each pattern's covariance.
        products: Floats = self._pattern_members @ (basis @ basis.mT).reshape(len(basis), -1)
        expected: Floats = self._pattern_counts[:, None, None] * np.eye(basis.shape[1])
        derivatives: Floats = inverses.mT @ (products.reshape(inverses.shape) - expected) @ inverses
        factor, roots = self._unpack_parameters(params)
        projected: Floats = (derivatives @ self._pattern_exog_re).reshape(-1, self.k_re)
        factor_gradient: Floats = self._pattern_exog_re.reshape(-1, self.k_re).T @ projected @ factor
        root_gradient: Floats = roots * (self._kernels @ derivatives.ravel())
        gradient = np.concatenate([factor_gradient[np.tril_indices(self.k_re)], root_gradient])
        self._cached = params.tobytes(), float(likelihood), gradient, coefficients
        return self._cached[1:]


def _compress_groups(blocks: Floats) -> Floats:
    """Return the fewest `(row, column)` blocks with the same sums of products, and so the same likelihood."""
    if len(blocks) <= _MIN_COMPRESSED_GROUP_COUNT:
        return blocks
    rows: Floats = blocks.reshape(len(blocks), -1)
    varying: Floats = rows[:, rows.any(axis=0)]
    squares, axes = np.linalg.eigh(varying.T @ varying)
    is_nonzero: Mask = squares > _RANK_TOLERANCE * squares[-1]
    compressed = np.zeros((is_nonzero.sum(), rows.shape[1]))
    compressed[:, rows.any(axis=0)] = (axes[:, is_nonzero] * np.sqrt(squares[is_nonzero])).T
    return compressed.reshape(-1, *blocks.shape[1:])
