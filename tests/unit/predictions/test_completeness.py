from dataclasses import replace

import polars as pl
import pytest

from tellwhy.datasets.missing_data.completeness import complete_snapshot
from tellwhy.datasets.missing_data.unlinked import AccountActivity, find_unlinked_students
from tests.support.predictions.school import DAY, take_large_snapshot


@pytest.mark.parametrize("class_size", [8, 30, 150])
@pytest.mark.parametrize("weekdays", [range(7), range(5), [1]])
def test_a_weekly_pattern_is_no_gap(class_size, weekdays):
    snapshot = take_large_snapshot()
    students = snapshot.students.head(class_size)
    events = snapshot.events.join(students, "student", "semi").filter(
        (pl.col("day") % 7).is_in(weekdays)
    )
    completeness = complete_snapshot(
        replace(snapshot, students=students, events=events)
    ).completeness
    assert (completeness.gap_days, completeness.event_defect) == ((), None)


@pytest.mark.parametrize(
    ("student", "account", "is_unlinked"),
    [
        (
            AccountActivity("s1", "Ana Núñez"),
            AccountActivity("moodle:7", "NUNEZ, Ana", 90, 0, 40),
            True,
        ),
        (
            AccountActivity("s1", "Ana Núñez"),
            AccountActivity("moodle:7", "Ana Ruiz", 90, 0, 40),
            True,
        ),
        (
            AccountActivity("s1", "Ana Núñez"),
            AccountActivity("moodle:7", "Li Wei", 90, 0, 40, 38),
            True,
        ),
        (
            AccountActivity("s1", "Ana Núñez"),
            AccountActivity("moodle:7", "Li Wei", 90, 0, 40),
            False,
        ),
        (
            AccountActivity("s1", "Ana Núñez"),
            AccountActivity("moodle:7", "Li Wei", 90, 0, 12, 9),
            False,
        ),
        (AccountActivity("s1", last_submission_day=9), AccountActivity("x", None, 90, 0, 40), True),
        (AccountActivity("s1"), AccountActivity("teacher", None, 90, 0, 40), False),
        (AccountActivity("s1"), AccountActivity("moodle:7", None, 90, 0, 40), True),
        (
            AccountActivity("s1", alias_kinds=["moodle"]),
            AccountActivity("moodle:7", None, 90, 0, 40),
            False,
        ),
        (AccountActivity("s1", None, 50, 0, 19), AccountActivity("x", None, 40, 20, 40, 39), True),
        (AccountActivity("s1", None, 50, 0, 5), AccountActivity("x", None, 40, 20, 40, 39), False),
        (
            AccountActivity("s1", None, 50, 0, 40),
            AccountActivity("x", last_submission_day=39),
            True,
        ),
    ],
)
def test_an_unmatched_account_needs_evidence_to_unlink_a_student(student, account, is_unlinked):
    classmate = AccountActivity("s2", "Sam Bell", 80, 0, 41, 39, ["moodle"])
    unlinked = list(find_unlinked_students([student, classmate], [account], DAY))
    assert unlinked == ["s1"] * is_unlinked
