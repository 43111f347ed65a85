import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from tellwhy.datasets.synthetic import PROFILE
from tellwhy.features.batch import SnapshotBatch
from tellwhy.features.families.featuretools import aggregation, synthesis
from tests.support.features.courses import (
    COURSE,
    build_snapshot,
    compute_family,
    get_candidates,
    get_snapshot,
    get_tables,
)
from tests.support.snapshots import compute_features, take_single_snapshot


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("clock", ["day", "action"])
def test_every_stack_equals_featuretools(clock, monkeypatch):
    inactive = get_snapshot().students["student"][0]
    course = get_snapshot(clock)
    course = replace(
        course,
        events=course.events.filter(pl.col("student") != inactive),
        submissions=course.submissions.filter(pl.col("student") != inactive),
    )
    batch = SnapshotBatch([course])
    frames = {
        child: frame.cast({"student": pl.Int64}).to_pandas()
        for child, frame in aggregation.build_child_tables(batch).items()
    }
    entities, definitions = synthesis.synthesise_features(batch.row_count, frames)
    import featuretools

    # Featuretools' running mean treats NaN as zero, so pandas is the reference for that step.
    monkeypatch.setattr(
        featuretools.primitives.CumMean,
        "get_function",
        lambda _: lambda values: values.expanding().mean().where(values.notna()),
    )
    expected = featuretools.calculate_feature_matrix(definitions, entities).astype(float)
    features, actual = compute_family(course, "featuretools")

    assert list(features) == sorted(expected.columns)  # independent of the hash seed
    assert "MIN(submissions.PERCENTILE(score))" in features
    for name, feature in features.items():
        column = expected[name]
        if feature.recipe["ranked"]:
            # Round, because Featuretools does not tie values that differ only in their last bit.
            column = expected[name.removeprefix("PERCENTILE(")[:-1]].round(9).rank(pct=True)
        np.testing.assert_allclose(actual[name].to_numpy(), column, atol=1e-7, err_msg=name)


def test_concurrent_synthesis_is_isolated_and_emits_no_warning():
    def list_stack_tables(index):
        child = synthesis.ChildTable(f"table{index}", ("a", "b") * (index % 2), "kind", ("x", "y"))
        return {stack.table for stack in synthesis.list_stacks((child,)).values()}

    get_candidates("featuretools")  # the import has a warning of its own
    with (
        warnings.catch_warnings(action="error", category=UserWarning),
        ThreadPoolExecutor(6) as pool,
    ):
        tables = list(pool.map(list_stack_tables, range(6)))
    assert tables == [{f"table{index}"} for index in range(6)]


def test_single_clicks_and_daily_totals_give_the_same_features():
    totals = {"student": ["a", "a", "b"], "day": [1, 4, 2], "count": [3, 1, 2]}
    clicks = {"student": list("aaaabb"), "day": [1, 1, 1, 4, 2, 2]}
    assert compute_family(build_snapshot(totals, 5), "featuretools")[1].equals(
        compute_family(build_snapshot(clicks, 5), "featuretools")[1]
    )


def test_running_mean_skips_missing_scores():
    course = get_snapshot()
    student = course.students["student"][0]
    submissions = course.submissions.head(3).with_columns(
        student=pl.lit(student),
        assessment=pl.Series(["a", "b", "c"]),
        submitted_day=pl.Series([1, 2, 3], dtype=pl.Int32),
        score=pl.Series([None, 80.0, 60.0]),
    )
    name = "MIN(submissions.CUM_MEAN(score) by student)"
    (feature,) = (item for item in get_candidates("featuretools") if item.name == name)
    assert compute_features(replace(course, submissions=submissions), [feature])[0, name] == 70


def test_percentiles_are_null_under_ten_students():
    students = get_snapshot().students["student"][:9].implode()
    enrolments = get_tables()["enrolments"].filter(pl.col("student").is_in(students))
    course = take_single_snapshot(get_tables() | {"enrolments": enrolments}, COURSE, 34, PROFILE)
    values = compute_features(course, get_candidates("featuretools"))
    ranks = [name for name in values.columns if "PERCENTILE" in name]
    assert ranks
    assert all(values[name].count() == 0 for name in ranks)
    assert values["SUM(visits.count)"].count() == 9
