"""Routes that register LTI platforms."""

from fastapi import Request

from tellwhy.access import audit
from tellwhy.core.schemas import Name
from tellwhy.integrations import queries
from tellwhy.integrations.lti.schemas import (
    NewRegistrationLink,
    PlatformResponse,
    PlatformUpdate,
    Registration,
    RegistrationLinkRequest,
    RegistrationLinkResponse,
)
from tellwhy_api.web.dependencies import Admin, DatabaseSession, find_dataset
from tellwhy_api.web.pagination import Listing, Page
from tellwhy_api.web.rendering import get_public_url
from tellwhy_api.web.routing import create_api_router

router = create_api_router("LTI")


@router.put("/lti/platforms/{platform}", operation_id="register_platform")
def register_platform(
    platform: Name, request: Registration, caller: Admin, db: DatabaseSession
) -> PlatformResponse:
    """Let a learning platform launch tellwhy, or replace its registration.

    Give the platform `/lti/login`, `/lti/launch` and `/lti/keys` as the tool's URLs.
    """
    from tellwhy.integrations.lti import platforms

    find_dataset(db, caller, request.dataset)
    audit.record_action(db, caller, "platform.register", request.dataset, subject=platform)
    return PlatformResponse.model_validate(platforms.register_platform(db, platform, request))


@router.get("/lti/platforms", operation_id="list_platforms")
def list_platforms(caller: Admin, db: DatabaseSession, listing: Listing) -> Page[PlatformResponse]:
    """List the registered platforms."""
    return listing.paginate_query(db, queries.select_platforms(), PlatformResponse)


@router.get("/lti/platforms/{platform}", operation_id="get_platform")
def get_platform(platform: str, caller: Admin, db: DatabaseSession) -> PlatformResponse:
    """Return a platform's registration."""
    return PlatformResponse.model_validate(queries.get_platform(db, platform))


@router.patch("/lti/platforms/{platform}", operation_id="update_platform")
def update_platform(
    platform: str, changes: PlatformUpdate, caller: Admin, db: DatabaseSession
) -> PlatformResponse:
    """Change some of a platform's options."""
    from tellwhy.integrations.lti import platforms

    updated = platforms.update_platform(db, caller, queries.get_platform(db, platform), changes)
    return PlatformResponse.model_validate(updated)


@router.delete("/lti/platforms/{platform}", operation_id="delete_platform", status_code=204)
def delete_platform(platform: str, caller: Admin, db: DatabaseSession) -> None:
    """Delete a platform's registration, so that its launches are rejected."""
    from tellwhy.integrations.lti import platforms

    platforms.delete_platform(db, caller, queries.get_platform(db, platform))


@router.post("/lti/registration-links", operation_id="create_registration_link", status_code=201)
def create_registration_link(
    options: RegistrationLinkRequest, request: Request, caller: Admin, db: DatabaseSession
) -> NewRegistrationLink:
    """Create a single-use URL for LTI Dynamic Registration."""
    from tellwhy.integrations.lti import registration_links

    find_dataset(db, caller, options.dataset)
    return registration_links.create_link(db, caller, options, get_public_url(request))


@router.get("/lti/registration-links", operation_id="list_registration_links")
def list_registration_links(
    caller: Admin, db: DatabaseSession, listing: Listing
) -> Page[RegistrationLinkResponse]:
    """List the registration links that can still be used."""
    from tellwhy.integrations.lti import registration_links

    links = registration_links.select_usable_links()
    return listing.paginate_query(db, links, RegistrationLinkResponse)


@router.delete(
    "/lti/registration-links/{id}", operation_id="delete_registration_link", status_code=204
)
def delete_registration_link(id: str, caller: Admin, db: DatabaseSession) -> None:
    """Revoke a registration link."""
    from tellwhy.integrations.lti import registration_links

    registration_links.delete_link(db, caller, id)
