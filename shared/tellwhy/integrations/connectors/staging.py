"""Stages a download as an import, under the dataset's ids."""

from collections.abc import Collection, Mapping

import polars as pl

from tellwhy.datasets.ingestion import replacement
from tellwhy.datasets.ingestion.staging import StagedImport
from tellwhy.datasets.profile import Profile
from tellwhy.datasets.schemas import ImportedFile
from tellwhy.datasets.tables import TABLES
from tellwhy.integrations.connectors import id_mapping
from tellwhy.integrations.connectors.download import COURSE_TABLES, Download, has_ended
from tellwhy.integrations.connectors.orm import Connector
from tellwhy.jobs.progress import Progress

_USER_SCHEMA = dict.fromkeys(("student", "institution_id", "name", "email"), pl.String)


def add_download(
    staged: StagedImport,
    connector: Connector,
    download: Download,
    names: Mapping[str, str],
    progress: Progress,
) -> None:
    """Stage `download`. `names` maps the platform's course ids to the dataset's."""
    staged.merge_profile(Profile())
    staged.needs_linking = False
    row_count = download.event_count + sum(map(len, download.tables.values()))
    staged.report.files.append(
        ImportedFile(name=connector.name, source=connector.kind.capitalize(), rows=row_count)
    )
    students = id_mapping.read_user_aliases(staged, connector.kind)
    if reread := {id: names[id] for id in sorted(download.reread_ids)}:
        progress.report_stage("Storing students and coursework")
        _upsert_courses(staged, download, reread)
        if download.changed_ids["students"]:
            students |= _upsert_students(staged, connector.kind, download, students)
        _replace_course_tables(staged, download, reread, students)
    for mode, spool in download.spools.items():
        stored_count = 0
        for rows in spool.iter_frames(names, students):
            progress.report_stage(
                "Storing the log", 0.3 + 0.7 * stored_count / download.event_count
            )
            stored_count += len(rows)
            if mode == "replace":
                replacement.replace_events(staged, connector.name, rows)
            else:
                replacement.append_events(staged, connector.name, rows, mode == "subtract")


def _replace_course_tables(
    staged: StagedImport, download: Download, names: Mapping[str, str], students: Mapping[str, str]
) -> None:
    def map_rows(table: str, courses: Mapping[str, str]) -> pl.DataFrame:
        rows = download.tables.get(table, TABLES[table].create_empty())
        rows = rows.filter(pl.col("course").is_in(list(courses)))
        return _map_ids(rows, {"course": courses, "student": students})

    unavailable = None
    if "is_history_unavailable" in download.tables["enrolments"].columns:
        enrolments = map_rows("enrolments", names).filter("is_history_unavailable")
        unavailable = enrolments.select(TABLES["enrolments"].key)
    ended = [names[id] for id in names if has_ended(download.courses[id], download.started_at)]
    for table in COURSE_TABLES:
        # A new student's rows may be the same as when they were not enrolled, and were dropped.
        ids = download.changed_ids[table] | download.changed_ids["students"]
        if not (courses := {id: names[id] for id in sorted(ids)}):
            continue
        rows = map_rows(table, courses)
        if unavailable is not None and "student" in rows.columns:
            keys = unavailable.filter(pl.col("course").is_in(list(courses.values())))
            rows = _restore_unavailable_rows(staged, table, rows, keys)
        if table == "enrolments":
            rows = _merge_enrolments(staged, rows, ended)
        replacement.replace_rows(staged, table, rows, list(courses.values()))


def _restore_unavailable_rows(
    staged: StagedImport, table: str, rows: pl.DataFrame, unavailable: pl.DataFrame
) -> pl.DataFrame:
    """Keep the stored rows of the `unavailable` enrolments, whose history the platform withholds.

    A student who was never stored would look inactive, so their enrolment is omitted.
    """
    key = unavailable.columns
    stored = staged.base.table_store.read(table, unavailable["course"].unique().to_list())
    if table == "enrolments":
        unseen = unavailable.join(stored, key, "anti")
        reason = "The platform withholds the history of these former students, so they are omitted."
        staged.add_note("skipped", reason, rows=len(unseen))
        return rows.join(unseen, key, "anti", maintain_order="left")
    available = rows.join(unavailable, key, "anti", maintain_order="left")
    return pl.concat([available, stored.join(unavailable, key, "semi")], how="diagonal_relaxed")


