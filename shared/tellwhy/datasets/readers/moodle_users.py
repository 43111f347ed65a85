"""Identifies the actor of each row of a Moodle log, and their role."""

import re

import polars as pl

from tellwhy.datasets.ingestion.staging import StagedImport
from tellwhy.datasets.readers.columns import build_name_only_id
from tellwhy.datasets.store.table_store import STAFF, STUDENT

_USER_ID = r"user with (?:the )?id '?(-?\d+)"
_ROLE_CHANGE = r"assigned the role with id '(\d+)' (?:to|from) the user with id '(\d+)'"
# Moodle installs manager, course creator, teacher and non-editing teacher with these ids.
_STAFF_ROLE_IDS = ["1", "2", "3", "4"]
_STAFF_ACTION = (
    r"^The user with id '\w+' (has graded the submission|viewed the grader report"
    r"|(created|updated) the '\w+' activity)"
)
# "Log in as" rows have the user "Teacher as Student", with `as` translated.
_LOGIN_AS = re.compile(r"\S \S+ (as|als|como|come|comme|en tant que|jako|som|ως|как|بصفة) \S+ \S")


def extract_user_ids(descriptions: pl.Series) -> pl.Series:
    """Return the actor's id: the one after `by`, if a description has one, or else the first."""
    user_ids = descriptions.str.extract(_USER_ID)
    passive = descriptions.str.contains(" by the user with", literal=True).fill_null(False)
    if not passive.any():
        return user_ids
    return descriptions.str.extract(f" by the {_USER_ID}").fill_null(user_ids)


def extract_roles(rows: pl.DataFrame) -> pl.DataFrame:
    """Return the roles that role assignments and staff-only actions in `rows` show."""
    description = pl.col("description")
    course_contexts = rows.filter(description.str.contains("viewed the course with", literal=True))
    # A role in one activity, such as a forum's moderator, is not a role in the course.
    assignments = (
        rows.filter(description.str.contains("assigned the role with", literal=True))
        .join(course_contexts.select("context").unique(), "context", "semi")
        .with_columns(role_id=description.str.extract(_ROLE_CHANGE, 1))
        .drop_nulls("role_id")
    )
    is_staff_role = pl.col("role_id").is_in(_STAFF_ROLE_IDS)
    assigned = assignments.select(
        "course",
        name="affected",
        id=description.str.extract(_ROLE_CHANGE, 2),
        role=pl.when(is_staff_role).then(pl.lit(STAFF)).otherwise(pl.lit(STUDENT)),
    )
    acted = rows.filter(description.str.contains(_STAFF_ACTION)).select(
        "course", name="user", id="id", role=pl.lit(STAFF)
    )
    roles = pl.concat([assigned, acted]).unique()
    name_only_id = build_name_only_id(pl.col("course"), pl.col("name"))
    person = pl.coalesce("moodle:" + pl.col("id"), name_only_id)
    return roles.select("course", "name", "role", student=person).drop_nulls(["course", "student"])


def find_login_as_names(rows: pl.DataFrame) -> list[str]:
    """Return the values of `user` that name both a member of staff and an impersonated user."""
    users = rows.select("user", "id").unique().cast(pl.String).drop_nulls("user")
    names = pl.concat([users["user"], rows["affected"].unique().cast(pl.String)])
    names = names.drop_nulls().unique()
    if users.is_empty():
        return []
    contained = pl.col("user").str.extract_many(names.to_list(), overlapping=True)
    names_by_id = dict(users.drop_nulls().group_by("id").agg("user").iter_rows())
    return [
        user
        for user, user_id, parts in users.with_columns(parts=contained).iter_rows()
        if _is_login_as(user, [part for part in parts if part != user], names_by_id.get(user_id))
    ]


def _is_login_as(user: str, parts: list[str], same_id_names: list[str] | None) -> bool:
    """`parts` are the log's other names that occur within `user`."""
    if _LOGIN_AS.search(user):
        return True
    for part in parts:
        remainder = user.replace(part, " ", 1)
        if part in (same_id_names or ()) and len(remainder.split()) > 2:
            return True
        # In any language: two known names, and a word that is not capitalised.
        words = [remainder.replace(p, "", 1) for p in parts if p in remainder and len(p) > 1]
        has_lowercase_word = any(w == w.lower() and re.search(r"[^\W\d]{2}", w) for w in words)
        if user.startswith(part) and has_lowercase_word:
            return True
    return False


def resolve_actors(staged: StagedImport, file: str, rows: pl.DataFrame) -> pl.DataFrame:
    """Identify each actor by Moodle id where only one name has that id, and otherwise by name."""
    is_own_row = pl.col("affected").is_null() | (pl.col("affected") == pl.col("user"))
    distinct = rows.select("course", "user", "id", is_own_row=is_own_row).unique()
    distinct = distinct.cast({pl.Categorical: pl.String})
    # In a row about someone else, the id may be the affected user's.
    pairs = distinct.filter("is_own_row").select("user", "id").drop_nulls().unique()
    trusted = pairs.filter(pl.col("id").is_unique())
    if len(trusted) < len(pairs):
        staged.add_note("note", "An id that several names share is not used as an id.", file)
    unique_names = trusted.filter(pl.col("user").is_unique()).rename({"id": "only_id"})
    actors = (
        distinct.drop("is_own_row")
        .unique()
        .join(trusted.with_columns(trusted="id"), ["user", "id"], "left")
        .join(unique_names, "user", "left")
    )
    anonymised_id = pl.when(pl.col("user").is_null()).then("id")
    by_id = "moodle:" + pl.coalesce("trusted", "only_id", anonymised_id)
    by_name = build_name_only_id(pl.col("course"), pl.col("user"))
    return actors.select("course", "user", "id", student=pl.coalesce(by_id, by_name))
