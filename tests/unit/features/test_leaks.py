"""No feature of any family may depend on the future, an outcome or another course."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tellwhy.datasets.synthetic import PROFILE
from tellwhy.features import registry
from tellwhy.features.batch import SnapshotBatch
from tellwhy.features.definition import Feature
from tests.support.features.courses import (
    COURSE,
    DAY,
    FAMILIES,
    get_candidates,
    get_snapshot,
    get_tables,
)
from tests.support.snapshots import compute_features, take_single_snapshot

every_family = pytest.mark.parametrize("family", FAMILIES)


@cache
def compute_baseline(family):
    return compute_features(get_snapshot(), get_candidates(family))


def compute_with(family, **overrides):
    course = take_single_snapshot(get_tables() | overrides, COURSE, DAY, PROFILE)
    return compute_features(course, get_candidates(family))


def delete_future():
    marked = pl.col("graded_day") <= DAY
    return {
        "events": get_tables()["events"].filter(pl.col("day") <= DAY),
        "submissions": get_tables()["submissions"]
        .filter(pl.col("submitted_day") <= DAY)
        .with_columns(score=pl.when(marked).then("score")),
        "enrolments": get_tables()["enrolments"].with_columns(
            outcome=pl.lit(None, pl.String),
            score=pl.lit(None, pl.Float64),
            left_day=pl.when(pl.col("left_day") <= DAY).then("left_day"),
        ),
    }


def change_future():
    def replace_future(day, column, value):
        return pl.when(pl.col(day) > DAY).then(value).otherwise(column).alias(column)

    return {
        "events": get_tables()["events"].with_columns(
            replace_future("day", "count", 500),
            replace_future("day", "activity", pl.lit("wiki")),
            replace_future("day", "idle_time", 9e5),
            replace_future("day", "day", DAY + 1),
        ),
        "submissions": get_tables()["submissions"].with_columns(
            replace_future("graded_day", "score", 1.0),
            replace_future("submitted_day", "submitted_day", DAY + 1),
        ),
        "enrolments": get_tables()["enrolments"].with_columns(
            outcome=pl.col("outcome").replace({"pass": "fail", "fail": "pass"}),
            score=100 - pl.col("score"),
            left_day=pl.when(pl.col("left_day") <= DAY).then("left_day").otherwise(DAY + 1),
        ),
    }


def shuffle_rows():
    return {
        name: rows.sample(fraction=1, shuffle=True, seed=1) for name, rows in get_tables().items()
    }


@every_family
@pytest.mark.parametrize("change", [delete_future, change_future, shuffle_rows])
def test_features_ignore_future_data_outcomes_and_row_order(family, change):
    assert_frame_equal(
        compute_with(family, **change()), compute_baseline(family), abs_tol=1e-9, rel_tol=0
    )


@every_family
def test_candidates_ignore_future_data(family):
    course = take_single_snapshot(get_tables() | change_future(), COURSE, DAY, PROFILE)
    assert registry.list_candidates([course], PROFILE, family) == get_candidates(family)


@every_family
def test_events_on_as_of_day_are_included(family):
    events = get_tables()["events"].filter(pl.col("day") != DAY)
    assert not compute_with(family, events=events).equals(compute_baseline(family))


@pytest.mark.parametrize("family", registry.AUTOMATIC_FAMILIES)
def test_values_are_independent_of_other_courses_in_the_batch(family):
    other = get_snapshot(course="SYN-2")
    batched = registry.compute_matrix(
        SnapshotBatch([other, get_snapshot()]), get_candidates(family)
    )
    np.testing.assert_allclose(
        batched[other.students.height :], compute_baseline(family).to_numpy(), atol=1e-9
    )


@pytest.mark.parametrize("family", registry.AUTOMATIC_FAMILIES)
def test_only_ranks_depend_on_classmates(family):
    first = get_snapshot().students["student"][0]
    tables = {
        name: get_tables()[name].filter(pl.col("student") != first)
        for name in ("events", "submissions")
    }
    unranked = [
        feature.name for feature in get_candidates(family) if "rank" not in feature.functions
    ]
    assert_frame_equal(
        compute_with(family, **tables)[1:, unranked], compute_baseline(family)[1:, unranked]
    )


def test_deserialized_subset_of_mixed_families_has_the_same_values():
    stored = [
        Feature.model_validate_json(feature.model_dump_json())
        for family in FAMILIES
        for feature in get_candidates(family)[::11]
    ][::-1]
    all_values = pl.concat([compute_baseline(family) for family in FAMILIES], how="horizontal")
    assert_frame_equal(
        compute_features(get_snapshot(), stored), all_values[[feature.name for feature in stored]]
    )
