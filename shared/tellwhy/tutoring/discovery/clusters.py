"""Two behavioural clusters of learners, and a permutation test of their difference in gain.

Unweighted k-means splits on the direction of largest variance, such as general pace, which may be
unrelated to learning. So each feature is weighted by its correlation with the gain. That separates
the gains slightly even in noise, so the test repeats the whole clustering on gains whose signs are
flipped at random per student.
"""

from dataclasses import dataclass

import numpy as np

from tellwhy.tutoring.hints.summaries import MEASURES

ITERATION_COUNT = 10
PERMUTATION_COUNT, PERMUTATION_BATCH_SIZE = 999, 111


@dataclass(frozen=True)
class SummaryScaler:
    """Standardises features after reducing their skew, and imputes NaN with the mean."""

    mean: np.ndarray
    deviation: np.ndarray

    @classmethod
    def from_summaries(cls, summaries: np.ndarray) -> SummaryScaler:
        values = np.ma.masked_invalid(_reduce_skew(summaries))
        deviation = values.std(axis=0).filled(0)
        return cls(values.mean(axis=0).filled(0), np.where(deviation > 1e-9, deviation, np.inf))

    def __call__(self, summaries: np.ndarray) -> np.ndarray:
        scores = (_reduce_skew(summaries) - self.mean) / self.deviation
        return np.nan_to_num(scores).clip(-3, 3).astype(np.float32)


def _reduce_skew(summaries: np.ndarray) -> np.ndarray:
    """Transform each measure. A spread is relative to its mean, to avoid counting it twice."""
    stride = len(MEASURES)
    share, pause, spread = (summaries[:, offset::stride] for offset in range(stride))
    measures = [np.sqrt(share), np.log1p(pause), np.log((spread + 0.1) / (pause + 0.1))]
    return np.stack(measures, axis=2).reshape(summaries.shape)


@dataclass(frozen=True)
class ClusterModel:
    scaler: SummaryScaler
    direction: np.ndarray
    offset: float

    def is_high(self, summaries: np.ndarray) -> np.ndarray:
        """Return whether each learner is nearer to the centre of the high-gain cluster."""
        return self.scaler(summaries) @ self.direction > self.offset


def fit_clusters(summaries: np.ndarray, gains: np.ndarray) -> ClusterModel:
    scaler = SummaryScaler.from_summaries(summaries)
    directions, offsets = _fit_two_means(scaler(summaries), gains[:, None])
    return ClusterModel(scaler, directions[:, 0], offsets[0])


def compute_p_value(summaries: np.ndarray, gains: np.ndarray, student_index: np.ndarray) -> float:
    """Return the p-value of the null hypothesis that behaviour is independent of gain.

    The statistic is the covariance of the gain with a learner's projection on the line between the
    centres, times their distance. Clusters fitted to noise are close together, so it has more power
    than the difference between their mean gains.
    """
    points, rng = SummaryScaler.from_summaries(summaries)(summaries), np.random.default_rng(0)

    def compute_statistics(columns: np.ndarray) -> np.ndarray:
        directions, offsets = _fit_two_means(points, columns)
        lines = points.T @ _build_contrast(points @ directions > offsets).astype(np.float32)
        return (lines * (points.T @ columns.astype(np.float32))).sum(axis=0)

    observed, exceedance_count = compute_statistics(gains[:, None])[0], 0
    for _ in range(PERMUTATION_COUNT // PERMUTATION_BATCH_SIZE):
        signs = rng.choice([-1, 1], (student_index.max() + 1, PERMUTATION_BATCH_SIZE))
        statistics = compute_statistics(gains[:, None] * signs[student_index])
        exceedance_count += int((statistics >= observed).sum())
    return (exceedance_count + 1) / (PERMUTATION_COUNT + 1)


def _fit_two_means(points: np.ndarray, gains: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Run Lloyd's algorithm for each column of `gains`, and return the separating hyperplanes."""
    size, total = len(points), points.sum(axis=0)[:, None]
    centred = (gains - gains.mean(axis=0)).astype(np.float32)
    correlations = points.T @ centred / (size * centred.std(axis=0) + 1e-9)
    # Soft-threshold the correlations at one standard error.
    weights = (np.abs(correlations) - size**-0.5).clip(1e-4)
    directions, offsets = weights * np.sign(correlations), np.zeros(gains.shape[1])
    for _ in range(ITERATION_COUNT):
        high = (points @ directions > offsets).astype(np.float32)
        sums, members = points.T @ high, high.sum(axis=0)
        upper, lower = sums / members.clip(1), (total - sums) / (size - members).clip(1)
        directions = weights * (upper - lower)
        offsets = (directions * (upper + lower)).sum(axis=0) / 2
    side = np.where((_build_contrast(points @ directions > offsets) * gains).sum(axis=0) < 0, -1, 1)
    return directions * side, offsets * side


def _build_contrast(high: np.ndarray) -> np.ndarray:
    """Return unit-length weights that contrast the two clusters' means."""
    member = high - high.mean(axis=0)
    return member / np.sqrt((member**2).sum(axis=0) + 1e-9)
