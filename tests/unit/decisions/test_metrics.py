import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from tellwhy.decisions import metrics
from tests.support.decisions.simulation import simulate_log

TEXT_COLUMNS = ["participant", "condition", "initial", "advice", "final", "truth"]


def build_log(*rows):
    schema = dict.fromkeys(TEXT_COLUMNS, pl.String) | {"trust": pl.Float64, "seconds": pl.Float64}
    return pl.DataFrame([(*row, None, None)[:8] for row in rows], schema, orient="row")


def test_every_metric_follows_its_definition():
    log = build_log(
        ("p1", "a", "B", "A", "A", "A", 2, 10),  # switched to right advice
        ("p1", "a", "B", "A", "B", "A", 3, 20),  # rejected right advice
        ("p1", "a", "A", "B", "C", "A", 5, 30),  # rejected wrong advice, and still ended wrong
        ("p2", "a", "A", "B", "A", "A", 4, 40),  # kept a right answer
        ("p2", "a", None, "B", "B", "A", 3, None),  # followed wrong advice, with no unaided answer
    )
    expected = {
        "participants": 2,
        "decisions": 5,
        "appropriate_compliance": 3,
        "overcompliance": 1,
        "undercompliance": 1,
        "disagreements": 4,
        "switches": 1,
        "switch_ratio": 25,
        "rair": 1 / 2,
        "rsr": 1 / 2,
        "agreement": 2 / 5,
        "decision_time": 25,
        "trust": 17 / 5,
        "initial_trust": (2 + 4) / 2,
        "trust_difference": (3 - 1) / 2,
        "human_accuracy": 2 / 4,
        "model_accuracy": 2 / 5,
        "team_accuracy": 2 / 5,
        "overcompliance_rate": 1 / 3,
        "undercompliance_rate": 1 / 2,
        "appropriate_compliance_mean": 3 / 2,
    }
    actual = metrics.compute_metrics(log, ["condition"]).select(list(expected)).row(0, named=True)
    assert actual == pytest.approx(expected)


def test_rate_with_zero_denominator_is_null():
    row = metrics.compute_metrics_with_intervals(
        build_log(("p1", "a", "A", "A", "A", "A")), []
    ).row(0, named=True)
    for name in ("switch_ratio", "rair", "rsr", "overcompliance_rate", "trust", "agreement_low"):
        assert row[name] is None
    assert metrics.compute_metrics(build_log(), []).row(0, named=True)["agreement"] is None


answers = st.sampled_from("ABC")
decisions = st.tuples(
    st.sampled_from(["p1", "p2", "p3"]),
    st.sampled_from("ab"),
    st.none() | answers,
    answers,
    answers,
    answers,
)


@given(st.lists(decisions, min_size=1, max_size=30))
@settings(max_examples=40, derandomize=True, deadline=None)
def test_the_three_compliance_counts_add_up_to_the_decisions(rows):
    for group in metrics.compute_metrics_with_intervals(build_log(*rows), ["condition"]).to_dicts():
        counts = (
            group["appropriate_compliance"] + group["overcompliance"] + group["undercompliance"]
        )
        assert counts == group["decisions"] == sum(row[1] == group["condition"] for row in rows)
        if group["participants"] > 1:
            assert 0 <= group["agreement_low"] <= group["agreement"] <= group["agreement_high"] <= 1


def test_decisions_without_advice_or_truth_are_counted_separately():
    log = build_log(("p1", "a", "A", None, "A", "A"), ("p1", "a", "B", "A", "A", None))
    row = metrics.compute_metrics(log, []).row(0, named=True)
    assert (row["unadvised"], row["pending"], row["appropriate_compliance"]) == (1, 1, 0)
    assert (row["team_accuracy"], row["switch_ratio"], row["rair"]) == (1, 100, None)


def test_an_interval_is_the_t_interval_of_the_participants_means():
    log = simulate_log(15).filter(condition="expert")
    means = log.group_by("participant").agg(pl.col("seconds").mean())["seconds"]
    row = metrics.compute_metrics_with_intervals(log, []).row(0, named=True)
    expected = stats.ttest_1samp(means, 0).confidence_interval()
    assert (row["decision_time_low"], row["decision_time_high"]) == pytest.approx(expected)


def test_repeating_each_answer_does_not_narrow_an_interval():
    log = simulate_log(15)
    once, thrice = (
        metrics.compute_metrics_with_intervals(pl.concat([log] * n), []) for n in (1, 3)
    )
    assert thrice["rair_low"].item() == pytest.approx(once["rair_low"].item())


def test_intervals_of_counts_and_times_are_non_negative():
    log = build_log(("p1", "a", "A", "B", "B", "A", 1, 2), ("p2", "a", "A", "B", "A", "A", 5, 30))
    row = metrics.compute_metrics_with_intervals(log, ["condition"]).row(0, named=True)
    assert row["overcompliance_mean_low"] == row["decision_time_low"] == 0
