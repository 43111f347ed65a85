"""Launch token validation, per the 1EdTech Security Framework (5.1.3) and LTI Core 1.3 (5.3)."""

from functools import lru_cache
from typing import Annotated, Any, Literal

import jwt
from pydantic import BaseModel, Field, ValidationError

from tellwhy.core.errors import UnauthorizedError, UnavailableError
from tellwhy.core.schemas import Id

CLAIM_PREFIX = "https://purl.imsglobal.org/spec/lti/claim/"
MEMBERSHIP = "http://purl.imsglobal.org/vocab/lis/v2/membership"
CLOCK_SKEW_SECONDS = 30
RETRY_HINT = "Open the link in your course again."


def _build_claim_field(name: str) -> Any:
    return Field(alias=CLAIM_PREFIX + name)


class IdClaim(BaseModel):
    id: Id


class LisClaim(BaseModel):
    person_sourcedid: str | None = None


class LaunchClaims(BaseModel):
    """A resource link launch. The subject and the context are optional in LTI, but needed here."""

    iss: str
    sub: Id
    nonce: str
    email: str | None = None
    message_type: Annotated[Literal["LtiResourceLinkRequest"], _build_claim_field("message_type")]
    version: Annotated[Literal["1.3.0"], _build_claim_field("version")]
    deployment: Annotated[Id, _build_claim_field("deployment_id")]
    target: Annotated[str, _build_claim_field("target_link_uri")]
    resource_link: Annotated[IdClaim, _build_claim_field("resource_link")]
    context: Annotated[IdClaim, _build_claim_field("context")]
    roles: Annotated[list[str], _build_claim_field("roles")]
    lis: Annotated[LisClaim | None, _build_claim_field("lis")] = None

    @property
    def role(self) -> Literal["student", "teacher"] | None:
        """The role from course membership only. Learner takes precedence over Instructor."""
        course_roles = {role.removeprefix(f"{MEMBERSHIP}#") for role in self.roles}
        if "Learner" in course_roles:
            return "student"
        return "teacher" if "Instructor" in course_roles else None


@lru_cache(maxsize=256)
def get_keyset_client(url: str) -> jwt.PyJWKClient:
    """Return a client that caches keys, and refetches for an unknown key id after rotation."""
    return jwt.PyJWKClient(url, timeout=10, headers={"User-Agent": "tellwhy"})


def verify_launch_token(token: str, keyset_url: str, issuer: str, client_id: str) -> LaunchClaims:
    try:
        claims = jwt.decode(
            token,
            get_keyset_client(keyset_url).get_signing_key_from_jwt(token),
            algorithms=["RS256"],
            issuer=[issuer],
            audience=client_id,
            leeway=CLOCK_SKEW_SECONDS,
            options={"require": ["exp", "iat"]},
        )
    except (jwt.PyJWKClientConnectionError, OSError) as error:
        raise UnavailableError(
            "The platform's keys could not be fetched. Try again, or check its `keyset_url`."
        ) from error
    except (jwt.PyJWTError, ValueError, TypeError) as error:
        raise UnauthorizedError(f"The launch token is invalid: {error}. {RETRY_HINT}") from error
    if claims["aud"] not in (client_id, [client_id]) or claims.get("azp", client_id) != client_id:
        raise UnauthorizedError("The launch token is also addressed to another tool.")
    try:
        launch = LaunchClaims.model_validate(claims)
    except ValidationError as error:
        invalid_claims = sorted(
            {str(detail["loc"][0]).removeprefix(CLAIM_PREFIX) for detail in error.errors()}
        )
        raise UnauthorizedError(
            "tellwhy opens from an LTI 1.3 link in a course, for a signed-in person. These claims "
            f"are missing or wrong: {', '.join(invalid_claims)}."
        ) from error
    return launch
