import math
from dataclasses import replace

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tellwhy.datasets.profile import Profile
from tellwhy.datasets.synthetic import PROFILE, generate
from tellwhy.datasets.tables import TABLES
from tellwhy.features.families import expert
from tests.support.snapshots import compute_features, take_single_snapshot

STUDENTS = [f"s{number:02}" for number in range(12)]
ACTIVE_EVENTS = [
    (student, "content", day, "book", 1) for student in STUDENTS[2:] for day in (0, 20)
]
ESSAY_SUBMISSIONS = [(student, "essay", 9, 40.0) for student in STUDENTS[2:]]
COLUMNS = {
    "enrolments": ["student", "joined_day"],
    "events": ["student", "activity", "day", "resource", "count"],
    "assessments": ["assessment", "due_day", "weight"],
    "submissions": ["student", "assessment", "submitted_day", "score"],
}


def build_course(day=20, **rows):
    rows = {"enrolments": [(student, None) for student in STUDENTS], "events": ACTIVE_EVENTS} | rows
    tables = {
        name: TABLES[name].conform(
            pl.DataFrame(values, COLUMNS[name], orient="row").with_columns(course=pl.lit("C"))
        )
        for name, values in rows.items()
    }
    return take_single_snapshot(tables, "C", day, Profile(), marking_days=0)


def compute_values(snapshot):
    return compute_features(snapshot, expert.list_candidates([snapshot], Profile()))


@pytest.fixture(scope="module")
def synthetic():
    snapshot = take_single_snapshot(
        generate(40, finished=1, running=0), "SYN-1", 34, PROFILE, marking_days=0
    )
    features = expert.list_candidates([snapshot], PROFILE)
    return snapshot, features, compute_features(snapshot, features)


def test_activity_values_match_their_descriptions():
    student_rows = [
        ("s00", "forum", day, item, 2) for day, item in [(-3, "a"), (1, "a"), (14, "b")]
    ]
    late = [("s00", "content", 20, "book", 5), ("s00", "content", 21, "book", 99)]
    actual = compute_values(build_course(events=ACTIVE_EVENTS + student_rows + late))
    expected = {
        "clicks": [11, 0],
        "clicks_before_start": [2, 0],
        "clicks__last_7": [7, 0],
        "active_days__last_3": [1, 0],
        "days_since_active": [0, 21],
        "longest_break": [12, 21],
        "active_weeks": [2, 0],
        "items_opened": [3, 0],
        "activities_used__last_3": [1, 0],
        "core_items_opened": [100, 0],
        "clicks__rank": [pytest.approx(100 * 11.5 / 12), pytest.approx(100 * 0.5 / 12)],
    }
    assert actual[list(expected)].head(2).to_dict(as_series=False) == expected


def test_submission_values_match_their_descriptions():
    student_rows = [("s00", "essay", 13, 80.0), ("s00", "project", 15, 7.0)]
    due = [("essay", 10, 10.0), ("project", 30, 10.0)]
    actual = compute_values(
        build_course(assessments=due, submissions=ESSAY_SUBMISSIONS + student_rows)
    )
    expected = {
        "handed_in": [2, 0, 1],
        "handed_in_ahead": [1, 0, 0],
        "missed": [0, 1, 0],
        "missed_by_rarity": [0, pytest.approx(-math.log(1 - 0.995 * 11 / 12)), 0],
        "handed_in_lead": pytest.approx([100 / 12, -1100 / 12, 100 / 12]),
        "deadlines_missed": [1, 1, 0],
        "days_overdue": [3, 11, 0],
        "days_to_spare": [-3, -11, 1],
        "mean_score": [100, None, 50],
        "score_earned": [100, 0, 50],
        "scores_above_class_mean": [1, 0, 0],
    }
    assert actual[list(expected)].head(3).to_dict(as_series=False) == expected


def test_ranked_feature_resolves_to_its_unranked_feature(synthetic):
    by_name = {feature.name: feature for feature in synthetic[1]}
    assert (
        expert.get_unranked_feature(by_name["clicks_on__forum__rank"], PROFILE)
        == by_name["clicks_on__forum"]
    )


