"""Matches a Caliper event's `group` to a course, and its `actor` to a student."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

from tellwhy.datasets.store.identity_resolution import IdentityIndex, build_alias
from tellwhy.integrations.caliper.envelopes import CaliperEvent, Entity

# A Canvas global id is the shard's number times this, plus the id on that shard.
_IDS_PER_SHARD = 10**13
_CANVAS_URN = re.compile(r"urn:instructure:canvas:(user|course):([0-9]{1,19})")
_CANVAS_COURSE_URL = re.compile(r"https?://[^/]+/courses/([0-9]+)")


class CourseMatcher:
    def __init__(self, course_by_address: Mapping[str, str]) -> None:
        self._course_by_address = course_by_address
        self._courses_by_canvas_id: dict[str, list[str]] = defaultdict(list)
        for address, course in course_by_address.items():
            if match := _CANVAS_COURSE_URL.fullmatch(address):
                self._courses_by_canvas_id[match[1]].append(course)

    def find_course(self, event: CaliperEvent) -> str:
        """Return a known course's id, or else the course's address. Empty without a `group`."""
        if event.group is None:
            return ""
        groups = list(_iter_organizations(event.group))
        addresses = [group.id for group in groups]
        addresses += [group.course_number for group in groups if group.course_number]
        default_address, candidates = event.group.id, []
        if canvas_id := _get_canvas_id(event.group, event.actor):
            if hostname := event.get_extension("hostname"):
                default_address = f"https://{hostname}/courses/{canvas_id}"
            # A Canvas site has several host names, and an event has the one that was requested.
            candidates = self._courses_by_canvas_id.get(canvas_id, [])
        for address in (*addresses, default_address):
            if address in self._course_by_address:
                return self._course_by_address[address]
        return candidates[0] if len(candidates) == 1 else default_address


def list_actor_identifiers(actor: Entity) -> list[str]:
    """Return the ids and aliases that `actor` may have. The first is stored if none is known."""
    iri_forms = [actor.id, build_alias("caliper", actor.id)]
    if canvas_id := _get_canvas_id(actor, actor):
        identifiers = [f"canvas:{canvas_id}", *iri_forms, actor.get_extension("user_sis_id")]
    elif external_id := actor.get_extension("bb:user.externalId"):
        identifiers = [external_id, *iri_forms]
    elif actor.id.lower().startswith("mailto:"):
        identifiers = [build_alias("email", actor.id), *iri_forms]
    else:
        identifiers = [*iri_forms, _build_account_alias(actor.id)]
    return [identifier for identifier in identifiers if identifier]


def select_identifier(
    identifiers: list[str], identities: IdentityIndex, erased: Collection[str]
) -> str:
    """Return the identifier to store: an exact match, or else an inexact one, or else the first.

    An erased student's identifier is a match, so that the inbox drops the event.
    """
    exact = (name for name in identifiers if name in erased or identities.find_exact(name))
    inexact = filter(identities.find_student, identifiers)
    return next(exact, None) or next(inexact, identifiers[0])


def _iter_organizations(group: Entity | None) -> Iterator[Entity]:
    while group:
        yield group
        group = group.sub_organization_of


def _get_canvas_id(entity: Entity, actor: Entity) -> str | None:
    """Return the id as the REST API has it: global only outside the root account's shard."""
    if not (match := _CANVAS_URN.fullmatch(entity.id)):
        return None
    shard, local_id = divmod(int(match[2]), _IDS_PER_SHARD)
    root_account_id = actor.get_extension("root_account_id")
    is_foreign = root_account_id.isdecimal() and int(root_account_id) // _IDS_PER_SHARD != shard
    return match[2] if is_foreign else str(local_id)


def _build_account_alias(iri: str) -> str:
    """Treat the last path segment of a URL as the name of an xAPI account."""
    match = re.fullmatch(r"(https?://.+)/([^/]+)/?", iri)
    return f"xapi:{match[1]}|{match[2]}" if match else ""
