"""The mixed models against R 4.5, lme4 2.0.6 and lmerTest 3.2.1, and against closed forms."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from tellwhy.decisions.inference import mixed_models

GROUPS = ["a", "b", "c"]
CROSSED = ["participant", "feature"]


def build_ratings(feature_scale=1.0):
    """Return an unbalanced synthetic table, free of random numbers so that R gets the same."""
    rows = []
    for participant, feature in np.ndindex(9, 10):
        noise = (7 * participant + 3 * feature + participant * feature**2) ** 2 % 13
        if (participant + 2) * (feature + 1) % 7 > 1:
            value = noise / 4 + participant**2 % 5 + feature_scale * (feature**3 % 7)
            rows.append((participant, feature, GROUPS[feature**2 % 7 % 3], value))
    return pl.DataFrame(rows, [*CROSSED, "group", "value"], orient="row")


def get_fields(terms, *names):
    return np.array([[term[name] for name in names] for term in terms])


@pytest.mark.parametrize(
    ("feature_scale", "expected_terms", "expected_f_test"),
    [
        (
            1,
            [
                (3.875857, 1.851030, 8.169452),
                (2.039418, 2.010489, 5.977647),
                (3.519894, 2.406006, 6.007667),
            ],
            {"statistic": 1.0856052, "df": 6.0006503, "p": 0.3959027, "singular": False},
        ),
        (
            0,
            [
                (3.875421, 0.7860238, 8.682972),
                (0.03961383, 0.3395463, 51.151929),
                (0.02033441, 0.4222252, 51.143380),
            ],
            {"statistic": 0.007074057, "df": 51.14227, "p": 0.9929519, "singular": True},
        ),
    ],
)
def test_crossed_model_matches_lmertest(feature_scale, expected_terms, expected_f_test):
    fit = mixed_models.fit_linear_model(build_ratings(feature_scale), GROUPS, CROSSED)
    actual = get_fields(mixed_models.extract_linear_terms(fit, GROUPS), "estimate", "se", "df")
    np.testing.assert_allclose(actual, expected_terms, rtol=1e-4)
    assert mixed_models.compute_omnibus_test(fit) == pytest.approx(expected_f_test, rel=1e-4)


@pytest.mark.parametrize(
    ("events", "expected", "singular"),
    [
        (
            (0.7 * pl.col("value")).floor(),
            [(-0.3319462, 0.5105912), (-0.0516604, 0.3363608), (-0.0551089, 0.4157515)],
            False,
        ),
        (
            pl.col("feature") % 4 + 1,
            [(0, 0.2390457), (-0.4054651, 0.2845213), (0, 0.3518658)],
            True,
        ),
    ],
)
def test_logistic_model_matches_glmer(events, expected, singular):
    """With `tolPwrss=1e-13`: at its default, glmer's standard errors are 0.7% smaller here."""
    terms = mixed_models.fit_logistic_terms(
        build_ratings(0).with_columns(events=events, trials=5), GROUPS
    )
    np.testing.assert_allclose(get_fields(terms, "estimate", "se"), expected, atol=1e-4)
    assert terms[0]["singular"] == singular


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.integers(0, 10_000), st.sampled_from([8, 60, 3000]), st.sampled_from([1e-4, 1, 1e5]))
def test_balanced_linear_model_is_a_paired_t_test_in_any_unit(seed, participant_count, unit):
    rng = np.random.default_rng(seed)
    levels = 20 * rng.normal(size=(participant_count, 1))
    values = unit * (1000 + levels + rng.normal(size=(participant_count, 2)))
    rows = pl.DataFrame(values, ["a", "b"]).with_row_index("participant")
    term = mixed_models.fit_linear_terms(
        rows.unpivot(index="participant", variable_name="group"), ["a", "b"]
    )[1]
    expected = stats.ttest_rel(values[:, 1], values[:, 0])
    assert (term["statistic"], term["df"]) == pytest.approx(
        (expected.statistic, expected.df), rel=1e-3
    )


def test_sparse_crossing_of_many_levels_recovers_the_standard_error():
    """Each feature's effect has variance 1, so a group's mean has variance near 1 / 100."""
    rng = np.random.default_rng(0)
    participant, feature = np.arange(12_000) // 6, rng.integers(300, size=12_000)
    effects = stats.zscore(rng.normal(size=(100, 3))).ravel()
    value = effects[feature] + 0.2 * (rng.normal(size=2000)[participant] + rng.random(12_000))
    rows = pl.DataFrame({"participant": participant, "feature": feature, "value": value})
    rows = rows.with_columns(group=np.array(GROUPS)[feature % 3])
    term = mixed_models.extract_linear_terms(
        mixed_models.fit_linear_model(rows, GROUPS, CROSSED), GROUPS
    )[1]
    assert (term["estimate"], term["se"]) == pytest.approx((0, np.sqrt(2 / 99)), abs=0.005)
    assert term["df"] == pytest.approx(297, abs=1)


@pytest.mark.parametrize("factors", [["participant"], ["feature"], CROSSED])
def test_zero_residual_variance_gives_a_reason(factors):
    rows = build_ratings().with_columns(value=pl.sum_horizontal(factors) + (pl.col("group") == "b"))
    fit = mixed_models.fit_linear_model(rows, GROUPS, CROSSED)
    assert (
        mixed_models.extract_linear_terms(fit, GROUPS)
        == [{"reason": mixed_models.NO_VARIATION}] * 3
    )
