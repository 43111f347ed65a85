"""Binds a platform to the connector of its site, and translates its launches' ids."""

import re
from dataclasses import dataclass

import httpx
from sqlalchemy import select

from tellwhy.core.database.session import DatabaseSession
from tellwhy.core.errors import ConflictError, InvalidInputError, UnavailableError
from tellwhy.core.settings import Settings
from tellwhy.integrations.connectors.orm import Connector
from tellwhy.integrations.orm import Platform

PRODUCTS = ("moodle", "canvas")  # each is a `product_family_code` and a connector's `kind`
TIMEOUT_SECONDS = 10
_OPAQUE_ID = re.compile(r"[A-Za-z0-9_-]+")


@dataclass(frozen=True)
class Site:
    connector: Connector
    settings: Settings

    def find_course(self, context_id: str) -> str | None:
        course_id = self._translate_id("courses/lti_context_id", context_id)
        course = self.connector.state.get("courses", {}).get(course_id)
        return course["course"] if course else None

    def find_account(self, subject: str) -> str | None:
        """Return the alias of the user `subject`, such as `moodle:17`."""
        user_id = self._translate_id("users/lti_1_3_id", subject)
        return user_id and f"{self.connector.kind}:{user_id}"

    def _translate_id(self, canvas_path: str, lti_id: str) -> str | None:
        """Return the id that the connector syncs. Moodle's are the same; Canvas's are opaque.

        `$Canvas.user.id` is no substitute: a link's custom parameters override the tool's.
        """
        if self.connector.kind != "canvas":
            return lti_id
        return self._fetch_id(f"{canvas_path}:{lti_id}") if _OPAQUE_ID.fullmatch(lti_id) else None

    def _fetch_id(self, path: str) -> str | None:
        from tellwhy.integrations.connectors.credentials import load_source_settings

        source = load_source_settings(self.settings, self.connector)
        url = httpx.URL(source.url).join(f"/api/v1/{path}")
        headers = {"Authorization": f"Bearer {source.token}"}
        try:
            # A proxy would see the token of a plain HTTP request.
            response = httpx.get(
                url, headers=headers, timeout=TIMEOUT_SECONDS, trust_env=url.scheme == "https"
            )
            return (
                None
                if response.status_code == 404
                else str(response.raise_for_status().json()["id"])
            )
        except httpx.HTTPStatusError as error:
            cause = f"HTTP {error.response.status_code}"
        except (httpx.HTTPError, ValueError, KeyError, TypeError) as error:
            cause = type(error).__name__
        raise UnavailableError(
            f"Canvas's API did not identify this launch ({cause}). Try again. If this repeats, an "
            f"administrator can check that the token of connector {self.connector.name!r} may "
            "read courses and users."
        )


def open_site(db: DatabaseSession, platform: Platform) -> Site | None:
    if platform.connector is None:
        return None
    connector = db.get(Connector, (platform.dataset, platform.connector))
    return Site(connector, db.settings) if connector else None


def get_connector(db: DatabaseSession, dataset: str, name: str) -> Connector:
    if (connector := db.get(Connector, (dataset, name))) is None:
        raise InvalidInputError(f"Dataset {dataset!r} has no `connector` {name!r}.")
    return connector


def list_foreign_connectors(db: DatabaseSession, platform: Platform) -> list[Connector]:
    """Return the dataset's connectors that are bound to a platform with another issuer."""
    bound_names = select(Platform.connector).where(
        Platform.dataset == platform.dataset,
        Platform.issuer != platform.issuer,
        Platform.name != platform.name,
    )
    conditions = Connector.dataset == platform.dataset, Connector.name.in_(bound_names)
    return list(db.scalars(select(Connector).where(*conditions)))


def select_connector(
    db: DatabaseSession, platform: Platform, product: str | None = None
) -> str | None:
    """Return `platform.connector` after validation, or the default connector if it is None.

    A connector belongs to one issuer, since two sites use the same course and user ids.
    """
    foreign_connectors = list_foreign_connectors(db, platform)
    if platform.connector is not None:
        connector = get_connector(db, platform.dataset, platform.connector)
        if connector in foreign_connectors:
            raise ConflictError(
                f"`connector` {connector.name!r} belongs to a platform whose issuer is not "
                f"{platform.issuer!r}. Use a separate dataset for each site."
            )
        if product not in (None, connector.kind):
            raise ConflictError(
                f"`connector` {connector.name!r} reads {connector.kind}, but this platform's "
                f"`product_family_code` is {product!r}."
            )
        return connector.name
    if platform.courses:
        return None
    candidates = [
        connector.name
        for connector in db.scalars(select(Connector).where(Connector.dataset == platform.dataset))
        if product in (None, connector.kind) and connector not in foreign_connectors
    ]
    if len(candidates) > 1:
        raise InvalidInputError(f"Set `connector` to one of: {', '.join(sorted(candidates))}.")
    return candidates[0] if candidates else None
