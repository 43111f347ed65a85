"""The Moodle source against tables that Moodle wrote, and their independent `expected.json`."""

import gzip
import json
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import polars as pl
import pytest

from tellwhy.core.clock import OFFSET_FILE_VARIABLE
from tellwhy.datasets.tables import TABLES
from tests.support.clock import set_clock
from tests.support.datasets.in_process import InProcessDataset
from tests.support.moodle.database import MoodleDatabase, ignore_progress

ZONE = ZoneInfo("Europe/Dublin")


@pytest.fixture(scope="module")
def expected(real_data):
    return json.loads((real_data / "moodle-site" / "expected.json").read_text())


@pytest.fixture(scope="module")
def result(moodle_server, real_data, expected, tmp_path_factory):
    offset_file = tmp_path_factory.mktemp("clock") / "offset"
    set_clock(offset_file, datetime.fromtimestamp(expected["snapshot_time"], UTC))
    with closing(MoodleDatabase(moodle_server.url)) as site, pytest.MonkeyPatch.context() as patch:
        patch.setenv(OFFSET_FILE_VARIABLE, str(offset_file))
        site.load_dump(real_data / "moodle-site" / "site.sql.gz").create_account()
        with site.open_source(timezone=expected["timezone"]) as source:
            source.check_access()
            courses = source.list_courses()
            assert source.compute_fingerprints(courses).keys() == expected["courses"].keys()
            tables = source.read_tables(courses, ignore_progress)
            batches = source.read_events(courses, None, ignore_progress)
            events = pl.concat(batch.events for batch in batches)
    assert not tables.failures and not tables.problems
    return SimpleNamespace(courses=courses, events=events, **tables.tables)


def convert_to_date(timestamp):
    return datetime.fromtimestamp(timestamp, ZONE).date()


def compute_day(course, timestamp):
    return timestamp and (convert_to_date(timestamp) - convert_to_date(course["start_time"])).days


def iter_students(expected):
    for course_id, course in expected["courses"].items():
        for user_id, student in course["students"].items():
            yield (int(course_id), int(user_id)), course, student


def iter_coursework(expected):
    for key, course, student in iter_students(expected):
        for item_id, work in student["assessments"].items():
            item = course["assessments"][item_id]
            yield (*key, item["name"]), course, item, work


def index_rows(result, table, *columns):
    frame, key = getattr(result, table), TABLES[table].key
    assert frame.select(key).is_unique().all()
    return dict(zip(frame.select(key).rows(), frame.select(columns).rows(), strict=True))


def test_courses(result, expected):
    assert {c.id: (c.name, c.starts_on, c.length_days) for c in result.courses} == {
        course_id: (
            course["shortname"],
            convert_to_date(course["start_time"]),
            compute_day(course, course["end_time"]) + 1,
        )
        for course_id, course in expected["courses"].items()
    }


def test_equal_names_stay_separate_and_deleted_users_have_no_address(result, expected):
    students = index_rows(result, "students", "name", "email", "institution_id")
    assert {key: row[0] for key, row in students.items()} == {
        (user_id,): student["name"] for (_, user_id), _, student in iter_students(expected)
    }
    for (_, user_id), _, student in iter_students(expected):
        is_deleted = student["status"] == "deleted"
        assert [value is None for value in students[user_id,][1:]] == [is_deleted] * 2


def test_joining_leaving_and_outcomes(result, expected):
    outcomes = {"pass": "pass", "fail": "fail", "withdrawn": "fail", None: None}
    columns = ("joined_day", "left_day", "is_left_day_estimated", "outcome", "score")
    assert index_rows(result, "enrolments", *columns) == {
        key: (
            compute_day(course, student["join_time"]),
            compute_day(course, student["leave_time"]),
            student["status"] == "suspended",
            outcomes[student["outcome"]],
            student["course_total"] if student["outcome"] in ("pass", "fail") else None,
        )
        for key, course, student in iter_students(expected)
    }


