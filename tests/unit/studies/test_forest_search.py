from itertools import permutations

import numpy as np
import pytest
from sklearn.model_selection import StratifiedKFold, cross_val_score

from tellwhy.studies.stimuli import forest_search


@pytest.fixture(scope="module")
def population():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1500, 12))
    return x, x @ np.linspace(1.3, 0, 12) ** 3 + rng.normal(size=1500) * 1.5 > 0


@pytest.mark.parametrize("case", ["continuous", "missing", "ties", "large", "one_class"])
def test_shap_values_are_mean_marginal_contributions_over_all_orders(population, case):
    x, y = population[0][:400, :3].copy(), population[1][:400]
    if case == "missing":
        x[y & (x[:, 1] > 0), 0] = x[::3, 2] = np.nan
    x = {"ties": (3 * x).round() / 10, "large": 2.0**24 + (9 * x).round()}.get(case, x)
    forest = forest_search.fit_classifier(x, y | (case == "one_class"), seed=0)
    rows, background = x[:20], x[100:130]

    def predict_mean(known_columns):
        mixed = np.where(np.isin(range(3), known_columns), rows[:, None], background)
        return (
            forest_search.predict_probability(forest, mixed.reshape(-1, 3))
            .reshape(len(rows), -1)
            .mean(axis=1)
        )

    expected = np.zeros(rows.shape)
    for order in permutations(range(3)):
        means = [predict_mean(order[:count]) for count in range(4)]
        expected[:, order] += np.diff(means, axis=0).T / 6
    base, values = forest_search.compute_shap_values(forest, rows, background)
    assert base == pytest.approx(predict_mean(())[0])
    np.testing.assert_allclose(values, expected, atol=1e-6)


def test_subsets_are_distinct_and_keep_their_accuracy_on_other_folds(population):
    x, y = population
    subsets, _ = forest_search.SubsetSearch(x, y, np.arange(len(y)), seed=0).find_in_band(
        4, 2, 0.70, 0.75
    )
    assert len({subset.columns for subset in subsets}) == 2
    for subset in subsets:
        folds = StratifiedKFold(3, shuffle=True, random_state=1)
        accuracy = cross_val_score(
            forest_search.fit_classifier(x, y, seed=1), x[:, subset.columns], y, cv=folds
        ).mean()
        assert 0.70 <= subset.accuracy <= 0.75
        assert accuracy == pytest.approx(subset.accuracy, abs=0.025)


def test_each_student_is_in_one_fold(population):
    x, y = population
    students = np.arange(len(y)) // 3
    folds = forest_search.SubsetSearch(x, y, students, seed=0).folds
    assert len(set(zip(students, folds, strict=True))) == len(set(students))
