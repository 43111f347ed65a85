"""Connectors and their syncs, against a platform in memory."""

import json
from collections import Counter
from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tellwhy.core.clock import get_utc_now
from tellwhy.datasets.ingestion import replacement
from tellwhy.integrations.connectors import credentials, download, queries, source, spool
from tellwhy_api.cli.client import ApiError
from tests.support.connectors.memory_source import SOURCE_PATH, MemoryPlatform
from tests.support.datasets.client import DatasetClient
from tests.support.in_process import run_in_process
from tests.support.processes import wait_until

PASSWORD = "correct-horse"


class SyncedDataset(DatasetClient):
    def __init__(self, api):
        super().__init__(api)
        self.platform = MemoryPlatform(f"postgresql://reader:{PASSWORD}@127.0.0.1/{self.name}")
        self.connector_path = f"{self.path}/connectors/lms"

    def connect(self, **options):
        body = {"kind": "moodle", "url": self.platform.url, "watch": False} | options
        return self.api.request("PUT", self.connector_path, json=body).json()

    def run_sync(self, **body):
        return self.api.run_job(f"{self.connector_path}/syncs", body)

    def get_problems(self):
        return self.api.get(self.connector_path)["problems"]

    def count_events(self):
        counts = Counter()
        for course, student, day, count in self.read_rows(
            "events", "course", "student", "day", "count"
        ):
            counts[course, student, day] += count
        return counts


@pytest.fixture(scope="module")
def sync_server(tmp_path_factory):
    """A server in this process on any backend, since the platform is in its memory."""
    with (
        pytest.MonkeyPatch.context() as patch,
        run_in_process(tmp_path_factory.mktemp("connectors"), log_error_messages=True) as server,
    ):
        patch.setitem(source.SOURCE_PATHS, "moodle", SOURCE_PATH)
        yield server


@pytest.fixture
def site(sync_server):
    site = SyncedDataset(sync_server.api)
    for user, day in ((11, 1), (11, 1), (12, 2), (5, 2)):
        site.platform.add_event(user, day)
    site.connect()
    yield site
    site.api.delete(site.path)


INITIAL_EVENTS = {("CS1", "s11", 1): 2, ("CS1", "moodle-12", 2): 1}


def test_first_sync_stores_the_tables_under_the_datasets_ids(site):
    site.platform.add_course(3, "No students")
    report = site.run_sync()
    assert report["courses"] == ["CS1"]
    assert report["tables"]["events"]["added"] == 3
    assert site.count_events() == INITIAL_EVENTS
    assert site.read_rows("courses", "course") == [("CS1",)]
    assert site.read_rows("teachers", "course", "teacher") == [("CS1", "moodle:5")]
    assert ("s11", "moodle", "11") in site.read_rows("aliases", "student", "kind", "value")
    assert site.api.get(site.connector_path)["last_sync"]["import_id"] == report["id"]


def test_an_unchanged_platform_is_not_reread_and_writes_nothing(site, sync_server):
    site.run_sync()
    files = set((sync_server.data / "files").rglob("*.parquet"))
    assert site.run_sync()["id"] is None
    assert site.platform.table_reads == [["2"]]
    site.api.delete(site.connector_path)
    site.connect()
    assert site.run_sync()["id"] is None
    assert set((sync_server.data / "files").rglob("*.parquet")) == files


def test_dry_run_reports_the_changes_and_stores_nothing(site):
    assert site.run_sync(dry_run=True)["tables"]["enrolments"]["added"] == 2
    assert site.list_items("courses") == []
    assert site.run_sync()["tables"]["events"]["added"] == 3


def test_corrections_and_deletions_reread_only_their_course(site):
    platform = site.platform
    platform.add_course(3, "CS2", users=[11])
    site.run_sync()
    site.upsert_rows("enrolments", {"course": "CS1", "student": "s11", "campus": "north"})
    platform.rows["submissions"] = [platform.rows["submissions"][0] | {"score": 70}]
    platform.rows["teachers"] = []
    platform.rows["enrolments"][0]["joined_day"] = 1
    assert site.run_sync()["courses"] == ["CS1"]
    assert platform.table_reads[-1] == ["2"]
    assert site.read_rows("submissions", "student", "score") == [("s11", 70)]
    assert site.read_rows("teachers", "teacher") == []
    assert ("s11", 1, "north") in site.read_rows("enrolments", "student", "joined_day", "campus")


