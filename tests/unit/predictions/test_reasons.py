import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import spearmanr
from sklearn.metrics import cohen_kappa_score

from tellwhy.datasets.profile import Profile
from tellwhy.features.definition import Feature
from tellwhy.predictions import charts, comparison
from tellwhy.predictions.explanations import actions, reasons, sentences, suggestions
from tellwhy.predictions.explanations.reasons import CourseStatistics


def make_feature(name, topic, direction=-1, **recipe):
    return Feature(
        name=name,
        family="expert",
        description=name,
        unit="days",
        root="click",
        depth=1,
        functions=("count",),
        readability=5,
        topic=topic,
        direction=direction,
        recipe=recipe,
    )


FEATURES = [
    make_feature("days", "activity"),
    make_feature("days_rank", "activity", of="days"),
    make_feature("missed", "submissions", direction=1),
    make_feature("mark", "scores"),
    make_feature("attempts", "background", direction=0),
]
ALL_AT_RISK = np.ones(11, bool)
DIRECTIONS = np.array([-1, -1, 1, -1, 0])


def generate_course(seed, size=30):
    rng = np.random.default_rng(seed)
    values = rng.integers(0, 6, (size, len(FEATURES))).astype(float)
    values[rng.random(values.shape) < 0.1] = np.nan
    return CourseStatistics(FEATURES, values), rng.normal(size=values.shape)


def test_a_count_and_its_rank_merge_into_one_reason_with_the_count():
    statistics = CourseStatistics(FEATURES, np.tile(np.arange(11.0)[:, None], 5))
    risk_contributions = np.tile([0.0, 0.5, 0, 0.3, 0], (11, 1))
    risk_contributions[:, 0] = 0.1
    selection = reasons.select_reasons(statistics, risk_contributions, at_risk=np.ones(11, bool))
    assert selection.features[0].tolist() == [0, 3, -1]
    assert selection.numbers[0, :2] == pytest.approx([0.6, 0.3])


def test_the_first_reason_supports_the_verdict():
    statistics = CourseStatistics(FEATURES, np.tile(np.arange(11.0)[:, None], 5))
    risk_contributions = np.tile([0.2, 0, -0.9, 0.3, 0], (11, 1))
    for at_risk, order in ((True, [3, 2, 0]), (False, [2, 3, 0])):
        assert (
            reasons.select_reasons(statistics, risk_contributions, np.full(11, at_risk))
            .features[0]
            .tolist()
            == order
        )


def test_a_small_contribution_at_the_median_is_no_reason():
    values = np.tile(np.arange(11.0)[:, None], 5)
    values[:, 3] = 0
    selection = reasons.select_reasons(
        CourseStatistics(FEATURES, values), np.tile([1, 0, 0, 0.3, 0], (11, 1)), ALL_AT_RISK
    )
    assert selection.features[0].tolist() == [0, -1, -1]


@pytest.mark.parametrize(
    ("student_values", "expected_actions"),
    [
        ({"days_to_spare": -9}, ["start your next assessment early"]),
        ({"days_to_spare": -9, "missed": 1}, ["hand in the work that is missing"]),
        ({"score_earned": -9, "days_using": -9}, []),
    ],
)
def test_the_action_matches_the_feature_with_a_deficit(student_values, expected_actions):
    features = [
        make_feature("days_to_spare", "submissions", kind="days_to_spare"),
        make_feature("missed", "submissions", direction=1, kind="missed"),
        make_feature("score_earned", "scores", kind="score_earned"),
        make_feature("days_using", "activity:homepage", kind="days_using"),
    ]
    feature_actions = [actions.get_action(feature, Profile()) for feature in features]
    values = np.zeros((11, 4))
    values[0] = [student_values.get(feature.name, 0) for feature in features]
    weights = np.array([-1, 1, -1, -1])
    (indexes, *_) = suggestions.select_suggestions(
        CourseStatistics(features, values),
        [action.priority if action else 0 for action in feature_actions],
        values * weights,
        values @ weights,
        lambda _, changed: changed @ weights,
        min_improvement=0.1,
    ).features
    texts = [feature_actions[index].text for index in indexes if index >= 0]
    assert len(texts) == len(expected_actions) and all(
        map(str.__contains__, texts, expected_actions, strict=True)
    )


