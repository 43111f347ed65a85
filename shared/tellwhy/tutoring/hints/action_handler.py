"""Record one action and return the hint decision, on the low-latency path.

A learner's state is one row, updated with optimistic concurrency control on its action count, so
any number of processes can serve the same learner.
"""

import asyncio
from collections.abc import Callable
from typing import Any

import orjson
from sqlalchemy import Select, Text, bindparam, cast, desc, insert, select, update

from tellwhy.access import tombstones
from tellwhy.access.principal import Principal, build_not_found_error
from tellwhy.core.context import AppContext
from tellwhy.core.database.async_access import AsyncDatabase, PreparedQuery
from tellwhy.core.database.session import DatabaseSession
from tellwhy.core.errors import ConflictError
from tellwhy.core.storage import generate_id
from tellwhy.tutoring import queries
from tellwhy.tutoring.hints.policy import HintPolicy, PolicyStep
from tellwhy.tutoring.hints.summaries import ActionSummary, TimedAction
from tellwhy.tutoring.orm import GivenHint, Tutor, TutorAction, TutorLearner
from tellwhy.tutoring.schemas import (
    EPOCH,
    MILLISECOND,
    DiscoveryFindings,
    LearnerAction,
    OfferedHint,
    Pacing,
    TutorHint,
)

ActionResponse = dict[str, Any]
MAX_CACHED_POLICIES = 256

_IS_LEARNER = (TutorLearner.tutor == Tutor.name) & (TutorLearner.student == bindparam("student"))
_IS_ACTION = (TutorAction.learner == TutorLearner.id) & (TutorAction.id == bindparam("action"))
_SELECT_STATE = PreparedQuery(
    select(Tutor.revision, Tutor.dataset, TutorLearner.id, TutorLearner.actions)
    .add_columns(TutorLearner.active_ms, cast(TutorLearner.state, Text), TutorAction.number)
    .add_columns(TutorAction.activity, TutorAction.time_ms, TutorAction.classification)
    .select_from(Tutor)
    .outerjoin(TutorLearner, _IS_LEARNER)
    .outerjoin(TutorAction, _IS_ACTION)
    .where(Tutor.name == bindparam("tutor"))
)
_SELECT_TUTOR = PreparedQuery(
    select(cast(Tutor.findings, Text), cast(Tutor.hints, Text), cast(Tutor.pacing, Text)).where(
        Tutor.name == bindparam("tutor"), Tutor.revision == bindparam("revision")
    )
)
_SELECT_HINT = PreparedQuery(
    select(GivenHint.id, GivenHint.level, GivenHint.text, cast(GivenHint.highlight, Text)).where(
        GivenHint.learner == bindparam("learner"), GivenHint.action == bindparam("number")
    )
)
_SELECT_ACTION: Select[Any, Any] = (
    select(TutorAction.time_ms, TutorAction.activity)
    .where(TutorAction.learner == bindparam("learner"))
    .limit(1)
)
_IS_LATER = TutorAction.time_ms > bindparam("time")
_ORDER = TutorAction.time_ms, TutorAction.number
_SELECT_NEXT = PreparedQuery(_SELECT_ACTION.where(_IS_LATER).order_by(*_ORDER))
_SELECT_PREVIOUS = PreparedQuery(_SELECT_ACTION.where(~_IS_LATER).order_by(*map(desc, _ORDER)))
_UPDATE_LEARNER = update(TutorLearner).where(
    TutorLearner.id == bindparam("learner_id"), TutorLearner.actions == bindparam("previous_count")
)
_UPDATE_HINT = update(GivenHint).where(
    GivenHint.learner == bindparam("learner_id"), GivenHint.action == bindparam("hint_action")
)
_INSERT_ACTION, _INSERT_HINT = insert(TutorAction), insert(GivenHint)
_INITIAL_STATE = '{"last": null, "tallies": {}, "history": {}}'

_policy_cache: dict[str, HintPolicy] = {}


async def handle_action(
    context: AppContext,
    async_db: AsyncDatabase,
    caller: Principal,
    tutor: str,
    student: str,
    action: LearnerAction,
) -> ActionResponse:
    """Record `action` durably and idempotently: a retry returns the original response."""
    time = (action.time - EPOCH) // MILLISECOND
    while True:
        row = await async_db.fetch_first(
            _SELECT_STATE, tutor=tutor, student=student, action=action.id
        )
        if row is None or not caller.can_access(row[1]):
            raise build_not_found_error(f"tutor {tutor!r}")
        revision, dataset, learner, actions, active_ms, state, number, *stored_action = row
        if caller.courses is not None:
            await asyncio.to_thread(_check_enrolled, context, caller, dataset, student)
        if number is not None:
            received = [action.activity, time]
            return await _replay_response(async_db, learner, number, stored_action, received)
        policy = _policy_cache.get(revision) or await _load_policy(async_db, tutor, revision)
        if policy is None:
            continue

        state = orjson.loads(state or _INITIAL_STATE)
        summary = ActionSummary(actions or 0, active_ms or 0, state["last"], state["tallies"])
        activity = policy.resolve_activity(action.activity)
        await _add_action(async_db, policy, learner, summary, (time, activity))
        step = policy.advance(summary, state["history"])
        state["last"] = summary.last
        learner_key = {"learner": learner or generate_id(), "dataset": dataset, "student": student}
        action_row = {"id": action.id, "activity": action.activity, "time_ms": time}
        transaction = _build_transaction(tutor, learner_key, action_row, summary, state, step)
        if response := await async_db.write(transaction):
            return response