def test_a_new_mark_leaves_the_other_tables_unread(site):
    site.run_sync()
    for row in site.platform.rows["submissions"]:
        row["score"] = 70
    changes = site.run_sync()["tables"]
    assert changes["submissions"] == {"added": 0, "updated": 2, "unchanged": 0}
    assert changes.keys() == {"courses", "submissions"}


def test_a_missed_change_is_read_once_the_tables_are_old(site, monkeypatch):
    site.platform.compute_fingerprints = lambda courses: {"2": "constant"}
    site.run_sync()
    site.platform.rows["submissions"].pop()
    assert site.run_sync()["id"] is None
    monkeypatch.setattr(download, "MAX_TABLE_AGE", timedelta(0))
    site.run_sync()
    assert site.read_rows("submissions", "student") == [("s11",)]


def test_a_renamed_course_keeps_its_id_and_a_reset_course_gets_a_new_one(site):
    platform = site.platform
    platform.add_course(2, "CS1", length_days=20)
    site.run_sync()
    platform.add_course(2, "CS1 (old)", length_days=20)
    platform.add_course(3, "CS1", users=[12])
    site.run_sync()
    second = f"CS1 ({platform.starts_on})"
    assert {row["course"] for row in site.list_items("courses")} == {"CS1", second}
    assert site.count_events() == INITIAL_EVENTS
    platform.add_course(2, "CS1 next", starts_on=platform.starts_on + timedelta(days=365))
    site.run_sync()
    starts = dict(site.read_rows("courses", "course", "starts_on"))
    assert starts.keys() == {"CS1", second, "CS1 next"}
    assert starts["CS1"] == platform.starts_on


def test_an_erased_student_stays_erased(site):
    site.run_sync()
    site.platform.add_event(11, 3)
    site.run_sync()
    site.api.wait_for_job(site.api.request("DELETE", f"{site.path}/students/s11").json())
    site.platform.add_event(11, 4)
    site.platform.rows["assessments"][0]["due_day"] = 11
    site.run_sync()
    site.api.delete(site.connector_path)
    site.connect()
    site.run_sync()
    for table in ("students", "aliases", "enrolments", "submissions", "events"):
        assert set(site.read_table(table)["student"]) == {"moodle-12"}
    assert site.list_pending() == []


def test_files_imported_before_or_after_a_sync_count_once(site):
    def import_log(*rows):
        lines = (f"CS1,{id},forum,{site.platform.get_time(day).isoformat()}\n" for id, day in rows)
        site.import_files({"events.csv": "course,student,activity,time\n" + "".join(lines)})

    site.upsert_rows("courses", {"course": "CS1", "starts_on": str(site.platform.starts_on)})
    site.upsert_rows("students", {"student": "b7", "email": "BO@example.edu"})
    site.upsert_rows("enrolments", *({"course": "CS1", "student": s} for s in ("s11", "b7")))
    import_log(("s11", 0), ("s11", 1), ("bo@example.edu", 2))
    site.run_sync()
    expected = {("CS1", "s11", 0): 1, ("CS1", "s11", 1): 2, ("CS1", "b7", 2): 1}
    assert site.count_events() == expected
    site.platform.add_event(11, 5)
    import_log(("s11", 5))
    site.run_sync()
    assert site.count_events() == expected | {("CS1", "s11", 5): 1}


def test_events_from_before_a_user_became_a_student_are_read(site):
    site.run_sync()
    site.platform.rows["enrolments"].append({"course": 2, "student": 5, "joined_day": 0})
    site.run_sync()
    assert site.count_events() == INITIAL_EVENTS | {("CS1", "moodle-5", 2): 1}


def test_a_repeated_total_adds_only_its_increase(site):
    site.platform.may_repeat = True
    site.run_sync()
    site.platform.events[2] = (*site.platform.events[2][:-1], 4)
    site.run_sync()
    assert site.run_sync()["id"] is None
    assert site.count_events() == INITIAL_EVENTS | {("CS1", "moodle-12", 2): 4}


