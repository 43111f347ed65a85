"""Comparison of a student with successful students who had a similar first value."""

from collections.abc import Callable, Iterator, Sequence
from statistics import fmean
from typing import Any

import numpy as np
import polars as pl

from tellwhy.advising.schemas import StorySentence
from tellwhy.advising.stories.formatting import Clause, build_sentence
from tellwhy.advising.stories.series import MeasureSeries
from tellwhy.advising.timelines.timelines import Row
from tellwhy.text.formatting import format_count

MATCH_TOLERANCES = (0.05, 0.1, 0.2)  # as shares of the scale's maximum, tried in order


def compare_with_peers(
    all_series: Sequence[MeasureSeries], student: Row
) -> Iterator[StorySentence]:
    """Match on the first value of the first measure; compare the periods after it.

    Two students' peer groups can differ by one member, whose value the groups' sizes and means
    would reveal. If a peer is outside the caller's scope, give medians and no group size.
    """
    primary = next((series for series in all_series if len(series) > 1), None)
    if primary is None or not primary.timelines.finished:
        return
    timelines, measure, start = (primary.timelines, primary.measure, primary.periods[0])
    step = start["step"]
    stage = timelines.stages[step]
    succeeded = (timelines.students["outcome"] == "pass").fill_null(False).to_numpy().copy()
    succeeded[student["row"]] = False
    candidates = stage.select("row", measure.name).filter(succeeded[stage["row"].to_numpy()])
    distance = (pl.col(measure.name) - start[measure.name]).abs()
    for tolerance in MATCH_TOLERANCES:
        max_distance = tolerance * timelines.scales[measure.name]
        matches = candidates.filter(distance <= max_distance)
        if timelines.can_aggregate(matches["row"]):
            break
    else:
        return
    is_similar = np.zeros_like(succeeded)
    is_similar[matches["row"].to_numpy()] = True
    peer_count = None if timelines.count_hidden(matches["row"]) else matches.height
    statistic = np.mean if peer_count else np.median
    differences = (_describe_difference(s, step, is_similar, statistic) for s in all_series)
    compared = list(filter(None, differences))
    if not compared:
        return
    notable = [clause for clause in compared[1:] if clause.fact["relation"] in ("above", "below")]
    group = f"classmates who passed after a similar {start['title']}"
    if not timelines.course:
        group = f"graduates who began with {measure.format_comparative('close to')}"
    reference = f"{peer_count:,}" if peer_count else "the median of"
    opening = f"Compared with {reference} {group}, they went on to have"
    sentence = build_sentence("comparison", compared[0], *notable[:2], opening=opening)
    fact = {"fact": "peers", **primary[:1].source, "students": peer_count, "within": max_distance}
    sentence.facts.insert(0, fact)
    yield sentence


def _describe_difference(
    series: MeasureSeries, after_step: int, is_similar: np.ndarray, statistic: Callable[..., Any]
) -> Clause | None:
    """Compare the student's mean with the peers', over their common steps after `after_step`."""
    timelines, measure, periods, means = series.timelines, series.measure, [], []
    later_periods = [period for period in series.periods if period["step"] > after_step]
    for period in later_periods:
        stage = timelines.stages[period["step"]]
        values = stage[measure.name].to_numpy()
        is_peer = is_similar[stage["row"].to_numpy()] & np.isfinite(values)
        if timelines.can_aggregate(stage["row"].filter(is_peer)):
            periods.append(period)
            means.append(statistic(values[is_peer]))
    if not periods:
        return None
    later = MeasureSeries(timelines, measure, periods)
    mean, peer_mean = later.mean, measure.round_value(fmean(means))
    relation = measure.compare_values(mean, peer_mean)
    suffix = " a week" if measure.is_count else " on average" * (len(later) > 1)
    figures = f"{measure.format_value(mean)} against {measure.format_value(peer_mean)}{suffix}"
    if len(later) < len(later_periods):
        figures += f", in the {format_count(len(later), timelines.unit)} that can be compared"
    text = f"{measure.format_comparative(relation)} ({figures})"
    return Clause(text, "difference", **later.source, mean=mean, relation=relation, peers=peer_mean)
