"""Reads the Open University Learning Analytics Dataset (Kuzilek, Hlosta and Zdrahal, 2017)."""

from collections.abc import Iterator, Sequence

import polars as pl

from tellwhy.core.errors import InvalidInputError
from tellwhy.datasets.ingestion.event_writer import add_events
from tellwhy.datasets.ingestion.staging import StagedImport
from tellwhy.datasets.parsing.sheets import Sheet, TableSource
from tellwhy.datasets.profile import Profile
from tellwhy.datasets.readers.columns import ENROLMENT_KEY, deduplicate_rows, read_counts
from tellwhy.datasets.readers.outcomes import OUTCOMES

# Each published file, and the columns that identify it.
_FILE_COLUMNS = {
    "courses": {"code_module", "module_presentation_length"},
    "studentInfo": {"code_module", "id_student", "final_result"},
    "studentRegistration": {"code_module", "id_student", "date_registration"},
    "assessments": {"code_module", "id_assessment", "assessment_type"},
    "studentAssessment": {"id_assessment", "id_student", "date_submitted"},
    "vle": {"id_site", "activity_type"},
    "studentVle": {"id_site", "id_student", "sum_click"},
}
COLUMNS = set().union(*_FILE_COLUMNS.values())
_ASSESSMENT_KINDS = {"TMA": "assignment", "CMA": "quiz", "Exam": "exam"}
# The attributes that models may use, with their descriptions.
_USABLE = {
    "highest_education": "highest earlier qualification",
    "num_of_prev_attempts": "number of earlier attempts at this course",
    "studied_credits": "number of credits being studied",
}
_PUBLISHED_COURSE = r"^(AAA|BBB|CCC|DDD|EEE|FFF|GGG)-201[34][BJ]$"
_COURSE_COLUMNS = ("code_module", "code_presentation")


def is_oulad_table(source: TableSource) -> bool:
    return _detect_file_name(source) is not None


def _detect_file_name(source: TableSource) -> str | None:
    headers = source.headers.keys()
    return next((name for name, columns in _FILE_COLUMNS.items() if columns <= headers), None)


def read_download(staged: StagedImport, sources: Sequence[TableSource]) -> None:
    groups = {name: [s for s in sources if _detect_file_name(s) == name] for name in _FILE_COLUMNS}
    if missing := [f"{name}.csv" for name in _FILE_COLUMNS if not groups[name]]:
        raise InvalidInputError(
            f"OULAD's {', '.join(missing)} is missing or lacks a column. Upload all seven files."
        )
    for name, (first, *others) in groups.items():
        if others and name != "studentVle":
            raise InvalidInputError(
                f"{first.file.label} and {others[0].file.label} are both OULAD's {name}."
                " Upload one of them."
            )
    sheets = {name: groups[name][0].read() for name in _FILE_COLUMNS if name != "studentVle"}

    courses = sheets["courses"]
    length_days = courses.read_integers("module_presentation_length")
    rows = pl.select(_read_course_ids(courses), length_days=length_days)
    enrolments = _parse_enrolments(staged, sheets["studentInfo"], sheets["studentRegistration"])
    # Private data may have OULAD's format, so only the published courses are public.
    is_public = bool(enrolments["course"].str.contains(_PUBLISHED_COURSE).all())
    staged.merge_profile(
        Profile(clock="day", usable_attributes=list(_USABLE), words=_USABLE, fit_to_show=is_public)
    )
    staged.upsert("courses", deduplicate_rows(staged, courses, rows, ["course"]))
    staged.upsert("enrolments", enrolments)
    assessments = _load_assessments(staged, sheets["assessments"])
    _load_submissions(staged, sheets["studentAssessment"], assessments)
    for clicks in groups["studentVle"]:
        add_events(staged, clicks.file.label, _parse_events(staged, clicks, sheets["vle"]))


def _read_course_ids(sheet: Sheet) -> pl.Series:
    module, presentation = (sheet.read_labels(c, required=True) for c in _COURSE_COLUMNS)
    return (module + "-" + presentation).alias("course")


def _read_enrolment_keys(sheet: Sheet) -> pl.DataFrame:
    return pl.select(_read_course_ids(sheet), student=sheet.read_ids("id_student", required=True))


