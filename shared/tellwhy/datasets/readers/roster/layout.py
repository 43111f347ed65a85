"""Finds the identity, role, status and mark columns of a gradebook or participants list."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from tellwhy.datasets.readers.columns import find_first_column, is_majority_match

# Normalised headers by field, in order of precedence. Moodle's follow the downloader's language.
_HEADERS = {
    "first": "first_name firstname first_names first_name_s given_name given_names given_name_s"
    " givenname forename forenames forename_s christian_name first given fname nombre nombres"
    " prenom vorname nome voornaam imie fornamn fornavn etunimi jmeno",
    "last": "last_name lastname surname surname_s family_name familyname last family lname"
    " apellido_s apellidos apellido nom_de_famille nom nachname familienname cognome sobrenome"
    " apelido achternaam nazwisko efternamn etternavn efternavn sukunimi prijmeni",
    "name": "name full_name fullname studentname first_name_last_name first_name_surname"
    " nombre_completo nom_complet nome_completo vollstandiger_name naam",
    "id": "sis_user_id student_sis_id studentid student_id student_number student_no id_number"
    " idnumber orgdefinedid org_defined_id numero_de_id numero_d_identification id_nummer"
    " matrikelnummer codice_identificativo numero_de_identificacao",
    "username": "username user_name sis_login_id",
    "email": "email email_address e_mail e_mail_address direccion_de_correo direccion_email"
    " adresse_de_courriel e_mail_adresse indirizzo_email endereco_de_email endereco_de_e_mail"
    " e_mailadres sis_login_id",
    "role": "roles role rollen rolle rol ruoli ruolo papeis papel funcoes",
    "status": "status enrolment_status enrollment_status estatus estado statut stato situacao",
    "suspended": "suspended",
    "groups": "groups grupos groupes gruppen gruppi groepen",
}
COLUMNS = {"student", *(name for names in _HEADERS.values() for name in names.split())}
_PREFIX = re.compile(r"^(student|learner|user|legal)(_?s)?_")
_CANVAS_COLUMNS = {"current_score", "final_score", "sis_user_id", "sis_login_id"}
# Moodle ends a grade item's header with its display type, and Canvas with its id.
_ITEM_HEADER = re.compile(r"[(（][^()]+[)）]$")
_ID = r"^\S*\d\S*$"
_UNIX_TIME = r"^\d{10}$"
_MOODLE_EMAIL_INDEX = 5


@dataclass(frozen=True)
class RosterColumns:
    """The column of each field; empty where the table has none."""

    first: str
    last: str
    name: str
    id: str
    username: str
    email: str
    role: str
    status: str
    suspended: str
    groups: str
    canvas_id: str
    is_canvas: bool

    @property
    def identity(self) -> list[str]:
        columns = self.id, self.canvas_id, self.username, self.name, self.first, self.last
        return [column for column in (*columns, self.email) if column]


def is_canvas_gradebook(headers: Mapping[str, str]) -> bool:
    columns = headers.keys()
    has_names = "student" in columns or {"lastname", "firstname", "id"} <= columns
    has_marks = any(map(is_item_header, headers.values())) or columns & {"id", "current_score"}
    return bool(has_names and has_marks and columns & _CANVAS_COLUMNS) and "course" not in columns


def is_item_header(header: str) -> bool:
    return bool(_ITEM_HEADER.search(header))


def find_roster_columns(headers: Mapping[str, str], rows: pl.DataFrame) -> RosterColumns:
    """Find each field's column by its header, or else by Moodle's column order."""
    unprefixed = {_PREFIX.sub("", column): column for column in headers}
    lookup = unprefixed | {column: column for column in headers}
    fields = {
        field: lookup.get(find_first_column(lookup, names), "") for field, names in _HEADERS.items()
    }
    if is_canvas_gradebook(headers):
        fields |= {"name": lookup.get("student", ""), "role": "", "status": "", "suspended": ""}
        return RosterColumns(**fields, canvas_id="id" if "id" in headers else "", is_canvas=True)
    if not fields["id"] and "id" in headers and not _is_row_index(rows["id"]):
        fields["id"] = "id"
    if "student" in headers:
        has_ids = is_majority_match(rows["student"], _ID) and fields["id"] != "sis_user_id"
        field = "name" if fields["id"] and not has_ids else "id"
        fields[field] = "student" if field == "id" else fields["name"] or "student"
    for field, column in _find_by_moodle_order(headers, rows).items():
        if column not in fields.values() and not (field in ("first", "last") and fields["name"]):
            fields[field] = fields[field] or column
    return RosterColumns(**fields, canvas_id="", is_canvas=False)


def _find_by_moodle_order(headers: Mapping[str, str], rows: pl.DataFrame) -> dict[str, str]:
    """Locate the fields by position.

    A grade export has two names, optional profile fields, the email, then the grade items.
    A participants list has the groups instead of the grade items.
    """
    columns = list(headers)
    is_email = [is_majority_match(rows[column], r"^\S+@\S+$") for column in columns]
    email_index = is_email.index(True) if any(is_email) else 0
    has_names = all(is_majority_match(rows[column], r"^\pL") for column in columns[:2])
    if email_index < 2 or not has_names:
        return {}
    fields = {"first": columns[0], "last": columns[1], "email": columns[email_index]}
    ids = rows[columns[2]].drop_nulls()
    is_id = email_index == _MOODLE_EMAIL_INDEX or is_majority_match(ids, r"\d")
    if email_index > 2 and is_id and ids.is_unique().all():
        fields["id"] = columns[2]
    trailing = columns[email_index + 1 :]
    has_items = any(is_item_header(headers[column]) for column in trailing)
    if has_items or is_majority_match(rows[columns[-1]], _UNIX_TIME):
        return fields
    if len(trailing) == 1 and not is_majority_match(rows[trailing[0]], r"^[\d.,%\s-]+$|^.{1,2}$"):
        return fields | {"groups": trailing[0]}
    return {}


def _is_row_index(values: pl.Series) -> bool:
    """Return whether `values` only number the rows, which would repeat in another course."""
    numbers = set(values.drop_nulls().cast(pl.Int64, strict=False))
    return any(numbers == set(range(start, start + len(numbers))) for start in (0, 1))