@pytest.mark.parametrize(("value_count", "typical"), [(9, np.nan), (10, 4), (11, 5)])
def test_a_comparison_needs_ten_known_values(value_count, typical):
    values = np.full((20, 1), np.nan)
    values[:value_count, 0] = np.arange(value_count)
    np.testing.assert_equal(CourseStatistics(FEATURES[:1], values).medians[0], [typical])


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(0, 10_000))
def test_no_reason_contradicts_the_comparison_beside_it(seed):
    statistics, risk_contributions = generate_course(seed)
    selection = reasons.select_reasons(
        statistics, risk_contributions, at_risk=risk_contributions.sum(axis=1) > 0
    )
    rows, positions = np.nonzero(selection.features >= 0)
    indexes, effect = selection.features[rows, positions], selection.numbers[rows, positions]
    worse_than_class = (statistics.values - statistics.medians)[rows, indexes] * DIRECTIONS[indexes]
    assert len(rows) > 20
    assert not (worse_than_class * effect < 0).any()
    topics = np.array([feature.topic for feature in FEATURES])
    assert effect == pytest.approx(
        (risk_contributions[rows] * (topics == topics[indexes, None])).sum(axis=1)
    )


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(0, 10_000))
def test_a_suggestions_estimate_equals_the_models_prediction(seed):
    statistics, risk_contributions = generate_course(seed)
    weights = np.array([-0.02, -0.01, 0.03, 0.0, 0.05])  # this model ignores marks

    def predict_risks(_, values):
        return np.nan_to_num(values) @ weights

    estimates = predict_risks(None, statistics.values)
    selection = suggestions.select_suggestions(
        statistics,
        DIRECTIONS != 0,
        risk_contributions,
        estimates,
        predict_risks,
        min_improvement=0.01,
    )
    shortfall = np.nan_to_num((statistics.values - statistics.medians) * DIRECTIONS).clip(min=0)
    gains = shortfall * np.abs(weights)
    expected = {0: gains[:, :2].sum(axis=1), 1: gains[:, :2].sum(axis=1), 2: gains[:, 2]}
    rows, positions = np.nonzero(selection.features >= 0)
    assert len(rows)
    for row, position in zip(rows, positions, strict=True):
        feature_index = selection.features[row, position]
        assert shortfall[row, feature_index] > 0
        assert estimates[row] - selection.numbers[row, position] == pytest.approx(
            expected[feature_index][row]
        )


@pytest.mark.parametrize(
    ("value", "typical", "unit", "ending"),
    [
        (1.0, 7.0, "days", "1 day, against 7 days for a typical student in your class."),
        (1.0, None, "activities", "1 activity."),
        (1.0, None, "earlier attempts", "1 earlier attempt."),
        (None, 72.0, "%", "not known, against 72% for a typical student in your class."),
        (0.0, 0.0, "days", "0 days, like a typical student in your class."),
        (9.524, 61.9, "%", "9.5%, against 62% for a typical student in your class."),
        (1.0, 0.0, "yes or no", "yes, unlike a typical student in your class."),
        (66.66, 66.71, "%", "66.66%, against 66.71% for a typical student in your class."),
        (12345.0, 1.0, "", "12,345, against 1 for a typical student in your class."),
    ],
)
def test_a_fact_gives_the_value_against_the_class(value, typical, unit, ending):
    assert (
        sentences.format_comparison("Work", value, typical, unit, staff=False) == f"Work: {ending}"
    )


def test_the_third_person_leaves_quoted_names_unchanged():
    text = sentences.to_third_person("Your clicks on “your turn”, when you were active")
    assert text == "Their clicks on “your turn”, when they were active"
    assert (
        sentences.to_third_person("Work set for you that you did")
        == "Work set for them that they did"
    )


def test_the_bars_of_a_shortened_chart_still_add_up():
    sizes = np.random.default_rng(0).normal(size=40)
    rows = [{"description": "d", "value": 1, "unit": "", "contribution": size} for size in sizes]
    bars = charts.build_contribution_chart(rows)["data"]["values"]
    assert len(bars) == 12
    assert sum(bar["size"] for bar in bars) == pytest.approx(sizes.sum())


def test_agreement_matches_scikit_learn_and_scipy():
    rng = np.random.default_rng(0)
    first = rng.random(200)
    second = first + rng.normal(0, 0.3, 200)

    def build_table(risks):
        students = [f"s{number}" for number in range(200)]
        return pl.DataFrame(
            {"course": "c", "student": students, "estimate": risks, "at_risk": risks > 0.6}
        )

    pairs = comparison.pair_predictions(build_table(first), build_table(second).reverse())
    (row,) = comparison.compute_agreement(pairs).to_dicts()
    assert row["kappa"] == pytest.approx(cohen_kappa_score(first > 0.6, second > 0.6))
    assert row["rank_correlation"] == pytest.approx(spearmanr(first, second).statistic)
    assert row["only_this"] == ((first > 0.6) & (second <= 0.6)).sum()
