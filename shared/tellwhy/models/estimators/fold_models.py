"""The estimators of one model: one for each cross-validation fold, and the final one."""

from dataclasses import dataclass

import polars as pl

from tellwhy.models.arrays import Floats
from tellwhy.models.estimators.algorithms import FairEstimator, StandardEstimator
from tellwhy.models.estimators.rank_mean import RankMeanEstimator
from tellwhy.models.estimators.scaler import ScoreScaler
from tellwhy.stats.cross_validation import NO_FOLD

Estimator = StandardEstimator | FairEstimator | RankMeanEstimator


@dataclass(frozen=True)
class FoldModel:
    """One estimator, with the features that were selected on its own training rows."""

    feature_names: list[str]
    estimator: Estimator
    score_scaler: ScoreScaler

    def compute_output(self, x: Floats, courses: pl.Series) -> Floats:
        mean, std = self.score_scaler.get_moments(courses)
        return mean + std * self.estimator.compute_output(x)

    def explain_output(self, x: Floats, courses: pl.Series) -> tuple[Floats, Floats]:
        mean, std = self.score_scaler.get_moments(courses)
        base, contributions = self.estimator.explain_output(x)
        return mean + std * base, std[:, None] * contributions


@dataclass(frozen=True)
class FoldModels:
    """`folds[k]` was fitted without fold k, and scores it. `final` scores every other row."""

    folds: list[FoldModel]
    final: FoldModel

    def get_model(self, fold: int) -> FoldModel:
        return self.final if fold == NO_FOLD else self.folds[fold]
