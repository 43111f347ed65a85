"""Whole syncs of a Moodle database, through the API, against the sites' known contents."""

from contextlib import closing
from datetime import UTC, datetime

import polars as pl
import pytest

from tellwhy.core.clock import OFFSET_FILE_VARIABLE
from tests.support.clock import set_clock
from tests.support.datasets.client import DatasetClient
from tests.support.in_process import run_in_process
from tests.support.moodle.database import MoodleDatabase
from tests.support.moodle.synthetic_site import SyntheticSite

DAY_SECONDS = 86_400


@pytest.fixture
def offset_file(tmp_path, monkeypatch):
    path = tmp_path / "offset"
    path.write_text("0")
    monkeypatch.setenv(OFFSET_FILE_VARIABLE, str(path))
    return path


@pytest.fixture
def dataset(offset_file, tmp_path):
    with run_in_process(tmp_path, log_error_messages=True) as server:
        yield DatasetClient(server.api)


def add_connector(dataset, url, **options):
    body = {"kind": "moodle", "url": url, "watch": False} | options
    dataset.api.request("PUT", f"{dataset.path}/connectors/lms", json=body)


def run_sync(dataset):
    report = dataset.api.run_job(f"{dataset.path}/connectors/lms/syncs")
    assert dataset.api.get(f"{dataset.path}/connectors/lms")["problems"] == []
    return report


def test_real_site_is_stored_with_every_own_click(moodle_site, offset_file, dataset):
    set_clock(offset_file, moodle_site.snapshot_time)
    add_connector(dataset, moodle_site.url, timezone=moodle_site.expected["timezone"])
    run_sync(dataset)
    aliases = dataset.read_table("aliases").filter(kind="moodle")
    counts = dataset.read_table("events").group_by("course", "student").agg(pl.sum("count"))
    students = dataset.read_table("enrolments").join(counts, ["course", "student"], "left")
    students = students.join(aliases, "student").with_columns(pl.col("count").fill_null(0))
    assert set(students.select("course", "value", "count", "outcome").rows()) == {
        (
            course["shortname"],
            user_id,
            student["own_click_count"],
            "fail" if student["outcome"] == "withdrawn" else student["outcome"],
        )
        for course in moodle_site.expected["courses"].values()
        for user_id, student in course["students"].items()
    }
    assert len(dataset.read_table("assessments")) == 16
    assert run_sync(dataset)["id"] is None


def test_incremental_sync_matches_the_simulation(moodle_server, offset_file, dataset):
    options = {"course_count": 3, "finished_course_count": 1, "student_count": 40}
    with closing(MoodleDatabase(moodle_server.url)) as database:
        start = datetime(2026, 11, 25, 10, 30, tzinfo=UTC)
        site = SyntheticSite(database.admin_url, start, log_row_count=3_000, **options)
        site.create_tables()
        set_clock(offset_file, start)
        add_connector(dataset, database.create_account().url)
        run_sync(dataset)
        site.move_to_timestamp(site.timestamp + 20 * DAY_SECONDS)
        set_clock(offset_file, site.current_time)
        run_sync(dataset)
        [(click_count,)] = database.execute(
            "SELECT COUNT(*) FROM {logstore_standard_log} l JOIN {role_assignments} a"
            " ON a.userid = l.userid AND a.contextid = l.courseid AND a.roleid = 5"
            " WHERE realuserid IS NULL AND anonymous = 0 AND origin IN ('web', 'ws')"
        )
    assert dataset.read_table("events")["count"].sum() == click_count

    courses = site.simulation.courses.select("course_id", "shortname", origin="start_time")
    work = site.simulation.coursework.filter(pl.col("submit_time") <= site.timestamp)
    is_graded = pl.col("grade_time") <= site.timestamp
    expected = work.join(courses, "course_id").select(
        "shortname",
        pl.format("S{}", pl.col("user_id") + 1_000_000),
        (pl.col("submit_time") - pl.col("origin")) // DAY_SECONDS,
        pl.when(is_graded).then("score"),
        pl.when(is_graded).then((pl.col("grade_time") - pl.col("origin")) // DAY_SECONDS),
    )
    columns = ("course", "student", "submitted_day", "score", "graded_day")
    assert len(expected) > 100
    assert dataset.read_rows("submissions", *columns) == sorted(expected.rows(), key=repr)
