import uuid
from datetime import timedelta

import polars as pl
import pytest

from tellwhy.core.errors import TellwhyError
from tests.support.integrations.canvas_site import TOKEN

TABLES = ("enrolments", "events", "submissions", "extensions", "groups", "teachers")


def save_connector(dataset, site, **fields):
    body = {"kind": "canvas", "url": site.url, "token": TOKEN, "pass_mark": 50, "watch": False}
    return dataset.api.http.put(f"{dataset.path}/connectors/lms", json=body | fields)


def run_sync(dataset):
    return dataset.api.run_job(f"{dataset.path}/connectors/lms/syncs")


def read_all_tables(dataset):
    return {table: sorted(dataset.read_table(table).rows(), key=repr) for table in TABLES}


def count_clicks(dataset):
    return dict(dataset.read_table("events").group_by("student").agg(pl.sum("count")).rows())


@pytest.fixture
def statistics(dataset, canvas_site):
    """A running course, after its first sync."""
    course = canvas_site.add_course(565, sis_course_id="STAT-101")
    for user in (11, 12, 13, 14):
        course.enroll(user)
        course.view_pages(user, 3, count=4)
    course.enroll(15, "deleted", day=2)
    course.enroll(16, type="StudentViewEnrollment")
    course.enroll(21, type="TaEnrollment", limit_privileges_to_course_section=True)
    course.add_assignment(1, "Essay", 10)
    course.overrides = {1: {12: 17}}
    course.submit(1, 11, [9], graded_day=12, score=15)
    course.submit(1, 13, [8], graded_day=12, posted_day=13, score=10)
    finished = canvas_site.add_course(400, age_days=300)
    finished.enroll(11, grades={"current_score": 90, "final_score": 30})
    finished.enroll(12, grades={"final_score": 70})
    assert save_connector(dataset, canvas_site).is_success
    run_sync(dataset)
    yield course
    dataset.api.delete(f"{dataset.path}/connectors/lms")


def test_the_first_sync_fills_every_table(dataset, statistics):
    assert dataset.read_rows("enrolments", "course", "student", "outcome") == [
        ("400", "S11", "fail"),
        ("400", "S12", "pass"),
        *(("STAT-101", f"S{user}", None) for user in (11, 12, 13, 14)),
    ]
    assert ("S11", "canvas", "11") in dataset.read_rows("aliases", "student", "kind", "value")
    assert dataset.read_rows("extensions", "student", "due_day") == [("S12", 17)]
    assert dataset.read_rows("teachers", "teacher", "group") == [("canvas:21", "Lab A")]
    expected_submissions = [("S11", None, None), ("S13", 50, 13)]
    assert (
        dataset.read_rows("submissions", "student", "score", "graded_day") == expected_submissions
    )
    assert count_clicks(dataset) == {"S11": 4, "S12": 4, "S13": 4, "S14": 4}


def test_a_later_sync_adds_only_the_changes(dataset, statistics):
    before = read_all_tables(dataset)
    run_sync(dataset)
    assert read_all_tables(dataset) == before

    statistics.view_pages(11, 3, count=2)
    statistics.view_pages(11, 30, count=1)
    statistics.submit(1, 11, [9], graded_day=12, posted_day=29, score=15)
    statistics.enrollments[2] |= {
        "enrollment_state": "deleted",
        "updated_at": statistics.format_time(28),
    }
    run_sync(dataset)
    assert count_clicks(dataset) == {"S11": 7, "S12": 4, "S13": 4, "S14": 4}
    assert ("S13", 28, "fail") in dataset.read_rows("enrolments", "student", "left_day", "outcome")
    expected_submissions = [("S11", 75, 29), ("S13", 50, 13)]
    assert (
        dataset.read_rows("submissions", "student", "score", "graded_day") == expected_submissions
    )


def test_a_failure_halfway_changes_nothing(dataset, canvas_site, statistics):
    before = read_all_tables(dataset)
    statistics.enroll(17, day=30)
    for user in (11, 14):
        statistics.view_pages(user, 30, count=1)
    outage = 503, {"Retry-After": "0"}, ""
    canvas_site.intercept = lambda path: outage if "/users/14/activity" in path else None
    with pytest.raises(TellwhyError, match="status 503"):
        run_sync(dataset)
    assert read_all_tables(dataset) == before
    response = dataset.api.http.get(f"{dataset.path}/connectors/lms")
    assert "status 503" in response.json()["problems"][0]
    assert TOKEN not in response.text

    canvas_site.intercept = lambda path: None
    run_sync(dataset)
    assert count_clicks(dataset) == {"S11": 5, "S12": 4, "S13": 4, "S14": 5}
    assert ("S17",) in dataset.read_rows("enrolments", "student")


def test_caliper_events_and_polled_activity_count_once(dataset, statistics):
    times = [statistics.start + timedelta(days=30, minutes=minute) for minute in (5, 10, 70)]
    events = [
        {
            "id": uuid.uuid4().urn,
            "type": "NavigationEvent",
            "actor": f"urn:instructure:canvas:user:{2107 * 10**13 + 11}",
            "action": "NavigatedTo",
            "object": "urn:instructure:canvas:attachment:1",
            "eventTime": time.isoformat(),
            "group": f"urn:instructure:canvas:course:{2107 * 10**13 + 565}",
        }
        for time in times
    ]
    version = "http://purl.imsglobal.org/ctx/caliper/v1p1"
    envelope = {"sensor": "canvas", "sendTime": times[-1].isoformat(), "dataVersion": version}
    dataset.api.post(f"{dataset.path}/caliper", envelope | {"data": events})
    assert count_clicks(dataset)["S11"] == 4 + 3
    # Canvas's cached total first has one of the hour's two views, and later both.
    for _ in range(2):
        statistics.view_pages(11, 30, count=1)
        run_sync(dataset)
        assert count_clicks(dataset)["S11"] == 4 + 3


def test_an_erased_student_is_not_synced_again(dataset, statistics):
    dataset.api.wait_for_job(dataset.api.request("DELETE", f"{dataset.path}/students/S11").json())
    statistics.view_pages(11, 30, count=1)
    run_sync(dataset)
    assert count_clicks(dataset).keys() == {"S12", "S13", "S14"}
    assert dataset.read_rows("aliases", "kind", "value").count(("canvas", "11")) == 0
    assert dataset.read_rows("submissions", "student") == [("S13",)]


def test_a_withdrawal_survives_a_later_update_of_the_enrolment(dataset, canvas_site, statistics):
    course = canvas_site.add_course(500, age_days=110)
    course.enroll(11, grades={"final_score": 80})
    enrollment = course.enroll(12, grades={"final_score": 60})
    run_sync(dataset)
    for day in (40, 105):
        enrollment |= {"enrollment_state": "inactive", "updated_at": course.format_time(day)}
        run_sync(dataset)
        rows = dataset.read_rows("enrolments", "course", "student", "left_day", "outcome")
        assert ("500", "S12", 40, "fail") in rows


def test_an_invalid_token_is_not_saved(dataset, canvas_site):
    response = save_connector(dataset, canvas_site, token="expired-token")
    assert response.status_code == 422
    assert "expired-token" not in response.text
    assert dataset.list_items("connectors") == []