def test_a_withdrawal_keeps_its_first_day_and_withheld_rows(site):
    site.run_sync()
    enrolments = site.platform.rows["enrolments"]
    flags = {"outcome": "fail", "is_left_day_estimated": True, "is_history_unavailable": True}
    enrolments.append({"course": 2, "student": 13, "left_day": 3, **flags})
    site.platform.rows["submissions"].pop()
    for left_day, outcome in ((20, "fail"), (25, "fail"), (None, None)):
        enrolments[1] |= flags | {"left_day": left_day, "outcome": outcome}
        site.run_sync()
    assert site.read_rows("enrolments", "student", "left_day", "outcome") == [
        ("moodle-12", 20, "fail"),
        ("s11", None, None),
    ]
    assert site.read_table("submissions").height == 2


def test_a_half_read_source_changes_nothing_and_is_reported(site):
    site.run_sync()
    site.platform.add_event(11, 3)
    site.platform.rows["submissions"].clear()
    site.platform.error = "The connection was closed."
    with pytest.raises(ApiError, match="connection was closed"):
        site.run_sync()
    assert site.count_events() == INITIAL_EVENTS
    assert site.read_table("submissions").height == 2
    assert "connection was closed" in site.get_problems()[0]
    metric = f'tellwhy_connector_failed{{connector="lms",dataset="{site.name}"}}'
    assert f"{metric} 1.0" in site.api.request("GET", "/metrics").text
    site.platform.error = None
    site.run_sync()
    assert site.count_events() == INITIAL_EVENTS | {("CS1", "s11", 3): 1}
    assert site.get_problems() == []
    assert f"{metric} 0.0" in site.api.request("GET", "/metrics").text


def test_an_unreadable_course_keeps_its_rows_and_catches_up(site):
    platform = site.platform
    site.run_sync()
    platform.add_course(3, "CS2", users=[11])
    platform.add_event(11, 3)
    platform.failures = {"2": "Access was denied."}
    assert site.run_sync()["courses"] == ["CS2"]
    assert site.get_problems() == ["Not synced: CS1. Access was denied."]
    platform.failures = {}
    site.run_sync()
    assert site.count_events() == INITIAL_EVENTS | {("CS1", "s11", 3): 1}
    platform.rows["enrolments"].clear()
    assert site.run_sync()["id"] is None
    assert "lists no students" in site.get_problems()[0]


def test_an_undo_during_a_sync_restarts_it(site):
    site.run_sync()
    site.platform.add_event(11, 3)
    report = site.run_sync()
    site.platform.add_event(11, 4)
    site.platform.on_read_events = lambda: site.undo_import(report)
    site.run_sync()
    assert site.count_events() == INITIAL_EVENTS | {("CS1", "s11", 3): 1, ("CS1", "s11", 4): 1}


EVENT = st.tuples(st.sampled_from([2, 3]), st.sampled_from([11, 12]), st.integers(0, 3))
STEP = st.tuples(st.lists(EVENT, max_size=4), st.sampled_from([None, None, None, "undo", "remove"]))


@settings(max_examples=5)
@given(st.lists(STEP, min_size=3, max_size=7))
def test_the_stored_events_equal_the_platforms_after_every_sync(sync_server, steps):
    site, expected = SyncedDataset(sync_server.api), Counter()
    site.platform.add_course(3, "CS2", users=(11, 12))
    site.connect()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(spool, "MAX_BUFFERED_ROWS", 2)
        patch.setattr(replacement, "MAX_RECENT_FILES", 1)
        patch.setattr(replacement, "MAX_FILES_PER_COURSE", 2)
        for events, action in steps:
            for course, user, day in events:
                site.platform.add_event(user, day, course)
                expected[f"CS{course - 1}", {11: "s11", 12: "moodle-12"}[user], day] += 1
            report = site.run_sync()
            assert site.count_events() == expected
            if action == "undo" and report["id"]:
                site.undo_import(report)
            if action == "remove":
                site.api.delete(f"{site.path}/courses/CS1")
    site.api.delete(site.path)


