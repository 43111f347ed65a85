"""A network trained against an adversary that predicts the group from its output."""

from math import sqrt
from typing import Any, Self

import numpy as np
import polars as pl
from scipy.special import expit, logit, ndtri

from tellwhy.core.privacy_limits import MIN_GROUP_SIZE
from tellwhy.fairness.auditing import groups, summary
from tellwhy.fairness.learning.additive import AdditiveClassifier, require_cell_sizes, to_matrix
from tellwhy.fairness.learning.label_tilting import LabelTilter, compute_log_loss, fit_logistic
from tellwhy.fairness.schemas import AdversaryEvaluation, FairnessRequest
from tellwhy.stats.auc import compute_auc, compute_dense_ranks, compute_placements
from tellwhy.stats.cross_validation import assign_folds

CLASSIFIER_OFFSETS = np.array([-0.8, 0.8])
ADVERSARY_OFFSETS = np.array([-1.5, -0.5, 0.5, 1.5])
ADVERSARY_WEIGHT_DECAY = 0.15  # prevents the adversary's hidden units from fitting noise
RIDGE = 3.0
PENALTY_WEIGHT = 2000.0
AUC_TOLERANCE = 0.01
FOLD_COUNT = 5


class AdversarialNetwork(AdditiveClassifier):
    """The most accurate network whose output gives an adversary an AUC of `adversary_auc`.

    Classifier and adversary each have one hidden layer of tanh units at fixed offsets, and learn
    only their output weights. Each classifier unit reads one feature, so SHAP values are exact. The
    adversary reads the standardised leave-one-out output, and is solved exactly at every step.
    Training is therefore deterministic, and cannot oscillate as alternating gradient steps do.
    """

    def __init__(
        self,
        adversary_auc: float = 0.518,
        threshold: float = 0.5,
        directions: Any = None,
        may_reverse: bool = True,
    ) -> None:
        self.adversary_auc = adversary_auc
        self.threshold = threshold
        self.directions = directions
        self.may_reverse = may_reverse

    def _activate(self, scores: np.ndarray) -> list[np.ndarray]:
        return list(np.tanh(scores - CLASSIFIER_OFFSETS[:, None]))

    def fit(self, x: Any, y: Any, sensitive_features: Any) -> Self:
        """Fit the network. `sensitive_features` is 1 in the group, 0 outside, NaN if unknown."""
        x, y, member = to_matrix(x), np.asarray(y, float), np.asarray(sensitive_features, float)
        require_cell_sizes(y, member)
        tilter = LabelTilter(self._fit_units(x), y, self._get_unit_signs(), RIDGE)
        group_rows = np.flatnonzero(~np.isnan(member))
        target = (member[group_rows] - member[group_rows].mean()) / member[group_rows].std()

        # The correlation with the group that gives this AUC, if outputs are normal in each group.
        max_correlation = sqrt(2) * ndtri(self.adversary_auc) * member[group_rows].std()

        def compute_objective(output: np.ndarray) -> tuple[float, np.ndarray]:
            loss, gradient = compute_log_loss(output, y)
            explained, slope = _compute_best_response(output[group_rows], target)
            correlation = sqrt(explained + 1e-12)
            excess = max(correlation - max_correlation, 0)
            gradient[group_rows] += PENALTY_WEIGHT * excess * slope / correlation
            return loss + PENALTY_WEIGHT * excess**2, gradient

        # The classifier can shift the group's mean output, and its spread about the mean.
        tilts = np.zeros((2, len(y)))
        baseline = tilter.baseline_output
        tilts[:, group_rows] = target, target * np.tanh(baseline - baseline.mean())[group_rows]
        weights, output = tilter.optimise_tilts(compute_objective, tilts)
        # Use ranks, because a few extreme outputs can make any correlation small.
        auc = 0.5 + abs(compute_auc(target > 0, output[group_rows]) - 0.5)
        if self.may_reverse and tilter.signs.any() and auc > self.adversary_auc + AUC_TOLERANCE:
            # Every feature favours the same group, and only a reversed weight can cancel that.
            weights, output = tilter.optimise_tilts(compute_objective, tilts, signed=False)
        # The penalty compresses the risks, so move the threshold to keep the baseline's flag rate.
        cutoff = np.quantile(output, np.mean(baseline < logit(self.threshold)))
        self.threshold_ = float(expit(self._calibrate(weights, output, y) @ [cutoff, 1]))
        return self


