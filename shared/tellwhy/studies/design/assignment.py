"""Counterbalanced assignment of conditions and tasks to participants.

Each participant occupies a numbered slot. A slot's tasks depend only on the design, its seed and
the slot number, so a dropout's replacement gets exactly the dropout's tasks.
"""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import count
from random import Random
from typing import NamedTuple

from tellwhy.core.errors import InvalidInputError
from tellwhy.studies.design.components import Condition
from tellwhy.studies.design.design import Design


class PoolEntry(NamedTuple):
    """The attributes of a stimulus that assignment depends on."""

    task: str
    source: str
    feature_set: int
    has_wrong_advice: bool
    student: str


class AssignedTask(NamedTuple):
    condition: int
    task: str


def build_williams_square(size: int) -> list[list[int]]:
    """Return orders in which each item has each position and each predecessor equally often."""
    first = [(i + 1) // 2 if i % 2 else -(i // 2) % size for i in range(size)]
    rows = [[(item + shift) % size for item in first] for shift in range(size)]
    return rows + [row[::-1] for row in rows] if size % 2 and size > 1 else rows


def list_condition_orders(design: Design) -> list[list[int]]:
    size = len(design.conditions)
    is_within = design.assignment == "within"
    return build_williams_square(size) if is_within else [[i] for i in range(size)]


def find_free_slot(design: Design, occupied_slots: Collection[int]) -> int:
    """Return the lowest free slot of the cell (order or group) with the fewest participants."""
    cell_count = len(list_condition_orders(design))
    cell_sizes = Counter(slot % cell_count for slot in occupied_slots)
    occupied = set(occupied_slots)
    candidates = [
        next(slot for slot in count(cell, cell_count) if slot not in occupied)
        for cell in range(cell_count)
    ]
    return min(candidates, key=lambda slot: (cell_sizes[slot % cell_count], slot))


def assign_tasks(design: Design, pool: Sequence[PoolEntry], slot: int) -> list[AssignedTask]:
    """Return one block of tasks per condition, rotating feature sets and wrong advice."""
    replicate, cell = divmod(slot, len(list_condition_orders(design)))
    block_size = design.tasks_per_condition
    rng = Random(f"{design.seed}:{slot}")
    shuffled = rng.sample(sorted(pool), len(pool))
    # Prefer tasks that specify a condition to those that any condition may use.
    shuffled.sort(key=lambda entry: entry.source == "")
    seen_students: set[str] = set()
    assigned: list[AssignedTask] = []
    for index in list_condition_orders(design)[cell]:
        used = {task.task for task in assigned}
        condition = design.conditions[index]
        candidates = [
            entry
            for entry in shuffled
            if matches_condition(entry.source, condition) and entry.task not in used
        ]
        pattern_rng = Random(f"{design.seed}:{cell}:{index}:{replicate // block_size}")
        wrong_positions = _sample_wrong_positions(design, replicate, pattern_rng)
        block = []
        for position in range(min(block_size, len(candidates))):
            feature_set = (position + cell + replicate // block_size) % design.sets_per_family
            wrong_advice = None if wrong_positions is None else position in wrong_positions
            feature_set = feature_set if condition.family else 0
            entry = _select_entry(candidates, feature_set, wrong_advice, seen_students)
            candidates.remove(entry)
            seen_students.add(entry.student)
            block.append(AssignedTask(index, entry.task))
        if design.task_table and wrong_positions is None:
            rng.shuffle(block)
        assigned += block
    return assigned


def _sample_wrong_positions(design: Design, replicate: int, rng: Random) -> set[int] | None:
    if design.wrong_share is None:
        return None
    size = design.tasks_per_condition
    # A fractional count is met on average over consecutive replicates.
    mean_count = design.wrong_share * size
    start, end = (math.floor(index * mean_count + 1e-9) for index in (replicate, replicate + 1))
    return {(position + replicate) % size for position in rng.sample(range(size), end - start)}


def matches_condition(source: str, condition: Condition) -> bool:
    return source in ((condition.source,) if condition.family else (condition.name, ""))


def _select_entry(
    candidates: Sequence[PoolEntry],
    feature_set: int,
    wrong_advice: bool | None,
    seen_students: set[str],
) -> PoolEntry:
    """Return the first match, or the closest one if erasures have removed every match."""

    def list_mismatches(entry: PoolEntry) -> tuple[bool, bool, bool]:
        return (
            wrong_advice not in (None, entry.has_wrong_advice),
            entry.student in seen_students,
            entry.feature_set != feature_set,
        )

    matches = (entry for entry in candidates if not any(list_mismatches(entry)))
    return next(matches, None) or min(candidates, key=list_mismatches)


def validate_pool(design: Design, pool: Sequence[PoolEntry]) -> None:
    """Raise unless `pool` supplies every slot's tasks and its `wrong_share`."""
    wrong_tasks = {entry.task for entry in pool if entry.has_wrong_advice}
    size = design.tasks_per_condition
    for slot in range(2 * len(list_condition_orders(design))):
        replicate, cell = divmod(slot, len(list_condition_orders(design)))
        assigned = assign_tasks(design, pool, slot)
        expected = _sample_wrong_positions(design, replicate, Random(0))
        for index in list_condition_orders(design)[cell]:
            tasks = [item.task for item in assigned if item.condition == index]
            wrong_count = len(wrong_tasks.intersection(tasks))
            if len(tasks) < size or (expected is not None and wrong_count != len(expected)):
                raise InvalidInputError(
                    f"Condition {design.conditions[index].name!r} needs {size} tasks"
                    + ("" if expected is None else f", {len(expected)} of them with wrong advice")
                    + f", but can have only {len(tasks)}, {wrong_count} with wrong advice. "
                    "Lower `tasks`, change `wrong_share`, or supply more students or tasks."
                )
