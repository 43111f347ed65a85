"""The parameters of a training. A model stores its recipe, so that it can be retrained."""

from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from tellwhy.core.schemas import Day, Id, Name, RequestSchema
from tellwhy.fairness.schemas import FairnessRequest
from tellwhy.features.definition import FamilyName

Task = Literal["classification", "regression"]
Target = Literal["outcome", "score"]
Algorithm = Literal["default", "random_forest", "boosting", "linear", "starter"]
Courses = Annotated[list[Id], Field(min_length=1, max_length=20_000)]


class Recipe(RequestSchema):
    dataset: Name
    as_of_day: Day = Field(description="The last course day whose data the model uses")
    train_courses: Courses | None = Field(
        default=None,
        description="By default, the finished courses whose term and log reach `as_of_day`, "
        "except the test courses",
    )
    test_courses: Courses | None = Field(
        default=None, description="Without them, the card's metrics are cross-validated"
    )
    marking_days: int = Field(
        default=14, ge=0, le=365, description="Days from submission until an undated score is known"
    )
    target: Target | None = Field(
        default=None, description="By default the outcome if any is known, or else the score"
    )
    quantile: float | None = Field(
        default=None,
        gt=0,
        lt=1,
        description="Count a score under this quantile of its own course as a fail",
    )
    families: list[FamilyName] = Field(
        default=["expert", "featuretools", "tsfresh"], min_length=1, max_length=4
    )
    algorithm: Algorithm = Field(
        default="default",
        description="`starter` ranks each class by a fixed rule, and needs no finished course",
    )
    max_features: int | None = Field(default=None, ge=1, le=1000)
    attributes: list[Id] = Field(
        default=[], max_length=100, description="Sensitive attributes that the model may use"
    )
    fairness: FairnessRequest | None = None
    seed: int = Field(default=0, ge=0, lt=2**31)

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if overlap := set(self.train_courses or ()) & set(self.test_courses or ()):
            raise ValueError(
                f"{min(overlap)} is in both `train_courses` and `test_courses`. Remove it from one."
            )
        if self.quantile and self.target == "outcome":
            raise ValueError("`quantile` requires `target` to be `score`. Change or remove one.")
        if self.algorithm == "starter":
            self._check_starter_options()
        return self

    def _check_starter_options(self) -> None:
        for option in ("fairness", "attributes", "max_features"):
            if getattr(self, option):
                raise ValueError(f"The starter has fixed features and weights. Remove `{option}`.")
        if "expert" not in self.families:
            raise ValueError("The starter uses `expert` features only. Remove `families`.")
        if self.task == "regression":
            raise ValueError("The starter predicts no score. Set `quantile`, or remove `target`.")

    @property
    def task(self) -> Task:
        return "regression" if self.target == "score" and not self.quantile else "classification"


class TrainingRequest(Recipe):
    name: Name

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"name": "week-8", "dataset": "demo", "as_of_day": 55}]}
    )


class RetrainingRequest(RequestSchema):
    name: Name = Field(examples=["week-8-again"])
