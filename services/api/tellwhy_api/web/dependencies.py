"""FastAPI dependencies: the authorised principal, the transaction and a dataset in scope."""

import asyncio
from collections.abc import AsyncIterator, Callable
from typing import Annotated, Any

from fastapi import Depends, Request
from fastapi.openapi.models import HTTPBearer
from fastapi.security.base import SecurityBase

from tellwhy.access.principal import Principal, Role, build_not_found_error
from tellwhy.core.context import AppContext
from tellwhy.core.database import session
from tellwhy.core.database.async_access import AsyncDatabase
from tellwhy.core.errors import ForbiddenError, UnauthorizedError
from tellwhy.datasets.orm import Dataset


class RoleGuard(SecurityBase):
    """Authorises `roles` and admin. The OpenAPI document lists them as `x-roles`."""

    scheme_name = "key"
    model = HTTPBearer(description="A key, or a token issued with a key")

    def __init__(self, *roles: Role) -> None:
        self.roles = ("admin", *roles)

    async def __call__(self, request: Request) -> Principal:
        return self.authorize(request)

    def authorize(self, request: Request) -> Principal:
        caller: Principal | None = request.scope["caller"]
        if caller is None:
            request.scope["needs_sign_in"] = True
            raise UnauthorizedError(
                "The key is missing, invalid, expired or revoked. Send `Authorization: Bearer KEY`."
            )
        if caller.role not in self.roles:
            raise ForbiddenError(
                f"The role {caller.role} may not do this. It requires {' or '.join(self.roles)}."
            )
        return caller


Admin = Annotated[Principal, Depends(RoleGuard())]
Researcher = Annotated[Principal, Depends(RoleGuard("researcher"))]
Integration = Annotated[Principal, Depends(RoleGuard("integration"))]
Staff = Annotated[Principal, Depends(RoleGuard("researcher", "integration", "advisor"))]
AnyRole = Annotated[
    Principal, Depends(RoleGuard("researcher", "integration", "advisor", "student"))
]


def get_app_context(request: Request) -> AppContext:
    return request.app.state.context


def get_async_database(request: Request) -> AsyncDatabase:
    return request.app.state.async_db


async def _begin_transaction(request: Request) -> AsyncIterator[session.DatabaseSession]:
    db = session.DatabaseSession(get_app_context(request))
    caller = request.scope["caller"]
    db.info["caller"] = caller and caller.key_id
    try:
        yield db
        # Not in the routes' thread pool, which may be full of requests waiting for this lock.
        await asyncio.to_thread(db.commit)
    finally:
        if db.in_transaction():
            await asyncio.to_thread(db.close)


# With any other scope the response would be sent before a commit that can still fail.
DatabaseSession = Annotated[session.DatabaseSession, Depends(_begin_transaction, scope="function")]


def find_dataset(db: session.DatabaseSession, caller: Principal, name: str) -> Dataset:
    dataset = db.get(Dataset, name) if caller.can_access(name) else None
    if dataset is None:
        raise build_not_found_error(f"dataset {name!r}")
    return dataset


def _find_research_dataset(dataset: str, caller: Researcher, db: DatabaseSession) -> Dataset:
    return find_dataset(db, caller, dataset)


ResearchDataset = Annotated[Dataset, Depends(_find_research_dataset)]


def prioritize_route[Endpoint: Callable[..., Any]](endpoint: Endpoint) -> Endpoint:
    """Mark `endpoint` to be matched before all others, since routing is a linear search."""
    endpoint.has_priority = True  # type: ignore[attr-defined]
    return endpoint
