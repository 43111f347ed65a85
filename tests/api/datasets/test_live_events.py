from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest

from tellwhy.datasets import erasure
from tellwhy.datasets.events import inbox
from tellwhy.datasets.store import views
from tellwhy.datasets.synthetic import generate
from tellwhy_api.cli.client import ApiError

CLICK = {"course": "c1", "student": "s001", "activity": "forum", "day": 1}
TIMED = CLICK | {"day": None, "time": "2024-09-02T22:30:00Z"}


def test_a_retry_never_counts_twice(course):
    batch = [CLICK | {"id": "e1"}, CLICK, CLICK, TIMED | {"Seconds": 4}]
    with ThreadPoolExecutor() as pool:
        responses = list(pool.map(lambda _: course.send_events(*batch), range(4)))
    assert sorted(response["accepted"] for response in responses) == [0, 0, 0, 4]
    # In another batch, only an event with neither id nor time counts as a new click.
    assert course.send_events(*batch[:2], batch[3])["accepted"] == 1
    assert course.read_rows("events", "day", "seconds") == [(1, 4), *[(1, None)] * 4]


def test_a_conflicting_id_rejects_the_whole_batch(course):
    course.send_events(CLICK | {"id": "e1"})
    with pytest.raises(ApiError, match="Item 2 of the batch") as error:
        course.send_events(TIMED, CLICK | {"id": "e1", "day": 2})
    assert error.value.status == 409
    assert len(course.read_table("events")) == 1


def test_pending_events_count_once_their_student_and_course_exist(course):
    response = course.send_events(CLICK | {"student": "S002@example.org"}, TIMED | {"course": "c2"})
    assert response["held"] == 2
    assert course.read_table("events").is_empty()
    course.upsert_rows("students", {"student": "s002", "email": "s002@example.org"})
    course.upsert_rows("enrolments", {"course": "c2", "student": "s001"})
    assert course.list_pending() == [("s001", 1)]
    course.upsert_rows("courses", {"course": "c2", "starts_on": "2024-08-30"})
    assert course.read_rows("events", "student", "day") == [("s001", 3), ("s002", 1)]


def test_an_upsert_changes_only_the_supplied_fields(course):
    key = {"course": "c1", "student": "s001", "assessment": "essay"}
    course.upsert_rows("submissions", key | {"submitted_day": 4, "score": 10})
    report = course.upsert_rows("submissions", key | {"score": 55.5})
    assert report["tables"]["submissions"]["updated"] == 1
    assert course.read_rows("submissions", "submitted_day", "score") == [(4, 55.5)]
    course.upsert_rows("submissions", key | {"score": None})
    assert course.read_rows("submissions", "submitted_day", "score") == [(4, None)]
    with pytest.raises(ApiError, match="submitted_day"):
        course.upsert_rows("submissions", key | {"assessment": "other"})


def test_a_course_scoped_key_cannot_write_outside_its_courses(course):
    lms = course.with_role("integration", courses=["c1"])
    assert lms.send_events(CLICK)["accepted"] == 1
    course.upsert_rows("students", {"student": "elsewhere", "name": "Synthetic student"})
    for status, table, row in [
        (200, "enrolments", {"course": "c1", "student": "new"}),
        (200, "enrolments", {"course": "c1", "student": "new", "left_day": 3}),
        (403, "enrolments", {"course": "c1", "student": "elsewhere"}),
        (404, "enrolments", {"course": "c1", "Course ": "c2", "student": "s001"}),
        (403, "courses", {"course": "c1", "url": "https://example.org/c2"}),
        (403, "aliases", {"student": "s001", "kind": "lti", "value": "x"}),
    ]:
        assert (
            lms.api.http.post(f"{lms.path}/tables/{table}", json={"rows": [row]}).status_code
            == status
        )
    with pytest.raises(ApiError, match="no course 'c2'"):
        lms.send_events(CLICK | {"course": "c2"})


def test_compaction_preserves_every_pinned_version(course, installation):
    pins = []
    for day in range(10):
        course.send_events(CLICK | {"day": day, "id": f"e{day}", f"measure_{day % 2}": 1})
        with installation.begin_transaction() as db:
            pins.append(views.open_dataset_view(db, course.name).pin)
            assert inbox.compact_inbox(db, course.name) == 1
    assert course.send_events(CLICK | {"day": 0, "id": "e0", "measure_0": 1})["repeated"] == 1
    with installation.begin_transaction() as db:
        for day, pin in enumerate(pins):
            assert views.open_dataset_view(db, pin).read("events")["day"].to_list() == list(
                range(day + 1)
            )


