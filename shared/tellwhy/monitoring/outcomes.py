"""A finished course's realised accuracy and fairness, and the rule for `degraded`."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
import polars as pl

from tellwhy.core.privacy_limits import MIN_GROUP_SIZE
from tellwhy.fairness.auditing.metrics import AuditRows, audit_predictions
from tellwhy.fairness.schemas import Audit
from tellwhy.models.evaluation.metrics import BIN_COUNT
from tellwhy.monitoring.schemas import FairnessGap, OutcomeResult
from tellwhy.stats.auc import compute_dense_ranks
from tellwhy.stats.intervals import Mean
from tellwhy.text.formatting import format_number

MAX_AUC_LOSS = 0.05
MIN_AUC_WITHOUT_CARD = 0.55
MAX_BIAS = 0.05
MAX_RMSE_RATIO = 1.25
# With fewer failures or passes, the normal approximation of the intervals is unreliable.
MIN_STUDENTS_PER_OUTCOME = 5
# Below this share of the scored students, the known outcomes may be mostly withdrawals.
MIN_OUTCOME_COVERAGE = 0.5
GAP_MEASURES: tuple[Literal["tpr", "fpr"], ...] = ("tpr", "fpr")


def check_labels(labels: pl.Series, student_count: int) -> str | None:
    """Return why the known `labels` of `student_count` scored students give no metrics, or None."""
    if len(labels) < max(MIN_GROUP_SIZE, MIN_OUTCOME_COVERAGE * student_count):
        return (
            f"Metrics need the outcomes of at least {MIN_GROUP_SIZE} students and "
            f"{MIN_OUTCOME_COVERAGE:.0%} of the class."
        )
    return "All known outcomes are the same." if labels.n_unique() < 2 else None


def evaluate_risks(
    failed: np.ndarray, risks: np.ndarray, card_auc: float | None, *, is_calibrated: bool
) -> OutcomeResult:
    """Evaluate `risks`. A degradation needs a whole 95% interval beyond its tolerance."""
    indexes = np.arange(len(risks))
    rows = AuditRows(indexes, failed, risks, compute_dense_ranks(risks), np.zeros_like(failed))
    auc = rows.estimate_auc(indexes[failed], indexes[~failed])
    auc_low, auc_high = map(float, auc.compute_interval())
    result = OutcomeResult(outcomes=len(risks), auc=auc.value, auc_low=auc_low, auc_high=auc_high)
    is_testable = min(failed.sum(), (~failed).sum()) >= MIN_STUDENTS_PER_OUTCOME
    min_auc = MIN_AUC_WITHOUT_CARD if card_auc is None else card_auc - MAX_AUC_LOSS
    if is_testable and auc_high < min_auc:
        result.degradations.append(
            f"The AUC is {auc.value:.2f} (95% interval {auc_low:.2f} to {auc_high:.2f}), "
            f"under the minimum of {min_auc:.2f}."
        )
    if not is_calibrated:
        return result
    bins = np.minimum(risks * BIN_COUNT, BIN_COUNT - 1).astype(int)
    result.calibration_error = float(abs(np.bincount(bins, risks - failed)).sum() / len(risks))
    bias = rows.estimate_calibration(indexes)
    result.bias = bias.value
    # If almost nobody fails, the sample variance is too low; the model's own variance is not.
    variance = max(bias.variance, float(np.mean(risks * (1 - risks))) / len(risks))
    bias_low, bias_high = Mean(bias.value, variance).compute_interval()
    if bias_low > MAX_BIAS or bias_high < -MAX_BIAS:
        result.degradations.append(
            f"The mean risk was {risks.mean():.0%}, but {failed.mean():.0%} of the students failed."
        )
    return result


def evaluate_scores(scores: np.ndarray, predictions: np.ndarray, card_rmse: float) -> OutcomeResult:
    squared_errors = (scores - predictions) ** 2
    mse = Mean(float(squared_errors.mean()), float(squared_errors.var(ddof=1)) / len(scores))
    result = OutcomeResult(outcomes=len(scores), rmse=mse.value**0.5)
    if mse.compute_interval()[0] > (MAX_RMSE_RATIO * card_rmse) ** 2:
        result.degradations.append(
            f"The root mean squared error is {format_number(mse.value**0.5)}, "
            f"against {format_number(card_rmse)} on the card."
        )
    return result


def add_fairness_gaps(
    result: OutcomeResult, rows: pl.DataFrame, attributes: pl.DataFrame, threshold: float
) -> OutcomeResult:
    """Audit `rows`, which have `student`, `fail` and `risk`. The audit suppresses small groups."""
    audit = audit_predictions(rows, attributes, threshold)
    gaps = sorted(_iter_largest_gaps(audit), key=_get_gap_priority, reverse=True)
    return result.model_copy(update={"fairness_gaps": gaps, "fairness_summary": audit.summary})


def _iter_largest_gaps(audit: Audit) -> Iterator[FairnessGap]:
    for attribute in audit.attributes:
        for measure in GAP_MEASURES:
            gaps = [
                FairnessGap(
                    attribute=attribute.attribute, group=group.group, measure=measure, **dict(gap)
                )
                for group in attribute.groups
                if (gap := group.gaps.get(measure))
            ]
            if gaps:
                yield max(gaps, key=_get_gap_priority)


def _get_gap_priority(gap: FairnessGap) -> tuple[bool, float]:
    return gap.real, abs(gap.value)
