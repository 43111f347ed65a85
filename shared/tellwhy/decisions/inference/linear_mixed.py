"""A linear mixed model with up to two crossed random intercepts, fitted by REML.

The profiled criterion is that of lme4 (Bates et al. 2015): `theta` holds each random intercept's
standard deviation relative to the residual's. Degrees of freedom are Satterthwaite's, as in
lmerTest (Kuznetsova et al. 2017).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import minimize
from threadpoolctl import threadpool_limits

SINGULAR_THETA = 1e-4  # the default tolerance of lme4's `isSingular`
MAX_VARIANCE_RATIO = 1e12  # beyond it, the Cholesky factor has no significant digits
MAX_DEVIANCE_EXCESS = 1e-3  # over the minimum that a Newton step predicts
MIN_CURVATURE = 1e-3  # under it, a direction of `theta` counts as unidentified
MIN_DENSE_FILL = 0.05
DIFFERENCE_STEP = 1e-3


class _RemlProfile(NamedTuple):
    """The estimates at one `theta`."""

    deviance: float
    coefficients: np.ndarray
    covariance: np.ndarray
    residual_variance: float


@dataclass(frozen=True)
class LinearMixedFit:
    coefficients: np.ndarray  # group 0's mean, then each other group's difference from it
    covariance: np.ndarray
    residual_variance_ratio: float  # relative to the variance of the response
    group_sizes: np.ndarray
    # The derivatives of `covariance` along uncorrelated directions of `theta`, per standard error.
    covariance_gradients: np.ndarray
    singular: bool
    converged: bool

    def compute_df(self, contrasts: np.ndarray) -> np.ndarray:
        """Return Satterthwaite's degrees of freedom for each row of `contrasts`."""
        variances = (contrasts @ self.covariance * contrasts).sum(axis=-1)
        gradients = (contrasts @ self.covariance_gradients * contrasts).sum(axis=-1)
        residual_df = self.group_sizes.sum() - len(self.group_sizes)
        return 2 / (2 / residual_df + np.square(gradients / variances).sum(axis=0))

    def compute_f_test(self) -> tuple[float, float]:
        """Return F for equal group means, and its denominator df (Fai and Cornelius 1996)."""
        # The df depend on the basis of the hypothesis. lmerTest takes the sequential contrasts.
        design = np.eye(len(self.group_sizes))
        design[:, 0] = 1
        upper = cholesky(design.T * self.group_sizes @ design)
        sequential = (upper / upper.diagonal()[:, None])[1:]
        variances, vectors = np.linalg.eigh(sequential @ self.covariance @ sequential.T)
        contrasts = vectors.T @ sequential
        statistic = float(np.mean((contrasts @ self.coefficients) ** 2 / variances))
        dfs = self.compute_df(contrasts)
        if np.ptp(dfs) < 1e-8:
            return statistic, float(dfs[0])
        if dfs.min() <= 2:  # the squared t statistic has no mean
            return statistic, 2.0
        expectation = np.sum(dfs / (dfs - 2))
        return statistic, float(2 * expectation / (expectation - len(dfs)))


@threadpool_limits.wrap(1, "blas")
def fit_linear_mixed(
    response: np.ndarray, groups: np.ndarray, factors: Sequence[np.ndarray]
) -> LinearMixedFit:
    """Fit `response ~ group + (1 | factor) + ...`; with no `factors`, by least squares.

    `groups` and each factor hold a code per row, from 0 and without gaps.
    """
    factors = sorted(factors, key=np.max, reverse=True)
    evaluate_profile = _build_profile(response - response.mean(), groups, factors)
    # The `theta` at which a level's variance equals the sampling variance of its mean.
    units = np.sqrt([(factor.max() + 1) / len(response) for factor in factors])
    theta = np.zeros(0)
    if factors:
        # Unlike `theta`, this scale has a nonzero slope at 0, so the search cannot stall there.
        result = minimize(
            lambda scaled: evaluate_profile(units * np.sqrt(np.expm1(scaled))).deviance,
            np.ones(len(factors)),
            method="L-BFGS-B",
            bounds=[(0, np.log(MAX_VARIANCE_RATIO))] * len(factors),
            options={"eps": 1e-6, "ftol": 1e-12, "gtol": 1e-4},
        )
        theta = units * np.sqrt(np.expm1(result.x))
    optimum = evaluate_profile(theta)
    covariance_gradients, converged = _compute_derivatives(evaluate_profile, theta, optimum, units)
    return LinearMixedFit(
        coefficients=optimum.coefficients + response.mean() * np.eye(groups.max() + 1)[0],
        covariance=optimum.covariance,
        residual_variance_ratio=optimum.residual_variance / response.var(),
        group_sizes=np.bincount(groups),
        covariance_gradients=covariance_gradients,
        singular=bool((theta < SINGULAR_THETA).any()),
        converged=converged,
    )


