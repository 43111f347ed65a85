import json

import pytest
from alembic import command

from tellwhy import migrations
from tellwhy.core.context import AppContext
from tellwhy.core.settings import Settings

TABLES_WITH_PUBLIC_IDS = ["contacts", "judgements", "decisions", "stimuli", "predictions"]


def insert_row(connection, table, **values):
    columns = connection.exec_driver_sql(f"PRAGMA table_info({table})").all()
    defaults = {name: "0" for _, name, _, required, _, is_key in columns if required and not is_key}
    row = defaults | values
    statement = f"INSERT INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})"
    return connection.exec_driver_sql(statement, tuple(row.values())).lastrowid


@pytest.fixture(scope="module")
def connection(tmp_path_factory):
    """A database with rows from revision 0002, upgraded to the head."""
    context = AppContext(Settings(data=tmp_path_factory.mktemp("data")))
    with context.engine.connect() as connection:
        connection.exec_driver_sql("PRAGMA foreign_keys=OFF")
        command.upgrade(migrations.build_alembic_config(connection), "0002")
        keys = {
            "teacher": {"role": "advisor", "kind": "key", "courses": '["A"]'},
            "advisor": {"role": "advisor", "kind": "key", "advisor": "a1"},
            "before": {"role": "student", "created_at": "2026-01-01 00:00:00.000000"},
            "after": {"role": "student", "created_at": "2026-01-03 00:00:00.000000"},
        }
        for name, key in keys.items():
            insert_row(connection, "keys", id=name, digest=name, name=name, dataset="0", **key)
        entry = {"action": "sharing.off", "dataset": "0", "at": "2026-01-02 00:00:00.000000"}
        insert_row(connection, "audit_log", **entry)
        for advisor, courses in (("teacher", "[]"), ("a1", "[]"), ("a1", '["B"]')):
            insert_row(connection, "contacts", advisor=advisor, courses=courses)
        connection.commit()
        migrations.upgrade_database(context.engine, context.storage)
        yield connection


def test_stored_contacts_stay_in_the_scope_of_their_authors(connection):
    rows = connection.exec_driver_sql("SELECT scope_courses FROM contacts ORDER BY id").scalars()
    assert [row and json.loads(row) for row in rows] == [["A"], None, ["B"]]


def test_student_tokens_from_before_sharing_was_turned_off_are_revoked(connection):
    rows = connection.exec_driver_sql("SELECT id, outlook_courses FROM keys WHERE role = 'student'")
    assert dict(rows.all()) == {"before": "[]", "after": None}


@pytest.mark.parametrize("table", TABLES_WITH_PUBLIC_IDS)
def test_a_deleted_id_is_never_reused(connection, table):
    deleted_id = insert_row(connection, table)
    connection.exec_driver_sql(f"DELETE FROM {table} WHERE id = {deleted_id}")
    assert insert_row(connection, table) > deleted_id
    connection.rollback()
