"""Each description is reimplemented from its literal text, and must equal the feature's value."""

# ruff: noqa: E501 (a sentence is easier to check on one line)

from collections import Counter
from functools import cache
from itertools import accumulate, groupby, pairwise
from statistics import mean, median, pstdev, stdev

import numpy as np
import polars as pl
import pytest
from scipy.stats import percentileofscore

from tests.support.features.courses import (
    build_snapshot,
    compute_family,
    get_candidates,
    get_snapshot,
)
from tests.support.snapshots import compute_features

X = [0, 3, 0, 0, 0, 9, 2, 1, 0, 0, 12, 12, 5, 0, 1, 0, 7, 3, 0, 4]
N, DAYS = len(X), np.arange(len(X))
CHANGES = [after - before for before, after in pairwise(X)]
SCALE = "(0 is the start of the course, 1 is now)"


def find_longest_run(flags):
    return max(len(list(run)) for flag, run in groupby(flags) if flag)


def correlate_wave(shape, cycles):
    return float(np.dot(X, shape(2 * np.pi * cycles * DAYS / N)))


def summarize_chunks(summary):
    return [summary(X[start : start + 5]) for start in range(0, N, 5)]


SERIES = {
    "Your total # over the course so far": sum(X),
    "Your average # per day": mean(X),
    "Your # on a typical day (the median)": median(X),
    "Your most # in one day": 12,
    "Your average # on the 7 days with the most": mean(sorted(X)[-7:]),
    "Number of # that 60% of your days stayed at or under": np.quantile(X, 0.6),
    "Total of your daily #, each squared so that big days count far more": sum(x * x for x in X),
    "Number of days with no #": 9,
    "Share of days with no #": 9 / N,
    "Number of days on which your # came to exactly 1": 2,
    "Number of days with at least −1 but fewer than 1 #": 9,
    "Number of days on which you used the forum more than you usually do": sum(x > mean(X) for x in X),
    "Longest run of days on which you used the forum less than you usually do": find_longest_run(x < mean(X) for x in X),
    "Longest run of days on which you used the forum more than you usually do": 3,
    "Number of times that your daily # switched between none and some": sum(bool(a) != bool(b) for a, b in pairwise(X)),
    "Number of days with more # than both the day before and after": 4,
    "Number of days with more # than each of the 3 days before and after": 2,
    f"When you first had your most # in one day {SCALE}": 10 / N,
    f"When you last had your most # in one day {SCALE}": 12 / N,
    f"When you reached 40% of your # {SCALE}": 11 / N,
    "Share of your # in the sixth of 10 parts of the course so far, with big days counting far more": 288 / sum(x * x for x in X),
    "Usual spread of your daily # around your average": pstdev(X),
    "Spread of your daily #, compared with your average": pstdev(X) / mean(X),
    "Share of days on which your # differed from your average by more than 2 times your usual spread": 2 / N,
    "Whether the usual spread of your daily # is over 30% of the gap between your lowest and highest": pstdev(X) > 0.3 * 12,
    "Whether the usual spread of your daily # is over 35% of the gap between your lowest and highest": pstdev(X) > 0.35 * 12,
    "Whether the average and the median of your daily # differ by less than 15% of the gap between your lowest and highest": mean(X) - median(X) < 0.15 * 12,
    "Whether you had your most # on more than one day": True,
    "Share of days with the same number of # as some other day": 15 / N,
    "Share of the different values in your daily # that came up more than once": 4 / 9,
    "Total of your # on days with the same number as some other day": 32,
    "Total of the values in your daily # that came up more than once, each added once": 16,
    "Number of different values in your daily #, divided by the number of days": 9 / N,
    "Change in your # from the first day to the latest, averaged per day": 4 / 19,
    "Average size of the change in your # from one day to the next": mean(map(abs, CHANGES)),
    "Total size of the ups and downs in your # from one day to the next": sum(map(abs, CHANGES)),
    "Average size of the change in your # from one day to the next, where both days were in your highest 40% (0 if that never happened)": mean([0, 7, 4]),
    "How fast your daily # rose over time (negative for a fall)": np.polyfit(DAYS, X, 1)[0],
    "Starting level of the trend line through your daily #": np.polyfit(DAYS, X, 1)[1],
    "How steadily your daily # rose over time (negative for a fall)": np.corrcoef(DAYS, X)[0, 1],
    "How fast your highest daily # rose over time (negative for a fall), taking 5 days at a time": np.polyfit(range(4), summarize_chunks(max), 1)[0],
    "How much your # bunch up, by multiplying sets of three days, 2 apart": mean(X[i] * X[i + 2] * X[i + 4] for i in range(N - 4)),
    "Match of your # to a wave that starts at its top and comes round 3 times over the course so far": correlate_wave(np.cos, 3),
    "Match of your # to a wave that starts by falling and comes round twice over the course so far": -correlate_wave(np.sin, 2),
    "Strength of a rhythm in your # that comes round once over the course so far": np.hypot(correlate_wave(np.cos, 1), correlate_wave(np.sin, 1)),
}  # fmt: skip

RAMP = np.arange(56)
WEEKLY = np.where(RAMP % 7 == 0, 9, 1)
NOISE = np.random.default_rng(0).integers(0, 10, 56)


def build_burst(centre):
    return np.where(abs(RAMP - centre) <= 2, 9, 1)


def build_fortnightly_cycle(peak):
    return (20 + 10 * np.cos(2 * np.pi * (RAMP - peak) / 14)).round()


