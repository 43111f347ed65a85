"""The last stage of an import: links logged names to students, and reports unmatched events."""

from collections import Counter

import polars as pl

from tellwhy.datasets.events import pending
from tellwhy.datasets.ingestion.staging import REFORMATTED_ID_NOTE, StagedImport
from tellwhy.datasets.name_matching import NAME_ONLY_PREFIX, match_names
from tellwhy.datasets.store.table_store import IS_STAFF
from tellwhy.datasets.store.views import DatasetView

_NO_ROSTER = (
    "has no roster, so everyone in its log is a provisional student. Import a participants list or"
    " a gradebook, even an ungraded one, before scoring."
)


def link_students(staged: StagedImport) -> None:
    table_store = staged.base.table_store
    courses = sorted({*table_store.list_courses("logged")} & {*staged.list_affected_courses()})
    view = staged.create_view()
    view.load_rosters(courses)
    named = table_store.scan("logged", courses).drop_nulls("name").collect()
    if len(named):
        _link_by_name(staged, view, named)
        view = staged.create_view()
    if staged.report.namesakes:
        reason = (
            "People who share a name are never merged, and events that could be either's are held."
            " Add their platform ids to `aliases`. Their names are under `namesakes`."
        )
        staged.add_note("note", reason)
    reported = [course for course in courses if course in staged.courses]
    logged = table_store.scan("logged", reported).select("student").unique().collect()
    identities = view.identities
    unlisted_ids = set(logged["student"]) - identities.students
    reformatted_count = sum(
        bool(identities.find_by_number(p) and identities.find_student(p)) for p in unlisted_ids
    )
    staged.add_note("merged", REFORMATTED_ID_NOTE, rows=reformatted_count)
    pending_counts = Counter[str]()
    for row in pending.list_pending_events(view, reported):
        pending_counts[row.reason] += row.events
    for reason, events in pending_counts.items():
        staged.add_note("held", reason, rows=events)
    staged.report.add_not_enrolled(
        name
        for course, person, name in named.select("course", "student", "name").iter_rows()
        if course in staged.courses
        and name not in staged.report.namesakes
        and view.find_owner(course, person) is None
    )
    for course in reported:
        if not view.get_roster(course):
            staged.add_note("note", f"Course {course} {_NO_ROSTER}")
    _check_dates(staged, view, [c for c in reported if ("logged", c) in table_store.changed])


def _check_dates(staged: StagedImport, view: DatasetView, courses: list[str]) -> None:
    """Report courses whose median event is outside them, as after a wrong year in `starts_on`."""
    dated = [course for course in courses if view.course_rows[course]["starts_on"]]
    medians = pl.collect_all(view.scan_raw_events(c).select(pl.median("day")) for c in dated)
    for course, day in zip(dated, map(pl.DataFrame.item, medians), strict=True):
        if day is not None and not 0 <= day <= (view.course_rows[course]["length_days"] or 365):
            reason = f"Course {course}'s events centre on day {day:,.0f}. Check its `starts_on`."
            staged.add_note("note", reason)


def _link_by_name(staged: StagedImport, view: DatasetView, named: pl.DataFrame) -> None:
    """Store an alias for each person in the `logged` rows `named` who matches one student."""
    names, identities = view.read_student_names(), view.identities
    links = {(key.partition(":")[0], student) for key, student in identities.aliases.items()}
    new_aliases: dict[str, tuple[str, ...]] = {}
    ambiguous_persons: set[str] = set()
    for (course,), rows in named.group_by("course", maintain_order=True):
        roster = {student: names.get(student, student) for student in view.get_roster(course)}
        logged = _get_possible_students(rows)
        matches, ambiguous_names = match_names(logged, roster)
        for person, student in matches.items():
            kind, _, value = person.partition(":")
            # A student with another id on this platform is a different person of the same name.
            has_other_account = (kind, student) in links and not person.startswith(NAME_ONLY_PREFIX)
            if not (
                has_other_account or person in identities.aliases or person in identities.ambiguous
            ):
                new_aliases[person] = student, kind, value
                links.add((kind, student))
        ambiguous_persons |= {p for p, name in logged.items() if name in ambiguous_names}
        if course in staged.courses:
            staged.report_duplicate_names(ambiguous_names)
    if new_aliases:
        columns = ["student", "kind", "value"]
        staged.upsert("aliases", pl.DataFrame([*new_aliases.values()], columns, orient="row"))
        reason = "These people in the log were matched to the roster by a name that only they have."
        staged.add_note("merged", reason, rows=len(new_aliases))
    _remove_name_aliases(staged, ambiguous_persons & identities.aliases.keys())


def _get_possible_students(logged: pl.DataFrame) -> dict[str, str]:
    """Return the logged people's names, without staff and name-only rows that may be theirs."""
    is_name_only = pl.col("student").str.starts_with(NAME_ONLY_PREFIX)
    is_staff = IS_STAFF | (is_name_only & IS_STAFF.any().over("name"))
    return dict(logged.filter(~is_staff).select("student", "name").iter_rows())


def _remove_name_aliases(staged: StagedImport, persons: set[str]) -> None:
    """Remove the `name` aliases among `persons`: their names are no longer unique."""
    values = [p.removeprefix(NAME_ONLY_PREFIX) for p in persons if p.startswith(NAME_ONLY_PREFIX)]
    if values:
        aliases = staged.base.table_store.read("aliases")
        is_removed = (pl.col("kind") == "name") & pl.col("value").is_in(values)
        staged.base.table_store.changed["aliases", ""] = aliases.filter(~is_removed)
        staged.revised_students.update(aliases.filter(is_removed)["student"])
