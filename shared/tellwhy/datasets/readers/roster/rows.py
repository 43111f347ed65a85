"""Reads the people in a gradebook or participants list, and excludes those who are not students."""

import re

import polars as pl

from tellwhy.datasets.ingestion.staging import StagedImport
from tellwhy.datasets.name_matching import tokenize_name
from tellwhy.datasets.parsing.sheets import Sheet, format_name_list, normalise_name
from tellwhy.datasets.readers.columns import drop_summary_rows, read_names
from tellwhy.datasets.readers.roster.layout import RosterColumns

_PLACEHOLDER_NAME = (
    r"(?i)^(points possible|student, test|test student|\W+|totals?|(overall |class )?average|mean)$"
)
# The head noun decides: an "Exchange student" is a student, and a "Student assistant" is not.
_STUDENT_ROLE = re.compile(
    r"(^|_)(student(s|e|essa|in|enrollment)?|learner|estudiante|alumn[oa]|etudiante?|estudante"
    r"|alun[oa]|teilnehmer(in)?|studierende[rn]?|leerling|cursist|deelnemer)(_(in|e|a|r|essa))?$"
)
_STAFF_WORD = re.compile(r"assist|asist|ayudante|tutor|tuteur|teach|docen|mentor|monit|staff")
_ACTIVE_STATUSES = "active activo activa actif aktiv attivo attiva ativo ativa actief enrolled"
_INACTIVE_STATUSES = (
    "suspended not_current inactive withdrawn dropped suspendido inactivo suspendu inactif gesperrt"
    " inaktiv sospeso sospesa suspenso suspensa inativo geschorst"
)


def read_student_rows(
    staged: StagedImport, sheet: Sheet, columns: RosterColumns
) -> tuple[Sheet, pl.DataFrame]:
    """Return the rows of `sheet` that are students, and their identifiers, name and status."""
    if not columns.is_canvas:
        sheet = drop_summary_rows(staged, sheet, columns.identity)
    email = read_names(sheet, columns.email).str.to_lowercase()
    email = email.set(~email.str.contains("@").fill_null(False), None)
    login = _strip_id_prefix(sheet.read_labels(columns.username))
    identities = pl.select(
        id=_strip_id_prefix(sheet.read_ids(columns.id)),
        name=_read_full_names(sheet, columns),
        email=email,
        canvas=sheet.read_ids(columns.canvas_id),
        username=pl.when(login.str.to_lowercase().ne_missing(email)).then(login),
    )
    is_student = identities.select(
        pl.any_horizontal(pl.all().is_not_null())
        & ~pl.coalesce("name", "id").str.contains(_PLACEHOLDER_NAME).fill_null(False)
        & ~_is_test_account(columns)
        & _has_student_role(staged, sheet, columns.role)
        # Canvas translates `Points Possible`, but gives that row no id.
        & (pl.col("canvas").is_not_null() | pl.col("canvas").is_null().all())
    ).to_series()
    reason = "These rows are not students: headings, totals, staff or the test student."
    staged.add_note("skipped", reason, sheet.name, (~is_student).sum())
    identities = identities.with_columns(is_inactive=_is_inactive(sheet, columns))
    return sheet.filter(is_student), identities.filter(is_student)


def _strip_id_prefix(ids: pl.Series) -> pl.Series:
    """Remove the `#` that Brightspace puts before ids and usernames."""
    return ids.str.strip_prefix("#").replace(["-", ""], None)


def _read_full_names(sheet: Sheet, columns: RosterColumns) -> pl.Series:
    first, last, full = (
        read_names(sheet, column).replace("-", None)
        for column in (columns.first, columns.last, columns.name)
    )
    if columns.is_canvas and columns.name:
        # Canvas writes "Lee, Ann".
        return full.str.replace(r"^([^,]+), ([^,]+)$", "$2 $1")
    # Beside only one part of the name, `Name` may be the other part.
    if bool(columns.first) != bool(columns.last) and columns.name:
        first, last = (first, full) if columns.first else (full, last)
        full = full.clear(len(full))
    return full.fill_null(pl.Series(map(_join_name, first, last, strict=True), dtype=pl.String))


def _join_name(first: str | None, last: str | None) -> str | None:
    """Return the full name, which either part may hold already."""
    if not (first and last):
        return first or last
    for full_name, part in ((first, last), (last, first)):
        tokens = set(tokenize_name(full_name))
        if len(tokens) > 1 and tokens >= set(tokenize_name(part)):
            return full_name
    return f"{first} {last}"


def _is_test_account(columns: RosterColumns) -> pl.Expr:
    """Match Blackboard's preview user and Canvas's test student, whose name is translated."""
    login = pl.col("username").fill_null("")
    if not columns.is_canvas:
        return login.str.ends_with("_previewuser")
    has_hash_only = login.str.contains("^[0-9a-f]{40}$") & pl.col("id").is_null()
    # A course has one test student. Several such logins are an anonymised export.
    return has_hash_only & (has_hash_only.sum() == 1)


def _has_student_role(staged: StagedImport, sheet: Sheet, column: str) -> pl.Series:
    roles = sheet.read_labels(column)
    other_roles = [
        cell
        for cell in roles.drop_nulls().unique().sort()
        if not any(map(_is_student_role, re.split("[,;]", cell)))
    ]
    if other_roles:
        reason = f"These roles are not student roles: {format_name_list(other_roles)}."
        staged.add_note("note", reason, sheet.name)
    return ~roles.is_in(other_roles).fill_null(False)


def _is_student_role(role: str) -> bool:
    head = normalise_name(re.sub(r"\(.*?\)", "", role))
    return bool(_STUDENT_ROLE.search(head)) and not _STAFF_WORD.search(normalise_name(role))


def _is_inactive(sheet: Sheet, columns: RosterColumns) -> pl.Series:
    cell_values = sheet.read_text(columns.status)
    normalised = {cell: normalise_name(cell) for cell in cell_values.drop_nulls().unique()}
    status = cell_values.replace(normalised)
    is_active = status.is_in(_ACTIVE_STATUSES.split())
    # Without roles or active rows, the column may hold results: Spanish `Suspenso` is a fail.
    is_inactive = status.is_in(_INACTIVE_STATUSES.split()) & bool(columns.role or is_active.any())
    if columns.role and is_active.any():
        is_inactive = ~is_active
    is_suspended = sheet.read_text(columns.suspended).str.to_lowercase().is_in(["yes", "1", "true"])
    return (is_inactive | is_suspended).fill_null(False)
