"""The timelines of a cohort, with one structure for a degree's terms and a course's weeks."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import ceil, floor
from typing import Any, Literal

import numpy as np
import polars as pl

from tellwhy.advising.timelines.measures import DEFAULT_MEASURES, Measure
from tellwhy.core.errors import InvalidInputError, NotFoundError
from tellwhy.core.privacy_limits import MIN_GROUP_SIZE

Row = dict[str, Any]
# A caller can subtract their own students from an aggregate, so the rest must be a group too.
MIN_HIDDEN_STUDENTS = 5


@dataclass(frozen=True)
class Timelines:
    """`students` has one row per student, numbered by `row`, and `periods` one per student period.

    A period has `row`, `period`, `title`, `main`, `period_offset`, `step` and the measures. Summer
    sessions and partial weeks are not `main`, and are excluded from comparisons. `period_offset`
    counts main periods, including missed ones, from the student's first (in a course, from its
    start). `step` is the period's index in a trajectory.
    """

    unit: Literal["term", "week"]
    students: pl.DataFrame
    attributes: list[str]
    periods: pl.DataFrame
    measures: dict[str, Measure]
    display_names: dict[str, str]
    course: str | None = None
    finished: bool = True
    grades: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema={"row": pl.UInt32}))
    hidden: np.ndarray | None = None  # by `row`: True for a student outside the caller's scope

    def restrict(self, attributes: list[str], student_ids: Sequence[str] | None) -> Timelines:
        """Return a view for a caller who may read `attributes`, and `student_ids` if not None."""
        if attributes == self.attributes and student_ids is None:
            return self
        ids = self.students["student"]
        hidden = None if student_ids is None else ~ids.is_in(student_ids).to_numpy()
        dropped = set(self.attributes) - set(attributes)
        students = self.students.drop(map(get_attribute_column, dropped))
        view = replace(self, students=students, attributes=attributes, hidden=hidden)
        # Share the cached properties, which depend on neither restriction.
        for name in ("stages", "scales", "low_activity_steps"):
            vars(view)[name] = getattr(self, name)
        return view

    def count_hidden(self, rows: pl.Series) -> int:
        return 0 if self.hidden is None else int(self.hidden[rows.to_numpy()].sum())

    def can_aggregate(self, rows: pl.Series) -> bool:
        """Return whether a statistic over the students numbered `rows` may be shown."""
        return len(rows) >= MIN_GROUP_SIZE and not 0 < self.count_hidden(rows) < MIN_HIDDEN_STUDENTS

    def get_student(self, student_id: str) -> Row:
        rows = self.students.filter(pl.col("student") == student_id)
        if rows.is_empty():
            where = f"course {self.course}" if self.course else "this dataset"
            raise NotFoundError(f"There is no such student in {where}.")
        return rows.row(0, named=True)

    def list_periods(self, student: Row) -> list[Row]:
        return self.periods.filter(pl.col("row") == student["row"]).to_dicts()

    def list_grades(self, student: Row) -> list[Row]:
        return self.grades.filter(pl.col("row") == student["row"]).to_dicts()

    def get_attributes(self, student: Row, attributes: Sequence[str]) -> Row:
        return {name: student[get_attribute_column(name)] for name in attributes}

    @cached_property
    def stages(self) -> dict[int, pl.DataFrame]:
        """The main periods of all students by `step`: the reference group of each period."""
        parts = self.periods.filter("main").partition_by("step", as_dict=True)
        return {step: part for (step,), part in parts.items()}

    @cached_property
    def scales(self) -> dict[str, float]:
        """The maximum of each measure's scale (4 or 100 for a GPA), as its 99th percentile."""
        return {n: self.periods[n].abs().quantile(0.99, "higher") or 0.0 for n in self.measures}

    @cached_property
    def low_activity_steps(self) -> dict[str, set[int]]:
        """For each count, the steps whose share of active students is under half of its peak."""
        counts = [name for name, measure in self.measures.items() if measure.is_count]
        shares = (
            self.periods.filter("main")
            .group_by("step")
            .agg(pl.when(pl.len() >= MIN_GROUP_SIZE).then((pl.col(counts) > 0).mean()))
        )
        return {
            name: set(shares.filter(pl.col(name) < pl.col(name).quantile(0.9) / 2)["step"])
            for name in counts
        }

    def get_stage_values(self, step: int, measure: Measure) -> np.ndarray:
        """Return all students' values at `step`, or none if they may not be aggregated."""
        stage = self.stages[step]
        values = stage[measure.name]
        if not self.can_aggregate(stage["row"].filter(values.is_not_null())):
            return np.empty(0)
        return values.drop_nulls().to_numpy()

    def compute_median(self, step: int, measure: Measure) -> float | None:
        values = self.get_stage_values(step, measure)
        return float(np.median(values)) if len(values) else None

    def list_default_measures(self) -> list[str]:
        names = [name for name in DEFAULT_MEASURES[self.unit] if name in self.measures]
        if "active_days" in names and self.periods["period_offset"].max() == 0:
            names[0] = "actions"  # within a single week, active days vary too little
        return names or list(self.measures)[:1]

    def resolve_features(self, names: Sequence[str]) -> tuple[list[Measure], list[str]]:
        """Split `names` into measures (the defaults if it names none) and attributes."""
        names = list(dict.fromkeys(names))
        for name in names:
            if name not in self.measures and name not in self.attributes:
                raise InvalidInputError(
                    f"`features` has `{name}`, which is not available by {self.unit}. "
                    f"Use any of: {', '.join([*self.measures, *self.attributes]) or 'none'}."
                )
        measures = [name for name in names if name in self.measures] or self.list_default_measures()
        return [self.measures[n] for n in measures], [n for n in names if n not in self.measures]


def get_attribute_column(name: str) -> str:
    """Prefix the user-defined `name`, so that it cannot collide with a built-in column."""
    return f"attribute:{name}"


def index_measures(periods: pl.DataFrame, measures: Sequence[Measure]) -> dict[str, Measure]:
    """Return by name the `measures` that have any value in `periods`."""
    return {m.name: m for m in measures if periods[m.name].null_count() < periods.height}


def count_missed_periods(earlier: Row, later: Row) -> int:
    """Return the number of main periods between `earlier` and `later`."""
    return max(0, ceil(later["period_offset"]) - floor(earlier["period_offset"]) - 1)
