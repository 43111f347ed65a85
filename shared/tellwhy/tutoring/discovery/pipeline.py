"""Behaviour discovery: from action logs and gains to clusters, rules and their accuracy."""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from tellwhy.core.errors import InvalidInputError
from tellwhy.core.privacy_limits import MIN_GROUP_SIZE
from tellwhy.datasets.profile import Profile
from tellwhy.stats.cross_validation import assign_shuffled_folds
from tellwhy.tutoring.discovery import clusters, gains, log_features
from tellwhy.tutoring.discovery.rule_mining import MinedRule, classify_learners, mine_rules
from tellwhy.tutoring.hints import text
from tellwhy.tutoring.hints.summaries import HabitFeature
from tellwhy.tutoring.schemas import (
    DiscoveryFindings,
    GainGroup,
    Habit,
    RuleCondition,
    StageAccuracy,
    TutorCluster,
    TutorRule,
)

STAGE_SHARES = (0.1, 0.25, 0.5, 0.75, 1.0)
FOLD_COUNT, MIN_ACTIONS, MAX_ACTIVITIES = 10, 10, 60
MAX_UNAVAILABLE_SHARE = 0.1  # the share of learners whose course may lack an activity


def discover_behaviours(
    scan_events: Callable[[str], pl.LazyFrame],
    gain_table: pl.DataFrame,
    gain_description: str,
    profile: Profile,
    significance: float,
    progress: Callable[[str, float], None] = lambda stage, fraction: None,
) -> DiscoveryFindings:
    """Cluster, test, mine rules and cross-validate. `gain_table` has `course, student, gain`."""
    progress("Summarising the logs", 0.1)
    learners, activities, stages = _summarise_logs(scan_events, gain_table, profile)
    summaries, features = stages[-1], log_features.list_features(activities)
    learners = gains.rank_gains(learners)
    ranks = learners["rank"].to_numpy()
    student_index = learners["student"].rank("dense").to_numpy().astype(int) - 1

    progress("Clustering", 0.4)
    high = clusters.fit_clusters(summaries, ranks).is_high(summaries)
    p_value = clusters.compute_p_value(summaries, ranks, student_index)
    min_cluster_size = min(len(set(student_index[high])), len(set(student_index[~high])))
    clusters_differ = p_value <= significance and min_cluster_size >= MIN_GROUP_SIZE
    rules = mine_rules(stages, high, ranks, student_index) if clusters_differ else []

    progress("Cross-validating", 0.6)
    held_out, accuracy = _cross_validate(stages, ranks, student_index)
    names = {activity: text.get_activity_name(activity, profile.words) for activity in activities}
    has_both_clusters = 0 < held_out.sum() < len(held_out)
    verdict = _describe_result(p_value, clusters_differ, min_cluster_size, len(rules), accuracy[-1])
    return DiscoveryFindings(
        verdict=verdict,
        clusters_differ=clusters_differ,
        p_value=p_value,
        effect_size=ranks[held_out].mean() - ranks[~held_out].mean() if has_both_clusters else None,
        gain=gain_description,
        learners=len(learners),
        people=student_index.max() + 1,
        synthetic=profile.synthetic,
        clusters=[
            _summarise_cluster("high", learners.filter(high)),
            _summarise_cluster("low", learners.filter(~high)),
        ],
        habits=_build_habits(rules, features, summaries, high, names),
        rules=[_build_rule(number, rule, features, names) for number, rule in enumerate(rules, 1)],
        accuracy=accuracy,
        activities=names,
        aliases={logged: name for logged, name in profile.activities.items() if name in names},
    )


def _summarise_logs(
    scan_events: Callable[[str], pl.LazyFrame], gain_table: pl.DataFrame, profile: Profile
) -> tuple[pl.DataFrame, list[str], np.ndarray]:
    """Return the eligible learners, the most common activities, and each stage's summaries."""

    def load_log(course: str) -> pl.DataFrame:
        activity = pl.col("activity").replace(profile.activities)
        return scan_events(course).select("student", "day", "time", "count", activity).collect()

    action_count = pl.col("count").cast(pl.Int64).sum().alias("actions")
    course_counts = [
        load_log(course)
        .group_by("student", "activity")
        .agg(action_count)
        .with_columns(course=pl.lit(course))
        for course in gain_table["course"].unique()
    ]
    learners = gain_table.clear()
    if course_counts:
        counts = pl.concat(course_counts).join(gain_table, gains.KEY)
        learners = counts.group_by(*gains.KEY, "gain").agg(pl.sum("actions"))
        learners = learners.filter(pl.col("actions") >= MIN_ACTIONS).sort(gains.KEY)
    if (student_count := learners["student"].n_unique()) < 2 * MIN_GROUP_SIZE:
        raise InvalidInputError(
            f"Discovery needs {2 * MIN_GROUP_SIZE} learners with a score and at least "
            f"{MIN_ACTIONS} actions, and found {student_count}. Import their events, and "
            "enrolments with a `score`, or with `pre_test` and `post_test`."
        )
    activities = _select_common_activities(counts, learners)
    stages = [
        log_features.summarise_events(
            load_log(str(course)), rows["student"].to_list(), activities, STAGE_SHARES
        )
        for (course,), rows in learners.group_by("course", maintain_order=True)
    ]
    return learners, activities, np.concatenate(stages, axis=1)


