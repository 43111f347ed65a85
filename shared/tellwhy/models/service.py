"""Look up models, read their cards, and submit trainings."""

from tellwhy.access.principal import build_not_found_error
from tellwhy.core.database.session import DatabaseSession
from tellwhy.core.errors import ConflictError
from tellwhy.core.storage import create_storage_prefix
from tellwhy.datasets.orm import Dataset
from tellwhy.datasets.profile import Profile
from tellwhy.features import descriptions
from tellwhy.jobs import queue
from tellwhy.jobs.orm import JobRow
from tellwhy.models.card import ModelCard
from tellwhy.models.job_types import TRAIN_MODEL
from tellwhy.models.orm import Model
from tellwhy.models.recipe import TrainingRequest


def get_model(db: DatabaseSession, name: str) -> Model:
    if model := db.get(Model, name):
        return model
    raise build_not_found_error(f"model {name!r}")


def get_card(db: DatabaseSession, model: Model) -> ModelCard:
    """Return the stored card, with its features described by the dataset's current profile."""
    card = ModelCard.model_validate(model.card)
    profile = Profile.model_validate(db.get_one(Dataset, model.dataset).profile)
    features = descriptions.reword_features(card.features, profile)
    return card.model_copy(update={"features": features})


def delete_model(db: DatabaseSession, model: Model) -> None:
    db.delete_with_files(model)


def submit_training(db: DatabaseSession, training: TrainingRequest) -> JobRow:
    """Queue `training`. An identical request returns the job that is already queued or running."""
    if db.get(Model, training.name):
        raise ConflictError(
            f"A model named {training.name!r} exists. Delete it, or use another name."
        )
    prefix = create_storage_prefix(db.get_one(Dataset, training.dataset).storage_prefix)
    job = queue.submit_job(
        db,
        TRAIN_MODEL,
        training.dataset,
        training,
        storage_prefix=prefix,
        deduplication_key=training.name,
    )
    if TrainingRequest.model_validate(job.arguments) != training:
        raise ConflictError(
            f"Another model named {training.name!r} is being trained. "
            f"Cancel job {job.id}, or use another name."
        )
    return job
