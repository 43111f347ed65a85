"""Metrics on held-out rows, with bootstrap intervals clustered by student."""

from collections.abc import Callable

import numpy as np
import polars as pl

from tellwhy.core.privacy_limits import MIN_GROUP_SIZE
from tellwhy.models.arrays import Floats
from tellwhy.models.card import (
    BaselineResult,
    CalibrationBin,
    CourseResult,
    EvaluationResults,
    MetricEstimates,
    Metrics,
    RocPoint,
    StarterComparison,
)
from tellwhy.models.recipe import Task
from tellwhy.stats.auc import compute_auc, compute_weighted_auc

RESAMPLE_COUNT = 400
MAX_BATCH_CELLS = 1_000_000
BIN_COUNT = 10
MAX_ROC_POINTS = 100

BASELINES = {
    "classification": "Gives everyone the share of training students who failed",
    "regression": "Gives everyone the mean training score of their course, or else of all courses",
}

# Rows, and a weight for each of them in every resample -> each metric in every resample.
MetricFunction = Callable[[pl.DataFrame, Floats], dict[str, Floats]]


def evaluate_model(rows: pl.DataFrame, task: Task, repeats: int = 1) -> EvaluationResults:
    """`rows` has course, student, y, prediction, at_risk and baseline, once for each repeat."""
    is_classification = task == "classification"
    compute_metrics = (
        _compute_classification_metrics if is_classification else _compute_regression_metrics
    )
    rows = rows.sort("prediction", "course", "student")
    trivial = rows.with_columns(prediction="baseline", at_risk=pl.col("baseline") >= 0.5)
    with np.errstate(invalid="ignore", divide="ignore"):
        overall = _bootstrap_metrics(rows, compute_metrics)
        margin = (
            overall.intervals.get("auc")
            if is_classification
            else _bootstrap_metrics(rows, _compute_error_reduction).intervals["gain"]
        )
        return EvaluationResults(
            **overall.model_dump(),
            baseline=BaselineResult(
                description=BASELINES[task],
                metrics=_compute_point_estimates(trivial, compute_metrics),
            ),
            beats_baseline=margin is not None and margin[0] > (0.5 if is_classification else 0),
            courses=[
                CourseResult(
                    course=str(course),
                    students=part.height // repeats,
                    **_bootstrap_metrics(part, compute_metrics, RESAMPLE_COUNT // 2).model_dump(),
                )
                for (course,), part in sorted(rows.partition_by("course", as_dict=True).items())
            ],
            roc=_compute_roc_curve(rows) if is_classification else [],
            calibration=_compute_calibration_bins(rows, repeats),
        )


def compare_with_starter(rows: pl.DataFrame) -> StarterComparison | None:
    """`rows` has student, fail, risk and starter_risk. Return None if an AUC is undefined."""
    fail = rows["fail"].cast(pl.Float64).to_numpy()
    risks = [rows[name].to_numpy() for name in ("risk", "starter_risk")]
    orders = [np.argsort(risk) for risk in risks]

    def compute_difference(_: pl.DataFrame, weights: Floats) -> dict[str, Floats]:
        model_auc, starter_auc = (
            compute_weighted_auc(fail[order], risk[order], weights.take(order, axis=1))
            for risk, order in zip(risks, orders, strict=True)
        )
        return {"difference": model_auc - starter_auc}

    with np.errstate(invalid="ignore", divide="ignore"):
        estimates = _bootstrap_metrics(rows, compute_difference, RESAMPLE_COUNT // 2)
    if (difference := estimates.metrics["difference"]) is None:
        return None
    interval = estimates.intervals["difference"]
    return StarterComparison(
        auc=compute_auc(fail, risks[1]),
        difference=difference,
        interval=interval,
        beats_starter=interval[0] > 0,
    )


def _compute_classification_metrics(rows: pl.DataFrame, weights: Floats) -> dict[str, Floats]:
    """Calibration error is the mean gap between risk and outcome over ten equal bands of risk."""
    y, risk, flag = rows.select("y", "prediction", "at_risk").to_numpy().T
    total, failed = weights.sum(axis=1), weights @ y
    true_positives, flagged = weights @ (y * flag), weights @ flag
    band = np.minimum(risk * BIN_COUNT, BIN_COUNT - 1).astype(int)
    gaps = weights @ ((risk - y)[:, None] * (band[:, None] == np.arange(BIN_COUNT)))
    return {
        "auc": compute_weighted_auc(y, risk, weights),  # the rows are sorted by risk
        "accuracy": weights @ (y == flag) / total,
        "recall": true_positives / failed,
        "precision": true_positives / flagged,
        "false_positive_rate": (flagged - true_positives) / (total - failed),
        "brier": weights @ (risk - y) ** 2 / total,
        "calibration_error": abs(gaps).sum(axis=1) / total,
    }


def _compute_regression_metrics(rows: pl.DataFrame, weights: Floats) -> dict[str, Floats]:
    y, prediction = rows.select("y", "prediction").to_numpy().T
    shares = weights / weights.sum(axis=1, keepdims=True)
    error, centred = shares @ (y - prediction) ** 2, y - y[0]
    variance = shares @ centred**2 - (shares @ centred) ** 2
    return {"r2": 1 - error / variance, "rmse": error**0.5, "mae": shares @ abs(y - prediction)}


def _compute_error_reduction(rows: pl.DataFrame, weights: Floats) -> dict[str, Floats]:
    y, prediction, baseline = rows.select("y", "prediction", "baseline").to_numpy().T
    return {"gain": weights @ ((y - baseline) ** 2 - (y - prediction) ** 2)}


def _compute_point_estimates(rows: pl.DataFrame, compute_metrics: MetricFunction) -> Metrics:
    estimates = compute_metrics(rows, np.ones((1, rows.height)))
    return {
        name: float(value) if np.isfinite(value) else None for name, (value,) in estimates.items()
    }


def _bootstrap_metrics(
    rows: pl.DataFrame, compute_metrics: MetricFunction, resamples: int = RESAMPLE_COUNT
) -> MetricEstimates:
    metrics = _compute_point_estimates(rows, compute_metrics)
    student_count = rows["student"].n_unique()
    if student_count < MIN_GROUP_SIZE:
        return MetricEstimates(metrics=dict.fromkeys(metrics), intervals={})
    student_indices, random = rows["student"].rank("dense").to_numpy() - 1, np.random.default_rng(0)
    batches = []
    for batch in np.array_split(range(resamples), 1 + resamples * rows.height // MAX_BATCH_CELLS):
        draws = [
            np.bincount(random.integers(student_count, size=student_count), minlength=student_count)
            for _ in batch
        ]
        weights = np.array(draws, float).reshape(-1, student_count).take(student_indices, axis=1)
        batches.append(compute_metrics(rows, weights))
    intervals = {}
    for name, value in metrics.items():
        values = np.concatenate([estimates[name] for estimates in batches])
        if value is not None:
            low, high = np.quantile(values[np.isfinite(values)], [0.025, 0.975])
            intervals[name] = (min(low, value), max(high, value))
    return MetricEstimates(metrics=metrics, intervals=intervals)


def _compute_roc_curve(rows: pl.DataFrame) -> list[RocPoint]:
    y = pl.col("y")
    curve = (
        rows.group_by("prediction")
        .agg(false_positive_rate=(1 - y).sum(), recall=y.sum())
        .sort("prediction", descending=True)
        .drop("prediction")
        .select(pl.all().cum_sum() / pl.all().sum())
    )
    indices = np.unique(np.linspace(0, curve.height - 1, MAX_ROC_POINTS).astype(int))
    start = RocPoint(false_positive_rate=0, recall=0)
    return [start, *(RocPoint(**point) for point in curve[indices].to_dicts())]


def _compute_calibration_bins(rows: pl.DataFrame, repeats: int) -> list[CalibrationBin]:
    """Return bins of equal size, each too large to identify a student."""
    bins = max(1, min(BIN_COUNT, rows.height // repeats // (2 * MIN_GROUP_SIZE)))
    bands = rows.group_by(band=pl.int_range(pl.len()) * bins // pl.len(), maintain_order=True).agg(
        predicted=pl.col("prediction").mean(),
        observed=pl.col("y").mean(),
        students=pl.len() // repeats,
    )
    return [CalibrationBin(**band) for band in bands.to_dicts()]
