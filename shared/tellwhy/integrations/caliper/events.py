"""Converts a valid Caliper event to an event's fields, if it is the actor's own action."""

import re
from typing import Any

from tellwhy.integrations.caliper.envelopes import CaliperEvent

# Staff, or the platform, do these to a person who may be named as the actor.
_PASSIVE_ACTIONS = {"Graded", "TimedOut", "Abandoned"}
_ADMINISTRATIVE_ASSETS = {"enrollment", "enrollment_state", "groupMembership", "group_membership"}
_NON_PERSON_TYPES = {"SoftwareApplication", "Organization", "Group"}
_CANVAS_ASSET = re.compile(r"urn:instructure:canvas:(\w+):")
# Keys are Caliper's entity types, Caliper's event types and Canvas's asset types.
_ACTIVITIES = {
    name: activity
    for activity, names in {
        "homepage": "CourseOffering CourseSection course",
        "content": "WebPage Page Chapter Frame Reading wiki_page wikiPage",
        "section": "context_module content_tag",
        "file": "Document attachment",
        "link": "Link",
        "forum": "Forum Thread Message ForumEvent ThreadEvent MessageEvent discussion_topic",
        "quiz": "Assessment AssessmentItem AssessmentEvent AssessmentItemEvent quizzes:quiz quiz",
        "assignment": "AssignableDigitalResource AssignableEvent assignment",
        "video": "VideoObject AudioObject MediaObject MediaEvent",
        "wiki": "WikiEvent collaboration",
        "meeting": "web_conference",
        "survey": "Survey Questionnaire QuestionnaireItem",
        "tool": "LtiLink ToolUseEvent ToolLaunchEvent LTIEvent context_external_tool",
    }.items()
    for name in names.split()
}
_SUBMISSION_ACTIVITIES = {
    ("AssignableEvent", "Submitted"): "assignment_submitted",
    ("AssessmentEvent", "Submitted"): "quiz_submitted",
}


def is_student_action(event: CaliperEvent) -> bool:
    """Return False if the event shows that staff or software acted. The roster decides the rest."""
    roles = event.membership.roles if event.membership else None
    asset = _CANVAS_ASSET.match(event.object.id)
    assignee = event.object.assignee
    return not (
        _get_term(event.actor.type) in _NON_PERSON_TYPES
        or event.actor.get_extension("real_user_id")  # Canvas's "Act as user"
        or _get_term(event.action) in _PASSIVE_ACTIONS
        or (roles and not any("Learner" in role for role in roles))
        or (asset and asset[1] in _ADMINISTRATIVE_ASSETS and event.action != "NavigatedTo")
        or (assignee and assignee.id != event.actor.id and assignee.type == "Person")
    )


def build_event(event: CaliperEvent, course: str, student: str) -> dict[str, Any]:
    # An attempt has no title: the assignment or quiz has.
    target = event.object.assignable or event.object
    title = target.get_extension("asset_name") or target.name
    activity = _SUBMISSION_ACTIVITIES.get((_get_term(event.type), _get_term(event.action)))
    return {
        "course": course,
        "student": student,
        "activity": activity or _classify_activity(event),
        "day": None,
        "time": event.event_time,
        # A submission's `resource` names an assessment, so an IRI would add a second one.
        "resource": (title or ("" if activity else target.id))[:250] or None,
        "count": 1,
        "measures": None,
    }


def _classify_activity(event: CaliperEvent) -> str:
    target = event.object.assignable or event.object
    asset_type = target.get_extension("asset_type")
    # The subtype of a course is one of its index pages, such as `grades` or `modules`.
    if asset_type == "course" and (subtype := target.get_extension("asset_subtype")):
        return subtype[:100]
    names = (asset_type, _get_term(target.type), _get_term(event.type))
    return next((_ACTIVITIES[name] for name in names if name in _ACTIVITIES), "other")


def _get_term(name: str) -> str:
    """Return the last segment of `name`, since Blackboard sends some terms as full IRIs."""
    return name.rpartition("/")[2].rpartition("#")[2]
