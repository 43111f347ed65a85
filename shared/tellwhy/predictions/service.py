"""Job submission, and the reads that combine predictions with access control or other data."""

from typing import TYPE_CHECKING, Any

from sqlalchemy import func

from tellwhy.access.principal import Principal
from tellwhy.core.database.session import DatabaseSession
from tellwhy.core.errors import InvalidInputError, NotFoundError
from tellwhy.jobs import queue
from tellwhy.jobs.orm import JobRow
from tellwhy.models.orm import Model
from tellwhy.predictions import permissions, queries
from tellwhy.predictions.explanations import reader
from tellwhy.predictions.job_types import SCORE_COURSES, ScoringArguments
from tellwhy.predictions.orm import Prediction, Scoring
from tellwhy.predictions.schemas import ScoringRequest

if TYPE_CHECKING:
    import polars as pl


def submit_scoring(db: DatabaseSession, model: Model, request: ScoringRequest) -> JobRow:
    courses = list(dict.fromkeys(request.courses))
    arguments = ScoringArguments(model=model.name, courses=courses, publish=request.publish)
    return queue.submit_job(db, SCORE_COURSES, model.dataset, arguments)


def get_current_scoring(db: DatabaseSession, dataset: str, course: str) -> Any:
    conditions = Scoring.dataset == dataset, Scoring.course == course, queries.IS_CURRENT
    if (scoring := db.execute(queries.select_scorings(*conditions)).first()) is None:
        raise NotFoundError("No predictions have been published for this course yet.")
    return scoring


def list_latest_scorings(db: DatabaseSession, caller: Principal, dataset: str) -> list[Any]:
    """Return the current scorings and the trials that `caller` may read."""
    conditions = Scoring.dataset == dataset, queries.IS_CURRENT | ~queries.IS_PUBLISHED
    return list(db.execute(permissions.select_scorings(db, caller, *conditions)))


def list_student_predictions(db: DatabaseSession, student: Principal) -> list[Any]:
    """Return the current prediction of `student` in each shared course, the latest first."""
    conditions = permissions.build_access_filter(db, student), queries.IS_CURRENT
    order = Scoring.as_of_date.desc().nulls_last(), Scoring.course
    return list(db.execute(queries.select_predictions(*conditions).order_by(*order)))


def load_class_list(db: DatabaseSession, caller: Principal, scoring: Any) -> dict[str, Any]:
    """Return the predictions of `scoring` that `caller` may read, and audit the access."""
    condition = (Scoring.id == scoring.id) & permissions.build_access_filter(db, caller)
    predictions = reader.list_prediction_summaries(db, condition, staff=True)
    students = [prediction["student"] for prediction in predictions]
    names = load_student_names(db, scoring.dataset, students)
    permissions.record_access(db, caller, "list", students)
    return {"scoring": scoring, "predictions": predictions, "names": names}


def load_student_names(db: DatabaseSession, dataset: str, students: list[str]) -> dict[str, str]:
    """Map each id in `students` to the student's name, or to itself if there is none."""
    from tellwhy.datasets.store import views

    names = views.open_dataset_view(db, dataset, courses=[], live=False).read_student_names()
    return {student: names.get(student, student) for student in students}


def load_prediction_pairs(db: DatabaseSession, first: Model, second: Model) -> pl.DataFrame:
    import polars as pl

    from tellwhy.predictions import comparison

    if first.task != second.task:
        raise InvalidInputError(
            f"Model {first.name!r} is a {first.task} and {second.name!r} a {second.task}. "
            "Compare two models with the same `target`."
        )
    estimate = func.coalesce(Prediction.risk, Prediction.score)
    # An uncalibrated risk is not comparable with a probability, but ranks are comparable.
    measure = estimate if first.calibrated and second.calibrated else Prediction.rank
    columns = Prediction.course, Prediction.student, measure, Prediction.at_risk
    schema = {"course": str, "student": str, "estimate": float, "at_risk": bool}

    def load_estimates(model: Model) -> pl.DataFrame:
        rows = db.execute(queries.select_model_predictions(model.name).with_only_columns(*columns))
        return pl.DataFrame(map(tuple, rows), schema, orient="row")

    pairs = comparison.pair_predictions(load_estimates(first), load_estimates(second))
    if pairs.is_empty():
        raise InvalidInputError(
            f"Models {first.name!r} and {second.name!r} have scored no student in common. "
            "Score a course with both."
        )
    return pairs
