from collections import Counter
from datetime import UTC, datetime

import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from tellwhy.datasets.store import deduplication
from tellwhy.datasets.tables import TABLES

COLUMNS = ["student", "activity", "day", "resource", "time", "count"]
NOON = datetime(2024, 9, 2, 12, 0, 1, tzinfo=UTC)
LETTERS = st.sampled_from("ab")
CLICKS = st.lists(
    st.tuples(LETTERS, LETTERS, st.integers(0, 1), st.none() | LETTERS, st.integers(1, 3)),
    max_size=12,
)


def build_events(clicks, time):
    rows = [(*click[:4], time, click[4]) for click in clicks]
    return pl.DataFrame(rows, {c: TABLES["events"].schema[c] for c in COLUMNS}, orient="row")


def count_clicks(rows):
    return sum((Counter({row[:4]: row[-1]}) for row in rows), Counter())


@given(CLICKS, CLICKS, st.sampled_from([(None, None), (NOON, None), (None, NOON)]))
def test_live_events_are_reduced_to_the_multiset_difference(live, exported, times):
    remaining = deduplication.drop_exported_events(
        build_events(live, times[0]), build_events(exported, times[1])
    )
    assert count_clicks(remaining.rows()) == count_clicks(live) - count_clicks(exported)
