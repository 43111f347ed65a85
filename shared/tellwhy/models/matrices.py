"""Feature matrices. A course's values do not depend on the other courses in the call."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np
import polars as pl

from tellwhy.datasets.snapshot import Snapshot, batch_courses
from tellwhy.features import registry, screening
from tellwhy.features.batch import SnapshotBatch, list_measures
from tellwhy.features.definition import Feature

KEY = ["course", "student"]


def matrix_of(snapshots: Sequence[Snapshot], features: Sequence[Feature]) -> pl.DataFrame:
    """Return `course`, `student` and `features`, for each student in `snapshots`."""
    # Group by measures: in a mixed batch, a measure that a course lacks would be 0, not null.
    blocks = [
        registry.compute_matrix(SnapshotBatch(batch), features)
        for _, group in groupby(snapshots, list_measures)
        for batch in batch_courses(group, lambda snapshot: snapshot.students.height)
    ]
    columns = zip(features, np.vstack(blocks).T, strict=True)
    return screening.get_row_keys(snapshots).hstack(
        [pl.Series(feature.name, values, nan_to_null=True) for feature, values in columns]
    )


def list_courses(rows: pl.DataFrame) -> list[str]:
    return rows["course"].unique().sort().to_list()
