"""Runs the training pipeline as a job, on a pinned version of a dataset, and stores the model."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import polars as pl
from pydantic import BaseModel

from tellwhy.core.database.session import DatabaseSession
from tellwhy.core.errors import InvalidInputError
from tellwhy.core.storage import create_storage_prefix, generate_id
from tellwhy.datasets.orm import Dataset
from tellwhy.datasets.profile import Profile
from tellwhy.datasets.snapshot import Snapshot
from tellwhy.datasets.store import views
from tellwhy.datasets.store.manifest import DatasetVersion
from tellwhy.features.definition import Feature
from tellwhy.jobs.progress import Progress
from tellwhy.jobs.runner import RunningJob
from tellwhy.models.artifacts import write_model_files
from tellwhy.models.card import InputProfile, ModelSummary
from tellwhy.models.compatibility import combine_inputs
from tellwhy.models.job_types import COMPUTE_FEATURE_BATCH, FeatureBatchArguments
from tellwhy.models.matrices import KEY
from tellwhy.models.orm import Model
from tellwhy.models.recipe import Recipe, TrainingRequest
from tellwhy.models.trained import LOW_SCORE_QUANTILE
from tellwhy.models.training.feature_source import LocalFeatureSource
from tellwhy.models.training.pipeline import TrainingResult, train_model
from tellwhy.models.training.starter_pipeline import build_starter
from tellwhy.models.training.targets import resolve_target

MAX_DAYS_WITHOUT_EVENTS = 7


def run_training(job: RunningJob, request: TrainingRequest, progress: Progress) -> Model:
    """Train a model, and add it to the job's transaction."""
    dataset_view = views.open_dataset_view(job.db, request.dataset)
    recipe, enrolments = resolve_recipe(request, dataset_view)
    prefix = create_storage_prefix(job.db.get_one(Dataset, recipe.dataset).storage_prefix)
    source = DistributedFeatureSource(job, dataset_view, recipe, job.storage_prefix or prefix)
    run_pipeline = build_starter if recipe.algorithm == "starter" else train_model
    result = run_pipeline(request.name, recipe, enrolments, source, progress)
    progress.report_stage("Saving", 0.98)
    return save_model(job.db, prefix, result)


def resolve_recipe(
    request: TrainingRequest, dataset_view: views.DatasetView
) -> tuple[Recipe, pl.DataFrame]:
    """Return the recipe with `train_courses` and `target` set, and its courses' enrolments."""
    finished, test_courses = dataset_view.list_finished_courses(), request.test_courses or []
    if unfinished := sorted({*(request.train_courses or []), *test_courses} - set(finished)):
        dataset_view.summarise_course(unfinished[0])  # raises if the course does not exist
        raise InvalidInputError(
            f"{unfinished[0]} has not finished, so its only known outcomes are withdrawals. Remove "
            "it from the request, or import all its outcomes, or its start date and length."
        )
    courses = request.train_courses or filter_active_courses(
        dataset_view, sorted(set(finished) - set(test_courses)), request.as_of_day
    )
    is_starter = request.algorithm == "starter"
    if not (courses or is_starter):
        raise InvalidInputError(
            "There is no finished course to train on. A course has finished when it is past its "
            "end, or when every outcome is known. Import one with its outcomes, or set `algorithm` "
            "to `starter`."
        )
    all_courses = sorted({*courses, *test_courses})
    # Snapshots omit the students who may own unmatched rows, so they have no features.
    unlinked = dataset_view.find_unlinked_enrolments(all_courses, request.as_of_day)
    enrolments = dataset_view.read_enrolments(all_courses)
    enrolments = enrolments.join(unlinked, KEY, "anti", maintain_order="left")
    training_rows = enrolments.filter(pl.col("course").is_in(courses or test_courses))
    target = resolve_target(training_rows, request.target, request.quantile)
    resolved: dict[str, Any] = {"train_courses": courses or None, "target": target}
    if is_starter and target == "score":
        resolved["quantile"] = request.quantile or LOW_SCORE_QUANTILE
    recipe = Recipe(**request.model_dump(exclude={"name"}) | resolved)
    if recipe.fairness and recipe.task == "regression":
        raise InvalidInputError(
            "`fairness` requires a pass or fail target, but `target` is `score`. "
            "Set `quantile` to split the score, or remove `fairness`."
        )
    return recipe, enrolments


