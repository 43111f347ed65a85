"""Stored platform registrations, and the tool's keyset."""

import hashlib
from typing import Any

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from jwt.algorithms import RSAAlgorithm
from sqlalchemy.exc import IntegrityError

from tellwhy.access import audit
from tellwhy.access.principal import Principal
from tellwhy.access.secrets import get_shared_secret
from tellwhy.core.database.session import DatabaseSession
from tellwhy.core.errors import ConflictError
from tellwhy.integrations.lti import sites
from tellwhy.integrations.lti.schemas import PlatformUpdate, Registration
from tellwhy.integrations.orm import Platform


def register_platform(db: DatabaseSession, name: str, registration: Registration) -> Platform:
    values = registration.model_dump()
    values["connector"] = sites.select_connector(db, Platform(name=name, **values))
    statement = (
        db.build_insert(Platform)
        .values(name=name, **values)
        .on_conflict_do_update(index_elements=["name"], set_=values)
    )
    try:
        return db.scalars(statement.returning(Platform)).one()
    except IntegrityError as error:
        raise ConflictError(
            f"Another platform has `issuer` {registration.issuer!r} and `client_id` "
            f"{registration.client_id!r}. Update or delete that platform."
        ) from error


def update_platform(
    db: DatabaseSession, caller: Principal, platform: Platform, changes: PlatformUpdate
) -> Platform:
    for field, value in changes.model_dump(exclude_none=True).items():
        setattr(platform, field, value)
    if changes.connector is not None:
        sites.select_connector(db, platform)
    audit.record_action(db, caller, "platform.update", platform.dataset, subject=platform.name)
    return platform


def delete_platform(db: DatabaseSession, caller: Principal, platform: Platform) -> None:
    audit.record_action(db, caller, "platform.delete", platform.dataset, subject=platform.name)
    db.delete(platform)


def load_public_keys(db: DatabaseSession) -> dict[str, Any]:
    """Return a keyset. Platforms require one, although this tool signs no message to them."""

    def generate_key() -> str:
        key = rsa.generate_private_key(public_exponent=65537, key_size=2048).public_key()
        return key.public_bytes(
            serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
        ).decode()

    pem = get_shared_secret(db, "lti public key", generate_key)
    key = RSAAlgorithm.to_jwk(RSAAlgorithm(RSAAlgorithm.SHA256).prepare_key(pem), as_dict=True)
    kid = hashlib.sha256(pem.encode()).hexdigest()[:16]
    return {
        "keys": [
            {"kty": "RSA", "alg": "RS256", "use": "sig", "kid": kid, "n": key["n"], "e": key["e"]}
        ]
    }
