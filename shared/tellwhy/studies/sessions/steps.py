"""The steps of a participant's session, and their payloads.

A payload is built from an allowlist of fields, never by removing fields from the stimulus, so the
truth, the family and later levels cannot leak.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from tellwhy.core.errors import InvalidInputError
from tellwhy.studies.design import default_texts
from tellwhy.studies.design.assignment import matches_condition
from tellwhy.studies.design.components import Condition
from tellwhy.studies.design.design import Design

StepPayload = dict[str, Any]

WAIT_PAYLOAD: StepPayload = {
    "kind": "wait",
    "title": "One moment",
    "text": "The model's prediction will appear shortly.",
    "options": [],
    "requires": [],
}


class SessionStep(NamedTuple):
    kind: str
    task_index: int | None = None  # in the participant's tasks
    detail: int = 0  # the level, or the index of the questionnaire or attention check
    delay: float = 0


class TaskStimulus(NamedTuple):
    """A stimulus, without its student's identifiers."""

    task: str
    advice: str | None
    truth: str
    content: dict[str, Any]


class ValidatedAnswer(NamedTuple):
    answer: str | None
    trust: int | None
    ratings: list[int] | None


def build_script(design: Design, conditions: Sequence[int]) -> list[SessionStep]:
    """Return the steps for tasks in `conditions`, ending with `done`."""

    def list_questionnaires(when: str) -> list[SessionStep]:
        forms = enumerate(design.questionnaires)
        return [SessionStep("questionnaire", None, i) for i, form in forms if form.when == when]

    def list_checks(task_count: int) -> list[SessionStep]:
        positions = enumerate(check.after_task for check in design.attention_checks)
        return [SessionStep("attention", None, i) for i, after in positions if after == task_count]

    count = min(design.verifications, len(conditions))
    verified = {(2 * i + 1) * len(conditions) // (2 * count) for i in range(count)}
    steps = [SessionStep("consent"), *list_questionnaires("before")]
    steps += [SessionStep("instructions"), *list_checks(0)]
    for task_index, index in enumerate(conditions):
        condition = design.conditions[index]
        if condition.unaided:
            steps.append(SessionStep("unaided", task_index))
        for i, level in enumerate(condition.levels or [] if condition.advice else []):
            delay = 0 if i else condition.delay_seconds
            steps.append(SessionStep("advised", task_index, level, delay))
        if task_index in verified:
            steps.append(SessionStep("verification", task_index))
        if design.protocol == "interpretability":
            steps.append(SessionStep("rating", task_index))
        steps += list_checks(task_index + 1)
    return [*steps, *list_questionnaires("after"), SessionStep("done")]


def render_page(design: Design, step: SessionStep) -> StepPayload:
    """Return the payload of a step that has no task."""

    def build_payload(
        title: str, text: str | None, options: list[str], *requires: str
    ) -> StepPayload:
        payload = {"kind": step.kind, "title": title, "text": text, "options": options}
        return payload | {"requires": list(requires)}

    match step.kind:
        case "consent":
            return build_payload(design.title, design.consent, ["agree"], "answer")
        case "instructions":
            return build_payload("What to do", design.instructions, ["continue"])
        case "attention":
            check = design.attention_checks[step.detail]
            payload = build_payload("A question", None, check.options, "answer")
            return payload | {"question": check.question}
        case "questionnaire":
            form = design.questionnaires[step.detail]
            items = [{"id": item.id, "text": item.text} for item in form.items]
            payload = build_payload(form.title, form.text, ["continue"], "ratings")
            return payload | {"items": items, "scale": form.scale}
    return build_payload("Thank you", design.debrief, [])


def render_task(
    design: Design, step: SessionStep, condition: Condition, stimulus: TaskStimulus
) -> StepPayload:
    content, wording, parts = stimulus.content, condition.wording, condition.parts
    label = "name" if wording.features == "name" else "description"
    features = [
        {"id": f"f{number}", "description": feature[label]}
        | {key: feature.get(key) for key in ("value", "display", "typical")}
        for number, feature in enumerate(content["features"], 1)
    ]
    payload: StepPayload = {
        "kind": step.kind,
        "title": "Your own prediction",
        "text": content.get("text"),
        "options": content["options"],
        "requires": ["answer"],
        "question": wording.question or content["question"],
        "features": features if "features" in parts else [],
    }
    if step.kind == "unaided":
        return payload

    if condition.advice:
        payload["advice"] = stimulus.advice
        payload["advice_text"] = wording.advice.replace("{advice}", stimulus.advice or "")
    if step.kind == "verification":
        payload["question"] = "To show that you are following: what was this student's real result?"
        return payload | {"title": "The real result", "result": stimulus.truth}
    if step.kind == "rating":
        return payload | {
            "title": "How clear were these facts?",
            "question": "How easy is each of these to understand?",
            "result": stimulus.truth,
            "options": ["continue"],
            "requires": ["ratings"],
            "items": [{"id": row["id"], "text": row["description"]} for row in features],
            "scale": default_texts.EASE_SCALE,
        }

    payload |= {"title": default_texts.LEVEL_TITLES[1], "level": step.detail}
    if "facts" in parts:
        payload["facts"] = content["facts"]
    for level, part in ((2, "importances"), (3, "contributions")):
        key = part.removesuffix("s")
        if step.detail >= level and part in parts:
            payload["title"] = default_texts.LEVEL_TITLES[level]
            payload[part] = [
                {"id": row["id"], "description": row["description"], key: feature[key]}
                for row, feature in zip(features, content["features"], strict=True)
                if key in feature
            ]
    if "contributions" in payload:
        payload |= content["shap"]
    if design.protocol == "trust":
        payload |= {"requires": ["answer", "trust"], "trust_question": wording.trust}
        payload["scale"] = default_texts.TRUST_SCALE
    return payload


def preview_task(
    design: Design, source: str, stimulus: TaskStimulus
) -> dict[str, list[StepPayload]]:
    """Return the payloads of `stimulus` in each condition that uses `source`."""
    previews = {}
    for index, condition in enumerate(design.conditions):
        if matches_condition(source, condition):
            script = [step for step in build_script(design, [index]) if step.task_index is not None]
            previews[condition.name] = [
                {"step": i, "steps": len(script)} | render_task(design, step, condition, stimulus)
                for i, step in enumerate(script)
            ]
    return previews


def validate_answer(
    payload: StepPayload,
    answer: str | None,
    trust: int | None,
    ratings: dict[str, int] | list[int] | None,
) -> ValidatedAnswer:
    """Validate the fields that `payload` requires, and discard the others."""
    requires = payload["requires"]
    if "answer" not in requires:
        answer = None
    elif answer not in payload["options"]:
        raise InvalidInputError(f"`answer` must be one of: {', '.join(payload['options'])}.")
    if "trust" not in requires:
        trust = None
    elif trust is None:
        raise InvalidInputError("`trust` is required, and must be an integer from 1 to 5.")
    if "ratings" not in requires:
        return ValidatedAnswer(answer, trust, None)

    ids, max_rating = [item["id"] for item in payload["items"]], len(payload["scale"])
    if isinstance(ratings, dict) and set(ratings) == set(ids):
        ratings = [ratings[id] for id in ids]
    ratings = ratings or []
    if (
        isinstance(ratings, dict)
        or len(ratings) != len(ids)
        or not all(1 <= rating <= max_rating for rating in ratings)
    ):
        raise InvalidInputError(
            f"`ratings` must be 1 to {max_rating}, by id or in order, for: {', '.join(ids)}."
        )
    return ValidatedAnswer(answer, trust, ratings)
