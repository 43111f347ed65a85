"""Cross-validated comparison of fair learners with their unconstrained baselines."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from scipy.special import expit

from tellwhy.core.errors import InvalidInputError
from tellwhy.fairness.adversarial import AdversarialNetwork, compute_adversary_auc
from tellwhy.fairness.auditing import groups
from tellwhy.fairness.learning.additive import AdditiveClassifier
from tellwhy.fairness.schemas import FairnessRequest
from tellwhy.fairness.seldonian import SAFETY_SHARE, SeldonianLogisticRegression
from tellwhy.features.definition import Feature
from tellwhy.stats.auc import compute_auc
from tellwhy.stats.cross_validation import assign_shuffled_folds

FOLD_COUNT = 3
BIN_COUNT = 20
UNFAIRNESS_FRACTIONS = (0.75, 0.5, 0.25, 0.0)  # of the baseline's unfairness
MEASURES = ("flagged", "accuracy", "auc", "tpr_gap", "fpr_gap", "gap", "adversary_auc")
NO_SKILL_NOTE = "No solution found: the best model flags students little better than a coin would."

ProgressCallback = Callable[[float], None]


@dataclass(frozen=True)
class ComparisonSample:
    features: Sequence[Feature]
    x: np.ndarray
    y: np.ndarray
    member: np.ndarray
    student_index: np.ndarray
    threshold: float

    def select_rows(self, rows: np.ndarray) -> ComparisonSample:
        arrays = (array[rows] for array in (self.x, self.y, self.member, self.student_index))
        x, y, member, student_index = arrays
        return replace(self, x=x, y=y, member=member, student_index=student_index)


@dataclass(frozen=True)
class CrossValidatedFit:
    risk: np.ndarray
    importance: np.ndarray
    trend: np.ndarray
    measures: dict[str, Any]
    is_dummy: bool


def compare_models(
    sample: ComparisonSample, request: FairnessRequest, progress: ProgressCallback
) -> dict[str, pl.DataFrame]:
    """Return both methods' trade-off curves, and the risk and SHAP tables of `request.method`."""
    curve, fits = [], {}
    for method_index, method in enumerate(("seldonian", "adversarial")):
        baseline = _cross_validate(sample, request, method, 1.0)
        curve.append({"method": method, "model": "unconstrained", "aim": None, **baseline.measures})
        # Each curve runs from the baseline's unfairness to zero.
        floor, measure = (0.0, "gap") if method == "seldonian" else (0.5, "adversary_auc")
        start = baseline.measures[measure] or floor + 0.1
        for step, fraction in enumerate(UNFAIRNESS_FRACTIONS):
            progress((method_index + step / len(UNFAIRNESS_FRACTIONS)) / 2)
            target = round(floor + fraction * (start - floor), 3)
            measures = _cross_validate(sample, request, method, target).measures
            curve.append({"method": method, "model": "on the curve", "aim": target, **measures})
        if method == request.method:
            fit = _cross_validate(sample, request, method)
            fits = {"unconstrained": baseline, "constrained": fit}
            curve.append({"method": method, "model": "constrained", "aim": None, **fit.measures})
    return {
        "trade-off": _build_measure_table(curve, method=pl.String, model=pl.String, aim=pl.Float64),
        "distributions": _compute_distributions(sample, fits),
        "shift": _compute_importance_shift(sample, fits),
    }


def sweep_quantiles(
    sample: ComparisonSample,
    scores: pl.DataFrame,
    quantiles: Sequence[float],
    request: FairnessRequest,
    progress: ProgressCallback,
) -> pl.DataFrame:
    """Evaluate both models with `fail` defined as a score below each quantile of its course."""
    has_score = scores["score"].is_not_null().to_numpy()
    rows = []
    for step, quantile in enumerate(quantiles):
        progress(step / len(quantiles))
        fail = scores.select(groups.is_below_quantile(quantile).cast(pl.Float64)).to_series()
        subset = replace(sample, y=fail.to_numpy()).select_rows(has_score)
        for model, target in (("unconstrained", 1.0), ("constrained", None)):
            try:
                if target:
                    # As in training, the threshold makes the flag rate equal the failure rate.
                    learner = _fit_learner(subset, request, request.method, target)
                    risk = learner.predict_proba(subset.x)[:, 1]
                    threshold = float(np.quantile(risk, 1 - subset.y.mean()))
                    subset = replace(subset, threshold=threshold)
                fit = _cross_validate(subset, request, request.method, target)
                result = {"note": NO_SKILL_NOTE} if fit.is_dummy else fit.measures
            except InvalidInputError as error:
                result = {"note": str(error)}
            rows.append({"quantile": quantile, "model": model, **result})
    return _build_measure_table(rows, quantile=pl.Float64, model=pl.String).with_columns(
        note=pl.Series([row.get("note") for row in rows], dtype=pl.String)
    )


