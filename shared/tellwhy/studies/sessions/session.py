"""The latency-critical part of a session: serve the next step, and store an answer."""

from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import orjson
from sqlalchemy import Text, bindparam, cast, insert, select, update

from tellwhy.core.clock import get_timestamp, get_utc_now
from tellwhy.core.database.async_access import AsyncDatabase, PreparedQuery
from tellwhy.core.database.session import DatabaseSession
from tellwhy.core.errors import ConflictError, ForbiddenError, UnauthorizedError
from tellwhy.decisions.orm import Answer, Decision, Rating
from tellwhy.studies.design.design import Design
from tellwhy.studies.orm import Participant, ParticipantToken, Stimulus, Study
from tellwhy.studies.sessions import steps
from tellwhy.studies.sessions.participants import withdraw_participant
from tellwhy.studies.sessions.steps import SessionStep, StepPayload, TaskStimulus, ValidatedAnswer

RowsByTable = dict[str, list[dict[str, Any]]]

TOKEN_TAG_LENGTH = 12  # of the token digest's prefix, which is stored with each answer

_SESSION_BY_DIGEST = PreparedQuery(
    select(
        *(Study.revision, cast(Participant.turns, Text), cast(Participant.replies, Text)),
        *(Participant.id, Participant.label, Participant.step, Participant.shown_at),
        *(ParticipantToken.original, Study.name, Study.state, Study.completion_code),
    )
    .join_from(ParticipantToken, Participant)
    .join(Study)
    .where(ParticipantToken.digest == bindparam("digest"))
)
_DESIGN_BY_REVISION = PreparedQuery(
    select(cast(Study.design, Text)).where(Study.revision == bindparam("revision"))
)
_STIMULUS_BY_TASK = PreparedQuery(
    select(Stimulus.advice, Stimulus.truth, cast(Stimulus.content, Text)).where(
        Stimulus.study == bindparam("study"), Stimulus.task == bindparam("task")
    )
)
# Compare-and-swap: of two concurrent answers to one step, only one matches.
_ADVANCE_STEP = (
    update(Participant)
    .where(
        Participant.id == bindparam("participant_id"),
        Participant.step == bindparam("expected_step"),
    )
    .values(failed_checks=Participant.failed_checks + bindparam("failed_count"))
)
_INSERTS = {"decision": insert(Decision), "rating": insert(Rating), "answer": insert(Answer)}


@dataclass(frozen=True, slots=True)
class ParticipantSession:
    digest: str
    design: Design
    script: list[SessionStep]
    turns: list[list[Any]]
    replies: dict[str, list[Any]]
    participant_id: int
    label: str
    step: int
    shown_at: float
    is_original_token: bool
    study: str
    state: str
    completion_code: str

    def may_read(self, step: int | str) -> bool:
        tag = self.digest[:TOKEN_TAG_LENGTH]
        return self.is_original_token or self.replies[str(step)][-1] == tag


@lru_cache(maxsize=256)
def _get_revision_cache(revision: str) -> dict[Any, Any]:
    """Return the cache of a revision's parsed design, and of its script per condition order."""
    return {}


async def load_session(db: AsyncDatabase, digest: str) -> ParticipantSession:
    row = await db.fetch_first(_SESSION_BY_DIGEST, digest=digest)
    if row is None:
        raise UnauthorizedError(
            "This needs a participant's token. Open the study's link to get one."
        )
    revision, turns, replies, *fields = row
    cache = _get_revision_cache(revision)
    if "design" not in cache:
        if (stored := await db.fetch_first(_DESIGN_BY_REVISION, revision=revision)) is None:
            return await load_session(db, digest)
        cache["design"] = Design.model_validate_json(stored[0])
    turns, replies = orjson.loads(turns), orjson.loads(replies)
    order = tuple(condition for condition, _ in turns)
    if order not in cache:
        cache[order] = steps.build_script(cache["design"], order)
    return ParticipantSession(digest, cache["design"], cache[order], turns, replies, *fields)


