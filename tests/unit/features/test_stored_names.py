"""Stored models compute their features from `recipe`, so its strings and keys may not change."""

import pytest

from tellwhy.datasets.synthetic import PROFILE, generate
from tellwhy.features import registry
from tellwhy.features.families.expert.registry import CALCULATORS
from tests.support.snapshots import take_single_snapshot

RELEASED_NAMES = """
active_days active_weeks activities_used attribute_is attribute_value carried_over clicks
clicks_before_start clicks_on common_work_handed_in core_items_opened course_is_like days_overdue
days_since_active days_to_spare days_using deadlines_missed enrolled_ahead handed_in
handed_in_ahead handed_in_lead highest_score items_opened items_worked_on latest_score long_missed
longest_break lowest_score mean_score mean_score_standing minutes_present missed missed_by_rarity
missed_unlike_class new_items_opened popular_items_opened score_earned score_lead
scores_above_class_mean steady_weeks total total_in
"""


def test_every_released_expert_feature_is_registered():
    assert set(RELEASED_NAMES.split()) <= CALCULATORS.keys()


@pytest.mark.parametrize(
    ("family", "expected"),
    [
        ("featuretools", {"table", "aggregate", "column", "transform", "where", "ranked"}),
        ("tsfresh", {"step", "activity", "measure", "calculator", "parameters"}),
    ],
)
def test_recipes_have_the_released_keys(family, expected):
    snapshot = take_single_snapshot(generate(20, finished=1, running=0), "SYN-1", 20, PROFILE)
    features = registry.list_candidates([snapshot], PROFILE, family)
    assert {key for feature in features for key in feature.recipe} == expected | {"wording"}