def test_a_replayed_course_has_the_snapshot_of_an_imported_one(api, new_dataset, installation):
    tables = generate(students=12, finished=1, running=0, length_days=28)
    imported, replayed = new_dataset(), new_dataset()
    api.upload_tables(imported.name, tables)
    api.upload_tables(
        replayed.name, {name: rows for name, rows in tables.items() if name != "events"}
    )
    events = tables["events"].with_columns(pl.col("time").dt.to_string("iso:strict"))
    for _, week in events.group_by(pl.col("day") // 7):
        replayed.send_events(*week.drop("day").to_dicts())
    with installation.begin_transaction() as db:
        expected, actual = (
            views.open_dataset_view(db, d.name).take_snapshots(["SYN-1"], 20)[0]
            for d in (imported, replayed)
        )
    assert len(expected.events) > 100
    for name in ("students", "events", "assessments", "submissions"):
        assert getattr(expected, name).sort(pl.all()).equals(getattr(actual, name).sort(pl.all()))


def test_an_erased_student_is_not_recreated(course, installation):
    course.upsert_rows(
        "students", {"student": "s001", "name": "Student One", "email": "a@example.org"}
    )
    course.upsert_rows("aliases", {"student": "s001", "kind": "moodle", "value": "17"})
    course.import_files(
        {"g.csv": "ID number,Name\ns001,Student One\ns002,Student One\n"}, course="c1"
    )
    with installation.begin_transaction() as db:
        erasure.start_erasure(db, course.name, "s001")
    assert "Student One" not in str(course.list_items("imports"))
    aliases = ("s001", "moodle:17", "A@example.org", "xapi:https://example.org|17")
    assert course.send_events(*(CLICK | {"student": alias} for alias in aliases))["erased"] == 4
    report = course.import_files(
        {
            "events.csv": "course,student,day,activity\nc2,moodle:17,0,a\nc2,s002,0,a\n",
            "g.csv": "ID number,Email address\nnew-id,a@example.org\ns002,\n",
        },
        course="c2",
    )
    assert report["tables"]["events"]["added"] == report["tables"]["enrolments"]["added"] == 1


def test_a_click_that_is_also_in_an_export_counts_once(course):
    course.send_events(TIMED, TIMED, CLICK)
    course.import_files(
        {"events.csv": "course,student,activity,time\nc1,s001,forum,2024-09-03 00:30\n"}
    )
    assert course.read_table("events")["count"].sum() == 3


@pytest.mark.parametrize(("exported", "clicks"), [("00:30", 2), ("00:30:41", 2), ("00:30:07", 3)])
def test_an_export_without_seconds_is_matched_by_the_minute(course, exported, clicks):
    course.send_events(*(TIMED | {"time": f"2024-09-03T00:{time}"} for time in ("30:41", "31:02")))
    log = f"course,student,activity,time\nc1,s001,forum,2024-09-03 {exported}\n"
    course.import_files({"events.csv": log})
    assert course.read_table("events")["count"].sum() == clicks


def test_later_coursework_changes_no_snapshot(course, installation):
    def read_coursework():
        with installation.begin_transaction() as db:
            snapshot = views.open_dataset_view(db, course.name).take_snapshots(["c1"], 5)[0]
        return snapshot.assessments.rows(), snapshot.submissions.rows()

    course.upsert_rows("assessments", {"course": "c1", "assessment": "essay", "due_day": 3})
    before = read_coursework()
    late = {"course": "c1", "student": "s001", "assessment": "essay", "submitted_day": 6}
    course.upsert_rows("submissions", late)
    course.send_events(CLICK | {"activity": "quiz_submitted", "resource": "Quiz 2", "day": 6})
    assert read_coursework() == before


def test_an_alias_update_requires_the_student(course):
    alias = {"kind": "moodle", "value": "17"}
    course.upsert_rows("aliases", alias | {"student": "s001"})
    response = course.api.http.post(f"{course.path}/tables/aliases", json={"rows": [alias]})
    assert (response.status_code, "`student`" in response.text) == (422, True)


def test_ends_on_can_be_set_after_starts_on(course):
    course.upsert_rows("courses", {"course": "c1", "ends_on": "2024-09-30"})
    assert [(c["length_days"], c["finished"]) for c in course.list_items("courses")] == [(29, True)]


@pytest.mark.parametrize("sent", [CLICK, TIMED], ids=["day", "time"])
def test_a_click_that_is_also_in_a_daily_total_counts_once(course, sent):
    course.send_events(
        *[sent | {"resource": "News"}] * 3, sent | {"resource": "Help"}, CLICK | {"day": 2}
    )
    course.import_files(
        {"events.csv": "course,student,activity,resource,day,count\nc1,s001,forum,News,1,2"}
    )
    counts = course.read_table("events").group_by("day", "resource").agg(pl.sum("count"))
    assert set(counts.rows()) == {(1, "News", 3), (1, "Help", 1), (2, None, 1)}


def test_assessments_with_similar_titles_are_distinct(course):
    titles = ["Assignment: Week 1", "Lab (1)", "Lab (2)", "Quiz: Week 1"]
    course.upsert_rows("assessments", *({"course": "c1", "assessment": title} for title in titles))
    submissions = [("assignment", "Week 1"), ("assignment", "Lab  (1)"), ("quiz", "Lab (2)")]
    course.send_events(
        *(
            CLICK
            | {"activity": f"{kind}_submitted", "resource": title, "day": day}
            | {"assessment": 1}  # a measure may have any name
            for day, (kind, title) in enumerate([*submissions, ("quiz", "Week 1")])
        )
    )
    assert course.read_rows("submissions", "assessment", "submitted_day") == [
        (title, day) for day, title in enumerate(titles)
    ]
