"""Admission and withdrawal of participants."""

import re
from hmac import compare_digest
from typing import Any

from sqlalchemy import delete, select, update

from tellwhy.access.keys import generate_secret, hash_secret
from tellwhy.core.clock import get_timestamp
from tellwhy.core.database.session import DatabaseSession
from tellwhy.core.errors import ConflictError, InvalidInputError, NotFoundError
from tellwhy.decisions.orm import delete_participant_answers
from tellwhy.studies import queries, service
from tellwhy.studies.design import assignment
from tellwhy.studies.design.design import Design
from tellwhy.studies.orm import Participant, ParticipantToken, Stimulus, Study

PLACEHOLDER_PATTERN = re.compile(r"\{\{|\$\{|%7B|PROLIFIC_PID", re.IGNORECASE)


def join_study(db: DatabaseSession, name: str, code: str, external_id: str) -> str:
    """Return a token for the session of `external_id`, which is resumed if it exists."""
    study = db.get(Study, name)
    provided = code.strip().upper().encode()
    pilot = study is not None and compare_digest(provided, study.pilot_code.encode())
    if not (
        pilot or (study and study.opened_at and compare_digest(provided, study.join_code.encode()))
    ):
        raise NotFoundError("No open study has this link. Check that you copied all of it.")
    if PLACEHOLDER_PATTERN.search(external_id):
        raise InvalidInputError(
            "The link holds a placeholder where your id should be, so you could not be told from "
            "others or paid. Open the study from your Prolific page, which fills the id in."
        )

    study = service.lock_study(db, name)
    identity = hash_secret(f"{study.join_code}:{pilot}:{external_id}")
    participant = db.scalar(
        select(Participant).where(Participant.study == name, Participant.identity == identity)
    )
    if participant is None:
        service.require_runnable(study)
        if pilot and study.state == "draft":
            service.require_public_datasets(db, study)
        [participant] = _create_participants(db, study, 1, pilot=pilot, simulated=False)
        participant.identity, participant.external_id = identity, external_id
        db.flush()
        return _issue_token(db, participant, original=True)
    if participant.withdrawn:
        raise ConflictError("You have withdrawn from this study, and cannot take part again.")
    return _issue_token(db, participant, original=False)


def create_simulated_participants(
    db: DatabaseSession, name: str, count: int
) -> list[dict[str, Any]]:
    """Create `count` simulated participants; return their tokens and their tasks' truths."""
    study = service.lock_study(db, name)
    service.require_runnable(study)
    conditions = study.parsed_design.conditions
    stimuli = db.execute(select(Stimulus.task, Stimulus.truth).where(Stimulus.study == name))
    truths = {task: truth for task, truth in stimuli}  # noqa: C416 (a result has keys)
    participants = _create_participants(db, study, count, pilot=False, simulated=True)
    db.flush()
    return [
        {
            "participant": participant.label,
            "place": participant.place,
            "token": _issue_token(db, participant, original=True),
            "tasks": [
                {"task": task, "condition": conditions[index].name, "truth": truths.get(task)}
                for index, task in participant.turns
            ],
        }
        for participant in participants
    ]


def _create_participants(
    db: DatabaseSession, study: Study, count: int, **cohort: bool
) -> list[Participant]:
    """Allocate `count` slots. Each cohort has its own sequence of slots."""
    design, pool = study.parsed_design, queries.load_pool(db, study.name)
    occupied_slots = _list_occupied_slots(db, study.name, design, cohort)
    capacity = design.max_participants or float("inf")
    if not any(cohort.values()) and len(occupied_slots) >= capacity:
        raise ConflictError("This study is full. A place may come free if someone drops out.")
    participants = []
    for _ in range(count):
        occupied_slots.append(slot := assignment.find_free_slot(design, occupied_slots))
        tasks = assignment.assign_tasks(design, pool, slot)
        if not tasks:
            raise ConflictError("This study's tasks have been withdrawn. Tell the researcher.")
        study.joined += 1
        label = f"p{study.joined:04}"
        group = design.conditions[tasks[0].condition].name
        participants.append(
            Participant(
                study=study.name,
                label=label,
                identity=label,
                place=slot,
                condition=group if design.assignment == "between" else None,
                turns=[list(task) for task in tasks],
                shown_at=get_timestamp(),
                **cohort,
            )
        )
    db.add_all(participants)
    return participants


def _list_occupied_slots(
    db: DatabaseSession, study: str, design: Design, cohort: dict[str, bool]
) -> list[int]:
    """Return the slots of participants who finished or were active within `abandon_minutes`."""
    is_active = Participant.shown_at > get_timestamp() - 60 * design.abandon_minutes
    slots = select(Participant.place).filter_by(study=study, withdrawn=False, **cohort)
    return list(db.scalars(slots.where(Participant.finished_at.is_not(None) | is_active)))


def _issue_token(db: DatabaseSession, participant: Participant, original: bool) -> str:
    secret = generate_secret()
    digest = hash_secret(secret)
    db.add(ParticipantToken(digest=digest, participant=participant.id, original=original))
    return secret


def withdraw_participant(db: DatabaseSession, participant_id: int) -> None:
    """Erase the answers and external id, and free the slot. The withdrawal stays recorded."""
    # Update the row first, so that a concurrent answer is either erased here or rejected.
    erased = db.execute(
        update(Participant)
        .where(Participant.id == participant_id)
        .values(withdrawn=True, external_id=None, replies={}, turns=[], step=-1, failed_checks=0)
        .values(finished_at=None)
        .returning(Participant.study, Participant.label)
    )
    for study, label in erased.all():
        delete_participant_answers(db, study, label)
    db.execute(delete(ParticipantToken).where(ParticipantToken.participant == participant_id))
