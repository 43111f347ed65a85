"""Small synthetic courses for the feature tests."""

from datetime import UTC, datetime, timedelta
from functools import cache

import numpy as np
import polars as pl

from tellwhy.datasets.profile import Profile
from tellwhy.datasets.synthetic import PROFILE, generate
from tellwhy.datasets.tables import TABLES
from tellwhy.features import registry
from tests.support.snapshots import compute_features, take_single_snapshot

FAMILIES = ["expert", "featuretools", "tsfresh", "ngrams"]
COURSE, DAY = "SYN-1", 34
ACTION_PROFILE = PROFILE.model_copy(update={"clock": "action"})
START = datetime(2026, 1, 5, 9, tzinfo=UTC)


@cache
def get_tables():
    """Return two finished courses, whose events have a measure with missing values."""
    tables = generate(students=24, finished=2, running=0, length_days=56, seed=3)
    random, size = np.random.default_rng(0), tables["events"].height
    seconds = np.where(random.random(size) < 0.05, np.nan, random.exponential(40, size).round(2))
    events = tables["events"].with_columns(pl.Series("idle_time", seconds, nan_to_null=True))
    return tables | {"events": events}


@cache
def get_snapshot(clock="day", course=COURSE):
    return take_single_snapshot(
        get_tables(), course, DAY, ACTION_PROFILE if clock == "action" else PROFILE
    )


@cache
def get_candidates(family, clock="day"):
    return registry.list_candidates([get_snapshot(clock)], PROFILE, family)


def build_snapshot(events, day, clock="day", students=()):
    """Return a snapshot of `events`. Without a `day` column, they are consecutive on day 0."""
    frame = pl.DataFrame(events, infer_schema_length=None)
    defaults = {
        "course": pl.lit("c"),
        "activity": pl.lit("forum"),
        "count": pl.lit(1),
        "day": pl.lit(0),
    }
    if "day" not in frame.columns:
        defaults["time"] = pl.Series([START + timedelta(seconds=i) for i in range(frame.height)])
    frame = frame.with_columns(**{k: v for k, v in defaults.items() if k not in frame.columns})
    enrolments = pl.DataFrame({"course": "c", "student": sorted({*frame["student"], *students})})
    tables = {
        "events": TABLES["events"].conform(frame),
        "enrolments": TABLES["enrolments"].conform(enrolments),
    }
    return take_single_snapshot(tables, "c", day, Profile(clock=clock))


def compute_family(course, family):
    """Return every candidate of `family` by name, and their values."""
    features = registry.list_candidates([course], Profile(), family)
    return {feature.name: feature for feature in features}, compute_features(course, features)
