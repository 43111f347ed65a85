"""Imports Moodle's and Canvas's exports through the API."""

from datetime import timedelta

import pytest

from tellwhy.core.clock import get_utc_now
from tellwhy.core.errors import InvalidInputError
from tellwhy.datasets.store import views
from tellwhy_api.cli.client import ApiError
from tests.support.datasets.moodle_logs import (
    COURSE_OPTIONS,
    ESSAY_SUBMISSION,
    FIRST_ROW,
    FORUM_VIEW,
    GRADEBOOK,
    LOG_HEADER,
    SECOND_ROW,
    SPANISH_HEADER,
    TEACHER_ROW,
    build_log,
    build_row,
)


def get_note_counts(report, action):
    return sorted(note["rows"] or 0 for note in report["notes"] if note["action"] == action)


@pytest.mark.parametrize("header", [LOG_HEADER, SPANISH_HEADER, "а,б,в,г,д,е,ж,з,и"])
def test_a_log_and_its_gradebook(dataset, header):
    reviewed = build_row("The Teacher", 17, affected="Student One")
    files = build_log(
        FIRST_ROW, FIRST_ROW, SECOND_ROW, TEACHER_ROW, reviewed, build_row("-", 0), header=header
    ) | {"g.csv": GRADEBOOK}
    report = dataset.import_files(
        files, **COURSE_OPTIONS, outcome_column="Course total", pass_mark=40
    )
    assert dataset.read_rows("events", "student", "day", "activity", "resource") == [
        *[("s001", 1, "forum", "News")] * 2,
        ("s002", 1, "forum", "News"),
    ]
    assert dataset.read_rows("enrolments", "score", "outcome") == [(20, "fail"), (65, "pass")]
    assert ("s001", "moodle", "17") in dataset.read_table("aliases").rows()
    assert dataset.read_table("submissions").is_empty()
    assert report["outcomes"] == {"pass": 1, "fail": 1}
    assert (get_note_counts(report, "held"), get_note_counts(report, "skipped")) == ([2], [0, 1])


def test_ip_addresses_are_never_stored(dataset, installation):
    dataset.import_files(build_log(FIRST_ROW), **COURSE_OPTIONS)
    with installation.begin_transaction() as db:
        table_store = views.open_dataset_view(db, dataset.name).table_store
    paths = [file.path for files in table_store.files.values() for file in files]
    assert paths
    assert not any(
        "192.0.2" in table_store.storage.scan_table(path).collect().write_csv() for path in paths
    )


def test_a_log_without_a_roster_has_provisional_students(dataset, installation):
    dataset.import_files(build_log(FIRST_ROW, TEACHER_ROW), **COURSE_OPTIONS)
    assert dataset.read_rows("students", "name") == [("Student One",), ("The Teacher",)]
    assert len(dataset.read_table("events")) == 2
    with (
        installation.begin_transaction() as db,
        pytest.raises(InvalidInputError, match="participants list"),
    ):
        views.open_dataset_view(db, dataset.name).take_snapshots(["c1"], 5)[0]
    dataset.import_files({"c1 Grades.csv": GRADEBOOK})
    assert dataset.read_rows("events", "student") == [("s001",)]
    assert dataset.read_rows("enrolments", "student", "outcome") == [("s001", None), ("s002", None)]


def test_events_of_duplicate_names_are_pending_until_an_alias_exists(dataset):
    gradebook = GRADEBOOK.replace("Two", "One")
    report = dataset.import_files(
        build_log(FIRST_ROW, build_row("Student One", 18)) | {"g.csv": gradebook}, **COURSE_OPTIONS
    )
    assert report["namesakes"] == ["Student One"]
    assert dataset.list_pending() == [("moodle:17", 1), ("moodle:18", 1)]
    dataset.upsert_rows("aliases", {"student": "s002", "kind": "moodle", "value": 17})
    assert dataset.read_rows("events", "student") == [("s002",)]


