"""Feature selection by deviance, with a penalty for low readability."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from tellwhy.features.definition import Feature
from tellwhy.models.arrays import Floats
from tellwhy.models.estimators.algorithms import compute_penalty, get_signs
from tellwhy.models.estimators.scaler import FeatureScaler
from tellwhy.stats.constrained_glm import fit_signed_regression, solve_signed_quadratic

TARGET_READABILITY = 4.0
READABILITY_PENALTY = 4.0  # deviance per point under TARGET_READABILITY
# The deviance that an automatic feature must remove on unscreened rows: in total (p about 0.001),
# and per row.
MIN_GAIN, MIN_GAIN_PER_ROW = 10.0, 0.003


def select_backward(
    x: Floats, y: Floats, features: Sequence[Feature], is_classification: bool, max_features: int
) -> tuple[list[int], Floats]:
    """Eliminate backwards from a signed linear model. Return the columns left, and its output."""
    z = FeatureScaler.from_values(x).scale_values(x)
    signs = get_signs([f.direction for f in features], is_classification)
    ridge = compute_penalty(0, x.shape[1], is_classification)
    weights, intercept = fit_signed_regression(z, y, signs, ridge, is_classification)
    output = z @ weights + intercept
    gram, moment = _expand_deviance(z, y, output, is_classification)
    moment += gram @ weights
    gram += np.eye(len(gram)) * (
        ridge if is_classification else ridge / (np.mean((y - output) ** 2) + 1e-12)
    )
    penalties = np.array(
        [READABILITY_PENALTY * max(0, TARGET_READABILITY - f.readability) for f in features]
    )

    columns = np.flatnonzero(z.any(axis=0))
    while len(columns) > 1:
        block = gram[np.ix_(columns, columns)]
        weights = solve_signed_quadratic(block, moment[columns], signs[columns])
        active = np.flatnonzero(weights)
        # The rise in deviance without each column, less its readability penalty.
        gains = weights[active] ** 2 / np.diag(np.linalg.inv(block[np.ix_(active, active)]))
        gains -= penalties[columns[active]]
        excess_count = max(len(active) - max_features, int((gains < 0).sum()))
        if excess_count <= 0 or len(active) == 1:
            return columns[active if len(active) else slice(1)].tolist(), output
        columns = np.delete(columns, active[np.argsort(gains)[: 1 + excess_count // 8]])
    return columns.tolist(), output


def find_improving_columns(
    x: Floats, y: Floats, output: Floats, features: Sequence[Feature], is_classification: bool
) -> list[int]:
    """Return the columns of `x` that improve on `output`, by a score test."""
    z = FeatureScaler.from_values(x).scale_values(x)
    gram, moment = _expand_deviance(z, y, output, is_classification)
    signs = get_signs([f.direction for f in features], is_classification)
    gains = np.where(signs * moment >= 0, moment**2 / (np.diag(gram) + 1), 0)
    min_gain = max(MIN_GAIN, MIN_GAIN_PER_ROW * len(y))
    thresholds = [min_gain * TARGET_READABILITY / f.readability for f in features]
    return np.flatnonzero(gains > thresholds).tolist()


def _expand_deviance(
    z: Floats, y: Floats, output: Floats, is_classification: bool
) -> tuple[Floats, Floats]:
    """Return G and m such that a step w from `output` changes the deviance by w'Gw - 2m'w."""
    fitted = expit(output) if is_classification else output
    variance = fitted * (1 - fitted) if is_classification else np.ones(len(y))
    noise = 1.0 if is_classification else np.mean((y - fitted) ** 2) + 1e-12
    centred = z - variance @ z / variance.sum()
    weighted = centred * np.sqrt(variance)[:, None]
    return weighted.T @ weighted / noise, centred.T @ (y - fitted) / noise
