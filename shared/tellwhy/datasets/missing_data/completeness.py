"""The rule for missing data: it never counts as inactivity.

A student whose rows may be unmatched is left out. A gap in the class's events is imputed from each
student's own other weeks, and is a defect if it is too recent or too long for that.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from itertools import groupby

import numpy as np
import polars as pl

from tellwhy.datasets.due_days import apply_extensions, select_exemptions
from tellwhy.datasets.missing_data.gaps import (
    DAYS_PER_WEEK,
    EventGaps,
    detect_gaps,
    list_reference_days,
)
from tellwhy.datasets.snapshot import MARKING_DAYS, Completeness, Snapshot

WEEKEND_DAYS, RECENT_DAYS = 2, 14
MAX_MISSING_SHARE, MAX_RECENT_MISSING_SHARE = 0.35, 0.4
MAX_GAP_DAY_SHARE = 0.4
# Most work is submitted from this many days before its due day to this many after.
DAYS_BEFORE_DUE, DAYS_AFTER_DUE = 3, 2
MIN_SUBMISSION_RATIO = 0.85
MIN_RATE_RATIO, MIN_COUNT_RATIO, MIN_RATE_Z_SCORE = 0.8, 0.95, 3
EVENT_REMEDY = "Import the missing log or check the event feed. After a holiday, wait a week."


def complete_snapshot(snapshot: Snapshot, unlinked_students: Collection[str] = ()) -> Snapshot:
    """Return `snapshot` without `unlinked_students`, with gaps imputed and `completeness` set."""
    if unlinked_students:
        is_linked = ~pl.col("student").is_in(list(unlinked_students))
        tables = ("students", "events", "submissions", "extensions")
        snapshot = replace(
            snapshot, **{name: getattr(snapshot, name).filter(is_linked) for name in tables}
        )
    recorded, gap_days = snapshot, []
    defect = _detect_stale_events(snapshot)
    if snapshot.clock == "day" and snapshot.as_of_day >= 0 and snapshot.events.height:
        gaps = detect_gaps(snapshot.events, snapshot.as_of_day)
        if gap_days := np.flatnonzero(gaps.is_gap).tolist():
            defect = defect or _describe_large_gap(gaps, gap_days)
            snapshot = replace(
                snapshot,
                events=_impute_events(snapshot, gaps, gap_days),
                submissions=_impute_submissions(snapshot, gap_days),
            )
    completeness = Completeness(
        last_event_day=recorded.events.select(pl.max("day")).item(),
        unlinked_count=len(unlinked_students),
        gap_days=tuple(gap_days),
        event_defect=defect,
        coverage=_measure_clicks(snapshot)
        | _measure_submissions(snapshot)
        | _measure_marks(recorded),
    )
    return replace(snapshot, completeness=completeness)


def detect_missing_coursework(
    snapshot: Snapshot, table: str, min_coverage: Mapping[str, float]
) -> str | None:
    """Return why `submissions` or `marks` look incomplete next to the training courses'.

    Optional work lowers only the rate, and a lighter schedule only the count per student.
    """
    coverage, rate, count = snapshot.completeness.coverage, f"{table}_rate", f"{table}_count"
    if rate not in coverage or rate not in min_coverage:
        return None
    # 0.5 is the largest standard deviation of a proportion.
    noise = MIN_RATE_Z_SCORE * 0.5 / snapshot.students.height**0.5
    if (
        coverage[rate] < min(MIN_RATE_RATIO * min_coverage[rate], min_coverage[rate] - noise)
        and coverage[count] < MIN_COUNT_RATIO * min_coverage[count]
    ):
        return (
            f"one of its assessments has only {coverage[rate]:.0%} of its {table}, against at least"
            f" {min_coverage[rate]:.0%} in the training courses. Import the missing {table}, or"
            " train a model on courses like it."
        )
    return None


def has_due_work(snapshot: Snapshot, due_lag_days: int) -> bool:
    """Return whether any work was due for most of the class at least `due_lag_days` ago."""
    exempt_counts = _count_submissions(snapshot, due_lag_days)["exempt"]
    return bool((exempt_counts <= snapshot.students.height / 2).any())


def format_days(days: Iterable[int]) -> str:
    """Return sorted days as ranges: `days 3, 14 to 20`."""
    runs = [[day for _, day in run] for _, run in groupby(enumerate(days), lambda x: x[1] - x[0])]
    text = ", ".join(f"{run[0]} to {run[-1]}" if run[1:] else str(run[0]) for run in runs)
    return f"day {text}" if text.isdigit() else f"days {text}"


def _detect_stale_events(snapshot: Snapshot) -> str | None:
    """Detect a log that ends early, even in a class too small or too new for `detect_gaps`."""
    as_of_day = snapshot.as_of_day
    if snapshot.events.is_empty():
        return f"it has no events up to day {as_of_day}. {EVENT_REMEDY}"
    days = snapshot.events["day"].unique().sort().to_numpy()
    # The second longest run of empty days is typical of the course; the longest may be a holiday.
    empty_runs = np.sort(np.diff(days[days >= 0]) - 1)
    typical_run = empty_runs[-2:][0] if len(empty_runs) else 0
    max_empty_days = np.clip(typical_run, WEEKEND_DAYS, DAYS_PER_WEEK - 1)
    if snapshot.clock == "day" and as_of_day - days[-1] > max_empty_days:
        return (
            f"it has no recent events: the last are of day {days[-1]}, not day {as_of_day}. "
            + EVENT_REMEDY
        )
    return None


def _describe_large_gap(gaps: EventGaps, gap_days: list[int]) -> str | None:
    recent_share = gaps.compute_missing_share(len(gaps.is_gap) - DAYS_PER_WEEK)
    if recent_share > MAX_RECENT_MISSING_SHARE:
        return (
            f"it has few recent events: {recent_share:.0%} of the class's usual activity in the"
            f" last week is missing ({format_days(gap_days)}). {EVENT_REMEDY}"
        )
    max_gap_days = max(DAYS_PER_WEEK, MAX_GAP_DAY_SHARE * len(gaps.is_gap))
    if (share := gaps.compute_missing_share()) > MAX_MISSING_SHARE or len(gap_days) > max_gap_days:
        return (
            f"{share:.0%} of the class's usual activity so far is missing"
            f" ({format_days(gap_days)}). Import the missing log or check the course's start date,"
            " or wait for more complete weeks."
        )
    return None


def _impute_events(snapshot: Snapshot, gaps: EventGaps, gap_days: list[int]) -> pl.DataFrame:
    """Copy each student's events to the gap days from the same weekday of nearby weeks."""
    # Alternating between the two nearest weeks keeps one unusual week from counting twice.
    sources = [
        (references[day % len(references)], day)
        for day in gap_days
        if (references := list_reference_days(day, gaps.is_gap)[:2])
    ]
    schema = dict.fromkeys(("day", "gap_day"), snapshot.events.schema["day"])
    events, in_gap = snapshot.events, pl.col("day").is_in([day for _, day in sources])
    copies = (
        events.join(pl.DataFrame(sources, schema, orient="row"), "day", maintain_order="left")
        .join(snapshot.students.select("student", "joined_day"), "student", maintain_order="left")
        .filter((pl.col("gap_day") >= pl.col("joined_day")).fill_null(True))
        .with_columns(
            day="gap_day", time=pl.col("time") + pl.duration(days=pl.col("gap_day") - pl.col("day"))
        )
        .select(events.columns)
    )
    # A student with more recorded clicks than copied ones keeps the recorded events.
    recorded = events.filter(in_gap).with_columns(count=-pl.col("count"))
    surplus = pl.concat([copies, recorded]).group_by("student").agg(pl.sum("count"))
    is_imputed = pl.col("student").is_in(surplus.filter(pl.col("count") > 0)["student"].implode())
    return pl.concat([events.filter(~(in_gap & is_imputed)), copies.filter(is_imputed)])


