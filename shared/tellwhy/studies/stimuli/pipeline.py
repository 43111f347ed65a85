"""The job that builds a study's feature sets and stimuli from its datasets."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from random import Random
from statistics import median

import numpy as np
import polars as pl

from tellwhy.access.tombstones import find_erased_ids
from tellwhy.core.database.session import DatabaseSession
from tellwhy.core.errors import InvalidInputError
from tellwhy.datasets.profile import Profile
from tellwhy.datasets.snapshot import Snapshot
from tellwhy.datasets.store import views
from tellwhy.features import screening
from tellwhy.features.definition import FamilyName, Feature
from tellwhy.jobs.runner import RunningJob
from tellwhy.models.matrices import KEY, matrix_of
from tellwhy.models.training.job import filter_active_courses
from tellwhy.studies import service
from tellwhy.studies.design.design import Design
from tellwhy.studies.orm import Study
from tellwhy.studies.stimuli import generation
from tellwhy.studies.stimuli.generation import SourceMatrix
from tellwhy.studies.stimuli.materials import (
    FeatureSet,
    SourceSummary,
    StimulusDraft,
    StudyMaterials,
)

# The top features alone often exceed `accuracy_band`, so random ones are added.
TOP_FEATURE_COUNT, RANDOM_FEATURE_COUNT, FALLBACK_FEATURE_COUNT = 14, 14, 48
EXTRA_FEATURE_COUNT = 5  # replaces any attributes among a family's top features
DEFAULT_COURSE_FRACTION = 0.4


@dataclass(frozen=True)
class FeatureSetBatch:
    """The feature sets that one dataset supplies to one source."""

    dataset: str
    source: str
    family: FamilyName
    set_numbers: range
    stimuli_per_set: int


@dataclass(frozen=True)
class StudyPopulation:
    profile: Profile
    snapshots: list[Snapshot]
    rows: pl.DataFrame
    target: str


def build_study(
    job: RunningJob, name: str, settings: service.StudySettings, replaces: str | None
) -> Study:
    design = service.resolve_design(job.db, settings)
    batches = list(_plan_batches(design))
    materials, days, done_count = StudyMaterials(), {}, 0
    drafts: list[StimulusDraft] = []
    for dataset in dict.fromkeys(batch.dataset for batch in batches):
        job.report_progress(f"Reading {dataset}", done_count / len(batches))
        population = _load_population(job.db, dataset, design)
        days[dataset] = population.snapshots[0].as_of_day
        dataset_batches = [batch for batch in batches if batch.dataset == dataset]
        job.report_progress(f"Screening features of {dataset}", (done_count + 0.2) / len(batches))
        families = list(dict.fromkeys(batch.family for batch in dataset_batches))
        candidates = _select_candidates(population, families, design)
        for batch in dataset_batches:
            progress = (done_count + 0.5) / len(batches)
            job.report_progress(f"Finding {batch.family} feature sets", progress)
            features, fallback = candidates[batch.family]
            source, sets, new_drafts = _build_batch(batch, population, features, fallback, design)
            materials.sets += sets
            materials.origins.append(_summarise_source(source, design, days[dataset]))
            drafts += new_drafts
            done_count += 1
    for dataset in days:  # a student may have been erased while the job ran
        students = [draft.student for draft in drafts if draft.dataset == dataset]
        erased = find_erased_ids(job.db, dataset, students, is_current=lambda _: True)
        drafts = [row for row in drafts if row.dataset != dataset or row.student not in erased]
    for number, draft in enumerate(drafts, 1):
        draft.task = f"t{number:03}"
    if design.as_of_day is None or isinstance(design.as_of_day, dict):
        design.as_of_day = days
    return service.save_study(job.db, name, settings, design, materials, drafts, replaces)


def _plan_batches(design: Design) -> Iterator[FeatureSetBatch]:
    """Distribute each source's sets round-robin over its datasets, equally for all families."""
    for source, condition in {item.source: item for item in design.conditions}.items():
        datasets = [condition.dataset] if condition.dataset else design.datasets
        task_count = design.tasks_per_condition
        if design.assignment == "within":
            task_count *= sum(item.source == source for item in design.conditions)
        size = max(design.pool, 2 * math.ceil(task_count / design.sets_per_family))
        for offset, dataset in enumerate(datasets):
            if numbers := range(offset, design.sets_per_family, len(datasets)):
                yield FeatureSetBatch(dataset, source, condition.family or "expert", numbers, size)


