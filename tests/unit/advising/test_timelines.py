import polars as pl
import pytest

from tellwhy.advising.timelines.nodes import build_timeline
from tellwhy.datasets.ingestion.degree_outcomes import derive_degree_outcomes
from tellwhy.datasets.parsing.term_calendar import build_calendar
from tests.support.advising.records import (
    build_course_timelines,
    build_degree_timelines,
    build_table,
)


def build_terms(student, *labels):
    return [{"student": student, "term": term, "gpa": 3.0, "credits": 12.0} for term in labels]


def list_titles(timelines, student="s1"):
    return [node.title for node in build_timeline(timelines, student, []).nodes[1:]]


@pytest.mark.parametrize(
    "labels",
    [
        ["19881", "19883", "19884", "19891"],
        ["Fall 2021", "Spring 2022", "Summer 2022", "Fall 2022"],
        ["2021-22 Autumn", "2021-22 Spring", "2021-22 Summer", "2022-23 Autumn"],
        ["FA99", "SP00", "SU00", "FA00"],
        ["202110", "202120", "202130", "202210"],
        ["2021-09-01", "2022-01-10", "2022-06-01", "2022-09-01"],
    ],
)
def test_terms_are_ordered_and_summer_is_not_a_main_term(labels):
    calendar = build_calendar(dict(sorted(zip(labels, [100, 90, 20, 100], strict=True))))
    assert calendar["term"].to_list() == labels
    assert calendar["main"].to_list() == [True, True, False, True]
    assert calendar.filter("main")["slot"].diff().to_list() == [None, 1, 1]


def test_labels_without_a_year_are_ordered_by_their_numbers():
    calendar = build_calendar({"T10": 1, "T2": 1, "T1": 1})
    assert calendar["term", "slot"].rows() == [("T1", 1), ("T2", 2), ("T10", 10)]


def test_no_degree_is_unknown_until_the_records_have_run_six_years():
    starts = {"early": "20031", "late": "20041", "done": "20041", "elsewhere": "20041"}
    terms = [row for student, term in starts.items() for row in build_terms(student, term)]
    terms += build_terms("staying", "20003", "20093") + build_terms("newest", "20121")
    sites = dict.fromkeys([*starts, "staying"], "A") | {"elsewhere": "B", "newest": "B"}
    students = build_table("students", [{"student": s, "site": site} for s, site in sites.items()])
    degrees = pl.DataFrame({"student": ["done", "done"], "term": ["20091", "20073"]})
    outcomes = derive_degree_outcomes(
        students, build_table("terms", terms), degrees, group_column="site"
    )
    assert outcomes.select("student", "outcome", "outcome_term").rows() == [
        ("early", "fail", None),
        ("late", None, None),
        ("done", "pass", "20073"),
        ("elsewhere", "fail", None),
        ("staying", None, None),
        ("newest", None, None),
    ]


def test_terms_after_the_first_degree_are_outside_the_timeline():
    students = [{"student": "s1", "outcome": "pass", "outcome_term": "2021-summer"}]
    timelines = build_degree_timelines(
        build_terms("s1", "2020-fall", "2021-spring", "2021-fall"), students
    )
    assert list_titles(timelines) == ["fall 2020", "spring 2021", "They graduated in summer 2021"]


def test_a_missed_summer_is_no_gap_but_a_missed_spring_is():
    terms = build_terms("s1", "20201", "20203", "20211", "20221") + build_terms(
        "s2", "20203", "20204"
    )
    nodes = build_timeline(build_degree_timelines(terms), "s1", []).nodes[1:-1]
    assert [node.period or node.title for node in nodes] == [
        "20201",
        "20203",
        "20211",
        "Away for 1 term",
        "20221",
    ]
    assert nodes[3].values == {}


def test_grades_missing_from_the_scale_have_no_points():
    taken = [
        ("2020-fall", "BIO 1200", "A"),
        ("2020-fall", "BIO 1212", "W"),
        ("2020-fall", "ART 3000", "b"),
        ("2021-spring", "BIO 2000", "CR"),
    ]
    grades = [{"student": "s1", "term": t, "course": c, "grade": g} for t, c, g in taken]
    _, fall, spring, _ = build_timeline(build_degree_timelines([], grades=grades), "s1", []).nodes
    assert fall.values == pytest.approx(
        {"progression": 5 / 3, "courses": 3, "grade_points": 3.5, "low_grades": 0}
    )
    assert (spring.values["grade_points"], spring.values["low_grades"]) == (None, None)


def test_an_inactive_week_is_zero_and_a_week_after_withdrawal_is_omitted():
    events = [
        {"student": "s1", "day": day, "activity": "forumng", "count": 2} for day in (0, 6, 14, 30)
    ]
    submissions = [{"student": "s1", "assessment": "a", "submitted_day": 15, "score": 70.0}]
    weeks = build_timeline(
        build_course_timelines([{"student": "s1", "left_day": 24}], events, submissions), "s1", []
    ).nodes[1:-1]
    assert [(w.values["actions"], w.values["score"], w.main) for w in weeks] == [
        (4, None, True),
        (0, None, True),
        (2, 70, True),
        (0, None, False),
    ]


def test_the_background_has_only_the_selected_attributes():
    timelines = build_degree_timelines(
        build_terms("s1", "20201"), [{"student": "s1", "sex": "F", "race": "X"}]
    )
    assert "sex" not in build_timeline(timelines, "s1", []).nodes[0].values
    assert build_timeline(timelines, "s1", ["sex"]).nodes[0].values.items() & {
        ("sex", "F"),
        ("race", "X"),
    } == {("sex", "F")}
