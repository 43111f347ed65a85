import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, optimize, stats
from scipy.special import expit

from tellwhy.decisions.inference import contrasts, nested_logistic
from tellwhy.decisions.schemas import COUNT_OUTCOMES, INTERCEPT, Effect
from tests.support.decisions.simulation import (
    CONDITIONS,
    compute_leading_contrasts,
    compute_true_difference,
    simulate_log,
)


def compute_effects(log, conditions=CONDITIONS):
    effects = contrasts.adjust_p_values(
        contrasts.compare_conditions(log, conditions), COUNT_OUTCOMES
    )
    return {(effect.outcome, effect.model, effect.term): effect for effect in effects}


def test_nested_fit_maximises_the_reference_likelihood():
    rng = np.random.default_rng(1)
    participant, condition = np.repeat(np.arange(30), 4), np.tile([0, 0, 1, 1], 30)
    eta = 0.8 * condition + 1.2 * rng.normal(size=30)[participant] + 2 * rng.normal(size=120)
    events = rng.binomial(3, expit(eta))
    z = np.linspace(-7, 7, 57)
    density = stats.norm.pdf(z)

    def compute_loss(theta):
        p = expit(theta[condition, None, None] + theta[2] * z[:, None] + theta[3] * z)
        k = events[:, None, None]
        tasks = integrate.trapezoid(p**k * (1 - p) ** (3 - k) * density, z)
        participants = integrate.trapezoid(tasks.reshape(30, 4, -1).prod(axis=1) * density, z)
        return -np.log(participants).sum()

    optimum = optimize.minimize(compute_loss, [0, 1, 1, 2]).x
    fit = nested_logistic.fit_nested_logistic(participant, condition, np.full(120, 3), events)
    assert [*fit.log_odds, fit.participant_sd, fit.task_sd] == pytest.approx(optimum, abs=0.005)


@pytest.mark.parametrize("design", [{"keep": 0.9}, {"pool": 16}])
def test_leading_tests_have_nominal_size_under_the_null(design):
    p = [
        row["p"]
        for seed in range(30)
        for row in compute_leading_contrasts(
            simulate_log(90, seed, **design), [*COUNT_OUTCOMES, "trust", "rair"]
        )
    ]
    assert 0.01 < np.mean(np.less(p, 0.05)) < 0.1
    assert 0.4 < np.mean(p) < 0.62


def test_size_is_nominal_with_twelve_shared_tasks():
    """RSR then has one task per condition, so the task variance comes from the other tasks."""
    logs = (simulate_log(120, seed, pool=4, task_sd=0.6) for seed in range(200))
    p = [row["p"] for log in logs for row in compute_leading_contrasts(log, ["rsr"])]
    assert 0.02 < np.mean(np.less(p, 0.05)) < 0.08


def test_log_odds_and_proportion_statistics_agree_with_shared_tasks():
    log = simulate_log(179, pool=4, shifts=(0, 0, -3))
    effect = compute_effects(log)["overcompliance", "logistic_by_task", "tsfresh"]
    half_width = (effect.difference_high - effect.difference_low) / 2
    expected = effect.difference / half_width * stats.t.ppf(0.975, effect.df)
    assert effect.statistic == pytest.approx(expected, rel=0.25)


def test_unequal_groups_get_welch_error_and_df():
    log = simulate_log(300, between=True).with_columns(task=pl.col("participant") + pl.col("task"))
    is_small_group = pl.col("participant").str.slice(1).cast(int) <= 18
    log = log.filter((pl.col("condition") == "expert") | is_small_group)
    means = log.group_by("participant", "condition").agg(pl.col("trust").mean())
    expected = stats.ttest_ind(
        *(means.filter(condition=c)["trust"] for c in ("tsfresh", "expert")), equal_var=False
    )
    effect = compute_effects(log)["trust", "linear_by_task", "tsfresh"]
    assert effect.statistic == pytest.approx(expected.statistic)
    assert effect.df == pytest.approx(expected.df, abs=1)


@pytest.mark.parametrize("compliant_condition", ["expert", "tsfresh"])
def test_count_without_log_odds_is_tested_as_a_difference_in_proportions(compliant_condition):
    final = pl.when(pl.col("condition") == compliant_condition).then("advice").otherwise("final")
    log = simulate_log(40).with_columns(final=final, task=pl.col("participant") + pl.col("task"))
    wrong = log.filter(pl.col("advice") != pl.col("truth"))
    shares = dict(
        wrong.group_by("condition").agg((pl.col("final") == pl.col("advice")).mean()).rows()
    )
    effects = compute_effects(log)
    effect = effects["overcompliance", "linear_by_task", "tsfresh"]
    assert effect.estimate == pytest.approx(shares["tsfresh"] - shares["expert"])
    assert (effect.holm_family, effect.p_holm < 0.05) == ("primary", True)
    assert not effects["overcompliance", "logistic_by_task", "tsfresh"].leading


def test_reference_without_advice_is_replaced_in_compliance_tests():
    log = simulate_log(30).with_columns(
        advice=pl.when(pl.col("condition") != "expert").then("advice")
    )
    effects = compute_effects(log)
    subset = compute_effects(log.filter(pl.col("condition") != "expert"), CONDITIONS[1:])
    key = ("overcompliance", "logistic_by_task", "tsfresh")
    assert effects[key].reference == "featuretools"
    assert effects[key].p == pytest.approx(subset[key].p)
    assert effects["team_accuracy", "linear_by_task", "tsfresh"].reference == "expert"


