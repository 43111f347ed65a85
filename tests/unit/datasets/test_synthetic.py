from datetime import date, timedelta

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import roc_auc_score

from tellwhy.datasets.synthetic import generate
from tellwhy.datasets.tables import TABLES

TODAY = date(2026, 3, 2)
DAY = pl.col("day")


@pytest.fixture(scope="module")
def tables():
    return generate(150, 2, today=TODAY)


def test_a_seed_fixes_every_table(tables):
    for name, frame in generate(150, 2, today=TODAY).items():
        assert_frame_equal(frame, tables[name])
    assert not generate(150, 2, today=TODAY, seed=1)["events"].equals(tables["events"])


def test_keys_are_unique_and_required_columns_are_filled(tables):
    for name, frame in tables.items():
        assert frame.drop_nulls(list(TABLES[name].required)).height == frame.height > 0
        assert not TABLES[name].key or frame.select(TABLES[name].key).is_unique().all()


def test_a_running_course_has_no_data_after_yesterday(tables):
    def filter_running_course(table):
        return tables[table].filter(course="SYN-3")

    assert filter_running_course("events")["time"].max().date() == TODAY - timedelta(1)
    assert filter_running_course("submissions")["graded_day"].max() <= 55
    enrolments = filter_running_course("enrolments")
    assert (enrolments["outcome"].is_null() == enrolments["left_day"].is_null()).all()
    assert enrolments["score"].is_null().all()


def test_clicks_predict_the_outcome_but_not_perfectly(tables):
    clicks = tables["events"].filter(DAY <= 55).group_by("course", "student").len()
    rows = (
        tables["enrolments"].filter(pl.col("course") != "SYN-3").join(clicks, ["course", "student"])
    )
    assert 0.35 < (rows["outcome"] == "fail").mean() < 0.65
    assert 0.72 < roc_auc_score(rows["outcome"] == "pass", rows["len"]) < 0.88
