from datetime import date, timedelta

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tellwhy.core.clock import get_utc_now
from tellwhy.integrations.connectors.canvas.roster import build_unique_names
from tellwhy.integrations.connectors.canvas.source import open_source
from tellwhy.integrations.connectors.source import SourceError, SourceSettings
from tests.support.integrations.canvas_site import TOKEN


def open_site(site, **settings):
    return open_source(SourceSettings(kind="canvas", url=site.url, token=TOKEN, **settings))


def read_tables(site, **settings):
    with open_site(site, **settings) as source:
        return source.read_tables(source.list_courses(), lambda fraction: None)


def read_events(site, read_at=None):
    cursor = read_at and {"read_at": read_at.isoformat()}
    with open_site(site) as source:
        return list(source.read_events(source.list_courses(), cursor, lambda fraction: None))


def select_rows(result, table, *columns):
    return sorted(result.tables[table].select(columns).rows(), key=repr)


def test_missing_permissions_are_named(canvas_site):
    canvas_site.denied_permissions = {"view_analytics"}
    with open_site(canvas_site) as source, pytest.raises(SourceError, match="Analytics - view"):
        source.list_courses()
    with open_site(canvas_site, account_id="2") as source, pytest.raises(SourceError, match="404"):
        source.check_access()


def test_course_dates_come_from_the_term_unless_the_course_overrides_them(canvas_site):
    dates = {
        "time_zone": "America/Denver",
        "term": {"start_at": "2026-01-12T07:00:00Z", "end_at": "2026-01-22T07:00:00Z"},
        "start_at": "2026-01-15T03:00:00Z",
    }
    canvas_site.add_course(1, sis_course_id="STAT-101", **dates)
    canvas_site.add_course(2, restrict_enrollments_to_course_dates=True, **dates)
    canvas_site.add_course(3, workflow_state="unpublished")
    with open_site(canvas_site) as source:
        courses = [(c.name, c.starts_on, c.length_days, c.url) for c in source.list_courses()]
    assert courses == [
        ("STAT-101", date(2026, 1, 12), 10, f"{canvas_site.url}/courses/1"),
        ("2", date(2026, 1, 14), 8, f"{canvas_site.url}/courses/2"),
    ]


def test_roster_sections_and_teachers(canvas_site):
    course = canvas_site.add_course(1)
    course.enroll(11, grades={"final_score": 80})
    course.enroll(11, section=2)
    course.enroll(12, "deleted", day=5)
    course.enroll(12, section=2)
    course.enroll(13, "deleted", day=9)
    course.enroll(14, "completed", day=20)
    course.enroll(15, "invited")
    course.enroll(16, type="StudentViewEnrollment")
    course.enroll(21, type="TeacherEnrollment")
    course.enroll(22, type="TaEnrollment", section=2, limit_privileges_to_course_section=True)
    course.enroll(23, "completed", type="TeacherEnrollment")
    course.enroll(24, type="ObserverEnrollment")
    result = read_tables(canvas_site, pass_mark=50)
    columns = "student", "left_day", "outcome", "is_history_unavailable"
    assert select_rows(result, "enrolments", *columns) == [
        ("11", None, None, False),
        ("12", None, None, False),
        ("13", 9, "fail", True),
        ("14", 20, None, False),
    ]
    assert result.tables["students"].row(0) == ("11", "User 11", "u11@example.org", "S11")
    expected_groups = [("11", "Lab A"), ("11", "Lab B"), ("12", "Lab B"), ("14", "Lab A")]
    assert select_rows(result, "groups", "student", "group") == expected_groups
    expected_teachers = [("canvas:21", None), ("canvas:22", "Lab B")]
    assert select_rows(result, "teachers", "teacher", "group") == expected_teachers


def test_outcomes_use_the_final_score_or_its_override(canvas_site):
    course = canvas_site.add_course(1, age_days=200, workflow_state="completed")
    course.enroll(11, "completed", day=90, grades={"current_score": 90, "final_score": 30})
    course.enroll(12, "completed", day=90, grades={"final_score": 45, "override_score": 50})
    course.enroll(13, "completed", day=10, grades={"final_score": 70})
    course.enroll(14, "inactive", day=150, grades={"final_score": 70})
    canvas_site.add_course(2, age_days=200).enroll(15, grades={"final_score": 0})
    result = read_tables(canvas_site, pass_mark=50, withdrawn_states=["inactive", "completed"])
    assert select_rows(result, "enrolments", "student", "left_day", "score", "outcome") == [
        ("11", None, 30, "fail"),
        ("12", None, 50, "pass"),
        ("13", 10, None, "fail"),
        ("14", None, 70, "pass"),
        ("15", None, None, None),
    ]
    assert not result.problems
    assert "`pass_mark`" in read_tables(canvas_site).problems[0]


