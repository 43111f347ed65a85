from datetime import timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer

from tellwhy.core.errors import InvalidInputError
from tests.support.features.courses import START, build_snapshot, compute_family
from tests.support.snapshots import compute_features


def build_log_snapshot(logs, **options):
    pairs = [(f"s{i}", activity) for i, log in enumerate(logs) for activity in log]
    students, activities = zip(*pairs, strict=True)
    return build_snapshot({"student": students, "activity": activities}, 0, **options)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.lists(st.text("abc", min_size=3, max_size=12), min_size=1, max_size=7))
def test_values_equal_scikit_learn_tf_idf_divided_by_ngram_count(logs):
    logs = [*logs, logs[0]]
    _, actual = compute_family(build_log_snapshot(logs), "ngrams")
    names = []
    for n in (2, 3):
        counter = CountVectorizer(analyzer="char", ngram_range=(n, n), min_df=2)
        weighted = TfidfTransformer(norm=None).fit_transform(counter.fit_transform(logs)).toarray()
        columns = [f"TFIDF({' > '.join(run)})" for run in counter.get_feature_names_out()]
        runs = np.array([[len(log) - n + 1] for log in logs])
        np.testing.assert_allclose(actual[columns].to_numpy(), weighted / runs)
        names += columns
    assert sorted(actual.columns) == sorted(names)


def test_scoring_uses_the_training_students_document_frequencies():
    features, _ = compute_family(build_log_snapshot(["ab", "ab", "cc"]), "ngrams")
    scored = compute_features(
        build_log_snapshot(["ab", "zz"], students=["without_events"]), list(features.values())
    )
    assert scored["TFIDF(a > b)"].to_list() == pytest.approx([np.log(4 / 3) + 1, 0, 0])


def test_simultaneous_events_form_no_ngram():
    events = {
        "student": list("pppppqqqqq"),
        "activity": list("abcde") * 2,
        "time": [START + timedelta(minutes=m) for m in (0, 1, 1, 2, 3)] * 2,
        "day": 0,
    }
    assert list(compute_family(build_snapshot(events, 0), "ngrams")[0]) == ["TFIDF(d > e)"]


@pytest.mark.parametrize("times", [{}, {"time": [START, START, START + timedelta(days=1)]}])
def test_daily_totals_are_rejected(times):
    events = {"student": list("aaa"), "day": [0, 0, 1], "activity": ["x", "y", "x"], **times}
    with pytest.raises(InvalidInputError, match="requires ordered events"):
        compute_family(build_snapshot(events, 3), "ngrams")
