"""The labelled rows of a training, and their split into training rows, test rows and folds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from tellwhy.core.errors import InvalidInputError
from tellwhy.datasets.profile import Profile
from tellwhy.datasets.snapshot import is_enrolled_on
from tellwhy.datasets.tables import TABLES
from tellwhy.fairness.auditing import groups
from tellwhy.fairness.learning import training as fair_training
from tellwhy.features.definition import Feature
from tellwhy.models.arrays import Floats, Mask, to_array
from tellwhy.models.card import InputProfile
from tellwhy.models.matrices import KEY
from tellwhy.models.recipe import Recipe
from tellwhy.models.training import targets
from tellwhy.stats.cross_validation import assign_folds

FOLD_COUNT = 5
# With fewer rows, one cross-validation depends too much on the fold assignment.
MIN_SINGLE_ROUND_ROWS, ROUND_COUNT = 500, 3


@dataclass(frozen=True)
class TrainingSet:
    """`rows` has course, student and y. `columns` has the features computed so far, by name."""

    recipe: Recipe
    rows: pl.DataFrame
    fairness_plan: fair_training.FairTrainingPlan | None = None
    columns: Mapping[str, pl.Series] = field(default_factory=dict)
    inputs: InputProfile | None = None  # known once any feature is computed

    @property
    def is_classification(self) -> bool:
        return self.recipe.task == "classification"

    @property
    def fit_mask(self) -> Mask:
        """The rows that may influence the model: all but a Seldonian training's safety rows."""
        plan = self.fairness_plan
        return plan.candidate if plan else np.ones(self.rows.height, bool)

    @cached_property
    def student_indices(self) -> np.ndarray:
        return self.rows["student"].rank("dense").to_numpy() - 1

    def get_matrix(self, features: Sequence[Feature]) -> pl.DataFrame:
        return self.rows.with_columns(**{f.name: self.columns[f.name] for f in features})

    def get_values(self, features: Sequence[Feature], row_mask: Mask) -> Floats:
        return to_array(self.columns, features)[row_mask]


def split_rows(
    recipe: Recipe, enrolments: pl.DataFrame, profile: Profile
) -> tuple[TrainingSet, pl.DataFrame, int]:
    """Return the training set, the test rows, and the count of test rows dropped as overlap."""
    attribute_names = TABLES["enrolments"].list_extra_columns(enrolments)
    if unknown := set(recipe.attributes) - set(attribute_names):
        names = ", ".join(attribute_names[:50]) or "none"
        raise InvalidInputError(
            f"There is no attribute `{min(unknown)}`. The attributes are: {names}."
        )
    day, task = recipe.as_of_day, recipe.task
    rows = label_enrolments(recipe, enrolments)
    subject = f"students with a known {recipe.target} who were enrolled on day {day}"

    train = rows.filter(pl.col("course").is_in(recipe.train_courses or []))
    advice = "Import more finished courses with their outcomes, or choose an earlier day."
    targets.check_label_counts(train, task, targets.MIN_TRAINING, f"training {subject}", advice)
    test = rows.filter(pl.col("course").is_in(recipe.test_courses or []))
    disjoint_test = test.join(train, "student", "anti", maintain_order="left")
    if recipe.test_courses:
        advice = "Choose other `test_courses`, or omit them to cross-validate."
        subject = f"test {subject} and are in no training course"
        targets.check_label_counts(disjoint_test, task, targets.MIN_TEST, subject, advice)

    plan = None
    if recipe.fairness:
        attributes = select_attributes(train, recipe, enrolments, profile)
        plan = fair_training.plan_training(
            recipe.fairness, train["student"], attributes, recipe.seed
        )
    return TrainingSet(recipe, train, plan), disjoint_test, test.height - disjoint_test.height


def label_enrolments(recipe: Recipe, enrolments: pl.DataFrame) -> pl.DataFrame:
    """Return the labelled rows of the students who were enrolled on the recipe's day."""
    enrolled = enrolments.filter(is_enrolled_on(recipe.as_of_day))
    return targets.build_labels(enrolled, recipe.target or "outcome", recipe.quantile).sort(KEY)


def select_attributes(
    rows: pl.DataFrame, recipe: Recipe, enrolments: pl.DataFrame, profile: Profile
) -> pl.DataFrame:
    """Return the sensitive attributes of `rows`, and the attribute of `recipe.fairness`."""
    extra_names = [recipe.fairness.attribute] if recipe.fairness else []
    return groups.join_attributes(rows, {"enrolments": enrolments}, profile, extra_names)


def assign_fold_rounds(training_set: TrainingSet) -> np.ndarray:
    """Return rounds x rows of fold numbers, grouped by student and stratified by outcome."""
    recipe, rows, students = training_set.recipe, training_set.rows, training_set.student_indices
    is_repeated = rows.height < MIN_SINGLE_ROUND_ROWS and not recipe.test_courses
    failed = np.bincount(students, rows["y"].to_numpy()) > 0
    strata = failed if training_set.is_classification else None
    fit_students, rounds = np.unique(students[training_set.fit_mask]), []
    for round_index in range(ROUND_COUNT if is_repeated else 1):
        order = np.random.default_rng([recipe.seed, round_index]).permutation(fit_students)
        rounds.append(assign_folds(students, FOLD_COUNT, order=order, strata=strata))
    return np.array(rounds)
