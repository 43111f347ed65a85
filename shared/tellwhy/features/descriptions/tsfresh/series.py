"""Describe a tsfresh calculation on a series."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache
from typing import Any

from tellwhy.features.descriptions import vocabulary
from tellwhy.features.descriptions.tsfresh.calculators import TEMPLATES, DescriptionTemplate


class SeriesStep(StrEnum):
    DAY = "day"
    WEEK = "week"
    ACTION = "action"


@dataclass(frozen=True)
class SeriesChannel:
    """The values of a series: the clicks on `activity`, the `measure`, or else all clicks."""

    step: SeriesStep
    activity: str | None = None
    measure: str | None = None


def describe_calculation(
    channel: SeriesChannel, calculator: str, parameters: Mapping[str, Any]
) -> tuple[str, str, list[str]]:
    """Return the sentence, the unit, and the stacked functions, innermost first."""
    entry: DescriptionTemplate | Callable[..., DescriptionTemplate] = TEMPLATES[calculator]
    sentence, unit, functions = entry(**parameters) if callable(entry) else entry
    phrases = _build_phrases(channel)
    return sentence.format_map(phrases), unit.format_map(phrases), functions.split(", ")


@lru_cache(maxsize=256)
def _build_phrases(channel: SeriesChannel) -> dict[str, str]:
    step, by_action = channel.step, channel.step == "action"
    if channel.measure is not None:
        quantity = unit = vocabulary.build_measure_slot(channel.measure)
        less, more = (f"your {quantity} stayed {side} your average" for side in ("below", "above"))
    elif channel.activity is not None and by_action:
        activity = vocabulary.build_activity_slot(channel.activity)
        quantity, unit = f"uses of {activity}", "uses"
        less, more = (f"you used {activity} {side} than your average" for side in ("less", "more"))
    else:
        name = channel.activity
        activity = "" if name is None else vocabulary.build_activity_slot(name)
        quantity, unit = f"clicks on {activity}" if activity else "clicks", "clicks"
        action = f"you used {activity}" if activity else "you clicked"
        less, more = (f"{action} {side} than you usually do" for side in ("less", "more"))
    start = "your first action" if by_action else "the start of the course"
    period = "daily" if step == "day" else "weekly"
    values = f"{quantity} per {step}" if by_action else f"{period} {quantity}"
    return {
        "quantity": quantity,
        "unit": unit,
        "values": values,
        "series": f"your {values}",
        "step": step,
        "steps": f"{step}s",
        "on": "on" if step == "day" else "in",
        "span": "all your actions" if by_action else "the course so far",
        "scale": f"(0 is {start}, 1 is now)",
        "less": less,
        "more": more,
    }
