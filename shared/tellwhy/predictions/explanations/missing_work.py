"""Each student's overdue assessments, which reasons and suggestions name."""

import numpy as np

from tellwhy.datasets.snapshot import Snapshot
from tellwhy.features.families.expert.course_arrays import CourseArrays


def find_missing_work(snapshot: Snapshot) -> tuple[list[str], list[list[int]]]:
    """Return the labels of the work that is due, and per student the indexes of the overdue ones.

    Work is overdue as in the `missed` feature. A student's earliest due day comes first.
    """
    if snapshot.submissions.is_empty():
        return [], [[] for _ in range(snapshot.students.height)]
    arrays = CourseArrays(snapshot).submissions
    columns = np.flatnonzero(arrays.expected.any(axis=0))
    due_day = np.where(arrays.overdue, arrays.due_day, np.inf)[:, columns]
    order, counts = due_day.argsort(axis=1, kind="stable"), arrays.overdue.sum(axis=1)
    rows = arrays.assessments.select("assessment", "kind")[columns].rows()
    indexes = [row[:count] for row, count in zip(order.tolist(), counts.tolist(), strict=True)]
    return [_build_label(*row) for row in rows], indexes


def _build_label(assessment: str, kind: str | None) -> str:
    """Prefix a numeric id with its `kind`, as in "quiz 3"."""
    return f"{kind} {assessment}" if kind and assessment.isdigit() else assessment
