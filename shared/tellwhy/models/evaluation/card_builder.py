"""Build a model's card from its held-out rows."""

from importlib.metadata import version

import numpy as np
import polars as pl
from scipy.special import ndtr

from tellwhy.core.clock import get_utc_now
from tellwhy.fairness.adversarial import evaluate_adversary
from tellwhy.fairness.auditing.metrics import audit_predictions
from tellwhy.fairness.schemas import AdversaryEvaluation, Audit, Certificate
from tellwhy.models.card import (
    METRIC_LABELS,
    EvaluationResults,
    EvaluationSetup,
    ModelCard,
    ScreeningSummary,
    StarterComparison,
    UsedFeature,
)
from tellwhy.models.estimators.algorithms import FairEstimator
from tellwhy.models.matrices import list_courses
from tellwhy.models.recipe import Recipe
from tellwhy.models.trained import LOW_SCORE_QUANTILE, TrainedModel

LIBRARIES = ("tellwhy", "scikit-learn", "numpy", "polars", "featuretools", "tsfresh")


def build_model_card(
    name: str,
    recipe: Recipe,
    model: TrainedModel,
    results: EvaluationResults,
    *,
    training_rows: pl.DataFrame,
    held_out_rows: pl.DataFrame,
    attributes: pl.DataFrame,
    round_count: int,
    overlap_count: int,
    screening: list[ScreeningSummary],
    certificate: Certificate | None,
    synthetic: bool,
    starter: StarterComparison | None,
) -> ModelCard:
    """`results` and `attributes` describe `held_out_rows`: the test rows, if there are any."""
    features = [
        UsedFeature(**feature.model_dump(), importance=model.importance[feature.name])
        for feature in model.features
        if model.importance.get(feature.name)
    ]
    audit_result, adversary = _audit_fairness(recipe, model, held_out_rows, attributes, features)
    return ModelCard(
        **dict(results),
        name=name,
        dataset=recipe.dataset,
        as_of_day=recipe.as_of_day,
        task=recipe.task,
        threshold=model.threshold,
        created_at=get_utc_now(),
        verdict=_format_verdict(results) + _format_starter_verdict(starter),
        starter=starter,
        units=model.units,
        monotone=not _count_reversals(model),
        synthetic=synthetic,
        evaluation=EvaluationSetup(
            method="test courses" if recipe.test_courses else "cross-validation",
            description=_describe_evaluation(recipe, model, held_out_rows, round_count),
            train_courses=list_courses(training_rows),
            test_courses=list_courses(held_out_rows) if recipe.test_courses else [],
            training_enrolments=training_rows.height,
            enrolments=held_out_rows.height,
            students=held_out_rows["student"].n_unique(),
            seen_in_training=overlap_count,
        ),
        features=sorted(features, key=lambda feature: -feature.importance),
        screening=screening,
        inputs=model.inputs,
        audit=audit_result,
        certificate=certificate,
        hiding=adversary,
        recipe=recipe,
        versions=get_library_versions(),
    )


def get_library_versions() -> dict[str, str]:
    return {library: version(library) for library in LIBRARIES}


def add_audit_columns(rows: pl.DataFrame, model: TrainedModel) -> tuple[pl.DataFrame, float]:
    """Add the `fail` and `risk` that audits compare, and return the threshold on `risk`.

    A predicted score becomes the probability, given normal errors, of its course's lowest quarter.
    """
    if model.task == "classification":
        return rows.with_columns(fail=pl.col("y") == 1, risk="prediction"), model.threshold
    cutoff = pl.col("y").quantile(LOW_SCORE_QUANTILE, "linear").over("course")
    rmse = ((pl.col("y") - pl.col("prediction")) ** 2).mean().over("course").sqrt() + 1e-9
    rows = rows.with_columns(fail=pl.col("y") < cutoff, risk=(cutoff - pl.col("prediction")) / rmse)
    risk = ndtr(rows["risk"].to_numpy())
    return rows.with_columns(risk=risk), float(np.quantile(risk, 1 - LOW_SCORE_QUANTILE))


def _format_verdict(results: EvaluationResults) -> str:
    metric = "auc" if "auc" in results.metrics else "r2"
    low, high = results.intervals[metric]
    comparison = (
        f"{METRIC_LABELS[metric]} {results.metrics[metric]:.3f} "
        f"(95% interval {low:.3f} to {high:.3f}) against {results.baseline.metrics[metric]:.3f}"
    )
    if results.beats_baseline:
        return f"It beats a trivial baseline: {comparison}."
    return (
        f"It does not clearly beat a trivial baseline: {comparison}. It is not published by "
        "default. Try a later day, or more courses."
    )


def _format_starter_verdict(starter: StarterComparison | None) -> str:
    if starter is None:
        return ""
    low, high = starter.interval
    return (
        f" It {'beats' if starter.beats_starter else 'does not clearly beat'} the starter model, "
        f"which needs no training: the starter's AUC on the same students is {starter.auc:.3f}, "
        f"and the difference is {starter.difference:+.3f} (95% interval {low:+.3f} to {high:+.3f})."
    )


def _describe_evaluation(
    recipe: Recipe, model: TrainedModel, rows: pl.DataFrame, round_count: int
) -> str:
    count, fold_count = rows["student"].n_unique(), len(model.fold_models.folds)
    repeated = f", repeated {round_count} times" if round_count > 1 else ""
    folds = f"in {fold_count} folds by person{repeated}. Each fold chose its own features."
    if recipe.test_courses:
        return f"Tested on {count:,} students of other courses, none of whom it had seen."
    if safety_count := rows.filter(part="safety")["student"].n_unique():
        return (
            f"Tested on the {safety_count:,} students set aside before it was made. The other "
            f"{count - safety_count:,} were cross-validated, {folds}"
        )
    return f"Cross-validated on {count:,} students, {folds}"


def _audit_fairness(
    recipe: Recipe,
    model: TrainedModel,
    rows: pl.DataFrame,
    attributes: pl.DataFrame,
    features: list[UsedFeature],
) -> tuple[Audit, AdversaryEvaluation | None]:
    rows, threshold = add_audit_columns(rows, model)
    descriptions = {feature.name: feature.description for feature in features}
    result = audit_predictions(rows, attributes, threshold, rows[list(descriptions)], descriptions)
    if recipe.task == "regression" and result.attributes:
        result.summary += " Here, failing means a score in the lowest quarter of its course."
    if recipe.fairness and recipe.fairness.method == "adversarial":
        return result, evaluate_adversary(
            recipe.fairness, rows, attributes, threshold, _count_reversals(model)
        )
    return result, None


def _count_reversals(model: TrainedModel) -> int:
    """Count the features whose weight in a fair estimator opposes their `direction`."""
    estimator = model.fold_models.final.estimator
    return estimator.classifier.count_reversals() if isinstance(estimator, FairEstimator) else 0
