"""The sentences of rules and draft hints, which learners read."""

from collections.abc import Mapping, Sequence

from tellwhy.datasets.activity_types import COMMON_ACTIVITIES, get_common_activity
from tellwhy.text.formatting import format_number
from tellwhy.tutoring.hints.summaries import HabitMeasure
from tellwhy.tutoring.schemas import Habit, RuleCondition, TutorHint, TutorRule

ActivityNames = Mapping[str, str]

_CONDITION_TEMPLATES = {
    "share": "use {name} in {amount} of their actions",
    "pause": "pause for {amount} on average after using {name}",
    "spread": "vary their pause after using {name} by {amount}",
}
_ZERO_THRESHOLD_TEMPLATES = {
    "share": "use {name}",
    "pause": "pause after using {name}",
    "spread": "vary their pause after using {name}",
}
_HABIT_TEMPLATES = {
    "share": "Share of actions that use {name}",
    "pause": "Average pause after using {name}",
    "spread": "Spread of the pause after using {name}",
}
# By measure and whether more is better: the behaviour, a suggestion, and an instruction.
_HINT_TEMPLATES = {
    ("share", True): ("using {} more", "Have you tried using {} more often?", "use {} more often"),
    ("share", False): (
        "using {} less",
        "You have used {} quite a lot. Could you try another way?",
        "use {} less often",
    ),
    ("pause", True): (
        "pausing longer after using {}",
        "After using {}, how about taking a moment to think about what you saw?",
        "stop and think after using {}",
    ),
    ("pause", False): (
        "moving on sooner after using {}",
        "After using {}, how about moving on a little sooner?",
        "move on sooner after using {}",
    ),
    ("spread", True): (
        "taking extra time when needed after using {}",
        "When something surprises you after using {}, how about staying with it for longer?",
        "take extra time when you need it after using {}",
    ),
    ("spread", False): (
        "keeping a steadier pace after using {}",
        "After using {}, how about keeping a steadier pace?",
        "keep a steady pace after using {}",
    ),
}


def get_activity_name(activity: str, vocabulary: ActivityNames) -> str:
    return (
        vocabulary.get(activity)
        or COMMON_ACTIVITIES.get(get_common_activity(activity, {}))
        or f"“{activity.replace('_', ' ')}”"
    )


def format_measure(measure: HabitMeasure, value: float, digits: int = 3) -> str:
    if measure == "share":
        return f"{format_number(100 * value, digits)}%"
    number = format_number(value, digits)
    return f"{number} second" if number == "1" else f"{number} seconds"


def describe_habit(activity: str, measure: HabitMeasure, names: ActivityNames) -> str:
    return _HABIT_TEMPLATES[measure].format(name=names[activity])


def describe_rule(conditions: Sequence[RuleCondition], high: bool, names: ActivityNames) -> str:
    def describe_condition(condition: RuleCondition) -> str:
        measure, name = condition.measure, names[condition.activity]
        if condition.threshold == 0:
            adverb = "ever" if condition.above else "never"
            return f"{adverb} {_ZERO_THRESHOLD_TEMPLATES[measure].format(name=name)}"
        comparison = "more than" if condition.above else "at most"
        amount = f"{comparison} {format_measure(measure, condition.threshold)}"
        return _CONDITION_TEMPLATES[measure].format(name=name, amount=amount)

    clauses = " and ".join(map(describe_condition, conditions))
    return f"Learners who {clauses} tend to learn {'more' if high else 'less'}."


def format_instruction(measure: HabitMeasure, more_is_better: bool, name: str) -> str:
    return _HINT_TEMPLATES[measure, more_is_better][2].format(name)


def generate_hints(
    habits: Sequence[Habit], rules: Sequence[TutorRule], names: ActivityNames
) -> list[TutorHint]:
    """Draft one hint per habit. A pause's mean and spread correlate, so they share a hint."""
    behaviours: dict[tuple[str, bool, bool], list[HabitMeasure]] = {}
    for habit in habits:
        key = (habit.activity, habit.measure == "share", habit.more_is_better)
        behaviours.setdefault(key, []).append(habit.measure)
    hints = []
    for number, ((activity, _, encourages), measures) in enumerate(behaviours.items(), 1):
        measures.sort()
        templates = _HINT_TEMPLATES[measures[0], encourages]
        behaviour, suggestion, instruction = (t.format(names[activity]) for t in templates)
        triggers = [
            rule.rule
            for rule in rules
            if rule.group == "low"
            and any(c.activity == activity and c.measure in measures for c in rule.conditions)
        ]
        hints.append(
            TutorHint(
                hint=f"h{number}",
                behaviour=behaviour,
                activity=activity,
                measures=measures,
                encourages=encourages,
                rules=triggers,
                level_1=suggestion,
                level_2=f"As suggested earlier, {instruction}. Learners who do tend to learn more.",
                highlight=[activity],
                enabled=True,
            )
        )
    return hints
