import numpy as np
import pytest
import shap
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import lsq_linear
from scipy.special import expit
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LogisticRegression

from tellwhy.models.estimators.algorithms import fit_estimator, fit_platt_scaling
from tellwhy.models.estimators.tree_shap import LeafTable, TreeNodes
from tellwhy.stats.constrained_glm import fit_signed_regression, solve_signed_quadratic

ALGORITHMS = ["default", "boosting", "linear", "random_forest"]
DIRECTIONS = [-1, 1, 0, -1]


@pytest.fixture(scope="module")
def rows():
    """The last column raises the risk, which opposes its entry in `DIRECTIONS`."""
    random = np.random.default_rng(0)
    x = random.normal(size=(400, 4))
    truth = -x[:, 0] + x[:, 1] * (x[:, 2] > 0) + x[:, 3]
    x[random.random(x.shape) < 0.1] = np.nan
    return x.astype(np.float32), truth, (random.random(400) < expit(truth)).astype(float)


@pytest.fixture(scope="module", params=ALGORITHMS)
def fitted(request, rows):
    x, _, failed = rows
    return fit_estimator(request.param, "classification", x, failed, DIRECTIONS)


def test_contributions_sum_to_the_output_minus_its_training_mean(fitted, rows):
    estimator, x = fitted, rows[0]
    base, contributions = estimator.explain_output(x)
    assert base + contributions.sum(axis=1) == pytest.approx(estimator.compute_output(x), abs=1e-9)
    assert base == pytest.approx(estimator.compute_output(x).mean(), abs=1e-6)


def test_contributions_match_shap_kernel_explainer(fitted, rows):
    estimator, x = fitted, rows[0]
    explainer = shap.KernelExplainer(estimator.compute_output, x)
    expected = explainer.shap_values(x[:2], silent=True, l1_reg=False)
    assert estimator.explain_output(x[:2])[1] == pytest.approx(expected, abs=1e-5)


def test_directions_hold_when_the_data_oppose_them(fitted, rows):
    estimator, x = fitted, rows[0]
    increased = x + np.float32([0, 0, 0, 1])
    output_change = estimator.compute_output(increased) - estimator.compute_output(x)
    contribution_change = (
        estimator.explain_output(increased)[1][:, 3] - estimator.explain_output(x)[1][:, 3]
    )
    assert max(output_change.max(), contribution_change.max()) <= 1e-9


def test_directions_are_negated_for_regression(rows):
    x, truth, _ = rows
    estimator = fit_estimator("default", "regression", x, -truth, [-1, 1, 0, 1])
    assert np.corrcoef(estimator.compute_output(x), -truth)[0, 1] > 0.85


def test_leaf_table_matches_forest_predictions(rows):
    x, truth, _ = rows
    forest = RandomForestRegressor(5, max_depth=6, random_state=0).fit(x, truth)
    trees = [TreeNodes.from_sklearn(estimator.tree_) for estimator in forest.estimators_]
    assert LeafTable.from_trees(trees, x).compute_output(x) / 5 == pytest.approx(forest.predict(x))


def test_unconstrained_logistic_weights_match_scikit_learn(rows):
    z, failed = np.nan_to_num(rows[0]).astype(float), rows[2]
    weights, intercept = fit_signed_regression(z, failed, np.zeros(4), penalty=5, logistic=True)
    reference = LogisticRegression(alpha=5, tol=1e-8).fit(z, failed)
    assert [*weights, intercept] == pytest.approx(
        [*reference.coef_[0], *reference.intercept_], abs=1e-3
    )


@given(st.lists(st.sampled_from([-1, 0, 1]), min_size=1, max_size=6), st.integers(0, 1000))
def test_signed_weights_match_bounded_least_squares(signs, seed):
    random, signs = np.random.default_rng(seed), np.array(signs)
    x, y = random.normal(size=(30, len(signs))), random.normal(size=30)
    bounds = np.where(signs > 0, 0, -np.inf), np.where(signs < 0, 0, np.inf)
    expected = lsq_linear(x, y, bounds, method="bvls").x
    assert solve_signed_quadratic(x.T @ x, x.T @ y, signs) == pytest.approx(expected, abs=1e-8)


def test_calibration_recovers_a_slope_and_never_reverses_one():
    random = np.random.default_rng(1)
    output = random.normal(size=20_000)
    failed = (random.random(len(output)) < expit(2 * output - 1)).astype(float)
    assert fit_platt_scaling(output, failed) == pytest.approx((2, -1), abs=0.07)
    assert fit_platt_scaling(-output, failed)[0] == 0
