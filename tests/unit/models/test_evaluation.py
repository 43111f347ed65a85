import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

from tellwhy.models.evaluation.metrics import evaluate_model


def build_rows(y, prediction, baseline=0.4, course="A"):
    rows = pl.DataFrame({"y": y, "prediction": prediction}).with_row_index("student")
    return rows.with_columns(
        pl.col("y").cast(float),
        course=course if isinstance(course, pl.Series) else pl.lit(course),
        baseline=baseline,
        at_risk=pl.col("prediction") >= 0.5,
    )


def generate_risks(seed, size=200):
    random = np.random.default_rng(seed)
    risk = random.random(size).round(1)  # rounded, so that there are ties
    return random.random(size) < risk, risk


@settings(max_examples=10)
@given(st.integers(0, 1000))
def test_classification_metrics_match_scikit_learn(seed):
    y, risk = generate_risks(seed, 60)
    results = evaluate_model(build_rows(y, risk), "classification")
    expected = {
        "auc": metrics.roc_auc_score(y, risk),
        "accuracy": metrics.accuracy_score(y, risk >= 0.5),
        "recall": metrics.recall_score(y, risk >= 0.5),
        "precision": metrics.precision_score(y, risk >= 0.5),
        "false_positive_rate": 1 - metrics.recall_score(~y, risk < 0.5),
        "brier": metrics.brier_score_loss(y, risk),
    }
    assert {name: results.metrics[name] for name in expected} == pytest.approx(expected)
    curve = np.array([(point.false_positive_rate, point.recall) for point in results.roc]).T
    assert metrics.auc(*curve) == pytest.approx(expected["auc"])


def test_regression_metrics_match_scikit_learn():
    y, noise = np.random.default_rng(0).normal(50, 10, (2, 100))
    prediction = y + (noise - 50) / 2
    results = evaluate_model(build_rows(y, prediction, baseline=50.0), "regression")
    assert results.metrics == pytest.approx(
        {
            "r2": metrics.r2_score(y, prediction),
            "rmse": metrics.root_mean_squared_error(y, prediction),
            "mae": metrics.mean_absolute_error(y, prediction),
        }
    )
    assert results.beats_baseline


def test_calibration_error_is_the_mean_gap_over_bands():
    y = [1] * 5 + [0] * 5 + [1] * 30
    results = evaluate_model(build_rows(y, [0.25] * 10 + [0.95] * 30), "classification")
    assert results.metrics["calibration_error"] == pytest.approx(0.25 * 0.25 + 0.75 * 0.05)


def test_interval_has_binomial_width_regardless_of_repeats():
    rows = build_rows(*generate_risks(0, 1000))
    once, thrice = (evaluate_model(pl.concat([rows] * n), "classification", n) for n in (1, 3))
    accuracy, (low, high) = once.metrics["accuracy"], once.intervals["accuracy"]
    assert high - low == pytest.approx(3.92 * (accuracy * (1 - accuracy) / 1000) ** 0.5, rel=0.15)
    assert thrice.intervals["accuracy"] == pytest.approx((low, high))
    assert thrice.courses[0].students == 1000


def test_noise_does_not_beat_the_baseline():
    assert not evaluate_model(
        build_rows(generate_risks(0)[0], generate_risks(1)[1]), "classification"
    ).beats_baseline
    assert evaluate_model(build_rows(*generate_risks(0)), "classification").beats_baseline


def test_metrics_are_null_for_a_tiny_course_and_auc_for_a_single_class():
    y, risk = generate_risks(0)
    y[5:25] = False
    courses = pl.Series(["tiny"] * 5 + ["all passed"] * 20 + ["usual"] * 175)
    results = evaluate_model(build_rows(y, risk, course=courses), "classification")
    passed, tiny, _ = results.courses
    assert set(tiny.metrics.values()) == {None}
    assert passed.metrics["auc"] is None
    assert passed.metrics["accuracy"] == pytest.approx((risk[5:25] < 0.5).mean())
