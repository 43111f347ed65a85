import numpy as np
import polars as pl
import pytest
from scipy.stats import rankdata, zscore

from tellwhy.core.errors import InvalidInputError
from tellwhy.tutoring import simulation
from tellwhy.tutoring.discovery import clusters, gains, log_features, pipeline
from tellwhy.tutoring.discovery.rule_mining import MinedRule
from tellwhy.tutoring.hints import text
from tellwhy.tutoring.hints.explanations import HintContext, explain_hint
from tellwhy.tutoring.hints.policy import HintPolicy
from tellwhy.tutoring.hints.summaries import ActionSummary
from tellwhy.tutoring.schemas import DiscoveryRequest, Pacing, RuleCondition, TutorReport
from tests.support.tutoring import planted

PAUSES = "spread", "pause"


@pytest.fixture(scope="module")
def learners():
    return simulation.generate_learners(200, seed=7)


@pytest.fixture(scope="module")
def tables(learners):
    return planted.build_tables(learners)


@pytest.fixture(scope="module")
def findings(tables):
    return planted.run_discovery(*tables)


def test_planted_habits_are_recovered_and_rules_match_regression_accuracy():
    result, accuracy, regression = planted.compare_with_regression(seed=7)
    habits = {(habit.activity, habit.measure): habit.more_is_better for habit in result.habits}
    assert habits.items() >= simulation.PLANTED_HABITS.items()
    assert len(habits) <= len(simulation.PLANTED_HABITS) + 1
    assert 0.7 < regression < 0.95, "the groups must overlap"
    assert accuracy >= regression - 0.05


def test_support_and_confidence_match_the_satisfying_learners(findings, tables, learners):
    activities = list(findings.activities)
    (rows,) = log_features.summarise_events(
        tables[0], [learner.student for learner in learners], activities, [1]
    )
    columns = dict(zip(log_features.list_features(activities), rows.T, strict=True))
    sizes = {cluster.group: cluster.learners for cluster in findings.clusters}
    for rule in findings.rules:
        satisfied = np.ones(len(learners), bool)
        for condition in rule.conditions:
            values = columns[condition.activity, condition.measure]
            satisfied &= (
                values > condition.threshold if condition.above else values <= condition.threshold
            )
        assert rule.support * sizes[rule.group] == pytest.approx(rule.confidence * satisfied.sum())
        assert rule.weight == pytest.approx(rule.support * rule.confidence)
        assert rule.text.endswith("learn more." if rule.group == "high" else "learn less.")


def test_accuracy_increases_with_the_actions_seen(findings):
    first, *_, last = findings.accuracy
    assert first.baseline < first.accuracy < last.accuracy
    assert last.gain_baseline < last.gain_accuracy < last.accuracy


def test_habits_unrelated_to_gain_give_no_rules():
    result = planted.run_discovery(
        *planted.build_tables(simulation.generate_learners(120, effect=0, length=80))
    )
    assert not result.clusters_differ and not result.rules
    assert "do not differ" in result.verdict
    assert result.accuracy[-1].gain_accuracy < 0.62


def test_p_value_allows_for_repeated_enrolments():
    """Each of 30 students has five similar logs and gains. Logs and gains are independent."""
    rng, student_index = np.random.default_rng(0), np.repeat(np.arange(30), 5)

    def simulate_p_value():
        summaries = np.exp(rng.normal(size=(30, 9))[student_index] + rng.normal(0, 0.2, (150, 9)))
        raw_gains = rng.normal(size=30)[student_index] + rng.normal(0, 0.2, 150)
        return clusters.compute_p_value(summaries, zscore(rankdata(raw_gains)), student_index)

    assert np.mean([simulate_p_value() <= 0.05 for _ in range(40)]) <= 0.15


def test_too_few_learners_are_rejected(tables):
    with pytest.raises(InvalidInputError, match=r"needs 20 learners .* found 19"):
        planted.run_discovery(tables[0], tables[1].head(19))


def test_daily_counts_without_times_give_rules_on_shares_alone(tables):
    events = tables[0].group_by("course", "student", "activity", "day").agg(pl.sum("count"))
    result = planted.run_discovery(events.with_columns(time=pl.lit(None, pl.Datetime)), tables[1])
    assert result.habits and {habit.measure for habit in result.habits} == {"share"}


def test_an_activity_that_one_course_lacks_makes_no_rule(tables):
    second = pl.col("student").str.slice(1).cast(int) % 2 == 0
    events, enrolments = (
        table.with_columns(course=pl.when(second).then(pl.lit("B")).otherwise("course"))
        for table in tables
    )
    result = planted.run_discovery(
        events.filter(~second | (pl.col("activity") != "arc_click")), enrolments
    )
    assert {habit.activity for habit in result.habits} >= {"reset", "auto_solve"}
    assert "arc_click" not in result.activities


