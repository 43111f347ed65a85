"""Runs the drift test and the outcome evaluation on one stored scoring."""

from dataclasses import dataclass
from math import ceil
from threading import Lock

import numpy as np
import polars as pl
from cachetools import LRUCache, cached
from sqlalchemy import select

from tellwhy.core.database.session import DatabaseSession
from tellwhy.core.errors import ConflictError
from tellwhy.core.privacy_limits import MIN_GROUP_SIZE
from tellwhy.datasets.profile import Profile
from tellwhy.datasets.store import views
from tellwhy.fairness.auditing.groups import join_attributes
from tellwhy.models.arrays import Floats
from tellwhy.models.orm import Model
from tellwhy.models.queries import scan_model_rows
from tellwhy.models.training.targets import build_labels
from tellwhy.monitoring import drift, inputs, outcomes
from tellwhy.monitoring.schemas import DriftedFeature, DriftResult, OutcomeResult
from tellwhy.predictions.explanations import sentences
from tellwhy.predictions.explanations.scoring_metadata import ScoringMetadata
from tellwhy.predictions.orm import Prediction, Scoring

MAX_LISTED_FEATURES = 20
MAX_REFERENCE_COURSES = 100
SHIFT_TEMPLATES = {
    "missing": "not known for {value:.0%} of the class, against {training:.0%} in training",
    "ties": "the same for about {value:.0%} of the class, against {training:.0%} in training",
}


@dataclass(frozen=True)
class ModelReference:
    """The columns of `distribution` are the features at `feature_indexes`, then `windows`."""

    distribution: drift.DriftReference
    feature_indexes: list[int]
    windows: list[tuple[str, int]]


def is_starter(model: Model) -> bool:
    return model.recipe["algorithm"] == "starter"


def check_drift(
    db: DatabaseSession, model: Model, scoring_id: str, course: str, view: views.DatasetView
) -> DriftResult:
    if is_starter(model):
        return DriftResult(drift_note="A starter model has no training rows to compare with.")
    legend = db.scalar(select(Scoring.legend).where(Scoring.id == scoring_id))
    statement = select(Prediction.student, Prediction.feature_values).filter_by(scoring=scoring_id)
    packed_rows = dict(db.execute(statement).all())
    if legend is None or len(packed_rows) < MIN_GROUP_SIZE:
        return DriftResult(drift_note=f"The class has fewer than {MIN_GROUP_SIZE} students.")
    if course not in view.course_rows:
        return DriftResult(drift_note="The course was removed.")
    features = ScoringMetadata(**legend).features
    reference = _load_reference(db, model, tuple(f.name for f in features), view.profile)
    if reference is None:
        return DriftResult(drift_note="The model's training rows are missing or erased.")
    values = np.frombuffer(b"".join(packed_rows.values()), "<f4").reshape(len(packed_rows), -1)
    clicks = _count_clicks(view, model, course, list(packed_rows), reference.windows)
    score, shifts = drift.detect_shifts(
        reference.distribution, np.hstack([values[:, reference.feature_indexes], clicks])
    )
    labels = [
        (feature.name, sentences.to_third_person(feature.description), feature.unit)
        for feature in map(features.__getitem__, reference.feature_indexes)
    ] + [
        (f"clicks_on__{name}__last_{days}", f"Clicks on “{name}” in the last {days} days", "")
        for name, days in reference.windows
    ]
    return DriftResult(
        drift_score=score,
        drifted_feature_count=len(shifts),
        drifted_features=[
            _describe_shift(shift, *labels[shift.feature_index])
            for shift in shifts[:MAX_LISTED_FEATURES]
        ],
    )


def _count_clicks(
    view: views.DatasetView,
    model: Model,
    course: str,
    students: list[str],
    windows: list[tuple[str, int]],
) -> Floats:
    events = view.scan("events", [course])
    return inputs.count_recent_clicks(events, students, windows, model.as_of_day, view.profile)


