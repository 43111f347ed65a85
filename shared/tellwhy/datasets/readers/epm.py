"""Reads Educational Process Mining (Vahdat, Oneto, Anguita, Funk and Rauterberg, 2015).

Each lab is a course of one day, and its grade is the enrolment's score.
"""

import codecs
import io
import re
from collections.abc import Sequence
from pathlib import PurePosixPath

import polars as pl

from tellwhy.core.errors import InvalidInputError
from tellwhy.datasets.ingestion.event_writer import add_events
from tellwhy.datasets.ingestion.staging import StagedImport
from tellwhy.datasets.parsing.input_files import InputFile
from tellwhy.datasets.parsing.sheets import Sheet, TableSource, format_name_list
from tellwhy.datasets.parsing.timestamps import read_times
from tellwhy.datasets.profile import Profile
from tellwhy.datasets.readers.columns import ENROLMENT_KEY, deduplicate_rows

LOGS_LABEL = "EPM's logs"
_MEASURES = {
    "idle_time": "milliseconds idle",
    "mouse_wheel": "mouse wheel turns",
    "mouse_wheel_click": "mouse wheel clicks",
    "mouse_click_left": "left mouse clicks",
    "mouse_click_right": "right mouse clicks",
    "mouse_movement": "pixels of mouse movement",
    "keystroke": "keystrokes",
}
_FIELDS = ["session", "student_id", "exercise", "activity", "start_time", "end_time", *_MEASURES]
_ACTIVITIES = {
    "Deeds": ("simulator", "the circuit simulator"),
    "TextEditor": ("editor", "the text editor"),
    "Diagram": ("diagram", "timing diagrams"),
    "Properties": ("settings", "component settings"),
    "Study": ("exercise", "exercise instructions"),
    "Study_Materials": ("content", "study materials"),
    "FSM": ("state_machine", "the state machine simulator"),
    "FSM_Related": ("state_machine", "the state machine simulator"),
    "Aulaweb": ("homepage", "the course's site"),
    "Blank": ("untitled", "untitled windows"),
    "Other": ("other", "windows unrelated to the lab"),
}
_GRADED_LABS = {f"lab-{number}": f"session_{number}" for number in range(2, 7)}
_ZONE, _PUBLISHED_YEAR, _PUBLISHED_STUDENT_COUNT = "Europe/Rome", 2014, 115
_EXERCISE = r"(Es_\d+_\d+)"
_FIRST_FIELDS = re.compile(rb'[\s"]*\d+"?([,;\t])[ "]*\d+"?\1[ "]*Es[\d_]*"?\1')


def is_log(file: InputFile) -> bool:
    return _detect_separator(file) is not None


def _detect_separator(file: InputFile) -> str | None:
    match = _FIRST_FIELDS.match(file.first_bytes.removeprefix(codecs.BOM_UTF8))
    return match[1].decode() if match else None


def open_log(file: InputFile) -> TableSource:
    """Return the source of a log, which has no header row."""
    return TableSource(file, {c: c for c in _FIELDS}, 0, _detect_separator(file), ".", "dmy")


def is_epm_table(source: TableSource) -> bool:
    columns = source.headers.keys()
    # The table of attendance has the same columns, and one for the first lab, which has no grade.
    is_grades = columns >= {"student_id", *_GRADED_LABS.values()} and "session_1" not in columns
    return is_grades or is_log(source.file)


def drop_unused_files(staged: StagedImport, sources: Sequence[TableSource]) -> list[TableSource]:
    """Skip the download's notes, its attendance table and the final exam's grades."""
    unused = [s for s in sources if s.file.name.endswith(".txt") or s.file.stem == "final_grades"]
    unused = [source for source in unused if not is_epm_table(source)]
    if names := sorted({PurePosixPath(source.file.name).name for source in unused}):
        staged.add_note("skipped", f"These EPM files are unused: {format_name_list(names)}.")
    return [source for source in sources if source not in unused]