async def get_current_step(db: AsyncDatabase, session: ParticipantSession) -> StepPayload:
    _require_open(session)
    step, stimulus = await _find_available_step(db, session, session.step)
    if step == session.step:
        return _render_step(session, stimulus)
    await _advance_step(db, session, step, session.replies, {})
    return await get_current_step(db, await load_session(db, session.digest))


async def submit_answer(
    db: AsyncDatabase, session: ParticipantSession, step: int, *fields: Any
) -> StepPayload:
    """Store the answer to `step`, and return the next step. Idempotent."""
    if not 0 <= step <= session.step or session.script[step].kind == "done":
        raise ConflictError(f"Step {step} takes no answer now. Fetch /v1/stimuli/next.")
    if str(step) in session.replies and not session.may_read(step):
        raise ConflictError(f"Step {step} has been answered. Fetch /v1/stimuli/next.")
    available, stimulus = await _find_available_step(db, session, step)
    if available != step:
        notice = "That task has been withdrawn, so it takes no more answers."
        return await get_current_step(db, session) | {"notice": notice}
    answer = steps.validate_answer(_render_content(session, step, stimulus), *fields)
    if step < session.step:
        if session.replies[str(step)][:-1] != list(answer):
            raise ConflictError(
                f"Step {step} has another answer, which is final. Fetch /v1/stimuli/next."
            )
        return await get_current_step(db, session)

    _require_open(session)
    if session.script[step].delay and session.shown_at > get_timestamp():
        raise ConflictError("The advice is not shown yet. Wait, and fetch /v1/stimuli/next.")
    rows = _build_log_rows(session, stimulus, answer)
    next_step, stimulus = await _find_available_step(db, session, step + 1, stimulus)
    replies = session.replies | {str(step): [*answer, session.digest[:TOKEN_TAG_LENGTH]]}
    advanced = await _advance_step(db, session, next_step, replies, rows)
    if advanced is None:
        return await submit_answer(db, await load_session(db, session.digest), step, *fields)
    return _render_step(advanced, stimulus)


async def withdraw_session(db: AsyncDatabase, session: ParticipantSession) -> None:
    if not all(map(session.may_read, session.replies)):
        raise ForbiddenError(
            "An id alone cannot erase answers. Withdraw in the browser where you began, or ask "
            "the researcher to erase them."
        )
    await db.write(partial(withdraw_participant, participant_id=session.participant_id))


def _require_open(session: ParticipantSession) -> None:
    if session.state == "closed" and session.script[session.step].kind != "done":
        raise ConflictError("This study has closed, and takes no more answers.")


async def _find_available_step(
    db: AsyncDatabase, session: ParticipantSession, step: int, loaded: TaskStimulus | None = None
) -> tuple[int, TaskStimulus | None]:
    """Return the first step from `step` whose stimulus still exists, and that stimulus."""
    while (task_index := session.script[step].task_index) is not None:
        task = session.turns[task_index][1]
        if loaded and loaded.task == task:
            return step, loaded
        if row := await db.fetch_first(_STIMULUS_BY_TASK, study=session.study, task=task):
            return step, TaskStimulus(task, row[0], row[1], orjson.loads(row[2]))
        step += 1
    return step, None


async def _advance_step(
    db: AsyncDatabase,
    session: ParticipantSession,
    step: int,
    replies: dict[str, Any],
    rows: RowsByTable,
) -> ParticipantSession | None:
    """Commit the move to `step`. Return None if a concurrent request advanced the session."""
    shown_at = get_timestamp() + session.script[step].delay
    parameters = {
        "participant_id": session.participant_id,
        "expected_step": session.step,
        "step": step,
        "shown_at": shown_at,
        "replies": replies,
        "failed_count": sum(
            row["questionnaire"] == "attention" and not row["value"]
            for row in rows.get("answer", [])
        ),
        "finished_at": get_utc_now() if session.script[step].kind == "done" else None,
    }

    def write_rows(transaction: DatabaseSession) -> bool:
        connection = transaction.connection()
        if not connection.execute(_ADVANCE_STEP, parameters).rowcount:
            return False
        for table, values in rows.items():
            connection.execute(_INSERTS[table], values)
        return True

    is_updated = await db.write(write_rows)
    return replace(session, step=step, shown_at=shown_at, replies=replies) if is_updated else None


