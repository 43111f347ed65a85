"""Build a starter model with its card. Finished courses, if any exist, only evaluate it."""

import polars as pl

from tellwhy.core.clock import get_utc_now
from tellwhy.core.errors import InvalidInputError
from tellwhy.fairness.auditing.metrics import audit_predictions
from tellwhy.fairness.schemas import Audit
from tellwhy.jobs.progress import Progress
from tellwhy.models.card import (
    BaselineResult,
    EvaluationResults,
    EvaluationSetup,
    Metrics,
    ModelCard,
    UsedFeature,
)
from tellwhy.models.evaluation.card_builder import add_audit_columns, get_library_versions
from tellwhy.models.evaluation.metrics import evaluate_model
from tellwhy.models.matrices import KEY, list_courses
from tellwhy.models.recipe import Recipe
from tellwhy.models.starter import build_starter_model
from tellwhy.models.trained import TrainedModel
from tellwhy.models.training import targets
from tellwhy.models.training.feature_source import FeatureSource
from tellwhy.models.training.pipeline import TrainingResult
from tellwhy.models.training.training_set import label_enrolments, select_attributes
from tellwhy.stats.cross_validation import NO_FOLD

# The other classification metrics need probabilities.
RANKING_METRICS = ("auc", "accuracy", "recall", "precision", "false_positive_rate")
BASELINE_DESCRIPTION = "Gives everyone the same priority"
UNEVALUATED_RESULTS = EvaluationResults(
    metrics=dict.fromkeys(RANKING_METRICS),
    intervals={},
    baseline=BaselineResult(
        description=BASELINE_DESCRIPTION, metrics=dict.fromkeys(RANKING_METRICS)
    ),
    beats_baseline=False,
    courses=[],
    roc=[],
    calibration=[],
)


def build_starter(
    name: str, recipe: Recipe, enrolments: pl.DataFrame, source: FeatureSource, progress: Progress
) -> TrainingResult:
    """Take the arguments of `train_model`, and evaluate on the rows that it would hold out."""
    profile = source.profile
    model = build_starter_model(profile)
    rows, overlap_count = _select_rows(recipe, enrolments)
    rows = _predict_rows(rows, model, source, progress.get_subrange(0.05, 0.8))
    rows = rows.with_columns(part=pl.lit("test" if recipe.test_courses else "train"))
    rows, threshold = add_audit_columns(rows, model)

    progress.report_stage("Writing the card", 0.9)
    results = _evaluate_ranking(rows) if rows.height else UNEVALUATED_RESULTS
    summary = "It cannot be audited until a course has finished."
    audit = Audit(summary=summary, students=0, threshold=threshold, attributes=[])
    if rows.height:
        attributes = select_attributes(rows, recipe, enrolments, profile)
        sentences = {feature.name: feature.description for feature in model.features}
        values = rows[list(sentences)]
        audit = audit_predictions(rows, attributes, threshold, values, sentences, calibrated=False)
    card = ModelCard(
        **dict(results),
        name=name,
        dataset=recipe.dataset,
        as_of_day=recipe.as_of_day,
        task=model.task,
        threshold=threshold,
        calibrated=False,
        created_at=get_utc_now(),
        verdict=_format_verdict(results),
        units=model.units,
        monotone=True,
        synthetic=profile.synthetic,
        evaluation=_describe_evaluation(recipe, rows, overlap_count),
        features=[
            UsedFeature(**feature.model_dump(), importance=model.importance[feature.name])
            for feature in model.features
        ],
        screening=[],
        inputs=model.inputs,
        audit=audit,
        recipe=recipe,
        versions=get_library_versions(),
    )
    return TrainingResult(model, card, rows)


def _select_rows(recipe: Recipe, enrolments: pl.DataFrame) -> tuple[pl.DataFrame, int]:
    """Return the evaluation rows, or none if too few, and the count dropped as overlap."""
    labelled = label_enrolments(recipe, enrolments)
    rows, overlap_count = labelled.filter(pl.col("course").is_in(recipe.train_courses or [])), 0
    if recipe.test_courses:
        test_rows = labelled.filter(pl.col("course").is_in(recipe.test_courses))
        rows = test_rows.join(rows, "student", "anti", maintain_order="left")
        overlap_count = test_rows.height - rows.height
    subject = f"test students with a known {recipe.target} who are in no other finished course"
    advice = "Choose other `test_courses`, or omit them."
    try:
        targets.check_label_counts(rows, "classification", targets.MIN_TEST, subject, advice)
    except InvalidInputError:
        if recipe.test_courses:
            raise
        return rows.clear(), 0
    return rows, overlap_count


def _predict_rows(
    rows: pl.DataFrame, model: TrainedModel, source: FeatureSource, progress: Progress
) -> pl.DataFrame:
    if rows.is_empty():
        rows = rows.with_columns(pl.lit(None, pl.Float32).alias(f.name) for f in model.features)
    else:
        matrix, _ = source.compute_matrix(list_courses(rows), model.features, progress)
        rows = rows.join(matrix, KEY, maintain_order="left")
    prediction = model.predict(rows)
    return rows.with_columns(
        fold=pl.lit(NO_FOLD),
        prediction=prediction,
        baseline=pl.col("y").mean(),
        at_risk=model.flag_at_risk(prediction),
    )


def _evaluate_ranking(rows: pl.DataFrame) -> EvaluationResults:
    def select_metrics(metrics: Metrics) -> Metrics:
        return {name: metrics[name] for name in RANKING_METRICS}

    results = evaluate_model(rows, "classification")
    for estimates in (results, *results.courses):
        estimates.metrics = select_metrics(estimates.metrics)
        estimates.intervals = {n: v for n, v in estimates.intervals.items() if n in RANKING_METRICS}
    metrics = select_metrics(results.baseline.metrics)
    results.baseline = BaselineResult(description=BASELINE_DESCRIPTION, metrics=metrics)
    results.calibration = []
    return results


def _format_verdict(results: EvaluationResults) -> str:
    method = "It ranks each class by a fixed rule, and gives a priority, not a probability."
    if "auc" not in results.intervals:
        return f"{method} It is untested on this dataset."
    low, high = results.intervals["auc"]
    return (
        f"{method} It {'beats' if results.beats_baseline else 'does not clearly beat'} a trivial "
        f"baseline: AUC {results.metrics['auc']:.3f} (95% interval {low:.3f} to {high:.3f}) "
        "against 0.500."
    )


def _describe_evaluation(recipe: Recipe, rows: pl.DataFrame, overlap_count: int) -> EvaluationSetup:
    student_count = rows["student"].n_unique()
    setup = EvaluationSetup(
        method="test courses" if recipe.test_courses else "finished courses",
        description=f"Tested on {student_count:,} students of finished courses.",
        train_courses=[],
        test_courses=list_courses(rows),
        training_enrolments=0,
        enrolments=rows.height,
        students=student_count,
        seen_in_training=overlap_count,
    )
    if rows.is_empty():
        setup.method = "none"
        setup.description = (
            f"A test needs finished courses with {targets.MIN_TEST[0]} students, of whom some "
            "passed and some failed. Retrain it once they exist."
        )
    return setup
