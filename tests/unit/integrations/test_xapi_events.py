"""Which statements are clicks, in the shapes that Moodle's xAPI logstore sends."""

import pytest

from tellwhy.integrations.xapi.events import build_event
from tellwhy.integrations.xapi.statements import Statement

SITE = "https://moodle.example.org"
INFO = "http://lrs.learninglocker.net/define/extensions/info"
STUDENT = {"account": {"homePage": SITE, "name": "17"}}
TEACHER = {"account": {"homePage": SITE, "name": "2"}}


def build_activity(path, activity_type, name="Título"):
    definition = {"type": f"https://example.org/types/{activity_type}", "name": {"es": name}}
    return {"id": f"{SITE}/{path}", "definition": definition}


COURSE = build_activity("course/view.php?id=8", "course", "Historia")
GROUP = build_activity("group/index.php?id=3", "group")
BADGE = build_activity("badges/overview.php?id=1", "badge")
MEETING = build_activity("mod/bigbluebuttonbn/view.php?id=4", "meeting")
LESSON = build_activity("mod/lesson/view.php?id=7#lesson", "lesson-session")
QUIZ = build_activity("mod/quiz/view.php?id=6", "assessment", "Prueba 1")
ATTEMPT = build_activity("mod/quiz/attempt.php?attempt=90&cmid=6", "attempt", "Prueba 1 Attempt 90")
REVIEW = build_activity("review.php?attempt=90", "review")
ASSIGNMENT = build_activity("mod/assign/view.php?id=5", "assignment", "Final Submission")
SUBMISSION = build_activity(
    "mod/assign/view.php?id=5#submission", "submission", "Final Submission Submission"
)
FEEDBACK = build_activity("mod/assign/view.php?id=5#feedback", "feedback")


def convert_statement(verb, activity, context):
    verb = {"id": f"https://example.org/verbs/{verb}"}
    body = {"actor": STUDENT, "verb": verb, "object": activity, "context": context}
    return build_event(Statement.model_validate(body), "c1")


@pytest.mark.parametrize(
    ("verb", "activity", "instructor", "is_click"),
    [
        ("scored", SUBMISSION, TEACHER, False),
        ("receive", REVIEW, TEACHER, False),
        ("enrolled", COURSE, TEACHER, False),
        ("suspended", COURSE, TEACHER, False),
        ("resumed", COURSE, TEACHER, False),
        ("leave", COURSE, TEACHER, False),
        ("join", GROUP, TEACHER, False),
        ("leave", GROUP, TEACHER, False),
        ("achieved", BADGE, TEACHER, False),
        ("achieved", BADGE, None, False),
        ("forfeited", BADGE, TEACHER, False),
        ("exceeded", ATTEMPT, None, False),
        ("completed", COURSE, None, False),
        ("viewed", FEEDBACK, TEACHER, True),
        ("receive", REVIEW, STUDENT, True),
        ("join", GROUP, STUDENT, True),
        ("join", MEETING, None, True),
        ("join", MEETING, TEACHER, True),
        ("resumed", LESSON, None, True),
    ],
)
def test_only_the_students_own_actions_are_clicks(verb, activity, instructor, is_click):
    context = {"instructor": instructor} if instructor else {}
    assert (convert_statement(verb, activity, context) is not None) == is_click


@pytest.mark.parametrize(
    ("event_name", "activity", "is_submission"),
    [
        (r"\mod_quiz\event\attempt_submitted", ATTEMPT, True),
        (r"\mod_quiz\event\attempt_abandoned", ATTEMPT, False),
        (r"\core\event\course_module_completion_updated", QUIZ, False),
    ],
)
def test_the_moodle_event_decides_what_completed_means(event_name, activity, is_submission):
    context = {"extensions": {INFO: {"event_name": event_name}}}
    event = convert_statement("completed", activity, context)
    assert (event and event["activity"]) == ("quiz_submitted" if is_submission else None)


def test_a_context_agent_can_be_the_instructor():
    types = ["https://example.org/types/instructor"]
    agents = [{"objectType": "contextAgent", "agent": TEACHER, "relevantTypes": types}]
    assert convert_statement("scored", SUBMISSION, {"contextAgents": agents}) is None


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("verb", "activity", "parents", "expected"),
    [
        ("submit", SUBMISSION, [ASSIGNMENT], ("assignment_submitted", "Final Submission")),
        ("submit", ASSIGNMENT, [], ("assignment_submitted", "Final Submission")),
        ("viewed", FEEDBACK, [ASSIGNMENT], ("assign", "Final Submission")),
        ("completed", ATTEMPT, [QUIZ], ("quiz_submitted", "Prueba 1")),
        ("completed", ATTEMPT, [{"id": QUIZ["id"]}], ("quiz_submitted", "Prueba 1 Attempt 90")),
        (
            "submitted",
            build_activity("tries/4", "attempt", "Try 4"),
            [build_activity("work/1", "assessment", "Lab report")],
            ("assignment_submitted", "Lab report"),
        ),
    ],
)
def test_a_part_takes_the_name_of_its_activity(verb, activity, parents, expected, order):
    context = {"contextActivities": {"parent": [*parents, COURSE][::order]}}
    event = convert_statement(verb, activity, context)
    assert (event["activity"], event["resource"]) == expected
