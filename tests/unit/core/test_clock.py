from datetime import UTC, date, datetime
from functools import cache

import polars as pl
from hypothesis import example, given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from tellwhy.datasets.synthetic import generate


@cache
def generate_undated_tables(today):
    """Return the synthetic tables with each date and time as an offset from `today`."""
    tables = generate(12, finished=1, length_days=28, running_day=20, today=today)
    midnight = datetime(today.year, today.month, today.day, tzinfo=UTC)
    return tables | {
        "courses": tables["courses"].with_columns(pl.col("starts_on") - today),
        "events": tables["events"].with_columns(pl.col("time") - midnight),
    }


@settings(max_examples=10)
@given(st.dates(date(2020, 1, 1), date(2060, 1, 1)))
@example(date(2028, 2, 29))
@example(date(2028, 1, 1))
@example(date(2027, 3, 29))
def test_one_seed_gives_the_same_synthetic_rows_on_any_date(today):
    expected, actual = map(generate_undated_tables, (date(2027, 1, 6), today))
    assert actual.keys() == expected.keys()
    for name in expected:
        assert_frame_equal(actual[name], expected[name])
