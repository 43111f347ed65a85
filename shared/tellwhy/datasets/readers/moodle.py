"""Reads Moodle's Logs report, of one course or of a whole site."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from tellwhy.core.errors import InvalidInputError
from tellwhy.datasets.activity_types import COMMON_ACTIVITIES, PLATFORM_ACTIVITIES
from tellwhy.datasets.ingestion.event_writer import add_events
from tellwhy.datasets.ingestion.staging import StagedImport
from tellwhy.datasets.parsing.sheets import Sheet, TableSource, format_name_list, normalise_name
from tellwhy.datasets.readers import moodle_users
from tellwhy.datasets.readers.columns import (
    find_first_column,
    read_course_times,
    read_courses,
    read_names,
    require_start_dates,
)
from tellwhy.datasets.readers.roles import record_roles

# In English, Spanish, French, German, Italian, Portuguese and Dutch, in the report's own order.
_HEADERS = {
    "course": "course curso cours kurs corso cursus",
    "time": "time hora heure zeit data_ora tijd fecha",
    "user": "user_full_name nombre_completo_del_usuario nom_complet_de_l_utilisateur nom_complet"
    " vollstandiger_name nome_completo_dell_utente nome_completo volledige_naam_gebruiker",
    "affected": "affected_user usuario_afectado utilisateur_touche betroffene_r_nutzer_in"
    " utente_coinvolto usuario_afetado betrokken_gebruiker",
    "context": "event_context contexto_del_evento contexte_de_l_evenement ereigniskontext"
    " contesto_dell_evento contexto_do_evento gebeurteniscontext",
    "component": "component componente composant komponente",
    "event": "event_name nombre_evento nombre_del_evento nom_de_l_evenement ereignisname evento"
    " nome_do_evento gebeurtenisnaam",
    "description": "description descripcion beschreibung descrizione descricao beschrijving",
}
COLUMNS = {name for names in _HEADERS.values() for name in names.split()}
# Descriptions are in English whatever the language of the site. The first match wins.
_ACTIVITIES = [
    (r"submitted the attempt|quiz attempt submitted", "quiz_submitted"),
    (r"submitted the submission|submission has been submitted", "assignment_submitted"),
    (r"accepted the statement", "assignment_submitted"),
    (r"viewed the course with id|^course viewed", "course"),
    (r"viewed the section|^section viewed", "section"),
    (r"viewed the '(\w+)' activity", None),
    (r"the (\w+)(?: activity)? with (?:the )?course module id", None),
    (r"gradebook|grade (?:user |overview )?report", "grades"),
]
# Components and descriptions name these two differently from Moodle's own modules.
_MODULES = {"assignment": "assign", "file": "resource"}
# Turnitin's "Add Submission" event in each of its languages. Its descriptions are translated too.
_TURNITIN_EVENTS = (
    "Add Submission|Afegir Lliurament|Přidat odevzdání|Übermittlung hinzufügen|Agregar entrega"
    "|Lisää Palautus|Ajouter un envoi|Aggiungi consegna|Inzending toevoegen|Dodaj wysyłkę"
    "|Adicionar Envio|Adăugare depunere|Добавить работу|Lägg till inlämning|Gönderi Ekle"
    "|Thêm Bài nộp|提出物を追加|제출물 추가|添加提交内容|新增提交物件|إضافة مرسل"
)
_TURNITIN_SUBMISSIONS = {normalise_name(event) for event in _TURNITIN_EVENTS.split("|")}
_SYSTEM_ORIGINS = ["cli", "restore"]
_ORIGINS = ["web", "ws", *_SYSTEM_ORIGINS]
_SYSTEM_USER_IDS = ["0", "-1"]
_BATCH_ROWS = 500_000


def is_log(source: TableSource) -> bool:
    return bool(_detect_layout(source))


def _detect_layout(source: TableSource) -> dict[str, str]:
    """Return the column of each field, by header or else by position. Empty if it is not a log."""
    layout = {field: find_first_column(source.headers, names) for field, names in _HEADERS.items()}
    top_rows = source.get_top_rows()
    positions = {} if "activity" in source.headers else _find_by_position(top_rows)
    is_named = layout["time"] and layout["user"] and layout["event"]
    if not is_named:
        unused = {field: name for field, name in positions.items() if name not in layout.values()}
        layout = {field: column or unused.get(field, "") for field, column in layout.items()}
    if not (is_named or (layout["time"] and positions)):
        return {}
    origins = (c.name for c in top_rows if c.count() and c.is_in(_ORIGINS).all())
    origin = next(origins, find_first_column(source.headers, "origin origen origine origem"))
    return layout | {"origin": origin}


def _find_by_position(top_rows: pl.DataFrame) -> dict[str, str]:
    """Locate the fields from the time and the description, since names may have been deleted."""
    columns = top_rows.columns

    def find_index(pattern: str) -> int | None:
        return next((i for i, c in enumerate(top_rows) if c.str.contains(pattern).any()), None)

    description = find_index(r"user with (the )?id '")
    if description is None:
        return {}
    fields = {"description": columns[description]}
    time = find_index(r"\d:\d\d|^\d{4}-\d\d-|^\d{5}[.,]\d+$")
    if time not in (0, 1) or not 0 <= (name_count := description - time - 4) <= 2:
        return fields
    names = ["user", "affected"][:name_count]
    if name_count == 1 and (top_rows[columns[time + 1]] == "-").sum() > len(top_rows) / 2:
        names = ["affected"]
    ordered_fields = [*["course"][:time], "time", *names, "context", "component", "event"]
    return fields | dict(zip(ordered_fields, columns, strict=False))


def read_logs(staged: StagedImport, sources: Sequence[TableSource]) -> None:
    for source in sources:
        layout, file = _detect_layout(source), source.file.label
        if _is_single_course_log(staged, source, layout["course"]):
            layout["course"] = ""
        batches = [_parse_batch(staged, sheet, layout) for sheet in source.read_batches()]
        if not sum(len(rows) for rows, _ in batches):
            continue
        rows, roles = (pl.concat(frames) for frames in zip(*batches, strict=True))
        login_as_names = moodle_users.find_login_as_names(rows)
        is_login_as = rows["user"].is_in(login_as_names).fill_null(False)
        reason = 'Staff made these clicks with "Log in as".'
        staged.add_note("skipped", reason, file, is_login_as.sum())
        rows = rows.filter(~is_login_as)
        actors = moodle_users.resolve_actors(staged, file, rows)
        names = dict(actors.select("student", "user").drop_nulls().iter_rows())
        add_events(staged, file, _iter_events(rows, actors), names, approximate_match=True)
        record_roles(staged, roles.filter(~pl.col("name").is_in(login_as_names).fill_null(False)))


def _is_single_course_log(staged: StagedImport, source: TableSource, column: str) -> bool:
    """Return whether the `course` option renames the log's only course, not selects one."""
    requested = staged.options.course
    if not (column and requested):
        return False
    batches = replace(source, on_rows=int).read_batches()
    courses = {course for sheet in batches for course in sheet.read_text(column).unique()}
    if len(courses) > 1 and requested not in courses:
        raise InvalidInputError(
            f"{source.file.label} has no course {requested!r}. Omit `course`, or set it to one"
            f" of: {format_name_list(sorted(courses - {None, '-'}))}."
        )
    return len(courses) == 1


