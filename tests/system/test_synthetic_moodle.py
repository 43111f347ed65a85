"""The synthetic Moodle site that the sync's tests and benchmark read."""

from datetime import UTC, datetime

import psycopg
import pytest

from tests.support.moodle.schema import LOG_TABLE, TABLES
from tests.support.moodle.synthetic_site import SyntheticSite
from tests.support.processes import run_postgres

pytestmark = pytest.mark.system
CURRENT_TIME = datetime(2026, 11, 25, 10, 30, tzinfo=UTC)


@pytest.fixture(scope="module")
def database_url():
    with run_postgres() as server:
        yield server.url


def query_rows(site, query):
    with psycopg.connect(site.url) as connection:
        return connection.execute(query).fetchall()


def read_all_tables(site):
    return {
        name: query_rows(site, f"SELECT * FROM {site.quote_table(name)} ORDER BY id")
        for name in TABLES
    }


def test_appended_rows_equal_those_of_a_later_load_and_can_be_removed(database_url):
    site = SyntheticSite(database_url, CURRENT_TIME, prefix="").create_tables()
    initial_timestamp, initial_tables = site.timestamp, read_all_tables(site)
    assert len(initial_tables[LOG_TABLE]) == pytest.approx(site.options.log_row_count, rel=0.03)

    site.append_hour()
    assert site.get_last_log_id() > len(initial_tables[LOG_TABLE])
    site.move_to_timestamp(site.timestamp + 20 * 86400)
    later_site = SyntheticSite(database_url, CURRENT_TIME, prefix="later_")
    later_site.timestamp = site.timestamp
    assert read_all_tables(site) == read_all_tables(later_site.create_tables())

    site.move_to_timestamp(initial_timestamp)
    assert read_all_tables(site) == initial_tables


def test_final_totals_depend_on_activity(database_url):
    site = SyntheticSite(database_url, CURRENT_TIME).create_tables()
    [(correlation, pass_rate)] = query_rows(
        site,
        f"""
        SELECT corr(ln(row_count), finalgrade), avg((finalgrade >= gradepass)::int)
        FROM mdl_grade_items item
        JOIN mdl_course course ON course.id = courseid AND enddate < {site.timestamp}
        JOIN mdl_grade_grades ON itemid = item.id AND itemtype = 'course'
        JOIN (
            SELECT courseid, userid, count(*) AS row_count FROM mdl_{LOG_TABLE} GROUP BY 1, 2
        ) activity USING (courseid, userid)
        """,
    )
    assert correlation > 0.5
    assert 0.6 < pass_rate < 0.85
