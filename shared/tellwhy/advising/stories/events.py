"""Chronological events: gaps, programme changes, sudden changes, inactivity and outliers."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby, pairwise
from math import sqrt

from tellwhy.advising.schemas import StorySentence
from tellwhy.advising.stories.formatting import Clause, build_sentence, get_direction, quote_name
from tellwhy.advising.stories.series import TAIL_SHARE, MeasureSeries
from tellwhy.advising.timelines.timelines import Row, count_missed_periods
from tellwhy.text.formatting import format_count

MAX_CHANGES = 3
INACTIVITY_NOUNS = {"actions": "activity", "active_days": "activity", "submissions": "submission"}
StoryEvent = tuple[Row, Clause]  # a clause, after the period that it belongs to


def describe_events(
    all_series: Sequence[MeasureSeries], periods: Sequence[Row]
) -> Iterator[StorySentence]:
    """Yield sentences in period order, joining the events of one period."""
    changes = list(_describe_sudden_changes(all_series))
    described = {_get_subject(clause) for _, clause in changes}
    standings = list(_describe_latest_values(all_series, periods, described))
    occurrences = [*_describe_programme_change(periods), *changes]
    for series in all_series:
        _add_outlier(series, occurrences, standings)
    gaps, intervals = list(_describe_gaps(periods)), list(_describe_inactivity(all_series))
    inactive = [(start, clause.fact["feature"]) for start, clause in intervals]
    shifts = _describe_level_shifts(all_series)
    intervals += [(start, c) for start, c in shifts if (start, c.fact["feature"]) not in inactive]

    for period in periods:
        gap_clauses, occurrence_clauses, standing_clauses, interval_clauses = (
            [clause for event_period, clause in events if event_period is period]
            for events in (gaps, occurrences, standings, intervals)
        )
        yield from (build_sentence("periods", clause) for clause in gap_clauses)
        is_latest = period is periods[-1] and len(periods) > 1
        opening = f"{'Most recently, in' if is_latest else 'In'} {period['title']},"
        if occurrence_clauses:
            yield build_sentence("periods", *occurrence_clauses, opening=opening)
            opening = f"That {all_series[0].timelines.unit}" if all_series else ""
        if standing_clauses:
            yield build_sentence("periods", *standing_clauses, opening=f"{opening} they")
        yield from (build_sentence("periods", clause) for clause in interval_clauses)


def _get_subject(clause: Clause) -> tuple[str | None, str]:
    return clause.fact.get("feature"), clause.fact["periods"][-1]


def _add_outlier(
    series: MeasureSeries, occurrences: list[StoryEvent], standings: list[StoryEvent]
) -> None:
    """Add a single outlier to the clause that states its value, or else as a new clause."""
    end, outliers = series.find_outliers() or ("", series[:0])
    if len(outliers) != 1:
        return
    period, measure, tail = outliers.periods[0], series.measure, series.format_tail(end)
    subject, fields = (measure.name, period["period"]), Row(end=end, share=TAIL_SHARE)
    for events in (occurrences, standings):
        for index, (_, clause) in enumerate(events):
            if _get_subject(clause) == subject:
                stated = clause.text.rsplit(" (", 1)[0] if "median" in clause.fact else clause.text
                text = f"{stated} (in {tail})"
                events[index] = period, Clause(text, **clause.fact | fields)
                return
    value = outliers.values[0]
    text = f"they {measure.format_predicate(value)} (in {tail})"
    occurrences.append((period, Clause(text, "unusual", **outliers.source, value=value, **fields)))


def _describe_latest_values(
    all_series: Sequence[MeasureSeries],
    periods: Sequence[Row],
    described: Collection[tuple[str | None, str]],
) -> Iterator[StoryEvent]:
    """Yield the latest value of each measure, unless it is already in `described`."""
    is_stage_explained = False
    for series in all_series:
        timelines, measure = series.timelines, series.measure
        # Fall back to summer sessions or partial weeks if no main period has a value.
        populated = series.periods or [p for p in periods if p[measure.name] is not None]
        is_obsolete = timelines.course and timelines.finished and len(series) > 1
        is_expected_zero = measure.name == "submissions" and series.values[-1:] == [0]
        is_inactive = measure.is_count and series.values[-2:] == [0, 0]
        if not populated or is_obsolete or is_expected_zero or is_inactive:
            continue
        period = populated[-1]
        if (measure.name, period["period"]) in described:
            continue
        value = measure.round_value(period[measure.name])
        text, fields = measure.format_predicate(value), Row(value=value)
        median = timelines.compute_median(period["step"], measure) if period["main"] else None
        if median is None and len(series) > 1 and len(set(series.values)) == 1:
            continue  # it would only repeat that the value never changed
        if median is not None:
            median = measure.round_value(median)
            fields |= {"relation": measure.compare_values(value, median), "median": median}
            group = "the class median" if timelines.course else "the median"
            stage = " for their stage" * (not timelines.course and not is_stage_explained)
            figure = f" of {measure.format_value(median)}" * (value != median)
            text += f" ({fields['relation']} {group}{figure}{stage})"
            is_stage_explained = True
        source = {"feature": measure.name, "periods": [period["period"]]}
        yield period, Clause(text, "latest", **source, **fields)


def _describe_gaps(periods: Sequence[Row]) -> Iterator[StoryEvent]:
    gaps = [(a, b, missed) for a, b in pairwise(periods) if (missed := count_missed_periods(a, b))]
    if not gaps:
        return
    before, after, missed = gaps[0]
    fields = {"periods": [before["period"], after["period"]], "gaps": len(gaps)}
    if len(gaps) == 1:
        away = f"they were away for {format_count(missed, 'term')}"
        text = f"after {before['title']} {away}, returning in {after['title']}"
    else:
        missed = sum(gap[2] for gap in gaps)
        away = f"they missed {missed} terms in {len(gaps)} separate breaks"
        text = f"{away}, the first after {before['title']}"
    yield after, Clause(text, "gap", **fields, missed=missed)


def _describe_programme_change(periods: Sequence[Row]) -> Iterator[StoryEvent]:
    """Yield only the latest change, which gives the current programme."""
    named = [period for period in periods if period.get("programme")]
    moves = [b for a, b in pairwise(named) if a["programme"] != b["programme"]]
    if moves:
        period, programme = moves[-1], moves[-1]["programme"]
        text = f"they moved to {quote_name(programme)}"
        if len(moves) > 1:
            text += f" (the last of {len(moves)} changes of programme)"
        fields = {"periods": [period["period"]], "programme": programme, "moves": len(moves)}
        yield period, Clause(text, "move", **fields)


def _describe_sudden_changes(all_series: Sequence[MeasureSeries]) -> Iterator[StoryEvent]:
    """Yield the largest sudden changes between consecutive recorded values."""
    candidates = []
    for index, series in enumerate(all_series):
        if series.measure.is_count:
            continue
        pairs = [series[i : i + 2] for i in range(len(series) - 1)]
        sudden = sorted(filter(_is_sudden, pairs), key=lambda p: -abs(p.values[1] - p.values[0]))
        candidates += [(rank, index, pair) for rank, pair in enumerate(sudden[:2])]
    # Sorting by rank gives every measure one change before any measure gets a second.
    candidates.sort(key=lambda change: change[:2])
    selected = candidates[: max(MAX_CHANGES, len(all_series))]
    for _, _, pair in sorted(selected, key=lambda change: change[1]):
        (before, after), measure = pair.values, pair.measure
        direction = get_direction(before, after)
        earlier, later = pair.periods
        skips_term = not pair.timelines.course and later["step"] - earlier["step"] > 1
        since = f" in {earlier['title']}" if skips_term else ""
        figures = f"from {measure.format_value(before)}{since} to {measure.format_value(after)}"
        text = f"their {measure.noun} {direction} {figures}"
        if any(
            other.measure is measure
            and other.periods[1] is earlier
            and get_direction(*other.values) != direction
            for *_, other in selected
        ):
            text = f"their {measure.noun} {direction} back to {measure.format_value(after)}"
        fields = {"direction": direction, "before": before, "after": after}
        yield later, Clause(text, "change", **pair.source, **fields)


def _is_sudden(pair: MeasureSeries) -> bool:
    change = pair.values[1] - pair.values[0]
    cohort_change = 0.0
    if pair.timelines.course:  # a harder assessment lowers every student's score
        before, after = pair[:1].compute_cohort_mean(), pair[1:].compute_cohort_mean()
        cohort_change = 0.0 if before is None or after is None else after - before
    return change != 0 and min(abs(change), abs(change - cohort_change)) >= pair.sudden_threshold


def _describe_inactivity(all_series: Sequence[MeasureSeries]) -> Iterator[StoryEvent]:
    """Yield the longest and the final run of inactive weeks, ignoring class-wide breaks."""
    described_runs: list[list[Row]] = []
    for series in all_series:
        name = series.measure.name
        # Most weeks have no deadline, so report submissions only if there are none at all.
        if not series.measure.is_count or (name == "submissions" and any(series.values)):
            continue
        groups = groupby(series.periods, partial(_is_inactive, name))
        runs = [list(run) for is_inactive, run in groups if is_inactive]
        if any(series.values) or len(series) < 2:
            runs = [run for run in runs if replace(series, periods=run).count_active_weeks() > 1]
        longest = max(reversed(runs), key=len, default=[])
        notable = [
            run
            for run in runs
            if len(run) > 1 and run not in described_runs
            if run[-1] is series.periods[-1] or (run is longest and len(run) > len(series) / 15)
        ]
        if notable:
            described_runs += notable
            spans = " or ".join(f"from {run[0]['title']} to {run[-1]['title']}" for run in notable)
            text = f"no {INACTIVITY_NOUNS.get(name, series.measure.noun)} was logged {spans}"
            weeks = [[period["period"] for period in run] for run in notable]
            yield notable[0][0], Clause(text, "silence", feature=name, runs=weeks)


def _is_inactive(name: str, week: Row) -> bool:
    """Return whether measure `name` is zero. A submission counts as activity without events."""
    return not week[name] and not (name in INACTIVITY_NOUNS and week["submissions"])


def _describe_level_shifts(all_series: Sequence[MeasureSeries]) -> Iterator[StoryEvent]:
    """Yield a sustained change in a weekly count, unless the whole class changed similarly."""
    for series in all_series:
        size = len(series)
        if not series.measure.is_count or size < 5:
            continue
        _, cut = max(
            (abs(series[:i].mean - series[i:].mean) * sqrt(i * (size - i)), i)
            for i in range(2, size - 1)
        )
        earlier, later = series[:cut], series[cut:]
        before, after = earlier.mean, later.mean
        if min(earlier.count_active_weeks(), later.count_active_weeks()) < 2:
            continue
        if not min(before, after) or max(before, after) < max(2, 2 * min(before, after)):
            continue
        cohort_ratio = (later.compute_cohort_mean() or 1) / (earlier.compute_cohort_mean() or 1)
        relative_ratio = after / before / cohort_ratio
        if (relative_ratio if after > before else 1 / relative_ratio) < 1.5:
            continue
        measure, direction = series.measure, get_direction(before, after)
        start = later.periods[0]
        text = (
            f"from {start['title']} on, their {measure.noun} {direction} from an average of "
            f"{measure.format_value(before)} a week to {measure.format_value(after)}"
        )
        fields = {"direction": direction, "before": before, "after": after}
        yield start, Clause(text, "shift", **series.source, start=start["period"], **fields)
