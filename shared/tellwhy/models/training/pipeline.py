"""The stages of a training, from enrolments to a model and its card. No jobs and no SQL."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from tellwhy.features.definition import Feature
from tellwhy.jobs.progress import Progress
from tellwhy.models.arrays import to_array
from tellwhy.models.card import ModelCard
from tellwhy.models.estimators.fold_models import FoldModels
from tellwhy.models.evaluation.card_builder import add_audit_columns, build_model_card
from tellwhy.models.evaluation.metrics import compare_with_starter, evaluate_model
from tellwhy.models.matrices import KEY, list_courses
from tellwhy.models.recipe import Recipe
from tellwhy.models.starter import add_starter_risk, build_starter_model
from tellwhy.models.trained import TrainedModel, index_folds
from tellwhy.models.training.candidates import (
    sample_courses,
    screen_candidates,
    summarize_screening,
)
from tellwhy.models.training.cross_validation import (
    CrossValidation,
    build_held_out_masks,
    calibrate_model,
    fit_folds,
    map_in_threads,
    predict_baseline,
)
from tellwhy.models.training.feature_source import FeatureSource
from tellwhy.models.training.fold_selection import finalize_features, select_fold_candidates
from tellwhy.models.training.training_set import (
    TrainingSet,
    assign_fold_rounds,
    select_attributes,
    split_rows,
)
from tellwhy.stats.cross_validation import NO_FOLD

MAX_IMPORTANCE_ROWS = 2000


@dataclass(frozen=True)
class TrainingResult:
    """`rows` has every training and test row, with its features and held-out prediction."""

    model: TrainedModel
    card: ModelCard
    rows: pl.DataFrame


def train_model(
    name: str, recipe: Recipe, enrolments: pl.DataFrame, source: FeatureSource, progress: Progress
) -> TrainingResult:
    """Run every stage. `recipe.target` and `recipe.train_courses` must be set."""
    profile = source.profile
    training_set, test_rows, overlap_count = split_rows(recipe, enrolments, profile)
    folds = assign_fold_rounds(training_set)

    progress.report_stage("Screening candidates", 0.05)
    courses = sample_courses(training_set)
    candidates = screen_candidates(training_set, source.load_snapshots(courses), profile)
    # The starter's features join a pass over the courses that is needed anyway.
    starter = build_starter_model(profile)
    starter_features = [] if recipe.test_courses else starter.features
    features = candidates.expert_features and candidates.expert_features + starter_features
    training_set = add_features(training_set, features, source, progress.get_subrange(0.4, 0.5))

    progress.report_stage("Choosing features", 0.55)
    masks = build_held_out_masks(folds)
    selections = map_in_threads(partial(select_fold_candidates, training_set, candidates), masks)
    features = [feature for selection in selections for feature in selection.survivors]
    features += starter_features
    training_set = add_features(training_set, features, source, progress.get_subrange(0.55, 0.65))

    progress.report_stage("Fitting", 0.7)
    selections = map_in_threads(partial(finalize_features, training_set), selections)
    validation = fit_folds(training_set, selections)
    fold_models, threshold = calibrate_model(training_set, validation)
    model = build_trained_model(training_set, folds[0], validation.features, fold_models, threshold)

    progress.report_stage("Testing", 0.8)
    rounds = predict_training_rows(training_set, model, folds, validation)
    rows = rounds[0]
    if recipe.test_courses:
        features = list({f.name: f for f in starter.features + model.final_features}.values())
        matrix, _ = source.compute_matrix(
            list_courses(test_rows), features, progress.get_subrange(0.8, 0.9)
        )
        model_matrix = matrix[[*KEY, *model.fold_models.final.feature_names]]
        rounds = [predict_test_rows(training_set, model, test_rows, model_matrix)]
        rows = pl.concat([rows, *rounds], how="diagonal_relaxed")
    else:
        matrix = training_set.get_matrix(starter.features)

    progress.report_stage("Writing the card", 0.9)
    results = evaluate_model(pl.concat(rounds), recipe.task, len(rounds))
    audit_rows = pl.concat(add_audit_columns(part, model)[0] for part in rounds)
    card = build_model_card(
        name,
        recipe,
        model,
        results,
        training_rows=training_set.rows,
        held_out_rows=rounds[0],
        attributes=select_attributes(rounds[0], recipe, enrolments, profile),
        round_count=len(rounds),
        overlap_count=overlap_count,
        screening=summarize_screening(training_set, candidates, model),
        certificate=validation.certificate,
        synthetic=profile.synthetic,
        starter=compare_with_starter(add_starter_risk(audit_rows, starter, matrix)),
    )
    parts = [add_audit_columns(part, model)[0] for part in rows.partition_by("part")]
    return TrainingResult(model, card, pl.concat(parts))


def add_features(
    training_set: TrainingSet,
    features: Sequence[Feature],
    source: FeatureSource,
    progress: Progress,
) -> TrainingSet:
    """Return `training_set` with a column for each of `features`."""
    new_features = {f.name: f for f in features if f.name not in training_set.columns}
    if not new_features:
        return training_set
    keys = training_set.rows.select(KEY)
    matrix, inputs = source.compute_matrix(list_courses(keys), [*new_features.values()], progress)
    matrix = keys.join(matrix, KEY, "left", maintain_order="left")
    columns = {**training_set.columns, **{name: matrix[name] for name in new_features}}
    return replace(training_set, columns=columns, inputs=inputs)


def build_trained_model(
    training_set: TrainingSet,
    folds: np.ndarray,
    features: list[Feature],
    fold_models: FoldModels,
    threshold: float,
) -> TrainedModel:
    """Add the feature importances: the final model's mean absolute contributions on a sample."""
    recipe, final = training_set.recipe, fold_models.final
    final_features = features[: len(final.feature_names)]
    rows = training_set.get_matrix(final_features)
    sample = rows.sample(min(rows.height, MAX_IMPORTANCE_ROWS), seed=recipe.seed)
    _, contributions = final.explain_output(to_array(sample, final_features), sample["course"])
    importances = abs(contributions).mean(axis=0).tolist()
    assert training_set.inputs is not None
    return TrainedModel(
        task=recipe.task,
        threshold=threshold,
        features=features,
        importance=dict(zip(final.feature_names, importances, strict=True)),
        inputs=training_set.inputs,
        fold_models=fold_models,
        fold_by_enrolment=index_folds(training_set.rows.with_columns(fold=folds)),
    )


