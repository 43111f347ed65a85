"""The rules of docs/moodle.md, each on a few synthetic rows in both databases."""

import json

import pytest

from tests.support.moodle.small_site import COURSE, LENGTH_DAYS, compute_time

HISTORY = "grade_grades_history"


@pytest.fixture
def site(small_moodle):
    return small_moodle


def test_empty_course_has_empty_tables(site):
    result = site.read_tables()
    assert len(result.tables) == 7 and all(table.is_empty() for table in result.tables.values())
    assert not result.problems and site.read_events()[0].is_empty()


def test_leaving(site):
    future = site.add_user(timestart=compute_time(60), timeend=compute_time(70))
    locked, removed, serialised, earlier_run, promoted = (site.add_user() for _ in range(5))
    site.execute(f"UPDATE {{user}} SET suspended = 1 WHERE id = {locked}")
    # A suspension can precede the unenrolment.
    old_row = {"status": "1", "timecreated": compute_time(2), "timemodified": compute_time(8)}
    site.delete_enrolment(removed, 20, json.dumps({"userenrolment": old_row}))
    site.delete_enrolment(serialised, 21, f'a:1:{{s:9:"timestart";s:10:"{compute_time(3)}";}}')
    site.delete_enrolment(earlier_run, -5)
    site.delete_enrolment(promoted, 22)
    site.insert("user_enrolments", enrolid=COURSE, userid=promoted)
    assert site.read_rows("enrolments", "student", "joined_day", "left_day") == [
        (future, 60, None),
        (locked, 0, 50),
        (removed, 2, 8),
        (serialised, 3, 21),
    ]
    assert set(site.read_rows("students", "name", "email")) == {('Zoë O\'Neil, "Z"', None)}


def test_teachers_see_only_their_separate_groups(site):
    first, second = site.add_group(), site.add_group()
    limited, ungrouped = site.add_user("teacher", [second]), site.add_user("teacher")
    editing = site.add_user("editingteacher", [first])
    site.add_user("editingteacher", status=1, timemodified=compute_time(1))
    site.add_user("editingteacher", timestart=compute_time(60))
    assert site.read_rows("teachers", "teacher", "group") == [
        (f"moodle:{user}", None) for user in (limited, ungrouped, editing)
    ]
    site.execute("UPDATE {course} SET groupmode = 1")
    assert site.read_rows("teachers", "teacher", "group") == [
        (f"moodle:{limited}", f"Group ({second})"),
        (f"moodle:{editing}", None),
    ]


def test_null_inherits_and_zero_removes_the_deadline(site):
    first, second = site.add_group(), site.add_group()
    both, only_first = site.add_user(group_ids=[first, second]), site.add_user(group_ids=[first])
    assignment, _ = site.add_activity(name="A")
    quiz, _ = site.add_activity("quiz", name="Q")
    due_time = compute_time(15)
    site.insert("assign_overrides", assignid=assignment, groupid=first, duedate=due_time)
    site.insert("assign_overrides", assignid=assignment, userid=both, duedate=None)
    site.insert("assign_overrides", assignid=assignment, userid=only_first, duedate=0)
    site.insert("quiz_overrides", quiz=quiz, groupid=first, timeclose=due_time)
    site.insert("quiz_overrides", quiz=quiz, groupid=second, timeclose=0)
    assert site.read_rows("extensions", "student", "assessment", "due_day") == [
        (both, "A", 15),
        (both, "Q", None),
        (only_first, "A", None),
        (only_first, "Q", 15),
    ]


def test_relative_dates_and_group_restrictions(site):
    group = site.add_group()
    late = site.add_user(group_ids=[group], timestart=compute_time(7) - 43_200)
    outsider = site.add_user()
    restriction = json.dumps({"op": "&", "c": [{"type": "group", "id": group}]})
    site.add_activity(module_values={"availability": restriction})
    site.execute("UPDATE {course} SET relativedatesmode = 1")
    assert site.read_rows("extensions", "student", "due_day") == [(late, 17), (outsider, None)]


def test_assessments_that_students_cannot_submit_are_never_due(site):
    site.add_activity(name="Hidden", module_values={"visible": 0})
    site.add_activity(name="Deleted", module_values={"deletioninprogress": 1})
    site.add_activity(name="Oral", nosubmissions=1)
    closed, _ = site.add_activity(name="Work", module_values={"visible": 0})
    site.add_submission(closed, site.add_user(), 9)
    _, item = site.add_activity("quiz", name="Work", timeclose=0)
    site.add_item("mod", itemmodule="forum", iteminstance=1, itemname="Debate")
    assert site.read_rows("assessments", "assessment", "kind", "due_day") == [
        ("Debate", "forum", None),
        ("Oral", "assignment", None),
        ("Work", "assignment", 10),
        (f"Work (item {item})", "quiz", None),
    ]


