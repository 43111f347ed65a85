"""The area under the ROC curve (AUC), and the placement values of DeLong's variance."""

import numpy as np


def compute_auc(is_positive: np.ndarray, scores: np.ndarray) -> float:
    """Return the probability that a positive row outscores a negative row. Ties count half."""
    order = np.argsort(scores)
    return float(compute_weighted_auc(is_positive[order], scores[order], np.ones(len(order))))


def compute_weighted_auc(
    is_positive: np.ndarray, sorted_scores: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return one AUC per row of `weights`, such as a bootstrap resample; NaN for a single class.

    `sorted_scores` must be ascending. `is_positive` and the last axis of `weights` follow it.
    """
    tie_starts = np.unique(sorted_scores, return_index=True)[1]
    positives, negatives = (
        np.add.reduceat(weights * mask, tie_starts, axis=-1)
        for mask in (is_positive, 1 - is_positive)
    )
    concordant = (positives * (negatives.cumsum(axis=-1) - negatives / 2)).sum(axis=-1)
    return concordant / (positives.sum(axis=-1) * negatives.sum(axis=-1))


def compute_dense_ranks(values: np.ndarray) -> np.ndarray:
    return np.unique(values, return_inverse=True)[1]


def compute_placements(ranks: np.ndarray, reference_ranks: np.ndarray) -> np.ndarray:
    """Return the proportion of `reference_ranks` below each of `ranks`. Ties count half."""
    counts = np.bincount(reference_ranks, minlength=ranks.max() + 1)
    return ((counts.cumsum() - counts / 2) / len(reference_ranks))[ranks]