def _select_common_activities(counts: pl.DataFrame, learners: pl.DataFrame) -> list[str]:
    """Return the most widely used activities that nearly every learner's course offers.

    Any other would cluster learners by course, and be suggested to learners who cannot use it.
    """
    sizes = learners.group_by("course").len("size")
    user_counts = counts.group_by("activity", "course").len("users").join(sizes, "course")
    # In a small course, an activity with no users may still be available.
    covered_count = pl.col("size").filter(pl.col("size") >= MIN_GROUP_SIZE).sum()
    common = (
        user_counts.group_by("activity")
        .agg(pl.sum("users"), without=sizes.select(covered_count).item() - covered_count)
        .filter(pl.col("without") <= MAX_UNAVAILABLE_SHARE * len(learners))
        .sort("users", "activity", descending=[True, False])
    )
    if common.is_empty():
        raise InvalidInputError(
            "These courses have no activity in common. Set `courses` to those of one tutor."
        )
    return sorted(common["activity"].head(MAX_ACTIVITIES))


def _cross_validate(
    stages: np.ndarray, ranks: np.ndarray, student_index: np.ndarray
) -> tuple[np.ndarray, list[StageAccuracy]]:
    """Return each learner's out-of-fold cluster, and the rules' accuracy at each stage."""
    folds = assign_shuffled_folds(student_index, FOLD_COUNT)
    cluster, predictions = np.zeros(len(ranks), bool), np.zeros(stages.shape[:2], bool)
    for fold in range(FOLD_COUNT):
        test, train = folds == fold, folds != fold
        high = clusters.fit_clusters(stages[-1, train], ranks[train]).is_high(stages[-1])
        rules = mine_rules(stages[:, train], high[train], ranks[train], student_index[train])
        cluster[test] = high[test]
        predictions[:, test] = [classify_learners(rules, stage[test]) for stage in stages]
    has_high_gain = ranks > 0
    return cluster, [
        StageAccuracy(
            share_seen=share,
            accuracy=(labels == cluster).mean(),
            balanced_accuracy=np.mean([(labels[cluster == c] == c).mean() for c in set(cluster)]),
            baseline=max(cluster.mean(), 1 - cluster.mean()),
            gain_accuracy=(labels == has_high_gain).mean(),
            gain_baseline=max(has_high_gain.mean(), 1 - has_high_gain.mean()),
        )
        for share, labels in zip(STAGE_SHARES, predictions, strict=True)
    ]


def _describe_result(
    p_value: float,
    clusters_differ: bool,
    min_cluster_size: int,
    rule_count: int,
    accuracy: StageAccuracy,
) -> str:
    p_text = f"(p = {p_value:.3f})"
    if rule_count:
        verdict = (
            f"The clusters differ in learning {p_text}, and {rule_count} rules tell them apart."
        )
        caveat = " The link is weak: they do not beat the baseline on held-out learners' own gains."
        return verdict + caveat * (accuracy.gain_accuracy <= accuracy.gain_baseline)
    if clusters_differ:
        reason = f"The clusters differ in learning {p_text}, but no one habit marks them"
    elif min_cluster_size < MIN_GROUP_SIZE:
        reason = f"One cluster has under {MIN_GROUP_SIZE} people, too few to say that they differ"
    else:
        reason = f"The clusters do not differ in learning by more than chance allows {p_text}"
    return f"{reason}, so this tutor gives no hints."


def _summarise_cluster(group: GainGroup, members: pl.DataFrame) -> TutorCluster:
    figures = members.select(
        learners=pl.len(),
        mean_gain=pl.mean("gain"),
        sd_gain=pl.std("gain"),
        mean_percentile=pl.mean("percentile"),
    )
    return TutorCluster(group=group, **figures.row(0, named=True))


def _build_rule(
    number: int, rule: MinedRule, features: Sequence[HabitFeature], names: text.ActivityNames
) -> TutorRule:
    conditions = [
        RuleCondition(activity=features[i][0], measure=features[i][1], above=above, threshold=value)
        for i, above, value in rule.predicates
    ]
    return TutorRule(
        rule=number,
        group="high" if rule.high else "low",
        text=text.describe_rule(conditions, rule.high, names),
        support=rule.support,
        confidence=rule.confidence,
        weight=rule.weight,
        conditions=conditions,
    )


def _build_habits(
    rules: Sequence[MinedRule],
    features: Sequence[HabitFeature],
    summaries: np.ndarray,
    high: np.ndarray,
    names: text.ActivityNames,
) -> list[Habit]:
    directions = {i: above == rule.high for rule in rules for i, above, _ in rule.predicates}
    return [
        Habit(
            activity=features[i][0],
            measure=features[i][1],
            more_is_better=more_is_better,
            text=text.describe_habit(*features[i], names),
            high=np.nanmedian(summaries[high, i]),
            low=np.nanmedian(summaries[~high, i]),
        )
        for i, more_is_better in directions.items()
    ]
