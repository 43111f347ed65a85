"""A trained model, which scores each row with an estimator that was not fitted on it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl
from scipy.special import expit

from tellwhy.datasets.snapshot import Snapshot
from tellwhy.features.definition import Feature
from tellwhy.models.arrays import Floats, Mask, to_array
from tellwhy.models.card import InputProfile
from tellwhy.models.compatibility import find_incompatibility
from tellwhy.models.estimators.fold_models import FoldModel, FoldModels
from tellwhy.models.estimators.rank_mean import RankMeanEstimator
from tellwhy.models.recipe import Task
from tellwhy.stats.cross_validation import NO_FOLD

LOW_SCORE_QUANTILE = 0.25  # a predicted score under this quantile is at risk


@dataclass(frozen=True)
class ExplainedPredictions:
    prediction: Floats
    at_risk: Mask
    out_of_fold: Mask
    output: Floats
    base: Floats
    contributions: Floats
    used: Mask


def index_folds(rows: pl.DataFrame) -> dict[tuple[str, str], int]:
    """Key by enrolment, so that the final model scores returning and new students alike."""
    return {(c, s): fold for c, s, fold in rows.select("course", "student", "fold").iter_rows()}


@dataclass(frozen=True)
class TrainedModel:
    task: Task
    threshold: float
    features: list[Feature]  # those of the final model first, then any that only a fold uses
    importance: dict[str, float]
    inputs: InputProfile
    fold_models: FoldModels
    fold_by_enrolment: dict[tuple[str, str], int]

    @property
    def calibrated(self) -> bool:
        return not isinstance(self.fold_models.final.estimator, RankMeanEstimator)

    @property
    def units(self) -> Literal["log-odds", "score", "rank"]:
        if not self.calibrated:
            return "rank"
        return "log-odds" if self.task == "classification" else "score"

    @property
    def final_features(self) -> list[Feature]:
        return self.features[: len(self.fold_models.final.feature_names)]

    def find_incompatibility(self, snapshot: Snapshot) -> str | None:
        return find_incompatibility(self.inputs, snapshot)

    def predict(self, matrix: pl.DataFrame) -> Floats:
        """Return each row's risk or score, from an estimator that was not fitted on that row."""
        output = np.zeros(matrix.height)
        for model, rows, _, x in self._partition_rows(matrix):
            output[rows] = model.compute_output(x, matrix["course"].filter(rows))
        return self.convert_output(output)

    def flag_at_risk(self, prediction: Floats) -> Mask:
        is_risk = self.task == "classification"
        return prediction >= self.threshold if is_risk else prediction <= self.threshold

    def explain(self, matrix: pl.DataFrame) -> ExplainedPredictions:
        base, contributions = np.zeros(matrix.height), np.zeros((matrix.height, len(self.features)))
        used, out_of_fold = np.zeros(contributions.shape, bool), np.zeros(matrix.height, bool)
        for model, rows, columns, x in self._partition_rows(matrix):
            cells, courses = np.ix_(rows, np.array(columns)), matrix["course"].filter(rows)
            base[rows], contributions[cells] = model.explain_output(x, courses)
            used[cells], out_of_fold[rows] = True, model is not self.fold_models.final
        used &= (contributions != 0) | [self.importance.get(f.name) != 0 for f in self.features]
        if not self.calibrated:
            used &= np.isfinite(to_array(matrix, self.features))
        output = base + contributions.sum(axis=1)
        prediction = self.convert_output(output)
        at_risk = self.flag_at_risk(prediction)
        return ExplainedPredictions(
            prediction, at_risk, out_of_fold, output, base, contributions, used
        )

    def convert_output(self, output: Floats) -> Floats:
        """Convert from `units` to a risk or a score."""
        return expit(output) if self.units == "log-odds" else output

    def _partition_rows(
        self, matrix: pl.DataFrame
    ) -> Iterator[tuple[FoldModel, Mask, list[int], Floats]]:
        x = to_array(matrix, self.features)
        column_by_name = {feature.name: index for index, feature in enumerate(self.features)}
        enrolments = zip(matrix["course"].to_list(), matrix["student"].to_list(), strict=True)
        folds = np.array([self.fold_by_enrolment.get(key, NO_FOLD) for key in enrolments], int)
        for fold in np.unique(folds):
            model, rows = self.fold_models.get_model(fold), folds == fold
            columns = [column_by_name[name] for name in model.feature_names]
            yield model, rows, columns, x[np.ix_(rows, np.array(columns))]
