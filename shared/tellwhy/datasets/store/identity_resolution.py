"""Resolves logged identifiers to student ids.

An identifier is a student id or an alias of the form `kind:value`. Rows are stored as logged and
resolved on reading, so an alias that arrives late or is corrected applies to earlier rows.
"""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any

import polars as pl

from tellwhy.datasets.name_matching import NAME_ONLY_PREFIX, tokenize_name

IDENTITY_TABLES = ("students", "aliases", "ambiguous")
_KIND_SYNONYMS = {"mbox": "email", "mail": "email", "e_mail": "email", "account": "xapi"}
# These platforms assign numeric user ids, which may differ from the student ids.
_PLATFORMS = ("moodle", "canvas", "xapi")
_NUMBER = re.compile(r"([0-9]{1,3}(?:[,.\s'’][0-9]{3})+|[0-9]+)(?:[.,]00?)?")


def build_alias(kind: str, value: str) -> str:
    kind = re.sub(r"[ _](user[ _])?(id|account|address|subject)$", "", kind.lower())
    kind = _KIND_SYNONYMS.get(kind, kind)
    return f"{kind}:{value.lower().removeprefix('mailto:') if kind == 'email' else value}"


def build_email_alias(identifier: str) -> str:
    """Return the alias of an email address, which may have the `email:` prefix already."""
    return build_alias("email", identifier.removeprefix("email:"))


def extract_digits(person: str) -> str:
    """Return the digits of a numeric id without its separators, or "" if it is not numeric."""
    match = _NUMBER.fullmatch(person)
    return re.sub(r"\D", "", match[1]) if match else ""


def get_account(identifier: str) -> str:
    """Return `identifier` without its alias kind and home page."""
    return identifier.split(":", 1)[-1].rpartition("|")[2]


def list_variants(person: str) -> list[str]:
    """Return the ids and aliases that the identifier `person` may equal, the most exact first."""
    if person.startswith("xapi:"):
        account = get_account(person)
        emails = [build_alias("email", account)] if "@" in account else []
        return [person, f"xapi:{account}", f"moodle:{account}", *emails]
    if person.startswith(NAME_ONLY_PREFIX):
        return [person, get_display_id(person)]
    if "@" in person:
        return [person, build_email_alias(person)]
    return [person, extract_digits(person) or person]


def get_display_id(person: str) -> str:
    """Return the name in a name-only identifier, and any other identifier unchanged."""
    has_name = person.startswith(NAME_ONLY_PREFIX) and "|" in person
    return person.partition("|")[2] if has_name else person


def hash_mailbox(email: str) -> str:
    """Return the alias of an xAPI actor whose `mbox_sha1sum` is the hash of `email`."""
    return "sha1:" + hashlib.sha1(f"mailto:{email}".encode(), usedforsecurity=False).hexdigest()


def is_same_student(imported: Mapping[str, Any], stored: Mapping[str, Any]) -> bool:
    """Return whether two `students` rows, whose ids are equal as numbers, are one person.

    The emails decide, or else the names. Without either, the imported id may lack leading zeros
    but not have more, since a spreadsheet only removes them.
    """
    if imported.get("email") and stored["email"]:
        return bool(imported["email"].lower() == stored["email"].lower())
    if imported.get("name") and stored["name"]:
        first, second = (set(tokenize_name(row["name"])) for row in (imported, stored))
        return first <= second or second <= first
    return len(extract_digits(imported["student"])) <= len(extract_digits(stored["student"]))


