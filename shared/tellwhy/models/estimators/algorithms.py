"""The algorithms. Each gives a sum of trees and linear terms, so its contributions add up."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestRegressor,
)

from tellwhy.fairness.learning.additive import AdditiveClassifier
from tellwhy.models.arrays import Floats
from tellwhy.models.estimators.scaler import FeatureScaler
from tellwhy.models.estimators.tree_shap import LeafTable, TreeNodes
from tellwhy.models.recipe import Algorithm, Task
from tellwhy.stats.constrained_glm import fit_signed_regression


@dataclass(frozen=True)
class StandardEstimator:
    """An estimator with no fairness constraint. It outputs the log-odds of failing, or a score."""

    scaler: FeatureScaler
    intercept: float
    weights: Floats  # one row for the scaled values, and one for the missing-value indicators
    leaves: LeafTable | None

    def compute_output(self, x: Floats) -> Floats:
        linear = self.intercept + self._compute_linear_terms(x).sum(axis=1)
        return linear + self.leaves.compute_output(x) if self.leaves else linear

    def explain_output(self, x: Floats) -> tuple[float, Floats]:
        """Return the mean output on the training rows, and each row's SHAP values."""
        linear, leaves = self._compute_linear_terms(x), self.leaves
        if not leaves:
            return self.intercept, linear
        return self.intercept + leaves.base_value, linear + leaves.compute_contributions(x)

    def rescale_output(self, slope: float, shift: float) -> StandardEstimator:
        leaves = self.leaves and self.leaves.scale_values(slope)
        intercept = slope * self.intercept + shift
        return StandardEstimator(self.scaler, intercept, slope * self.weights, leaves)

    def _compute_linear_terms(self, x: Floats) -> Floats:
        scaler, weights = self.scaler, self.weights
        return scaler.scale_values(x) * weights[0] + scaler.encode_missing(x) * weights[1]


@dataclass(frozen=True)
class FairEstimator:
    classifier: AdditiveClassifier
    shift: float = 0.0

    def compute_output(self, x: Floats) -> Floats:
        return self.classifier.decision_function(x) + self.shift

    def explain_output(self, x: Floats) -> tuple[float, Floats]:
        return self.classifier.base_ + self.shift, self.classifier.contributions(x)


@dataclass(frozen=True)
class FitInput:
    scaler: FeatureScaler
    x: Floats
    y: Floats
    signs: np.ndarray
    is_classification: bool
    seed: int


def fit_estimator(
    algorithm: Algorithm, task: Task, x: Floats, y: Floats, directions: Sequence[int], seed: int = 0
) -> StandardEstimator:
    """A direction of -1 means that more of a column may never raise the risk or lower the score."""
    is_classification = task == "classification"
    scaler, signs = FeatureScaler.from_values(x), get_signs(directions, is_classification)
    return ALGORITHMS[algorithm](FitInput(scaler, x, y, signs, is_classification, seed))


def get_signs(directions: Sequence[int], is_classification: bool) -> np.ndarray:
    """Return `directions`, negated when the target is a score."""
    return np.array(directions, int) * (1 if is_classification else -1)


def compute_penalty(row_count: int, column_count: int, is_classification: bool) -> float:
    """Return the ridge penalty on standardised weights.

    It grows with `row_count` too, since more rows do not reduce the shift between course runs.
    """
    return (10 + column_count + row_count / 80) * (1 if is_classification else 2)


def fit_platt_scaling(output: Floats, y: Floats) -> tuple[float, float]:
    """Return the slope and the shift. The slope is never negative, so directions are preserved."""
    std = output.std() or 1.0
    z = (output[:, None] - output.mean()) / std
    (slope,), intercept = fit_signed_regression(z, y, np.ones(1), penalty=0.5, logistic=True)
    return float(slope / std), float(intercept - slope / std * output.mean())


def _fit_linear(inputs: FitInput) -> StandardEstimator:
    x, scaler, is_classification = inputs.x, inputs.scaler, inputs.is_classification
    present = np.array([np.ones(x.shape[1], bool), scaler.missing_rate > 0])
    z = np.c_[scaler.scale_values(x), scaler.encode_missing(x)[:, present[1]]]
    signs = np.r_[inputs.signs, np.zeros(present[1].sum())]
    weights, ridge = np.zeros(present.shape), compute_penalty(len(x), x.shape[1], is_classification)
    weights[present], intercept = fit_signed_regression(
        z, inputs.y, signs, ridge, is_classification
    )
    return StandardEstimator(scaler, intercept, weights, None)


def _fit_boosting(inputs: FitInput) -> StandardEstimator:
    booster_class = (
        HistGradientBoostingClassifier
        if inputs.is_classification
        else HistGradientBoostingRegressor
    )
    booster = booster_class(
        max_iter=120,
        learning_rate=0.06,
        max_depth=3,
        max_features=0.25,
        max_bins=32,
        l2_regularization=10,
        min_samples_leaf=int(np.clip(len(inputs.y) // 20, 5, 50)),
        early_stopping=False,
        monotonic_cst=inputs.signs,
        random_state=inputs.seed,
    ).fit(inputs.x, inputs.y)
    fields = ("feature_idx", "num_threshold", "missing_go_to_left", "left", "right", "value")
    trees = [
        TreeNodes(*(tree.nodes[field].tolist() for field in fields))
        for (tree,) in booster._predictors
    ]
    return _build_tree_estimator(inputs, trees, booster._baseline_prediction.item())


def _fit_random_forest(inputs: FitInput) -> StandardEstimator:
    """Platt scaling on the out-of-bag predictions turns the mean vote into log-odds."""
    forest = RandomForestRegressor(
        n_estimators=100,
        max_depth=6,
        max_features=0.3,
        max_samples=min(len(inputs.y), 4000),
        min_samples_leaf=int(np.clip(len(inputs.y) // 100, 3, 20)),
        monotonic_cst=inputs.signs,
        oob_score=inputs.is_classification,
        random_state=inputs.seed,
    ).fit(inputs.x, inputs.y)
    trees = [TreeNodes.from_sklearn(estimator.tree_) for estimator in forest.estimators_]
    slope, shift = (
        fit_platt_scaling(forest.oob_prediction_, inputs.y) if inputs.is_classification else (1, 0)
    )
    return _build_tree_estimator(inputs, trees, 0).rescale_output(slope / len(trees), shift)


def _fit_default(inputs: FitInput) -> StandardEstimator:
    """Average the linear model and the boosted trees."""
    linear, boosted = _fit_linear(inputs), _fit_boosting(inputs)
    summed = replace(linear, intercept=linear.intercept + boosted.intercept, leaves=boosted.leaves)
    return summed.rescale_output(0.5, 0)


def _build_tree_estimator(
    inputs: FitInput, trees: list[TreeNodes], intercept: float
) -> StandardEstimator:
    leaves = LeafTable.from_trees(trees, inputs.x)
    return StandardEstimator(inputs.scaler, intercept, np.zeros((2, len(inputs.signs))), leaves)


ALGORITHMS: dict[Algorithm, Callable[[FitInput], StandardEstimator]] = {
    "default": _fit_default,
    "boosting": _fit_boosting,
    "linear": _fit_linear,
    "random_forest": _fit_random_forest,
}
