import re

import numpy as np
import polars as pl
import pytest
import shap
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binom
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.utils.validation import check_is_fitted
from statsmodels.stats.proportion import confint_proportions_2indep

from tellwhy.core.errors import InvalidInputError
from tellwhy.fairness.adversarial import AdversarialNetwork, compute_adversary_auc
from tellwhy.fairness.analyses.resampling import resample_table
from tellwhy.fairness.auditing.groups import compute_error_gaps
from tellwhy.fairness.learning import training
from tellwhy.fairness.learning.label_tilting import fit_logistic
from tellwhy.fairness.schemas import FairnessRequest
from tellwhy.fairness.seldonian import (
    NoSolutionError,
    SeldonianLogisticRegression,
    compute_upper_bound,
)
from tellwhy.stats.intervals import Rate
from tests.support.fairness.populations import (
    BIAS_GENERATORS,
    generate_small_class,
    generate_under_recorded,
)

REQUEST = FairnessRequest(method="seldonian", attribute="group", group=["1"], epsilon=0.15)


def sample_population(row_count, seed=0, bias=generate_under_recorded):
    return bias(row_count, np.random.default_rng(seed))


def build_plan(member, student_ids):
    return training.plan_training(
        REQUEST, pl.Series(student_ids.astype(str)), pl.DataFrame({"group": member})
    )


@pytest.mark.parametrize("bias", BIAS_GENERATORS.values())
def test_certified_models_keep_their_bound_on_the_population(bias):
    x, y, member = sample_population(50_000, 99, bias)
    baseline = LogisticRegression().fit(*sample_population(10_000, 0, bias)[:2])
    assert max(compute_error_gaps(baseline.predict(x), y, member)) > 0.15
    solution_count = 0
    for seed in range(8):
        try:
            model = SeldonianLogisticRegression(epsilon=0.1).fit(
                *sample_population(10_000, seed, bias)
            )
        except NoSolutionError:
            continue
        solution_count += 1
        assert max(np.abs(compute_error_gaps(model.predict(x), y, member))) <= 0.1
        assert model.score(x, y) > 1 - y.mean() + 0.07
    assert solution_count >= 6


def test_the_bound_is_newcombes_corrected_for_continuity_on_the_safety_rows():
    x, y, member = sample_population(6000)
    plan = build_plan(member, np.arange(6000) % 5000)
    fitted = training.fit_final_model(plan, x, y)
    flagged = fitted.learner.predict_proba(x)[:, 1] >= fitted.certificate.threshold
    limits = []
    for fail in (0, 1):
        inside, outside = (flagged[plan.safety & (y == fail) & (member == g)] for g in (1, 0))
        counts = inside.sum(), len(inside), outside.sum(), len(outside)
        interval = confint_proportions_2indep(*counts, method="newcomb", alpha=2 * REQUEST.delta)
        limits.append(np.abs(interval).max() + 0.5 / len(inside) + 0.5 / len(outside))
    assert fitted.certificate.bound == pytest.approx(max(limits))
    assert fitted.certificate.safety_students == plan.safety.sum()


@pytest.mark.parametrize(
    ("inside", "outside", "rate"), [(150, 400, 0.5), (300, 700, 0.88), (1000, 2000, 0.1)]
)
def test_model_at_its_bound_passes_with_probability_at_most_delta(inside, outside, rate):
    """The worst case: the true gap is epsilon, and the other gap is exactly zero."""

    def compute_distribution(size, probability):
        counts = np.arange(*binom.interval(1 - 1e-5, size, probability))
        return counts / size, binom.pmf(counts, size, probability)

    inside_rates, inside_masses = compute_distribution(inside, rate + 0.1)
    outside_rates, outside_masses = compute_distribution(outside, rate)
    a, b = (grid.ravel() for grid in np.meshgrid(inside_rates, outside_rates, indexing="ij"))
    exact_rates = [Rate(0.5, 1e9)] * 2
    bounds = compute_upper_bound([Rate(a, inside), Rate(b, outside), *exact_rates], 0.05)
    pass_probability = np.outer(inside_masses, outside_masses).ravel() @ (bounds <= 0.1)
    assert 0.02 < pass_probability <= 0.05


def test_safety_rows_do_not_affect_the_model():
    x, y, member = sample_population(10_000)
    safety = np.arange(10_000) < 6000
    changed = np.where(safety[:, None], 1.05 * x, x)
    first, second = (
        SeldonianLogisticRegression(epsilon=0.2).fit(values, y, member, safety)
        for values in (x, changed)
    )
    assert np.array_equal(first.decision_function(x), second.decision_function(x))


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 30), min_size=4, max_size=80))
def test_each_student_is_in_one_partition_and_tested_once(student_ids):
    student_ids = np.r_[student_ids, 100:120]
    plan = build_plan(np.arange(len(student_ids)) % 2, student_ids)
    assert not set(student_ids[plan.candidate]) & set(student_ids[~plan.candidate])
    assert sorted(student_ids[plan.safety]) == sorted(set(student_ids[~plan.candidate]))


def test_no_solution_leaves_model_unfitted_and_suggests_feasible_settings():
    model = SeldonianLogisticRegression(epsilon=0.05)
    with pytest.raises(NoSolutionError, match="No solution found") as error:
        model.fit(*sample_population(3000))
    with pytest.raises(NotFittedError):
        check_is_fitted(model)
    epsilon, rows = re.search(r"Epsilon (\S+) would .* about ([\d,]+)", str(error.value)).groups()
    clone(model).set_params(epsilon=float(epsilon)).fit(*sample_population(3000, 1))
    model.fit(*sample_population(int(rows.replace(",", "")), 1))


