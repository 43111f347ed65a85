"""Request and response schemas of keys, tokens and the audit log."""

from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from tellwhy.access.principal import Role
from tellwhy.core.schemas import Id, Name, RequestSchema, ResponseSchema

CourseIds = Annotated[list[Id], Field(min_length=1, max_length=10_000)]


class KeyRequest(RequestSchema):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"name": "LMS", "role": "integration", "dataset": "uni"}]}
    )

    name: Id = Field(description="The person or system that will use it")
    role: Literal["admin", "researcher", "integration", "advisor"]
    dataset: Name | None = None
    courses: CourseIds | None = Field(default=None, description="Limits it to these courses")
    advisor: Id | None = Field(default=None, description="The advisor's id in `advisees`")

    @model_validator(mode="after")
    def validate_scope(self) -> Self:
        if (self.role == "admin") != (self.dataset is None):
            raise ValueError("an admin key takes no `dataset`, and every other key needs one")
        if self.courses and self.role not in ("integration", "advisor"):
            raise ValueError("only integration and advisor keys take `courses`")
        if self.advisor and self.role != "advisor":
            raise ValueError("only advisor keys take `advisor`")
        if self.role == "advisor" and not (self.advisor or self.courses):
            raise ValueError("an advisor key needs `advisor` or `courses`")
        return self


class TokenRequest(RequestSchema):
    model_config = ConfigDict(json_schema_extra={"examples": [{"student": "s001"}]})

    student: Id | None = None
    advisor: Id | None = None
    dataset: Name | None = Field(default=None, description="Needed only with an admin key")
    courses: CourseIds | None = Field(default=None, description="Limits it to these courses")
    seconds: int = Field(default=3600, ge=1, le=86_400, description="Its lifetime")

    @model_validator(mode="after")
    def validate_subject(self) -> Self:
        if (self.student is None) == (self.advisor is None):
            raise ValueError("set either `student` or `advisor`")
        return self


class KeyScope(ResponseSchema):
    name: str
    role: Role
    dataset: str | None
    courses: list[str] | None
    advisor: str | None


class CurrentPrincipal(KeyScope):
    student: str | None


class Key(KeyScope):
    id: str
    identity: str | None = Field(
        description="An advisor key without `advisor` has this name in notes and the audit log"
    )
    created_at: datetime


class NewKey(Key):
    key: str = Field(description="The secret, which is returned only once")


class Token(ResponseSchema):
    token: str
    expires_at: datetime
    student: str | None = Field(description="The student's id, whichever alias was given")
    link: str | None = Field(description="Opens the student's own outlook until the token expires")


class SignInLink(ResponseSchema):
    link: str
    expires_at: datetime


class AuditEntry(ResponseSchema):
    at: datetime
    actor: str
    role: str
    action: str
    dataset: str | None
    course: str | None
    student: str | None
    subject: str | None