def _impute_submissions(snapshot: Snapshot, gap_days: list[int]) -> pl.DataFrame:
    """Where a gap lost submissions too, copy them, unmarked, from the nearest other assessment."""
    submissions, assessments = snapshot.submissions, _count_submissions(snapshot, due_lag_days=0)
    offsets = range(-DAYS_AFTER_DUE, DAYS_BEFORE_DUE + 1)
    in_gap = pl.col("due_day").is_in([day + offset for day in gap_days for offset in offsets])
    sources = assessments.filter(~in_gap, pl.col("len") > snapshot.students.height / 2).rows()
    targets = assessments.filter(in_gap).rows() if sources else ()
    for assessment, due_day, count, exempt_count in targets:
        source, source_day, source_count, _ = min(sources, key=lambda row: abs(row[1] - due_day))
        if count + exempt_count < MIN_SUBMISSION_RATIO * source_count:
            originals = submissions.filter(assessment=source).with_columns(due_day=source_day)
            day = pl.col("submitted_day") + due_day - pl.col("due_day")
            copies = apply_extensions(originals, snapshot.extensions).select(
                "student",
                assessment=pl.lit(assessment),
                submitted_day=day.clip(upper_bound=snapshot.as_of_day),
            )
            copies = copies.join(submissions, ["student", "assessment"], "anti")
            submissions = pl.concat([submissions, copies], how="diagonal_relaxed")
    return submissions