def _compute_best_response(output: np.ndarray, target: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the variance share of `target` that the best adversary explains, and its gradient."""
    deviation = sqrt(output.var() + 1e-12)
    standardised = (output - output.mean()) / deviation
    hidden = np.tanh(standardised - ADVERSARY_OFFSETS[:, None])
    centred = np.vstack([standardised, hidden - hidden.mean(axis=1, keepdims=True)])
    penalty = np.diag([1e-9, *[ADVERSARY_WEIGHT_DECAY] * len(hidden)])
    covariance = centred @ centred.T / len(target) + penalty
    cross_covariance = centred @ target / len(target)
    weights = np.linalg.solve(covariance, cross_covariance)
    # The adversary is at its optimum, so its weights add nothing to the gradient.
    derivative = weights[0] + weights[1:] @ (1 - hidden**2)
    slope = 2 * (target - weights @ centred) * derivative / len(target)
    slope -= slope.mean() + standardised * (slope @ standardised) / len(target)
    return float(weights @ cross_covariance), slope / deviation


def compute_adversary_auc(
    risk: np.ndarray, member: np.ndarray, student_index: np.ndarray
) -> float | None:
    """Return the AUC of a new, more flexible adversary, cross-validated by student."""
    has_group = ~np.isnan(member)
    risk, in_group = risk[has_group], member[has_group] == 1
    folds = assign_folds(student_index[has_group], FOLD_COUNT)
    if min(in_group.sum(), (~in_group).sum()) < FOLD_COUNT * MIN_GROUP_SIZE:
        return None
    ranks = compute_dense_ranks(risk)
    placements = compute_placements(ranks, ranks)
    design = np.c_[np.tanh(6 * (placements[:, None] - np.linspace(0, 1, 8))), np.ones(len(risk))]
    aucs = []
    for is_held_out in (folds == k for k in range(FOLD_COUNT)):
        if 0 < in_group[is_held_out].sum() < is_held_out.sum():
            weights = fit_logistic(design[~is_held_out], in_group[~is_held_out], ridge=5)
            aucs.append(compute_auc(in_group[is_held_out], design[is_held_out] @ weights))
    # The risk itself, in either direction, is an adversary that needs no fitting.
    raw_auc = compute_auc(in_group, risk)
    return max(float(np.mean(aucs or [0])), raw_auc, 1 - raw_auc)


def evaluate_adversary(
    request: FairnessRequest,
    held_out: pl.DataFrame,
    attributes: pl.DataFrame,
    threshold: float,
    reversal_count: int = 0,
) -> AdversaryEvaluation:
    """Return the adversary's AUC on `held_out`, and the gaps, which this training can widen."""
    values = groups.get_group_labels(attributes, request.attribute)
    member = values.is_in(request.group).cast(pl.Float64).to_numpy()
    risk = held_out["risk"].to_numpy()
    student_index = held_out["student"].rank("dense").to_numpy()
    auc = compute_adversary_auc(risk, member, student_index)
    fail = held_out["fail"].to_numpy()
    tpr, fpr = groups.compute_error_gaps(risk >= threshold, fail, member, student_index)

    def format_figure(figure: float | None, format_spec: str) -> str:
        return "not known (too few students)" if figure is None else format(figure, format_spec)

    return AdversaryEvaluation(
        attribute=request.attribute,
        group=request.group,
        adversary_auc=auc,
        tpr_gap=tpr,
        fpr_gap=fpr,
        statement=(
            f"On held-out students, a fresh adversary's AUC for guessing "
            f"{groups.describe_group(request.attribute, request.group)} from the risk is "
            f"{format_figure(auc, '.3f')}, where 0.5 is a blind guess. The gap in true-positive "
            f"rates is {format_figure(tpr, '+.3f')}, and in false-positive rates "
            f"{format_figure(fpr, '+.3f')}. Hiding a group puts no bound on these gaps."
            + summary.describe_reversals(reversal_count)
        ),
    )
