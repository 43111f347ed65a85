"""Column selection on arrays. The selectors return column indices."""

import numpy as np

RANK_LEVELS = 16
MAX_CORRELATION = 0.95  # the rank correlation from which a column is redundant
MIN_READABILITY_WEIGHT = 0.6  # the weight at readability 1; it is 1 at readability 5


def find_varying_columns(values: np.ndarray) -> np.ndarray:
    """Return a mask of the columns that have two distinct values other than NaN."""
    maxima = np.fmax.reduce(values, axis=0, initial=-np.inf)
    return maxima > np.fmin.reduce(values, axis=0, initial=np.inf)


def compute_coarse_ranks(values: np.ndarray) -> np.ndarray:
    """Return each value's quantile bin within its column. NaN ranks lowest.

    Ranks are robust to outliers, and `RANK_LEVELS` bins select as well as exact ranks, in less
    time and memory.
    """
    edge_indices = np.linspace(0, len(values) - 1, RANK_LEVELS + 1).astype(int)
    ranks = np.zeros(values.shape, dtype=np.uint8, order="F")
    for edge in np.sort(values, axis=0)[edge_indices]:
        ranks += (values > edge).view(np.uint8)
        ranks += (values >= edge).view(np.uint8)
    return ranks


def select_forward(
    ranks: np.ndarray, target: np.ndarray, readability: np.ndarray, max_count: int
) -> list[int]:
    """Return up to `max_count` columns, best first, by forward selection on `ranks`.

    Each step takes the column that explains the most residual variance, if that exceeds the
    expected maximum under the null hypothesis. Otherwise it takes the best by marginal
    correlation, discounted by correlation with the selected columns. `readability` weights both.
    """
    columns, y = _normalize_columns(ranks), _normalize_columns(target[:, None])[:, 0]
    weight = MIN_READABILITY_WEIGHT + (1 - MIN_READABILITY_WEIGHT) * (readability - 1) / 4
    noise_threshold = 2 * np.log(columns.shape[1] + 1) / len(target)

    marginal = y @ columns
    partial, unexplained = marginal.copy(), 1.0  # covariance with the residual of `y`
    residual_variance = np.einsum("ij,ij->j", columns, columns)  # given the selected columns
    max_correlation = np.zeros_like(residual_variance)  # with any selected column
    eligible = residual_variance > 0
    basis = np.zeros((0, len(target)), dtype=np.float32)
    loadings = np.zeros((0, columns.shape[1]), dtype=np.float32)
    selected: list[int] = []
    while len(selected) < max_count and eligible.any():
        variance = np.maximum(residual_variance, 1 - MAX_CORRELATION**2)
        gain = np.where(eligible, partial**2 / variance, 0)
        best = int(np.argmax(gain * weight))
        is_significant = gain[best] > max(noise_threshold * unexplained, 1e-6)
        if not is_significant:
            scores = marginal**2 * (1 - max_correlation**2) * weight
            best = int(np.argmax(np.where(eligible, scores, -1)))
        selected.append(best)
        correlation = columns[:, best] @ columns
        max_correlation = np.maximum(max_correlation, np.abs(correlation))
        eligible &= max_correlation < MAX_CORRELATION
        if is_significant and residual_variance[best] > 1e-4:
            # One Gram-Schmidt step, which updates only the dot products.
            norm = np.sqrt(residual_variance[best])
            direction = (columns[:, best] - loadings[:, best] @ basis) / norm
            loading = (correlation - loadings[:, best] @ loadings) / norm
            explained = float(direction @ y)
            basis, loadings = np.vstack([basis, direction]), np.vstack([loadings, loading])
            partial -= explained * loading
            residual_variance -= loading**2
            unexplained -= explained**2
    return selected


def drop_redundant_columns(ranks: np.ndarray, readability: np.ndarray) -> list[int]:
    """Return the varying columns, except any correlated with one that is at least as readable."""
    columns = _normalize_columns(ranks)
    is_correlated = np.abs(columns.T @ columns) >= MAX_CORRELATION
    eligible, retained = is_correlated.diagonal().copy(), []
    for column in np.argsort(-readability, kind="stable"):
        if eligible[column]:
            retained.append(int(column))
            eligible &= ~is_correlated[column]
    return retained


def select_by_tree(values: np.ndarray, target: np.ndarray, count: int, seed: int) -> list[int]:
    """Return the `count` columns that are most important to a decision tree.

    On a binary `target`, squared error gives the same splits as Gini impurity.
    """
    from sklearn.tree import DecisionTreeRegressor

    tree = DecisionTreeRegressor(max_leaf_nodes=4 * count, min_samples_leaf=2, random_state=seed)
    importance = tree.fit(values, target).feature_importances_
    return np.argsort(-importance, kind="stable")[:count].tolist()


def _normalize_columns(values: np.ndarray) -> np.ndarray:
    """Centre and scale to unit norm, so that dot products are correlations; 0 if constant."""
    columns = (values - values[0].astype(np.float32)).astype(np.float32, copy=False)
    columns -= columns.mean(axis=0)
    columns /= np.maximum(np.sqrt(np.einsum("ij,ij->j", columns, columns)), 1e-12)
    columns[:, values.min(axis=0) == values.max(axis=0)] = 0
    return columns
