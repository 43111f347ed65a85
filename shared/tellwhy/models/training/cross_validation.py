"""Fit an estimator for each fold and a final one, predict the held-out rows, and calibrate."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl
from scipy.special import expit, logit
from threadpoolctl import threadpool_limits

from tellwhy.fairness.learning import training as fair_training
from tellwhy.fairness.schemas import Certificate
from tellwhy.features.definition import Feature
from tellwhy.models.arrays import Floats, Mask
from tellwhy.models.estimators.algorithms import (
    FairEstimator,
    StandardEstimator,
    fit_estimator,
    fit_platt_scaling,
)
from tellwhy.models.estimators.fold_models import FoldModel, FoldModels
from tellwhy.models.trained import LOW_SCORE_QUANTILE
from tellwhy.models.training.fold_selection import FoldSelection
from tellwhy.models.training.training_set import FOLD_COUNT, TrainingSet
from tellwhy.stats.cross_validation import NO_FOLD

MIN_CALIBRATION_ROWS = 1000


@dataclass(frozen=True)
class CrossValidation:
    """The first round's models, and rounds x rows of held-out `outputs` and `baselines`."""

    features: list[Feature]  # those of the final model first
    models: FoldModels
    outputs: Floats
    baselines: Floats
    certificate: Certificate | None


def build_held_out_masks(folds: np.ndarray) -> list[Mask]:
    """Return a mask for each fold of each round, and then the final model's: the safety rows."""
    return [*(row == fold for row in folds for fold in range(FOLD_COUNT)), folds[0] == NO_FOLD]


def fit_folds(training_set: TrainingSet, selections: list[FoldSelection]) -> CrossValidation:
    """`selections` is in the order of `build_held_out_masks`."""
    *fold_selections, final_selection = selections
    if plan := training_set.fairness_plan:
        models, certificate = _fit_fair_models(training_set, plan, fold_selections, final_selection)
    else:
        *folds, final = map_in_threads(partial(_fit_standard_model, training_set), selections)
        models, certificate = FoldModels(folds, final), None

    shape = (len(fold_selections) // FOLD_COUNT, training_set.rows.height)
    outputs, baselines = np.zeros(shape), np.zeros(shape)
    for index, (model, selection) in enumerate(zip(models.folds, fold_selections, strict=True)):
        cells = index // FOLD_COUNT, selection.held_out_mask
        outputs[cells], baselines[cells] = _predict_held_out(training_set, model, selection)
    safety_mask = final_selection.held_out_mask
    outputs[:, safety_mask], baselines[:, safety_mask] = _predict_held_out(
        training_set, models.final, final_selection
    )

    retained = [final_selection, *reversed(fold_selections[:FOLD_COUNT])]
    features = {feature.name: feature for selection in retained for feature in selection.features}
    models = replace(models, folds=models.folds[:FOLD_COUNT])
    return CrossValidation(list(features.values()), models, outputs, baselines, certificate)


def calibrate_model(
    training_set: TrainingSet, validation: CrossValidation
) -> tuple[FoldModels, float]:
    """Return the models, with the final one calibrated, and the at-risk threshold."""
    y, models = training_set.rows["y"].to_numpy(), validation.models
    estimator, outputs = models.final.estimator, validation.outputs
    if not training_set.is_classification:
        return models, float(np.quantile(y, LOW_SCORE_QUANTILE))
    if isinstance(estimator, FairEstimator):  # recalibration would invalidate its certificate
        return models, estimator.classifier.threshold_
    assert isinstance(estimator, StandardEstimator)
    slope, shift = fit_platt_scaling(outputs[0], y) if len(y) >= MIN_CALIBRATION_ROWS else (1, 0)
    final = replace(models.final, estimator=estimator.rescale_output(slope, shift))
    return replace(models, final=final), compute_threshold(slope * outputs + shift, y)


def compute_threshold(outputs: Floats, y: Floats) -> float:
    """Return the risk at which the flag rate of the log-odds `outputs` is the failure rate."""
    return float(expit(np.quantile(outputs, 1 - y.mean())))


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> list[Result]:
    """Run fits concurrently with one BLAS thread each: a fit is too small to use more."""
    thread_count = min(FOLD_COUNT + 1, pl.thread_pool_size())
    with ThreadPoolExecutor(thread_count, initializer=threadpool_limits, initargs=(1,)) as pool:
        return list(pool.map(function, items))


def _predict_held_out(
    training_set: TrainingSet, model: FoldModel, selection: FoldSelection
) -> tuple[Floats, Floats | float]:
    """Return the model's outputs and the trivial baseline's predictions."""
    rows, mask = training_set.rows, selection.held_out_mask
    courses = rows["course"].filter(mask)
    output = model.compute_output(training_set.get_values(selection.features, mask), courses)
    return output, predict_baseline(training_set, model, courses)


def predict_baseline(
    training_set: TrainingSet, model: FoldModel, courses: pl.Series
) -> Floats | float:
    """Return the training failure rate, or the mean training score of each of `courses`."""
    if training_set.is_classification:
        return float(training_set.rows["y"].to_numpy().mean())
    return model.score_scaler.get_moments(courses)[0]


def _fit_standard_model(training_set: TrainingSet, selection: FoldSelection) -> FoldModel:
    recipe, mask = training_set.recipe, selection.fit_mask
    x, y = training_set.get_values(selection.features, mask), selection.y[mask]
    directions = [feature.direction for feature in selection.features]
    estimator = fit_estimator(recipe.algorithm, recipe.task, x, y, directions, recipe.seed)
    return _build_fold_model(selection, estimator)


def _fit_fair_models(
    training_set: TrainingSet,
    plan: fair_training.FairTrainingPlan,
    fold_selections: list[FoldSelection],
    final_selection: FoldSelection,
) -> tuple[FoldModels, Certificate | None]:
    y, all_rows = training_set.rows["y"].to_numpy(), np.ones(training_set.rows.height, bool)
    features, mask = final_selection.features, final_selection.fit_mask
    x, directions = training_set.get_values(features, all_rows), [f.direction for f in features]
    baseline = fit_estimator("linear", "classification", x[mask], y[mask], directions)
    baseline_threshold = compute_threshold(baseline.compute_output(x[mask]), y[mask])
    fitted = fair_training.fit_final_model(plan, x, y, baseline_threshold, directions)

    def fit_fold(selection: FoldSelection) -> FoldModel:
        classifier = fair_training.fit_uncertified(
            plan,
            training_set.get_values(selection.features, all_rows),
            y,
            selection.fit_mask,
            baseline_threshold,
            [feature.direction for feature in selection.features],
            may_reverse=fitted.learner.count_reversals() > 0,
        )
        # Each fit has its own threshold; the shift aligns it with the final model's.
        shift = float(logit(fitted.learner.threshold_) - logit(classifier.threshold_))
        return _build_fold_model(selection, FairEstimator(classifier, shift))

    final = _build_fold_model(final_selection, FairEstimator(fitted.learner))
    return FoldModels(map_in_threads(fit_fold, fold_selections), final), fitted.certificate


def _build_fold_model(
    selection: FoldSelection, estimator: StandardEstimator | FairEstimator
) -> FoldModel:
    return FoldModel([f.name for f in selection.features], estimator, selection.score_scaler)
