"""Work is late or missing only after the student's own due day."""

from dataclasses import replace
from functools import cache

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from tellwhy.datasets.missing_data.completeness import (
    complete_snapshot,
    detect_missing_coursework,
    has_due_work,
)
from tellwhy.datasets.profile import Profile
from tellwhy.datasets.tables import TABLES
from tellwhy.features import registry
from tellwhy.predictions.explanations.missing_work import find_missing_work
from tests.support.predictions.school import take_large_snapshot
from tests.support.snapshots import compute_features, take_single_snapshot

DAY = 30
STUDENTS = [f"s{number:02}" for number in range(12)]
DUE_DAYS = {"essay": 10, "quiz": 20, "report": 28, "exam": 40}
CLASS_SUBMISSIONS = [
    (student, name, min(due_day, DAY) - index % 3)
    for index, student in enumerate(STUDENTS[1:])
    for name, due_day in DUE_DAYS.items()
    if name != "exam" or index < 3
]


def build_table(name, columns, rows):
    frame = pl.DataFrame(list(rows), columns, orient="row", infer_schema_length=None)
    return TABLES[name].conform(frame.with_columns(course=pl.lit("C")))


def build_course(extensions=None, submissions=CLASS_SUBMISSIONS, joined_day=0):
    """Return a snapshot. By default s00 has submitted nothing, and the others all that is due."""
    enrolments = [(student, joined_day * (student == "s00")) for student in STUDENTS]
    columns = ["student", "assessment", "submitted_day"]
    tables = {
        "enrolments": build_table("enrolments", ["student", "joined_day"], enrolments),
        "assessments": build_table("assessments", ["assessment", "due_day"], DUE_DAYS.items()),
        "submissions": build_table("submissions", columns, submissions).with_columns(
            score=50.0 + pl.col("submitted_day")
        ),
    }
    if extensions is not None:
        columns = ["student", "assessment", "due_day"]
        tables["extensions"] = build_table("extensions", columns, extensions)
    return take_single_snapshot(tables, "C", DAY, Profile(), marking_days=0)


@cache
def list_features():
    return [
        feature
        for family in ("expert", "featuretools")
        for feature in registry.list_candidates([build_course()], Profile(), family)
        if feature.topic in ("submissions", "scores")
    ]


def compute_values(*arguments, **options):
    return compute_features(build_course(*arguments, **options), list_features())


@pytest.mark.parametrize(
    ("due_day", "missed", "long_missed", "days_overdue"),
    [
        (10, 3, 2, 35),
        (23, 3, 2, 22),
        (24, 3, 1, 21),
        (30, 3, 1, 15),
        (31, 2, 1, 14),
        (None, 2, 1, 14),
    ],
)
def test_work_is_missing_from_the_own_due_day(due_day, missed, long_missed, days_overdue):
    values = compute_values([("s00", "essay", due_day)])
    expected = dict.fromkeys(("missed", "missed_unlike_class", "deadlines_missed"), missed)
    expected |= {"long_missed": long_missed, "days_overdue": days_overdue}
    assert values.select(*expected).row(0, named=True) == expected


@pytest.mark.parametrize(("due_day", "days_late"), [(10, 5), (12, 3), (18, -3), (None, 0)])
def test_lateness_counts_from_the_own_due_day_in_every_family(due_day, days_late):
    extensions = [("s00", "essay", due_day), ("s00", "quiz", None), ("s00", "report", None)]
    values = compute_values(extensions, [*CLASS_SUBMISSIONS, ("s00", "essay", 15)])
    assert values[0, "MAX(submissions.days_late)"] == days_late
    assert values[0, "days_overdue"] == max(days_late, 0)
    assert values.select("missed", "common_work_handed_in").row(0) == (0, 100)


def test_an_earlier_due_day_applies_too():
    submissions = [*CLASS_SUBMISSIONS, *(("s00", name, 5) for name in ("essay", "quiz", "report"))]
    extensions = [(student, "exam", 29) for student in STUDENTS[:4]]
    assert compute_values(extensions, submissions)["missed"].to_list() == [1] + [0] * 11


