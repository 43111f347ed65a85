import re
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tellwhy.datasets.profile import Profile
from tellwhy.features import descriptions, registry
from tellwhy.features.descriptions.tsfresh.series import (
    SeriesChannel,
    SeriesStep,
    describe_calculation,
)
from tellwhy.features.families.tsfresh import calculators
from tests.support.features.courses import FAMILIES, build_snapshot, compute_family, get_candidates

IDENTIFIER = re.compile(r"[_{}\"]|\bNone\b|\b[A-Z]{3,}\b|\d\.\d{4}|e[+-]\d|[a-z][A-Z]|  ")


@pytest.mark.parametrize("clock", ["day", "action"])
def test_every_feature_has_a_unique_name_and_plain_description(clock):
    features = [item for family in FAMILIES for item in get_candidates(family, clock)]
    for field in ("name", "description"):
        counts = Counter(getattr(item, field) for item in features)
        assert [text for text, count in counts.items() if count > 1] == []
    for item in features:
        assert not IDENTIFIER.search(f"{item.description} {item.unit}"), item
        # For staff, "you" becomes "they", so it has to be a subject.
        assert not re.search(r"\b(for|to|of|with|than|by) you\b(?! usually)", item.description), (
            item
        )
        assert not re.search(r"\(\d+\)$", item.description), item
        assert item.description[0].isupper() and item.unit and item.functions, item
        assert 1 <= item.readability <= 5 and item.depth >= 1, item


@pytest.mark.parametrize("step", SeriesStep)
@pytest.mark.parametrize("source", [{}, {"activity": "forum"}, {"measure": "mouse_wheel"}])
def test_all_783_calculations_have_different_sentences(step, source):
    templates = [
        describe_calculation(SeriesChannel(step, **source), item.calculator, dict(item.parameters))
        for item in calculators.list_all_calculations()
    ]
    assert len({sentence for sentence, _, _ in templates}) == 783


def test_readability_is_ordered_by_root_function_and_depth():
    by_root = [
        descriptions.estimate_readability(r, 1, ["median"])
        for r in ("score", "click", "mouse wheel")
    ]
    by_function = [
        descriptions.estimate_readability("click", 1, [f]) for f in ("median", "sum", "variance")
    ]
    by_depth = [
        descriptions.estimate_readability("click", depth, ["median"]) for depth in (1, 2, 3)
    ]
    for estimates in (by_root, by_function, by_depth):
        assert estimates == sorted(set(estimates), reverse=True)


def test_mean_of_running_totals_is_less_readable_than_max_or_sum():
    readability = {item.name: item.readability for item in get_candidates("featuretools")}
    stack = "{}(submissions.CUM_SUM(score) by student)".format
    assert (
        readability[stack("MEAN")]
        < 4
        < min(readability[stack("MAX")], readability["SUM(submissions.score)"])
    )


def test_effort_and_lateness_features_have_directions():
    direction = {
        item.name: item.direction for f in registry.AUTOMATIC_FAMILIES for item in get_candidates(f)
    }
    effort = ["SUM(visits.count)", "MIN(submissions.PERCENTILE(score))", "forum__mean"]
    lateness = ["MAX(submissions.days_late)", "clicks__value_count__value_0"]
    assert [direction[name] for name in effort + lateness] == [-1, -1, -1, 1, 1]


def test_word_frequency_is_higher_for_common_words():
    assert (
        descriptions.compute_word_frequency("Number of days")
        > 5
        > descriptions.compute_word_frequency("Spectral kurtosis")
    )


def test_profile_words_and_sentences_apply_to_existing_features():
    profile = Profile(words={"forum": "the café"}, sentences={"clicks__mean": "How busy you are"})
    before = get_candidates("tsfresh")
    after = {item.name: item.description for item in descriptions.reword_features(before, profile)}
    assert after["forum__maximum"] == "Your most clicks on the café in one day"
    assert after["clicks__mean"] == "How busy you are"
    assert not any("forum" in sentence for sentence in after.values())
    assert (
        descriptions.reword_features(descriptions.reword_features(before, profile), Profile())
        == before
    )


@settings(max_examples=4, deadline=None, derandomize=True)
@given(st.lists(st.text(min_size=1, max_size=6), max_size=2))
def test_any_activity_names_give_distinct_names_and_sentences(names):
    names = [*names, "Text_Editor", "TextEditor", "clicks", "{quantity}"]
    course = build_snapshot(
        {"student": ["a"] * len(names) + ["b"] * len(names), "activity": names * 2}, 0
    )
    features = [
        item
        for f in registry.AUTOMATIC_FAMILIES
        for item in registry.list_candidates([course], Profile(), f)
    ]
    assert len({item.name for item in features}) == len(features)
    assert len({item.description for item in features}) == len(features)
    assert not any(re.search("[_{}]", item.description) for item in features)


@pytest.mark.parametrize(("clock", "table"), [("day", "visits"), ("action", "actions")])
def test_measure_may_have_the_name_of_a_submissions_column(clock, table):
    course = build_snapshot({"student": list("aab"), "score": [1.0, 2, 4], "kind": 1.0}, 0, clock)
    features, values = compute_family(course, "featuretools")
    assert values[f"SUM({table}.score)"].to_list() == [3, 4]
    assert features[f"SUM({table}.score)"].topic == "measure:score"
