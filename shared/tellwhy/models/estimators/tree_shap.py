"""A scikit-learn forest or booster as a table of leaves, with exact SHAP values.

The values are interventional (Lundberg et al. 2020), against every training row. Unlike the
path-dependent kind, they inherit a model's monotonicity. A leaf has at most `depth` conditions, so
its Shapley values depend only on the bit pattern of those that a row satisfies, and are looked up.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from math import comb
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from tellwhy.models.arrays import Floats

MAX_BATCH_CELLS = 1_000_000

Bounds = dict[int, tuple[float, float, bool]]


@dataclass(frozen=True)
class TreeNodes:
    """One tree. A row goes left if its value is at most the threshold; a leaf has `left` <= 0."""

    feature: Any
    threshold: Any
    missing_goes_left: Any
    left: Any
    right: Any
    value: Any

    @classmethod
    def from_sklearn(cls, tree: Any) -> TreeNodes:
        """Read the `tree_` of a scikit-learn regressor."""
        splits = tree.feature, tree.threshold, tree.missing_go_to_left
        return cls(*splits, tree.children_left, tree.children_right, tree.value.ravel())

    def iterate_leaves(self, node: int, bounds: Bounds) -> Iterator[tuple[Bounds, float]]:
        if self.left[node] <= 0:
            yield bounds, float(self.value[node])
            return
        feature, threshold = int(self.feature[node]), float(self.threshold[node])
        low, high, missing = bounds.get(feature, (-np.inf, np.inf, True))
        goes_left = bool(self.missing_goes_left[node])
        left = (low, min(high, threshold), missing and goes_left)
        right = (max(low, threshold), high, missing and not goes_left)
        yield from self.iterate_leaves(self.left[node], bounds | {feature: left})
        yield from self.iterate_leaves(self.right[node], bounds | {feature: right})


@dataclass(frozen=True)
class LeafTable:
    """Each condition is `low < x[feature] <= high`, and `missing` is its result for NaN."""

    feature: np.ndarray
    low: Floats
    high: Floats
    missing: np.ndarray
    paths: np.ndarray  # leaves x depth: the indices of each leaf's conditions
    value: Floats
    pattern_rates: Floats  # leaves x 2^depth: the fraction of training rows with each bit pattern

    @classmethod
    def from_trees(cls, trees: Iterable[TreeNodes], background: Floats) -> LeafTable:
        leaves = [leaf for tree in trees for leaf in tree.iterate_leaves(0, {})]
        depth = max(1, *(len(bounds) for bounds, _ in leaves))
        # Condition 0 is always true, and pads the short paths.
        conditions = {(0, -np.inf, np.inf, True): 0}
        paths = np.zeros((len(leaves), depth), np.int32)
        for row, (bounds, _) in enumerate(leaves):
            for step, (column, bound) in enumerate(bounds.items()):
                paths[row, step] = conditions.setdefault((column, *bound), len(conditions))
        feature, low, high, missing = map(np.array, zip(*conditions, strict=True))
        rates = np.zeros((len(leaves), 2**depth))
        table = cls(feature, low, high, missing, paths, np.array([v for _, v in leaves]), rates)
        for _, patterns in table._iterate_patterns(background):
            counts = np.bincount(table._get_flat_indices(patterns).ravel(), minlength=rates.size)
            rates += counts.reshape(rates.shape) / len(background)
        return table

    @property
    def base_value(self) -> float:
        return float(self.value @ self.pattern_rates[:, -1])

    def scale_values(self, factor: float) -> LeafTable:
        return replace(self, value=self.value * factor)

    def compute_output(self, x: Floats) -> Floats:
        output, all_true = np.zeros(len(x)), self.pattern_rates.shape[1] - 1
        for rows, patterns in self._iterate_patterns(x):
            output[rows] = np.einsum("l,lr->r", self.value, patterns == all_true)
        return output

    def compute_contributions(self, x: Floats) -> Floats:
        leaf_count, depth = self.paths.shape
        tables = (self.pattern_rates * self.value[:, None]) @ _compute_shapley_table(depth)
        shape = (x.shape[1], leaf_count)
        feature_maps = [
            csr_array((np.ones(leaf_count), (self.feature[step], np.arange(leaf_count))), shape)
            for step in self.paths.T
        ]
        contributions = np.zeros(x.shape)
        for rows, patterns in self._iterate_patterns(x):
            indices = self._get_flat_indices(patterns)
            for feature_map, table in zip(feature_maps, tables, strict=True):
                contributions[rows] += (feature_map @ table.take(indices)).T
        return contributions

    def _get_flat_indices(self, patterns: np.ndarray) -> np.ndarray:
        rates = self.pattern_rates
        return patterns + np.arange(0, rates.size, rates.shape[1])[:, None]

    def _iterate_patterns(self, x: Floats) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield, for each batch of rows, the results of each leaf's conditions as bits."""
        batch_size = max(1, MAX_BATCH_CELLS // len(self.value))
        for start in range(0, len(x), batch_size):
            rows = slice(start, start + batch_size)
            values = np.ascontiguousarray(x[rows].T)[self.feature]
            satisfied = (values > self.low[:, None]) & (values <= self.high[:, None])
            satisfied |= np.isnan(values) & self.missing[:, None]
            patterns = np.zeros((len(self.value), values.shape[1]), np.uint8)
            for bit, conditions in enumerate(self.paths.T):
                patterns += satisfied[conditions].view(np.uint8) * np.uint8(1 << bit)
            yield rows, patterns


@cache
def _compute_shapley_table(depth: int) -> Floats:
    """Return a unit leaf's Shapley values by condition, background pattern and row pattern."""
    patterns = np.arange(2**depth)
    values = np.zeros((depth, 2**depth, 2**depth))
    for coalition in range(2**depth):
        reached = ((patterns[:, None] & ~coalition) | (patterns & coalition)) == patterns[-1]
        size = coalition.bit_count()
        for condition in range(depth):
            if coalition >> condition & 1:
                values[condition] += reached / (depth * comb(depth - 1, size - 1))
            else:
                values[condition] -= reached / (depth * comb(depth - 1, size))
    return values
