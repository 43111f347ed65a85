"""Base classes and field types of request and response schemas."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

Name = Annotated[
    str,
    StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]*$", max_length=100),
    Field(description="Letters, digits, dots, dashes and underscores; it is also the id"),
]
Id = Annotated[str, StringConstraints(min_length=1, max_length=500)]
Day = Annotated[int, Field(ge=0, le=3660, description="Day 0 is the course's first day")]


class RequestSchema(BaseModel):
    """Rejects unknown fields, since ignoring a misspelt one would give a wrong result."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class ResponseSchema(BaseModel):
    model_config = ConfigDict(
        from_attributes=True, json_schema_serialization_defaults_required=True
    )
