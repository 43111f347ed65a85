from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl
import pytest

from tellwhy.core.errors import InvalidInputError
from tellwhy.datasets.profile import Profile
from tellwhy.features import registry, screening, selection
from tests.support.features.courses import FAMILIES, build_snapshot, get_candidates, get_snapshot
from tests.support.snapshots import compute_features

STUDENTS = [f"s{i:03}" for i in range(120)]


@cache
def get_planted_course():
    """Return a course and its target: the number of quiz clicks, plus noise."""
    random = np.random.default_rng(0)
    events = pl.DataFrame(
        {
            "student": random.choice(STUDENTS, 1500),
            "day": random.integers(0, 14, 1500),
            "activity": random.choice(["quiz", "forum"], 1500),
            "count": random.integers(1, 9, 1500),
        }
    )
    clicks = pl.col("count").filter(pl.col("activity") == "quiz").sum().cast(float)
    targets = events.group_by("student").agg(baseline=clicks).sort("student")
    noise = random.normal(0, 2, targets.height)
    return build_snapshot(events, 13), targets.with_columns(
        course=pl.lit("c"), target=pl.col("baseline") + noise
    )


@cache
def get_table():
    course, targets = get_planted_course()
    return screening.build_table([course], targets, Profile(), ["featuretools", "tsfresh"])


@pytest.mark.parametrize("is_binary", [False, True])
def test_planted_feature_ranks_first_in_its_readable_form(is_binary):
    targets = get_planted_course()[1].drop("baseline")
    if is_binary:
        targets = targets.with_columns(pl.col("target") > pl.col("target").median()).cast(
            {"target": float}
        )
    result = screening.select_survivors(get_table(), targets, max_count=5)
    assert result.survivors["featuretools"][0].name == "SUM(visits.count WHERE activity = quiz)"
    assert result.survivors["tsfresh"][0].name == "quiz__mean"
    assert result.students == 120
    assert result.candidates["tsfresh"] > 3 * 760


def test_survivors_are_neither_constant_nor_redundant():
    course, targets = get_planted_course()
    for survivors in screening.select_survivors(
        get_table(), targets.drop("baseline")
    ).survivors.values():
        ranks = compute_features(course, survivors).to_pandas().fillna(-1e9).corr("spearman")
        assert len(survivors) == 20
        assert np.abs(ranks.to_numpy() - np.eye(20)).max() < 0.98


def test_feature_explained_by_the_baseline_is_not_selected():
    survivors = screening.select_survivors(
        get_table(), get_planted_course()[1], max_count=3
    ).survivors["tsfresh"]
    assert "quiz__mean" not in [item.name for item in survivors]


def test_decision_tree_finds_the_planted_feature():
    course, targets = get_planted_course()
    top = screening.rank_by_tree([course], targets.drop("baseline"), Profile(), "tsfresh", count=15)
    assert len({item.name for item in top}) == 15
    assert top[0].name == "quiz__mean"


def test_non_training_students_do_not_affect_screening():
    course, targets = get_planted_course()
    training = targets.drop("baseline").head(60)
    outside = ~pl.col("student").is_in(training["student"].implode())
    events = course.events.with_columns(
        count=pl.when(outside).then(99).otherwise("count"),
        activity=pl.when(outside).then(pl.lit("wiki")).otherwise("activity"),
    )
    before, after = (
        screening.screen([item], training, Profile(), ["featuretools"])
        for item in (course, replace(course, events=events))
    )
    assert before == after


def test_forward_selection_finds_a_suppressor_variable():
    random = np.random.default_rng(1)
    signal, nuisance = random.normal(size=(2, 800))
    values = np.column_stack([*random.normal(size=(50, 800)), signal + nuisance, nuisance])
    selected = selection.select_forward(
        selection.compute_coarse_ranks(values), signal, np.full(52, 3.0), max_count=2
    )
    assert selected == [50, 51]


@pytest.mark.parametrize(
    ("course_count", "course_size", "expected_count"), [(4, 100, 4), (300, 10, 20), (30, 100, 4)]
)
def test_sample_reaches_its_size_with_enough_students_per_course(
    course_count, course_size, expected_count
):
    snapshot = build_snapshot({"student": STUDENTS[:course_size], "day": 0}, 1)
    snapshots = [replace(snapshot, course=f"c{i}") for i in range(course_count)]
    rows = pl.DataFrame({"course": [s.course for s in snapshots]}).join(
        snapshot.students, how="cross"
    )
    sampled = screening.sample_snapshots(snapshots, rows, 200, seed=0)
    assert [s.students.height for s in sampled] == [200 // expected_count] * expected_count


def test_candidate_count_is_bounded_for_many_activities():
    random = np.random.default_rng(0)
    events = {
        "student": random.choice(STUDENTS[:20], 20_000),
        "activity": [f"page {i}" for i in random.zipf(1.2, 20_000) % 5000],
    }
    course = build_snapshot(events, 0)
    counts = [
        len(registry.list_candidates([course], Profile(), f)) for f in registry.AUTOMATIC_FAMILIES
    ]
    assert all(0 < count <= limit for count, limit in zip(counts, (300, 8 * 783, 400), strict=True))


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("clock", ["day", "action"])
def test_course_without_rows_or_students_is_computed(family, clock):
    features, course = get_candidates(family, clock)[::5], get_snapshot(clock)
    inactive = replace(
        course,
        events=course.events.clear().drop("idle_time"),
        submissions=course.submissions.clear(),
    )
    values = compute_features(inactive, features)
    assert values.shape == (course.students.height, len(features))
    assert np.isfinite(values.fill_null(0).to_numpy()).all()
    empty = replace(inactive, students=course.students.clear())
    assert compute_features(empty, features).shape == (0, len(features))


def test_screening_without_events_has_no_survivors():
    course, targets = get_planted_course()
    early = replace(course, as_of_day=-3, events=course.events.clear())
    result = screening.screen([early], targets, Profile(), ["featuretools", "tsfresh"])
    assert result.survivors == {"featuretools": [], "tsfresh": []}


def test_screening_without_students_is_rejected():
    course, targets = get_planted_course()
    with pytest.raises(InvalidInputError, match="No training student"):
        screening.screen([course], targets.clear(), Profile(), ["tsfresh"])
