"""Single-use links that authorise a platform's dynamic registration."""

import itertools
from datetime import timedelta

from sqlalchemy import ColumnElement, Select, delete, select, update
from sqlalchemy.exc import IntegrityError

from tellwhy.access import audit
from tellwhy.access.keys import generate_secret, hash_secret
from tellwhy.access.principal import Principal, build_not_found_error
from tellwhy.core.clock import get_utc_now
from tellwhy.core.database.session import DatabaseSession
from tellwhy.core.errors import ConflictError, NotFoundError
from tellwhy.integrations.lti import dynamic_registration, sites
from tellwhy.integrations.lti.schemas import (
    InitiationRequest,
    NewRegistrationLink,
    RegistrationLinkRequest,
    RegistrationLinkResponse,
    is_secure_url,
)
from tellwhy.integrations.orm import Platform, RegistrationLink

_UNUSABLE_LINK = (
    "This registration URL is unknown, expired or already used. tellwhy's administrator can "
    "create another with `tellwhy lti register DATASET`."
)


def create_link(
    db: DatabaseSession, caller: Principal, options: RegistrationLinkRequest, tool_url: str
) -> NewRegistrationLink:
    if not is_secure_url(tool_url):
        raise ConflictError(
            f"LTI needs HTTPS, but this server's URL is {tool_url}. Set TELLWHY_PUBLIC_URL to its "
            "https:// URL."
        )
    if options.connector is not None:
        sites.get_connector(db, options.dataset, options.connector)
    db.execute(delete(RegistrationLink).where(RegistrationLink.expires_at <= get_utc_now()))
    secret = generate_secret()
    link = RegistrationLink(
        digest=hash_secret(secret),
        key_id=caller.key_id,
        created_by=caller.actor,
        expires_at=get_utc_now() + timedelta(hours=options.hours),
        **options.model_dump(exclude={"hours"}),
    )
    db.add(link)
    db.flush()
    audit.record_action(db, caller, "registration_link.create", link.dataset, subject=link.id)
    fields = RegistrationLinkResponse.model_validate(link).model_dump()
    return NewRegistrationLink(url=f"{tool_url}/lti/register/{secret}", **fields)


def _build_usable_filter() -> ColumnElement[bool]:
    return RegistrationLink.used_at.is_(None) & (RegistrationLink.expires_at > get_utc_now())


def select_usable_links() -> Select[RegistrationLink]:
    order = RegistrationLink.created_at, RegistrationLink.id
    return select(RegistrationLink).where(_build_usable_filter()).order_by(*order)


def get_usable_link(db: DatabaseSession, secret: str) -> RegistrationLink:
    link = db.scalar(select_usable_links().where(RegistrationLink.digest == hash_secret(secret)))
    if link is None:
        raise NotFoundError(_UNUSABLE_LINK)
    return link


def delete_link(db: DatabaseSession, caller: Principal, link_id: str) -> None:
    if (link := db.get(RegistrationLink, link_id)) is None:
        raise build_not_found_error(f"registration link {link_id!r}")
    audit.record_action(db, caller, "registration_link.delete", link.dataset, subject=link.id)
    db.delete(link)


def consume_link(
    db: DatabaseSession, link: RegistrationLink, initiation: InitiationRequest, tool_url: str
) -> Platform:
    """Register with the platform, and store it. After a failure, `link` is usable again."""
    update_link = update(RegistrationLink).where(RegistrationLink.id == link.id)
    acquire = update_link.where(_build_usable_filter()).values(used_at=get_utc_now())
    if db.scalar(acquire.returning(RegistrationLink.id)) is None:
        raise NotFoundError(_UNUSABLE_LINK)
    db.commit()  # no write lock is held during the requests to the platform
    try:
        return _register_platform(db, link, initiation, tool_url)
    except Exception:
        db.rollback()
        db.execute(update_link.values(used_at=None))
        db.commit()
        raise


def _register_platform(
    db: DatabaseSession, link: RegistrationLink, initiation: InitiationRequest, tool_url: str
) -> Platform:
    configuration = dynamic_registration.fetch_configuration(initiation)
    product = configuration.product.product_family_code
    platform = Platform(
        name=_generate_name(db, product if product in sites.PRODUCTS else "platform"),
        dataset=link.dataset,
        issuer=configuration.issuer,
        authorization_url=configuration.authorization_endpoint,
        keyset_url=configuration.jwks_uri,
        courses={},
        connector=link.connector,
        identify_by=link.identify_by,
        whole_course_access=link.whole_course_access,
    )
    platform.connector = sites.select_connector(db, platform, product)
    client = dynamic_registration.register_client(
        configuration, initiation.registration_token, tool_url, link.identify_by
    )
    platform.client_id, platform.deployments = client.client_id, client.list_deployments()
    db.add(platform)
    try:
        db.flush()
    except IntegrityError as error:
        raise ConflictError(
            f"A platform with `issuer` {configuration.issuer!r} and `client_id` "
            f"{client.client_id!r} is registered already. See `tellwhy lti list`."
        ) from error
    creator = Principal(link.key_id, "key", link.created_by, "admin", None, None, None, None)
    audit.record_action(db, creator, "platform.register", link.dataset, subject=platform.name)
    db.commit()
    return platform


def _generate_name(db: DatabaseSession, prefix: str) -> str:
    names = itertools.chain([prefix], (f"{prefix}-{number}" for number in itertools.count(2)))
    return next(name for name in names if db.get(Platform, name) is None)