def test_overlapping_exports_count_once(dataset):
    later = build_row("Student One", 17, "18/09/24, 08:00:01")
    dataset.import_files(build_log(FIRST_ROW, FIRST_ROW) | {"g.csv": GRADEBOOK}, **COURSE_OPTIONS)
    # This export has a renamed forum, and has lost its seconds in a spreadsheet.
    overlapping = (
        build_log(later, FIRST_ROW, FIRST_ROW)["logs.csv"]
        .replace("News", "Board")
        .replace(":58", "")
    )
    dataset.import_files({"logs.csv": overlapping.replace(":01", "")}, course="c1")
    assert dataset.read_rows("events", "day") == [(1,), (1,), (2,)]


def test_submissions_come_from_the_log(dataset, installation):
    essays = [
        build_row("Student One", 17, f"{day}/09/24, 10:00", ESSAY_SUBMISSION) for day in (25, 20)
    ]
    opened = build_row("Student Two", 18, event=("Assignment: Essay", *FORUM_VIEW[1:]))
    due = "Assessment,Due date\nAssignment: Essay,22 Sep 2024\nAnother group's test,21 Sep 2024\n"
    dataset.import_files(
        build_log(*essays, opened) | {"g.csv": GRADEBOOK, "due dates.csv": due}, **COURSE_OPTIONS
    )
    assert dataset.read_rows("submissions", "student", "assessment", "submitted_day", "score") == [
        ("s001", "Assignment: Essay", 4, None)
    ]
    with installation.begin_transaction() as db:
        view = views.open_dataset_view(db, dataset.name)
    assert view.take_snapshots(["c1"], 3)[0].submissions.is_empty()
    assert dict(
        view.take_snapshots(["c1"], 9)[0].assessments.select("assessment", "due_day").rows()
    ) == {"Assignment: Essay": 6, "Another group's test": None}


def test_outcomes_need_a_pass_mark_and_a_finished_course(dataset):
    files, options = {"g.csv": GRADEBOOK}, {"course": "c1", "outcome_column": "Course total (Real)"}
    with pytest.raises(ApiError, match="Set `pass_mark`"):
        dataset.import_files(files, **options)
    started = get_utc_now().date() - timedelta(20)
    dataset.import_files(files, **options, pass_mark=40, starts_on=str(started))
    assert dataset.read_rows("enrolments", "outcome", "score") == [(None, None)] * 2
    dataset.import_files(files, **options, pass_mark=40, ends_on=str(started + timedelta(10)))
    assert dataset.read_rows("enrolments", "outcome") == [("fail",), ("pass",)]


@pytest.mark.parametrize(
    ("posting", "points"), [("", "Points Possible"), (",,,,,Manual Posting,\n", "Puntos posibles")]
)
def test_a_canvas_gradebook(dataset, posting, points):
    gradebook = (
        f"Student,ID,SIS User ID,SIS Login ID,Section,Final essay (9),Final Score\n{posting}"
        f"    {points},,,,,100,(read only)\n"
        '"One, Student",11,s001,s001@example.org,A,EX,"1,234.56"\n'
        '"Two, Student",12,,two,A,90,N/A\n"Student, Test",13,,,A,,0\n'
    )
    dataset.import_files(
        {"grades.csv": gradebook}, course="c1", outcome_column="Final Score", pass_mark=50
    )
    assert dataset.read_rows("enrolments", "student", "score", "outcome") == [
        ("12", None, None),
        ("s001", 1234.56, "pass"),
    ]
    assert dataset.list_items("courses")[0]["finished"]


