"""One snapshot as NumPy arrays, aggregated once and shared by all expert calculators."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import polars as pl

from tellwhy.datasets.snapshot import Snapshot
from tellwhy.features.families.expert.registry import Values, divide_or_nan

Integers = npt.NDArray[np.integer]
Mask = npt.NDArray[np.bool_]


class DailyClicks(NamedTuple):
    """One entry per student and active day."""

    row: Integers
    day: Integers
    clicks: Integers


class ItemVisits(NamedTuple):
    """One entry per student and opened item. `item` is numbered from 1."""

    row: Integers
    item: Integers
    clicks: Integers
    last_day: Integers
    median_first_day: Values  # the median day on which the class first opened the item


@dataclass(frozen=True)
class SubmissionArrays:
    """Students x assessments, with NaN if absent. `score` is a percentage of the class maximum."""

    assessments: pl.DataFrame  # a row per column
    submitted_day: Values
    score: Values
    due_day: Values  # a single row if the course has no extensions
    weight: Values
    assigned_count: Integers | int  # per assessment: the students who are not exempt
    common: Mask
    expected: Mask
    # The next two are None if the course has no extensions.
    exempt: Mask | None = None  # not submitted, and excused or not yet due for this student
    waived: Mask | None = None  # exempt, and overdue by the class's due day

    @property
    def submitted(self) -> Mask:
        return ~np.isnan(self.submitted_day)

    @property
    def submission_rate(self) -> Values:
        return divide_or_nan(self.submitted.sum(axis=0), self.assigned_count)

    @property
    def overdue(self) -> Mask:
        return self.expected & ~self.submitted


class CourseArrays:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.as_of_day = snapshot.as_of_day
        self.student_count = snapshot.students.height
        self._clicks_by_activity: dict[str, DailyClicks | None] = {}

    def _index_students(self, frame: pl.DataFrame) -> pl.DataFrame:
        students = pl.Enum(self.snapshot.students["student"])
        return frame.with_columns(row=pl.col("student").cast(students).to_physical().cast(pl.Int32))

    def build_nan_column(self) -> Values:
        return np.full(self.student_count, np.nan)

    def sum_by_student(self, rows: Integers, values: npt.ArrayLike | None = None) -> Values:
        """Sum `values` by student index `rows`, or count the entries if `values` is None."""
        weights = None if values is None else np.asarray(values)
        return np.bincount(rows, weights, self.student_count).astype(float)

    def find_student_max(self, rows: Integers, values: Integers, initial: int) -> Values:
        maxima = np.full(self.student_count, initial, values.dtype)
        np.maximum.at(maxima, rows, values)
        return maxima.astype(float)

    def is_recent(self, day: Integers | Values, days: int | None) -> Mask:
        return day > (self.as_of_day - days if days else -np.inf)

    @cached_property
    def events(self) -> pl.DataFrame:
        return self._index_students(self.snapshot.events)

    @cached_property
    def activity_days(self) -> pl.DataFrame:
        """The clicks by student, activity and day."""
        return self.events.group_by("row", "activity", "day").agg(_sum_clicks())

    @cached_property
    def daily_clicks(self) -> DailyClicks:
        """Sorted by student, then by day."""
        days = self.activity_days.lazy().group_by("row", "day").agg(_sum_clicks())
        return DailyClicks(*_to_arrays(days.sort("row", "day").collect()))

    def get_activity_clicks(self, activity: str) -> DailyClicks | None:
        """Return None if the course has no event on `activity`."""
        if activity not in self._clicks_by_activity:
            used = (self.activity_days["activity"] == activity).to_numpy()
            row, day, clicks = (values[used] for values in self._activity_arrays)
            self._clicks_by_activity[activity] = DailyClicks(row, day, clicks) if len(row) else None
        return self._clicks_by_activity[activity]

    @cached_property
    def _activity_arrays(self) -> list[np.ndarray]:
        return _to_arrays(self.activity_days.drop("activity"))

    @cached_property
    def last_uses(self) -> DailyClicks:
        """One entry per student and activity, with the last day of use."""
        groups = self.activity_days.lazy().group_by("row", "activity")
        uses = groups.agg(pl.max("day"), _sum_clicks())
        return DailyClicks(*_to_arrays(uses.drop("activity").collect()))

    @cached_property
    def visits(self) -> ItemVisits:
        visits = (
            self.events.lazy()
            .drop_nulls("resource")
            .group_by("row", item=pl.col("resource").cast(pl.Categorical).to_physical())
            .agg(_sum_clicks(), last_day=pl.max("day"), first_day=pl.min("day"))
            .with_columns(pl.col("item").rank("dense"), pl.median("first_day").over("item"))
        )
        return ItemVisits(*_to_arrays(visits.collect()))

    @cached_property
    def submissions(self) -> SubmissionArrays:
        submissions = self._index_students(self.snapshot.submissions)
        # Only an assessment with a submission is known to be both assigned and recorded.
        assessments = (
            submissions.select(pl.col("assessment").unique().sort())
            .join(self.snapshot.assessments, on="assessment", how="left", maintain_order="left")
            .with_row_index("column")
        )
        submissions = submissions.join(assessments.select("assessment", "column"), on="assessment")
        submitted_day, score = np.full((2, self.student_count, assessments.height), np.nan)
        cells = submissions["row"].to_numpy(), submissions["column"].to_numpy()
        submitted_day[cells] = submissions["submitted_day"].to_numpy()
        score[cells] = submissions["score"].to_numpy()

        # Each assessment may have its own score scale.
        max_score = np.fmax.reduce(score, axis=0, initial=0)
        score = 100 * score / np.where(max_score > 0, max_score, 1)
        due = assessments["due_day"].cast(pl.Float64).to_numpy()
        # An assessment for a subgroup, or due before the student joined, is not expected.
        common = (~np.isnan(submitted_day)).sum(axis=0) > self.student_count / 2
        joined = self.snapshot.students["joined_day"].cast(pl.Float64).to_numpy()
        expected = common & (due <= self.as_of_day) & ~(joined[:, None] > due)
        weight = assessments["weight"].fill_null(0).clip(lower_bound=0).to_numpy()
        arrays = SubmissionArrays(
            assessments, submitted_day, score, due, weight, self.student_count, common, expected
        )
        return self._apply_extensions(arrays, joined) if self.snapshot.extensions.height else arrays

    def _apply_extensions(self, arrays: SubmissionArrays, joined_day: Values) -> SubmissionArrays:
        """Give each student their own due days, as `due_days.apply_extensions` does for rows."""
        columns = arrays.assessments.select("assessment", "column")
        extensions = self._index_students(self.snapshot.extensions).join(columns, "assessment")
        cells = extensions["row"].to_numpy(), extensions["column"].to_numpy()
        submitted, class_due = arrays.submitted, arrays.due_day
        due, has_extension = np.tile(class_due, (self.student_count, 1)), np.zeros_like(submitted)
        due[cells], has_extension[cells] = extensions["due_day"].to_numpy(), True
        is_excused = has_extension & np.isnan(due)
        due = np.where(is_excused, np.maximum(class_due, arrays.submitted_day), due)

        is_pending = (due > self.as_of_day) & has_extension.any(axis=0)
        exempt = ~submitted & (is_excused | is_pending)
        assigned_count = self.student_count - exempt.sum(axis=0)
        common = submitted.sum(axis=0) > assigned_count / 2
        is_assigned = common & ~(joined_day[:, None] > np.fmin(class_due, due))
        # Submitted work still counts under an extension, so that an early submission is not lost.
        is_due = is_assigned & (np.fmin(class_due, due) <= self.as_of_day)
        return replace(
            arrays,
            due_day=due,
            assigned_count=assigned_count,
            common=common,
            expected=is_due & ~exempt,
            exempt=exempt,
            waived=is_due & exempt,
        )


def _sum_clicks() -> pl.Expr:
    return pl.col("count").cast(pl.Int64).sum()


def _to_arrays(frame: pl.DataFrame) -> list[np.ndarray]:
    """Convert to NumPy, whose small sums take 1% of a query's time. A course needs hundreds."""
    return [column.to_numpy() for column in frame]
