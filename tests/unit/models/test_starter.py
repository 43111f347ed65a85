"""The starter's rule, and its comparison with a trained model."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import rankdata
from sklearn.metrics import roc_auc_score

from tellwhy.datasets.synthetic import PROFILE
from tellwhy.features.families import expert
from tellwhy.models.estimators.rank_mean import RankMeanEstimator
from tellwhy.models.evaluation.metrics import compare_with_starter
from tellwhy.models.matrices import matrix_of
from tellwhy.models.starter import build_starter_model
from tests.support.predictions.school import take_large_snapshot

COLUMN = st.tuples(st.floats(0, 100), st.sampled_from([-1.0, 1.0]))


def test_the_risk_is_the_mean_of_the_signed_class_ranks():
    model, snapshots = build_starter_model(PROFILE), [take_large_snapshot()]
    ranks = []
    for feature in model.features:
        unranked = expert.get_unranked_feature(feature, PROFILE)
        values = feature.direction * matrix_of(snapshots, [unranked])[unranked.name].to_numpy()
        ranks.append((rankdata(values, nan_policy="omit") - 0.5) / np.isfinite(values).sum())
    actual = model.predict(matrix_of(snapshots, model.features))
    assert actual == pytest.approx(np.nanmean(ranks, axis=0), abs=1e-6)


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(COLUMN, min_size=1, max_size=6))
def test_an_undefined_feature_changes_no_risk(columns):
    percentiles, directions = map(list, zip(*columns, strict=True))
    expected = RankMeanEstimator(np.array(directions)).compute_output(np.array([percentiles]))
    estimator = RankMeanEstimator(np.array([*directions, 1]))
    assert estimator.compute_output(np.array([[*percentiles, np.nan]])) == pytest.approx(expected)


@pytest.mark.parametrize(("signal", "expected"), [(0.5, False), (1, False), (2, True)])
def test_only_a_better_ranking_beats_the_starter(signal, expected):
    fail, noise = np.arange(400) % 3 == 0, np.random.default_rng(0).normal(size=400)
    risk, starter_risk = signal * fail + noise, fail + noise
    columns = {"student": range(400), "fail": fail, "risk": risk, "starter_risk": starter_risk}
    comparison = compare_with_starter(pl.DataFrame(columns))
    assert comparison.auc == pytest.approx(roc_auc_score(fail, starter_risk))
    assert comparison.auc + comparison.difference == pytest.approx(roc_auc_score(fail, risk))
    assert comparison.beats_starter is expected
