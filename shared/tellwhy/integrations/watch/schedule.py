"""Creation and deletion of watches, and scheduling of their checks."""

from collections.abc import Collection
from contextlib import suppress
from datetime import timedelta
from typing import Any

from sqlalchemy import select

from tellwhy.access.principal import build_not_found_error
from tellwhy.core.clock import get_utc_now
from tellwhy.core.database.session import DatabaseSession
from tellwhy.core.errors import ConflictError, InvalidInputError, RateLimitError
from tellwhy.core.storage import create_storage_prefix
from tellwhy.datasets.orm import Dataset
from tellwhy.datasets.store import manifest
from tellwhy.integrations.orm import Watch
from tellwhy.integrations.watch.job_types import CHECK_WATCH, WatchCheckArguments
from tellwhy.integrations.watch.schemas import WatchRequest
from tellwhy.jobs import queue
from tellwhy.jobs.orm import JobRow
from tellwhy.models.orm import Model
from tellwhy.predictions import publishing

# Applies while the dataset is unchanged, when only the date can make another week due.
MAX_CHECK_INTERVAL = timedelta(hours=6)


def start_watch(db: DatabaseSession, dataset: str, course: str, request: WatchRequest) -> JobRow:
    """Create or replace the watch of `course`, and submit its first check."""
    from tellwhy.datasets.store import views

    view = views.open_dataset_view(db, dataset)
    if view.summarise_course(course).finished:
        raise ConflictError(
            f"Course {course!r} has finished, so it cannot be watched. Score it with a model."
        )
    finished = view.list_finished_courses()
    if unfinished := sorted(set(request.train_courses or ()) - set(finished)):
        raise InvalidInputError(f"`train_courses`: {unfinished[0]!r} is not a finished course.")

    values: dict[str, Any] = {
        "options": request.model_dump(),
        "recipe": build_recipe(db, dataset, request),
        "problems": [],
        "checked_pin": None,
    }
    statement = db.build_insert(Watch).values(dataset=dataset, course=course, **values)
    upsert = statement.on_conflict_do_update(index_elements=["dataset", "course"], set_=values)
    watch = db.scalars(upsert.returning(Watch)).one()
    _cancel_check(db, watch)
    return _submit_check(db, watch)


def build_recipe(db: DatabaseSession, dataset: str, request: WatchRequest) -> dict[str, Any]:
    """Return the recipe of the weekly models, without `as_of_day`."""
    recipe: dict[str, Any] = {"dataset": dataset}
    if request.like:
        model = db.get(Model, request.like)
        if model is None or model.dataset != dataset:
            raise build_not_found_error(f"model {request.like!r}")
        recipe = model.recipe | {"train_courses": None, "test_courses": None}
    return recipe | request.model_dump(include={"train_courses", "families"}, exclude_none=True)


def add_watches(
    db: DatabaseSession, dataset: str, courses: Collection[str], request: WatchRequest
) -> None:
    """Make a watch of each course due now. An existing watch keeps its options."""
    due: dict[str, Any] = {"due_at": get_utc_now(), "checked_at": None}
    values = {"dataset": dataset, "options": request.model_dump(), "problems": [], **due}
    values["recipe"] = build_recipe(db, dataset, request)
    insert = db.build_insert(Watch)
    upsert = insert.on_conflict_do_update(index_elements=["dataset", "course"], set_=due)
    db.connection().execute(upsert, [values | {"course": course} for course in courses])


def stop_watch(db: DatabaseSession, watch: Watch) -> None:
    """Delete `watch` and cancel its check. Its scorings stay published."""
    _cancel_check(db, watch)
    db.delete(watch)


def withdraw_course(db: DatabaseSession, dataset: str, course: str) -> None:
    """Unpublish the scorings of `course`, and stop its watch, which would publish them again."""
    publishing.withdraw_scorings(db, dataset, [course])
    if watch := db.get(Watch, (dataset, course)):
        stop_watch(db, watch)


def submit_due_checks(db: DatabaseSession) -> None:
    for watch in db.scalars(select(Watch).where(Watch.due_at <= get_utc_now())).all():
        version = manifest.get_current_version(db, watch.dataset).model_dump()
        is_recent = watch.checked_at and get_utc_now() - watch.checked_at < MAX_CHECK_INTERVAL
        if is_recent and watch.checked_pin == version:
            _schedule_next_check(watch)
            continue
        with suppress(RateLimitError):  # it stays due, without blocking other datasets
            _submit_check(db, watch)


def _submit_check(db: DatabaseSession, watch: Watch) -> JobRow:
    storage_prefix = create_storage_prefix(db.get_one(Dataset, watch.dataset).storage_prefix)
    arguments = WatchCheckArguments(course=watch.course)
    job = queue.submit_job(
        db,
        CHECK_WATCH,
        watch.dataset,
        arguments,
        storage_prefix=storage_prefix,
        deduplication_key=watch.course,
    )
    watch.job = job.id
    _schedule_next_check(watch)
    return job


def _schedule_next_check(watch: Watch) -> None:
    watch.due_at = get_utc_now() + timedelta(minutes=watch.options["every_minutes"])


def _cancel_check(db: DatabaseSession, watch: Watch) -> None:
    queue.end_jobs(db, JobRow.id == watch.job, "cancelled", stage="Cancelled")
