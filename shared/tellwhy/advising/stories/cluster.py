"""The story of a cluster: its members, the trend of each measure, and its outcome."""

from collections.abc import Iterator, Sequence
from functools import partial
from statistics import fmean

import polars as pl

from tellwhy.advising.clustering.cohorts import SuccessMeasure
from tellwhy.advising.schemas import ClusterTrend, GroupStatistics, Story, StorySentence
from tellwhy.advising.stories.formatting import Clause, build_sentence, build_story, get_direction
from tellwhy.advising.timelines.measures import Measure, get_display_name
from tellwhy.advising.timelines.timelines import Timelines, get_attribute_column
from tellwhy.text.formatting import format_count, format_list, format_percent

format_share = partial(format_percent, avoid_extremes=True)


def build_cluster_story(
    timelines: Timelines,
    number: int,
    groups: tuple[GroupStatistics, GroupStatistics],
    members: tuple[pl.DataFrame, pl.DataFrame],
    window: int,
    success: SuccessMeasure,
    attributes: Sequence[str],
) -> Story:
    """Build the story. `groups` and `members` are pairs: the cluster, then the other students."""
    group, others = groups
    total = group.size + others.size
    text = f"cluster {number} holds {group.size:,} of the {total:,} students"
    size = Clause(text, "size", cluster=number, size=group.size, students=total)
    describe_trend = partial(_describe_halves, window) if timelines.course else _describe_trend
    sentences = [build_sentence("background", size)]
    if group.short_records and not timelines.course:
        sentences.append(build_sentence("background", _describe_short_records(group, window)))
    for name in attributes:
        sentences += _describe_attribute(timelines, name, *members)
    for trend, other_trend in zip(group.trends, others.trends, strict=True):
        if trend.points:
            clauses = describe_trend(timelines, trend, other_trend)
            sentences.append(build_sentence("periods", *clauses, opening="On average,"))
    sentences.append(build_sentence("outcome", _describe_success(group, others, success)))
    features = [*(trend.feature for trend in group.trends), *attributes]
    return build_story([sentences], features, timelines.course)


def _describe_short_records(group: GroupStatistics, window: int) -> Clause:
    count = group.size - group.short_records
    text = (
        f"of these, {f'{count:,}' if count else 'none'} {'have' if count > 1 else 'has'} all "
        f"{window} terms on record, and a term's average covers those who were there"
    )
    return Clause(text, "short_records", students=group.short_records, full=count, periods=window)


def _describe_attribute(
    timelines: Timelines, name: str, members: pl.DataFrame, others: pl.DataFrame
) -> Iterator[StorySentence]:
    column = get_attribute_column(name)
    inside, outside = members[column].drop_nulls(), others[column].drop_nulls()
    if inside.is_empty():
        return
    label = get_display_name(name, timelines.display_names)
    if inside.dtype.is_numeric():
        value = None
        figures = [round(side.to_numpy().mean(), 1) for side in (inside, outside) if len(side)]
        formatted = [f"{figure:.1f}" for figure in figures]
        text = f"their {label} averages {formatted[0]}"
    else:
        value = inside.mode().sort()[0]
        figures = [(side == value).sum() / len(side) for side in (inside, outside) if len(side)]
        formatted = [format_share(figure) for figure in figures]
        text = f"where {label} is recorded, it is “{value}” for {formatted[0]} of them"
    if len(formatted) > 1:
        text += f", against {formatted[1]} for the other students"
    clause = Clause(text, "makeup", feature=name, value=value, figures=figures)
    yield build_sentence("background", clause)


def _get_period_means(trend: ClusterTrend, measure: Measure) -> dict[int, float]:
    return {p.period: measure.round_value(p.mean) for p in trend.list_representative_points()}


