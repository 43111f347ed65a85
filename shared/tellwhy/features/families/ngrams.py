"""The ngrams family: TF-IDF of consecutive activities, such as "video, then quiz".

A student's log is a document, and each n-gram of two or three activities is a term:

    value = n-gram count / the student's n-grams of that length * (ln((1 + N) / (1 + df)) + 1)

where `df` of the `N` training students have the n-gram. The recipe stores that weight as `idf`.
"""

import math
from collections.abc import Sequence

import numpy as np
import polars as pl

from tellwhy.core.errors import InvalidInputError
from tellwhy.datasets.profile import Profile
from tellwhy.features import descriptions
from tellwhy.features.batch import SnapshotBatch
from tellwhy.features.definition import Feature

NGRAM_LENGTHS = (2, 3)
MAX_NGRAMS_PER_LENGTH = 200
MIN_STUDENTS = 2


def list_candidates(batch: SnapshotBatch, profile: Profile) -> list[Feature]:
    times_per_day = batch.events.group_by("course", "day").agg(pl.col("time").n_unique())["time"]
    if not (times_per_day > 1).any():
        raise InvalidInputError(
            "The ngrams family requires ordered events, but the events are daily totals with no "
            "time of day, or there are none. Import events with a `time` column, or remove "
            "`ngrams` from `families`."
        )
    sequences, features = _build_sequences(batch), []
    for length in NGRAM_LENGTHS:
        ngrams = _extract_ngrams(sequences, length).unique()
        steps = ngrams.columns[1:]
        frequencies = ngrams.group_by(steps).len().filter(pl.col("len") >= MIN_STUDENTS)
        frequencies = frequencies.sort(-pl.col("len").cast(pl.Int64), *steps)
        for *ngram, student_count in frequencies.head(MAX_NGRAMS_PER_LENGTH).iter_rows():
            idf = math.log((1 + batch.row_count) / (1 + student_count)) + 1
            features.append(_build_feature(ngram, idf, profile))
    return features


def compute_matrix(batch: SnapshotBatch, features: Sequence[Feature]) -> np.ndarray:
    sequences, values = _build_sequences(batch), batch.allocate_matrix(len(features), 0.0)
    for length in {len(feature.recipe["run"]) for feature in features}:
        ngrams = _extract_ngrams(sequences, length)
        steps = ngrams.columns[1:]
        requested = [
            (*feature.recipe["run"], column, feature.recipe["idf"])
            for column, feature in enumerate(features)
            if len(feature.recipe["run"]) == length
        ]
        counts = (
            ngrams.group_by("student", *steps)
            .len()
            .with_columns(share=pl.col("len") / pl.col("len").sum().over("student"))
            .join(pl.DataFrame(requested, [*steps, "column", "idf"], orient="row"), on=steps)
        )
        cells = counts["student"].to_numpy(), counts["column"].to_numpy()
        values[cells] = (counts["share"] * counts["idf"]).to_numpy()
    return values


def _build_sequences(batch: SnapshotBatch) -> pl.DataFrame:
    """Return each student's activities in order. Simultaneous ones are null and join no n-gram."""
    sequences = batch.events.select("student", "time", "activity").drop_nulls().unique()
    is_unique = pl.len().over("student", "time") == 1
    return sequences.sort("student", "time").select(
        "student", activity=pl.when(is_unique).then("activity")
    )


def _extract_ngrams(sequences: pl.DataFrame, length: int) -> pl.DataFrame:
    steps = {f"step_{i}": pl.col("activity").shift(-i) for i in range(length)}
    same_student = pl.col("student") == pl.col("student").shift(1 - length)
    return sequences.select(pl.when(same_student).then("student"), **steps).drop_nulls()


def _build_feature(ngram: list[str], idf: float, profile: Profile) -> Feature:
    steps = [
        descriptions.build_activity_slot(name) + (" again" if name in ngram[:i] else "")
        for i, name in enumerate(ngram)
    ]
    return descriptions.build_feature(
        profile,
        # Escape `>`, so that ("a > b", "c") and ("a", "b > c") have different names.
        name=f"TFIDF({' > '.join(name.replace('>', '>>') for name in ngram)})",
        family="ngrams",
        sentence=f"how much of your activity was {', then '.join(steps)}, "
        "counting for more if few students do that",
        unit="weighted share",
        root="click",
        depth=len(ngram),
        functions=("sequence", "TF-IDF"),
        topic="order of activities",
        recipe={"run": ngram, "idf": idf},
    )
