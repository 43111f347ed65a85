"""Fitting and explaining small random forests, and searching for their feature subsets."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from tellwhy.stats.cross_validation import assign_folds

Columns = tuple[int, ...]

FOLD_COUNT = 3
TREE_COUNT = 25
MAX_ROWS_PER_TREE = 2000
BACKGROUND_ROW_COUNT = 48


def _build_hyperparameters(row_count: int, seed: int) -> dict[str, int]:
    return {
        "n_estimators": TREE_COUNT,
        "max_depth": 7,
        "min_samples_leaf": 5,
        "max_samples": min(row_count, MAX_ROWS_PER_TREE),
        "random_state": seed,
    }


def fit_classifier(
    x: np.ndarray, y: np.ndarray, seed: int, balanced: bool = False
) -> RandomForestClassifier:
    weights = "balanced" if balanced else None
    forest = RandomForestClassifier(class_weight=weights, **_build_hyperparameters(len(y), seed))
    return forest.fit(x, y)


def fit_regressor(x: np.ndarray, y: np.ndarray, seed: int) -> RandomForestRegressor:
    return RandomForestRegressor(max_features=0.5, **_build_hyperparameters(len(y), seed)).fit(x, y)


def predict_probability(forest: RandomForestClassifier, x: np.ndarray) -> np.ndarray:
    """Return the probability of True, even if `forest` was trained on one class."""
    return forest.predict_proba(x) @ forest.classes_.astype(float)


def compute_shap_values(
    forest: RandomForestClassifier, x: np.ndarray, background: np.ndarray
) -> tuple[float, np.ndarray]:
    """Return the base value and the interventional SHAP values of the probability of True."""
    import shap  # slow, and only needed to build a study

    if len(forest.classes_) == 1:
        return float(forest.classes_[0]), np.zeros(x.shape)
    explainer = shap.TreeExplainer(forest, background, feature_perturbation="interventional")
    return float(explainer.expected_value[1]), explainer.shap_values(x)[..., 1]


@dataclass(frozen=True)
class FeatureSubset:
    columns: Columns
    accuracy: float | None
    balanced: bool = False


class SubsetSearch:
    """Searches for column subsets whose forest has an accuracy within a band.

    A linear surrogate on binned columns estimates a subset's accuracy in microseconds. Only its
    proposals are cross-validated with the forest, and each result corrects the surrogate's bias.
    """

    def __init__(self, x: np.ndarray, y: np.ndarray, student_ids: np.ndarray, seed: int) -> None:
        self.x, self.y, self.seed = x, y, seed
        self.rng = np.random.default_rng(seed)
        _, first_rows, students = np.unique(student_ids, return_index=True, return_inverse=True)
        order = np.argsort(self.rng.random(len(first_rows)))
        self.folds = assign_folds(students, FOLD_COUNT, order=order, strata=y[first_rows])
        sample = self.rng.permutation(len(y))[:4000]
        self.target = y[sample]
        self.rates = np.array([_encode_target(column, self.target) for column in x[sample].T])
        self.gram = self.rates @ self.rates.T + 1e-3 * np.eye(x.shape[1])
        lengths = np.sqrt(self.gram.diagonal())
        self.is_correlated = np.triu(self.gram / np.outer(lengths, lengths) > 0.9, 1)
        self.moments = self.rates @ self.target

    def cross_validate(self, columns: Columns, balanced: bool = False) -> float:
        """Return the cross-validated accuracy, with folds grouped by student."""
        x, correct_count = self.x[:, columns], 0
        for fold in range(FOLD_COUNT):
            is_holdout = self.folds == fold
            forest = fit_classifier(x[~is_holdout], self.y[~is_holdout], self.seed, balanced)
            predictions = predict_probability(forest, x[is_holdout]) >= 0.5
            correct_count += int((predictions == self.y[is_holdout]).sum())
        return correct_count / len(self.y)

    def find_in_band(
        self, size: int, count: int, low: float, high: float
    ) -> tuple[list[FeatureSubset], float]:
        """Return up to `count` subsets with accuracy in [low, high], and the nearest miss."""
        subsets: list[FeatureSubset] = []
        misses: list[float] = []
        # If the majority class alone reaches the band, an unweighted forest tends to predict only
        # that class, so try balanced class weights first.
        is_imbalanced = max(self.y.mean(), 1 - self.y.mean()) >= low
        for balanced in (True, False) if is_imbalanced else (False,):
            tried = {subset.columns for subset in subsets}
            errors: list[float] = []
            far_miss_count = 0
            while len(subsets) < count and len(errors) < 8 + 6 * count and far_miss_count < 6:
                bias = float(np.mean(errors[-6:])) if errors else -0.01
                columns = self._propose_columns(
                    size, low - bias, high - bias, balanced, tried, subsets
                )
                if columns is None:
                    break
                tried.add(columns)
                accuracy = self.cross_validate(columns, balanced)
                errors.append(accuracy - self._estimate_accuracy(columns, balanced))
                distance = max(low - accuracy, accuracy - high)
                far_miss_count = far_miss_count + 1 if distance > 0.03 else 0
                if distance <= 0:
                    subsets.append(FeatureSubset(columns, accuracy, balanced))
                else:
                    misses.append(accuracy)
        return subsets, min(misses, key=lambda miss: max(low - miss, miss - high), default=np.nan)

    def _estimate_accuracy(self, columns: Columns, balanced: bool) -> float:
        indexes = list(columns)
        weights = np.linalg.solve(self.gram[np.ix_(indexes, indexes)], self.moments[indexes])
        threshold = 0 if balanced else 0.5 - self.target.mean()
        return float(((weights @ self.rates[indexes] >= threshold) == self.target).mean())

    def _propose_columns(
        self,
        size: int,
        low: float,
        high: float,
        balanced: bool,
        tried: set[Columns],
        subsets: Sequence[FeatureSubset],
    ) -> Columns | None:
        """Hill-climb from a random subset to the band's centre, penalising reused columns."""
        use_counts = Counter(column for subset in subsets for column in subset.columns)
        middle, tolerance = (low + high) / 2, (high - low) / 5

        def compute_cost(columns: Columns) -> float:
            if columns in tried:
                return np.inf
            error = abs(self._estimate_accuracy(columns, balanced) - middle)
            reuse_count = sum(use_counts[column] for column in columns)
            correlated_pairs = self.is_correlated[np.ix_(columns, columns)].sum()
            return max(error - tolerance, 0) + 0.001 * reuse_count + 0.002 * correlated_pairs

        width = self.x.shape[1]
        best = tuple(sorted(self.rng.choice(width, size, replace=False).tolist()))
        best_cost = compute_cost(best)
        for index, replacement in self.rng.integers((size, width), size=(250, 2)).tolist():
            if best_cost == 0:
                break
            candidate = tuple(sorted({*best[:index], *best[index + 1 :], replacement}))
            if len(candidate) == size and (cost := compute_cost(candidate)) < best_cost:
                best, best_cost = candidate, cost
        return None if best in tried else best


def _encode_target(column: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the smoothed, centred mean of `y` in each row's octile of `column`."""
    is_observed = ~np.isnan(column)
    edges = np.quantile(column[is_observed], np.arange(1, 8) / 8) if is_observed.any() else []
    bins = np.where(is_observed, np.searchsorted(edges, column), 8)
    return (np.bincount(bins, y - y.mean()) / (np.bincount(bins) + 5))[bins]
