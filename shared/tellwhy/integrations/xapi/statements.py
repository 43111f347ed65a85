"""Validation models for statements in xAPI 1.0.3 (part two) and xAPI 2.0."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    StringConstraints,
    Tag,
    model_validator,
)
from pydantic.alias_generators import to_camel

VOIDED_VERB = "http://adlnet.gov/expapi/verbs/voided"


def _require_pattern(pattern: str) -> StringConstraints:
    return StringConstraints(pattern=pattern, max_length=2_000)


def _normalise_timestamp(text: str) -> str:
    timestamp = datetime.fromisoformat(text)
    if not 1970 <= timestamp.year < 2200:
        raise ValueError("must be between 1970 and 2200")
    return (
        (timestamp if timestamp.tzinfo else timestamp.replace(tzinfo=UTC))
        .astimezone(UTC)
        .isoformat()
    )


Iri = Annotated[str, _require_pattern(r"^[A-Za-z][A-Za-z0-9+.-]*:[^\x00]+$")]
Uuid = Annotated[
    str,
    _require_pattern(r"^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$"),
    AfterValidator(str.lower),
]
Timestamp = Annotated[str, AfterValidator(_normalise_timestamp)]
LanguageMap = dict[str, str]
Extensions = dict[Iri, Any]


class XapiModel(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, alias_generator=to_camel)


class Account(XapiModel):
    home_page: Iri
    name: Annotated[str, _require_pattern(r"^[^\x00]+$")]


class Actor(XapiModel):
    object_type: Literal["Agent", "Group"] = "Agent"
    name: str | None = None
    mbox: Annotated[str, _require_pattern(r"^mailto:[^@\s\x00]+@[^\s\x00]+$")] | None = None
    mbox_sha1sum: Annotated[str, _require_pattern(r"^[0-9a-fA-F]{40}$")] | None = Field(
        default=None, alias="mbox_sha1sum"
    )
    openid: Iri | None = None
    account: Account | None = None
    member: list[Actor] | None = None

    @model_validator(mode="after")
    def validate_identifier(self) -> Self:
        ids = sum(map(bool, (self.mbox, self.mbox_sha1sum, self.openid, self.account)))
        if self.member is not None and self.object_type != "Group":
            raise ValueError("only a Group has members")
        if ids > 1 or not (ids or self.member):
            raise ValueError("needs exactly one of mbox, mbox_sha1sum, openid and account")
        return self


class Verb(XapiModel):
    id: Iri
    display: LanguageMap = Field(default_factory=dict, exclude=True)


class ActivityDefinition(BaseModel):
    name: LanguageMap = Field(default_factory=dict)
    type: Iri | None = None
    extensions: Extensions = Field(default_factory=dict)


class XapiActivity(XapiModel):
    object_type: Literal["Activity"] = "Activity"
    id: Iri
    # Like a verb's `display`, it is ignored when statements are compared.
    definition: ActivityDefinition = Field(default_factory=ActivityDefinition, exclude=True)


class StatementRef(XapiModel):
    object_type: Literal["StatementRef"]
    id: Uuid


class XapiScore(XapiModel):
    scaled: float | None = Field(default=None, ge=-1, le=1)
    raw: float | None = None
    min: float | None = None
    max: float | None = None

    @model_validator(mode="after")
    def validate_range(self) -> Self:
        values = [value for value in (self.min, self.raw, self.max) if value is not None]
        if values != sorted(values):
            raise ValueError("`raw` must lie between `min` and `max`")
        return self


class XapiResult(XapiModel):
    score: XapiScore | None = None
    success: bool | None = None
    completion: bool | None = None
    response: str | None = None
    duration: Annotated[str, _require_pattern(r"^P([\d.,]+[YMWD])*(T([\d.,]+[HMS])+)?$")] | None = (
        None
    )
    extensions: Extensions = Field(default_factory=dict)


Activities = Annotated[
    list[XapiActivity], BeforeValidator(lambda a: a if isinstance(a, list) else [a])
]


class ContextAgent(XapiModel):
    object_type: Literal["contextAgent"]
    agent: Actor
    relevant_types: list[Iri] = Field(default_factory=list)


class ContextGroup(XapiModel):
    object_type: Literal["contextGroup"]
    group: Actor
    relevant_types: list[Iri] = Field(default_factory=list)


class XapiContext(XapiModel):
    registration: Uuid | None = None
    instructor: Actor | None = None
    team: Actor | None = None
    # None when absent, which leaves them out of the stored digest of a 1.0 statement.
    context_agents: list[ContextAgent] | None = None
    context_groups: list[ContextGroup] | None = None
    context_activities: dict[Literal["parent", "grouping", "category", "other"], Activities] = (
        Field(default_factory=dict)
    )
    revision: str | None = None
    platform: str | None = None
    language: str | None = None
    statement: StatementRef | None = None
    extensions: Extensions = Field(default_factory=dict)


class Attachment(XapiModel):
    usage_type: Iri
    display: LanguageMap
    description: LanguageMap = Field(default_factory=dict)
    content_type: str
    length: int
    sha2: str
    # Required, because multipart bodies with the attachment's content are not supported.
    file_url: Iri


def _get_object_type(value: Any) -> str:
    kind = value.get("objectType") if isinstance(value, dict) else getattr(value, "object_type", "")
    return "Agent" if kind == "Group" else str(kind or "Activity")


StatementObject = Annotated[
    Annotated[XapiActivity, Tag("Activity")]
    | Annotated[Actor, Tag("Agent")]
    | Annotated[StatementRef, Tag("StatementRef")]
    | Annotated["SubStatement", Tag("SubStatement")],
    Discriminator(
        _get_object_type,
        custom_error_type="object_type",
        custom_error_message="its objectType must be Activity, Agent, Group, StatementRef or"
        " SubStatement",
    ),
]


class StatementBase(XapiModel):
    actor: Actor
    verb: Verb
    object: StatementObject
    result: XapiResult | None = None
    context: XapiContext = Field(default_factory=XapiContext)
    timestamp: Timestamp | None = None
    attachments: list[Attachment] = Field(default_factory=list, exclude=True)


class SubStatement(StatementBase):
    object_type: Literal["SubStatement"]

    @model_validator(mode="after")
    def validate_nesting(self) -> Self:
        if isinstance(self.object, SubStatement):
            raise ValueError("a SubStatement may not contain another")
        return self


class Statement(StatementBase):
    id: Uuid | None = Field(default=None, exclude=True)
    stored: Timestamp | None = Field(default=None, exclude=True)
    authority: Actor | None = Field(default=None, exclude=True)
    version: Annotated[str, _require_pattern(r"^[12]\.0(\.\d+)?$")] = Field(
        default="1.0.0", exclude=True
    )

    @model_validator(mode="after")
    def validate_voiding(self) -> Self:
        if self.verb.id == VOIDED_VERB and not isinstance(self.object, StatementRef):
            raise ValueError("a voiding statement's object must be a StatementRef")
        return self
