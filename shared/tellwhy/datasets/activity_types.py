"""The common activity types that features use, and each platform's names for them."""

from collections.abc import Mapping

# Maps a common activity to its phrase in sentences, as in "clicks on ...".
COMMON_ACTIVITIES = {
    "homepage": "the course home page",
    "content": "the course's reading pages",
    "section": "the course's section pages",
    "file": "course files",
    "link": "links to other sites",
    "forum": "the forum",
    "quiz": "quizzes",
    "assignment": "assignment pages",
    "video": "videos",
    "wiki": "the wiki",
    "glossary": "the glossary",
    "meeting": "online meetings",
    "survey": "questionnaires",
    "tool": "interactive tools",
    "grades": "the grades page",
    "other": "other pages",
}

# Maps the activity of a submission event to the assessment's `kind`.
SUBMISSION_ACTIVITIES = {"assignment_submitted": "assignment", "quiz_submitted": "quiz"}

_PLATFORM_NAMES = {
    "homepage": "course home syllabus",
    "content": "oucontent page pages book lesson label scorm imscp",
    "section": "subpage sharedsubpage module modules",
    "file": "resource folder files attachment",
    "link": "url external_urls",
    "forum": "forumng hsuforum discussion discussions topics announcements chat",
    "quiz": "externalquiz quizzes question assessment quiz_submitted",
    "assignment": "assign assignments workshop turnitintooltwo assignment_submitted",
    "video": "media audio",
    "wiki": "ouwiki collaborations",
    "meeting": "oucollaborate ouelluminate bigbluebuttonbn zoom conferences",
    "survey": "questionnaire feedback choice",
    "tool": "dataplus dualpane htmlactivity repeatactivity lti h5pactivity hvp data external_tools",
    "grades": "gradebook",
    "other": "roster groups canvas_page_views",
}
# Maps the activity names of OULAD, Moodle, Canvas and xAPI to common activities.
PLATFORM_ACTIVITIES = {
    name: common for common, names in _PLATFORM_NAMES.items() for name in names.split()
}


def get_common_activity(activity: str, overrides: Mapping[str, str]) -> str:
    """Map `activity` by `overrides`, then by `PLATFORM_ACTIVITIES`, or return it unchanged."""
    lowercase = activity.lower()
    return overrides.get(activity) or PLATFORM_ACTIVITIES.get(
        lowercase, lowercase if lowercase in COMMON_ACTIVITIES else activity
    )
