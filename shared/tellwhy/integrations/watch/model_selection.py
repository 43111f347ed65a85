"""The choice between the starter and a trained model, for one week of a watched course."""

from collections.abc import Callable

from sqlalchemy import select

from tellwhy.core.database.session import DatabaseSession
from tellwhy.core.errors import InvalidInputError
from tellwhy.integrations.orm import Watch
from tellwhy.models.orm import Model
from tellwhy.models.recipe import Recipe
from tellwhy.predictions.orm import Scoring
from tellwhy.predictions.publishing import get_model_defect
from tellwhy.predictions.queries import IS_CURRENT


def select_weekly_model(
    db: DatabaseSession, watch: Watch, recipe: Recipe, get_model: Callable[[Recipe], Model]
) -> Model:
    """Return the model of `recipe`, or else the starter. `get_model` trains one if necessary.

    A course never returns to the starter, so that its people keep one kind of estimate.
    """
    in_course = Scoring.dataset == watch.dataset, Scoring.course == watch.course
    is_calibrated = db.scalar(select(Scoring.calibrated).where(*in_course, IS_CURRENT))
    is_requested = watch.options["like"] and recipe.train_courses
    if is_calibrated or is_requested or recipe.algorithm == "starter":
        return get_model(recipe)
    try:
        model = get_model(recipe) if recipe.train_courses else None
    except InvalidInputError:  # too few outcomes to train on
        model = None
    if model and _is_better_than_starter(model, must_be_significant=is_calibrated is False):
        return model
    options = recipe.model_dump(include={"dataset", "as_of_day", "train_courses", "marking_days"})
    return get_model(Recipe(**options, algorithm="starter"))


def _is_better_than_starter(model: Model, *, must_be_significant: bool) -> bool:
    if get_model_defect(model):
        return False
    if (comparison := model.card.get("starter")) is None:  # a card of an earlier release
        return True
    return bool(
        comparison["beats_starter"] if must_be_significant else comparison["difference"] > 0
    )
