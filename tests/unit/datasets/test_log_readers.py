"""The students, times and activities that the readers derive from platform logs."""

import pytest

from tests.support.datasets.in_process import InProcessDataset
from tests.support.datasets.moodle_logs import (
    COURSE_OPTIONS,
    FIRST_ROW,
    FORUM_VIEW,
    GRADEBOOK,
    LOG_HEADER,
    SECOND_ROW,
    TEACHER_ROW,
    build_log,
    build_row,
)


@pytest.fixture
def dataset(tmp_path):
    return InProcessDataset(tmp_path)


def assign_role(role_id, user, user_id, context="Course: Algebra"):
    description = (
        f"The user with id '1' assigned the role with id '{role_id}'"
        f" to the user with id '{user_id}'."
    )
    return ["02/09/24, 09:00:00", "-", user, context, "System", "Role assigned", description, "cli"]


COURSE_VIEW = "Course: Algebra", "System", "Course viewed", "viewed the course with id '3'"
PARTICIPANTS = (
    "First name,Last name,Email address,Groups\nStudent,One,s001@example.org,\n"
    "Student,Two,s002@example.org,\nThe,Teacher,teacher@example.org,\n"
)


@pytest.mark.parametrize(
    "user",
    ["Other Teacher as Student One", "The Teacher nimellä Student One", "Xu Li olarak Student One"],
)
def test_login_as_rows_are_skipped(dataset, user):
    rows = (
        FIRST_ROW,
        TEACHER_ROW,
        build_row(user, 17),
        build_row(user.replace("One", "Two"), 18),
        SECOND_ROW,
    )
    report = dataset.import_files(build_log(*rows) | {"g.csv": GRADEBOOK}, **COURSE_OPTIONS)
    assert dataset.read_rows("events", "student") == [("s001",), ("s002",)]
    assert ("s001", "moodle", "17") in dataset.read_table("aliases").rows()
    assert [note["rows"] for note in report["notes"] if "Log in as" in note["reason"]] == [2]
    assert report["not_enrolled"] == ["The Teacher"]


def test_script_and_restore_rows_are_not_clicks(dataset):
    rows = [[*FIRST_ROW[:7], origin, ""] for origin in ("web", "ws", "cli", "restore")]
    dataset.import_files(build_log(*rows) | {"g.csv": GRADEBOOK}, **COURSE_OPTIONS)
    assert len(dataset.read_table("events")) == 2


@pytest.mark.parametrize("order", ["log,list", "list,log", "log list"])
def test_logged_roles_exclude_staff_from_a_participants_list(dataset, order):
    roles = assign_role(4, "The Teacher", 2), assign_role(3, "Student Two", 18, "Forum: News")
    rows = (
        build_row("Student One", 17, event=COURSE_VIEW),
        SECOND_ROW,
        *([*role, ""] for role in roles),
    )
    files = {"log": build_log(*rows), "list": {"participants.csv": PARTICIPANTS}}
    for upload in order.split(","):
        merged = {name: text for key in upload.split() for name, text in files[key].items()}
        report = dataset.import_files(merged, **COURSE_OPTIONS)
    expected = [("s001@example.org",), ("s002@example.org",)]
    assert (
        dataset.read_rows("enrolments", "student")
        == dataset.read_rows("events", "student")
        == expected
    )
    assert report["not_enrolled"] == ["The Teacher"]


def test_a_grade_export_excludes_staff_from_a_participants_list(dataset):
    files = {"participants.csv": PARTICIPANTS, "g.csv": GRADEBOOK}
    dataset.import_files(files, **COURSE_OPTIONS, outcome_column="Course total", pass_mark=40)
    assert dataset.read_rows("enrolments", "student", "outcome") == [
        ("s001", "pass"),
        ("s002", "fail"),
    ]


def test_a_student_with_a_moodle_id_is_not_linked_by_a_duplicate_name(dataset):
    dataset.import_files(build_log(FIRST_ROW) | {"g.csv": GRADEBOOK}, **COURSE_OPTIONS)
    dataset.import_files(
        build_log(build_row("Student One", 99)) | {"g.csv": GRADEBOOK},
        **COURSE_OPTIONS | {"course": "c2"},
    )
    assert dataset.read_rows("events", "course") == [("c1",)]


def test_a_name_link_is_removed_when_the_name_becomes_ambiguous(dataset):
    dataset.import_files(
        build_log(build_row("Student One", "x")) | {"g.csv": GRADEBOOK}, **COURSE_OPTIONS
    )
    duplicate_name_row = "Student,One,s003,s003@example.org,-,-\n"
    report = dataset.import_files({"g.csv": GRADEBOOK + duplicate_name_row}, course="c1")
    assert report["namesakes"] == ["Student One"]
    assert dataset.read_table("events").is_empty()


def test_an_export_with_ids_does_not_repeat_one_without(dataset):
    dataset.import_files(
        build_log(build_row("Student One", "x")) | {"g.csv": GRADEBOOK}, **COURSE_OPTIONS
    )
    dataset.import_files(build_log(FIRST_ROW), course="c1")
    assert dataset.read_rows("events", "student") == [("s001",)]


