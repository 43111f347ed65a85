import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tellwhy.core.errors import InvalidInputError
from tellwhy.fairness.analyses.resampling import resample_table
from tests.support.fairness.populations import generate_small_class


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.integers(0, 10_000))
def test_marginals_and_correlations_are_kept(seed):
    small = generate_small_class(np.random.default_rng(seed))
    resampled = resample_table(small, 10_000, seed)
    large = resampled.rows.select(small.columns)
    for name in small.columns:
        below = [
            frame[name].sort().search_sorted(small[name]) / len(frame) for frame in (small, large)
        ]
        assert (below[0] - below[1]).abs().max() < 1e-3
    error = np.abs(np.corrcoef(small.to_numpy().T) - np.corrcoef(large.to_numpy().T)).max()
    assert error < 0.03
    assert resampled.correlations["error"].max() == pytest.approx(error)
    assert resampled.correlations["attainable"].all()


def test_rows_are_new_and_repeatable():
    small = generate_small_class(np.random.default_rng(0))
    rows = resample_table(small, 5000).rows
    assert rows.join(small, small.columns, "semi").height < 50
    assert rows.equals(resample_table(small, 5000).rows)


def test_a_correlation_at_its_bound_is_reached():
    small = generate_small_class(np.random.default_rng(0)).select(
        "clicks", "posts", top=pl.col("clicks").rank() > 120, double=2 * pl.col("clicks")
    )
    assert resample_table(small, 10_000).correlations["error"].max() < 0.03


def test_text_and_missing_values_keep_their_shares_and_ids_are_left_out():
    small = generate_small_class(np.random.default_rng(0), 100).with_columns(
        student=pl.int_range(100),
        email=pl.format("{}@example.org", pl.int_range(100)),
        prepared=pl.col("prepared").replace_strict({0: "low", 1: "high"}),
        clicks=pl.when(pl.int_range(100) >= 10).then("clicks"),
    )
    resampled = resample_table(small, 1000)
    assert resampled.rows["clicks"].null_count() == 100
    assert (resampled.rows["prepared"] == "low").mean() == (small["prepared"] == "low").mean()
    assert "email" not in resampled.rows.columns
    assert "student, email" in resampled.notes[0]


def test_too_small_or_resampled_table_is_rejected():
    small = generate_small_class(np.random.default_rng(0))
    with pytest.raises(InvalidInputError, match="at least 20 rows"):
        resample_table(small.head(5), 1000)
    with pytest.raises(InvalidInputError, match="table is resampled"):
        resample_table(resample_table(small, 200).rows, 1000)
