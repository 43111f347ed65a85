"""The featuretools family: aggregations of a student's rows, stacked on ranks and running totals.

`synthesis` defines the stacks. Polars computes them for all students at once, because Featuretools
computes grouped running totals one student at a time. A test compares the two results.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from tellwhy.core.privacy_limits import MIN_GROUP_SIZE
from tellwhy.datasets.profile import Profile
from tellwhy.features import descriptions
from tellwhy.features.batch import SnapshotBatch, find_most_frequent, sort_events
from tellwhy.features.definition import Direction, Feature
from tellwhy.features.descriptions.featuretools import describe_stack, list_functions
from tellwhy.features.families.featuretools import synthesis
from tellwhy.features.families.featuretools.synthesis import ChildTable, PrimitiveStack

MAX_CATEGORY_VALUES = 10
MAX_MEASURES = 8

CATEGORY_COLUMNS = {"visits": "activity", "actions": "activity", "submissions": "kind"}


def compute_percentile(values: pl.Expr) -> pl.Expr:
    """Return the rank within the course, in (0, 1]. Rounding keeps equal values tied."""
    return (values.round(9).rank() / values.count()).over("course")


def compute_running_count(_: pl.Expr) -> pl.Expr:
    return pl.col("student").cum_count().over("student").cast(pl.Float64)


def compute_skew(values: pl.Expr) -> pl.Expr:
    """Match pandas: corrected for bias, null for under three values, and 0 if constant."""
    varying = values.max() - values.min() > 1e-9
    return pl.when(values.count() >= 3).then(
        pl.when(varying).then(values.skew(bias=False)).otherwise(0.0)
    )


TRANSFORMS: dict[str | None, Callable[[pl.Expr], pl.Expr]] = {
    None: lambda values: values,
    "percentile": compute_percentile,
    "cum_sum": lambda values: values.cum_sum().over("student"),
    # Featuretools divides by the row count, which treats a missing score as zero.
    "cum_mean": lambda values: (values.cum_sum() / values.cum_count()).over("student"),
    "cum_count": compute_running_count,
}
AGGREGATES: dict[str, Callable[[pl.Expr], pl.Expr]] = {
    "count": pl.Expr.count,
    "sum": pl.Expr.sum,
    "mean": pl.Expr.mean,
    "median": pl.Expr.median,
    "min": pl.Expr.min,
    "max": pl.Expr.max,
    "std": pl.Expr.std,
    "skew": compute_skew,
    "num_unique": lambda values: values.n_unique() - values.is_null().any().cast(pl.UInt32),
    "entropy": lambda values: values.unique_counts().entropy(),
}
ZERO_WHEN_EMPTY = ("count", "sum")


def build_child_rows(batch: SnapshotBatch, table: str, measures: Sequence[str]) -> pl.DataFrame:
    """Return the sorted rows of `table`.

    A visit aggregates one day's events on one activity, so clicks and daily totals are equivalent.
    """
    if table == "submissions":
        day = pl.col("submitted_day")
        frame = batch.submissions.sort("student", day, "assessment").select(
            "course",
            "student",
            "kind",
            "score",
            "weight",
            day=day,
            days_late=day - pl.col("due_day"),
        )
    elif table == "actions":
        frame = sort_events(batch.select_events(measures)).drop("time", "resource")
    else:
        totals = (pl.when(pl.col(m).count() > 0).then(pl.col(m).sum().round(9)) for m in measures)
        frame = (
            batch.select_events(measures)
            .group_by("student", "day", "activity")
            .agg(pl.col("course").first(), pl.col("count").cast(pl.Int64).sum(), *totals)
            .sort("student", "day", "activity")
        )
    return frame.with_columns(
        pl.exclude("course", "student", CATEGORY_COLUMNS[table]).cast(pl.Float64)
    )


def build_child_tables(batch: SnapshotBatch) -> dict[ChildTable, pl.DataFrame]:
    """Return the non-empty child tables, without their constant columns."""
    tables = {}
    for table in ("actions" if batch.clock == "action" else "visits", "submissions"):
        frame = build_child_rows(batch, table, batch.measures[:MAX_MEASURES])
        category = CATEGORY_COLUMNS[table]
        numeric = frame.drop("course", "student", category)
        varying = tuple(column.name for column in numeric if column.min() != column.max())
        if frame.height:
            values = find_most_frequent(frame, category, MAX_CATEGORY_VALUES)
            child = ChildTable(table, varying, category, values)
            tables[child] = frame.select("student", category, *varying)
    return tables


def list_candidates(batch: SnapshotBatch, profile: Profile) -> list[Feature]:
    tables = tuple(build_child_tables(batch))
    stacks = synthesis.list_stacks(tables) if tables else {}
    return [_build_feature(name, stack, profile) for name, stack in stacks.items()]


def compute_matrix(batch: SnapshotBatch, features: Sequence[Feature]) -> np.ndarray:
    stacks = [PrimitiveStack.from_recipe(feature.recipe) for feature in features]
    values = batch.allocate_matrix(len(stacks))
    values[:, [stack.aggregate in ZERO_WHEN_EMPTY for stack in stacks]] = 0
    for table in {stack.table for stack in stacks}:
        table_stacks = {i: stack for i, stack in enumerate(stacks) if stack.table == table}
        _aggregate_table(batch, table, table_stacks, values)
    if ranked := [i for i, stack in enumerate(stacks) if stack.ranked]:
        unranked = pl.from_numpy(values[:, ranked], orient="row").fill_nan(None)
        unranked = unranked.with_columns(batch.students["course"])
        values[:, ranked] = unranked.select(compute_percentile(pl.exclude("course"))).to_numpy()
    course_sizes = batch.students.select(pl.len().over("course")).to_series().to_numpy()
    is_relative = np.array([s.ranked or s.transform == "percentile" for s in stacks], dtype=bool)
    values[np.ix_(course_sizes < MIN_GROUP_SIZE, is_relative)] = np.nan
    return values


def _aggregate_table(
    batch: SnapshotBatch, table: str, stacks: dict[int, PrimitiveStack], values: np.ndarray
) -> None:
    """Write the aggregations of `table` to `values`. `stacks` is keyed by column index."""
    category = CATEGORY_COLUMNS[table]
    inputs = {(stack.transform, stack.column): None for stack in stacks.values()}
    names = {key: str(index) for index, key in enumerate(inputs)}
    measures = {column for _, column in inputs if column} - {"day", "count", category}
    frame = build_child_rows(batch, table, sorted(measures)).select(
        "student",
        category,
        *(
            TRANSFORMS[transform](pl.col(column or "student")).alias(name)
            for (transform, column), name in names.items()
        ),
    )
    by_filter = defaultdict(list)
    for i, stack in stacks.items():
        source = pl.col(names[stack.transform, stack.column])
        by_filter[stack.where].append(AGGREGATES[stack.aggregate](source).alias(str(i)))
    for where, aggregates in by_filter.items():
        filtered = frame if where is None else frame.filter(pl.col(category) == where)
        result = filtered.group_by("student").agg(aggregates)
        students = result.drop_in_place("student").to_numpy()
        columns = np.array(result.columns, dtype=int)
        values[np.ix_(students, columns)] = result.cast(pl.Float64).to_numpy()


def _build_feature(name: str, stack: PrimitiveStack, profile: Profile) -> Feature:
    sentence, unit, root = describe_stack(stack)
    return descriptions.build_feature(
        profile,
        name=name,
        family="featuretools",
        sentence=sentence,
        unit=unit,
        root=root,
        functions=list_functions(stack),
        topic=_get_topic(stack),
        direction=_get_direction(stack),
        recipe=stack.build_recipe(),
    )


def _get_topic(stack: PrimitiveStack) -> str:
    if stack.table == "submissions":
        return "scores" if stack.column == "score" else "submissions"
    if stack.where is not None:
        return f"activity:{stack.where}"
    if stack.column == "activity":
        return "breadth"
    return "activity" if stack.column in (None, "count", "day") else f"measure:{stack.column}"


def _get_direction(stack: PrimitiveStack) -> Direction:
    """Return the constraint that more work, higher scores and less lateness never raise risk."""
    if stack.aggregate in ("std", "skew", "entropy"):
        return 0
    if stack.table == "submissions" and stack.column == "days_late":
        return 1
    if stack.column == "day":
        # Days before the start are negative, so a further visit can lower any total of days.
        latest = stack.aggregate == "max" and stack.transform in (None, "percentile")
        return -1 if latest and stack.table != "submissions" else 0
    if stack.column == "weight":
        return -1 if stack.aggregate in ("max", "sum") else 0
    if stack.table == "actions" and stack.where is not None:
        return 0  # an action may be off task
    return -1 if stack.column in (None, "count", "score", "activity", "kind") else 0