def test_work_for_one_group_is_missing_only_in_that_group():
    submissions = [row for row in CLASS_SUBMISSIONS if row[1] != "quiz" or row[0] in STUDENTS[:4]]
    extensions = [(student, "quiz", None) for student in STUDENTS[4:]]
    labels, indexes = find_missing_work(build_course(extensions, submissions))
    assert [[labels[i] for i in row] for row in indexes] == [["essay", "quiz", "report"]] + [
        []
    ] * 11


def test_what_is_known_only_later_changes_nothing():
    expected = compute_values([("s00", "essay", DAY + 1), ("s01", "quiz", DAY + 1)])
    later = [("s00", "essay", 50), ("s01", "quiz", 60), ("s01", "exam", 70), ("s02", "exam", None)]
    assert_frame_equal(compute_values(later), expected, check_exact=True)


# The submission days of s00, and of how many classmates each assessment has none.
histories = st.tuples(
    st.dictionaries(st.sampled_from(list(DUE_DAYS)), st.integers(0, DAY)),
    st.fixed_dictionaries(dict.fromkeys(DUE_DAYS, st.integers(0, 7))),
)
delays = st.dictionaries(
    st.sampled_from(list(DUE_DAYS)), st.none() | st.integers(0, 25), min_size=1
)


def build_submissions(history):
    days, absent_counts = history
    rows = [row for row in CLASS_SUBMISSIONS if int(row[0][1:]) > absent_counts[row[1]]]
    return rows + [("s00", name, day) for name, day in days.items()]


@settings(max_examples=15)
@given(histories, st.integers(0, DAY))
def test_extensions_to_the_class_due_day_change_no_value(history, joined_day):
    options = {"submissions": build_submissions(history), "joined_day": joined_day}
    expected = compute_values(**options)
    for extensions in ([], [(s, name, day) for s in STUDENTS for name, day in DUE_DAYS.items()]):
        assert_frame_equal(compute_values(extensions, **options), expected, abs_tol=1e-9, rel_tol=0)


@settings(max_examples=60)
@given(histories, delays, st.sampled_from([0, 0, 15]))
def test_an_extension_never_worsens_an_unranked_feature(history, delay_by_name, joined_day):
    options = {"submissions": build_submissions(history), "joined_day": joined_day}
    extensions = [
        ("s00", name, None if delay is None else DUE_DAYS[name] + delay)
        for name, delay in delay_by_name.items()
    ]
    before, after = compute_values(**options), compute_values(extensions, **options)
    for feature in list_features():
        old, new = before[0, feature.name], after[0, feature.name]
        # A rank also depends on the other submissions, and on which assessments are main ones.
        is_ranked = feature.name.endswith("__rank") or "PERCENTILE" in feature.name
        if old is not None and new is not None and not is_ranked:
            assert (new - old) * feature.direction <= 1e-9, feature.name


def extend_work(snapshot, students, assessments, due_day):
    rows = students.select("student").join(assessments.select("assessment"), how="cross")
    return replace(snapshot, extensions=rows.with_columns(due_day=pl.lit(due_day, pl.Int32)))


@pytest.mark.parametrize("due_day", [None, 42])
def test_exempt_work_is_not_missing_data(due_day):
    snapshot = take_large_snapshot()
    coverage = complete_snapshot(snapshot).completeness.coverage
    students = snapshot.students.head(100)
    is_absent = pl.col("student").is_in(students["student"].implode())
    is_absent &= pl.col("assessment") == "quiz 2"
    reduced = replace(snapshot, submissions=snapshot.submissions.filter(~is_absent))
    extended = extend_work(reduced, students, pl.DataFrame({"assessment": ["quiz 2"]}), due_day)
    assert detect_missing_coursework(complete_snapshot(reduced), "submissions", coverage)
    assert not detect_missing_coursework(complete_snapshot(extended), "submissions", coverage)


def test_no_work_is_due_if_all_of_it_is_extended():
    snapshot = replace(build_course(), submissions=build_course().submissions.clear())
    assert has_due_work(snapshot, 7)
    assert not has_due_work(extend_work(snapshot, snapshot.students, snapshot.assessments, 31), 7)
