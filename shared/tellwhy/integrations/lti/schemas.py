"""Schemas of platform registrations and of LTI login and launch requests."""

from datetime import datetime
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints

from tellwhy.core.schemas import Id, Name, RequestSchema, ResponseSchema

LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")


def is_secure_url(url: str) -> bool:
    """Return whether `url` uses HTTPS, or plain HTTP on loopback."""
    parts = urlsplit(url)
    is_loopback_http = parts.scheme == "http" and parts.hostname in LOOPBACK_HOSTS
    return bool(parts.hostname) and (parts.scheme == "https" or is_loopback_http)


def _validate_secure_url(url: str) -> str:
    if not is_secure_url(url):
        raise ValueError("must be an https:// URL")
    return url


SecureUrl = Annotated[
    str,
    StringConstraints(max_length=2000, pattern=r"^https?://[!-~]+$"),
    AfterValidator(_validate_secure_url),
]
Hint = Annotated[str, StringConstraints(max_length=8000)]


Deployments = Annotated[list[Id], Field(min_length=1, max_length=10_000)]
ContextMap = Annotated[
    dict[Id, Id],
    Field(max_length=100_000, description="From the platform's context id to a course"),
]
IdentityClaims = Annotated[
    list[Literal["moodle", "email", "subject", "sourcedid"]],
    Field(
        max_length=4,
        description="What else to trust, after an `lti` alias and the connector: the subject as a "
        "Moodle id, the email address, or the subject or the SIS id as the student's id",
    ),
]


class PlatformOptions(RequestSchema):
    dataset: Name
    connector: Name | None = Field(
        default=None,
        description="The connector that syncs this platform's site. Without `courses`, it defaults "
        "to the dataset's only connector",
    )
    identify_by: IdentityClaims = []
    whole_course_access: bool = Field(
        default=False,
        description="Show every instructor the whole class, in a course that is not synced and has "
        "no rows in `teachers`",
    )


class Registration(PlatformOptions):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {
                    "dataset": "uni",
                    "issuer": "https://moodle.example.edu",
                    "client_id": "k3Yx9",
                    "deployments": ["1"],
                    "authorization_url": "https://moodle.example.edu/mod/lti/auth.php",
                    "keyset_url": "https://moodle.example.edu/mod/lti/certs.php",
                    "courses": {"42": "BIO101-2026"},
                    "identify_by": ["moodle"],
                }
            ]
        }
    )

    issuer: Id = Field(description="The platform's id, exactly as its tokens give it")
    client_id: Id
    deployments: Deployments
    authorization_url: SecureUrl
    keyset_url: SecureUrl
    courses: ContextMap = {}


class PlatformUpdate(RequestSchema):
    """An omitted or null field keeps its value."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"whole_course_access": True}]})

    connector: Name | None = None
    deployments: Deployments | None = None
    courses: ContextMap | None = None
    identify_by: IdentityClaims | None = None
    whole_course_access: bool | None = None


class PlatformResponse(ResponseSchema):
    name: str
    dataset: str
    issuer: str
    client_id: str
    deployments: list[str]
    authorization_url: str
    keyset_url: str
    courses: dict[str, str]
    identify_by: list[str]
    connector: str | None
    whole_course_access: bool
    created_at: datetime


class RegistrationLinkRequest(PlatformOptions):
    model_config = ConfigDict(json_schema_extra={"examples": [{"dataset": "uni"}]})

    hours: int = Field(default=24, ge=1, le=168, description="How long the link is valid")


class RegistrationLinkResponse(ResponseSchema):
    id: str
    dataset: str
    connector: str | None
    identify_by: list[str]
    whole_course_access: bool
    created_by: str
    expires_at: datetime


class NewRegistrationLink(RegistrationLinkResponse):
    url: str = Field(description="For the platform's administrator. It is shown only once")


class InitiationRequest(BaseModel):
    """The parameters that a platform adds to a registration link."""

    openid_configuration: Hint = ""
    registration_token: Annotated[Hint, StringConstraints(pattern=r"^[!-~]*$")] = ""


class LoginRequest(BaseModel):
    """A third-party initiated login. Platforms add parameters of their own, which are ignored."""

    iss: Id
    login_hint: Hint
    target_link_uri: Hint
    lti_message_hint: Hint | None = None
    lti_deployment_id: Id | None = None
    client_id: Id | None = None


class AuthenticationResponse(BaseModel):
    """The form that the platform posts: a token, or an OpenID Connect error."""

    state: Hint = ""
    id_token: str = Field(default="", max_length=200_000)
    error: Hint = ""
    error_description: Hint = ""
