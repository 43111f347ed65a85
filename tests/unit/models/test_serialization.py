import json
import re
from io import BytesIO

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tellwhy.fairness.adversarial import AdversarialNetwork
from tellwhy.fairness.seldonian import SeldonianLogisticRegression
from tellwhy.models.estimators.algorithms import ALGORITHMS, FairEstimator, fit_estimator
from tellwhy.models.estimators.fold_models import FoldModel, FoldModels
from tellwhy.models.estimators.scaler import ScoreScaler
from tellwhy.models.estimators.serialization import deserialize_models, serialize_models

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(200, 3))
Y, GROUP = (X[:, 0] + RANDOM.normal(size=200) > 0) * 1.0, RANDOM.integers(2, size=200)
X[::7, 1] = np.nan
NAMES = ["clicks", "clicks_on__форум/1", 'a "quoted" name']
COURSES = pl.Series(["007", "unseen"] * 100)


def build_model(estimator):
    return FoldModel(NAMES, estimator, ScoreScaler({"007": (60.5, 9.0)}, 50.0, 12.0))


LINEAR_MODEL = build_model(fit_estimator("linear", "classification", X, Y, [0, 0, 0]))
CONTENT = serialize_models(FoldModels([], LINEAR_MODEL))


@pytest.fixture(scope="module")
def models():
    standard = [fit_estimator(name, "classification", X, Y, [1, 0, 0]) for name in ALGORITHMS]
    seldonian = FairEstimator(SeldonianLogisticRegression().fit_candidate(X, Y, GROUP), 0.25)
    adversarial = FairEstimator(AdversarialNetwork().fit(X, Y, GROUP))
    return FoldModels([*map(build_model, [*standard, seldonian])], build_model(adversarial))


def assert_same_model(actual, expected):
    assert actual.feature_names == expected.feature_names
    np.testing.assert_equal(actual.compute_output(X, COURSES), expected.compute_output(X, COURSES))
    np.testing.assert_equal(actual.explain_output(X, COURSES), expected.explain_output(X, COURSES))


def test_every_estimator_round_trips_exactly(models):
    loaded = deserialize_models(serialize_models(models))
    assert_same_model(loaded.final, models.final)
    for actual, expected in zip(loaded.folds, models.folds, strict=True):
        assert_same_model(actual, expected)


def test_the_archive_has_plain_arrays_and_no_class_or_module_name(models):
    archive = np.load(BytesIO(serialize_models(models)), allow_pickle=False)
    assert {array.dtype.kind for array in archive.values()} == set("Sbif")
    assert not re.search(r"tellwhy|sklearn|[A-Z][a-z]", archive["header"].item().decode())


@pytest.mark.parametrize(
    "entries",
    [{"header": json.dumps({"version": 2, "models": []})}, {"header": np.array([{}], object)}],
    ids=["later version", "pickled object"],
)
def test_an_unsupported_archive_is_rejected(entries):
    np.savez(buffer := BytesIO(), **entries)
    with pytest.raises(ValueError, match="cannot be read") as raised:
        deserialize_models(buffer.getvalue())
    assert re.search("version is 2|allow_pickle=False", str(raised.value.__cause__))


@given(st.integers(0, len(CONTENT) - 1), st.booleans())
def test_a_corrupt_archive_never_loads_as_a_different_model(index, is_truncated):
    suffix = b"" if is_truncated else bytes([CONTENT[index] ^ 0xFF]) + CONTENT[index + 1 :]
    try:
        loaded = deserialize_models(CONTENT[:index] + suffix)
    except ValueError:
        return
    assert_same_model(loaded.final, LINEAR_MODEL)
