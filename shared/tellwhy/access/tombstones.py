"""Tombstones: keyed hashes that identify an erased student's ids without storing them."""

import hmac
from collections.abc import Callable, Iterable

from sqlalchemy import select

from tellwhy.access.orm import Tombstone
from tellwhy.access.secrets import get_shared_secret
from tellwhy.core.database.session import DatabaseSession

# Starts the hashed text of a case-sensitive tombstone. Case-folded text has no capital letters.
_EXACT_PREFIX = "EXACT:"


def _compute_digest(key: str, text: str) -> str:
    return hmac.digest(key.encode(), text.encode(), "sha256").hex()


def create_tombstones(db: DatabaseSession, dataset: str, identifiers: Iterable[str]) -> None:
    key = get_shared_secret(db, "tombstones")
    rows = [
        {"dataset": dataset, "digest": _compute_digest(key, _EXACT_PREFIX + identifier)}
        for identifier in identifiers
    ]
    db.execute(db.build_insert(Tombstone).on_conflict_do_nothing(), rows)


def find_erased_ids(
    db: DatabaseSession,
    dataset: str,
    identifiers: Iterable[str | None],
    is_current: Callable[[str], bool] = lambda _: False,
) -> set[str]:
    """Return the `identifiers` that belong to an erased student.

    Stored data may also hold digests of case-folded identifiers. Those match any letter case,
    except an identifier for which `is_current` is true.
    """
    digests = set(db.scalars(select(Tombstone.digest).where(Tombstone.dataset == dataset)))
    if not digests:
        return set()
    key = get_shared_secret(db, "tombstones")
    return {
        identifier
        for identifier in filter(None, identifiers)
        if _compute_digest(key, _EXACT_PREFIX + identifier) in digests
        or (
            _compute_digest(key, identifier.strip().casefold()) in digests
            and not is_current(identifier)
        )
    }
