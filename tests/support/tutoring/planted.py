"""Discovery on simulated learners, and live classification of new ones."""

import io
from datetime import datetime
from itertools import islice
from math import ceil

import numpy as np
import polars as pl

from tellwhy.datasets.profile import Profile
from tellwhy.tutoring import simulation
from tellwhy.tutoring.discovery import gains, log_features, pipeline
from tellwhy.tutoring.hints.policy import HintPolicy
from tellwhy.tutoring.hints.summaries import ActionSummary
from tellwhy.tutoring.hints.text import generate_hints
from tellwhy.tutoring.schemas import EPOCH, MILLISECOND, DiscoveryRequest, Pacing

REQUEST = DiscoveryRequest(name="t", dataset="d")
NO_SUBMISSIONS = pl.DataFrame(schema={"assessment": pl.String})


def build_tables(learners):
    files = simulation.build_import_files(learners)
    events = pl.read_csv(io.StringIO(files["events.csv"]), try_parse_dates=True)
    return events.with_columns(day=0, count=1), pl.read_csv(io.StringIO(files["enrolments.csv"]))


def run_discovery(events, enrolments):
    gain_table, gain_description = gains.compute_gains(enrolments, NO_SUBMISSIONS, REQUEST)
    return pipeline.discover_behaviours(
        lambda course: events.lazy().filter(course=course),
        gain_table,
        gain_description,
        Profile(),
        0.01,
    )


def build_policy(findings, **pacing):
    hints = generate_hints(findings.habits, findings.rules, findings.activities)
    return HintPolicy(findings, hints, Pacing(**pacing))


def summarise_prefix(learner, share):
    summary = ActionSummary()
    for action in islice(learner.generate_actions(), ceil(share * learner.length)):
        time = (datetime.fromisoformat(action["time"]) - EPOCH) // MILLISECOND
        summary.append((time, action["activity"]))
    return summary


def compare_with_regression(seed, training_count=200, test_count=500, **design):
    """Return the findings, and the balanced accuracy of the rules and of a logistic regression.

    Both predict new learners' planted group from a quarter of their actions. Only the regression
    is trained on the planted groups.
    """
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import balanced_accuracy_score
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    population = simulation.generate_learners(training_count + test_count, seed, **design)
    past, future = population[:training_count], population[training_count:]
    events, enrolments = build_tables(past)
    findings = run_discovery(events, enrolments)
    activities = list(findings.activities)
    summaries = [summarise_prefix(learner, 0.25) for learner in future]

    regression = make_pipeline(
        SimpleImputer(), StandardScaler(), LogisticRegression(class_weight="balanced")
    )
    (quarters,) = log_features.summarise_events(
        events, [learner.student for learner in past], activities, [0.25]
    )
    regression.fit(quarters, [learner.high for learner in past])
    values = np.array(
        [[s.compute_value(*f) for f in log_features.list_features(activities)] for s in summaries]
    )
    expected, policy = [learner.high for learner in future], build_policy(findings)
    predicted = [policy.classify(summary).group == "high" for summary in summaries]
    return (
        findings,
        balanced_accuracy_score(expected, predicted),
        balanced_accuracy_score(expected, regression.predict(values)),
    )
