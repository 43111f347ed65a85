"""A study's answers, loaded once, and its lazily computed results."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import polars as pl

from tellwhy.core.database.session import DatabaseSession
from tellwhy.core.errors import InvalidInputError
from tellwhy.decisions import intervals, log, metrics
from tellwhy.decisions.orm import Answer, Decision, Rating
from tellwhy.decisions.schemas import COUNT_OUTCOMES, Effect
from tellwhy.studies.analysis import exclusions
from tellwhy.studies.analysis.schemas import AnalysisSample, Cohort
from tellwhy.studies.design.design import Design
from tellwhy.studies.orm import Participant, Study
from tellwhy.studies.stimuli.materials import StudyMaterials, list_rated_features

_FEATURE_SCHEMA: dict[str, Any] = {
    **dict.fromkeys(["condition", "feature", "family", "data_type"], pl.String),
    "depth": pl.Int64,
    "functions": pl.List(pl.String),
    "description": pl.String,
}
_IS_INCLUDED = pl.col("excluded").is_null()


@dataclass
class StudyAnalysis:
    """`decisions`, `ratings` and `answers` hold one cohort, with an `excluded` column."""

    db: DatabaseSession
    study: Study
    design: Design
    participants: pl.DataFrame
    sample: AnalysisSample
    all_decisions: pl.DataFrame

    @cached_property
    def decisions(self) -> pl.DataFrame:
        return self._filter_cohort(self.all_decisions.drop("excluded"))

    @cached_property
    def log(self) -> pl.DataFrame:
        """The decisions of participants who are not excluded."""
        return self.decisions.filter(_IS_INCLUDED)

    @cached_property
    def ratings(self) -> pl.DataFrame:
        columns = ["participant", "condition", "task", "feature", "rating"]
        rows = log.read_table(self.db, Rating, columns, Rating.study == self.study.name)
        sets = StudyMaterials.model_validate(self.study.materials).sets if rows.height else []
        attributes = list_rated_features(self.design, sets)
        features = pl.from_dicts(attributes, _FEATURE_SCHEMA).unique(["condition", "feature"])
        rows = rows.join(features, ["condition", "feature"], "left", maintain_order="left")
        rows = rows.with_columns(description=pl.coalesce("description", "feature"))
        return self._filter_cohort(rows)

    @cached_property
    def answers(self) -> pl.DataFrame:
        columns = ["participant", "questionnaire", "item", "value", "text"]
        condition = Answer.study == self.study.name
        return self._filter_cohort(log.read_table(self.db, Answer, columns, condition))

    def _filter_cohort(self, rows: pl.DataFrame) -> pl.DataFrame:
        cohort = self.participants.filter(cohort=self.sample.cohort)
        return rows.join(cohort["participant", "excluded"], "participant", maintain_order="left")

    def add_cohort_column(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Add `cohort` unless it is `real`, because an exported file has no `sample`."""
        if self.sample.cohort == "real" or "cohort" in rows.columns:
            return rows
        return rows.with_columns(cohort=pl.lit(self.sample.cohort))

    @cached_property
    def primary_outcomes(self) -> Sequence[str]:
        return self.design.primary_outcomes or COUNT_OUTCOMES

    def list_conditions(self, reference: str | None = None) -> list[str]:
        """Return the conditions alphabetically, with `reference` (default: the design's) first."""
        planned = [condition.name for condition in self.design.conditions]
        names = sorted(sorted({*planned, *self.decisions["condition"].unique()}), key=str.casefold)
        reference = reference or self.design.reference
        if names and reference not in [None, *names]:
            raise InvalidInputError(
                f"`reference` {reference!r} is unknown. Use: {', '.join(names)}."
            )
        return sorted(names, key=lambda name: name != reference)

    @cached_property
    def per_condition(self) -> pl.DataFrame:
        return metrics.compute_metrics_with_intervals(self.log, ["condition"])

    @cached_property
    def per_level(self) -> pl.DataFrame:
        return metrics.compute_metrics_with_intervals(self.log, ["condition", "level"])

    @cached_property
    def per_participant(self) -> pl.DataFrame:
        return metrics.compute_metrics(self.log, ["participant", "condition"])

    def run_tests(
        self, reference: str | None = None, by: Literal["condition", "level"] = "condition"
    ) -> list[Effect]:
        """Compare the conditions; with `by="level"`, the levels and the conditions within each."""
        from tellwhy.decisions.inference import contrasts  # SciPy's optimisers are slow to import

        conditions = self.list_conditions(reference)
        if by == "level":
            results = contrasts.compare_levels(self.log)
            for level in self.log["level"].drop_nulls().unique().sort():
                effects = contrasts.compare_conditions(self.log.filter(level=level), conditions)
                results += [effect.model_copy(update={"level": level}) for effect in effects]
            return contrasts.adjust_p_values(results)
        results = contrasts.compare_conditions(self.log, conditions)
        if self.study.protocol == "interpretability":
            from tellwhy.decisions.inference.ratings import run_rating_tests

            family = {item.name: item.family for item in self.design.conditions}[conditions[0]]
            results = run_rating_tests(self.ratings.filter(_IS_INCLUDED), family) + results
        return contrasts.adjust_p_values(results, self.primary_outcomes)

    @cached_property
    def mean_ratings(self) -> pl.DataFrame:
        """The features' ratings by each factor, and the mean score of each questionnaire."""
        answers = self.answers.filter(_IS_INCLUDED).rename({"questionnaire": "group"})
        scores = intervals.compute_group_means(answers, "value", "questionnaire")
        if self.study.protocol != "interpretability":
            return scores
        from tellwhy.decisions.inference import ratings

        return pl.concat([ratings.compute_mean_ratings(self.ratings.filter(_IS_INCLUDED)), scores])


def load_analysis(
    db: DatabaseSession, study: Study, cohort: Cohort | None = None, *, apply_rules: bool = True
) -> StudyAnalysis:
    # Read participants first, so that the log is complete for each one that is marked finished.
    participants = None if study.protocol == "external" else _read_participants(db, study)
    decisions = log.read_decisions(db, Decision.study == study.name, extra=["excluded"])
    if participants is None:
        participants = decisions.select(
            pl.col("participant").unique(maintain_order=True)
        ).with_columns(cohort=pl.lit("real"), finished=True, failed_checks=0, withdrawn=False)
    design = study.parsed_design
    rules = design.exclusions if apply_rules else None
    participants, sample = exclusions.apply_exclusions(
        participants, decisions, rules, cohort, external=study.protocol == "external"
    )
    return StudyAnalysis(db, study, design, participants, sample, decisions)


def _read_participants(db: DatabaseSession, study: Study) -> pl.DataFrame:
    columns = ["label", "simulated", "pilot", "finished_at", "failed_checks", "withdrawn"]
    return log.read_table(db, Participant, columns, Participant.study == study.name).select(
        participant="label",
        cohort=pl.when("simulated")
        .then(pl.lit("simulated"))
        .when("pilot")
        .then(pl.lit("pilot"))
        .otherwise(pl.lit("real")),
        finished=pl.col("finished_at").is_not_null(),
        failed_checks="failed_checks",
        withdrawn="withdrawn",
    )
