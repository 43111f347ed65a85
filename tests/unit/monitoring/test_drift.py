from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tellwhy.monitoring import drift
from tests.support.monitoring import simulation


def draw_course(rng, student_count, offset=0.0):
    return rng.normal(size=(student_count, 3)) + np.array([offset, 0, 0])


def list_shifts(training_courses, values):
    _, shifts = drift.detect_shifts(drift.fit_reference(training_courses), values)
    return [(shift.feature_index, shift.statistic) for shift in shifts]


@pytest.mark.parametrize("training_count", [1, 3])
def test_a_tool_that_stops_logging_is_flagged_and_unshifted_courses_are_not(training_count):
    rng, shifts = np.random.default_rng([2000, training_count]), ["none", "tool stops on day 21"]
    features, courses = simulation.train_on_courses(
        rng, training_count, 120, families=["expert"], algorithm="linear"
    )
    reference = drift.fit_reference(courses)
    new_courses = [
        simulation.simulate_feature_values(rng, features, size, shifts)
        for size in [20, 30, 60, 150] * 5
    ]
    unshifted_rate, shifted_rate = (
        np.mean([drift.detect_shifts(reference, course[shift])[0] > 1 for course in new_courses])
        for shift in shifts
    )
    assert unshifted_rate <= 0.05
    assert shifted_rate >= 0.9


def test_a_small_class_needs_a_larger_shift():
    rng = np.random.default_rng(0)
    training = [draw_course(rng, 300) for _ in range(10)]
    small_class = draw_course(rng, 10)
    small_class += np.array([0.9, 0, 0]) - small_class.mean(axis=0)
    assert list_shifts(training, small_class) == []
    assert list_shifts(training, draw_course(rng, 500, 0.9)) == [(0, "level")]


def test_differences_between_training_courses_widen_the_limit():
    rng = np.random.default_rng(0)
    values = draw_course(rng, 300, 1.5)
    similar = [draw_course(rng, 300) for _ in range(5)]
    varied = [draw_course(rng, 300, offset) for offset in (-1, -0.5, 0, 0.5, 1)]
    assert list_shifts(similar, values) == [(0, "level")]
    assert list_shifts(varied, values) == []


def test_missing_values_and_tied_ranks_are_reported_with_their_rates():
    rng = np.random.default_rng(0)
    reference = drift.fit_reference([draw_course(rng, 200)])
    values = draw_course(rng, 40)
    values[:30, 1], values[:, 2] = np.nan, 0
    _, (ties, missing) = drift.detect_shifts(reference, values)
    assert (ties.feature_index, ties.statistic, ties.value) == (2, "ties", pytest.approx(1))
    assert (missing.feature_index, missing.statistic) == (1, "missing")
    assert (missing.value, missing.training_value) == pytest.approx((0.75, 0))


cells = st.sampled_from([0.0, 1.0, 2.5, -1e15, np.inf, np.nan])
courses = st.lists(st.tuples(cells, cells), min_size=1, max_size=25).map(np.array)


@given(courses)
def test_the_tie_rate_matches_its_definition(values):
    expected = [
        np.mean([a == b for a, b in combinations(column, 2)] or [0]) ** 0.5 for column in values.T
    ]
    assert drift._compute_tie_rates(values) == pytest.approx(expected)


@pytest.mark.filterwarnings("error")
@given(st.lists(courses, min_size=1, max_size=3), courses)
def test_the_score_is_finite_and_ignores_the_order_of_students(training_courses, values):
    reference = drift.fit_reference(training_courses)
    score, shifts = drift.detect_shifts(reference, values)
    assert np.isfinite(score)
    assert bool(shifts) == (score > 1)
    assert drift.detect_shifts(reference, values[::-1])[0] == pytest.approx(score, abs=1e-9)