@pytest.mark.parametrize("header", [LOG_HEADER, "а,б,в,г,д,е,ж,з,и"])
@pytest.mark.parametrize("replacement", [[], ["", ""], ["-", "-"]])
def test_an_anonymised_log_is_matched_by_user_id(dataset, header, replacement):
    headers = header.split(",")[:7]
    headers = headers if replacement else [headers[0], *headers[3:]]
    graded = build_row(
        "-", -1, event=(*COURSE_VIEW[:2], "User graded", "graded the user with id '18'")
    )
    rows = [
        [cells[0], *replacement, *cells[3:7]]
        for cells in (FIRST_ROW, FIRST_ROW, SECOND_ROW, graded)
    ]
    files = build_log(*rows, header=",".join(headers)) | {
        "enrolments.csv": "student\np1\np2\n",
        "aliases.csv": "student,kind,value\np1,moodle,17\np2,moodle,18\n",
    }
    dataset.import_files(files, **COURSE_OPTIONS)
    assert dataset.read_rows("events", "student", "resource") == [("p1", "News")] * 2 + [
        ("p2", "News")
    ]


@pytest.mark.parametrize(
    "dates", [("24/09/17", "24/10/03"), ("24. 9. 17.", "24. 10. 3."), ("17/09/24", "03/10/24")]
)
def test_the_date_order_that_fits_the_course_is_used(dataset, dates):
    dataset.import_files(
        build_log(*(build_row("Student One", 17, f"{date} 10:00") for date in dates)),
        **COURSE_OPTIONS,
    )
    assert sorted(dataset.read_table("events")["day"]) == [1, 17]


@pytest.mark.parametrize("event", ["Add Submission", "Inzending toevoegen"])
def test_turnitin_events_are_submissions(dataset, event):
    context = ["-", "Turnitin Assignment 2: Essay", "Turnitin Assignment 2"]
    rows = [
        ["20/09/24, 10:00", "Student One", *context, event, "Text 'a.pdf'", "web", ""],
        ["20/09/24, 10:00", "Student Two", *context, "List Submissions", "Text", "web", ""],
    ]
    due_dates = "Assessment,Due date\nTurnitin Assignment 2: Essay,22 Sep 2024\n"
    dataset.import_files(
        build_log(*rows) | {"g.csv": GRADEBOOK, "due dates.csv": due_dates}, **COURSE_OPTIONS
    )
    assert dataset.read_rows("submissions", "student", "assessment", "submitted_day") == [
        ("s001", "Turnitin Assignment 2: Essay", 4)
    ]


def test_canvas_global_ids_match_the_gradebook(dataset):
    local_user, foreign_user, course_id = 7 * 10**13 + 11, 8 * 10**13 + 11, 7 * 10**13 + 3
    files = {
        "activity.csv": "globalStudentId,globalCourseId,contentType,pageviewCount,"
        f"participationCount,startDate\n{local_user},{course_id},course.pages,2,0,2024-09-18\n"
        f"{foreign_user},{course_id},course.pages,5,0,2024-09-18\n",
        "grades.csv": f"Student,ID,SIS User ID\nAda Ng,11,s001\nBo Paz,{foreign_user},s002\n",
    }
    dataset.import_files(files, **COURSE_OPTIONS)
    assert dataset.read_rows("events", "student", "count") == [("s001", 2), ("s002", 5)]


@pytest.mark.parametrize("label", ["Total,", ",Total"])
def test_a_canvas_reports_total_row_is_skipped(dataset, label):
    files = {
        "activity.csv": "Student Id,Student Name,Content Type,Times Viewed,Times Participated,"
        "Start Date\n11,Ada Ng,course.pages,2,0,2024-09-18\n12,Bo Paz,course.pages,5,0,2024-09-18\n"
        f"{label},,7,0,\n",
        "grades.csv": "Student,ID,SIS User ID\nAda Ng,11,s001\nBo Paz,12,s002\n",
    }
    dataset.import_files(files, **COURSE_OPTIONS)
    assert dataset.read_rows("events", "student", "count") == [("s001", 2), ("s002", 5)]


def test_an_id_with_several_names_is_ignored(dataset):
    dataset.import_files(
        build_log(build_row("Student One", 1), build_row("Student Two", 1)) | {"g.csv": GRADEBOOK},
        **COURSE_OPTIONS,
    )
    assert dataset.read_rows("events", "student") == [("s001",), ("s002",)]


def test_a_moodle_id_does_not_match_an_equal_student_id(dataset):
    numbered = GRADEBOOK.replace(",s001,", ",2,").replace(",s002,", ",17,")
    dataset.import_files(build_log(FIRST_ROW, TEACHER_ROW) | {"g.csv": numbered}, **COURSE_OPTIONS)
    assert dataset.read_rows("events", "student") == [("2",)]


@pytest.mark.parametrize("context", ["Forum\u00a0:\u00a0Week 1: news", "讨论区：Week 1: news"])
def test_resource_is_extracted_after_any_colon(dataset, context):
    dataset.import_files(
        build_log(build_row("Student One", 17, event=(context, *FORUM_VIEW[1:]))), **COURSE_OPTIONS
    )
    assert dataset.read_rows("events", "resource") == [("Week 1: news",)]


def test_a_site_wide_log_has_dates_and_pass_marks_per_course(dataset):
    rows = [[course, *FIRST_ROW] for course in ("c1", "c2", "c3", "-")]
    courses = "course,starts_on,pass_mark\nc1,2024-09-16,40\nc2,2024-09-02,70\n"
    gradebooks = {f"{course} Grades.csv": GRADEBOOK for course in ("c1", "c2")}
    files = build_log(*rows, header=f"Course,{LOG_HEADER}") | gradebooks | {"courses.csv": courses}
    report = dataset.import_files(files, outcome_column="Course total")
    assert dataset.read_rows("events", "course", "student", "day") == [
        ("c1", "s001", 1),
        ("c2", "s001", 15),
    ]
    assert report["outcomes"] == {"pass": 1, "fail": 3}
    assert dataset.read_rows("courses", "length_days") == [(None,), (None,)]
