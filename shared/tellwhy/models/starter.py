"""The starter model: the mean of a few class ranks, with equal weights and no training data."""

from typing import Any

import numpy as np
import polars as pl

from tellwhy.datasets.profile import Profile
from tellwhy.features import descriptions
from tellwhy.features.families import expert
from tellwhy.models.card import InputProfile
from tellwhy.models.estimators.fold_models import FoldModel, FoldModels
from tellwhy.models.estimators.rank_mean import RankMeanEstimator
from tellwhy.models.estimators.scaler import ScoreScaler
from tellwhy.models.trained import TrainedModel

# Expert calculators and their arguments.
STARTER_FEATURES: tuple[tuple[str, dict[str, Any]], ...] = (
    ("active_days", {"days": 7}),
    ("active_days", {}),
    ("items_opened", {}),
    ("handed_in", {}),
    ("missed", {}),
    ("days_to_spare", {}),
    ("mean_score", {}),
    ("score_earned", {}),
)
FLAG_THRESHOLD = 2 / 3  # flags 19% to 26% of OULAD's 2013 enrolments, depending on the day


def build_starter_model(profile: Profile) -> TrainedModel:
    ranks = [expert.build_ranked_feature(*call, profile) for call in STARTER_FEATURES]
    features = descriptions.reword_features(ranks, profile)
    names = [feature.name for feature in features]
    estimator = RankMeanEstimator(np.array([feature.direction for feature in features], float))
    return TrainedModel(
        task="classification",
        threshold=FLAG_THRESHOLD,
        features=features,
        importance=dict.fromkeys(names, 1 / len(names)),
        # Ranks depend on neither the activity types nor the scale of clicks.
        inputs=InputProfile(clock=profile.clock, activities=[], least_clicks=0, unavailable=[]),
        fold_models=FoldModels([], FoldModel(names, estimator, ScoreScaler({}))),
        fold_by_enrolment={},
    )


def add_starter_risk(
    rows: pl.DataFrame, starter: TrainedModel, matrix: pl.DataFrame
) -> pl.DataFrame:
    """Return `rows` with the column `starter_risk`. `matrix` has the starter's features."""
    risks = matrix.select("course", "student", starter_risk=starter.predict(matrix))
    return rows.join(risks, ["course", "student"], "left", maintain_order="left")
