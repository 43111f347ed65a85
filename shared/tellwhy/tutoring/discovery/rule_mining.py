"""Weighted class association rules of one or two habits, which characterise each cluster."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from tellwhy.core.privacy_limits import MIN_GROUP_SIZE
from tellwhy.tutoring.discovery.clusters import SummaryScaler

MAX_HABITS, MAX_RULES = 12, 40
MIN_SEPARATION = 0.5  # between the clusters' means, in standard deviations
MIN_Z_SCORE = 2.0  # of a feature's covariance with the gain
MIN_SUPPORT, MIN_LIFT, MIN_IMPROVEMENT = 0.1, 0.1, 0.03
THRESHOLD_QUANTILES = np.linspace(0.1, 0.9, 9)

Predicate = tuple[int, bool, float]  # column index, whether the test is `>`, threshold


@dataclass(frozen=True)
class MinedRule:
    high: bool
    predicates: tuple[Predicate, ...]
    support: float
    confidence: float

    @property
    def weight(self) -> float:
        return self.support * self.confidence


def evaluate_predicates(predicates: Sequence[Predicate], summaries: np.ndarray) -> np.ndarray:
    return np.logical_and.reduce(
        [summaries[:, i] > t if above else summaries[:, i] <= t for i, above, t in predicates]
    )


def classify_learners(rules: Sequence[MinedRule], summaries: np.ndarray) -> np.ndarray:
    """Return True where the high class has at least the low class's share of satisfied weight."""

    def compute_vote(high: bool) -> np.ndarray:
        class_rules = [rule for rule in rules if rule.high == high]
        votes = (r.weight * evaluate_predicates(r.predicates, summaries) for r in class_rules)
        return sum(votes, np.zeros(len(summaries))) / (
            sum(rule.weight for rule in class_rules) or 1
        )

    return compute_vote(True) >= compute_vote(False)


def mine_rules(
    stages: np.ndarray, high: np.ndarray, gains: np.ndarray, student_index: np.ndarray
) -> list[MinedRule]:
    """Mine rules on the last of `stages`, which summarise increasing prefixes of each log.

    Each habit keeps its best rule per class. Further rules are added while they improve the
    separation over all stages, because a live learner's log is never complete.
    """
    summaries, best, optional = stages[-1], [], []
    for column, more_is_better in _select_habits(summaries, high, gains, student_index):
        quantiles = np.nanquantile(summaries[:, column], THRESHOLD_QUANTILES)
        thresholds = sorted({float(f"{value:.2g}") for value in quantiles})
        sides = []
        for side in (True, False):
            candidates = [((column, side == more_is_better, value),) for value in thresholds]
            sides.append(_find_frequent_rules(candidates, side, summaries, high))
        if all(sides):
            best += [rules[0] for rules in sides]
            optional += [rule for rules in sides for rule in rules[1:]]
    for first, second in combinations(best, 2):
        if first.high == second.high:
            predicates = first.predicates + second.predicates
            pairs = _find_frequent_rules([predicates], first.high, summaries, high)
            min_confidence = max(first.confidence, second.confidence) + MIN_IMPROVEMENT
            optional += [pair for pair in pairs if pair.confidence >= min_confidence]
    selected = _select_rules(best, optional, np.concatenate(stages), np.tile(high, len(stages)))
    return sorted(selected, key=lambda rule: (rule.high, -rule.weight))


def _select_habits(
    summaries: np.ndarray, high: np.ndarray, gains: np.ndarray, student_index: np.ndarray
) -> list[tuple[int, bool]]:
    """Return (column, more_is_better) for features that separate the clusters and track `gains`."""
    has_value = ~np.isnan(summaries)
    value_counts = np.minimum(has_value[high].sum(axis=0), has_value[~high].sum(axis=0))
    has_min_size = value_counts >= MIN_GROUP_SIZE
    if not has_min_size.any():
        return []
    points = SummaryScaler.from_summaries(summaries)(summaries)
    separation = points[high].mean(axis=0) - points[~high].mean(axis=0)
    student_sums = np.zeros((student_index.max() + 1, points.shape[1]))
    np.add.at(student_sums, student_index, points * (gains - gains.mean())[:, None])
    z_scores = student_sums.sum(axis=0) / np.sqrt((student_sums**2).sum(axis=0) + 1e-12)
    is_selected = has_min_size & (np.abs(separation) >= MIN_SEPARATION)
    is_selected &= z_scores * np.sign(separation) >= MIN_Z_SCORE
    ranked = [int(i) for i in np.argsort(-np.abs(separation), kind="stable") if is_selected[i]]
    return [(column, bool(separation[column] > 0)) for column in ranked[:MAX_HABITS]]


def _find_frequent_rules(
    candidates: Sequence[tuple[Predicate, ...]], side: bool, summaries: np.ndarray, high: np.ndarray
) -> list[MinedRule]:
    """Return the `candidates` that indicate class `side`, by weighted relative accuracy."""
    members, scored_rules = high == side, []
    for predicates in candidates:
        satisfied = evaluate_predicates(predicates, summaries)
        support, other_support = float(satisfied[members].mean()), satisfied[~members].mean()
        # A rule that most of the other class satisfies would discourage its typical behaviour.
        if support >= MIN_SUPPORT and support - other_support >= MIN_LIFT and other_support < 0.5:
            rule = MinedRule(side, predicates, support, float(members[satisfied].mean()))
            scored_rules.append((other_support - support, rule))
    return [rule for _, rule in sorted(scored_rules, key=lambda pair: pair[0])]


def _select_rules(
    required: list[MinedRule], optional: list[MinedRule], summaries: np.ndarray, high: np.ndarray
) -> list[MinedRule]:
    """Add `optional` rules greedily, by the class-balanced cosine of vote margin and class."""
    if not required:
        return []
    rules = required + optional
    masks = [evaluate_predicates(rule.predicates, summaries) for rule in rules]
    satisfied = np.stack(masks, axis=1).astype(np.float32)
    balance = np.where(high, 1 / high.sum(), 1 / (~high).sum()).astype(np.float32)
    gram = (satisfied.T * balance) @ satisfied
    target = satisfied.T @ np.where(high, balance, -balance)
    weights, sides = np.array([r.weight for r in rules]), np.array([r.high for r in rules])
    selected = np.arange(len(rules)) < len(required)

    def compute_cosines(sets: np.ndarray) -> np.ndarray:
        upper, lower = sets * weights * sides, sets * weights * ~sides
        votes = upper / upper.sum(axis=1)[:, None] - lower / lower.sum(axis=1)[:, None]
        return votes @ target / np.sqrt(((votes @ gram) * votes).sum(axis=1) + 1e-12)

    while selected.sum() < MAX_RULES:
        cosines = compute_cosines(selected | np.eye(len(rules), dtype=bool))
        if cosines.max() < cosines[0] + 5e-4:  # rule 0 is required, so this is the current value
            break
        selected[cosines.argmax()] = True
    return [rule for rule, is_selected in zip(rules, selected, strict=True) if is_selected]
