"""One sync: download the changes, then commit them together with the connector's new state."""

from collections import defaultdict
from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import replace
from datetime import datetime
from tempfile import TemporaryFile
from typing import get_args

from sqlalchemy import select

from tellwhy.core.clock import get_utc_now
from tellwhy.core.error_classification import classify_error
from tellwhy.core.errors import ConflictError, NotFoundError
from tellwhy.datasets.ingestion import pipeline
from tellwhy.datasets.ingestion.staging import StagedImport
from tellwhy.datasets.orm import Import
from tellwhy.datasets.schemas import ImportNote, ImportOptions, ImportReport
from tellwhy.datasets.store import student_lookup, views
from tellwhy.integrations.connectors import id_mapping, queries
from tellwhy.integrations.connectors.credentials import load_source_settings
from tellwhy.integrations.connectors.download import Download, EventMode
from tellwhy.integrations.connectors.orm import Connector
from tellwhy.integrations.connectors.schemas import SyncSummary
from tellwhy.integrations.connectors.source import open_source
from tellwhy.integrations.connectors.spool import EventSpool
from tellwhy.integrations.connectors.staging import add_download
from tellwhy.integrations.connectors.state import SyncState, load_valid_state
from tellwhy.integrations.watch import schedule
from tellwhy.integrations.watch.schemas import WatchRequest
from tellwhy.jobs.progress import Progress
from tellwhy.jobs.runner import RunningJob, SupersededError

MAX_ATTEMPTS = 3
MAX_LISTED_COURSES = 10


class StaleDownloadError(Exception):
    """Another writer changed a synced course while the source was being read."""


def sync_connector(job: RunningJob, name: str, dry_run: bool) -> ImportReport:
    """Run a sync. A failure changes no data, and is recorded in the connector's `problems`."""
    connector, started_at = queries.get_connector(job.db, job.dataset, name), get_utc_now()
    try:
        for _ in range(MAX_ATTEMPTS):
            try:
                return _run_attempt(job, connector, dry_run)
            except StaleDownloadError:
                job.db.rollback()
        raise ConflictError("Other imports changed the synced courses during every attempt.")
    except SupersededError:
        raise
    except Exception as error:
        job.db.rollback()
        current = job.db.get(Connector, (job.dataset, name), populate_existing=True)
        if current and not dry_run:
            cause = classify_error(error) or f"An unexpected {type(error).__name__} occurred."
            connector.problems = [f"The last sync failed, and changed no data. {cause}"]
            _record_sync(job, connector, started_at, None)
            job.checkpoint()
        raise


def _run_attempt(job: RunningJob, connector: Connector, dry_run: bool) -> ImportReport:
    db, progress = job.db, Progress(job.report_progress)
    view = staged_view = views.open_dataset_view(db, job.dataset, live=False)
    stored_state = connector.state
    initial_state = load_valid_state(db, view, stored_state)

    def find_unknown_users(users: Collection[str]) -> set[str]:
        aliases = {f"{connector.kind}:{user}": user for user in users}
        unknown = aliases.keys() - view.identities.aliases.keys()
        return {aliases[key] for key in unknown - student_lookup.find_erased(db, view, unknown)}

    def add_rows(staged: StagedImport) -> None:
        nonlocal staged_view
        if staged.base.pin.version != view.pin.version and initial_state != load_valid_state(
            db, staged.base, stored_state
        ):
            raise StaleDownloadError
        add_download(staged, connector, download, names, progress.get_subrange(0.7, 0.95))
        staged_view = staged.create_view()

    with ExitStack() as stack:
        # These files have no name, so a crash leaves no student data behind.
        spools: dict[EventMode, EventSpool] = {
            mode: EventSpool(stack.enter_context(TemporaryFile(dir=db.settings.data)))
            for mode in get_args(EventMode)
        }
        download = Download(SyncState(**initial_state.model_dump()), get_utc_now(), spools)
        settings = load_source_settings(db.settings, connector)
        with open_source(replace(settings, state=initial_state.source_state)) as source:
            subrange = progress.get_subrange(0, 0.7)
            download.read_source(source, connector.options, find_unknown_users, subrange)
        names = _assign_names(job, connector, download, view)
        report = pipeline.run_import(db, job.dataset, add_rows, ImportOptions(dry_run=dry_run))

    state = download.state
    state.drop_unused_values()
    problems = _list_problems(download, staged_view)
    report.notes += [ImportNote(action="missing", reason=problem) for problem in problems]
    if not (report.id or dry_run):
        report.courses = []
    if dry_run:
        return report
    state.version = staged_view.pin.version
    if report.id:
        state.import_id, state.version = report.id, db.get_one(Import, report.id).version
    try:
        _start_watches(job, connector, download, staged_view)
    except NotFoundError as error:  # the model in `watch.like` was deleted
        problems.append(f"New courses are not watched. {error}")
    connector.state, connector.problems = state.model_dump(mode="json"), problems
    connector.succeeded_at = download.started_at
    _record_sync(job, connector, download.started_at, report)
    return report


