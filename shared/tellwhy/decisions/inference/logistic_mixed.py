"""A binomial mixed model with one random intercept, fitted by Laplace's approximation.

As in lme4's `glmer`, the log odds are `beta[group] + theta * u[participant]` with standard normal
`u`, and the covariance is the inverse Hessian over both `beta` and `theta`.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from tellwhy.decisions.inference.linear_mixed import MAX_DEVIANCE_EXCESS, SINGULAR_THETA

MAX_MODE_ITERATIONS = 100
DIFFERENCE_STEP = 1e-4


@dataclass(frozen=True)
class LogisticMixedFit:
    coefficients: np.ndarray  # group 0's log odds, then each other group's difference from it
    covariance: np.ndarray
    singular: bool


def fit_logistic_mixed(events: np.ndarray, trials: np.ndarray) -> LogisticMixedFit | None:
    """Fit to two participant x group arrays of counts. Return None if no maximum is found."""
    # Participants with equal counts have equal likelihoods, so each pattern is evaluated once.
    patterns, weights = np.unique(np.c_[events, trials], axis=0, return_counts=True)
    pattern_events, pattern_trials = np.hsplit(patterns, 2)

    def compute_loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        values, gradients = _compute_log_likelihoods(parameters, pattern_events, pattern_trials)
        return -weights @ values, -weights @ gradients

    start = np.r_[logit(events.sum(axis=0) / trials.sum(axis=0)), 1]
    parameters = minimize(compute_loss, start, jac=True, method="BFGS").x
    steps = DIFFERENCE_STEP * np.eye(len(parameters))
    differences = [
        compute_loss(parameters + step)[1] - compute_loss(parameters - step)[1] for step in steps
    ]
    hessian = np.array(differences) / (2 * DIFFERENCE_STEP)
    if not np.linalg.eigvalsh(hessian).min() > 1e-6:
        return None
    covariance, gradient = np.linalg.inv(hessian), compute_loss(parameters)[1]
    if gradient @ covariance @ gradient > MAX_DEVIANCE_EXCESS:
        return None
    contrasts = np.eye(len(parameters))[:-1]
    contrasts[1:, 0] = -1
    return LogisticMixedFit(
        coefficients=contrasts @ parameters,
        covariance=contrasts @ covariance @ contrasts.T,
        singular=bool(abs(parameters[-1]) < SINGULAR_THETA),
    )


def _compute_log_likelihoods(
    parameters: np.ndarray, events: np.ndarray, trials: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's Laplace log likelihood, and its gradient in `parameters` (beta, theta)."""
    beta, theta = parameters[:-1], parameters[-1]
    modes = np.zeros(len(events))
    for _ in range(MAX_MODE_ITERATIONS):
        log_odds = beta + theta * modes[:, None]
        probabilities = expit(log_odds)
        residuals = events - trials * probabilities
        variances = trials * probabilities * (1 - probabilities)
        residual, variance = residuals.sum(axis=1), variances.sum(axis=1)
        curvature = 1 + theta**2 * variance
        steps = (theta * residual - modes) / curvature
        if np.abs(steps).max() < 1e-11:
            break
        # Newton's method cannot oscillate if a step moves the log odds by at most 1.
        modes += steps / np.maximum(np.abs(theta * steps), 1)
    conditional = (events * log_odds - trials * np.logaddexp(0, log_odds)).sum(axis=1)

    # The curvature depends on the parameters both directly and through the mode.
    skews = variances * (1 - 2 * probabilities)
    skew, penalty = skews.sum(axis=1), theta**2 / (2 * curvature)
    mode_by_beta = -theta * variances / curvature[:, None]
    mode_by_theta = (residual - theta * variance * modes) / curvature
    by_beta = residuals - penalty[:, None] * (skews + theta * skew[:, None] * mode_by_beta)
    by_theta = residual * modes - theta * variance / curvature
    by_theta -= penalty * skew * (modes + theta * mode_by_theta)
    return conditional - (modes**2 + np.log(curvature)) / 2, np.c_[by_beta, by_theta]