# Descriptions that imply no formula, each with a series that scores higher and one lower.
ORDERED_PAIRS = {
    "How closely your daily # resemble your own 7 days earlier": (WEEKLY, NOISE),
    "Weight of the value 7 days back in a formula that predicts your # from the previous 10 days": (3 * WEEKLY + NOISE, NOISE),
    "How hard it is to guess your # from the 2 days before, to within 50% of your usual spread": (NOISE, WEEKLY),
    "How often a new pattern appears in your daily #, when sorted into 5 levels": (NOISE, build_burst(9)),
    "How varied the up-and-down patterns of your # are over runs of 3 days": (NOISE, RAMP),
    "How evenly your daily # are spread over 10 levels from your lowest to your highest": (RAMP, WEEKLY),
    "How far a few high days, rather than low ones, stand out in your #": (WEEKLY, 10 - WEEKLY),
    "How much rare, extreme days dominate your #": (build_burst(9), RAMP),
    "How jagged the graph of your daily # is, for its spread": (NOISE, RAMP),
    "How much the rise in your # sped up per day, from the first days to the latest": (RAMP**2, RAMP),
    "How easily chance alone could give as clear a trend as that in your daily #": (NOISE, RAMP + NOISE),
    "How much a burst of your #, about 4 days wide and centred 9 days after the first, stands out from the days around it": (build_burst(9), build_burst(13)),
    "How early the peaks are in a rhythm of your # that comes round 4 times over the course so far": (build_fortnightly_cycle(1), build_fortnightly_cycle(4)),
    "Average speed of the rhythms in your daily #, weighted by their strength": (RAMP % 2, build_fortnightly_cycle(0)),
    "Smoothed power of a rhythm in your # that comes round 8 times over the course so far (or over 256 days, if there are more)": (WEEKLY, build_fortnightly_cycle(0)),
}  # fmt: skip


@cache
def compute_by_sentence(*counts):
    """Return the tsfresh values, keyed by description, for the daily forum clicks `counts`."""
    days = np.flatnonzero(counts)
    events = {"student": "a", "day": days, "count": np.array(counts, dtype=int)[days]}
    features, values = compute_family(build_snapshot(events, len(counts) - 1), "tsfresh")
    sentences = (
        feature.description.replace("clicks on the forum", "#") for feature in features.values()
    )
    return dict(zip(sentences, values.row(0), strict=True))


@pytest.mark.parametrize("sentence", SERIES)
def test_series_description_matches_its_value(sentence):
    assert compute_by_sentence(*X)[sentence] == pytest.approx(float(SERIES[sentence]))


@pytest.mark.parametrize("sentence", ORDERED_PAIRS)
def test_series_description_matches_its_ordering(sentence):
    first, second = ORDERED_PAIRS[sentence]
    assert compute_by_sentence(*first)[sentence] > compute_by_sentence(*second)[sentence]


def test_stack_description_matches_its_value():
    course = get_snapshot()
    submissions = course.submissions.join(course.assessments, on="assessment").sort(
        "submitted_day", "assessment"
    )
    totals = course.students.join(
        course.events.group_by("student").agg(pl.col("count").sum()), on="student", how="left"
    ).fill_null(0)
    student = totals.sort("count")["student"][-3]
    student_rows, events = (
        submissions.filter(student=student),
        course.events.filter(student=student),
    )
    scores, quizzes = student_rows["score"].drop_nulls().to_list(), events.filter(activity="quiz")
    visits = Counter(events.select("day", "activity").rows())
    late = (student_rows["submitted_day"] - student_rows["due_day"]).to_list()
    definition = " (a visit is one day's use of one activity)"
    expected = {
        "Your lowest score, as a rank among all scores in your course": percentileofscore(submissions["score"].drop_nulls(), min(scores)) / 100,
        "Your total number of clicks, ranked against your classmates": percentileofscore(totals["count"], events.height) / 100,
        "How much your scores varied": stdev(scores),
        "Your total number of days late, less your days early": sum(late),
        "Your total score up to each submission, at its highest": sum(scores),
        "Your total score up to each submission, averaged": mean(accumulate(scores)),
        "Your average score up to each submission, at its lowest": min(mean(scores[: i + 1]) for i in range(len(scores))),
        "Average rank of your scores among all scores in your course": mean(percentileofscore(submissions["score"].drop_nulls(), scores)) / 100,
        "Highest rank of your submissions among all submissions in your course, where later ones rank higher": percentileofscore(submissions["submitted_day"], student_rows["submitted_day"].max()) / 100,
        "Number of assignments you handed in": student_rows.filter(kind="assignment").height,
        "Your average clicks on quizzes per day of use": quizzes.height / quizzes["day"].n_unique(),
        "Most clicks you made on one activity in one day": max(visits.values()),
        "Latest day of the course on which you were active": events["day"].max(),
        f"Number of your visits{definition}": len(visits),
        f"Your median number of clicks per visit{definition}": median(visits.values()),
        "Average day of the course on which you used quizzes": quizzes["day"].unique().mean(),
    }  # fmt: skip
    by_sentence = {feature.description: feature for feature in get_candidates("featuretools")}
    values = compute_features(course, [by_sentence[sentence] for sentence in expected])
    row = values.row(course.students["student"].index_of(student))
    assert dict(zip(expected, row, strict=True)) == pytest.approx(expected)
