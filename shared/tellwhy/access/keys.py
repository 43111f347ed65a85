"""Issues, authenticates and revokes credentials: keys, tokens, sign-in links and sessions."""

import hashlib
import secrets
from collections.abc import Collection
from datetime import timedelta
from typing import Any

import orjson
from sqlalchemy import Text, bindparam, cast, delete, select, update

from tellwhy.access.orm import KeyRow
from tellwhy.access.principal import Principal, build_not_found_error
from tellwhy.access.schemas import KeyRequest, TokenRequest
from tellwhy.core.clock import get_utc_now
from tellwhy.core.database.async_access import AsyncDatabase, PreparedQuery
from tellwhy.core.database.session import DatabaseSession
from tellwhy.core.errors import ConflictError, ForbiddenError, UnauthorizedError

FIRST_ADMIN_ID = "admin"
LINK_LIFETIME = timedelta(minutes=15)
SESSION_LIFETIME = timedelta(hours=12)
_SCOPE_FIELDS = ("name", "role", "dataset", "courses", "advisor", "student", "identity")


def hash_secret(secret: str) -> str:
    """Return the SHA-256 of `secret`. Secrets are long and random, so no slow hash is needed."""
    return hashlib.sha256(secret.encode()).hexdigest()


def generate_secret() -> str:
    return f"tw_{secrets.token_urlsafe(32)}"


def issue_credential(
    db: DatabaseSession, kind: str, lifetime: timedelta | None = None, **scope: Any
) -> tuple[KeyRow, str]:
    """Insert a credential, and return it with its secret, which is not stored."""
    secret = generate_secret()
    expires_at = lifetime and get_utc_now() + lifetime
    key = KeyRow(digest=hash_secret(secret), kind=kind, expires_at=expires_at, **scope)
    db.add(key)
    db.flush()
    return key, secret


def create_key(db: DatabaseSession, request: KeyRequest) -> tuple[KeyRow, str]:
    key, secret = issue_credential(db, "key", **request.model_dump())
    if key.role == "advisor" and key.advisor is None:
        key.identity = f"{key.name} ({key.id})"
    return key, secret


def revoke_outlooks(db: DatabaseSession, dataset: str, except_courses: Collection[str]) -> None:
    """Permanently limit the predictions that existing student tokens read to `except_courses`."""
    tokens = (KeyRow.dataset == dataset) & (KeyRow.role == "student")
    encoded = cast(KeyRow.outlook_courses, Text)
    for limit in db.scalars(select(encoded).where(tokens).distinct()).all():
        courses = set(except_courses).intersection(orjson.loads(limit) if limit else except_courses)
        same_limit = update(KeyRow).where(tokens, encoded.is_not_distinct_from(limit))
        db.connection().execute(same_limit.values(outlook_courses=sorted(courses)))


def issue_token(
    db: DatabaseSession, issuer: Principal, dataset: str, request: TokenRequest
) -> tuple[KeyRow, str]:
    for course in request.courses or ():
        issuer.check_access(f"course {course!r}", dataset, course)
    return issue_credential(
        db,
        "token",
        timedelta(seconds=request.seconds),
        name=request.advisor or "student",
        role="advisor" if request.advisor else "student",
        dataset=dataset,
        courses=request.courses or issuer.courses,
        advisor=request.advisor,
        student=request.student,
        parent=issuer.key_id,
    )


def issue_sign_in_link(db: DatabaseSession, caller: Principal) -> tuple[KeyRow, str]:
    if caller.kind == "session":
        raise ForbiddenError("A browser session cannot create sign-in links. Use a key.")
    return _derive_credential(db, db.get_one(KeyRow, caller.key_id), "link", LINK_LIFETIME)


def _derive_credential(
    db: DatabaseSession, key: KeyRow, kind: str, lifetime: timedelta
) -> tuple[KeyRow, str]:
    """Issue a sign-in link or a session that has the scope of `key`."""
    scope = {field: getattr(key, field) for field in _SCOPE_FIELDS}
    if key.kind != "link" and key.expires_at:
        lifetime = min(lifetime, key.expires_at - get_utc_now())
    parent = key.parent if key.kind == "link" else key.id
    return issue_credential(db, kind, lifetime, parent=parent, **scope)


