"""The stored format of a model's estimators: a NumPy `.npz` archive with no pickled object.

The entry `header` is JSON: `version`, and `models` with the scalars and strings of the final
model and then of each fold. The arrays of the model at index i are the entries `i/KEY`.
Every string literal here is part of the format. A change needs a new version and a migration.
"""

import json
from io import BytesIO
from typing import Any

import numpy as np
from numpy.lib.npyio import NpzFile

from tellwhy.fairness.adversarial import AdversarialNetwork
from tellwhy.fairness.seldonian import SeldonianLogisticRegression
from tellwhy.models.estimators.algorithms import FairEstimator, StandardEstimator
from tellwhy.models.estimators.fold_models import Estimator, FoldModel, FoldModels
from tellwhy.models.estimators.rank_mean import RankMeanEstimator
from tellwhy.models.estimators.scaler import FeatureScaler, ScoreScaler
from tellwhy.models.estimators.tree_shap import LeafTable

FORMAT_VERSION = 1
FAIR_CLASSIFIERS = {"seldonian": SeldonianLogisticRegression, "adversarial": AdversarialNetwork}

Record = dict[str, Any]


def serialize_models(models: FoldModels) -> bytes:
    records = [_encode_model(model) for model in (models.final, *models.folds)]
    arrays: Record = {}
    for index, record in enumerate(records):
        for key in [key for key, value in record.items() if isinstance(value, np.ndarray)]:
            arrays[f"{index}/{key}"] = record.pop(key)
    header, buffer = json.dumps({"version": FORMAT_VERSION, "models": records}), BytesIO()
    np.savez(buffer, allow_pickle=False, header=header.encode(), **arrays)
    return buffer.getvalue()


def deserialize_models(content: bytes) -> FoldModels:
    """Raise `ValueError` if `content` is corrupt or has another version."""
    try:
        arrays = dict(NpzFile(BytesIO(content), allow_pickle=False))
        header = json.loads(arrays.pop("header").item())
        if header["version"] != FORMAT_VERSION:
            raise ValueError(f"The format version is {header['version']}, not {FORMAT_VERSION}.")
        for entry, array in arrays.items():
            index, key = entry.split("/", 1)
            header["models"][int(index)][key] = array
        final, *folds = map(_decode_model, header["models"])
    except Exception as error:  # a corrupt zip file raises many unrelated types
        raise ValueError("The estimator archive cannot be read.") from error
    return FoldModels(folds, final)


def _encode_model(model: FoldModel) -> Record:
    scaler = model.score_scaler
    return {
        "features": model.feature_names,
        "score_moments": scaler.by_course,
        "score_mean": scaler.mean,
        "score_std": scaler.std,
    } | _encode_estimator(model.estimator)


def _encode_estimator(estimator: Estimator) -> Record:
    if isinstance(estimator, RankMeanEstimator):
        return {"kind": "rank_mean", "directions": estimator.directions}
    if isinstance(estimator, FairEstimator):
        return _encode_fair(estimator)
    return _encode_standard(estimator)


def _decode_estimator(record: Record) -> Estimator:
    if record["kind"] == "rank_mean":
        return RankMeanEstimator(record["directions"])
    return _decode_standard(record) if record["kind"] == "plain" else _decode_fair(record)


def _decode_model(record: Record) -> FoldModel:
    moments = {course: (mean, std) for course, (mean, std) in record["score_moments"].items()}
    return FoldModel(
        record["features"],
        _decode_estimator(record),
        ScoreScaler(moments, record["score_mean"], record["score_std"]),
    )


def _encode_standard(estimator: StandardEstimator) -> Record:
    scaler, leaves = estimator.scaler, estimator.leaves
    record = {
        "kind": "plain",
        "intercept": estimator.intercept,
        "weights": estimator.weights,
        "clip_low": scaler.low,
        "clip_high": scaler.high,
        "arcsinh_scale": scaler.arcsinh_scale,
        "mean": scaler.mean,
        "std": scaler.std,
        "missing_rate": scaler.missing_rate,
    }
    if leaves:
        record |= {
            "condition_feature": leaves.feature,
            "condition_low": leaves.low,
            "condition_high": leaves.high,
            "condition_missing": leaves.missing,
            "leaf_paths": leaves.paths,
            "leaf_values": leaves.value,
            "leaf_pattern_rates": leaves.pattern_rates,
        }
    return record


def _decode_standard(record: Record) -> StandardEstimator:
    scaler = FeatureScaler(
        low=record["clip_low"],
        high=record["clip_high"],
        arcsinh_scale=record["arcsinh_scale"],
        mean=record["mean"],
        std=record["std"],
        missing_rate=record["missing_rate"],
    )
    leaves = None
    if "leaf_values" in record:
        leaves = LeafTable(
            feature=record["condition_feature"],
            low=record["condition_low"],
            high=record["condition_high"],
            missing=record["condition_missing"],
            paths=record["leaf_paths"],
            value=record["leaf_values"],
            pattern_rates=record["leaf_pattern_rates"],
        )
    return StandardEstimator(scaler, record["intercept"], record["weights"], leaves)


def _encode_fair(estimator: FairEstimator) -> Record:
    classifier = estimator.classifier
    return {
        "kind": next(kind for kind, cls in FAIR_CLASSIFIERS.items() if type(classifier) is cls),
        "intercept": classifier.base_,
        "shift": estimator.shift,
        "weights": classifier.coef_,
        "centres": classifier.centres_,
        "has_missing": classifier.has_missing_,
    } | {f"knots/{column}": knots for column, knots in enumerate(classifier.knots_)}


def _decode_fair(record: Record) -> FairEstimator:
    """Restore only what `decision_function` and `contributions` read."""
    classifier, column_count = FAIR_CLASSIFIERS[record["kind"]](), len(record["features"])
    classifier.base_ = record["intercept"]
    classifier.coef_ = record["weights"]
    classifier.centres_ = record["centres"]
    classifier.has_missing_ = record["has_missing"]
    classifier.knots_ = [record[f"knots/{column}"] for column in range(column_count)]
    classifier.n_features_in_ = column_count
    return FairEstimator(classifier, record["shift"])
