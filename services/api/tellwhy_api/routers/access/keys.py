from fastapi import Request

from tellwhy.access import audit, keys, queries
from tellwhy.access.schemas import (
    AuditEntry,
    CurrentPrincipal,
    Key,
    KeyRequest,
    NewKey,
    SignInLink,
    Token,
    TokenRequest,
)
from tellwhy.core.errors import InvalidInputError
from tellwhy.predictions import permissions
from tellwhy_api.web.dependencies import (
    Admin,
    AnyRole,
    DatabaseSession,
    Integration,
    Staff,
    find_dataset,
)
from tellwhy_api.web.pagination import Listing, Page
from tellwhy_api.web.rendering import get_public_url
from tellwhy_api.web.routing import create_api_router

router = create_api_router("Access")


@router.post("/keys", operation_id="create_key", status_code=201)
def create_key(request: KeyRequest, caller: Admin, db: DatabaseSession) -> NewKey:
    """Create a key with a role and a scope."""
    if request.dataset:
        find_dataset(db, caller, request.dataset)
    key, secret = keys.create_key(db, request)
    audit.record_action(db, caller, "key.create", subject=key.id)
    return NewKey(key=secret, **dict(Key.model_validate(key)))


@router.get("/keys", operation_id="list_keys")
def list_keys(caller: Admin, db: DatabaseSession, listing: Listing) -> Page[Key]:
    """List keys, without their secrets."""
    return listing.paginate_query(db, queries.KEYS, Key)


@router.post("/keys/{id}/rotate", operation_id="rotate_key")
def rotate_key(id: str, caller: Admin, db: DatabaseSession) -> NewKey:
    """Replace a key's secret. The old secret, its tokens and its sessions are revoked at once."""
    key, secret = keys.rotate_key(db, id)
    audit.record_action(db, caller, "key.rotate", subject=key.id)
    return NewKey(key=secret, **dict(Key.model_validate(key)))


@router.delete("/keys/{id}", operation_id="revoke_key", status_code=204)
def revoke_key(id: str, caller: Admin, db: DatabaseSession) -> None:
    """Revoke a key at once, with its tokens and sessions."""
    keys.revoke_key(db, id)
    audit.record_action(db, caller, "key.revoke", subject=id)


@router.post("/tokens", operation_id="buy_token", status_code=201)
def issue_token(
    request: TokenRequest, http: Request, caller: Integration, db: DatabaseSession
) -> Token:
    """Issue a short-lived token for one student or advisor, for use in their browser.

    `student` may be an alias, such as `moodle:17` or an email address.
    """
    name = request.dataset or caller.dataset
    if name is None:
        raise InvalidInputError("`dataset` is required with an admin key.")
    find_dataset(db, caller, name)
    if request.student:
        request.student = permissions.resolve_student_id(db, name, request.student, caller.courses)
    token, secret = keys.issue_token(db, caller, name, request)
    link = token.student and f"{get_public_url(http)}/outlook#{secret}"
    assert token.expires_at is not None
    return Token(token=secret, expires_at=token.expires_at, student=token.student, link=link)


@router.post("/sign-in-links", operation_id="create_sign_in_link", status_code=201)
def create_sign_in_link(request: Request, caller: Staff, db: DatabaseSession) -> SignInLink:
    """Create a single-use sign-in link with the caller's role and scope."""
    link, secret = keys.issue_sign_in_link(db, caller)
    # A fragment is not logged, and a mail scanner that fetches the link does not consume it.
    url = f"{get_public_url(request)}/sign-in#{secret}"
    return SignInLink.model_validate({"link": url, "expires_at": link.expires_at})


@router.get("/me", operation_id="get_me")
async def get_current_principal(caller: AnyRole) -> CurrentPrincipal:
    """Get the caller's role and scope."""
    return CurrentPrincipal.model_validate(caller)


@router.get("/audit-log", operation_id="list_audit_log")
def list_audit_log(caller: Admin, db: DatabaseSession, listing: Listing) -> Page[AuditEntry]:
    """List accesses to student data, changes to keys and erasures, newest first."""
    return listing.paginate_query(db, queries.AUDIT_LOG, AuditEntry)
