"""Generation of feature sets, forests and stimuli from one family's features on one dataset."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import r2_score, roc_auc_score

from tellwhy.core.errors import InvalidInputError
from tellwhy.core.privacy_limits import MIN_GROUP_SIZE
from tellwhy.features.definition import Feature
from tellwhy.predictions.explanations.sentences import format_quantity, to_third_person
from tellwhy.studies.design import default_texts
from tellwhy.studies.design.design import Design
from tellwhy.studies.stimuli import forest_search
from tellwhy.studies.stimuli.forest_search import FeatureSubset
from tellwhy.studies.stimuli.materials import FeatureSet, StimulusDraft
from tellwhy.text.formatting import format_count

ANSWER_OPTIONS = {"outcome": ["pass", "fail"], "score": ["high", "low"]}


class TooAccurateError(InvalidInputError):
    """The features predict better than the accuracy band allows."""


def split_enrolments(
    outcomes: pl.DataFrame, dataset: str, design: Design
) -> tuple[pl.DataFrame, str]:
    """Label the enrolments, and hold out `design.test_share` of the students for tasks.

    `label` is true for a fail or, if only scores are known, a score below the course median.
    """
    target = "outcome" if outcomes["outcome"].count() else "score"
    is_below_median = pl.col("score") < pl.col("score").median().over("course")
    label = pl.col("outcome") == "fail" if target == "outcome" else is_below_median
    rows = outcomes.select("course", "student", "score", label=label)
    rows = rows.drop_nulls("label").sort("course", "student")
    students = sorted(
        rows["student"].unique(),
        key=lambda student: hashlib.sha256(f"{design.seed}:{student}".encode()).digest(),
    )
    holdout_students = students[: round(design.test_share * len(students))]
    rows = rows.with_columns(is_holdout=pl.col("student").is_in(holdout_students))
    is_holdout = pl.col("is_holdout")
    for condition, min_count in ((~is_holdout, MIN_GROUP_SIZE), (is_holdout, 1)):
        labels = rows.filter(condition)["label"]
        if min(labels.sum(), (~labels).sum()) < min_count:
            negative, positive = ANSWER_OPTIONS[target]
            raise InvalidInputError(
                f"Dataset {dataset!r} has {(~rows['label']).sum()} `{negative}` and "
                f"{rows['label'].sum()} `{positive}` students on `as_of_day`. A study needs "
                f"{MIN_GROUP_SIZE} of each for training and one held out. Import more courses."
            )
    return rows, target


@dataclass(frozen=True)
class SourceMatrix:
    """One family's feature matrix `x`, aligned with the `rows` of `split_enrolments`."""

    dataset: str
    source: str
    target: str
    context_text: str | None
    rows: pl.DataFrame
    features: Sequence[Feature]
    x: np.ndarray

    @property
    def is_holdout(self) -> np.ndarray:
        return self.rows["is_holdout"].to_numpy()

    @property
    def labels(self) -> np.ndarray:
        return self.rows["label"].to_numpy()


def generate_stimuli(
    matrix: SourceMatrix, design: Design, set_numbers: Sequence[int], stimuli_per_set: int
) -> tuple[list[FeatureSet], list[StimulusDraft]]:
    """Return the feature sets `set_numbers`, and `stimuli_per_set` stimuli of each."""
    rng = np.random.default_rng(design.seed)
    background = matrix.x[~matrix.is_holdout]
    background = background[rng.permutation(len(background))[: forest_search.BACKGROUND_ROW_COUNT]]
    use_counts = np.zeros(len(matrix.rows), int)
    sets, drafts = [], []
    subsets = _select_subsets(matrix, design, len(set_numbers))
    for number, subset in zip(set_numbers, subsets, strict=True):
        x = matrix.x[:, subset.columns]
        forest, held_out, predictions = _fit_and_evaluate(matrix, x, design.seed, subset.balanced)
        features = [matrix.features[column] for column in subset.columns]
        sets.append(
            FeatureSet(
                source=matrix.source,
                number=number,
                dataset=matrix.dataset,
                features=features,
                cross_validated_accuracy=subset.accuracy,
                held_out=held_out,
            )
        )
        selected = _select_rows(matrix, design, x, predictions, use_counts, stimuli_per_set, rng)
        use_counts[selected] += 1
        base, shap_values = forest_search.compute_shap_values(
            forest, x[selected], background[:, subset.columns]
        )
        options = ANSWER_OPTIONS[matrix.target]
        shared = {
            "text": matrix.context_text,
            "question": default_texts.QUESTIONS[matrix.target],
            "options": options,
            "facts": _describe_model(design, len(features), held_out["accuracy"]),
        }
        importances = forest.feature_importances_
        for row, contributions in zip(selected.tolist(), shap_values, strict=True):
            course = matrix.rows["course"][row]
            peers = x[(matrix.rows["course"] == course).to_numpy()]
            columns = zip(features, x[row], peers.T, importances, contributions, strict=True)
            descriptions = [_describe_feature(*column) for column in columns]
            shap = {"base": base, "output": base + float(contributions.sum()), "towards": options}
            drafts.append(
                StimulusDraft(
                    source=matrix.source,
                    feature_set=number,
                    dataset=matrix.dataset,
                    course=course,
                    student=matrix.rows["student"][row],
                    advice=options[int(predictions[row])],
                    truth=options[int(matrix.labels[row])],
                    content=shared | {"shap": shap, "features": descriptions},
                )
            )
    return sets, drafts