def read_download(staged: StagedImport, sources: Sequence[TableSource]) -> None:
    logs = [source for source in sources if is_log(source.file)]
    if not logs:
        raise InvalidInputError("EPM's grades need its logs. Upload the whole download.")
    try:
        events = _parse_events(_concat_logs(logs))
        logs[0].on_rows(len(events))
    except InvalidInputError:
        # Reading the logs separately is slower, but the error then names the right file.
        events = pl.concat(_parse_events(log.read()) for log in logs)
    is_negative = pl.col("idle_time") < 0
    reason = "A negative idle time is stored as missing."
    staged.add_note("missing", reason, rows=events.select(is_negative.sum()).item())
    events = events.with_columns(idle_time=pl.when(~is_negative).then("idle_time"))

    labs = events.group_by("course", maintain_order=True).agg(
        starts_on=pl.col("time").dt.date().mode().min(), length_days=1, timezone=pl.lit(_ZONE)
    )
    is_published = (labs["starts_on"].dt.year() == _PUBLISHED_YEAR).all()
    staged.merge_profile(
        Profile(
            clock="action",
            activities={logged: name for logged, (name, _) in _ACTIVITIES.items()},
            words=dict(_ACTIVITIES.values()) | _MEASURES | {"duration": "seconds spent"},
            fit_to_show=is_published and events["student"].n_unique() <= _PUBLISHED_STUDENT_COUNT,
        )
    )
    staged.upsert("courses", labs)
    enrolments = events.select("course", "student").unique(maintain_order=True)
    scored = [_add_scores(staged, enrolments, s.read()) for s in sources if s not in logs]
    for rows in scored or [enrolments]:
        staged.upsert("enrolments", rows)
    add_events(staged, LOGS_LABEL, [events])


def _concat_logs(logs: Sequence[TableSource]) -> Sheet:
    joined = b"\n".join(log.file.read_bytes().removeprefix(codecs.BOM_UTF8).strip() for log in logs)
    file = InputFile(logs[0].file.name, lambda: io.BytesIO(joined), len(joined), len(joined))
    return open_log(file).read()


def _parse_events(sheet: Sheet) -> pl.DataFrame:
    null_dates, zones = sheet.repeat_value(None).cast(pl.Date), sheet.repeat_value(_ZONE)
    start, end = (read_times(sheet, c, null_dates, zones) for c in ("start_time", "end_time"))
    activity, exercise = sheet.read_labels("activity", required=True), sheet.read_labels("exercise")
    return pl.select(
        course="lab-" + sheet.read_ids("session", required=True),
        student=sheet.read_ids("student_id", required=True),
        activity=activity.str.replace(r"_Es.*", "").str.replace("Fsm", "FSM"),
        # A lab is one session, even for the few students who did it on another date.
        day=0,
        time=sheet.require_values(start),
        resource=pl.coalesce(activity.str.extract(_EXERCISE), exercise.str.extract(_EXERCISE)),
        duration=(end - start).dt.total_seconds().cast(pl.Float64),
    ).with_columns(sheet.read_numbers(measure) for measure in _MEASURES)


def _add_scores(staged: StagedImport, enrolments: pl.DataFrame, gradebook: Sheet) -> pl.DataFrame:
    scores = {lab: gradebook.read_numbers(column) for lab, column in _GRADED_LABS.items()}
    wide = pl.DataFrame({"student": gradebook.read_ids("student_id", required=True)} | scores)
    grades = deduplicate_rows(staged, gradebook, wide, ["student"]).unpivot(
        index="student", variable_name="course", value_name="score"
    )
    reason = "These lab grades have no log, so their student is not enrolled in that lab."
    unmatched = grades.join(enrolments, ENROLMENT_KEY, "anti")
    staged.add_note("skipped", reason, gradebook.name, len(unmatched))
    return enrolments.join(grades, ENROLMENT_KEY, "left", maintain_order="left")
