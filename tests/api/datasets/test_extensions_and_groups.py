"""The `extensions`, `groups` and `teachers` tables."""

import pytest

from tellwhy.datasets.tables import TABLES

FILES = {
    "extensions": "course,student,assessment,due_day\nc1,s001,essay,12\nc1,s002,essay,\n",
    "groups": "course,group,student\nc1,A,s001\nc1,B,s001\nc1,B,s002\n",
    "teachers": "course,teacher,group\nc1,Moodle:17,A\nc1,moodle:17,B\nc1,Ann@Example.org,\n",
}
EXPECTED_ROWS = {
    "extensions": [("c1", "s001", "essay", 12), ("c1", "s002", "essay", None)],
    "groups": [("c1", "A", "s001"), ("c1", "B", "s001"), ("c1", "B", "s002")],
    "teachers": [
        ("c1", "ann@example.org", None),
        ("c1", "moodle:17", "A"),
        ("c1", "moodle:17", "B"),
    ],
}
NO_ROWS = {table: [] for table in FILES}


def import_tables(dataset):
    return dataset.import_files({f"{table}.csv": text for table, text in FILES.items()})


def read_tables(dataset):
    return {table: dataset.read_rows(table, *TABLES[table].schema) for table in FILES}


def test_tables_are_imported_once_and_can_be_undone(course):
    report = import_tables(course)
    assert read_tables(course) == EXPECTED_ROWS
    assert import_tables(course)["id"] is None
    course.undo_import(report)
    assert read_tables(course) == NO_ROWS


def test_tables_are_detected_by_their_columns(course):
    names = "due dates.csv", "a.csv", "b.csv"
    course.import_files(dict(zip(names, FILES.values(), strict=True)))
    assert read_tables(course) == EXPECTED_ROWS


def test_a_participants_list_may_have_groups_in_its_name(course):
    text = "ID number,First name,Last name,Groups\ns001,A,B,x\ns002,C,D,x\ns003,E,F,y\n"
    course.import_files({"all groups.csv": text}, course="c1")
    assert len(course.read_table("enrolments")) == 3


def test_posted_rows_update_by_key(course):
    import_tables(course)
    row = {"course": "c1", "student": "s001", "assessment": "essay", "due_day": None}
    course.with_role("integration", courses=["c1"]).upsert_rows("extensions", row)
    assert course.read_rows("extensions", "due_day") == [(None,), (None,)]
    report = course.upsert_rows("teachers", {"course": "c1", "teacher": "ann@example.org"})
    assert report["tables"]["teachers"] == {"added": 0, "updated": 0, "unchanged": 1}


def test_removing_a_course_removes_its_rows(course):
    import_tables(course)
    course.api.delete(f"{course.path}/courses/c1")
    course.upsert_rows("enrolments", {"course": "c1", "student": "s001"})
    assert read_tables(course) == NO_ROWS


@pytest.mark.parametrize(
    ("class_due", "own_due", "expected"),
    [
        ("2024-09-12", "2024-09-14", (8, 10)),
        ("2024-09-12", 12, (8, 12)),
        (10, "2024-09-14", (10, 10)),
    ],
)
def test_a_new_start_date_shifts_only_days_given_as_dates(course, class_due, own_due, expected):
    row = {"course": "c1", "assessment": "essay"}
    course.upsert_rows("assessments", row | {"due_day": class_due})
    course.upsert_rows("extensions", row | {"student": "s001", "due_day": own_due})
    course.upsert_rows("courses", {"course": "c1", "starts_on": "2024-09-04"})
    days = (course.read_table(table)["due_day"].item() for table in ("assessments", "extensions"))
    assert tuple(days) == expected


def test_rows_under_a_later_alias_are_read_exported_and_erased(course):
    course.import_files(
        {f"{table}.csv": text.replace("s001", "moodle:5") for table, text in FILES.items()}
    )
    course.upsert_rows("aliases", {"student": "s001", "kind": "moodle", "value": "5"})
    assert read_tables(course) == EXPECTED_ROWS
    exported = course.api.get(f"{course.path}/students/s001/export")["tables"]
    assert (len(exported["extensions"]), len(exported["groups"])) == (1, 2)

    course.api.wait_for_job(course.api.request("DELETE", f"{course.path}/students/s001").json())
    assert course.api.http.get(f"{course.path}/students/moodle:5/export").status_code == 404
    tables = import_tables(course)["tables"]
    assert (tables["extensions"]["added"], tables["groups"]["added"]) == (0, 0)


def test_only_an_admin_changes_teachers(course):
    researcher = course.with_role("researcher")
    body = {"rows": [{"course": "c1", "teacher": "canvas:3"}]}
    for client in (researcher, course.with_role("integration")):
        assert client.api.http.post(f"{course.path}/tables/teachers", json=body).status_code == 403
    for name, options in [("teachers.csv", {}), ("a.csv", {"mapping": "table: teachers"})]:
        with pytest.raises(Exception, match="Only an admin"):
            researcher.import_files({name: FILES["teachers"]}, **options)
    assert read_tables(course) == NO_ROWS
    report = import_tables(course)
    assert researcher.api.http.delete(f"{course.path}/imports/{report['id']}").status_code == 403
    assert read_tables(course) == EXPECTED_ROWS


@pytest.mark.parametrize(
    ("table", "row", "message"),
    [
        ("teachers", {"teacher": "Ann Lee"}, "moodle:17"),
        ("teachers", {"teacher": "moodle:17", "section": "A"}, "group"),
        ("extensions", {"student": "s001", "assessment": "essay", "new_date": 12}, "due_day"),
    ],
)
def test_invalid_rows_are_rejected(course, table, row, message):
    body = {"rows": [{"course": "c1", **row}]}
    response = course.api.http.post(f"{course.path}/tables/{table}", json=body)
    assert response.is_client_error
    assert message in response.text
