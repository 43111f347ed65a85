"""The two steps of a launch. A signed `state` binds them to one platform, nonce and browser."""

import logging
import secrets
import time
from datetime import timedelta
from urllib.parse import urlencode

import jwt
from sqlalchemy import Text, cast, delete, select, update

from tellwhy.access import audit
from tellwhy.access.keys import hash_secret
from tellwhy.access.principal import Principal
from tellwhy.access.secrets import get_shared_secret
from tellwhy.core.clock import get_utc_now
from tellwhy.core.database.session import DatabaseSession
from tellwhy.core.errors import NotFoundError, UnauthorizedError
from tellwhy.integrations.lti import tokens
from tellwhy.integrations.lti.schemas import AuthenticationResponse, LoginRequest
from tellwhy.integrations.lti.tokens import RETRY_HINT, LaunchClaims
from tellwhy.integrations.orm import Platform, UsedNonce

LOGIN_LIFETIME = timedelta(minutes=10)
MAX_ERROR_LENGTH = 300
_SIGN_IN_HINT = "Sign in to your learning platform, and open the link in your course again."
_REGISTRATION_HINT = (
    f"{RETRY_HINT} If this repeats, an administrator can compare the platform's tool settings with "
    "`tellwhy lti list`."
)
# OpenID Connect error codes that a new session can resolve.
_SESSION_ERRORS = {"access_denied", "login_required", "interaction_required"}
log = logging.getLogger(__name__)


def begin_launch(
    db: DatabaseSession, login: LoginRequest, browser_cookie: str, launch_url: str
) -> str:
    """Return the URL of the platform's authentication request."""
    platform = _find_platform(db, login)
    nonce = secrets.token_urlsafe(24)
    state = {
        "platform": platform.name,
        "nonce": nonce,
        "browser": hash_secret(browser_cookie),
        # PyJWT checks `exp` against the system time.
        "exp": time.time() + LOGIN_LIFETIME.total_seconds(),
    }
    request = {
        "scope": "openid",
        "response_type": "id_token",
        "response_mode": "form_post",
        "prompt": "none",
        "client_id": platform.client_id,
        "redirect_uri": launch_url,
        "state": jwt.encode(state, _load_state_key(db), "HS256"),
        "nonce": nonce,
    } | login.model_dump(include={"login_hint", "lti_message_hint"}, exclude_none=True)
    url = platform.authorization_url
    return url + ("&" if "?" in url else "?") + urlencode(request)


def complete_launch(
    db: DatabaseSession, response: AuthenticationResponse, browser_cookie: str
) -> tuple[Platform, LaunchClaims]:
    try:
        state = jwt.decode(response.state, _load_state_key(db), algorithms=["HS256"])
    except jwt.PyJWTError as error:
        raise UnauthorizedError(
            f"This launch is too old, or began elsewhere. {RETRY_HINT}"
        ) from error
    if state["browser"] != hash_secret(browser_cookie):
        raise UnauthorizedError(
            "This launch did not begin in this browser, or its cookie was blocked. Open the link "
            "in your course again, in a new window."
        )
    platform = db.get(Platform, state["platform"])
    if platform is None:
        raise UnauthorizedError("This platform is no longer registered.")
    if response.error or not response.id_token:
        raise _report_platform_error(platform, response)
    launch = tokens.verify_launch_token(
        response.id_token, platform.keyset_url, platform.issuer, platform.client_id
    )
    if platform.deployments:
        _check_deployment(platform, launch)
    if launch.nonce != state["nonce"]:
        raise UnauthorizedError(f"The launch token belongs to another login. {RETRY_HINT}")
    db.execute(delete(UsedNonce).where(UsedNonce.expires_at < get_utc_now()))
    insert_nonce = db.build_insert(UsedNonce).values(
        nonce=launch.nonce, expires_at=get_utc_now() + 2 * LOGIN_LIFETIME
    )
    if db.scalar(insert_nonce.on_conflict_do_nothing().returning(UsedNonce.nonce)) is None:
        raise UnauthorizedError(f"This launch has been used already. {RETRY_HINT}")
    db.commit()  # the nonce stays used even if the request fails later
    return platform, launch


def record_first_deployment(db: DatabaseSession, platform: Platform, launch: LaunchClaims) -> None:
    """Store the launch's deployment if the platform has none. Call it once the course is known."""
    if platform.deployments:
        return
    is_pending = (Platform.name == platform.name) & (cast(Platform.deployments, Text) == "[]")
    statement = update(Platform).where(is_pending).values(deployments=[launch.deployment])
    if db.scalar(statement.returning(Platform.name)):
        actor = Principal("", "lti", platform.name, "integration", None, None, None, None)
        audit.record_action(db, actor, "platform.deploy", platform.dataset, subject=platform.name)
    db.commit()
    db.refresh(platform)
    _check_deployment(platform, launch)  # a concurrent launch may have stored another


def _check_deployment(platform: Platform, launch: LaunchClaims) -> None:
    if launch.deployment not in platform.deployments:
        raise UnauthorizedError(
            f"Deployment {launch.deployment!r} is not registered. An administrator can add it with "
            f"`tellwhy lti update {platform.name} --deployment`."
        )


def _load_state_key(db: DatabaseSession) -> jwt.Key:
    return jwt.Key.load(get_shared_secret(db, "lti state"), "HS256")


def _report_platform_error(
    platform: Platform, response: AuthenticationResponse
) -> UnauthorizedError:
    code = response.error[:MAX_ERROR_LENGTH] or "no id_token"
    description = response.error_description[:MAX_ERROR_LENGTH]
    fields = {"platform": platform.name, "error": code, "description": description}
    log.warning("LTI platform rejected a launch", extra=fields)
    cause = f"{code}: {description}" if description else code
    next_step = _SIGN_IN_HINT if code in _SESSION_ERRORS else _REGISTRATION_HINT
    return UnauthorizedError(f"The learning platform rejected this launch ({cause}). {next_step}")


def _find_platform(db: DatabaseSession, login: LoginRequest) -> Platform:
    matches = [
        platform
        for platform in db.scalars(select(Platform).where(Platform.issuer == login.iss))
        if login.client_id in (None, platform.client_id)
        and (not platform.deployments or login.lti_deployment_id in (None, *platform.deployments))
    ]
    if len(matches) != 1:
        raise NotFoundError(
            f"No single registered platform matches `iss` {login.iss!r}, `client_id` "
            f"{login.client_id!r} and `lti_deployment_id` {login.lti_deployment_id!r}. An "
            "administrator can check them with `tellwhy lti list`."
        )
    return matches[0]