def sign_in(db: DatabaseSession, secret: str) -> str:
    """Exchange the `secret` of a key or a single-use link for the secret of a new session."""
    is_unexpired = KeyRow.expires_at.is_(None) | (KeyRow.expires_at > get_utc_now())
    key = db.scalar(select(KeyRow).where(KeyRow.digest == hash_secret(secret), is_unexpired))
    if key and key.kind == "link":
        key = db.scalar(delete(KeyRow).where(KeyRow.id == key.id).returning(KeyRow))
    if key is None or key.role == "student" or key.kind == "session":
        raise UnauthorizedError(
            "The key or link is invalid. A link works once: `tellwhy link` prints a new one."
        )
    return _derive_credential(db, key, "session", SESSION_LIFETIME)[1]


def sign_out(db: DatabaseSession, caller: Principal) -> None:
    db.execute(delete(KeyRow).where(KeyRow.id == caller.key_id, KeyRow.kind == "session"))


def _find_replaceable_key(db: DatabaseSession, key_id: str) -> KeyRow:
    """Return the key `key_id`, unless it is the first admin key, which the settings define."""
    key = db.get(KeyRow, key_id)
    if key is None or key.kind != "key":
        raise build_not_found_error(f"key {key_id!r}")
    if key.id == FIRST_ADMIN_ID:
        raise ConflictError(
            "The first admin key is set at start-up. To replace it, change TELLWHY_ADMIN_KEY or "
            "delete `admin.key` from the data directory, and restart."
        )
    return key


def rotate_key(db: DatabaseSession, key_id: str) -> tuple[KeyRow, str]:
    """Replace the key's secret, delete its derived credentials, and return the new secret."""
    key, secret = _find_replaceable_key(db, key_id), generate_secret()
    key.digest = hash_secret(secret)
    db.execute(delete(KeyRow).where(KeyRow.parent == key_id))
    return key, secret


def revoke_key(db: DatabaseSession, key_id: str) -> None:
    db.delete(_find_replaceable_key(db, key_id))


def install_admin_key(db: DatabaseSession, secret: str) -> None:
    digest = hash_secret(secret)
    db.execute(delete(KeyRow).where(KeyRow.id == FIRST_ADMIN_ID, KeyRow.digest != digest))
    admin = {"id": FIRST_ADMIN_ID, "kind": "key", "name": "admin", "role": "admin"}
    db.execute(db.build_insert(KeyRow).values(digest=digest, **admin).on_conflict_do_nothing())


def delete_expired_credentials(db: DatabaseSession) -> None:
    db.execute(delete(KeyRow).where(KeyRow.expires_at < get_utc_now()))


_BY_DIGEST = PreparedQuery(
    select(
        *(KeyRow.id, KeyRow.kind, KeyRow.name, KeyRow.role, KeyRow.dataset),
        *(cast(KeyRow.courses, Text), KeyRow.advisor, KeyRow.student, KeyRow.identity),
        *(cast(KeyRow.outlook_courses, Text), cast(KeyRow.expires_at, Text)),
    ).where(KeyRow.digest == bindparam("digest"), KeyRow.kind != "link")
)


async def authenticate_secret(async_db: AsyncDatabase, secret: str) -> Principal | None:
    """Return the principal of `secret`. Uncached, so revocation is immediate in every process."""
    row = await async_db.fetch_first(_BY_DIGEST, digest=hash_secret(secret))
    if row is None:
        return None
    key, kind, name, role, dataset, courses, advisor, student, identity, outlook, expires_at = row
    if expires_at and expires_at <= f"{get_utc_now():%Y-%m-%d %H:%M:%S.%f}":
        return None
    courses, outlook = courses and orjson.loads(courses), outlook and orjson.loads(outlook)
    return Principal(key, kind, name, role, dataset, courses, advisor, student, identity, outlook)
