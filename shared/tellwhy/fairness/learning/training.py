"""The steps of fair training: split by student, fit, certify."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from tellwhy.core.errors import InvalidInputError
from tellwhy.core.privacy_limits import MIN_GROUP_SIZE
from tellwhy.fairness.adversarial import AdversarialNetwork
from tellwhy.fairness.analyses.resampling import is_resampled
from tellwhy.fairness.auditing import groups, summary
from tellwhy.fairness.learning.additive import AdditiveClassifier
from tellwhy.fairness.schemas import Certificate, FairnessRequest
from tellwhy.fairness.seldonian import SAFETY_SHARE, SeldonianLogisticRegression


@dataclass(frozen=True)
class FairTrainingPlan:
    """Per row: group membership, and whether it is a candidate row or a safety-test row."""

    request: FairnessRequest
    member: np.ndarray
    candidate: np.ndarray
    safety: np.ndarray
    others: list[str]


@dataclass(frozen=True)
class FairFit:
    learner: AdditiveClassifier
    certificate: Certificate | None


def plan_training(
    request: FairnessRequest, students: pl.Series, attributes: pl.DataFrame, seed: int = 0
) -> FairTrainingPlan:
    """Split the training rows by student. Features may be screened on `candidate` rows only."""
    member = groups.compute_membership(attributes, request.attribute, request.group)
    # Count distinct students, so that repeated enrolments cannot inflate a small group.
    labels = groups.get_group_labels(attributes, request.attribute)
    student_groups = pl.DataFrame({"student": students, "value": labels})
    for side, name in ((1, "in"), (0, "outside")):
        if student_groups.filter(member == side)["student"].n_unique() < MIN_GROUP_SIZE:
            raise InvalidInputError(
                f"Cannot estimate the gaps: fewer than {MIN_GROUP_SIZE} students are "
                f"{name} the group. Choose another `group`, or train on more courses."
            )
    common_values = groups.list_common_values(student_groups.unique()["value"])
    others = [value for value in common_values if value not in request.group]
    is_reserved, is_tested = np.zeros((2, len(member)), bool)
    if request.method == "seldonian":
        if is_resampled(students, attributes):
            raise InvalidInputError(
                "Resampled rows add no evidence about real students, and cannot be certified. "
                "Train on the original rows, or run a comparison, which gives no certificate."
            )
        rng = np.random.default_rng(seed)
        student_index = students.rank("dense").to_numpy() - 1
        student_count = int(student_index.max()) + 1
        is_reserved = (rng.permutation(student_count) < SAFETY_SHARE * student_count)[student_index]
        # A student's enrolments are not independent, so the test uses one, chosen at random.
        shuffled = rng.permutation(np.flatnonzero(is_reserved))
        is_tested[shuffled[np.unique(student_index[shuffled], return_index=True)[1]]] = True
    return FairTrainingPlan(request, member, ~is_reserved, is_tested, others)


def fit_final_model(
    plan: FairTrainingPlan,
    x: np.ndarray,
    y: np.ndarray,
    threshold: float = 0.5,
    directions: Sequence[int] | None = None,
) -> FairFit:
    """Fit the model to serve. Refitting or recalibrating it would invalidate its certificate."""
    request = plan.request
    if request.method == "adversarial":
        return FairFit(fit_uncertified(plan, x, y, plan.candidate, threshold, directions), None)
    rows = plan.candidate | plan.safety
    learner = SeldonianLogisticRegression(request.epsilon, request.delta, threshold, directions)
    learner.fit(x[rows], y[rows], plan.member[rows], safety=plan.safety[rows])
    label = groups.describe_group(request.attribute, request.group)
    certificate = Certificate(
        **request.model_dump(exclude={"method"}),
        others=plan.others,
        threshold=learner.threshold_,
        bound=learner.bound_,
        tpr_gap=learner.gaps_[0],
        fpr_gap=learner.gaps_[1],
        safety_students=learner.safety_rows_,
        statement=(
            f"With {100 * (1 - request.delta):g}% confidence, students with {label} and those "
            f"with any other known {request.attribute} differ by at most {request.epsilon:g} in "
            "true-positive rate and in false-positive rate, when flagged from a risk of "
            f"{learner.threshold_:.3f}. The bound found was {learner.bound_:.3f}, in one test on "
            f"{learner.safety_rows_:,} students who had no part in making the model. It speaks of "
            "the population that they came from."
            + summary.describe_reversals(learner.count_reversals())
        ),
    )
    return FairFit(learner, certificate)


def fit_uncertified(
    plan: FairTrainingPlan,
    x: np.ndarray,
    y: np.ndarray,
    rows: np.ndarray,
    threshold: float = 0.5,
    directions: Sequence[int] | None = None,
    may_reverse: bool = True,
) -> AdditiveClassifier:
    """Fit on `rows` without a safety test, for out-of-fold predictions."""
    request, training_data = plan.request, (x[rows], y[rows], plan.member[rows])
    options: dict[str, Any] = {"threshold": threshold, "directions": directions}
    if request.method == "adversarial":
        return AdversarialNetwork(**options, may_reverse=may_reverse).fit(*training_data)
    safety_counts = groups.build_cell_masks(y[plan.safety], plan.member[plan.safety]).sum(axis=1)
    return SeldonianLogisticRegression(
        request.epsilon, request.delta, **options, may_reverse=may_reverse
    ).fit_candidate(*training_data, np.maximum(safety_counts, 1))
