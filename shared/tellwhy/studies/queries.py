"""Queries on studies, stimuli and participants."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Select, case, func, select

from tellwhy.access.principal import Principal, build_not_found_error
from tellwhy.core.database.session import DatabaseSession
from tellwhy.datasets.orm import Dataset
from tellwhy.datasets.profile import Profile
from tellwhy.studies.design.assignment import PoolEntry
from tellwhy.studies.orm import Participant, Stimulus, Study
from tellwhy.studies.schemas import ParticipantRow, StudySummary


def get_study(db: DatabaseSession, name: str, caller: Principal) -> Study:
    study = db.get(Study, name)
    if study is None or caller.dataset not in (None, study.dataset):
        raise build_not_found_error(f"study {name!r}")
    return study


def select_studies(dataset: str | None) -> Select[*tuple[Any, ...]]:
    statement = select(*(getattr(Study, name) for name in StudySummary.model_fields))
    statement = statement.order_by(Study.created_at.desc(), Study.name)
    return statement.where(Study.dataset == dataset) if dataset else statement


def get_profiles(db: DatabaseSession, datasets: Sequence[str]) -> dict[str, Profile]:
    profiles = {}
    for name in datasets:
        if (dataset := db.get(Dataset, name)) is None:
            raise build_not_found_error(f"dataset {name!r}")
        profiles[name] = Profile.model_validate(dataset.profile)
    return profiles


def get_stimulus(db: DatabaseSession, study: str, stimulus_id: int) -> Stimulus:
    stimulus = db.get(Stimulus, stimulus_id)
    if stimulus is None or stimulus.study != study:
        raise build_not_found_error(f"stimulus {stimulus_id}")
    return stimulus


def select_stimuli(study: str) -> Select[Stimulus]:
    return select(Stimulus).filter_by(study=study).order_by(Stimulus.id)


def list_stimuli(db: DatabaseSession, study: str) -> Sequence[Stimulus]:
    return db.scalars(select_stimuli(study)).all()


def find_next_stimulus(db: DatabaseSession, stimulus: Stimulus) -> Stimulus | None:
    return db.scalar(select_stimuli(stimulus.study).where(Stimulus.id > stimulus.id).limit(1))


def load_pool(db: DatabaseSession, study: str) -> list[PoolEntry]:
    columns = select(Stimulus.task, Stimulus.source, Stimulus.feature_set, Stimulus.student)
    rows = db.execute(columns.add_columns(Stimulus.advice, Stimulus.truth).filter_by(study=study))
    return [
        PoolEntry(task, source, feature_set, advice not in (None, truth), student or task)
        for task, source, feature_set, student, advice, truth in rows
    ]


def select_participants(study: str) -> Select[*tuple[Any, ...]]:
    columns = [getattr(Participant, name) for name in list(ParticipantRow.model_fields)[1:]]
    statement = select(Participant.label.label("participant"), *columns)
    return statement.filter_by(study=study).order_by(Participant.id)


def get_participant_ids(db: DatabaseSession, study: str, identifier: str) -> Sequence[int]:
    """Return the ids whose label, or else whose external id, is `identifier`."""
    for column in (Participant.label, Participant.external_id):
        statement = select(Participant.id).filter_by(study=study).where(column == identifier)
        if ids := db.scalars(statement).all():
            return ids
    raise build_not_found_error("such participant")


def count_participants(db: DatabaseSession, study: str) -> Sequence[Any]:
    cohort = case((Participant.simulated, "simulated"), (Participant.pilot, "pilot"), else_="real")
    counts = select(
        cohort.label("cohort"),
        func.count().label("joined"),
        func.count(Participant.finished_at).label("finished"),
        func.count().filter(Participant.withdrawn).label("withdrawn"),
    ).where(Participant.study == study)
    flags = (Participant.simulated, Participant.pilot)
    return db.execute(counts.group_by(*flags).order_by(*flags)).all()
