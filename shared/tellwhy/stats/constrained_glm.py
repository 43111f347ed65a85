"""Ridge and logistic regression with a sign constraint on each weight."""

import numpy as np
from scipy.optimize import nnls
from scipy.special import expit

MAX_NEWTON_STEPS = 8


def solve_signed_quadratic(gram: np.ndarray, moment: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """Minimise w'Gw/2 - m'w subject to `signs * w >= 0`. A sign of 0 leaves a weight free."""
    free, bound = signs == 0, signs != 0
    # Eliminating the free weights leaves a non-negative least-squares problem.
    eliminated = np.linalg.solve(gram[free][:, free], np.c_[gram[free][:, bound], moment[free]])
    weights = np.zeros(len(signs))
    if bound.any():
        reduced = np.c_[gram[bound][:, bound], moment[bound]] - gram[bound][:, free] @ eliminated
        factor = np.linalg.cholesky(reduced[:, :-1])
        target = np.linalg.solve(factor, reduced[:, -1])
        magnitudes, _ = nnls(factor.T * signs[bound], target, maxiter=30 * len(signs))
        weights[bound] = magnitudes * signs[bound]
    weights[free] = eliminated[:, -1] - eliminated[:, :-1] @ weights[bound]
    return weights


def fit_signed_regression(
    x: np.ndarray, y: np.ndarray, signs: np.ndarray, penalty: float, logistic: bool
) -> tuple[np.ndarray, float]:
    """Return the weights and the intercept. A logistic fit uses Newton's method."""
    design, signs = np.c_[x, np.ones(len(x))], np.r_[signs, 0]
    ridge = np.diag(np.r_[np.full(x.shape[1], penalty), 1e-6])
    if not logistic:
        weights = solve_signed_quadratic(design.T @ design + ridge, design.T @ y, signs)
        return weights[:-1], float(weights[-1])
    weights = np.zeros(design.shape[1])
    for _ in range(MAX_NEWTON_STEPS):
        probability = expit(design @ weights)
        weighted = design * np.sqrt(probability * (1 - probability))[:, None]
        hessian, previous_weights = weighted.T @ weighted, weights
        moment = hessian @ weights + design.T @ (y - probability)
        weights = solve_signed_quadratic(hessian + ridge, moment, signs)
        if abs(weights - previous_weights).max() < 0.01:
            break
    return weights[:-1], float(weights[-1])
