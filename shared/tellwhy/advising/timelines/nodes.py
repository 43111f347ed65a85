"""One student's timeline as nodes: the background, each period and gap, and the outcome."""

from collections.abc import Iterator, Sequence

from tellwhy.advising.schemas import Timeline, TimelineFeature, TimelineNode
from tellwhy.advising.stories.student import describe_outcome
from tellwhy.advising.timelines.measures import get_display_name
from tellwhy.advising.timelines.timelines import Row, Timelines, count_missed_periods
from tellwhy.text.formatting import format_count

BACKGROUND_COLUMNS = {"term": ("programme", "first_term"), "week": ("joined_day",)}
OUTCOME_COLUMNS = {"term": ("outcome", "outcome_term"), "week": ("outcome", "score", "left_day")}


def build_timeline(timelines: Timelines, student: str, features: Sequence[str]) -> Timeline:
    """Build the timeline of the measures (by default, all) and the attributes in `features`."""
    measures, attributes = timelines.resolve_features(features)
    names = [m.name for m in measures] if set(features) - set(attributes) else timelines.measures
    row = timelines.get_student(student)
    background = {name: row[name] for name in BACKGROUND_COLUMNS[timelines.unit]}
    background |= timelines.get_attributes(row, attributes)
    outcome = {name: row[name] for name in OUTCOME_COLUMNS[timelines.unit]}
    text = describe_outcome(timelines, row).text
    nodes = [
        TimelineNode(kind="background", title="Background", values=background),
        *_build_period_nodes(timelines, row, list(names)),
        TimelineNode(kind="outcome", title=text[0].upper() + text[1:], values=outcome),
    ]
    return Timeline(
        student=student,
        name=row["name"],
        unit=timelines.unit,
        course=timelines.course,
        features=list_features(timelines),
        nodes=nodes,
    )


def list_features(timelines: Timelines) -> list[TimelineFeature]:
    """Return the names that `features` accepts for a timeline, a story or a clustering."""
    defaults = timelines.list_default_measures()
    features = [
        TimelineFeature(name=name, label=measure.label, kind="measure", default=name in defaults)
        for name, measure in timelines.measures.items()
    ]
    for name in timelines.attributes:
        label = get_display_name(name, timelines.display_names)
        features.append(TimelineFeature(name=name, label=label, kind="attribute"))
    return features


def _build_period_nodes(timelines: Timelines, row: Row, names: list[str]) -> Iterator[TimelineNode]:
    periods, grades = timelines.list_periods(row), timelines.list_grades(row)
    for index, period in enumerate(periods):
        if index and (missed := count_missed_periods(periods[index - 1], period)):
            yield TimelineNode(kind="gap", title=f"Away for {format_count(missed, timelines.unit)}")
        medians = {
            name: timelines.compute_median(period["step"], timelines.measures[name])
            for name in (names if period["main"] else [])
        }
        yield TimelineNode(
            kind="period",
            title=period["title"],
            period=period["period"],
            main=period["main"],
            programme=period.get("programme"),
            values={name: period[name] for name in names},
            typical={name: median for name, median in medians.items() if median is not None},
            grades=[
                {key: grade[key] for key in ("course", "level", "grade", "points")}
                for grade in sorted(grades, key=lambda grade: grade["course"])
                if grade["term"] == period["period"]
            ],
        )
