"""The shared statistical methods, against published values and definitions."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm
from sklearn.metrics import roc_auc_score
from statsmodels.stats.multitest import multipletests

from tellwhy.stats.auc import compute_auc, compute_weighted_auc
from tellwhy.stats.cross_validation import NO_FOLD, assign_folds, assign_shuffled_folds
from tellwhy.stats.intervals import (
    Mean,
    Rate,
    compute_difference_interval,
    compute_difference_p_value,
    compute_wilson_interval,
)
from tellwhy.stats.multiple_testing import adjust_holm

quick = settings(max_examples=30, derandomize=True, deadline=None)
seeds = st.integers(0, 10_000)
rates = st.builds(Rate, st.integers(0, 20).map(lambda count: count / 20), st.floats(5, 500))


@quick
@given(rates, st.floats(0.5, 13))
def test_wilson_limits_are_the_roots_of_the_score_equation(rate, critical_value):
    low, high = compute_wilson_interval(rate.value, rate.count, critical_value)
    assert low < high
    for limit in (low, high):
        expected = critical_value**2 * limit * (1 - limit) / rate.count
        assert (rate.value - limit) ** 2 == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ((56, 70, 48, 80), (0.0524, 0.3339)),
        ((9, 10, 3, 10), (0.1705, 0.8090)),
        ((0, 10, 0, 20), (-0.1611, 0.2775)),
        ((10, 10, 0, 20), (0.6791, 1.0)),
    ],
)
def test_difference_interval_matches_newcombe_1998(counts, expected):
    """Method 10 of Newcombe (1998), Statistics in Medicine 17, 873-890."""
    first, second = (Rate(events / trials, trials) for events, trials in (counts[:2], counts[2:]))
    assert compute_difference_interval(first, second) == pytest.approx(expected, abs=5e-5)


@quick
@given(rates, rates)
def test_difference_interval_reaches_zero_at_the_p_value(first, second):
    p_value = compute_difference_p_value(first, second)
    assert p_value == pytest.approx(compute_difference_p_value(second, first))
    if p_value > 1e-12:
        limits = compute_difference_interval(first, second, norm.isf(p_value / 2))
        assert np.abs(limits).min() == pytest.approx(0, abs=1e-5)


def test_p_value_of_two_means_is_the_z_test():
    assert compute_difference_p_value(Mean(3, 9), Mean(13, 16)) == pytest.approx(2 * norm.sf(2))
    assert compute_difference_p_value(Mean(3, 0), Mean(3, 0)) == 1
    assert compute_difference_p_value(Mean(3, 0), Mean(4, 0)) < 1e-12


@pytest.mark.parametrize(
    ("p_values", "expected"),
    [
        ([], []),
        ([0.2], [0.2]),
        # Ascending: 0.005 * 4, 0.01 * 3, 0.03 * 2, then the running maximum over 0.04 * 1.
        ([0.01, 0.04, 0.03, 0.005], [0.03, 0.06, 0.06, 0.02]),
        ([0.9, 0.6], [1, 1]),
    ],
)
def test_holm_adjustment_follows_its_definition(p_values, expected):
    assert adjust_holm(p_values) == pytest.approx(expected)


def test_holm_adjustment_matches_statsmodels():
    p_values = np.random.default_rng(0).random(40).round(2) ** 4
    assert adjust_holm(p_values) == pytest.approx(multipletests(p_values, method="holm")[1])


@quick
@given(seeds)
def test_auc_matches_scikit_learn_with_ties_and_weights(seed):
    random = np.random.default_rng(seed)
    labels, scores = random.permutation(30) < 12, random.integers(6, size=30)
    assert compute_auc(labels, scores) == pytest.approx(roc_auc_score(labels, scores))
    scores, weights = np.sort(scores), random.random((2, 30))
    expected = [roc_auc_score(labels, scores, sample_weight=row) for row in weights]
    assert compute_weighted_auc(labels.astype(float), scores, weights) == pytest.approx(expected)


@quick
@given(seeds, st.integers(2, 5))
def test_folds_group_students_and_balance_strata(seed, fold_count):
    random = np.random.default_rng(seed)
    students = np.r_[np.arange(40), random.integers(40, size=60)]
    strata, order = random.random(40) < 0.3, random.permutation(37)
    folds = assign_folds(students, fold_count, order=order, strata=strata)
    assert (folds == folds[students]).all()
    assert (folds[37:40] == NO_FOLD).all()
    for mask in (strata[:37], ~strata[:37], slice(None)):
        assert np.ptp(np.bincount(folds[:37][mask], minlength=fold_count)) <= 1


def test_shuffled_folds_are_a_seeded_permutation_modulo_the_fold_count():
    students = np.arange(50) // 2
    expected = np.random.default_rng(3).permutation(25)[students] % 4
    assert (assign_shuffled_folds(students, 4, seed=3) == expected).all()
