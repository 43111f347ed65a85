"""A published prediction and its reasons, as sentences of a story."""

import re
from collections.abc import Collection, Iterator, Mapping
from itertools import chain, repeat
from typing import Any

from tellwhy.advising.schemas import StorySentence
from tellwhy.advising.stories.formatting import Clause, build_sentence
from tellwhy.predictions.explanations.sentences import (
    drop_repeated_unit,
    format_probability,
    format_quantity,
    format_work_list,
)
from tellwhy.predictions.priority import format_priority
from tellwhy.text.formatting import format_number

NO_ARTICLE_PATTERN = re.compile(r"(Their|Whether|How|The|An?|What|When|Which|Of|In|On|For)\b")


def describe_prediction(
    prediction: Mapping[str, Any], hidden_attributes: Collection[str]
) -> Iterator[StorySentence]:
    """Yield the estimate, then its reasons, except those based on `hidden_attributes`."""
    course, risk, score = prediction["course"], prediction["risk"], prediction["score"]
    estimate = (
        f"their score in {course} at {format_number(score)}"
        if risk is None
        else f"their chance of not passing {course} at {format_probability(risk)}"
    )
    names = ["id", "course", "as_of_day", "risk", "score", "at_risk"]
    subject = "that estimate"
    if prediction.get("priority"):
        estimate = f"their priority for support in {course} at {format_priority(prediction)}"
        names = ["id", "course", "as_of_day", "priority", "class_size", "at_risk"]
        subject = "that priority"
    flag = "flagged them" if prediction["at_risk"] else "did not flag them"
    text = f"on day {prediction['as_of_day']}, the model put {estimate} and {flag} as at risk"
    fields = {name: prediction[name] for name in names}
    yield build_sentence("prediction", Clause(text, "prediction", **fields))

    hidden_topics = {f"attribute:{name}" for name in hidden_attributes}
    reasons = [reason for reason in prediction["reasons"] if reason["topic"] not in hidden_topics]
    for direction in dict.fromkeys(reason["direction"] for reason in reasons):
        first_opening = f"One thing that {direction} {subject} is"
        openings = chain([first_opening, "Another is"], repeat("Yet another is"))
        same_direction = [reason for reason in reasons if reason["direction"] == direction]
        for reason, opening in zip(same_direction, openings, strict=False):
            yield build_sentence("prediction", _describe_reason(reason), opening=opening)
        subject = "it"
    for work in filter(None, (reason["missing_work"] for reason in reasons)):
        text = f"by that day, they had not handed in {format_work_list(work)}"
        yield build_sentence("prediction", Clause(text, "missing_work", assessments=work))
    if withheld := len(prediction["reasons"]) - len(reasons):
        text = "the model also draws on background details that were not picked for this story"
        yield build_sentence("prediction", Clause(text, "withheld", reasons=withheld))


def _describe_reason(reason: Mapping[str, Any]) -> Clause:
    description, value, typical = reason["description"], reason["value"], reason["typical"]
    unit = drop_repeated_unit(description, reason["unit"])
    digits = 6 if format_quantity(value, unit) == format_quantity(typical, unit) else 3
    figures = format_quantity(value, unit, digits)
    if unit == "yes or no":
        figures += ", unlike most of the class" * ({value, typical} == {0, 1})
    elif typical == value is not None:
        figures += ", which is typical"
    elif typical is not None:
        typical_unit = unit if value is None or unit.startswith("%") else ""
        figures += f", against a typical {format_quantity(typical, typical_unit, digits)}"
    article = "" if NO_ARTICLE_PATTERN.match(description) else "the "
    text = f"{article}{description[0].lower()}{description[1:]}: {figures}"
    fields = {name: reason[name] for name in ("value", "typical", "direction", "contribution")}
    return Clause(text, "reason", feature=reason["name"], **fields)
