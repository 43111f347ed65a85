"""Decides which stored identifiers are one student's, for export, erasure and tombstones."""

from collections.abc import Collection

import polars as pl

from tellwhy.access import tombstones
from tellwhy.core.database.session import DatabaseSession
from tellwhy.datasets.name_matching import NAME_ONLY_PREFIX, match_names
from tellwhy.datasets.store.course_catalog import CourseCatalog
from tellwhy.datasets.store.identity_resolution import (
    IDENTITY_TABLES,
    IdentityIndex,
    build_email_alias,
    extract_digits,
    get_account,
    get_display_id,
    list_variants,
)


def find_erased(
    db: DatabaseSession, catalog: CourseCatalog, identifiers: Collection[str]
) -> set[str]:
    """Return the `identifiers` that refer to an erased student.

    The most exact variant that is either erased or in use decides, so that a tombstone never
    matches another student's id or alias.
    """
    dataset = catalog.pin.dataset

    def is_current(variant: str) -> bool:
        return variant in catalog.identities.students or variant in catalog.identities.aliases

    variants = (variant for person in identifiers for variant in list_variants(person))
    erased = tombstones.find_erased_ids(db, dataset, variants, is_current)
    if not erased:
        return set()
    # An erased id may have the form of an alias that a remaining student has.
    aliases = catalog.identities.aliases
    owners = {key: aliases[key] for key in aliases.keys() & erased}
    erased_owners = tombstones.find_erased_ids(db, dataset, owners.values(), is_current)
    aliases_in_use = {key for key, owner in owners.items() if owner not in erased_owners}

    def is_erased(person: str) -> bool:
        candidates = (s for s in list_variants(person) if s in erased or is_current(s))
        variant = next(candidates, None)
        return variant in erased and (variant == person or variant not in aliases_in_use)

    return set(filter(is_erased, identifiers))


def resolve_student(db: DatabaseSession, catalog: CourseCatalog, identifier: str) -> str:
    """Return the id that `identifier` exactly refers to, or else `identifier` itself.

    An erased student's identifier never passes to another student.
    """
    student = catalog.identities.find_exact(identifier) or identifier
    erased = find_erased(db, catalog, {identifier, student})
    return identifier if erased == {identifier} else student


def find_identifiers(catalog: CourseCatalog, student: str) -> set[str]:
    """Return every value that a `student` column may hold for this id, and for no other student."""
    identities, names = catalog.identities, catalog.read_student_names()
    email_alias = build_email_alias(student)
    is_unknown_email = "@" in student and identities.find_student(student) is None

    def is_match(course: str, person: str) -> bool:
        if owner := identities.find_student(person):
            # A number that only resembles theirs must also be in one of their courses.
            is_exact = any(v == student or v in identities.aliases for v in list_variants(person))
            is_guess = not is_exact and extract_digits(get_account(person))
            return owner == student and not (is_guess and not catalog.find_owner(course, person))
        if person.startswith(NAME_ONLY_PREFIX) and person != student:
            name = get_display_id(person)
            if name == student or person in identities.ambiguous:
                matches, _ = match_names({person: name}, {student: student} | names)
                return student in (matches.get(person), catalog.find_owner(course, person))
        return person == student or (is_unknown_email and email_alias in list_variants(person))

    logged = _read_logged(catalog).select("course", "student").rows()
    catalog.load_rosters(sorted({course for course, _ in logged}))
    unlogged = identities.list_identifiers(student) | ({email_alias} if is_unknown_email else set())
    unlogged -= {person for _, person in logged}
    return unlogged | {person for course, person in logged if is_match(course, person)}


def find_ambiguous(catalog: CourseCatalog, student: str, identifiers: Collection[str]) -> set[str]:
    """Return the logged identifiers that would pass to another student once `student` is erased."""
    is_other = ~pl.col("student").is_in(list(identifiers))
    tables = (catalog.table_store.scan(name).filter(is_other) for name in IDENTITY_TABLES)
    before, after = catalog.identities, IdentityIndex(*tables)
    roster = {student: catalog.read_student_names().get(student, student)}

    def is_ambiguous(person: str, name: str | None) -> bool:
        if after.find_student(person) not in (None, owner := before.find_student(person)):
            return True
        return bool(name and not owner and match_names({person: name}, roster)[0])

    logged = _read_logged(catalog).filter(is_other).select("student", "name").unique().rows()
    return {person for person, name in logged if is_ambiguous(person, name)} - before.ambiguous


def _read_logged(catalog: CourseCatalog) -> pl.DataFrame:
    """Return `course`, `student` and `name` of the rows that are resolved on reading."""
    events = catalog.count_logged_events({*catalog.course_rows, *catalog.live.events})
    frames = [events.select("course", "student", "name")]
    for table in ("submissions", "extensions", "groups"):
        frames.append(
            catalog.table_store.scan(table).select("course", "student").unique().collect()
        )
    return pl.concat(frames, how="diagonal")