def test_simulated_effects_are_recovered():
    effects = compute_effects(simulate_log(1000, shifts=(0, 0, -0.8)))
    for outcome in COUNT_OUTCOMES:
        for term, shift in (("featuretools", 0), ("tsfresh", -0.8)):
            effect = effects[outcome, "logistic_by_task", term]
            assert effect.difference == pytest.approx(
                compute_true_difference(outcome, shift), abs=0.035
            )
            assert (effect.p_holm < 0.05) == bool(shift)


def test_leading_test_is_a_paired_t_test_with_independent_tasks():
    log = simulate_log(25).with_columns(task=pl.col("participant") + pl.col("task"))
    means = log.pivot("condition", index="participant", values="trust", aggregate_function="mean")
    expected = stats.ttest_rel(means["tsfresh"], means["expert"])
    effect = compute_effects(log)["trust", "linear_by_task", "tsfresh"]
    assert (effect.statistic, effect.p) == pytest.approx((expected.statistic, expected.pvalue))


def test_duplicated_levels_do_not_increase_the_statistic():
    log = simulate_log(80, shifts=(0, -0.3, -0.6), keep=1)
    key = ("undercompliance", "logistic_by_task", "tsfresh")
    copies, first = compute_effects(log)[key], compute_effects(log.filter(level=1))[key]
    assert copies.statistic == pytest.approx(first.statistic, rel=0.1)


def test_zero_participant_variance_gives_correct_estimate_and_singular_flag():
    log = simulate_log(40).with_columns(
        seconds=10
        + pl.col("seconds")
        - pl.col("seconds").mean().over("participant")
        + 3 * (pl.col("condition") == "tsfresh")
    )
    means = dict(log.group_by("condition").agg(pl.col("seconds").mean()).rows())
    effect = compute_effects(log)["decision_time", "linear", "tsfresh"]
    assert effect.singular
    assert effect.estimate == pytest.approx(means["tsfresh"] - means["expert"])


def test_between_subjects_linear_model_is_a_t_test():
    log = simulate_log(30, between=True).filter(pl.col("condition") != "featuretools")
    means = log.group_by("participant", "condition").agg(pl.col("seconds").mean())
    expected = stats.ttest_ind(
        *(means.filter(condition=c)["seconds"] for c in ("expert", "tsfresh"))
    )
    effect = compute_effects(log, ["tsfresh", "expert"])["decision_time", "linear", "expert"]
    assert (effect.statistic, effect.p) == pytest.approx((expected.statistic, expected.pvalue))


@pytest.mark.parametrize(
    ("log", "reason"),
    [
        (simulate_log(2), "needs 5 participants"),
        (simulate_log(9).head(0), "No answer"),
        (simulate_log(9).filter(condition="expert"), "'expert'|No answer in"),
        (simulate_log(9).with_columns(final="advice"), "always|never|do not vary"),
    ],
)
def test_too_little_data_gives_a_reason_and_no_number(log, reason):
    for (outcome, _, _), effect in compute_effects(log).items():
        if outcome in ("overcompliance", "undercompliance"):
            assert (effect.estimate, effect.se, effect.p) == (None, None, None)
            assert any(part in effect.reason for part in reason.split("|"))


def test_undersized_condition_does_not_block_the_others():
    log = simulate_log(30).filter(
        (pl.col("condition") != "tsfresh") | (pl.col("participant") == "p1")
    )
    effects = compute_effects(log)
    assert "has 1" in effects["overcompliance", "logistic", "tsfresh"].reason
    assert effects["overcompliance", "logistic", "featuretools"].se > 0


@given(st.integers(0, 10_000), st.integers(5, 12), st.floats(0.05, 1), st.booleans())
@settings(max_examples=10, derandomize=True, deadline=None)
def test_any_small_log_gets_finite_numbers_or_a_reason(seed, participants, share, between):
    log = simulate_log(participants * (1 + between), seed, keep=0.95, pool=4, between=between)
    for effect in compute_effects(log.sample(fraction=share, seed=seed)).values():
        if effect.reason is None:
            assert np.isfinite([effect.estimate, effect.low, effect.high]).all()
            assert effect.se > 1e-6
            assert 0 <= effect.p <= 1
        else:
            assert effect.estimate is effect.p is None


def test_holm_adjusts_each_family_separately():
    def build_effect(outcome, p, term="b"):
        return Effect(outcome=outcome, model="linear", term=term, p=p, leading=True)

    effects = [build_effect("trust", p) for p in (0.04, 0.01, 0.03)]
    effects += [build_effect("rair", 0.02), build_effect("trust", 0.001, INTERCEPT)]
    adjusted = [effect.p_holm for effect in contrasts.adjust_p_values(effects, ["trust"])]
    assert adjusted == pytest.approx([0.06, 0.03, 0.06, 0.02, None])


def test_levels_are_compared_with_the_lowest():
    log = simulate_log(40).with_columns(trust=pl.col("trust") + 0.5 * (pl.col("level") == 3))
    effects = {e.term: e for e in contrasts.compare_levels(log) if e.outcome == "trust"}
    assert effects["3"].low < 0.5 < effects["3"].high
    assert effects["2"].low < 0 < effects["2"].high