def _count_submissions(snapshot: Snapshot, due_lag_days: int) -> pl.DataFrame:
    """Return `assessment`, `due_day`, `len` and `exempt` for work due `due_lag_days` ago or more.

    `exempt` counts the students without a submission for whom the work was not due by then.
    """
    day = snapshot.as_of_day - due_lag_days
    counts = (
        snapshot.assessments.filter(pl.col("due_day") <= day)
        .join(snapshot.submissions.group_by("assessment").len(), "assessment", "left")
        .select("assessment", "due_day", pl.col("len").fill_null(0), exempt=0)
        .sort("due_day", "assessment")
    )
    if snapshot.extensions.is_empty():
        return counts
    exemptions = select_exemptions(snapshot.extensions, snapshot.submissions, day)
    exempt_counts = exemptions.group_by("assessment").len("exempt")
    return counts.update(exempt_counts, "assessment", maintain_order="left")


def _measure_clicks(snapshot: Snapshot) -> dict[str, float]:
    count, is_recent = (
        pl.col("count").cast(pl.Int64),
        pl.col("day") > snapshot.as_of_day - RECENT_DAYS,
    )
    totals = snapshot.events.select(clicks=count.sum(), recent_clicks=count.filter(is_recent).sum())
    return {column.name: column.item() / max(snapshot.students.height, 1) for column in totals}


def _measure_submissions(snapshot: Snapshot) -> dict[str, float]:
    """An exempt student counts as having submitted, since none of their rows can be missing."""
    counts, student_count = _count_submissions(snapshot, DAYS_AFTER_DUE), snapshot.students.height
    if counts.is_empty() or not student_count:
        return {}
    return {
        "submissions_rate": min(counts["len"] + counts["exempt"]) / student_count,
        "submissions_count": (snapshot.submissions.height + sum(counts["exempt"])) / student_count,
    }


def _measure_marks(snapshot: Snapshot) -> dict[str, float]:
    submissions, student_count = snapshot.submissions, snapshot.students.height
    rates = (
        submissions.filter(pl.col("submitted_day") <= snapshot.as_of_day - MARKING_DAYS)
        .group_by("assessment")
        .agg(pl.len(), rate=pl.col("score").is_not_null().mean())
        .filter(pl.col("len") > student_count / 2)["rate"]
    )
    if rates.is_empty():
        return {}
    return {"marks_rate": min(rates), "marks_count": submissions["score"].count() / student_count}
