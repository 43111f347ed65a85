"""Reasons, suggestions and stories name overdue work, by each student's own due days."""

import polars as pl
import pytest

from tellwhy.predictions.explanations.sentences import format_work_list
from tests.support.predictions.school import DAY, STUDENT, School, generate_tables

COURSE = "SYN-3"
UNSAFE_NAME = "<b>Your {0} essay</b>"
DUE_WORK = ["quiz 1", UNSAFE_NAME, "quiz 2", "assignment 2"]


@pytest.fixture(scope="module")
def school(api):
    """A school in which `STUDENT`, like every student who failed, has submitted nothing."""
    tables = dict(generate_tables())
    absent = [STUDENT, *tables["enrolments"].filter(outcome="fail")["student"]]
    tables["submissions"] = tables["submissions"].filter(~pl.col("student").is_in(absent))
    for name in ("assessments", "submissions"):
        renamed = pl.col("assessment").replace("assignment 1", UNSAFE_NAME)
        tables[name] = tables[name].with_columns(renamed)
    school = School(api, tables)
    school.model = school.train_model()
    return school


def score_student(school, due_days):
    """Score the course with these `due_days` for `STUDENT`, and return their prediction."""
    rows = [
        {"course": COURSE, "student": STUDENT, "assessment": name, "due_day": day}
        for name, day in zip(DUE_WORK, due_days, strict=True)
    ]
    school.api.post(f"{school.url}/tables/extensions", {"rows": rows})
    school.score_courses([COURSE], publish=True)
    return school.api.get(school.build_lookup_url(COURSE, STUDENT))


def list_named_work(items):
    return [item["missing_work"] for item in items if item["missing_work"]]


def get_student_resource(school, resource):
    url = f"{school.url}/students/{STUDENT}/{resource}"
    return school.api.get(url, course=COURSE, features="submissions")


def test_overdue_work_is_named_verbatim_and_cut(school):
    prediction = score_student(school, [9, 19, 29, 39])
    names = f"“quiz 1”, “{UNSAFE_NAME}”, “quiz 2” and 1 more"
    assert list_named_work(prediction["reasons"]) == [DUE_WORK]
    assert any(f"Not handed in: {names}." in reason["text"] for reason in prediction["reasons"])
    action = f"You could hand in {names}, or ask whether you still can."
    assert action in [suggestion["action"] for suggestion in prediction["suggestions"]]
    story = get_student_resource(school, "story")["text"]
    assert f"they had not handed in {names}." in story
    assert "submission was logged" in story
    page = school.api.http.get(f"/predictions/{prediction['id']}").raise_for_status().text
    assert "They could hand in “quiz 1”, “&lt;b&gt;Your {0} essay" in page
    assert UNSAFE_NAME not in page


def test_extended_and_excused_work_is_not_named(school):
    prediction = score_student(school, [DAY + 1, 35, 29, None])
    assert list_named_work(prediction["reasons"]) == [["quiz 2", UNSAFE_NAME]]
    weeks = get_student_resource(school, "timeline")["nodes"][1:-1]
    assert [week["values"]["submissions"] for week in weeks] == [0, None, None, 0, 0, 0]


def test_a_student_with_no_work_due_has_a_lower_risk_and_nothing_missing(school):
    before = score_student(school, [9, 19, 29, 39])
    after = score_student(school, [None, None, 60, 60])
    assert after["risk"] < before["risk"]
    assert list_named_work([*after["reasons"], *after["suggestions"]]) == []
    assert not any("missing" in suggestion["action"] for suggestion in after["suggestions"])
    assert "submission was logged" not in get_student_resource(school, "story")["text"]


@pytest.mark.parametrize(
    ("names", "expected"),
    [(["a"], "“a”"), (["a", "b\nc"], "“a” and “b c”"), (["x" * 81], f"“{'x' * 79}…”")],
)
def test_names_are_quoted_and_truncated(names, expected):
    assert format_work_list(names) == expected
