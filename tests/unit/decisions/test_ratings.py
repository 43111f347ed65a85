import numpy as np
import polars as pl
import pytest
from scipy import stats

from tellwhy.decisions.inference import ratings

SENTENCES = ["Days on which you logged in", "Kurtosis of your quiz latencies", "Your best score"]


def simulate_ratings(participant_count, ease=0.0, seed=0):
    """Simulate ratings of 24 features per participant. Expert ones are higher by `ease`."""
    rng = np.random.default_rng(seed)
    features = pl.DataFrame(
        {
            "feature": [f"f{i}" for i in range(24)],
            "family": ["expert", "tsfresh"] * 12,
            "data_type": ["score", "click", "time"] * 8,
            "depth": [1, 1, 2, 2, 3, 3, 4, 4] * 3,
            "functions": [[f"g{int(i**0.6)}", "sum"][: 1 + i % 2] for i in range(24)],
            "description": [f"{SENTENCES[i % 3]} {'again ' * i}" for i in range(24)],
            "feature_effect": rng.normal(0, 0.15, 24),
        }
    )
    participants = pl.DataFrame(
        {
            "participant": range(participant_count),
            "participant_effect": rng.normal(0, 0.3, participant_count),
        }
    )
    rows = participants.join(features, how="cross")
    mean = (
        2.7
        + rows["participant_effect"]
        + rows["feature_effect"]
        + ease * (rows["family"] == "expert")
    )
    return rows.with_columns(rating=rng.normal(mean, 0.6).round().clip(1, 5))


def index_effects(effects):
    return {(effect.model, effect.factor, effect.term): effect for effect in effects}


def test_simulated_family_difference_is_recovered():
    rows = simulate_ratings(60, ease=0.8)
    effects = index_effects(ratings.run_rating_tests(rows))
    ranks, tie = stats.rankdata(rows["rating"]), stats.tiecorrect(stats.rankdata(rows["rating"]))
    n, expert = rows.height, (rows["family"] == "expert").to_numpy()
    h = 12 / (n * (n + 1)) * sum(ranks[m].sum() ** 2 / m.sum() for m in (expert, ~expert))
    assert effects["kruskal_wallis", "family", "family"].statistic == pytest.approx(
        (h - 3 * (n + 1)) / tie
    )
    contrast = effects["linear", "family", "tsfresh"]
    assert contrast.low < -0.8 < contrast.high < 0
    assert effects["linear", "family", "family"].statistic == pytest.approx(contrast.statistic**2)
    assert ("linear", "depth", "3 or more") in effects
    assert effects["kruskal_wallis", "function", "function"].note == ratings.OVERLAP_NOTE


def test_feature_effects_are_not_attributed_to_families():
    effects = [
        index_effects(ratings.run_rating_tests(simulate_ratings(100, seed=seed)))
        for seed in range(8)
    ]
    rejected = {
        model: sum(effect[model, "family", "family"].p < 0.05 for effect in effects)
        for model in ("linear", "kruskal_wallis")
    }
    assert rejected["linear"] <= 1 < rejected["kruskal_wallis"]


def test_exposure_is_correlated_over_functions():
    rows = simulate_ratings(10)
    points = rows.explode("functions").group_by("functions").agg(pl.len(), pl.col("rating").mean())
    effects = index_effects(ratings.run_rating_tests(rows))
    effect = effects["spearman", "exposure", "exposure"]
    assert (effect.estimate, effect.p) == pytest.approx(stats.spearmanr(points["len", "rating"]))
    assert effects["spearman", "word_frequency", "word_frequency"].df == 24 - 2


@pytest.mark.parametrize(
    "rows", [simulate_ratings(0), simulate_ratings(2), simulate_ratings(9).with_columns(rating=3)]
)
def test_too_little_data_gives_reasons(rows):
    effects = ratings.run_rating_tests(rows)
    assert {effect.model for effect in effects} == {"kruskal_wallis", "linear", "spearman"}
    assert all(effect.reason and effect.p is None for effect in effects)


def test_effect_of_a_co_occurring_function_is_recovered():
    """A feature's duplicate rows under several functions must not bias effects towards 0."""
    other = pl.when(pl.col("family") == "expert").then(pl.lit("mean")).otherwise(pl.lit("variance"))
    rows = simulate_ratings(40, ease=0.9).with_columns(functions=pl.concat_list(other, "data_type"))
    means = dict(rows.group_by("family").agg(pl.col("rating").mean()).rows())
    effects = index_effects(ratings.run_rating_tests(rows))
    mean, variance = (effects["linear", "function", name].estimate for name in ("mean", "variance"))
    assert mean - variance == pytest.approx(means["expert"] - means["tsfresh"], abs=0.01)
    assert effects["linear", "function", "function"].p < 0.01