def _describe_halves(
    window: int, timelines: Timelines, trend: ClusterTrend, others: ClusterTrend
) -> Iterator[Clause]:
    """Describe the mean of each half of `window`, since a single week may be a holiday."""
    measure = timelines.measures[trend.feature]
    spans = [(1, window // 2), (window // 2 + 1, window)] if window > 3 else [(1, window)]

    def compute_mean(source: ClusterTrend, first: int, last: int) -> float | None:
        points = [point for point in source.points if first <= point.period <= last]
        means, sizes = [point.mean for point in points], [point.students for point in points]
        return measure.round_value(fmean(means, sizes)) if points else None

    means = {span: mean for span in spans if (mean := compute_mean(trend, *span)) is not None}
    other_means = [mean for span in means if (mean := compute_mean(others, *span)) is not None]
    first_mean, *later_means = means.values()
    suffix = " a week" * (measure.is_count and window > 1)
    figures = [measure.format_predicate(first_mean, zero="0") + suffix]
    figures += map(measure.format_value, later_means)
    if window > 1:
        figures = [f"{x} in weeks {a} to {b}" for x, (a, b) in zip(figures, means, strict=True)]
    text = f"they {format_list(figures)}"
    if len(other_means) == len(means):
        other_figures = list(map(measure.format_value, other_means))
        text += f", against {format_list(other_figures)} for the other students"
    fields = {"weeks": list(means), "means": list(means.values()), "others": other_means}
    yield Clause(text, "halves", feature=trend.feature, **fields)


def _describe_trend(
    timelines: Timelines, trend: ClusterTrend, others: ClusterTrend
) -> Iterator[Clause]:
    measure, unit, feature = timelines.measures[trend.feature], timelines.unit, trend.feature
    means, other_means = _get_period_means(trend, measure), _get_period_means(others, measure)
    start, end = min(means), max(means)
    first, last = means[start], means[end]
    figures = {period: measure.format_value(mean) for period, mean in means.items()}
    margin = measure.sudden_share * timelines.scales[feature] / 2
    fields = {"feature": feature, "periods": [start, end], "first": first, "last": last}
    if first == last:
        when = f"{unit} {start}" if start == end else f"both {unit} {start} and {unit} {end}"
        text = f"their {measure.noun} {measure.copula} {figures[start]} in {when}"
        yield Clause(text, "level", **fields)
    else:
        direction = get_direction(first, last) if abs(last - first) > margin / 4 else "went"
        ends = f"from {figures[start]} in {unit} {start} to {figures[end]} in {unit} {end}"
        text = f"their {measure.noun} {direction} {ends}"
        yield Clause(text, "trend", **fields, direction=direction)

    # The endpoints alone would hide an extremum between them.
    low, high = min(means, key=means.__getitem__), max(means, key=means.__getitem__)
    for turn, period, size in (
        ("low", low, min(first, last) - means[low]),
        ("high", high, means[high] - max(first, last)),
    ):
        if size > margin:
            text = f"reached a {turn} of {figures[period]} in {unit} {period}"
            value = means[period]
            yield Clause(text, "turn", feature=feature, turn=turn, value=value, period=period)

    relations = [
        measure.compare_values(mean, other_means[period]).replace("equal", "close")
        for period, mean in means.items()
        if period in other_means
    ]
    if relations:
        relation = max(sorted(set(relations)), key=relations.count)
        count, total = relations.count(relation), len(relations)
        when = " throughout" if count == total else f" in {count} of {format_count(total, unit)}"
        text = f"{measure.copula} {relation} the other students'{when * (len(means) > 1)}"
        yield Clause(text, "standing", feature=feature, relation=relation, count=count, of=total)


def _describe_success(
    group: GroupStatistics, others: GroupStatistics, success: SuccessMeasure
) -> Clause:
    share, count = group.success_share, group.measured
    if share is None:
        return Clause("too few results are known to say how they fared", "success", measured=0)
    subject = "in all" if count == group.size else f"of the {count:,} {success.qualifier}"
    text = f"{subject}, {format_share(share)} {success.description}"
    if others.success_share is not None:
        text += f", against {format_share(others.success_share)} of the other students"
    fields = {"measured": count, "share": share, "others": others.success_share}
    return Clause(text, "success", **fields, success=success.description)
