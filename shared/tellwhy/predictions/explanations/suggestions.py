"""Selection of counterfactual changes that improve a student's estimate."""

from collections.abc import Callable, Sequence

import numpy as np

from tellwhy.models.arrays import Floats
from tellwhy.predictions.explanations.reasons import CourseStatistics, FeatureSelection, Indexes

MAX_SUGGESTIONS = 3
Rescore = Callable[[Indexes, Floats], Floats]


def select_suggestions(
    statistics: CourseStatistics,
    priorities: Sequence[int],
    risk_contributions: Floats,
    estimates: Floats,
    rescore: Rescore,
    min_improvement: float | Floats,
) -> FeatureSelection:
    """Move one topic at a time to the course median, and select the largest improvements.

    A topic's features move together, since a count cannot change without its rank. Only known
    values that are worse than the median move, so no suggestion is to do less. The topic is
    represented by the moved feature with the highest of `priorities`, then the largest effect;
    priority 0 marks a feature that is not actionable. `rescore(rows, values)` returns new
    estimates, signed like `estimates` so that higher is worse.
    """
    is_behind = (statistics.values - statistics.medians) * statistics.directions * priorities > 0
    scores = np.arctan(statistics.pool_effects(risk_contributions)) / np.pi + priorities
    scores[:, ["of" in feature.recipe for feature in statistics.features]] = 0  # ranks
    in_topic = np.zeros((len(statistics.topics), len(statistics.features)), bool)
    for topic, columns in enumerate(statistics.topics.values()):
        in_topic[topic, columns] = True
    # One counterfactual row per student and topic with a deficit, all scored in one call.
    rows, topics = np.nonzero(is_behind @ in_topic.T)
    is_changed = is_behind[rows] & in_topic[topics]

    shape = len(estimates), len(in_topic)
    best_features, new_estimates = np.zeros(shape, np.intp), np.tile(estimates[:, None], shape[1])
    if len(rows):
        changed_values = np.where(is_changed, statistics.medians[rows], statistics.values[rows])
        new_estimates[rows, topics] = rescore(rows, changed_values)
        best_features[rows, topics] = np.where(is_changed, scores[rows], -np.inf).argmax(axis=1)
    gain = estimates[:, None] - new_estimates
    gain[gain < np.reshape(min_improvement, (-1, 1))] = 0
    return FeatureSelection.from_scores(best_features, new_estimates, gain, MAX_SUGGESTIONS)
