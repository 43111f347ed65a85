"""The sentences of reasons and suggestions. `staff` selects the third person."""

import re
from collections.abc import Sequence
from functools import lru_cache

from tellwhy.text.formatting import format_number, format_percent, singularize_unit

# Describes a student who is at the course median.
TYPICAL_STUDENT_BY_TOPIC = {
    "activity": "who is as active as the class",
    "breadth": "who keeps up with the material",
    "submissions": "who keeps up with the assessments",
    "scores": "with the class's usual marks",
}

MAX_NAMED_ASSESSMENTS, MAX_NAME_LENGTH = 3, 80
# A stored action. It is replaced by one that names the work, or else by `NEXT_WORK_ACTION`.
MISSING_WORK_ACTION = "You could hand in the work that is missing, or ask whether you still can."
NEXT_WORK_ACTION = "You could see which assessments are open, and hand in the next one."

PRONOUNS = {"you": "they", "your": "their", "yours": "theirs", "yourself": "themselves"}
PRONOUN = re.compile(rf"\b({'|'.join(PRONOUNS)})\b(?![^“]*”)", re.IGNORECASE)
TRAILING_PREPOSITION = re.compile(r"\b(about|by|for|from|of|to|with) $")


@lru_cache(maxsize=8192)
def to_third_person(text: str) -> str:
    """Replace the second-person pronouns of `text`, except in quoted names."""

    def replace_pronoun(match: re.Match[str]) -> str:
        word = match[0].lower()
        is_object = word == "you" and TRAILING_PREPOSITION.search(text, 0, match.start())
        pronoun = "them" if is_object else PRONOUNS[word]
        return pronoun.capitalize() if match[0][0].isupper() else pronoun

    return PRONOUN.sub(replace_pronoun, text)


def apply_voice(text: str, staff: bool) -> str:
    return to_third_person(text) if staff else text


def format_quantity(value: float | None, unit: str, digits: int = 3) -> str:
    if value is None:
        return "not known"
    if unit == "yes or no":
        return "yes" if value else "no"
    if unit == "percentile":
        return f"{format_number(value, digits - 1)} (0 is lowest, 100 highest)"
    text = format_number(value, digits)
    if unit.startswith("%"):
        return text + unit
    if text == "1":
        unit = singularize_unit(unit)
    return f"{text} {unit}".strip()


def drop_repeated_unit(description: str, unit: str) -> str:
    """Return `unit`, or "" if `description` contains it, as in "Number of clicks: 6"."""
    return "" if unit[:1].isalpha() and f" {unit}" in f" {description.lower()}" else unit


@lru_cache(maxsize=65_536)
def format_comparison(
    description: str, value: float | None, median: float | None, unit: str, staff: bool
) -> str:
    """Compare `value` with the course `median`, using enough digits to distinguish them."""
    unit = drop_repeated_unit(description, unit)
    distinct_digits = (
        digits
        for digits in (2, 3, 4, 6)
        if format_quantity(value, unit, digits) != format_quantity(median, unit, digits)
    )
    digits = next(distinct_digits, None)
    sentence = f"{description}: {format_quantity(value, unit, digits or 2)}"
    if median is not None:
        reference = format_quantity(median, "" if unit == "percentile" else unit, digits or 2)
        is_boolean = unit == "yes or no" and value is not None
        relation = "like" if not digits else "unlike" if is_boolean else f"against {reference} for"
        sentence += f", {relation} a typical student in your class"
    return apply_voice(f"{sentence}.", staff)


def format_work_list(names: Sequence[str]) -> str:
    """Return `“A”, “B”, “C” and 2 more`. It avoids `format_list`, whose import is slow."""
    items = [_quote_name(name) for name in names[:MAX_NAMED_ASSESSMENTS]]
    if omitted_count := len(names) - len(items):
        items.append(f"{omitted_count:,} more")
    return f"{', '.join(items[:-1])} and {items[-1]}" if items[1:] else items[0]


@lru_cache(maxsize=8192)
def _quote_name(name: str) -> str:
    name = " ".join(name.split())
    return f"“{name[: MAX_NAME_LENGTH - 1]}…”" if len(name) > MAX_NAME_LENGTH else f"“{name}”"


def format_missing_work_action(names: Sequence[str], staff: bool) -> str:
    """Insert `names` after the change of voice, which must not alter them."""
    template = apply_voice("You could hand in {}, or ask whether you still can.", staff)
    return template.format(format_work_list(names))


def format_suggestion_estimate(topic: str, subject: str, estimate: str) -> str:
    """Attribute `estimate` to a similar student, since it is not a causal effect."""
    qualifier = TYPICAL_STUDENT_BY_TOPIC.get(topic, "who does so as much as the class")
    return f"A similar student {qualifier} has an estimated {subject} of {estimate}."


def format_probability(probability: float) -> str:
    """Return a percentage clamped to 1% to 99%, so that it never claims certainty."""
    return format_percent(min(max(probability, 0.01), 0.99))
