"""Suggested actions for the features on which a student is behind the course median."""

from dataclasses import dataclass

from tellwhy.datasets.profile import Profile
from tellwhy.features import descriptions
from tellwhy.features.definition import Feature
from tellwhy.predictions.explanations.sentences import MISSING_WORK_ACTION, NEXT_WORK_ACTION


@dataclass(frozen=True)
class StudyAction:
    """Among a topic's applicable actions, the one with the highest `priority` is shown."""

    text: str
    priority: int = 1


ACTIONS_BY_TOPIC = {
    "activity": StudyAction("You could set aside more time for the course.", 2),
    "breadth": StudyAction("You could catch up on the material that your class has been using."),
    "submissions": StudyAction("You could start your next assessment early."),
    "scores": StudyAction("You could go over the feedback on your marked work, and ask about it."),
}
# Expert feature kinds whose action overrides that of their topic.
_KINDS_BY_ACTION = {
    StudyAction(MISSING_WORK_ACTION, 2): (
        "missed long_missed missed_unlike_class missed_by_rarity common_work_handed_in "
        "handed_in_lead"
    ),
    StudyAction(NEXT_WORK_ACTION): "handed_in",
    StudyAction("You could visit the course more often, even briefly.", 3): (
        "active_days days_since_active"
    ),
    StudyAction("You could keep to a weekly routine, with no long gaps."): (
        "active_weeks steady_weeks longest_break"
    ),
    # The first can no longer change. Missing or unmarked work lowers the other two.
    None: "clicks_before_start score_earned scores_above_class_mean",
}
ACTIONS_BY_KIND = {
    kind: action for action, kinds in _KINDS_BY_ACTION.items() for kind in kinds.split()
}
# Clicks on these correlate with studying, but are not studying.
NON_STUDY_ACTIVITIES = ("homepage", "section", "grades", "survey", "other")


def get_action(feature: Feature, profile: Profile) -> StudyAction | None:
    """Return the action that improves `feature`, or None if it has none or no known direction."""
    if not feature.direction:
        return None
    entity_type, _, name = feature.topic.partition(":")
    if entity_type == "activity" and name and name not in NON_STUDY_ACTIVITIES:
        label = descriptions.get_label("activity", name, profile)
        return StudyAction(f"You could make more use of {label}.")
    return ACTIONS_BY_KIND.get(feature.recipe.get("kind", ""), ACTIONS_BY_TOPIC.get(feature.topic))