def _check_enrolled(context: AppContext, caller: Principal, dataset: str, student: str) -> None:
    with context.begin_transaction() as db:
        queries.check_student(db, caller, dataset, student)


async def _load_policy(async_db: AsyncDatabase, tutor: str, revision: str) -> HintPolicy | None:
    """Load and cache the policy of `revision`, or return None if that revision is stale."""
    if (row := await async_db.fetch_first(_SELECT_TUTOR, tutor=tutor, revision=revision)) is None:
        return None
    findings, hints, pacing = map(orjson.loads, row)
    if len(_policy_cache) >= MAX_CACHED_POLICIES:
        del _policy_cache[next(iter(_policy_cache))]
    hints = [TutorHint(**hint) for hint in hints]
    policy = HintPolicy(DiscoveryFindings(**findings), hints, Pacing(**pacing))
    return _policy_cache.setdefault(revision, policy)


async def _add_action(
    async_db: AsyncDatabase,
    policy: HintPolicy,
    learner: str,
    summary: ActionSummary,
    action: TimedAction,
) -> None:
    if not summary.is_late(action):
        return summary.append(action)
    rows = [
        await async_db.fetch_first(query, learner=learner, time=action[0])
        for query in (_SELECT_PREVIOUS, _SELECT_NEXT)
    ]
    before, after = ((row[0], policy.resolve_activity(row[1])) if row else None for row in rows)
    return summary.insert(action, before, after)


async def _replay_response(
    async_db: AsyncDatabase,
    learner: str,
    number: int,
    stored_action: list[Any],
    received: list[Any],
) -> ActionResponse:
    *stored, classification = stored_action
    if stored != received:
        raise ConflictError("This `id` belongs to a different action. Use a unique `id`.")
    row = await async_db.fetch_first(_SELECT_HINT, learner=learner, number=number)
    hint = _build_offer(row[0], row[1], row[2], orjson.loads(row[3])) if row else None
    return {"classification": classification, "hint": hint}


def _build_offer(id: str, level: int, text: str, highlight: list[str]) -> OfferedHint:
    hint = OfferedHint(id=id, level=level, text=text)
    if level == 2:
        hint["highlight"] = highlight
    return hint


def _build_transaction(
    tutor: str,
    learner_key: dict[str, str],
    action: dict[str, Any],
    summary: ActionSummary,
    state: dict[str, Any],
    step: PolicyStep,
) -> Callable[[DatabaseSession], ActionResponse | None]:
    """Return a function that stores `step`. It returns the response, or None on a conflict."""
    learner, number = learner_key["learner"], summary.actions
    progress = {"actions": number, "active_ms": summary.active_ms, "state": state}
    progress |= {"classification": step.group}
    offered: dict[str, Any] = {}
    if step.hint:
        text = step.hint.level_1 if step.level == 1 else step.hint.level_2
        highlight = step.hint.highlight if step.level == 2 else []
        offered = {"id": generate_id(), "level": step.level, "text": text, "highlight": highlight}

    def save_step(db: DatabaseSession) -> ActionResponse | None:
        connection = db.connection()
        if number == 1:
            if _is_erased(db, learner_key["dataset"], learner_key["student"]):
                return {"classification": None, "hint": None}
            if not _insert_learner(db, tutor, learner_key, progress):
                return None
        else:
            condition = {"learner_id": learner, "previous_count": number - 1}
            if not connection.execute(_UPDATE_LEARNER, progress | condition).rowcount:
                return None
        action_values = action | {"number": number, "classification": step.group}
        connection.execute(_INSERT_ACTION, learner_key | action_values)
        for hint_action, followed in step.judged.items():
            condition = {"learner_id": learner, "hint_action": hint_action}
            connection.execute(_UPDATE_HINT, condition | {"followed": followed})
        if step.hint:
            hint_values = offered | {"hint": step.hint.hint, "evidence": step.evidence}
            timing = {"action": number, "active_ms": summary.active_ms}
            connection.execute(_INSERT_HINT, learner_key | hint_values | timing)
        return {"classification": step.group, "hint": _build_offer(**offered) if offered else None}

    return save_step


def _is_erased(db: DatabaseSession, dataset: str, student: str) -> bool:
    if not tombstones.find_erased_ids(db, dataset, [student]):
        return False
    from tellwhy.datasets.store import student_lookup, views

    dataset_view = views.open_dataset_view(db, dataset, courses=[], live=False)
    return bool(student_lookup.find_erased(db, dataset_view, [student]))


def _insert_learner(
    db: DatabaseSession, tutor: str, learner_key: dict[str, str], progress: dict[str, Any]
) -> bool:
    tutor_query = select(Tutor.name).filter_by(name=tutor, dataset=learner_key["dataset"])
    if db.scalar(tutor_query.with_for_update(read=True)) is None:
        return False
    values = learner_key | progress | {"tutor": tutor}
    values["id"] = values.pop("learner")
    statement = db.build_insert(TutorLearner).on_conflict_do_nothing().returning(TutorLearner.id)
    return db.connection().scalar(statement, values) is not None
