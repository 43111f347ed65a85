from statistics import fmean

import numpy as np
import polars as pl
import pytest
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score
from threadpoolctl import threadpool_limits

from tellwhy.advising.clustering.clusters import cluster_students
from tellwhy.advising.clustering.elbow import find_elbow, fit_kmeans_range
from tellwhy.advising.schemas import ClusterRequest
from tellwhy.core.errors import InvalidInputError
from tests.support.advising.records import (
    build_course_timelines,
    build_degree_timelines,
    format_semester,
    generate_groups,
)


@pytest.mark.parametrize("groups", [2, 3, 4, 5])
def test_generated_groups_are_recovered_with_the_correct_k(groups):
    students, terms = generate_groups(groups)
    result = cluster_students(
        build_degree_timelines(terms, students), ClusterRequest(features=["gpa"])
    )
    assert result.summary.k == groups
    assert adjusted_rand_score([s["group"] for s in students], result.members["cluster"]) > 0.97


@pytest.mark.parametrize("groups", [2, 3, 4, 5])
def test_a_noise_feature_does_not_mask_groups(groups):
    students, terms = generate_groups(groups, noisy_credits=True)
    result = cluster_students(build_degree_timelines(terms, students), ClusterRequest())
    assert result.summary.k == groups
    assert adjusted_rand_score([s["group"] for s in students], result.members["cluster"]) > 0.97


@pytest.mark.parametrize("groups", [2, 3, 4])
def test_a_feature_that_separates_one_group_does_not_mask_the_others(groups):
    students, terms = generate_groups(groups)
    for term in terms:
        term["credits"] -= 6 * (int(term["student"][1:]) % groups == 1)
    assert (
        cluster_students(build_degree_timelines(terms, students), ClusterRequest()).summary.k
        == groups
    )


@pytest.mark.parametrize("slope", [0.0, 0.5])
def test_the_number_of_terms_does_not_leak_the_outcome(slope):
    """Students who leave differ only in having fewer terms, even if all values rise."""
    rng = np.random.default_rng(0)
    students = [
        {"student": f"s{n}", "outcome": "pass" if n % 5 < 3 else "fail"} for n in range(3000)
    ]
    terms = [
        {
            "student": student["student"],
            "term": format_semester(step),
            "gpa": level + slope * step + rng.normal(0, 0.4),
            "credits": None,
        }
        for student in students
        for level in [rng.normal(2, 0.2)]
        for step in range(6 if student["outcome"] == "pass" else rng.integers(1, 4))
    ]
    result = cluster_students(
        build_degree_timelines(terms, students), ClusterRequest(features=["gpa"], k=4)
    ).summary
    assert result.periods == 6
    assert [group.pass_rate for group in result.clusters] == pytest.approx([0.6] * 4, abs=0.07)


def test_the_same_request_gives_the_same_clusters_in_any_row_order():
    students, terms = generate_groups(3)
    request = ClusterRequest(k=5)
    first = cluster_students(build_degree_timelines(terms, students), request)
    second = cluster_students(build_degree_timelines(terms[::-1], students[::-1]), request)
    assert first.members.equals(second.members)
    assert first.summary == second.summary


def test_cluster_statistics_and_story_use_only_observed_values():
    students, terms = generate_groups(3)
    request = ClusterRequest(features=["gpa", "site"], success="last_gpa", threshold=2.5)
    result = cluster_students(build_degree_timelines(terms, students), request)
    for group in result.summary.clusters:
        members = set(result.members.filter(cluster=group.cluster)["student"])
        member_terms = [[t for t in terms if t["student"] == student] for student in members]
        outcomes = [s["outcome"] for s in students if s["student"] in members and s["outcome"]]
        first, last = fmean(t[0]["gpa"] for t in member_terms), [t[-1]["gpa"] for t in member_terms]
        assert group.size == len(members)
        assert group.trends[0].points[0].mean == pytest.approx(first)
        assert group.mean_outcome == pytest.approx(fmean(last))
        assert group.success_share == pytest.approx(fmean(gpa > 2.5 for gpa in last))
        assert group.pass_rate == pytest.approx(outcomes.count("pass") / len(outcomes))
        at_a = fmean(s["site"] == "A" for s in students if s["student"] in members)
        assert f"holds {len(members)} of the 300 students" in group.story.text
        assert f"{first:.2f} in " in group.story.text
        assert f"“A” for {at_a:.0%} of them" in group.story.text
        assert f"{group.success_share:.0%} had a latest GPA above 2.5" in group.story.text
    constant, *others = result.summary.clusters
    rising, falling = sorted(others, key=lambda group: -group.trends[0].slope)
    assert [g.trends[0].slope for g in (constant, rising, falling)] == pytest.approx(
        [0, 0.4, -0.4], abs=0.03
    )
    assert "GPA rose" in rising.story.text
    assert "GPA fell" in falling.story.text
    assert "above the other students' throughout" in constant.story.text


