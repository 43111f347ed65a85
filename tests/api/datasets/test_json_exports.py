import gzip
import json
import uuid

import pytest

from tellwhy_api.cli.client import ApiError

SITE = "https://lms.example.org"
COURSE_URL = f"{SITE}/course/view.php?id=3"
TABLES = {
    "courses.csv": f"course,starts_on,url\nc1,2024-09-02,{COURSE_URL}\n",
    "enrolments.csv": "course,student\nc1,s1\n",
    "aliases.csv": "student,kind,value\ns1,moodle,17\n",
}


def build_statement(day, **properties):
    return {
        "id": str(uuid.UUID(int=day, version=4)),
        "actor": {"account": {"homePage": SITE, "name": "17"}},
        "verb": {"id": "http://id.tincanapi.com/verb/viewed"},
        "object": {"id": f"{SITE}/mod/forum/view.php?id=5", "definition": {"name": {"fr": "Café"}}},
        "context": {"contextActivities": {"grouping": [{"id": COURSE_URL}]}},
        "timestamp": f"2024-09-{2 + day:02}T10:00:00Z",
    } | properties


def format_lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\r\n" for record in records)


STATEMENTS = [
    build_statement(
        9,
        verb={"id": "http://adlnet.gov/expapi/verbs/voided"},
        object={"objectType": "StatementRef", "id": build_statement(3)["id"]},
    ),
    *map(build_statement, (1, 2, 3)),
    build_statement(4, context={}),
]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("export.csv", format_lines([*STATEMENTS, STATEMENTS[1]]).encode("utf-16")),
        ("export.gz", gzip.compress(format_lines({"statement": s} for s in STATEMENTS).encode())),
        ("export.json", json.dumps(STATEMENTS, indent=2)),
        ("export.txt", json.dumps({"statements": STATEMENTS, "more": ""})),
    ],
    ids=["lines", "wrapped", "array", "page"],
)
def test_export_equals_posted_statements(new_dataset, name, content):
    imported, posted = new_dataset(), new_dataset()
    imported.import_files(TABLES | {name: content})
    assert imported.read_rows("events", "student", "day") == [("s1", 1), ("s1", 2)]
    posted.import_files(TABLES)
    headers = {"X-Experience-API-Version": "1.0.3"}
    posted.api.request("POST", f"{posted.path}/xapi/statements", json=STATEMENTS, headers=headers)
    assert imported.read_table("events").sort("day").equals(posted.read_table("events").sort("day"))
    posted.import_files({name: content})
    assert posted.read_table("events")["count"].sum() == 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (format_lines(STATEMENTS)[:-20], "line 5: the JSON is invalid or truncated"),
        (format_lines([STATEMENTS[1], {"verb": 1}]), "statement 2: `"),
        (format_lines(STATEMENTS[-1:]), "no statement names a course"),
    ],
    ids=["truncated", "invalid", "no-course"],
)
def test_bad_export_changes_nothing(dataset, content, message):
    with pytest.raises(ApiError, match=message):
        dataset.import_files(TABLES | {"export.jsonl": content})
    assert dataset.list_items("courses") == []
