"""Validation models for Caliper 1.1 and 1.2. They ignore the properties that tellwhy omits."""

from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

DATA_VERSIONS = tuple(f"http://purl.imsglobal.org/ctx/caliper/{name}" for name in ("v1p1", "v1p2"))
_CANVAS_EXTENSION = "com.instructure.canvas"


def _parse_timestamp(value: Any) -> datetime:
    if not isinstance(value, str):
        raise ValueError("must be an ISO 8601 date and time")
    timestamp = datetime.fromisoformat(value)
    if not 1970 <= timestamp.year < 2200:
        raise ValueError("must be between 1970 and 2200")
    return (timestamp if timestamp.tzinfo else timestamp.replace(tzinfo=UTC)).astimezone(UTC)


Identifier = Annotated[str, Field(min_length=1, max_length=2_000)]
Timestamp = Annotated[datetime, BeforeValidator(_parse_timestamp)]


class CaliperModel(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)


class Extensible(CaliperModel):
    extensions: dict[str, Any] | None = None

    def get_extension(self, name: str) -> str:
        """Return a text value of `extensions` or of Canvas's object in it, or else ""."""
        extensions = self.extensions or {}
        canvas = extensions.get(_CANVAS_EXTENSION)
        value = (canvas if isinstance(canvas, dict) else extensions).get(name)
        return str(value)[:500] if isinstance(value, str | int) else ""


class Entity(Extensible):
    id: Identifier
    type: str = ""
    name: str | None = None
    course_number: str | None = None
    sub_organization_of: Entity | None = None
    assignable: Entity | None = None
    assignee: Entity | None = None
    roles: list[str] | None = None

    @model_validator(mode="before")
    @classmethod
    def expand_reference(cls, value: Any) -> Any:
        """Any entity may be sent as its IRI alone."""
        return {"id": value} if isinstance(value, str) else value


class CaliperEvent(Extensible):
    id: Identifier
    type: Identifier
    actor: Entity
    action: Identifier
    object: Entity
    event_time: Timestamp
    group: Entity | None = None
    membership: Entity | None = None


class Envelope(CaliperModel):
    sensor: Identifier
    send_time: Timestamp
    data_version: Identifier
    data: list[dict[str, Any]]