def _assign_names(
    job: RunningJob, connector: Connector, download: Download, view: views.DatasetView
) -> dict[str, str]:
    """Return the dataset's id of each course with students, and record it in the state."""
    states = download.state.courses
    others = select(Connector.state).where(
        Connector.dataset == connector.dataset, Connector.name != connector.name
    )
    other_states = (SyncState(**state).courses.values() for state in job.db.scalars(others))
    reserved = [state.course for values in other_states for state in values if state.course]
    courses = [
        course
        for id, course in download.courses.items()
        if states[id].course or id in download.reread_ids
    ]
    names = id_mapping.assign_course_names(courses, states, view.course_rows, reserved)
    for course in courses:
        state = states[course.id]
        state.was_watched &= state.course == names[course.id]
        state.course = names[course.id]
    return names


def _list_problems(download: Download, view: views.DatasetView) -> list[str]:
    courses_by_reason = defaultdict(list)
    for id, reason in download.failures.items():
        courses_by_reason[reason].append(download.names.get(id, id))
    for id, state in download.state.courses.items():
        is_absent = id not in download.names and state.course in view.course_rows
        if state.course and is_absent and view.is_running(state.course):
            reason = "The platform, or the connector's `courses`, no longer includes it."
            courses_by_reason[reason].append(state.course)
    problems = [
        f"Not synced: {_format_courses(courses)}. {reason}"
        for reason, courses in courses_by_reason.items()
    ]
    if not download.names:
        problems.append("No course was found. Check `courses` and the account's permissions.")
    return problems + sorted({text for texts in download.state.problems.values() for text in texts})


def _format_courses(courses: list[str]) -> str:
    listed, omitted_count = sorted(courses)[:MAX_LISTED_COURSES], len(courses) - MAX_LISTED_COURSES
    return ", ".join(listed) + (f" and {omitted_count} more" if omitted_count > 0 else "")


def _start_watches(
    job: RunningJob, connector: Connector, download: Download, view: views.DatasetView
) -> None:
    """Watch the running courses that this connector has not yet watched."""
    if (options := connector.options["watch"]) is False:
        return
    states = []
    for id in download.courses:
        state = download.state.courses[id]
        if not state.course:
            continue
        day = view.get_current_day(state.course)
        if day is None or day < 0 or not view.is_running(state.course):
            state.was_watched = False  # its dates may yet be extended
        elif not state.was_watched:
            states.append(state)
    if states:
        request = WatchRequest() if options is True else WatchRequest(**options)
        schedule.add_watches(job.db, job.dataset, [str(state.course) for state in states], request)
    for state in states:
        state.was_watched = True


def _record_sync(
    job: RunningJob, connector: Connector, started_at: datetime, report: ImportReport | None
) -> None:
    connector.last_sync = SyncSummary(
        job=job.id,
        state="succeeded" if report else "failed",
        started_at=started_at,
        finished_at=get_utc_now(),
        import_id=report.id if report else None,
    ).model_dump(mode="json")
