"""Incremental syncs of a synthetic Moodle database on PostgreSQL."""

import pytest
from polars.testing import assert_frame_equal

from tellwhy.core.clock import OFFSET_FILE_VARIABLE, get_utc_now
from tests.support.clock import set_clock
from tests.support.datasets.client import DatasetClient
from tests.support.in_process import run_in_process
from tests.support.moodle.synthetic_site import SyntheticSite
from tests.support.processes import run_postgres

SYNCED_TABLES = (
    "courses students enrolments events assessments submissions extensions groups teachers"
)


@pytest.fixture
def offset_file(tmp_path, monkeypatch):
    set_clock(tmp_path / "offset", get_utc_now())
    monkeypatch.setenv(OFFSET_FILE_VARIABLE, str(tmp_path / "offset"))
    return tmp_path / "offset"


def connect_dataset(api, url):
    dataset = DatasetClient(api)
    body = {"kind": "moodle", "url": url, "timezone": "UTC", "watch": False}
    api.request("PUT", f"{dataset.path}/connectors/lms", json=body)
    return dataset


def run_sync(dataset):
    return dataset.api.run_job(f"{dataset.path}/connectors/lms/syncs")


def test_incremental_syncs_equal_one_full_sync(offset_file, tmp_path):
    with run_postgres() as moodle, run_in_process(tmp_path, log_error_messages=True) as server:
        options = {"course_count": 3, "finished_course_count": 1, "log_row_count": 6000}
        site = SyntheticSite(moodle.url, get_utc_now(), student_count=60, **options).create_tables()
        incremental = connect_dataset(server.api, moodle.url)
        assert len(run_sync(incremental)["courses"]) == 3
        assert run_sync(incremental)["id"] is None
        # The last step passes the end of the running courses.
        for hours in (1, 5, 24 * 10, 24 * 50):
            site.move_to_timestamp(site.timestamp + hours * 3600)
            set_clock(offset_file, site.current_time)
            run_sync(incremental)
        full = connect_dataset(server.api, moodle.url)
        run_sync(full)
        for table in SYNCED_TABLES.split():
            expected = full.read_table(table)
            assert len(expected), table
            assert_frame_equal(incremental.read_table(table), expected, check_row_order=False)
        assert all(course["finished"] for course in incremental.list_items("courses"))
        assert incremental.read_table("enrolments")["outcome"].null_count() == 0