@pytest.mark.parametrize(
    ("where", "is_expected"),
    [
        (["site=b"], lambda s: s["site"] == "B"),
        (["site=A", "site=B", "group >= 1"], lambda s: s["group"] >= 1),
        (["group!=0", "site!=B"], lambda s: s["group"] != 0 and s["site"] == "A"),
    ],
)
def test_filters_select_the_cohort(where, is_expected):
    students, terms = generate_groups(3)
    result = cluster_students(
        build_degree_timelines(terms, students), ClusterRequest(where=where, max_k=3)
    )
    assert result.members["student"].to_list() == [s["student"] for s in students if is_expected(s)]


def test_first_terms_are_compared_in_time_and_not_as_text():
    students, terms = generate_groups(2)
    request = ClusterRequest(where=["first_term>2011-spring"], max_k=3)
    early = {t["student"] for t in terms if t["term"] in ("2010-fall", "2011-spring")}
    result = cluster_students(build_degree_timelines(terms, students), request)
    assert set(result.members["student"]) == {s["student"] for s in students} - early


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"where": ["site=nowhere"]}, "at least 10 students"),
        ({"where": ["height>2"]}, "The names are: programme, first_term, group, site"),
        ({"where": ["group=x"]}, "must be a number"),
        ({"where": ["first_term>lately"]}, "must be a term, such as 2010-fall"),
        ({"success": "credits"}, "Set `threshold`"),
        ({"periods": 30}, "Change `periods`"),
    ],
)
def test_errors_name_the_parameter_to_change(parameters, message):
    students, terms = generate_groups(2, 40)
    with pytest.raises(InvalidInputError, match=message):
        cluster_students(build_degree_timelines(terms, students), ClusterRequest(**parameters))


def test_identical_students_make_one_cluster():
    students, terms = generate_groups(2, 40)
    result = cluster_students(
        build_degree_timelines(terms, students), ClusterRequest(features=["credits"], k=3)
    ).summary
    assert (result.k, result.clusters[0].size) == (1, 40)


def test_weeks_before_the_first_score_are_clustered_without_scores():
    students = [{"student": f"s{n}"} for n in range(20)]
    events = [row | {"day": 1, "activity": "forum", "count": 1} for row in students[:10]]
    submissions = [row | {"assessment": "a", "submitted_day": 40, "score": 60} for row in students]
    result = cluster_students(
        build_course_timelines(students, events, submissions), ClusterRequest(periods=2)
    ).summary
    assert (result.features, result.k) == (["active_days"], 2)


def test_withdrawals_give_no_pass_rate_while_the_course_runs():
    enrolments = [{"student": f"s{n}"} for n in range(20)]
    enrolments[0] |= {"left_day": 30, "outcome": "fail"}
    events = [
        {"student": f"s{n}", "day": d, "activity": "forum", "count": 1}
        for n in range(10)
        for d in range(50)
    ]
    result = cluster_students(
        build_course_timelines(enrolments, events, finished=False), ClusterRequest()
    )
    assert [(g.size, g.pass_rate) for g in result.summary.clusters] == [(10, None), (10, None)]
    assert result.members.filter(pl.col("cluster") == 1)["student"].to_list() == [
        f"s{n}" for n in range(10)
    ]


def test_the_first_graduates_of_an_intake_do_not_raise_its_rate():
    """Half of the old intake graduated. So did half of the new, whose other half is enrolled."""
    students = [
        {"student": f"s{n}", "outcome": "pass" if n % 2 else "fail" if n < 20 else None}
        for n in range(40)
    ]
    terms = [
        {"student": f"s{n}", "term": format_semester(n // 20 * 8), "gpa": 3.0} for n in range(40)
    ]
    result = cluster_students(build_degree_timelines(terms, students), ClusterRequest())
    (group,) = result.summary.clusters
    assert (group.success_share, group.pass_rate) == (0.5, 0.5)
    assert "Of the 20 whose intake has finished, 50% graduated." in group.story.text
    assert result.members["outcome"].count() == 30


def test_a_weekly_cluster_story_uses_the_mean_of_each_half():
    events = [
        {"student": f"s{n}", "day": day, "activity": "forum", "count": 1}
        for n in range(20)
        for day in range(49)
        if day % 7 < (4 if n < 10 else 1)
    ]
    result = cluster_students(
        build_course_timelines([{"student": f"s{n}"} for n in range(20)], events), ClusterRequest()
    )
    assert (
        "they had 4 active days a week in weeks 1 to 4 and 3 in weeks 5 to 8, "
        "against 1 and 0.8 for the other students."
    ) in result.summary.clusters[0].story.text


@threadpool_limits.wrap(limits=1)
def test_unclustered_data_rarely_gives_a_large_k():
    matrices = (np.random.default_rng(seed).normal(size=(40, 8)) for seed in range(100, 120))
    assert sum(find_elbow(fit_kmeans_range(matrix, 8), 2) > 4 for matrix in matrices) <= 3


@threadpool_limits.wrap(limits=1)
def test_sampled_restarts_match_the_inertia_of_ten_full_restarts():
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(9000, 4)) + rng.normal(size=(9000, 1))
    for k, fit in fit_kmeans_range(matrix, 5).items():
        assert fit.inertia <= 1.01 * KMeans(k, n_init=10, random_state=0).fit(matrix).inertia_
