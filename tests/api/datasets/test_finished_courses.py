from datetime import timedelta

import pytest

from tellwhy.core.clock import get_utc_now

WITHDRAWN = [{"outcome": "withdrawn"}]
SCORES = [{"score": 70}, {"score": 30}]
OUTCOMES = [{"outcome": "pass"}, {"outcome": "fail"}]
# Today as a day of the course, `length_days`, the enrolments, and whether it is finished.
CASES = [
    (35, 70, WITHDRAWN, False),
    (35, 70, SCORES, False),
    (35, 70, OUTCOMES, False),
    (-5, 70, OUTCOMES, False),
    (69, 70, OUTCOMES, False),
    (70, 70, [{}], True),
    (35, None, SCORES, False),
    (200, None, SCORES, True),
    (200, None, WITHDRAWN, False),
    (None, None, WITHDRAWN, False),
    (None, 70, OUTCOMES, True),
    (None, None, [*OUTCOMES, {}], False),
]


def create_course(dataset, course, day, length_days, enrolments):
    starts_on = None if day is None else str(get_utc_now().date() - timedelta(day))
    dataset.upsert_rows(
        "courses", {"course": course, "starts_on": starts_on, "length_days": length_days}
    )
    rows = ({"course": course, "student": f"s{i}"} | row for i, row in enumerate(enrolments))
    dataset.upsert_rows("enrolments", *rows)


def test_dates_take_precedence_over_outcomes(dataset):
    for index, (*course, _) in enumerate(CASES):
        create_course(dataset, f"c{index:02}", *course)
    assert [row["finished"] for row in dataset.list_items("courses")] == [
        case[-1] for case in CASES
    ]


@pytest.mark.parametrize("day", [200, None])
def test_a_course_with_no_end_is_running_while_it_has_recent_events(dataset, day):
    create_course(dataset, "c1", day, None, SCORES)
    time = get_utc_now().isoformat()
    dataset.send_events({"course": "c1", "student": "s0", "activity": "forum", "time": time})
    assert not dataset.list_items("courses")[0]["finished"]
