"""SELECT statements for predictions and scorings, without their explanations."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import ColumnElement, Select, case, exists, select, true
from sqlalchemy.orm import aliased

from tellwhy.predictions.orm import Prediction, Scoring

RowSelect = Select[*tuple[Any, ...]]
_later = aliased(Scoring)

DATA_NOTE = Scoring.legend["data_note"].as_string()
IS_PUBLISHED = Scoring.published_at.is_not(None)
IS_VISIBLE = Scoring.latest | IS_PUBLISHED
IS_CURRENT = IS_PUBLISHED & ~exists().where(
    _later.dataset == Scoring.dataset,
    _later.course == Scoring.course,
    _later.as_of_day > Scoring.as_of_day,
    _later.published_at.is_not(None),
)
PRIORITY = case((~Scoring.calibrated, Prediction.rank)).label("priority")
CLASS_SIZE = case((~Scoring.calibrated, Scoring.students)).label("class_size")
BY_RISK = Prediction.course, Scoring.as_of_day.desc(), Prediction.rank, Prediction.id


def select_predictions(*conditions: ColumnElement[bool]) -> RowSelect:
    return (
        select(
            *(Prediction.id, Prediction.course, Prediction.student),
            *(Prediction.risk, Prediction.score, Prediction.at_risk, Prediction.rank),
            *(Scoring.as_of_day, Scoring.as_of_date, Scoring.last_event_day),
            *(Scoring.data_updated_at, Scoring.scored_at, Scoring.model, Scoring.dataset),
            *(Prediction.scoring, Prediction.out_of_fold, IS_PUBLISHED.label("published")),
            *(Scoring.calibrated, PRIORITY, CLASS_SIZE),
        )
        .join_from(Prediction, Scoring, Prediction.scoring == Scoring.id)
        .where(*conditions)
    )


def select_model_predictions(model: str) -> RowSelect:
    """Select the latest predictions of `model` for each course, published or not."""
    return select_predictions(Scoring.model == model, Scoring.latest.is_(True))


def select_current_predictions(dataset: str) -> RowSelect:
    """Select the predictions of each course's latest published day."""
    return select_predictions(Scoring.dataset == dataset, IS_CURRENT)


def select_published_predictions(dataset: str) -> RowSelect:
    """Select the predictions of every published day."""
    return select_predictions(Scoring.dataset == dataset, IS_PUBLISHED)


def mask_uncalibrated(rows: RowSelect, fields: Collection[str]) -> RowSelect:
    """Make `fields` null in uncalibrated rows, in SQL so that filters and sorts see that too."""
    return rows.with_only_columns(
        *(
            case((Scoring.calibrated, column)).label(name) if name in fields else column
            for name, column in rows.selected_columns.items()
        )
    )


def build_prediction_filters(
    courses: list[str] | None,
    students: list[str] | None,
    at_risk: bool | None,
    min_risk: float | None,
) -> list[ColumnElement[bool]]:
    return [
        Prediction.course.in_(courses) if courses else true(),
        Prediction.student.in_(students) if students else true(),
        true() if at_risk is None else Prediction.at_risk == at_risk,
        true() if min_risk is None else Prediction.risk >= min_risk,
    ]


def select_scorings(*conditions: ColumnElement[bool]) -> RowSelect:
    statement = select(
        *(Scoring.id, Scoring.dataset, Scoring.course, Scoring.model),
        *(Scoring.as_of_day, Scoring.as_of_date, Scoring.last_event_day),
        *(Scoring.data_updated_at, Scoring.scored_at, Scoring.students, Scoring.students_at_risk),
        *(IS_PUBLISHED.label("published"), IS_CURRENT.label("current")),
        *(Scoring.calibrated, DATA_NOTE.label("data_note")),
    ).where(IS_VISIBLE, *conditions)
    return statement.order_by(Scoring.course, Scoring.as_of_day.desc(), Scoring.id)
