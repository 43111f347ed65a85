"""A student's story: background, periods in order, similar students, prediction, outcome."""

from collections.abc import Iterator, Sequence

from tellwhy.advising.schemas import Story, StorySentence
from tellwhy.advising.stories import overview
from tellwhy.advising.stories.events import describe_events
from tellwhy.advising.stories.formatting import Clause, build_sentence, build_story, quote_name
from tellwhy.advising.stories.peers import compare_with_peers
from tellwhy.advising.stories.series import MeasureSeries
from tellwhy.advising.timelines.measures import get_display_name
from tellwhy.advising.timelines.timelines import Row, Timelines
from tellwhy.text.formatting import format_count

GRADE_MEASURES = {"gpa", "grade_points", "low_grades"}


def build_student_story(
    timelines: Timelines,
    student_id: str,
    features: Sequence[str],
    prediction: Sequence[StorySentence] = (),
) -> Story:
    """Build the story of `features`. `prediction` holds the sentences on a prediction, if any."""
    measures, attributes = timelines.resolve_features(features)
    student = timelines.get_student(student_id)
    periods = timelines.list_periods(student)
    all_series = [MeasureSeries.from_periods(timelines, measure, periods) for measure in measures]
    names = [measure.name for measure in measures]
    describe_start = _describe_course_start if timelines.course else _describe_degree_start
    grades = timelines.list_grades(student) if GRADE_MEASURES & set(names) else []
    summary = [
        build_sentence("background", describe_start(student, periods)),
        *_describe_attributes(timelines, student, attributes),
        *overview.describe_measures(all_series, periods),
        *overview.describe_grades(grades),
    ]
    chronology = [*describe_events(all_series, periods), *compare_with_peers(all_series, student)]
    paragraphs = [paragraph for paragraph in (summary, chronology, list(prediction)) if paragraph]
    paragraphs[-1].append(build_sentence("outcome", describe_outcome(timelines, student)))
    return build_story(paragraphs, [*names, *attributes], timelines.course)


def describe_outcome(timelines: Timelines, student: Row) -> Clause:
    result = student["outcome"]
    if timelines.unit == "term":
        when = f" in {student['outcome_title']}" if student["outcome_title"] else ""
        texts = {"pass": f"they graduated{when}", "fail": "their record ends without a degree"}
        text = texts.get(result, "no degree is on record yet")
        return Clause(text, "outcome", outcome=result, term=student["outcome_term"])
    if (day := student["left_day"]) is not None and result != "pass":
        when = f"in week {day // 7 + 1}" if day >= 0 else "before the course began"
        return Clause(f"they withdrew {when}", "withdrawal", day=day, week=max(day // 7 + 1, 0))
    texts = {"pass": "they passed the course", "fail": "they did not pass the course"}
    text = texts.get(result, "their result is not known yet")
    score = None if student["score"] is None else round(student["score"], 1)
    if score is not None:
        figure = f"{score:,.1f}".removesuffix(".0")
        text = f"{text}, with a score of {figure}" if result else f"their course score is {figure}"
    return Clause(text, "outcome", outcome=result, score=score)


def _format_student(student: Row) -> str:
    return student["name"] or f"Student {student['student']}"


def _describe_degree_start(student: Row, periods: Sequence[Row]) -> Clause:
    name = _format_student(student)
    if not periods:
        before = " before their degree" if student["outcome"] == "pass" else ""
        return Clause(f"{name} has no terms on record{before}", "start", periods=[])
    main = sum(period["main"] for period in periods)
    short = len(periods) - main
    sizes = [(main, "main term" if short else "term"), (short, "short session")]
    record = " and ".join(format_count(count, noun) for count, noun in sizes if count)
    programme = periods[0]["programme"]
    studying = f", studying {quote_name(programme)}," if programme else ""
    text = f"{name} started in {periods[0]['title']}{studying} and has {record} on record"
    labels = [period["period"] for period in periods]
    return Clause(text, "start", periods=labels, programme=programme, main=main, short=short)


def _describe_course_start(student: Row, periods: Sequence[Row]) -> Clause:
    course, joined_day = student["course"], student["joined_day"] or 0
    week = joined_day // 7 + 1 if joined_day >= 7 else None
    joined = f"joined {course} in week {week}" if week else f"enrolled in {course}"
    last_week = int(periods[-1]["period"]) if len(periods) > 1 else None
    extent = f", and their record runs to week {last_week}" if last_week else ""
    text = f"{_format_student(student)} {joined}{extent}"
    return Clause(text, "enrolment", course=course, joined_week=week, last_week=last_week)


def _describe_attributes(
    timelines: Timelines, student: Row, names: Sequence[str]
) -> Iterator[StorySentence]:
    clauses = []
    for name, value in timelines.get_attributes(student, names).items():
        label = get_display_name(name, timelines.display_names)
        formatted = f"{value:.10g}" if type(value) in (int, float) else f"“{value}”"
        text = f"no {label}" if value is None else f"{label} as {formatted}"
        clauses.append(Clause(text, "attribute", feature=name, value=value))
    if clauses:
        yield build_sentence("background", *clauses, opening="Their record gives")