def _map_ids(rows: pl.DataFrame, mappings: Mapping[str, Mapping[str, str]]) -> pl.DataFrame:
    """Map each column in `mappings` that `rows` has, and drop the rows with an unmapped id."""
    columns = [name for name in mappings if name in rows.columns]
    return rows.with_columns(
        pl.col(name).replace_strict(mappings[name], default=None, return_dtype=pl.String)
        for name in columns
    ).drop_nulls(columns)


def _upsert_courses(staged: StagedImport, download: Download, names: Mapping[str, str]) -> None:
    stored = staged.base.course_rows
    rows = [
        (name, c.starts_on, c.length_days, c.timezone, c.url or stored.get(name, {}).get("url"))
        for id, name in names.items()
        for c in [download.courses[id]]
    ]
    schema = TABLES["courses"].schema | {"url": pl.String()}
    staged.upsert("courses", pl.DataFrame(rows, schema, orient="row"))
    # The synced rows do not depend on the dates that earlier files were read with.
    no_rows = staged.base.table_store.read("derived").clear()
    replacement.replace_rows(staged, "derived", no_rows, list(names.values()))


def _upsert_students(
    staged: StagedImport, kind: str, download: Download, known: Mapping[str, str]
) -> dict[str, str]:
    """Stage the enrolled students and their aliases, and return the ids of the new ones."""
    enrolments = download.tables["enrolments"]
    enrolled = enrolments.filter(pl.col("course").is_in(list(download.changed_ids["students"])))
    no_users = pl.DataFrame(schema=_USER_SCHEMA)
    details = pl.concat(
        [no_users, download.tables.get("students", no_users)], how="diagonal_relaxed"
    )
    details = details.select(pl.col(list(_USER_SCHEMA)).str.strip_chars().replace("", None))
    users = enrolled.select("student").unique().join(details.unique("student"), "student", "left")
    users = users.sort("student")
    new_students = id_mapping.match_new_users(staged, kind, users, known)
    ids = {"student": {**known, **new_students}}
    stored = staged.base.table_store.read("students").select("student", "name", "email")
    rows = _map_ids(users, ids).unique("student", keep="first", maintain_order=True)
    rows = rows.join(stored, "student", "left", maintain_order="left").select(
        "student", pl.coalesce("name", "name_right"), pl.coalesce("email", "email_right")
    )
    staged.upsert("students", rows)
    aliases = [(student, kind, user) for user, student in new_students.items()]
    frames = [pl.DataFrame(aliases, TABLES["aliases"].schema, orient="row")]
    if "aliases" in download.tables:
        frames.append(_map_ids(download.tables["aliases"], ids))
    rows = pl.concat(frames, how="diagonal_relaxed")
    staged.upsert("aliases", rows.unique(TABLES["aliases"].key, keep="first", maintain_order=True))
    return new_students


def _merge_enrolments(
    staged: StagedImport, rows: pl.DataFrame, ended_courses: Collection[str]
) -> pl.DataFrame:
    """Keep a `left_day` that was observed earlier, and a final result that the platform lacks."""
    spec = TABLES["enrolments"]
    if "is_left_day_estimated" not in rows.columns:
        rows = rows.with_columns(is_left_day_estimated=False)
    stored = staged.base.table_store.read("enrolments", rows["course"].unique().to_list())
    stored = stored.select(*spec.key, "left_day", "outcome", "score")
    rows = spec.conform(rows).join(stored, spec.key, "left", maintain_order="left")
    is_estimated = pl.col("is_left_day_estimated") & pl.col("left_day_right").is_not_null()
    is_withdrawal = is_estimated & (pl.col("outcome_right") == "fail")
    # A stored withdrawal that the platform no longer has was reversed, with its `fail`.
    is_final = pl.col("course").is_in(list(ended_courses)) & pl.col("left_day_right").is_null()
    return rows.with_columns(
        pl.coalesce(pl.when(is_estimated).then("left_day_right"), "left_day").alias("left_day"),
        pl.coalesce(
            pl.when(is_withdrawal).then("outcome_right"),
            "outcome",
            pl.when(is_final).then("outcome_right"),
        ).alias("outcome"),
        pl.coalesce("score", pl.when(is_final).then("score_right")),
    )
