"""The study lifecycle: create, update, clone, pilot, open and close."""

import secrets
from collections.abc import Sequence
from typing import Any

from pydantic import ValidationError
from sqlalchemy import delete, insert, update

from tellwhy.access.principal import Principal, build_not_found_error
from tellwhy.core.clock import get_utc_now
from tellwhy.core.database.session import DatabaseSession
from tellwhy.core.errors import ConflictError, InvalidInputError
from tellwhy.core.storage import generate_id
from tellwhy.decisions.orm import delete_participant_answers
from tellwhy.jobs import queue
from tellwhy.jobs.orm import JobRow
from tellwhy.studies import queries
from tellwhy.studies.design import assignment
from tellwhy.studies.design.design import (
    RECRUITMENT_SETTINGS,
    Design,
    apply_defaults,
    drop_completion_settings,
    hash_document,
)
from tellwhy.studies.job_types import BUILD_STUDY, StudyBuildArguments
from tellwhy.studies.orm import Participant, Stimulus, Study
from tellwhy.studies.schemas import (
    Invitation,
    StimulusPreview,
    StimulusRow,
    StudyDetail,
    StudySummary,
)
from tellwhy.studies.sessions import steps
from tellwhy.studies.stimuli.materials import StimulusDraft, StudyMaterials, build_custom_stimuli

StudySettings = dict[str, Any]
# Omits visually ambiguous characters.
CODE_ALPHABET = "ABCDEFGHJKMNPQRSTUVWXYZ23456789"


def lock_study(db: DatabaseSession, name: str) -> Study:
    """Lock the study's row until the transaction ends, and return its current state."""
    statement = update(Study).where(Study.name == name).values(joined=Study.joined).returning(Study)
    study = db.scalar(statement, execution_options={"populate_existing": True})
    if study is None:
        raise build_not_found_error(f"study {name!r}")
    return study


def resolve_design(db: DatabaseSession, settings: StudySettings) -> Design:
    design = _parse_design(settings)
    profiles = queries.get_profiles(db, design.datasets)
    return apply_defaults(design, {name: profile.clock for name, profile in profiles.items()})


def _parse_design(settings: StudySettings) -> Design:
    try:
        return Design.model_validate(settings)
    except ValidationError as error:
        first_error = error.errors()[0]
        location = ".".join(map(str, first_error["loc"])) or "design"
        raise InvalidInputError(f"{location}: {first_error['msg']}") from None


def submit_study(
    db: DatabaseSession,
    caller: Principal,
    name: str,
    settings: StudySettings,
    replaces: str | None = None,
) -> Study | JobRow:
    """Save a study or, if its tasks need models, submit the job that builds it.

    `replaces` is the revision of the draft to overwrite.
    """
    requested = _parse_design(settings)
    settings = requested.model_dump(mode="json", exclude_unset=True)
    if caller.dataset and not requested.datasets:
        settings = settings | {"datasets": [caller.dataset]}
    for dataset in requested.datasets:
        caller.check_access(f"dataset {dataset!r}", dataset)
    design = resolve_design(db, settings)
    if design.protocol == "external" or design.task_table:
        drafts = build_custom_stimuli(design) if design.task_table else []
        return save_study(db, name, settings, design, StudyMaterials(), drafts, replaces)
    if replaces is None and db.get(Study, name) is not None:
        raise ConflictError(f"A study named {name!r} exists. Delete it, or use another name.")
    arguments = StudyBuildArguments(name=name, settings=settings, replaces=replaces)
    digest = hash_document(arguments.model_dump())
    return queue.submit_job(
        db, BUILD_STUDY, design.datasets[0], arguments, deduplication_key=digest
    )


def update_study(
    db: DatabaseSession, caller: Principal, study: Study, changes: StudySettings
) -> Study | JobRow:
    if set(changes) <= RECRUITMENT_SETTINGS:
        study = lock_study(db, study.name)
        study.design = _parse_design(study.design | changes).model_dump(mode="json")
        study.settings = study.settings | {name: study.design[name] for name in changes}
        study.revision = generate_id()
        return study
    _require_draft(study)
    return submit_study(db, caller, study.name, study.settings | changes, study.revision)


def _require_draft(study: Study) -> None:
    if study.state != "draft":
        raise ConflictError(
            f"Study {study.name!r} has been opened, so its design is frozen. Clone it to make "
            f"changes. Only {', '.join(sorted(RECRUITMENT_SETTINGS))} can still be set."
        )


def save_study(
    db: DatabaseSession,
    name: str,
    settings: StudySettings,
    design: Design,
    materials: StudyMaterials,
    drafts: Sequence[StimulusDraft],
    replaces: str | None,
) -> Study:
    profiles = queries.get_profiles(db, design.datasets).values()
    values = {
        "dataset": design.datasets[0] if len(design.datasets) == 1 else None,
        "protocol": design.protocol,
        "state": "open" if design.protocol == "external" else "draft",
        "settings": settings,
        "design": design.model_dump(mode="json"),
        "revision": generate_id(),
        "materials": materials.model_dump(mode="json"),
        "synthetic": bool(materials.sets) and any(profile.synthetic for profile in profiles),
    }
    if replaces is None:
        lengths = {"join_code": 12, "pilot_code": 12, "completion_code": 8}
        codes = {column: _generate_code(length) for column, length in lengths.items()}
        study = db.create_named(Study, name, **values, **codes)
    else:
        study = _replace_draft(db, name, replaces, values)
    if drafts:
        db.execute(insert(Stimulus), [draft.model_dump() | {"study": name} for draft in drafts])
        assignment.validate_pool(design, queries.load_pool(db, name))
    return study


