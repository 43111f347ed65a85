"""Select the features of one fit, using none of its held-out rows."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from tellwhy.core.errors import InvalidInputError
from tellwhy.features import screening
from tellwhy.features.definition import Feature
from tellwhy.models.arrays import Floats, Mask
from tellwhy.models.estimators.scaler import ScoreScaler
from tellwhy.models.training.candidates import FeatureCandidates
from tellwhy.models.training.elimination import find_improving_columns, select_backward
from tellwhy.models.training.training_set import TrainingSet

DEFAULT_MAX_FEATURES = 60
MAX_TRAINING_ROWS = 40_000  # of one fit; the learning curve is flat long before
SURVIVORS_WITH_EXPERT, SURVIVORS_WITHOUT_EXPERT = 4, 30  # for each automatic family


@dataclass(frozen=True)
class FoldSelection:
    """One fit's rows and `features`, and the automatic `survivors` that are still to be tested.

    `y` has every row of the training set. `expert_output` and `unscreened` have only `fit_mask`'s.
    """

    held_out_mask: Mask
    fit_mask: Mask
    score_scaler: ScoreScaler
    y: Floats
    features: list[Feature]
    expert_output: Floats
    survivors: list[Feature]
    unscreened: Mask


def select_fold_candidates(
    training_set: TrainingSet, candidates: FeatureCandidates, held_out_mask: Mask
) -> FoldSelection:
    """Select expert features, and screen the automatic ones against their residuals."""
    is_classification = training_set.is_classification
    random = np.random.default_rng(training_set.recipe.seed)
    mask = training_set.fit_mask & ~held_out_mask
    mask &= random.random(len(mask)) * mask.sum() < MAX_TRAINING_ROWS
    fit_rows = training_set.rows.filter(mask)
    scaler = ScoreScaler({}) if is_classification else ScoreScaler.from_rows(fit_rows)
    mean, std = scaler.get_moments(training_set.rows["course"])
    y = (training_set.rows["y"].to_numpy() - mean) / std
    features, output = _select_features(training_set, candidates.expert_features, mask, y)

    survivors: list[Feature] = []
    screened = np.zeros(fit_rows.height, bool)
    if table := candidates.screening_table:
        screened = fit_rows["student"].is_in(table.rows["student"].implode()).to_numpy()
        targets = fit_rows.select("course", "student", target=y[mask])
        if features:
            # Reserve a third of the students for the score test in `finalize_features`.
            if screened.mean() > 2 / 3:
                order = random.permutation(len(mask))
                screened = screened & (order[training_set.student_indices[mask]] % 3 > 0)
            targets = targets.with_columns(baseline=expit(output) if is_classification else output)
        count = SURVIVORS_WITH_EXPERT if features else SURVIVORS_WITHOUT_EXPERT
        by_family = screening.select_survivors(table, targets.filter(screened), count).survivors
        survivors = [feature for family in by_family.values() for feature in family]
    return FoldSelection(held_out_mask, mask, scaler, y, features, output, survivors, ~screened)


def finalize_features(training_set: TrainingSet, selection: FoldSelection) -> FoldSelection:
    """Add the survivors that improve on the expert features, and eliminate again."""
    features, survivors, mask = selection.features, selection.survivors, selection.fit_mask
    if features and survivors:
        rows = selection.unscreened
        x, y = training_set.get_values(survivors, mask)[rows], selection.y[mask][rows]
        columns = find_improving_columns(
            x, y, selection.expert_output[rows], survivors, training_set.is_classification
        )
        survivors = [survivors[column] for column in columns]
    if survivors:
        features, _ = _select_features(training_set, features + survivors, mask, selection.y)
    if not features:
        raise InvalidInputError(
            f"No feature varies among training students on day {training_set.recipe.as_of_day}. "
            "Import their activity logs or submissions, or choose a later day or other families."
        )
    return replace(selection, features=features, survivors=[])


def _select_features(
    training_set: TrainingSet, features: list[Feature], mask: Mask, y: Floats
) -> tuple[list[Feature], Floats]:
    if not features:
        return [], np.zeros(mask.sum())
    recipe, x = training_set.recipe, training_set.get_values(features, mask)
    max_features = recipe.max_features or DEFAULT_MAX_FEATURES
    columns, output = select_backward(
        x, y[mask], features, training_set.is_classification, max_features
    )
    # To cancel a proxy for the group, the network also needs features that do not predict `y`.
    if recipe.fairness and recipe.fairness.method == "adversarial" and not recipe.max_features:
        columns = np.flatnonzero(np.fmax.reduce(x) > np.fmin.reduce(x)).tolist()
    return [features[column] for column in columns], output
