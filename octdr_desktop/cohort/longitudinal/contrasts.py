"""Intervals and tests of a mixed model's fixed effects, with a jackknife over patients."""

import math

import numpy as np
from scipy.special import fdtrc
from statsmodels.regression.linear_model import OLS

from octdr_desktop.cohort.longitudinal.results import Estimate, JointTest
from octdr_desktop.cohort.longitudinal.summaries import build_t_estimate
from octdr_desktop.domain.arrays import Floats, Integers, Mask

_RELATIVE_TOLERANCE = 1e-9


class ContrastEstimator:
    """Least squares on whitened rows, which is the mixed model's estimate.

    The covariance is the cluster jackknife (CRV3), so it does not rely on the random effects being right.
    """

    def __init__(
        self, endog: Floats, exog: Floats, patients: Integers, added_covariance: Floats | float = 0
    ) -> None:
        """`patients` must be sorted. Raise `ValueError` if a coefficient depends on a single patient."""
        result = OLS(endog, exog, hasconst=False).fit(cov_type="cluster-crv3", cov_kwds={"groups": patients})
        self._coefficients: Floats = result.params
        self._covariance: Floats = result.cov_params() + added_covariance
        self._model_variance = float(result.scale)
        self._influences: Floats = exog @ result.normalized_cov_params
        sizes = np.bincount(patients)
        self._is_observed: Mask = np.arange(sizes.max()) < sizes[:, None]

    def estimate_contrast(self, weights: Floats) -> Estimate:
        variance = float(weights @ self._covariance @ weights)
        model_variance = self._model_variance * np.square(self._influences @ weights).sum()
        standard_error = math.sqrt(variance) if variance > _RELATIVE_TOLERANCE * model_variance else 0.0
        return build_t_estimate(
            float(weights @ self._coefficients), standard_error, self.compute_df(weights[None])
        )

    def test_contrasts(self, weights: Floats) -> JointTest:
        """Test that every row of `weights` has the value 0, with Hotelling's approximation of F."""
        # In this basis the model's covariance is the identity; contrasts without any variation are dropped.
        influences: Floats = self._influences @ weights.T
        weights = np.linalg.solve(np.linalg.cholesky(influences.T @ influences), weights)
        variances, axes = np.linalg.eigh(weights @ self._covariance @ weights.T)
        has_variance = variances > _RELATIVE_TOLERANCE * self._model_variance
        if not (count := int(has_variance.sum())):
            return JointTest(note="The change is the same in every eye")
        weights = axes[:, has_variance].T @ weights
        df = self.compute_df(weights)
        if (denominator_df := df - count + 1) < 1:
            return JointTest(note="Too few patients for this number of groups")
        wald = float((np.square(weights @ self._coefficients) / variances[has_variance]).sum())
        f = wald * denominator_df / (df * count)
        return JointTest(f, count, denominator_df, float(fdtrc(count, denominator_df, f)))

    def compute_df(self, weights: Floats) -> float:
        """Return the degrees of freedom of the Wishart distribution that matches the jackknife's variability.

        This is the effective number of patients behind `weights`, less one. It falls when few patients
        dominate, as in a small group or a late window.
        """
        influences: Floats = self._influences @ weights.T
        standardised: Floats = np.linalg.qr(influences)[0]
        padded = np.zeros((*self._is_observed.shape, len(weights)))
        padded[self._is_observed] = standardised
        shares: Floats = padded.mT @ padded
        variability = np.square(np.trace(shares, axis1=1, axis2=2)).sum() + np.square(shares).sum()
        return max(float(len(weights) * (len(weights) + 1) / variability) - 1, 1)
