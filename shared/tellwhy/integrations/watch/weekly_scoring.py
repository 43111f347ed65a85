"""One check of a watched course: rescore the latest week, and score unpublished earlier ones."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime, timedelta
from functools import partial
from itertools import count

from sqlalchemy import select

from tellwhy.core.clock import get_utc_now
from tellwhy.core.errors import ConflictError, InvalidInputError, TellwhyError
from tellwhy.datasets.missing_data.gaps import DAYS_PER_WEEK
from tellwhy.datasets.store import manifest, views
from tellwhy.integrations.connectors.queries import read_sync_times
from tellwhy.integrations.orm import Watch
from tellwhy.integrations.watch.model_selection import select_weekly_model
from tellwhy.jobs.progress import Progress
from tellwhy.jobs.runner import JobResult, RunningJob
from tellwhy.models.orm import Model
from tellwhy.models.recipe import Recipe, TrainingRequest
from tellwhy.models.training.job import filter_active_courses, run_training
from tellwhy.predictions import publishing
from tellwhy.predictions.orm import Scoring
from tellwhy.predictions.queries import IS_PUBLISHED
from tellwhy.predictions.scoring import job as scoring_job
from tellwhy.predictions.scoring.eligibility import IneligibleCoursesError

MAX_WEEKS = 60
MAX_SYNC_DELAY = timedelta(days=1)


def check_course(job: RunningJob, course: str) -> JobResult:
    """Publish the weeks of `course`, the latest first, with a commit after each.

    The current week is rescored to include late data. Earlier published weeks stay unchanged.
    """
    db = job.db
    watch = db.get_one(Watch, (job.dataset, course))
    version = manifest.get_current_version(db, job.dataset)
    view = views.open_dataset_view(db, version)
    result: JobResult = {"course": course, "published_weeks": [], "break_weeks": []}
    if course not in view.list_course_ids():
        db.delete(watch)
        return result | {"problems": ["The course was removed."]}
    course_info = view.summarise_course(course)
    is_running = not course_info.finished and course_info.complete_day is not None
    last_week = ((course_info.complete_day or 0) + 1) // DAYS_PER_WEEK if is_running else 0
    sync_times = read_sync_times(db, job.dataset)
    synced_week = count_synced_weeks(view, course, sync_times)
    unsynced_weeks = [] if synced_week is None else list(range(synced_week + 1, last_week + 1))
    last_week -= len(unsynced_weeks)
    in_course = Scoring.dataset == job.dataset, Scoring.course == course
    published_days = set(db.scalars(select(Scoring.as_of_day).where(*in_course, IS_PUBLISHED)))
    weeks = range(last_week, watch.options["first_week"] - 1, -1)[:MAX_WEEKS]
    problems: dict[str, list[int]] = defaultdict(list)
    latest_defect, has_later_events, is_history = None, False, False
    for index, week in enumerate(weeks):
        day, span = week * DAYS_PER_WEEK - 1, (index / len(weeks), (index + 1) / len(weeks))
        if is_history and day in published_days:
            continue
        job.report_progress(f"Week {week}", span[0])
        try:
            # Checked before training, which takes far longer.
            (snapshot,) = view.take_snapshots([course], day)
            defect = course_info.last_event_day is not None and snapshot.completeness.event_defect
            if defect and has_later_events:
                result["break_weeks"].insert(0, week)
                continue
            if defect:
                latest_defect = latest_defect or defect
                raise IneligibleCoursesError({course: latest_defect})
            has_later_events = True
            recipe = build_weekly_recipe(watch, view, day, sync_times)
            get_model = partial(get_or_train_model, job, span=span)
            model = select_weekly_model(db, watch, recipe, get_model)
            publish_week(job, model, view, course)
            result["published_weeks"].insert(0, week)
            is_history = True
        except TellwhyError as error:
            db.rollback()
            problems[str(error)].insert(0, week)
        is_history |= day in published_days
        job.checkpoint()

    if unsynced_weeks and get_utc_now() - sync_times[course] > MAX_SYNC_DELAY:
        problems["The course's last sync was before then. See its connector."] = unsynced_weeks
    watch.problems = [f"{format_weeks(numbers)}: {error}" for error, numbers in problems.items()]
    watch.checked_at, watch.checked_pin = get_utc_now(), version.model_dump()
    if unsynced_weeks:
        watch.checked_pin = None  # a sync can complete those weeks without changing a row
    if course_info.finished:
        watch.due_at = None
    return result | {"problems": watch.problems}


def count_synced_weeks(
    view: views.DatasetView, course: str, sync_times: Mapping[str, datetime]
) -> int | None:
    """Return the complete weeks at the last sync of `course`, or None if it has no connector."""
    day = view.get_course_day(course, sync_times[course]) if course in sync_times else None
    return None if day is None else max(day, 0) // DAYS_PER_WEEK


def list_training_courses(view: views.DatasetView, sync_times: Mapping[str, datetime]) -> list[str]:
    """Return the finished courses, except those whose outcomes have not been synced yet."""

    def has_outcomes(course: str) -> bool:
        day = view.get_course_day(course, sync_times[course]) if course in sync_times else None
        return day is None or day >= (view.course_rows[course]["length_days"] or 0)

    return list(filter(has_outcomes, view.list_finished_courses()))


def format_weeks(weeks: list[int]) -> str:
    if len(weeks) == 1:
        return f"Week {weeks[0]}"
    if weeks[-1] - weeks[0] == len(weeks) - 1:
        return f"Weeks {weeks[0]} to {weeks[-1]}"
    return f"Weeks {', '.join(map(str, weeks))}"


def publish_week(job: RunningJob, model: Model, view: views.DatasetView, course: str) -> None:
    if defect := publishing.get_model_defect(model):
        raise InvalidInputError(f"Not published: {defect}. See the model card.")
    scoring_ids = scoring_job.score_courses(job.db, model, view, [course], job.id)
    publishing.activate_and_publish(job.db, model, scoring_ids, job.id, True, as_history=True)


def build_weekly_recipe(
    watch: Watch, view: views.DatasetView, day: int, sync_times: Mapping[str, datetime]
) -> Recipe:
    courses = watch.recipe.get("train_courses") or filter_active_courses(
        view, list_training_courses(view, sync_times), day
    )
    return Recipe(**watch.recipe | {"as_of_day": day, "train_courses": courses or None})


def get_or_train_model(job: RunningJob, recipe: Recipe, span: tuple[float, float]) -> Model:
    """Return the weekly model with `recipe`, which all watches with equal options share."""
    prefix = f"{recipe.dataset[:72]}-starter" if recipe.algorithm == "starter" else recipe.dataset
    stem = f"{prefix[:80]}-week-{(recipe.as_of_day + 1) // DAYS_PER_WEEK}"
    statement = select(Model).where(Model.name.startswith(stem, autoescape=True))
    models = {model.name: model for model in job.db.scalars(statement.order_by(Model.created_at))}
    for model in models.values():
        if matches_recipe(model, recipe):
            return model
    names = (f"{stem}.{number}" if number > 1 else stem for number in count(1))
    name = next(name for name in names if name not in models)
    try:
        request = TrainingRequest(name=name, **recipe.model_dump())
        model = run_training(job, request, Progress(job.report_progress, *span))
    except ConflictError:
        if job.db.get(Model, name) is None:
            raise
        return get_or_train_model(job, recipe, span)  # another watch took the name meanwhile
    job.checkpoint()
    return model


def matches_recipe(model: Model, recipe: Recipe) -> bool:
    """Compare recipes, ignoring an unset `recipe.target`, which training fills in."""
    trained = Recipe(**model.recipe)
    if recipe.algorithm == "starter":  # these affect only its card, and are filled in too
        unset = [name for name in ("quantile", "train_courses") if not getattr(recipe, name)]
        trained = trained.model_copy(update=dict.fromkeys(unset))
    return trained == recipe.model_copy(update={"target": recipe.target or trained.target})
