"""The labels of a dataset's activities, measures, attributes and assessment kinds.

A template has slots, such as `{activity:forum}`, and is stored in its feature's recipe. The slots
are filled from the dataset's profile, so a changed label also applies to stored features.
"""

import re
from functools import lru_cache
from typing import Literal, cast
from urllib.parse import quote, unquote

from tellwhy.datasets.activity_types import COMMON_ACTIVITIES
from tellwhy.datasets.profile import Profile

EntityType = Literal["activity", "measure", "attribute", "kind"]

SLOT = re.compile(r"\{(activity|measure|attribute|kind):([^}]*)\}")
WORD_BOUNDARY = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")

ASSESSMENT_KINDS = {"assignment": "assignments", "quiz": "quizzes", "exam": "exams"}


def _build_slot(entity_type: EntityType, name: str) -> str:
    return f"{{{entity_type}:{quote(name, safe='')}}}"


def build_activity_slot(name: str) -> str:
    return _build_slot("activity", name)


def build_measure_slot(name: str) -> str:
    return _build_slot("measure", name)


def build_attribute_slot(name: str) -> str:
    return _build_slot("attribute", name)


def build_kind_slot(name: str) -> str:
    """Return the slot of an assessment kind. Its label is a plural, such as "exams"."""
    return _build_slot("kind", name)


@lru_cache(maxsize=4096)
def split_identifier(name: str) -> str:
    """Convert `mouse_wheel` or `MouseWheel` to "mouse wheel". An acronym keeps its case."""
    parts = [part if part.isupper() else part.lower() for part in WORD_BOUNDARY.split(name) if part]
    return " ".join(parts) or "unnamed"


def get_label(entity_type: EntityType, name: str, profile: Profile) -> str:
    """Return the label in `profile.words`, else the built-in label, else `name` split up."""
    if _is_fixed(entity_type, name):
        return ASSESSMENT_KINDS[name]
    if name in profile.words:
        return profile.words[name]
    label = split_identifier(name)
    if entity_type == "activity":
        return COMMON_ACTIVITIES.get(name) or f"“{label}”"
    return f"“{label}” assessments" if entity_type == "kind" else label


def _is_fixed(entity_type: EntityType, name: str) -> bool:
    """Relabelling the activity `quiz` must not change the assessment kind `quiz`."""
    return entity_type == "kind" and name in ASSESSMENT_KINDS


def _parse_slot(match: re.Match[str]) -> tuple[EntityType, str]:
    return cast(EntityType, match[1]), unquote(match[2])


def list_renameable_slots(template: str) -> list[tuple[EntityType, str]]:
    return [slot for slot in map(_parse_slot, SLOT.finditer(template)) if not _is_fixed(*slot)]


def fill_slots(template: str, profile: Profile) -> str:
    return SLOT.sub(lambda match: get_label(*_parse_slot(match), profile), template)