def test_groups_and_teachers(result, expected):
    groups, teachers = set(), set()
    for course_id, course in expected["courses"].items():
        for group in course["groups"].values():
            students = [user for user in group["member_ids"] if str(user) in course["students"]]
            groups |= {(int(course_id), group["name"], user) for user in students}
        for user_id, teacher in course["teachers"].items():
            names = [course["groups"][str(group)]["name"] for group in teacher["group_ids"]]
            names = [None] if teacher["accesses_all_groups"] else names
            teachers |= {(int(course_id), f"moodle:{user_id}", name) for name in names}
    assert index_rows(result, "groups", "group").keys() == groups
    assert index_rows(result, "teachers", "group").keys() == teachers


def test_assessments(result, expected):
    kinds = {"assign": "assignment", "quiz": "quiz", "manual": "manual"}
    assert index_rows(result, "assessments", "kind", "due_day", "weight") == {
        (int(course_id), item["name"]): (
            kinds[item["type"]],
            compute_day(course, item["due_time"]),
            item["weight"],
        )
        for course_id, course in expected["courses"].items()
        for item in course["assessments"].values()
    }


def test_due_days_of_students(result, expected):
    assert index_rows(result, "extensions", "due_day") == {
        key: (compute_day(course, work["due_time"]),)
        for key, course, _, work in iter_coursework(expected)
        if work["due_source"] not in ("activity", None)
    }


def test_submissions_and_released_marks(result, expected):
    expected_rows = {}
    for key, course, item, work in iter_coursework(expected):
        is_manual = item["type"] == "manual"
        if submitted_time := work["released_time" if is_manual else "first_submitted_time"]:
            score = work["score"]
            if score is not None:
                fraction = (score - item["grade_min"]) / (item["grade_max"] - item["grade_min"])
                score = pytest.approx(100 * fraction, abs=1e-4)
            graded_day = compute_day(course, work["released_time"])
            expected_rows[key] = (compute_day(course, submitted_time), score, graded_day)
    columns = ("submitted_day", "score", "graded_day")
    assert index_rows(result, "submissions", *columns) == expected_rows


def test_own_clicks_by_date_and_component(result, expected):
    activities = {"core": "core", "gradereport_user": "grades"}
    activities["assignsubmission_onlinetext"] = "assign"
    coarse_names = {"course": "core", "other": "core", "quiz_submitted": "quiz"}
    coarse_names["assignment_submitted"] = "assign"
    events = result.events.with_columns(
        pl.col("activity").cast(pl.String).replace(coarse_names),
        date=pl.col("time").dt.convert_time_zone(ZONE.key).dt.strftime("%F"),
    )
    for (course_id, user_id), _, student in iter_students(expected):
        own_events = events.filter(course=course_id, student=user_id)
        assert len(own_events) == student["own_click_count"]
        assert Counter(own_events["date"]) == Counter(student["own_clicks_by_date"])
        expected_counts = Counter()
        for component, count in dict(student["own_clicks_by_component"]).items():
            expected_counts[activities.get(component, component.removeprefix("mod_"))] += count
        assert Counter(own_events["activity"]) == expected_counts


def test_activities_equal_those_of_the_logs_report(result, real_data, tmp_path):
    exports, course = real_data / "moodle-site" / "exports", result.courses[0]
    dataset = InProcessDataset(tmp_path)
    files = {
        "log.csv": gzip.decompress((exports / "log.csv.gz").read_bytes()).decode(),
        "grades.csv": (exports / "grades.csv").read_text(),
    }
    dataset.import_files(files, course=course.name, starts_on=course.starts_on, timezone=ZONE.key)
    imported = dataset.read_table("events").select("student", "time", "activity")
    synced = result.events.filter(course=int(course.id)).join(result.students, "student")
    synced = synced.filter(pl.col("institution_id").is_in(imported["student"].implode()))
    assert len(synced) > 5000
    assert Counter(synced.select("institution_id", "time", "activity").rows()) == Counter(
        imported.rows()
    )