def test_dummy_classifier_is_no_solution():
    x, y, member = sample_population(10_000)
    with pytest.raises(NoSolutionError, match="random classifier"):
        SeldonianLogisticRegression(epsilon=0.1).fit(member[:, None] + 0 * x[:, :1], y, member)


@pytest.mark.parametrize("learner", [SeldonianLogisticRegression(), AdversarialNetwork()])
def test_group_without_failures_cannot_be_estimated(learner):
    x, y, member = sample_population(2000)
    with pytest.raises(InvalidInputError, match=r"(?i)cannot estimate"):
        learner.fit(x, y * (1 - member), member)


def test_resampled_rows_are_never_certified():
    resampled = resample_table(generate_small_class(np.random.default_rng(0)), 1000).rows.rename(
        {"prepared": "group"}
    )
    renamed = pl.Series(np.arange(1000).astype(str))
    for students, columns in (
        (resampled["student"], resampled.select("group")),
        (renamed, resampled),
    ):
        with pytest.raises(InvalidInputError, match=r"Resampled rows .* cannot be certified"):
            training.plan_training(REQUEST, students, columns)


@pytest.mark.parametrize("bias", BIAS_GENERATORS.values())
def test_new_adversary_cannot_predict_the_group_from_the_network(bias):
    x, y, member = sample_population(20_000, 99, bias)
    baseline, constrained = (
        AdversarialNetwork(target).fit(*sample_population(10_000, 0, bias)).decision_function(x)
        for target in (1, 0.51)
    )
    assert roc_auc_score(member, baseline) > 0.62
    assert compute_adversary_auc(constrained, member, np.arange(len(y))) < 0.53
    assert roc_auc_score(y, constrained) > 0.7


def test_adversarial_constraint_generalises_with_many_noise_features():
    def sample_with_noise(rows, seed):
        x, y, member = sample_population(rows, seed)
        return np.c_[x, np.random.default_rng(seed + 1).standard_normal((rows, 100))], y, member

    x, _, member = sample_with_noise(10_000, 9)
    output = AdversarialNetwork(0.5).fit(*sample_with_noise(2000, 0)).decision_function(x)
    assert roc_auc_score(member, output) == pytest.approx(0.5, abs=0.035)


def test_adversary_detects_a_difference_in_variance():
    rng = np.random.default_rng(0)
    member = (rng.random(4000) < 0.3).astype(float)
    output = rng.standard_normal(4000) * (1 + member)
    assert compute_adversary_auc(output, member, np.arange(4000)) == pytest.approx(
        2 / np.pi * np.arctan(2), abs=0.03
    )


@pytest.mark.parametrize("learner", [SeldonianLogisticRegression(0.2), AdversarialNetwork(0.9)])
def test_contributions_are_shap_values_and_keep_their_directions(learner):
    x, y, member = sample_population(5000)
    x[::7, 3], member[::11], x[:, 5] = np.nan, np.nan, 1
    model = clone(learner).set_params(directions=[-1, -1, -1, -1, -1, 0]).fit(x, y, member)
    contributions = model.contributions(x)
    assert model.base_ + contributions.sum(axis=1) == pytest.approx(model.decision_function(x))

    background = x[1:7]
    exact = shap.KernelExplainer(model.decision_function, background).shap_values(
        x[8:10], silent=True
    )
    centred = contributions[8:10] - contributions[1:7].mean(axis=0)
    assert centred == pytest.approx(exact, abs=1e-6)
    for column in range(5):
        observed = np.flatnonzero(~np.isnan(x[:, column]))
        assert np.diff(contributions[observed[x[observed, column].argsort()], column]).max() < 1e-9


@pytest.mark.parametrize("learner", [SeldonianLogisticRegression(0.1), AdversarialNetwork()])
def test_direction_is_reversed_only_when_necessary(learner):
    x, y, member = sample_population(20_000)
    # Every feature is lower in the group, and the last one predicts nothing.
    biased = np.c_[x[:, :3], x[:, 5] - 2 * member]
    assert (
        clone(learner).set_params(directions=[-1] * 4).fit(biased, y, member).count_reversals() == 1
    )
    # With unbiased marks available, reversing would only improve accuracy.
    with_marks = np.c_[biased, x[:, 3]]
    model = clone(learner).set_params(directions=[-1] * 5).fit(with_marks, y, member)
    for increment in np.eye(5):
        assert (
            model.decision_function(with_marks + increment) <= model.decision_function(with_marks)
        ).all()
    assert max(np.abs(compute_error_gaps(model.predict(with_marks), y, member))) < 0.1


def test_group_size_counts_students_not_enrolments():
    student_ids = np.arange(2000) % 100
    with pytest.raises(InvalidInputError, match="fewer than 10 students are in the group"):
        build_plan((student_ids < 5).astype(int), student_ids)
    # The value 2 belongs to one student, in twenty rows.
    assert build_plan(np.where(student_ids == 0, 2, student_ids % 2), student_ids).others == ["0"]
    flagged, y = np.random.default_rng(0).random((2, 2000)) < 0.5
    assert compute_error_gaps(flagged, y, student_ids < 5, student_ids) == (None, None)


def test_baseline_fit_matches_scikit_learn():
    x, y, _ = sample_population(2000)
    reference = LogisticRegression(alpha=5, tol=1e-8).fit(x[:, 3:], y)
    weights = fit_logistic(np.c_[x[:, 3:], np.ones(2000)], y, ridge=5)
    assert weights == pytest.approx([*reference.coef_[0], *reference.intercept_], abs=1e-3)
