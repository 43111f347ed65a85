"""Maps a verified launch to a course, and to a principal with the scope of its membership."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tellwhy.access.principal import Principal
from tellwhy.core.database.session import DatabaseSession
from tellwhy.core.errors import ForbiddenError, NotFoundError
from tellwhy.integrations.lti import sites
from tellwhy.integrations.lti.tokens import LaunchClaims
from tellwhy.integrations.orm import Platform

if TYPE_CHECKING:
    from tellwhy.datasets.store.views import DatasetView


@dataclass(frozen=True)
class LaunchCourse:
    name: str
    site: sites.Site | None  # of the platform's connector
    is_synced: bool


def resolve_course(db: DatabaseSession, platform: Platform, launch: LaunchClaims) -> LaunchCourse:
    """Return the course of the context id. A teacher can edit the context's label and title."""
    site, mapped_name = sites.open_site(db, platform), platform.courses.get(launch.context.id)
    synced_name = site.find_course(launch.context.id) if site else None
    if name := mapped_name or synced_name:
        return LaunchCourse(name, site, is_synced=name == synced_name)
    if site:
        raise NotFoundError(
            f"This course (context id {launch.context.id!r}) has not been synced to tellwhy. A new "
            "course appears after the next sync, unless the connector's `courses` excludes it."
        )
    raise NotFoundError(
        "This course is not connected to tellwhy yet. An administrator can set the platform's "
        f"`connector`, or add the context id, {launch.context.id!r}, to its `courses`."
    )


def resolve_principal(
    db: DatabaseSession, platform: Platform, launch: LaunchClaims, course: LaunchCourse
) -> Principal:
    """Return a student, or an advisor whose scope is their students in `course`."""
    from tellwhy.datasets.store import views

    if launch.role is None:
        raise ForbiddenError("tellwhy is for the students and the teachers of this course.")
    view = views.open_dataset_view(db, platform.dataset, courses=[course.name], live=False)
    account = _find_account(db, platform, launch, course)
    scope: dict[str, Any] = {"dataset": platform.dataset, "courses": [course.name], "advisor": None}
    if launch.role == "teacher":
        students = _list_taught_students(view, platform, launch, course, account)
        name = f"{platform.name}:{launch.sub}"
        return Principal("", "lti", name, "advisor", student=None, students=students, **scope)
    if student_id := _find_student(view, platform, launch, account):
        return Principal("", "lti", platform.name, "student", student=student_id, **scope)
    remedy = (
        "If you joined recently, try again after the next sync."
        if course.is_synced
        else "An administrator can add an `lti` alias, or set `identify_by`."
    )
    raise NotFoundError(
        "Your account is not linked to this course's records yet. That says nothing about how "
        f"you are doing. {remedy}"
    )


def _find_account(
    db: DatabaseSession, platform: Platform, launch: LaunchClaims, course: LaunchCourse
) -> str | None:
    """Return the user's `moodle` or `canvas` alias, unless that kind belongs to another site."""
    if course.site:
        return course.site.find_account(launch.sub)
    foreign_kinds = {connector.kind for connector in sites.list_foreign_connectors(db, platform)}
    return f"moodle:{launch.sub}" if "moodle" in {*platform.identify_by} - foreign_kinds else None


def _find_student(
    view: DatasetView, platform: Platform, launch: LaunchClaims, account: str | None
) -> str | None:
    """Return the student id from an `lti` alias, `account` or `identify_by`, never from a name."""
    matches = {
        "lti": view.find_by_alias("lti", f"{launch.iss}|{launch.sub}"),
        "account": account and view.identities.aliases.get(account),
        "email": launch.email and view.find_by_alias("email", launch.email),
        "subject": launch.sub,
        "sourcedid": launch.lis.person_sourcedid if launch.lis else None,
    }
    methods = "lti", "account", *platform.identify_by
    return next(filter(None, map(matches.get, methods)), None)


def _list_taught_students(
    view: DatasetView,
    platform: Platform,
    launch: LaunchClaims,
    course: LaunchCourse,
    account: str | None,
) -> frozenset[str] | None:
    """Return the members of the instructor's groups, or None for the whole course."""
    import polars as pl

    teachers = view.read("teachers", [course.name]).filter(course=course.name)
    if teachers.is_empty() and not course.is_synced:
        if platform.whole_course_access:
            return None
        raise ForbiddenError(
            "tellwhy does not know who teaches this course, so it shows no students. An "
            "administrator can add a connector, import a `teachers` table, or run "
            f"`tellwhy lti update {platform.name} --whole-course-access`."
        )
    identifiers = [account] if account else []
    if "email" in platform.identify_by and "@" in (email := (launch.email or "").lower()):
        identifiers.append(email)
    groups = teachers.filter(pl.col("teacher").is_in(identifiers))["group"]
    if groups.is_empty():
        remedy = (
            "Check that you are enrolled as a teacher, and in a group if the course separates "
            "them. A change applies after the next sync."
            if course.is_synced
            else "An administrator can add you to the `teachers` table, and check the platform's "
            "`identify_by`."
        )
        raise ForbiddenError(
            "tellwhy's records do not list you as a teacher of this course or of one of its "
            f"groups, so it shows you no students. {remedy}"
        )
    if groups.has_nulls():
        return None
    members = view.read("groups", [course.name]).filter(pl.col("group").is_in(groups.implode()))
    return frozenset(members["student"])