def _build_profile(
    response: np.ndarray, groups: np.ndarray, factors: Sequence[np.ndarray]
) -> Callable[[np.ndarray], _RemlProfile]:
    """Return the profiled REML criterion as a function of `theta`.

    The first factor's block of the normal equations is diagonal, and is eliminated in closed
    form. The Cholesky factor is then only as wide as the second factor plus the groups.
    """
    row_count, group_count = len(response), groups.max() + 1
    first = _encode_one_hot(factors[0] if factors else np.zeros(row_count, int))
    second = [_encode_one_hot(factor) for factor in factors[1:]]
    fixed = [np.ones((row_count, 1)), _encode_one_hot(groups)[:, 1:], response[:, None]]
    columns = sparse.hstack([*second, *fixed], format="csr")
    level_count = columns.shape[1] - group_count - 1
    random_indexes, residual_df = np.arange(level_count), row_count - group_count

    counts, sums = first.sum(axis=0), (first.T @ columns).tocsr()
    if sums.nnz > MIN_DENSE_FILL * np.prod(sums.shape):
        sums = sums.toarray()
    within = (columns.T @ columns).toarray() - sums.T @ (sums / counts[:, None])

    def evaluate_profile(theta: np.ndarray) -> _RemlProfile:
        first_theta, second_theta = (*theta, 0, 0)[:2]
        inflation = 1 + first_theta**2 * counts
        system = within + sums.T @ (sums / (counts * inflation)[:, None])
        system[:level_count] *= second_theta
        system[:, :level_count] *= second_theta
        system[random_indexes, random_indexes] += 1
        upper = cholesky(system, overwrite_a=True, check_finite=False)
        variance = upper[-1, -1] ** 2 / residual_df
        log_determinant = np.log(inflation).sum() + 2 * np.log(upper.diagonal()[:-1]).sum()
        inverse = solve_triangular(upper[level_count:-1, level_count:-1], np.eye(group_count))
        return _RemlProfile(
            deviance=log_determinant + residual_df * np.log(variance),
            coefficients=inverse @ upper[level_count:-1, -1],
            covariance=variance * inverse @ inverse.T,
            residual_variance=variance,
        )

    return evaluate_profile


def _compute_derivatives(
    evaluate_profile: Callable[[np.ndarray], _RemlProfile],
    theta: np.ndarray,
    optimum: _RemlProfile,
    units: np.ndarray,
) -> tuple[np.ndarray, bool]:
    """Return `covariance_gradients`, and whether `theta` is a minimum, by central differences."""
    steps = np.diag(DIFFERENCE_STEP * (theta + units))
    gradient, hessian = np.empty(len(theta)), np.empty(steps.shape)
    jacobian = np.empty((len(theta), *optimum.covariance.shape))
    for index, step in enumerate(steps):
        above, below = evaluate_profile(theta + step), evaluate_profile(theta - step)
        gradient[index] = (above.deviance - below.deviance) / 2
        jacobian[index] = (above.covariance - below.covariance) / 2
        hessian[index, index] = above.deviance + below.deviance - 2 * optimum.deviance
    if len(theta) == 2:
        diagonal = sum(
            evaluate_profile(theta + sign * steps.diagonal()).deviance for sign in (1, -1)
        )
        hessian[0, 1] = hessian[1, 0] = (diagonal - 2 * optimum.deviance - hessian.trace()) / 2

    curvatures, directions = np.linalg.eigh(hessian)
    tolerance = MIN_CURVATURE * DIFFERENCE_STEP**2
    identified = curvatures > tolerance
    # The covariance of `theta` is twice the inverse Hessian of the deviance.
    standard_errors = (directions[:, identified] * np.sqrt(2 / curvatures[identified])).T
    excess = np.square(standard_errors @ gradient).sum() / 4
    converged = excess < MAX_DEVIANCE_EXCESS and (curvatures > -tolerance).all()
    return np.tensordot(standard_errors, jacobian, 1), bool(converged)


def _encode_one_hot(codes: np.ndarray) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1)))
