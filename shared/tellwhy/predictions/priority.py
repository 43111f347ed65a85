"""Presentation of uncalibrated predictions: a priority for staff, and suggestions for students."""

from collections.abc import Mapping
from typing import Any

# The fields that would disclose a student's position in the class.
POSITION_FIELDS = ("risk", "at_risk", "priority", "class_size")
NO_ESTIMATE_TEXT = "There is no estimate for this course yet, only suggestions of what could help."


def format_priority(prediction: Mapping[str, Any]) -> str:
    """Return "3 of 80"."""
    return f"{prediction['priority']:,} of {prediction['class_size']:,}"


def describe_priority(prediction: Mapping[str, Any]) -> str:
    verdict = "flagged" if prediction["at_risk"] else "not flagged"
    return (
        f"As of day {prediction['as_of_day']}, the priority for support is "
        f"{format_priority(prediction)} in the class: {verdict}. It is a rank, and does not say "
        "how likely a fail is."
    )


def restrict_to_suggestions(summary: dict[str, Any]) -> dict[str, Any]:
    """Return the part of a prediction's `summary` that its student may see."""
    if summary["calibrated"]:
        return summary
    return summary | dict.fromkeys(POSITION_FIELDS) | {"reasons": []}


def restrict_explanation(explanation: dict[str, Any]) -> dict[str, Any]:
    """Return the part of an uncalibrated `explanation` that its student may see."""
    visible = {k: v for k, v in explanation.items() if k not in ("base", "output", "contributions")}
    return restrict_to_suggestions(visible) | {"text": NO_ESTIMATE_TEXT}
