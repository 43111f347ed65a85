"""Queries for the home page."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, select

from tellwhy.access.principal import Principal
from tellwhy.core.database.session import DatabaseSession
from tellwhy.datasets.orm import Dataset, TableFile
from tellwhy.models.orm import Model
from tellwhy.predictions.orm import Prediction, Scoring
from tellwhy.predictions.queries import IS_CURRENT, IS_VISIBLE


@dataclass(frozen=True)
class DatasetContents:
    has_degrees: bool
    has_models: bool
    has_scorings: bool
    example_prediction: int | None


def list_visible_rows(db: DatabaseSession, caller: Principal, orm_class: Any) -> list[Any]:
    rows = select(orm_class).order_by(orm_class.created_at, orm_class.name)
    dataset = Dataset.name if orm_class is Dataset else orm_class.dataset
    return list(db.scalars(rows.where(dataset == caller.dataset) if caller.dataset else rows))


def get_dataset_contents(db: DatabaseSession, dataset: str) -> DatasetContents:
    def has_rows(orm_class: Any, *conditions: ColumnElement[bool]) -> bool:
        rows = select(orm_class).filter_by(dataset=dataset).where(*conditions)
        return bool(db.scalar(select(rows.exists())))

    is_current_terms_file = (TableFile.table_name == "terms") & TableFile.removed.is_(None)
    return DatasetContents(
        has_degrees=has_rows(TableFile, is_current_terms_file),
        has_models=has_rows(Model),
        has_scorings=has_rows(Scoring, IS_VISIBLE),
        example_prediction=_find_median_at_risk(db, dataset),
    )


def _find_median_at_risk(db: DatabaseSession, dataset: str) -> int | None:
    """Return the id of the median at-risk prediction of the most recently published scoring."""
    current = select(Scoring).where(Scoring.dataset == dataset, IS_CURRENT)
    scoring = db.scalar(current.order_by(Scoring.published_at.desc()).limit(1))
    if scoring is None:
        return None
    ranked = select(Prediction.id).filter_by(scoring=scoring.id).order_by(Prediction.rank)
    return db.scalar(ranked.offset(scoring.students_at_risk // 2).limit(1))