def _replace_draft(db: DatabaseSession, name: str, revision: str, values: dict[str, Any]) -> Study:
    """Overwrite a draft and delete its participants, whose answers are to the old design."""
    study = lock_study(db, name)
    _require_draft(study)
    if study.revision != revision:
        raise ConflictError(f"Study {name!r} was modified concurrently. Retry the change.")
    delete_participants(db, name)
    db.execute(delete(Stimulus).where(Stimulus.study == name))
    for column, value in values.items():
        setattr(study, column, value)
    return study


def delete_participants(db: DatabaseSession, study: str, **cohort: bool) -> None:
    """Delete the participants that match `cohort`, and their answers."""
    statement = delete(Participant).filter_by(study=study, **cohort).returning(Participant.label)
    for label in db.scalars(statement).all():
        delete_participant_answers(db, study, label)


def _generate_code(length: int) -> str:
    return "".join(secrets.choice(CODE_ALPHABET) for _ in range(length))


def require_runnable(study: Study) -> None:
    if study.protocol == "external":
        raise ConflictError("A study with protocol `external` has no tasks. Import its log.")
    if study.state == "closed":
        raise ConflictError("This study is closed, and takes no more answers.")


def require_public_datasets(db: DatabaseSession, study: Study) -> None:
    require_runnable(study)
    datasets = {feature_set["dataset"] for feature_set in study.materials["sets"]}
    for name, profile in queries.get_profiles(db, sorted(datasets)).items():
        if not profile.fit_to_show:
            raise ConflictError(
                f"Participants would see students of dataset {name!r}, which is not public. An "
                "admin can allow that by setting `fit_to_show` in the dataset's profile."
            )


def get_preregistration(db: DatabaseSession, study: Study) -> dict[str, Any]:
    """Return what opening freezes. It omits names, dates and codes, so that it is reproducible."""
    if study.registration:
        return study.registration
    contents = [
        [row.task, row.advice, row.truth]
        + [[feature["description"], feature["display"]] for feature in row.content["features"]]
        for row in queries.list_stimuli(db, study.name)
    ]
    sets = [
        [row["source"], row["dataset"], [feature["name"] for feature in row["features"]]]
        for row in study.materials["sets"]
    ]
    design = drop_completion_settings(study.design)
    return {"design": design, "feature_sets": sets, "stimuli_sha256": hash_document(contents)}


def open_study(db: DatabaseSession, name: str) -> Study:
    """Freeze the design and admit participants. Idempotent."""
    study = lock_study(db, name)
    require_runnable(study)
    if study.state == "draft":
        require_public_datasets(db, study)
        assignment.validate_pool(study.parsed_design, queries.load_pool(db, name))
        study.registration = get_preregistration(db, study)
        study.design_hash = hash_document(study.registration)
        study.state, study.opened_at = "open", get_utc_now()
    return study


def close_study(db: DatabaseSession, name: str) -> Study:
    study = lock_study(db, name)
    if study.state == "draft":
        raise ConflictError(f"Study {name!r} is a draft and cannot be closed. Delete it instead.")
    study.state, study.closed_at = "closed", study.closed_at or get_utc_now()
    return study


def build_invitation(study: Study, base_url: str, *, pilot: bool = False) -> Invitation:
    code = study.pilot_code if pilot else study.join_code
    link = f"{base_url}/take/{study.name}/{code}"
    return Invitation(
        join_code=code,
        link=link,
        prolific_link=link + "?PROLIFIC_PID={{%PROLIFIC_PID%}}",
        completion_code=study.design["completion_code"] or study.completion_code,
        design_hash=study.design_hash,
    )


def describe_study(db: DatabaseSession, study: Study, base_url: str) -> StudyDetail:
    invitation = build_invitation(study, base_url)
    return StudyDetail.model_validate(
        dict(StudySummary.model_validate(study))
        | {"design": study.design, "materials": study.materials}
        | {"turnout": queries.count_participants(db, study.name)}
        | {"join_code": study.opened_at and invitation.join_code}
        | {"link": study.opened_at and invitation.link}
        | {"completion_code": invitation.completion_code}
    )


def preview_stimulus(study: Study, stimulus: Stimulus) -> StimulusPreview:
    task = steps.TaskStimulus(stimulus.task, stimulus.advice, stimulus.truth, stimulus.content)
    fields = dict(StimulusRow.model_validate(stimulus))
    fields["conditions"] = steps.preview_task(study.parsed_design, stimulus.source, task)
    return StimulusPreview.model_validate(fields)


def delete_row(db: DatabaseSession, row: Study | Stimulus) -> None:
    db.delete(row)