def test_a_repeated_canvas_activity_report_adds_only_new_counts(dataset):
    def build_report(views):
        return {
            "activity.csv": "Student Id,Student Name,Course Name,Content Type,Content Name,"
            "Times Viewed,Times Participated,Start Date\n"
            f"11,Student One,Intro,course.quizzes.quiz,Quiz 1,{views},1,2024-09-18\n"
        }

    roster = 'Student,ID,SIS User ID\n"Other, Name",11,s001\n'
    dataset.import_files(build_report(2) | {"grades.csv": roster}, **COURSE_OPTIONS)
    dataset.import_files(build_report(5), course="c1")
    assert dataset.read_rows("events", "student", "day", "activity", "count") == [
        ("s001", 2, "quiz_submitted", 1),
        ("s001", 2, "quizzes", 2),
        ("s001", 2, "quizzes", 3),
    ]
    assert dataset.read_rows("submissions", "assessment", "submitted_day") == [("Quiz 1", 2)]


@pytest.mark.parametrize(("inactive_days", "outcome"), [(2, None), (20, "fail")])
def test_a_canvas_course_with_recent_events_has_no_outcomes(dataset, inactive_days, outcome):
    files = {
        "activity.csv": "Student Id,Content Type,Times Viewed,Times Participated,Start Date\n"
        f"11,course.pages,1,0,{get_utc_now().date() - timedelta(inactive_days)}\n",
        "grades.csv": 'Student,ID,Current Score\n"One, Student",11,30\n',
    }
    starts_on = str(get_utc_now().date() - timedelta(90))
    options = {"outcome_column": "Current Score", "pass_mark": 50}
    dataset.import_files(files, course="c1", starts_on=starts_on, **options)
    assert dataset.read_rows("enrolments", "outcome") == [(outcome,)]


def test_a_blank_final_score_erases_no_outcome(course):
    course.upsert_rows("enrolments", {"course": "c1", "student": "s002", "outcome": "withdrawn"})
    gradebook = "ID number,Course total (Real)\ns001,70\ns002,-\n"
    course.import_files(
        {"book.csv": gradebook}, course="c1", outcome_column="Course total", pass_mark=50
    )
    assert course.read_rows("enrolments", "student", "outcome") == [
        ("s001", "pass"),
        ("s002", "fail"),
    ]


def test_a_log_cannot_be_read_again_with_other_dates(dataset):
    report = dataset.import_files(build_log(FIRST_ROW), course="c1", starts_on="2023-09-16")
    assert "Check its `starts_on`" in str(report["notes"])
    with pytest.raises(ApiError, match="A new run needs a new `course`"):
        dataset.import_files(build_log(FIRST_ROW), course="c1", starts_on="2024-09-16")


@pytest.mark.parametrize("with_the_log", [False, True])
def test_setting_the_time_zone_later_corrects_stored_events(dataset, with_the_log):
    dataset.import_files(build_log(FIRST_ROW, SECOND_ROW), **COURSE_OPTIONS)
    if not with_the_log:
        dataset.upsert_rows("courses", {"course": "c1", "timezone": "Asia/Tokyo"})
    later = build_row("Student One", 17, "18/09/24, 08:00:00")
    dataset.import_files(build_log(later, FIRST_ROW), course="c1", timezone="Asia/Tokyo")
    events = dataset.read_table("events").sort("time")
    assert events["day"].to_list() == [1, 1, 2]
    assert events["time"].dt.hour().to_list() == [21 - 9, 21 - 9, 24 + 8 - 9]
    for report in dataset.list_items("imports")[:-1]:
        dataset.undo_import(report)
    assert dataset.read_table("events")["time"].dt.hour().to_list() == [21, 21]


def test_correcting_starts_on_preserves_dates(dataset):
    files = {
        "events.csv": "student,activity,date\ns001,forum,2024-09-18\n",
        "assessments.csv": "assessment,due_date\nEssay,2024-09-26\n",
        "enrolments.csv": "student,joined_day\ns001,0\n",
    }
    dataset.import_files(files, **COURSE_OPTIONS)
    dataset.upsert_rows("courses", {"course": "c1", "starts_on": "2024-09-09"})
    assert dataset.import_files(files, course="c1")["id"] is None
    assert dataset.read_rows("events", "day") == [(9,)]
    assert dataset.read_rows("assessments", "due_day") == [(17,)]
