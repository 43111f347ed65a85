"""Summaries of a student's measures and grades over all periods."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import batched, pairwise

from tellwhy.advising.schemas import StorySentence
from tellwhy.advising.stories.formatting import Clause, build_sentence, get_direction
from tellwhy.advising.stories.series import TAIL_SHARE, MeasureSeries
from tellwhy.advising.timelines.timelines import Row
from tellwhy.text.formatting import format_count, format_list


def describe_measures(
    all_series: Sequence[MeasureSeries], periods: Sequence[Row]
) -> Iterator[StorySentence]:
    """Summarise each measure that has several values. `describe_events` covers a single one."""
    if not periods or not all_series:
        return
    unit = all_series[0].timelines.unit
    describe_series = _describe_shape if unit == "term" else partial(_describe_average, periods)
    # `describe_grades` covers `low_grades`.
    eligible = [s for s in all_series if len(s) > 1 and s.measure.name != "low_grades"]
    clauses = filter(None, map(describe_series, eligible))
    has_short_sessions = unit == "term" and not all(period["main"] for period in periods)
    for index, pair in enumerate(batched(clauses, 2, strict=False)):
        opening = "In main terms," if has_short_sessions and not index else ""
        yield build_sentence("periods", *_merge_repeated_span(pair), opening=opening)
    outlier_clauses = filter(None, map(_describe_repeated_outliers, all_series))
    for pair in batched(outlier_clauses, 2, strict=False):
        yield build_sentence("periods", *pair)
    absent = [s.measure for s in all_series if all(p[s.measure.name] is None for p in periods)]
    if absent:
        text = f"nothing is on record for their {' or '.join(m.noun for m in absent)}"
        yield build_sentence("periods", Clause(text, "absent", features=[m.name for m in absent]))


def _merge_repeated_span(pair: Sequence[Clause]) -> Sequence[Clause]:
    """Shorten the second clause if both describe a drift over the same terms."""
    spans = [(clause.fact["fact"], clause.fact["periods"]) for clause in pair]
    if len(pair) < 2 or spans[0] != spans[1] or spans[0][0] != "drift":
        return pair
    text = re.sub(r"an average of | in the first \d+ terms| in the last \d+$", "", pair[1].text)
    return [pair[0], Clause(f"{text} over the same terms", **pair[1].fact)]


def _describe_shape(series: MeasureSeries) -> Clause | None:
    values, source, threshold = series.values, series.source, series.sudden_threshold
    noun, format_value = f"their {series.measure.noun}", series.measure.format_value
    first, last, low, high = values[0], values[-1], min(values), max(values)
    if low == high:
        return Clause(f"{noun} stayed at {format_value(low)}", "steady", **source, value=low)
    if len(series) == 2 and abs(last - first) >= threshold:
        return None  # reported as a sudden change
    direction = get_direction(first, last)
    if all(a != b and get_direction(a, b) == direction for a, b in pairwise(values)):
        ends = f"from {format_value(first)} to {format_value(last)}"
        text = f"{noun} {direction}{' each time,' * (len(series) > 2)} {ends}"
        return Clause(text, "run", **source, direction=direction, first=first, last=last)
    half = len(series) // 2
    early, late = series[:half].mean, series[-half:].mean
    direction, late_values = get_direction(early, late), values[-half:]
    persists = all(v != early and get_direction(early, v) == direction for v in late_values)
    if half > 1 and persists and early != late and abs(late - early) >= threshold / 2:
        text = (
            f"{noun} {direction} from an average of {format_value(early)} in the first {half} "
            f"terms to {format_value(late)} in the last {half}"
        )
        fields = {"direction": direction, "early": early, "half": half, "late": late}
        return Clause(text, "drift", **source, **fields)
    text = f"{noun} ranged from {format_value(low)} to {format_value(high)}"
    return Clause(text, "range", **source, low=low, high=high)


def _describe_average(periods: Sequence[Row], series: MeasureSeries) -> Clause | None:
    """Describe the weekly mean, since weekly values are too noisy to describe as a shape."""
    measure, mean, cohort_mean = series.measure, series.mean, series.compute_cohort_mean()
    if measure.is_count and not any(series.values):
        return None  # reported as inactivity
    # Use the total for submissions, which are rare, and for a count whose mean rounds to zero.
    if measure.name == "submissions" or (measure.is_count and not mean):
        total = sum(period[measure.name] for period in periods)
        text = f"they {measure.format_predicate(total)} in all"
        return Clause(text, "total", **series.source, total=total)
    text = f"{measure.format_predicate(mean)} {'a week ' * measure.is_count}on average"
    fields: Row = {"mean": mean}
    if cohort_mean is not None:
        fields |= {"relation": measure.compare_values(mean, cohort_mean), "cohort": cohort_mean}
        text += f" ({fields['relation']} the class's {measure.format_value(cohort_mean)})"
    return Clause(f"they {text}", "average", **series.source, **fields)


def _describe_repeated_outliers(series: MeasureSeries) -> Clause | None:
    """Describe two or more outliers. `describe_events` covers a single one."""
    end, outliers = series.find_outliers() or ("", series[:0])
    if len(outliers) < 2:
        return None
    unit, measure = series.timelines.unit, series.measure
    if len(outliers) > 2:
        quantifier = "all" if len(outliers) == len(series) else f"{len(outliers)} of"
        when = f"{quantifier} {len(series)} {unit}s"
    else:
        when = format_list([period["title"] for period in outliers.periods])
    text = f"their {measure.noun} {measure.copula} in {series.format_tail(end)} in {when}"
    return Clause(text, "unusual", **outliers.source, end=end, share=TAIL_SHARE, of=len(series))


def describe_grades(grades: Sequence[Row]) -> Iterator[StorySentence]:
    """Summarise `grades` in one sentence. Those without points, such as W, are counted apart."""
    graded = [grade for grade in grades if grade["points"] is not None]
    if not graded:
        return
    low_count = sum(bool(grade["low"]) for grade in graded)
    min_grade = min(graded, key=lambda grade: (grade["points"], str(grade["grade"])))
    lowest = min_grade["grade"] or f"{min_grade['points']:.1f} grade points"
    if len(graded) == 1:
        text = f"their grade in {graded[0]['course']} was {lowest}"
        clause = Clause(text, "only_grade", course=graded[0]["course"], grade=lowest)
    elif low_count:
        text = f"they had a D or F in {low_count} of {len(graded)} graded courses"
        clause = Clause(text, "low_grades", low=low_count, graded=len(graded))
    else:
        quantifier = "both" if len(graded) == 2 else f"all {len(graded)}"
        text = f"they kept {quantifier} grades at {lowest} or above"
        if all(grade["grade"] == lowest for grade in graded):
            text = f"{quantifier} of their grades were {lowest}"
        clause = Clause(text, "grade_floor", graded=len(graded), lowest=lowest)
    ungraded = [grade["grade"] for grade in grades if grade["points"] is None and grade["grade"]]
    if not ungraded:
        yield build_sentence("periods", clause)
        return
    count, codes = len(ungraded), sorted(set(ungraded))
    text = f"{format_count(count, 'other course')} ({format_list(codes)}) carried no grade points"
    yield build_sentence("periods", clause, Clause(text, "no_points", courses=count, grades=codes))
