"""The base class of the fair learners, whose log-odds are a sum of one term per feature."""

from typing import Any

import numpy as np
from scipy.special import expit, ndtri
from sklearn.base import BaseEstimator, ClassifierMixin

from tellwhy.core.errors import InvalidInputError
from tellwhy.core.privacy_limits import MIN_GROUP_SIZE
from tellwhy.fairness.auditing.groups import build_cell_masks
from tellwhy.fairness.learning.label_tilting import fit_logistic

KNOT_COUNT = 64
CELL_NAMES = (
    "in the group failed",
    "outside the group failed",
    "in the group passed",
    "outside the group passed",
)


class AdditiveClassifier(ClassifierMixin, BaseEstimator):
    """Maps each feature to a normal score, and that to the units defined by `_activate`.

    The log-odds are linear in the units, so a feature's centred term is its exact SHAP value. A
    missing value gets the median score and an indicator unit. `directions` is -1 for a feature that
    must not raise the risk as it increases, and 1 for one that must not lower it. With
    `may_reverse`, a learner drops these constraints if it cannot otherwise meet its target.
    """

    threshold: float
    threshold_: float
    directions: Any

    def _activate(self, scores: np.ndarray) -> list[np.ndarray]:
        """Return increasing functions of one feature's normal `scores`."""
        return [scores]

    def _fit_units(self, x: np.ndarray) -> np.ndarray:
        self.classes_ = np.array([0, 1])
        self.n_features_in_ = x.shape[1]
        self.knots_ = [_compute_normal_scores(feature[np.isfinite(feature)]) for feature in x.T]
        self.has_missing_ = np.isnan(x).any(axis=0)
        units = self._compute_units(x)
        self.centres_ = units.mean(axis=0)
        units -= self.centres_
        return units

    def _compute_units(self, x: np.ndarray) -> np.ndarray:
        """Return the units of each feature, followed by the missing-value indicators."""
        units = []
        for feature, knots in zip(x.T, self.knots_, strict=True):
            units += self._activate(np.nan_to_num(np.interp(feature, *knots), copy=False))
        return np.array([*units, *np.isnan(x.T[self.has_missing_])]).T

    def _get_unit_features(self) -> np.ndarray:
        """Return the feature index of each unit."""
        features = np.arange(self.n_features_in_)
        units_per_feature = len(self._activate(np.zeros(1)))
        return np.r_[features.repeat(units_per_feature), features[self.has_missing_]]

    def _get_unit_signs(self) -> np.ndarray:
        """Return the required sign of each unit's weight, or 0 if it is unconstrained."""
        unit_features = self._get_unit_features()
        if self.directions is None:
            return np.zeros(len(unit_features))
        signs = np.asarray(self.directions, float)[unit_features]
        signs[len(unit_features) - self.has_missing_.sum() :] = 0
        return signs

    def _calibrate(self, weights: np.ndarray, output: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Store `weights` after Platt scaling of `output`, and return its slope and intercept."""
        calibration = fit_logistic(np.c_[output, np.ones(len(y))], y, ridge=1e-3)
        if calibration[0] <= 0:  # no signal, and a negative slope would invert the flags
            calibration = np.array([1e-6, np.log(y.mean() / (1 - y.mean()))])
        self.coef_ = calibration[0] * weights[:-1]
        self.base_ = float(calibration @ [weights[-1], 1])
        return calibration

    def contributions(self, x: Any) -> np.ndarray:
        """Return each feature's SHAP value. With `base_`, they sum to the log-odds."""
        terms = (self._compute_units(to_matrix(x)) - self.centres_) * self.coef_
        return terms @ (self._get_unit_features()[:, None] == np.arange(self.n_features_in_))

    def compute_trends(self) -> np.ndarray:
        """Return the change in each feature's term from its minimum to its maximum value."""
        extremes = np.array([knots[0, [0, -1]] for knots in self.knots_]).T
        low, high = self.contributions(extremes)
        return high - low

    def count_reversals(self) -> int:
        """Count the features whose weight opposes their entry in `directions`."""
        return len(set(self._get_unit_features()[self.coef_ * self._get_unit_signs() < 0]))

    def decision_function(self, x: Any) -> np.ndarray:
        """Return the log-odds of failing."""
        return self.base_ + (self._compute_units(to_matrix(x)) - self.centres_) @ self.coef_

    def predict_proba(self, x: Any) -> np.ndarray:
        risk = expit(self.decision_function(x))
        return np.c_[1 - risk, risk]

    def predict(self, x: Any) -> np.ndarray:
        return (self.predict_proba(x)[:, 1] >= self.threshold_).astype(int)


def to_matrix(x: Any) -> np.ndarray:
    return np.asfortranarray(x, dtype=float)


def require_cell_sizes(y: np.ndarray, member: np.ndarray) -> None:
    """Raise if any outcome-by-group cell is too small to estimate an error rate."""
    sizes = build_cell_masks(y, member).sum(axis=1)
    if sizes.min() < MIN_GROUP_SIZE:
        raise InvalidInputError(
            f"Cannot estimate the gaps: fewer than {MIN_GROUP_SIZE} training students "
            f"{CELL_NAMES[sizes.argmin()]}. Choose another `group`, or train on more courses."
        )


def _compute_normal_scores(values: np.ndarray) -> np.ndarray:
    """Return knots and the normal score of each knot's mid-rank, which removes skew."""
    if not len(values):
        return np.zeros((2, 1))
    values = np.sort(values)
    knots = np.unique(values[np.linspace(0, len(values) - 1, KNOT_COUNT).astype(int)])
    ranks = values.searchsorted(knots, "left") + values.searchsorted(knots, "right")
    return np.array([knots, ndtri(np.clip(ranks / (2 * len(values)), 0.002, 0.998))])
