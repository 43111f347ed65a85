"""Tests whether a course's features could come from the population of training courses.

Each feature has three effect sizes, whose sampling variance in a class of n is at most about 1/n:
its standardised mean, and the arcsine-transformed rates of missing and tied values.
Ties reveal a shift in a class rank, whose mean is constant. Under a random-effects model,

    z = (effect - mean) / sqrt(1/n + between-course variance + variance of the mean).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from tellwhy.core.privacy_limits import MIN_GROUP_SIZE
from tellwhy.models.arrays import Floats

Statistic = Literal["level", "missing", "ties"]
STATISTICS: tuple[Statistic, ...] = ("level", "missing", "ties")

# Chosen on the development seeds of `benchmarks/monitoring.py`.
MIN_Z_LIMIT = 3.25
# The prior on the between-course deviation, which dominates with one or two training courses.
PRIOR_DEVIATION, PRIOR_DEGREES_OF_FREEDOM = 0.15, 2
# Bounds the deviation from below, so that a negligible shift in a large class is not flagged.
MIN_DEVIATION = 0.1
# The limit rises until this share of the training courses is within it.
TRAINING_COVERAGE = 0.95
# Values are clipped to these training quantiles, so that one student cannot shift a mean.
CLIP_QUANTILE = 0.02


@dataclass(frozen=True)
class FeatureShift:
    feature_index: int
    statistic: Statistic
    z: float
    value: float
    training_value: float


class FeatureScales(NamedTuple):
    """Statistics of each feature's training values. `mean` and `deviation` follow clipping."""

    low: Floats
    high: Floats
    mean: Floats
    deviation: Floats


@dataclass(frozen=True)
class DriftReference:
    """A summary of the training rows. The arrays are `STATISTICS` x features."""

    scales: FeatureScales
    means: Floats
    variances: Floats  # of a new course's true effect around `means`
    z_limit: float = MIN_Z_LIMIT

    def standardize_effects(self, effects: Floats, sampling_variances: Floats) -> Floats:
        """Return z scores, which are 0 where an effect is undefined."""
        return np.nan_to_num((effects - self.means) / np.sqrt(self.variances + sampling_variances))


def fit_reference(courses: Sequence[Floats]) -> DriftReference:
    """Summarise the training `courses`, each a students x features array with NaN for missing."""
    # A smaller class has no ranks, so its missing values say nothing about its records.
    courses = [values for values in courses if len(values) >= MIN_GROUP_SIZE] or [
        np.vstack(courses)
    ]
    scales = FeatureScales(*np.array([_fit_scale(column) for column in np.vstack(courses).T]).T)
    pairs = [_compute_effects(values, scales) for values in courses]
    effects, sampling_variances = map(np.array, zip(*pairs, strict=True))
    reference = DriftReference(scales, *_fit_random_effects(effects, sampling_variances))
    max_z_scores = abs(reference.standardize_effects(effects, sampling_variances)).max(axis=(1, 2))
    z_limit = max(MIN_Z_LIMIT, float(np.quantile(max_z_scores, TRAINING_COVERAGE)))
    return replace(reference, z_limit=z_limit)


def detect_shifts(reference: DriftReference, values: Floats) -> tuple[float, list[FeatureShift]]:
    """Return the largest |z| as a ratio of the limit, and the features over it, largest first."""
    effects, sampling_variances = _compute_effects(values, reference.scales)
    z_scores = reference.standardize_effects(effects, sampling_variances)
    magnitudes, scales = abs(z_scores).max(axis=0), reference.scales
    shifts = []
    for index in np.argsort(-magnitudes, kind="stable")[: (magnitudes > reference.z_limit).sum()]:
        row = int(abs(z_scores[:, index]).argmax())
        pair = np.array([effects[row, index], reference.means[row, index]])
        value, training_value = (
            scales.mean[index] + pair * scales.deviation[index]
            if STATISTICS[row] == "level"
            else np.sin(pair / 2) ** 2
        )
        z = float(z_scores[row, index])
        shifts.append(
            FeatureShift(int(index), STATISTICS[row], z, float(value), float(training_value))
        )
    return float(magnitudes.max()) / reference.z_limit, shifts


def _fit_scale(column: Floats) -> list[float]:
    """Return the fields of `FeatureScales`: NaN if the clipped column is empty or constant."""
    known = column[np.isfinite(column)].astype(float)
    low, high = np.quantile(known, [CLIP_QUANTILE, 1 - CLIP_QUANTILE]) if len(known) else (0, 0)
    if low == high:
        return [np.nan] * len(FeatureScales._fields)
    clipped = known.clip(low, high)
    return [low, high, clipped.mean(), clipped.std()]


def _compute_effects(values: Floats, scales: FeatureScales) -> tuple[Floats, Floats]:
    """Return the effects and their sampling variances, each as `STATISTICS` x features."""
    student_count, known_counts = len(values), (~np.isnan(values)).sum(axis=0)
    has_level = (known_counts >= MIN_GROUP_SIZE) & ~np.isnan(scales.mean)
    level_counts = np.where(has_level, known_counts, np.nan)
    standardized = (values.clip(scales.low, scales.high) - scales.mean) / scales.deviation
    levels = np.nansum(standardized, axis=0) / level_counts
    rates = np.array([1 - known_counts / student_count, _compute_tie_rates(values)])
    counts = np.vstack([level_counts, np.full(rates.shape, student_count)])
    return np.vstack([levels, 2 * np.arcsin(np.sqrt(rates))]), 1 / counts


def _compute_tie_rates(values: Floats) -> Floats:
    """Return the root of the share of pairs of rows with equal values, for each column.

    It is close to the share of the most frequent value, but does not grow as the class shrinks.
    """
    ordered, indexes = np.sort(values, axis=0), np.arange(1, len(values))[:, None]
    run_starts = np.maximum.accumulate(np.where(ordered[1:] == ordered[:-1], 0, indexes), axis=0)
    return np.sqrt((indexes - run_starts).sum(axis=0) / max(int(indexes.sum()), 1))


def _fit_random_effects(effects: Floats, sampling_variances: Floats) -> tuple[Floats, Floats]:
    """Return the mean over axis 0, and the variance of a new course's true effect around it.

    The between-course variance is Hedges' moment estimate, averaged with the prior by their
    degrees of freedom.
    """
    is_known = ~np.isnan(effects)
    course_counts = np.where(is_known.any(axis=0), is_known.sum(axis=0), np.nan)
    degrees_of_freedom = course_counts - 1
    squares = np.nansum((effects - np.nansum(effects, axis=0) / course_counts) ** 2, axis=0)
    noise = degrees_of_freedom * np.nansum(sampling_variances, axis=0) / course_counts
    between_variance = np.maximum(
        (np.maximum(squares - noise, 0) + PRIOR_DEGREES_OF_FREEDOM * PRIOR_DEVIATION**2)
        / (degrees_of_freedom + PRIOR_DEGREES_OF_FREEDOM),
        MIN_DEVIATION**2,
    )
    weights = 1 / (between_variance + sampling_variances)
    total_weights = np.where(is_known.any(axis=0), np.nansum(weights, axis=0), np.nan)
    means = np.nansum(weights * effects, axis=0) / total_weights
    return means, between_variance + 1 / total_weights