def _load_population(db: DatabaseSession, dataset: str, design: Design) -> StudyPopulation:
    view = views.open_dataset_view(db, dataset)
    has_outcome = pl.any_horizontal(pl.col("outcome", "score").is_not_null())
    outcomes = view.read_outcomes().filter(has_outcome)
    sizes = dict(outcomes["course"].value_counts().rows())
    courses = sorted(course for course in sizes if course in (design.courses or [course]))
    if unknown := len(design.datasets) == 1 and set(design.courses or ()) - set(courses):
        raise InvalidInputError(
            f"{min(unknown)!r} is not a finished course with outcomes. Remove it from `courses`."
        )
    if not courses:
        raise InvalidInputError(
            f"Dataset {dataset!r} has no finished course with outcomes or scores, so tasks would "
            "have no `truth`. Import one, or check `courses`."
        )
    day = design.as_of_day.get(dataset) if isinstance(design.as_of_day, dict) else design.as_of_day
    if day is None:
        summaries = map(view.summarise_course, courses)
        lengths = [course.length_days or course.last_event_day or 0 for course in summaries]
        day = int(DEFAULT_COURSE_FRACTION * median(lengths))
    if not design.courses:
        courses = filter_active_courses(view, courses, day)
    Random(design.seed).shuffle(courses)
    enrolment_count = 0
    selected = []
    while courses and enrolment_count < design.max_enrolments:
        selected.append(courses.pop())
        enrolment_count += sizes[selected[-1]]
    snapshots = view.take_snapshots(sorted(selected), day, design.marking_days)
    outcomes = outcomes.join(screening.get_row_keys(snapshots), KEY)
    rows, target = generation.split_enrolments(outcomes, dataset, design)
    return StudyPopulation(view.profile, snapshots, rows, target)


def _select_candidates(
    population: StudyPopulation, families: list[FamilyName], design: Design
) -> dict[FamilyName, tuple[list[Feature], list[Feature]]]:
    """Return each family's candidates, selected on the training rows, and weaker fallbacks."""
    by_tree = design.protocol == "interpretability"
    target = "score" if by_tree and population.target == "score" else "label"
    training_rows = population.rows.filter(~pl.col("is_holdout"))
    targets = training_rows.select(*KEY, target=pl.col(target).cast(float))
    inputs, seed = (population.snapshots, targets, population.profile), design.seed
    candidates: dict[FamilyName, tuple[list[Feature], list[Feature]]] = {}
    if by_tree:
        count = design.top_features + EXTRA_FEATURE_COUNT
        for family in families:
            ranked = screening.rank_by_tree(*inputs, family, count=count, seed=seed)
            candidates[family] = (_drop_attributes(ranked)[: design.top_features], [])
        return candidates
    table = screening.build_table(*inputs, families, seed=seed)
    survivors = screening.select_survivors(table, targets, TOP_FEATURE_COUNT).survivors
    for family in families:
        pool, top = table.pools[family], survivors[family]
        # A feature with one value for most students is uninformative, so it is ordered last.
        is_flat = (pool.ranks == np.median(pool.ranks, axis=0)).mean(axis=0) > 0.5
        order = np.lexsort((np.random.default_rng(seed).random(len(is_flat)), is_flat))
        weaker = _drop_attributes([pool.features[i] for i in order if pool.features[i] not in top])
        features = _drop_attributes(top) + weaker[:RANDOM_FEATURE_COUNT]
        candidates[family] = (features, weaker[:FALLBACK_FEATURE_COUNT])
    return candidates


def _drop_attributes(features: list[Feature]) -> list[Feature]:
    """Drop student attributes, which no family generates and which could identify a student."""
    return [feature for feature in features if feature.root != "background"]


def _build_batch(
    batch: FeatureSetBatch,
    population: StudyPopulation,
    features: list[Feature],
    fallback_features: list[Feature],
    design: Design,
) -> tuple[SourceMatrix, list[FeatureSet], list[StimulusDraft]]:
    matrix = matrix_of(population.snapshots, features)
    aligned = population.rows.select(KEY).join(matrix, KEY, how="left", maintain_order="left")
    if design.protocol == "trust":
        features = _drop_rank_duplicates(features, aligned)
    x = aligned[[feature.name for feature in features]].to_numpy()
    week = population.snapshots[0].as_of_day // 7 + 1
    context_text = (
        f"This student is in week {week} of the course."
        if population.profile.clock == "day" and week > 0
        else None
    )
    source = SourceMatrix(
        batch.dataset, batch.source, population.target, context_text, population.rows, features, x
    )
    try:
        result = generation.generate_stimuli(
            source, design, batch.set_numbers, batch.stimuli_per_set
        )
    except generation.TooAccurateError:
        if len(fallback_features) < design.features_per_set:
            raise
        return _build_batch(batch, population, fallback_features, [], design)
    return source, *result


def _drop_rank_duplicates(features: list[Feature], values: pl.DataFrame) -> list[Feature]:
    """Keep one of the features with equal ranks in every course, such as a count and its rank."""
    rankings = values.select(pl.exclude(KEY).rank().over("course")).to_numpy()
    unique_features: dict[bytes, Feature] = {}
    for feature, ranking in zip(features, rankings.T, strict=True):
        unique_features.setdefault(ranking.tobytes(), feature)
    return list(unique_features.values())


def _summarise_source(source: SourceMatrix, design: Design, day: int) -> SourceSummary:
    positive_rate = float(source.labels[~source.is_holdout].mean())
    return SourceSummary(
        source=source.source,
        dataset=source.dataset,
        as_of_day=day,
        training_enrolments=int((~source.is_holdout).sum()),
        held_out_enrolments=int(source.is_holdout.sum()),
        baseline_accuracy=max(positive_rate, 1 - positive_rate),
        features=len(source.features),
        held_out=generation.evaluate_all_features(source, design),
    )