def test_minute_resolution_gives_no_rules_on_pauses(tables):
    result = planted.run_discovery(
        tables[0].with_columns(pl.col("time").dt.truncate("1m")), tables[1]
    )
    assert result.habits and {habit.measure for habit in result.habits} == {"share"}


def test_why_quotes_a_rule_on_the_reported_measure(findings):
    """The hint's top rule is on the spread of a pause, and its second rule on the mean."""
    pause = next(habit for habit in findings.habits if habit.measure == "pause")
    habits = [pause.model_copy(update={"measure": m, "more_is_better": False}) for m in PAUSES]
    features = [(pause.activity, measure) for measure in PAUSES]
    mined = [MinedRule(False, ((n, True, 12),), 1 - n / 2, 1) for n in range(2)]
    rules = [
        pipeline._build_rule(n, r, features, findings.activities) for n, r in enumerate(mined, 1)
    ]
    tutor = TutorReport.model_construct(
        **dict(findings) | {"habits": habits, "rules": rules},
        hints=text.generate_hints(habits, rules, findings.activities),
    )
    tally = [3, 2, 40 + 24_040, 40**2 + 24_040**2]  # pauses of 0.04 and 24.04 seconds
    context = HintContext(tutor, "h1", 1, 10, {"tallies": {pause.activity: tally}, "rules": [1, 2]})
    explanation = explain_hint(context, "why")
    assert "you had paused for 12.04 seconds" in explanation
    assert "Learners who pause for more than 12 seconds" in explanation


def compute_gain_list(submissions=planted.NO_SUBMISSIONS, options=None, **columns):
    enrolments = pl.DataFrame({"course": "c", "student": list("abc"), **columns})
    request = DiscoveryRequest(name="t", dataset="d", **options or {})
    return (
        gains.compute_gains(enrolments, submissions, request)[0].sort("student")["gain"].to_list()
    )


def test_gain_is_the_normalised_change():
    tests = {"pretest": [20, 50, 80], "score": [60, 50, 60]}
    assert compute_gain_list(options={"max_score": 100}, **tests) == [0.5, 0, -0.25]
    assert compute_gain_list(**tests) == [pytest.approx(2 / 3), 0, -0.25]
    with pytest.raises(InvalidInputError, match="max_score"):
        compute_gain_list(options={"max_score": 70}, **tests)


def test_gains_come_from_assessments_scores_or_outcomes():
    marks = {"assessment": ["Quiz 1", "Quiz 2"], "score": [4.0, 7.0]}
    submissions = pl.DataFrame({"course": "c", "student": "a", **marks})
    options = {"pre_test": "Quiz 1", "post_test": "Quiz 2", "max_score": 10}
    assert compute_gain_list(submissions, options) == [0.5]
    assert compute_gain_list(score=[3.0, None, 1.0]) == [3, 1]
    assert compute_gain_list(score=None, outcome=["pass", "fail", None]) == [1, 0]
    with pytest.raises(InvalidInputError, match="Quiz 1, Quiz 2"):
        compute_gain_list(submissions, {"pre_test": "entry"})


@pytest.mark.parametrize(
    ("ranking", "expected_hint", "weight"), [("sum", "many", 0.8), ("max", "one", 0.5)]
)
def test_hints_rank_by_sum_or_max_of_rule_weights(findings, ranking, expected_hint, weight):
    report = findings.model_copy()
    draft, *_ = text.generate_hints(findings.habits, findings.rules, findings.activities)
    resets = RuleCondition(activity="reset", measure="share", above=True, threshold=0.5)
    rarely = resets.model_copy(update={"above": False})
    rules = [("low", 0.5, resets), ("low", 0.4, resets), ("low", 0.4, resets), ("high", 1, rarely)]
    report.rules = [
        report.rules[0].model_copy(update={"rule": n, "group": g, "weight": w, "conditions": [c]})
        for n, (g, w, c) in enumerate(rules)
    ]
    hints = [
        draft.model_copy(update={"hint": name, "rules": triggers})
        for name, triggers in (("one", [0]), ("many", [1, 2]))
    ]
    summary = ActionSummary(10, tallies={"reset": [10, 0, 0, 0]})
    step = HintPolicy(report, hints, Pacing(ranking=ranking)).advance(summary, {})
    assert (step.hint.hint, step.evidence["ranking"][0]["weight"]) == (expected_hint, weight)
