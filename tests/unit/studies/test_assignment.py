from collections import Counter
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tellwhy.core.errors import InvalidInputError
from tellwhy.studies.design import assignment
from tellwhy.studies.design.design import Design, apply_defaults

FAMILIES = ["expert", "featuretools", "tsfresh"]
POOL = [
    assignment.PoolEntry(task := f"{family}/{number}/{i}", family, number, i < 4, task)
    for family in FAMILIES
    for number in range(4)
    for i in range(12)
]
ENTRIES = {entry.task: entry for entry in POOL}


def build_design(**changes):
    return apply_defaults(Design(protocol="trust", datasets=["d"], **changes), {"d": "day"})


def assign_entries(design, slot, pool=POOL):
    return [ENTRIES[turn.task] for turn in assignment.assign_tasks(design, pool, slot)]


@pytest.mark.parametrize("size", range(1, 9))
def test_williams_square_balances_positions_and_predecessors(size):
    orders = assignment.build_williams_square(size)
    positions = Counter(pair for order in orders for pair in enumerate(order))
    neighbours = Counter(pair for order in orders for pair in pairwise(order))
    assert len(positions) == size**2 and len(set(positions.values())) == 1
    assert len(neighbours) == size * (size - 1) and len(set(neighbours.values())) <= 1


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(0, 10_000), st.integers(0, 1000))
def test_slot_has_each_set_once_and_one_wrong_advice_per_family(slot, seed):
    assigned = assign_entries(build_design(seed=seed), slot)
    assert len({(entry.source, entry.feature_set) for entry in assigned}) == len(assigned) == 12
    assert sorted(entry.source for entry in assigned if entry.has_wrong_advice) == FAMILIES


def test_wrong_advice_is_independent_of_position_set_and_student():
    assigned = [assign_entries(build_design(), slot) for slot in range(24)]
    wrong = [
        (i, entry)
        for entries in assigned
        for i, entry in enumerate(entries)
        if entry.has_wrong_advice
    ]
    assert Counter(i for i, _ in wrong) == dict.fromkeys(range(12), 6)
    assert set(Counter((entry.source, entry.feature_set) for _, entry in wrong).values()) == {6}
    assert len({entry.task for entries in assigned for entry in entries}) > 100


def test_fractional_wrong_share_holds_on_average():
    assigned = [
        entry for slot in range(12) for entry in assign_entries(build_design(tasks=6), slot)
    ]
    assert sum(entry.has_wrong_advice for entry in assigned) / len(assigned) == 0.25


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.integers(0, 29), unique=True, max_size=30))
def test_new_participants_get_exactly_the_slots_of_dropouts(dropouts):
    design = build_design(assignment="between")
    occupied = [slot for slot in range(30) if slot not in dropouts]
    for _ in dropouts:
        occupied.append(assignment.find_free_slot(design, occupied))
    assert sorted(occupied) == list(range(30))


def test_pool_without_wrong_advice_is_rejected():
    pool = [entry for entry in POOL if not (entry.has_wrong_advice and entry.source == "tsfresh")]
    with pytest.raises(
        InvalidInputError, match="'tsfresh' needs 4 tasks, 1 of them with wrong advice"
    ):
        assignment.validate_pool(build_design(), pool)
