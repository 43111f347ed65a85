"""Match a course to a training course by its activity mix, because courses differ in difficulty."""

from collections.abc import Sequence
from math import sqrt

import numpy as np
import polars as pl

from tellwhy.datasets.snapshot import Snapshot
from tellwhy.features.families.expert.course_arrays import CourseArrays
from tellwhy.features.families.expert.registry import Values, register_feature

ActivityMix = tuple[tuple[str, float], ...]

# In OULAD's 2013 courses, two runs of one module are at most 0.11 apart, and others 0.17 or more.
MAX_DISTANCE = 0.14
MAX_COURSE_TYPES = 12
MAX_ACTIVITIES = 30


def compute_activity_mix(events: pl.DataFrame) -> ActivityMix:
    """Return each activity's share of the clicks, in descending order."""
    clicks = events.group_by("activity").agg(share=pl.col("count").cast(pl.Int64).sum())
    shares = clicks.filter(pl.col("share") > 0).with_columns(pl.col("share") / pl.sum("share"))
    ordered = shares.sort("share", "activity", descending=True).head(MAX_ACTIVITIES)
    return tuple(ordered.iter_rows())


def are_similar(first: ActivityMix, second: ActivityMix) -> bool:
    """Return whether the Hellinger distance is at most `MAX_DISTANCE`."""
    shares = dict(second)
    overlap = sum(sqrt(share * shares.get(activity, 0)) for activity, share in first)
    return 1 - overlap <= MAX_DISTANCE**2


def find_course_types(snapshots: Sequence[Snapshot]) -> list[ActivityMix]:
    """Return the mix of the largest course of each type; empty if there is only one type."""
    mixes: list[ActivityMix] = []
    for snapshot in sorted(snapshots, key=lambda s: (-s.students.height, s.course)):
        mix = compute_activity_mix(snapshot.events)
        if mix and not any(are_similar(mix, other) for other in mixes):
            mixes.append(mix)
    return mixes[:MAX_COURSE_TYPES] if len(mixes) > 1 else []


@register_feature(
    "course_is_like",
    "Whether your course is like earlier ones in which {mix}",
    "yes or no",
    "share, difference",
    root="background",
    topic="course",
    direction=0,
)
def match_course_type(course: CourseArrays, mix: ActivityMix) -> Values:
    is_match = are_similar(compute_activity_mix(course.activity_days), mix)
    return np.full(course.student_count, float(is_match))