def filter_active_courses(
    dataset_view: views.DatasetView, courses: Sequence[str], day: int
) -> list[str]:
    """Return the `courses` that were running and had recent events on `day`; all if none did.

    In a course that had ended, or whose log is missing, passing students look inactive too.
    """
    active_courses = [
        course.course
        for course in map(dataset_view.summarise_course, courses)
        if course.last_event_day is not None
        and course.last_event_day >= day - MAX_DAYS_WITHOUT_EVENTS
        and (course.length_days is None or course.length_days > day)
    ]
    return active_courses or list(courses)


def save_model(db: DatabaseSession, storage_prefix: str, result: TrainingResult) -> Model:
    card = result.card
    write_model_files(db.storage, storage_prefix, result.model, result.rows)
    return db.create_named(
        Model,
        **card.model_dump(include=set(ModelSummary.model_fields) - {"calibrated"}),
        marking_days=card.recipe.marking_days,
        recipe=card.recipe.model_dump(mode="json"),
        card=card.model_dump(mode="json"),
        storage_prefix=storage_prefix,
    )


class FeatureSpecification(BaseModel):
    """What every subjob computes, and from which dataset version. The field names are stored."""

    pin: DatasetVersion
    profile: Profile
    as_of_day: int
    marking_days: int
    attributes: list[str]
    features: list[Feature]


@dataclass(frozen=True)
class DistributedFeatureSource:
    """Computes features as one subjob for each batch of courses, which any worker can run."""

    job: RunningJob
    dataset_view: views.DatasetView
    recipe: Recipe
    temporary_prefix: str

    @property
    def profile(self) -> Profile:
        return self.dataset_view.profile

    def load_snapshots(self, courses: list[str]) -> list[Snapshot]:
        recipe = self.recipe
        return self.dataset_view.take_snapshots(
            courses, recipe.as_of_day, recipe.marking_days, recipe.attributes
        )

    def compute_matrix(
        self, courses: list[str], features: Sequence[Feature], progress: Progress
    ) -> tuple[pl.DataFrame, InputProfile]:
        storage, prefix = self.job.db.storage, f"{self.temporary_prefix}/{generate_id()}"
        specification = FeatureSpecification(
            pin=self.dataset_view.pin,
            profile=self.profile,
            as_of_day=self.recipe.as_of_day,
            marking_days=self.recipe.marking_days,
            attributes=self.recipe.attributes,
            features=list(features),
        )
        path = f"{prefix}/order.json"
        batches = [
            FeatureBatchArguments(courses=batch, order=path, output=f"{prefix}/{index}.parquet")
            for index, batch in enumerate(self.dataset_view.batch_courses(courses))
        ]
        storage.write(path, specification.model_dump_json().encode())
        try:
            stage = "Computing features"
            progress.report_stage(stage)
            results = self.job.run_subjobs(COMPUTE_FEATURE_BATCH, batches, stage, progress.end)
            matrix = storage.scan_table([batch.output for batch in batches]).collect()
        finally:
            storage.delete(prefix)
        return matrix, combine_inputs([InputProfile(**result) for result in results])


def run_feature_batch(job: RunningJob, batch: FeatureBatchArguments) -> dict[str, Any]:
    """Run one subjob of `DistributedFeatureSource.compute_matrix`."""
    specification = FeatureSpecification.model_validate_json(job.db.storage.read(batch.order))
    load_snapshots = partial(
        views.open_dataset_view(job.db, specification.pin, batch.courses).take_snapshots,
        as_of_day=specification.as_of_day,
        marking_days=specification.marking_days,
        attributes=specification.attributes,
        profile=specification.profile,
    )
    source = LocalFeatureSource(specification.profile, load_snapshots)
    matrix, inputs = source.compute_matrix(
        batch.courses, specification.features, Progress(job.report_progress)
    )
    job.db.storage.write_table(batch.output, matrix.cast({pl.Float64: pl.Float32}))
    return inputs.model_dump()
