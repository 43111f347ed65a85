"""The candidate features of a training, listed and screened on a sample of its courses."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from tellwhy.datasets.profile import Profile
from tellwhy.datasets.snapshot import Snapshot
from tellwhy.features import screening
from tellwhy.features.definition import Feature
from tellwhy.features.families import expert
from tellwhy.models.card import ScreeningSummary
from tellwhy.models.matrices import list_courses
from tellwhy.models.trained import TrainedModel
from tellwhy.models.training.training_set import TrainingSet

MAX_LOADED_STUDENTS = 12_000  # approximate, since courses are loaded whole
SCREENING_ROWS = 2100  # enrolments; gives 2,000 students although some take two courses
MIN_COURSE_TYPE_STUDENTS = 50  # in a smaller course, the mix of activities is mostly noise


@dataclass(frozen=True)
class FeatureCandidates:
    expert_features: list[Feature]
    screening_table: screening.ScreeningTable | None = (
        None  # the automatic families' values on a sample
    )


def sample_courses(training_set: TrainingSet) -> list[str]:
    """Return random training courses with about `MAX_LOADED_STUDENTS` students in all."""
    sizes = training_set.rows.filter(training_set.fit_mask)["course"].value_counts().sort("course")
    sizes = sizes.sample(fraction=1, shuffle=True, seed=training_set.recipe.seed)
    preceding_count = pl.col("count").cum_sum() - pl.col("count")
    return list_courses(sizes.filter(preceding_count < MAX_LOADED_STUDENTS))


def screen_candidates(
    training_set: TrainingSet, snapshots: list[Snapshot], profile: Profile
) -> FeatureCandidates:
    recipe, rows = training_set.recipe, training_set.rows.filter(training_set.fit_mask)
    features = expert.list_candidates(snapshots, profile) if "expert" in recipe.families else []
    if features and training_set.is_classification:
        large = [s for s in snapshots if s.students.height >= MIN_COURSE_TYPE_STUDENTS]
        features = _add_course_types(features, expert.list_course_type_features(large, profile))
    automatic_families = sorted(set(recipe.families) - {"expert"})
    if not automatic_families:
        return FeatureCandidates(features)
    table = screening.build_table(
        snapshots, rows, profile, automatic_families, sample_size=SCREENING_ROWS, seed=recipe.seed
    )
    return FeatureCandidates(
        features, table if training_set.is_classification else _centre_ranks(table)
    )


def summarize_screening(
    training_set: TrainingSet, candidates: FeatureCandidates, model: TrainedModel
) -> list[ScreeningSummary]:
    """Count each family's candidates, screened students and used features."""
    used = Counter(f.family for f in model.features if model.importance.get(f.name))
    fit_rows = training_set.rows.filter(training_set.fit_mask)
    pools = {"expert": (len(candidates.expert_features), fit_rows)}
    if table := candidates.screening_table:
        pools |= {family: (count, table.rows) for family, count in table.candidate_counts.items()}
    return [
        ScreeningSummary(
            family=family,
            candidates=pools[family][0],
            students=pools[family][1]["student"].n_unique(),
            used=used[family],
        )
        for family in dict.fromkeys(training_set.recipe.families)
    ]


def _centre_ranks(table: screening.ScreeningTable) -> screening.ScreeningTable:
    """Centre the ranks within each course, as the target of a regression is."""
    pools = {}
    for family, pool in table.pools.items():
        ranks = pool.ranks.astype(np.int8)
        for course in list_courses(table.rows):
            rows = (table.rows["course"] == course).to_numpy()
            ranks[rows] -= ranks[rows].mean(axis=0).round().astype(np.int8)
        pools[family] = replace(pool, ranks=ranks)
    return replace(table, pools=pools)


def _add_course_types(features: list[Feature], course_types: list[Feature]) -> list[Feature]:
    """Among several course types, keep activity only as a rank: a busier type is not safer."""
    if not course_types:
        return features
    topics = ("activity", "breadth")
    comparable = [f for f in features if f.recipe["rank"] or not f.topic.startswith(topics)]
    return comparable + course_types