def _render_content(
    session: ParticipantSession, index: int, stimulus: TaskStimulus | None
) -> StepPayload:
    step = session.script[index]
    if step.task_index is None or stimulus is None:
        return steps.render_page(session.design, step)
    condition = session.design.conditions[session.turns[step.task_index][0]]
    return steps.render_task(session.design, step, condition, stimulus)


def _render_step(session: ParticipantSession, stimulus: TaskStimulus | None) -> StepPayload:
    step = session.script[session.step]
    position: StepPayload = {"step": session.step, "steps": len(session.script) - 1}
    if step.task_index is not None:
        position |= {"task": step.task_index + 1, "tasks": len(session.turns)}
    if step.delay and (wait := session.shown_at - get_timestamp()) > 0:
        return position | steps.WAIT_PAYLOAD | {"wait_seconds": round(wait + 0.001, 3)}
    payload = position | _render_content(session, session.step, stimulus)
    if step.kind == "advised" and (key := _find_unaided_key(session)) and session.may_read(key):
        payload["your_answer"] = session.replies[key][0]
    elif step.kind == "done":
        payload["completion_code"] = session.design.completion_code or session.completion_code
        payload["redirect"] = session.design.completion_url
    return payload


def _find_unaided_key(session: ParticipantSession) -> str | None:
    """Return the key in `replies` of the current task's unaided answer, if any."""
    task_index, index = session.script[session.step].task_index, session.step - 1
    while session.script[index].task_index == task_index:
        if session.script[index].kind == "unaided":
            return str(index)
        index -= 1
    return None


def _build_log_rows(
    session: ParticipantSession, stimulus: TaskStimulus | None, answer: ValidatedAnswer
) -> RowsByTable:
    """Return the rows that `answer` adds to the analysis tables."""
    design, step = session.design, session.script[session.step]
    key = {"study": session.study, "participant": session.label}
    ratings = answer.ratings or []

    def build_check_rows(item: str, expected: str) -> RowsByTable:
        result = {"value": float(answer.answer == expected), "text": answer.answer}
        return {"answer": [key | {"questionnaire": "attention", "item": item} | result]}

    if step.kind == "attention":
        check = design.attention_checks[step.detail]
        return build_check_rows(f"check_{step.detail + 1}", check.answer)
    if step.kind == "questionnaire":
        form = design.questionnaires[step.detail]
        return {
            "answer": [
                key
                | {"questionnaire": form.name, "item": item.id, "text": form.scale[rating - 1]}
                | {"value": len(form.scale) + 1 - rating if item.reverse else rating}
                for item, rating in zip(form.items, ratings, strict=True)
            ]
        }
    if step.task_index is None or stimulus is None:
        return {}
    if step.kind == "verification":
        return build_check_rows(f"verification_{step.task_index + 1}", stimulus.truth)
    condition = design.conditions[session.turns[step.task_index][0]]
    key |= {"condition": condition.name, "task": stimulus.task}
    if step.kind == "rating":
        rated = zip(stimulus.content["features"], ratings, strict=True)
        rows = [key | {"feature": feature["name"], "rating": rating} for feature, rating in rated]
        return {"rating": rows} if rows else {}
    if step.kind == "unaided" and condition.advice:
        return {}
    unaided = _find_unaided_key(session)
    decision = {
        "level": step.detail,
        "initial": session.replies[unaided][0] if unaided else None,
        "advice": stimulus.advice,
        "final": answer.answer,
        "truth": stimulus.truth,
        "trust": answer.trust,
        "seconds": round(max(get_timestamp() - session.shown_at, 0), 3),
    }
    if not condition.advice:
        decision |= {"level": None, "initial": answer.answer, "advice": None}
    return {"decision": [key | decision]}
