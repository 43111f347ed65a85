"""The Moodle source's account, transaction, change detection and log paging."""

import json
import random
from contextlib import closing

import pytest

from tellwhy.integrations.connectors.moodle import database, source
from tellwhy.integrations.connectors.moodle.database import open_database
from tellwhy.integrations.connectors.moodle.queries import read_course_rows
from tellwhy.integrations.connectors.source import SourceError
from tests.support.moodle.database import PASSWORD, ignore_progress
from tests.support.moodle.small_site import COURSE, SmallSite, compute_time


@pytest.fixture
def site(small_moodle):
    return small_moodle


def test_connection_test_names_each_missing_permission(moodle_server, tmp_path):
    with closing(SmallSite(moodle_server.url, tmp_path / "offset", "m2_")) as site:
        with site.open_source() as moodle:
            moodle.check_access()
        site.execute(f"REVOKE SELECT (email, deleted) ON {{user}} FROM {site.account}")
        site.execute(f"REVOKE SELECT (id, name) ON {{modules}} FROM {site.account}")
        expected = r"needs SELECT on m2_user \(email, deleted\); m2_modules \(id, name\)\. docs"
        with site.open_source() as moodle, pytest.raises(SourceError, match=expected):
            moodle.check_access()
        with (
            site.open_source(table_prefix="mdl_") as moodle,
            pytest.raises(SourceError, match="Check `table_prefix`"),
        ):
            moodle.check_access()


def test_account_cannot_read_passwords(site):
    with open_database(site.url, site.prefix) as session:
        assert session.find_access_error("SELECT password FROM {user}") == "denied"


def test_wrong_password_is_not_quoted(site):
    url = site.url.replace("s3cret", "wr0ng")
    with pytest.raises(SourceError, match="Cannot connect") as error, site.open_source(url=url):
        pass
    assert site.account in str(error.value)
    assert "wr0ng" not in str(error.value) and PASSWORD[-4:] not in str(error.value)


def test_transaction_is_read_only_even_for_the_owner(site):
    with (
        open_database(site.admin_url, site.prefix) as session,
        pytest.raises(SourceError, match=r"(?i)read.only"),
    ):
        session.fetch_rows("DELETE FROM {course}")


def test_statement_times_out(site, monkeypatch):
    monkeypatch.setattr(database, "STATEMENT_TIMEOUT_SECONDS", 0.3)
    function = "pg_sleep" if site.is_postgres else "SLEEP"
    with (
        open_database(site.url, site.prefix) as session,
        pytest.raises(SourceError, match=r"statement.*time"),
    ):
        session.fetch_rows(f"SELECT id, {function}(5) FROM {{course}}")


def test_session_reads_one_snapshot(site):
    with site.open_source() as moodle:
        courses = moodle.list_courses()
        site.add_log_row(userid=site.add_user())
        assert moodle.read_tables(courses, ignore_progress).tables["enrolments"].is_empty()
        [batch] = moodle.read_events(courses, None, ignore_progress)
    assert batch.events.is_empty() and len(site.read_events(batch.cursor)[0]) == 1


def test_fingerprint_changes_only_for_the_changed_course(site):
    other_course = str(site.add_course())
    first, second = site.add_user(timeend=compute_time(60)), site.add_user()
    _, item = site.add_activity()
    site.add_grade(item, first, 10, 20), site.add_grade(item, second, 90, 20)
    site.execute(f"UPDATE {{grade_items}} SET hidden = {compute_time(70)}")
    previous = site.read_fingerprints()
    site.add_log_row(), site.set_day(55)
    assert site.read_fingerprints() == previous
    for change in (
        "UPDATE {grade_grades} SET finalgrade = 100 - finalgrade",
        "UPDATE {user} SET lastname = 'Renamed'",
        "UPDATE {assign} SET duedate = duedate + 1",
        f"DELETE FROM {{role_assignments}} WHERE userid = {second}",
        61,  # the enrolment expires
        71,  # the marks appear
    ):
        site.execute(change) if isinstance(change, str) else site.set_day(change)
        current = site.read_fingerprints()
        assert current[str(COURSE)] != previous[str(COURSE)], change
        assert current[other_course] == previous[other_course]
        previous = current


@pytest.mark.parametrize("seed", range(2))
def test_rows_that_commit_in_any_order_are_read_exactly_once(site, monkeypatch, seed):
    monkeypatch.setattr(database, "MAX_PAGE_ROWS", 30_000)
    row_ids = [*range(1, 30), *range(29_995, 30_005), 90_000]
    random.Random(seed).shuffle(row_ids)
    cursor = None
    for start in range(0, len(row_ids), 8):
        for row_id in row_ids[start : start + 8]:
            site.add_log_row(id=row_id, userid=row_id)
        events, cursor = site.read_events(json.loads(json.dumps(cursor)))
        assert sorted(events["student"]) == sorted(row_ids[start : start + 8])
    events, unchanged_cursor = site.read_events(cursor)
    assert events.is_empty() and unchanged_cursor == cursor


def test_new_course_reads_its_rows_across_a_jump_in_ids(site):
    new_course, empty_course = str(site.add_course()), str(site.add_course())
    for row_id, course in ((1, COURSE), (2, new_course), (3, COURSE), (10**15, new_course)):
        site.add_log_row(id=row_id, userid=row_id, courseid=int(course))
    events, cursor = site.read_events(course_ids=[new_course])
    assert events["student"].to_list() == [2, 10**15]
    events, other_cursor = site.read_events(course_ids=[empty_course])
    assert events.is_empty() and other_cursor == cursor


def test_log_that_shrank_fails_the_sync(site):
    site.add_log_row()
    with pytest.raises(SourceError, match="restored from a backup"):
        site.read_events({"last_id": 9, "gaps": []})


def test_batches_of_courses_give_the_same_tables(site, monkeypatch):
    other_course, user = site.add_course(), site.add_user()
    site.insert("user_enrolments", enrolid=other_course, userid=user)
    site.insert("role_assignments", roleid=5, contextid=other_course, userid=user)
    site.add_submission(site.add_activity()[0], user, 3)
    expected = site.read_tables().tables
    monkeypatch.setattr(source, "MAX_BATCH_COURSES", 1)
    assert all(table.equals(expected[name]) for name, table in site.read_tables().tables.items())
    assert len(expected["enrolments"]) == 2


def test_state_keeps_unenrolments_from_before_the_trailing_range(site):
    first, second = site.add_user(), site.add_user()
    site.delete_enrolment(first, 10)
    site.add_log_row(id=10**7)
    state = json.loads(json.dumps(site.read_tables().state))
    site.delete_enrolment(second, 20)
    assert site.read_rows("enrolments", "left_day", state=state) == [(10,), (20,)]
    # The rows before the state's `last_id` are not scanned again.
    assert site.read_rows("enrolments", "left_day", state=state | {"row_ids": {}}) == [(20,)]


def test_rows_beyond_the_servers_value_limit_are_read_in_full(site):
    user = site.add_user()
    for _ in range(3):
        site.add_submission(site.add_activity()[0], user, 3)
    with open_database(site.url, site.prefix) as session:
        if not site.is_postgres:
            session.fetch_rows("SET SESSION group_concat_max_len = 55")  # cuts the last line
        rows = read_course_rows(session, [COURSE])["assignment_submissions"]
    assert rows["time"].to_list() == [compute_time(3)] * 3
