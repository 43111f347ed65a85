"""Explanations of a hint, from the tutor's rules and the learner's summary at the time."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tellwhy.text.formatting import format_count, format_list
from tellwhy.tutoring.hints.summaries import ActionSummary, HabitFeature
from tellwhy.tutoring.hints.text import format_instruction, format_measure
from tellwhy.tutoring.schemas import Habit, Question, TutorHint, TutorReport, TutorRule

MAX_ALTERNATIVES = 2


@dataclass(frozen=True)
class HintContext:
    tutor: TutorReport
    name: str
    level: int
    action: int
    evidence: dict[str, Any]

    @property
    def hints(self) -> dict[str, TutorHint]:
        return {hint.hint: hint for hint in self.tutor.hints}

    @property
    def hint(self) -> TutorHint:
        return self.hints[self.name]

    @property
    def summary(self) -> ActionSummary:
        return ActionSummary(self.action, tallies=self.evidence["tallies"])

    def list_triggers(self) -> list[TutorRule]:
        """Return the hint's satisfied rules, by descending weight."""
        satisfied = set(self.hint.rules) & set(self.evidence["rules"])
        return [rule for rule in self.tutor.rules if rule.rule in satisfied]

    def find_habit(self) -> Habit:
        """Return the hint's habit. If it has two, return the first that a satisfied rule uses."""
        hint = self.hint
        features = {f for rule in self.list_triggers() for f in _list_features(rule)}
        feature = next((hint.activity, m) for m in hint.measures if (hint.activity, m) in features)
        return next(h for h in self.tutor.habits if (h.activity, h.measure) == feature)

    def find_rule(self, habit: Habit) -> TutorRule:
        """Return the highest-weighted trigger that has a condition on `habit`."""
        feature = habit.activity, habit.measure
        return next(rule for rule in self.list_triggers() if feature in _list_features(rule))

    def describe_value(self, habit: Habit) -> str:
        name, summary = self.tutor.activities[habit.activity], self.summary
        figure = summary.compute_value(habit.activity, habit.measure)
        value = format_measure(habit.measure, figure)
        conditions = self.find_rule(habit).conditions
        # 12.04% must not be rounded to 12% beside a rule of "more than 12%".
        if value in {format_measure(c.measure, c.threshold) for c in conditions}:
            value = format_measure(habit.measure, figure, 5)
        uses = f"{summary.count_uses(habit.activity):,} of your {_format_actions(self.action)}"
        return {
            "share": f"You had used {name} in {uses} ({value}).",
            "pause": f"After using {name}, you had paused for {value} on average.",
            "spread": f"After using {name}, your pauses had varied by about {value}.",
        }[habit.measure]

    def get_instruction(self, habit: Habit) -> str:
        name = self.tutor.activities[habit.activity]
        return format_instruction(habit.measure, habit.more_is_better, name)


def _list_features(rule: TutorRule) -> list[HabitFeature]:
    return [(condition.activity, condition.measure) for condition in rule.conditions]


def _format_actions(count: int) -> str:
    return format_count(count, "action")


def _describe_medians(habit: Habit) -> str:
    return (
        f"For past learners who learnt more, the typical figure was "
        f"{format_measure(habit.measure, habit.high)}; for those who learnt less, it was "
        f"{format_measure(habit.measure, habit.low)}."
    )


def explain_why(context: HintContext) -> list[str]:
    habit = context.find_habit()
    rule = context.find_rule(habit)
    return [
        context.describe_value(habit),
        _describe_medians(habit),
        f"This rule fitted you: {rule.text}",
        f"Of past learners it fitted, {rule.confidence:.0%} were in the group that learnt less.",
        "That is a pattern among others, and may not apply to you.",
    ]


