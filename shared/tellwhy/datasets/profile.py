"""A dataset's metadata. Readers declare it, and users can update it."""

from typing import Literal

from pydantic import BaseModel, Field

Clock = Literal["day", "action"]


class Profile(BaseModel):
    activities: dict[str, str] = Field(
        default={}, description="From an activity as logged to its name in the common vocabulary"
    )
    usable_attributes: list[str] = Field(
        default=[], description="Attributes that models may use; all others are sensitive"
    )
    clock: Clock = Field(default="day", description="Whether series run over days or actions")
    words: dict[str, str] = Field(
        default={}, description="What to call an activity, measure or attribute in a sentence"
    )
    sentences: dict[str, str] = Field(
        default={}, description="From a feature's name to a sentence that replaces its own"
    )
    fit_to_show: bool = Field(
        default=False, description="Whether studies may show its rows to participants"
    )
    synthetic: bool = Field(default=False, description="Whether its rows were generated")
