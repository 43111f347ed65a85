"""Snapshots concatenated into one set of tables, so that each query runs once for all courses.

In these tables, `course` is the snapshot's index and `student` is the row of the feature matrix.
"""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import polars as pl

from tellwhy.datasets.due_days import apply_extensions
from tellwhy.datasets.snapshot import Snapshot
from tellwhy.datasets.tables import TABLES


class SnapshotBatch:
    def __init__(self, snapshots: Sequence[Snapshot]) -> None:
        self.snapshots = snapshots
        self.clock = snapshots[0].clock
        self.as_of_day = max(snapshot.as_of_day for snapshot in snapshots)
        students = self._concat_tables(lambda s: s.students.select("student"))
        self.students = students.with_row_index("row")
        self.row_count = self.students.height

    @cached_property
    def events(self) -> pl.DataFrame:
        return self._index_students(self._concat_tables(lambda s: s.events))

    @cached_property
    def submissions(self) -> pl.DataFrame:
        """The submissions, joined to their assessments. `due_day` is the student's own."""
        submissions = self._concat_tables(lambda s: s.submissions)
        assessments = self._concat_tables(lambda s: s.assessments)
        submissions = submissions.join(assessments, ["course", "assessment"], "left")
        if any(snapshot.extensions.height for snapshot in self.snapshots):
            submissions = apply_extensions(submissions, self._concat_tables(lambda s: s.extensions))
        return self._index_students(submissions)

    @cached_property
    def measures(self) -> list[str]:
        return sorted({name for snapshot in self.snapshots for name in list_measures(snapshot)})

    def select_events(self, measures: Sequence[str]) -> pl.DataFrame:
        """Return the events with only `measures`; null for a measure that the batch lacks."""
        return self.events.select(
            *TABLES["events"].schema,
            *(
                self.events[name].cast(pl.Float64).fill_nan(None)
                if name in self.measures
                else pl.lit(None, pl.Float64).alias(name)
                for name in measures
            ),
        )

    def allocate_matrix(self, column_count: int, fill_value: float = np.nan) -> np.ndarray:
        return np.full((self.row_count, column_count), fill_value, order="F")

    def _concat_tables(self, get_table: Callable[[Snapshot], pl.DataFrame]) -> pl.DataFrame:
        frames = [get_table(snapshot) for snapshot in self.snapshots]
        courses = np.repeat(np.arange(len(frames)), [frame.height for frame in frames])
        return pl.concat(frames, how="diagonal_relaxed").with_columns(course=pl.Series(courses))

    def _index_students(self, frame: pl.DataFrame) -> pl.DataFrame:
        students = self.students.rename({"row": "row id"})
        frame = frame.join(students, on=["course", "student"])
        return frame.drop("student").rename({"row id": "student"})


def list_measures(snapshot: Snapshot) -> list[str]:
    """Return the sorted names of the events' numeric measures that are not all null."""
    names = sorted(TABLES["events"].list_extra_columns(snapshot.events))
    columns = (snapshot.events[name] for name in names)
    return [column.name for column in columns if column.dtype.is_numeric() and column.count()]


def sort_events(events: pl.DataFrame) -> pl.DataFrame:
    """Sort by student and time, then by content, so that the input order never matters."""
    return events.sort("student", "day", "time", pl.exclude("student", "day", "time", "course"))


def find_most_frequent(frame: pl.DataFrame, column: str, limit: int) -> tuple[str, ...]:
    """Return the `limit` values of `column` with the most distinct students."""
    student_counts = frame.select("student", column).drop_nulls().unique().group_by(column).len()
    return tuple(student_counts.sort("len", column, descending=[True, False]).head(limit)[column])