def explain_how(context: HintContext) -> list[str]:
    tutor, evidence, hints = context.tutor, context.evidence, context.hints
    (high, low), shares, ranking = tutor.clusters, evidence["shares"], evidence["ranking"]
    rank = [entry["hint"] for entry in ranking].index(context.name)
    combined = "in all" if evidence["pacing"]["ranking"] == "sum" else "at most"
    sentences = [
        f"The tutor sorted {tutor.learners:,} past learners into two groups by what they did: "
        f"{high.learners:,} who learnt more on average, and {low.learners:,} who learnt less.",
        f"It found {format_count(len(tutor.rules), 'rule')} that tell the groups apart. A rule "
        "weighs more when it fits many of one group and few of the other.",
        f"After your {_format_actions(context.action)}, you fitted {shares['low']:.0%} of the "
        f"weight of the rules for learning less, and {shares['high']:.0%} of that for learning "
        "more, so it looked for a hint.",
        f"The hint about {context.hint.behaviour} was backed by "
        f"{format_count(len(context.list_triggers()), 'rule')} that fitted you, weighing "
        f"{ranking[rank]['weight']:.2f} {combined}.",
    ]
    if rank:
        higher_ranked = format_list([hints[entry["hint"]].behaviour for entry in ranking[:rank]])
        sentences.append(f"You had already had advice that ranked higher, about {higher_ranked}.")
    if others := ranking[rank + 1 :]:
        behaviour, weight = hints[others[0]["hint"]].behaviour, others[0]["weight"]
        sentences.append(f"Next came the hint about {behaviour}, at {weight:.2f}.")
    elif not rank:
        sentences.append("No other hint applied.")
    return sentences


def explain_why_now(context: HintContext) -> list[str]:
    evidence = context.evidence
    pacing, latest, previous = evidence["pacing"], evidence["latest_hint"], evidence["same_hint"]
    sentences = [
        f"At your action {context.action:,}, what you had done so far looked more like the past "
        "learners who learnt less."
    ]
    if latest is None:
        min_action = pacing["warm_up"]
        sentences.append(
            f"The tutor gives no hint until it has seen {_format_actions(min_action)}."
        )
    else:
        min_action = latest + pacing["gap"]
        sentences.append(
            f"Your last hint had come {_format_actions(context.action - latest)} earlier, and "
            f"hints are at least {_format_actions(pacing['gap'])} apart."
        )
    if previous is not None:
        min_action = max(min_action, previous + pacing["window"])
        outcome = "was still there" if context.level == 2 else "went, then returned"
        sentences.append(
            f"You had this advice at action {previous:,}. The tutor left you "
            f"{_format_actions(pacing['window'])} or more to try it, and the pattern {outcome}."
        )
    if context.action == min_action:
        return [*sentences, "So this was its first chance to give the hint."]
    return [*sentences, "Before that, you looked like those who learnt more, or no hint was due."]


def suggest_alternatives(context: HintContext) -> list[str]:
    """Return the hint's instruction, then the habits with the learner's largest shortfall."""
    hint_habit, summary = context.find_habit(), context.summary
    target = format_measure(hint_habit.measure, hint_habit.high)
    sentences = [
        f"Try to {context.get_instruction(hint_habit)}.",
        context.describe_value(hint_habit),
        f"Past learners who learnt more were typically at {target}.",
    ]

    def compute_shortfall(habit: Habit) -> float:
        difference = habit.high - summary.compute_value(habit.activity, habit.measure)
        return difference / (habit.high - habit.low) if habit.high != habit.low else math.nan

    other_hints = [hint for hint in context.tutor.hints if hint.enabled and hint != context.hint]
    allowed = {(hint.activity, hint.measures[0]) for hint in other_hints}
    others = [h for h in context.tutor.habits if (h.activity, h.measure) in allowed]
    others = [habit for habit in others if compute_shortfall(habit) > 0]
    # Prefer habits to adopt over habits to avoid.
    others.sort(key=lambda habit: (not habit.more_is_better, -compute_shortfall(habit)))
    for habit in others[:MAX_ALTERNATIVES]:
        value = format_measure(habit.measure, summary.compute_value(habit.activity, habit.measure))
        sentences.append(
            f"You could also {context.get_instruction(habit)}: you were at {value}, and they "
            f"were at {format_measure(habit.measure, habit.high)}."
        )
    return sentences


_EXPLAINERS: dict[Question, Callable[[HintContext], list[str]]] = {
    "why": explain_why,
    "how": explain_how,
    "why_now": explain_why_now,
    "instead": suggest_alternatives,
}


def explain_hint(context: HintContext, question: Question) -> str:
    return " ".join(_EXPLAINERS[question](context))