def test_weights_multiply_by_the_category(site):
    site.add_item("category", iteminstance=7, aggregationcoef=40)
    site.add_item("manual", itemname="A", categoryid=1, aggregationcoef=60)
    site.add_item("manual", itemname="B", categoryid=7, aggregationcoef2=0.25)
    site.add_item("manual", itemname="C", categoryid=7, aggregationcoef2=0.75)
    assert site.read_rows("assessments", "weight") == [(60,), (10,), (30,)]


def test_default_team_has_students_without_exactly_one_group(site):
    first, second = site.add_group(), site.add_group()
    users = [site.add_user(group_ids=ids) for ids in ([first], [first, second], [], [second])]
    assignment, _ = site.add_activity(teamsubmission=1)
    site.add_submission(assignment, 0, 5, groupid=first)
    site.add_submission(assignment, 0, 6, groupid=0)
    site.add_submission(assignment, users[3], 7)
    assert site.read_rows("submissions", "student", "submitted_day") == [
        (users[0], 5),
        (users[1], 6),
        (users[2], 6),
    ]


def test_marks_without_a_submission(site):
    _, item = site.add_activity()
    missing, on_paper, excused = (site.add_user() for _ in range(3))
    site.add_grade(item, missing, 0, 20)
    site.add_grade(item, on_paper, 70, 20)
    site.add_grade(item, excused, None, 20, excluded=compute_time(20))
    assert site.read_rows("submissions", "student", "score") == [(on_paper, 70)]
    assert site.read_rows("extensions", "student", "due_day") == [(on_paper, None), (excused, None)]


def test_mark_is_dated_when_it_was_unhidden(site):
    (assignment, item), user = site.add_activity(), site.add_user()
    site.add_submission(assignment, user, 9)
    site.add_grade(item, user, 70, 12)
    assert site.read_rows("submissions", "graded_day") == [(12,)]
    for day, hidden in ((12, 0), (13, 1), (20, 0), (25, 0)):
        site.add_grade(item, user, 70, day, HISTORY, hidden=hidden)
    assert site.read_rows("submissions", "graded_day") == [(20,)]


def test_outcomes_need_a_pass_mark_and_current_totals(site):
    total, users = site.add_item("course"), [site.add_user() for _ in range(3)]
    site.add_grade(total, users[0], 20, 90, rawgrademax=40)
    site.add_user(timeend=compute_time(30))
    site.set_day(LENGTH_DAYS - 1)
    assert site.read_rows("enrolments", "outcome", pass_mark=50) == [(None,)] * 4

    def assert_no_outcomes(problem):
        result = site.read_tables()
        assert result.tables["enrolments"]["outcome"].count() == 0
        assert problem in result.problems[0] and "C2" in result.problems[0]

    site.set_day(LENGTH_DAYS)
    assert_no_outcomes("no course total")
    site.add_grade(total, users[1], 49.9, 90)
    assert_no_outcomes("`pass_mark`")
    outcomes = site.read_rows("enrolments", "outcome", "score", pass_mark=50)
    assert outcomes == [("pass", 50), ("fail", 49.9), ("fail", None), ("fail", None)]
    site.execute("UPDATE {grade_items} SET needsupdate = 1, gradepass = 10")
    assert_no_outcomes("out of date")


def test_end_of_enrolment_for_the_class_is_not_a_withdrawal(site):
    total = site.add_item("course", gradepass=40)
    for day in (30, 80, 80):
        site.add_grade(total, site.add_user(timeend=compute_time(day)), 90, 20)
    site.set_day(LENGTH_DAYS)
    assert site.read_rows("enrolments", "outcome") == [("fail",), ("pass",), ("pass",)]


def test_unenrolment_after_the_end_keeps_marks_and_outcome(site):
    total, user = site.add_item("course", gradepass=40), site.add_user()
    assignment, item = site.add_activity()
    site.add_submission(assignment, user, 9)
    for graded_item, grade, day in ((total, 10, 20), (item, 70, 20), (total, 55, 90)):
        site.add_grade(graded_item, user, grade, day, HISTORY)
    site.delete_enrolment(user, 110)
    site.set_day(120)
    assert site.read_rows("enrolments", "left_day", "outcome", "score") == [(None, "pass", 55)]
    assert site.read_rows("submissions", "score", "graded_day") == [(70, 20)]


def test_course_without_a_start_date_fails_alone(site):
    undated = site.add_course()
    site.add_user(), site.add_user(course=undated)
    site.execute(f"UPDATE {{course}} SET startdate = 0 WHERE id = {undated}")
    result = site.read_tables()
    assert result.failures.keys() == {str(undated)}
    assert result.tables["enrolments"]["course"].to_list() == [COURSE]


def test_missing_timezone_is_reported(site):
    site.execute("UPDATE {course} SET startdate = startdate - 3600")
    assert "`timezone`" in site.read_tables().problems[0]
    assert not site.read_tables(timezone="Europe/Paris").problems
