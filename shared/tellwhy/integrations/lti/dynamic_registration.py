"""The tool's two requests in LTI Dynamic Registration: read the configuration, and register."""

from typing import Annotated, Any
from urllib.parse import unquote, urlsplit

import httpx
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from tellwhy.core.errors import InvalidInputError, UnavailableError
from tellwhy.core.schemas import Id
from tellwhy.integrations.lti.schemas import InitiationRequest, SecureUrl

PLATFORM_CONFIGURATION = "https://purl.imsglobal.org/spec/lti-platform-configuration"
TOOL_CONFIGURATION = "https://purl.imsglobal.org/spec/lti-tool-configuration"
CANVAS_PRIVACY_LEVEL = "https://canvas.instructure.com/lti/privacy_level"
TIMEOUT_SECONDS = 10
MAX_RESPONSE_BYTES = 1_000_000
MAX_ERROR_LENGTH = 300


class Product(BaseModel):
    product_family_code: str = ""


class PlatformConfiguration(BaseModel):
    issuer: Annotated[SecureUrl, Field(max_length=500)]
    authorization_endpoint: SecureUrl
    registration_endpoint: SecureUrl
    jwks_uri: SecureUrl
    product: Annotated[Product, Field(alias=PLATFORM_CONFIGURATION)] = Product()


class Deployment(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    deployment_id: Id | None = None


class ClientRegistration(Deployment):
    """The platform's response. The standard location of `deployment_id` is `tool`."""

    client_id: Id
    tool: Annotated[Deployment, Field(alias=TOOL_CONFIGURATION)] = Deployment()

    def list_deployments(self) -> list[str]:
        deployment = self.tool.deployment_id or self.deployment_id
        return [deployment] if deployment else []


def fetch_configuration(initiation: InitiationRequest) -> PlatformConfiguration:
    url = initiation.openid_configuration
    try:
        TypeAdapter(SecureUrl).validate_python(url)
    except ValidationError as error:
        raise InvalidInputError("`openid_configuration` must be an https:// URL.") from error
    configuration = _send_request(PlatformConfiguration, url, initiation.registration_token)
    if not is_under_issuer(url, configuration.issuer):
        raise InvalidInputError(
            f"The configuration names the issuer {configuration.issuer!r}, but "
            "`openid_configuration` is not under that URL."
        )
    return configuration


def is_under_issuer(url: str, issuer: str) -> bool:
    """Return whether `url` has the origin of `issuer`, and a path below the issuer's path."""
    child, parent = urlsplit(url), urlsplit(issuer)
    return (
        (child.scheme, child.netloc.lower()) == (parent.scheme, parent.netloc.lower())
        and child.path.startswith(parent.path.rstrip("/") + "/")
        and ".." not in unquote(child.path)
        and not (parent.query or parent.fragment or parent.username)
    )


def register_client(
    configuration: PlatformConfiguration, token: str, tool_url: str, identify_by: list[str]
) -> ClientRegistration:
    metadata = build_client_metadata(configuration, tool_url, identify_by)
    return _send_request(ClientRegistration, configuration.registration_endpoint, token, metadata)


def build_client_metadata(
    configuration: PlatformConfiguration, tool_url: str, identify_by: list[str]
) -> dict[str, Any]:
    """Return the registration request. It asks only for the claims that `identify_by` needs."""
    launch_url = f"{tool_url}/lti/launch"
    needs_email, needs_name = "email" in identify_by, "sourcedid" in identify_by
    message: dict[str, Any] = {
        "type": "LtiResourceLinkRequest",
        "target_link_uri": launch_url,
        "label": "tellwhy",
    }
    tool = {
        "domain": urlsplit(tool_url).netloc,  # Moodle compares the port too
        "target_link_uri": launch_url,
        "description": "Early warnings for students and their teachers, with reasons",
        "claims": ["iss", "sub", *["email"] * needs_email],
        "messages": [message],
    }
    extensions = {}
    if configuration.product.product_family_code == "canvas":
        message["placements"] = ["course_navigation"]
        # Canvas sends the SIS id only at a level that includes the name.
        levels = ("anonymous", "email_only"), ("name_only", "public")
        extensions[CANVAS_PRIVACY_LEVEL] = levels[needs_name][needs_email]
    return {
        "application_type": "web",
        "grant_types": ["client_credentials", "implicit"],
        "response_types": ["id_token"],
        "token_endpoint_auth_method": "private_key_jwt",
        "client_name": "tellwhy",
        "initiate_login_uri": f"{tool_url}/lti/login",
        "redirect_uris": [launch_url],
        "jwks_uri": f"{tool_url}/lti/keys",
        "scope": "",
        TOOL_CONFIGURATION: tool | extensions,
    }


def _send_request[Schema: BaseModel](
    schema: type[Schema], url: str, token: str, body: dict[str, Any] | None = None
) -> Schema:
    """Send a GET, or a POST of `body`. No redirect is followed, and no error includes `token`."""
    method, step = ("POST", "registration") if body else ("GET", "configuration")
    headers = {"Accept": "application/json", "User-Agent": "tellwhy"}
    if token:
        headers["Authorization"] = f"Bearer {token}"
    content = bytearray()
    try:
        with httpx.stream(
            method, url, json=body, headers=headers, timeout=TIMEOUT_SECONDS
        ) as reply:
            for chunk in reply.iter_bytes():
                content += chunk
                if len(content) > MAX_RESPONSE_BYTES:
                    raise InvalidInputError(
                        f"The platform's {step} response exceeds {MAX_RESPONSE_BYTES:,} bytes."
                    )
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        raise UnavailableError(
            f"The {step} request to {urlsplit(url).hostname} failed ({type(error).__name__}). "
            "Check that tellwhy's server can connect to it and trusts its certificate."
        ) from error
    if not reply.is_success:
        # Only a platform with a valid configuration has its response body shown.
        reason = content.decode(errors="replace") if body else ""
        reason = (reason.replace(token, "...") if token else reason)[:MAX_ERROR_LENGTH]
        raise InvalidInputError(
            f"The platform answered the {step} request with HTTP {reply.status_code}"
            + (f": {reason}" if reason else ".")
        )
    try:
        return schema.model_validate_json(content)
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, e['loc'])) or 'body'}: {e['msg']}" for e in error.errors())
        raise InvalidInputError(
            f"The platform's {step} response is invalid. {'; '.join(problems)}."
        ) from error
