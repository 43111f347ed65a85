"""Cohort statistics must not disclose a student outside the caller's scope."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tellwhy.advising.stories.student import build_student_story
from tellwhy.advising.timelines import nodes
from tests.support.advising.records import (
    build_course_timelines,
    build_degree_timelines,
    format_semester,
)


def build_degrees(gpas_by_student):
    terms = [
        {"student": student, "term": format_semester(index), "gpa": gpa, "credits": 15.0}
        for student, gpas in gpas_by_student.items()
        for index, gpa in enumerate(gpas)
    ]
    return build_degree_timelines(
        terms, [{"student": student, "outcome": "pass"} for student in gpas_by_student]
    )


@given(st.lists(st.floats(2.5, 3.5), min_size=12, max_size=20), st.floats(0, 2))
def test_peer_groups_that_differ_by_one_student_do_not_disclose_that_student(
    later_gpas, hidden_gpa
):
    def get_stories(target_gpa, advisees):
        # The first GPA of `target` is within the matching range of `near`, and not of `far`.
        gpas = {f"peer{index}": [3.0, gpa] for index, gpa in enumerate(later_gpas)}
        gpas |= {"near": [3.1, 3.0], "far": [2.9, 3.0], "target": [3.2, target_gpa]}
        timelines = build_degrees(gpas).restrict([], advisees)
        stories = [build_student_story(timelines, student, ["gpa"]) for student in ("near", "far")]
        assert all(story.sentences[-2].part == "comparison" for story in stories)
        return stories

    advisees, other_gpa = ["near", "far"], hidden_gpa + 0.4
    assert get_stories(hidden_gpa, advisees) == get_stories(other_gpa, advisees)
    assert get_stories(hidden_gpa, None) != get_stories(other_gpa, None)


@pytest.mark.parametrize(
    ("hidden_count", "is_shown"), [(0, True), (1, False), (4, False), (5, True)]
)
def test_class_statistics_need_a_group_of_students_outside_the_scope(hidden_count, is_shown):
    students = [f"s{index:02}" for index in range(12)]
    events = [
        {"student": student, "activity": "page", "day": day, "count": index + 1}
        for index, student in enumerate(students)
        for day in range(14)
    ]
    timelines = build_course_timelines(
        [{"student": s} for s in students], events, last_day=13, finished=False
    )
    timelines = timelines.restrict([], students[hidden_count:])
    first_week = nodes.build_timeline(timelines, "s11", ["actions"]).nodes[1]
    assert first_week.typical == ({"actions": 7 * 6.5} if is_shown else {})
    assert ("class" in build_student_story(timelines, "s11", ["actions"]).text) == is_shown