def test_due_days_are_per_student(canvas_site):
    course = canvas_site.add_course(1)
    for user in (11, 12, 13):
        course.enroll(user)
    course.add_assignment(1, "Essay", 10)
    course.add_assignment(2, "Essay", None, only_visible_to_overrides=True)
    course.add_assignment(3, "Exam", 25, submission_types=["on_paper"], points_possible=40)
    course.add_assignment(4, "Draft", 5, published=False)
    course.overrides = {1: {12: 17}, 2: {11: 20}}
    course.submit(1, 13, excused=True)
    result = read_tables(canvas_site)
    assert select_rows(result, "assessments", "assessment", "due_day", "weight") == [
        ("Essay (1)", 10, 25),
        ("Essay (2)", 20, 25),
        ("Exam", None, 50),
    ]
    assert select_rows(result, "extensions", "assessment", "student", "due_day") == [
        ("Essay (1)", "12", 17),
        ("Essay (1)", "13", None),
        ("Essay (2)", "12", None),
        ("Essay (2)", "13", None),
    ]


def test_weights_follow_assignment_groups(canvas_site):
    course = canvas_site.add_course(1, apply_assignment_group_weights=True)
    course.enroll(11)
    course.assignment_groups = [{"id": 1, "group_weight": 40}, {"id": 2, "group_weight": 60}]
    course.add_assignment(1, "A", 1, assignment_group_id=1, points_possible=10)
    course.add_assignment(2, "B", 1, assignment_group_id=1, points_possible=30)
    course.add_assignment(3, "C", 1, assignment_group_id=2)
    course.add_assignment(4, "D", 1, assignment_group_id=2, omit_from_final_grade=True)
    assert read_tables(canvas_site).tables["assessments"]["weight"].to_list() == [10, 30, 60, 0]


def test_marks_are_dated_by_their_posting(canvas_site):
    course = canvas_site.add_course(1)
    course.add_assignment(1, "Essay", 10)
    for user in range(11, 17):
        course.enroll(user)
    course.submit(1, 11, [8, 12], graded_day=13, posted_day=18, score=15)
    course.submit(1, 12, [9], graded_day=13, score=20)
    course.submit(1, 13, [9], graded_day=22, posted_day=18, score=10)
    course.submit(1, 14, graded_day=11, posted_day=11, score=0)
    course.submit(1, 15, graded_day=14, posted_day=14, score=5)
    columns = "student", "submitted_day", "score", "graded_day"
    assert select_rows(read_tables(canvas_site), "submissions", *columns) == [
        ("11", 8, 75, 18),
        ("12", 9, None, None),
        ("13", 9, 50, 22),
        ("15", 10, 25, 14),
    ]


def test_an_unreadable_course_fails_alone(canvas_site):
    for id in (1, 2):
        canvas_site.add_course(id).enroll(11)
    canvas_site.add_course(3, term={}).enroll(11)
    canvas_site.add_course(4, term={})
    canvas_site.intercept = lambda path: (403, {}, "") if "/2/students/" in path else None
    result = read_tables(canvas_site)
    assert result.failures.keys() == {"2", "3"}
    assert select_rows(result, "enrolments", "course") == [("1",)]
    canvas_site.intercept = lambda path: (404, {}, "") if "/2/analytics/" in path else None
    assert [list(batch.failures) for batch in read_events(canvas_site) if batch.failures] == [["2"]]


def test_activity_is_requested_only_where_it_may_have_changed(canvas_site):
    course, archived = canvas_site.add_course(1), canvas_site.add_course(2, age_days=300)
    for user in (11, 12):
        course.enroll(user)
        course.view_pages(user, 3, count=4)
    course.view_pages(11, 30, count=2)
    url = f"{canvas_site.url}/courses/1/discussion_topics/5"
    course.participations[11] = [{"created_at": course.format_time(3), "url": url}]
    archived.enroll(13)
    events = pl.concat(batch.events for batch in read_events(canvas_site))
    assert events.select("student", "activity", "count").rows() == [
        ("11", "canvas_page_views", 4),
        ("11", "canvas_page_views", 2),
        ("11", "forum", 1),
        ("12", "canvas_page_views", 4),
    ]
    assert canvas_site.count_requests("/analytics/") == 3
    for age, expected_count in ((timedelta(0), 1), (timedelta(days=1), 2)):
        canvas_site.requests.clear()
        assert read_events(canvas_site, get_utc_now() - age)[0].may_repeat
        assert canvas_site.count_requests("/analytics/") == expected_count
        assert canvas_site.count_requests("/courses/2/") == 0


@given(st.lists(st.none() | st.sampled_from(["A", "a", " A", "A (0)", "A (1)", "(2)", "B"])))
def test_names_are_unique(names):
    unique_names = build_unique_names({str(id): name for id, name in enumerate(names)})
    assert len(set(unique_names.values())) == len(names)
    assert all(unique_names.values())