def _fit_learner(
    sample: ComparisonSample, request: FairnessRequest, method: str, target: float | None
) -> AdditiveClassifier:
    """Fit to a `target` gap or adversary AUC. 1 is unconstrained; None follows `request`."""
    options: dict[str, Any] = {
        "threshold": sample.threshold,
        "directions": [feature.direction for feature in sample.features],
    }
    rows = sample.x, sample.y, sample.member
    if method == "adversarial":
        if target is not None:
            options["adversary_auc"] = target
        return AdversarialNetwork(**options).fit(*rows)
    if target is not None:
        return SeldonianLogisticRegression(target, **options).fit_candidate(*rows)
    fold_counts = groups.build_cell_masks(sample.y, sample.member).sum(axis=1)
    cell_counts = fold_counts * FOLD_COUNT / (FOLD_COUNT - 1)
    learner = SeldonianLogisticRegression(request.epsilon, request.delta, **options)
    return learner.fit_candidate(*rows, cell_counts * SAFETY_SHARE / (1 - SAFETY_SHARE))


def _cross_validate(
    sample: ComparisonSample, request: FairnessRequest, method: str, target: float | None = None
) -> CrossValidatedFit:
    folds = assign_shuffled_folds(sample.student_index, FOLD_COUNT)
    risk, flagged = np.empty((2, len(sample.y)))
    importance, trend = np.zeros((2, len(sample.features)))
    is_dummy, reversal_count = False, 0
    for is_held_out in (folds == k for k in range(FOLD_COUNT)):
        learner = _fit_learner(sample.select_rows(~is_held_out), request, method, target)
        contributions = learner.contributions(sample.x[is_held_out])
        importance += np.abs(contributions).sum(axis=0) / len(sample.y)
        trend += learner.compute_trends()
        is_dummy |= isinstance(learner, SeldonianLogisticRegression) and learner.dummy_
        reversal_count = max(reversal_count, learner.count_reversals())
        risk[is_held_out] = expit(learner.base_ + contributions.sum(axis=1))
        flagged[is_held_out] = risk[is_held_out] >= learner.threshold_
    tpr, fpr = groups.compute_error_gaps(flagged, sample.y, sample.member, sample.student_index)
    figures = (
        float(flagged.mean()),
        float((flagged == sample.y).mean()),
        compute_auc(sample.y == 1, risk),
        tpr,
        fpr,
        None if tpr is None or fpr is None else max(abs(tpr), abs(fpr)),
        compute_adversary_auc(risk, sample.member, sample.student_index),
    )
    measures = dict(zip(MEASURES, figures, strict=True)) | {"reversed": reversal_count}
    return CrossValidatedFit(risk, importance, trend, measures, is_dummy)


def _build_measure_table(rows: list[dict[str, Any]], **keys: Any) -> pl.DataFrame:
    schema = {**keys, **dict.fromkeys(MEASURES, pl.Float64), "reversed": pl.Int64}
    return pl.DataFrame(rows, schema=schema)


def _compute_distributions(
    sample: ComparisonSample, fits: dict[str, CrossValidatedFit]
) -> pl.DataFrame:
    edges = np.linspace(0, 1, BIN_COUNT + 1).round(3)
    return pl.concat(
        pl.DataFrame(
            {
                "model": model,
                "group": name,
                "risk_from": edges[:-1],
                "risk_to": edges[1:],
                "share": np.histogram(fit.risk[rows], edges)[0] / rows.sum(),
            }
        )
        for model, fit in fits.items()
        for name, rows in (("group", sample.member == 1), ("others", sample.member == 0))
    )


def _compute_importance_shift(
    sample: ComparisonSample, fits: dict[str, CrossValidatedFit]
) -> pl.DataFrame:
    """Return each feature's mean absolute SHAP value and direction under both `fits`."""
    columns: dict[str, Any] = {
        "name": [feature.name for feature in sample.features],
        "description": [feature.description for feature in sample.features],
    }
    for stage, fit in zip(("before", "after"), fits.values(), strict=True):
        trend = np.sign(fit.trend).astype(int)
        columns[f"importance_{stage}"] = fit.importance
        columns[f"direction_{stage}"] = np.array(["none", "raises", "lowers"])[trend]
    before, after = pl.col("importance_before"), pl.col("importance_after")
    return (
        pl.DataFrame(columns)
        .with_columns(change=after - before)
        .sort(pl.max_horizontal(before, after), "name", descending=True)
    )