def _parse_batch(
    staged: StagedImport, sheet: Sheet, layout: dict[str, str]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return a batch's clicks, without IP addresses and descriptions, and the roles it shows."""
    sheet = _filter_courses(staged, sheet, layout["course"])
    descriptions = sheet.read_text(layout["description"]).str.replace_all("\xa0", " ", literal=True)
    fields = pl.select(
        read_courses(staged, sheet, layout["course"]),
        *(sheet.read_text(layout[name]).alias(name) for name in ("context", "component", "event")),
        user=read_names(sheet, layout["user"]).replace("-", None),
        affected=read_names(sheet, layout["affected"]).replace("-", None),
        description=descriptions,
        id=moodle_users.extract_user_ids(descriptions),
    )
    roles = moodle_users.extract_roles(fields)
    # Among named rows, `-` is the system or an anonymous user. An anonymised log has only ids.
    is_anonymised = sheet.read_text(layout["user"]).is_null() | (fields["user"].count() == 0)
    has_anonymised_id = is_anonymised & ~fields["id"].is_in(_SYSTEM_USER_IDS)
    has_user = (fields["user"].is_not_null() | has_anonymised_id).fill_null(False)
    staged.add_note("skipped", "These rows have no user.", sheet.name, (~has_user).sum())
    is_system = sheet.read_text(layout["origin"]).is_in(_SYSTEM_ORIGINS).fill_null(False) & has_user
    reason = "A script or a course restore wrote these rows, so they are not clicks."
    staged.add_note("skipped", reason, sheet.name, is_system.sum())
    sheet, fields = sheet.filter(has_user & ~is_system), fields.filter(has_user & ~is_system)
    course = fields["course"]
    require_start_dates(staged, sheet, course)
    clicks = fields.select(
        "course",
        "user",
        "affected",
        "id",
        time=sheet.require_values(read_course_times(staged, sheet, layout["time"], course)),
        activity=_classify_events(fields.select("component", "event", "description")),
        resource=_extract_resources(fields["context"]),
    )
    return clicks.cast({pl.String: pl.Categorical}), roles


def _filter_courses(staged: StagedImport, sheet: Sheet, column: str) -> Sheet:
    """Select the rows of the `course` option, or else of the courses that have a start date."""
    if not column:
        return sheet
    courses = sheet.read_ids(column).replace("-", None)
    staged.add_note("skipped", "These rows belong to no course.", sheet.name, courses.null_count())
    dated = [name for name, row in staged.create_view().course_rows.items() if row["starts_on"]]
    if staged.options.course:
        is_selected, reason = courses == staged.options.course, "These rows are of other courses."
    elif dated and not staged.options.starts_on:
        is_selected = courses.is_in(dated)
        reason = "These rows are of courses that have no `starts_on` in the `courses` table."
    else:
        return sheet.filter(courses.is_not_null())
    staged.add_note("skipped", reason, sheet.name, (~is_selected).sum())
    return sheet.filter(is_selected)


def _extract_resources(contexts: pl.Series) -> pl.Series:
    """Return the title in each event context: `News` for `Forum: News`."""
    distinct = contexts.drop_nulls().unique()
    titles = distinct.str.replace_all(r"\s+", " ").str.extract(r"(?:: |：)(.{1,250})")
    return contexts.replace_strict(distinct, titles.str.normalize("NFC"), return_dtype=pl.String)


def _classify_events(events: pl.DataFrame) -> pl.Series:
    """Return each row's activity, classifying one sample per component and event name."""
    key = ["component", "event"]
    samples = events.unique(key, keep="first")
    names = [_classify_event(*row) for row in samples.fill_null("").rows()]
    activities = samples.select(*key, activity=pl.Series(names, dtype=pl.String))
    joined = events[key].join(activities, key, "left", nulls_equal=True, maintain_order="left")
    return joined["activity"]


def _classify_event(component: str, event: str, description: str) -> str:
    if "turnitin" in component.lower():
        is_submission = normalise_name(event) in _TURNITIN_SUBMISSIONS
        return "assignment_submitted" if is_submission else "turnitintooltwo"
    for pattern, activity in _ACTIVITIES:
        if match := re.search(pattern, f"{event} {description[:1000]}".lower()):
            name = activity or match[1][:100]
            return _MODULES.get(name, name)
    name = normalise_name(component).partition("_")[0]
    is_known = name in PLATFORM_ACTIVITIES or name in COMMON_ACTIVITIES
    return _MODULES.get(name, name) if is_known else "other"


def _iter_events(rows: pl.DataFrame, actors: pl.DataFrame) -> Iterator[pl.DataFrame]:
    key = ["course", "user", "id"]
    # The report lists the newest first, also within a minute.
    newest_first = rows.select(pl.col("time").diff().dt.total_seconds().sign().sum()).item() < 0
    for batch in (rows.reverse() if newest_first else rows).iter_slices(_BATCH_ROWS):
        text_batch = batch.cast({pl.Categorical: pl.String})
        joined = text_batch.join(actors, key, "left", nulls_equal=True, maintain_order="left")
        yield joined.select("course", "student", "activity", "time", "resource")