def evaluate_all_features(matrix: SourceMatrix, design: Design) -> dict[str, float]:
    """Return the holdout metrics of a forest on all features of `matrix`."""
    x, is_holdout = matrix.x, matrix.is_holdout
    metrics = _fit_and_evaluate(matrix, x, design.seed)[1]
    if matrix.target == "score":
        score = matrix.rows["score"].to_numpy()
        forest = forest_search.fit_regressor(x[~is_holdout], score[~is_holdout], design.seed)
        metrics["r2"] = float(r2_score(score[is_holdout], forest.predict(x[is_holdout])))
    return metrics


def _select_subsets(matrix: SourceMatrix, design: Design, count: int) -> list[FeatureSubset]:
    size, feature_count = design.features_per_set, len(matrix.features)
    source_name = f"{matrix.source!r} on dataset {matrix.dataset!r}"
    if feature_count < size:
        raise InvalidInputError(
            f"{source_name} has {feature_count} usable features, and a set needs {size}. Lower "
            "`features_per_set`, or choose a later `as_of_day`."
        )
    if design.accuracy_band is None:
        # Partition random permutations, so that each feature is used and no set has all the best.
        rng = np.random.default_rng(design.seed)
        queue: list[int] = []
        partition = []
        for _ in range(count):
            if len(queue) < size:
                permutation = rng.permutation(feature_count)
                queue += [column for column in permutation if column not in queue]
            partition.append(FeatureSubset(tuple(queue[:size]), None))
            queue = queue[size:]
        return partition

    low, high = design.accuracy_band
    train = ~matrix.is_holdout
    students = matrix.rows["student"].rank("dense").to_numpy()
    x, y = matrix.x[train], matrix.labels[train]
    search = forest_search.SubsetSearch(x, y, students[train], design.seed)
    subsets, nearest = search.find_in_band(size, count, low, high)
    if len(subsets) < count:
        hint = "" if np.isnan(nearest) else f" The nearest accuracy outside it was {nearest:.3f}."
        raise (TooAccurateError if nearest > high else InvalidInputError)(
            f"{source_name} has only {len(subsets)} of the required {count} sets of {size} "
            f"features with an accuracy from {low:g} to {high:g}.{hint} Widen `accuracy_band`, "
            f"or choose {'an earlier' if nearest > high else 'a later'} `as_of_day`."
        )
    return subsets


def _fit_and_evaluate(
    matrix: SourceMatrix, x: np.ndarray, seed: int, balanced: bool = False
) -> tuple[RandomForestClassifier, dict[str, float], np.ndarray]:
    """Return a forest, its holdout metrics, and its predicted label for every row."""
    is_holdout, labels = matrix.is_holdout, matrix.labels
    forest = forest_search.fit_classifier(x[~is_holdout], labels[~is_holdout], seed, balanced)
    risk = forest_search.predict_probability(forest, x)
    accuracy = float(((risk >= 0.5) == labels)[is_holdout].mean())
    auc = float(roc_auc_score(labels[is_holdout], risk[is_holdout]))
    return forest, {"accuracy": accuracy, "auc": auc}, risk >= 0.5


def _select_rows(
    matrix: SourceMatrix,
    design: Design,
    x: np.ndarray,
    predictions: np.ndarray,
    use_counts: np.ndarray,
    count: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return `count` holdout rows, preferring informative values and then unused rows."""
    values = pl.DataFrame(x, orient="row", nan_to_null=True).hstack([matrix.rows["course"]])
    value = pl.exclude("course")
    is_uninformative = value.is_null() | (value.n_unique().over("course") == 1)
    uninformative_counts = values.select(is_uninformative).sum_horizontal().to_numpy()
    rows = rng.permutation(np.flatnonzero(matrix.is_holdout))
    rows = rows[np.lexsort((use_counts[rows], uninformative_counts[rows]))]
    if design.wrong_share is None:
        return rows[:count]
    # Balance the predicted labels within right and wrong advice, so the label is no cue to either.
    is_wrong = predictions != matrix.labels
    wrong_count = round(count * min(max(design.wrong_share, 1 / 3), 2 / 3))
    selected = []
    for wrong_advice, group_size in ((False, count - wrong_count), (True, wrong_count)):
        group = rows[is_wrong[rows] == wrong_advice]
        direction = predictions[group]
        rank = np.where(direction, np.cumsum(direction), np.cumsum(~direction))
        selected.append(group[np.argsort(rank, kind="stable")[:group_size]])
    return np.concatenate(selected)


def _describe_model(design: Design, feature_count: int, accuracy: float) -> str:
    """Return the level 1 text. With a band it is identical for all sets, to avoid a confound."""
    band = design.accuracy_band
    accuracy_text = f"{band[0]:.0%} to {band[1]:.0%}" if band else f"{accuracy:.0%}"
    return (
        "The model is a random forest that learnt from other students, and sees "
        f"{format_count(feature_count, 'fact')} about each. "
        f"In tests it was right for {accuracy_text} of students."
    )


def _describe_feature(
    feature: Feature, value: float, peers: np.ndarray, importance: float, contribution: float
) -> dict[str, Any]:
    number = None if np.isnan(value) else float(value)
    observed, typical = peers[~np.isnan(peers)], None
    if len(observed) >= MIN_GROUP_SIZE:
        typical = format_quantity(float(np.median(observed)), feature.unit).partition(" ")[0]
    return {
        "name": feature.name,
        "description": to_third_person(feature.description),
        "value": number,
        "display": format_quantity(number, feature.unit),
        "typical": typical,
        "importance": float(importance),
        "contribution": float(contribution),
    }
