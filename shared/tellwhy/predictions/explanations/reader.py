"""Decoding of stored predictions into summaries and the three explanation levels."""

from collections.abc import Sequence
from dataclasses import dataclass
from threading import Lock
from typing import Any

from cachetools import LRUCache, cached
from sqlalchemy import ColumnElement, bindparam, select

from tellwhy.core.charts import ChartSpec
from tellwhy.core.database.async_access import PreparedQuery
from tellwhy.core.database.session import DatabaseSession
from tellwhy.core.errors import NotFoundError
from tellwhy.predictions import charts
from tellwhy.predictions.explanations.scoring_metadata import Json, ScoringMetadata
from tellwhy.predictions.orm import Prediction, Scoring
from tellwhy.predictions.priority import describe_priority
from tellwhy.predictions.queries import IS_PUBLISHED, select_published_predictions
from tellwhy.predictions.schemas import Freshness

MAX_CACHED_READERS = 512
PACKED_COLUMNS = (Prediction.reasons, Prediction.suggestions, Prediction.feature_values)
SUMMARY_COLUMNS = (
    *(Prediction.scoring, Prediction.id, Prediction.student),
    *(Prediction.risk, Prediction.score, Prediction.at_risk, Prediction.rank, *PACKED_COLUMNS),
)
_current_scoring = (
    select(Scoring.id)
    .where(Scoring.dataset == bindparam("dataset"), Scoring.course == bindparam("course"))
    .where(IS_PUBLISHED)
    .order_by(Scoring.as_of_day.desc())
    .limit(1)
    .scalar_subquery()
)
CURRENT_PREDICTION = PreparedQuery(
    select(*SUMMARY_COLUMNS).where(
        Prediction.scoring == _current_scoring, Prediction.student == bindparam("student")
    )
)


@dataclass(frozen=True)
class ScoringReader:
    """The data shared by all predictions of one scoring."""

    freshness: Json
    metadata: ScoringMetadata
    class_size: int | None = None  # set if predictions are shown as priorities

    def summarise_prediction(self, row: Sequence[Any], staff: bool) -> Json:
        """Decode a `row` of `SUMMARY_COLUMNS`, with its reasons and suggestions."""
        _, id, student, risk, score, at_risk, rank, reasons, suggestions, values = row
        return {
            "id": id,
            "student": student,
            "risk": risk,
            "score": score,
            "at_risk": bool(at_risk),
            "priority": self.class_size and rank,
            "class_size": self.class_size,
            **self.freshness,
            "reasons": self.metadata.decode_reasons(reasons, values, staff),
            "suggestions": self.metadata.decode_suggestions(suggestions, values, staff),
        }


# Needs no invalidation: a scoring is immutable, its id is random, and it holds no student's data.
readers: LRUCache[str, ScoringReader] = LRUCache(MAX_CACHED_READERS)
_readers_lock = Lock()


def get_cached_reader(scoring_id: str) -> ScoringReader | None:
    with _readers_lock:
        return readers.get(scoring_id)


@cached(readers, key=lambda _db, scoring_id: scoring_id, lock=_readers_lock)
def load_reader(db: DatabaseSession, scoring_id: str) -> ScoringReader:
    columns = (getattr(Scoring, field) for field in Freshness.model_fields)
    statement = select(Scoring.legend, Scoring.students, *columns)
    row = db.execute(statement.where(Scoring.id == scoring_id)).first()
    if row is None:
        raise PredictionReplacedError
    freshness = Freshness.model_validate(row).model_dump(mode="json")
    class_size = None if row.calibrated else row.students
    return ScoringReader(freshness, ScoringMetadata(**row.legend), class_size)


class PredictionReplacedError(NotFoundError):
    def __init__(self) -> None:
        super().__init__("That prediction has just been replaced or deleted. Fetch it again.")


def list_prediction_summaries(
    db: DatabaseSession, condition: ColumnElement[bool], staff: bool
) -> list[Json]:
    """Return the summaries of the predictions that match `condition`, by rank."""
    statement = select(*SUMMARY_COLUMNS).join(Scoring).where(condition)
    rows = db.execute(statement.order_by(Prediction.rank, Prediction.id)).all()
    return [load_reader(db, row.scoring).summarise_prediction(row, staff) for row in rows]


def get_prediction_summary(db: DatabaseSession, prediction_id: int, staff: bool) -> Json:
    if summaries := list_prediction_summaries(db, Prediction.id == prediction_id, staff):
        return summaries[0]
    raise PredictionReplacedError


def list_weekly_predictions(
    db: DatabaseSession, dataset: str, course: str, student: str
) -> list[Json]:
    """Return the published predictions by day that are of the same kind as the latest."""
    statement = select_published_predictions(dataset).order_by(Scoring.as_of_day)
    rows = db.execute(statement.where(Scoring.course == course, Prediction.student == student))
    weeks = [row._asdict() for row in rows]
    kinds = [(week["risk"] is None, week["calibrated"]) for week in weeks]
    return [week for week, kind in zip(weeks, kinds, strict=True) if kind == kinds[-1]]


def _describe_estimate(summary: Json, metadata: ScoringMetadata) -> str:
    verdict = "flagged as at risk" if summary["at_risk"] else "not flagged"
    return (
        f"As of day {summary['as_of_day']}, the estimated "
        f"{'risk of not passing' if summary['score'] is None else 'score'} is "
        f"{metadata.format_estimate(summary[metadata.subject])}: {verdict}. The line for a flag is "
        f"at {metadata.format_estimate(metadata.threshold)}."
    )


def build_explanation(
    db: DatabaseSession, prediction_id: int, level: int, staff: bool
) -> tuple[Json, ChartSpec]:
    """Return the fields of an `Explanation` up to `level`, and that level's chart."""
    row = db.get(Prediction, prediction_id)
    if row is None:
        raise PredictionReplacedError
    reader = load_reader(db, row.scoring)
    metadata, threshold = reader.metadata, reader.metadata.threshold
    result = reader.summarise_prediction([getattr(row, c.key) for c in SUMMARY_COLUMNS], staff)
    details = {field: result.pop(field) for field in ("reasons", "suggestions")}
    text = (
        _describe_estimate(result, metadata) if metadata.calibrated else describe_priority(result)
    )
    result |= {"level": level, "text": text, "about_model": metadata.facts}
    result["threshold"] = threshold if metadata.calibrated else None
    if level == 1 and not metadata.calibrated:
        return result, charts.build_priority_chart(result, text)
    if level == 1:
        estimate = result[metadata.subject]
        return result, charts.build_estimate_chart(estimate, threshold, metadata.subject, text)
    result["importances"] = metadata.list_importances(staff)
    if level == 2:
        return result, charts.build_importance_chart(result["importances"])
    contributions = metadata.decode_contributions(row.contributions, row.feature_values, staff)
    result |= details | {"base": row.base, "output": row.output, "units": metadata.units}
    result["contributions"] = contributions
    return result, charts.build_contribution_chart(contributions, towards=metadata.towards)
