"""Selection of each student's reasons from the feature contributions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tellwhy.core.privacy_limits import MIN_GROUP_SIZE
from tellwhy.features.definition import Feature
from tellwhy.models.arrays import Floats

Indexes = NDArray[np.intp]

MAX_REASONS = 3
COURSE_TOPIC = "course"  # the topic of features that are constant within a course
MIN_REASON_RATIO = 0.1  # of the student's largest reason
# Relevance weights, against 1 for a value that deviates from the median.
AT_MEDIAN_WEIGHT, MISSING_VALUE_WEIGHT = 0.2, 0.01


def _compute_medians(values: Floats) -> Floats:
    """Return each column's lower median, or NaN if it has under `MIN_GROUP_SIZE` values."""
    value_counts = np.isfinite(values).sum(axis=0)
    medians = np.sort(values, axis=0)[(value_counts - 1) // 2, np.arange(values.shape[1])]
    return np.where(value_counts >= MIN_GROUP_SIZE, medians, np.nan)


@dataclass(frozen=True)
class CourseStatistics:
    """Feature `values` with a row per student, and NaN where a value is undefined.

    Rows are grouped by course. `starts` holds the first row index of each course but the first.
    """

    features: Sequence[Feature]
    values: Floats
    starts: Sequence[int] = ()

    def aggregate_by_course(self, aggregate: Callable[[Floats], Any], rows: Floats) -> Floats:
        """Apply `aggregate` to each course's `rows`, and repeat the result for each student."""
        courses = np.split(rows, self.starts)
        return np.repeat([aggregate(course) for course in courses], list(map(len, courses)), axis=0)

    @cached_property
    def medians(self) -> Floats:
        return self.aggregate_by_course(_compute_medians, self.values)

    @cached_property
    def directions(self) -> Floats:
        return np.array([feature.direction for feature in self.features], dtype=float)

    @cached_property
    def topics(self) -> dict[str, Indexes]:
        names = np.array([feature.topic for feature in self.features])
        return {str(topic): np.flatnonzero(names == topic) for topic in np.unique(names)}

    def pool_effects(self, effects: Floats) -> Floats:
        """Weight `effects` by readability, and add a rank's effect to its unranked feature."""
        position = {feature.name: index for index, feature in enumerate(self.features)}
        pooled = np.zeros_like(effects)
        for index, feature in enumerate(self.features):
            weight = feature.readability**2
            unranked_index = position.get(feature.recipe.get("of", ""), index)
            pooled[:, unranked_index] += weight * effects[:, index]
        return pooled


@dataclass(frozen=True)
class FeatureSelection:
    """Feature indexes per student, best first and padded with -1, and a number for each."""

    features: Indexes
    numbers: Floats

    @classmethod
    def from_scores(
        cls, features: Indexes, numbers: Floats, scores: Floats, count: int
    ) -> FeatureSelection:
        """Keep the `count` columns of each row that have the highest positive `scores`."""
        order = np.argsort(-scores, axis=1, kind="stable")[:, :count]
        indexes = np.where(scores > 0, features, -1)
        return cls(np.take_along_axis(indexes, order, 1), np.take_along_axis(numbers, order, 1))


def select_reasons(
    statistics: CourseStatistics, risk_contributions: Floats, at_risk: NDArray[np.bool_]
) -> FeatureSelection:
    """Sum each topic's contributions, and select the feature that best represents the sum.

    `risk_contributions` are signed so that positive is worse. A feature whose deviation from the
    median contradicts the sum is never selected, so no reason blames a student for doing more than
    the class, whatever the training data. The largest reason that agrees with `at_risk` is first.
    """
    pooled = statistics.pool_effects(risk_contributions)
    deviation = statistics.values - statistics.medians
    implied_sign = np.sign(deviation) * statistics.directions
    weights = np.where(deviation == 0, AT_MEDIAN_WEIGHT, 1.0)
    missing_weights = np.where(np.isnan(statistics.medians), 0, MISSING_VALUE_WEIGHT)
    weights = np.where(np.isnan(statistics.values), missing_weights, weights)
    weights[:, statistics.topics.get(COURSE_TOPIC, [])] = 0

    shape = len(risk_contributions), len(statistics.topics)
    best_features, totals, scores = np.zeros(shape, np.intp), np.zeros(shape), np.zeros(shape)
    for topic, columns in enumerate(statistics.topics.values()):
        totals[:, topic] = risk_contributions[:, columns].sum(axis=1)
        sign = np.sign(totals[:, [topic]])
        relevance = sign * pooled[:, columns] * weights[:, columns]
        relevance[implied_sign[:, columns] * sign < 0] = 0
        best_features[:, topic] = columns[relevance.argmax(axis=1)]
        scores[:, topic] = np.abs(totals[:, topic]) * (relevance.max(axis=1) > 0)
    # A value that equals the median is a weak reason for a higher risk.
    is_at_median = np.take_along_axis(deviation, best_features, 1) == 0
    scores[(totals > 0) & is_at_median] *= AT_MEDIAN_WEIGHT
    scores[scores < MIN_REASON_RATIO * scores.max(axis=1, keepdims=True)] = 0
    supporting = scores * ((totals > 0) == at_risk[:, None])
    scores[(supporting > 0) & (supporting == supporting.max(axis=1, keepdims=True))] = np.inf
    return FeatureSelection.from_scores(best_features, totals, scores, MAX_REASONS)
