"""k-means for every k up to a limit, and the elbow of their inertias."""

from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

SAMPLE_SIZE = 4000
COLD_STARTS, WARM_STARTS = 6, 6
MIN_BEND_RATIO, MIN_STABLE_CLUSTER_SIZE = 1.8, 10
# Share of the total inertia added to each feature's, which bounds its logarithm.
INERTIA_FLOOR_SHARE = 0.05


@dataclass(frozen=True)
class KMeansFit:
    labels: np.ndarray
    column_inertias: np.ndarray  # each column's part of the inertia

    @property
    def inertia(self) -> float:
        return float(self.column_inertias.sum())


def fit_kmeans_range(matrix: np.ndarray, max_k: int) -> dict[int, KMeansFit]:
    """Fit k = 1 to `max_k`, or to the number of distinct rows.

    The restarts, which are most of the work, run on a sample. Only the best of them is then
    refined on the whole matrix.
    """
    from sklearn.cluster import KMeans  # slow: imports pandas and scipy.stats

    rng = np.random.default_rng(0)
    centred = matrix - matrix.mean(axis=0)
    points = centred.astype(np.float32, order="C")
    sample = points[rng.permutation(len(matrix))[:SAMPLE_SIZE]]
    distinct_count = len(np.unique(sample.round(2), axis=0))
    fits = {1: KMeansFit(np.zeros(len(matrix), np.int8), (centred**2).sum(axis=0))}
    centres = np.zeros((1, matrix.shape[1]), np.float32)
    # Threads sum in no fixed order. The limit must follow the import, which loads OpenMP.
    with threadpool_limits(1, "openmp"):
        for k in range(2, min(max_k, distinct_count) + 1):
            # Warm starts add one centre to the previous solution, so inertia cannot rise with k.
            starts = [KMeans(k, n_init=COLD_STARTS, random_state=0)]
            starts += [KMeans(k, init=init) for init in _extend_centres(centres, sample, rng)]
            best = min((start.fit(sample) for start in starts), key=lambda model: model.inertia_)
            refined = KMeans(k, init=best.cluster_centers_).fit(points)
            centres, labels = refined.cluster_centers_, refined.labels_.astype(np.int8)
            residuals = centred - centres[labels]
            fits[k] = KMeansFit(labels, np.einsum("ij,ij->j", residuals, residuals))
    return fits


def _extend_centres(
    centres: np.ndarray, sample: np.ndarray, rng: np.random.Generator
) -> list[np.ndarray]:
    """Return `WARM_STARTS` copies of `centres`, each with one more drawn as in k-means++."""
    distances = np.min([((sample - centre) ** 2).sum(axis=1) for centre in centres], axis=0)
    weights = distances.astype(float) + 1e-12
    rows = rng.choice(sample, WARM_STARTS, p=weights / weights.sum())
    return [np.vstack([centres, row]) for row in rows]


def find_elbow(fits: dict[int, KMeansFit], feature_count: int) -> int:
    """Return the last k whose gain clearly exceeds that of every larger k.

    A gain is a decrease in log inertia. With absolute decreases the first split always wins, and
    closely spaced groups are never found. A noise feature dominates the total inertia, so the
    mean of the per-feature gains is used where it is larger.
    """
    by_column = np.array([fit.column_inertias for fit in fits.values()])
    inertias = by_column.reshape(len(fits), feature_count, -1).sum(axis=2)
    total = inertias.sum(axis=1, keepdims=True) + fits[1].inertia * 1e-9 + 1e-300
    if len(fits) < 3 or total[-1] < 1e-6 * total[0]:
        return len(fits)
    floored = inertias + INERTIA_FLOOR_SHARE * total
    gains = np.maximum(*(-np.diff(np.log(x), axis=0).mean(axis=1) for x in (total, floored)))
    max_later_gains = np.maximum.accumulate(gains[::-1])[::-1][1:]
    # With few students per cluster, sampling noise alone produces bends.
    size_penalty = (MIN_STABLE_CLUSTER_SIZE * np.arange(2, len(fits)) / len(fits[1].labels)).clip(1)
    bends = gains[:-1] / max_later_gains.clip(1e-6) / size_penalty
    bends[-1] /= MIN_BEND_RATIO  # it depends on one later gain, which may be small by chance
    # A weak bend after a much stronger one only splits a true cluster.
    candidates = np.flatnonzero(bends >= max(MIN_BEND_RATIO, bends.max() ** 0.7))
    if candidates.size:
        return int(candidates[-1]) + 2
    # Without a clear bend, the ratio of two small gains is noise. Their difference is more stable.
    return int((gains[:-1] / size_penalty - max_later_gains).argmax()) + 2
