"""Secrets that are generated on first use, shared by all processes and included in backups."""

from collections.abc import Callable
from secrets import token_urlsafe

from tellwhy.access.orm import Secret
from tellwhy.core.database.session import DatabaseSession


def get_shared_secret(
    db: DatabaseSession, name: str, generate: Callable[[], str] = token_urlsafe
) -> str:
    if db.get(Secret, name) is None:
        insert = db.build_insert(Secret).values(name=name, value=generate())
        db.execute(insert.on_conflict_do_nothing())
    return db.get_one(Secret, name).value
