"""After each action: classify the learner, evaluate hints whose window ended, select a hint."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypedDict

from tellwhy.tutoring.hints.summaries import UNKNOWN_ACTIVITY, ActionSummary
from tellwhy.tutoring.schemas import DiscoveryFindings, GainGroup, Pacing, TutorHint


class HintState(TypedDict):
    """The most recent occurrence of one hint for one learner."""

    action: int
    level: int
    state: Literal["resting", "followed", "ignored"]


HintHistory = dict[str, HintState]


class RuleVote(NamedTuple):
    group: GainGroup | None
    satisfied: dict[int, float]  # the weight of each satisfied rule
    high: float  # the share of that group's weight that is satisfied
    low: float


@dataclass(slots=True)
class PolicyStep:
    group: GainGroup | None
    # Whether each hint whose window has just ended was followed, keyed by its action number.
    judged: dict[int, bool] = field(default_factory=dict)
    hint: TutorHint | None = None
    level: int = 0
    evidence: dict[str, Any] = field(default_factory=dict)


class HintPolicy:
    def __init__(
        self, findings: DiscoveryFindings, hints: Sequence[TutorHint], pacing: Pacing
    ) -> None:
        self.findings, self.pacing = findings, pacing
        self.hints = {hint.hint: hint for hint in hints}
        self._activity_names = {name: name for name in findings.activities} | findings.aliases
        self._features = [(habit.activity, habit.measure) for habit in findings.habits]
        indexes = {feature: index for index, feature in enumerate(self._features)}
        self._rules = [
            (r, [(indexes[c.activity, c.measure], c.above, c.threshold) for c in r.conditions])
            for r in findings.rules
        ]
        self._totals = {
            group: sum(rule.weight for rule in findings.rules if rule.group == group)
            for group in ("high", "low")
        }

    def resolve_activity(self, logged_name: str) -> str:
        return self._activity_names.get(logged_name, UNKNOWN_ACTIVITY)

    def classify(self, summary: ActionSummary) -> RuleVote:
        """Return the group with the larger share of satisfied weight. A tie is `high`."""
        if not self._rules:
            return RuleVote(None, {}, 0, 0)
        values = [summary.compute_value(*feature) for feature in self._features]
        satisfied, sums = {}, {"high": 0.0, "low": 0.0}
        for rule, conditions in self._rules:
            for index, above, threshold in conditions:
                if not (values[index] > threshold if above else values[index] <= threshold):
                    break
            else:
                satisfied[rule.rule] = rule.weight
                sums[rule.group] += rule.weight
        high, low = (sums[group] / self._totals[group] for group in ("high", "low"))
        return RuleVote("high" if high >= low else "low", satisfied, high, low)

    def advance(self, summary: ActionSummary, history: HintHistory) -> PolicyStep:
        """Decide on the latest action in `summary`, and update `history` in place."""
        vote, action_number = self.classify(summary), summary.actions
        step = PolicyStep(vote.group)
        for name, state in history.items():
            has_expired = action_number - state["action"] >= self.pacing.window
            if state["state"] == "resting" and has_expired:
                followed = vote.satisfied.keys().isdisjoint(self.hints[name].rules)
                state["state"] = "followed" if followed else "ignored"
                step.judged[state["action"]] = followed

        latest = max((state["action"] for state in history.values()), default=None)
        min_action = self.pacing.warm_up if latest is None else latest + self.pacing.gap
        if vote.group != "low" or action_number < min_action:
            return step
        ranking = self._rank_hints(vote, history)
        if selected := next((entry for entry in ranking if entry["level"]), None):
            name, step.level = selected["hint"], selected["level"]
            step.hint, previous = self.hints[name], history.get(name)
            step.evidence = {
                "tallies": {activity: list(tally) for activity, tally in summary.tallies.items()},
                "rules": list(vote.satisfied),
                "shares": {"high": vote.high, "low": vote.low},
                "ranking": ranking,
                "pacing": self.pacing.model_dump(),
                "latest_hint": latest,
                "same_hint": previous and previous["action"],
            }
            history[name] = HintState(action=action_number, level=step.level, state="resting")
        return step

    def _rank_hints(self, vote: RuleVote, history: HintHistory) -> list[dict[str, Any]]:
        """Return the triggered hints by descending weight, each with its next level or None."""
        combine = sum if self.pacing.ranking == "sum" else max
        ranking: list[dict[str, Any]] = [
            {"hint": name, "weight": combine(weights), "level": self._get_level(history.get(name))}
            for name, hint in self.hints.items()
            if hint.enabled
            and (weights := [vote.satisfied[r] for r in hint.rules if r in vote.satisfied])
        ]
        return sorted(ranking, key=lambda entry: -entry["weight"])

    def _get_level(self, state: HintState | None) -> int | None:
        """Return the level at which a hint may be given next, or None if it may not."""
        if state is None:
            return 1
        if state["state"] == "resting" or state["level"] == 2:
            return None
        if state["state"] == "followed":
            return 1
        return 2 if self.pacing.escalate else None