def predict_training_rows(
    training_set: TrainingSet, model: TrainedModel, folds: np.ndarray, validation: CrossValidation
) -> list[pl.DataFrame]:
    """Return the training rows with their held-out predictions, once for each round."""
    rows = training_set.get_matrix(model.final_features)
    part = pl.Series(np.where(training_set.fit_mask, "train", "safety"))
    predictions = model.convert_output(validation.outputs)
    return [
        rows.with_columns(
            part=part,
            fold=fold,
            prediction=prediction,
            baseline=baseline,
            at_risk=model.flag_at_risk(prediction),
        )
        for fold, prediction, baseline in zip(folds, predictions, validation.baselines, strict=True)
    ]


def predict_test_rows(
    training_set: TrainingSet, model: TrainedModel, test_rows: pl.DataFrame, matrix: pl.DataFrame
) -> pl.DataFrame:
    rows, final = test_rows.join(matrix, KEY, maintain_order="left"), model.fold_models.final
    output = final.compute_output(to_array(rows, model.final_features), rows["course"])
    prediction = model.convert_output(output)
    return rows.with_columns(
        part=pl.lit("test"),
        fold=pl.lit(NO_FOLD),
        prediction=prediction,
        baseline=predict_baseline(training_set, final, rows["course"]),
        at_risk=model.flag_at_risk(prediction),
    )