@cached(
    LRUCache(32),
    key=lambda _db, model, names, profile: (model.storage_prefix, names, repr(profile.activities)),
    lock=Lock(),
)
def _load_reference(
    db: DatabaseSession, model: Model, names: tuple[str, ...], profile: Profile
) -> ModelReference | None:
    """Summarise the training rows' features among `names`, from evenly spaced courses."""
    try:
        rows = scan_model_rows(db.storage, model).filter(pl.col("part") != "test")
        schema = rows.collect_schema()
    except FileNotFoundError:
        return None
    indexes = [
        index
        for index, name in enumerate(names)
        if name in schema and inputs.is_testable_feature(name)
    ]
    table = rows.select("course", "student", *(names[index] for index in indexes)).collect()
    if table.height < MIN_GROUP_SIZE:
        return None
    parts = sorted(table.partition_by("course"), key=lambda part: part["course"][0])
    parts = parts[:: ceil(len(parts) / MAX_REFERENCE_COURSES)]
    view = views.open_dataset_view(db, model.dataset, [part["course"][0] for part in parts])
    # Clicks are counted from the log, which a removed training course no longer has.
    has_logs = len(view.list_course_ids()) == len(parts)
    windows = inputs.list_activity_windows(model.card["inputs"]["activities"] if has_logs else [])
    if not indexes and not windows:
        return None
    courses = [
        np.column_stack(
            [
                *(part[names[index]].cast(pl.Float32).to_numpy() for index in indexes),
                _count_clicks(view, model, part["course"][0], part["student"].to_list(), windows),
            ]
        )
        for part in parts
    ]
    return ModelReference(drift.fit_reference(courses), indexes, windows)


def _describe_shift(
    shift: drift.FeatureShift, name: str, description: str, unit: str
) -> DriftedFeature:
    if shift.statistic == "level":
        unit = "" if unit == "yes or no" else sentences.drop_repeated_unit(description, unit)
        mean, training_mean = (
            sentences.format_quantity(value, unit) for value in (shift.value, shift.training_value)
        )
        direction = "higher" if shift.z > 0 else "lower"
        comparison = f"{direction} than in training (mean {mean}, against {training_mean})"
    else:
        template = SHIFT_TEMPLATES[shift.statistic]
        comparison = template.format(value=shift.value, training=shift.training_value)
    return DriftedFeature(
        name=name,
        description=description,
        statistic=shift.statistic,
        z=shift.z,
        value=shift.value,
        training_value=shift.training_value,
        text=f"{description}: {comparison}.",
    )


def check_outcomes(
    db: DatabaseSession, model: Model, scoring_id: str, enrolments: pl.DataFrame, profile: Profile
) -> OutcomeResult:
    """Compare a scoring with the `enrolments` of its finished course."""
    statement = select(Prediction.student, Prediction.risk, Prediction.score)
    predictions = pl.DataFrame(
        map(tuple, db.execute(statement.where(Prediction.scoring == scoring_id))),
        {"student": pl.String, "risk": pl.Float64, "prediction": pl.Float64},
        orient="row",
    )
    scored = enrolments.join(predictions, "student", "semi")
    labels = build_labels(scored, model.recipe["target"] or "outcome", model.recipe["quantile"])
    rows = labels.join(predictions, "student").sort("student")
    if note := outcomes.check_labels(rows["y"], predictions.height):
        return OutcomeResult(outcomes=rows.height, outcome_note=note)
    if model.task == "regression":
        scores, estimates = rows["y"].to_numpy(), rows["prediction"].to_numpy()
        result = outcomes.evaluate_scores(scores, estimates, model.metrics["rmse"])
    else:
        rows = rows.with_columns(fail=pl.col("y") == 1)
        result = outcomes.evaluate_risks(
            rows["fail"].to_numpy(),
            rows["risk"].to_numpy(),
            model.metrics.get("auc"),
            is_calibrated=not is_starter(model),
        )
    if is_starter(model):
        return result
    threshold = model.threshold
    if model.task == "regression":
        # Imported here, since they load the estimators.
        from tellwhy.models.artifacts import read_model_files
        from tellwhy.models.evaluation.card_builder import add_audit_columns

        try:
            trained = read_model_files(db.storage, model.storage_prefix)
        except ConflictError:
            return result
        rows, threshold = add_audit_columns(rows, trained)
    attributes = join_attributes(rows, {"enrolments": enrolments}, profile)
    return outcomes.add_fairness_gaps(result, rows, attributes, threshold)