def test_unassigned_assessments_are_never_missed():
    enrolments = [("s00", 15), *((student, 0) for student in STUDENTS[1:])]
    due = [
        ("essay", 10, 1.0),
        ("one group's", 5, 1.0),
        ("nobody's", 5, 1.0),
        ("undated", None, 1.0),
    ]
    others = [("s02", "one group's", 4, 1.0), *((s, "undated", 3, 1.0) for s in STUDENTS[2:])]
    snapshot = build_course(
        enrolments=enrolments, assessments=due, submissions=ESSAY_SUBMISSIONS + others
    )
    assert compute_values(snapshot)["missed"].to_list() == [0, 1] + [0] * 10


def test_no_deadline_features_without_due_dates():
    features = expert.list_candidates([build_course(submissions=ESSAY_SUBMISSIONS)], Profile())
    assert "handed_in" in [feature.name for feature in features]
    assert not [f for f in features if "due" in f.description or "deadline" in f.description]


def test_missing_input_gives_null(synthetic):
    snapshot, features, _ = synthetic
    without_rows = replace(
        snapshot, events=snapshot.events.clear(), submissions=snapshot.submissions.clear()
    )
    actual = compute_features(without_rows, features)
    assert set(actual["clicks"]) == {0}
    for name in ("missed", "handed_in", "mean_score", "clicks_on__forum", "items_opened"):
        assert set(actual[name]) == {None}


def test_course_without_students_has_no_rows(synthetic):
    snapshot, features, _ = synthetic
    empty = {
        name: getattr(snapshot, name).clear() for name in ("students", "events", "submissions")
    }
    assert compute_features(replace(snapshot, **empty), features).shape == (0, len(features))


def test_relative_features_are_null_under_ten_students():
    small = build_course(
        enrolments=[(student, 0) for student in STUDENTS[:9]], submissions=ESSAY_SUBMISSIONS
    )
    actual = compute_values(small)
    assert [set(actual[name]) for name in ("clicks__rank", "score_lead")] == [{None}, {None}]


def assert_directions_hold(synthetic, row, **overrides):
    snapshot, features, before = synthetic
    after = compute_features(replace(snapshot, **overrides), features)
    for feature in features:
        old, new = before[row, feature.name], after[row, feature.name]
        if old is not None and new is not None:
            assert (new - old) * feature.direction <= 1e-9, feature.name
    return not before.equals(after)


@settings(max_examples=12)
@given(st.integers(0, 30), st.integers(0, 10_000), st.integers(-5, 34))
def test_extra_click_respects_every_direction(synthetic, row, event, day):
    snapshot = synthetic[0]
    click = snapshot.events[event % snapshot.events.height].with_columns(
        student=pl.lit(snapshot.students[row, "student"]), day=pl.lit(day, pl.Int32)
    )
    assert assert_directions_hold(synthetic, row, events=pl.concat([snapshot.events, click]))


@settings(max_examples=12)
@given(st.integers(0, 30), st.floats(1, 40))
def test_higher_scores_respect_every_direction(synthetic, row, points):
    snapshot = synthetic[0]
    is_student = pl.col("student") == snapshot.students[row, "student"]
    raised = snapshot.submissions.with_columns(pl.col("score") + points * is_student)
    assert_directions_hold(synthetic, row, submissions=raised)


def test_course_type_is_matched_by_activity_mix():
    def build_mixed_course(forum):
        return build_course(
            events=[("s00", "forum", 1, "a", forum), ("s00", "quiz", 1, "b", 100 - forum)]
        )

    course_types = expert.list_course_type_features(
        [build_mixed_course(90), build_mixed_course(88), build_mixed_course(10)], Profile()
    )
    actual = [
        compute_features(build_mixed_course(forum), course_types).row(0) for forum in (85, 12, 50)
    ]
    assert actual == [(1, 0), (0, 1), (0, 0)]
    assert "90% on the forum" in course_types[0].description
    assert (
        expert.list_course_type_features(
            [build_mixed_course(90), build_mixed_course(88)], Profile()
        )
        == []
    )
