"""Optimise a logistic regression for a fairness objective on its leave-one-out outputs.

With many features, a model fitted directly to a fairness objective overfits it, and the gap returns
on new students. So the objective sets only a few parameters: how far the labels are tilted along
given directions. Near the baseline fit this is a least-squares problem, in which each row's
leave-one-out output has a closed form.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import minimize
from scipy.special import expit

from tellwhy.stats.constrained_glm import solve_signed_quadratic

# Maps each row's log-odds to a cost and its gradient.
Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]

MAX_ROUNDS = 6
MIN_OUTPUT_CORRELATION = 0.9  # between leave-one-out and in-sample outputs


def compute_log_loss(output: np.ndarray, y: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the mean loss, and its gradient with respect to each row's log-odds."""
    loss = np.maximum(output, 0) + np.log1p(np.exp(-np.abs(output))) - y * output
    return float(loss.mean()), (expit(output) - y) / len(y)


def fit_logistic(
    design: np.ndarray, y: np.ndarray, ridge: float, signs: np.ndarray | None = None
) -> np.ndarray:
    """Fit ridge logistic regression by Newton's method. The last column is the intercept."""
    weights = np.zeros(design.shape[1])
    signs = np.zeros_like(weights) if signs is None else signs
    for _ in range(25):
        _, hessian, response = _expand_loss(design, y, ridge, weights)
        step = solve_signed_quadratic(hessian, response @ design, signs) - weights
        weights += step
        if step @ hessian @ step < 1e-4 * len(y):
            break
    return weights


class LabelTilter:
    def __init__(self, units: np.ndarray, y: np.ndarray, signs: np.ndarray, ridge: float) -> None:
        """Fit the baseline. `ridge` is per unit, so the penalty increases with the unit count."""
        self.scale = np.r_[np.maximum(units.std(axis=0), 0.1), 1]
        self.design = np.vstack([units.T, np.ones(len(y))]).T / self.scale
        self.signs = np.r_[signs, 0]
        ridge *= len(signs)
        weights = fit_logistic(self.design, y, ridge, self.signs)
        approximation = _expand_loss(self.design, y, ridge, weights)
        self.curvature, self.hessian, self.response = approximation
        self.baseline_output = self.design @ weights

    def optimise_tilts(
        self, objective: Objective, tilts: np.ndarray, signed: bool = True
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the weights that minimise `objective`, and their leave-one-out outputs."""
        responses, signs = np.vstack([self.response, tilts]), self.signs * signed
        projections = responses @ self.design
        mix = np.r_[1.0, np.zeros(len(responses))]  # of the labels, each tilt and the intercept
        attempts, active = [], np.empty(0)
        # Outputs are linear in the mix until a weight enters or leaves the active set.
        for _ in range(MAX_ROUNDS):
            weights = solve_signed_quadratic(self.hessian, mix[:-1] @ projections, signs)
            if not np.array_equal(active, active := (weights != 0) | (signs == 0)):
                outputs = self._compute_loo_outputs(responses, projections, active)
            weights[-1] += mix[-1]
            attempts.append((objective(mix @ outputs)[0], weights, mix @ outputs))
            cost, mix = _optimise_mix(objective, outputs, mix)
            if cost > attempts[-1][0] - 1e-4:
                break
        # Under a large tilt, a row's leave-one-out output reflects its own group more than the
        # model, and may meet the objective although the model does not.
        reliable = [a for a in attempts[1:] if _are_correlated(self.design @ a[1], a[2])]
        _, weights, output = min([attempts[0], *reliable], key=lambda attempt: attempt[0])
        return weights / self.scale, output

    def _compute_loo_outputs(
        self, responses: np.ndarray, projections: np.ndarray, free: np.ndarray
    ) -> np.ndarray:
        """Return the leave-one-out outputs for each of `responses`, followed by a row of ones."""
        factor = cholesky(self.hessian[np.ix_(free, free)], lower=True)
        inverse = solve_triangular(factor, np.eye(len(factor)), lower=True)
        whitened = inverse @ self.design.T[free]
        leverage = np.einsum("ij,ij->j", whitened, whitened)
        fitted = projections[:, free] @ inverse.T @ whitened
        outputs = (fitted - leverage * responses) / (1 - leverage * self.curvature)
        return np.vstack([outputs, np.ones(len(leverage))])


def _are_correlated(a: np.ndarray, b: np.ndarray) -> bool:
    return bool(np.cov(a, b, bias=True)[0, 1] >= MIN_OUTPUT_CORRELATION * a.std() * b.std() > 0)


def _optimise_mix(
    objective: Objective, outputs: np.ndarray, start: np.ndarray
) -> tuple[float, np.ndarray]:
    scale = np.sqrt(np.square(outputs).mean(axis=1)) + 1e-9

    def compute_cost(point: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = objective(point / scale @ outputs)
        return value, outputs @ gradient / scale

    # Bound the labels' weight from below, or a model could be fair by ignoring them.
    bounds = [(0.05 * scale[0], None), *[(None, None)] * (len(start) - 1)]
    options = {"maxiter": 40, "ftol": 1e-6}
    result = minimize(
        compute_cost, start * scale, jac=True, method="SLSQP", bounds=bounds, options=options
    )
    return result.fun, result.x / scale


def _expand_loss(
    design: np.ndarray, y: np.ndarray, ridge: float, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the row curvatures, Hessian and weighted response of the loss at `weights`."""
    output = design @ weights
    risk = expit(output)
    curvature = np.maximum(risk * (1 - risk), 1e-6)
    scaled = design * np.sqrt(curvature)[:, None]
    hessian = scaled.T @ scaled + np.diag(np.r_[np.full(len(weights) - 1, ridge), 0])
    return curvature, hessian, curvature * output + y - risk