class IdentityIndex:
    """An index of a dataset's student ids and aliases. Rarely used indexes are built lazily."""

    def __init__(
        self, students: pl.LazyFrame, aliases: pl.LazyFrame, ambiguous: pl.LazyFrame
    ) -> None:
        self.ambiguous = frozenset(ambiguous.collect()["student"])
        rows = aliases.collect()
        prefixes = {kind: build_alias(kind, "") for kind in rows["kind"].unique()}
        kind, value = pl.col("kind"), pl.col("value")
        self._rows = rows.with_columns(kind.replace(prefixes))
        email = value.str.to_lowercase().str.strip_prefix("mailto:")
        keys = self._rows.select(kind + pl.when(kind == "email:").then(email).otherwise(value))
        self.students = frozenset(students.select("student").collect().to_series().to_list())
        self.aliases: dict[str, str] = dict(
            zip(keys.to_series().to_list(), rows["student"].to_list(), strict=True)
        )

    def find_exact(self, identifier: str) -> str | None:
        """Return the student with this id, stored `kind:value` alias or email address.

        Use this wherever the result selects data to delete or reveal. Only an email address is
        case-insensitive.
        """
        if identifier in self.students:
            return identifier
        if identifier in self.aliases:
            return self.aliases[identifier]
        if identifier.startswith("xapi:"):
            return self.aliases.get(f"xapi:{identifier.rpartition('|')[2]}")
        email_alias = build_email_alias(identifier)
        students = self._by_address.get(email_alias.removeprefix("email:"), [])
        if "@" in identifier and email_alias in self.aliases:
            return self.aliases[email_alias]
        return students[0] if len(students) == 1 else None

    def find_student(self, person: str) -> str | None:
        """Return the student that a logged identifier most likely means; see also `find_exact`."""
        if person in self.students:
            return person
        for variant in list_variants(person):
            if variant in self.aliases:
                return self.aliases[variant]
        (kind, colon, _), account = person.partition(":"), get_account(person)
        if colon and kind == "sha1":
            return self._by_digest.get(person)
        if person in self.ambiguous:
            return None
        address = (account if colon else person).lower()
        if "@" in address and len(students := self._by_address.get(address, [])) == 1:
            return students[0]
        if colon and kind in (*_PLATFORMS, "email"):
            is_platform_number = account.isdigit() and self._has_platform_numbers
            return account if account in self.students and not is_platform_number else None
        matches = {self._by_value.get(person), self.find_by_number(person)} - {None}
        return matches.pop() if len(matches) == 1 else None

    def find_by_number(self, person: str) -> str | None:
        """Return the only student whose id is numerically equal, as 011391 is to 11.391."""
        number = extract_digits(person).lstrip("0")
        students = self._by_number.get(number, []) if number else []
        return students[0] if len(students) == 1 else None

    def list_identifiers(self, student: str) -> set[str]:
        """Return the stored and the implied identifiers that resolve to `student`."""
        stored = {key for key, owner in self.aliases.items() if owner == student}
        emails = {key.removeprefix("email:") for key in stored if key.startswith("email:")}
        implied = [
            *(f"{kind}:{student}" for kind in _PLATFORMS),
            extract_digits(student).lstrip("0"),
        ]
        implied += [build_alias("email", student)]
        candidates = {*stored, *emails, *map(hash_mailbox, emails), *implied}
        # One student's alias may be another's id.
        return {student, *(key for key in candidates if self.find_student(key) == student)}

    @cached_property
    def _by_number(self) -> dict[str, list[str]]:
        return _group_ids(self.students, lambda id: extract_digits(id).lstrip("0"))

    @cached_property
    def _by_address(self) -> dict[str, list[str]]:
        """The students whose id is an email address, by its lowercase form."""
        return _group_ids((id for id in self.students if "@" in id), str.lower)

    @cached_property
    def _by_digest(self) -> dict[str, str]:
        emails = (key for key in self.aliases if key.startswith("email:"))
        return {hash_mailbox(key.removeprefix("email:")): self.aliases[key] for key in emails}

    @cached_property
    def _by_value(self) -> dict[str, str]:
        """The student of each alias value that only one student has, under any kind."""
        owners = self._rows.select("value", "student").unique().unique("value", keep="none")
        return dict(zip(*owners, strict=True))

    @cached_property
    def _has_platform_numbers(self) -> bool:
        """Whether any platform alias has a number that differs from its student's id."""
        number = pl.col("value").str.extract(r"(?:^|\|)(\d+)$")
        on_platform = pl.col("kind").str.contains(f"^({'|'.join(_PLATFORMS)})")
        return not self._rows.filter(on_platform, number != pl.col("student")).is_empty()


def _group_ids(ids: Iterable[str], get_key: Callable[[str], str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for id in ids:
        groups[get_key(id)].append(id)
    return groups
