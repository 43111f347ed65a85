"""Request and response schemas of watches."""

from datetime import datetime

from pydantic import ConfigDict, Field

from tellwhy.core.schemas import Name, RequestSchema, ResponseSchema
from tellwhy.features.definition import FamilyName
from tellwhy.predictions.schemas import Courses


class WatchRequest(RequestSchema):
    model_config = ConfigDict(json_schema_extra={"examples": [{"every_minutes": 60}]})

    like: Name | None = Field(
        default=None, description="A model whose recipe the weekly ones copy; the default if unset"
    )
    train_courses: Courses | None = Field(
        default=None, description="By default, every course that has finished by then"
    )
    families: list[FamilyName] | None = Field(default=None, min_length=1, max_length=4)
    first_week: int = Field(default=2, ge=1, le=520, description="Week 2 is as of day 13")
    every_minutes: float = Field(
        default=60, ge=0.01, le=10_080, description="How often to check for new data"
    )


class WatchResponse(ResponseSchema):
    dataset: str
    course: str
    options: WatchRequest
    created_at: datetime
    checked_at: datetime | None = Field(description="When it last checked the course's data")
    due_at: datetime | None = Field(description="When it checks next; null once the course ends")
    job: str | None = Field(description="Its latest job")
    problems: list[str] = Field(description="Why a week has no published predictions")