def test_the_schedule_adds_and_watches_a_course_that_starts(site):
    platform, tomorrow = site.platform, get_utc_now().date() + timedelta(days=2)
    platform.add_course(3, "Future", users=[11], starts_on=tomorrow)
    platform.add_course(4, "Finished", users=[11], length_days=10)
    site.connect(watch={"first_week": 50}, every_minutes=0.01)

    def list_watched_courses():
        return [watch["course"] for watch in site.list_items("watches")]

    wait_until(lambda: list_watched_courses() == ["CS1"])
    site.api.delete(f"{site.path}/courses/CS1/watch")
    platform.add_course(3, "Future")
    wait_until(lambda: list_watched_courses() == ["Future"])


def test_a_watch_skips_the_weeks_after_the_last_sync(site, sync_server):
    site.platform.add_course(4, "Finished", users=[11], length_days=10)
    site.run_sync()
    with sync_server.create_context().begin_transaction() as db:
        connector = queries.get_connector(db, site.name, "lms")
        course = connector.state["courses"]["2"] | {
            "synced_at": site.platform.get_time(15).isoformat()
        }
        connector.state = connector.state | {"courses": {"2": course}}
    result = site.api.run_job(f"{site.path}/courses/CS1/watch", {"first_week": 3})
    assert result["published_weeks"] == []
    assert result["problems"] == [
        "Weeks 3 to 4: The course's last sync was before then. See its connector."
    ]


def test_the_password_is_in_no_reply_and_not_in_the_database(site, sync_server):
    site.run_sync()
    replies = [site.connect(), site.list_items("connectors"), site.api.get_items("/v1/jobs")]
    assert PASSWORD not in json.dumps(replies)
    assert replies[0]["url"] == f"postgresql://127.0.0.1/{site.name}"
    for file in sync_server.data.glob("*.db*"):
        assert PASSWORD.encode() not in file.read_bytes()
    key_file = sync_server.data / credentials.KEY_FILE
    assert key_file.stat().st_mode & 0o077 == 0
    key_file.unlink()
    with pytest.raises(ApiError, match="another key"):
        site.run_sync()
    site.connect()
    assert site.run_sync()["id"] is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"url": f"postgresql://reader:{PASSWORD}/x@127.0.0.1/lms"}, "Percent-encode"),
        ({"url": "sqlite:///lms.db"}, "must start with postgresql://"),
        ({"token": PASSWORD}, "`token` applies only"),
        ({"kind": "canvas", "url": "http://127.0.0.1"}, "needs a `token`"),
        ({"timezone": "Mars"}, "IANA"),
        ({"watch": {"like": "absent"}}, "no model"),
    ],
)
def test_invalid_settings_are_rejected_without_quoting_the_password(site, options, message):
    with pytest.raises(ApiError, match=message) as error:
        site.connect(**options)
    assert PASSWORD not in str(error.value)


def test_a_connector_is_saved_only_if_it_connects_and_is_the_first_of_its_kind(site):
    site.connector_path = f"{site.path}/connectors/second"
    with pytest.raises(ApiError, match="one connector per kind"):
        site.connect()
    site.platform.error = "Permission was denied."
    with pytest.raises(ApiError, match="Permission was denied"):
        site.connect()
    assert [connector["name"] for connector in site.list_items("connectors")] == ["lms"]


def test_commands_read_the_password_from_the_environment(sync_server, monkeypatch):
    platform = MemoryPlatform("postgresql://reader:p%40ss@127.0.0.1/lms")
    platform.add_course(3, "Sandbox", users=[11])
    monkeypatch.setenv("TELLWHY_CONNECTOR_SECRET", "p@ss")
    arguments = "connect add by-command postgresql://reader@127.0.0.1/lms --course CS* --no-watch"
    assert "CS1" in sync_server.run_cli(*arguments.split(), "--dry-run").stdout
    assert sync_server.api.http.get("/v1/datasets/by-command").status_code == 404
    assert json.loads(sync_server.run_cli(*arguments.split(), "--json").stdout)["courses"] == [
        "CS1"
    ]
    assert "had all of this" in sync_server.run_cli("connect", "sync", "by-command").stdout
    assert "127.0.0.1/lms" in sync_server.run_cli("connect", "list", "by-command").stdout
    sync_server.run_cli("connect", "delete", "by-command", "moodle")
    assert sync_server.api.get_items("/v1/datasets/by-command/connectors") == []
