"""Converts a valid xAPI statement to an event, or to nothing if the actor did not act."""

import re
import unicodedata
from collections.abc import Mapping
from datetime import datetime
from functools import lru_cache
from typing import Any

from tellwhy.core.clock import get_utc_now
from tellwhy.datasets.store import identity_resolution
from tellwhy.integrations.xapi.statements import Actor, Statement, XapiActivity, XapiContext

_LMS = "https://w3id.org/learning-analytics/learning-management-system/"
_MOODLE_INFO = "http://lrs.learninglocker.net/define/extensions/info"
_MOODLE_COURSE = re.compile(r"/course/view\.php\?id=\d+$")
_MOODLE_MODULE = re.compile(r"/mod/(\w+)/")
_MOODLE_MODULE_PAGE = re.compile(r"/mod/\w+/view\.php\?id=\d+$")
_SUBMISSION_ACTIVITIES = {
    ("assign", "submit"): "assignment_submitted",
    ("assign", "submitted"): "assignment_submitted",
    ("assignment", "submit"): "assignment_submitted",
    ("assignment", "submitted"): "assignment_submitted",
    ("assessment", "submit"): "assignment_submitted",
    ("assessment", "submitted"): "assignment_submitted",
    ("quiz", "completed"): "quiz_submitted",
    ("quiz", "submitted"): "quiz_submitted",
}

# Moodle names the affected student as the actor of what staff or scheduled tasks did.
_SYSTEM_VERBS = {"achieved", "forfeited", "exceeded", "uncompleted"}
_INSTRUCTOR_VERBS = {"scored", "receive", "received", "registered", "enrolled"}
# A student's own action on a meeting or a lesson, and a change of membership on a course or group.
_MEMBERSHIP_VERBS = {"join", "joined", "leave", "left", "suspended", "resumed"}
# Their verbs and objects do not distinguish these events from a student's own.
_MOODLE_NON_CLICK_EVENTS = {
    r"\core\event\course_module_completion_updated",
    r"\core\event\user_created",
    r"\core\event\user_enrolment_updated",
    r"\mod_facetoface\event\take_attendance",
    r"\mod_quiz\event\attempt_abandoned",
}


def build_event(statement: Statement, course: str) -> dict[str, Any] | None:
    verb = _get_last_segment(statement.verb.id).lower()
    if not _is_actor_action(statement, verb):
        return None
    activity, resource = verb, None
    if isinstance(statement.object, XapiActivity):
        target = _find_containing_activity(statement.object, statement.context)
        activity = _get_moodle_module(target) or _get_activity_type(target) or verb
        resource = next(iter(target.definition.name.values()), target.id).replace("\0", "")[:250]
    return {
        "course": course,
        "student": get_actor_alias(statement.actor),
        "activity": _SUBMISSION_ACTIVITIES.get((activity, verb)) or activity[:100] or "other",
        "day": None,
        "time": datetime.fromisoformat(statement.timestamp)
        if statement.timestamp
        else get_utc_now(),
        "resource": resource,
        "count": 1,
        "measures": None,
    }


def find_course(statement: Statement, course_by_address: Mapping[str, str]) -> str:
    """Return a known course's id, or else the course's URL. Empty if the statement has none."""
    context = [a for group in statement.context.context_activities.values() for a in group]
    activities = [a for a in (statement.object, *context) if isinstance(a, XapiActivity)]
    if by_url := next(
        (course_by_address[a.id] for a in activities if a.id in course_by_address), None
    ):
        return by_url
    course = next((a for a in activities if _get_activity_type(a) == "course"), None)
    if course is None:
        return ""
    extensions = course.definition.extensions
    ids = [extensions.get(_LMS + "short-id"), extensions.get(_LMS + "external-id")]
    # Runs of a course in different years can share a title, so a short name takes precedence.
    titles = [] if ids[0] else course.definition.name.values()
    names = (str(name) for name in (*ids, _get_last_segment(course.id), *titles) if name)
    return next((course_by_address[name] for name in names if name in course_by_address), course.id)


def get_actor_alias(actor: Actor) -> str:
    if actor.account:
        alias = f"xapi:{actor.account.home_page.rstrip('/')}|{actor.account.name}"
    elif actor.mbox:
        alias = identity_resolution.build_alias("email", actor.mbox)
    elif actor.mbox_sha1sum:
        alias = f"sha1:{actor.mbox_sha1sum.lower()}"
    else:
        alias = f"openid:{actor.openid}" if actor.openid else "group:anonymous"
    return unicodedata.normalize("NFC", alias)


def _is_actor_action(statement: Statement, verb: str) -> bool:
    info = statement.context.extensions.get(_MOODLE_INFO)
    moodle_event = str(info.get("event_name")) if isinstance(info, dict) else None
    if verb in _SYSTEM_VERBS or moodle_event in _MOODLE_NON_CLICK_EVENTS:
        return False
    target = statement.object
    object_type = _get_activity_type(target) if isinstance(target, XapiActivity) else None
    if (verb, object_type) == ("completed", "course"):
        return False
    if verb in _INSTRUCTOR_VERBS or (
        verb in _MEMBERSHIP_VERBS and object_type in ("course", "group")
    ):
        # A student who enrols, or reviews their own attempt, is named as the instructor too.
        return _collect_instructor_aliases(statement.context) <= {get_actor_alias(statement.actor)}
    return True


def _collect_instructor_aliases(context: XapiContext) -> set[str]:
    """xAPI 2.0 prefers a context agent with an instructor type to `instructor`."""
    agents = [
        entry.agent
        for entry in context.context_agents or ()
        if any(_get_last_segment(iri).lower() == "instructor" for iri in entry.relevant_types)
    ]
    return {get_actor_alias(agent) for agent in (context.instructor, *agents) if agent}


def _find_containing_activity(activity: XapiActivity, context: XapiContext) -> XapiActivity:
    """Return the assignment, quiz or other module that `activity` is part of, or `activity`.

    A part has its own name, such as `Essay Submission`, which matches no assessment.
    """
    parents = [a for a in context.context_activities.get("parent", ()) if a.definition.name]
    if module := _get_moodle_module(activity):
        pages = (a for a in (activity, *parents) if _MOODLE_MODULE_PAGE.search(a.id))
        return next((a for a in pages if _get_moodle_module(a) == module), activity)
    if _get_activity_type(activity) in ("attempt", "submission"):
        return next((a for a in parents if _get_activity_type(a) != "course"), activity)
    return activity


def _get_moodle_module(activity: XapiActivity) -> str | None:
    match = _MOODLE_MODULE.search(activity.id)
    return match[1] if match else None


def _get_activity_type(activity: XapiActivity) -> str:
    name = _get_last_segment(activity.definition.type or "")
    return "course" if name.lower() == "course" or _MOODLE_COURSE.search(activity.id) else name


@lru_cache(maxsize=4096)
def _get_last_segment(iri: str) -> str:
    return re.split(r"[#=:]", iri.rstrip("/").rpartition("/")[2])[-1]