def _parse_enrolments(staged: StagedImport, info: Sheet, registration: Sheet) -> pl.DataFrame:
    fixed = ("code_module", "code_presentation", "id_student", "final_result")
    rows = _read_enrolment_keys(info).with_columns(
        *(info.read_inferred(column) for column in info.columns if column not in fixed),
        outcome=info.read_choices("final_result", OUTCOMES),
    )
    if "imd_band" in rows.columns:
        # One band lacks its percent sign, so spreadsheets convert it to a date.
        band = info.read_text("imd_band").replace({"?": None, "20-Oct": "10-20", "Oct-20": "10-20"})
        rows = rows.with_columns(imd_band=band.str.replace(r"(\d)$", "${1}%"))
    days = _read_enrolment_keys(registration).with_columns(
        joined_day=registration.read_integers("date_registration"),
        left_day=registration.read_integers("date_unregistration"),
    )
    rows = deduplicate_rows(staged, info, rows, ENROLMENT_KEY)
    days = deduplicate_rows(staged, registration, days, ENROLMENT_KEY)
    unmatched_count = len(days.join(rows, ENROLMENT_KEY, "anti"))
    reason = "These enrolments are not in studentInfo."
    staged.add_note("skipped", reason, registration.name, unmatched_count)
    return rows.join(days, ENROLMENT_KEY, "left", maintain_order="left")


def _load_assessments(staged: StagedImport, sheet: Sheet) -> pl.DataFrame:
    rows = pl.select(
        _read_course_ids(sheet),
        assessment=sheet.read_ids("id_assessment", required=True),
        kind=sheet.read_labels("assessment_type").replace(_ASSESSMENT_KINDS),
        due_day=sheet.read_integers("date"),
        weight=sheet.read_numbers("weight"),
    )
    rows = deduplicate_rows(staged, sheet, rows, ["assessment"])
    staged.upsert("assessments", rows)
    return rows


def _load_submissions(staged: StagedImport, sheet: Sheet, assessments: pl.DataFrame) -> None:
    rows = pl.select(
        student=sheet.read_ids("id_student", required=True),
        assessment=sheet.read_ids("id_assessment", required=True),
        submitted_day=sheet.read_integers("date_submitted", required=True),
        score=sheet.read_numbers("score"),
    )
    # A banked mark, from an earlier attempt, is known on its submission day.
    graded_day = pl.when(sheet.read_integers("is_banked") == 1).then("submitted_day")
    rows = rows.with_columns(graded_day=graded_day)
    rows = deduplicate_rows(staged, sheet, rows, ["student", "assessment"])
    matched = rows.join(assessments["assessment", "course"], "assessment", maintain_order="left")
    reason = "Their assessment is not in the assessments file, so their course is unknown."
    staged.add_note("skipped", reason, sheet.name, len(rows) - len(matched))
    staged.upsert("submissions", matched)


def _parse_events(staged: StagedImport, clicks: TableSource, vle: Sheet) -> Iterator[pl.DataFrame]:
    site_ids = vle.read_integers("id_site", required=True)
    pages = pl.select(site=site_ids, kind=vle.read_labels("activity_type"))
    pages = pages.drop_nulls().unique("site", keep="first")
    for batch in clicks.read_batches(integer_columns=("id_site", "date", "sum_click")):
        sites = batch.read_integers("id_site", required=True).to_frame("site")
        # Strings are built once per page, as categories, which avoids hashing every row.
        batch_pages = sites.unique().join(pages, "site", "left")
        batch_pages = batch_pages.select(
            "site",
            unlisted=pl.col("kind").is_null(),
            activity=pl.col("kind").fill_null("other").cast(pl.Categorical),
            resource=pl.col("site").cast(pl.String).cast(pl.Categorical),
        )
        rows = sites.join(batch_pages, "site", "left", maintain_order="left")
        reason = "Their page is not in the vle file, so their activity is `other`."
        staged.add_note("note", reason, batch.name, rows["unlisted"].sum())
        yield rows.select(
            course=_read_course_categories(batch),
            student=batch.read_ids("id_student", required=True),
            activity="activity",
            day=batch.read_integers("date", required=True),
            resource="resource",
            count=batch.require_values(read_counts(batch, "sum_click")),
        )


def _read_course_categories(batch: Sheet) -> pl.Series:
    """Return each row's course. Rows are grouped by course, so each run's id is built once."""
    parts = pl.DataFrame([batch.read_text(c, required=True) for c in _COURSE_COLUMNS])
    runs = parts.select(pl.struct(pl.all()).rle_id()).to_series()
    run_starts = parts.filter(runs != runs.shift(fill_value=1))
    names = run_starts.select(pl.concat_str(pl.all(), separator="-").cast(pl.Categorical))
    return names.to_series().gather(runs)
