import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from tellwhy.monitoring import outcomes
from tellwhy.monitoring.schemas import OutcomeResult


def draw_calibrated(rng, student_count):
    risks = rng.beta(1.2, 2, student_count)
    return rng.random(student_count) < risks, risks


POPULATION_AUC = roc_auc_score(*draw_calibrated(np.random.default_rng(0), 50_000))


def evaluate_calibrated(failed, risks):
    return outcomes.evaluate_risks(failed, risks, POPULATION_AUC, is_calibrated=True)


def test_metrics_match_their_definitions():
    failed, risks = np.array([0, 1, 0, 1] * 5, bool), np.array([0.12, 0.18, 0.74, 0.9] * 5)
    result = evaluate_calibrated(failed, risks)
    assert result.auc == pytest.approx(roc_auc_score(failed, risks))
    assert result.calibration_error == pytest.approx((0.7 + 0.74 + 0.1) / 4)
    assert result.bias == pytest.approx(0.485 - 0.5)


@pytest.mark.parametrize("student_count", [25, 100, 500])
def test_a_correct_model_is_rarely_degraded(student_count):
    rng = np.random.default_rng(1)
    results = [evaluate_calibrated(*draw_calibrated(rng, student_count)) for _ in range(100)]
    assert np.mean([bool(result.degradations) for result in results]) <= 0.05


def test_a_lost_ranking_and_a_bias_are_each_named():
    rng = np.random.default_rng(2)
    failed, risks = draw_calibrated(rng, 400)
    (ranking,) = evaluate_calibrated(failed, rng.permutation(risks)).degradations
    (bias,) = evaluate_calibrated(failed, risks / 2).degradations
    assert ranking.startswith("The AUC is")
    assert bias.startswith("The mean risk was")


def test_an_uncalibrated_model_has_only_an_auc():
    failed, risks = draw_calibrated(np.random.default_rng(3), 400)
    result = outcomes.evaluate_risks(failed, risks / 2, None, is_calibrated=False)
    assert result.auc == pytest.approx(roc_auc_score(failed, risks))
    assert (result.calibration_error, result.bias, result.degradations) == (None, None, [])
    assert outcomes.evaluate_risks(failed, 1 - risks, None, is_calibrated=False).degradations


@pytest.mark.parametrize(("error", "is_degraded"), [(10, False), (20, True)])
def test_scores_are_degraded_by_a_larger_error(error, is_degraded):
    result = outcomes.evaluate_scores(np.resize([error, -error], 30), np.zeros(30), card_rmse=10)
    assert result.rmse == pytest.approx(error)
    assert bool(result.degradations) == is_degraded


@pytest.mark.parametrize(
    ("labels", "student_count", "has_note"),
    [([0, 1] * 5, 20, False), ([0, 1] * 4, 8, True), ([0, 1] * 5, 21, True), ([1] * 20, 20, True)],
)
def test_metrics_need_enough_varied_outcomes(labels, student_count, has_note):
    assert bool(outcomes.check_labels(pl.Series(labels), student_count)) == has_note


def test_gaps_omit_groups_under_the_minimum_size():
    groups = ["a"] * 40 + ["b"] * 40 + ["rare"] * 9
    failed = np.resize([True, False], len(groups))
    risks = np.where(failed & (np.array(groups) == "a"), 0.9, 0.1)
    rows = pl.DataFrame({"student": range(len(groups)), "fail": failed, "risk": risks})
    result = outcomes.add_fairness_gaps(OutcomeResult(), rows, pl.DataFrame({"x": groups}), 0.5)
    assert [(gap.measure, abs(gap.value), gap.real) for gap in result.fairness_gaps] == [
        ("tpr", 1, True),
        ("fpr", 0, False),
    ]
    assert "rare" not in result.model_dump_json()
