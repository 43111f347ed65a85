"""A model's files: its estimators as arrays, its features as JSON, and its rows as Parquet."""

from functools import lru_cache

import polars as pl
from pydantic import BaseModel

from tellwhy.core.errors import ConflictError
from tellwhy.core.storage import Storage
from tellwhy.features.definition import Feature
from tellwhy.models.card import InputProfile
from tellwhy.models.estimators.serialization import deserialize_models, serialize_models
from tellwhy.models.recipe import Task
from tellwhy.models.trained import TrainedModel, index_folds


class ModelMetadata(BaseModel):
    """The content of `model.json`. The field names are stored."""

    task: Task
    threshold: float
    features: list[Feature]
    importance: dict[str, float]
    inputs: InputProfile


def write_model_files(
    storage: Storage, prefix: str, model: TrainedModel, rows: pl.DataFrame
) -> None:
    metadata = ModelMetadata(
        task=model.task,
        threshold=model.threshold,
        features=model.features,
        importance=model.importance,
        inputs=model.inputs,
    )
    storage.write(f"{prefix}/model.json", metadata.model_dump_json().encode())
    storage.write(f"{prefix}/estimators.npz", serialize_models(model.fold_models))
    storage.write_table(f"{prefix}/rows.parquet", rows)


@lru_cache(maxsize=16)
def read_model_files(storage: Storage, prefix: str) -> TrainedModel:
    try:
        fold_models = deserialize_models(storage.read(f"{prefix}/estimators.npz"))
        metadata = ModelMetadata.model_validate_json(storage.read(f"{prefix}/model.json"))
    except (FileNotFoundError, ValueError) as error:
        raise ConflictError(
            f"The model files under {prefix!r} are missing, corrupt or in an unsupported format. "
            "Train it again from its recipe, with `tellwhy models retrain`."
        ) from error
    training_rows = storage.scan_table(f"{prefix}/rows.parquet").filter(pl.col("part") != "test")
    return TrainedModel(
        task=metadata.task,
        threshold=metadata.threshold,
        features=metadata.features,
        importance=metadata.importance,
        inputs=metadata.inputs,
        fold_models=fold_models,
        fold_by_enrolment=index_folds(training_rows.select("course", "student", "fold").collect()),
    )
